"""Fit a delta's geometry to measured nozzle heights and distances.

A measurement is tied to a *stable position*: each carriage's steps below its switch. That does not
depend on the geometry being fitted, so saved measurements stay valid from one calibration to the next.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from gcode_host.errors import HostError
from gcode_host.tuning.least_squares import Floats, Group, Mask, solve
from kinematics.delta import Delta
from machines.model import Machine
from machines.sections.delta_calibrate import StablePosition

Height = tuple[float, StablePosition]
Distance = tuple[float, StablePosition, StablePosition]

# Section and option of each of a Geometry's values.
OPTIONS = (
    ("printer", "delta_radius"),
    *((f"stepper_{t}", option) for option in ("angle", "position_endstop", "arm_length") for t in "abc"),
)
_ANGLES = slice(1, 4)
_ENDSTOPS = slice(4, 7)
_RODS = slice(7, 10)
# Tower c's angle is held: turning the whole machine changes no height and no distance.
_FROM_HEIGHTS = [0, 1, 2, 4, 5, 6]
_FROM_DISTANCES = [7, 8, 9]
# What is fitted when the points cannot tell more: first without the angles, then only the switches.
_FEWER = ([0, 4, 5, 6], [4, 5, 6])
_LEAST_SPREAD = 0.2  # of the delta's radius; points closer together cannot even tell the bed's tilt
_NOTICEABLE_MM = 0.002
# A value less sure than this (mm or degrees) is better measured with a ruler.
_LARGEST_SIGMA = np.array([2.0, *[1.5] * 3, *[2.0] * 3, *[4.0] * 3])
_LARGEST_SCATTER_MM = 0.5
_CALIPER_MM = 0.01


class Geometry(NamedTuple):
    values: Floats  # in the order of OPTIONS
    step_mm: Floats

    @classmethod
    def of(cls, machine: Machine) -> Self:
        towers = np.array([(t.angle_deg, t.position_endstop_mm, t.arm_length_mm) for t in machine.towers])
        step_mm = np.array([tower.stepper.step_distance_mm for tower in machine.towers])
        return cls(np.array([machine.motion.delta_radius_mm, *towers.T.flat]), step_mm)

    @property
    def delta(self) -> Delta:
        values = self.values
        return Delta.from_endstops(values[0], values[_RODS], values[_ENDSTOPS], values[_ANGLES])

    def stable(self, position_mm: ArrayLike) -> StablePosition:
        delta = self.delta
        a, b, c = ((delta.max_heights_mm - delta.heights(position_mm)) / self.step_mm).tolist()
        return a, b, c

    def positions_mm(self, stable: ArrayLike) -> Floats:
        delta = self.delta
        return delta.forward(delta.max_heights_mm - np.asarray(stable) * self.step_mm)


class Estimate(NamedTuple):
    section: str
    option: str
    value: float
    sigma: float
    previous: float

    @property
    def name(self) -> str:
        return _name(self.section, self.option)


class GeometryFit(NamedTuple):
    """The arrays have a row for each height, then one for each distance."""

    estimates: tuple[Estimate, ...]
    geometry: Geometry
    points_mm: Floats  # X and Y of the heights alone
    before_mm: Floats
    after_mm: Floats
    used: Mask  # False for an outlier
    kept: tuple[str, ...] = ()  # values that the points cannot tell

    def rms_mm(self) -> tuple[float, float]:
        """The height error before and after, without outliers."""
        rows = np.flatnonzero(self.used[: len(self.points_mm)])
        return _rms(self.before_mm[rows]), _rms(self.after_mm[rows])

    @property
    def is_worse(self) -> bool:
        """Whether the old values give a flatter bed, with no gain in the measured sizes to make up for it."""
        before_mm, after_mm = self.rms_mm()
        sizes = self.used & (np.arange(len(self.used)) >= len(self.points_mm))
        size_gain_mm = _rms(self.before_mm[sizes]) - _rms(self.after_mm[sizes])
        return after_mm > before_mm + _NOTICEABLE_MM and size_gain_mm < _CALIPER_MM


class _Unsure(HostError):
    """Fewer values might be determined."""


def fit_geometry(
    start: Geometry, heights: Sequence[Height], distances: Sequence[Distance] = ()
) -> GeometryFit:
    """Radius, two angles and three switches; with distances, the rods too.

    Heights alone can be made flat with almost any rod length, at the cost of wrong part sizes. Values that
    the points cannot tell keep their old values, and the fit is refused if that is all of them.
    """
    if not heights:
        raise HostError("there are no measured heights to fit; run DELTA_CALIBRATE first")
    wanted = _FROM_HEIGHTS + (_FROM_DISTANCES if distances else [])
    try:
        return _fit(start, heights, distances, wanted)
    except _Unsure:
        points_mm = start.positions_mm([stable for _, stable in heights])[:, :2]
        narrowest_mm = np.linalg.svd(points_mm - points_mm.mean(axis=0))[1][-1] / math.sqrt(len(heights))
        for free in _FEWER if narrowest_mm > _LEAST_SPREAD * start.values[0] else ():
            with suppress(_Unsure):
                kept = tuple(_name(*OPTIONS[index]) for index in wanted if index not in free)
                return _fit(start, heights, (), free)._replace(kept=kept)
        raise


def _rms(errors_mm: Floats) -> float:
    return math.sqrt(np.mean(errors_mm**2)) if len(errors_mm) else 0.0


def _name(section: str, option: str) -> str:
    return option if section == "printer" else f"{section}.{option}"


def _fit(
    start: Geometry, heights: Sequence[Height], distances: Sequence[Distance], free: list[int]
) -> GeometryFit:
    measured_mm = np.array([row[0] for row in (*heights, *distances)])
    stable = np.array([position for row in (*heights, *distances) for position in row[1:]])
    count = len(heights)

    def geometry(free_values: Floats) -> Geometry:
        values = start.values.copy()
        values[free] = free_values
        return Geometry(values, start.step_mm)

    def errors_mm(free_values: Floats) -> Floats:
        points_mm = geometry(free_values).positions_mm(stable)
        lengths_mm = np.linalg.norm(points_mm[count::2] - points_mm[count + 1 :: 2], axis=1)
        return np.concatenate([points_mm[:count, 2], lengths_mm]) - measured_mm

    is_height = np.arange(len(measured_mm)) < count
    groups = [Group(is_height, start.step_mm.max() / math.sqrt(12)), Group(~is_height, _CALIPER_MM)]
    try:
        solution = solve(errors_mm, start.values[free], groups[: 2 if distances else 1])
    except ValueError as error:
        raise HostError(
            f"the geometry cannot be determined: {error}. Measure more points, spread over the whole bed"
        ) from error
    fitted = geometry(solution.values)
    fit = GeometryFit(
        _estimates(start, fitted, free, solution.sigmas),
        fitted,
        fitted.positions_mm(stable[:count])[:, :2],
        errors_mm(start.values[free]),
        solution.residuals,
        solution.used,
    )
    _require_determined(fit, _LARGEST_SIGMA[free])
    return fit


def _estimates(start: Geometry, fitted: Geometry, free: list[int], sigmas: Floats) -> tuple[Estimate, ...]:
    # All points share one homing, which stops up to a step past each switch; their scatter cannot show that.
    shared = np.zeros(len(OPTIONS))
    shared[_ENDSTOPS] = start.step_mm / math.sqrt(3)
    return tuple(
        Estimate(*OPTIONS[i], float(fitted.values[i]), math.hypot(sigma, shared[i]), float(start.values[i]))
        for i, sigma in zip(free, sigmas, strict=True)
    )


def _require_determined(fit: GeometryFit, largest_sigmas: Floats) -> None:
    if (scatter_mm := fit.rms_mm()[1]) > _LARGEST_SCATTER_MM:
        raise HostError(
            f"no geometry explains these heights: they still scatter by {scatter_mm:.2f} mm. "
            "Check the probe, the belts and rotation_distance"
        )
    unsure = [
        f"{estimate.name} (±{estimate.sigma:.1f})"
        for estimate, largest in zip(fit.estimates, largest_sigmas, strict=True)
        if not estimate.sigma <= largest
    ]
    if unsure:
        raise _Unsure(
            f"the measurements cannot determine {', '.join(unsure)}. Use more points, nearer the edge"
        )
