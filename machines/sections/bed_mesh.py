"""`[bed_mesh]` and its saved profiles."""

from typing import Literal

from msgspec import Struct

from machines.config import Config
from machines.section import Section

_MESH_PROFILE_VERSION = 1
_MOST_PROBE_POINTS = 100  # along one axis
_MOST_POINTS_PER_SEGMENT = 20


class MeshProfile(Struct, frozen=True):
    """Probed heights: a row for each Y, from `min_y_mm` up, and a column for each X."""

    name: str
    heights_mm: tuple[tuple[float, ...], ...]
    min_x_mm: float
    max_x_mm: float
    min_y_mm: float
    max_y_mm: float
    x_points_per_segment: int = 2
    y_points_per_segment: int = 2
    algorithm: Literal["lagrange", "bicubic", "direct"] = "lagrange"
    tension: float = 0.2


class BedMesh(Struct, frozen=True):
    """No profile is active until one is loaded. Fade is off unless its end is above its start."""

    radius_mm: float | None  # None for a rectangular mesh, which has `min_mm`, `max_mm` and `probe_count`
    origin_mm: tuple[float, float] = (0.0, 0.0)
    round_probe_count: int = 5
    speed_mm_s: float = 50.0
    horizontal_move_z_mm: float = 5.0
    fade_start_mm: float = 1.0
    fade_end_mm: float = 0.0
    fade_target_mm: float | None = None
    points_per_segment: tuple[int, int] = (2, 2)
    algorithm: Literal["lagrange", "bicubic"] = "lagrange"
    tension: float = 0.2
    zero_reference_mm: tuple[float, float] | None = None
    adaptive_margin_mm: float = 0.0
    profiles: dict[str, MeshProfile] = {}
    min_mm: tuple[float, float] | None = None
    max_mm: tuple[float, float] | None = None
    probe_count: tuple[int, int] = (3, 3)
    zero_reference_index: int | None = None  # the older way to say it: one of the probed points


def parse_bed_mesh(config: Config) -> BedMesh | None:
    section = config.find("bed_mesh")
    saved = config.labelled("bed_mesh")
    if section is None:
        for profile in saved:
            config.ignore_whole(profile, "there is no [bed_mesh] to load it.")
        return None
    # These set how finely Klipper cuts moves to follow a mesh. Here an error bound does.
    section.number("split_delta_z", 0.025)
    section.number("move_check_distance", 5.0)
    is_round = "mesh_min" not in section or "mesh_radius" in section
    round_probe_count = section.integer("round_probe_count", 5, least=3, most=_MOST_PROBE_POINTS)
    if round_probe_count % 2 == 0:
        raise section.error("round_probe_count", "must be odd, so that the centre is probed.")
    profiles = [_mesh_profile(config, profile) for profile in saved]
    return BedMesh(
        radius_mm=section.number("mesh_radius", above=0) if is_round else None,
        origin_mm=section.numbers("mesh_origin", 2, (0.0, 0.0)),
        round_probe_count=round_probe_count,
        speed_mm_s=section.number("speed", 50.0, above=0),
        horizontal_move_z_mm=section.number("horizontal_move_z", 5.0),
        fade_start_mm=section.number("fade_start", 1.0),
        fade_end_mm=section.number("fade_end", 0.0),
        fade_target_mm=section.number("fade_target", None),
        points_per_segment=_integer_pair(section, "mesh_pps", 2, least=0, most=_MOST_POINTS_PER_SEGMENT),
        algorithm=section.word("algorithm", ("lagrange", "bicubic"), "lagrange"),
        tension=section.number("bicubic_tension", 0.2, least=0, most=2),
        zero_reference_mm=section.numbers("zero_reference_position", 2, None),
        zero_reference_index=section.integer("relative_reference_index", None, least=0),  # retired
        adaptive_margin_mm=section.number("adaptive_margin", 0.0),
        profiles={profile.name: profile for profile in profiles if profile},
        min_mm=None if is_round else section.numbers("mesh_min", 2),
        max_mm=None if is_round else section.numbers("mesh_max", 2),
        probe_count=(3, 3)
        if is_round
        else _integer_pair(section, "probe_count", 3, least=3, most=_MOST_PROBE_POINTS),
    )


def _integer_pair(section: Section, option: str, default: int, **bounds: float) -> tuple[int, int]:
    """Two numbers for X and Y, or one for both."""
    values = [section.to_integer(option, item, **bounds) for item in section.names(option, (str(default),))]
    if len(values) not in (1, 2):
        raise section.error(option, "takes one number, or two with a comma between.")
    section.settings[option] = values if option in section else (default, default)
    return values[0], values[-1]


def _mesh_profile(config: Config, section: Section) -> MeshProfile | None:
    if section.integer("version", 0) != _MESH_PROFILE_VERSION:
        config.ignore_whole(section, "it was saved in an older format; probe the bed again.")
        return None
    columns, rows = (section.integer(f"{axis}_count", least=2, most=_MOST_PROBE_POINTS) for axis in "xy")
    heights_mm = section.rows("points", columns)
    if len(heights_mm) != rows:
        raise section.error("points", f"has {len(heights_mm)} rows, but y_count is {rows}.")
    min_x_mm, min_y_mm = section.number("min_x"), section.number("min_y")
    return MeshProfile(
        name=section.label,
        heights_mm=heights_mm,
        min_x_mm=min_x_mm,
        max_x_mm=section.number("max_x", above=min_x_mm),
        min_y_mm=min_y_mm,
        max_y_mm=section.number("max_y", above=min_y_mm),
        x_points_per_segment=section.integer("mesh_x_pps", least=0, most=_MOST_POINTS_PER_SEGMENT),
        y_points_per_segment=section.integer("mesh_y_pps", least=0, most=_MOST_POINTS_PER_SEGMENT),
        algorithm=section.word("algo", ("lagrange", "bicubic", "direct")),
        tension=section.number("tension", least=0, most=2),
    )
