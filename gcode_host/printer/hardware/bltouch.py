"""A BLTouch, whose pin is commanded like a servo, by the width of a pulse."""

from gcode_host.printer.hardware.boards import Boards
from gcode_host.printer.hardware.homing import HomingError
from gcode_host.printer.hardware.outputs import Output
from gcode_host.printer.hardware.setup import BLTOUCH_CYCLE_S
from gcode_host.printer.hardware.trsync import Endstop
from machines.sections.bltouch import BlTouch as BlTouchConfig

PULSES_S = {
    "pin_down": 650e-6,
    "touch_mode": 1165e-6,
    "pin_up": 1475e-6,
    "self_test": 1780e-6,
    "output_mode_store": 1884e-6,
    "set_5V_output_mode": 1988e-6,
    "set_OD_output_mode": 2091e-6,
    "reset": 2190e-6,
}
_SHORTEST_COMMAND_S = 0.1
_RESET_S = 1.0
_ATTEMPTS = 3


class BlTouch:
    def __init__(self, config: BlTouchConfig, control: Output, sensor: Endstop, boards: Boards) -> None:
        self._config = config
        self._control = control
        self._sensor = sensor
        self._boards = boards
        self._is_tested = False
        self._is_down = False

    def restart(self) -> None:
        """The pin may have been left down, where a print would snap it."""
        self._is_tested = self._is_down = False
        self._control.set(0.0)
        if self._config.output_mode is not None:
            self.command(f"set_{self._config.output_mode}_output_mode")
        self.command("reset")
        self.command("pin_up", self._config.pin_move_s)

    def command(self, name: str, duration_s: float = _SHORTEST_COMMAND_S) -> None:
        """Give one of `PULSES_S`, and wait until it has had its time."""
        self._control.set(PULSES_S[name] / BLTOUCH_CYCLE_S)
        self._boards.wait_until(self._control.is_settled)
        # Ending in the low part of a cycle, since a pulse cut short would be another command.
        cycles = round(max(duration_s, 2 * _SHORTEST_COMMAND_S) / BLTOUCH_CYCLE_S)
        self._control.set(0.0, self._control.changed_print_s() + (cycles + 0.5) * BLTOUCH_CYCLE_S)
        self._boards.wait_until(self._control.is_settled)

    def deploy(self) -> None:
        if self._is_down:
            return
        if self._config.pin_up_touch_mode_reports_triggered and not self._is_tested:
            self._insist(True, "does not signal in its self-check", "touch_mode")
            self._is_tested = True
        self._is_down = True
        self.command("pin_down", self._config.pin_move_s)
        if self._config.probe_with_touch_mode:
            self.command("touch_mode")

    def stow(self) -> None:
        if not self._is_down:
            return
        self._is_down = False
        if self._config.pin_up_reports_not_triggered:
            self._insist(False, "did not raise its pin")
        else:
            self.command("reset")
            self.command("pin_up", self._config.pin_move_s)

    def _insist(self, is_triggered: bool, failure: str, after_raising: str | None = None) -> None:
        for _ in range(_ATTEMPTS):
            self.command("pin_up", self._config.pin_move_s)
            if after_raising is not None:
                self.command(after_raising)
            if self._sensor.is_triggered() == is_triggered:
                return
            self.command("reset", _RESET_S)
        raise HomingError(f"The BLTouch {failure}. Check its pin, its wires, and sensor_pin and control_pin.")
