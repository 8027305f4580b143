"""What has been printed so far, in memory that does not grow with the job."""

import math
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from gcode_host.motion.geometry import delta_of
from gcode_host.motion.moves import MOVE, NO_MOVES, Moves, X, Y
from gcode_host.part.beads import BEADS
from gcode_host.part.contacts import CONTACT, follow_moves
from gcode_host.part.head import OBSTACLE, SPOT, SPOT_CELLS, SURVEY, TILE_CELLS, Head
from gcode_host.part.heights import CELL
from machines.model import Machine

Contacts = NDArray[Any]

# The map is wider than the bed, so that a job sliced off centre still stands on its own first layer.
_LEAST_HALF_MM, _MOST_HALF_MM = 356, 2000
_LEAST_STEP_MM = 1.25
_UNDER_ALL_MM = -1e6


class Envelope(Struct, frozen=True):
    """A cylinder round every bead, even one that was laid in the air. It is what a journal keeps."""

    top_mm: float = -math.inf
    radius_mm: float = 0.0


class PrintedPart:
    """Coordinates are those of moves: the machine's, before any mesh."""

    def __init__(self, machine: Machine, head: Head | None = None, earlier: Envelope | None = None) -> None:
        """`earlier` is what was printed before this model began, and counts as solid."""
        self._earlier = earlier or Envelope()
        half = int(min(max(machine.motion.print_radius_mm + 50, _LEAST_HALF_MM), _MOST_HALF_MM))
        # Pages that are never written cost nothing.
        self._cells = np.zeros((2 * half, 2 * half), CELL)
        self._spots = np.zeros((2 * half // SPOT_CELLS + 1,) * 2, SPOT)
        self._obstacles = np.zeros((2 * half // TILE_CELLS + 1) ** 2, OBSTACLE)
        self._surveys = np.array([(0, 0, *(head or Head()))], SURVEY)
        self._towers = delta_of(machine).towers
        self._all_beads = np.zeros(1, BEADS)
        self._beads: Any = self._all_beads[0]
        extruder, beads = machine.extruder, self._beads
        nozzle_mm = extruder.nozzle_diameter_mm if extruder else 0.4
        self._touch_mm = 1.1 * nozzle_mm  # no layer is thicker than the nozzle is wide
        beads["step_mm"] = max(_LEAST_STEP_MM, 2 * nozzle_mm)
        beads["thin_e_per_mm"] = 2 * nozzle_mm**2 / extruder.filament_area_mm2 if extruder else math.inf
        beads["highest_mm"] = self._earlier.top_mm
        beads["radius_mm2"] = self._earlier.radius_mm**2
        beads["end_mm"] = math.nan
        beads["first_layer_mm"] = math.inf
        beads["low_cell"] = 2 * half

    @property
    def exists(self) -> bool:
        return self.top_mm > -math.inf

    @property
    def top_mm(self) -> float:
        return float(self._beads["highest_mm"])

    @property
    def radius_mm(self) -> float:
        return math.sqrt(self._beads["radius_mm2"])

    @property
    def envelope(self) -> Envelope:
        return Envelope(self.top_mm, self.radius_mm)

    def grow(self, moves: Moves) -> Contacts:
        """Add what these moves lay down. Returns a `CONTACT` for each that touches what was there before."""
        return self._follow(moves) if len(moves) else np.empty(0, CONTACT)

    def clear_height_mm(self, start_mm: Any, end_mm: Any) -> float:
        """The least Z at which nozzle, effector and rods pass from one X and Y to another untouched."""
        moves = np.zeros(1, MOVE)
        moves["start_mm"][0, :3] = start_mm[X], start_mm[Y], 0.0
        moves["end_mm"][0, :3] = end_mm[X], end_mm[Y], _UNDER_ALL_MM
        contacts = np.zeros(1, CONTACT)
        self._follow(moves, contacts)
        is_mapped = self.top_mm <= self._beads["top_mm"] and self._earlier == Envelope()
        return float(contacts["clear_mm"][0]) if is_mapped else max(self.top_mm, 0.0)

    def printed_in_air(self) -> tuple[Any, Any]:
        """At the job's end: the first `STRETCH` before anything stood on the bed, and after, or None."""
        self._follow(NO_MOVES)
        before, after = (stretch if stretch["count"] else None for stretch in self._beads["in_air"])
        return before, after

    @property
    def stands_on_bed(self) -> bool:
        return bool(self._beads["has_footing"])

    def _follow(self, moves: Moves, contacts: Contacts | None = None) -> Contacts:
        contacts = np.empty(len(moves), CONTACT) if contacts is None else contacts
        count = follow_moves(
            moves,
            self._all_beads,
            self._cells,
            self._surveys,
            self._obstacles,
            self._spots,
            self._towers,
            self._touch_mm,
            contacts,
        )
        return contacts[:count]
