"""What `[smart_effector]` has beyond the commands of every probe."""

from typing import TYPE_CHECKING

from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.moves import Access, Barrier, Event
from machines.model import Machine
from machines.sections.smart_effector import SmartEffector

if TYPE_CHECKING:
    from gcode_host.printer.hardware.setup import Planner
    from gcode_host.printer.machinery import Machinery

_SECTION = "smart_effector"
_BIT_S = 0.001
_SET_SENSITIVITY = 105
_ERASE_SENSITIVITY = 131
_LONGEST_RECOVERY_S = 60.0


class SetProbing(Event, frozen=True):
    is_kept = True

    probe: str
    accel_mm_s2: float  # 0: the printer's
    recovery_s: float


class ProgramEffector(Barrier, frozen=True):
    """The effector keeps what it is told, with the power off too."""

    allowed_until = Access.PAUSED

    message: bytes


def install(interpreter: Interpreter) -> None:
    interpreter.session.declare(SetProbing)
    if effector := _effector(interpreter.machine):
        interpreter.session.keep(SetProbing(_SECTION, effector.probe_accel_mm_s2, effector.recovery_s))
        interpreter.handlers |= {"SET_SMART_EFFECTOR": _set_effector, "RESET_SMART_EFFECTOR": _reset_effector}


def wire(planner: "Planner") -> None:
    if (effector := _effector(planner.machine)) and effector.control_pin:
        planner.output(_SECTION, effector.control_pin, f"[{_SECTION}] control_pin")


def attach(machinery: "Machinery") -> None:
    parts = machinery.hardware.parts

    def set_probing(event: SetProbing) -> None:
        assert parts.probe is not None
        parts.probe.accel_mm_s2 = event.accel_mm_s2
        parts.probe.recovery_s = event.recovery_s

    def program(event: ProgramEffector) -> None:
        parts.outputs[_SECTION].play([*(bit for byte in event.message for bit in _bits(byte)), 0], _BIT_S)

    machinery.performers |= {SetProbing: set_probing, ProgramEffector: program}


def _effector(machine: Machine) -> SmartEffector | None:
    return machine.probe.smart_effector if machine.probe else None


def _bits(byte: int) -> list[int]:
    """Duet3D's format: 0010, then each half of the byte, with the opposite of its last bit after it."""
    bits = [0, 0, 1, 0]
    for half in divmod(byte, 16):
        bits += [half >> 3, half >> 2 & 1, half >> 1 & 1, half & 1, ~half & 1]
    return bits


def _program(interpreter: Interpreter, command: Command, *message: int) -> Chunks:
    effector = _effector(interpreter.machine)
    if effector is None or effector.control_pin is None:
        raise Refusal(
            "unsupported", f"{command.name} needs control_pin in [{_SECTION}] to set the sensitivity"
        )
    return interpreter.barrier(ProgramEffector(bytes(message)))


def _set_effector(interpreter: Interpreter, command: Command) -> Chunks:
    """Set the probe's SENSITIVITY from 0 to 255, and the ACCEL and RECOVERY_TIME of probing."""
    arguments = Arguments(command, "SENSITIVITY", "ACCEL", "RECOVERY_TIME")
    before = interpreter.session.last(SetProbing, _SECTION)
    accel_mm_s2 = arguments.number("ACCEL", before.accel_mm_s2, at_least=0)
    recovery_s = arguments.number("RECOVERY_TIME", before.recovery_s, at_least=0, at_most=_LONGEST_RECOVERY_S)
    lines = [f"probing acceleration: {accel_mm_s2 or 'max_z_accel'}", f"recovery time: {recovery_s:g} s"]
    if "SENSITIVITY" in arguments:
        sensitivity = round(arguments.number("SENSITIVITY", at_least=0, at_most=255))
        yield from _program(interpreter, command, _SET_SENSITIVITY, sensitivity, 255 - sensitivity)
        lines.append(f"sensitivity: {sensitivity}")
    interpreter.emit(SetProbing(_SECTION, accel_mm_s2, recovery_s))
    interpreter.inform("\n".join(lines))


def _reset_effector(interpreter: Interpreter, command: Command) -> Chunks:
    """Give the probe its factory sensitivity again."""
    yield from _program(interpreter, command, _ERASE_SENSITIVITY, _ERASE_SENSITIVITY)
    interpreter.inform("The effector has its factory sensitivity again.")
