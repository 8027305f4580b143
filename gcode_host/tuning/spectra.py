"""From an accelerometer's samples to a spectrum, and from a spectrum to its peaks."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gcode_host.errors import InputError

Floats = NDArray[np.float64]

HIGHEST_HZ = 200.0
# The window is that of Klipper's files, so that its graphs and ours have the same bins and levels.
_LEAST_WINDOW_S = 0.5
_KAISER_BETA = 6.0
_HOPS_PER_WINDOW = 4  # with fewer, a quick sweep leaves a ripple
_WINDOWS_AT_ONCE = 64
_DRIFT_HZ = 10.0  # what is slower than this is travel, not ringing
_NEAR_DRIVE_HZ = 5.0
_SMOOTHED_HZ = (60.0, 80.0)  # from not at all to fully
_MOST_MISSING = 0.25
_LEAST_PROMINENCE = 0.1  # of the highest peak


class Recording(NamedTuple):
    times_s: Floats
    accel_mm_s2: Floats  # a row a sample: X, Y and Z
    lost_samples: int = 0


class Spectrum(NamedTuple):
    frequencies_hz: Floats
    density: Floats  # power spectral density, summed over the axes
    by_axis: Floats | None = None  # a column an axis

    def response(self) -> "Spectrum":
        """How the machine answers at each frequency. The test shakes harder as its frequency rises."""
        above_zero_hz = self.frequencies_hz + 0.1
        weights = np.exp(np.minimum(1 - (_DRIFT_HZ / above_zero_hz) ** 2, 0)) / above_zero_hz
        by_axis = None if self.by_axis is None else self.by_axis * weights[:, None]
        return Spectrum(self.frequencies_hz, self.density * weights, by_axis)

    def up_to(self, highest_hz: float) -> "Spectrum":
        kept = self.frequencies_hz <= highest_hz
        by_axis = None if self.by_axis is None else self.by_axis[kept]
        return Spectrum(self.frequencies_hz[kept], self.density[kept], by_axis)


def spectrum_of(recording: Recording, drive_hz: Callable[[Floats], Floats] | None = None) -> Spectrum:
    """Welch's method: the mean power of overlapping windows.

    Given the frequency of the shaking at each time, a window counts only near that frequency. This leaves out
    most of the noise of fans and of the steps themselves. Higher up, where peaks are
    broad and the shaking is about a step wide, the ripple that remains is smoothed.
    """
    rate_hz, samples = _evenly_spaced(recording)
    size = 2 ** math.ceil(math.log2(max(rate_hz * _LEAST_WINDOW_S, 2 * _HOPS_PER_WINDOW)))
    if samples.shape[1] <= size:
        raise InputError(f"the recording is too short for a spectrum: it needs over {size / rate_hz:.2f} s")
    taper = np.kaiser(size, _KAISER_BETA)
    windows = sliding_window_view(samples, size, axis=1)[:, :: size // _HOPS_PER_WINDOW]
    count = windows.shape[1]
    frequencies_hz = np.arange(size // 2 + 1, dtype=float) * rate_hz / size
    middles_s = recording.times_s[0] + (np.arange(count) / _HOPS_PER_WINDOW + 0.5) * size / rate_hz
    power = np.zeros((3, len(frequencies_hz)))
    for first in range(0, count, _WINDOWS_AT_ONCE):
        some = windows[:, first : first + _WINDOWS_AT_ONCE]
        amplitudes = np.fft.rfft((some - some.mean(axis=2, keepdims=True)) * taper)
        if drive_hz:
            off_hz = frequencies_hz - drive_hz(middles_s[first : first + _WINDOWS_AT_ONCE])[:, None]
            amplitudes *= np.abs(off_hz) < _NEAR_DRIVE_HZ
        power += (amplitudes.real**2 + amplitudes.imag**2).sum(axis=1)
    if drive_hz:
        power[:, 1:-1] += np.interp(frequencies_hz[1:-1], _SMOOTHED_HZ, (0, 0.25)) * np.diff(power, 2)
    power[:, 1:-1] *= 2  # for the negative frequencies
    by_axis = power.T / (count * rate_hz * (taper @ taper))
    return Spectrum(frequencies_hz, by_axis.sum(axis=1), by_axis)


def _evenly_spaced(recording: Recording) -> tuple[float, Floats]:
    """The sample rate, and a row for each axis. Lost samples are bridged, or every frequency would shift."""
    times_s = recording.times_s
    gaps_s = np.diff(times_s)
    if not len(gaps_s) or (usual_s := np.median(gaps_s)) <= 0 or times_s[-1] <= times_s[0]:
        raise InputError("the recording needs samples whose times rise")
    places = np.concatenate([[0], np.maximum(np.rint(gaps_s / usual_s), 1).cumsum()])
    if (missing := 1 - len(gaps_s) / places[-1]) > _MOST_MISSING:
        raise InputError(f"{missing:.0%} of the samples are missing, which is too many for a spectrum")
    samples = np.ascontiguousarray(recording.accel_mm_s2.T)
    if missing:
        samples = np.array([np.interp(np.arange(places[-1] + 1), places, axis) for axis in samples])
    return places[-1] / (times_s[-1] - times_s[0]), samples


def peaks_hz(response: Spectrum) -> list[float]:
    """The resonances, strongest first."""
    frequencies_hz, density, _ = response
    inner = density[1:-1]
    tops = np.flatnonzero((inner > density[:-2]) & (inner >= density[2:])) + 1
    least = _LEAST_PROMINENCE * density[tops].max(initial=0)
    found = [top for top in tops.tolist() if density[top] >= least and _prominence(density, top) >= least]
    found.sort(key=lambda top: -density[top])
    return [
        round(_summit_hz(frequencies_hz[top - 1 : top + 2], density[top - 1 : top + 2]), 2) for top in found
    ]


def _prominence(density: Floats, top: int) -> float:
    """How far one must go down from a peak to reach a higher one."""
    saddles = [0.0]
    for side in (density[top::-1], density[top:]):
        higher = np.flatnonzero(side > density[top])
        if len(higher):
            saddles.append(side[: higher[0]].min())
    return density[top] - max(saddles)


def _summit_hz(frequencies_hz: Floats, density: Floats) -> float:
    """Between the bins: the top of the parabola through the highest and its neighbours."""
    left, middle, right = density
    shift = (right - left) / (2 * (2 * middle - left - right))
    return float(frequencies_hz[1] + shift * (frequencies_hz[2] - frequencies_hz[0]) / 2)
