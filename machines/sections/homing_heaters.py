"""`[homing_heaters]`"""

from machines.config import Config
from machines.sections.heaters import heater_references


def parse_homing_heaters(config: Config, heaters: list[str]) -> tuple[str, ...]:
    section = config.find("homing_heaters")
    if section is None:
        return ()
    # Whichever towers it names, all three move in every homing or probing move.
    section.names("steppers", ())
    return heater_references(config, section, "heaters", tuple(heaters), heaters)
