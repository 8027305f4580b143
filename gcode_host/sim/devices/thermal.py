"""Heaters, and the voltages that their sensors give."""

import math
import random
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from gcode_host.sim.conditions import AMBIENT_C, Conditions
from gcode_host.sim.devices.loads import share_on
from gcode_host.sim.pins import Pin
from gcode_host.sim.timers import Timeline
from machines.sections.control import Pid
from machines.sections.heaters import Heater
from machines.sections.mpc import Mpc
from machines.sections.sensor_types import ResistanceSensor, Thermistor, VoltageSensor

HeaterFault = Literal["loose", "open", "short", "dead"]

_ZERO_C_K = 273.15
_SENSOR_LAG_S = 1.0
_LOOSE_SENSOR_LAG_S = 15.0
_HOTEND_K_S, _OTHER_K_S = 3.0, 0.5
_LONGEST_GUARD_S = 5.0


def sensor_curve(sensor: Thermistor | VoltageSensor | ResistanceSensor) -> Callable[[float], float]:
    """From °C to the share of the ADC's reference."""
    if isinstance(sensor, Thermistor):
        resistance_ohm = _thermistor_curve(sensor)
        return lambda at_c: 1 / (1 + sensor.pullup_ohm / (resistance_ohm(at_c) + sensor.inline_ohm))
    value = _straight_lines(sensor.points)
    if isinstance(sensor, VoltageSensor):
        return lambda at_c: min(1.0, max(0.0, (value(at_c) - sensor.offset_v) / sensor.reference_v))
    return lambda at_c: 1 - sensor.pullup_ohm / (max(value(at_c), 0.0) + sensor.pullup_ohm)


def _straight_lines(points: tuple[tuple[float, float], ...]) -> Callable[[float], float]:
    ordered = sorted(points)

    def value(at_c: float) -> float:
        index = next(
            (index for index in range(1, len(ordered)) if ordered[index][0] > at_c), len(ordered) - 1
        )
        (low_c, low), (high_c, high) = ordered[index - 1], ordered[index]
        return low + (high - low) * (at_c - low_c) / (high_c - low_c)

    return value


def _thermistor_curve(sensor: Thermistor) -> Callable[[float], float]:
    """Steinhart and Hart's 1/T = a + b ln R + c ln³ R, solved for R by Newton's method."""
    logs = [math.log(ohm) for _, ohm in sensor.points]
    inverses = [1 / (at_c + _ZERO_C_K) for at_c, _ in sensor.points]
    if sensor.beta:
        a, b, c = inverses[0] - logs[0] / sensor.beta, 1 / sensor.beta, 0.0
    else:
        a, b, c = np.linalg.solve([[1, log, log**3] for log in logs], inverses).tolist()
    log = logs[0]

    def resistance_ohm(at_c: float) -> float:
        nonlocal log  # the last answer is a good first guess
        inverse = 1 / (at_c + _ZERO_C_K)
        for _ in range(20):
            change = (a + b * log + c * log**3 - inverse) / (b + 3 * c * log * log)
            log -= change
            if abs(change) < 1e-4:
                break
        return math.exp(log)

    return resistance_ohm


def _suitable_rate_k_s(heater: Heater) -> float:
    """Gains were tuned on the owner's heater, so a large derivative gain means a slow one."""
    rate_k_s = _HOTEND_K_S if heater.name == "extruder" else _OTHER_K_S
    if isinstance(heater.control, Pid) and heater.control.kd:
        rate_k_s = min(rate_k_s, 255 / heater.control.kd)
    return max(rate_k_s, 4 * heater.verify.heating_gain_c / heater.verify.check_gain_time_s)


