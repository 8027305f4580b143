"""`[heater_bed]`, `[heater_generic]` and the heater of `[extruder]`."""

from msgspec import Struct

from machines.config import Config, references
from machines.pins import Pin, each_pin
from machines.section import Section
from machines.sections.control import PID_AND_WATERMARK_OPTIONS, Pid, Watermark, parse_control
from machines.sections.mpc import MPC_OPTIONS, Mpc, parse_mpc
from machines.sections.sensor_types import (
    ABSOLUTE_ZERO_C,
    Sensor,
    SensorTypes,
    is_read_by_a_board,
)
from machines.sections.verify_heater import HeatingCheck, parse_heating_check

_LONGEST_HEATER_CYCLE_S = 0.3  # the time between two readings


class Heater(Struct, frozen=True):
    name: str  # as in HEATER=: "extruder", "heater_bed", "chamber"
    section: str  # as in SENSOR= and the status: "extruder", "heater_generic chamber"
    pin: Pin
    sensor: Sensor
    control: Pid | Watermark | Mpc
    min_temp_c: float
    max_temp_c: float
    max_power: float = 1.0
    smooth_time_s: float = 1.0
    pwm_cycle_s: float = 0.1
    verify: HeatingCheck = HeatingCheck()
    gcode_id: str | None = None  # its label in M105

    @property
    def why_kept_off(self) -> str | None:
        if not is_read_by_a_board(self.sensor):
            return "no board can guard its sensor"
        if isinstance(self.control, Mpc) and self.control.model is None:
            return "it has no model yet: run MPC_CALIBRATE, then SAVE_CONFIG"
        return None


def parse_heaters(config: Config, sensors: SensorTypes) -> dict[str, Heater]:
    sections = [config.find("extruder"), config.find("heater_bed"), *config.labelled("heater_generic")]
    heaters: dict[str, Heater] = {}
    for section in filter(None, sections):
        heater = _heater(config, sensors, section)
        if heaters.setdefault(heater.name, heater) is not heater:
            raise section.error(None, f"there is already a heater named {heater.name}.")
    return heaters


def _heater(config: Config, sensors: SensorTypes, section: Section) -> Heater:
    name = section.name.split()[-1]
    min_temp_c = section.number("min_temp", config.wired(0.0), least=ABSOLUTE_ZERO_C)
    smooth_time_s = section.number("smooth_time", 1.0, above=0)
    sensor = sensors.build(section)
    pin = config.pin(section, "heater_pin", "load")
    if any((each.board, each.name) in config.pins.free_to_share for each in each_pin(pin)):
        config.refuse(section, "heater_pin", "another use of this pin could hold the heater on, unguarded.")
    if sensors.knows(section) and not is_read_by_a_board(sensor):
        reason = "a heater needs a sensor that its board can guard."
        if section.kind == "heater_generic":
            config.ignore(
                section, "sensor_type", f"{reason} This one stays off, and a target for it is refused."
            )
        else:
            config.refuse(section, "sensor_type", reason)
    return Heater(
        name=name,
        section=section.name,
        pin=pin,
        sensor=sensor,
        control=_control(config, section, smooth_time_s),
        min_temp_c=min_temp_c,
        max_temp_c=section.number(
            "max_temp", config.wired(300.0 if name == "extruder" else 130.0), above=min_temp_c
        ),
        max_power=section.number("max_power", 1.0, above=0, most=1),
        smooth_time_s=smooth_time_s,
        pwm_cycle_s=section.number("pwm_cycle_time", 0.1, above=0, most=_LONGEST_HEATER_CYCLE_S),
        verify=parse_heating_check(config.find_or_empty(f"verify_heater {name}"), name),
        gcode_id=section.text("gcode_id", None) or {"extruder": "T0", "heater_bed": "B"}.get(section.name),
    )


def _control(config: Config, section: Section, smooth_time_s: float) -> Pid | Watermark | Mpc:
    # A calibration leaves the other kinds' options behind, where they do nothing.
    section.known.update(MPC_OPTIONS, PID_AND_WATERMARK_OPTIONS)
    if section.text("control", config.wired("watermark")).lower() == "mpc":
        return parse_mpc(config, section)
    return parse_control(config, section, smooth_time_s)


def heater_references(
    config: Config, section: Section, option: str, default: tuple[str, ...], heaters: list[str]
) -> tuple[str, ...]:
    """Heaters by short or full name. One that is itself unsupported has been refused already."""
    names = [name.split()[-1] for name in section.names(option, default)]
    refused = {each.name for each in config.sections if each.kind.startswith("extruder")} - set(heaters)
    return references(section, option, [name for name in names if name not in refused], heaters)
