"""The planned path as pieces of constant acceleration, end to end in time."""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from gcode_host.motion.moves import E, Moves, X, Y
from kinematics.jit import inlined, kernel

PIECE = np.dtype(
    [
        ("start_s", "f8"),
        ("position_mm", "f8", 4),
        ("speed_mm_s", "f8", 4),
        ("accel_mm_s2", "f8", 4),
        ("advance_s", "f8"),
    ]
)
Pieces = Annotated[NDArray[Any], PIECE]
_LONG_AGO_S = 1000.0


@inlined
def _set_piece(
    piece: Any, move: Any, start_s: float, done_mm: float, speed_mm_s: float, accel_mm_s2: float
) -> None:
    start, end = move.start_mm, move.end_mm
    per_mm = 1.0 / move.length_mm if move.length_mm > 0.0 else 0.0
    piece.start_s = start_s
    for axis in range(4):
        share = (end[axis] - start[axis]) * per_mm
        piece.position_mm[axis] = start[axis] + share * done_mm
        piece.speed_mm_s[axis] = share * speed_mm_s
        piece.accel_mm_s2[axis] = share * accel_mm_s2
    lays_filament = end[E] > start[E] and (end[X] != start[X] or end[Y] != start[Y])
    piece.advance_s = move.advance_s if lays_filament else 0.0


@inlined
def _phase(move: Any, phase: int) -> tuple[float, float, float]:
    """Duration, starting speed and acceleration."""
    if phase == 0:
        return move.accel_s, move.start_mm_s, move.accel_limit_mm_s2
    if phase == 1:
        return move.cruise_s, move.cruise_mm_s, 0.0
    return move.decel_s, move.cruise_mm_s, -move.accel_limit_mm_s2


@kernel
def _fill(moves: Moves, pieces: Pieces) -> int:
    _set_piece(pieces[0], moves[0], moves[0].start_s - _LONG_AGO_S, 0.0, 0.0, 0.0)
    count, end_s = 1, 0.0
    for index in range(len(moves)):
        move = moves[index]
        elapsed_s = done_mm = 0.0
        for phase in range(3):
            duration_s, speed_mm_s, accel_mm_s2 = _phase(move, phase)
            if duration_s > 0.0:
                _set_piece(pieces[count], move, move.start_s + elapsed_s, done_mm, speed_mm_s, accel_mm_s2)
                count += 1
                elapsed_s += duration_s
                done_mm += (speed_mm_s + accel_mm_s2 * duration_s / 2) * duration_s
        end_s = move.start_s + elapsed_s
    last = moves[len(moves) - 1]
    _set_piece(pieces[count], last, end_s, last.length_mm, 0.0, 0.0)
    pieces[count + 1].start_s = math.inf
    return count + 2


def pieces_of(moves: Moves) -> Pieces:
    """One or more planned moves, with a rest before and after them. The last row only ends the one before."""
    pieces = np.empty(3 * len(moves) + 3, PIECE)
    return pieces[: _fill(moves, pieces)]


@inlined
def piece_at(pieces: Any, index: int, time_s: float, delay_s: float) -> int:
    """The piece, from `index` on, that is playing when the path is delayed by this much."""
    while pieces[np.uintp(index + 1)].start_s + delay_s <= time_s:
        index += 1
    return index


@inlined
def position_mm(piece: Any, axis: int, time_s: float) -> float:
    elapsed_s = time_s - piece.start_s
    return (
        piece.position_mm[axis]
        + (piece.speed_mm_s[axis] + piece.accel_mm_s2[axis] * elapsed_s / 2) * elapsed_s
    )


@inlined
def speed_mm_s(piece: Any, axis: int, time_s: float) -> float:
    return piece.speed_mm_s[axis] + piece.accel_mm_s2[axis] * (time_s - piece.start_s)
