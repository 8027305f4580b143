"""Lifts the numbers out of G lines and finds each line's shape, such as `G1 X# Y# E#`.

The shape of any other line is its first word, so that free text cannot fill the table.

The scanner does not know what a shape means. The grammar says that, once for each shape.
"""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from kinematics.jit import READ_ONLY, inlined, kernel

LINE = np.dtype([("number", "i4"), ("start", "i4"), ("end", "i4"), ("shape", "i4"), ("first_value", "i4")])

SHAPE_SLOTS = 4096
_MAX_PROBES = 16
# Past the hashed slots: a line for the grammar to read whole, and a slicer's notes of an object and a layer.
UNSHAPED, OBJECT_MARK, LAYER_MARK = range(SHAPE_SLOTS, SHAPE_SLOTS + 3)

_NEWLINE, _SPACE, _OPEN, _CLOSE, _STAR, _PLUS, _MINUS, _POINT, _ZERO, _SEMICOLON, _G, _N = b"\n ()*+-.0;gn"
_A, _Z, _UNDERSCORE = b"az_"
_LOWER_CASE = 0x20
_NUMBER_SYMBOL = 256
_LONG_NUMBER_SYMBOL = 257
_REMARK_SYMBOL = 258
_MAX_WHOLE_DIGITS = 9
_MAX_DIGITS = 18
_POWERS_OF_TEN = 10.0 ** np.arange(_MAX_DIGITS + 1)
_LAYER_NOTES = tuple(np.frombuffer(note, np.uint8) for note in (b"layer:", b"layer_change"))
# PrusaSlicer's family, Cura and ideaMaker. The last two mark the end of a layer's objects.
_OBJECT_NOTES = tuple(
    np.frombuffer(note, np.uint8)
    for note in (
        *(b"printing object", b"start printing object", b"stop printing object", b"mesh:", b"printing:"),
        *(b"time_elapsed:", b"remaining_time:"),
    )
)


@inlined
def _at(text: Any, place: int) -> int:
    # An unsigned index spares the test for counting from the end.
    return np.int64(text[np.uintp(place)])  # type: ignore[return-value]


@inlined
def _is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _ZERO + 9


@inlined
def _is_space(byte: int) -> bool:
    return byte == _SPACE or (9 <= byte <= 13 and byte != _NEWLINE)


@inlined
def _skip_spaces(text: Any, place: int) -> int:
    while _is_space(_at(text, place)):
        place += 1
    return place


@inlined
def _line_end(text: Any, place: int) -> int:
    while _at(text, place) != _NEWLINE:
        place += 1
    return place


@inlined
def _skip_remark(text: Any, place: int) -> int:
    """The place after a comment in parentheses, or -1 if it is more than plain text."""
    depth = 0
    while True:
        byte = _at(text, place)
        place += 1
        depth += (byte == _OPEN) - (byte == _CLOSE)
        if depth == 0:
            return place
        if byte == _NEWLINE or byte == _SEMICOLON or byte == _STAR:  # noqa: SIM109 (compiles to less)
            return -1


@inlined
def _read_number(text: Any, place: int) -> tuple[int, float, int]:
    """The place after the number here, its value and its symbol. The symbol is 0 if there is none."""
    sign = _at(text, place)
    place += (sign == _MINUS) | (sign == _PLUS)
    first = place
    mantissa = 0
    decimals = 0
    while _is_digit(_at(text, place)):
        mantissa = mantissa * 10 + _at(text, place) - _ZERO
        place += 1
    whole_digits = place - first
    if _at(text, place) == _POINT:
        place += 1
        while _is_digit(_at(text, place)):
            if whole_digits + decimals < _MAX_DIGITS:
                mantissa = mantissa * 10 + _at(text, place) - _ZERO
                decimals += 1
            place += 1
    if whole_digits + decimals == 0:
        return place, 0.0, 0
    value = (-mantissa if sign == _MINUS else mantissa) / _POWERS_OF_TEN[np.uintp(decimals)]
    return place, value, _NUMBER_SYMBOL if whole_digits <= _MAX_WHOLE_DIGITS else _LONG_NUMBER_SYMBOL


@inlined
def _mix(digest: int, symbol: int) -> int:
    return (digest ^ (digest >> 29) ^ symbol) * 0x2545F4914F6CDD1D


@inlined
def _checksum(text: Any, start: int, end: int) -> int:
    total = 0
    for place in range(start, end):
        total ^= _at(text, place)
    return total


