"""Kernels that judge each move along its whole length, and find how fast it may go."""

import math
from typing import Annotated, Any

from gcode_host.motion.mesh import Mesh, correction_mm
from gcode_host.motion.moves import COLD, NEAR_LIMIT, UNHOMED, E, Moves, X, Y, Z
from gcode_host.motion.rules import (
    BELOW_BED,
    CARRIAGE_ACCEL,
    CARRIAGE_SPEED,
    EXTRUDER_SPEED,
    MAX_CARRIAGE_RATIO,
    NO_EXTRUDER,
    NOT_HOMED,
    NOT_SLOWED,
    OUTSIDE_RADIUS,
    ROD_TOO_LEVEL,
    RULES,
    STEP_RATE,
    TOO_COLD,
    TOO_LONG,
    TOO_WIDE,
    Z_SPEED,
)
from kinematics.jit import inlined, kernel
from kinematics.towers import ALLOWED, ROUNDING_MM, Towers, judge, move_peak_mm, rod_rise_mm

Point = tuple[float, float, float]

_LEVEL_COSINE = MAX_CARRIAGE_RATIO / math.hypot(MAX_CARRIAGE_RATIO, 1)
_BRIEF_OVERLOAD = 1.1  # of the board's step rate, which has a wider margin than this
_MESH_CHORD_MM = 0.25
_MAX_MESH_CHORDS = 8000  # enough for any move within reach


@inlined
def _refuse(move: Any, verdict: int, tower: int, excess: float) -> None:
    """The first verdict stands."""
    if move.verdict == ALLOWED:
        move.verdict, move.tower, move.excess = verdict, tower, excess


@inlined
def _point_at(move: Any, share: float) -> Point:
    start, end = move.start_mm, move.end_mm
    return (
        start[X] + share * (end[X] - start[X]),
        start[Y] + share * (end[Y] - start[Y]),
        start[Z] + share * (end[Z] - start[Z]),
    )


@inlined
def _measure(move: Any, towers: Any, start: Point, end: Point) -> None:
    for index in range(3):
        headroom_mm = towers[index].top_mm - move_peak_mm(towers[index], start, end)
        if not headroom_mm >= move.headroom_mm[index] and not math.isnan(move.headroom_mm[index]):
            move.headroom_mm[index] = headroom_mm


@inlined
def _measure_path(move: Any, towers: Any, rules: Any, mesh: Mesh) -> float:
    """Set each carriage's headroom, and return the lowest Z after the start.

    A move that the mesh could take past a limit is measured again, along its corrected path.
    """
    start = move.start_mm[X], move.start_mm[Y], move.start_mm[Z]
    end = move.end_mm[X], move.end_mm[Y], move.end_mm[Z]
    _measure(move, towers, start, end)
    margin_mm = mesh.largest_correction_mm
    if margin_mm == 0.0 or math.isnan(move.headroom_mm[0] + move.headroom_mm[1] + move.headroom_mm[2]):
        return end[Z]
    if _least_headroom_mm(move) > margin_mm and min(start[Z], end[Z]) - margin_mm > rules.minimum_z_mm:
        return end[Z]
    chords = int(min(math.hypot(end[X] - start[X], end[Y] - start[Y]) / _MESH_CHORD_MM, _MAX_MESH_CHORDS)) + 1
    is_near_top = _least_headroom_mm(move) <= margin_mm
    for index in range(3 * is_near_top):
        move.headroom_mm[index] = math.inf
    lowest_mm = math.inf
    for chord in range(chords + 1):
        x_mm, y_mm, z_mm = _point_at(move, chord / chords)
        end = x_mm, y_mm, z_mm + correction_mm(mesh, x_mm, y_mm, z_mm)
        if chord:
            lowest_mm = min(lowest_mm, end[Z])
            if is_near_top:
                _measure(move, towers, start, end)
        start = end
    return lowest_mm


@inlined
def _least_headroom_mm(move: Any) -> float:
    return min(move.headroom_mm[0], move.headroom_mm[1], move.headroom_mm[2])


@inlined
def _judge_path(move: Any, towers: Any, rules: Any, lowest_mm: float) -> None:
    """The print area is convex, so a move stays within it if its end does."""
    x_mm, y_mm = move.end_mm[X], move.end_mm[Y]
    for index in range(3):
        tower = towers[index]
        verdict, excess_mm = judge(tower, x_mm, y_mm, tower.top_mm - move.headroom_mm[index])
        if verdict != ALLOWED:
            _refuse(move, verdict, index, excess_mm)
    if x_mm * x_mm + y_mm * y_mm > (rules.print_radius_mm + ROUNDING_MM) ** 2:
        _refuse(move, OUTSIDE_RADIUS, -1, math.hypot(x_mm, y_mm) - rules.print_radius_mm)
    for index in range(3):
        tower = towers[index]
        away_mm2, most_mm = (x_mm - tower.x_mm) ** 2 + (y_mm - tower.y_mm) ** 2, tower.rod_mm * _LEVEL_COSINE
        if away_mm2 > most_mm * most_mm:
            _refuse(move, ROD_TOO_LEVEL, index, math.sqrt(away_mm2) - most_mm)
    if lowest_mm < rules.minimum_z_mm - ROUNDING_MM:
        _refuse(move, BELOW_BED, -1, rules.minimum_z_mm - lowest_mm)


