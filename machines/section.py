"""Typed, range-checked access to the options of one section."""

import math
import os.path
from collections.abc import Mapping
from enum import Enum
from typing import Any, TypeVar, overload

from msgspec import Struct

from machines.errors import ConfigError, closest, did_you_mean
from machines.literals import parse_literal
from machines.reader import RawSection

T = TypeVar("T")

# Far above any real value, and small enough that no product of options overflows.
LARGEST_NUMBER = 2.0**32
_BOOLEANS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)


_CALIBRATED = ("delta_radius", "arm_length", "position_endstop", "z_offset", "control", "pid_kp")
_LOST_BLOCK = " SAVE_CONFIG moves it to the #*# block at the end of the main file: is that block missing?"


class Required(Enum):
    REQUIRED = 0


REQUIRED = Required.REQUIRED


class Script(Struct, frozen=True):
    """A G-code template, and where each of its lines is in the configuration."""

    text: str
    origin: str  # "gcode_macro START_PRINT", "idle_timeout"
    file: str = ""
    lines: tuple[int, ...] = ()  # the file's line for each line of text

    def file_line(self, line: int) -> int:
        return self.lines[min(line, len(self.lines)) - 1]


class Remark(Struct, frozen=True):
    """Something in the file that is ignored, or that keeps `print` from running."""

    section: str
    option: str | None
    reason: str
    file: str = ""
    line: int = 0

    @property
    def subject(self) -> str:
        return f"[{self.section}] {self.option}" if self.option else f"[{self.section}]"

    def __str__(self) -> str:
        return f"{self.subject}: {self.reason}"


