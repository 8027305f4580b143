"""`[static_digital_output]`"""

from machines.config import Config
from machines.pins import Pin


def parse_static_outputs(config: Config) -> tuple[Pin, ...]:
    sections = config.labelled("static_digital_output")
    return tuple(pin for section in sections for pin in config.pin_list(section, "pins"))
