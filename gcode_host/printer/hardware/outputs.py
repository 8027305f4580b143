"""Output pins, changed now or in time with the motion."""

import math
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Protocol

from gcode_host.link.board import Board
from gcode_host.link.loop import Loop, Timer
from gcode_host.printer.hardware.timed import too_late
from gcode_host.printer.hardware.wiring import UPDATES_QUEUED_PER_OUTPUT, OutputSetup

LEAD_S = 0.1
"""How soon a change can take effect: long enough for a resend or two."""
_SEND_AHEAD_S = 0.3
_SHORTEST_GAP_S = 0.002


class Settable(Protocol):
    """What a driver needs of an output."""

    value: float

    def set(self, value: float, print_s: float | None = None) -> None: ...
    def soonest_print_s(self) -> float: ...


class Output:
    """Changes wait on the host until they are near. One that the host was late for is made late, not lost."""

    def __init__(self, setup: OutputSetup, board: Board, loop: Loop) -> None:
        self.board = board
        self.value = setup.start_value
        """The value last sent."""
        self._setup = setup
        self._loop = loop
        self._planned: deque[tuple[float, float]] = deque()
        self._sent_ticks = deque([0] * UPDATES_QUEUED_PER_OUTPUT, UPDATES_QUEUED_PER_OUTPUT)
        self._timer: Timer | None = None
        self._ticket = 0
        board.on_new_clock.append(self._forget_times)

    def set(self, value: float, print_s: float | None = None) -> None:
        """Take a value at a time, or at once. It replaces whatever was planned for later."""
        ticks = -math.inf if print_s is None else self.board.clock.ticks_at(print_s)
        while self._planned and self._planned[-1][0] >= ticks:
            self._planned.pop()
        self._planned.append((ticks, value))
        if len(self._planned) == 1:
            self._flush()

    def play(self, values: Sequence[float], step_s: float) -> None:
        """A quick run of values. This waits, and borrows the steps' queue, so the motors must rest."""
        board = self.board
        late = list[bool]()
        ticks = board.now_ticks() + board.ticks(_SEND_AHEAD_S)
        for value in values:
            if value != self.value:
                self.value = value
                self._ticket = board.link.send(
                    self._setup.encode(ticks, value), ticks, partial(late.append, True)
                )
                self._sent_ticks.append(ticks)
            ticks += board.ticks(step_s)
        self._loop.run_until(lambda: late or self.is_settled() or not board.is_running)
        if late or not board.is_running:
            raise too_late(board)

    def send_again(self) -> None:
        """For when the last change may not have arrived."""
        self._planned.appendleft((-math.inf, self.value))
        self._flush()

    def changed_print_s(self) -> float:
        return self.board.clock.print_s_at(self._sent_ticks[-1])

    def soonest_print_s(self) -> float:
        return self.board.clock.print_s_at(max(self.board.now_ticks(), self._sent_ticks[0])) + LEAD_S

    def is_settled(self) -> bool:
        """Whether the last change has taken effect on the board."""
        return (
            not self._planned
            and self.board.link.is_acknowledged(self._ticket)
            and self.board.now_ticks() > self._sent_ticks[-1]
        )

    def _forget_times(self) -> None:
        self._planned.clear()
        self._sent_ticks.extend([0] * UPDATES_QUEUED_PER_OUTPUT)

    def _flush(self) -> None:
        board = self.board
        planned = self._planned
        if self._timer is not None:
            self._timer.cancel()
        while planned and board.is_running:
            now_ticks = board.now_ticks()
            gap_ticks = board.ticks(_SHORTEST_GAP_S)
            send_ticks = max(planned[0][0] - board.ticks(_SEND_AHEAD_S), self._sent_ticks[0] + gap_ticks)
            if now_ticks < send_ticks:
                self._timer = self._loop.call_at(board.fit.host_s_at(send_ticks + gap_ticks), self._flush)
                return
            ticks = int(max(planned[0][0], now_ticks + board.ticks(LEAD_S), self._sent_ticks[-1] + gap_ticks))
            while planned and planned[0][0] < ticks + 1:
                self.value = planned.popleft()[1]
            self._sent_ticks.append(ticks)
            for pin in self._setup.pins:
                self._ticket = board.link.send(pin.encode(ticks, self.value), ticks, self.send_again)
