"""The kernel that sums up planned moves, and picks out the lines that are refused."""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from gcode_host.dryrun.purge import LAID, sort_bead
from gcode_host.dryrun.records import BOX, SOURCE, copy_source, is_other_line, widen
from gcode_host.motion.moves import COLD, UNHOMED, Moves, X, Y, Z
from gcode_host.motion.rules import CARRIAGE_SPEED, NOT_HOMED, SERIAL_LINE, TOO_COLD
from gcode_host.part.beads import lays_bead
from kinematics.jit import inlined, kernel
from kinematics.towers import ALLOWED, OUT_OF_TRAVEL

# Cold and unhomed moves are listed apart, since they would hide a line's other faults.
LISTS = 3
_COLD_LIST, _UNHOMED_LIST = 1, 2
_WAS_UNHOMED = UNHOMED << 24

HEIGHT_STEP_MM, _HEIGHT_STEPS = 0.1, 20_000

_LEAST = np.dtype([("headroom_mm", "f8"), ("line", "i8"), ("time_s", "f8")])
_SLOWING = np.dtype(
    [
        *SOURCE,  # of the first move that is slowed
        ("time_s", "f8"),
        ("tower", "i8"),
        ("asked_mm_s", "f8"),
        ("limit_mm_s", "f8"),
        ("count", "i8"),
        ("last_line", "i8"),
        ("lost_s", "f8"),
    ]
)
TALLY = np.dtype(
    [
        *SOURCE,  # of the latest move
        ("moves", "i8"),  # an arc is one
        ("printing_moves", "i8"),
        ("layers", "i8"),
        ("episode", "i8"),  # changes whenever the nozzle makes an allowed move
        ("position_mm", "f8", 3),
        ("laid", LAID),
        ("top_mm", "f8"),
        ("highest_bead_mm", "f8", 3),
        ("tightest_bead_mm", "f8", 3),  # the one that takes a carriage nearest to its switch
        ("tightest_room_mm", "f8"),
        ("line_at_height", "i4", _HEIGHT_STEPS),  # that took the part's top into each step of height
        ("travelled", BOX),
        ("least", _LEAST, 3),
        ("slowings", _SLOWING, SERIAL_LINE + 1),
    ]
)
# A refused line, by the worst of its moves.
OFFENCE = np.dtype(
    [
        *SOURCE,
        ("verdict", "i8"),
        ("tower", "i8"),
        ("excess", "f8"),
        ("over_mm", "f8"),  # how far the highest carriage is past its switch
        ("time_s", "f8"),
        ("start_mm", "f8", 3),
        ("end_mm", "f8", 3),
        ("move", "i8"),  # these four are the tally's, at that line
        ("episode", "i8"),
        ("printing_moves", "i8"),
        ("part_top_mm", "f8"),
        ("prints", "i8"),
        ("flags", "i8"),
    ]
)


def empty_tally() -> Any:
    """An array of one record."""
    tallies = np.zeros(1, TALLY)
    for box in (tallies["laid"]["purge"]["box"], tallies["laid"]["part"]["box"], tallies["travelled"]):
        box["min_mm"], box["max_mm"] = math.inf, -math.inf
    tallies["least"]["headroom_mm"] = tallies["tightest_room_mm"] = math.inf
    tallies["top_mm"] = -math.inf
    return tallies


def printed_box(tally: Any) -> Any:
    """Round the purge and the part."""
    purge, part = tally["laid"]["purge"]["box"], tally["laid"]["part"]["box"]
    box = part.copy()
    box["min_mm"] = np.minimum(purge["min_mm"], part["min_mm"])
    box["max_mm"] = np.maximum(purge["max_mm"], part["max_mm"])
    box["radius_mm2"] = max(purge["radius_mm2"], part["radius_mm2"])
    return box


def assume_homed(moves: Moves) -> None:
    """Have the planner judge unhomed moves as it would after homing. The tally still reports them."""
    flags = moves["flags"]
    if (flags & UNHOMED).any():
        flags ^= (flags & UNHOMED) * (UNHOMED | _WAS_UNHOMED)


@inlined
def _is_height_known(move: Any) -> bool:
    return not move.flags & _WAS_UNHOMED or lays_bead(move)


@inlined
def _note_slowing(slowing: Any, move: Any) -> None:
    if slowing.count == 0:
        copy_source(move, slowing)
        slowing.time_s, slowing.tower = move.start_s, move.slowed_tower
        slowing.asked_mm_s, slowing.limit_mm_s = move.speed_mm_s, move.speed_limit_mm_s
    slowing.count += slowing.last_line != move.line
    slowing.last_line = move.line
    slowing.lost_s += move.cruise_s * (1.0 - move.speed_limit_mm_s / move.speed_mm_s)


