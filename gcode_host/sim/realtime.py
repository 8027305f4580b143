"""The simulated printer against the wall clock: for a person at a console, or behind pseudo-terminals."""

import contextlib
import os
import select
import threading
import time
from collections.abc import Iterator, Sequence

from gcode_host.protocol.port import Port, PortError
from gcode_host.sim.line import Line, LinePort
from gcode_host.sim.world import World

_LONGEST_SLEEP_S = 0.05


class PacedClock:
    """A `Clock` that lets the world run at most `speed` times as fast as the wall clock.

    The world stands still while the host computes, so a busy computer never looks like a stall.
    """

    def __init__(self, world: World, speed: float = 1.0) -> None:
        self._world = world
        self._speed = speed
        self._origin_s = time.monotonic() - world.now_s() / speed

    def now_s(self) -> float:
        return self._world.now_s()

    def wait(self, ports: Sequence[Port], until_host_s: float, wake_fds: Sequence[int] = ()) -> None:
        world = self._world
        world.wait(ports, min(until_host_s, world.now_s() + _LONGEST_SLEEP_S * self._speed))
        early_s = self._origin_s + world.now_s() / self._speed - time.monotonic()
        if early_s > 0 and wake_fds:
            select.select(wake_fds, [], [], early_s)
        elif early_s > 0:
            time.sleep(early_s)  # On Windows, select needs something to watch.
        elif early_s < -_LONGEST_SLEEP_S:
            self._origin_s -= early_s + _LONGEST_SLEEP_S  # fallen behind: don't rush to catch up


class _Terminal:
    """Carries bytes between a pseudo-terminal and a line."""

    def __init__(self, line: Line) -> None:
        import tty  # not on every system

        self._line = line
        self.fd, self._host_fd = os.openpty()
        tty.setraw(self._host_fd)
        os.set_blocking(self.fd, False)
        self.path = os.ttyname(self._host_fd)

    def exchange(self) -> LinePort | None:
        try:
            data = os.read(self.fd, 4096)
        except BlockingIOError:
            data = b""
        with contextlib.suppress(PortError, BlockingIOError):  # unplugged, or the host is not reading
            port = self._line.port or self._line.open()
            port.write(data)
            os.write(self.fd, port.read())
        return self._line.port

    def close(self) -> None:
        os.close(self.fd)
        os.close(self._host_fd)


@contextlib.contextmanager
def serve_terminals(world: World) -> Iterator[dict[str, str]]:
    """Run the world in real time in a thread, and give the path of each board's pseudo-terminal.

    Meanwhile, touch the world only from actions that were given to `world.at` beforehand.
    """
    terminals = {name: _Terminal(board.line) for name, board in world.boards.items()}
    stop = threading.Event()
    thread = threading.Thread(target=_serve, args=(world, list(terminals.values()), stop), daemon=True)
    thread.start()
    try:
        yield {name: terminal.path for name, terminal in terminals.items()}
    finally:
        stop.set()
        thread.join()
        for terminal in terminals.values():
            terminal.close()


def _serve(world: World, terminals: list[_Terminal], stop: threading.Event) -> None:
    origin_s = time.monotonic() - world.now_s()
    while not stop.is_set():
        world.wait((), time.monotonic() - origin_s)
        ports = [port for terminal in terminals if (port := terminal.exchange())]
        next_s = min([world.next_event_s(), *(port.ready_s() for port in ports)])
        sleep_s = min(_LONGEST_SLEEP_S, max(0.0, origin_s + next_s - time.monotonic()))
        select.select([terminal.fd for terminal in terminals], [], [], sleep_s)
