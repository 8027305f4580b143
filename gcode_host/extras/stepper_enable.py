"""Holding and releasing motors."""

from typing import TYPE_CHECKING

from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.syntax import Command
from gcode_host.motion.moves import Access, Barrier

if TYPE_CHECKING:
    from gcode_host.printer.machinery import Machinery


class ReleaseMotors(Barrier, frozen=True):
    allowed_until = Access.PAUSED

    towers: bool
    extruder: bool


class EnableMotor(Barrier, frozen=True):
    allowed_until = Access.PAUSED

    stepper: str
    enabled: bool


def install(interpreter: Interpreter) -> None:
    interpreter.handlers |= {"M18": _release, "M84": _release, "SET_STEPPER_ENABLE": _enable}
    interpreter.status.objects["stepper_enable"] = lambda: {
        "steppers": {each.name: bool(interpreter.state["homed"]) for each in interpreter.machine.steppers}
    }


def attach(machinery: "Machinery") -> None:
    toolhead = machinery.toolhead
    motors = machinery.hardware.parts.motors
    machinery.performers |= {
        ReleaseMotors: lambda event: toolhead.release(
            name for name in motors if (event.extruder if name == "extruder" else event.towers)
        ),
        EnableMotor: lambda event: (toolhead.hold if event.enabled else toolhead.release)([event.stepper]),
    }


def _release(interpreter: Interpreter, command: Command) -> Chunks:
    """Release the motors, or with E alone the extruder's."""
    words = command.words("S", bare="XYZE")
    if "S" in words:
        interpreter.warn_once("ignored-command", f"{command.name} S sets Marlin's idle time, and is skipped")
        return
    towers = set(words) != {"E"}
    interpreter.state["homed"] &= not towers
    yield from interpreter.barrier(ReleaseMotors(towers, extruder=not words or "E" in words))


def chosen_stepper(interpreter: Interpreter, arguments: Arguments) -> str:
    return arguments.choice("STEPPER", (stepper.name for stepper in interpreter.machine.steppers))


def _enable(interpreter: Interpreter, command: Command) -> Chunks:
    """Hold or release one motor."""
    arguments = Arguments(command, "STEPPER", "ENABLE")
    stepper = chosen_stepper(interpreter, arguments)
    enabled = bool(arguments.number("ENABLE", 1.0))
    # A carriage that is let go sinks.
    interpreter.state["homed"] &= enabled or stepper == "extruder"
    return interpreter.barrier(EnableMotor(stepper, enabled))