@inlined
def _note_offence(tally: Any, move: Any, verdict: int, offences: Any, count: int) -> int:
    """Of a line's verdicts the lowest stands, so `unreachable` outranks the rest. Returns the new count."""
    if count and offences[count - 1].move == tally.moves:
        count -= 1
        earlier = offences[count]
        if earlier.verdict < verdict or (earlier.verdict == verdict and earlier.excess >= move.excess):
            return count + 1
    offence = offences[count]
    copy_source(move, offence)
    offence.verdict, offence.time_s, offence.prints = verdict, move.start_s, lays_bead(move)
    offence.tower, offence.excess = (move.tower, move.excess) if verdict == move.verdict else (-1, 0.0)
    offence.over_mm = -min(move.headroom_mm[0], move.headroom_mm[1], move.headroom_mm[2])
    for axis in range(3):
        offence.start_mm[axis], offence.end_mm[axis] = move.start_mm[axis], move.end_mm[axis]
    offence.move, offence.episode, offence.printing_moves = tally.moves, tally.episode, tally.printing_moves
    offence.part_top_mm, offence.flags = tally.top_mm, move.flags
    return count + 1


@inlined
def _add_bead(tally: Any, move: Any, is_new_line: bool) -> None:
    end, is_made = move.end_mm, move.verdict == ALLOWED or move.verdict == TOO_COLD
    tally.printing_moves += is_new_line
    tally.layers = move.layer
    sort_bead(tally.laid, move, is_new_line, is_made)
    if end[Z] > tally.top_mm:
        tally.top_mm = end[Z]
        step = int(min(max(end[Z] / HEIGHT_STEP_MM, 0.0), _HEIGHT_STEPS - 1))
        tally.line_at_height[step] = tally.line_at_height[step] or move.line
    if is_made and end[Z] > tally.highest_bead_mm[Z]:
        for axis in range(3):
            tally.highest_bead_mm[axis] = end[axis]
    room_mm = min(move.headroom_mm[0], move.headroom_mm[1], move.headroom_mm[2])
    if is_made and room_mm < tally.tightest_room_mm:
        tally.tightest_room_mm = room_mm
        for axis in range(3):
            tally.tightest_bead_mm[axis] = end[axis]


@inlined
def _add_move(tally: Any, move: Any) -> None:
    is_new_line = is_other_line(move, tally)
    copy_source(move, tally)
    tally.moves += is_new_line
    if lays_bead(move):
        _add_bead(tally, move, is_new_line)
    elif not tally.printing_moves and (
        move.end_mm[X] != move.start_mm[X] or move.end_mm[Y] != move.start_mm[Y]
    ):
        tally.laid.purge_line = move.line
    if move.headroom_mm[0] != math.inf:
        tally.episode += (
            move.verdict == ALLOWED or move.verdict == TOO_COLD
        ) and not move.flags & _WAS_UNHOMED
        widen(tally.travelled, move.end_mm)
    for axis in range(3):
        tally.position_mm[axis] = move.end_mm[axis]
        least = tally.least[axis]
        if move.headroom_mm[axis] < least.headroom_mm and _is_height_known(move):
            least.headroom_mm, least.line, least.time_s = move.headroom_mm[axis], move.line, move.start_s
    if move.slowed_by >= CARRIAGE_SPEED and move.cruise_mm_s >= move.speed_limit_mm_s * (1 - 1e-9):
        _note_slowing(tally.slowings[move.slowed_by], move)


@inlined
def _verdict_for(move: Any, listing: int) -> int:
    if listing == _COLD_LIST:
        return TOO_COLD if move.flags & COLD else ALLOWED
    if listing == _UNHOMED_LIST:
        return NOT_HOMED if move.flags & _WAS_UNHOMED else ALLOWED
    is_moot = move.verdict == TOO_COLD or (move.verdict == OUT_OF_TRAVEL and not _is_height_known(move))
    return ALLOWED if is_moot else move.verdict


@kernel
def add_moves(
    tallies: Annotated[Any, TALLY],
    moves: Moves,
    offences: Annotated[Any, OFFENCE, 2],
    counts: NDArray[np.int64],
) -> None:
    """`offences` has a row for each list, and `counts` holds their lengths."""
    tally = tallies[0]
    for index in range(len(moves)):
        move = moves[index]
        if move.speed_mm_s == 0.0:  # a dwell
            continue
        _add_move(tally, move)
        for listing in range(len(counts) if move.verdict != ALLOWED or move.flags & _WAS_UNHOMED else 0):
            verdict = _verdict_for(move, listing)
            if verdict != ALLOWED:
                counts[listing] = _note_offence(tally, move, verdict, offences[listing], counts[listing])
