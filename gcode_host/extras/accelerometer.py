"""`[adxl345]`, `[lis2dw]` and `[mpu9250]`"""

import re
import time

from gcode_host.gcode.arguments import Arguments, missing_section
from gcode_host.gcode.events import Question
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.moves import Access
from machines.model import Machine


class Measure(Question, frozen=True):
    allowed_until = Access.PAUSED


class QueryAccelerometer(Measure, frozen=True):
    section: str


class ToggleRecording(Measure, frozen=True):
    """Start recording, or stop and write the file."""

    section: str
    file_name: str


class AccessRegister(Measure, frozen=True):
    section: str
    register: int
    value: int | None = None  # None to read it


def install(interpreter: Interpreter) -> None:
    machine = interpreter.machine
    if "ACCELEROMETER_QUERY" in machine.ignored_commands and not machine.accelerometers:
        return
    interpreter.handlers |= {
        "ACCELEROMETER_QUERY": _query,
        "ACCELEROMETER_MEASURE": _measure,
        "ACCELEROMETER_DEBUG_READ": _read,
        "ACCELEROMETER_DEBUG_WRITE": _write,
    }


def unusable(machine: Machine, command: Command, *kinds: str) -> Refusal:
    """A section that is there, but was set aside, is named with the reason."""
    for remark in machine.ignored:
        if remark.section.split()[0] in kinds and remark.option is None:
            return Refusal("unsupported", f"{command.name} is not available: {remark}")
    return missing_section(command, kinds[0])


def section_named(machine: Machine, command: Command, name: str) -> str:
    """An accelerometer goes by its section, or by that section's last word."""
    for section, config in machine.accelerometers.items():
        if " ".join(name.lower().split()) in (section.lower(), config.name.lower()):
            return section
    known = ", ".join(config.name for config in machine.accelerometers.values())
    raise Refusal(
        "unsupported", f"{command.name} knows no accelerometer {name[:60]!r}; this machine has {known}"
    )


def file_suffix(command: Command, arguments: Arguments) -> str:
    name = arguments.text("NAME", time.strftime("%Y%m%d_%H%M%S"))
    if not re.fullmatch(r"[\w-]{1,100}", name):
        raise Refusal("syntax", f"NAME of {command.name} may have only letters, digits, - and _, up to 100")
    return name


def _chosen(interpreter: Interpreter, command: Command, arguments: Arguments) -> str:
    fitted = interpreter.machine.accelerometers
    if not fitted:
        raise unusable(interpreter.machine, command, "adxl345", "lis2dw", "mpu9250")
    unnamed = [section for section, config in fitted.items() if config.name == config.chip]
    if "CHIP" not in arguments and (unnamed or len(fitted) == 1):
        return (unnamed or list(fitted))[0]
    return section_named(interpreter.machine, command, arguments.text("CHIP"))


def _query(interpreter: Interpreter, command: Command) -> Chunks:
    """Report what an accelerometer feels."""
    return interpreter.barrier(QueryAccelerometer(_chosen(interpreter, command, Arguments(command, "CHIP"))))


def _measure(interpreter: Interpreter, command: Command) -> Chunks:
    """Start recording with an accelerometer; the second time, stop and write a CSV file."""
    arguments = Arguments(command, "CHIP", "NAME")
    section = _chosen(interpreter, command, arguments)
    name = "-".join([*section.split(), file_suffix(command, arguments)])
    return interpreter.barrier(ToggleRecording(section, f"{name}.csv"))


def _read(interpreter: Interpreter, command: Command) -> Chunks:
    """Report an accelerometer's register REG."""
    arguments = Arguments(command, "CHIP", "REG")
    register = _byte(command, arguments, "REG", 127)
    return interpreter.barrier(AccessRegister(_chosen(interpreter, command, arguments), register))


def _write(interpreter: Interpreter, command: Command) -> Chunks:
    """Set an accelerometer's register REG to VAL."""
    arguments = Arguments(command, "CHIP", "REG", "VAL")
    register = _byte(command, arguments, "REG", 127)
    value = _byte(command, arguments, "VAL", 255)
    return interpreter.barrier(AccessRegister(_chosen(interpreter, command, arguments), register, value))


def _byte(command: Command, arguments: Arguments, name: str, most: int) -> int:
    try:
        value = int(arguments.text(name), 0)
    except ValueError:
        value = -1
    if not 0 <= value <= most:
        raise Refusal(
            "syntax", f"{name} of {command.name} must be a whole number from 0 to {most}, such as 0x2d"
        )
    return value
