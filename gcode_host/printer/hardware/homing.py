"""Homing: all three carriages go up to their switches, back off, and go up again slowly."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from gcode_host.errors import HostError
from gcode_host.link.loop import Loop
from gcode_host.printer.hardware.motors import Motor
from gcode_host.printer.hardware.plain_moves import Guard, Outcome, PlainMover, ShouldStop, never
from gcode_host.printer.hardware.trsync import Endstop
from machines.model import Machine
from machines.sections.endstop_phase import EndstopPhase
from machines.sections.towers import Tower

_TRAVEL_MARGIN = 1.1
_LEAST_RELEASE_MM = 3.0
_STALL_FLAG_LASTS_S = 2.0
_STALL_SCATTER_FULL_STEPS = 8  # A stalled motor slips by four at a time.


class HomingError(HostError):
    """A switch or the probe did not behave. The motors have stopped, and the boards still run."""


class Carriage(NamedTuple):
    tower: Tower
    motor: Motor
    switch: Endstop


class Homing:
    def __init__(
        self, machine: Machine, carriages: Sequence[Carriage], mover: PlainMover, loop: Loop
    ) -> None:
        self._loop = loop
        self.carriages = carriages
        self.phases: dict[str, list[int]] = {}
        """By stepper: its microstep within four full steps at each homing so far."""
        self.lost_full_steps: dict[str, float] = {}
        """By tower: how far too low the last homing found a carriage, if by a full step or more."""
        self._machine = machine
        self._mover = mover
        self._sensorless = [carriage for carriage in carriages if carriage.tower.is_sensorless]
        self._settings = machine.towers[0]  # The towers move as one, so the first speaks for all.
        self._home_steps: list[int] | None = None
        self._first_phases: dict[str, int] = {}

    def home(self, should_stop: ShouldStop, room_below_mm: float = math.inf) -> None:
        """Leaves every carriage exactly at its home height.

        With no room below home to back off in, as over a tall part, it goes up only once: slowly, unless it
        has to feel a stall, which a driver can do only at speed.
        """
        expected_steps = self._home_steps
        self._home_steps = None
        self.lost_full_steps = {}
        for carriage in self.carriages:
            carriage.motor.enable()
        with ExitStack() as settings:
            for tower, motor, _ in self.carriages:
                if motor.driver is not None and tower.has_homing_settings:
                    settings.enter_context(motor.driver.set_for_homing(tower.is_sensorless))
            self.rest(_current_change_dwell_s(self._machine))
            self._find_switches(should_stop, room_below_mm)
        self._home_steps = [carriage.motor.position_steps() for carriage in self.carriages]
        for carriage, found, expected in zip(
            self.carriages, self._home_steps, expected_steps or (), strict=False
        ):
            full_steps = (found - expected) / carriage.motor.config.microsteps
            if abs(full_steps) >= (_STALL_SCATTER_FULL_STEPS if carriage.tower.is_sensorless else 1):
                self.lost_full_steps[carriage.tower.name] = full_steps

    def rest(self, duration_s: float) -> None:
        if duration_s:
            self._loop.sleep(duration_s)

    def _find_switches(self, should_stop: ShouldStop, room_below_mm: float) -> None:
        settings = self._settings
        self._await_stall_flags()
        self._leave_switches(should_stop)
        has_room = settings.homing_retract_mm < room_below_mm
        speed_mm_s = (
            settings.homing_speed_mm_s if has_room or self._sensorless else settings.second_homing_speed_mm_s
        )
        outcomes = self._seek(self._longest_travel_mm(), speed_mm_s, should_stop)
        if settings.homing_retract_mm and has_room:
            self.move(self.carriages, -settings.homing_retract_mm, settings.homing_retract_speed_mm_s)
            self._await_stall_flags()
            self._require_released(self.carriages, settings.homing_retract_mm)
            outcomes = self._seek(
                2 * settings.homing_retract_mm, settings.second_homing_speed_mm_s, should_stop
            )
        for carriage, outcome in zip(self.carriages, outcomes, strict=True):
            if excess_steps := outcome.overrun_steps + self._phase_excess_steps(carriage, outcome):
                distance_mm = -excess_steps * carriage.motor.config.step_distance_mm
                self.move([carriage], distance_mm, settings.second_homing_speed_mm_s)

    def describe_loss(self) -> str:
        losses = []
        for carriage in self.carriages:
            if full_steps := self.lost_full_steps.get(carriage.tower.name):
                stepper = carriage.motor.config
                distance_mm = abs(full_steps) * stepper.microsteps * stepper.step_distance_mm
                losses.append(
                    f"carriage {carriage.tower.name} was {abs(full_steps):.1f} full steps "
                    f"({distance_mm:.2f} mm) too {'low' if full_steps > 0 else 'high'}"
                )
        return (
            f"Steps were lost since the last homing: {'; '.join(losses)}. Whatever was printed meanwhile "
            "has shifted. Look for a collision or a loose pulley, or run `gcode-host tune speed`."
        )

    def _await_stall_flags(self) -> None:
        """A driver's flag can outlast the move that raised it."""
        deadline_s = self._loop.now_s() + _STALL_FLAG_LASTS_S
        while (
            any(each.switch.is_triggered() for each in self._sensorless) and self._loop.now_s() < deadline_s
        ):
            self.rest(_STALL_FLAG_LASTS_S / 10)

    def forget(self, has_rebooted: bool) -> None:
        self._home_steps = None
        if has_rebooted:
            self._first_phases.clear()

    def steps_below_home(self) -> tuple[int, ...]:
        """By the board's own count. It holds through a shutdown, though a motor that stops dead may slip."""
        if self._home_steps is None:
            raise HomingError("The towers have not been homed. Send G28 first.")
        pairs = zip(self._home_steps, self.carriages, strict=True)
        return tuple(home - carriage.motor.position_steps() for home, carriage in pairs)

    def move(
        self,
        carriages: Sequence[Carriage],
        distance_mm: float,
        speed_mm_s: float,
        guards: Sequence[Guard] = (),
        should_stop: ShouldStop = never,
        accel_mm_s2: float = 0.0,
    ) -> list[Outcome]:
        """Up or down together, within the machine's limits for Z."""
        motion = self._machine.motion
        motors = [carriage.motor for carriage in carriages]
        speed_mm_s = min(speed_mm_s, motion.max_z_velocity_mm_s)
        accel_mm_s2 = min(accel_mm_s2 or math.inf, motion.max_z_accel_mm_s2)
        return self._mover.run(motors, distance_mm, speed_mm_s, accel_mm_s2, guards, should_stop)

    def _leave_switches(self, should_stop: ShouldStop) -> None:
        """Prove that each pressed switch can open. A broken wire would else leave its carriage behind."""
        pressed = [carriage for carriage in self.carriages if carriage.switch.is_triggered()]
        if not pressed:
            return
        settings = self._settings
        distance_mm = max(settings.homing_retract_mm, _LEAST_RELEASE_MM)
        if others := [carriage for carriage in self.carriages if carriage not in pressed]:
            # So that the nozzle ends no lower than it is, in case it is on the part.
            self.move(others, distance_mm, settings.homing_speed_mm_s, _guards(others), should_stop)
        guards = _guards(pressed, until_triggered=False)
        outcomes = self.move(pressed, -distance_mm, settings.second_homing_speed_mm_s, guards, should_stop)
        missed = [
            carriage for carriage, outcome in zip(pressed, outcomes, strict=True) if not outcome.was_hit
        ]
        self._require_released(missed, distance_mm)

    def _require_released(self, carriages: Sequence[Carriage], distance_mm: float) -> None:
        if stuck := [carriage for carriage in carriages if carriage.switch.is_triggered()]:
            raise HomingError(
                f"Homing failed: the switch of {_names(stuck)} still reads as pressed after moving "
                f"{distance_mm:g} mm down. Check its wires, the ^ and ! of its endstop_pin, and its dir_pin."
            )

    def _seek(self, distance_mm: float, speed_mm_s: float, should_stop: ShouldStop) -> list[Outcome]:
        outcomes = self.move(self.carriages, distance_mm, speed_mm_s, _guards(self.carriages), should_stop)
        if missed := [
            carriage
            for carriage, outcome in zip(self.carriages, outcomes, strict=True)
            if not outcome.was_hit
        ]:
            raise HomingError(
                f"Homing failed: {_names(missed)} went {distance_mm:.0f} mm up without pressing the switch. "
                "Check the switch and its endstop_pin, the motor's power, and that dir_pin makes it go up."
            )
        return outcomes

    def _longest_travel_mm(self) -> float:
        motion = self._machine.motion
        top_mm = max(
            tower.position_endstop_mm + math.sqrt(tower.arm_length_mm**2 - motion.delta_radius_mm**2)
            for tower in self._machine.towers
        )
        return _TRAVEL_MARGIN * (top_mm - motion.minimum_z_mm)

    def _phase_excess_steps(self, carriage: Carriage, outcome: Outcome) -> int:
        """A switch trips a little differently each time; the motor's phase tells by how much."""
        stepper = carriage.motor.config
        wanted = carriage.tower.endstop_phase
        phases = 4 * stepper.microsteps
        phase = (carriage.motor.read_phase() - outcome.overrun_steps) % phases
        self.phases.setdefault(stepper.name, []).append(phase)
        if wanted is None:
            return 0
        usual = wanted.trigger_phase
        if usual is None:
            usual = self._first_phases.setdefault(stepper.name, phase)
        excess = (phase - usual + phases // 2) % phases - phases // 2
        if abs(excess) > _phase_tolerance(wanted, stepper.step_distance_mm):
            raise HomingError(
                f"Homing failed: switch {carriage.tower.name} tripped at phase {phase}, not near {usual}. "
                "If it was moved, run ENDSTOP_PHASE_CALIBRATE again."
            )
        return excess + (_steps_above_full_step_grid(carriage.tower, usual) if wanted.align_zero else 0)


def _current_change_dwell_s(machine: Machine) -> float:
    drivers = (tower.stepper.driver for tower in machine.towers)
    return max((each.current_change_dwell_s for each in drivers if each and each.home_current_a), default=0.0)


def _guards(carriages: Sequence[Carriage], until_triggered: bool = True) -> list[Guard]:
    return [Guard(carriage.switch, [carriage.motor], until_triggered) for carriage in carriages]


def _names(carriages: Sequence[Carriage]) -> str:
    return " and ".join(f"tower {carriage.tower.name}" for carriage in carriages)


def _phase_tolerance(phase: EndstopPhase, step_mm: float) -> int:
    if phase.accuracy_mm is None:
        return phase.phases // 2 - 1
    # A calibrated phase is the middle of the switch's range; a first one may be at either end.
    return math.ceil(phase.accuracy_mm / step_mm / (1 if phase.trigger_phase is None else 2))


def _steps_above_full_step_grid(tower: Tower, phase: int) -> int:
    """`endstop_align_zero`: take the switch to be at the nearest height that puts Z=0 on a full step."""
    microsteps = tower.stepper.microsteps
    height_steps = tower.position_endstop_mm / tower.stepper.step_distance_mm
    past_full_step = (phase + microsteps // 2) % microsteps - microsteps // 2
    return round(round(height_steps / microsteps) * microsteps + past_full_step - height_steps)
