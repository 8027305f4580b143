"""The kernel that watches for too much flow, E that goes nowhere, and Z under the bed."""

import math
from typing import Annotated, Any

import numpy as np

from gcode_host.dryrun.records import SOURCE, copy_source, is_other_line
from gcode_host.motion.moves import ABSOLUTE_E, UNDER_BED, E, Moves, X, Y, Z
from gcode_host.motion.rules import BELOW_BED
from gcode_host.part.beads import lays_bead
from kinematics.jit import inlined, kernel

OFFSET_UNDER_BED_MM = 1.0
_SHORTEST_MM = 0.1  # rounding decides the flow of a shorter bead
_MOLTEN_MM3 = 2.0  # a hotend has this much in hand for a burst
_ROUNDING = 1.1  # slicers hold their limit by another model of a bead
_LEAST_IDLE_LINES, _LEAST_IDLE_MM = 6, 60.0

# Lines that have something in common, by the first of them and the worst.
OCCURRENCES = np.dtype(
    [
        *SOURCE,
        ("time_s", "f8"),
        ("point_mm", "f8", 3),
        ("amount", "f8"),
        ("count", "i8"),
        ("last_line", "i8"),
        ("worst", "f8"),
        ("worst_line", "i8"),
    ]
)
_PEAK = np.dtype([("value", "f8"), ("line", "i8")])
_FLOW_LIMIT = np.dtype([("limit_mm3_s", "f8"), ("owed_mm3", "f8"), ("over", OCCURRENCES)])
# Sideways moves that name an absolute E and feed nothing new. Wipes do that briefly, and some travels.
_IDLE = np.dtype(
    [("moves", OCCURRENCES), ("length_mm", "f8"), ("z_mm", "f8"), ("rises", "i8"), ("refills", "i8")]
)
EXTRUSION = np.dtype(
    [
        *SOURCE,  # of the latest move
        ("filament_mm2", "f8"),
        ("peak_flow", _PEAK),
        ("peak_speed", _PEAK),
        ("melting", _FLOW_LIMIT),
        ("sliced_for", _FLOW_LIMIT),
        ("most_e_mm", "f8"),
        ("fed_lines", "i8"),
        ("fed_mm", "f8"),  # of path, along the axes
        ("idle", _IDLE),  # since the last that fed
        ("all_idle", OCCURRENCES),
        ("all_idle_mm", "f8"),
        ("unfed", OCCURRENCES),
        ("written_under_bed", OCCURRENCES),
        ("offset_under_bed", OCCURRENCES),
    ]
)


@inlined
def _note(occurrences: Any, move: Any, amount: float, is_new_line: bool) -> None:
    if not occurrences.count:
        copy_source(move, occurrences)
        occurrences.time_s, occurrences.amount = move.start_s, amount
        for axis in range(3):
            occurrences.point_mm[axis] = move.end_mm[axis]
    occurrences.count += is_new_line or occurrences.last_line != move.line
    occurrences.last_line = move.line
    if amount > occurrences.worst:
        occurrences.worst, occurrences.worst_line = amount, move.line


@inlined
def _raise(peak: Any, value: float, line: int) -> None:
    if value > peak.value * (1 + 1e-9):
        peak.value, peak.line = value, line


@inlined
def _hold_flow(limit: Any, move: Any, flow_mm3_s: float, is_new_line: bool) -> None:
    over_mm3_s = flow_mm3_s - _ROUNDING * limit.limit_mm3_s
    if over_mm3_s > 0.0 or limit.owed_mm3 > 0.0:
        limit.owed_mm3 = max(limit.owed_mm3 + over_mm3_s * move.length_mm / move.cruise_mm_s, 0.0)
        if over_mm3_s > 0.0 and limit.owed_mm3 > _MOLTEN_MM3:
            _note(limit.over, move, flow_mm3_s, is_new_line)


