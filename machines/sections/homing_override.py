"""`[homing_override]`"""

from msgspec import Struct

from machines.config import Config
from machines.section import Script


class HomingOverride(Struct, frozen=True):
    script: Script
    axes: str = "XYZ"
    set_position_mm: tuple[float | None, float | None, float | None] = (None, None, None)


def parse_homing_override(config: Config) -> HomingOverride | None:
    section = config.find("homing_override")
    if section is None:
        return None
    x, y, z = (section.number(f"set_position_{axis}", None) for axis in "xyz")
    return HomingOverride(section.script("gcode"), section.text("axes", "XYZ").upper(), (x, y, z))
