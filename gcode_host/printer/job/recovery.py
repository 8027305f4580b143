"""After the hardware has stopped: carry on by itself, or wait for the owner."""

import logging
import math

from gcode_host.errors import HostError
from gcode_host.extras.heaters import SetTemperature
from gcode_host.link.faults import FaultKind, HardwareFault
from gcode_host.printer.job.control import JobControl
from gcode_host.printer.job.state import JobState, Trigger
from gcode_host.printer.machinery import Machinery
from gcode_host.protocol.port import PortError

_log = logging.getLogger(__name__)

WITHIN_S = 60.0  # of the host's last contact with a running board
MOST_ATTEMPTS = 5
FORGIVEN_AFTER_S = 120.0  # with no fault, the attempts count from nothing again

_HEARTBEAT_S = 0.5
_STALL_S = 1.5
_RECONNECT_S = 3.0
_SOON_S = 15.0
# The owner's resume cannot undo these, so they end the job. Its journal stays.
_FINAL = (FaultKind.THERMAL, FaultKind.DRIVER, FaultKind.EMERGENCY_STOP)


class Recovery:
    def __init__(self, machinery: Machinery, control: JobControl) -> None:
        self._machinery = machinery
        self._control = control
        self._hardware = machinery.hardware
        self._console = machinery.console
        self._loop = machinery.loop
        self._handled: HardwareFault | None = None
        self._attempts = 0
        self._recovered_s = self._stall_end_s = -math.inf
        self._beat_s = self._stall_start_s = self._stopped_s = self._loop.now_s()
        self._loop.call_every(_HEARTBEAT_S, self._beat)
        self._hardware.boards.on_fault.append(self._note_stop)

    @property
    def is_due(self) -> bool:
        return self._hardware.fault is not None and self._hardware.fault is not self._handled

    def handle(self, must_wait: bool) -> None:
        """A fault on the way is raised, and is then due in its turn."""
        hardware = self._hardware
        control = self._control
        stopped_s = self._stopped_s
        assert hardware.fault is not None
        first = hardware.fault
        was_standing = self._handled is not None
        self._console.complain(str(first))
        _log.error("Line %s; %s", control.state.has_job and control.attempt.line, hardware.status())
        if control.state.has_job:
            control.recorder.note_progress(is_final=True)
        obstacle = "it had stopped already" if was_standing else self._obstacle(stopped_s)
        fault = self._handled = hardware.fault
        if fault is not first:
            self._console.complain(str(fault))
        targets_c = dict(hardware.interrupted_targets_c)
        is_alone = len(hardware.boards.by_name) == 1  # Else the extruder's board may have played on.
        was_on_part = self._break_off(is_in_doubt=obstacle is not None or not is_alone)
        if obstacle is None:
            if must_wait and control.state is JobState.HELD:
                self._pause("A command was cut off by the fault, so the job waits for you to resume it.")
            self._carry_on(targets_c, was_on_part)
            return
        if control.state.has_job:
            self._give_up(fault, obstacle)
        if fault.kind is FaultKind.REBOOTED and hardware.is_hotend_hot:
            self._hold_safe(fault)
        hardware.holding.release_unverified()

    def note_cleared(self) -> None:
        if self._hardware.fault is None:
            self._handled = None

    def _beat(self) -> None:
        now_s = self._loop.now_s()
        if now_s - self._beat_s > _STALL_S:
            self._stall_start_s = self._beat_s
            self._stall_end_s = now_s
        self._beat_s = now_s

    def _note_stop(self, _: HardwareFault) -> None:
        """A fault that shows as a stall ends dates from its start."""
        is_after_stall = self._loop.now_s() - self._stall_end_s < _STALL_S
        self._stopped_s = self._stall_start_s if is_after_stall else self._beat_s

    def _obstacle(self, stopped_s: float) -> str | None:
        """Learn what became of the boards. None if the printer may go on by itself."""
        hardware = self._hardware
        loop = self._loop
        is_reached = False
        if stopped_s - self._recovered_s > FORGIVEN_AFTER_S:
            self._attempts = 0
        if hardware.fault and hardware.fault.recoverable and 0 < self._attempts < MOST_ATTEMPTS:
            self._back_off(stopped_s)
        while not is_reached and hardware.fault and hardware.fault.recoverable:
            try:
                hardware.reconnect(_RECONNECT_S)
                is_reached = True
            except (HardwareFault, PortError) as error:
                _log.warning("Reconnecting: %s", error)
                if self._machinery.toolhead.should_stop() or loop.now_s() - stopped_s > WITHIN_S:
                    break
                loop.sleep(_HEARTBEAT_S)
        if not (hardware.fault and hardware.fault.recoverable):
            return ""
        if not is_reached:
            return "the board cannot be reached"
        if loop.now_s() - stopped_s > WITHIN_S:
            return f"it has been stopped for over {WITHIN_S:g} s"
        if self._attempts >= MOST_ATTEMPTS:
            return f"it has tried {MOST_ATTEMPTS} times"
        return None

    def _back_off(self, stopped_s: float) -> None:
        """A passing disturbance must not use up the attempts, and a poor line may carry a slower print."""
        if stopped_s - self._recovered_s < _SOON_S:
            until_s = stopped_s + 2.0**self._attempts
            self._loop.run_until(self._machinery.toolhead.should_stop, until_s - self._loop.now_s())
        if self._attempts > 1:
            self._machinery.player.ease()

    def _break_off(self, is_in_doubt: bool) -> bool:
        """Go back to what the boards did play. True if that leaves a homed nozzle on the part."""
        machinery = self._machinery
        control = self._control
        toolhead = self._machinery.toolhead
        was_located = toolhead.can_move
        was_moving = control.state.has_job and (control.state.is_moving or control.reader.is_reading)
        if control.state.has_job and is_in_doubt:  # The board may not have told where it stopped.
            control.reader.doubtful_mm = control.reader.checkpoint().doubtful_mm
        unplayed = machinery.player.abandon(self._hardware.executed_print_s())
        toolhead.lose_position()
        if control.state.has_job:
            control.go(Trigger.HOLD)
            control.break_off(unplayed)
            if was_moving:
                control.recorder.show_executed()
        machinery.interpreter.cleanups.clear()  # With no position, the probe cannot be taken anywhere.
        toolhead.inform(machinery.interpreter)
        if control.state is JobState.CANCELLING:
            control.end(Trigger.END_OF_LINE)
        return was_located and toolhead.is_on_part

    def _carry_on(self, targets_c: dict[str, float], was_on_part: bool) -> None:
        machinery = self._machinery
        control = self._control
        self._attempts += 1
        self._recovered_s = self._loop.now_s()
        self._handled = None
        self._console.inform(f"Recovering, attempt {self._attempts} of {MOST_ATTEMPTS}.")
        try:
            self._hardware.clear_fault()
        except PortError as error:
            self._console.complain(str(error))
            return
        if not control.state.has_job:
            self._console.inform("The heaters are off, and the towers must be homed again.")
            return
        control.attempt.recoveries += 1
        control.end_script()
        if control.state.is_paused:
            # The owner's hands may be in the printer, so it moves only to save the part.
            for name, target_c in targets_c.items():
                machinery.perform(SetTemperature(name, target_c))
            if was_on_part and self._hardware.can_extrude:
                machinery.toolhead.home()
                machinery.toolhead.inform(machinery.interpreter)

    def _hold_safe(self, fault: HardwareFault) -> None:
        """A board that has restarted drives nothing. Set up and shut down, it cools the hotend and holds."""
        try:
            self._hardware.clear_fault()
        except HostError as error:
            _log.warning("The restarted board could not be set up: %s", error)
        self._hardware.boards.fail(fault)
        self._handled = self._hardware.fault

    def _give_up(self, fault: HardwareFault, obstacle: str) -> None:
        control = self._control
        if fault.kind in _FINAL:
            control.end(Trigger.FAIL, str(fault))
            return
        cause = f", because {obstacle}" if obstacle else ""
        self._pause(f"The job does not go on by itself{cause}. The heaters stay off until you resume it.")
        control.attempt.message = f"{fault} The job does not go on by itself{cause}."

    def _pause(self, reason: str) -> None:
        self._control.go(Trigger.PAUSE)
        self._control.go(Trigger.END_OF_LINE)
        self._control.attempt.message = reason
        self._console.complain(reason)
