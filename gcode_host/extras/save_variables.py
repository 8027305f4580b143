"""`[save_variables]`, and its file in the form that Klipper reads and writes."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import field

from gcode_host.extras.gcode_macro import literal_of, values_of
from gcode_host.gcode.arguments import Arguments, missing_section
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.gcode.session import Settings
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.moves import Event
from machines.errors import ConfigError
from machines.literals import parse_literal
from machines.reader import decode, split_lines
from machines.saving import replace_file

if TYPE_CHECKING:
    from gcode_host.printer.machinery import Machinery

_HEADER = "[Variables]"


class SavedVariables(Settings):
    """The file's too, so that a job can be checked again with those that it began with."""

    outlives_host = False

    literals: dict[str, str] = field(default_factory=dict)


class SaveVariable(Event, frozen=True):
    """Only a real printer writes it."""

    is_allowed_after_fault = True

    name: str
    value: Any


def install(interpreter: Interpreter) -> None:
    path = interpreter.machine.variables_path
    interpreter.session.add(SavedVariables(_load_literals(path) if path else {}))
    interpreter.handlers["SAVE_VARIABLE"] = _save_variable
    if path:
        interpreter.status.objects["save_variables"] = lambda: {
            "variables": values_of(interpreter.session.peek(SavedVariables).literals)
        }


def attach(machinery: "Machinery") -> None:
    """A thread writes the file, since a slow disk must not hold up motion."""
    path = machinery.machine.variables_path
    disk = ThreadPoolExecutor(1)
    errors = list[str]()

    def store(event: SaveVariable) -> None:
        try:
            if path and not machinery.is_simulated:
                store_variable(path, event)
        except (OSError, ConfigError) as error:
            errors.append(f"The variable {event.name} could not be saved: {error}")

    def save(event: SaveVariable) -> None:
        disk.submit(store, event)

    def poll() -> None:
        while errors:
            machinery.console.complain(errors.pop())

    machinery.performers[SaveVariable] = save
    machinery.polls.append(poll)
    machinery.on_close.append(disk.shutdown)


def load_variables(path: str) -> dict[str, Any]:
    return values_of(_load_literals(path))


def _load_literals(path: str) -> dict[str, str]:
    """Nothing, if there is no file yet."""
    try:
        text = decode(Path(path).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise ConfigError(f"[save_variables] filename: cannot read {path}: {error.strerror}.") from None
    literals = {}
    for number, line in enumerate(map(str.strip, split_lines(text)), 1):
        if not line or line[0] in "#;" or line.lower() == _HEADER.lower():
            continue
        name, _, value = line.partition("=")
        literal = literals[name.strip().lower()] = value.replace("%%", "%")
        try:
            parse_literal(literal)
        except ValueError as error:
            raise ConfigError(f"{path}:{number}: {error}") from None
    return literals


def store_variable(path: str, event: SaveVariable) -> None:
    """Rewrite the file atomically, unless it holds the value already. Raises OSError or ConfigError."""
    variables = load_variables(path)
    if event.name in variables and repr(variables[event.name]) == repr(event.value):
        return
    variables[event.name] = event.value
    lines = [f"{name} = {value!a}".replace("%", "%%") for name, value in sorted(variables.items())]
    replace_file(Path(path), "\n".join([_HEADER, *lines, "", ""]).encode())


def _save_variable(interpreter: Interpreter, command: Command) -> None:
    """Keep a value in the file of [save_variables]."""
    if interpreter.machine.variables_path is None:
        raise missing_section(command, "save_variables")
    arguments = Arguments(command, "VARIABLE", "VALUE")
    name = arguments.text("VARIABLE").lower()
    literal = literal_of(command, arguments)
    if not name.replace("_", "a").replace("-", "a").replace(".", "a").isalnum():
        raise Refusal("syntax", f"VARIABLE of {command.name} must be one word, not {name[:60]!r}")
    interpreter.session[SavedVariables].literals[name] = literal
    interpreter.emit(SaveVariable(name, parse_literal(literal)))
