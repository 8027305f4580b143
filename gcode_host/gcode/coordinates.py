"""Kernels that take G-code coordinates to machine space, and append moves."""

import math
from typing import Any

import numpy as np

from gcode_host.motion.moves import COLD, END_PLACED, START_PLACED, UNHOMED, E, X, Y, Z
from kinematics.jit import inlined

Point = tuple[float, float, float]

# The chunk being filled, and the line being read.
CURSOR = np.dtype(
    [
        ("count", "i8"),
        ("capacity", "i8"),
        ("until_s", "f8"),  # the nominal time at which the chunk is full
        ("line", "i8"),
        ("script", "i8"),
        ("script_line", "i8"),
        ("watched_z_mm", "f8"),
    ]
)

STILL_MM = 1e-9  # shorter than this is rounding, not motion
_SAME_LAYER_MM = 0.02


@inlined
def job_point(state: Any, is_placed: bool) -> Point:
    """The position in the job's frame, G92's origin included."""
    x_mm = state.position_mm[X] - state.offset_mm[X]
    y_mm = state.position_mm[Y] - state.offset_mm[Y]
    if is_placed:
        x_mm = x_mm - state.place_x_mm
        y_mm = y_mm - state.place_y_mm
        x_mm, y_mm = (
            state.place_cos * x_mm + state.place_sin * y_mm,
            state.place_cos * y_mm - state.place_sin * x_mm,
        )
    return x_mm, y_mm, state.position_mm[Z] - state.offset_mm[Z]


@inlined
def machine_point(state: Any, point: Point, is_placed: bool) -> Point:
    """The inverse of `job_point`."""
    x_mm, y_mm, z_mm = point
    if is_placed:
        x_mm, y_mm = (
            state.place_x_mm + (state.place_cos * x_mm - state.place_sin * y_mm),
            state.place_y_mm + (state.place_sin * x_mm + state.place_cos * y_mm),
        )
    return x_mm + state.offset_mm[X], y_mm + state.offset_mm[Y], z_mm + state.offset_mm[Z]


@inlined
def skewed(state: Any, point: Point) -> Point:
    x_mm, y_mm, z_mm = point
    x_mm -= y_mm * state.skew_xy + z_mm * (state.skew_xz - state.skew_xy * state.skew_yz)
    return x_mm, y_mm - z_mm * state.skew_yz, z_mm


@inlined
def _count_layer(state: Any, start_z_mm: float, end_z_mm: float) -> None:
    """Where the slicer notes no layers, one begins with each extrusion at a new height."""
    state.layer_started = True
    rise_mm = end_z_mm - state.layer_z_mm
    is_spiral = start_z_mm == state.extruded_z_mm
    state.extruded_z_mm = end_z_mm
    if state.layers_noted or abs(rise_mm) < (state.layer_height_mm - 1e-6 if is_spiral else _SAME_LAYER_MM):
        return
    # A purge line above the first layer is not a layer of its own.
    state.layer += state.layer != 1 or rise_mm > 0.0
    state.layer_z_mm = end_z_mm
    if not is_spiral and _SAME_LAYER_MM < rise_mm < 1.0:
        state.layer_height_mm = rise_mm


@inlined
def note_layer(state: Any) -> None:
    """A slicer's comment says that a layer begins. Some say it twice."""
    state.layer = state.layer + state.layer_started if state.layers_noted else 1
    state.layers_noted = True
    state.layer_started = False


@inlined
def is_full(state: Any, cursor: Any) -> bool:
    return cursor.count >= cursor.capacity or state.nominal_s >= cursor.until_s


@inlined
def append_move(
    state: Any, cursor: Any, moves: Any, end: Point, extrude_mm: float, speed_mm_s: float, flags: int
) -> Any:
    """A row from the nozzle to `end`, with the settings in force."""
    move = moves[cursor.count]
    cursor.count += 1
    move.line = cursor.line
    move.script = cursor.script
    move.script_line = cursor.script_line
    move.layer = state.layer
    move.flags = flags
    for axis in range(4):
        move.start_mm[axis] = state.nozzle_mm[axis]
        state.nozzle_mm[axis] = end[axis] if axis < E else state.nozzle_mm[E] + extrude_mm
        move.end_mm[axis] = state.nozzle_mm[axis]
    move.speed_mm_s = speed_mm_s
    move.accel_mm_s2 = state.accel_mm_s2
    move.corner_speed_mm_s = state.corner_speed_mm_s
    move.cruise_ratio = state.cruise_ratio
    move.advance_s = state.advance_s
    move.dwell_s = 0.0
    return move


@inlined
def _make_move(
    state: Any, cursor: Any, moves: Any, target: Point, extrude_mm: float, speed_mm_s: float, flags: int
) -> bool:
    """False, with nothing changed, if the chunk has no room for it."""
    end = skewed(state, target)
    nozzle = state.nozzle_mm
    flat_mm2 = (end[X] - nozzle[X]) ** 2 + (end[Y] - nozzle[Y]) ** 2
    length_mm = math.sqrt(flat_mm2 + (end[Z] - nozzle[Z]) ** 2)
    needs_row = length_mm >= STILL_MM or abs(extrude_mm) >= STILL_MM or flags & UNHOMED != 0
    if needs_row and is_full(state, cursor):
        return False
    if flat_mm2 < STILL_MM**2:
        end = nozzle[X], nozzle[Y], nozzle[Z] if length_mm < STILL_MM else end[Z]
    elif extrude_mm > 0.0 and cursor.script == 0:
        _count_layer(state, nozzle[Z], end[Z])
    if length_mm < STILL_MM:
        length_mm = abs(extrude_mm)
    else:
        speed_mm_s = min(speed_mm_s, state.max_velocity_mm_s)
    if extrude_mm != 0.0 and not state.hot_from_s <= state.nominal_s <= state.hot_until_s:
        flags |= COLD
    if needs_row:
        append_move(state, cursor, moves, end, extrude_mm, speed_mm_s, flags)
        state.nominal_s += length_mm / speed_mm_s
    return True


@inlined
def go_to(
    state: Any, cursor: Any, moves: Any, target: Point, extrude_mm: float, speed_mm_s: float, flags: int
) -> bool:
    """Move in a straight line, with at most one row. False if it must be asked for again, in a new chunk."""
    flags |= START_PLACED * state.placed
    start = state.position_mm[X], state.position_mm[Y], state.position_mm[Z]
    extrude_mm *= state.left_share
    if not state.excluding or cursor.script != 0:
        # After an excluded object, only a travel may set out from where the nozzle really is.
        stays = state.displaced and target[X] == start[X] and target[Y] == start[Y]
        rejoins = state.displaced and extrude_mm > 0.0 and not stays
        end = start if rejoins else _unskewed_nozzle(state, target[Z]) if stays else target
        if not _make_move(state, cursor, moves, end, 0.0 if rejoins else extrude_mm, speed_mm_s, flags):
            return False
        state.displaced = stays
        if rejoins:
            state.left_share = 1.0
            return False
    else:
        state.displaced = True
    for axis in range(3):
        state.position_mm[axis] = target[axis]
    state.left_share = 1.0
    state.retracted_mm = max(state.retracted_mm - extrude_mm, 0.0)
    state.placed = flags & END_PLACED != 0
    return True


@inlined
def _unskewed_nozzle(state: Any, z_mm: float) -> Point:
    y_mm = state.nozzle_mm[Y] + z_mm * state.skew_yz
    return state.nozzle_mm[X] - skewed(state, (0.0, y_mm, z_mm))[X], y_mm, z_mm
