"""When each step falls: as a motor's parabola crosses the midpoint between two step positions.

A window's segments are first cut into legs, and then the legs are given their times. Two short loops are
quicker than one long one.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gcode_host.motion.lanes import COUNTING, LANES, larger, load, smaller, spread, sqrt, store
from kinematics.jit import inlined

# A part of a segment in which the motor steps, all in one direction. At time u, in units of the segment's
# duration, it has come 2·half_speed·u + bend·u² steps.
LEG = np.dtype(
    [
        ("steps", "i8"),  # negative backwards
        ("first_distance", "f4"),  # to its first step
        ("half_speed", "f4"),
        ("bend", "f4"),
        ("start_ticks", "f4"),
        ("unit_ticks", "f4"),
    ],
    align=True,
)

# Consecutive steps in one direction: a range of the window's step times.
STROKE = np.dtype([("first", "i8"), ("after", "i8"), ("direction", "i8")])

_TINY = 1e-30


class Progress(NamedTuple):
    position: float  # in whole steps
    leg_count: int


@inlined
def _note_leg(
    curve: tuple[float, float, float],
    end: float,
    span_ticks: tuple[float, float],
    progress: Progress,
    legs: Any,
) -> Progress:
    """A leg with no step is written too, and then overwritten: that is quicker than asking."""
    start, slope, bend = curve
    target = np.floor(end + 0.5)
    steps = target - progress.position
    direction = math.copysign(1.0, steps)
    leg = legs[np.uintp(progress.leg_count)]
    leg.steps = steps
    leg.first_distance = (progress.position - start) * direction + 0.5
    leg.half_speed = abs(slope) / 2
    leg.bend = bend * direction
    leg.start_ticks, leg.unit_ticks = span_ticks
    return Progress(target, progress.leg_count + (leg.steps != 0))


@inlined
def cut_segment(
    points: tuple[float, float, float], span_ticks: tuple[float, float], progress: Progress, legs: Any
) -> Progress:
    """Append up to two legs. `points` are in steps, at the segment's start, middle and end."""
    start, middle, end = points
    start_ticks, unit_ticks = span_ticks
    bend = 2 * ((start - middle) + (end - middle))
    slope = end - start - bend
    if abs(end - start) < abs(bend):
        turn = -slope / (2 * bend)
        summit = start + slope * turn / 2
        progress = _note_leg((start, slope, bend), summit, span_ticks, progress, legs)
        start, slope = summit, 0.0
        start_ticks += turn * unit_ticks
    return _note_leg((start, slope, bend), end, (start_ticks, unit_ticks), progress, legs)


@inlined
def _time_steps(leg: Any, times: Any, first: int, after: int) -> None:
    """Whole vectors are written. Later steps overwrite the surplus."""
    half_speed, bend = spread(leg.half_speed), spread(leg.bend)
    start_ticks, unit_ticks = spread(leg.start_ticks), spread(leg.unit_ticks)
    ahead = load(COUNTING, 0) + leg.first_distance
    while first < after:
        distance = larger(ahead, 0)
        # This form of the root holds on a straight line too.
        mean_speed = half_speed + sqrt(larger(half_speed * half_speed + bend * distance, _TINY))
        store(times, first, start_ticks + unit_ticks * smaller(distance / mean_speed, 1))
        ahead = ahead + LANES
        first += LANES


@inlined
def time_legs(legs: Any, leg_count: int, room: int, times: Any, strokes: Any) -> int:
    """Write the steps' times, and their strokes. Returns the count of strokes, or -1 for want of room."""
    count = stroke_count = heading = 0
    for index in range(leg_count):
        leg = legs[index]
        after = count + abs(leg.steps)
        if after > room:
            return -1
        _time_steps(leg, times, count, after)
        direction = 1 if leg.steps > 0 else -1
        strokes[np.uintp(stroke_count)].first = count
        stroke_count += direction != heading
        stroke = strokes[np.uintp(stroke_count - 1)]
        stroke.after, stroke.direction = after, direction
        count, heading = after, direction
    return stroke_count


@inlined
def cancel_jitter(times: Any, strokes: Any, stroke_count: int, least_ticks: float) -> None:
    """Drop a step and its reversal when they are very close: some drivers miscount such a pair."""
    for index in range(1, stroke_count):
        earlier, later = strokes[index - 1], strokes[index]
        if earlier.after > earlier.first and times[later.first] - times[earlier.after - 1] < least_ticks:
            earlier.after -= 1
            later.first += 1
