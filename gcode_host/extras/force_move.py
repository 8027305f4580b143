"""Motors one at a time, and a position taken on trust."""

from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import astuple

from gcode_host.extras.stepper_enable import chosen_stepper
from gcode_host.gcode.arguments import SLOWEST, Arguments
from gcode_host.gcode.coordinates import Point
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.geometry import delta_of
from gcode_host.motion.moves import Access, Barrier
from kinematics.verdicts import KinematicsError

if TYPE_CHECKING:
    from gcode_host.printer.machinery import Machinery

_LONGEST_FORCED_MM = 2000.0
_BUZZES = 10
_BUZZ_MM = 1.0
_BUZZ_MM_S = 4.0
_BUZZ_REST_S = 0.2


class ForceMove(Barrier, frozen=True):
    """Turn one motor, with no kinematics. Moving a tower leaves the machine unhomed."""

    allowed_until = Access.PAUSED

    stepper: str
    distance_mm: float
    speed_mm_s: float
    accel_mm_s2: float  # 0: start and stop at once


class BuzzStepper(Barrier, frozen=True):
    """Move one motor forward by 1 mm and back, ten times."""

    allowed_until = Access.PAUSED

    stepper: str


class SetPosition(Barrier, frozen=True):
    """Take the owner's word that the nozzle is here, or with None that nobody knows. Nothing moves."""

    allowed_until = Access.PAUSED

    physical_mm: tuple[float, float, float] | None


def install(interpreter: Interpreter) -> None:
    interpreter.handlers |= {
        "STEPPER_BUZZ": _buzz,
        "FORCE_MOVE": _force_move,
        "SET_KINEMATIC_POSITION": _set_position,
    }


def attach(machinery: "Machinery") -> None:
    toolhead = machinery.toolhead
    machinery.performers |= {
        ForceMove: lambda event: toolhead.force_move(*astuple(event)),
        BuzzStepper: partial(_buzz_motor, machinery),
        SetPosition: lambda event: toolhead.set_position(event.physical_mm),
    }


def _buzz(interpreter: Interpreter, command: Command) -> Chunks:
    """Move one motor 1 mm forward and back, ten times, to tell which it is."""
    stepper = chosen_stepper(interpreter, Arguments(command, "STEPPER"))
    return interpreter.barrier(BuzzStepper(stepper))


def _require_force_move(interpreter: Interpreter, command: Command) -> None:
    if not interpreter.machine.force_move_enabled:
        raise Refusal("unsupported", f"{command.name} needs [force_move] with enable_force_move: True")


def _force_move(interpreter: Interpreter, command: Command) -> Chunks:
    """Turn one motor, with no check of where it goes."""
    _require_force_move(interpreter, command)
    arguments = Arguments(command, "STEPPER", "DISTANCE", "VELOCITY", "ACCEL")
    event = ForceMove(
        chosen_stepper(interpreter, arguments),
        arguments.number("DISTANCE", at_least=-_LONGEST_FORCED_MM, at_most=_LONGEST_FORCED_MM),
        arguments.number(
            "VELOCITY", above=SLOWEST, at_most=interpreter.machine.motion.max_carriage_velocity_mm_s
        ),
        arguments.number("ACCEL", 0.0, at_least=0),
    )
    interpreter.state["homed"] &= event.stepper == "extruder"
    return interpreter.barrier(event)


def _set_position(interpreter: Interpreter, command: Command) -> Chunks:
    """Say where the nozzle is, in place of homing."""
    _require_force_move(interpreter, command)
    arguments = Arguments(command, "X", "Y", "Z", "SET_HOMED", "CLEAR_HOMED", "CLEAR")
    here_mm = interpreter.toolhead.physical_mm
    x_mm, y_mm, z_mm = (arguments.number(axis, now_mm) for axis, now_mm in zip("XYZ", here_mm, strict=True))
    cleared = set(arguments.text("CLEAR_HOMED", arguments.text("CLEAR", "")).upper()) & set("XYZ")
    homes = set("XYZ") <= set(arguments.text("SET_HOMED", "XYZ").upper())
    is_homed = (homes or interpreter.state["homed"]) and not cleared
    if is_homed:
        yield from assume_position(interpreter, (x_mm, y_mm, z_mm))
    else:
        interpreter.state["homed"] = False
        yield from interpreter.barrier(SetPosition(None))


def assume_position(interpreter: Interpreter, physical_mm: Point) -> Chunks:
    try:
        delta_of(interpreter.machine).inverse(physical_mm)
    except KinematicsError as error:
        raise Refusal("unreachable", f"the nozzle cannot be where it is said to be: {error}") from None
    interpreter.warn_once(
        "assumed-position", "the position is set without homing, so limits hold only if it is true"
    )
    interpreter.toolhead.set_physical_position(physical_mm)
    interpreter.state["homed"] = True
    return interpreter.barrier(SetPosition(physical_mm))


def _buzz_motor(machinery: "Machinery", event: BuzzStepper) -> None:
    hardware = machinery.hardware
    toolhead = machinery.toolhead
    was_enabled = hardware.parts.motors[event.stepper].is_enabled
    known_mm = toolhead.known_mm
    for _ in range(_BUZZES):
        toolhead.force_move(event.stepper, _BUZZ_MM, _BUZZ_MM_S)
        toolhead.force_move(event.stepper, -_BUZZ_MM, _BUZZ_MM_S)
        if hardware.wait_until(toolhead.should_stop, _BUZZ_REST_S):
            break
    toolhead.set_position(known_mm)
    if not was_enabled:
        hardware.release_motors([event.stepper])
