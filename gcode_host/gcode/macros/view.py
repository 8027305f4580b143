"""What a template sees as `printer`."""

import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

from gcode_host.gcode.status import Status

# Fields that only a real printer can tell. A dry run predicts them, and says so.
_LIVE_FIELDS = frozenset((
    "temperature", "can_extrude", "power", "rpm", "measured_min_temp", "measured_max_temp",
    "filament_detected", "last_query", "last_z_result", "last_probe_position", "live_position",
    "print_duration", "total_duration", "file_position", "file_path", "filename", "estimated_print_time",
))  # fmt: skip

_MISSING = re.compile(r"'[\w.]+\.(PrinterView|_Fields|_Sections|Parameters) object' has no attribute")
_MISSING_WORDS = {
    "PrinterView": "the printer has no object",
    "_Fields": "that status object has no field",
    "_Sections": "the configuration has no section",
    "Parameters": "it needs the parameter",
}


def explain(reason: str) -> str:
    """Jinja's message for something undefined, in a macro writer's words."""
    return _MISSING.sub(lambda match: _MISSING_WORDS[match[1]], reason)


class Parameters(dict[str, str]):
    """`params`, as a type that `explain` can recognise."""


class PrinterView:
    """Each object is read once, when first used. It is a copy, so a template cannot change the printer."""

    def __init__(self, status: Status, on_guess: Callable[[str], None]) -> None:
        self._status = status
        self._on_guess = on_guess
        self._read: dict[str, _Fields] = {}

    def __getitem__(self, name: object) -> "_Fields":
        name = str(name).strip()
        if name not in self._read:
            fields = self._status.stand_ins.get(name) or self._status.get(name, is_for_macro=True)
            self._read[name] = _Fields(name, fields, self._on_guess)
        return self._read[name]

    def __contains__(self, name: object) -> bool:
        return str(name).strip() in self._status.objects

    def __iter__(self) -> Iterator[str]:
        return iter(self._status.names())


class _Fields(dict[str, Any]):
    def __init__(self, name: str, fields: dict[str, Any], on_guess: Callable[[str], None]) -> None:
        super().__init__(fields)
        self._name = name
        self._on_guess = None if name.startswith("gcode_macro ") else on_guess
        self._copied: set[str] = set()

    def __getitem__(self, field: str) -> Any:
        value = super().__getitem__(field)
        if self._on_guess and (field in _LIVE_FIELDS or self._name.startswith("gcode_button ")):
            self._on_guess(f"{field} of {self._name}")
        if isinstance(value, dict | list) and field not in self._copied:
            self._copied.add(field)
            value = self[field] = (
                _Sections(value)
                if self._name == "configfile" and field in ("config", "settings")
                else deepcopy(value)
            )
        return value

    def get(self, field: str, default: Any = None) -> Any:
        return self[field] if field in self else default  # noqa: SIM401 (this is `get`)


class _Sections(dict[str, Any]):
    """The configuration is large, so only the sections that a template asks for are copied."""

    def __getitem__(self, section: str) -> Any:
        return dict(super().__getitem__(section))
