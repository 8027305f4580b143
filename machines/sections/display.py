"""`[display]`, of which only the emergency stop is used."""

from machines.config import Config
from machines.pins import Pin


def parse_kill_pins(config: Config) -> tuple[Pin, ...]:
    displays = [section for section in config.sections if section.kind == "display" and "kill_pin" in section]
    for section in displays:
        if "analog_range_kill_pin" in section:
            config.refuse(
                section, "analog_range_kill_pin", "an emergency stop on a resistor ladder is not supported."
            )
    return tuple(config.pin(section, "kill_pin", "input") for section in displays)
