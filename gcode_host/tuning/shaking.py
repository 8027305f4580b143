"""The path of a resonance test, in closed form, and whether a machine can follow it."""

import math
from typing import NamedTuple

import numpy as np

from gcode_host.errors import HostError
from gcode_host.motion.geometry import delta_of
from gcode_host.motion.rules import MAX_CARRIAGE_RATIO
from gcode_host.motion.shaping import impulses
from gcode_host.tuning.spectra import Floats
from kinematics.verdicts import KinematicsError
from machines import Machine
from machines.sections.input_shaper import InputShaper
from machines.sections.resonance_tester import Shaking

Point = tuple[float, float, float]

FADE_S = 0.5
LONGEST_S = 1500.0
_LOWEST_MM = 1.0


class ShakingRefused(HostError):
    """The machine cannot do this test. Nothing has moved."""


class Shake(NamedTuple):
    """It fades in and out, so it begins and ends at rest on its point, whenever it is ended."""

    shaking: Shaking
    point_mm: Point
    direction: Point  # of length 1
    shaper: InputShaper | None = None

    @property
    def duration_s(self) -> float:
        shaking = self.shaking
        return (shaking.end_hz - shaking.start_hz) / shaking.hz_per_s + 2 * FADE_S

    def frequency_hz(self, times_s: Floats) -> Floats:
        shaking = self.shaking
        return np.clip(
            shaking.start_hz + shaking.hz_per_s * (times_s - FADE_S), shaking.start_hz, shaking.end_hz
        )

    def path_mm(self, times_s: Floats, end_s: float) -> Floats:
        """A row for each time. With a shaper, it moves from `-lead_s` until as long after `end_s`."""
        if self.shaper is None:
            return self.point_mm + np.outer(self._along_mm(times_s, end_s), self.direction)
        along_mm = [
            sum(
                weight * self._along_mm(times_s - delay_s, end_s)
                for weight, delay_s in zip(*train, strict=True)
            )
            for train in self._trains()
        ]
        return self.point_mm + np.column_stack(along_mm) * self.direction

    @property
    def lead_s(self) -> float:
        return max((float(np.abs(delays_s).max()) for _, delays_s in self._trains()), default=0.0)

    @property
    def reach_mm(self) -> float:
        """The farthest that it goes from its point."""
        return self._sway_mm + self.shaking.accel_per_hz / (4 * math.pi**2 * self.shaking.start_hz)

    @property
    def top_speed_mm_s(self) -> float:
        sway_mm_s = self._sway_mm * 2 * math.pi / self.shaking.sway_period_s if self._sway_mm else 0.0
        fading_mm_s = self.reach_mm * math.pi / (2 * FADE_S)
        return math.hypot(sway_mm_s, fading_mm_s) + self.shaking.accel_per_hz / (2 * math.pi)

    @property
    def top_accel_mm_s2(self) -> float:
        shaking = self.shaking
        return shaking.accel_per_hz * shaking.end_hz + (shaking.sway_accel_mm_s2 if self._sway_mm else 0.0)

    @property
    def ends_mm(self) -> Floats:
        """The two ends of the line that it stays on."""
        return self.point_mm + np.outer((-self.reach_mm, self.reach_mm), self.direction)

    @property
    def _sway_mm(self) -> float:
        return self.shaking.sway_accel_mm_s2 * (self.shaking.sway_period_s / (2 * math.pi)) ** 2

    def _trains(self) -> list[tuple[Floats, Floats]]:
        axes = (self.shaper.x, self.shaper.y, self.shaper.z) if self.shaper else ()
        return [impulses(axis.type, axis.frequency_hz, axis.damping_ratio) for axis in axes]

    def _along_mm(self, times_s: Floats, end_s: float) -> Floats:
        shaking, frequency_hz = self.shaking, self.frequency_hz(times_s)
        risen_hz = frequency_hz - shaking.start_hz
        cycles = frequency_hz * times_s - risen_hz * (FADE_S + risen_hz / (2 * shaking.hz_per_s))
        along_mm = shaking.accel_per_hz / (4 * math.pi**2 * frequency_hz) * np.sin(2 * math.pi * cycles)
        if self._sway_mm:
            along_mm += self._sway_mm * np.sin(2 * math.pi * times_s / shaking.sway_period_s)
        return along_mm * _eased(times_s / FADE_S) * _eased((end_s - times_s) / FADE_S)


def carriage_ratios(machine: Machine, shake: Shake) -> Floats:
    """The most that each carriage moves for a millimetre of the shaking."""
    delta, nudge_mm = delta_of(machine), 1e-3 * np.array(shake.direction)
    slopes = (delta.heights(shake.ends_mm + nudge_mm) - delta.heights(shake.ends_mm - nudge_mm)) / 2e-3
    return np.abs(slopes).max(axis=0)  # A carriage's height is concave, so it is steepest at an end.


def require_possible(machine: Machine, shake: Shake, most_steps_s: float = math.inf) -> None:
    """As in Klipper, the test may exceed `max_accel`: that is what it is there to find."""
    motion = machine.motion
    if shake.duration_s > LONGEST_S:
        raise ShakingRefused(f"the test would last over {LONGEST_S:g} s, the limit: raise HZ_PER_SEC")
    _require_room(machine, shake)
    z_accel_mm_s2 = abs(shake.direction[2]) * shake.top_accel_mm_s2
    if z_accel_mm_s2 > motion.max_z_accel_mm_s2:
        raise ShakingRefused(
            f"shaking in Z needs a max_z_accel of {math.ceil(z_accel_mm_s2)}: raise it, or lower ACCEL_PER_HZ"
        )
    speeds_mm_s = carriage_ratios(machine, shake) * shake.top_speed_mm_s
    steps_s = speeds_mm_s @ [1 / tower.stepper.step_distance_mm for tower in machine.towers]
    advice = "lower ACCEL_PER_HZ or SWEEPING_ACCEL, or test nearer the centre"
    if speeds_mm_s.max() > motion.max_carriage_velocity_mm_s:
        raise ShakingRefused(
            f"the shaking would move a carriage at {speeds_mm_s.max():.0f} mm/s, and "
            f"{motion.max_carriage_velocity_mm_s:g} is its limit: {advice}"
        )
    if steps_s > most_steps_s:
        raise ShakingRefused(
            f"the shaking needs {steps_s:,.0f} steps a second, and the board can make "
            f"{most_steps_s:,.0f}: {advice}"
        )


def _require_room(machine: Machine, shake: Shake) -> None:
    x_mm, y_mm, z_mm = shake.point_mm
    subject = f"shaking {shake.reach_mm:.1f} mm each way from X{x_mm:z.1f} Y{y_mm:z.1f} Z{z_mm:z.1f}"
    try:
        delta_of(machine).check_move(*shake.ends_mm)
    except KinematicsError as error:
        raise ShakingRefused(f"{subject} is out of reach: {error}") from None
    is_outside = np.hypot(*shake.ends_mm.T[:2]).max() > machine.motion.print_radius_mm
    if is_outside or not carriage_ratios(machine, shake).max() <= MAX_CARRIAGE_RATIO:
        raise ShakingRefused(f"{subject} would leave the print area")
    if shake.ends_mm[:, 2].min() < max(machine.motion.minimum_z_mm, _LOWEST_MM):
        raise ShakingRefused(f"{subject} would come too near the bed")


def _eased(share: Floats) -> Floats:
    return (1 - np.cos(math.pi * share.clip(0, 1))) / 2
