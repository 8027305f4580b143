"""Commands that only tell something. The arguments of the M codes are free text."""

from functools import cache, partial
from typing import TYPE_CHECKING

from gcode_host import __version__
from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.events import CallRemote, Notice, Respond
from gcode_host.gcode.interpreter import Handler, Interpreter
from gcode_host.gcode.syntax import Command
from machines.sections.respond import RESPOND_PREFIXES

if TYPE_CHECKING:
    from gcode_host.printer.machinery import Machinery

_UNLISTED = ("T0",)  # Front ends would offer it as a change of tool.


def install(interpreter: Interpreter) -> None:
    interpreter.handlers |= {
        "M110": _line_number,
        "M115": _version,
        "M118": _echo,
        "ECHO": _repeat,
        "RESPOND": _respond,
        "STATUS": _state,
        "HELP": _help,
    }
    commands = cache(partial(_commands, interpreter))
    interpreter.status.objects["gcode"] = lambda: {"commands": commands()}


def attach(machinery: "Machinery") -> None:
    @cache
    def tell_once(method: str) -> None:
        machinery.console.inform(
            f"The remote method {method} is skipped: it needs Moonraker and `gcode-host serve`."
        )

    machinery.performers |= {
        Notice: lambda event: machinery.console.inform(f"Warning: {event.message}"),
        Respond: lambda event: machinery.console.say(event.text),
        CallRemote: lambda event: tell_once(event.method),
    }


def _line_number(interpreter: Interpreter, command: Command) -> None:
    """Nothing: line numbers need not be in sequence."""


def _version(interpreter: Interpreter, command: Command) -> None:
    """Report the host's name and version."""
    interpreter.inform(f"FIRMWARE_NAME:gcode-host FIRMWARE_VERSION:{__version__}")


def _echo(interpreter: Interpreter, command: Command) -> None:
    """Write a line to the console."""
    interpreter.emit(Respond(f"{interpreter.machine.respond_prefix} {command.message()}".strip()))


def _repeat(interpreter: Interpreter, command: Command) -> None:
    """Write this line to the console."""
    interpreter.inform(f"{command.name} {command.message()}")


def _respond(interpreter: Interpreter, command: Command) -> None:
    """Write MSG to the console, with a TYPE or a PREFIX."""
    arguments = Arguments(command, *command.parameters())  # Plug-ins add their own, such as COLOR.
    prefix = interpreter.machine.respond_prefix
    gap = " "
    if "TYPE" in arguments:
        kind = arguments.choice("TYPE", [*RESPOND_PREFIXES, "echo_no_space"])
        prefix, gap = (RESPOND_PREFIXES[kind], " ") if kind in RESPOND_PREFIXES else ("echo:", "")
    interpreter.emit(Respond(arguments.text("PREFIX", prefix) + gap + arguments.text("MSG", "")))


def _state(interpreter: Interpreter, command: Command) -> None:
    """Report whether the printer is ready."""
    interpreter.inform(interpreter.status.get("webhooks")["state_message"])


def _help(interpreter: Interpreter, command: Command) -> None:
    """List the commands."""
    commands = sorted(interpreter.status.get("gcode")["commands"].items())
    interpreter.inform("\n".join(f"{name}: {about['help']}" for name, about in commands if about))


def _commands(interpreter: Interpreter) -> dict[str, dict[str, str]]:
    macros = interpreter.machine.macros
    texts = {
        name: _help_text(interpreter.builtins.get(name, each)) for name, each in interpreter.handlers.items()
    }
    for name in _UNLISTED:
        del texts[name]
    texts |= {name: macro.description for name, macro in macros.items()}
    return {name: {"help": text.partition("\n")[0]} if text else {} for name, text in texts.items()}


def _help_text(handler: Handler) -> str | None:
    function = getattr(handler, "func", handler)
    return function.__doc__ if hasattr(function, "__code__") else None
