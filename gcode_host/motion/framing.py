"""Frames in bulk, for a stream that is written to a file rather than to a board."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from gcode_host.protocol.frames import FRAME_OVERHEAD, SEQUENCE_MASK, SYNC, crc16, encode_frame
from kinematics.jit import READ_ONLY, inlined, kernel

_SEQUENCE_MARK = encode_frame(0, b"")[1]
_STRIDE = 8


def _crc_tables() -> NDArray[np.uint16]:
    """Row k: what a byte adds to the CRC when k more follow. Two 0xff bytes clear the start value."""
    return np.array(
        [
            [crc16(b"\xff\xff" + bytes((byte,)) + bytes(later)) for byte in range(256)]
            for later in range(_STRIDE)
        ],
        np.uint16,
    )


_CRC_TABLES = _crc_tables()


@inlined
def _crc(data: Any, start: int, end: int) -> int:
    crc = 0xFFFF
    while end - start >= _STRIDE:
        earlier, crc = crc, 0
        for offset in range(_STRIDE):
            byte = (data[np.uintp(start + offset)] ^ (earlier >> 8 * offset)) & 0xFF
            crc ^= _CRC_TABLES[_STRIDE - 1 - offset, np.uintp(byte)]
        start += _STRIDE
    for place in range(start, end):
        crc = (crc >> 8) ^ _CRC_TABLES[0, np.uintp((crc ^ data[np.uintp(place)]) & 0xFF)]
    return crc


@kernel
def _frame(
    payloads: Annotated[NDArray[np.uint8], READ_ONLY],
    ends: NDArray[np.int64],
    sequence: int,
    frames: NDArray[np.uint8],
) -> None:
    start = 0
    for index in range(len(ends)):
        first, length = start + FRAME_OVERHEAD * index, ends[index] - start
        frames[first], frames[first + 1] = (
            length + FRAME_OVERHEAD,
            _SEQUENCE_MARK | (sequence + index) & SEQUENCE_MASK,
        )
        for offset in range(length):
            frames[np.uintp(first + 2 + offset)] = payloads[np.uintp(start + offset)]
        after = first + 2 + length
        crc = _crc(frames, first, after)
        frames[after], frames[after + 1], frames[after + 2] = crc >> 8, crc & 0xFF, SYNC
        start = ends[index]


def frame_payloads(payloads: NDArray[np.uint8], ends: NDArray[np.int64], sequence: int) -> NDArray[np.uint8]:
    """One frame for each payload, numbered from `sequence`."""
    frames = np.empty(len(payloads) + FRAME_OVERHEAD * len(ends), np.uint8)
    _frame(payloads, ends, sequence, frames)
    return frames
