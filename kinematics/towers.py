"""Kernels for the towers of a linear delta. This is the only inverse kinematics."""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from kinematics.jit import inlined, kernel

# A tower stands at the effective radius. `top_mm` is its carriage's height at the switch.
TOWER = np.dtype([("x_mm", "f8"), ("y_mm", "f8"), ("rod_mm", "f8"), ("top_mm", "f8")], align=True)
Towers = Annotated[NDArray[Any], TOWER]
Floats = NDArray[np.float64]

ALLOWED, UNREACHABLE, OUT_OF_TRAVEL = 0, 1, 2

# Room for rounding only: a nanometre, and a few units in the last place of the squared rod.
ROUNDING_MM = 1e-6
_LEVEL_ROD_ROUNDING = 1e-14


@inlined
def rod_rise_mm(tower: Any, x_mm: float, y_mm: float) -> float:
    """How far the carriage is above the nozzle. NaN where the rod cannot reach."""
    rod_mm2 = tower.rod_mm * tower.rod_mm
    dx_mm, dy_mm = x_mm - tower.x_mm, y_mm - tower.y_mm
    radicand_mm2 = rod_mm2 - dx_mm * dx_mm - dy_mm * dy_mm
    return math.sqrt(0.0 if abs(radicand_mm2) <= _LEVEL_ROD_ROUNDING * rod_mm2 else radicand_mm2)


@inlined
def carriage_height_mm(tower: Any, x_mm: float, y_mm: float, z_mm: float) -> float:
    return z_mm + rod_rise_mm(tower, x_mm, y_mm)


@inlined
def is_allowed(tower: Any, height_mm: float) -> bool:
    # Both comparisons are false for NaN.
    return (height_mm <= tower.top_mm + ROUNDING_MM) & (abs(height_mm) < math.inf)


@inlined
def judge(tower: Any, x_mm: float, y_mm: float, height_mm: float) -> tuple[int, float]:
    """The verdict on a carriage height, and by how many millimetres it fails."""
    if is_allowed(tower, height_mm):
        return ALLOWED, 0.0
    if math.isfinite(height_mm):
        return OUT_OF_TRAVEL, height_mm - tower.top_mm
    return UNREACHABLE, math.hypot(x_mm - tower.x_mm, y_mm - tower.y_mm) - tower.rod_mm


@inlined
def inner_peak_mm(tower: Any, start: Any, end: Any) -> float:
    """The carriage's peak strictly inside a straight move, or minus infinity if it has none.

    In the move's vertical plane the rod sweeps a circle. The height is concave, and peaks where
    the rod is square to the move.
    """
    dx_mm, dy_mm, dz_mm = end[0] - start[0], end[1] - start[1], end[2] - start[2]
    flat_mm2 = dx_mm * dx_mm + dy_mm * dy_mm
    from_x_mm, from_y_mm = start[0] - tower.x_mm, start[1] - tower.y_mm
    away_mm2 = from_x_mm * dx_mm + from_y_mm * dy_mm
    # A level move peaks only where it passes the tower, and most do not.
    if flat_mm2 == 0.0 or (dz_mm == 0.0 and not 0.0 < -away_mm2 < flat_mm2):
        return -math.inf
    flat_mm, length_mm = math.sqrt(flat_mm2), math.sqrt(flat_mm2 + dz_mm * dz_mm)
    along_mm = away_mm2 / flat_mm
    beside_mm = (from_x_mm * dy_mm - from_y_mm * dx_mm) / flat_mm
    circle_mm = math.sqrt(tower.rod_mm * tower.rod_mm - beside_mm * beside_mm)
    to_peak_mm = circle_mm * dz_mm / length_mm - along_mm
    if 0.0 < to_peak_mm < flat_mm:
        return start[2] + dz_mm * to_peak_mm / flat_mm + circle_mm * flat_mm / length_mm
    return -math.inf


@inlined
def move_peak_mm(tower: Any, start: Any, end: Any) -> float:
    """The carriage's greatest height after the start of a straight move. NaN if the end is out of reach.

    The radicand is concave along a line, so a rod that reaches both ends reaches all between.
    """
    end_mm = carriage_height_mm(tower, end[0], end[1], end[2])
    inner_mm = inner_peak_mm(tower, start, end)
    return inner_mm if inner_mm > end_mm else end_mm


