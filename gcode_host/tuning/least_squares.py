"""Non-linear least squares that says how sure it is, and finds outliers.

Measurements come in groups (heights, distances), each with its own unknown noise.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

TWO_SIGMA = 0.9545
_FALSE_ALARM = 0.005  # the chance that a clean set of measurements is said to have an outlier
_MOST_OUTLIERS = 0.2
_PROBE_STEP = 1e-3  # for derivatives; parameters are in millimetres or degrees
_SETTLED = 1e-6


class Undetermined(ValueError):
    """The measurements do not fix every parameter."""


class Group(NamedTuple):
    rows: Mask
    least_noise: float  # from the instrument's resolution: a closer agreement is luck


class Solution(NamedTuple):
    """`sigmas` are widened for few measurements, so that two of them cover the truth 95% of the time."""

    values: Floats
    sigmas: Floats
    residuals: Floats  # of every measurement, outliers too
    used: Mask
    scores: Floats  # each residual over what the other measurements lead one to expect


def student_limit(probability: float, freedom: float) -> float:
    """The t for which Student's |T| < t has this probability."""
    # With t = sqrt(freedom) * tan(angle), the density is cos(angle) ** (freedom - 1).
    edges = np.linspace(0, np.pi / 2, 4001)
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1))
    return float(np.sqrt(freedom) * np.tan(np.interp(probability * mass[-1], mass, edges[1:])))


def solve(residuals: Callable[[Floats], Floats], start: Floats, groups: list[Group]) -> Solution:
    """Fit without the outliers, which Rosner's test finds even where they mask one another."""
    used = np.ones(len(groups[0].rows), dtype=bool)
    best = trial = _fit(residuals, start, groups, used)
    for _ in range(int(_MOST_OUTLIERS * len(used))):
        worst = int(np.argmax(trial.scores))
        freedom = int(trial.used.sum()) - len(start) - 1
        if freedom < 3:
            break
        is_outlier = trial.scores[worst] > student_limit(1 - _FALSE_ALARM / len(used), freedom)
        try:
            trial = _fit(residuals, trial.values, groups, trial.used & (np.arange(len(used)) != worst))
        except Undetermined:
            break
        if is_outlier:
            best = trial
    return best


def _fit(residuals: Callable[[Floats], Floats], start: Floats, groups: list[Group], used: Mask) -> Solution:
    if used.sum() <= len(start):
        raise Undetermined(
            f"{len(start)} values need at least {len(start) + 1} measurements, not {used.sum()}"
        )
    values = start.copy()
    noise = np.ones(len(used))
    for _ in range(100):
        jacobian = _jacobian(residuals, values)
        gain = _gain(jacobian, used / noise)
        change = gain @ residuals(values)
        values -= change
        errors = residuals(values)
        # The share of each measurement's noise that stays in its residual.
        redundancy = used * np.maximum(1 - np.einsum("ij,ji->i", jacobian, gain), 1e-9)
        previous, noise = noise, _noise(errors * used, redundancy, groups)
        if np.abs(change).max() < _SETTLED and np.allclose(noise, previous, rtol=1e-2):
            sigmas = _sigmas((gain * noise) ** 2, redundancy, groups)
            return Solution(values, sigmas, errors, used, _scores(errors * used, redundancy, groups))
    raise Undetermined("the fit does not settle")


def _jacobian(residuals: Callable[[Floats], Floats], values: Floats) -> Floats:
    steps = _PROBE_STEP * np.eye(len(values))
    return np.column_stack([residuals(values + s) - residuals(values - s) for s in steps]) / (2 * _PROBE_STEP)


def _gain(jacobian: Floats, weights: Floats) -> Floats:
    """How much each parameter moves for a change in each measurement."""
    left, singular, right = np.linalg.svd(jacobian * weights[:, None], full_matrices=False)
    if not singular[-1] > 1e-6 * singular[0]:
        raise Undetermined("the measurements cannot tell the values apart")
    return (right.T / singular) @ left.T * weights


def _noise(errors: Floats, redundancy: Floats, groups: list[Group]) -> Floats:
    noise = np.empty(len(errors))
    for rows, least_noise in groups:
        noise[rows] = max(np.sqrt(np.sum(errors[rows] ** 2) / max(redundancy[rows].sum(), 1e-9)), least_noise)
    return noise


def _sigmas(variances: Floats, redundancy: Floats, groups: list[Group]) -> Floats:
    """From each measurement's share of each value's variance, with Satterthwaite's degrees of freedom."""
    total = variances.sum(axis=1)
    doubt = sum(variances[:, rows].sum(axis=1) ** 2 / max(redundancy[rows].sum(), 1) for rows, _ in groups)
    return np.sqrt(total) * [student_limit(TWO_SIGMA, freedom) / 2 for freedom in total**2 / doubt]


def _scores(errors: Floats, redundancy: Floats, groups: list[Group]) -> Floats:
    """Externally studentised residuals."""
    scores = np.zeros(len(errors))
    for rows, least_noise in groups:
        if (freedom := redundancy[rows].sum() - 1) >= 2:
            own = errors[rows] ** 2 / np.maximum(redundancy[rows], 1e-9)
            others = (np.sum(errors[rows] ** 2) - own) / freedom
            scores[rows] = np.sqrt(own / np.maximum(others, least_noise**2))
    return scores