@inlined
def _slow(move: Any, speed_mm_s: float, reason: int, tower: int) -> None:
    if speed_mm_s < move.speed_limit_mm_s:
        move.speed_limit_mm_s, move.slowed_by, move.slowed_tower = speed_mm_s, reason, tower


@inlined
def _soften(move: Any, accel_mm_s2: float) -> None:
    if accel_mm_s2 < move.accel_limit_mm_s2:
        move.accel_limit_mm_s2 = accel_mm_s2


@inlined
def _inspect_extrusion(move: Any, rules: Any, extrude_mm: float, has_xy: bool) -> None:
    if rules.filament_mm2 == 0.0:
        _refuse(move, NO_EXTRUDER, -1, 0.0)
    elif not has_xy or extrude_mm < 0.0:
        if abs(extrude_mm) > rules.e_only_mm + ROUNDING_MM:
            _refuse(move, TOO_LONG, -1, abs(extrude_mm) - rules.e_only_mm)
        path_per_e = move.length_mm / abs(extrude_mm)
        _slow(move, rules.e_speed_mm_s * path_per_e, EXTRUDER_SPEED, -1)
        _soften(move, rules.e_accel_mm_s2 * path_per_e)
    elif extrude_mm > max(rules.e_per_mm * move.length_mm, rules.e_negligible_mm):
        _refuse(move, TOO_WIDE, -1, (extrude_mm / move.length_mm - rules.e_per_mm) * rules.filament_mm2)
    if move.flags & COLD:
        _refuse(move, TOO_COLD, -1, 0.0)


@inlined
def _gearing(tower: Any, point_mm: Any, heading: Point) -> tuple[float, float]:
    """The first and second derivatives of a carriage's height along the path, as magnitudes."""
    per_rise = 1.0 / rod_rise_mm(tower, point_mm[X], point_mm[Y])
    fall = ((point_mm[X] - tower.x_mm) * heading[X] + (point_mm[Y] - tower.y_mm) * heading[Y]) * per_rise
    return abs(heading[Z] - fall), (1.0 - heading[Z] ** 2 + fall * fall) * per_rise


@inlined
def _limit_carriages(move: Any, towers: Any, rules: Any, heading: Point) -> float:
    """Returns a bound on the towers' steps for each mm of path. Both derivatives are largest at an end."""
    steps_per_mm = 0.0
    for index in range(3):
        start_ratio, start_bend = _gearing(towers[index], move.start_mm, heading)
        end_ratio, end_bend = _gearing(towers[index], move.end_mm, heading)
        ratio, bend_per_mm = max(start_ratio, end_ratio), max(start_bend, end_bend)
        steps_per_mm += ratio * rules.steps_per_mm[index]
        if ratio * move.speed_limit_mm_s > rules.carriage_speed_mm_s * (1 + 1e-12):
            _slow(move, rules.carriage_speed_mm_s / ratio, CARRIAGE_SPEED, index)
        # Even at a steady feed a carriage accelerates. That may take up to half of its limit.
        if 2 * bend_per_mm * move.speed_limit_mm_s**2 > rules.carriage_accel_mm_s2:
            _slow(move, math.sqrt(rules.carriage_accel_mm_s2 / (2 * bend_per_mm)), CARRIAGE_ACCEL, index)
        spare_mm_s2 = rules.carriage_accel_mm_s2 - bend_per_mm * move.speed_limit_mm_s**2
        if ratio * move.accel_limit_mm_s2 > spare_mm_s2:
            _soften(move, spare_mm_s2 / ratio)
    return steps_per_mm


@inlined
def _allow_for_shaping(move: Any, towers: Any, rules: Any, mesh: Mesh, flat_share: float) -> None:
    """Shaping moves X and Y early and late, by up to half the acceleration times its variance.

    A move to or from a switch accelerates gently enough that no carriage steps past it.
    """
    for index in range(3):
        tower = towers[index]
        for point_mm in (move.start_mm, move.end_mm):
            rise_mm = rod_rise_mm(tower, point_mm[X], point_mm[Y])
            ratio = tower.rod_mm / rise_mm
            stray_mm = 2 * ratio * move.speed_limit_mm_s * rules.shaper_spread_s + mesh.largest_correction_mm
            room_mm = tower.top_mm - point_mm[Z] - rise_mm
            if min(room_mm, move.headroom_mm[index]) < stray_mm or ratio > MAX_CARRIAGE_RATIO / 2:
                move.flags |= NEAR_LIMIT
                room_mm -= correction_mm(mesh, point_mm[X], point_mm[Y], point_mm[Z])
                spare_mm = max(room_mm, 0.0) + rules.guard_mm
                _soften(move, 2 * spare_mm / (ratio * flat_share * rules.shaper_variance_s2))


