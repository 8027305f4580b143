"""PID_CALIBRATE"""

from gcode_host.extras.configfile import report
from gcode_host.extras.heaters import note_reading, set_target
from gcode_host.extras.probing.events import TunePid
from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.syntax import Command, Refusal

_OVERSHOOT_C = 10.0


def install(interpreter: Interpreter) -> None:
    interpreter.handlers["PID_CALIBRATE"] = _tune_pid


def _tune_pid(interpreter: Interpreter, command: Command) -> Chunks:
    """Find a HEATER's PID gains by swinging it about TARGET."""
    arguments = Arguments(command, "HEATER", "TARGET", "WRITE_FILE")
    name, target_c = (
        arguments.choice("HEATER", interpreter.machine.heaters),
        arguments.number("TARGET", above=0),
    )
    if target_c > (highest_c := interpreter.machine.heaters[name].max_temp_c - _OVERSHOOT_C):
        raise Refusal(
            "temperature", f"the test overshoots, so {name}'s TARGET can be at most {highest_c:g} °C"
        )
    set_target(interpreter, name, target_c)
    finding = yield from interpreter.ask(TunePid(name, target_c))
    note_reading(interpreter, name, target_c)
    set_target(interpreter, name, 0.0)
    report(interpreter, finding)
