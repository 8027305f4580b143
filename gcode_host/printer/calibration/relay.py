"""PID gains from a relay test: switch a heater fully on and off about a target, and watch it swing."""

import math
import statistics
from itertools import pairwise
from typing import NamedTuple

from gcode_host.errors import HostError
from gcode_host.tuning.least_squares import TWO_SIGMA, student_limit

BAND_C = 5.0  # the heater goes off at the target, and on again this far below it
_SETTLING_CYCLES = 1  # the first swing still carries the heat-up
_MEASURED_CYCLES = 4
_CONFIG_SCALE = 255


class Gain(NamedTuple):
    value: float
    sigma: float


class RelayTest:
    """A heater control that records the swings that it causes."""

    def __init__(self, max_power: float) -> None:
        self._max_power = max_power
        self._heating = True
        self.curve: list[tuple[float, float]] = []  # (time, temperature), from the start
        self._cycles: list[list[tuple[float, float]]] = []  # (time, temperature), from each switching off

    @property
    def cycles_begun(self) -> int:
        return len(self._cycles)

    @property
    def share_done(self) -> float:
        return self.cycles_begun / (_SETTLING_CYCLES + _MEASURED_CYCLES + 1)

    @property
    def done(self) -> bool:
        return self.cycles_begun > _SETTLING_CYCLES + _MEASURED_CYCLES

    def power(self, time_s: float, temperature_c: float, target_c: float) -> float:
        self.curve.append((time_s, temperature_c))
        if self._heating and temperature_c >= target_c:
            self._heating = False
            self._cycles.append([])
        elif temperature_c <= target_c - BAND_C and not self.done:
            self._heating = True
        if self._cycles:
            self._cycles[-1].append((time_s, temperature_c))
        return self._max_power if self._heating else 0.0

    def gains(self) -> dict[str, Gain]:
        """By option name: the mean over the measured cycles, and its uncertainty."""
        if not self.done:
            raise HostError("the PID test was interrupted before it had measured enough cycles")
        each = [self._cycle_gains(cycle, after) for cycle, after in pairwise(self._cycles[_SETTLING_CYCLES:])]
        widening = student_limit(TWO_SIGMA, len(each) - 1) / 2 / math.sqrt(len(each))
        return {
            name: Gain(statistics.fmean(values), statistics.stdev(values) * widening)
            for name, values in zip(("pid_Kp", "pid_Ki", "pid_Kd"), zip(*each, strict=True), strict=True)
        }

    def _cycle_gains(
        self, cycle: list[tuple[float, float]], following: list[tuple[float, float]]
    ) -> tuple[float, float, float]:
        """Ziegler and Nichols' rule, on Åström and Hägglund's estimate of the ultimate gain."""
        period_s = following[0][0] - cycle[0][0]
        temperatures_c = [temperature_c for _, temperature_c in cycle]
        amplitude_c = (max(temperatures_c) - min(temperatures_c)) / 2
        # The whole power counts as the relay's amplitude, so that gains compare with Klipper's and Marlin's.
        ultimate_gain = 4 * self._max_power / (math.pi * amplitude_c)
        kp = 0.6 * ultimate_gain * _CONFIG_SCALE
        return kp, kp / (period_s / 2), kp * period_s / 8
