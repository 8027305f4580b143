"""Records that the dry run's kernels share."""

import math
from typing import Any

import numpy as np

from gcode_host.motion.moves import X, Y
from kinematics.jit import inlined

SOURCE = [("line", "i8"), ("script", "i8"), ("script_line", "i8"), ("layer", "i8")]
BOX = np.dtype([("min_mm", "f8", 3), ("max_mm", "f8", 3), ("radius_mm2", "f8")])


@inlined
def copy_source(move: Any, record: Any) -> None:
    record.line, record.script, record.script_line = move.line, move.script, move.script_line
    record.layer = move.layer


@inlined
def is_other_line(move: Any, record: Any) -> bool:
    return move.line != record.line or move.script != record.script or move.script_line != record.script_line


@inlined
def widen(box: Any, point_mm: Any) -> None:
    for axis in range(3):
        box.min_mm[axis] = min(box.min_mm[axis], point_mm[axis])
        box.max_mm[axis] = max(box.max_mm[axis], point_mm[axis])
    box.radius_mm2 = max(box.radius_mm2, point_mm[X] ** 2 + point_mm[Y] ** 2)


@inlined
def merge(box: Any, other: Any) -> None:
    for axis in range(3):
        box.min_mm[axis] = min(box.min_mm[axis], other.min_mm[axis])
        box.max_mm[axis] = max(box.max_mm[axis], other.max_mm[axis])
    box.radius_mm2 = max(box.radius_mm2, other.radius_mm2)


@inlined
def clear(box: Any) -> None:
    for axis in range(3):
        box.min_mm[axis], box.max_mm[axis] = math.inf, -math.inf
    box.radius_mm2 = 0.0
