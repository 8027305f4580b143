"""A heater. Power is sent only in answer to a fresh, sound reading, and the board ends it if none follows."""

import math
from collections.abc import Callable
from typing import Any

from gcode_host.errors import HostError
from gcode_host.link.faults import FaultKind, HardwareFault
from gcode_host.printer.hardware.control import Control, HeatingWatch, PidControl, make_control
from gcode_host.printer.hardware.outputs import Output
from gcode_host.printer.hardware.sensors import OnFault, Sensor
from machines.sections.control import Pid, Watermark
from machines.sections.heaters import Heater as HeaterConfig
from machines.sections.sensor_types import is_read_by_a_board

_REFRESH_S = 0.55  # Every second reading, which leaves most of max_duration for a stall.
_NOTABLE_CHANGE = 0.05
_LONGEST_STEP_S = 2.0
_NEAR_FROM_BELOW_C = 1.0
_NEAR_FROM_ABOVE_C = 2.0


class Heater:
    def __init__(
        self,
        config: HeaterConfig,
        sensor: Sensor,
        output: Output,
        on_fault: OnFault,
        require_ready: Callable[[], None],
    ) -> None:
        self.config = config
        self.sensor = sensor
        self.output = output
        self.control: Control = make_control(config.control, config.max_power)
        """May be replaced for a while, as for tuning. Every guard stays on."""
        self.target_c = 0.0
        self.temperature_c = 0.0
        """Smoothed over `smooth_time`."""
        self.on_target: list[Callable[[], None]] = []
        self._on_fault = on_fault
        self._require_ready = require_ready
        self._watch = HeatingWatch(config.verify)
        self._is_suspended = False
        self._has_arrived = False
        self._reading_s = self._refreshed_s = -math.inf
        sensor.listeners.append(self._on_reading)

    def set_target(self, target_c: float) -> None:
        """0 turns it off. Anything else is refused outside the limits, and after a fault."""
        config = self.config
        if target_c != 0:
            self._require_ready()
            if not is_read_by_a_board(config.sensor):
                raise HostError(f"[{config.section}] is kept off, because {config.why_kept_off}.")
            if not max(config.min_temp_c, 0) <= target_c <= config.max_temp_c:
                raise HostError(
                    f"[{config.section}] cannot be set to {target_c:g} °C: "
                    f"its range is {config.min_temp_c:g} to {config.max_temp_c:g} °C."
                )
        if target_c != self.target_c:
            self.target_c = target_c
            self._has_arrived = False
        if target_c == 0:
            self._switch_off()
            self._watch = HeatingWatch(config.verify)  # With the port lost, no reading comes to tell it.
        for callback in self.on_target:
            callback()

    def set_gains(self, gains: Pid) -> None:
        """The integral stays, so that the power does not jump. A calibration in progress is left alone."""
        if isinstance(self.control, PidControl):
            self.control.gains = gains

    def suspend(self, is_suspended: bool) -> None:
        """Cut the power but keep the target, as `[homing_heaters]` asks."""
        self._is_suspended = is_suspended
        if is_suspended:
            self._switch_off()

    @property
    def has_reached_target(self) -> bool:
        """What M109 and M190 wait for."""
        shortfall_c = self.target_c - self.temperature_c
        return self.target_c == 0 or (
            self._has_arrived and self.sensor.is_trusted and shortfall_c <= self.config.verify.hysteresis_c
        )

    def is_at_least(self, temperature_c: float) -> bool:
        """Whether it is known to be that hot, as extruding needs."""
        return self.sensor.was_trusted_lately and self.temperature_c >= temperature_c

    def may_be_above(self, temperature_c: float) -> bool:
        """Whether it is, or for all we know could be, that hot, as cooling needs."""
        return not self.sensor.is_trusted or self.temperature_c > temperature_c

    def restart(self) -> None:
        self._reading_s = -math.inf
        self._watch = HeatingWatch(self.config.verify)
        self.output.set(0.0)

    def status(self) -> dict[str, Any]:
        return {
            "temperature": round(self.temperature_c, 2),
            "target": self.target_c,
            "power": self.output.value if self.target_c else 0.0,
        }

    def _switch_off(self) -> None:
        if self.output.value or not self.output.is_settled():
            self.output.set(0.0)

    def _on_reading(self, time_s: float) -> None:
        if not self.sensor.is_trusted:
            if self.output.value:
                self.output.set(0.0)
            return
        elapsed_s = abs(time_s - self._reading_s)
        self._reading_s = time_s
        reading_c = self.sensor.temperature_c
        self.temperature_c += (reading_c - self.temperature_c) * min(
            elapsed_s / self.config.smooth_time_s, 1.0
        )
        target_c = 0.0 if self._is_suspended else self.target_c
        power = self.control.power(time_s, reading_c, target_c)
        if problem := self._problem(min(elapsed_s, _LONGEST_STEP_S), target_c):
            self._on_fault(HardwareFault(FaultKind.THERMAL, f"[{self.config.section}] {problem}"))
        elif target_c:
            self._drive(time_s, min(max(power, 0.0), self.config.max_power))
            self._has_arrived = self._has_arrived or self._is_near(target_c)
        elif self.output.value:
            self.output.set(0.0)

    def _problem(self, elapsed_s: float, target_c: float) -> str | None:
        if target_c and self.sensor.is_at_rail:  # A very wide min_temp lets this past the range check.
            return "has a sensor that is disconnected or shorted: check its wires."
        if problem := self._watch.problem(elapsed_s, self.temperature_c, target_c):
            return f"{problem}. Check that its sensor and heater are in place, and that no fan blows on it."
        return None

    def _is_near(self, target_c: float) -> bool:
        control = self.config.control
        excess_c = self.temperature_c - target_c
        if isinstance(control, Watermark):
            return excess_c >= -control.max_delta_c
        return -_NEAR_FROM_BELOW_C <= excess_c <= _NEAR_FROM_ABOVE_C

    def _drive(self, time_s: float, power: float) -> None:
        sent = self.output.value
        if abs(power - sent) >= _NOTABLE_CHANGE or (
            (sent or power) and time_s - self._refreshed_s >= _REFRESH_S
        ):
            self._refreshed_s = time_s
            self.output.set(power)
