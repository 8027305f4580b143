"""The box round each of a job's objects, for front ends to draw where the slicer gave no outline."""

from typing import Any

import numpy as np

from gcode_host.extras.exclude_object import EnterObject
from gcode_host.motion.moves import Moves, Z
from gcode_host.motion.planner import Plan
from gcode_host.printer.travel import lays_bead


class ObjectBoxes:
    def __init__(self) -> None:
        self._corners_mm: dict[str, Any] = {}  # the least and the greatest X and Y
        self._current: str | None = None

    def add(self, plan: Plan) -> None:
        first = 0
        for cue in plan.cues:
            if isinstance(cue.event, EnterObject):
                after = int(plan.moves["start_s"].searchsorted(cue.print_s))
                self._widen(plan.moves[first:after])
                self._current = cue.event.name
                first = after
        self._widen(plan.moves[first:])

    def outlines(self) -> dict[str, dict[str, Any]]:
        """In the form of EXCLUDE_OBJECT_DEFINE."""
        outlines = {}
        for name, corners_mm in self._corners_mm.items():
            (left, front), (right, back) = corners_mm.round(2).tolist()
            polygon = [[left, front], [right, front], [right, back], [left, back]]
            outlines[name] = {
                "name": name,
                "center": corners_mm.mean(axis=0).round(2).tolist(),
                "polygon": polygon,
            }
        return outlines

    def _widen(self, moves: Moves) -> None:
        if self._current is None or not (is_bead := lays_bead(moves)).any():
            return
        known_mm = self._corners_mm.get(self._current, np.empty((0, 2)))
        points_mm = np.concatenate([known_mm, moves["start_mm"][is_bead, :Z], moves["end_mm"][is_bead, :Z]])
        self._corners_mm[self._current] = np.array([points_mm.min(axis=0), points_mm.max(axis=0)])
