"""What keeps the effector from being a rigid, level point: springy belts and frame, and unequal rods."""

import math
from functools import lru_cache
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from gcode_host.sim.conditions import Conditions, Triple
from gcode_host.sim.mechanics import Mechanics
from gcode_host.sim.records import EXTRUDER, STAGE, Chips, Motors, Runs, Stages
from gcode_host.sim.runs import steps_due_by, ticks_at
from gcode_host.sim.stage import locate_nozzle
from kinematics.jit import kernel

Floats = NDArray[np.float64]
Matrix = Annotated[Floats, 2]

_BELT_BEYOND_TRAVEL_MM = 60.0
_ROD_SPACING_MM = 46.0
_RESTIFFEN_MM = 1.0


@kernel
def _foresee_nozzle(
    stages: Stages,
    chips: Chips,
    motors: Motors,
    runs: Runs,
    later: Motors,
    times_s: Floats,
    path_mm: Matrix,
) -> None:
    """Where the queued steps will put the nozzle. `stages` and `later`, a copy of `motors`, are scratch."""
    for sample in range(len(times_s)):
        for row in range(EXTRUDER):
            ticks = ticks_at(chips[motors[row].chip], times_s[sample])
            later[row].height_steps = motors[row].height_steps + steps_due_by(motors, runs, row, ticks)
        locate_nozzle(stages[0], later)
        path_mm[sample, 0] = stages[0].x_mm
        path_mm[sample, 1] = stages[0].y_mm
        path_mm[sample, 2] = stages[0].z_mm


@kernel
def _ring(
    state: Matrix, stiffness: Matrix, drag: float, step_s: float, path_mm: Matrix, accel: Matrix
) -> None:
    """A mass that springs pull towards the path. `state` is its position and its speed half a step ago."""
    for sample in range(len(path_mm)):
        for axis in range(3):
            pull = 0.0
            for other in range(3):
                pull += stiffness[axis, other] * (path_mm[sample, other] - state[0, other])
            accel[sample, axis] = (pull - drag * state[1, axis]) / (1 + drag * step_s / 2)
        for axis in range(3):
            state[1, axis] += accel[sample, axis] * step_s
            state[0, axis] += state[1, axis] * step_s


