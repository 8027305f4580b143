"""Lowering the effector until the probe trips."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

from gcode_host.printer.hardware.bltouch import BlTouch
from gcode_host.printer.hardware.homing import Homing, HomingError
from gcode_host.printer.hardware.plain_moves import Guard, MoveInterrupted, ShouldStop, never
from gcode_host.printer.hardware.trsync import Endstop
from machines.sections.probe import Probe as ProbeConfig


class ProbeHit(NamedTuple):
    """Each tower's steps below its home. The two differ only for a probe on another board."""

    trigger_steps: tuple[int, ...]
    stop_steps: tuple[int, ...]


class Probe:
    """The caller runs `activate_gcode` and `deactivate_gcode`."""

    def __init__(
        self,
        config: ProbeConfig,
        sensor: Endstop,
        bltouch: BlTouch | None,
        homing: Homing,
        while_sensing: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self.config = config
        self.bltouch = bltouch
        self.accel_mm_s2 = config.smart_effector.probe_accel_mm_s2 if config.smart_effector else 0.0
        self.recovery_s = config.smart_effector.recovery_s if config.smart_effector else 0.0
        self._sensor = sensor
        self._homing = homing
        self._while_sensing = while_sensing

    def is_triggered(self) -> bool:
        return self._sensor.is_triggered()

    def descend(self, distance_mm: float, speed_mm_s: float, should_stop: ShouldStop = never) -> ProbeHit:
        """Go straight down from rest. After a `HomingError`, `steps_below_home` tells where it stopped.

        A BLTouch is deployed first, and stowed afterwards if `stow_on_each_sample` is set.
        """
        homing = self._homing
        with self._while_sensing():
            homing.steps_below_home()  # Refuses if not homed.
            homing.rest(self.recovery_s)  # A strain gauge still feels the last move.
            if self.bltouch is not None:
                self.bltouch.deploy()
            if self.is_triggered():
                self.stow()
                raise HomingError(
                    "The probe is triggered before it has moved. Check that it is fitted, and its pin."
                )
            guard = Guard(self._sensor, [carriage.motor for carriage in homing.carriages])
            try:
                (outcome,) = homing.move(
                    homing.carriages, -distance_mm, speed_mm_s, [guard], should_stop, self.accel_mm_s2
                )
            except MoveInterrupted:
                self.stow()
                raise
            if self.config.stow_on_each_sample or not outcome.was_hit:
                self.stow()
            if not outcome.was_hit:
                raise HomingError(
                    f"The probe did not trigger within {distance_mm:.1f} mm. Check it and its pin."
                )
            stop_steps = homing.steps_below_home()
        overrun_mm = outcome.overrun_steps * guard.motors[0].config.step_distance_mm
        overruns = (round(overrun_mm / motor.config.step_distance_mm) for motor in guard.motors)
        return ProbeHit(
            tuple(stop - over for stop, over in zip(stop_steps, overruns, strict=True)), stop_steps
        )

    def stow(self) -> None:
        """Call this after the last sample."""
        if self.bltouch is not None:
            self.bltouch.stow()
