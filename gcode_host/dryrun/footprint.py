"""A few of a job's points that decide where it fits, gathered in bounded memory."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcode_host.dryrun.space import Floats
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.motion.moves import END_PLACED, START_PLACED, Moves, X, Y, Z
from gcode_host.part.beads import lays_bead
from kinematics.frames import Pose
from kinematics.jit import inlined, kernel

PURGE_MOVES = 12  # a purge line is among a job's first few extrusions
_PART, _PURGE, _TRAVEL = range(3)
_HALF_WIDTH_MM = 768.0  # points beyond share the outermost strips and cells
_STRIPS, _CELLS = 4096, 1536
_PIECE_MM, _MOST_PIECES = 2.0, 512
_ANGLES_RAD = np.radians(np.arange(360))
_DIRECTIONS = np.array([np.cos(_ANGLES_RAD), np.sin(_ANGLES_RAD)])


class Footprint(NamedTuple):
    """Points in the job's own frame, a row of X, Y and Z each. The three outlines have no height."""

    everything: Floats
    printed: Floats
    part: Floats  # without the first few extrusions, which may be a purge line
    summits: Floats  # the highest printed point in each square millimetre
    has_layers: bool


def measure_footprint(
    interpreter: Interpreter, blocks: Any, above_mm: float = math.inf, purge_lines: int = PURGE_MOVES
) -> Footprint:
    """Of the moves that follow the job's placement. Only summits higher than `above_mm` are kept."""
    # For each class, axis, side and strip across that axis: the outermost point.
    edges = np.full((3, 2, 2, _STRIPS, 2), np.nan)
    summits = np.zeros((_CELLS, _CELLS, 3), np.float32)
    counters = np.zeros(2, np.int64)
    for chunk in interpreter.run(blocks):
        _add_moves(chunk.moves, counters, edges, summits, above_mm, purge_lines)
    to_job = interpreter.toolhead.placement.inverse()
    outlines = [_outline(edges[: last + 1].reshape(-1, 2), to_job) for last in (_TRAVEL, _PURGE, _PART)]
    highest = summits[summits[..., Z] > 0].astype(np.float64) if above_mm < math.inf else np.empty((0, 3))
    highest[:, X], highest[:, Y] = to_job.apply(highest[:, X], highest[:, Y])
    return Footprint(outlines[0], outlines[1], outlines[2], highest, bool(interpreter.state["layer"] > 1))


def _outline(points_mm: Floats, to_job: Pose) -> Floats:
    points_mm = np.column_stack(to_job.apply(*points_mm[~np.isnan(points_mm[:, X])].T))
    if len(points_mm):
        points_mm = points_mm[sorted({int((points_mm @ way).argmax()) for way in _DIRECTIONS.T})]
    return np.column_stack([points_mm, np.full(len(points_mm), -np.inf)])


@inlined
def _index(coordinate_mm: float, count: int) -> int:
    share = (coordinate_mm + _HALF_WIDTH_MM) / (2 * _HALF_WIDTH_MM)
    return int(min(share * count, count - 1.0)) if share > 0.0 else 0


@inlined
def _add_edge(edges: Any, group: int, point_mm: Any) -> None:
    for axis in range(2):
        strip = _index(point_mm[1 - axis], _STRIPS)
        for side in range(2):
            outward_mm = (point_mm[axis] - edges[group, axis, side, strip, axis]) * (2 * side - 1)
            if not outward_mm <= 0.0:  # true for an empty strip too
                edges[group, axis, side, strip, X] = point_mm[X]
                edges[group, axis, side, strip, Y] = point_mm[Y]


@inlined
def _add_summits(summits: Any, start: Any, end: Any) -> None:
    """A carriage can peak anywhere along a move, so its ends are not enough."""
    pieces = int(min(math.hypot(end[X] - start[X], end[Y] - start[Y]) / _PIECE_MM, _MOST_PIECES)) + 1
    for piece in range(pieces + 1):
        share = piece / pieces
        x_mm, y_mm = start[X] + share * (end[X] - start[X]), start[Y] + share * (end[Y] - start[Y])
        z_mm = start[Z] + share * (end[Z] - start[Z])
        cell = summits[_index(x_mm, _CELLS), _index(y_mm, _CELLS)]
        if z_mm > cell[Z]:
            cell[X], cell[Y], cell[Z] = x_mm, y_mm, z_mm


@kernel
def _add_moves(
    moves: Moves,
    counters: NDArray[np.int64],
    edges: Annotated[Floats, 5],
    summits: Annotated[NDArray[np.float32], 3],
    above_mm: float,
    purge_lines: int,
) -> None:
    """`counters` holds the count of printing lines, and the latest of them."""
    for index in range(len(moves)):
        move, group = moves[index], _TRAVEL
        if lays_bead(move):
            counters[0], counters[1] = counters[0] + (move.line != counters[1]), move.line
            group = _PURGE if counters[0] <= purge_lines and move.layer <= 1 else _PART
        if not move.flags & END_PLACED:
            continue
        _add_edge(edges, group, move.end_mm)
        if group != _TRAVEL and move.flags & START_PLACED:
            _add_edge(edges, group, move.start_mm)
            if move.end_mm[Z] > above_mm:
                _add_summits(summits, move.start_mm, move.end_mm)
