"""Where to put a job: centred, or wherever it fits."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from gcode_host.dryrun.footprint import Footprint, measure_footprint
from gcode_host.dryrun.job import Job
from gcode_host.dryrun.space import Floats, Space
from gcode_host.errors import InputError
from gcode_host.gcode.source import JobSource
from kinematics.frames import Pose
from machines import Machine

MAX_SHIFT_MM = 10_000.0
_GRID = np.stack(np.meshgrid(*[np.linspace(-1, 1, 9)] * 2), axis=-1).reshape(-1, 2)
_MOST_ROUNDS = 24
_WORTH_MOVING_MM = 0.1
# If a job's first extrusions pull its centre further than this, they are a purge line and not a skirt.
_PURGE_PULL_MM = 5.0


def place_job(
    source: JobSource,
    machine: Machine,
    *,
    shift_mm: tuple[float, float] = (0.0, 0.0),
    rotate_deg: float = 0.0,
    center: bool = False,
    ignore: Iterable[str] = (),
) -> Pose:
    """Centre the job if asked, then turn it anticlockwise about the bed's centre, then shift it."""
    if not (math.hypot(*shift_mm) <= MAX_SHIFT_MM and math.isfinite(rotate_deg)):
        raise InputError(f"a shift must be at most {MAX_SHIFT_MM:g} mm, and a turn must be a finite angle")
    pose = Pose(*shift_mm, rotate_deg)
    if not center:
        return pose
    footprint = measure_footprint(Job.of(source, machine, ignore=ignore).interpreter(), source.blocks())
    return pose.compose(_centring(footprint, Space(machine), rotate_deg))


def _centring(footprint: Footprint, space: Space, rotate_deg: float) -> Pose:
    """The first of the centres about which all fits, or else all that is printed, or else the part."""
    centres = list(_centres(footprint))
    for outline in _outlines(footprint):
        for centre in centres:
            if _margin_mm(space, Pose(heading_deg=rotate_deg).compose(centre), outline) >= 0:
                return centre
    return centres[0] if centres else Pose()


def find_placement(footprint: Footprint, space: Space, current: Pose) -> Pose | None:
    """The simplest placement in which the job seems to fit. A stray purge or park move may be left over."""
    turned = Pose(heading_deg=current.heading_deg)
    shifts = [_rounded(turned.compose(centre)) for centre in _centres(footprint)]
    for outline in _outlines(footprint):
        points = np.concatenate([outline, footprint.summits])
        for pose in (current, *shifts):
            if _margin_mm(space, pose, points) >= 0:
                return pose
        if outline is not footprint.everything and (found := _search(space, points, current)):
            return found
    return None


def tallest_fit(footprint: Footprint, space: Space, current: Pose) -> tuple[float, Pose] | None:
    """The most that could be printed of a job that reaches into the dome, and in which placement."""
    outline = footprint.part if len(footprint.part) else footprint.printed
    turns = [Pose(heading_deg=turn_deg) for turn_deg in sorted(range(-180, 180, 10), key=abs)]
    starts = [current, *dict.fromkeys(_centres(footprint))][:3]
    best: tuple[float, Pose] | None = None
    x_mm, y_mm, z_mm = footprint.summits.T
    for pose in (_rounded(turn.compose(start)) for start in starts for turn in turns if len(z_mm)):
        if _margin_mm(space, pose, outline) >= 0:
            ceilings_mm = space.ceiling_mm(*pose.apply(x_mm, y_mm))
            height_mm = float(ceilings_mm[ceilings_mm < z_mm].min(initial=z_mm.max()))
            if best is None or height_mm > best[0] + _WORTH_MOVING_MM:
                best = height_mm, pose
    return best


def enclosing_circle(outline: Floats) -> tuple[Floats, float]:
    """The centre and radius of the smallest circle round some points, by ever finer grids."""
    points = outline[:, :2]
    centre, span_mm = _box_centre(points), np.ptp(points, axis=0).max() / 2
    for _ in range(16):
        centres = centre + span_mm * _GRID
        radii_mm = np.sqrt(np.square(centres[:, None] - points).sum(axis=-1).max(axis=-1))
        centre, span_mm = centres[radii_mm.argmin()], span_mm / 2
    return centre, float(radii_mm.min())


