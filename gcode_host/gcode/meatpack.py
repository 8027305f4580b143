"""MeatPack: G-code with its fifteen commonest characters stored two to a byte."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from kinematics.jit import READ_ONLY, inlined, kernel

Bytes = NDArray[np.uint8]

_CHARACTERS = np.frombuffer(b"0123456789. \nGX", np.uint8)
_SPACE_CODE = 11  # stands for E while spaces are left out
_WHOLE_CODE = 15  # the character follows as a whole byte
_SIGNAL = 0xFF  # twice, then a command
_PACK = 251
_STOP_PACKING = 250
_RESET = 249
_DROP_SPACES = 247
_KEEP_SPACES = 246
_LF, _SPACE, _ZERO, _NINE, _A, _E, _G, _Z, _SEMICOLON = b"\n 09AEGZ;"


def unpack_meatpack(packed: bytes) -> bytes | None:
    """The text, with the spaces put back between the words of G commands. None if it is cut short."""
    text = np.empty(2 * len(packed), np.uint8)
    length = _unpack(np.frombuffer(packed, np.uint8), text)
    if length < 0:
        return None
    spaced = np.empty(2 * length, np.uint8)
    return spaced[: _space_words(text[:length], spaced)].tobytes()


@kernel
def _unpack(packed: Annotated[Bytes, READ_ONLY], text: Bytes) -> int:
    packing = spaces_dropped = False
    read = written = 0
    while read < len(packed):
        byte = packed[read]
        read += 1
        if byte == _SIGNAL and read + 1 < len(packed) and packed[read] == _SIGNAL:
            command = packed[read + 1]
            read += 2
            packing = command == _PACK or (packing and command != _STOP_PACKING and command != _RESET)
            spaces_dropped = command == _DROP_SPACES or (spaces_dropped and command != _KEEP_SPACES)
        elif packing:
            read, written = _unpack_pair(packed, read, text, written, spaces_dropped)
        else:
            text[written] = byte
            written += 1
    return written if read == len(packed) else -1


@inlined
def _unpack_pair(
    packed: Bytes, read: int, text: Bytes, written: int, spaces_dropped: bool
) -> tuple[int, int]:
    pair = packed[read - 1]
    for shift in range(0, 8, 4):
        code = (pair >> shift) & 15
        if code == _WHOLE_CODE:
            text[written] = packed[min(read, len(packed) - 1)]
            read += 1
        else:
            text[written] = _E if code == _SPACE_CODE and spaces_dropped else _CHARACTERS[code]
        written += 1
        if text[written - 1] == _LF and code != _WHOLE_CODE:
            break  # the other half is padding
    return read, written


@kernel
def _space_words(text: Bytes, spaced: Bytes) -> int:
    written = 0
    in_g_command = False
    for index in range(len(text)):
        character = text[index]
        if index == 0 or text[index - 1] == _LF:
            in_g_command = character == _G and index + 1 < len(text) and _ZERO <= text[index + 1] <= _NINE
        elif character == _SEMICOLON:
            in_g_command = False
        elif in_g_command and _A <= character <= _Z and text[index - 1] != _SPACE:
            spaced[written] = _SPACE
            written += 1
        spaced[written] = character
        written += 1
    return written
