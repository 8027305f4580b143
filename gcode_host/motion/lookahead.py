"""Kernels that give each move its trapezoid of speed. They work in squared speeds.

A *gentle* plan is made first, with the acceleration lowered by the cruise ratio. Where it meets a
junction at that junction's own limit, nothing later can change anything earlier: the moves between
two such junctions form a *hill*. The real plan takes each hill at full acceleration, but no faster than
the gentle plan's summit, which leaves at least the cruise ratio of the distance at steady speed.
"""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from gcode_host.motion.moves import E, Moves, X, Y, Z
from gcode_host.motion.rules import RULES
from gcode_host.motion.traffic import limit_traffic
from kinematics.jit import inlined, kernel

_DEVIATION_PER_CORNER = math.sqrt(2) - 1  # makes a right angle's speed the square corner velocity


@inlined
def _along(move: Any, axis: int) -> float:
    return move.end_mm[axis] - move.start_mm[axis]


@inlined
def _travels(move: Any) -> bool:
    return _along(move, X) != 0.0 or _along(move, Y) != 0.0 or _along(move, Z) != 0.0


@inlined
def _turn_limit_mm2_s2(move: Any, by_deviation: float, by_length: float) -> float:
    """The corner is taken as a circle that stays near to it, and touches the move before its middle."""
    deviation_mm = _DEVIATION_PER_CORNER * move.corner_speed_mm_s**2 / move.accel_mm_s2
    return move.accel_limit_mm_s2 * min(deviation_mm * by_deviation, move.length_mm * by_length)


@inlined
def _turn_cosine(before: Any, after: Any) -> float:
    """A move of filament alone, or a dwell, counts as a reversal: the nozzle stops."""
    if not (_travels(before) and _travels(after)):
        return -1.0
    dot_mm2 = _along(before, X) * _along(after, X) + _along(before, Y) * _along(after, Y)
    return (dot_mm2 + _along(before, Z) * _along(after, Z)) / (before.length_mm * after.length_mm)


@inlined
def _junction_mm2_s2(before: Any, after: Any, turn_cosine: float, e_corner_speed_mm_s: float) -> float:
    if turn_cosine <= -1.0:
        return 0.0
    limit = min(before.speed_limit_mm_s, after.speed_limit_mm_s) ** 2
    flow_change = _along(after, E) / after.length_mm - _along(before, E) / before.length_mm
    if flow_change != 0.0:
        limit = min(limit, (e_corner_speed_mm_s / flow_change) ** 2)
    half_cosine = math.sqrt((1.0 + turn_cosine) / 2)
    if half_cosine >= 1.0:
        return limit
    by_deviation = half_cosine / (1.0 - half_cosine)
    by_length = half_cosine / math.sqrt(2 * (1.0 - turn_cosine))
    return min(
        limit,
        _turn_limit_mm2_s2(before, by_deviation, by_length),
        _turn_limit_mm2_s2(after, by_deviation, by_length),
    )


@inlined
def _join(moves: Any, index: int, rules: Any) -> None:
    """The first move of all starts from rest."""
    before, move = moves[max(index - 1, 0)], moves[index]
    turn_cosine = _turn_cosine(before, move) if index else -1.0
    move.junction_mm2_s2 = _junction_mm2_s2(before, move, turn_cosine, rules.e_corner_speed_mm_s)
    limit_traffic(move, rules, max(2 * (1.0 - turn_cosine), 0.0), before.backlog_bytes if index else 0.0)


@inlined
def _gain_mm2_s2(move: Any) -> float:
    return 2 * move.length_mm * move.accel_limit_mm_s2


@inlined
def _gentle_gain_mm2_s2(move: Any) -> float:
    return 2 * move.length_mm * min(move.accel_limit_mm_s2, move.accel_mm_s2 * (1.0 - move.cruise_ratio))


@inlined
def _set_trapezoid(move: Any, start_s: float, start2: float, end2: float, summit2: float) -> float:
    """Returns the time at which the move ends."""
    cruise2 = max(
        min(summit2, move.speed_limit_mm_s**2, (start2 + end2 + _gain_mm2_s2(move)) / 2), start2, end2
    )
    start_mm_s, cruise_mm_s, per_accel = math.sqrt(start2), math.sqrt(cruise2), 1.0 / move.accel_limit_mm_s2
    cruise_mm = move.length_mm - (cruise2 - (start2 + end2) / 2) * per_accel
    move.start_s, move.start_mm_s, move.cruise_mm_s = start_s, start_mm_s, cruise_mm_s
    move.accel_s = (cruise_mm_s - start_mm_s) * per_accel
    move.cruise_s = max(cruise_mm, 0.0) / cruise_mm_s if cruise_mm_s > 0.0 else move.dwell_s
    move.decel_s = (cruise_mm_s - math.sqrt(end2)) * per_accel
    return start_s + (move.accel_s + move.cruise_s + move.decel_s)


@inlined
def _plan_hill(moves: Any, speeds2: Any, first: int, after: int, summit2: float, start_s: float) -> float:
    """`speeds2` holds the speeds at the hill's two ends, and is overwritten between them."""
    for index in range(after - 1, first, -1):
        move = moves[index]
        speeds2[index] = min(move.junction_mm2_s2, summit2, speeds2[index + 1] + _gain_mm2_s2(move))
    start2 = speeds2[first]
    for index in range(first, after):
        end2 = min(speeds2[index + 1], start2 + _gain_mm2_s2(moves[index]))
        start_s = _set_trapezoid(moves[index], start_s, start2, end2, summit2)
        start2 = end2
    return start_s


@kernel
def plan_moves(
    moves: Moves,
    first_new: int,
    stops: bool,
    start_s: float,
    rules: Annotated[Any, RULES],
    speeds2: NDArray[np.float64],
) -> tuple[int, float]:
    """Plan every whole hill; with `stops`, the last ends at rest. Returns the count planned and their end.

    `speeds2` is scratch, one longer than `moves`.
    """
    count = len(moves)
    for index in range(first_new, count):
        _join(moves, index, rules[0])
    speeds2[count] = 0.0
    for index in range(count - 1, -1, -1):
        speeds2[index] = min(
            moves[index].junction_mm2_s2, speeds2[index + 1] + _gentle_gain_mm2_s2(moves[index])
        )
    first, gentle2, summit2 = 0, speeds2[0], 0.0
    for after in range(1, count + stops):
        gain = _gentle_gain_mm2_s2(moves[after - 1])
        next2 = min(speeds2[after], gentle2 + gain)
        gentle2, summit2 = next2, max(summit2, (gentle2 + next2 + gain) / 2)
        if after == count or next2 == moves[after].junction_mm2_s2:
            start_s = _plan_hill(moves, speeds2, first, after, summit2, start_s)
            first, summit2 = after, 0.0
    return first, start_s
