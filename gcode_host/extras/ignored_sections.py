"""The commands, status and chip selects of sections that are ignored."""

import zlib
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING

from gcode_host.gcode.interpreter import Interpreter
from gcode_host.gcode.syntax import Command

if TYPE_CHECKING:
    from gcode_host.printer.hardware.setup import Planner
    from gcode_host.printer.machinery import Machinery


def install(interpreter: Interpreter) -> None:
    for name in interpreter.machine.ignored_commands:
        interpreter.handlers.setdefault(name, _skip)
    interpreter.status.stand_ins |= interpreter.machine.stand_ins


def attach(machinery: "Machinery") -> None:
    machinery.polls.append(
        cache(partial(_announce, machinery))
    )  # Once, at the first turn, when someone listens.


def _announce(machinery: "Machinery") -> None:
    if not machinery.machine.ignored or _was_announced(repr(machinery.machine.ignored)):
        return
    subjects: dict[str, list[str]] = {}
    for remark in machinery.machine.ignored:
        subjects.setdefault(remark.reason, []).append(remark.subject)
    for reason, (first, *others) in subjects.items():
        more = f" and {len(others)} more" if others else ""
        machinery.console.inform(f"Ignoring {first}{more}: {reason}")


def _was_announced(remarks: str) -> bool:
    """`print` starts the printer for each job, and the same remarks would come before every one."""
    from platformdirs import user_state_path

    mark = user_state_path("gcode-host") / "announced" / f"{zlib.crc32(remarks.encode()):08x}"
    if mark.exists():
        return True
    with suppress(OSError):
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
    return False


def wire(planner: "Planner") -> None:
    """A device whose chip select floats may answer on a bus that it shares with a driver or a sensor."""
    for pin in planner.machine.chip_selects:
        if pin.board in planner.wirings:
            planner.wirings[pin.board].hold_high_if_unused(pin)


def _skip(interpreter: Interpreter, command: Command) -> None:
    """Nothing: its section is ignored."""
    interpreter.warn_once("ignored-command", f"{command.name} belongs to an ignored section, and is skipped")
