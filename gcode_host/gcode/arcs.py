"""The geometry of G2 and G3, in the arc's own plane."""

import math
from typing import NamedTuple

from kinematics.jit import inlined

MAX_ARC_MM = 5000.0
OFF_CIRCLE_MM = 0.05  # an end this far off its circle is worth a warning
# Without [gcode_arcs], chords stay this near to the arc, and no longer than this.
_CHORD_ERROR_MM = 0.005
_LONGEST_CHORD_MM = 1.0
_CLOSED_MM = 1e-7

Planar = tuple[float, float]


class Arc(NamedTuple):
    centre: Planar
    radius_mm: float
    start_rad: float
    sweep_rad: float
    off_circle_mm: float


@inlined
def centre_from_radius(start: Planar, end: Planar, radius_mm: float, clockwise: bool) -> Planar:
    """The centre's offset from the start; NaN if there is none. A negative radius takes the long way."""
    across = end[0] - start[0]
    up = end[1] - start[1]
    chord_mm = math.hypot(across, up)
    if chord_mm < _CLOSED_MM or chord_mm / 2 - abs(radius_mm) > OFF_CIRCLE_MM / 2:
        return math.nan, math.nan
    # A half circle's radius is often rounded down.
    to_left = math.sqrt(max(radius_mm**2 - chord_mm**2 / 4, 0.0)) / chord_mm
    if clockwise == (radius_mm > 0.0):
        to_left = -to_left
    return across / 2 - up * to_left, up / 2 + across * to_left


@inlined
def arc_through(start: Planar, end: Planar, to_centre: Planar, clockwise: bool) -> Arc:
    """An arc on the start's radius, round to the end's bearing. One that ends at its start is a circle."""
    centre = start[0] + to_centre[0], start[1] + to_centre[1]
    radius_mm = math.hypot(to_centre[0], to_centre[1])
    start_rad = math.atan2(-to_centre[1], -to_centre[0])
    end_rad = math.atan2(end[1] - centre[1], end[0] - centre[0])
    turn = -1.0 if clockwise else 1.0
    sweep_rad = (turn * (end_rad - start_rad)) % math.tau
    if math.hypot(end[0] - start[0], end[1] - start[1]) < _CLOSED_MM:
        sweep_rad = math.tau
    elif math.tau - sweep_rad < 1e-12:
        sweep_rad = 0.0
    off_circle_mm = abs(math.hypot(end[0] - centre[0], end[1] - centre[1]) - radius_mm)
    return Arc(centre, radius_mm, start_rad, turn * sweep_rad, off_circle_mm)


@inlined
def chord_count(arc: Arc, length_mm: float, resolution_mm: float) -> int:
    if resolution_mm > 0.0:
        return max(int(length_mm / resolution_mm), 1)
    chord_mm = min(math.sqrt(8 * arc.radius_mm * _CHORD_ERROR_MM), _LONGEST_CHORD_MM)
    return max(math.ceil(arc.radius_mm * abs(arc.sweep_rad) / chord_mm), 1)


@inlined
def point_on(arc: Arc, share: float) -> Planar:
    angle_rad = arc.start_rad + share * arc.sweep_rad
    return (
        arc.centre[0] + arc.radius_mm * math.cos(angle_rad),
        arc.centre[1] + arc.radius_mm * math.sin(angle_rad),
    )
