"""The interpreter's position and modes, as Python handlers see and change them."""

import math
from typing import Any

from msgspec.structs import replace

from gcode_host.gcode.coordinates import Point
from gcode_host.gcode.state import initial_state
from gcode_host.motion.corrections import Corrections
from gcode_host.motion.geometry import delta_of
from gcode_host.motion.mesh import Mesh, corrected_z, uncorrected_z
from kinematics.frames import Pose, cos_sin
from machines.model import Machine
from machines.sections.skew_correction import Skew


class Toolhead:
    """A prediction: it is as far ahead of the printer as the lines that have been read."""

    def __init__(self, machine: Machine) -> None:
        self.states = initial_state(machine)
        self.state: Any = self.states[0]  # a view: its fields are those of `state.STATE`
        self.corrections = Corrections.at_start(machine)
        self.placement = Pose()
        self.home_mm: Point = tuple(delta_of(machine).home_mm.tolist())
        self.set_physical_position(self.home_mm)

    def place(self, placement: Pose) -> None:
        self.placement = placement
        self.state["place_x_mm"] = placement.x_mm
        self.state["place_y_mm"] = placement.y_mm
        self.state["place_cos"], self.state["place_sin"] = cos_sin(placement.heading_deg)

    @property
    def physical_mm(self) -> Point:
        """Where the nozzle really is once the moves so far are done: after skew and mesh."""
        x_mm, y_mm, z_mm, _ = self.state["nozzle_mm"].tolist()
        return x_mm, y_mm, corrected_z(self.corrections.mesh, x_mm, y_mm, z_mm)

    def gcode_mm(self, is_placed: bool = False) -> Point:
        """The coordinates that a G1 would give to stay here. A macro's G1 is not placed; the job's is."""
        x_mm, y_mm, z_mm = (self.state["position_mm"] - self.state["offset_mm"]).tolist()
        if is_placed:
            x_mm, y_mm = self.placement.inverse().apply(x_mm, y_mm)
        origin_mm = self.state["origin_mm"].tolist()
        return x_mm - origin_mm[0], y_mm - origin_mm[1], z_mm - origin_mm[2]

    def set_physical_position(self, physical_mm: Point) -> None:
        """Say where the nozzle really is, after homing, probing or a stop."""
        x_mm, y_mm, z_mm = physical_mm
        self.state["nozzle_mm"][:3] = x_mm, y_mm, uncorrected_z(self.corrections.mesh, x_mm, y_mm, z_mm)
        self.state["placed"] = False
        self._follow_nozzle()

    def set_homed(self) -> None:
        """Every carriage is at its switch. G92's origin is forgotten."""
        self.set_physical_position(self.home_mm)
        self.state["origin_mm"] = 0.0
        self.state["homed"] = True

    def correct(self, **corrections: Any) -> None:
        """Replace those fields of `corrections` that differ. A handler must also emit `SetCorrections`."""
        for name, value in corrections.items():
            old = getattr(self.corrections, name)
            if old is not value and (name == "mesh" or old != value):
                self.corrections = replace(self.corrections, **{name: value})

    def set_mesh(self, mesh: Mesh) -> None:
        """The nozzle stays where it is, and its Z gets another name."""
        physical_mm = self.physical_mm
        was_placed = self.state["placed"]
        self.correct(mesh=mesh)
        self.set_physical_position(physical_mm)
        self.state["placed"] = was_placed

    def set_skew(self, skew: Skew) -> None:
        self.state["skew_xy"] = skew.xy
        self.state["skew_xz"] = skew.xz
        self.state["skew_yz"] = skew.yz
        self._follow_nozzle()

    def shift(self, by_mm: Any) -> None:
        """Change the offset, and take the nozzle to have moved with it, unless it is at the switches."""
        self.state["offset_mm"] += by_mm
        if self.state["homed"] and math.dist(self.physical_mm, self.home_mm) > 1e-6:
            self.state["position_mm"] += by_mm
            self.state["nozzle_mm"][:3] += by_mm

    def _follow_nozzle(self) -> None:
        state = self.state
        x_mm, y_mm, z_mm, _ = state["nozzle_mm"]
        y_mm += z_mm * state["skew_yz"]
        x_mm += y_mm * state["skew_xy"] + z_mm * (state["skew_xz"] - state["skew_xy"] * state["skew_yz"])
        state["position_mm"] = x_mm, y_mm, z_mm
        state["displaced"] = False
