"""Cuts the corrected path into segments of time, and takes each one's points through the IK.

Within a segment, a motor follows the parabola through its positions at the start, middle and end.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcode_host.motion.corrections import IMPULSE, Corrections
from gcode_host.motion.mesh import Mesh, correction_mm
from gcode_host.motion.moves import X, Y, Z
from gcode_host.motion.pieces import Pieces, piece_at, position_mm, speed_mm_s
from kinematics.jit import inlined, kernel
from kinematics.towers import ALLOWED, Towers, carriage_height_mm, is_allowed, judge

Floats = NDArray[np.float64]
Point = tuple[float, float, float]

# Far finer than the 2 µm that the nozzle needs: on a slow carriage a larger ripple would shift
# steps by more than their tolerance, and cost bytes.
CARRIAGE_ERROR_MM = 1e-4
# A parabola through three even points errs by this times the third derivative times the duration cubed.
PARABOLA_ERROR = math.sqrt(3) / 216
_MESH_ERROR_MM = 1.5e-3
_SHORTEST_MESH_SEGMENT_MM = 0.25
_MOST_PARTS = 4096

# How far one delayed copy of the planned path has come.
_COPY = np.dtype([("piece", "i8"), ("until_s", "f8")])
BREACH = np.dtype([("verdict", "i8"), ("tower", "i8"), ("excess_mm", "f8"), ("time_s", "f8")])


class Segments(NamedTuple):
    """Segments that fill a run of windows, for one or more motors."""

    knots_s: Floats  # one more than there are segments
    # A row for each motor: at the first knot, then at each segment's middle and end.
    positions_mm: Annotated[Floats, 2]
    window_ends: NDArray[np.int64]  # the count of segments up to each window's end


class _Stretch(NamedTuple):
    """A span of time in which the shaped path is one parabola."""

    start_s: float
    end_s: float
    position_mm: Point
    speed_mm_s: Point
    accel_mm_s2: Point


@inlined
def _plus(total: Point, weights: Point, point: Point) -> Point:
    return (
        total[X] + weights[X] * point[X],
        total[Y] + weights[Y] * point[Y],
        total[Z] + weights[Z] * point[Z],
    )


@inlined
def _with_piece(stretch: _Stretch, piece: Any, impulse: Any, sign: float) -> _Stretch:
    """Add a delayed copy of the piece to the stretch, or with a `sign` of -1 take it away."""
    start_s, end_s, position, speed, accel = stretch
    at_s = start_s - impulse.delay_s
    weights = sign * impulse.weight[X], sign * impulse.weight[Y], sign * impulse.weight[Z]
    own_position = position_mm(piece, X, at_s), position_mm(piece, Y, at_s), position_mm(piece, Z, at_s)
    own_speed = speed_mm_s(piece, X, at_s), speed_mm_s(piece, Y, at_s), speed_mm_s(piece, Z, at_s)
    own_accel = piece.accel_mm_s2[X], piece.accel_mm_s2[Y], piece.accel_mm_s2[Z]
    return _Stretch(
        start_s,
        end_s,
        _plus(position, weights, own_position),
        _plus(speed, weights, own_speed),
        _plus(accel, weights, own_accel),
    )


@inlined
def _first_stretch(pieces: Any, impulses: Any, copies: Any, start_s: float) -> _Stretch:
    """The sum of all the copies, at one instant."""
    rest = 0.0, 0.0, 0.0
    stretch = _Stretch(start_s, start_s, rest, rest, rest)
    for index in range(len(impulses)):
        copy, delay_s = copies[index], impulses[index].delay_s
        copy.piece = piece_at(pieces, copy.piece, start_s, delay_s)
        copy.until_s = pieces[copy.piece + 1].start_s + delay_s
        stretch = _with_piece(stretch, pieces[copy.piece], impulses[index], 1.0)
    return stretch


@inlined
def _next_change(copies: Any) -> tuple[int, float]:
    """The copy whose piece ends first, and when."""
    first, first_s = 0, copies[0].until_s
    for index in range(1, len(copies)):
        first = index if copies[index].until_s < first_s else first
        first_s = min(first_s, copies[index].until_s)
    return first, first_s


@inlined
def _next_stretch(
    pieces: Any, impulses: Any, copies: Any, last: _Stretch, ending: int, edge_s: float
) -> tuple[_Stretch, int]:
    """Only the copy whose piece has ended changes. Also returns the copy that ends the new stretch."""
    time_s = last.end_s
    position = (
        _coordinate_mm(last, X, time_s),
        _coordinate_mm(last, Y, time_s),
        _coordinate_mm(last, Z, time_s),
    )
    elapsed_s = time_s - last.start_s
    speed = _plus(last.speed_mm_s, (elapsed_s, elapsed_s, elapsed_s), last.accel_mm_s2)
    stretch = _Stretch(time_s, time_s, position, speed, last.accel_mm_s2)
    copy, impulse = copies[np.uintp(ending)], impulses[np.uintp(ending)]
    if copy.until_s <= time_s:
        stretch = _with_piece(stretch, pieces[np.uintp(copy.piece)], impulse, -1.0)
        copy.piece += 1
        stretch = _with_piece(stretch, pieces[np.uintp(copy.piece)], impulse, 1.0)
        copy.until_s = pieces[np.uintp(copy.piece + 1)].start_s + impulse.delay_s
    ending, end_s = _next_change(copies)
    end_s = max(min(end_s, edge_s), time_s)
    return _Stretch(time_s, end_s, stretch.position_mm, stretch.speed_mm_s, stretch.accel_mm_s2), ending


@inlined
def _coordinate_mm(stretch: _Stretch, axis: int, time_s: float) -> float:
    elapsed_s = time_s - stretch.start_s
    return (
        stretch.position_mm[axis]
        + (stretch.speed_mm_s[axis] + stretch.accel_mm_s2[axis] * elapsed_s / 2) * elapsed_s
    )


@inlined
def _solve_point(
    stretch: _Stretch,
    time_s: float,
    towers: Any,
    mesh: Mesh,
    guard_mm: float,
    heights_mm: Any,
    column: int,
    breach: Any,
) -> float:
    """Write the three heights, and keep the worst breach of a limit. Returns the least rise of a rod."""
    x_mm, y_mm = _coordinate_mm(stretch, X, time_s), _coordinate_mm(stretch, Y, time_s)
    z_mm = _coordinate_mm(stretch, Z, time_s)
    if mesh.largest_correction_mm > 0.0:
        z_mm += correction_mm(mesh, x_mm, y_mm, z_mm)
    lowest_mm = math.inf
    for index in range(3):
        height_mm = carriage_height_mm(towers[index], x_mm, y_mm, z_mm)
        heights_mm[index, np.uintp(column)] = height_mm
        lowest_mm = min(lowest_mm, height_mm)
        if not is_allowed(towers[index], height_mm - guard_mm):
            verdict, excess_mm = judge(towers[index], x_mm, y_mm, height_mm)
            if breach.verdict == ALLOWED or excess_mm > breach.excess_mm:
                breach.verdict, breach.tower, breach.excess_mm, breach.time_s = (
                    verdict,
                    index,
                    excess_mm,
                    time_s,
                )
    return lowest_mm - z_mm


@inlined
def _top_speed_mm_s(stretch: _Stretch, axis: int) -> float:
    start_mm_s = stretch.speed_mm_s[axis]
    return max(
        abs(start_mm_s), abs(start_mm_s + stretch.accel_mm_s2[axis] * (stretch.end_s - stretch.start_s))
    )


@inlined
def parts_needed(error: float, tolerance: float) -> int:
    """Into how many equal parts to cut a span, given the error of one parabola over all of it."""
    parts = 1
    while error > tolerance * parts**3 and parts < _MOST_PARTS:
        parts += 1 + parts // 8
    return parts


@inlined
def _next_knot_s(stretch: _Stretch, time_s: float, rod_mm: float, rise_mm: float, mesh: Mesh) -> float:
    """From a bound on the third derivative of the height of the carriage whose rod is nearest level."""
    left_s = stretch.end_s - time_s
    flat2 = _top_speed_mm_s(stretch, X) ** 2 + _top_speed_mm_s(stretch, Y) ** 2
    accel_mm_s2 = abs(stretch.accel_mm_s2[X]) + abs(stretch.accel_mm_s2[Y])
    per_rise = 1.0 / rise_mm
    bend_per_mm = (rod_mm * per_rise) ** 2 * per_rise
    jerk_mm_s3 = 3 * bend_per_mm * math.sqrt(flat2) * (flat2 * rod_mm * per_rise**2 + accel_mm_s2)
    parts = parts_needed(PARABOLA_ERROR * jerk_mm_s3 * left_s**3, CARRIAGE_ERROR_MM)
    if mesh.largest_correction_mm > 0.0:
        parts = max(parts, _mesh_parts(stretch, flat2, left_s, mesh))
    return stretch.end_s if parts == 1 else time_s + left_s / parts


@inlined
def _mesh_parts(stretch: _Stretch, flat2: float, left_s: float, mesh: Mesh) -> int:
    """The correction has creases, between cells and at the ends of the fade."""
    z_mm_s = _top_speed_mm_s(stretch, Z)
    if (
        stretch.position_mm[Z] + mesh.offset_fade_mm - z_mm_s * (stretch.end_s - stretch.start_s)
        > mesh.fade_end_mm
    ):
        return 1
    fade_slope = 2 * mesh.largest_correction_mm / (mesh.fade_end_mm - mesh.fade_start_mm)
    change_mm = (mesh.steepest_slope * math.sqrt(flat2) + fade_slope * z_mm_s) * left_s
    most = math.sqrt(flat2 + z_mm_s**2) * left_s / _SHORTEST_MESH_SEGMENT_MM
    return int(min(change_mm / (8 * _MESH_ERROR_MM), most)) + 1


@kernel
def _trace_towers(
    pieces: Pieces,
    impulses: Annotated[Any, IMPULSE],
    copies: Annotated[Any, _COPY],
    mesh: Mesh,
    towers: Towers,
    guard_mm: float,
    edges_s: Floats,
    out: Segments,
    breaches: Annotated[Any, BREACH],
) -> bool:
    """False if `out` is too small."""
    knots_s, heights_mm, window_ends = out
    rod_mm = max(towers[0].rod_mm, towers[1].rod_mm, towers[2].rod_mm)
    time_s = knots_s[0] = edges_s[0]
    count = 0
    for window in range(len(edges_s)):
        # An edge is always solved from what follows it, so that not even rounding depends on the batch.
        stretch, ending = _first_stretch(pieces, impulses, copies, time_s), 0
        rise_mm = _solve_point(stretch, time_s, towers, mesh, guard_mm, heights_mm, 2 * count, breaches[0])
        if window == len(window_ends):
            break
        while time_s < edges_s[window + 1]:
            if count + 1 == len(knots_s):
                return False
            while time_s >= stretch.end_s:
                stretch, ending = _next_stretch(
                    pieces, impulses, copies, stretch, ending, edges_s[window + 1]
                )
            end_s = _next_knot_s(stretch, time_s, rod_mm, rise_mm, mesh)
            for half in range(1, 3):
                at_s = end_s if half == 2 else (time_s + end_s) / 2
                rise_mm = _solve_point(
                    stretch, at_s, towers, mesh, guard_mm, heights_mm, 2 * count + half, breaches[0]
                )
            count += 1
            time_s = knots_s[np.uintp(count)] = end_s
        window_ends[window] = count
    return True


def empty_segments(motors: int, capacity: int, windows: int) -> Segments:
    return Segments(np.empty(capacity + 1), np.empty((motors, 2 * capacity + 1)), np.empty(windows, np.int64))


def trace_towers(
    pieces: Any, corrections: Corrections, towers: Any, guard_mm: float, edges_s: Floats
) -> tuple[Segments, Any]:
    """The carriages' segments between window edges, and the worst `BREACH` of a limit among them."""
    impulses = corrections.impulses
    capacity = (3 + len(impulses)) * len(pieces) + 16 * len(edges_s)
    while True:
        segments = empty_segments(3, capacity, len(edges_s) - 1)
        copies, breaches = np.zeros(len(impulses), _COPY), np.zeros(1, BREACH)
        if _trace_towers(
            pieces, impulses, copies, corrections.mesh, towers, guard_mm, edges_s, segments, breaches
        ):
            return segments, breaches[0]
        capacity *= 4
