"""`[filament_switch_sensor]` and `[filament_motion_sensor]`."""

from msgspec import Struct

from machines.config import Config
from machines.pins import Pin
from machines.section import Script, Section

_FLSUN_DEBOUNCE_S = {"RunoutDebounceHelper": 1.0, "RunoutHelper": 0.0}


class FilamentSensor(Struct, frozen=True):
    """A switch, or with `detection_length_mm` an encoder that must toggle as filament is fed."""

    name: str
    section: str
    pin: Pin | None  # None: only a toggle for macros to read, which always has filament
    pause_on_runout: bool = True
    on_runout: Script | None = None
    on_insert: Script | None = None
    event_delay_s: float = 3.0
    pause_delay_s: float = 0.5
    debounce_s: float = 0.0
    detection_length_mm: float | None = None


def parse_filament_sensors(config: Config) -> dict[str, FilamentSensor]:
    sensors: dict[str, FilamentSensor] = {}
    for section in config.labelled("filament_switch_sensor", "filament_motion_sensor"):
        if section.label in sensors:
            raise section.error(None, f"there is already a filament sensor named {section.label}.")
        sensors[section.label] = _filament_sensor(config, section)
    return sensors


def _filament_sensor(config: Config, section: Section) -> FilamentSensor:
    is_encoder = section.kind == "filament_motion_sensor"
    if is_encoder and section.text("extruder").lower() != "extruder":
        config.refuse(section, "extruder", "only one extruder is supported.")
    return FilamentSensor(
        name=section.label,
        section=section.name,
        pin=config.pin_or_variable(section, "switch_pin", "input"),
        pause_on_runout=section.flag("pause_on_runout", True),
        on_runout=section.script("runout_gcode", None),
        on_insert=section.script("insert_gcode", None),
        event_delay_s=section.number("event_delay", 3.0, least=0),
        pause_delay_s=section.number("pause_delay", 0.5, above=0),
        debounce_s=section.number(
            "debounce_delay", section.choice("helper", _FLSUN_DEBOUNCE_S, None) or 0.0, least=0
        ),
        detection_length_mm=section.number("detection_length", 7.0, above=0) if is_encoder else None,
    )
