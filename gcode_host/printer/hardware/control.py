"""From temperatures to power, and the check that power brings heat. No I/O."""

from typing import Protocol

from gcode_host.printer.hardware.mpc_control import MpcControl
from machines.sections.control import Pid, Watermark
from machines.sections.mpc import Mpc
from machines.sections.verify_heater import HeatingCheck

_GAIN_SCALE = 255.0


class Control(Protocol):
    def power(self, time_s: float, temperature_c: float, target_c: float) -> float:
        """From 0 to 1, for one new reading."""


class PidControl:
    """The derivative is of the measurement, smoothed, and the integral rests while the output is pinned."""

    def __init__(self, gains: Pid, max_power: float) -> None:
        self.gains = gains
        self._max_power = max_power
        self._last: tuple[float, float] | None = None
        self._slope_k_s = 0.0
        self._integral_power = 0.0

    def power(self, time_s: float, temperature_c: float, target_c: float) -> float:
        gains, (last_s, last_c) = self.gains, self._last or (time_s, temperature_c)
        self._last = (time_s, temperature_c)
        elapsed_s = max(time_s - last_s, 0.0)
        error_k = target_c - temperature_c
        surprise_k = temperature_c - last_c - self._slope_k_s * elapsed_s
        self._slope_k_s += surprise_k / max(elapsed_s, gains.derivative_time_s)
        integral = self._integral_power + gains.ki / _GAIN_SCALE * error_k * elapsed_s
        integral = min(max(integral, 0.0), self._max_power)
        power = integral + (gains.kp * error_k - gains.kd * self._slope_k_s) / _GAIN_SCALE
        if 0 <= power <= self._max_power:
            self._integral_power = integral
            return power
        return 0.0 if power < 0 else self._max_power


class WatermarkControl:
    def __init__(self, band: Watermark, max_power: float) -> None:
        self._max_delta_c = band.max_delta_c
        self._max_power = max_power
        self._is_on = False

    def power(self, time_s: float, temperature_c: float, target_c: float) -> float:
        if abs(temperature_c - target_c) >= self._max_delta_c:
            self._is_on = temperature_c < target_c
        return self._max_power if self._is_on else 0.0


def make_control(config: Pid | Watermark | Mpc, max_power: float) -> Control:
    if isinstance(config, Mpc):
        return MpcControl(config, max_power)
    return PidControl(config, max_power) if isinstance(config, Pid) else WatermarkControl(config, max_power)


class HeatingWatch:
    """`[verify_heater]`: a sensor that has fallen out reads low while its heater runs away.

    Time spent below the target adds up to an error, which is forgiven only while a heater on its way to a
    new target keeps gaining.
    """

    def __init__(self, limits: HeatingCheck) -> None:
        self._limits = limits
        self._error_c_s = 0.0
        self._target_c = 0.0
        self._has_held = False
        self._has_gained = False
        self._gain_from_c = 0.0
        self._time_to_gain_s = 0.0

    def problem(self, elapsed_s: float, temperature_c: float, target_c: float) -> str | None:
        limits = self._limits
        shortfall_c = target_c - limits.hysteresis_c - temperature_c
        is_raised = target_c > self._target_c
        self._target_c = target_c
        if target_c <= 0 or shortfall_c <= 0:
            self._error_c_s = self._time_to_gain_s = 0.0
            self._has_held = target_c > 0
            return None
        self._error_c_s += shortfall_c * elapsed_s
        if self._time_to_gain_s > 0:
            self._watch_gain(elapsed_s, temperature_c)
        elif is_raised:
            self._has_held = self._has_gained = False
            self._gain_from_c = temperature_c
            self._time_to_gain_s = limits.check_gain_time_s
        if self._time_to_gain_s > 0 or self._error_c_s < limits.max_error_c_s:
            return None
        if self._has_held:
            return f"is not holding its temperature: it fell to {temperature_c:.1f} of {target_c:g} °C"
        return (
            f"is not heating: at {temperature_c:.1f} of {target_c:g} °C it gained less than "
            f"{limits.heating_gain_c:g} °C in {limits.check_gain_time_s:g} s"
        )

    def _watch_gain(self, elapsed_s: float, temperature_c: float) -> None:
        self._time_to_gain_s -= elapsed_s
        if temperature_c >= self._gain_from_c + self._limits.heating_gain_c:
            self._gain_from_c = temperature_c
            self._time_to_gain_s = self._limits.check_gain_time_s
            self._has_gained = True
            self._error_c_s = 0.0
        elif not self._has_gained:  # A block that was cooling goes on doing so for a moment.
            self._gain_from_c = min(self._gain_from_c, temperature_c)
