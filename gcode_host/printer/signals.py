"""Ctrl-C and the other signals, turned into a printer's requests."""

import signal
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from gcode_host.printer.printer import Printer

_POLLS_PER_BATCH = 5


def _existing(*names: str) -> list[int]:
    """Windows has few signals."""
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


_STOPPING = _existing("SIGINT", "SIGTERM", "SIGHUP")
# Ctrl-Z would stall the host with the nozzle on the part.
_PAUSING = _existing("SIGUSR1", "SIGTSTP")
_RESUMING = _existing("SIGUSR2")


class Signals:
    """A handler may run in the middle of anything, so it only takes note, and a timer acts."""

    def __init__(self, printer: Printer) -> None:
        self.stops = 0
        self.caught: deque[int] = deque()
        self._printer = printer

    def cool_down(self) -> None:
        """A signal that comes during the wait ends it. The fan then stays on."""
        stops = self.stops
        self._printer.cool_down(lambda: self.stops > stops)

    def act(self) -> None:
        printer = self._printer
        while self.caught:
            number = self.caught.popleft()
            if number == signal.SIGINT and self.stops:
                self.stops += 1
                printer.emergency_stop("Emergency stop: a second Ctrl-C.")
            elif number in _STOPPING:
                self.stops += 1
                printer.console.inform(
                    f"{signal.Signals(number).name}: stopping. Ctrl-C now is an emergency stop."
                )
                printer.stop()
            elif number in _PAUSING:
                printer.pause()
            else:
                printer.resume()


@contextmanager
def handling_signals(printer: Printer) -> Iterator[Signals]:
    """SIGINT, SIGTERM and SIGHUP stop, SIGUSR1 pauses and SIGUSR2 resumes. Only the main thread gets them."""
    signals = Signals(printer)
    numbers = (
        [*_STOPPING, *_PAUSING, *_RESUMING] if threading.current_thread() is threading.main_thread() else []
    )
    for hangup in _existing("SIGHUP"):
        if numbers and signal.getsignal(hangup) is signal.SIG_IGN:  # nohup
            numbers.remove(hangup)
    earlier = {
        number: signal.signal(number, lambda caught, _: signals.caught.append(caught)) for number in numbers
    }
    timer = printer.loop.call_every(printer.player.pace.batch_s / _POLLS_PER_BATCH, signals.act)
    try:
        yield signals
    finally:
        timer.cancel()
        for number, handler in earlier.items():
            signal.signal(number, handler)
