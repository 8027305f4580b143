"""`[heater_fan]`"""

from msgspec import Struct

from machines.config import Config
from machines.section import Section
from machines.sections.heaters import heater_references


class HeaterFanRule(Struct, frozen=True):
    """On while any of the heaters has a target or is above the temperature."""

    heaters: tuple[str, ...]
    above_c: float
    speed: float


def parse_heater_rule(config: Config, section: Section, heaters: list[str]) -> HeaterFanRule:
    return HeaterFanRule(
        heaters=heater_references(config, section, "heater", ("extruder",), heaters),
        above_c=section.number("heater_temp", 50.0),
        speed=section.number("fan_speed", 1.0, least=0, most=1),
    )
