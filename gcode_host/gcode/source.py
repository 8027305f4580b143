"""A job's text, whatever it is packed in, as blocks of whole lines that can be read many times."""

import codecs
import io
import os
import re
import sys
import threading
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cached_property
from json import detect_encoding
from pathlib import Path
from typing import IO, Any

from gcode_host.errors import InputError

BLOCK_BYTES = 1 << 20
MAX_LINE_BYTES = 1 << 20
MAX_JOB_BYTES = 4 << 30
# Sliced jobs shrink 3 to 15 times. A short job may be as repetitive as it likes.
MAX_EXPANSION = 200
EXPANSION_FREE_BYTES = 128 << 20

_GZIP = b"\x1f\x8b"
_XZ = b"\xfd7zXZ\x00"
_BINARY_GCODE = b"GCDE"
_ZIP = b"PK\x03\x04"
_LAST_PRINTING = re.compile(
    rb".*\n[ \t]*(?:N\d+ *)?(?:G0?[0-3](?=[^\n;]*[XYIJ])[^\n;]*E[+.\d]|M109[^\n;]*[SR][1-9]\d\d)",
    re.DOTALL | re.IGNORECASE,
)


class JobSource:
    """A job in a file, on standard input (`-`) or, with `from_text`, in memory.

    The file stays open, so a job that is renamed or deleted can still be read. One that is changed
    in place raises `InputError`; `snapshot` makes a source immune to that.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if path == "-":
            self._start("<stdin>", None, _spool(_pieces(sys.stdin.buffer), "<stdin>"))
            return
        name = os.fspath(path)
        try:
            file = Path(path).open("rb")  # noqa: SIM115 (closed with its _Store)
        except OSError as error:
            raise InputError(f"cannot read {name}: {error.strerror}") from None
        if Path(path).is_file():
            self._start(name, Path(path), _Store(file, name, watched=True))
            return
        with file:
            self._start(name, None, _spool(_pieces(file), name))

    @classmethod
    def from_text(cls, text: str | bytes, name: str = "<text>") -> "JobSource":
        """A job held in memory. Bytes may be anything that a job's file may hold."""
        source = cls.__new__(cls)
        data = text.encode(errors="replace") if isinstance(text, str) else text
        source._start(name, None, _Store(io.BytesIO(data), name))
        return source

    @classmethod
    def from_pieces(cls, pieces: Iterable[bytes], name: str) -> "JobSource":
        """A job that is being written, in a temporary file."""
        source = cls.__new__(cls)
        source._start(name, None, _spool(pieces, name))
        return source

    def _start(self, name: str, path: Path | None, store: "_Store") -> None:
        self.name = name
        self.path = path
        self.stored_bytes = store.size
        self.text_bytes: int | None = None  # known once the job has been read to its end
        self._store = store
        self._is_unpacked = False

    def snapshot(self) -> None:
        """Read from a private copy from now on, so that saving over the file cannot change a print."""
        if self._store.watched:
            self._store = _spool(_pieces(self._store.reader()), self.name)

    def blocks(self) -> Iterator[bytes]:
        """About a megabyte of whole lines at a time, each ended by LF, in an ASCII-compatible encoding."""
        return self._whole_lines(self._text_pieces())

    def saved_pieces(self) -> Iterator[bytes]:
        """The text with its own line ends and byte order mark, unless it is packed or not like ASCII."""
        pieces = self._text_pieces()
        first = next(pieces, b"")
        yield (codecs.BOM_UTF8 if self._store.reader().read(3) == codecs.BOM_UTF8 else b"") + first
        yield from pieces

    def ends(self, size_bytes: int) -> bytes:
        """The text's start and its end, where slicers write their settings."""
        start = next(self.blocks(), b"")[:size_bytes]
        stream = self._store.reader()
        if detect_encoding(stream.peek()[:4]) in ("utf-16", "utf-32"):
            return start + b"\n" + b"".join(deque(self.blocks(), 2))[-size_bytes:]
        end = bytearray(min(size_bytes, self._store.size))
        self._store.read_into(end, self._store.size - len(end))
        return start + b"\n" + end.replace(b"\r", b"\n")

    def prints_after(self, line: int) -> bool:
        """Whether a later line of the job lays a bead or waits for the hotend."""
        return line < self.last_printing_line

    @cached_property
    def last_printing_line(self) -> int:
        last = lines_before = 0
        for block in self.blocks():
            if found := _LAST_PRINTING.match(b"\n" + block):
                last = lines_before + found[0].count(b"\n")
            lines_before += block.count(b"\n")
        return last

    def _text_pieces(self) -> Iterator[bytes]:
        if not self._is_unpacked and self._store.reader().peek().startswith((_GZIP, _XZ, _BINARY_GCODE)):
            self._unpack_to_file()
        stream = self._store.reader()
        yield from _pieces(stream) if self._is_unpacked else self._decode(stream)

    def lines(self, numbers: Iterable[int]) -> dict[int, str]:
        """The text of the lines with these numbers, counted from 1. Reads no further than the last."""
        wanted = sorted({int(number) for number in numbers if number > 0}, reverse=True)
        found: dict[int, str] = {}
        first = 1
        for block in self.blocks() if wanted else ():
            after = first + block.count(b"\n")
            rows = block.split(b"\n") if wanted[-1] < after else []
            while wanted and wanted[-1] < after:
                number = wanted.pop()
                found[number] = rows[number - first].decode(errors="replace")
            if not wanted:
                break
            first = after
        return found

    def _unpack(self, stream: io.BufferedReader) -> Iterator[bytes]:
        import gzip
        import lzma
        import zlib

        unpacked: Any = stream
        if stream.peek().startswith(_GZIP):
            unpacked = io.BufferedReader(gzip.GzipFile(fileobj=stream))
        elif stream.peek().startswith(_XZ):
            unpacked = io.BufferedReader(lzma.LZMAFile(stream))  # noqa: SIM115 (holds no file of its own)
        try:
            yield from self._decode(unpacked)
        except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
            raise InputError(f"{self.name} is damaged or cut short: {error}") from None

    def _decode(self, stream: io.BufferedReader) -> Iterator[bytes]:
        head = stream.peek()[:256]
        if head.startswith(_BINARY_GCODE):
            from gcode_host.gcode.binary import binary_text

            yield from binary_text(stream, self.name)
        elif (encoding := detect_encoding(head)) in ("utf-16", "utf-32"):  # by a byte order mark
            for text in codecs.iterdecode(_pieces(stream), encoding, errors="replace"):
                yield text.encode()
        elif head.startswith(_ZIP):
            raise InputError(f"{self.name} is a ZIP or 3MF archive: export or unpack the G-code in it")
        elif head.startswith(b"solid") and b"facet" in head:
            raise InputError(f"{self.name} is an STL model, not G-code: slice it first")
        elif b"\0" in head:
            raise InputError(
                f"{self.name} holds zero bytes, so it is not G-code, or is UTF-16 with no byte order mark: "
                "slice the model, or save the text as UTF-8"
            )
        else:
            stream.read(len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0)
            yield from _pieces(stream)

    def _whole_lines(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        rest = b""
        total_bytes = 0
        for piece in _with_lf_ends(pieces):
            total_bytes += len(piece)
            self._check_size(total_bytes)
            # A line that lies within one slice is shorter than the limit.
            for start in range(0, len(piece), MAX_LINE_BYTES):
                part = piece[start : start + MAX_LINE_BYTES]
                end = part.rfind(b"\n") + 1
                if len(rest) + (part.find(b"\n") if end else len(part)) > MAX_LINE_BYTES:
                    begins = (rest + part)[:40].decode(errors="replace")
                    raise InputError(
                        f"{self.name} has a line over the limit of {MAX_LINE_BYTES:,} bytes: {begins!r}..."
                    )
                if end:
                    yield rest + memoryview(part)[:end]
                    rest = b""
                rest += part[end:]
        if rest:
            yield rest + b"\n"
        self.text_bytes = total_bytes + bool(rest)

    def _check_size(self, text_bytes: int) -> None:
        if text_bytes > MAX_JOB_BYTES or self.stored_bytes > MAX_JOB_BYTES:
            raise _too_large(self.name)
        if text_bytes > max(EXPANSION_FREE_BYTES, MAX_EXPANSION * self.stored_bytes):
            raise InputError(
                f"{self.name} unpacks to over {EXPANSION_FREE_BYTES >> 20} MiB and {MAX_EXPANSION} times its "
                "size, the limit. If it really is a job, unpack it first"
            )

    def _unpack_to_file(self) -> None:
        """Whole and first, so that a damaged or oversized job is refused before any of it is run."""
        store = _Store(_temporary_file(), self.name)
        for block in self._whole_lines(self._unpack(self._store.reader())):
            store.append(block)
        self._store = store
        self._is_unpacked = True


class _Store:
    """An open file that any number of readers share."""

    def __init__(self, file: IO[bytes], name: str, watched: bool = False) -> None:
        weakref.finalize(self, file.close)
        self.size = file.seek(0, os.SEEK_END)
        self.watched = watched
        self._file = file
        self._name = name
        self._lock = threading.Lock()
        self._first_version = self._version()

    def _version(self) -> tuple[int, int] | None:
        if not self.watched:
            return None
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns

    def append(self, data: bytes) -> None:
        self.size += self._file.write(data)

    def read_into(self, buffer: Any, offset: int) -> int:
        with self._lock:
            self._file.seek(offset)
            count = self._file.readinto(buffer)  # type: ignore[attr-defined]
        if self._version() != self._first_version:
            raise InputError(f"{self._name} changed while it was being read")
        return count

    def reader(self) -> io.BufferedReader:
        return io.BufferedReader(_Cursor(self))


class _Cursor(io.RawIOBase):
    def __init__(self, store: _Store) -> None:
        self._store = store
        self._offset = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._store.read_into(buffer, self._offset)
        self._offset += count
        return count


def _pieces(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: stream.read(BLOCK_BYTES), b"")


def _with_lf_ends(pieces: Iterator[bytes]) -> Iterator[bytes]:
    after_cr = False
    for piece in filter(None, pieces):
        text = piece.removeprefix(b"\n") if after_cr else piece
        after_cr = piece.endswith(b"\r")
        yield text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _temporary_file() -> IO[bytes]:
    import tempfile

    return tempfile.TemporaryFile()


def _spool(pieces: Iterable[bytes], name: str) -> _Store:
    store = _Store(_temporary_file(), name)
    for piece in pieces:
        store.append(piece)
        if store.size > MAX_JOB_BYTES:
            raise _too_large(name)
    return store


def _too_large(name: str) -> InputError:
    return InputError(f"{name} holds over {MAX_JOB_BYTES >> 30} GiB, the limit for a job")
