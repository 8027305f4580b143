"""Kernels for the effector: where the nozzle truly is, what it has printed, and how it sinks.

The geometry is worked out here afresh, so that a mistake in `kinematics` cannot hide itself.
"""

import math
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from gcode_host.sim.records import EXTRUDER, Record, Records
from kinematics.jit import inlined

# The top of the print over each square millimetre, centred on the bed.
PartHeights = Annotated[NDArray[np.float32], 2]

_LEAST_BEAD_MM = 0.05
_LONGEST_BEAD_MM = 3.0


@inlined
def _joint(motor: Record) -> tuple[float, float, float, float]:
    """A carriage's position, and the constant of its sphere's equation."""
    x, y = motor.tower_x_mm, motor.tower_y_mm
    z = motor.zero_height_mm + motor.height_steps * motor.mm_per_step
    return x, y, z, (x * x + y * y + z * z - motor.arm_mm**2) / 2


@inlined
def locate_nozzle(stage: Record, motors: Records) -> None:
    """Subtracting the spheres gives x and y as lines in z; the first sphere then gives z."""
    ax, ay, az, ak = _joint(motors[0])
    bx, by, bz, bk = _joint(motors[1])
    cx, cy, cz, ck = _joint(motors[2])
    area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
    x_at_bed = ((bk - ak) * (cy - ay) - (ck - ak) * (by - ay)) / area
    y_at_bed = ((ck - ak) * (bx - ax) - (bk - ak) * (cx - ax)) / area
    x_slope = ((cz - az) * (by - ay) - (bz - az) * (cy - ay)) / area
    y_slope = ((bz - az) * (cx - ax) - (cz - az) * (bx - ax)) / area
    square = 1 + x_slope**2 + y_slope**2
    half_linear = x_slope * (x_at_bed - ax) + y_slope * (y_at_bed - ay) - az
    constant = (x_at_bed - ax) ** 2 + (y_at_bed - ay) ** 2 + az * az - motors[0].arm_mm ** 2
    z = (-half_linear - math.sqrt(half_linear**2 - square * constant)) / square
    stage.x_mm, stage.y_mm, stage.z_mm = x_at_bed + x_slope * z, y_at_bed + y_slope * z, z


@inlined
def _cell(stage: Record, part: PartHeights) -> tuple[int, int]:
    middle = part.shape[0] // 2
    if abs(stage.x_mm) < middle and abs(stage.y_mm) < middle:
        return int(stage.x_mm + middle), int(stage.y_mm + middle)
    return 0, 0


@inlined
def _note_depth(stage: Record, depth_mm: float) -> None:
    """Depth that a released carriage brought about is not the host's doing."""
    if stage.has_slipped or depth_mm < stage.slipped_depth_mm:
        stage.slipped_depth_mm, stage.has_slipped = max(depth_mm, 0.0), 0
    if depth_mm - stage.slipped_depth_mm > stage.deepest_in_part_mm:
        stage.deepest_in_part_mm, stage.deepest_at_s = depth_mm - stage.slipped_depth_mm, stage.now_s


@inlined
def watch_nozzle(stage: Record, motors: Records, part: PartHeights) -> None:
    """Note how low the nozzle has been, and lay a bead where new filament leaves it in motion."""
    row, column = _cell(stage, part)
    stage.lowest_z_mm = min(stage.lowest_z_mm, stage.z_mm)
    if not (motors[0].is_enabled and motors[1].is_enabled and motors[2].is_enabled):
        stage.has_slipped = 1
    _note_depth(stage, part[row, column] - stage.z_mm)
    if motors[EXTRUDER].travel_steps <= stage.most_filament_steps:
        return
    stage.most_filament_steps = motors[EXTRUDER].travel_steps
    bead_mm = abs(stage.x_mm - stage.bead_x_mm) + abs(stage.y_mm - stage.bead_y_mm)
    if _LEAST_BEAD_MM < bead_mm < _LONGEST_BEAD_MM and abs(stage.z_mm - stage.bead_z_mm) < _LEAST_BEAD_MM:
        part[row, column] = max(part[row, column], stage.z_mm)
    stage.bead_x_mm, stage.bead_y_mm, stage.bead_z_mm = stage.x_mm, stage.y_mm, stage.z_mm


@inlined
def mark_trail(stage: Record, extruder: Record, trail: Records) -> None:
    """Marks that do not fit are still counted."""
    if extruder.travel_steps == stage.marked_filament_steps:
        return
    stage.marked_filament_steps = extruder.travel_steps
    if stage.marks < len(trail):
        mark = trail[stage.marks]
        mark.at_s = stage.now_s
        mark.x_mm, mark.y_mm, mark.z_mm = stage.x_mm, stage.y_mm, stage.z_mm
        mark.filament_mm = extruder.travel_steps * extruder.mm_per_step
    stage.marks += 1


@inlined
def is_sinking(motor: Record) -> bool:
    return motor.sink_left_mm > 0 and not motor.is_enabled


@inlined
def sink(stage: Record, motor: Record, part: PartHeights, elapsed_s: float) -> None:
    """Lower a released carriage, until friction, the print or the bed stops it."""
    row, column = _cell(stage, part)
    room_mm = stage.z_mm - max(part[row, column], 0.0)
    drop_mm = min(motor.sink_mm_s * elapsed_s, motor.sink_left_mm)
    if room_mm < drop_mm:
        motor.sink_left_mm = 0.0
        if part[row, column] > 0:
            stage.has_sunk_onto_part = 1
    else:
        motor.sink_left_mm -= drop_mm
        motor.height_steps -= drop_mm / motor.mm_per_step
