"""Fits step times to `queue_step` runs, in which step k falls at k·interval + k(k-1)/2·add.

Step k is within tolerance if the mean of the first k intervals, interval + add·(k - 1)/2, lies in a range.
`add` is proposed from the ranges of eight steps, spread ever wider. One pass over all the steps then finds
how far it holds and with which interval, so every step of a run is verified.
"""

import math
from typing import Any

import numpy as np

from gcode_host.motion.lanes import (
    COUNTING,
    LANES,
    Lanes,
    ceil,
    count_ordered,
    floor,
    lane,
    larger,
    load,
    rearranging,
    rint,
    running_max,
    running_min,
    smaller,
    spread,
    store,
    with_lane,
)
from kinematics.jit import inlined

MAX_COUNT = 2048
SPARE_TIMES = 2 * LANES  # how far past the last step `times` is read
_MAX_ADD = 32767.0
_STEPS_BEFORE = np.arange(MAX_COUNT + LANES, dtype=np.float32)
_RECIPROCALS = 1 / (_STEPS_BEFORE + 1)
# A step may be off by this share of the time between steps, so that steps stay in order.
_INTERVAL_SHARE = np.float32(0.2)

# What a run's fitting needs next.
OPENING, WIDENING, VERIFYING, CLOSING = range(4)

# A run that is being fitted to a stroke's step times. Times count from the start of the window.
FIT = np.dtype(
    [
        ("stage", "i8"),
        ("first", "i8"),  # the run's first step
        ("after", "i8"),  # the stroke's end
        ("base_ticks", "i8"),  # the time of the step before the run
        ("most", "i8"),  # steps that the run could have
        ("proposed", "i8"),  # steps for which `add` seems to hold
        ("count", "i8"),  # steps for which it has been verified
        ("most_error", "f4"),  # of any step
        ("rounding", "f4"),  # kept back from each tolerance
        ("base", "f4"),
        ("tolerance", "f4"),
        ("add", "f4"),
        ("lowest_add", "f4"),
        ("highest_add", "f4"),
        ("lowest", "f4", MAX_COUNT + 2 * LANES),  # the interval's range, for each count
        ("highest", "f4", MAX_COUNT + 2 * LANES),
    ],
    align=True,
)

