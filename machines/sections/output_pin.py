"""`[output_pin]` and `[pwm_cycle_time]`."""

from msgspec import Struct

from machines.config import Config
from machines.pins import Pin
from machines.section import Section

_LONGEST_CYCLE_S = 5.0


class OutputPin(Struct, frozen=True):
    """`value` and `shutdown_value` are 0 to 1, already divided by `scale`."""

    name: str
    section: str
    pin: Pin | None  # None: a plain variable
    pwm: bool = False
    hardware_pwm: bool = False
    cycle_s: float = 0.1
    scale: float = 1.0
    value: float = 0.0
    shutdown_value: float = 0.0


def parse_output_pins(config: Config) -> dict[str, OutputPin]:
    pins = [_output_pin(config, section) for section in config.labelled("output_pin", "pwm_cycle_time")]
    return {pin.name: pin for pin in pins}


def _output_pin(config: Config, section: Section) -> OutputPin:
    pwm = section.flag("pwm", section.kind == "pwm_cycle_time")
    section.known.update(("scale", "cycle_time", "hardware_pwm"))
    scale = section.number("scale", 1.0, above=0) if pwm else 1.0
    static_value = section.number("static_value", None, least=0, most=scale)  # retired
    return OutputPin(
        name=section.label,
        section=section.name,
        pin=config.pin_or_variable(section, "pin", "load"),
        pwm=pwm,
        hardware_pwm=pwm and section.flag("hardware_pwm", False),
        cycle_s=section.number("cycle_time", 0.1, above=0, most=_LONGEST_CYCLE_S) if pwm else 0.1,
        scale=scale,
        value=section.number("value", static_value or 0.0, least=0, most=scale) / scale,
        shutdown_value=section.number("shutdown_value", static_value or 0.0, least=0, most=scale) / scale,
    )
