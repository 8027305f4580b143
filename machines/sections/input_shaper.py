"""`[input_shaper]`"""

from typing import Literal, cast

from msgspec import Struct

from machines.config import Config
from machines.section import Section

ShaperType = Literal["zv", "mzv", "zvd", "ei", "2hump_ei", "3hump_ei"]

# Above these the shapers' published coefficients no longer hold.
MAX_DAMPING_RATIO = {"zv": 0.99, "mzv": 0.99, "zvd": 0.99, "ei": 0.4, "2hump_ei": 0.3, "3hump_ei": 0.2}
LOWEST_SHAPER_HZ = 1.0


class AxisShaper(Struct, frozen=True):
    type: ShaperType = "mzv"
    frequency_hz: float = 0.0  # 0: not shaped
    damping_ratio: float = 0.1


class InputShaper(Struct, frozen=True):
    x: AxisShaper = AxisShaper()
    y: AxisShaper = AxisShaper()
    z: AxisShaper = AxisShaper()


def parse_input_shaper(config: Config) -> InputShaper | None:
    section = config.find("input_shaper")
    return InputShaper(*(_axis_shaper(config, section, axis) for axis in "xyz")) if section else None


def _axis_shaper(config: Config, section: Section, axis: str) -> AxisShaper:
    option = f"shaper_type_{axis}" if f"shaper_type_{axis}" in section else "shaper_type"
    shared_type = section.text("shaper_type", "mzv")
    written = section.text(f"shaper_type_{axis}", shared_type).lower()
    if written == "zero_zv":
        reason = "only FLSUN's own host has zero_zv. zv, which cancels the same frequency, is used."
        config.ignore(section, option, reason)
        written = "zv"
    if written not in MAX_DAMPING_RATIO:
        choices = ", ".join(MAX_DAMPING_RATIO)
        config.refuse(section, option, f"the shaper {written[:60]!r} is not one of {choices}.")
        section.known.update((f"shaper_freq_{axis}", f"damping_ratio_{axis}"))
        return AxisShaper()
    shaper_type = cast(ShaperType, written)
    frequency_hz = section.number(f"shaper_freq_{axis}", 0.0, least=0)
    if 0 < frequency_hz < LOWEST_SHAPER_HZ:
        raise section.error(f"shaper_freq_{axis}", f"must be 0, for none, or at least {LOWEST_SHAPER_HZ:g}.")
    damping = section.number(f"damping_ratio_{axis}", 0.1, least=0, most=MAX_DAMPING_RATIO[shaper_type])
    return AxisShaper(shaper_type, frequency_hz, damping)
