"""Choosing an input shaper: the vibration that each would leave, against the smoothing that it costs.

Both measures are those of Klipper's graphs and guides, so that owners can compare the figures.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from gcode_host.errors import InputError
from gcode_host.motion.shaping import MAX_DAMPING_RATIO, impulses
from gcode_host.tuning.spectra import Floats, Spectrum

Mask = NDArray[np.bool_]

DAMPING_RATIO = 0.1  # the default of [input_shaper]
DEFAULT_CORNER_MM_S = 5.0
_LIKELY_DAMPING_RATIOS = (0.075, 0.1, 0.15)  # a machine's own is unknown, so the worst counts
_NEGLIGIBLE = 0.05  # of the highest peak
_QUOTED_ACCEL_MM_S2 = 5000.0  # smoothing is quoted at this acceleration
_TOLERABLE_SMOOTHING_MM = 0.12
_LEAST_ACCEL_MM_S2 = 1400.0  # a shaper that allows less is of no use
_FREQUENCIES_HZ = np.arange(200, 1501) / 10
_RATIOS = np.linspace(0, 24, 12001)  # of a vibration's frequency to the shaper's
_HARMLESS_VIBRATION = 0.02  # being rid of this much is worth twice the smoothing
_MOST_VIBRATION_TRADED = 0.03


class Shaper(Struct, frozen=True):
    type: str
    frequency_hz: float
    vibration: float  # the share that it leaves, in the worst spectrum
    smoothing_mm: float
    max_accel_mm_s2: float

    def __str__(self) -> str:
        return f"{self.type} at {self.frequency_hz:.1f} Hz"


class Candidates:
    """Every shaper at every frequency, each judged by the worst of some responses."""

    def __init__(self, responses: Sequence[Spectrum], corner_mm_s: float = DEFAULT_CORNER_MM_S) -> None:
        types = list(MAX_DAMPING_RATIO)
        self._types = np.repeat(types, len(_FREQUENCIES_HZ))
        self._frequencies_hz = np.tile(_FREQUENCIES_HZ, len(types))
        self._vibrations = np.concatenate(
            [vibration_left(each, _FREQUENCIES_HZ, responses) for each in types]
        )
        self._smoothings_mm, self._accels_mm_s2 = np.hstack([_smoothing(each, corner_mm_s) for each in types])
        self._is_usable = self._accels_mm_s2 >= min(_LEAST_ACCEL_MM_S2, self._accels_mm_s2.max())
        self._costs = self._smoothings_mm * (self._vibrations + _HARMLESS_VIBRATION)

    def recommended(self, max_smoothing_mm: float = math.inf) -> Shaper:
        """No other leaves less vibration without more smoothing."""
        return self._cheapest(self._within(max_smoothing_mm))

    def calmest(self, max_smoothing_mm: float) -> Shaper:
        """The least vibration to be had for so much smoothing."""
        return self._least(self._vibrations, self._within(max_smoothing_mm))

    def best_of_each_type(self, max_smoothing_mm: float = math.inf) -> list[Shaper]:
        allowed = (self._within(max_smoothing_mm) & (self._types == each) for each in MAX_DAMPING_RATIO)
        return [self._cheapest(among) for among in allowed if among.any()]

    def _cheapest(self, among: Mask) -> Shaper:
        """One that does next to nothing costs little smoothing, but is no answer."""
        is_effective = self._vibrations <= self._vibrations[among].min() + _MOST_VIBRATION_TRADED
        return self._least(self._costs, among & is_effective)

    def _within(self, max_smoothing_mm: float) -> Mask:
        allowed = self._is_usable & (self._smoothings_mm <= max_smoothing_mm)
        if not allowed.any():
            raise InputError(f"no shaper smooths by as little as {max_smoothing_mm:g} mm")
        return allowed

    def _least(self, values: Floats, among: Mask) -> Shaper:
        index = np.lexsort((self._smoothings_mm, np.where(among, values, np.inf)))[0]
        return Shaper(
            str(self._types[index]),
            float(self._frequencies_hz[index]),
            float(self._vibrations[index]),
            float(self._smoothings_mm[index]),
            float(self._accels_mm_s2[index] // 100 * 100),
        )


def vibration_left(shaper_type: str, shaper_hz: Floats, responses: Sequence[Spectrum]) -> Floats:
    """For each of a shaper's frequencies: the share of the worst response that gets through."""
    worst = np.zeros(len(shaper_hz))
    for frequencies_hz, density, _ in responses:
        floor = _NEGLIGIBLE * density.max()
        loud = density > floor
        ratios = frequencies_hz[loud] / shaper_hz[:, None]
        for gains in _gains(shaper_type):
            left = np.maximum(np.interp(ratios, _RATIOS, gains) * density[loud] - floor, 0)
            worst = np.maximum(worst, left.sum(axis=1) / (density[loud] - floor).sum())
    return worst


def passed_share(shaper: Shaper, frequencies_hz: Floats) -> Floats:
    """How much of a vibration at each frequency the shaper lets through."""
    return np.interp(frequencies_hz / shaper.frequency_hz, _RATIOS, _gains(shaper.type).max(axis=0))


@cache
def _gains(shaper_type: str) -> Floats:
    """The ringing after the last impulse, over that of one whole impulse. A row for each damping ratio."""
    weights, delays = impulses(shaper_type, 1.0, DAMPING_RATIO)
    poles = [2 * np.pi * complex(-ratio, math.sqrt(1 - ratio**2)) for ratio in _LIKELY_DAMPING_RATIOS]
    ages = np.outer(_RATIOS, delays[-1] - delays)
    return np.array([np.abs(np.exp(pole * ages) @ weights) for pole in poles])


def _smoothing(shaper_type: str, corner_mm_s: float) -> Floats:
    """How far the shaped path cuts a right angle or a reversal, and the acceleration that this allows."""
    weights, periods = impulses(shaper_type, 1.0, DAMPING_RATIO)
    delays_s = periods / _FREQUENCIES_HZ[:, None]
    after_s = np.maximum(delays_s, 0)
    corner_mm = math.sqrt(2) * corner_mm_s * (after_s @ weights)
    corner_s2 = math.sqrt(2) * (after_s**2 @ weights) / 2
    reversal_s2 = (delays_s**2 @ weights) / 2
    smoothing_mm = np.maximum(corner_mm + _QUOTED_ACCEL_MM_S2 * corner_s2, _QUOTED_ACCEL_MM_S2 * reversal_s2)
    accel_mm_s2 = np.minimum(
        (_TOLERABLE_SMOOTHING_MM - corner_mm) / corner_s2, _TOLERABLE_SMOOTHING_MM / reversal_s2
    )
    return np.array([smoothing_mm, np.maximum(accel_mm_s2, 0)])
