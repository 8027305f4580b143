"""The kernel that tests each move against the part, and then adds what the move lays down."""

from typing import Annotated, Any

import numpy as np

from gcode_host.motion.moves import Moves, X, Y, Z
from gcode_host.part.beads import BEADS, add_bead, close_stretch, lays_bead
from gcode_host.part.head import NOZZLE, OBSTACLE, SPOT, SURVEY, deepest_spot, list_obstacles
from gcode_host.part.heights import CELL, cell_of, deepest_cell, is_on_map, middle
from kinematics.jit import inlined, kernel
from kinematics.towers import Towers

DEEP_MM = 1.0
_FIRST_LAYER_TOUCH_MM = 0.08

CONTACT = np.dtype(
    [
        ("move", "i8"),  # its index
        ("body", "i8"),  # what touches: `head.NOZZLE` and so on
        ("is_deep", "?"),  # the nozzle is well into the part
        ("prints", "?"),
        ("ends_inside", "?"),
        ("depth_mm", "f8"),
        ("hit_mm", "f8", 3),  # the top of what is touched
        ("hit_line", "i8"),  # that laid it
        ("clear_mm", "f8"),  # the least height at which the move would touch nothing
        ("printed_lines", "i8"),  # so far
    ],
    align=True,
)


@inlined
def _least_depth_mm(beads: Any, move: Any, touch_mm: float) -> float:
    """Scarf seams and ironing dip by up to a layer. A first layer has no such reason."""
    z_mm = move.end_mm[Z]
    is_first_layer = lays_bead(move) and move.start_mm[Z] == z_mm and z_mm <= beads.first_layer_mm
    return _FIRST_LAYER_TOUCH_MM if is_first_layer else touch_mm


@inlined
def _test_nozzle(beads: Any, cells: Any, move: Any, touch_mm: float, contact: Any) -> bool:
    depth_mm, row, column, contact.clear_mm = deepest_cell(cells, move.start_mm, move.end_mm)
    cell = cells[row, column]
    contact.is_deep = depth_mm > max(DEEP_MM, touch_mm) + 1e-4
    is_own_end = cell.line == beads.latest_line  # as when a purge line steps down
    if not contact.is_deep and (is_own_end or depth_mm <= _least_depth_mm(beads, move, touch_mm)):
        return False
    contact.ends_inside = cells[cell_of(cells, move.end_mm)].top_mm > move.end_mm[Z] + touch_mm
    contact.body, contact.depth_mm, contact.hit_line = NOZZLE, depth_mm, cell.line
    contact.hit_mm[X], contact.hit_mm[Y] = row + 0.5 - middle(cells), column + 0.5 - middle(cells)
    contact.hit_mm[Z] = cell.top_mm
    return True


@inlined
def _note_obstacle(contact: Any, obstacle: Any, body: int, depth_mm: float) -> None:
    contact.body, contact.depth_mm, contact.hit_line = body, depth_mm, obstacle.line
    contact.hit_mm[X], contact.hit_mm[Y] = obstacle.middle_mm[X], obstacle.middle_mm[Y]
    contact.hit_mm[Z] = obstacle.top_mm


@kernel
def follow_moves(
    moves: Moves,
    all_beads: Annotated[Any, BEADS],
    cells: Annotated[Any, CELL, 2],
    surveys: Annotated[Any, SURVEY],
    obstacles: Annotated[Any, OBSTACLE],
    spots: Annotated[Any, SPOT, 2],
    towers: Towers,
    touch_mm: float,
    contacts: Annotated[Any, CONTACT],
) -> int:
    """Fills a row of `contacts` for each move that touches the part, and returns their count."""
    beads, survey, count = all_beads[0], surveys[0], 0
    for index in range(len(moves)):
        move = moves[index]
        start, end = move.start_mm, move.end_mm
        rises_clear = end[X] == start[X] and end[Y] == start[Y] and end[Z] >= start[Z]
        if rises_clear or not is_on_map(cells, start, end):
            continue
        low_mm = min(start[Z], end[Z])
        if low_mm < beads.top_mm - _FIRST_LAYER_TOUCH_MM:
            contact = contacts[count]
            touches = _test_nozzle(beads, cells, move, touch_mm, contact)
            if low_mm + survey.hotend_height_mm < beads.top_mm:
                if max(low_mm, 0.0) + survey.hotend_height_mm < beads.unsurveyed_top_mm:
                    list_obstacles(survey, beads, cells, obstacles)
                depth_mm, obstacle, body, floor_mm = deepest_spot(
                    survey, obstacles, spots, towers, start, end
                )
                contact.clear_mm = max(contact.clear_mm, floor_mm)
                if depth_mm > 0.0 and not contact.is_deep:
                    _note_obstacle(contact, obstacles[obstacle], body, depth_mm)
                    touches = True
            contact.move, contact.prints, contact.printed_lines = index, lays_bead(move), beads.lines
            count += touches
        if lays_bead(move):
            add_bead(beads, cells, move)
    if not len(moves):
        close_stretch(beads)
    return count
