"""Everything that closes a contact: tower switches, probes, buttons and filament sensors."""

import math
import random

from gcode_host.sim.conditions import Conditions
from gcode_host.sim.devices.drivers import DriverChip
from gcode_host.sim.effector import Effector
from gcode_host.sim.mechanics import Mechanics
from gcode_host.sim.pins import Pin
from gcode_host.sim.records import EXTRUDER
from machines.pins import Pin as PinConfig
from machines.sections.bltouch import BlTouch
from machines.sections.probe import Probe

_ROUNDING_MM = 1e-9
_MOST_NOZZLE_PER_CARRIAGE_MM = 4.0

# The servo pulses in Antclabs' BLTouch manual, in µs.
_PIN_DOWN, _TOUCH_MODE, _PIN_UP, _RESET = 650, 1165, 1475, 2190
_PULSE_TOLERANCE_US = 25


class Contact:
    """A switch that is worked by hand."""

    follows_motors = False

    def __init__(self, wire: PinConfig, mechanics: Mechanics, is_pressed: bool = False) -> None:
        self._wire = wire
        self._mechanics = mechanics
        self._is_pressed = is_pressed
        self._stuck_at: bool | None = None

    def press(self, is_pressed: bool = True) -> None:
        self._is_pressed = is_pressed
        self._mechanics.tell_watchers(by_steps=False)

    def stick(self, is_triggered: bool | None) -> None:
        """Break it, so that it always or never reads as triggered. None mends it."""
        self._stuck_at = is_triggered
        self._mechanics.tell_watchers(by_steps=False)

    def is_triggered(self) -> bool:
        return self._is_pressed

    def level(self, pull: int) -> bool:
        if self._wire.pull and pull != self._wire.pull:
            return self._wire.pull < 0  # only the missing resistor could take it to the other level
        return (self.is_triggered() if self._stuck_at is None else self._stuck_at) != self._wire.inverted

    def steady_until_s(self) -> float:
        return math.inf


class _TouchNoise:
    """Where a switch trips is drawn afresh whenever it has opened."""

    def __init__(self, seed: str, sigma_mm: float) -> None:
        self._random = random.Random(seed)
        self._sigma_mm = sigma_mm
        self._is_touching = False
        self.now_mm = self._random.gauss(0, sigma_mm)
        self.touches = 0

    def note(self, is_touching: bool) -> bool:
        if self._is_touching and not is_touching:
            self.now_mm = self._random.gauss(0, self._sigma_mm)
        self.touches += is_touching and not self._is_touching
        self._is_touching = is_touching
        return is_touching


class TowerSwitch(Contact):
    def __init__(self, wire: PinConfig, mechanics: Mechanics, row: int, conditions: Conditions) -> None:
        super().__init__(wire, mechanics)
        self._motor = mechanics.motors[row]
        self._height_mm = conditions.switch_error_mm[row]
        self._noise = _TouchNoise(f"{conditions.seed} switch {row}", conditions.switch_noise_mm)

    @property
    def overrun_mm(self) -> float:
        """How far the carriage has ever been above it."""
        return max(0.0, self._motor.read_mm("highest_steps") - self._height_mm)

    def is_triggered(self) -> bool:
        return self._noise.note(self._gap_mm() <= _ROUNDING_MM)

    def steady_until_s(self) -> float:
        return self._motor.reaches_s(abs(self._gap_mm()))

    def _gap_mm(self) -> float:
        return self._height_mm + self._noise.now_mm - self._motor.read_mm("height_steps")


class StallOutput(TowerSwitch):
    """A driver's diag pin, with the carriage against its stop. `currents_a` has the current at each stall."""

    def __init__(
        self, wire: PinConfig, mechanics: Mechanics, row: int, conditions: Conditions, driver: DriverChip
    ) -> None:
        super().__init__(wire, mechanics, row, conditions)
        self._driver = driver
        self._is_stalled = False
        self.currents_a: list[float] = []

    def is_triggered(self) -> bool:
        was_stalled = self._is_stalled
        self._is_stalled = super().is_triggered() and self._driver.reports_stalls
        if self._is_stalled and not was_stalled:
            self.currents_a.append(self._driver.run_current_a)
        return self._is_stalled


