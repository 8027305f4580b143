"""What changes the path after planning: the bed mesh, input shapers and pressure advance smoothing."""

from functools import cache
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from gcode_host.motion.mesh import NO_MESH, Mesh
from gcode_host.motion.moves import Barrier
from gcode_host.motion.shaping import impulses
from machines.model import Machine
from machines.sections.input_shaper import InputShaper

# One delayed copy of the planned path. The shaped path is the sum of the copies.
IMPULSE = np.dtype([("delay_s", "f8"), ("weight", "f8", 3)])


class Corrections(Struct, frozen=True):
    mesh: Mesh = NO_MESH
    shaper: InputShaper = InputShaper()
    smooth_s: float = 0.0  # pressure advance's smoothing window; 0 while it is off
    feed_scale: float = 1.0  # the extruder's steps in a millimetre, over the configured number

    @classmethod
    def at_start(cls, machine: Machine) -> "Corrections":
        extruder = machine.extruder
        smooth_s = (
            extruder.pressure_advance_smooth_time_s if extruder and extruder.pressure_advance_s else 0.0
        )
        return cls(shaper=machine.input_shaper or InputShaper(), smooth_s=smooth_s)

    @property
    def impulses(self) -> NDArray[Any]:
        return _impulse_table(self.shaper)

    @property
    def reach_s(self) -> float:
        """How long before and after its planned time a move is felt."""
        return max(_shaper_reach_s(self.shaper), self.smooth_s / 2)


class SetCorrections(Barrier, frozen=True):
    """The nozzle stays where it is. A new mesh changes what its Z is called."""

    corrections: Corrections


@cache
def _impulse_table(shaper: InputShaper) -> NDArray[Any]:
    """Axes with the same shaper share their rows."""
    rows: dict[float, list[float]] = {}
    for axis, setting in enumerate((shaper.x, shaper.y, shaper.z)):
        weights, delays_s = impulses(setting.type, setting.frequency_hz, setting.damping_ratio)
        for weight, delay_s in zip(weights, delays_s, strict=True):
            rows.setdefault(delay_s, [0.0, 0.0, 0.0])[axis] += weight
    return np.array(sorted(rows.items()), IMPULSE)


@cache
def _shaper_reach_s(shaper: InputShaper) -> float:
    return float(np.abs(_impulse_table(shaper)["delay_s"]).max())
