"""Commands that have no handler."""

from collections.abc import Callable, Collection

from gcode_host.gcode.syntax import Command, Refusal
from machines.errors import closest

_SHIFTS_COORDINATES = ("M206", "M665", "M666", "M851")
_MOST_SUGGESTIONS = 100  # each takes a search, and a file that is not G-code has a new name on every line


class UnknownCommands:
    """One is a fault if it could move the machine or shift its coordinates."""

    def __init__(self, known: Collection[str], warn_once: Callable[[str, str], None]) -> None:
        self._known = known
        self._warn_once = warn_once
        self._nearest: dict[str, str | None] = {}

    def __call__(self, interpreter: object, command: Command) -> None:
        name = command.name
        if command.is_code and name[0] == "M" and name not in _SHIFTS_COORDINATES:
            self._warn_once("ignored-command", f"{name} is not supported, and is skipped")
            return
        if command.is_code:
            raise Refusal(
                "unsupported", f"{name} is not supported, and could move the machine or shift its coordinates"
            )
        if name not in self._nearest and len(self._nearest) < _MOST_SUGGESTIONS:
            # Slicers and owners disagree on START_PRINT and PRINT_START.
            swapped = "_".join(reversed(name.split("_")))
            self._nearest[name] = swapped if swapped in self._known else closest(name, self._known, 0.8)
        hint = f"; did you mean {near}?" if (near := self._nearest.get(name)) else ""
        raise Refusal(
            "unsupported", f"{name} is neither a supported command nor a macro of this machine{hint}"
        )
