"""`[temperature_sensor]`"""

from msgspec import Struct

from machines.config import Config
from machines.section import Section
from machines.sections.sensor_types import ABSOLUTE_ZERO_C, BoardSensor, Sensor, SensorTypes

_NO_UPPER_LIMIT_C = 99_999_999.9


class TemperatureSensor(Struct, frozen=True):
    name: str
    section: str
    sensor: Sensor
    min_temp_c: float
    max_temp_c: float
    gcode_id: str | None = None


def parse_temperature_sensor(sensors: SensorTypes, section: Section) -> TemperatureSensor:
    min_temp_c = section.number("min_temp", ABSOLUTE_ZERO_C, least=ABSOLUTE_ZERO_C)
    return TemperatureSensor(
        name=section.name.split()[-1],
        section=section.name,
        sensor=sensors.build(section),
        min_temp_c=min_temp_c,
        max_temp_c=section.number("max_temp", _NO_UPPER_LIMIT_C, above=min_temp_c),
        gcode_id=section.text("gcode_id", None),
    )


def parse_temperature_sensors(config: Config, sensors: SensorTypes) -> dict[str, TemperatureSensor]:
    """Call this after everything else that has pins, to know which boards are in use."""
    built = {}
    for section in config.labelled("temperature_sensor"):
        if sensors.knows(section) or "min_temp" in section or "max_temp" in section:
            built[section] = parse_temperature_sensor(sensors, section)
        else:
            config.ignore_whole(section, "its type is not supported, and it guards no limit.")
    boards = {"mcu", *config.pins.boards_in_use}
    kept = {}
    for section, each in built.items():
        if isinstance(each.sensor, BoardSensor) and each.sensor.board not in boards:
            config.ignore(section, None, "it measures a board that is ignored.")
        else:
            kept[section.name] = each
    return kept
