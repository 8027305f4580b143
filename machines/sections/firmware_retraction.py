"""`[firmware_retraction]`"""

from msgspec import Struct

from machines.config import Config


class Retraction(Struct, frozen=True):
    length_mm: float = 0.0
    speed_mm_s: float = 20.0
    unretract_extra_mm: float = 0.0
    unretract_speed_mm_s: float = 10.0


def parse_retraction(config: Config) -> Retraction | None:
    section = config.find("firmware_retraction")
    if section is None:
        return None
    return Retraction(
        length_mm=section.number("retract_length", 0.0, least=0),
        speed_mm_s=section.number("retract_speed", 20.0, least=1),
        unretract_extra_mm=section.number("unretract_extra_length", 0.0, least=0),
        unretract_speed_mm_s=section.number("unretract_speed", 10.0, least=1),
    )
