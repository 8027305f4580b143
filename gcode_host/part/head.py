"""The hotend, effector and rods, and kernels for how low they can go beside something tall.

Tall material is listed as obstacles only when the nozzle goes below it, which most jobs never do. The lowest
height that clears them, the *floor*, is then worked out once for each spot that the nozzle visits.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gcode_host.motion.moves import X, Y, Z
from gcode_host.part.heights import middle
from kinematics.jit import inlined

NOZZLE, HOTEND, EFFECTOR, FIRST_ROD = range(4)


class Head(NamedTuple):
    """Heights are from the nozzle's tip up to an underside. The defaults are smaller than most printers'."""

    hotend_radius_mm: float = 12.0
    hotend_height_mm: float = 3.0
    effector_radius_mm: float = 30.0
    effector_height_mm: float = 30.0  # the rods' lower ends are on its rim
    rod_spacing_mm: float = 40.0


TILE_CELLS, SPOT_CELLS = 4, 2
_ROUNDING_MM = 2.5  # of positions to cells and spots, which must not make a contact of a near miss
_SUMMIT_MM = 2.0

# The box round the highest cells of one tile.
OBSTACLE = np.dtype([("middle_mm", "f8", 2), ("half_mm", "f8", 2), ("top_mm", "f8"), ("line", "i8")])
SPOT = np.dtype([("floor_mm", "f4"), ("survey", "i4"), ("obstacle", "i4"), ("body", "i4")])
SURVEY = np.dtype([("number", "i8"), ("obstacles", "i8"), *((name, "f8") for name in Head._fields)])


@inlined
def _describe_tile(cells: Any, first_row: int, first_column: int, obstacle: Any) -> None:
    obstacle.top_mm = 0.0
    for row in range(first_row, first_row + TILE_CELLS):
        for column in range(first_column, first_column + TILE_CELLS):
            if cells[row, column].top_mm > obstacle.top_mm:
                obstacle.top_mm, obstacle.line = cells[row, column].top_mm, cells[row, column].line
    low_row, low_column, high_row, high_column = first_row + TILE_CELLS, first_column + TILE_CELLS, 0, 0
    for row in range(first_row, first_row + TILE_CELLS):
        for column in range(first_column, first_column + TILE_CELLS):
            if cells[row, column].top_mm >= obstacle.top_mm - _SUMMIT_MM:
                low_row, high_row = min(low_row, row), max(high_row, row)
                low_column, high_column = min(low_column, column), max(high_column, column)
    obstacle.middle_mm[X] = (low_row + high_row + 1) / 2 - middle(cells)
    obstacle.middle_mm[Y] = (low_column + high_column + 1) / 2 - middle(cells)
    obstacle.half_mm[X], obstacle.half_mm[Y] = (high_row - low_row) / 2, (high_column - low_column) / 2


@inlined
def list_obstacles(survey: Any, beads: Any, cells: Any, obstacles: Any) -> None:
    survey.number += 1
    survey.obstacles = 0
    beads.unsurveyed_top_mm = 0.0
    for row in range(beads.low_cell[X], beads.high_cell[X] + 1, TILE_CELLS):
        for column in range(beads.low_cell[Y], beads.high_cell[Y] + 1, TILE_CELLS):
            _describe_tile(cells, row, column, obstacles[survey.obstacles])
            survey.obstacles += obstacles[survey.obstacles].top_mm > survey.hotend_height_mm


@inlined
def _raise_floor(spot: Any, floor_mm: float, obstacle: int, body: int) -> None:
    if floor_mm > spot.floor_mm:
        spot.floor_mm, spot.obstacle, spot.body = floor_mm, obstacle, body


@inlined
def _clear_effector(spot: Any, survey: Any, obstacles: Any, x_mm: float, y_mm: float) -> None:
    hotend_mm = max(survey.hotend_radius_mm - _ROUNDING_MM, 0.0)
    effector_mm = max(survey.effector_radius_mm - _ROUNDING_MM, 0.0)
    for index in range(survey.obstacles):
        obstacle = obstacles[index]
        dx_mm = max(abs(obstacle.middle_mm[X] - x_mm) - obstacle.half_mm[X], 0.0)
        dy_mm = max(abs(obstacle.middle_mm[Y] - y_mm) - obstacle.half_mm[Y], 0.0)
        if dx_mm**2 + dy_mm**2 < hotend_mm**2:
            _raise_floor(spot, obstacle.top_mm - survey.hotend_height_mm, index, HOTEND)
        elif dx_mm**2 + dy_mm**2 < effector_mm**2:
            _raise_floor(spot, obstacle.top_mm - survey.effector_height_mm, index, EFFECTOR)


@inlined
def _clear_rods(spot: Any, survey: Any, obstacles: Any, towers: Any, x_mm: float, y_mm: float) -> None:
    """A pair of rods is a ramp from the effector's rim, parallel to the line from nozzle to carriage."""
    for number in range(3):
        tower = towers[number]
        run_mm = math.hypot(tower.x_mm - x_mm, tower.y_mm - y_mm)
        if not 0.0 < run_mm < tower.rod_mm:
            continue
        slope = math.sqrt(tower.rod_mm**2 - run_mm**2) / run_mm
        way_x, way_y = (tower.x_mm - x_mm) / run_mm, (tower.y_mm - y_mm) / run_mm
        out = survey.effector_radius_mm / math.hypot(tower.x_mm, tower.y_mm)
        joint_x_mm, joint_y_mm = x_mm + out * tower.x_mm, y_mm + out * tower.y_mm
        for index in range(survey.obstacles):
            obstacle = obstacles[index]
            dx_mm, dy_mm = obstacle.middle_mm[X] - joint_x_mm, obstacle.middle_mm[Y] - joint_y_mm
            along_mm, across_mm = dx_mm * way_x + dy_mm * way_y, dx_mm * way_y - dy_mm * way_x
            if 0.0 <= along_mm <= run_mm and abs(across_mm) <= survey.rod_spacing_mm / 2:
                under_mm = survey.effector_height_mm + along_mm * slope
                _raise_floor(spot, obstacle.top_mm - under_mm, index, FIRST_ROD + number)


