"""Motors' segments to `queue_step` runs."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcode_host.motion.crossings import LEG, STROKE, Progress, cancel_jitter, cut_segment, time_legs
from gcode_host.motion.fitting import (
    CLOSING,
    FIT,
    OPENING,
    SPARE_TIMES,
    VERIFYING,
    WIDENING,
    close_run,
    new_fits,
    open_run,
    verify_run,
    widen_run,
)
from gcode_host.motion.segments import Floats, Segments
from kinematics.jit import inlined, kernel

MAX_MOTORS = 4
STEP_TOLERANCE_S = 25e-6
_ROUNDING_S = 0.1e-6  # what float32 can lose of a time within a window
_JITTER_S = 0.75e-3

RUN = np.dtype([("base_ticks", "i8"), ("interval", "i8"), ("count", "i4"), ("add", "i2"), ("turn", "i2")])
# `turn` is the run's direction, 1 or -1, if that differs from the run before; otherwise 0.

MOTOR = np.dtype(
    [
        ("steps_per_mm", "f8"),
        ("zero_mm", "f8"),  # where the position is 0 steps
        ("position", "f8"),  # in whole steps
        ("base_ticks", "i8"),  # the time of the last step
        ("direction", "i8"),  # 0 until the board has been told one
        # A step just before a window's edge waits for the next window, whose first step may cancel it.
        ("held_direction", "i8"),  # 0 if none waits
        ("held_ticks", "f8"),
        # How far it has come through a stretch.
        ("window", "i8"),  # the next to be crossed
        ("zero_ticks", "i8"),  # the start of the one that is being fitted
        ("stroke", "i8"),  # the next to be fitted
        ("stroke_count", "i8"),
        ("turn", "i8"),  # of the next run
        ("run_count", "i8"),
    ]
)

# The stages in which a motor's fit stops.
_DONE, _WINDOW_TOO_FULL, _TOO_MANY_RUNS = range(CLOSING + 1, CLOSING + 4)


class Runs(NamedTuple):
    rows: Annotated[Any, RUN, 2]  # one for each motor, each with a spare place after its last run
    counts: NDArray[np.int64]


class Track(NamedTuple):
    """One motor's row of `Segments`."""

    knots_s: Floats
    positions_mm: Floats
    window_ends: NDArray[np.int64]

    @classmethod
    def of(cls, segments: Segments, row: int) -> "Track":
        return cls(segments.knots_s, segments.positions_mm[row], segments.window_ends)


class _Windows(NamedTuple):
    edges_ticks: Floats
    ends_run: bool


class _Scratch(NamedTuple):
    """Room for one window. `times` and `strokes` have a row for each motor."""

    legs: Annotated[Any, LEG]
    times: Annotated[NDArray[np.float32], 2]
    strokes: Annotated[Any, STROKE, 2]


@inlined
def _take_held_step(motor: Any, legs: Any) -> Progress:
    """Begin a window with the step that the one before held back, if any, as a leg of no duration."""
    leg = legs[0]
    leg.steps = motor.held_direction
    leg.first_distance = leg.half_speed = leg.bend = leg.unit_ticks = 0.0
    leg.start_ticks = motor.held_ticks - motor.zero_ticks
    motor.held_direction = 0
    return Progress(motor.position, abs(leg.steps))


@inlined
def _hold_last_step(motor: Any, times: Any, stroke: Any, from_ticks: float) -> None:
    if stroke.after > stroke.first and times[stroke.after - 1] + motor.zero_ticks > from_ticks:
        stroke.after -= 1
        motor.held_ticks = times[stroke.after] + motor.zero_ticks
        motor.held_direction = stroke.direction


@inlined
def _cut_window(
    motor: Any, track: Track, segments: range, start_ticks: float, ticks_per_s: float, legs: Any
) -> int:
    """Returns the count of legs."""
    knots_s, positions_mm, _ = track
    zero_mm, steps_per_mm = motor.zero_mm, motor.steps_per_mm
    first_ticks, first_s = start_ticks, knots_s[segments.start]
    start = (positions_mm[2 * segments.start] - zero_mm) * steps_per_mm
    progress = _take_held_step(motor, legs)
    for segment in segments:
        middle = (positions_mm[np.uintp(2 * segment + 1)] - zero_mm) * steps_per_mm
        end = (positions_mm[np.uintp(2 * segment + 2)] - zero_mm) * steps_per_mm
        end_ticks = first_ticks + (knots_s[np.uintp(segment + 1)] - first_s) * ticks_per_s
        progress = cut_segment((start, middle, end), (start_ticks, end_ticks - start_ticks), progress, legs)
        start_ticks, start = end_ticks, end
    motor.position = progress.position
    return progress.leg_count


@inlined
def _cross_window(motor: Any, fit: Any, track: Track, windows: _Windows, scratch: _Scratch) -> bool:
    """Find the times and strokes of the motor's next window. False if there is no room for them."""
    legs, times, strokes = scratch
    window = motor.window
    first, after = track.window_ends[window - 1] if window else 0, track.window_ends[window]
    if 2 * (after - first) + 1 >= len(legs):
        return False
    start_ticks, end_ticks = windows.edges_ticks[window], windows.edges_ticks[window + 1]
    ticks_per_s = (end_ticks - start_ticks) / (track.knots_s[after] - track.knots_s[first])
    motor.zero_ticks = math.floor(start_ticks)
    leg_count = _cut_window(
        motor, track, range(first, after), start_ticks - motor.zero_ticks, ticks_per_s, legs
    )
    stroke_count = time_legs(legs, leg_count, len(times) - SPARE_TIMES, times, strokes)
    cancel_jitter(times, strokes, stroke_count, _JITTER_S * ticks_per_s)
    if stroke_count > 0 and not (windows.ends_run and window + 1 == len(track.window_ends)):
        _hold_last_step(motor, times, strokes[stroke_count - 1], end_ticks - _JITTER_S * ticks_per_s)
    motor.window += 1
    motor.stroke, motor.stroke_count = 0, stroke_count
    fit.base_ticks = motor.base_ticks - motor.zero_ticks
    fit.most_error = STEP_TOLERANCE_S * ticks_per_s
    fit.rounding = _ROUNDING_S * ticks_per_s
    return stroke_count >= 0


