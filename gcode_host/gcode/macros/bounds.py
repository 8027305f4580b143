"""Bounds on the size of what a template builds. Each refuses before the memory is taken."""

import re
from collections.abc import Sized
from typing import Any

MAX_LENGTH = 2_000_000  # of a text or a list
_MAX_INTEGER_BITS = 4096
_MAX_DECIMALS = 300
_ITEMS_PER_STEP = 10
_CHARACTERS_PER_ITEM = 20

# Filters and methods of a text whose result grows with a number among their arguments.
_PADDING = ("center", "ljust", "rjust", "zfill", "batch", "slice", "to_bytes")
_PADDING_EACH = {"indent": "\n", "expandtabs": "\t"}
GROWING = (*_PADDING, *_PADDING_EACH, "replace", "join", "format", "round")
_FIELD = re.compile(r"%[-+ #.*\d]+|\{[^{}]*:[^}]*\}")


def bounded(value: Any) -> Any:
    if isinstance(value, str | list | tuple):
        _require_length(len(value))
    elif isinstance(value, int):
        _require_bits(value.bit_length())
    return value


def steps_to_make(value: Any) -> int:
    """What a new value counts for, against the limit on a macro's work."""
    items = len(value) if isinstance(value, str | list | tuple | range) else 0
    return items // (_ITEMS_PER_STEP * (_CHARACTERS_PER_ITEM if isinstance(value, str) else 1))


def steps_to_read(value: Any) -> int:
    """The same for going through all of a value. A list that holds another twice counts it twice."""
    if not isinstance(value, dict | list | tuple):
        return steps_to_make(value)
    items = length = 0
    unread: list[Any] = [value]
    while unread:
        each = unread.pop()
        if isinstance(each, str):
            _require_length(length := length + len(each))
        elif isinstance(each, dict | list | tuple):
            items += len(each)
            _require_length(length := length + len(each))
            unread += each.values() if isinstance(each, dict) else each
    return items // _ITEMS_PER_STEP


def require_small_operation(operator: str, left: Any, right: Any) -> None:
    if operator == "*":
        for sequence, times in ((left, right), (right, left)):
            if isinstance(sequence, Sized) and isinstance(times, int):
                _require_length(len(sequence) * times)
    elif operator == "**" and isinstance(left, int) and isinstance(right, int):
        _require_bits((abs(left).bit_length() - 1) * right)
    elif operator == "%":
        require_small_result("format", left, right if isinstance(right, tuple) else (right,))


def require_small_result(name: str, subject: Any, arguments: tuple[Any, ...]) -> None:
    """For one of the `GROWING` filters or methods."""
    largest = max((abs(each) for each in arguments if isinstance(each, int)), default=0)
    if name == "round" and largest > _MAX_DECIMALS:
        raise OverflowError("it rounds to too many decimals")
    if name in _PADDING:
        _require_length(largest)
    elif name in _PADDING_EACH:
        _require_length(largest * (str(subject).count(_PADDING_EACH[name]) + 1))
    elif name == "format" and isinstance(subject, str):
        for field in _FIELD.findall(subject):
            takes_width = "*" in field or "{" in field[1:]
            _require_length(max([largest * takes_width, *map(int, re.findall(r"\d{1,12}", field))]))
    elif name == "replace" and len(arguments) > 1:
        _require_length(str(subject).count(str(arguments[0])) * len(str(arguments[1])))
    elif name == "join" and arguments and isinstance(subject, Sized) and isinstance(arguments[0], Sized):
        _require_length(len(subject) * len(arguments[0]))


def _require_length(length: int) -> None:
    if length > MAX_LENGTH:
        raise OverflowError(f"it builds a text or list of over {MAX_LENGTH:,} items, the limit")


def _require_bits(bits: int) -> None:
    if bits > _MAX_INTEGER_BITS:
        raise OverflowError("it computes a number that is too large")
