"""A linear delta: nozzle positions to carriage heights, and back."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kinematics.towers import (
    ALLOWED,
    TOWER,
    UNREACHABLE,
    first_refusal,
    solve_heights,
    solve_peaks,
    solve_positions,
)
from kinematics.verdicts import KinematicsError, OutOfTravel, Unreachable

Floats = NDArray[np.float64]


class Delta:
    """Three towers, each with its own angle, rod and switch height.

    Positions and heights are one triple, or an array with a triple a row. `rod_mm` and
    `max_height_mm` are one number for all towers, or three.
    """

    def __init__(
        self,
        radius_mm: float,
        rod_mm: ArrayLike,
        max_height_mm: ArrayLike = math.inf,
        *,
        effector_offset_mm: float = 0.0,
        angles_deg: ArrayLike = (210.0, 330.0, 90.0),
        names: Sequence[str] = "abc",
    ) -> None:
        self.radius_mm = radius_mm - effector_offset_mm
        self.names = tuple(names)
        angles_rad = np.radians(angles_deg)
        self.towers: NDArray[Any] = np.zeros(3, TOWER)
        self.towers["rod_mm"] = rod_mm
        self.towers["top_mm"] = max_height_mm
        if not 0 < self.radius_mm < math.inf:
            raise ValueError("the radius must be finite and greater than the effector offset")
        if not all(0 < rod < math.inf for rod in self.towers["rod_mm"]):
            raise ValueError("each rod length must be finite and above 0")
        if np.isnan(self.towers["top_mm"]).any() or not np.isfinite(angles_rad).all():
            raise ValueError("each height limit and tower angle must be a number")
        self.towers["x_mm"] = self.radius_mm * np.cos(angles_rad)
        self.towers["y_mm"] = self.radius_mm * np.sin(angles_rad)

    @classmethod
    def from_endstops(
        cls,
        radius_mm: float,
        rod_mm: ArrayLike,
        position_endstop_mm: ArrayLike,
        angles_deg: ArrayLike = (210.0, 330.0, 90.0),
    ) -> Self:
        """Take each switch as the height of a centred nozzle when that carriage hits it."""
        rise_mm = cls(radius_mm, rod_mm, angles_deg=angles_deg).inverse((0.0, 0.0, 0.0))
        return cls(radius_mm, rod_mm, rise_mm + np.asarray(position_endstop_mm), angles_deg=angles_deg)

    @property
    def max_heights_mm(self) -> Floats:
        return self.towers["top_mm"].copy()

    @property
    def home_mm(self) -> Floats:
        """The nozzle's position with every carriage at its switch."""
        # Rounding makes the centre of a symmetric machine exactly 0.
        return self.forward(self.max_heights_mm).round(10) + 0.0

    def heights(self, position_mm: ArrayLike) -> Floats:
        """Carriage heights with no verdict, for drawing and fitting: NaN where a rod cannot reach."""
        return self._solve(_triples(position_mm))[0]

    def inverse(self, position_mm: ArrayLike) -> Floats:
        """Carriage heights. Raises `Unreachable` or `OutOfTravel` for the first tower that fails."""
        points_mm = _triples(position_mm)
        heights_mm, allowed = self._solve(points_mm)
        if not allowed:
            self._raise_first_refusal(points_mm, heights_mm)
        return heights_mm

    def check_move(self, start_mm: ArrayLike, end_mm: ArrayLike) -> Floats:
        """Each carriage's exact peak along a straight move. Raises as `inverse` does."""
        start, end = _triples(start_mm).reshape(3), _triples(end_mm).reshape(3)
        start_heights_mm = self.inverse(start)
        peaks_mm = np.empty(3)
        solve_peaks(self.towers, start, end, peaks_mm)
        self._raise_first_refusal(end, peaks_mm)
        return np.maximum(peaks_mm, start_heights_mm)

    def forward(self, heights_mm: ArrayLike) -> Floats:
        """The nozzle position below three carriages. Raises `Unreachable` if the rods cannot meet."""
        heights = _triples(heights_mm)
        position_mm = np.empty_like(heights)
        if not solve_positions(self.towers, heights.reshape(-1), position_mm.reshape(-1)):
            apart = np.flatnonzero(~np.isfinite(position_mm).all(-1))
            raise Unreachable("the rods cannot meet at these carriage heights", index=int(apart[0]))
        return position_mm

    def refusal(
        self, tower: int, verdict: int, excess_mm: float, index: int | None = None
    ) -> KinematicsError:
        """The error for a kernel's verdict."""
        name = self.names[tower]
        if verdict != UNREACHABLE:
            detail = f"carriage {name} would be {excess_mm:.4f} mm above its limit"
            return OutOfTravel(detail, name, excess_mm, index)
        if 0 < excess_mm < math.inf:
            return Unreachable(f"rod {name} is {excess_mm:.4f} mm too short", name, excess_mm, index)
        return Unreachable("a coordinate is not a finite number", name, None, index)

    def _solve(self, points_mm: Floats) -> tuple[Floats, bool]:
        heights_mm = np.empty_like(points_mm)
        return heights_mm, solve_heights(self.towers, points_mm.reshape(-1), heights_mm.reshape(-1))

    def _raise_first_refusal(self, points_mm: Floats, heights_mm: Floats) -> None:
        row, tower, verdict, excess_mm = first_refusal(
            self.towers, points_mm.reshape(-1, 3), heights_mm.reshape(-1, 3)
        )
        if verdict != ALLOWED:
            raise self.refusal(tower, verdict, excess_mm, row)


def _triples(values: ArrayLike) -> Floats:
    triples = np.ascontiguousarray(values, dtype=np.float64)
    if triples.shape[-1] != 3:
        raise ValueError(f"expected three numbers a row, not an array of shape {triples.shape}")
    return triples
