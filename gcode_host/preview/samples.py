"""Points along the planned path: each move's end, each carriage's peak, and enough between to draw curves."""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from gcode_host.motion.mesh import Mesh, correction_mm
from gcode_host.motion.moves import E, Moves, X, Y, Z
from gcode_host.motion.planner import Plan
from gcode_host.part.beads import lays_bead
from kinematics.delta import Delta
from kinematics.jit import inlined, kernel
from kinematics.towers import ALLOWED, Towers, carriage_height_mm, inner_peak_mm, rod_rise_mm

HEIGHTS = ("a", "b", "c")
SPEEDS = ("speed_a", "speed_b", "speed_c")  # the greatest since the sample before, in mm/s
TRAVEL, EXTRUDE, JUMP = range(3)  # how the nozzle came from the sample before; homing is a jump
SAMPLE = np.dtype(
    [
        ("line", "i8"),
        *((name, "f8") for name in ("time_s", "x", "y", "z", *HEIGHTS, "filament_mm")),
        *((name, "f4") for name in (*SPEEDS, "speed")),  # the last is the nozzle's
        ("feed_ratio", "f4"),  # mm of filament for each mm of a printed path
        ("layer", "i4"),
        ("stroke", "i1"),
        ("refused", "?"),
    ],
    align=True,
)
Samples = Annotated[NDArray[Any], SAMPLE]

_PIECE_MM = 5.0
_MOST_PIECES = 200
_RAW_SAMPLE = np.dtype((np.void, SAMPLE.itemsize))


def join_samples(parts: list[Samples]) -> Samples:
    return np.concatenate([part.view(_RAW_SAMPLE) for part in parts]).view(SAMPLE)


class Sampler:
    def __init__(self, delta: Delta) -> None:
        self._towers = delta.towers
        self._position_mm = np.full(3, np.nan)

    def sample(self, plan: Plan) -> Samples:
        moves = plan.moves
        # Besides its pieces, a move may have a start and three peaks.
        room = int(np.minimum(moves["length_mm"] / _PIECE_MM, _MOST_PIECES).sum()) + 5 * len(moves) + 1
        samples = np.empty(room, SAMPLE)
        count = _sample_moves(moves, self._towers, plan.corrections.mesh, self._position_mm, samples)
        return join_samples([samples[:count]])


@inlined
def _at(move: Any, axis: int, share: float) -> float:
    return move.end_mm[axis] + (share - 1.0) * (move.end_mm[axis] - move.start_mm[axis])


@inlined
def _climb_mm(tower: Any, move: Any, share: float) -> float:
    """The rate at which a carriage rises, for each whole move."""
    x_mm, y_mm, start, end = _at(move, X, share), _at(move, Y, share), move.start_mm, move.end_mm
    away_mm2 = (x_mm - tower.x_mm) * (end[X] - start[X]) + (y_mm - tower.y_mm) * (end[Y] - start[Y])
    return end[Z] - start[Z] - away_mm2 / rod_rise_mm(tower, x_mm, y_mm)


@inlined
def _peak_share(tower: Any, move: Any) -> float:
    """Where a carriage peaks within the move, or 1."""
    if not inner_peak_mm(tower, move.start_mm, move.end_mm) > -math.inf:
        return 1.0
    low, high = 0.0, 1.0
    for _ in range(24):
        middle = (low + high) / 2
        low, high = (middle, high) if _climb_mm(tower, move, middle) > 0.0 else (low, middle)
    return high


@inlined
def _cruise_shares(move: Any) -> tuple[float, float]:
    first_mm = (move.start_mm_s + move.cruise_mm_s) / 2 * move.accel_s
    return first_mm / move.length_mm, (first_mm + move.cruise_mm_s * move.cruise_s) / move.length_mm


