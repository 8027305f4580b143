"""Kernels for the height map: the top of the print over each square millimetre, centred on the bed."""

import math
from typing import Any

import numpy as np

from gcode_host.motion.moves import X, Y, Z
from kinematics.jit import inlined

CELL = np.dtype([("top_mm", "f4"), ("line", "i4")])  # `line` laid the top; a bare cell is all zeros
NEAR_CELLS = 10  # a bead this near to material may hang from it, as a bridge or an overhang does
_BORDER_CELLS = NEAR_CELLS + 2


@inlined
def middle(cells: Any) -> int:
    """The row and column whose corner is the bed's centre."""
    return cells.shape[0] >> 1


@inlined
def is_on_map(cells: Any, start: Any, end: Any) -> bool:
    return max(abs(start[X]), abs(start[Y]), abs(end[X]), abs(end[Y])) < middle(cells) - _BORDER_CELLS


@inlined
def cell_of(cells: Any, point: Any) -> tuple[int, int]:
    return int(point[X] + middle(cells)), int(point[Y] + middle(cells))


@inlined
def _begin_walk(cells: Any, start: Any, end: Any) -> tuple[int, int, int, float]:
    """The first cell of a line, the count of further ones, and its lean: negative if X changes cell next.

    A walk enters every cell that the line does, so two lines that cross share a cell.
    """
    row, column = cell_of(cells, start)
    last_row, last_column = cell_of(cells, end)
    into_x, into_y = start[X] + middle(cells) - row, start[Y] + middle(cells) - column
    left_x = 1.0 - into_x if end[X] >= start[X] else into_x
    left_y = 1.0 - into_y if end[Y] >= start[Y] else into_y
    lean = left_x * abs(end[Y] - start[Y]) - left_y * abs(end[X] - start[X])
    return row, column, abs(last_row - row) + abs(last_column - column), lean


@inlined
def _step(row: int, column: int, lean: float, dx_mm: float, dy_mm: float) -> tuple[int, int, float]:
    if lean < 0.0:
        return row + (1 if dx_mm > 0.0 else -1), column, lean + abs(dy_mm)
    return row, column + (1 if dy_mm > 0.0 else -1), lean - abs(dx_mm)


@inlined
def lay(cells: Any, start: Any, end: Any, line: int) -> None:
    row, column, steps, lean = _begin_walk(cells, start, end)
    dx_mm, dy_mm = end[X] - start[X], end[Y] - start[Y]
    z_mm = start[Z]
    rise_mm = 0.0 if end[Z] == z_mm else (end[Z] - z_mm) / max(steps, 1)
    for _ in range(steps + 1):
        cell = cells[np.uintp(row), np.uintp(column)]
        is_higher = z_mm >= cell.top_mm
        cell.line = line if is_higher else cell.line
        cell.top_mm = max(cell.top_mm, np.float32(z_mm))
        z_mm += rise_mm
        row, column, lean = _step(row, column, lean, dx_mm, dy_mm)


@inlined
def deepest_cell(cells: Any, start: Any, end: Any) -> tuple[float, int, int, float]:
    """How far below the top a line goes, in which row and column, and the highest top along it."""
    row, column, steps, lean = _begin_walk(cells, start, end)
    dx_mm, dy_mm = end[X] - start[X], end[Y] - start[Y]
    z_mm = start[Z] if steps else min(start[Z], end[Z])
    rise_mm = 0.0 if end[Z] == start[Z] else (end[Z] - start[Z]) / max(steps, 1)
    depth_mm, at_row, at_column, highest_mm = -math.inf, row, column, 0.0
    for _ in range(steps + 1):
        top_mm = cells[np.uintp(row), np.uintp(column)].top_mm
        highest_mm = max(highest_mm, top_mm)
        below_mm = top_mm - max(z_mm, 0.0)  # what is under the bed is another fault
        if below_mm > depth_mm:
            depth_mm, at_row, at_column = below_mm, row, column
        z_mm += rise_mm
        row, column, lean = _step(row, column, lean, dx_mm, dy_mm)
    return depth_mm, at_row, at_column, highest_mm


@inlined
def highest_near_mm(cells: Any, point: Any) -> float:
    middle_row, middle_column = cell_of(cells, point)
    highest_mm = 0.0
    for row in range(middle_row - NEAR_CELLS, middle_row + NEAR_CELLS + 1):
        for column in range(middle_column - NEAR_CELLS, middle_column + NEAR_CELLS + 1):
            highest_mm = max(highest_mm, cells[np.uintp(row), np.uintp(column)].top_mm)
    return highest_mm
