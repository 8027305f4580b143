"""`[heater_bed]`, `[heater_generic]` and the heater of `[extruder]`."""

from msgspec import Struct

from machines.config import Config, references
from machines.pins import Pin
from machines.section import Section
from machines.sections.control import Pid, Watermark, parse_control
from machines.sections.sensor_types import ABSOLUTE_ZERO_C, BoardSensor, HostSensor, Sensor, SensorTypes
from machines.sections.verify_heater import HeatingCheck, parse_heating_check

_LONGEST_HEATER_CYCLE_S = 0.3  # the time between two readings


class Heater(Struct, frozen=True):
    name: str  # as in HEATER=: "extruder", "heater_bed", "chamber"
    section: str  # as in SENSOR= and the status: "extruder", "heater_generic chamber"
    pin: Pin
    sensor: Sensor
    control: Pid | Watermark
    min_temp_c: float
    max_temp_c: float
    max_power: float = 1.0
    smooth_time_s: float = 1.0
    pwm_cycle_s: float = 0.1
    verify: HeatingCheck = HeatingCheck()
    gcode_id: str | None = None  # its label in M105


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
    if isinstance(sensor, HostSensor | BoardSensor) and sensors.knows(section):
        config.refuse(section, "sensor_type", "a heater needs a sensor that its board can guard.")
    return Heater(
        name=name,
        section=section.name,
        pin=config.pin(section, "heater_pin", "output"),
        sensor=sensor,
        control=parse_control(config, section, smooth_time_s),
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


def heater_references(
    config: Config, section: Section, option: str, default: tuple[str, ...], heaters: list[str]
) -> tuple[str, ...]:
    """Heaters by short or full name. One that is itself unsupported has been refused already."""
    names = [name.split()[-1] for name in section.names(option, default)]
    refused = {each.name for each in config.sections if each.kind.startswith("extruder")} - set(heaters)
    return references(section, option, [name for name in names if name not in refused], heaters)
