"""The message and the progress that front ends show."""

from msgspec.structs import asdict

from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.gcode.session import Settings
from gcode_host.gcode.syntax import Command


class Display(Settings):
    message: str | None = None
    progress: float = 0.0  # 0 to 1, by the slicer's estimate


def install(interpreter: Interpreter) -> None:
    interpreter.session.add(Display())
    interpreter.handlers |= {"M73": _set_progress, "M117": _set_message, "SET_DISPLAY_TEXT": _set_message}
    interpreter.status.objects["display_status"] = lambda: asdict(interpreter.session[Display])


def _set_progress(interpreter: Interpreter, command: Command) -> None:
    """Set the progress, in percent."""
    percent = command.parameters().get("P", "")
    if percent.replace(".", "", 1).isdecimal():
        interpreter.session[Display].progress = min(float(percent) / 100, 1.0)


def _set_message(interpreter: Interpreter, command: Command) -> None:
    """Set the message that front ends show."""
    text = command.message() if command.is_code else Arguments(command, "MSG").text("MSG", "")
    interpreter.session[Display].message = text or None
