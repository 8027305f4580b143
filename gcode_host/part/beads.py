"""Kernels that decide whether a bead stays where it is laid.

One that rests on the bed or near earlier material does. Others hang in the air: a few of those are a purge,
which falls away, and more are printing in mid-air.
"""

import math
from typing import Any

import numpy as np

from gcode_host.motion.moves import E, X, Y, Z
from gcode_host.part.heights import cell_of, deepest_cell, highest_near_mm, lay
from kinematics.jit import inlined

FAR_MM = 5.0
_SAME_LEVEL_MM = 0.03
_FLAT_SLOPE = 0.05
# A stretch in the air is printing if it has this many lines as thin as a part's, or this many of any kind.
_THIN_LINES, _ANY_LINES = 3, 12

# Beads in the air, one after another, by the first of them.
STRETCH = np.dtype(
    [
        ("line", "i8"),
        ("script", "i8"),
        ("script_line", "i8"),
        ("layer", "i8"),
        ("time_s", "f8"),
        ("point_mm", "f8", 3),
        ("gap_mm", "f8"),  # down to the bed or the nearest material
        ("count", "i8"),  # of lines
        ("thin_lines", "i8"),
        ("last_line", "i8"),
        ("level_mm", "f8"),  # of its latest level
        ("follows_part", "i8"),
    ]
)
BEADS = np.dtype(
    [
        ("step_mm", "f8"),  # the thickest layer
        ("thin_e_per_mm", "f8"),
        ("top_mm", "f8"),  # of what stays
        ("first_layer_mm", "f8"),
        ("unsurveyed_top_mm", "f8"),  # of what was laid since the obstacles were listed
        ("low_cell", "i8", 2),
        ("high_cell", "i8", 2),
        ("highest_mm", "f8"),  # these two count beads in the air too
        ("radius_mm2", "f8"),
        ("lines", "i8"),
        ("source", "i8", 3),  # of the latest bead
        ("latest_line", "i8"),  # of the latest bead that stayed
        ("end_mm", "f8", 3),
        ("has_footing", "i8"),  # something has rested on the bed
        ("open", STRETCH),
        ("in_air", STRETCH, 2),  # the first that was printing: before anything had a footing, and after
    ]
)


@inlined
def lays_bead(move: Any) -> bool:
    start, end = move.start_mm, move.end_mm
    return end[E] > start[E] and (end[X] != start[X] or end[Y] != start[Y])


@inlined
def _carries_on(beads: Any, start: Any, end: Any) -> bool:
    """Whether it is on the level of a bead that stayed, or climbs on from that bead's end."""
    latest = beads.end_mm
    if beads.open.count:
        return False
    if abs(start[Z] - latest[Z]) < _SAME_LEVEL_MM and abs(end[Z] - latest[Z]) < _SAME_LEVEL_MM:
        return True
    is_joined = start[X] == latest[X] and start[Y] == latest[Y]
    return is_joined and max(start[Z], end[Z]) - latest[Z] <= beads.step_mm


@inlined
def _gap_mm(cells: Any, start: Any, end: Any) -> float:
    under_mm = max(highest_near_mm(cells, start), deepest_cell(cells, start, end)[3])
    return max(start[Z], end[Z]) - under_mm


@inlined
def _is_printing(stretch: Any) -> bool:
    return stretch.thin_lines >= _THIN_LINES or stretch.count >= _ANY_LINES


@inlined
def close_stretch(beads: Any) -> None:
    stretch = beads.open
    is_far = stretch.gap_mm > FAR_MM
    if is_far and _is_printing(stretch) and not beads.in_air[stretch.follows_part].count:
        beads.in_air[stretch.follows_part] = stretch
    stretch.count = stretch.thin_lines = 0


@inlined
def _builds_on_stretch(stretch: Any, start: Any, end: Any) -> bool:
    is_flat = abs(end[Z] - start[Z]) < _FLAT_SLOPE * math.hypot(end[X] - start[X], end[Y] - start[Y])
    return is_flat and _is_printing(stretch) and _SAME_LEVEL_MM < end[Z] - stretch.level_mm <= FAR_MM


@inlined
def _hang(beads: Any, move: Any, gap_mm: float, is_new_line: bool) -> None:
    stretch, start, end = beads.open, move.start_mm, move.end_mm
    if not stretch.count:
        stretch.line, stretch.script, stretch.script_line = move.line, move.script, move.script_line
        stretch.layer, stretch.time_s = move.layer, move.start_s
        stretch.gap_mm, stretch.follows_part, stretch.level_mm = gap_mm, beads.has_footing, end[Z]
        for axis in range(3):
            stretch.point_mm[axis] = end[axis]
    if is_new_line or not stretch.count:
        length_mm = math.hypot(end[X] - start[X], end[Y] - start[Y])
        stretch.count += 1
        stretch.thin_lines += end[E] - start[E] <= beads.thin_e_per_mm * length_mm
    if abs(end[Z] - stretch.level_mm) > _SAME_LEVEL_MM:
        stretch.level_mm = end[Z]
    stretch.last_line = move.line


@inlined
def _finds_rest(beads: Any, cells: Any, move: Any, is_new_line: bool) -> bool:
    stretch, start, end = beads.open, move.start_mm, move.end_mm
    gap_mm = _gap_mm(cells, start, end)
    if gap_mm <= beads.step_mm:
        beads.has_footing |= min(start[Z], end[Z]) <= beads.step_mm
        if abs(end[Z] - stretch.point_mm[Z]) <= beads.step_mm:
            stretch.gap_mm = 0.0  # It was an island or a bridge in a layer that rests elsewhere.
    elif _builds_on_stretch(stretch, start, end):
        beads.step_mm = max(beads.step_mm, end[Z] - stretch.level_mm + _SAME_LEVEL_MM)
        beads.has_footing |= stretch.point_mm[Z] <= FAR_MM
    else:
        _hang(beads, move, gap_mm, is_new_line)
        return False
    close_stretch(beads)
    return True


@inlined
def _widen(beads: Any, cells: Any, point: Any) -> None:
    cell = cell_of(cells, point)
    for axis in range(2):
        beads.low_cell[axis] = min(beads.low_cell[axis], cell[axis])
        beads.high_cell[axis] = max(beads.high_cell[axis], cell[axis])
    beads.radius_mm2 = max(beads.radius_mm2, point[X] ** 2 + point[Y] ** 2)


@inlined
def add_bead(beads: Any, cells: Any, move: Any) -> None:
    start, end, source = move.start_mm, move.end_mm, beads.source
    is_new_line = move.line != source[0] or move.script != source[1] or move.script_line != source[2]
    source[0], source[1], source[2] = move.line, move.script, move.script_line
    beads.lines += is_new_line
    high_mm = max(start[Z], end[Z])
    beads.highest_mm = max(beads.highest_mm, high_mm)
    if start[X] != beads.end_mm[X] or start[Y] != beads.end_mm[Y]:
        _widen(beads, cells, start)
    _widen(beads, cells, end)
    if not (_carries_on(beads, start, end) or _finds_rest(beads, cells, move, is_new_line)):
        return
    lay(cells, start, end, move.line)
    beads.top_mm = max(beads.top_mm, high_mm)
    beads.unsurveyed_top_mm = max(beads.unsurveyed_top_mm, high_mm)
    beads.first_layer_mm = min(beads.first_layer_mm, high_mm)
    beads.latest_line = move.line
    for axis in range(3):
        beads.end_mm[axis] = end[axis]
