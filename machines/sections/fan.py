"""`[fan]`, `[fan_generic]`, and the options that every kind of fan has."""

from msgspec import Struct

from machines.config import Config
from machines.pins import Pin
from machines.section import Section
from machines.sections.controller_fan import ControllerFanRule, parse_controller_rule
from machines.sections.heater_fan import HeaterFanRule, parse_heater_rule
from machines.sections.sensor_types import SensorTypes
from machines.sections.temperature_fan import TemperatureFanRule, parse_temperature_rule


class Fan(Struct, frozen=True):
    """A fan with no rule is set by G-code: `[fan]` (named "fan") and `[fan_generic]`."""

    name: str
    section: str
    pin: Pin
    rule: HeaterFanRule | ControllerFanRule | TemperatureFanRule | None = None
    max_power: float = 1.0
    shutdown_speed: float = 0.0
    cycle_s: float = 0.01
    hardware_pwm: bool = False
    kick_start_s: float = 0.1
    off_below: float = 0.0
    enable_pin: Pin | None = None
    tachometer_pin: Pin | None = None
    tachometer_pulses_per_turn: int = 2
    tachometer_poll_s: float = 0.0015


def parse_fans(
    config: Config, sensors: SensorTypes, heaters: list[str], steppers: list[str]
) -> dict[str, Fan]:
    fans = []
    for section in filter(None, [config.find("fan"), *config.labelled("fan_generic")]):
        fans.append(_fan(config, section, None, shutdown_speed=0.0))
    for section in config.labelled("heater_fan"):
        heater_rule = parse_heater_rule(config, section, heaters)
        fans.append(_fan(config, section, heater_rule, shutdown_speed=1.0))
    for section in config.labelled("controller_fan"):
        controller_rule = parse_controller_rule(config, section, heaters, steppers)
        fans.append(_fan(config, section, controller_rule, shutdown_speed=0.0))
    for section in config.labelled("temperature_fan"):
        temperature_rule = parse_temperature_rule(config, sensors, section)
        fans.append(_fan(config, section, temperature_rule, shutdown_speed=1.0))
    return {fan.section: fan for fan in fans}


def _fan(
    config: Config,
    section: Section,
    rule: HeaterFanRule | ControllerFanRule | TemperatureFanRule | None,
    shutdown_speed: float,
) -> Fan:
    return Fan(
        name=section.name.split()[-1],
        section=section.name,
        pin=config.pin(section, "pin", "load"),
        rule=rule,
        max_power=section.number("max_power", 1.0, above=0, most=1),
        shutdown_speed=section.number("shutdown_speed", shutdown_speed, least=0, most=1),
        cycle_s=section.number("cycle_time", 0.01, above=0),
        hardware_pwm=section.flag("hardware_pwm", False),
        kick_start_s=section.number("kick_start_time", 0.1, least=0),
        off_below=section.number("off_below", 0.0, least=0, most=1),
        enable_pin=config.optional_pin(section, "enable_pin", "load"),
        tachometer_pin=config.optional_pin(section, "tachometer_pin", "input"),
        tachometer_pulses_per_turn=section.integer("tachometer_ppr", 2, least=1),
        tachometer_poll_s=section.number("tachometer_poll_interval", 0.0015, above=0),
    )
