"""G28, `[homing_override]` and `[query_endstops]`."""

from typing import TYPE_CHECKING

from gcode_host.extras.force_move import assume_position
from gcode_host.extras.sensorless_homing import note_driver_settings
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.macros.running import parameters_of, run_template
from gcode_host.gcode.syntax import Command
from gcode_host.motion.moves import Access, Barrier

if TYPE_CHECKING:
    from gcode_host.printer.machinery import Machinery

_HOMING_LETTERS = "XYZEFLORSW"  # Other firmwares' axes and options. On a delta, all come to the same.


class Home(Barrier, frozen=True):
    """Home all towers. The interpreter's position is already the home position."""

    allowed_until = Access.PAUSED


class QueryEndstops(Barrier, frozen=True):
    """Read the switches and report them."""


def install(interpreter: Interpreter) -> None:
    interpreter.handlers |= {"G28": _home, "M119": _query_endstops, "QUERY_ENDSTOPS": _query_endstops}
    interpreter.status.objects["query_endstops"] = lambda: {"last_query": {}}


def override(interpreter: Interpreter) -> None:
    if interpreter.machine.homing_override:
        interpreter.handlers["G28"] = _home_by_override


def attach(machinery: "Machinery") -> None:
    last_query: dict[str, bool] = {}

    def query(_: QueryEndstops) -> None:
        last_query.update(machinery.hardware.query_endstops())
        states = (f"{name}:{'TRIGGERED' if is_hit else 'open'}" for name, is_hit in last_query.items())
        machinery.console.say(" ".join(states))

    machinery.performers |= {Home: lambda _: machinery.toolhead.home(), QueryEndstops: query}
    machinery.measures["query_endstops"] = lambda: {"last_query": dict(last_query)}


def _home(interpreter: Interpreter, command: Command) -> Chunks:
    """Home all towers."""
    command.words("", bare=_HOMING_LETTERS)
    note_driver_settings(interpreter)
    interpreter.toolhead.set_homed()
    return interpreter.barrier(Home())


def _query_endstops(interpreter: Interpreter, command: Command) -> Chunks:
    """Report each tower's switch."""
    return interpreter.barrier(QueryEndstops())


def _home_by_override(interpreter: Interpreter, command: Command) -> Chunks:
    """Home all towers, through [homing_override]."""
    override = interpreter.machine.homing_override
    assert override is not None
    axes = set(command.parameters()) & set("XYZ")
    is_inside = any(frame.origin == override.script.origin for frame in interpreter.frames)
    if is_inside or (axes and not axes & set(override.axes)):
        yield from _home(interpreter, command)
        return
    if None not in override.set_position_mm:
        x_mm, y_mm, z_mm = override.set_position_mm
        yield from assume_position(interpreter, (x_mm or 0.0, y_mm or 0.0, z_mm or 0.0))
    yield from interpreter.end_with(run_template(interpreter, override.script, parameters_of(command)))
