"""`[controller_fan]`"""

from msgspec import Struct

from machines.config import Config, references
from machines.section import Section
from machines.sections.heaters import heater_references


class ControllerFanRule(Struct, frozen=True):
    """On while any of the steppers or heaters is active, then at idle speed for a while."""

    heaters: tuple[str, ...]
    steppers: tuple[str, ...]
    speed: float
    idle_speed: float
    idle_timeout_s: float


def parse_controller_rule(
    config: Config, section: Section, heaters: list[str], steppers: list[str]
) -> ControllerFanRule:
    speed = section.number("fan_speed", 1.0, least=0, most=1)
    return ControllerFanRule(
        heaters=heater_references(config, section, "heater", ("extruder",), heaters),
        steppers=references(section, "stepper", section.names("stepper", tuple(steppers)), steppers),
        speed=speed,
        idle_speed=section.number("idle_speed", speed, least=0, most=1),
        idle_timeout_s=section.number("idle_timeout", 30.0, least=0),
    )
