"""`[servo]`"""

from functools import partial
from typing import TYPE_CHECKING

from gcode_host.extras.output_pin import OutputPin
from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.gcode.status import Fields
from gcode_host.gcode.syntax import Command
from gcode_host.motion.moves import Event
from machines.sections.servo import SERVO_CYCLE_S

if TYPE_CHECKING:
    from gcode_host.printer.hardware.parts import Parts
    from gcode_host.printer.hardware.setup import Planner
    from gcode_host.printer.machinery import Machinery


class SetServo(Event, frozen=True):
    is_timed = True
    is_kept = True

    servo: str  # a key of `Machine.servos`
    duty: float


def install(interpreter: Interpreter) -> None:
    servos = interpreter.machine.servos
    at_start = (SetServo(name, servo.initial_pulse_s / SERVO_CYCLE_S) for name, servo in servos.items())
    interpreter.session.declare(SetServo, at_start)
    interpreter.status.objects |= {
        servo.section: partial(_status, interpreter, name) for name, servo in servos.items()
    }
    if servos:
        interpreter.handlers["SET_SERVO"] = _set_servo


def wire(planner: "Planner") -> None:
    for servo in planner.machine.servos.values():
        duty = servo.initial_pulse_s / SERVO_CYCLE_S
        planner.output(
            servo.section, servo.pin, f"[{servo.section}] pin", start_value=duty, cycle_s=SERVO_CYCLE_S
        )


def build(parts: "Parts") -> None:
    """When the host closes, a servo goes limp. Its first position might swing it into the part."""
    for servo in parts.machine.servos.values():
        parts.devices[servo.section] = OutputPin(0.0, parts.outputs[servo.section])


def attach(machinery: "Machinery") -> None:
    def set_servo(event: SetServo, print_s: float | None) -> None:
        machinery.hardware.parts.outputs[machinery.machine.servos[event.servo].section].set(
            event.duty, print_s
        )

    machinery.timed_performers[SetServo] = set_servo


def _set_servo(interpreter: Interpreter, command: Command) -> None:
    """Turn a servo to an ANGLE, or give it pulses of a WIDTH in seconds. WIDTH=0 lets it go limp."""
    arguments = Arguments(command, "SERVO", "ANGLE", "WIDTH")
    servo = interpreter.machine.servos[arguments.choice("SERVO", interpreter.machine.servos)]
    if "WIDTH" in arguments:
        pulse_s = servo.pulse_for_width_s(arguments.number("WIDTH", at_least=0))
    else:
        pulse_s = servo.pulse_for_angle_s(arguments.number("ANGLE"))
    interpreter.emit(SetServo(servo.name, pulse_s / SERVO_CYCLE_S))


def _status(interpreter: Interpreter, name: str) -> Fields:
    return {"value": interpreter.session.last(SetServo, name).duty}