@inlined
def _speed_and_time(move: Any, share: float) -> tuple[float, float]:
    cruise_from, cruise_to = _cruise_shares(move)
    gain_mm2_s2 = 2 * move.accel_limit_mm_s2 * move.length_mm
    if share < cruise_from:
        speed_mm_s = math.sqrt(move.start_mm_s**2 + gain_mm2_s2 * share)
        return speed_mm_s, (speed_mm_s - move.start_mm_s) / move.accel_limit_mm_s2
    if share <= cruise_to:
        return move.cruise_mm_s, move.accel_s + (share - cruise_from) * move.length_mm / move.cruise_mm_s
    speed_mm_s = math.sqrt(max(move.cruise_mm_s**2 - gain_mm2_s2 * (share - cruise_to), 0.0))
    return speed_mm_s, move.accel_s + move.cruise_s + (move.cruise_mm_s - speed_mm_s) / move.accel_limit_mm_s2


@inlined
def _top_speed_mm_s(tower: Any, move: Any, first: float, last: float) -> float:
    """Of a carriage between two shares of a move: at either, or where the cruise begins or ends."""
    cruise_from, cruise_to = _cruise_shares(move)
    top_mm_s = 0.0
    for share in (first, last, cruise_from, cruise_to):
        if first <= share <= last:
            speed_mm_s = abs(_climb_mm(tower, move, share)) / move.length_mm * _speed_and_time(move, share)[0]
            top_mm_s = speed_mm_s if top_mm_s < speed_mm_s < math.inf else top_mm_s
    return top_mm_s


@inlined
def _top_nozzle_speed_mm_s(move: Any, first: float, last: float) -> float:
    if move.headroom_mm[0] == math.inf:  # The towers rest.
        return 0.0
    return _speed_and_time(move, min(max(_cruise_shares(move)[0], first), last))[0]


@inlined
def _write(sample: Any, move: Any, towers: Any, mesh: Mesh, before: float, share: float) -> None:
    x_mm, y_mm, z_mm = _at(move, X, share), _at(move, Y, share), _at(move, Z, share)
    z_mm += correction_mm(mesh, x_mm, y_mm, z_mm) if mesh.largest_correction_mm else 0.0
    sample.x, sample.y, sample.z, sample.filament_mm = x_mm, y_mm, z_mm, _at(move, E, share)
    sample.a = carriage_height_mm(towers[0], x_mm, y_mm, z_mm)
    sample.b = carriage_height_mm(towers[1], x_mm, y_mm, z_mm)
    sample.c = carriage_height_mm(towers[2], x_mm, y_mm, z_mm)
    sample.speed_a = _top_speed_mm_s(towers[0], move, before, share)
    sample.speed_b = _top_speed_mm_s(towers[1], move, before, share)
    sample.speed_c = _top_speed_mm_s(towers[2], move, before, share)
    sample.speed = _top_nozzle_speed_mm_s(move, before, share)
    sample.feed_ratio = (move.end_mm[E] - move.start_mm[E]) / move.length_mm if lays_bead(move) else 0.0
    whole_s = move.accel_s + move.cruise_s + move.decel_s
    elapsed_s = whole_s * share if share == 0.0 or share == 1.0 else _speed_and_time(move, share)[1]
    sample.line, sample.layer, sample.time_s = move.line, move.layer, move.start_s + min(elapsed_s, whole_s)
    sample.stroke = JUMP if share == 0.0 else EXTRUDE if lays_bead(move) else TRAVEL
    sample.refused = move.verdict != ALLOWED


@kernel
def _sample_moves(
    moves: Moves, towers: Towers, mesh: Mesh, position_mm: NDArray[np.float64], samples: Samples
) -> int:
    count = 0
    for index in range(len(moves)):
        move = moves[index]
        jumps = travels = False
        for axis in range(3):
            jumps |= move.start_mm[axis] != position_mm[axis]
            travels |= move.start_mm[axis] != move.end_mm[axis]
            position_mm[axis] = move.end_mm[axis]
        peaks = _peak_share(towers[0], move), _peak_share(towers[1], move), _peak_share(towers[2], move)
        pieces = int(min(move.length_mm / _PIECE_MM, _MOST_PIECES)) * travels + 1
        share, piece = -1.0 if jumps else 0.0, 0 if jumps else 1
        while share < 1.0:
            before, share = share, piece / pieces
            for peak in peaks:
                share = peak if before < peak < share else share
            piece += share == piece / pieces
            _write(samples[count], move, towers, mesh, max(before, 0.0), share)
            count += 1
    return count
