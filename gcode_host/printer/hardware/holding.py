"""Whether the towers hold after a shutdown.

The firmware then enables every tower. A Trinamic driver that was never set up, or has lost its settings,
would hold at the highest current that its board allows, with no host to watch it. So it is released.
"""

import logging
from contextlib import suppress

from gcode_host.link.faults import FaultKind, HardwareFault
from gcode_host.printer.hardware.boards import Boards
from gcode_host.printer.hardware.drivers import Driver
from gcode_host.printer.hardware.motors import Motor
from gcode_host.printer.hardware.parts import Parts
from gcode_host.printer.hardware.setup import Setup

_log = logging.getLogger(__name__)

_CONFIRM_S = 1.5


class Holding:
    def __init__(self, setup: Setup, parts: Parts, boards: Boards) -> None:
        self._setup = setup
        self._parts = parts
        self._boards = boards
        self._drivers: dict[Motor, Driver] = {
            motor: motor.driver
            for motor in parts.motors.values()
            if motor.driver and motor.setup.enable and motor.setup.enable.shutdown_value
        }
        self._released: list[Motor] = []

    def release_unverified(self) -> None:
        """Call it while a fault stands. It waits, and never raises."""
        fault = self._boards.fault
        boards = self._boards.by_name.values()
        self._released = []
        if fault is None or not all(board.is_configured and board.is_stopped for board in boards):
            return
        # Only an enabled driver is polled, and one driver's fault may have struck the others since.
        are_watched = all(motor.is_enabled and driver.is_verified for motor, driver in self._drivers.items())
        if not self._drivers or (are_watched and fault.kind is not FaultKind.DRIVER):
            return
        try:
            self._lift_shutdown()
            self._released = self._find_unverified()
        except HardwareFault as error:
            _log.warning("The drivers could not be checked: %s", error)
        for motor in self._released:
            motor.release_line()
        if not self._released:
            for board in boards:
                board.restore_shutdown()
        self._boards.loop.run_until(lambda: all(board.link.is_settled for board in boards), _CONFIRM_S)

    def describe(self) -> str:
        """For the owner, after a shutdown."""
        if self._released:
            names = ", ".join(motor.config.name for motor in self._released)
            return f"The carriages are free to sink, since these drivers could not be checked: {names}."
        if pins := self._parts.pins_switched_by_shutdown():
            names = ", ".join(f"[{section}]" for section in pins)
            return f"The shutdown has switched {names}. If that cut the motors' supply, the carriages sink."
        return "The towers hold."

    def _lift_shutdown(self) -> None:
        for board in self._boards.by_name.values():
            board.lift_shutdown()
        for section, place in self._setup.analog_inputs.items():
            if section in self._parts.sensors and self._parts.sensors[section].problem():
                # Stop reading it, or it would shut the board down again.
                board = self._boards.by_name[place.board]
                query = board.dictionary.command("query_analog_in")
                board.link.send(query.encode(**dict.fromkeys(query.parameters, 0) | {"oid": place.oid}))

    def _find_unverified(self) -> list[Motor]:
        answering = [motor for motor, driver in self._drivers.items() if driver.answers()]
        for motor in answering:
            with suppress(HardwareFault):  # One that has tripped keeps its settings.
                motor.prepare_driver()
        unverified = [motor for motor, driver in self._drivers.items() if not driver.is_verified]
        has_lost_supply = not answering
        were_free = not any(motor.is_enabled for motor in self._drivers)
        return list(self._drivers) if has_lost_supply or (unverified and were_free) else unverified