@inlined
def _inspect_travel(move: Any, towers: Any, rules: Any, mesh: Mesh, heading: Point) -> float:
    _judge_path(move, towers, rules, _measure_path(move, towers, rules, mesh))
    if heading[Z] != 0.0:
        _slow(move, rules.z_speed_mm_s / abs(heading[Z]), Z_SPEED, -1)
        _soften(move, rules.z_accel_mm_s2 / abs(heading[Z]))
    # A refused move is timed as if it could be made, and its rods may have no length to divide by.
    if move.verdict != ALLOWED or not _starts_in_reach(move, towers):
        return 0.0
    if rules.shaper_spread_s > 0.0:
        _allow_for_shaping(move, towers, rules, mesh, math.sqrt(heading[X] ** 2 + heading[Y] ** 2))
    return _limit_carriages(move, towers, rules, heading)


@inlined
def _starts_in_reach(move: Any, towers: Any) -> bool:
    is_inside = True
    for index in range(3):
        tower = towers[index]
        away_mm2 = (move.start_mm[X] - tower.x_mm) ** 2 + (move.start_mm[Y] - tower.y_mm) ** 2
        is_inside &= away_mm2 <= (tower.rod_mm * _LEVEL_COSINE + ROUNDING_MM) ** 2
    return is_inside


@inlined
def _allow_for_advance(move: Any, rules: Any, extrude_mm: float, steps_per_mm: float) -> None:
    """Pressure advance adds steps in proportion to the acceleration."""
    spare_steps_s = _BRIEF_OVERLOAD * rules.board_steps_s - steps_per_mm * move.speed_limit_mm_s
    _soften(move, spare_steps_s * move.length_mm / (move.advance_s * extrude_mm * rules.steps_per_mm[E]))


@inlined
def _inspect(move: Any, towers: Any, rules: Any, mesh: Mesh) -> None:
    move.verdict, move.tower, move.excess = NOT_HOMED if move.flags & UNHOMED else ALLOWED, -1, 0.0
    move.slowed_by, move.slowed_tower = NOT_SLOWED, -1
    move.speed_limit_mm_s, move.accel_limit_mm_s2 = move.speed_mm_s, move.accel_mm_s2
    for index in range(3):
        move.headroom_mm[index] = math.inf
    start, end = move.start_mm, move.end_mm
    dx_mm, dy_mm, dz_mm, extrude_mm = (
        end[X] - start[X],
        end[Y] - start[Y],
        end[Z] - start[Z],
        end[E] - start[E],
    )
    move.length_mm = math.sqrt(dx_mm * dx_mm + dy_mm * dy_mm + dz_mm * dz_mm)
    steps_per_mm = 0.0
    if move.length_mm == 0.0:
        move.length_mm = abs(extrude_mm)
        move.accel_limit_mm_s2 = (
            math.inf if extrude_mm != 0.0 and rules.filament_mm2 > 0.0 else move.accel_mm_s2
        )
    elif move.verdict == ALLOWED:
        per_mm = 1.0 / move.length_mm
        steps_per_mm = _inspect_travel(
            move, towers, rules, mesh, (dx_mm * per_mm, dy_mm * per_mm, dz_mm * per_mm)
        )
    if extrude_mm != 0.0:
        _inspect_extrusion(move, rules, extrude_mm, dx_mm != 0.0 or dy_mm != 0.0)
        steps_per_mm += abs(extrude_mm) / move.length_mm * rules.steps_per_mm[E]
    if steps_per_mm * move.speed_limit_mm_s > rules.board_steps_s:
        _slow(move, rules.board_steps_s / steps_per_mm, STEP_RATE, -1)
    if move.advance_s > 0.0 and extrude_mm > 0.0 and (dx_mm != 0.0 or dy_mm != 0.0):
        _allow_for_advance(move, rules, extrude_mm, steps_per_mm)


@kernel
def inspect_moves(moves: Moves, towers: Towers, rules: Annotated[Any, RULES], mesh: Mesh) -> int:
    """Fill in each move's verdict and limits. Returns how many are refused."""
    refused = 0
    for index in range(len(moves)):
        _inspect(moves[index], towers, rules[0], mesh)
        refused += moves[index].verdict != ALLOWED
    return refused
