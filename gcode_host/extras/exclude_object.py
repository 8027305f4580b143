"""Leaving out one object of a job."""

from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import field

from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.events import Words
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.session import Settings
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.moves import E

if TYPE_CHECKING:
    from gcode_host.printer.machinery import Machinery

MAX_OBJECTS = 10_000
_SHAPES = {"CENTER": ("[{}]", list[float]), "POLYGON": ("{}", list[list[float]])}
_PRIMING_MM_S = 25.0


class Outlines(Settings):
    """Apart from `Exclusion`, since they are large and seldom change."""

    by_name: dict[str, dict[str, Any]] = field(default_factory=dict)


class Exclusion(Settings):
    excluded: list[str] = field(default_factory=list)
    current: str | None = None
    is_by_commands: bool = False  # so the slicer's comments are not needed


class EnterObject(Words, frozen=True):
    """For a preview, which colours the path by it."""

    name: str | None


def install(interpreter: Interpreter) -> None:
    forget_objects(interpreter)
    interpreter.followers.append(partial(_enter_if_excluded, interpreter))
    interpreter.status.objects["exclude_object"] = lambda: {
        "objects": list(interpreter.session[Outlines].by_name.values()),
        "excluded_objects": list(interpreter.session[Exclusion].excluded),
        "current_object": interpreter.session[Exclusion].current,
    }
    interpreter.handlers |= {
        "EXCLUDE_OBJECT_DEFINE": _define,
        "EXCLUDE_OBJECT_START": _start,
        "EXCLUDE_OBJECT_END": _end,
        "EXCLUDE_OBJECT": _exclude,
    }


def attach(machinery: "Machinery") -> None:
    machinery.performers[EnterObject] = lambda _: None  # The status follows the checkpoint.


def forget_objects(interpreter: Interpreter) -> None:
    interpreter.session.add(Outlines())
    interpreter.session.add(Exclusion())
    interpreter.state["excluding"] = False


def _add(interpreter: Interpreter, definition: dict[str, Any]) -> None:
    if len(interpreter.session[Outlines].by_name) >= MAX_OBJECTS:
        raise Refusal("unsupported", f"the job has over {MAX_OBJECTS:,} objects, the limit")
    interpreter.session[Outlines].by_name[definition["name"]] = definition


def _define(interpreter: Interpreter, command: Command) -> Chunks | None:
    """Describe an object to front ends, list the objects, or with RESET=1 forget them."""
    parameters = command.parameters()
    if "RESET" in parameters:
        interpreter.session.add(Outlines())
        interpreter.session[Exclusion].excluded = []
        return _follow(interpreter)
    if "NAME" not in parameters:
        interpreter.inform(f"Known objects: {' '.join(interpreter.session[Outlines].by_name)}")
        return None
    _prefer_commands(interpreter)
    definition: dict[str, Any] = {"name": parameters["NAME"].upper()}
    for name, (form, shape) in _SHAPES.items():
        if name in parameters:
            try:
                definition[name.lower()] = msgspec.json.decode(form.format(parameters[name]), type=shape)
            except msgspec.DecodeError:
                interpreter.warn_once(
                    "ignored-command", f"an object's {name} is not a list of numbers, and is skipped"
                )
    _add(interpreter, _placed(interpreter, definition))
    return None


def _placed(interpreter: Interpreter, definition: dict[str, Any]) -> dict[str, Any]:
    """Front ends draw these outlines, and macros probe under them, so they follow the job's placement."""
    points = [*definition.get("polygon", ()), definition.get("center", ())]
    for point in points:
        if len(point) >= 2:
            point[:2] = map(float, interpreter.toolhead.placement.apply(point[0], point[1]))
    return definition


def _start(interpreter: Interpreter, command: Command) -> Chunks | None:
    """The moves that follow belong to the object NAME."""
    return begin_object(interpreter, Arguments(command, "NAME").text("NAME").upper())


def _prefer_commands(interpreter: Interpreter) -> None:
    if not interpreter.session.peek(Exclusion).is_by_commands:
        interpreter.session[Exclusion].is_by_commands = True
        interpreter.session.add(Outlines())


def begin_object(interpreter: Interpreter, name: str | None, is_by_command: bool = True) -> Chunks | None:
    if is_by_command:
        _prefer_commands(interpreter)
    if name and name not in interpreter.session.peek(Outlines).by_name:
        _add(interpreter, {"name": name})
    interpreter.session[Exclusion].current = name
    interpreter.emit(EnterObject(name))
    return _follow(interpreter)


def _end(interpreter: Interpreter, command: Command) -> Chunks | None:
    """The moves that follow belong to no object."""
    return begin_object(interpreter, None)


def _exclude(interpreter: Interpreter, command: Command) -> None:
    """Stop printing the object NAME, or the CURRENT one. RESET=1 takes that back."""
    arguments = Arguments(command, "NAME", "CURRENT", "RESET", "JSON")
    exclusion = interpreter.session[Exclusion]
    name = arguments.text("NAME", "").upper()
    if "RESET" in arguments:
        for each in [name] if name else exclusion.excluded:
            set_excluded(interpreter, each, False)
    elif name or "CURRENT" in arguments:
        if not (excluded := name or exclusion.current):
            raise Refusal("syntax", "no object is being printed, so none is current")
        set_excluded(interpreter, excluded, True)
    interpreter.inform(f"Excluded objects: {' '.join(exclusion.excluded) or 'none'}")


def set_excluded(interpreter: Interpreter, name: str, is_excluded: bool) -> None:
    exclusion = interpreter.session[Exclusion]
    others = set(exclusion.excluded) - {name}
    exclusion.excluded = sorted(others | {name} if is_excluded else others)
    _enter_if_excluded(interpreter)  # An object that is taken back is printed again from its next start.


def _enter_if_excluded(interpreter: Interpreter) -> bool:
    exclusion = interpreter.session.peek(Exclusion)
    state = interpreter.state
    is_excluded = exclusion.current in exclusion.excluded
    if is_excluded and not state["excluding"]:
        state["excluding"] = True
        state["excluded_retracted_mm"] = state["retracted_mm"]
        state["excluded_fed_mm"] = state["nozzle_mm"][E]
    return is_excluded


def _follow(interpreter: Interpreter) -> Chunks | None:
    """Enter or leave an excluded stretch."""
    if _enter_if_excluded(interpreter) or not interpreter.state["excluding"]:
        return None
    return _catch_up(interpreter)


def _catch_up(interpreter: Interpreter) -> Chunks:
    """Put the filament where the job believes it is."""
    state = interpreter.state
    state["excluding"] = False
    believed_mm = float(state["retracted_mm"])
    retracted_mm = max(
        state["excluded_retracted_mm"] - (state["nozzle_mm"][E] - state["excluded_fed_mm"]), 0.0
    )
    yield from interpreter.move(_PRIMING_MM_S, E=retracted_mm - believed_mm)
    state["retracted_mm"] = believed_mm
