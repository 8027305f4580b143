"""PID_CALIBRATE and SET_HEATER_PID."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from gcode_host.extras.configfile import report
from gcode_host.extras.heaters import note_reading, require_room_to_overshoot, set_target
from gcode_host.extras.probing.events import TunePid
from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.syntax import Command
from gcode_host.motion.moves import Event
from machines.model import Machine
from machines.sections.control import Pid

if TYPE_CHECKING:
    from gcode_host.printer.machinery import Machinery


class SetGains(Event, frozen=True):
    is_kept = True

    heater: str
    changes: dict[str, float]  # from the configuration, by field of `Pid`


def install(interpreter: Interpreter) -> None:
    interpreter.session.declare(SetGains, (SetGains(name, {}) for name in _gains(interpreter.machine)))
    interpreter.handlers |= {"PID_CALIBRATE": _tune_pid, "SET_HEATER_PID": _set_gains}


def attach(machinery: "Machinery") -> None:
    def set_gains(event: SetGains) -> None:
        gains = replace(_gains(machinery.machine)[event.heater], **event.changes)
        machinery.hardware.parts.heaters[event.heater].set_gains(gains)

    machinery.performers[SetGains] = set_gains


def _gains(machine: Machine) -> dict[str, Pid]:
    return {
        name: heater.control for name, heater in machine.heaters.items() if isinstance(heater.control, Pid)
    }


def _set_gains(interpreter: Interpreter, command: Command) -> None:
    """Set a HEATER's KP, KI and KD until the next restart."""
    arguments = Arguments(command, "HEATER", "KP", "KI", "KD")
    configured = _gains(interpreter.machine)
    name = arguments.choice("HEATER", configured)
    given = {
        term.lower(): arguments.number(term, at_least=0) for term in ("KP", "KI", "KD") if term in arguments
    }
    changes = interpreter.session.last(SetGains, name).changes | given
    interpreter.emit(SetGains(name, changes))
    gains = replace(configured[name], **changes)
    interpreter.inform(f"{name}: pid_Kp={gains.kp:g} pid_Ki={gains.ki:g} pid_Kd={gains.kd:g}")


def _tune_pid(interpreter: Interpreter, command: Command) -> Chunks:
    """Find a HEATER's PID gains by swinging it about TARGET."""
    arguments = Arguments(command, "HEATER", "TARGET", "WRITE_FILE")
    name = arguments.choice("HEATER", interpreter.machine.heaters)
    target_c = arguments.number("TARGET", above=0)
    require_room_to_overshoot(interpreter, name, target_c)
    set_target(interpreter, name, target_c)
    finding = yield from interpreter.ask(TunePid(name, target_c))
    note_reading(interpreter, name, target_c)
    set_target(interpreter, name, 0.0)
    report(interpreter, finding)