@inlined
def _watch_flow(watch: Any, move: Any, is_new_line: bool) -> None:
    flow_mm3_s = (move.end_mm[E] - move.start_mm[E]) * watch.filament_mm2 * move.cruise_mm_s / move.length_mm
    _raise(watch.peak_flow, flow_mm3_s, move.line)
    _hold_flow(watch.melting, move, flow_mm3_s, is_new_line)
    if move.layer > 1:  # The slicer's limit does not govern the start code.
        _hold_flow(watch.sliced_for, move, flow_mm3_s, is_new_line)


@inlined
def _end_idling(watch: Any) -> None:
    idle, unfed = watch.idle, watch.unfed
    is_long = idle.moves.count >= _LEAST_IDLE_LINES and idle.length_mm >= _LEAST_IDLE_MM
    if is_long and (idle.rises >= 2 or idle.refills >= 3):
        earlier = unfed.count
        if not earlier:
            watch.unfed = idle.moves
        unfed.count, unfed.last_line = earlier + idle.moves.count, idle.moves.last_line
    idle.moves.count = idle.rises = idle.refills = 0
    idle.length_mm = 0.0


@inlined
def _end_job(watch: Any) -> None:
    """A G92 E0 on every layer lets one move feed, and so keeps each idle stretch short."""
    _end_idling(watch)
    is_most = watch.all_idle.count > 2 * max(watch.fed_lines, 1) and watch.all_idle_mm > 2 * watch.fed_mm
    if is_most and not watch.unfed.count:
        watch.unfed = watch.all_idle


@inlined
def _watch_feed(watch: Any, move: Any, is_new_line: bool) -> None:
    start, end, idle = move.start_mm, move.end_mm, watch.idle
    if end[E] > watch.most_e_mm + 1e-9:
        watch.fed_lines += is_new_line
        watch.fed_mm += abs(end[X] - start[X]) + abs(end[Y] - start[Y])
        if idle.moves.count:
            _end_idling(watch)
    elif move.flags & ABSOLUTE_E:
        idle.rises += idle.moves.count > 0 and end[Z] > idle.z_mm
        idle.refills += is_new_line and end[E] > start[E]
        idle.z_mm = end[Z]
        idle.length_mm += math.hypot(end[X] - start[X], end[Y] - start[Y])
        watch.all_idle_mm += abs(end[X] - start[X]) + abs(end[Y] - start[Y])
        _note(idle.moves, move, 0.0, is_new_line)
        _note(watch.all_idle, move, 0.0, is_new_line)


@inlined
def _watch_bed(watch: Any, move: Any, is_new_line: bool, is_sideways: bool) -> None:
    under_mm = -move.end_mm[Z]
    if move.verdict == BELOW_BED:  # Past minimum_z_position too, which is the graver fault.
        return
    if move.flags & UNDER_BED:
        _note(watch.written_under_bed, move, under_mm, is_new_line)
    elif is_sideways and under_mm > OFFSET_UNDER_BED_MM and (move.script or lays_bead(move)):
        _note(watch.offset_under_bed, move, under_mm, is_new_line)


@kernel
def watch_extrusion(watches: Annotated[Any, EXTRUSION], moves: Moves, is_planned: bool) -> None:
    """No moves means that the job has ended. Speeds and flows need planned moves."""
    watch = watches[0]
    for index in range(len(moves)):
        move = moves[index]
        is_new_line = is_other_line(move, watch)
        copy_source(move, watch)
        is_sideways = move.end_mm[X] != move.start_mm[X] or move.end_mm[Y] != move.start_mm[Y]
        if is_sideways:
            _watch_feed(watch, move, is_new_line)
        if not (is_sideways and move.flags & ABSOLUTE_E):  # What is unloaded may be loaded again by hand.
            watch.most_e_mm -= max(move.start_mm[E] - move.end_mm[E], 0.0)
        watch.most_e_mm = max(watch.most_e_mm, move.end_mm[E])
        if move.flags & UNDER_BED or move.end_mm[Z] < 0.0:
            _watch_bed(watch, move, is_new_line, is_sideways)
        if is_planned and is_sideways and move.length_mm >= _SHORTEST_MM:
            _raise(watch.peak_speed, move.cruise_mm_s, move.line)
            if lays_bead(move):
                _watch_flow(watch, move, is_new_line)
    if not len(moves):
        _end_job(watch)
