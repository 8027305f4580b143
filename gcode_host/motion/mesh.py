"""The bed mesh: what is added to Z so that the nozzle follows the bed.

Probed heights are interpolated once onto a finer grid, which is then read bilinearly. Beyond the grid
the edge's height holds.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinematics.jit import inlined, kernel

Floats = NDArray[np.float64]

_NEVER_MM = 1e9  # where a fade that is switched off starts


class Mesh(NamedTuple):
    """A mesh as kernels take it. Change one with `with_offsets`."""

    heights_mm: Annotated[Floats, 2]  # [y, x], at least 2 by 2
    min_x_mm: float
    min_y_mm: float
    spacing_x_mm: float
    spacing_y_mm: float
    fade_start_mm: float
    fade_end_mm: float
    fade_target_mm: float  # the correction that remains above the fade
    largest_correction_mm: float  # absolute; 0 if the mesh changes nothing
    steepest_slope: float  # a bound on the correction's change for each mm moved in the XY plane
    offset_x_mm: float = 0.0
    offset_y_mm: float = 0.0
    offset_fade_mm: float = 0.0


NO_MESH = Mesh(np.zeros((2, 2)), 0.0, 0.0, _NEVER_MM, _NEVER_MM, _NEVER_MM, 2 * _NEVER_MM, 0.0, 0.0, 0.0)


def build_mesh(
    probed_mm: Sequence[Sequence[float]] | Floats,
    min_xy_mm: tuple[float, float],
    max_xy_mm: tuple[float, float],
    *,
    pps: tuple[int, int] = (2, 2),
    algorithm: str = "lagrange",
    tension: float = 0.2,
    fade_start_mm: float = 1.0,
    fade_end_mm: float = 0.0,
    fade_target_mm: float | None = None,
) -> Mesh:
    """A mesh from rows of probed heights, lowest Y first. Raises ValueError with the reason.

    `pps` is the number of points put between two probed ones. A profile is used as it was saved: the
    zero reference is taken off when the bed is probed.
    """
    probed = _checked_grid(probed_mm)
    if not (max_xy_mm[0] > min_xy_mm[0] and max_xy_mm[1] > min_xy_mm[1]):
        raise ValueError("a mesh's max_x and max_y must exceed its min_x and min_y")
    along_x = _interpolation(probed.shape[1], pps[0], algorithm, tension)
    along_y = _interpolation(probed.shape[0], pps[1], algorithm, tension)
    heights_mm = np.ascontiguousarray(along_y @ probed @ along_x.T)
    spacing_x_mm = (max_xy_mm[0] - min_xy_mm[0]) / (heights_mm.shape[1] - 1)
    spacing_y_mm = (max_xy_mm[1] - min_xy_mm[1]) / (heights_mm.shape[0] - 1)
    slope_x = np.abs(np.diff(heights_mm, axis=1)).max() / spacing_x_mm
    slope_y = np.abs(np.diff(heights_mm, axis=0)).max() / spacing_y_mm
    fade = _fade(heights_mm, fade_start_mm, fade_end_mm, fade_target_mm)
    return Mesh(
        heights_mm,
        float(min_xy_mm[0]),
        float(min_xy_mm[1]),
        spacing_x_mm,
        spacing_y_mm,
        *fade,
        max(float(np.abs(heights_mm).max()), abs(fade[2])),
        float(np.hypot(slope_x, slope_y)),
    )


def with_offsets(
    mesh: Mesh, x_mm: float | None = None, y_mm: float | None = None, fade_mm: float | None = None
) -> Mesh:
    """BED_MESH_OFFSET: each value given is added to that coordinate before the mesh is read."""
    return mesh._replace(
        offset_x_mm=mesh.offset_x_mm if x_mm is None else float(x_mm),
        offset_y_mm=mesh.offset_y_mm if y_mm is None else float(y_mm),
        offset_fade_mm=mesh.offset_fade_mm if fade_mm is None else float(fade_mm),
    )


@inlined
def _cell(cells: float, count: int) -> tuple[int, float]:
    """The cell that holds a coordinate given in cells, and how far through it. NaN gives the first."""
    within = min(cells, count - 1.0) if cells > 0.0 else 0.0
    index = min(int(within), count - 2)
    return index, within - index


@inlined
def _bed_height_mm(mesh: Mesh, x_mm: float, y_mm: float) -> float:
    heights = mesh.heights_mm
    column, across = _cell((x_mm + mesh.offset_x_mm - mesh.min_x_mm) / mesh.spacing_x_mm, heights.shape[1])
    row, along = _cell((y_mm + mesh.offset_y_mm - mesh.min_y_mm) / mesh.spacing_y_mm, heights.shape[0])
    near = heights[row, column] + across * (heights[row, column + 1] - heights[row, column])
    far = heights[row + 1, column] + across * (heights[row + 1, column + 1] - heights[row + 1, column])
    return near + along * (far - near)


@inlined
def correction_mm(mesh: Mesh, x_mm: float, y_mm: float, z_mm: float) -> float:
    """What is added to Z at this point of the job, fade included."""
    below_end_mm = mesh.fade_end_mm - (z_mm + mesh.offset_fade_mm)
    if below_end_mm <= 0.0:
        return mesh.fade_target_mm
    share = min(below_end_mm / (mesh.fade_end_mm - mesh.fade_start_mm), 1.0)
    return mesh.fade_target_mm + share * (_bed_height_mm(mesh, x_mm, y_mm) - mesh.fade_target_mm)


@kernel
def _corrected_z(mesh: Mesh, x_mm: float, y_mm: float, z_mm: float) -> float:
    return z_mm + correction_mm(mesh, x_mm, y_mm, z_mm)


def corrected_z(mesh: Mesh, x_mm: float, y_mm: float, z_mm: float) -> float:
    """The height that the nozzle really takes for a point of the job."""
    if not mesh.largest_correction_mm:
        return z_mm
    return _corrected_z(mesh, float(x_mm), float(y_mm), float(z_mm))


def uncorrected_z(mesh: Mesh, x_mm: float, y_mm: float, z_mm: float) -> float:
    """The job's height for a real nozzle position: the inverse of `corrected_z`."""
    start_mm = mesh.fade_start_mm - mesh.offset_fade_mm
    end_mm = mesh.fade_end_mm - mesh.offset_fade_mm
    unfaded_mm = min(start_mm, 0.0)
    bed_mm = corrected_z(mesh, x_mm, y_mm, unfaded_mm) - unfaded_mm
    # The correction is linear in height between the fade's ends, and constant outside them.
    ends_mm = (start_mm + bed_mm, end_mm + mesh.fade_target_mm)
    return z_mm - float(np.interp(z_mm, ends_mm, (bed_mm, mesh.fade_target_mm)))