class Section:
    """Remembers which options were asked for, so that the rest can be reported."""

    def __init__(self, raw: RawSection) -> None:
        self.raw = raw
        self.name = raw.name
        self.kind, _, self.label = raw.name.partition(" ")
        self.known: set[str] = set()
        self.settings: dict[str, Any] = {}

    def __contains__(self, option: str) -> bool:
        return option in self.raw.options

    def unread(self) -> list[str]:
        return [option for option in self.raw.options if option not in self.known]

    def remark(self, option: str | None, reason: str) -> Remark:
        found = self.raw.options.get(option or "")
        file, line = (found.file, found.line_numbers[0]) if found else (self.raw.file, self.raw.line)
        return Remark(self.name, option, reason, file, line)

    def error(self, option: str | None, reason: str) -> ConfigError:
        remark = self.remark(option, reason)
        return ConfigError(f"{remark.file}:{remark.line}: {remark}")

    def _written(self, option: str, default: object) -> str | None:
        self.known.add(option)
        if option in self:
            return self.raw.options[option].text.strip()
        if default is not REQUIRED:
            return None
        if slip := closest(option, self.unread(), cutoff=0.85):
            raise self.error(slip, f"no such option, and {option} is missing. Did you mean {option}?")
        raise self.error(option, "this option is required." + _LOST_BLOCK * (option in _CALIBRATED))

    def _note(self, option: str, value: Any) -> Any:
        if value is not None:
            self.settings[option] = value
        return value

    @overload
    def text(self, option: str, default: str | Required = REQUIRED) -> str: ...
    @overload
    def text(self, option: str, default: None) -> str | None: ...
    def text(self, option: str, default: str | Required | None = REQUIRED) -> str | None:
        written = self._written(option, default)
        return self._note(option, default if written is None else written)

    @overload
    def number(self, option: str, default: float | Required = REQUIRED, **bounds: float) -> float: ...
    @overload
    def number(self, option: str, default: None, **bounds: float) -> float | None: ...
    def number(
        self, option: str, default: float | Required | None = REQUIRED, **bounds: float
    ) -> float | None:
        """The bounds are `above`, `below`, `least` and `most`."""
        written = self._written(option, default)
        return self._note(option, default if written is None else self.to_number(option, written, **bounds))

    @overload
    def integer(self, option: str, default: int | Required = REQUIRED, **bounds: float) -> int: ...
    @overload
    def integer(self, option: str, default: None, **bounds: float) -> int | None: ...
    def integer(self, option: str, default: int | Required | None = REQUIRED, **bounds: float) -> int | None:
        written = self._written(option, default)
        return self._note(option, default if written is None else self.to_integer(option, written, **bounds))

    def path(self, option: str) -> str:
        # Unlike Path.expanduser, this leaves the name of an unknown user as it is.
        return os.path.expanduser(self.text(option))  # noqa: PTH111

    def flag(self, option: str, default: bool) -> bool:
        self.known.add(option)
        return self._note(option, self.choice(option, _BOOLEANS, None) if option in self else default)

    def choice(self, option: str, choices: Mapping[str, T], default: str | Required | None = REQUIRED) -> Any:
        """The value for the option's word, whose case does not matter; None for a default of None."""
        word = self.text(option, default)
        if word is None:
            return None
        by_lower_case = {name.lower(): value for name, value in choices.items()}
        if word.lower() not in by_lower_case:
            raise self.error(
                option, f"{word[:60]!r} is not one of {', '.join(choices)}.{did_you_mean(word, choices)}"
            )
        return by_lower_case[word.lower()]

    def word(self, option: str, words: tuple[str, ...], default: str | Required | None = REQUIRED) -> Any:
        return self.choice(option, {word: word for word in words}, default)

    def names(self, option: str, default: tuple[str, ...] | Required = REQUIRED) -> tuple[str, ...]:
        written = self._written(option, default)
        return self._note(option, default if written is None else tuple(_items(written, ",")))

    def numbers(self, option: str, count: int, default: Any = REQUIRED, **bounds: float) -> Any:
        """A tuple of exactly `count` numbers."""
        written = self._written(option, default)
        return self._note(option, default if written is None else self._row(option, written, count, bounds))

    def rows(self, option: str, count: int) -> tuple[Any, ...]:
        """A tuple of `count` numbers for each line."""
        lines = _items(self.text(option), "\n")
        return self._note(option, tuple(self._row(option, line, count, {}) for line in lines))

    def _row(self, option: str, written: str, count: int, bounds: dict[str, float]) -> tuple[float, ...]:
        items = _items(written, ",")
        if len(items) != count:
            raise self.error(option, f"expected {count} numbers with commas between, found {len(items)}.")
        return tuple(self.to_number(option, item, **bounds) for item in items)

    @overload
    def script(self, option: str, default: Required = REQUIRED) -> Script: ...
    @overload
    def script(self, option: str, default: None) -> Script | None: ...
    def script(self, option: str, default: Required | None = REQUIRED) -> Script | None:
        if self._written(option, default) is None:
            return None
        found = self.raw.options[option]
        return Script(self._note(option, found.text), self.name, found.file, tuple(found.line_numbers))

    def literals(self, prefix: str) -> dict[str, Any]:
        """The Python value of each option whose name begins with the prefix."""
        values = {}
        for option in (name for name in self.raw.options if name.startswith(prefix)):
            try:
                values[option] = parse_literal(self.text(option))
            except ValueError as error:
                raise self.error(option, str(error)) from None
        return values

    def to_number(self, option: str, written: str, **bounds: float) -> float:
        try:
            value = float(written)
        except ValueError:
            value = math.nan
        if not abs(value) <= LARGEST_NUMBER:
            raise self.error(option, f"{written[:60]!r} is not a usable number.{_number_hint(written)}")
        for bound, limit in bounds.items():
            allowed, wording = {
                "above": (value > limit, "above"),
                "below": (value < limit, "below"),
                "least": (value >= limit, "at least"),
                "most": (value <= limit, "at most"),
            }[bound]
            if not allowed:
                raise self.error(option, f"must be {wording} {limit:g}, but is {written[:60]}.")
        return value

    def to_integer(self, option: str, written: str, **bounds: float) -> int:
        value = self.to_number(option, written, **bounds)
        if not value.is_integer():
            raise self.error(option, f"must be a whole number, but is {written[:60]}.")
        return int(value)


def _items(written: str, separator: str) -> list[str]:
    return [item.strip() for item in written.split(separator) if item.strip()]


def _number_hint(written: str) -> str:
    if "\n" in written:
        return " An indented line continues the option above it."
    return " Write a decimal point, not a comma." if "," in written else ""
