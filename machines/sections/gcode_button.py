"""`[gcode_button]`"""

from msgspec import Struct

from machines.config import Config
from machines.pins import Pin
from machines.section import Script, Section


class Button(Struct, frozen=True):
    name: str
    pin: Pin
    on_press: Script
    on_release: Script | None = None
    debounce_s: float = 0.0
    analog_range_ohm: tuple[float, float] | None = None
    analog_pullup_ohm: float = 4700.0


def parse_buttons(config: Config) -> dict[str, Button]:
    return {section.label: _button(config, section) for section in config.labelled("gcode_button")}


def _button(config: Config, section: Section) -> Button:
    analog_range_ohm = section.numbers("analog_range", 2, None)
    return Button(
        name=section.label,
        pin=config.pin(section, "pin", "input", share="resistor ladder" if analog_range_ohm else None),
        on_press=section.script("press_gcode"),
        on_release=section.script("release_gcode", None),
        debounce_s=section.number("debounce_delay", 0.0, least=0),
        analog_range_ohm=analog_range_ohm,
        analog_pullup_ohm=section.number("analog_pullup_resistor", 4700.0, above=0),
    )
