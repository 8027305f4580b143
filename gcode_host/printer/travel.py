"""The printer's own moves: lifting, parking, and the way back to the part. They are queued, not waited for.

Nothing printed can lie above the dome that the switches allow. So a path at the part's height, or just under
the dome where that is lower, always fits and never touches the part.
"""

import math
from collections.abc import Iterator

import numpy as np

from gcode_host.motion.limits import Limits
from gcode_host.motion.mesh import uncorrected_z
from gcode_host.motion.moves import MOVE, Chunk, E, Moves, X, Y, Z
from gcode_host.motion.timeline import Point
from gcode_host.part import Head, PrintedPart
from gcode_host.printer.player import Player

BY_PAUSE = -1.0  # the `span` of a move whose filament is made good before the job goes on
LIFT_MM = 10.0
# Larger than any printer's, since nobody has checked the printer's own moves against the real one.
ANY_HEAD = Head(70.0, 1.0, 70.0, 1.0, 90.0)
_APPROACH_MM = 2.0
_UNDER_DOME_MM = 0.05
_PARK_CLEARANCE_MM = 15.0
_PARK_SHARE = 0.95  # of the print radius, at most
_PARK_HEADINGS = 12
_CHORD_MM = 2.0
_SPEED_MM_S = 100.0
_ACCEL_MM_S2 = 1000.0
_FILAMENT_MM_S = 25.0
_SAME_MM = 1e-6


def lays_bead(moves: Moves) -> np.ndarray:
    along_mm = moves["end_mm"] - moves["start_mm"]
    return (along_mm[:, E] > 0) & ((along_mm[:, X] != 0) | (along_mm[:, Y] != 0))


def lift(player: Player, part: PrintedPart) -> None:
    """Straight up, as far as fits."""
    x_mm, y_mm, z_mm = here = _nozzle_mm(player)
    height_mm = min(max(z_mm, part.top_mm) + LIFT_MM, _ceiling_mm(player.timeline.limits, x_mm, y_mm))
    _go(player, [here, (x_mm, y_mm, max(height_mm, z_mm))])


def park(player: Player, part: PrintedPart) -> None:
    """Lift, and go beside the part by a way that the whole head clears, if there is one."""
    lift(player, part)
    limits = player.timeline.limits
    here = _nozzle_mm(player)
    for spot in _park_spots(limits, here, part) if part.exists else ():
        is_clear = part.clear_height_mm(here, spot) + _APPROACH_MM <= here[Z]
        if is_clear and not limits.inspect(_moves(limits, [here, spot])):
            _go(player, [here, spot])
            return


def go_back(player: Player, part: PrintedPart, physical_mm: Point) -> None:
    """Come down on a point from above."""
    limits = player.timeline.limits
    here = _nozzle_mm(player)
    target = _uncorrected(limits, physical_mm)
    height_mm = max(part.top_mm, target[Z]) + _APPROACH_MM
    is_above = math.dist(here[:Z], target[:Z]) < _SAME_MM
    _go(player, [here, *([] if is_above else _crossing(limits, here, target, height_mm)), target])


def straight(player: Player, physical_mm: Point) -> Moves:
    """The move that gets there directly, or none if the nozzle is there."""
    limits = player.timeline.limits
    return _long_enough(_moves(limits, [_nozzle_mm(player), _uncorrected(limits, physical_mm)]))


def feeding(player: Player, length_mm: float) -> Moves:
    moves = _moves(player.timeline.limits, [_nozzle_mm(player)] * 2)
    moves["end_mm"][:, E] = length_mm
    moves["speed_mm_s"] = _FILAMENT_MM_S
    return moves


def _park_spots(limits: Limits, here: Point, part: PrintedPart) -> Iterator[Point]:
    """The nearest first."""
    radius_mm = min(part.radius_mm + _PARK_CLEARANCE_MM, _PARK_SHARE * limits.machine.motion.print_radius_mm)
    heading = math.atan2(here[Y], here[X])
    for turn in sorted(range(-_PARK_HEADINGS // 2, _PARK_HEADINGS // 2), key=abs):
        angle = heading + turn * math.tau / _PARK_HEADINGS
        yield radius_mm * math.cos(angle), radius_mm * math.sin(angle), here[Z]


def _crossing(limits: Limits, start: Point, end: Point, height_mm: float) -> list[Point]:
    """From over the start to over the end, at this height or just under the dome."""
    count = math.ceil(math.dist(start[:Z], end[:Z]) / _CHORD_MM) + 1
    spots = np.linspace(start[:Z], end[:Z], count).tolist()
    points = [(x_mm, y_mm, min(height_mm, _ceiling_mm(limits, x_mm, y_mm))) for x_mm, y_mm in spots]
    return [points[0], points[-1]] if all(point[Z] == height_mm for point in points) else points


def _ceiling_mm(limits: Limits, x_mm: float, y_mm: float) -> float:
    room_mm = limits.delta.max_heights_mm - limits.delta.heights((x_mm, y_mm, 0.0))
    return _uncorrected(limits, (x_mm, y_mm, float(room_mm.min()) - _UNDER_DOME_MM))[Z]


def _nozzle_mm(player: Player) -> Point:
    return _uncorrected(player.timeline.limits, player.timeline.position_mm)


def _uncorrected(limits: Limits, physical_mm: Point) -> Point:
    return physical_mm[X], physical_mm[Y], uncorrected_z(limits.corrections.mesh, *physical_mm)


def _moves(limits: Limits, points: list[Point]) -> Moves:
    motion = limits.machine.motion
    moves = np.zeros(len(points) - 1, MOVE)
    moves["start_mm"][:, :E] = points[:-1]
    moves["end_mm"][:, :E] = points[1:]
    moves["speed_mm_s"] = min(_SPEED_MM_S, motion.max_velocity_mm_s)
    moves["accel_mm_s2"] = min(_ACCEL_MM_S2, motion.max_accel_mm_s2)
    moves["corner_speed_mm_s"] = motion.square_corner_velocity_mm_s
    return moves


def _long_enough(moves: Moves) -> Moves:
    return moves[np.abs(moves["end_mm"] - moves["start_mm"]).max(axis=1) > _SAME_MM]


def _go(player: Player, points: list[Point]) -> None:
    """The moves are checked like any others."""
    player.add(Chunk(_long_enough(_moves(player.timeline.limits, points))))
