"""Running a template's lines, and making a command of a macro."""

from collections.abc import Mapping
from typing import Any

from gcode_host.gcode.events import EmergencyStop
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.macros.templates import Emergency
from gcode_host.gcode.macros.view import Parameters
from gcode_host.gcode.syntax import Command, Refusal
from machines.section import Script


def run_template(
    interpreter: Interpreter, script: Script, variables: Mapping[str, Any] | None = None
) -> Chunks:
    """Raises `Refusal` if it cannot be expanded."""
    callers = [frame.origin for frame in interpreter.frames if frame.origin]
    try:
        text, locate = interpreter.templates.expand(script, variables or {}, callers)
    except Emergency as emergency:
        interpreter.state["homed"] = False
        yield from interpreter.barrier(EmergencyStop(str(emergency)))
        return
    if text and not text.isspace():
        yield from interpreter.run_script(text, locate, script.origin)


def run_uncalled(interpreter: Interpreter, script: Script) -> Chunks:
    """A template that no line has called. If it fails, that is a fault like a line's."""
    try:
        yield from run_template(interpreter, script)
    except Refusal as refusal:
        yield from interpreter.refuse(refusal)


def parameters_of(command: Command) -> dict[str, Any]:
    """The variables through which a template sees the line that called it."""
    if not command.is_code:
        return {"params": Parameters(command.parameters()), "rawparams": command.arguments}
    try:
        params = {letter: value.upper() for letter, value in command.parameters().items()}
    except Refusal:  # free text, as after M117
        params = {}
    return {"params": Parameters(params), "rawparams": command.arguments}