def _checked_grid(probed_mm: Sequence[Sequence[float]] | Floats) -> Floats:
    if len(probed_mm) < 2 or len(probed_mm[0]) < 2 or len({len(row) for row in probed_mm}) > 1:
        raise ValueError("a mesh needs at least 2 rows of at least 2 heights, all rows of one length")
    probed = np.array(probed_mm, dtype=np.float64)
    if not np.isfinite(probed).all():
        raise ValueError("a mesh's heights must be finite numbers")
    return probed


def _interpolation(count: int, pps: int, algorithm: str, tension: float) -> Floats:
    """The matrix that takes `count` evenly spaced heights to the finer grid along one axis."""
    if algorithm not in ("lagrange", "bicubic", "direct"):
        raise ValueError(f"unknown mesh algorithm {algorithm!r}; use lagrange or bicubic")
    if pps < 0:
        raise ValueError("mesh_pps cannot be negative")
    if algorithm == "direct" or pps == 0:
        return np.eye(count)
    at = np.linspace(0.0, count - 1.0, (count - 1) * (pps + 1) + 1)
    return _lagrange(count, at) if algorithm == "lagrange" else _cardinal(count, at, tension)


def _lagrange(count: int, at: Floats) -> Floats:
    nodes = np.arange(count)
    others = [np.delete(nodes, node) for node in nodes]
    return np.column_stack([np.prod((at[:, None] - others[n]) / (n - others[n]), axis=1) for n in nodes])


def _cardinal(count: int, at: Floats, tension: float) -> Floats:
    """A cubic Hermite spline; a node's slope is `tension` times the rise between its neighbours."""
    values = np.eye(count)
    padded = np.vstack([values[0], values, values[-1]])
    slopes = tension * (padded[2:] - padded[:-2])
    left = np.minimum(at.astype(int), count - 2)
    t = (at - left)[:, None]
    blend = t * t * (3 - 2 * t)
    chord = (1 - blend) * values[left] + blend * values[left + 1]
    return chord + t * (1 - t) * ((1 - t) * slopes[left] - t * slopes[left + 1])


def _fade(
    heights_mm: Floats, start_mm: float, end_mm: float, target_mm: float | None
) -> tuple[float, float, float]:
    if end_mm <= start_mm:
        return NO_MESH.fade_start_mm, NO_MESH.fade_end_mm, 0.0
    lowest_mm, highest_mm = float(heights_mm.min()), float(heights_mm.max())
    if target_mm is None:
        target_mm = round(float(heights_mm.mean()), 2)
    elif target_mm != 0 and not lowest_mm <= target_mm <= highest_mm:
        raise ValueError(
            f"fade_target {target_mm:g} is outside the mesh's heights, {lowest_mm:.3f} to {highest_mm:.3f} mm"
        )
    # A steeper fade would lower the nozzle as the job rises.
    needed_mm = max(-lowest_mm, highest_mm, highest_mm - target_mm)
    if end_mm - start_mm <= needed_mm:
        raise ValueError(
            f"the mesh's {needed_mm:.3f} mm cannot fade out in the {end_mm - start_mm:g} mm "
            "from fade_start to fade_end; raise fade_end"
        )
    return float(start_mm), float(end_mm), float(target_mm)
