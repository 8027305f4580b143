"""How much the owner can change under a job without any move of it coming to a limit."""

import math

import numpy as np
from msgspec import Struct

from gcode_host.motion.mesh import Mesh
from gcode_host.motion.moves import E, Moves, Z
from gcode_host.printer.travel import lays_bead
from machines.model import Machine


class Margins(Struct):
    """From the first layer on. Each errs low: past one, only reading the job again can tell."""

    rise_mm: float = math.inf
    drop_mm: float = math.inf
    flow_factor: float = math.inf
    last_bead_line: float = 0

    @classmethod
    def unknown(cls) -> "Margins":
        return cls(0.0, 0.0, 1.0, math.inf)

    def add(self, moves: Moves, machine: Machine, mesh: Mesh) -> None:
        """Of moves that have been inspected."""
        if len(lines := moves["line"][lays_bead(moves)]):
            self.last_bead_line = int(lines[-1])
        moves = moves[moves["layer"].searchsorted(1) :]
        if not len(moves):
            return
        along_mm = moves["end_mm"] - moves["start_mm"]
        self.rise_mm = min(self.rise_mm, float(moves["headroom_mm"].min()))
        lowest_mm = moves["end_mm"][:, Z].min() - np.abs(mesh.heights_mm).max(initial=0.0)
        self.drop_mm = min(self.drop_mm, float(lowest_mm) - machine.motion.minimum_z_mm)
        if extruder := machine.extruder:
            is_alone = ~along_mm[:, :Z].any(axis=1) | (along_mm[:, E] < 0)
            per_mm = extruder.max_extrude_cross_section_mm2 / extruder.filament_area_mm2
            widest_mm = per_mm * np.maximum(moves["length_mm"], extruder.nozzle_diameter_mm)
            most_mm = np.where(is_alone, extruder.max_extrude_only_distance_mm, widest_mm)
            self.flow_factor = min(
                self.flow_factor, float((most_mm / np.abs(along_mm[:, E]).clip(min=1e-9)).min())
            )

    def after(self, rise_mm: float, flow_factor: float) -> "Margins | None":
        """What a change would leave of them, or None if it goes past one."""
        if not (-self.drop_mm <= rise_mm <= self.rise_mm and flow_factor <= self.flow_factor):
            return None
        return Margins(
            self.rise_mm - rise_mm,
            self.drop_mm + rise_mm,
            self.flow_factor / flow_factor,
            self.last_bead_line,
        )
