"""`[delayed_gcode]`"""

from msgspec import Struct

from machines.config import Config
from machines.section import Script


class DelayedGcode(Struct, frozen=True):
    name: str
    script: Script
    initial_duration_s: float = 0.0  # 0: not started


def parse_delayed_gcodes(config: Config) -> dict[str, DelayedGcode]:
    return {
        section.label: DelayedGcode(
            section.label, section.script("gcode"), section.number("initial_duration", 0.0, least=0)
        )
        for section in config.labelled("delayed_gcode")
    }
