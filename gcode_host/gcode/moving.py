"""The kernel that runs scanned lines: G0 to G3 and G92. It hands every other line back."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcode_host.gcode.arcs import (
    MAX_ARC_MM,
    OFF_CIRCLE_MM,
    Arc,
    arc_through,
    centre_from_radius,
    chord_count,
    point_on,
)
from gcode_host.gcode.coordinates import (
    CURSOR,
    Point,
    append_move,
    go_to,
    is_full,
    job_point,
    machine_point,
    note_layer,
)
from gcode_host.gcode.scanner import LAYER_MARK, LINE
from gcode_host.gcode.state import STATE, XY_PLANE, ZX_PLANE
from gcode_host.motion.moves import ABSOLUTE_E, END_PLACED, RELATIVE, UNDER_BED, UNHOMED, Moves, X, Y, Z
from kinematics.jit import inlined, kernel

# What a shape does. MACHINE_MOVE and DWELL serve the Python handlers.

UNLEARNED, IN_PYTHON, FAULTY, SKIPPED, NEW_LAYER, SET_ORIGIN = range(6)
DWELL, MACHINE_MOVE, STRAIGHT, CLOCKWISE, ANTICLOCKWISE = range(6, 11)
LETTERS = "XYZEFIJKRP"
SHAPE = np.dtype(
    [
        ("action", "i4"),
        (
            "checksum",
            "i4",
        ),  # where the computed sum is among the line's values, or -1; the written one follows
        ("slots", "i4", len(LETTERS)),  # where each letter's value is, or -1
        ("repeats", "i8"),  # faulty lines that have not been reported, and the first of them
        ("repeat_line", "i8"),
    ]
)

# Why the kernel returns. From BAD_CHECKSUM on, the line has changed nothing.
DONE, FULL, FOR_PYTHON, AT_WATCHED_HEIGHT, OFF_CIRCLE, BAD_CHECKSUM, BAD_FEED = range(7)
NO_CENTRE, TWO_CENTRES, BAD_RADIUS, ARC_TOO_LONG, MANY_TURNS = range(7, 12)
# After the scanner's shapes, the table has a row for each outcome, in which its repeats can be counted.
OUTCOME_ROWS = LAYER_MARK + 1

_SLOWEST_MM_S = 1e-4
_ROUNDING_MM = 1e-6


class Words(NamedTuple):
    """A line's numbers, in millimetres. NaN for a letter that it lacks."""

    point: Point
    e: float
    feed: float
    to_centre: Point
    radius: float
    turns: float


@inlined
def _word(shape: Any, values: Any, first: int, letter: int, unit_mm: float) -> float:
    slot = shape.slots[letter]
    return values[np.uintp(first + slot)] * unit_mm if slot >= 0 else math.nan


@inlined
def _triple(shape: Any, values: Any, first: int, letter: int, unit_mm: float) -> Point:
    return (
        _word(shape, values, first, letter, unit_mm),
        _word(shape, values, first, letter + 1, unit_mm),
        _word(shape, values, first, letter + 2, unit_mm),
    )


_E, _F, _I, _R, _P = map(LETTERS.index, "EFIRP")


@inlined
def _read_words(shape: Any, values: Any, first: int, unit_mm: float) -> Words:
    return Words(
        _triple(shape, values, first, X, unit_mm),
        _word(shape, values, first, _E, unit_mm),
        _word(shape, values, first, _F, unit_mm),
        _triple(shape, values, first, _I, unit_mm),
        _word(shape, values, first, _R, unit_mm),
        _word(shape, values, first, _P, 1.0),
    )


@inlined
def _given(value: float) -> bool:
    return not math.isnan(value)


@inlined
def _or(value: float, otherwise: float) -> float:
    return value if _given(value) else otherwise


@inlined
def _coordinate(state: Any, words: Words, start: Point, axis: int) -> float:
    return _or(words.point[axis] + (start[axis] if state.relative else state.origin_mm[axis]), start[axis])


@inlined
def _set_origin(state: Any, words: Words, start: Point) -> None:
    names_none = not (
        _given(words.point[X]) or _given(words.point[Y]) or _given(words.point[Z]) or _given(words.e)
    )
    unnamed = 0.0 if names_none else math.nan
    for axis in range(3):
        state.origin_mm[axis] = _or(start[axis] - _or(words.point[axis], unnamed), state.origin_mm[axis])
    state.gcode_e_mm = _or(_or(words.e, unnamed), state.gcode_e_mm)


@inlined
def _in_plane(point: Point, plane: int) -> Point:
    """Two coordinates in the arc's plane, right-handed, and then the one along its axis."""
    if plane == XY_PLANE:
        return point
    return (point[Z], point[X], point[Y]) if plane == ZX_PLANE else (point[Y], point[Z], point[X])