@inlined
def _lower_crossing_mm(x_mm: float, y_mm: float, slope_x: float, slope_y: float, radius_mm2: float) -> float:
    """The lower Z at which a line through (x, y, 0) meets a sphere about the origin. NaN if it misses."""
    square = 1 + slope_x * slope_x + slope_y * slope_y
    half_linear_mm = slope_x * x_mm + slope_y * y_mm
    constant_mm2 = x_mm * x_mm + y_mm * y_mm - radius_mm2
    return (-half_linear_mm - math.sqrt(half_linear_mm * half_linear_mm - square * constant_mm2)) / square


@kernel
def solve_heights(towers: Towers, points_mm: Floats, heights_mm: Floats) -> bool:
    """Fill flat `heights_mm` from flat XYZ triples. True if every point is allowed."""
    a, b, c = towers[0], towers[1], towers[2]
    refused = 0
    for point in range(len(points_mm) // 3):
        row = 3 * point
        x_mm, y_mm, z_mm = points_mm[row], points_mm[row + 1], points_mm[row + 2]
        a_mm = carriage_height_mm(a, x_mm, y_mm, z_mm)
        b_mm = carriage_height_mm(b, x_mm, y_mm, z_mm)
        c_mm = carriage_height_mm(c, x_mm, y_mm, z_mm)
        heights_mm[row], heights_mm[row + 1], heights_mm[row + 2] = a_mm, b_mm, c_mm
        refused += not (is_allowed(a, a_mm) & is_allowed(b, b_mm) & is_allowed(c, c_mm))
    return refused == 0


@kernel
def solve_positions(towers: Towers, heights_mm: Floats, points_mm: Floats) -> bool:
    """Fill flat XYZ triples from flat triples of heights. True if the rods meet at every one.

    Subtracting the first rod's sphere from the others leaves a line, XY = origin + slope * Z, with Z
    measured from the first carriage. The nozzle is where that line leaves the first sphere downwards.
    """
    a, b, c = towers[0], towers[1], towers[2]
    a_x_mm, a_y_mm, rod_mm2 = a.x_mm, a.y_mm, a.rod_mm**2
    b_x_mm, b_y_mm, c_x_mm, c_y_mm = b.x_mm - a_x_mm, b.y_mm - a_y_mm, c.x_mm - a_x_mm, c.y_mm - a_y_mm
    per_mm2 = 1 / (b_x_mm * c_y_mm - c_x_mm * b_y_mm)
    x_per_b, x_per_c = c_y_mm * per_mm2, -b_y_mm * per_mm2
    y_per_b, y_per_c = -c_x_mm * per_mm2, b_x_mm * per_mm2
    b_shorter_mm2, c_shorter_mm2 = rod_mm2 - b.rod_mm**2, rod_mm2 - c.rod_mm**2
    apart = 0
    for point in range(len(heights_mm) // 3):
        row = 3 * point
        a_mm = heights_mm[row]
        b_mm, c_mm = heights_mm[row + 1] - a_mm, heights_mm[row + 2] - a_mm
        b_mm2, c_mm2 = (b_mm * b_mm + b_shorter_mm2) / 2, (c_mm * c_mm + c_shorter_mm2) / 2
        origin_x_mm, origin_y_mm = b_mm2 * x_per_b + c_mm2 * x_per_c, b_mm2 * y_per_b + c_mm2 * y_per_c
        slope_x, slope_y = -(b_mm * x_per_b + c_mm * x_per_c), -(b_mm * y_per_b + c_mm * y_per_c)
        z_mm = _lower_crossing_mm(origin_x_mm - a_x_mm, origin_y_mm - a_y_mm, slope_x, slope_y, rod_mm2)
        points_mm[row] = origin_x_mm + slope_x * z_mm
        points_mm[row + 1] = origin_y_mm + slope_y * z_mm
        points_mm[row + 2] = a_mm + z_mm
        apart += not abs(a_mm + z_mm) < math.inf
    return apart == 0


@kernel
def solve_peaks(towers: Towers, start: Floats, end: Floats, peaks_mm: Floats) -> None:
    for index in range(3):
        peaks_mm[index] = move_peak_mm(towers[index], start, end)


@kernel
def first_refusal(
    towers: Towers, points_mm: Annotated[Floats, 2], heights_mm: Annotated[Floats, 2]
) -> tuple[int, int, int, float]:
    """Row, tower, verdict and excess of the first height that is not allowed."""
    for row in range(len(points_mm)):
        for index in range(3):
            verdict, excess_mm = judge(
                towers[index], points_mm[row, 0], points_mm[row, 1], heights_mm[row, index]
            )
            if verdict != ALLOWED:
                return row, index, verdict, excess_mm
    return -1, -1, ALLOWED, 0.0
