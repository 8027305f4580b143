"""`[idle_timeout]`"""

from msgspec import Struct

from machines.config import Config
from machines.section import Script


class IdleTimeout(Struct, frozen=True):
    timeout_s: float = 600.0
    script: Script | None = None  # None: heaters off, then motors off


def parse_idle_timeout(config: Config) -> IdleTimeout:
    section = config.find_or_empty("idle_timeout")
    return IdleTimeout(section.number("timeout", 600.0, above=0), section.script("gcode", None))