@inlined
def _from_plane(point: Point, plane: int) -> Point:
    # The three orders are rotations of each other, so two turns undo one.
    return _in_plane(_in_plane(point, plane), plane)


@inlined
def _plan_arc(state: Any, words: Words, start: Point, end: Point, clockwise: bool) -> tuple[int, Any, int]:
    """The outcome, the arc and its number of chords."""
    first = _in_plane(start, state.plane)
    last = _in_plane(end, state.plane)
    offsets = _in_plane(words.to_centre, state.plane)
    to_centre = _or(offsets[0], 0.0), _or(offsets[1], 0.0)
    has_centre = to_centre[0] != 0.0 or to_centre[1] != 0.0
    if _given(words.radius):
        to_centre = centre_from_radius(first[:2], last[:2], words.radius, clockwise)
    arc = arc_through(first[:2], last[:2], to_centre, clockwise)
    length_mm = math.hypot(arc.radius_mm * arc.sweep_rad, last[2] - first[2])
    if has_centre == _given(words.radius):
        return TWO_CENTRES if has_centre else NO_CENTRE, arc, 0
    if not arc.radius_mm > 0.0:
        return BAD_RADIUS, arc, 0
    if _or(words.turns, 0.0) != 0.0 and words.turns != 1.0:
        return MANY_TURNS, arc, 0
    if not length_mm <= MAX_ARC_MM:
        return ARC_TOO_LONG, arc, 0
    outcome = OFF_CIRCLE if arc.off_circle_mm > OFF_CIRCLE_MM else DONE
    return outcome, arc, chord_count(arc, length_mm, state.arc_resolution_mm)


@inlined
def _chord_end(state: Any, arc: Any, start: Point, end: Point, share: float) -> Point:
    across, up = point_on(arc, share)
    first = _in_plane(start, state.plane)[2]
    last = _in_plane(end, state.plane)[2]
    return _from_plane((across, up, first + share * (last - first)), state.plane)


@inlined
def _flags(state: Any, cursor: Any, words: Words, is_arc: bool) -> int:
    sets_xy = is_arc or _given(words.point[X]) or _given(words.point[Y])
    is_placed = cursor.script == 0 if sets_xy and not state.relative else state.placed
    return END_PLACED * is_placed | UNHOMED * ((sets_xy or _given(words.point[Z])) and not state.homed)


@inlined
def _mode_flags(state: Any, cursor: Any, words: Words, end_z_mm: float) -> int:
    """For `check`, which names the mode that a fault comes from."""
    flags = RELATIVE if state.relative else 0
    if words.e > 0.0 and not (state.relative or state.relative_e):
        flags |= ABSOLUTE_E
    is_under_bed = max(end_z_mm, end_z_mm - state.origin_mm[Z]) < -_ROUNDING_MM
    return flags | UNDER_BED if is_under_bed and _given(words.point[Z]) and cursor.script == 0 else flags


@inlined
def _target(state: Any, words: Words, start: Point) -> Point:
    return (
        _coordinate(state, words, start, X),
        _coordinate(state, words, start, Y),
        _coordinate(state, words, start, Z),
    )


@inlined
def _straight_end(state: Any, words: Words, end: Point, is_placed: bool) -> Point:
    """An axis that the line does not name stays put, even if its offset has changed."""
    target = machine_point(state, end, is_placed)
    if _given(words.point[X]) or _given(words.point[Y]):
        return target[X], target[Y], target[Z] if _given(words.point[Z]) else state.position_mm[Z]
    return (
        state.position_mm[X],
        state.position_mm[Y],
        target[Z] if _given(words.point[Z]) else state.position_mm[Z],
    )


@inlined
def _run_move(state: Any, cursor: Any, moves: Any, action: int, words: Words) -> int:
    """G0 to G3. An arc that fills the chunk carries on from `arc_chords_done` when it is run again."""
    is_placed = cursor.script == 0
    is_arc = action != STRAIGHT
    start = job_point(state, is_placed)
    if state.arc_chords_done:
        start = state.arc_start_mm[X], state.arc_start_mm[Y], state.arc_start_mm[Z]
    end = _target(state, words, start)
    if is_placed and not (is_arc or state.placed or state.relative):
        # Homing or a macro left the nozzle here. The job counts on that in its own frame.
        end = _target(state, words, job_point(state, False))
    is_relative_e = state.relative or state.relative_e
    step_e_mm = _or(words.e if is_relative_e else words.e - state.gcode_e_mm, 0.0)
    feed_mm_s = _or(words.feed / 60, state.feed_mm_s)
    if not feed_mm_s >= _SLOWEST_MM_S:
        return BAD_FEED
    if step_e_mm > 0.0 and end[Z] >= state.watch_z_mm and cursor.script == 0 and not state.arc_chords_done:
        cursor.watched_z_mm = end[Z]
        return AT_WATCHED_HEIGHT
    outcome = DONE
    arc = Arc((0.0, 0.0), 0.0, 0.0, 0.0, 0.0)
    chords = 1
    if is_arc:
        outcome, arc, chords = _plan_arc(state, words, start, end, action == CLOCKWISE)
    if not chords:
        return outcome
    flags = _flags(state, cursor, words, is_arc) | _mode_flags(state, cursor, words, end[Z])
    extrude_mm = step_e_mm * state.extrude_factor / chords
    for chord in range(state.arc_chords_done + 1, chords + 1):
        if not is_arc:
            target = _straight_end(state, words, end, is_placed)
        elif chord < chords:
            target = machine_point(state, _chord_end(state, arc, start, end, chord / chords), is_placed)
        else:
            target = machine_point(state, end, is_placed)
        if not go_to(state, cursor, moves, target, extrude_mm, feed_mm_s * state.speed_factor, flags):
            _suspend_arc(state, start, chord - 1)
            return FULL
    state.arc_chords_done = 0
    state.feed_mm_s = feed_mm_s
    state.gcode_e_mm = state.gcode_e_mm + step_e_mm if is_relative_e else _or(words.e, state.gcode_e_mm)
    return outcome