class ProbeSwitch(Contact):
    """Triggers with the nozzle `z_offset` above the true bed, give or take fresh noise at each touch."""

    def __init__(
        self, probe: Probe, mechanics: Mechanics, effector: Effector, conditions: Conditions
    ) -> None:
        super().__init__(probe.pin, mechanics)
        self._probe = probe
        self._conditions = conditions
        self._effector = effector
        self._noise = _TouchNoise(f"{conditions.seed} probe", conditions.probe_noise_mm)
        self.trigger_height_mm = probe.z_offset_mm

    @property
    def touches(self) -> int:
        return self._noise.touches

    def is_triggered(self) -> bool:
        return self._noise.note(self._gap_mm() <= _ROUNDING_MM)

    def steady_until_s(self) -> float:
        distance_mm = abs(self._gap_mm()) / _MOST_NOZZLE_PER_CARRIAGE_MM
        return min(motor.reaches_s(distance_mm) for motor in self._mechanics.motors[:EXTRUDER])

    def _gap_mm(self) -> float:
        x_mm, y_mm, z_mm = self._mechanics.nozzle_mm
        bed = self._conditions.bed_height_mm
        bed_mm = bed(x_mm + self._probe.x_offset_mm, y_mm + self._probe.y_offset_mm) if bed else 0.0
        rise_mm = self._effector.rise_mm(x_mm, y_mm, (self._probe.x_offset_mm, self._probe.y_offset_mm))
        return z_mm + rise_mm - bed_mm - self.trigger_height_mm - self._noise.now_mm


class BlTouchSwitch(ProbeSwitch):
    """A probe that senses only with its pin down, and takes orders as servo pulses."""

    def __init__(
        self,
        probe: Probe,
        model: BlTouch,
        control: Pin,
        mechanics: Mechanics,
        effector: Effector,
        conditions: Conditions,
    ) -> None:
        super().__init__(probe, mechanics, effector, conditions)
        self._model = model
        self._control = control
        self._is_in_touch_mode = False
        self.is_deployed = False
        control.listeners.append(self._obey)

    def is_triggered(self) -> bool:
        if self.is_deployed:
            return super().is_triggered()
        if self._is_in_touch_mode:
            return self._model.pin_up_touch_mode_reports_triggered
        return not self._model.pin_up_reports_not_triggered

    def _obey(self) -> None:
        duty = self._control.duty or 0.0
        pulse_us = (1 - duty if self._model.control_pin.inverted else duty) * self._control.cycle_s * 1e6
        for order in (_PIN_DOWN, _TOUCH_MODE, _PIN_UP, _RESET):
            if abs(pulse_us - order) <= _PULSE_TOLERANCE_US:
                self._is_in_touch_mode = order == _TOUCH_MODE
                if order != _TOUCH_MODE:
                    self.is_deployed = order == _PIN_DOWN
                self._mechanics.tell_watchers(by_steps=False)


class FilamentEncoder(Contact):
    """Toggles as filament is fed. It is "pressed" while there is filament."""

    follows_motors = True

    def __init__(self, wire: PinConfig, mechanics: Mechanics, pitch_mm: float) -> None:
        super().__init__(wire, mechanics, is_pressed=True)
        self._pitch_mm = pitch_mm
        self._toggled_at_mm = 0.0
        self._is_high = False

    def is_triggered(self) -> bool:
        fed_mm = self._mechanics.motors[EXTRUDER].read_mm("travel_steps")
        if self._is_pressed and abs(fed_mm - self._toggled_at_mm) >= self._pitch_mm:
            self._toggled_at_mm, self._is_high = fed_mm, not self._is_high
        return self._is_high
