"""What the link needs from the world. A serial device and the simulated board both provide it."""

from collections.abc import Sequence
from typing import Protocol

from gcode_host.errors import HostError


class PortError(HostError):
    """A port cannot be opened, or has gone away."""


class PortMissing(PortError):
    """There is no such port, as while a board is switched off."""

    def __init__(self, message: str, path: str) -> None:
        super().__init__(message)
        self.path = path


class PortRefused(PortError):
    """A port cannot be opened, and trying again will not help."""


class Port(Protocol):
    """An open byte stream to one board. Nothing blocks; a dropped port raises `PortError`."""

    def write(self, data: bytes) -> None:
        """Send bytes. Those that the line cannot take are lost, as on a noisy wire."""

    def read(self) -> bytes:
        """Everything that has arrived since the last call, which may be nothing."""

    def close(self) -> None:
        """Release the port. It may be called twice and never raises."""


class Connector(Protocol):
    """The way to one board, which outlives any one open port."""

    @property
    def name(self) -> str:
        """What to call the port in messages."""

    def open(self) -> Port:
        """Open the port, or raise `PortError` with the cause and its remedy."""

    def reset_board(self, method: str) -> None:
        """With the port closed, reset the board by `restart_method` arduino, cheetah or rpi_usb."""


class Clock(Protocol):
    """The host's monotonic time, real or virtual."""

    def now_s(self) -> float:
        """The time, as `host_s`."""

    def wait(self, ports: Sequence[Port], until_host_s: float, wake_fds: Sequence[int] = ()) -> None:
        """Sleep until the given time, or until one of the ports has bytes to read or has dropped.

        A clock that really sleeps also returns when one of `wake_fds` is readable.
        """