@inlined
def _suspend_arc(state: Any, start: Point, chords_done: int) -> None:
    state.arc_chords_done = chords_done
    for axis in range(3):
        state.arc_start_mm[axis] = start[axis]


@inlined
def _run_machine_move(state: Any, cursor: Any, moves: Any, words: Words) -> int:
    """Absolute machine coordinates, relative E, and a feed in mm/s."""
    position = state.position_mm
    target = (
        _or(words.point[X], position[X]),
        _or(words.point[Y], position[Y]),
        _or(words.point[Z], position[Z]),
    )
    flags = _flags(state, cursor, words, False)
    if _given(words.point[X]) or _given(words.point[Y]):
        flags &= ~END_PLACED
    return DONE if go_to(state, cursor, moves, target, _or(words.e, 0.0), words.feed, flags) else FULL


@inlined
def _run_dwell(state: Any, cursor: Any, moves: Any, dwell_s: float) -> int:
    if is_full(state, cursor):
        return FULL
    dwell_s *= state.left_share
    state.left_share = 1.0
    here = state.nozzle_mm[X], state.nozzle_mm[Y], state.nozzle_mm[Z]
    append_move(state, cursor, moves, here, 0.0, 0.0, 0).dwell_s = dwell_s
    state.nominal_s += dwell_s
    return DONE


@inlined
def _run_line(state: Any, cursor: Any, moves: Any, shape: Any, values: Any, first: int) -> int:
    action = shape.action
    if action <= IN_PYTHON or (action == FAULTY and cursor.script):
        return FOR_PYTHON
    if shape.checksum >= 0 and values[first + shape.checksum] != values[first + shape.checksum + 1]:
        return BAD_CHECKSUM
    words = _read_words(shape, values, first, 1.0 if action == MACHINE_MOVE else state.unit_mm)
    if action >= STRAIGHT:
        return _run_move(state, cursor, moves, action, words)
    if action == SET_ORIGIN:
        _set_origin(state, words, job_point(state, cursor.script == 0))
    elif action == MACHINE_MOVE:
        return _run_machine_move(state, cursor, moves, words)
    elif action == DWELL:
        return _run_dwell(state, cursor, moves, words.turns)
    elif action == NEW_LAYER and cursor.script == 0:
        note_layer(state)
    elif action == FAULTY:
        _count_repeat(shape, cursor)
    return DONE


@inlined
def _count_repeat(shape: Any, cursor: Any) -> None:
    shape.repeat_line = shape.repeat_line if shape.repeats else cursor.line
    shape.repeats += 1


@kernel
def run_lines(
    states: Annotated[Any, STATE],
    cursors: Annotated[Any, CURSOR],
    moves: Moves,
    shapes: Annotated[Any, SHAPE],
    lines: Annotated[Any, LINE],
    values: NDArray[np.float64],
    row: int,
    lines_before: int,
) -> tuple[int, int]:
    """Run `lines` from `row` on. Returns the outcome, and the row that it concerns.

    `lines_before` counts the text's lines before this block. It is negative for a line that a handler made.
    """
    state = states[0]
    cursor = cursors[0]
    for current in range(row, len(lines)):
        line = lines[current]
        if lines_before >= 0 and cursor.script == 0:
            cursor.line = lines_before + line.number
        elif lines_before >= 0:
            cursor.script_line = lines_before + line.number
        outcome = _run_line(state, cursor, moves, shapes[line.shape], values, line.first_value)
        if shapes[OUTCOME_ROWS + outcome].action == FAULTY and lines_before >= 0 and cursor.script == 0:
            _count_repeat(shapes[OUTCOME_ROWS + outcome], cursor)
        elif outcome != DONE:
            return outcome, current
    return DONE, len(lines)
