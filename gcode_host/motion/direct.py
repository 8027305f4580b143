"""Plain moves that bypass the planner and the kinematics: homing, probing, and testing one motor."""

import math
from collections.abc import Sequence

import numpy as np

from gcode_host.motion.encode import Address, Encoder, StepPayloads
from gcode_host.motion.runs import Motors, Track
from gcode_host.motion.segments import Floats, Segments
from gcode_host.motion.steppers import WINDOW_S
from gcode_host.protocol.dictionary import Dictionary


class DirectMove:
    """A trapezoid from rest to rest. An acceleration of 0 starts and stops at once."""

    def __init__(self, distance_mm: float, speed_mm_s: float, accel_mm_s2: float) -> None:
        self.distance_mm = abs(distance_mm)
        self._speed_mm_s = min(speed_mm_s, math.sqrt(self.distance_mm * accel_mm_s2) or speed_mm_s)
        self._ramp_s = self._speed_mm_s / accel_mm_s2 if accel_mm_s2 and distance_mm else 0.0
        self.duration_s = self.distance_mm / self._speed_mm_s + self._ramp_s

    def distance_at(self, elapsed_s: float) -> float:
        return float(self._distances_mm(np.array([elapsed_s]))[0])

    def payloads(
        self,
        dictionary: Dictionary,
        steppers: Sequence[tuple[int, int, bool]],
        start_ticks: int,
        ticks_per_s: float,
    ) -> StepPayloads:
        """Each stepper, given as (oid, signed steps, invert direction), must be idle: its clock is reset."""
        edges_s = np.linspace(0, self.duration_s, math.ceil(self.duration_s / WINDOW_S) + 1)
        knots_s = np.union1d(edges_s, (self._ramp_s, self.duration_s - self._ramp_s))
        times_s = np.interp(np.arange(2 * len(knots_s) - 1) / 2, np.arange(len(knots_s)), knots_s)
        shares = self._distances_mm(times_s) / (self.distance_mm or 1.0)
        segments = Segments(
            knots_s, np.outer([steps for _, steps, _ in steppers], shares), knots_s.searchsorted(edges_s[1:])
        )
        origins = [0.0] * len(steppers)
        motors = Motors([1.0] * len(steppers), origins)
        motors.restart(origins, start_ticks)
        tracks = [Track.of(segments, row) for row in range(len(steppers))]
        runs = motors.follow(tracks, start_ticks + edges_s * ticks_per_s, ends_run=True)
        encoder = Encoder(dictionary, [Address(oid, is_inverted) for oid, _, is_inverted in steppers])
        return encoder.encode(runs, start_ticks)

    def _distances_mm(self, elapsed_s: Floats) -> Floats:
        elapsed_s = elapsed_s.clip(0, self.duration_s)
        if not self._ramp_s:
            return self._speed_mm_s * elapsed_s
        rising_s = np.minimum(elapsed_s, self._ramp_s)
        falling_s = np.maximum(elapsed_s - (self.duration_s - self._ramp_s), 0)
        return self._speed_mm_s * (elapsed_s - rising_s + (rising_s**2 - falling_s**2) / (2 * self._ramp_s))
