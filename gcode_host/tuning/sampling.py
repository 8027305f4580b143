"""Gives an accelerometer's samples their times. The chip has a clock of its own, often some percent off."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcode_host.tuning.spectra import Floats

Integers = NDArray[np.int64]

_LEAST_CLEAN_S = 0.25


class Tally(NamedTuple):
    """What the board knew of the chip at one moment."""

    print_s: float
    samples: int  # that have reached the board or wait in the chip
    may_have_overflowed: bool  # since the last tally


def timed(numbers: Integers, tallies: Sequence[Tally], nominal_hz: float) -> tuple[Floats, Integers]:
    """The times of samples, numbered as the board counts them; and their numbers as the chip took them.

    The two counts part when the chip's FIFO overflows. The time between tallies then tells by how much.
    """
    times_s, counts, is_doubtful = (np.array(column) for column in zip(*tallies, strict=True))
    spans_s, gains, is_clean = np.diff(times_s), np.diff(counts), ~is_doubtful[1:]
    clean_s = spans_s[is_clean].sum()
    rate_hz = gains[is_clean].sum() / clean_s if clean_s > _LEAST_CLEAN_S else nominal_hz
    dropped = np.where(is_clean, 0, np.maximum(rate_hz * spans_s - gains, 0))
    dropped_before = np.concatenate([[0], dropped.cumsum()])
    period_s, first_s = np.polyfit(counts + dropped_before, times_s, 1)
    true_numbers = numbers + np.rint(np.interp(numbers, counts, dropped_before)).astype(np.int64)
    # A tally of N falls, on average, halfway between the taking of sample N - 1 and that of sample N.
    return first_s + period_s * (true_numbers + 0.5), true_numbers
