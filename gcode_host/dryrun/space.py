"""The space that the nozzle can reach, for placing and drawing a job. The planner has the last word."""

import math

import numpy as np
from numpy.typing import NDArray

from gcode_host.motion.geometry import delta_of
from gcode_host.motion.rules import MAX_CARRIAGE_RATIO
from machines import Machine

Floats = NDArray[np.float64]

_PURGE_INSET_MM = 3.0
_CONE_MARGIN_MM = 0.01


class Space:
    def __init__(self, machine: Machine) -> None:
        self.delta = delta_of(machine)
        self.radius_mm, self.floor_mm = machine.motion.print_radius_mm, machine.motion.minimum_z_mm
        self.tops_mm = self.delta.max_heights_mm
        self.towers_mm = np.column_stack([self.delta.towers["x_mm"], self.delta.towers["y_mm"]])
        self._reaches_mm = (
            self.delta.towers["rod_mm"] * MAX_CARRIAGE_RATIO / math.hypot(MAX_CARRIAGE_RATIO, 1)
        )

    @property
    def round_radius_mm(self) -> float:
        """Of the largest circle about the centre that can be reached all round."""
        return float(self.inside_mm(np.zeros(1), np.zeros(1))[0])

    @property
    def purge_radius_mm(self) -> float:
        return math.floor(self.round_radius_mm - _PURGE_INSET_MM)

    def inside_mm(self, x_mm: Floats, y_mm: Floats) -> Floats:
        """How far points are from the edge of the print area. Negative is outside."""
        inside_mm = self.radius_mm - np.sqrt(x_mm**2 + y_mm**2)
        for (tower_x_mm, tower_y_mm), reach_mm in zip(self.towers_mm, self._reaches_mm, strict=True):
            away_mm = np.sqrt((x_mm - tower_x_mm) ** 2 + (y_mm - tower_y_mm) ** 2)
            inside_mm = np.minimum(inside_mm, reach_mm - away_mm)
        return inside_mm

    def ceiling_mm(self, x_mm: Floats, y_mm: Floats) -> Floats:
        """The greatest Z above each point. NaN where a rod cannot reach."""
        rises_mm = self.delta.heights(np.stack([x_mm, y_mm, np.zeros_like(x_mm)], axis=-1))
        a_mm, b_mm, c_mm = np.moveaxis(self.tops_mm - rises_mm, -1, 0)
        return np.minimum(np.minimum(a_mm, b_mm), c_mm)

    def cone_mm(self, x_mm: float, y_mm: float) -> float:
        """The greatest Z that Klipper allows here: the dome's height towards a tower, all the way round."""
        rods_mm = self.delta.towers["rod_mm"]
        rod_mm, inset_mm = (
            float(rods_mm.min()),
            float(np.hypot(*self.towers_mm.T).max()) - math.hypot(x_mm, y_mm),
        )
        rise_mm = rod_mm - math.sqrt(rod_mm**2 - max(inset_mm, 0.0) ** 2)
        return float((self.tops_mm - rods_mm).min()) + rise_mm - _CONE_MARGIN_MM

    def margin_mm(self, x_mm: Floats, y_mm: Floats, z_mm: Floats) -> Floats:
        """The lesser of the room beside and above each point."""
        return np.fmin(self.inside_mm(x_mm, y_mm), self.ceiling_mm(x_mm, y_mm) - z_mm)
