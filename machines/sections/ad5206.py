"""`[ad5206]`: a digital potentiometer that sets motor currents."""

from msgspec import Struct

from machines.config import Config
from machines.pins import SpiBus
from machines.section import Section

_DIGIPOT_CHANNELS = 6


class Digipot(Struct, frozen=True):
    """An AD5206: (channel from 0, wiper from 0 to 1) for each channel that the file sets."""

    name: str
    bus: SpiBus
    channels: tuple[tuple[int, float], ...]


def parse_digipots(config: Config) -> tuple[Digipot, ...]:
    return tuple(_digipot(config, section) for section in config.labelled("ad5206"))


def _digipot(config: Config, section: Section) -> Digipot:
    scale = section.number("scale", 1.0, above=0)
    values = [section.number(f"channel_{n + 1}", None, least=0, most=scale) for n in range(_DIGIPOT_CHANNELS)]
    channels = tuple((n, value / scale) for n, value in enumerate(values) if value is not None)
    return Digipot(section.label, config.spi_bus(section, "enable_pin", 25_000_000), channels)
