"""Ctrl-C and the other signals, turned into a printer's requests."""

import signal
import socket
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from gcode_host.link.loop import Callback, Loop
from gcode_host.printer.player import LIVE
from gcode_host.printer.printer import Printer


def _existing(*names: str) -> list[int]:
    """Windows has few signals."""
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


_STOPPING = _existing("SIGINT", "SIGTERM", "SIGHUP")
# Ctrl-Z would stall the host with the nozzle on the part.
_PAUSING = _existing("SIGUSR1", "SIGTSTP")
_RESUMING = _existing("SIGUSR2")


class Signals:
    """A handler may run in the middle of anything, so it only takes note, and the loop acts."""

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
def _waking(loop: Loop, act: Callback) -> Iterator[None]:
    heard, told = socket.socketpair()
    with heard, told:
        told.setblocking(False)
        loop.add_reader(heard.fileno(), lambda: heard.recv(1) and act())
        earlier = signal.set_wakeup_fd(told.fileno(), warn_on_full_buffer=False)
        try:
            yield
        finally:
            signal.set_wakeup_fd(earlier)
            loop.remove_reader(heard.fileno())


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
    # A signal wakes the loop at once. A simulation that nobody attends is spared the watching.
    is_woken = numbers and printer.player.pace is LIVE
    timer = printer.loop.call_every(printer.player.pace.batch_s, signals.act)
    try:
        with _waking(printer.loop, signals.act) if is_woken else nullcontext():
            yield signals
    finally:
        timer.cancel()
        for number, handler in earlier.items():
            signal.signal(number, handler)
