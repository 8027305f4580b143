"""The extruder's segments, with pressure advance.

The filament leads its planned position by the advance time times its speed. That is then averaged
over the smoothing window, with a weight that falls in a straight line from the middle to the ends.
The average's acceleration needs only the path at the window's middle and ends, so it is found in full
now and then, and carried on from there.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gcode_host.motion.moves import E
from gcode_host.motion.pieces import Pieces, piece_at, position_mm, speed_mm_s
from gcode_host.motion.segments import PARABOLA_ERROR, Floats, Segments, empty_segments, parts_needed
from kinematics.jit import inlined, kernel

_ERROR_STEPS = 0.01
_GAUSS_OFFSET = 0.5 / math.sqrt(3)
# Rounding builds up with the time that the average is carried, in halves of the smoothing window.
_MOST_CARRIED_HALVES = 16


class _Filament(NamedTuple):
    """The smoothed position and its derivatives. The last is constant until a piece ends."""

    position_mm: float
    speed_mm_s: float
    accel_mm_s2: float
    jerk_mm_s3: float
    snap_mm_s4: float


@inlined
def _advanced_mm(piece: Any, time_s: float) -> float:
    return position_mm(piece, E, time_s) + piece.advance_s * speed_mm_s(piece, E, time_s)


@inlined
def _advanced_mm_s(piece: Any, time_s: float) -> float:
    return speed_mm_s(piece, E, time_s) + piece.advance_s * piece.accel_mm_s2[E]


@inlined
def _half_window(
    pieces: Any, index: int, time_s: float, first_s: float, half_s: float, about_mm: float
) -> tuple[float, float]:
    """The weighted and plain integrals over offsets `first_s` to `first_s + half_s`, from piece `index` on.

    On one piece the integrand is at most a cubic, for which two Gauss points are exact.
    """
    weighted = plain = 0.0
    from_s, last_s = first_s, first_s + half_s
    while from_s < last_s:
        to_s = max(min(pieces[index + 1].start_s - time_s, last_s), from_s)
        span_s = to_s - from_s
        for side in (-_GAUSS_OFFSET, _GAUSS_OFFSET):
            at_s = from_s + (0.5 + side) * span_s
            area = span_s / 2 * (_advanced_mm(pieces[index], time_s + at_s) - about_mm)
            weighted += area * (half_s - abs(at_s))
            plain += area
        from_s, index = to_s, index + 1
    return weighted, plain


@inlined
def _average(pieces: Any, behind: int, now: int, time_s: float, half_s: float) -> tuple[float, float]:
    """The smoothed position and speed, found in full."""
    piece = pieces[np.uintp(now)]
    planned_mm = position_mm(piece, E, time_s)
    if half_s == 0.0:
        return planned_mm, speed_mm_s(piece, E, time_s)
    weighted_before, before = _half_window(pieces, behind, time_s, -half_s, half_s, planned_mm)
    weighted_after, after = _half_window(pieces, now, time_s, 0.0, half_s, planned_mm)
    return planned_mm + (weighted_before + weighted_after) / half_s**2, (after - before) / half_s**2


@inlined
def _bends(
    pieces: Any, playing: tuple[int, int, int], time_s: float, half_s: float
) -> tuple[float, float, float]:
    """The smoothed acceleration and its two derivatives: second differences across the window."""
    behind, now, ahead = (
        pieces[np.uintp(playing[0])],
        pieces[np.uintp(playing[1])],
        pieces[np.uintp(playing[2])],
    )
    if playing[0] == playing[2]:
        return now.accel_mm_s2[E], 0.0, 0.0
    outer_mm = _advanced_mm(behind, time_s - half_s) + _advanced_mm(ahead, time_s + half_s)
    outer_mm_s = _advanced_mm_s(behind, time_s - half_s) + _advanced_mm_s(ahead, time_s + half_s)
    outer_mm_s2 = behind.accel_mm_s2[E] + ahead.accel_mm_s2[E]
    per_s2 = 1 / half_s**2
    return (
        (outer_mm - 2 * _advanced_mm(now, time_s)) * per_s2,
        (outer_mm_s - 2 * _advanced_mm_s(now, time_s)) * per_s2,
        (outer_mm_s2 - 2 * now.accel_mm_s2[E]) * per_s2,
    )


@inlined
def _carried(filament: _Filament, elapsed_s: float) -> tuple[float, float]:
    """The position and speed after this long."""
    position, speed, accel, jerk, snap = filament
    return (
        position
        + elapsed_s
        * (speed + elapsed_s * (accel / 2 + elapsed_s * (jerk * (1 / 6) + elapsed_s * snap * (1 / 24)))),
        speed + elapsed_s * (accel + elapsed_s * (jerk / 2 + elapsed_s * snap * (1 / 6))),
    )


@inlined
def _append(filament: _Filament, start_s: float, end_s: float, error_mm: float, out: Any, count: int) -> int:
    """Append segments for a span in which no piece ends. Returns their new count, or -1 if `out` is full."""
    knots_s, positions_mm, _ = out
    span_s = end_s - start_s
    jerk_mm_s3 = max(abs(filament.jerk_mm_s3), abs(filament.jerk_mm_s3 + filament.snap_mm_s4 * span_s))
    parts = parts_needed(PARABOLA_ERROR * jerk_mm_s3 * span_s**3, error_mm)
    if count + parts >= len(knots_s):
        return -1
    part_s = span_s / parts
    for part in range(parts):
        count += 1
        positions_mm[0, np.uintp(2 * count - 1)] = _carried(filament, (part + 0.5) * part_s)[0]
        positions_mm[0, np.uintp(2 * count)] = _carried(filament, (part + 1) * part_s)[0]
        knots_s[np.uintp(count)] = start_s + (part + 1) * part_s
    knots_s[np.uintp(count)] = end_s
    return count


@kernel
def _trace_extruder(pieces: Pieces, half_s: float, error_mm: float, edges_s: Floats, out: Segments) -> bool:
    """False if `out` is too small."""
    knots_s, positions_mm, window_ends = out
    time_s = knots_s[0] = edges_s[0]
    behind = now = ahead = count = 0
    for window in range(len(edges_s)):
        # An edge is always found from what follows it, so that not even rounding depends on the batch.
        behind, now = piece_at(pieces, behind, time_s, half_s), piece_at(pieces, now, time_s, 0.0)
        averaged_s, motion = time_s, _average(pieces, behind, now, time_s, half_s)
        positions_mm[0, 2 * count] = motion[0]
        if window == len(window_ends):
            break
        edge_s = edges_s[window + 1]
        while time_s < edge_s:
            behind, now = piece_at(pieces, behind, time_s, half_s), piece_at(pieces, now, time_s, 0.0)
            ahead = piece_at(pieces, ahead, time_s, -half_s)
            end_s = min(edge_s, pieces[np.uintp(now + 1)].start_s)
            end_s = min(
                end_s,
                pieces[np.uintp(behind + 1)].start_s + half_s,
                pieces[np.uintp(ahead + 1)].start_s - half_s,
            )
            if end_s - averaged_s > _MOST_CARRIED_HALVES * half_s:
                averaged_s, motion = time_s, _average(pieces, behind, now, time_s, half_s)
            accel, jerk, snap = _bends(pieces, (behind, now, ahead), time_s, half_s)
            filament = _Filament(motion[0], motion[1], accel, jerk, snap)
            count = _append(filament, time_s, end_s, error_mm, out, count)
            if count < 0:
                return False
            time_s, motion = end_s, _carried(filament, end_s - time_s)
        window_ends[window] = count
    return True


def trace_extruder(pieces: Any, smooth_s: float, step_mm: float, edges_s: Floats) -> Segments:
    capacity = (8 if smooth_s else 1) * len(pieces) + len(edges_s)
    while True:
        segments = empty_segments(1, capacity, len(edges_s) - 1)
        if _trace_extruder(pieces, smooth_s / 2, _ERROR_STEPS * step_mm, edges_s, segments):
            return segments
        capacity *= 4
