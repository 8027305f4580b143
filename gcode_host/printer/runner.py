"""The one way in: requests wait here, and are served in order, a step at a time."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from gcode_host.errors import HostError
from gcode_host.link.faults import HardwareFault
from gcode_host.printer.hardware.plain_moves import MoveInterrupted
from gcode_host.waiting import Steps, Wait

OnDone = Callable[[HostError | None], object]

MOST_WAITING = 1000
MOST_WAITING_LINES = 10_000


class Request(NamedTuple):
    steps: Steps
    on_done: OnDone | None = None
    lines: int = 1
    cuts_short: bool = False  # a stop or a cancel: what was asked before it must not heat or move the printer


class Runner:
    def __init__(self, complain: Callable[[HostError], None]) -> None:
        self.has_news = False
        self.is_between_lines = False
        self._complain = complain
        self._waiting: deque[Request] = deque()
        self._on_time: deque[Request] = deque()
        self._active: list[Request] = []  # one, or a timer's on top of one that waits

    @property
    def is_serving(self) -> bool:
        return bool(self._active)

    @property
    def is_idle(self) -> bool:
        return not (self._active or self._waiting or self._on_time)

    def is_cut_short(self) -> bool:
        """Whether a stop or a cancel is waiting, so that whatever moves or waits must give up."""
        return bool(self._waiting) and self._waiting[0].cuts_short

    def add(self, request: Request) -> None:
        """It only queues, so a callback may call it."""
        self.has_news = True
        if request.cuts_short:
            self.drop_waiting(_stopped())
        lines = sum(each.lines for each in (*self._waiting, request))
        if len(self._waiting) >= MOST_WAITING or (self._waiting and lines > MOST_WAITING_LINES):
            limit = f"{MOST_WAITING:,} commands or {MOST_WAITING_LINES:,} lines"
            self._conclude(request, HostError(f"Over {limit} are waiting, the limit."))
        else:
            self._waiting.append(request)

    def add_from_job(self, request: Request) -> None:
        """The job has been stopped for it, so it is in the middle of being served."""
        self.has_news = True
        self._active.insert(0, request)

    def add_on_time(self, request: Request) -> None:
        self.has_news = True
        self._on_time.append(request)

    def advance(self) -> Wait:
        """One step of the request in hand. `HardwareFault` passes through."""
        if self.is_cut_short():
            self.give_up(_stopped(), is_quiet=True)
        if not self._active:
            if not (queue := self._on_time or self._waiting):
                return Wait.IDLE
            self._active.append(queue.popleft())
        self.is_between_lines = False
        try:
            wait = next(self._active[-1].steps, None)
        except HostError as error:
            self._conclude(self._active.pop(), error)
            if isinstance(error, HardwareFault):
                raise
            return Wait.NONE
        if wait is None:
            self._conclude(self._active.pop(), None)
        elif wait is Wait.BETWEEN_LINES:
            self.is_between_lines = len(self._active) == 1
        elif wait is Wait.OPEN and self._on_time and len(self._active) == 1:
            self._active.append(self._on_time.popleft())
        else:
            return wait
        return Wait.NONE

    def give_up(self, cause: HostError, is_quiet: bool = False) -> None:
        """End the requests in hand."""
        while self._active:
            request = self._active.pop()
            request.steps.close()
            self._conclude(request, cause, is_quiet)

    def drop_waiting(self, cause: HostError) -> None:
        """A stop or a cancel stays."""
        dropped = [*self._on_time, *(each for each in self._waiting if not each.cuts_short)]
        self._on_time.clear()
        self._waiting = deque(each for each in self._waiting if each.cuts_short)
        for request in dropped:
            self._conclude(request, cause, is_quiet=True)

    def _conclude(self, request: Request, error: HostError | None, is_quiet: bool = False) -> None:
        if error is not None and not is_quiet:
            self._complain(error)
        if request.on_done:
            request.on_done(error)


def _stopped() -> MoveInterrupted:
    return MoveInterrupted("Stopped on request.")