@inlined
def _next_stroke(
    motor: Any, fit: Any, track: Track, windows: _Windows, scratch: _Scratch, capacity: int
) -> int:
    """Go on to the next stroke that has steps. Returns the fit's stage."""
    direction = 0
    while fit.first == fit.after:
        if motor.stroke < motor.stroke_count:
            stroke = scratch.strokes[np.uintp(motor.stroke)]
            fit.first, fit.after, direction = stroke.first, stroke.after, stroke.direction
            motor.stroke += 1
        elif motor.window == len(track.window_ends):
            return _DONE
        elif not _cross_window(motor, fit, track, windows, scratch):
            return _WINDOW_TOO_FULL
    motor.turn = direction if direction != motor.direction else 0
    motor.direction = direction
    return OPENING if motor.run_count + fit.after - fit.first < capacity else _TOO_MANY_RUNS


@inlined
def _note_run(motor: Any, fit: Any, times: Any, run: Any) -> None:
    run.base_ticks, run.turn = motor.base_ticks, motor.turn
    run.interval, run.count, run.add = close_run(fit, times)
    motor.base_ticks = motor.zero_ticks + fit.base_ticks
    motor.turn = 0
    motor.run_count += 1


@kernel
def _make_runs(
    motors: Annotated[Any, MOTOR],
    fits: Annotated[Any, FIT],
    tracks: tuple[Track, Track, Track, Track],
    windows: _Windows,
    scratch: _Scratch,
    runs: Annotated[Any, RUN, 2],
) -> None:
    """The motors go through each stage of a run together.

    A stage is one long chain of arithmetic, and the next hangs on its result. While one motor's is worked
    out, the processor gets on with another's.
    """
    legs, times, strokes = scratch
    busy = len(motors)
    while busy:
        for index in range(len(motors)):
            fit = fits[index]
            if fit.stage == OPENING and fit.first == fit.after:
                own = _Scratch(legs, times[index], strokes[index])
                fit.stage = _next_stroke(motors[index], fit, tracks[index], windows, own, runs.shape[1])
                busy -= fit.stage != OPENING
            if fit.stage == OPENING:
                open_run(fit, times[index])
        for index in range(len(motors)):
            if fits[index].stage == WIDENING:
                widen_run(fits[index], times[index])
        for index in range(len(motors)):
            if fits[index].stage == VERIFYING:
                verify_run(fits[index], times[index])
        for index in range(len(motors)):
            if fits[index].stage == CLOSING:
                motor = motors[index]
                _note_run(motor, fits[index], times[index], runs[index, np.uintp(motor.run_count)])


class Motors:
    """A board's motors, each with its position in whole steps, so that nothing drifts."""

    def __init__(self, steps_mm: Sequence[float], zeros_mm: Sequence[float]) -> None:
        self._records = np.zeros(len(steps_mm), MOTOR)
        self._records["steps_per_mm"] = np.reciprocal(steps_mm)
        self._records["zero_mm"] = zeros_mm
        self._fits = new_fits(len(steps_mm))
        self._run_capacity = 1 << 12  # for each motor
        self._make_room(1 << 13)

    def restart(self, positions_mm: Sequence[float], base_ticks: int) -> None:
        """Take new positions, on a board that is told `reset_step_clock`."""
        motors = self._records
        motors["position"] = np.floor((positions_mm - motors["zero_mm"]) * motors["steps_per_mm"] + 0.5)
        motors["base_ticks"] = base_ticks
        motors["direction"] = motors["held_direction"] = 0

    def follow(self, tracks: Sequence[Track], edges_ticks: Floats, ends_run: bool) -> Runs:
        """No run crosses a window's edge."""
        padded: Any = (*tracks, *[tracks[0]] * (MAX_MOTORS - len(tracks)))
        windows = _Windows(edges_ticks, ends_run)
        while True:
            motors, fits = self._records.copy(), self._fits
            motors["window"] = motors["stroke_count"] = motors["run_count"] = 0
            fits["stage"] = OPENING
            fits["first"] = fits["after"] = 0
            runs = np.empty((len(tracks), self._run_capacity), RUN)
            _make_runs(motors, fits, padded, windows, self._scratch, runs)
            stages = fits["stage"].tolist()
            if max(stages) == _DONE:
                self._records = motors
                return Runs(runs, motors["run_count"].copy())
            if _TOO_MANY_RUNS in stages:
                self._run_capacity *= 2
            if _WINDOW_TOO_FULL in stages:
                self._make_room(4 * len(self._scratch.legs))

    def _make_room(self, steps: int) -> None:
        shape = len(self._records), steps
        self._scratch = _Scratch(np.empty(steps, LEG), np.zeros(shape, np.float32), np.empty(shape, STROKE))
