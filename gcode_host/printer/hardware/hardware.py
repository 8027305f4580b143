"""The hardware of one machine, as the live printer drives it.

Calls that wait run the loop. After a fault they raise it, until `clear_fault`; by then the heaters are
off and no more steps go out.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from gcode_host.errors import HostError
from gcode_host.link.board import Board
from gcode_host.link.faults import FaultKind, HardwareFault
from gcode_host.link.loop import Loop, Timer
from gcode_host.printer.hardware.boards import Boards
from gcode_host.printer.hardware.holding import Holding
from gcode_host.printer.hardware.motors import Motor
from gcode_host.printer.hardware.parts import Parts
from gcode_host.printer.hardware.plain_moves import Guard, ShouldStop, never
from gcode_host.printer.hardware.setup import Setup, plan_boards
from gcode_host.protocol.dictionary import Dictionary
from gcode_host.protocol.port import Connector, PortError
from gcode_host.protocol.remembered import remember_dictionary
from gcode_host.protocol.steps import StepBatch
from machines.model import Machine
from machines.sections.heater_fan import HeaterFanRule

START_LEAD_S = 0.25
_LAST_WORDS_S = 1.5
_COOL_C = 50.0
_LOWEST_COOL_C = 40.0


class Hardware:
    setup: Setup
    parts: Parts
    holding: Holding
    """These exist from `identify` on."""

    def __init__(
        self,
        machine: Machine,
        connectors: Mapping[str, Connector],
        loop: Loop,
        extras: Sequence[object],
        remembers_dictionaries: bool = False,
    ) -> None:
        self._remembers_dictionaries = remembers_dictionaries
        self._extras = extras
        self.machine = machine
        self.loop = loop
        self.connectors = connectors
        self.boards = Boards({board.name: connectors[board.name] for board in machine.boards}, loop)
        self.dictionaries: dict[str, Dictionary] = {}
        self.interrupted_targets_c: dict[str, float] = {}
        """The targets of the heaters that the standing fault turned off."""
        self.now_print_s = self.boards.now_print_s
        self.wait_until = self.boards.wait_until
        self.wait_for_rest = self.boards.wait_for_rest
        self.delivered_print_s = self.boards.delivered_print_s
        self.executed_print_s = self.boards.executed_print_s
        self._is_started = False
        self._timers: list[Timer] = []
        self.boards.on_fault.append(self._make_safe)

    @property
    def fault(self) -> HardwareFault | None:
        return self.boards.fault

    def identify(self) -> None:
        """Open the ports, read the dictionaries and validate the pins. Nothing on the boards changes."""
        self.machine.require_printable()
        for board in self.boards.by_name.values():
            board.open()
        dictionaries = {name: board.dictionary for name, board in self.boards.by_name.items()}
        if self._remembers_dictionaries:
            for name, dictionary in dictionaries.items():
                remember_dictionary(self.machine.path, name, dictionary)
        self.setup = plan_boards(self.machine, dictionaries, self._extras)
        self.parts = Parts(self.machine, self.setup, self.boards, self._while_sensing, self._extras)
        self.holding = Holding(self.setup, self.parts, self.boards)
        self.dictionaries = dictionaries

    def connect(self, reset: bool = False) -> None:
        """Configure the boards and start every device. Call `close` afterwards, even if this fails.

        A board that still has this configuration is reused, with its towers holding, unless `reset` is set.
        """
        if not self.dictionaries:
            self.identify()
        with self._reporting_faults():
            self._start({board for board in self.boards.by_name.values() if self._configure(board, reset)})

    def close(self) -> None:
        """Turn the heaters off, see that confirmed, and release the ports. A hot hotend keeps its fan."""
        try:
            if self._is_started:
                self._leave_safe()
                self.holding.release_unverified()
        finally:
            self._stop_timers()
            for board in self.boards.by_name.values():
                board.close()

    def begin_motion(self, motors: Iterable[str] | None = None) -> float:
        """Wait for rest, enable these motors or all, and give the `print_s` at which new steps may start."""
        self.wait_for_rest()
        self.enable_motors(motors)
        self.boards.clear_steps()
        return self.now_print_s() + START_LEAD_S

    def send_steps(self, batches: Mapping[str, StepBatch], until_print_s: float) -> None:
        """Queue each board's steps for the time up to `until_print_s`. This does not wait."""
        self.boards.send_steps(batches, until_print_s)

    def ticks_at(self, board: str) -> Callable[[float], float]:
        """The map from `print_s` to one board's ticks, good until the next `clear_fault`."""
        return self.boards.by_name[board].clock.ticks_at

    def step_slack_s(self) -> float:
        """The least time that any waiting step has in hand. Near zero, the line is falling behind."""
        return min(board.link.step_slack_s() for board in self.boards.by_name.values())

    def enable_motors(self, names: Iterable[str] | None = None) -> None:
        with self._reporting_faults():
            for name in self.parts.motors if names is None else names:
                self.parts.motors[name].enable()
        self.parts.update_devices()

    def release_motors(self, names: Iterable[str] | None = None) -> None:
        """Waits for rest first. A released carriage sinks."""
        self.wait_for_rest()
        for name in self.parts.motors if names is None else names:
            self.parts.motors[name].release()
            if name in self.parts.endstops:
                self.parts.homing.forget(has_rebooted=False)

    def home(self, should_stop: ShouldStop = never, room_below_mm: float = math.inf) -> None:
        """Leaves each carriage at its home height. May raise `HomingError` and `MoveInterrupted`."""
        with self._while_sensing():
            self.parts.homing.home(should_stop, room_below_mm)

    def force_move(
        self, stepper: str, distance_mm: float, speed_mm_s: float, accel_mm_s2: float = 0.0
    ) -> None:
        """Move one motor, homed or not, at once if there is no acceleration. A switch stops its carriage."""
        motor = self.parts.motors[stepper]
        switch = self.parts.endstops.get(stepper)
        guards = [Guard(switch, [motor])] if switch is not None and distance_mm > 0 else []
        with self._reporting_faults():
            outcomes = self.parts.mover.run([motor], distance_mm, speed_mm_s, accel_mm_s2, guards)
        if any(outcome.was_hit for outcome in outcomes):
            raise HostError(f"{stepper} stopped early: its switch is pressed.")

    def query_endstops(self) -> dict[str, bool]:
        """Whether each tower's switch is pressed, by stepper."""
        names = [tower.stepper.name for tower in self.machine.towers]
        with self._reporting_faults():
            return {name: self.parts.endstops[name].is_triggered() for name in names}

    def turn_off_heaters(self) -> None:
        """Never raises."""
        for heater in self.parts.heaters.values():
            heater.set_target(0.0)

    @property
    def can_extrude(self) -> bool:
        extruder = self.machine.extruder
        return extruder is not None and self.parts.heaters["extruder"].is_at_least(
            extruder.min_extrude_temp_c
        )

    @property
    def is_hotend_hot(self) -> bool:
        """Whether it may be hot enough to need its fan."""
        rules = [fan.rule for fan in self.machine.fans.values() if isinstance(fan.rule, HeaterFanRule)]
        cool_c = min((rule.above_c for rule in rules if "extruder" in rule.heaters), default=_COOL_C)
        hotend = self.parts.heaters.get("extruder")
        return hotend is not None and hotend.may_be_above(max(cool_c, _LOWEST_COOL_C))

    def wait_until_cool(self, should_stop: ShouldStop = never) -> bool:
        """True once the hotend is cool. False at once if a fault hides that; its fan then stays on."""

        def is_hidden() -> bool:
            fault = self.fault
            hotend = self.parts.heaters["extruder"]
            is_watched = self._timers and hotend.sensor.is_trusted  # Only a timer sees it fall silent.
            return fault is not None and (fault.kind is FaultKind.THERMAL or not is_watched)

        self.loop.run_until(lambda: not self.is_hotend_hot or is_hidden() or should_stop())
        self.parts.update_devices()
        return not (self.is_hotend_hot or ("extruder" in self.parts.heaters and is_hidden()))

    def emergency_stop(self, message: str = "Emergency stop.") -> None:
        """Shut every board down now. Not for use inside a signal handler: set a flag there."""
        self.boards.fail(HardwareFault(FaultKind.EMERGENCY_STOP, message))

    def reconnect(self, timeout_s: float) -> HardwareFault:
        """After a fault: reach every board without resetting it, and return the fault as it is now known.

        If that is still `recoverable`, no board has rebooted and any shutdown was for timing.
        `executed_print_s` is then final. Raises `PortError` or the fault if a board stays out of reach.
        """
        assert self.fault is not None
        deadline_s = self.loop.now_s() + timeout_s
        self.boards.reach(deadline_s)
        if not any(board.is_stopped for board in self.boards.by_name.values()):
            # The steps that were delivered run out, and more may come to light meanwhile.
            self.loop.sleep(max(self.boards.last_step_print_s() - self.now_print_s(), 0.0))
            self.boards.reach(deadline_s)
        return self.fault

    def clear_fault(self, reset: bool = False) -> None:
        """Run again after a fault, with the heaters off. Only a recoverable one may be cleared unasked.

        The towers keep holding unless a board has rebooted or `reset` is set, and must be homed either way.
        If this raises, `fault` tells what stands.
        """
        boards = list(self.boards.by_name.values())
        if self.fault is None:
            self.emergency_stop("Restarting.")
        fault = self.reconnect(_LAST_WORDS_S * 4)
        must_restart = reset or not self._timers or any(board.is_stopped for board in boards)
        self.boards.fault = None
        with self._reporting_faults(fault):
            if must_restart:
                self._restart(reset, check_drivers=fault.recoverable and not reset)
            else:
                self._carry_on()
        self.interrupted_targets_c = {}

    def statuses(self) -> dict[str, Callable[[], dict[str, Any]]]:
        """What gives each of Klipper's status objects for the boards and devices."""
        boards = self.boards.by_name.items()
        return self.parts.statuses() | {
            name if name == "mcu" else f"mcu {name}": board.status for name, board in boards
        }

    def status(self) -> dict[str, dict[str, Any]]:
        return {name: status() for name, status in self.statuses().items()} if self.dictionaries else {}

    def _configure(self, board: Board, reset: bool) -> bool:
        setup = self.setup.boards[board.name]
        method = next(config.restart_method for config in self.machine.boards if config.name == board.name)
        return board.configure(setup.commands, setup.crc, method, reset)

    def _carry_on(self) -> None:
        """No board shut down, but a lost port may have taken commands with it."""
        self.parts.mover.abort()
        for output in self.parts.outputs.values():
            output.send_again()
        for motor in self.parts.motors.values():
            motor.send_enable()

    def _restart(self, reset: bool, check_drivers: bool) -> None:
        self._stop_timers()
        boards = self.boards.by_name.values()
        holding = {board for board in boards if self._revive(board, reset)}
        if len(holding) < len(boards):
            self.parts.homing.forget(has_rebooted=True)
        # A driver cannot be asked while its board is shut down, and its fault must not be cleared unseen.
        to_check = [motor for motor in self.parts.motors.values() if check_drivers and motor.is_enabled]
        self._start(holding, to_check)

    def _revive(self, board: Board, reset: bool) -> bool:
        """True if its towers have been holding throughout."""
        if not board.is_configured:
            board.open()
            if board.dictionary.text != self.dictionaries[board.name].text:
                raise PortError(f"Board '{board.name}' now runs other firmware. Start the host again.")
        elif not reset:
            board.stop()
            board.clear_shutdown()
            return True
        return self._configure(board, reset)

    def _start(self, holding: set[Board], to_check: Sequence[Motor] = ()) -> None:
        self.boards.align_clocks(self.setup)
        self.boards.clear_steps()
        self._is_started = True
        self.parts.start(holding, to_check)
        self._timers.append(self.loop.call_every(1.0, self.parts.every_second))
        self.boards.require_ready()

    def _stop_timers(self) -> None:
        self._is_started = False
        while self._timers:
            self._timers.pop().cancel()

    def _make_safe(self, fault: HardwareFault) -> None:
        if not self._is_started:
            return
        heaters = self.parts.heaters
        self.interrupted_targets_c.update(
            {name: heater.target_c for name, heater in heaters.items() if heater.target_c}
        )
        self.turn_off_heaters()
        if fault.kind is FaultKind.THERMAL and fault.reason is not None:
            self._name_bad_sensors(fault)

    def _name_bad_sensors(self, fault: HardwareFault) -> None:
        """The board does not say which sensor was out of range."""
        if problems := [problem for sensor in self.parts.sensors.values() if (problem := sensor.problem())]:
            fault.args = (f"{' '.join(problems)} The board has shut down ({fault.reason}).",)

    def _leave_safe(self) -> None:
        parts = self.parts
        boards = list(self.boards.by_name.values())
        self.turn_off_heaters()
        if self.fault is None and not self.boards.is_at_rest():
            self.emergency_stop("The host closed while the motors were moving.")
        for device in parts.devices.values():
            device.stop()

        def is_confirmed() -> bool:
            outputs = [output for output in parts.outputs.values() if output.board.is_running]
            return all(board.link.is_settled for board in boards) and all(
                output.is_settled() for output in outputs
            )

        if not self.loop.run_until(is_confirmed, _LAST_WORDS_S):
            self.emergency_stop("The boards did not confirm that the heaters are off.")
            self.loop.run_until(is_confirmed, _LAST_WORDS_S)

    @contextmanager
    def _reporting_faults(self, otherwise: HardwareFault | None = None) -> Iterator[None]:
        """A fault that a call runs into stops everything, like one that the loop finds."""
        self.boards.require_ready()
        try:
            yield
        except HardwareFault as fault:
            self.boards.fail(fault)
            if otherwise is not None:
                self.boards.fail(otherwise)
            self.boards.require_ready()
        except BaseException:
            if otherwise is not None:
                self.boards.fail(otherwise)
            raise

    @contextmanager
    def _while_sensing(self) -> Iterator[None]:
        heaters = [self.parts.heaters[name] for name in self.machine.homing_heaters]
        with self._reporting_faults():
            self.wait_for_rest()
            for heater in heaters:
                heater.suspend(True)
            try:
                yield
            finally:
                for heater in heaters:
                    heater.suspend(False)
