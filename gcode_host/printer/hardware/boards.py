"""All of a machine's boards as one: a common time, the steps, and the fault that stopped them."""

import logging
import math
from collections.abc import Callable, Mapping

from gcode_host.link.board import Board
from gcode_host.link.faults import FaultKind, HardwareFault, is_missed_refresh
from gcode_host.link.loop import Loop
from gcode_host.printer.hardware.setup import HEATER_MAX_DURATION_S, Setup
from gcode_host.protocol.clock import PrintClock
from gcode_host.protocol.fence import Fence
from gcode_host.protocol.port import Connector
from gcode_host.protocol.steps import LONGEST_LEAD_S, StepBatch

_log = logging.getLogger(__name__)

_REFRESH_AGE_S = 1.0  # A heater that is on was refreshed more recently than this.
_CLOCK_ERROR_S = 0.01
_LONGEST_RUN_S = 1.0


class Boards:
    """The first fault stands, unless it is recoverable and a graver or better known one follows."""

    def __init__(self, connectors: Mapping[str, Connector], loop: Loop) -> None:
        self.loop = loop
        self.by_name = {
            name: Board(name, connector, loop, self.fail) for name, connector in connectors.items()
        }
        self.main = self.by_name["mcu"]
        self.fault: HardwareFault | None = None
        self.on_fault: list[Callable[[HardwareFault], object]] = []
        self.motion_end_print_s = 0.0
        self._setup: Setup | None = None
        self._fences: dict[str, Fence] = {}
        self._stepping: set[Board] = set()

    def align_clocks(self, setup: Setup) -> None:
        self._setup = setup
        self.motion_end_print_s = 0.0
        for board in self.by_name.values():
            board.clock = PrintClock(board.fit, self.main.fit)

    def now_print_s(self) -> float:
        fit = self.main.fit
        return fit.ticks_at(self.loop.now_s()) / fit.clock_hz

    def host_s_at(self, print_s: float) -> float:
        return self.main.fit.host_s_at(print_s * self.main.fit.clock_hz)

    def require_ready(self) -> None:
        if self.fault is not None:
            raise self.fault.with_traceback(None)

    def wait_until(self, condition: Callable[[], object], timeout_s: float = math.inf) -> bool:
        """Run the loop until the condition holds. False if time ran out; a fault is raised."""
        is_met = self.loop.run_until(lambda: self.fault or condition(), timeout_s)
        self.require_ready()
        return is_met

    def clear_steps(self) -> None:
        """Start over with empty move queues. No motor may be moving."""
        self.motion_end_print_s = min(self.motion_end_print_s, self.now_print_s())
        assert self._setup is not None
        for name, board in self.by_name.items():
            slots = board.queue_slots - self._setup.boards[name].output_slots
            board.link.withhold_steps()
            board.link.start_steps(slots)
            if name in self._setup.fences:
                oids = [stepper.oid for stepper in self._setup.steppers.values() if stepper.board == name]
                fence = self._fences[name] = Fence(board.dictionary, self._setup.fences[name], oids, slots)
                if board.is_running:
                    board.link.send(fence.untie)

    def send_steps(
        self, batches: Mapping[str, StepBatch], until_print_s: float, is_fenced: bool = True
    ) -> None:
        """A move that ties its motors to switches cannot be fenced as well."""
        self.require_ready()
        self.motion_end_print_s = until_print_s
        for name, batch in batches.items():
            board = self.by_name[name]
            payloads = board.link.backlog.schedule(batch)
            if is_fenced:
                payloads = self._fences[name].enclose(batch, payloads)
            board.link.backlog.add(payloads)
            self._stepping.add(board)

    def delivered_print_s(self) -> float:
        """Every step before this time has been acknowledged."""
        delivered_s = self.motion_end_print_s
        for board in self.by_name.values():
            if (ticks := board.link.undelivered_ticks()) != math.inf:
                delivered_s = min(delivered_s, board.clock.print_s_at(ticks))
        return delivered_s

    def executed_print_s(self) -> float:
        """Every step before this time has been made, as far as the boards have told."""
        executed_s = min(self.now_print_s(), self.delivered_print_s())
        for board in self._stepping:
            if board.has_rebooted or not board.is_running:  # One out of reach may have lost its power.
                executed_s = min(executed_s, _halted_print_s(board))
        return executed_s

    def last_step_print_s(self) -> float:
        """After a fault: by when the steps that did get through are surely over."""
        return (
            min(self.motion_end_print_s, self.now_print_s() + LONGEST_LEAD_S + _LONGEST_RUN_S)
            + _CLOCK_ERROR_S
        )

    def is_at_rest(self) -> bool:
        end_s = self.motion_end_print_s
        return self.now_print_s() >= end_s + _CLOCK_ERROR_S and self.delivered_print_s() >= end_s

    def wait_for_rest(self) -> None:
        while not self.is_at_rest():
            remaining_s = self.motion_end_print_s + _CLOCK_ERROR_S - self.now_print_s()
            self.wait_until(self.is_at_rest, max(remaining_s, _CLOCK_ERROR_S))
        self.require_ready()

    def fail(self, fault: HardwareFault) -> None:
        """Send no more steps. Unless only the line is to blame, shut every board down."""
        if not _outranks(fault, self.fault):
            return
        self.fault = fault
        self._halt()
        for callback in self.on_fault:
            callback(fault)
        _log.error("%s", fault)

    def reach(self, deadline_s: float) -> None:
        """After a fault: learn each board's state, opening again the ports that were lost."""
        for board in self.by_name.values():
            _reach(board, self.loop, deadline_s)
        self._halt()

    def _halt(self) -> None:
        assert self.fault is not None
        for board in self.by_name.values():
            if self.fault.kind in (FaultKind.LATE, FaultKind.DISCONNECTED):
                board.link.withhold_steps()
            else:
                board.stop()


def _reach(board: Board, loop: Loop, deadline_s: float) -> None:
    while board.is_configured:
        try:
            board.reconnect(max(deadline_s - loop.now_s(), 0.0))
            return
        except HardwareFault:
            if loop.now_s() >= deadline_s and board.is_configured:
                raise


def _outranks(fault: HardwareFault, standing: HardwareFault | None) -> bool:
    if standing is None:
        return True
    if not standing.recoverable:  # A board that reboots unnoticed takes the next command for nonsense.
        return standing.kind is FaultKind.SHUTDOWN and fault.kind is FaultKind.REBOOTED
    return not fault.recoverable or (fault.reason is not None and standing.reason is None)


def _halted_print_s(board: Board) -> float:
    """When a board stopped, or if that was not heard, the latest time at which it surely had not."""
    if board.shutdown_ticks is not None:
        return board.clock.print_s_at(board.shutdown_ticks)
    healthy_s = board.clock.print_s_at(board.healthy_ticks)
    if is_missed_refresh(board.shutdown_reason):
        return healthy_s + HEATER_MAX_DURATION_S - _REFRESH_AGE_S
    return healthy_s
