"""Cutting planned moves at a moment: to say where the nozzle is, to brake, and to keep the rest."""

import math
from typing import Any

import numpy as np

from gcode_host.motion.moves import Moves, join_moves
from gcode_host.motion.segments import Floats


def index_at(moves: Moves, time_s: float) -> int:
    """The move that is playing; the first or the last for a time outside them."""
    return max(int(moves["start_s"].searchsorted(time_s, "right")) - 1, 0)


def phases_until(move: Any, time_s: float) -> list[float]:
    """How long the move has spent accelerating, cruising and slowing."""
    left_s, phases_s = max(time_s - move["start_s"], 0.0), []
    for phase in ("accel_s", "cruise_s", "decel_s"):
        phases_s.append(float(min(left_s, move[phase])))
        left_s -= phases_s[-1]
    return phases_s


def distance_mm(move: Any, accel_s: float, cruise_s: float, decel_s: float) -> float:
    rate_mm_s2 = move["accel_limit_mm_s2"]
    speed_mm_s = move["start_mm_s"] + rate_mm_s2 * accel_s
    ramps_mm = rate_mm_s2 * (accel_s**2 + decel_s**2) / 2
    return float(min(speed_mm_s * (accel_s + cruise_s + decel_s) - ramps_mm, move["length_mm"]))


def point_along(move: Any, done_mm: float) -> Floats:
    """X, Y, Z and E."""
    if done_mm >= move["length_mm"]:
        return move["end_mm"].copy()
    return move["start_mm"] + (move["end_mm"] - move["start_mm"]) * (done_mm / move["length_mm"])


def span_along(move: Any, done_mm: float, waited_s: float) -> float:
    """How many of the job's moves are done, this far along one of them or this long into a dwell."""
    if move["length_mm"]:
        share = done_mm / move["length_mm"]
    else:
        share = waited_s / move["dwell_s"] if move["dwell_s"] else 0.0
    first, last = move["span"].tolist()
    return first + (last - first) * min(float(share), 1.0)


def rest_of(moves: Moves, index: int, done_mm: float, waited_s: float) -> Moves:
    """The moves from this far along one of them, to be planned again."""
    rest = join_moves(moves[index:])
    first = rest[0]
    first["span"][0] = span_along(first, done_mm, waited_s)
    first["start_mm"], first["dwell_s"] = point_along(first, done_mm), max(first["dwell_s"] - waited_s, 0.0)
    return rest


def brake(moves: Moves, time_s: float) -> tuple[Moves, Moves]:
    """Moves that slow to rest from this moment on, along the same path, and the rest of that path.

    The plan ends at rest, and braking is never faster than the plan, so every corner can be taken.
    """
    played, index = join_moves(moves), index_at(moves, time_s)
    accel_s, cruise_s, _ = phases_until(played[index], time_s)
    while True:
        move = played[index]
        rate_mm_s2, done_mm = move["accel_limit_mm_s2"], distance_mm(move, accel_s, cruise_s, 0.0)
        speed_mm_s = move["start_mm_s"] + rate_mm_s2 * accel_s
        end_mm_s = math.sqrt(max(speed_mm_s**2 - 2 * rate_mm_s2 * (move["length_mm"] - done_mm), 0.0))
        move["accel_s"], move["cruise_s"], move["cruise_mm_s"] = accel_s, cruise_s, speed_mm_s
        move["decel_s"] = (speed_mm_s - end_mm_s) / rate_mm_s2
        if end_mm_s < 1e-3 or index + 1 == len(played):
            break
        index, accel_s, cruise_s = index + 1, 0.0, 0.0
        played[index]["start_mm_s"] = end_mm_s
        played[index]["start_s"] = move["start_s"] + (move["accel_s"] + move["cruise_s"] + move["decel_s"])
    stop_mm = float(np.minimum(done_mm + speed_mm_s**2 / (2 * rate_mm_s2), move["length_mm"]))
    move["span"][1] = span_along(move, stop_mm, cruise_s)
    move["end_mm"], move["length_mm"] = point_along(move, stop_mm), stop_mm
    move["dwell_s"] = min(move["dwell_s"], cruise_s)
    return played[: index + 1], rest_of(moves, index, stop_mm, cruise_s)
