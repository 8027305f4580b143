"""`tune speed`: a ladder of speeds and accelerations, the pattern run at each rung, and the limits to use."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from gcode_host.motion.board_limits import BoardLimits
from gcode_host.motion.geometry import delta_of
from gcode_host.motion.moves import MOVE, Chunk
from gcode_host.motion.planner import Planner
from gcode_host.tuning.results import Changes, SpeedResult, Trial, Value
from gcode_host.tuning.spectra import Floats
from machines import Machine

MARGIN = 0.7  # of what was last seen to work: motors weaken as they warm up, and the edge asks more of them
_SHARES = 0.5 * 1.2 ** np.arange(11)  # of max_accel; the speed goes with the root
_RADIUS_SHARE = 0.65
_HEIGHT_SHARE = 0.45  # of home's, which leaves a carriage that slips much room each way


def ladder(machine: Machine) -> list[tuple[float, float]]:
    """Speeds and accelerations, from well under the configured ones."""
    motion = machine.motion
    return [
        (round(motion.max_velocity_mm_s * math.sqrt(share), 1), round(motion.max_accel_mm_s2 * share, 1))
        for share in _SHARES.tolist()
    ]


def unleashed(machine: Machine) -> Machine:
    """With limits that allow the whole ladder. Those of Z stay, since homing uses them."""
    speed_mm_s, accel_mm_s2 = ladder(machine)[-1]
    motion = replace(
        machine.motion,
        max_velocity_mm_s=speed_mm_s,
        max_accel_mm_s2=accel_mm_s2,
        max_carriage_velocity_mm_s=machine.motion.max_carriage_velocity_mm_s * math.sqrt(_SHARES[-1]),
        max_carriage_accel_mm_s2=machine.motion.max_carriage_accel_mm_s2 * float(_SHARES[-1]),
    )
    return replace(machine, motion=motion)


def pattern_mm(machine: Machine) -> Floats:
    """From the centre: towards each tower and straight away from it, which is hardest on its motor."""
    radius_mm = _RADIUS_SHARE * min(machine.motion.print_radius_mm, machine.motion.delta_radius_mm)
    angles = np.radians([tower.angle_deg for tower in machine.towers])
    tips_mm = radius_mm * np.column_stack([np.cos(angles), np.sin(angles)])
    flat_mm = [(0, 0), *(side * tip_mm for tip_mm in tips_mm for side in (1, -1, 1)), (0, 0)]
    z_mm = _HEIGHT_SHARE * delta_of(machine).home_mm[2]
    return np.column_stack([flat_mm, np.full(len(flat_mm), z_mm)]).round(3) + 0.0


def reached(
    machine: Machine, board: BoardLimits, speed_mm_s: float, accel_mm_s2: float
) -> tuple[float, float]:
    """What the pattern really tries: its moves are short, and the board may not step so fast."""
    path_mm = pattern_mm(machine)
    moves = np.zeros(len(path_mm) - 1, MOVE)
    moves["start_mm"][:, :3] = path_mm[:-1]
    moves["end_mm"][:, :3] = path_mm[1:]
    moves["speed_mm_s"] = speed_mm_s
    moves["accel_mm_s2"] = accel_mm_s2
    planner = Planner(machine, board)
    planned = np.concatenate([planner.push(Chunk(moves)).moves, planner.finish().moves])
    return round(float(planned["cruise_mm_s"].max()), 1), round(float(planned["accel_limit_mm_s2"].max()), 1)


def conclude(machine: Machine, trials: Sequence[Trial], shaper_accel_mm_s2: float = math.inf) -> SpeedResult:
    motion, last = machine.motion, trials[-1]
    clean = [trial for trial in trials if not trial.lost_full_steps]
    setting = f"{last.speed_mm_s:,.0f} mm/s and {last.accel_mm_s2:,.0f} mm/s²"
    if last.lost_full_steps:
        advice = [f"Steps were lost at {setting}, by tower {', '.join(last.lost_full_steps)}."]
    else:
        advice = [f"No step was lost up to {setting}, where the test ends."]
    if not clean:
        advice.append(
            "That was the gentlest test: check the motors' current, the belts and the pulleys' screws."
        )
        return SpeedResult(
            title="Speed", values=[], advice=advice, trials=list(trials), max_velocity=None, max_accel=None
        )
    # If the board kept the speed from rising, the acceleration alone made the motors slip.
    is_speed_to_blame = last.speed_mm_s > clean[-1].speed_mm_s or not last.lost_full_steps
    speed_mm_s = _rounded_down(clean[-1].speed_mm_s * (MARGIN if is_speed_to_blame else 1))
    accel_mm_s2 = _rounded_down(MARGIN * clean[-1].accel_mm_s2)
    if not last.lost_full_steps:
        speed_mm_s = max(speed_mm_s, motion.max_velocity_mm_s)
        accel_mm_s2 = max(accel_mm_s2, motion.max_accel_mm_s2)
    if shaper_accel_mm_s2 < accel_mm_s2:
        advice.append(
            f"The motors could take {accel_mm_s2:,.0f} mm/s², but the shaper would round corners too much."
        )
        accel_mm_s2 = shaper_accel_mm_s2
    advice.append(f"Use max_velocity {speed_mm_s:g} and max_accel {accel_mm_s2:g}, which leave a margin.")
    values = [
        Value("max_velocity", speed_mm_s, previous=motion.max_velocity_mm_s, digits=0),
        Value("max_accel", accel_mm_s2, previous=motion.max_accel_mm_s2, digits=0),
    ]
    return SpeedResult(
        title="Speed",
        values=values,
        advice=advice,
        trials=list(trials),
        max_velocity=speed_mm_s,
        max_accel=accel_mm_s2,
    )


def changes(machine: Machine, result: SpeedResult) -> Changes:
    """Z's limits follow the others unless they are written, and were not tested, so they must not rise."""
    if result.max_velocity is None or result.max_accel is None:
        return {}
    motion = machine.motion
    options: dict[str, str | None] = {}
    for name, limit, z_limit in (
        ("velocity", result.max_velocity, motion.max_z_velocity_mm_s),
        ("accel", result.max_accel, motion.max_z_accel_mm_s2),
    ):
        options[f"max_{name}"] = f"{limit:g}"
        is_written = f"max_z_{name}" in machine.config["printer"]
        if z_limit > limit if is_written else z_limit < limit:
            options[f"max_z_{name}"] = f"{min(z_limit, limit):g}"
    return {"printer": options}


def _rounded_down(value: float) -> float:
    """To two figures."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return math.floor(value / unit) * unit
