"""The configuration: its status, SAVE_CONFIG, and the restarts that read it again."""

from copy import deepcopy
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct, field

from gcode_host.errors import HostError
from gcode_host.extras.heaters import turn_off_heaters
from gcode_host.gcode.events import Question
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.session import Settings
from gcode_host.gcode.status import Fields
from gcode_host.gcode.syntax import Command
from gcode_host.motion.moves import Access, Barrier
from machines.errors import ConfigError
from machines.saving import save_config

if TYPE_CHECKING:
    from gcode_host.printer.machinery import Machinery

ConfigChanges = dict[str, dict[str, str | None] | None]


class PendingConfig(Settings):
    """What SAVE_CONFIG would write."""

    outlives_host = False

    changes: ConfigChanges = field(default_factory=dict)


class Finding(Struct, frozen=True):
    """A reply for the owner to read, with the options that SAVE_CONFIG would write."""

    text: str
    changes: dict[str, dict[str, str | None]] = {}


class Restart(Barrier, frozen=True):
    """Read the configuration again and reconnect."""

    allowed_until = Access.NO_JOB
    is_allowed_after_fault = True
    is_request = True

    resets_board: bool


class SaveConfig(Question, frozen=True):
    """Reply: a Finding."""

    allowed_until = Access.NO_JOB
    is_request = True

    changes: ConfigChanges
    is_typed: bool  # by the owner, not part of a job or a macro


def install(interpreter: Interpreter) -> None:
    interpreter.session.add(PendingConfig())
    interpreter.handlers |= {"RESTART": _restart, "FIRMWARE_RESTART": _restart, "SAVE_CONFIG": _save_config}
    interpreter.status.objects["configfile"] = partial(_status, interpreter)


def attach(machinery: "Machinery") -> None:
    machinery.performers[SaveConfig] = partial(_save, machinery)


def report(interpreter: Interpreter, finding: Finding | None) -> None:
    """Tell the owner, and keep any changes for SAVE_CONFIG."""
    if finding is None:
        return
    pending = interpreter.session[PendingConfig].changes
    for section, options in finding.changes.items():
        pending[section] = (pending.get(section) or {}) | options
    advice = "\nSAVE_CONFIG writes this to the configuration and restarts." if finding.changes else ""
    interpreter.inform(finding.text + advice)


def _restart(interpreter: Interpreter, command: Command) -> Chunks:
    """Read the configuration again and reconnect; FIRMWARE_RESTART also resets the boards."""
    interpreter.forecast("ends-job", f"{command.name} ends the job here")
    yield from interpreter.barrier(Restart(resets_board=command.name == "FIRMWARE_RESTART"))
    turn_off_heaters(interpreter, command)
    interpreter.state["homed"] = False


def _save_config(interpreter: Interpreter, command: Command) -> Chunks:
    """Write what calibration has found to the configuration, and restart."""
    is_typed = interpreter.source.script != 0 and not interpreter.is_in_macro
    if changes := interpreter.session[PendingConfig].changes:
        report(interpreter, (yield from interpreter.ask(SaveConfig(deepcopy(changes), is_typed))))
    yield from _restart(interpreter, command)


def _status(interpreter: Interpreter) -> Fields:
    machine = interpreter.machine
    pending = interpreter.session[PendingConfig].changes
    return {
        "config": machine.config,
        "settings": machine.settings,
        "warnings": [],
        "save_config_pending": bool(pending),
        "save_config_pending_items": {name: items and dict(items) for name, items in pending.items()},
    }


def _save(machinery: "Machinery", event: SaveConfig) -> None:
    path = machinery.machine.path
    if machinery.is_simulated and not event.is_typed:
        event.reply.value = Finding(
            "Nothing is saved: these results are a simulated printer's. Type SAVE_CONFIG to insist."
        )
        return
    try:
        backup = save_config(path, event.changes)
    except ConfigError as error:
        raise HostError(str(error)) from error
    event.reply.value = Finding(f"Saved to {path}. The old file is {backup.name}.")