@inlined
def _spot_at(survey: Any, obstacles: Any, spots: Any, towers: Any, x_mm: float, y_mm: float) -> Any:
    row, column = int(x_mm / SPOT_CELLS + middle(spots)), int(y_mm / SPOT_CELLS + middle(spots))
    spot = spots[row, column]
    if spot.survey != survey.number:
        spot.survey, spot.floor_mm = survey.number, 0.0
        x_mm, y_mm = (row + 0.5 - middle(spots)) * SPOT_CELLS, (column + 0.5 - middle(spots)) * SPOT_CELLS
        _clear_effector(spot, survey, obstacles, x_mm, y_mm)
        _clear_rods(spot, survey, obstacles, towers, x_mm, y_mm)
    return spot


@inlined
def deepest_spot(
    survey: Any, obstacles: Any, spots: Any, towers: Any, start: Any, end: Any
) -> tuple[float, int, int, float]:
    """How far below the floor a line goes, at which obstacle, with what, and the highest floor along it."""
    dx_mm, dy_mm = end[X] - start[X], end[Y] - start[Y]
    pieces = int(max(abs(dx_mm), abs(dy_mm)) / SPOT_CELLS) + 1
    depth_mm, obstacle, body, highest_mm = -math.inf, 0, 0, 0.0
    for piece in range(1, pieces + 1):
        share = piece / pieces
        spot = _spot_at(survey, obstacles, spots, towers, start[X] + share * dx_mm, start[Y] + share * dy_mm)
        highest_mm = max(highest_mm, spot.floor_mm)
        below_mm = spot.floor_mm - max(start[Z] + share * (end[Z] - start[Z]), 0.0)
        if below_mm > depth_mm:
            depth_mm, obstacle, body = below_mm, spot.obstacle, spot.body
    return depth_mm, obstacle, body, highest_mm
