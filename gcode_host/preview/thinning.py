"""Keep, for a picture, a bounded number of samples that still shows every peak.

Time is cut into equal buckets, and each carriage's highest and lowest sample in each bucket stays.
Of the rest, those go first that lie nearest to the line between their neighbours.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcode_host.preview.samples import HEIGHTS, SAMPLE, SPEEDS, Samples, join_samples

_SAMPLES_PER_BUCKET = 50
# Dropping the end of a stroke or a layer counts as an error of this size.
_BOUNDARY_MM = 1.0
_BOUNDARIES = ("stroke", "layer", "refused")


class Thinner:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._parts = [np.empty(0, SAMPLE)]

    def add(self, samples: Samples) -> None:
        self._parts.append(join_samples([samples]))  # a copy, without the sampler's spare room
        if sum(map(len, self._parts)) > 1.5 * self._limit:
            self.result()

    def result(self) -> Samples:
        self._parts = [join_samples(self._parts)]  # frees the parts before thinning needs memory
        self._parts = [thin(self._parts[0], self._limit)]
        return self._parts[0]


def thin(samples: Samples, limit: int) -> Samples:
    """At most `limit` samples. Each carries the greatest speeds of those dropped before it."""
    if len(samples) <= limit:
        return samples
    protected = peaks(samples, max(limit // _SAMPLES_PER_BUCKET, 1))
    coordinates = np.nan_to_num(np.array([samples[name] for name in ("x", "y", "z", *HEIGHTS)], np.float32))
    runs = np.cumsum(np.any([np.diff(samples[name], prepend=0) != 0 for name in _BOUNDARIES], axis=0))
    kept = np.arange(len(samples))
    while len(kept) > limit:
        # Only every other sample is a candidate, so that each is judged against neighbours that stay.
        error_mm = _middle_errors_mm(coordinates.take(kept, axis=1))
        candidates = kept[1:-1:2]
        error_mm[runs[candidates] != runs[kept[2::2]]] += _BOUNDARY_MM
        error_mm[protected[candidates]] = np.inf
        count = min(len(kept) - limit, math.ceil(0.6 * np.isfinite(error_mm).sum()))
        kept = np.delete(kept, 1 + 2 * np.argpartition(error_mm, count - 1)[:count])
    thinned = samples.take(kept)
    for name in SPEEDS:
        thinned[name] = np.fmax.reduceat(samples[name], np.append(0, kept[:-1] + 1))
    return thinned


def peaks(samples: Samples, most_buckets: int) -> NDArray[np.bool_]:
    """Which samples hold a carriage's highest or lowest point, or top speed, in their bucket of time."""
    # Widths are powers of two, so a peak of a later, wider bucket was one of an earlier bucket too.
    width_s = 2.0 ** math.ceil(math.log2(max(samples["time_s"][-1], 1e-9) / most_buckets))
    buckets = (samples["time_s"] / width_s).astype(np.int64)
    starts = np.flatnonzero(np.diff(buckets, prepend=-1))
    found = np.zeros(len(samples), np.bool_)
    for name in HEIGHTS:
        found[_first_greatest(-samples[name], starts)] = True
    for name in (*HEIGHTS, *SPEEDS):
        found[_first_greatest(samples[name].copy(), starts)] = True
    return found


def _first_greatest(values: NDArray[Any], starts: NDArray[np.intp]) -> NDArray[np.intp]:
    greatest = np.repeat(np.fmax.reduceat(values, starts), np.diff(starts, append=len(values)))
    rows = np.flatnonzero(values == greatest)
    return rows[np.diff(np.searchsorted(starts, rows, "right"), prepend=0) != 0]


def _middle_errors_mm(coordinates: NDArray[np.float32]) -> NDArray[np.float32]:
    """How far each odd sample's nozzle or carriages are from the line between its neighbours."""
    middle = coordinates[:, 1:-1:2]
    arriving, leaving = middle - coordinates[:, :-2:2], coordinates[:, 2::2] - middle
    arriving_mm, leaving_mm = (np.sqrt(np.square(step[:3]).sum(axis=0)) for step in (arriving, leaving))
    fraction = arriving_mm / (arriving_mm + leaving_mm + np.float32(1e-9))
    return np.abs(arriving - fraction * (arriving + leaving)).max(axis=0)
