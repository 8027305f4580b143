"""`[temperature_fan]`"""

from msgspec import Struct

from machines.config import Config
from machines.section import Section
from machines.sections.control import Pid, Watermark, parse_control
from machines.sections.sensor_types import BoardSensor, SensorTypes
from machines.sections.temperature_sensor import TemperatureSensor, parse_temperature_sensor


class TemperatureFanRule(Struct, frozen=True):
    sensor: TemperatureSensor
    control: Pid | Watermark
    target_c: float
    min_speed: float
    max_speed: float


def parse_temperature_rule(config: Config, sensors: SensorTypes, section: Section) -> TemperatureFanRule:
    sensor = parse_temperature_sensor(sensors, section)
    if isinstance(sensor.sensor, BoardSensor):
        config.pins.boards_in_use.add(sensor.sensor.board)
    max_speed = section.number("max_speed", 1.0, above=0, most=1)
    return TemperatureFanRule(
        sensor=sensor,
        control=parse_control(config, section, section.number("pid_deriv_time", 2.0, above=0)),
        target_c=section.number(
            "target_temp", min(40.0, sensor.max_temp_c), least=sensor.min_temp_c, most=sensor.max_temp_c
        ),
        min_speed=section.number("min_speed", min(0.3, max_speed), least=0, most=max_speed),
        max_speed=max_speed,
    )