class Effector:
    def __init__(self, mechanics: Mechanics, conditions: Conditions) -> None:
        self._mechanics = mechanics
        self._ringing = conditions.ringing
        self._rod_mismatch_mm = np.array(conditions.rod_mismatch_mm)
        self._towers = mechanics.motor_states[:EXTRUDER]
        self._stages = np.zeros(1, STAGE)
        self._state = np.zeros((2, 3))
        self._stiffness = np.zeros((3, 3))
        self._stiffened_at_mm: Floats | None = None
        self.rotation = lru_cache(maxsize=64)(self._rotation)

    def stiffness(self, nozzle_mm: Triple | Floats) -> Floats:
        """Acceleration for each millimetre that the effector is pushed aside, here."""
        ringing = self._ringing
        usual = self._belt_compliance((0.0, 0.0, 20.0), (1.0, 1.0, 1.0))[0, 0]
        belts = self._belt_compliance(nozzle_mm, ringing.belt_stiffness) / usual
        compliance = ringing.belt_share * belts + (1 - ringing.belt_share) * np.eye(3)
        return (2 * math.pi * ringing.centre_hz) ** 2 * np.linalg.inv(compliance)

    def come_to_rest(self) -> None:
        """The ringing is followed only while an accelerometer feels it."""
        self._stiffened_at_mm = None

    def accelerations_mm_s2(self, times_s: Floats, step_s: float) -> Floats:
        """At even times, which begin about now and follow on from the last call's."""
        mechanics = self._mechanics
        mechanics.settle()
        path_mm = np.empty((len(times_s), 3))
        later = self._towers.copy()
        _foresee_nozzle(self._stages, mechanics.chips, self._towers, mechanics.runs, later, times_s, path_mm)
        return self.follow(path_mm, step_s)

    def follow(self, path_mm: Floats, step_s: float) -> Floats:
        """Its accelerations while the steps take the nozzle along a short path."""
        if self._stiffened_at_mm is None:
            self._state[:] = path_mm[0], (0, 0, 0)
        if self._stiffened_at_mm is None or math.dist(self._stiffened_at_mm, path_mm[0]) > _RESTIFFEN_MM:
            self._stiffened_at_mm, self._stiffness = path_mm[0], self.stiffness(path_mm[0])
        drag = 4 * math.pi * self._ringing.centre_hz * self._ringing.damping_ratio
        accel_mm_s2 = np.empty_like(path_mm)
        _ring(self._state, self._stiffness, drag, step_s, path_mm, accel_mm_s2)
        return accel_mm_s2

    def rise_mm(self, x_mm: float, y_mm: float, offset_mm: tuple[float, float]) -> float:
        """How much higher the tilt puts a point of the effector that is beside the nozzle."""
        if not self._rod_mismatch_mm.any():
            return 0.0
        return float(self.rotation(round(x_mm, 1), round(y_mm, 1))[2, :2] @ offset_mm)

    def _rods_mm(self, x_mm: float, y_mm: float) -> Floats:
        """A row a tower: from the effector up to the carriage."""
        towers = self._towers
        east_mm, north_mm = towers["tower_x_mm"] - x_mm, towers["tower_y_mm"] - y_mm
        return np.column_stack([east_mm, north_mm, np.sqrt(towers["arm_mm"] ** 2 - east_mm**2 - north_mm**2)])

    def _belt_compliance(self, nozzle_mm: Triple | Floats, belt_stiffness: Triple) -> Floats:
        """A carriage hangs between two spans of its belt, and is stiffest when one of them is short."""
        rods_mm = self._rods_mm(nozzle_mm[0], nozzle_mm[1])
        span_mm = np.maximum(nozzle_mm[2] + rods_mm[:, 2], 0) + _BELT_BEYOND_TRAVEL_MM
        loop_mm = 2 * (self._towers["zero_height_mm"] + 2 * _BELT_BEYOND_TRAVEL_MM)
        stretch = span_mm * (loop_mm - span_mm) / loop_mm / belt_stiffness
        nozzle_per_carriage = np.linalg.inv(rods_mm / rods_mm[:, 2:])
        return nozzle_per_carriage * stretch @ nozzle_per_carriage.T

    def _rotation(self, x_mm: float, y_mm: float) -> Floats:
        """The attitude at which the two rods of each pair differ as they were made to: Newton's method."""
        rods_mm = self._rods_mm(x_mm, y_mm)
        across = np.column_stack([-self._towers["tower_y_mm"], self._towers["tower_x_mm"], np.zeros(3)])
        joints_mm = across * _ROD_SPACING_MM / 2 / np.linalg.norm(across, axis=1, keepdims=True)

        def misfit_mm(angles: Floats) -> Floats:
            moved_mm = joints_mm @ _turned(angles).T - joints_mm
            left_mm, right_mm = (np.linalg.norm(rods_mm - side * moved_mm, axis=1) for side in (1, -1))
            return left_mm - right_mm - self._rod_mismatch_mm

        angles = np.zeros(3)
        slopes = np.column_stack([misfit_mm(nudge) - misfit_mm(-nudge) for nudge in 1e-4 * np.eye(3)]) / 2e-4
        for _ in range(4):
            angles -= np.linalg.solve(slopes, misfit_mm(angles))
        return _turned(angles)


def _turned(angles: Floats) -> Floats:
    """Cayley's rotation matrix, which for small angles turns by these about X, Y and Z."""
    skew = np.cross(np.eye(3), angles / 2)
    return np.linalg.inv(np.eye(3) - skew) @ (np.eye(3) + skew)
