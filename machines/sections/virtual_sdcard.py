"""`[virtual_sdcard]`"""

from msgspec import Struct

from machines.config import Config
from machines.section import Script


class VirtualSdcard(Struct, frozen=True):
    path: str  # with ~ expanded
    on_error: Script | None = None


def parse_virtual_sdcard(config: Config) -> VirtualSdcard | None:
    section = config.find("virtual_sdcard")
    return VirtualSdcard(section.path("path"), section.script("on_error_gcode", None)) if section else None
