"""What to tell a slicer about a machine's bed."""

import cmath
import math

import numpy as np
from msgspec import Struct

from gcode_host.dryrun.space import Space
from gcode_host.dryrun.wording import number
from machines import Machine

_PURGE_SWEEP_RAD = math.radians(50)
_PURGE_BEAD_NOZZLES = 0.75, 1.5  # high and wide


class SlicerFigures(Struct, frozen=True):
    diameter_mm: int  # that can be reached all round
    height_mm: int  # that can be reached everywhere within that diameter
    centre_height_mm: int
    purge: tuple[str, ...]  # G-code for after homing and heating, with M82 or M83
    park_mm: tuple[int, int]  # can be reached from anywhere on the part, up to `height_mm`


def slicer_figures(machine: Machine) -> SlicerFigures:
    space = Space(machine)
    diameter_mm = math.floor(2 * space.round_radius_mm + 1e-6)
    # The dome is lowest nearest to a tower, and highest opposite one.
    reaches_mm = np.hypot(*space.towers_mm.T)
    nearest_mm = space.towers_mm.T * np.minimum(diameter_mm / 2 / reaches_mm, 1.0)
    front = -complex(*space.towers_mm[2]) / reaches_mm[2] * space.purge_radius_mm
    return SlicerFigures(
        diameter_mm,
        math.floor(space.ceiling_mm(*nearest_mm).min()),
        math.floor(space.delta.home_mm[2]),
        _purge_arc(machine, front),
        (int(front.real), int(front.imag)),
    )


def _purge_arc(machine: Machine, middle: complex) -> tuple[str, ...]:
    extruder = machine.extruder
    if extruder is None:
        return ()
    start, end = (middle * cmath.exp(1j * side * _PURGE_SWEEP_RAD / 2) for side in (-1, 1))
    height_mm, width_mm = (share * extruder.nozzle_diameter_mm for share in _PURGE_BEAD_NOZZLES)
    filament_mm = abs(middle) * _PURGE_SWEEP_RAD * height_mm * width_mm / extruder.filament_area_mm2
    arc = f"G3 X{end.real:z.1f} Y{end.imag:z.1f} I{-start.real:z.1f} J{-start.imag:z.1f}"
    return (
        "G1 Z10 F6000",
        f"G1 X{start.real:z.1f} Y{start.imag:z.1f} Z{number(height_mm)}",
        "G92 E0",
        f"{arc} E{filament_mm:.1f} F1200",
        "G92 E0",
        "G1 Z2 F6000",
    )
