"""`[gcode_macro]`: a macro takes the place of the command that has its name."""

import re
from collections.abc import Mapping
from copy import deepcopy
from functools import lru_cache, partial

from msgspec import field

from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Chunks, Handler, Interpreter, KernelCommand, command_named
from gcode_host.gcode.macros.running import parameters_of, run_template
from gcode_host.gcode.macros.templates import Broken
from gcode_host.gcode.session import Settings
from gcode_host.gcode.status import Fields
from gcode_host.gcode.syntax import Command, Refusal
from kinematics.frames import Pose
from machines.literals import parse_literal
from machines.sections.gcode_macro import Macro

# Jinja's `float` would make 0 of these, and the job would start with a cold bed.
_PLACEHOLDER = re.compile(r"\{[a-z_]\w*[^{}]*\}?|^\[[a-z]+_\w+|%[A-Z]+%")
# A mistake in a macro must not keep these from turning things off.
_TURNS_OFF = ("TURN_OFF_HEATERS", "M107")
_parsed = lru_cache(maxsize=1024)(parse_literal)


class MacroVariables(Settings):
    """Those that have been set, by the macro's section. As text, a tuple or a number key stays what it is."""

    literals: dict[str, dict[str, str]] = field(default_factory=dict)


def install(interpreter: Interpreter) -> None:
    macros = interpreter.machine.macros.values()
    interpreter.session.add(MacroVariables({macro.section: {} for macro in macros if macro.variables}))
    interpreter.handlers["SET_GCODE_VARIABLE"] = partial(
        _set_variable, {each.section: each for each in macros}
    )
    interpreter.status.objects |= {macro.section: partial(_variables, interpreter, macro) for macro in macros}


def add_macros(interpreter: Interpreter) -> None:
    handlers = interpreter.handlers
    for macro in interpreter.machine.macros.values():
        name = _canonical(macro.name)
        if macro.rename_existing and name in handlers:
            handlers[_canonical(macro.rename_existing)] = _renamed(name, handlers[name])
        if name != "M112":  # Nothing may come between an owner and an emergency stop.
            handlers[name] = partial(_call, macro)


def literal_of(command: Command, arguments: Arguments) -> str:
    """The text of VALUE, once it is known to parse."""
    text = arguments.text("VALUE")
    try:
        _parsed(text)
    except ValueError as error:
        raise Refusal(
            "syntax", f"VALUE of {command.name}: {error} A text needs two pairs of quotes, as in '\"PLA\"'"
        ) from None
    return text


def values_of(literals: Mapping[str, str]) -> Fields:
    """Do not change them."""
    return {name: _parsed(text) for name, text in literals.items()}


def _variables(interpreter: Interpreter, macro: Macro) -> Fields:
    return macro.variables | values_of(
        interpreter.session.peek(MacroVariables).literals.get(macro.section, {})
    )


def _set_variable(macros: dict[str, Macro], interpreter: Interpreter, command: Command) -> None:
    """Set a macro's variable."""
    arguments = Arguments(command, "MACRO", "VARIABLE", "VALUE")
    section = f"gcode_macro {arguments.text('MACRO')}"
    if section not in macros:
        section = f"gcode_macro {arguments.choice('MACRO', (each.split()[1] for each in macros))}"
    name = arguments.choice("VARIABLE", macros[section].variables)
    literal = literal_of(command, arguments)
    interpreter.session[MacroVariables].literals.setdefault(section, {})[name] = literal


def _call(macro: Macro, interpreter: Interpreter, command: Command) -> Chunks:
    builtin = interpreter.builtins.get(command.name)
    if isinstance(builtin, KernelCommand) and interpreter.toolhead.placement != Pose():
        raise Refusal("unsupported", f"a job cannot be shifted or turned when {command.name} is a macro")
    if not interpreter.source.script and command.name not in ("M117", "M118"):
        _refuse_placeholders(command)
    variables = {
        name: deepcopy(value) if isinstance(value, dict | list | tuple) else value
        for name, value in _variables(interpreter, macro).items()
    }
    try:
        yield from interpreter.end_with(
            run_template(interpreter, macro.script, variables | parameters_of(command))
        )
    except Broken as broken:
        if builtin is None or command.name not in _TURNS_OFF:
            raise
        interpreter.warn_once("macro", f"{broken.message}; the plain {command.name} is used in its place")
        yield from builtin(interpreter, command) or ()


def _canonical(name: str) -> str:
    """M06 is M6. A name that no line can spell is left as it is."""
    command = command_named(name)
    return command.name if command and not command.arguments else name


def _renamed(name: str, handler: Handler) -> Handler:
    if isinstance(handler, KernelCommand):
        return handler
    return lambda interpreter, command: handler(interpreter, command._replace(name=name))


def _refuse_placeholders(command: Command) -> None:
    if set(command.arguments).isdisjoint("{[%"):
        return
    arguments = command.arguments.partition(";")[0]
    values = [word[1:] for word in arguments.split()] if command.is_code else command.parameters().values()
    for match in filter(None, map(_PLACEHOLDER.search, values)):
        raise Refusal(
            "syntax", f"{match.string[:40]!r} looks like a slicer's placeholder that was not filled in"
        )
