"""One motor's segments to `queue_step` runs."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcode_host.motion.crossings import STROKE, cancel_jitter, cross_segment
from gcode_host.motion.fitting import fit_run
from gcode_host.motion.segments import Floats, Segments
from kinematics.jit import inlined, kernel

STEP_TOLERANCE_S = 25e-6
_JITTER_S = 0.75e-3

RUN = np.dtype([("base_ticks", "i8"), ("interval", "i8"), ("count", "i4"), ("add", "i2"), ("turn", "i2")])
# `turn` is the run's direction, 1 or -1, if that differs from the run before; otherwise 0.

MOTOR = np.dtype(
    [
        ("steps_per_mm", "f8"),
        ("zero_mm", "f8"),  # where the position is 0 steps
        ("position", "i8"),
        ("base_ticks", "i8"),  # the time of the last step
        ("direction", "i8"),  # 0 until the board has been told one
        # A step just before a window's edge waits for the next window, whose first step may cancel it.
        ("held_direction", "i8"),  # 0 if none waits
        ("held_ticks", "f8"),
    ]
)


@inlined
def _fit_stroke(
    motor: Any, times: Any, stroke: Any, zero_ticks: int, tolerance: float, runs: Any, count: int
) -> int:
    first, base_ticks = stroke.first, motor.base_ticks
    while first < stroke.after:
        interval, steps, add = fit_run(times, first, stroke.after, float(base_ticks - zero_ticks), tolerance)
        run = runs[np.uintp(count)]
        run.base_ticks, run.interval, run.count, run.add = base_ticks, interval, steps, add
        run.turn = stroke.direction if stroke.direction != motor.direction else 0
        motor.direction = stroke.direction
        base_ticks += steps * interval + add * (steps * (steps - 1) // 2)
        first, count = first + steps, count + 1
    motor.base_ticks = base_ticks
    return count


@inlined
def _points(motor: Any, positions_mm: Any, segment: int) -> tuple[float, float, float]:
    column = np.uintp(2 * segment)
    return (
        (positions_mm[column] - motor.zero_mm) * motor.steps_per_mm,
        (positions_mm[column + np.uintp(1)] - motor.zero_mm) * motor.steps_per_mm,
        (positions_mm[column + np.uintp(2)] - motor.zero_mm) * motor.steps_per_mm,
    )


@inlined
def _take_held_step(motor: Any, times: Any, strokes: Any, zero_ticks: int) -> int:
    """Begin a window with the step that the one before held back. Returns how many steps that is."""
    if not motor.held_direction:
        return 0
    times[0] = motor.held_ticks - zero_ticks
    strokes[0].first = 0
    strokes[0].after = 1
    strokes[0].direction = motor.held_direction
    motor.held_direction = 0
    return 1


@inlined
def _hold_last_step(motor: Any, times: Any, stroke: Any, zero_ticks: int, from_ticks: float) -> None:
    if stroke.after > stroke.first and times[stroke.after - 1] + zero_ticks > from_ticks:
        stroke.after -= 1
        motor.held_ticks = times[stroke.after] + zero_ticks
        motor.held_direction = stroke.direction


@kernel
def _make_runs(
    motors: Any,
    knots_s: Any,
    positions_mm: Any,
    window_ends: Any,
    edges_ticks: Any,
    ends_run: bool,
    times: Any,
    strokes: Any,
    runs: Any,
) -> int:
    """The count of runs; -1 if `times` or `strokes` is too small, and -2 if `runs` is."""
    motor = motors[0]
    count = first = 0
    for window in range(len(window_ends)):
        after = window_ends[window]
        zero_ticks = math.floor(edges_ticks[window])
        ticks_per_s = (edges_ticks[window + 1] - edges_ticks[window]) / (knots_s[after] - knots_s[first])
        held = _take_held_step(motor, times, strokes, zero_ticks)
        progress = motor.position, held, held
        for segment in range(first, after):
            start_ticks = edges_ticks[window] - zero_ticks + (knots_s[segment] - knots_s[first]) * ticks_per_s
            span_ticks = start_ticks, (knots_s[segment + 1] - knots_s[segment]) * ticks_per_s
            progress = cross_segment(
                _points(motor, positions_mm, segment), span_ticks, progress, times, strokes
            )
            if progress[1] < 0:
                return -1
        motor.position, steps, stroke_count = progress
        if count + steps > len(runs):
            return -2
        jitter_ticks = _JITTER_S * ticks_per_s
        cancel_jitter(times, strokes, stroke_count, jitter_ticks)
        if stroke_count and not (ends_run and window == len(window_ends) - 1):
            last_stroke = strokes[stroke_count - 1]
            _hold_last_step(motor, times, last_stroke, zero_ticks, edges_ticks[window + 1] - jitter_ticks)
        for index in range(stroke_count):
            count = _fit_stroke(
                motor, times, strokes[index], zero_ticks, STEP_TOLERANCE_S * ticks_per_s, runs, count
            )
        first = after
    return count


class Motor:
    """A motor's position in whole steps, so that nothing drifts, and its last step's time."""

    def __init__(self, step_mm: float, zero_mm: float = 0.0) -> None:
        self._records = np.array([(1 / step_mm, zero_mm, 0, 0, 0, 0, 0.0)], MOTOR)
        self._times, self._strokes = np.empty(1 << 13), np.empty(1 << 8, STROKE)

    @property
    def position_steps(self) -> int:
        return int(self._records["position"][0])

    def restart(self, position_mm: float, base_ticks: int) -> None:
        """Take a new position, on a board that is told `reset_step_clock`."""
        motor = self._records[0]
        motor["position"] = math.floor((position_mm - motor["zero_mm"]) * motor["steps_per_mm"] + 0.5)
        motor["base_ticks"], motor["direction"] = base_ticks, 0
        motor["held_direction"] = 0

    def follow(self, segments: Segments, row: int, edges_ticks: Floats, ends_run: bool) -> NDArray[Any]:
        """The runs that follow one row of the segments. No run crosses a window's edge."""
        capacity = 4 * int(segments.window_ends.max(initial=0)) + len(self._times)
        before = self._records[0].item()
        while True:
            runs = np.empty(capacity, RUN)
            count = _make_runs(
                self._records,
                segments.knots_s,
                segments.positions_mm[row],
                segments.window_ends,
                edges_ticks,
                ends_run,
                self._times,
                self._strokes,
                runs,
            )
            if count >= 0:
                return runs[:count]
            self._records[0] = before
            capacity *= 4
            if count == -1:
                self._times, self._strokes = (
                    np.empty(4 * len(self._times)),
                    np.empty(4 * len(self._strokes), STROKE),
                )
