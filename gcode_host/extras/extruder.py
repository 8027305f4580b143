"""SET_EXTRUDER_ROTATION_DISTANCE. It changes the steps in a millimetre, and no move or limit."""

from gcode_host.gcode.arguments import Arguments, missing_section
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.session import Settings
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.corrections import SetCorrections

_LARGEST_CHANGE = 4.0  # The step rate is planned for the configured distance.


class Gearing(Settings):
    feed_scale: float = 1.0


def install(interpreter: Interpreter) -> None:
    interpreter.session.add(Gearing())
    interpreter.followers.append(
        lambda: interpreter.toolhead.correct(feed_scale=interpreter.session.peek(Gearing).feed_scale)
    )
    interpreter.handlers["SET_EXTRUDER_ROTATION_DISTANCE"] = _set_rotation_distance


def _set_rotation_distance(interpreter: Interpreter, command: Command) -> Chunks:
    """Set or report the DISTANCE that one turn of the extruder feeds."""
    if (extruder := interpreter.machine.extruder) is None:
        raise missing_section(command, "extruder")
    arguments = Arguments(command, "EXTRUDER", "DISTANCE")
    arguments.choice("EXTRUDER", ("extruder",), "extruder")
    gearing = interpreter.session[Gearing]
    configured_mm = extruder.stepper.rotation_distance_mm
    distance_mm = arguments.number("DISTANCE", configured_mm / gearing.feed_scale, above=0)
    if not 1 / _LARGEST_CHANGE <= configured_mm / distance_mm <= _LARGEST_CHANGE:
        raise Refusal(
            "unsupported",
            f"DISTANCE={distance_mm:g} is over {_LARGEST_CHANGE:g} times off {configured_mm:g}: "
            "change rotation_distance in the configuration",
        )
    interpreter.inform(f"Extruder 'extruder' rotation distance set to {distance_mm:.6f}")
    if "DISTANCE" in arguments and configured_mm / distance_mm != gearing.feed_scale:
        gearing.feed_scale = configured_mm / distance_mm
        interpreter.toolhead.correct(feed_scale=gearing.feed_scale)
        yield from interpreter.barrier(SetCorrections(interpreter.toolhead.corrections))
