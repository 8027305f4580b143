"""Checks on handlers' arguments."""

import math
from collections.abc import Iterable, Mapping
from typing import overload

from gcode_host.gcode.stray_parameters import near_miss
from gcode_host.gcode.syntax import Absent, Command, Refusal, Stray
from machines.errors import closest
from machines.section import REQUIRED, Required

SLOWEST = 1e-3  # for a speed, an acceleration or a percentage
_LARGEST = 1e9
# Klipper has a command with such a parameter only once there is a section for it to name.
_NAMES_A_SECTION = ("PIN", "FAN", "TEMPERATURE_FAN", "SENSOR", "BUTTON", "ID", "STEPPER")


class Arguments:
    """The `NAME=value` parameters of a named command. Any name but those listed is `Stray`."""

    def __init__(self, command: Command, *names: str) -> None:
        self._command = command
        self._given = command.parameters() if command.arguments else {}
        strays = [name for name in self._given if name not in names]
        for name in strays:
            if meant := near_miss(name, names, self._given):
                raise Refusal("syntax", f"{command.name} has no parameter {name[:60]}; did you mean {meant}?")
        if strays:
            raise Stray(command, strays)

    def __contains__(self, name: str) -> bool:
        return name in self._given

    def __bool__(self) -> bool:
        return bool(self._given)

    def text(self, name: str, default: str | Required = REQUIRED) -> str:
        if (text := self._given.get(name, default)) is REQUIRED:
            raise Refusal("syntax", f"{self._command.name} needs {name}=")
        return text

    @overload
    def number(self, name: str, default: float | Required = REQUIRED, **bounds: float) -> float: ...
    @overload
    def number(self, name: str, default: None, **bounds: float) -> float | None: ...
    def number(self, name: str, default: float | Required | None = REQUIRED, **bounds: float) -> float | None:
        """The bounds are those of `require`."""
        if name not in self._given and default is not REQUIRED:
            return default
        value = number(self._command, name, self.text(name))
        if bounds:
            require(self._command, {name: value}, name, **bounds)
        return value

    def choice(self, name: str, choices: Iterable[str], default: str | Required = REQUIRED) -> str:
        """The choice that the parameter names, in whatever letter case."""
        text = self.text(name, default)
        choices = list(choices)
        matches = [text] if text in choices else [each for each in choices if each.lower() == text.lower()]
        if matches:
            return matches[0]
        near = closest(text, choices)
        known = f"did you mean {near}?" if near else f"this machine has {', '.join(choices[:12]) or 'none'}"
        refusal = Absent if name in _NAMES_A_SECTION and not choices else Refusal
        raise refusal("unsupported", f"{self._command.name} has the unknown {name}={text[:60]}: {known}")


def numbers(command: Command, *names: str) -> dict[str, float]:
    """The parameters of a named command that takes only numbers."""
    arguments = Arguments(command, *names)
    return {name: arguments.number(name) for name in names if name in arguments}


def number(command: Command, name: str, text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not abs(value) < _LARGEST:
        raise Refusal("syntax", f"{name} of {command.name} must be a number, not {text[:40]!r}")
    return value


def require(
    command: Command,
    values: Mapping[str, float],
    name: str,
    *,
    at_least: float = -math.inf,
    above: float = -math.inf,
    below: float = math.inf,
    at_most: float = math.inf,
) -> None:
    """Refuse a value outside its range. One that is not given passes."""
    value = values.get(name)
    if value is None or (at_least <= value <= at_most and above < value < below):
        return
    for holds, rule, bound in (
        (value >= at_least, "at least", at_least),
        (value > above, "above", above),
        (value < below, "below", below),
        (value <= at_most, "at most", at_most),
    ):
        if not holds:
            raise Refusal("syntax", f"{name} of {command.name} must be {rule} {bound:g}, not {value:g}")


def missing_section(command: Command, section: str) -> Refusal:
    return Absent("unsupported", f"{command.name} needs [{section}] in the machine's configuration")
