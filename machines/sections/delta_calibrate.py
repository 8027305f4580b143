"""`[delta_calibrate]`"""

from collections.abc import Iterator
from itertools import count, takewhile

from msgspec import Struct

from machines.config import Config
from machines.section import Section

# Steps of each tower's carriage below its switch.
StablePosition = tuple[float, float, float]


class DeltaCalibration(Struct, frozen=True):
    """`[delta_calibrate]`, with the measurements that the last calibration saved."""

    radius_mm: float
    speed_mm_s: float = 50.0
    horizontal_move_z_mm: float = 5.0
    points_mm: tuple[tuple[float, float], ...] | None = None
    heights: tuple[tuple[float, StablePosition], ...] = ()
    manual_heights: tuple[tuple[float, StablePosition], ...] = ()
    distances: tuple[tuple[float, StablePosition, StablePosition], ...] = ()


def parse_delta_calibration(config: Config) -> DeltaCalibration | None:
    section = config.find("delta_calibrate")
    if section is None:
        return None
    heights, manual_heights = (
        tuple((section.number(name), section.numbers(f"{name}_pos", 3)) for name in _numbered(section, stem))
        for stem in ("height", "manual_height")
    )
    return DeltaCalibration(
        radius_mm=section.number("radius", above=0),
        speed_mm_s=section.number("speed", 50.0, above=0),
        horizontal_move_z_mm=section.number("horizontal_move_z", 5.0),
        points_mm=section.rows("points", 2) if "points" in section else None,
        heights=heights,
        manual_heights=manual_heights,
        distances=tuple(
            (section.number(name), section.numbers(f"{name}_pos1", 3), section.numbers(f"{name}_pos2", 3))
            for name in _numbered(section, "distance")
        ),
    )


def _numbered(section: Section, stem: str) -> Iterator[str]:
    return takewhile(section.__contains__, (f"{stem}{n}" for n in count()))