def _outlines(footprint: Footprint) -> list[Floats]:
    return [outline for outline in footprint[:3] if len(outline)]


def _centres(footprint: Footprint) -> Iterator[Pose]:
    """Shifts that centre the job: by its box, as slicers do, and by its circle, as a round bed needs."""
    outlines = [footprint.printed, footprint.part, footprint.everything]
    if footprint.has_layers and len(footprint.part):
        pull_mm = np.linalg.norm(_box_centre(footprint.printed) - _box_centre(footprint.part))
        outlines[:2] = outlines[1::-1] if pull_mm > _PURGE_PULL_MM else outlines[:2]
    for outline in filter(len, outlines):
        for x_mm, y_mm in (_box_centre(outline), enclosing_circle(outline)[0]):
            yield _rounded(Pose(-x_mm, -y_mm))


def _box_centre(outline: Floats) -> Floats:
    return (outline[:, :2].min(axis=0) + outline[:, :2].max(axis=0)) / 2


def _rounded(pose: Pose) -> Pose:
    """As it will be typed."""
    heading_deg = round(math.remainder(pose.heading_deg, 360), 3)
    return Pose(round(float(pose.x_mm), 2) + 0.0, round(float(pose.y_mm), 2) + 0.0, heading_deg + 0.0)


def _margins_mm(space: Space, pose: Pose, points: Floats) -> Floats:
    return space.margin_mm(*pose.apply(points[:, 0], points[:, 1]), points[:, 2])


def _margin_mm(space: Space, pose: Pose, points: Floats) -> float:
    return float(_margins_mm(space, pose, points).min())


def _search(space: Space, points: Floats, current: Pose) -> Pose | None:
    """A turn about the bed's centre, or else a turn and a shift.

    Poses are tried on a few points. The point that fits worst in the best pose then joins those.
    """
    centre, radius_mm = enclosing_circle(points[np.isinf(points[:, 2])])
    if radius_mm > space.radius_mm + 0.01:
        return None
    for start, span_mm in ((current._replace(heading_deg=0), 0.0), (Pose(*-centre), space.radius_mm)):
        tight = [int(_margins_mm(space, current, points).argmin())]
        for _ in range(_MOST_ROUNDS):
            pose, promised_mm = _best_pose(space, points[tight], start, span_mm, current.heading_deg)
            margins_mm = _margins_mm(space, pose, points)
            is_settled = margins_mm.min() > promised_mm - 0.05 or len(tight) == _MOST_ROUNDS
            if is_settled and margins_mm.min() >= 0:
                return pose
            if promised_mm < 0:
                break
            tight.append(int(margins_mm.argmin()))
    return None


def _best_pose(
    space: Space, points: Floats, start: Pose, span_mm: float, heading_deg: float
) -> tuple[Pose, float]:
    """The pose with the most room among turns of `start` about the bed's centre, shifted up to `span_mm`."""
    turns_deg = sorted(range(-180, 180, 5 if span_mm else 1), key=abs)
    poses = [Pose(heading_deg=heading_deg + turn_deg).compose(start) for turn_deg in turns_deg]
    x_mm, y_mm = np.moveaxis(np.array([pose.apply(points[:, 0], points[:, 1]) for pose in poses]), 1, 0)
    shifts_mm = np.zeros((len(poses), 2))
    for level in range(8 if span_mm else 1):
        tried_mm = shifts_mm[:, None] + (span_mm / 3**level * _GRID if span_mm else 0.0)
        placed = x_mm[:, None] + tried_mm[..., :1], y_mm[:, None] + tried_mm[..., 1:]
        margins_mm = space.margin_mm(*placed, points[:, 2]).min(axis=-1)
        shifts_mm = tried_mm[np.arange(len(poses)), margins_mm.argmax(axis=1)]
    best_mm = margins_mm.max(axis=1)
    best = int(np.argmax(best_mm > best_mm.max() - 0.005))  # the smallest turn, among equals
    return _rounded(Pose(*shifts_mm[best]).compose(poses[best])), float(best_mm[best])