class HeaterBlock:
    """A first-order lag that could reach twice its allowed rise, read by a sensor that lags a little."""

    def __init__(self, heater: Heater, pin: Pin, conditions: Conditions, timeline: Timeline) -> None:
        self._pin = pin
        self._is_inverted = heater.pin.inverted
        self._timeline = timeline
        self._noise_k = conditions.sensor_noise_k
        self._random = random.Random(f"{conditions.seed} {heater.name}")
        rise_k = 2 * max(heater.max_temp_c - AMBIENT_C, AMBIENT_C)
        rate_k_s, self._sensor_lag_s = _suitable_rate_k_s(heater), _SENSOR_LAG_S
        self._fan_shares: Sequence[float] = (
            1.0,
        )  # of the loss to still air, at even steps of the fan's speed
        if (
            isinstance(control := heater.control, Mpc)
            and (model := control.model)
            and model.ambient_transfer_w_k
        ):
            # That model was measured on the owner's heater.
            power_w = control.heater_power_w * heater.max_power
            rise_k, rate_k_s = power_w / model.ambient_transfer_w_k, power_w / model.block_heat_capacity_j_k
            self._sensor_lag_s = 1 / model.sensor_responsiveness_per_s
            self._fan_shares = [
                each / model.ambient_transfer_w_k for each in model.fan_ambient_transfer_w_k
            ] or (1.0,)
        self._lag_s = rise_k / (conditions.heating_k_s.get(heater.name) or rate_k_s)
        self._rise_k = rise_k / heater.max_power
        self._loss_share = 1.0
        self._block_c = self._sensor_c = conditions.start_temperatures_c.get(heater.name, AMBIENT_C)
        self._updated_s = 0.0
        self._hottest_c = self._block_c
        self.fault: HeaterFault | None = None
        self.power = 0.0
        self.was_ever_unguarded = False
        self.last_on_s: float | None = None  # when it last stopped heating
        pin.listeners.append(self._follow_pin)

    @property
    def temperature_c(self) -> float:
        self._update()
        return self._block_c

    @property
    def hottest_c(self) -> float:
        self._update()
        return self._hottest_c

    def set_fault(self, fault: HeaterFault | None) -> None:
        """A `loose` sensor falls out and cools; a `dead` heater gives no heat."""
        self._update()
        self.fault = fault

    def voltage(self, curve: Callable[[float], float]) -> float:
        if self.fault in ("open", "short"):
            return float(self.fault == "open")
        return curve(self._sensed_c())

    def digital_reading_c(self) -> float | None:
        """For a converter, which can tell that a wire is broken."""
        return None if self.fault in ("open", "short") else self._sensed_c()

    def blow(self, fan_level: float) -> None:
        self._update()
        self._loss_share = (
            float(np.interp(fan_level, np.linspace(0, 1, len(self._fan_shares)), self._fan_shares)) or 1.0
        )

    def _sensed_c(self) -> float:
        self._update()
        return self._sensor_c + (self._random.gauss(0, self._noise_k) if self._noise_k else 0.0)

    def _follow_pin(self) -> None:
        self._update()
        if self.power:
            self.last_on_s = self._timeline.now_s
        self.power = share_on(self._pin, self._is_inverted)
        is_guarded = (
            0 < self._pin.guard_s <= _LONGEST_GUARD_S and self._pin.shutdown_duty == self._is_inverted
        )
        if self.power and not is_guarded:
            self.was_ever_unguarded = True

    def _update(self) -> None:
        elapsed_s = self._timeline.now_s - self._updated_s
        self._updated_s += elapsed_s
        final_c = AMBIENT_C + (0.0 if self.fault == "dead" else self._rise_k * self.power / self._loss_share)
        lag_s = self._lag_s / self._loss_share
        gap_k = self._block_c - final_c
        left = math.exp(-elapsed_s / lag_s)
        self._block_c = final_c + gap_k * left
        if self._block_c > self._hottest_c:
            self._hottest_c = self._block_c
        if self.fault == "loose":
            self._sensor_c = AMBIENT_C + (self._sensor_c - AMBIENT_C) * math.exp(
                -elapsed_s / _LOOSE_SENSOR_LAG_S
            )
            return
        trailing_k = gap_k * lag_s / (lag_s - self._sensor_lag_s or 1e-6)
        own_k = (self._sensor_c - final_c - trailing_k) * math.exp(-elapsed_s / self._sensor_lag_s)
        self._sensor_c = final_c + trailing_k * left + own_k


class Thermometer:
    """A temperature that nothing heats, such as a board's. Set `temperature_c` to change it."""

    def __init__(self, temperature_c: float) -> None:
        self.temperature_c = temperature_c

    def voltage(self, curve: Callable[[float], float]) -> float:
        return curve(self.temperature_c)

    def digital_reading_c(self) -> float | None:
        return self.temperature_c
