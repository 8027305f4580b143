"""A printer that `serve` is running, reached through its socket."""

import itertools
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from gcode_host.cli import dashboard
from gcode_host.cli.terminal import POLL_S, OnDone, show, start_command
from gcode_host.errors import HostError, InputError

_END = b"\x03"
_RETRY_S = 0.5


class AttachedHost:
    """`serve` cuts its clients off at each restart, so this connects again by itself."""

    def __init__(self, path: Path) -> None:
        self.hear: Callable[[str], object] = show
        self._path = path
        self._socket: socket.socket | None = None
        self._received = b""
        self._ids = itertools.count(1)
        self._awaited: dict[int, Callable[[dict[str, Any]], object]] = {}
        self._status: dict[str, dict[str, Any]] = {}
        try:
            self._connect()
        except OSError as error:
            raise InputError(f"cannot reach `serve` at {path}: {error.strerror or error}") from None

    @property
    def is_ready(self) -> bool:
        return bool(self._status)

    def status(self, name: str) -> dashboard.Fields:
        return self._status.get(name, {})

    def submit(self, script: str, on_done: OnDone) -> None:
        def conclude(reply: dict[str, Any]) -> None:
            on_done(HostError(reply["error"]["message"]) if "error" in reply else None)

        if self._socket is None:
            self.hear("!! That line was not sent: `serve` cannot be reached.")
            on_done(HostError("not sent"))
        else:
            self._call("gcode/script", {"script": script}, conclude)

    def start_job(self, path: Path, on_done: OnDone) -> None:
        """A job is named from the folder that `serve` reads, unless it is a file here that lies in it."""
        sdcard = self.status("configfile").get("config", {}).get("virtual_sdcard")
        if sdcard and path.is_file() and path.resolve().is_relative_to(Path(sdcard["path"]).resolve()):
            path = path.resolve().relative_to(Path(sdcard["path"]).resolve())
        self.submit(start_command(path), on_done)

    def interrupt(self) -> None:
        """Someone who only means to leave must not lose the print."""
        self.hear("// M112 is an emergency stop. Ctrl-D leaves, and the printer goes on as it is.")
        if self.status("print_stats").get("state") == "printing":
            self.submit("PAUSE", lambda error: None)

    def why_stay(self) -> str | None:
        return None

    def wait(self) -> None:
        """For a moment, and take in what `serve` has sent."""
        try:
            if self._socket is None:
                time.sleep(_RETRY_S)
                self._connect()
            else:
                self._receive(self._socket)
        except TimeoutError:
            pass
        except OSError:
            self.close()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None
        self._status = {}
        self._received = b""
        while self._awaited:
            self._awaited.popitem()[1]({"error": {"message": "`serve` has closed the connection."}})

    def _connect(self) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(POLL_S)
        self._socket.connect(str(self._path))
        self._call("gcode/subscribe_output", {}, lambda reply: None)
        self._call("objects/query", {"objects": {"heaters": None}}, self._subscribe)

    def _subscribe(self, reply: dict[str, Any]) -> None:
        if "result" in reply:
            status = reply["result"]["status"]
            names = dashboard.read_status(lambda name: status.get(name, {}))
            self._call("objects/subscribe", {"objects": dict.fromkeys(names)}, self._note)

    def _call(
        self, method: str, parameters: dict[str, Any], on_reply: Callable[[dict[str, Any]], object]
    ) -> None:
        assert self._socket is not None
        number = next(self._ids)
        self._awaited[number] = on_reply
        try:
            self._socket.sendall(
                msgspec.json.encode({"id": number, "method": method, "params": parameters}) + _END
            )
        except OSError:
            self.close()

    def _receive(self, connection: socket.socket) -> None:
        if not (data := connection.recv(1 << 16)):
            raise ConnectionResetError
        *messages, self._received = (self._received + data).split(_END)
        for message in map(msgspec.json.decode, messages):
            self._awaited.pop(message.get("id"), self._note)(message)

    def _note(self, message: dict[str, Any]) -> None:
        news = message.get("result") or message.get("params") or {}
        for name, fields in news.get("status", {}).items():
            self._status[name] = self._status.get(name, {}) | fields
        if "response" in news:
            self.hear(news["response"])