@inlined
def _read_shape(text: Any, start: int, values: Any, count: int) -> tuple[int, int, int]:
    """The place where the words end, their shape's digest (0 if none), and the new count of values."""
    place = start
    digest = 1
    while True:
        byte = _at(text, place)
        if _PLUS <= byte <= _ZERO + 9:
            after, value, symbol = _read_number(text, place)
            if symbol:
                values[np.uintp(count)] = value
                place = after
                count = count + 1
                digest = _mix(digest, symbol)
                continue
        if byte == _NEWLINE or byte == _SEMICOLON:  # noqa: SIM109
            return place, digest, count
        if byte == _OPEN:
            after = _skip_remark(text, place)
            if after < 0:
                return place, 0, count
            place = after
            digest = _mix(digest, _REMARK_SYMBOL)
            continue
        if byte == _STAR:
            values[np.uintp(count)] = _checksum(text, start, place) if _has_one_star(text, place) else -1
            count += 1
        place = place + 1
        digest = _mix(digest, byte)
        if byte | _LOWER_CASE == _G:
            # A command's own number is part of the shape.
            while _is_digit(_at(text, place)) or _at(text, place) == _POINT:
                place, digest = place + 1, _mix(digest, _at(text, place))


@inlined
def _read_name(text: Any, place: int) -> int:
    """The digest of a first word that starts with a letter or an underscore, or else 0."""
    digest = 0
    while True:
        byte = _at(text, place)
        is_letter = _A <= byte | _LOWER_CASE <= _Z or byte == _UNDERSCORE
        if not (is_letter or (digest and (_is_digit(byte) or byte == _POINT))):
            return digest
        place = place + 1
        digest = _mix(digest or 2, byte)


@inlined
def _has_one_star(text: Any, place: int) -> bool:
    """Whether this star is the line's last, so that a line is summed only once."""
    place += 1
    while _at(text, place) != _STAR:
        if _at(text, place) == _NEWLINE or _at(text, place) == _SEMICOLON:
            return True
        place += 1
    return False


@inlined
def _find_slot(digests: Any, digest: int) -> int:
    for probe in range(_MAX_PROBES if digest else 0):
        slot = ((digest >> 40) + probe) & (SHAPE_SLOTS - 1)
        if digests[slot] == 0:
            digests[slot] = digest
        if digests[slot] == digest:
            return slot
    return UNSHAPED


@inlined
def _starts_with(text: Any, place: int, prefix: Any) -> bool:
    for offset in range(len(prefix)):
        if _at(text, place + offset) | _LOWER_CASE != prefix[offset] | _LOWER_CASE:
            return False
    return True


@inlined
def _starts_with_any(text: Any, place: int, prefixes: Any) -> bool:
    for prefix in prefixes:  # noqa: SIM110 (a kernel has no generators)
        if _starts_with(text, place, prefix):
            return True
    return False


@inlined
def _comment_shape(text: Any, place: int) -> int:
    """Or -1 for one that means nothing."""
    place = _skip_spaces(text, place + 1)
    if _starts_with_any(text, place, _LAYER_NOTES):
        return LAYER_MARK
    return OBJECT_MARK if _starts_with_any(text, place, _OBJECT_NOTES) else -1


@inlined
def _first_word(text: Any, place: int) -> int:
    place = _skip_spaces(text, place)
    while _at(text, place) == _OPEN:
        after = _skip_remark(text, place)
        if after < 0:
            break
        place = _skip_spaces(text, after)
    return place


@inlined
def _starts_words(text: Any, place: int) -> bool:
    """Whether a G code or a line number is here."""
    letter = _at(text, place) | _LOWER_CASE
    if letter == _G:
        return _is_digit(_at(text, place + 1))
    return letter == _N and _PLUS <= _at(text, place + 1) <= _ZERO + 9


@kernel
def scan(
    text: Annotated[NDArray[np.uint8], READ_ONLY],
    digests: NDArray[np.int64],
    lines: Annotated[Any, LINE],
    values: NDArray[np.float64],
) -> tuple[int, int]:
    """Fill a row of `lines` for each line that is not blank. Returns the counts of rows and of all lines.

    `text` ends in a newline. `lines` needs a row for every two bytes, and `values` one for each.
    """
    start = number = rows = value_count = 0
    while start < len(text):
        number += 1
        place = _first_word(text, start)
        byte = _at(text, place)
        shape = UNSHAPED
        first_value = value_count
        if _starts_words(text, place):
            place, digest, value_count = _read_shape(text, start, values, value_count)
            shape = _find_slot(digests, digest)
        elif byte == _SEMICOLON:
            shape = _comment_shape(text, place)
        elif byte == _NEWLINE:
            shape = -1
        else:
            shape = _find_slot(digests, _read_name(text, place))
        place = _line_end(text, place)
        if shape >= 0:
            line = lines[rows]
            line.number, line.start, line.end, line.shape, line.first_value = (
                number, start, place, shape, first_value,
            )  # fmt: skip
            rows += 1
        start = place + 1
    return rows, number
