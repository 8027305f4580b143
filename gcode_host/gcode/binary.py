"""Binary G-code (.bgcode, version 1) as text.

Metadata and thumbnails become the comments that Prusa's converter makes of them, so that a line has
the same number here as in the converted file.
"""

import base64
import re
import struct
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

import heatshrink2

from gcode_host.errors import InputError
from gcode_host.gcode.meatpack import unpack_meatpack

MAX_BLOCK_BYTES = 16 << 20  # slicers write G-code blocks of 64 KiB

_FILE_METADATA, _GCODE, _SLICER_METADATA, _PRINTER_METADATA, _PRINT_METADATA, _THUMBNAIL = range(6)
_STORED = 0
_DEFLATE = 1
_HEATSHRINK_WINDOW_BITS = {2: 11, 3: 12}
_THUMBNAIL_TAGS = {1: b"thumbnail_JPG", 2: b"thumbnail_QOI"}
_THUMBNAIL_COLUMNS = 78
_EMPTY_LINE = re.compile(rb"\n[ \t]*+;?[ \t]*+(?=\n)")


class _Unreadable(Exception):
    pass


class _Block(NamedTuple):
    kind: int
    parameters: tuple[int, ...]
    data: bytes


def binary_text(stream: IO[bytes], name: str) -> Iterator[bytes]:
    """Pieces of the text that `stream` stands for. Raises `InputError` at the first damaged block."""
    try:
        yield from _text(_blocks(stream))
    except _Unreadable as error:
        raise InputError(f"cannot read the binary G-code in {name}: {error}") from None


def _text(blocks: Iterator[_Block]) -> Iterator[bytes]:
    closing = {}
    last_character = b""
    for block in blocks:
        if block.kind == _GCODE:
            # Empty lines are dropped. The character before says whether the block starts a line.
            text = _EMPTY_LINE.sub(b"", (last_character or b"\n") + _gcode(block))
            yield text[len(last_character) :]
            last_character = text[-1:]
        elif block.kind == _FILE_METADATA:
            yield _producer(block)
        elif block.kind == _PRINTER_METADATA:
            yield _comments(block)
        elif block.kind == _THUMBNAIL:
            yield _thumbnail(block)
        elif block.kind == _PRINT_METADATA:
            closing[block.kind] = b"\n" + _comments(block)
        elif block.parameters == (0,):
            settings = _comments(block)
            closing[block.kind] = (
                b"\n; prusaslicer_config = begin\n%b; prusaslicer_config = end\n\n" % settings
            )
    if not last_character:
        raise _Unreadable("it ends before any G-code, so it is cut short")
    yield closing.get(_PRINT_METADATA, b"") + closing.get(_SLICER_METADATA, b"")


def _read(stream: IO[bytes], count: int) -> bytes:
    data = stream.read(count)
    if len(data) < count:
        raise _Unreadable("it is cut short")
    return data


def _blocks(stream: IO[bytes]) -> Iterator[_Block]:
    version, checksum_kind = struct.unpack("<4xIH", _read(stream, 10))
    if version != 1 or checksum_kind > 1:
        raise _Unreadable(f"version {version} with checksum type {checksum_kind} is not known")
    number = 0
    while first := stream.read(1):
        number += 1
        header = first + _read(stream, 7)
        kind, compression, size = struct.unpack("<HHI", header)
        header += _read(stream, 0 if compression == _STORED else 4)
        stored_size = int.from_bytes(header[-4:], "little")
        if kind > _THUMBNAIL:
            raise _Unreadable(f"block {number} has the unknown type {kind}")
        if max(size, stored_size) > MAX_BLOCK_BYTES:
            raise _Unreadable(f"block {number} claims over {MAX_BLOCK_BYTES >> 20} MiB, the limit")
        layout = struct.Struct("<3H" if kind == _THUMBNAIL else "<H")
        parameters = _read(stream, layout.size)
        stored = _read(stream, stored_size)
        if checksum_kind and _read(stream, 4) != struct.pack("<I", zlib.crc32(header + parameters + stored)):
            raise _Unreadable(f"block {number} fails its checksum, so the file is damaged")
        data = _decompress(stored, compression, size)
        if len(data) != size:
            raise _Unreadable(f"block {number} does not unpack to its stated size, so the file is damaged")
        yield _Block(kind, layout.unpack(parameters), data)


def _decompress(stored: bytes, compression: int, size: int) -> bytes:
    try:
        if compression == _STORED:
            return stored
        if compression == _DEFLATE:
            return zlib.decompressobj().decompress(stored, size + 1)
        if compression in _HEATSHRINK_WINDOW_BITS:  # expands 8 times at most
            window_bits = _HEATSHRINK_WINDOW_BITS[compression]
            return heatshrink2.decompress(stored, window_sz2=window_bits, lookahead_sz2=4)
    except (zlib.error, RuntimeError) as error:
        raise _Unreadable(f"a block is damaged: {error}") from None
    raise _Unreadable(f"compression {compression} is not known")


def _gcode(block: _Block) -> bytes:
    (encoding,) = block.parameters
    if encoding > 2:
        raise _Unreadable(f"G-code encoding {encoding} is not known")
    text = unpack_meatpack(block.data) if encoding else block.data
    if text is None:
        raise _Unreadable("a MeatPack block is cut short")
    return text


def _pairs(block: _Block) -> list[tuple[bytes, bytes]]:
    return [row.partition(b"=")[::2] for row in block.data.splitlines() if b"=" in row]


def _comments(block: _Block) -> bytes:
    return b"".join(b"; %b = %b\n" % pair for pair in _pairs(block))


def _producer(block: _Block) -> bytes:
    values = dict(_pairs(block))
    text = b"; generated by " + values.get(b"Producer", b"Unknown")
    for key, lead in ((b"Produced on", b" on "), (b"Prepared by", b"\n; prepared by ")):
        text += lead + values[key] if key in values else b""
    return text + b"\n\n\n"


def _thumbnail(block: _Block) -> bytes:
    image_format, width, height = block.parameters
    tag = _THUMBNAIL_TAGS.get(image_format, b"thumbnail")
    encoded = base64.b64encode(block.data)
    starts = range(0, len(encoded), _THUMBNAIL_COLUMNS)
    rows = b"".join(b"; %b\n" % encoded[start : start + _THUMBNAIL_COLUMNS] for start in starts)
    return b"\n;\n; %b begin %dx%d %d\n%b; %b end\n;\n" % (tag, width, height, len(encoded), rows, tag)
