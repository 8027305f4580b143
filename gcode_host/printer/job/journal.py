"""A job's checkpoint, kept on disk so that it outlives the host and the power.

Each line has a checksum, and holds the values that have changed since the line before. So a torn write
spoils only the last, and a slow card is written little.
"""

import hashlib
import json
import os
import threading
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from platformdirs import user_state_path

from gcode_host.errors import InputError
from gcode_host.printer.job import journal_v1
from gcode_host.printer.job.record import VERSION, Flat, Record, flatten, rebuild
from machines.model import Machine
from machines.saving import replace_file

_SYNC_S = 0.4
_CLOSE_S = 5.0
_MOST_APPENDED_BYTES = 1 << 20  # and then the file is written afresh


class Journal:
    """One printer's. Writing never waits: a thread stores the latest record, as fast as the disk allows."""

    def __init__(self, machine: Machine, is_simulated: bool = False, port: str = "") -> None:
        self._machine = machine
        self._key = _digest(machine.name if machine.bundled else str(Path(machine.path).resolve()))
        self.port = "" if is_simulated else port  # Printers of one kind may share a configuration.
        name = f"{self._key}-simulated" if is_simulated else f"{self._key}-port-{_digest(port)}"
        self.path = user_state_path("gcode-host") / "journals" / f"{name}.journal"
        self.error: OSError | None = None
        """Why the last record could not be stored."""
        self._latest: list[Record | None] = []  # what this host last wrote, which the disk may lack yet
        self._changed = threading.Condition()
        self._wanted: list[Record | None] = []
        self._thread: threading.Thread | None = None
        self._stored: Flat = {}
        self._appended_bytes = 0
        self._synced_s = 0.0

    def read(self) -> Record | journal_v1.Record | None:
        """Raises `InputError` for a journal that is there but cannot be used."""
        if self._latest:
            return self._latest[0]
        try:
            values = _read_values(self.path)
            if values["version"] != VERSION:
                raise InputError(
                    f"{self.path} has format {values['version']}, and this version reads up to {VERSION}."
                )
            return rebuild(values, self._machine)
        except (FileNotFoundError, NotADirectoryError):
            return journal_v1.read(self.path)
        except (OSError, KeyError, TypeError, ValueError, msgspec.ValidationError) as error:
            raise InputError(f"The journal {self.path} is damaged, and cannot be read: {error!r}") from None

    def adopt_orphan(self) -> None:
        """A port's name can change with a power cut. Take over a journal whose port is gone, or is ours."""
        with suppress(OSError, KeyError, TypeError, ValueError):
            siblings = self.path.parent.glob(f"{self._key}-port-*.j*") if self.port else ()
            ports = {path.stem: Path(_port_of(path)) for path in siblings}
            ours = Path(self.port).resolve()
            orphans = [stem for stem, port in ports.items() if not port.exists() or port.resolve() == ours]
            if len(orphans) == 1 and self.path.stem not in ports:
                for path in list(self.path.parent.glob(f"{orphans[0]}.*")):
                    path.replace(path.with_stem(self.path.stem))

    def write(self, record: Record | None) -> None:
        """None removes the journal."""
        with self._changed:
            self._latest = [record]
            self._wanted = [record]
            if self._thread is None:
                self._thread = threading.Thread(target=self._keep_up, name="journal", daemon=True)
                self._thread.start()
            self._changed.notify()

    def close(self) -> None:
        """Wait a little for the last record to be stored."""
        with self._changed:
            thread = self._thread
            self._thread = None
            self._changed.notify()
        if thread is not None:
            thread.join(_CLOSE_S)

    def _keep_up(self) -> None:
        is_synced = True
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._wanted or not self._thread, None if is_synced else _SYNC_S
                )
                wanted = self._wanted
                self._wanted = []
                is_closed = not self._thread
            try:
                for record in wanted:
                    self._store(record) if record else self._remove(".journal", *journal_v1.SUFFIXES)
                    self.error = None
                is_synced = is_closed or not wanted or time.monotonic() - self._synced_s >= _SYNC_S
                if is_synced:
                    self._sync()
            except OSError as error:
                self.error = error
                self._stored = {}  # A line may be torn, and none after it would be read.
                is_synced = True
            if is_closed:
                return

    def _store(self, record: Record) -> None:
        flat = flatten(record)
        if (
            self._stored
            and self._stored.keys() <= flat.keys()
            and self._appended_bytes < _MOST_APPENDED_BYTES
        ):
            with self.path.open("ab") as file:
                self._appended_bytes += file.write(_line(dict(flat.items() - self._stored.items())))
        else:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(self.path, _line(flat))
            self._appended_bytes = 0
            self._remove(*journal_v1.SUFFIXES)
        self._stored = flat

    def _sync(self) -> None:
        self._synced_s = time.monotonic()
        with suppress(FileNotFoundError), self.path.open("r+b") as file:
            os.fsync(file.fileno())

    def _remove(self, *suffixes: str) -> None:
        self._stored = {}
        for suffix in suffixes:
            self.path.with_suffix(suffix).unlink(missing_ok=True)


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def _line(flat: Flat) -> bytes:
    body = json.dumps({key: msgspec.msgpack.decode(data) for key, data in flat.items()}).encode()
    return b"%08x %s\n" % (zlib.crc32(body), body)


def _read_values(path: Path) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for line in path.read_bytes().splitlines():
        checksum, _, body = line.partition(b" ")
        if checksum != b"%08x" % zlib.crc32(body):
            break
        values |= json.loads(body)
    return values


def _port_of(path: Path) -> str:
    return (_read_values(path)["header"] if path.suffix == ".journal" else json.loads(path.read_bytes()))[
        "port"
    ]
