"""The extruder's pressure advance."""

from gcode_host.gcode.arguments import Arguments, missing_section
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.session import Settings
from gcode_host.gcode.syntax import Command
from gcode_host.motion.corrections import SetCorrections
from gcode_host.motion.moves import Origin
from machines.sections.extruder import MAX_ADVANCE_S, MAX_SMOOTH_TIME_S

_SHORTEST_SMOOTH_TIME_S = 0.001


class Smoothing(Settings):
    lasts_from = Origin.TYPED_IN_PAUSE

    wanted_s: float = 0.0
    in_force_s: float = 0.0


def install(interpreter: Interpreter) -> None:
    extruder = interpreter.machine.extruder
    toolhead = interpreter.toolhead
    wanted_s = extruder.pressure_advance_smooth_time_s if extruder else 0.0
    interpreter.session.add(Smoothing(wanted_s, toolhead.corrections.smooth_s))
    interpreter.followers.append(
        lambda: toolhead.correct(smooth_s=interpreter.session.peek(Smoothing).in_force_s)
    )
    interpreter.handlers["SET_PRESSURE_ADVANCE"] = _set_pressure_advance


def _set_pressure_advance(interpreter: Interpreter, command: Command) -> Chunks:
    """Set or report pressure advance and its smoothing."""
    if interpreter.machine.extruder is None:
        raise missing_section(command, "extruder")
    arguments = Arguments(command, "ADVANCE", "SMOOTH_TIME", "EXTRUDER")
    smoothing = interpreter.session[Smoothing]
    state = interpreter.state
    arguments.choice("EXTRUDER", ("extruder",), "extruder")
    advance_s = arguments.number("ADVANCE", float(state["advance_s"]), at_least=0, at_most=MAX_ADVANCE_S)
    smooth_s = arguments.number("SMOOTH_TIME", smoothing.wanted_s, at_least=0, at_most=MAX_SMOOTH_TIME_S)
    if smooth_s < _SHORTEST_SMOOTH_TIME_S:  # As in Klipper, there is no advance without smoothing.
        advance_s = smooth_s = 0.0
    state["advance_s"] = advance_s
    smoothing.wanted_s = smooth_s
    if "ADVANCE" not in arguments and "SMOOTH_TIME" not in arguments:
        interpreter.inform(f"pressure_advance: {advance_s:.6f}\npressure_advance_smooth_time: {smooth_s:.6f}")
    # Once on, smoothing stays on: a job that alternates with ADVANCE=0 would otherwise stop each time.
    if smooth_s != smoothing.in_force_s and (advance_s or smoothing.in_force_s):
        smoothing.in_force_s = smooth_s
        interpreter.toolhead.correct(smooth_s=smooth_s)
        yield from interpreter.barrier(SetCorrections(interpreter.toolhead.corrections))
