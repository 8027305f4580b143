"""Commands that are ordinary on a machine imported from Marlin or RepRapFirmware, which cannot print here."""

from contextlib import suppress
from functools import partial

from gcode_host.extras.heaters import set_target
from gcode_host.gcode.interpreter import Chunks, Handler, Interpreter
from gcode_host.gcode.syntax import Absent, Command, Refusal

_PROBING_Z_MM = 10.0
_PROBING_MM_S = 50.0


def install(interpreter: Interpreter) -> None:
    firmware = interpreter.machine.imported_from
    handlers = interpreter.handlers
    if firmware is None:
        return
    handlers |= {"G29": _probe_bed, "G30": _probe_bed}
    if interpreter.machine.retraction is None:
        handlers |= {name: partial(_retract_by_firmware, handlers[name]) for name in ("G10", "G11")}
    if firmware == "Marlin":
        handlers["G33"] = _calibrate
    else:
        handlers |= {"G10": partial(_retract_or_heat, handlers["G10"]), "M568": _set_tool, "G32": _calibrate}


def _probe_bed(interpreter: Interpreter, command: Command) -> Chunks:
    """Probing leaves the nozzle low over the bed. Where exactly, only the firmware knows."""
    parameters = command.parameters()
    if interpreter.machine.imported_from == "Marlin":
        only_loads = bool(parameters.keys() & set("LAD"))
    else:
        only_loads = parameters.get("S", "0") != "0"
    if command.name == "G30" or not only_loads:
        yield from interpreter.move(_PROBING_MM_S, X=0.0, Y=0.0, Z=_PROBING_Z_MM)


def _calibrate(interpreter: Interpreter, command: Command) -> Chunks:
    """Calibrating begins and ends with homing."""
    return interpreter.run_script("G28", command.name)


def _retract_by_firmware(retract: Handler, interpreter: Interpreter, command: Command) -> None:
    """Nothing: the imported settings gave no length."""
    with suppress(Absent):  # Its parameters are still judged.
        retract(interpreter, command)


def _retract_or_heat(retract: Handler, interpreter: Interpreter, command: Command) -> Chunks | None:
    """With parameters, G10 sets a tool's temperatures."""
    if not command.parameters():
        return retract(interpreter, command)
    _set_tool(interpreter, command)
    return None


def _set_tool(interpreter: Interpreter, command: Command) -> None:
    """S is the temperature while printing, and R while waiting. A0 turns the heater off."""
    words = command.words("PSRAFLXYZ")
    if any(words.get(axis) for axis in "XYZ"):
        raise Refusal("unsupported", f"{command.name} sets an offset here, which this check cannot follow")
    if words.get("P", 0) != 0 and words.get("S", 0) > 0:
        raise Refusal("unsupported", f"{command.name} names tool {words['P']:g}, but there is only T0")
    target_c = 0.0 if words.get("A") == 0 else words.get("S")
    if target_c is not None and words.get("P", 0) == 0 and "extruder" in interpreter.machine.heaters:
        set_target(interpreter, "extruder", max(target_c, 0.0))