# For a run that ends in each lane, the lanes in which its errors are greatest.
_early, _middle, _late = (
    rearranging([max((index + 1) * sixteenths // 16 - 1, 0) for index in range(LANES)])
    for sixteenths in (4, 8, 13)
)
_last = rearranging([LANES - 1] * LANES)


@inlined
def _mean_intervals(due: Lanes, per_step: Lanes, tolerance: Lanes) -> tuple[Lanes, Lanes]:
    return (due - tolerance) * per_step, (due + tolerance) * per_step


@inlined
def _add_ranges(due: Lanes, per_step: Lanes, tolerance: Lanes) -> tuple[Lanes, Lanes]:
    """The range of `add` times the stride, in a run that ends at each of eight evenly spaced steps.

    Each pair of steps bounds it.
    """
    low, high = _mean_intervals(due, per_step, tolerance)
    own = load(COUNTING, 0)
    per_early, per_middle, per_late = (
        2 / (own - _early(own)),
        2 / (own - _middle(own)),
        2 / (own - _late(own)),
    )
    lowest = larger((low - _early(high)) * per_early, (low - _middle(high)) * per_middle)
    lowest = larger(lowest, (low - _late(high)) * per_late)
    highest = smaller((high - _early(low)) * per_early, (high - _middle(low)) * per_middle)
    highest = smaller(highest, (high - _late(low)) * per_late)
    return running_max(lowest), running_min(highest)


@inlined
def _choose_add(fit: Any, lowest: Lanes, highest: Lanes, reached: int) -> None:
    """For the run that ends in lane `reached` - 1: near its range's middle, and small, to save bytes."""
    below_middle, above_middle = 0.6 * lowest + 0.4 * highest, 0.4 * lowest + 0.6 * highest
    fit.add = lane(rint(smaller(larger(0, below_middle), above_middle)), max(reached - 1, 0))
    fit.lowest_add, fit.highest_add = lane(lowest, LANES - 1), lane(highest, LANES - 1)
    fit.stage = WIDENING if (reached == LANES) & (fit.proposed < fit.most) else VERIFYING


@inlined
def open_run(fit: Any, times: Any) -> None:
    """Begin a run at step `fit.first`, and propose `add` from its first steps."""
    gap = times[np.uintp(fit.first + 1)] - times[np.uintp(fit.first)]
    fit.tolerance = max(min(_INTERVAL_SHARE * gap, fit.most_error) - fit.rounding, np.float32(1))
    fit.base = fit.base_ticks
    fit.most = min(fit.after - fit.first, MAX_COUNT)
    fit.count = 0
    lowest, highest = _add_ranges(
        load(times, fit.first) - fit.base, load(_RECIPROCALS, 0), spread(fit.tolerance)
    )
    lowest, highest = ceil(larger(lowest, -_MAX_ADD)), floor(smaller(highest, _MAX_ADD))
    fit.proposed = min(count_ordered(lowest, highest), fit.most)
    _choose_add(fit, lowest, highest, fit.proposed)


@inlined
def widen_run(fit: Any, times: Any) -> None:
    """Propose `add` for a run up to twice as long."""
    span = min(2 * fit.proposed, fit.most)
    stride = span // LANES
    skipped = span - LANES * stride
    sampled = spread(0.0)
    for index in range(LANES):
        sampled = with_lane(sampled, index, times[np.uintp(fit.first - 1 + skipped + stride * (index + 1))])
    steps = (load(COUNTING, 0) + 1) * stride + skipped
    lowest, highest = _add_ranges(sampled - fit.base, 1 / steps, spread(fit.tolerance))
    per_stride = _RECIPROCALS[np.uintp(stride - 1)]
    lowest = ceil(larger(lowest * per_stride, fit.lowest_add))
    highest = floor(smaller(highest * per_stride, fit.highest_add))
    reached = count_ordered(lowest, highest)
    fit.proposed = max(skipped + stride * reached, fit.proposed)
    _choose_add(fit, lowest, highest, reached)


@inlined
def verify_run(fit: Any, times: Any) -> None:
    """Count the steps that one interval holds within tolerance, up to just past the proposed length."""
    tried = count = fit.count
    first, until = fit.first, min(fit.proposed + 1, fit.most)
    base, tolerance, half_add = spread(fit.base), spread(fit.tolerance), spread(fit.add) * 0.5
    lowest, highest = spread(fit.lowest[np.uintp(count)]), spread(fit.highest[np.uintp(count)])
    while True:
        low, high = _mean_intervals(load(times, first + tried) - base, load(_RECIPROCALS, tried), tolerance)
        lead = load(_STEPS_BEFORE, tried) * half_add
        lowest = larger(ceil(running_max(low - lead)), lowest)
        highest = smaller(running_min(high - lead), highest)
        store(fit.lowest, tried + 1, lowest)
        store(fit.highest, tried + 1, highest)
        count += count_ordered(lowest, highest)
        tried += LANES
        if tried >= until:
            break
        lowest, highest = _last(lowest), _last(highest)
    fit.count = min(count, fit.most)
    fit.stage = VERIFYING if (count == tried) & (count < fit.most) else CLOSING


@inlined
def _lean(times: Any, last: int, left: int, tolerance: float) -> np.float32:
    """The error to end a run with. The next goes further if it starts on the side that its curve bends to."""
    inner = times[np.uintp(last + 2)] - times[np.uintp(last + 1)]
    outer = times[np.uintp(last + 3)] - times[np.uintp(last)]
    return math.copysign(tolerance, outer - np.float32(3) * inner) * np.float32(left >= 3)


@inlined
def close_run(fit: Any, times: Any) -> tuple[int, int, int]:
    """The run's interval, count and add. The next will follow it."""
    first, count, add = fit.first, max(fit.count, 1), int(fit.add)
    last = first + count - 1
    end = times[np.uintp(last)] - fit.base + _lean(times, last, fit.most - count, fit.tolerance)
    lead = _STEPS_BEFORE[np.uintp(count - 1)] * fit.add * np.float32(0.5)
    ideal = np.rint(end * _RECIPROCALS[np.uintp(count - 1)] - lead)
    interval = int(min(max(ideal, fit.lowest[np.uintp(count)]), fit.highest[np.uintp(count)]))
    if count == 1 or interval + add * (count - 1) < 1:
        interval, count, add = max(round(times[np.uintp(first)]) - fit.base_ticks, 1), 1, 0
    fit.first = first + count
    fit.base_ticks += count * interval + add * (count * (count - 1) >> 1)
    fit.stage = OPENING
    return interval, count, add


def new_fits(count: int) -> Any:
    fits = np.zeros(count, FIT)
    fits["lowest"][:, 0], fits["highest"][:, 0] = 1.0, np.inf
    return fits
