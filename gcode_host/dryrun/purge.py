"""Kernels that tell a job's purge from its part.

A *stroke* is a chain of beads with no travel between them. The purge is the strokes that come before the
first loop, such as a skirt or a wall, and before the second layer.
"""

import math
from typing import Any

import numpy as np

from gcode_host.dryrun.records import BOX, clear, merge, widen
from gcode_host.motion.moves import X, Y, Z
from kinematics.jit import inlined

MOST_PURGE_LINES = 100
_CLOSED_MM = 2.0
_LOOP_LINES = 3

# The digests tell whether an edit has moved any bead.
_BEADS = np.dtype([("box", BOX), ("digest_mm", "f8"), ("lines", "i8"), ("last_line", "i8")])
LAID = np.dtype(
    [
        ("purge", _BEADS),
        ("part", _BEADS),  # with the open stroke, until that proves to be a purge
        ("purge_line", "i8"),  # the travel to its start
        ("is_past_purge", "i8"),
        ("first_mm", "f8", 2),  # these four are the open stroke's
        ("latest_mm", "f8", 2),
        ("length_mm", "f8"),
        ("area_mm2", "f8"),
    ]
)


@inlined
def _digest_mm(point_mm: Any) -> float:
    return point_mm[X] + math.e * point_mm[Y] + math.pi * point_mm[Z]


@inlined
def _end_stroke(laid: Any) -> None:
    stroke, purge = laid.part, laid.purge
    gap_mm = math.hypot(laid.latest_mm[X] - laid.first_mm[X], laid.latest_mm[Y] - laid.first_mm[Y])
    is_wide = abs(laid.area_mm2) > _CLOSED_MM * laid.length_mm / 4  # unlike a line there and back
    if gap_mm < _CLOSED_MM and is_wide and stroke.lines >= _LOOP_LINES:
        laid.is_past_purge = True
        return
    merge(purge.box, stroke.box)
    purge.digest_mm += stroke.digest_mm
    purge.lines += stroke.lines
    purge.last_line = stroke.last_line
    clear(stroke.box)
    stroke.digest_mm = laid.length_mm = laid.area_mm2 = 0.0
    stroke.lines = 0


@inlined
def _follow_stroke(laid: Any, move: Any) -> None:
    start, end, first = move.start_mm, move.end_mm, laid.first_mm
    if laid.part.lines and (start[X] != laid.latest_mm[X] or start[Y] != laid.latest_mm[Y]):
        _end_stroke(laid)
    if move.layer > 1 or laid.purge.lines + laid.part.lines >= MOST_PURGE_LINES:
        laid.is_past_purge = True
    if not laid.part.lines:
        first[X], first[Y] = start[X], start[Y]
    laid.latest_mm[X], laid.latest_mm[Y] = end[X], end[Y]
    dx_mm, dy_mm = end[X] - start[X], end[Y] - start[Y]
    laid.length_mm += math.hypot(dx_mm, dy_mm)
    laid.area_mm2 += ((start[X] - first[X]) * dy_mm - (start[Y] - first[Y]) * dx_mm) / 2


@inlined
def sort_bead(laid: Any, move: Any, is_new_line: bool, is_made: bool) -> None:
    if not laid.is_past_purge:
        _follow_stroke(laid, move)
    part = laid.part
    widen(part.box, move.start_mm)
    widen(part.box, move.end_mm)
    part.lines += is_new_line
    part.last_line = move.line
    if is_made:
        part.digest_mm += _digest_mm(move.start_mm) + _digest_mm(move.end_mm)
