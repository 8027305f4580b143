"""The commands and status of sections that are ignored."""

from gcode_host.gcode.interpreter import Interpreter
from gcode_host.gcode.syntax import Command
from machines.leftovers import LED_SECTIONS


def install(interpreter: Interpreter) -> None:
    interpreter.handlers |= dict.fromkeys(interpreter.machine.ignored_commands, _skip)
    for name, options in interpreter.machine.config.items():
        if name.partition(" ")[0] in LED_SECTIONS:
            count = options.get("chain_count", "")
            colours = [(0.0,) * 4] * (int(count[:4]) if count.isdecimal() else 1)
            interpreter.status.stand_ins[name] = {"color_data": colours}


def _skip(interpreter: Interpreter, command: Command) -> None:
    """Nothing: its section is ignored."""
    interpreter.warn_once("ignored-command", f"{command.name} belongs to an ignored section, and is skipped")
