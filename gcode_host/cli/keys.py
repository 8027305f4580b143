"""The keys that act at once. None of them is ever part of a typed line."""

from collections.abc import Callable
from enum import Enum, auto
from functools import partial

from gcode_host.cli.dashboard import Fields

_BABYSTEP_MM = 0.02
_SPEED_STEP_PERCENT = 10
_FLOW_STEP_PERCENT = 1


class Key(Enum):
    PAUSE = auto()
    LOWER = auto()
    RAISE = auto()
    SLOWER = auto()
    FASTER = auto()
    LESS_FLOW = auto()
    MORE_FLOW = auto()
    INTERRUPT = auto()
    LEAVE = auto()


# By prompt_toolkit's names. Terminals keep F1, F10 and F11 for themselves.
BINDINGS = {
    "f2": Key.PAUSE,
    "c-z": Key.PAUSE,
    "f3": Key.LOWER,
    "f4": Key.RAISE,
    "f5": Key.SLOWER,
    "f6": Key.FASTER,
    "f7": Key.LESS_FLOW,
    "f8": Key.MORE_FLOW,
    "c-c": Key.INTERRUPT,
}
_ADJUSTING = "F3/F4 nozzle down/up  F5/F6 speed  F7/F8 flow"
HINTS = {  # by the job's state
    "printing": f"F2 pause  {_ADJUSTING}  OBJECTS",
    "paused": f"Type RESUME to go on  {_ADJUSTING}",
}


def _babystep(step_mm: float, move: Fields) -> str:
    return f"SET_GCODE_OFFSET Z_ADJUST={step_mm:+}"


def _scale(code: str, field: str, step_percent: int, move: Fields) -> str:
    return f"{code} S{round(100 * move[field]) + step_percent}"


# Each makes its line from the `gcode_move` status.
ADJUSTMENTS: dict[Key, Callable[[Fields], str]] = {
    Key.LOWER: partial(_babystep, -_BABYSTEP_MM),
    Key.RAISE: partial(_babystep, _BABYSTEP_MM),
    Key.SLOWER: partial(_scale, "M220", "speed_factor", -_SPEED_STEP_PERCENT),
    Key.FASTER: partial(_scale, "M220", "speed_factor", _SPEED_STEP_PERCENT),
    Key.LESS_FLOW: partial(_scale, "M221", "extrude_factor", -_FLOW_STEP_PERCENT),
    Key.MORE_FLOW: partial(_scale, "M221", "extrude_factor", _FLOW_STEP_PERCENT),
}
