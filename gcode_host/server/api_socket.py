"""A Unix socket of JSON messages, each ended by byte 0x03.

It is polled from the printer's loop when there is news, so nothing here blocks and each poll does a bounded
amount of work. A client that sends too much at once, or stops reading, is dropped.
"""

import errno
import logging
import os
import selectors
import socket
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from gcode_host.errors import InputError
from gcode_host.link.loop import Callback, Loop

MAX_CLIENTS = 16
MAX_REQUEST_BYTES = 256 << 10
MAX_UNSENT_BYTES = 8 << 20
REQUESTS_PER_POLL = 4  # of each client
POLL_BUDGET_S = 0.005  # of this thread's processor time
_REST_PER_WORK = 4
_READ_BYTES = 1 << 16
_END = b"\x03"

log = logging.getLogger(__name__)


def _plain(value: Any) -> Any:
    """Macro variables and NumPy can put values in the status that JSON lacks."""
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


encode = msgspec.json.Encoder(enc_hook=_plain).encode


class Client:
    def __init__(self, connection: socket.socket, selector: selectors.BaseSelector) -> None:
        connection.setblocking(False)
        selector.register(connection, selectors.EVENT_READ)
        self._connection = connection
        self._selector = selector
        self._received = bytearray()
        self._unsent = bytearray()
        self.closed = False

    def send(self, message: Mapping[str, Any]) -> None:
        if self.closed:
            return
        self._unsent += encode(message) + _END
        self.flush()
        if len(self._unsent) > MAX_UNSENT_BYTES:
            self.close("it does not read its replies")

    def flush(self) -> None:
        try:
            if self._unsent and not self.closed:
                del self._unsent[: self._connection.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            # What it sent before hanging up still counts: it may be an emergency stop.
            self._unsent.clear()
        if not self.closed:
            writing = selectors.EVENT_WRITE if self._unsent else 0
            self._selector.modify(self._connection, selectors.EVENT_READ | writing)

    @property
    def has_request(self) -> bool:
        """One that has been read from the socket, and not yet taken."""
        return not self.closed and _END in self._received

    def next_request(self) -> bytes | None:
        if not self.closed and _END not in self._received:
            self._receive()
        if self.closed or (end := self._received.find(_END)) < 0:
            return None
        request = bytes(self._received[:end])
        del self._received[: end + 1]
        return request

    def close(self, reason: str) -> None:
        if not self.closed:
            log.info("API client closed: %s", reason)
            self.closed = True
            self._selector.unregister(self._connection)
            self._connection.close()
            self._unsent.clear()

    def _receive(self) -> None:
        try:
            data = self._connection.recv(_READ_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._received += data
        if not data:
            self.close("it hung up")
        elif len(self._received) > MAX_REQUEST_BYTES:
            self.close(f"a request is longer than {MAX_REQUEST_BYTES} bytes")


class ApiSocket:
    """Listens at `path`, which only this user can open."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.clients: list[Client] = []
        self._listener = socket.socket(socket.AF_UNIX)
        umask = os.umask(0o177)
        try:
            _remove_stale(path)
            self._listener.bind(str(path))
        except OSError as error:
            self._listener.close()
            raise InputError(f"cannot listen at {path}: {error.strerror or error}") from error
        finally:
            os.umask(umask)
        self._listener.listen(MAX_CLIENTS)
        self._listener.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)

    def fileno(self) -> int:
        """Readable when a socket has news. Requests that have been read already do not count."""
        return self._selector.fileno()

    def poll(self, handle: Callable[[Client, bytes], None]) -> None:
        """When its time is up, the clients that it has not reached come first in the next."""
        self._accept()
        until_s, reached = time.thread_time() + POLL_BUDGET_S, 0
        for client in self.clients:
            if reached and time.thread_time() > until_s:
                break
            reached += 1
            client.flush()
            for _ in range(REQUESTS_PER_POLL):
                if (request := client.next_request()) is not None:
                    handle(client, request)
                if request is None or time.thread_time() > until_s:
                    break
        in_turn = self.clients[reached:] + self.clients[:reached]
        self.clients = [client for client in in_turn if not client.closed]

    def drop_clients(self, reason: str) -> None:
        for client in self.clients:
            client.flush()
            client.close(reason)

    def close(self) -> None:
        self.drop_clients("the host is stopping")
        self._selector.close()
        self._listener.close()
        self._path.unlink(missing_ok=True)

    def _accept(self) -> None:
        try:
            client = Client(self._listener.accept()[0], self._selector)
        except OSError:  # nobody is waiting, or no descriptor is free
            return
        if sum(not each.closed for each in self.clients) < MAX_CLIENTS:
            self.clients.append(client)
        else:
            client.close(f"there are already {MAX_CLIENTS} clients")


class Watch:
    """Calls `poll` when the socket has news. A rest after each leaves most of the time to the printer."""

    def __init__(self, api: ApiSocket, loop: Loop, poll: Callback, speed: float) -> None:
        self._api = api
        self._loop = loop
        self._poll = poll
        self._speed = speed  # of the loop's clock, against the wall's
        self._rest = loop.call_later(0.0, self._listen)

    def close(self) -> None:
        self._rest.cancel()
        self._loop.remove_reader(self._api.fileno())

    def _listen(self) -> None:
        if any(client.has_request for client in self._api.clients):
            self._serve()
        else:
            self._loop.add_reader(self._api.fileno(), self._serve)

    def _serve(self) -> None:
        self._loop.remove_reader(self._api.fileno())
        began_s = time.thread_time()
        self._poll()
        rest_s = _REST_PER_WORK * min(time.thread_time() - began_s, POLL_BUDGET_S)
        self._rest = self._loop.call_later(rest_s * self._speed, self._listen)


def _remove_stale(path: Path) -> None:
    """Remove a socket that a dead host left, but never a live one or another kind of file."""
    if not path.is_socket():
        if path.exists():
            raise OSError(errno.EEXIST, "a file that is not a socket is there")
        return
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        if probe.connect_ex(str(path)) != errno.ECONNREFUSED:
            raise OSError(errno.EADDRINUSE, "another host is using it; stop that one first")
    path.unlink()
