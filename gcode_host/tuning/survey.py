"""Where `tune resonances` shakes the effector, and how hard."""

import math
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from gcode_host.motion.geometry import delta_of
from gcode_host.tuning.resonances import CENTRE
from gcode_host.tuning.shaking import Point, Shake, ShakingRefused, carriage_ratios, require_possible
from machines import Machine
from machines.sections.resonance_tester import Shaking

_LEAST_HEIGHT_MM = 20.0
_EDGE_SHARE = 0.75  # of the print radius
_HIGH_SHARE = 0.6  # of the height of home
_HZ_PER_S = 4.0  # The whole sweep's spectrum does not depend on this: only the noise does.
_NEARER = 0.9
_WIDEST = Shaking()


class Station(NamedTuple):
    place: str
    direction: str
    shake: Shake
    tower: str | None = None


def survey_stations(machine: Machine) -> list[Station]:
    """Off the centre, a delta rings along the radius and across it, so those are the directions to shake."""
    tester, motion = machine.resonance_tester, machine.motion
    z_mm = max([_LEAST_HEIGHT_MM, *(point[2] for point in (tester.points_mm[:1] if tester else ()))])
    radius_mm = _EDGE_SHARE * min(motion.print_radius_mm, motion.delta_radius_mm)
    towers = sorted(machine.towers, key=lambda tower: tower.angle_deg % 360)
    stations = [
        Station(CENTRE, f"towards {tower.name}", _shake(machine, 0, tower.angle_deg, z_mm, 0), tower.name)
        for tower in machine.towers
    ]
    for tower, following in zip(towers, [*towers[1:], towers[0]], strict=True):
        between_deg = tower.angle_deg + (following.angle_deg - tower.angle_deg) % 360 / 2
        places = {
            f"near {tower.name}": tower.angle_deg,
            f"between {tower.name} and {following.name}": between_deg,
        }
        stations += [
            Station(place, direction, _shake(machine, radius_mm, angle_deg, z_mm, turn_deg))
            for place, angle_deg in places.items()
            for direction, turn_deg in (("outwards", 0), ("across", 90))
        ]
    high_mm = _HIGH_SHARE * float(delta_of(machine).home_mm[2])
    return stations + [
        Station("higher up", axis, _shake(machine, 0, angle_deg, high_mm, 0))
        for axis, angle_deg in (("X", 0), ("Y", 90))
    ]


def _shake(machine: Machine, radius_mm: float, angle_deg: float, z_mm: float, turn_deg: float) -> Shake:
    """As far out as the machine can do it."""
    configured = machine.resonance_tester.shaking if machine.resonance_tester else _WIDEST
    # A range that suits the centre may miss the peaks elsewhere, so only the strength is the owner's.
    shaking = replace(
        configured,
        start_hz=_WIDEST.start_hz,
        end_hz=max(configured.end_hz, _WIDEST.end_hz),
        hz_per_s=_HZ_PER_S,
    )
    shaking = replace(shaking, accel_per_hz=configured.accel_per_hz * configured.end_hz / shaking.end_hz)
    while True:
        x_mm, y_mm, _ = _heading(angle_deg, radius_mm)
        shake = Shake(shaking, (x_mm, y_mm, z_mm), _heading(angle_deg + turn_deg, 1.0))
        try:
            shake = _within_carriage_limit(machine, shake)
            require_possible(machine, shake)
        except ShakingRefused:
            if radius_mm < 1:
                raise
            radius_mm *= _NEARER
        else:
            return shake


def _within_carriage_limit(machine: Machine, shake: Shake) -> Shake:
    """Near the edge a carriage moves much more than the nozzle does."""
    at_centre = carriage_ratios(machine, shake._replace(point_mm=(0.0, 0.0, shake.point_mm[2]))).max()
    allowed = max(at_centre, machine.motion.max_carriage_accel_mm_s2 / shake.top_accel_mm_s2)
    share = float(np.fmin(1.0, allowed / carriage_ratios(machine, shake).max()))
    shaking = shake.shaking
    return shake._replace(
        shaking=replace(
            shaking,
            accel_per_hz=round(shaking.accel_per_hz * share, 1),
            sway_accel_mm_s2=round(shaking.sway_accel_mm_s2 * share, 1),
        )
    )


def _heading(angle_deg: float, length: float) -> Point:
    angle = math.radians(angle_deg)
    return round(length * math.cos(angle), 4) + 0.0, round(length * math.sin(angle), 4) + 0.0, 0.0
