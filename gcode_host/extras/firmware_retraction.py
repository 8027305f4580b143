"""`[firmware_retraction]`"""

from functools import partial

from gcode_host.gcode.arguments import Arguments, missing_section
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.session import Settings
from gcode_host.gcode.status import Fields
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.moves import Origin
from machines.sections.firmware_retraction import Retraction


class Retracting(Settings):
    lasts_from = Origin.TYPED_IN_PAUSE

    lengths: Retraction | None = None


def install(interpreter: Interpreter) -> None:
    interpreter.session.add(Retracting(interpreter.machine.retraction))
    interpreter.handlers |= {
        "G10": _retract,
        "G11": _retract,
        "SET_RETRACTION": _set_retraction,
        "GET_RETRACTION": _report_retraction,
    }
    if interpreter.machine.retraction:
        interpreter.status.objects["firmware_retraction"] = partial(_status, interpreter)


def _retraction(interpreter: Interpreter, command: Command) -> Retraction:
    if (retraction := interpreter.session.peek(Retracting).lengths) is None:
        raise missing_section(command, "firmware_retraction")
    return retraction


def _retract(interpreter: Interpreter, command: Command) -> Chunks | None:
    """G10 draws the filament back, and G11 feeds it again."""
    words = command.words("SPRLXYZ")
    if words.keys() - {"S"} or words.get("S", 0) not in (0, 1):  # Marlin's S1 is for a change of extruder.
        raise Refusal(
            "unsupported",
            f"in RepRapFirmware this {command.name} sets a temperature or an offset, but here it would only "
            "retract: write M104, or slice for Klipper",
        )
    retraction = _retraction(interpreter, command)
    state = interpreter.state
    retracts = command.name == "G10"
    if state["firmware_retracted"] == retracts:
        return None
    state["firmware_retracted"] = retracts
    if retracts:
        state["firmware_retracted_mm"] = retraction.length_mm * state["extrude_factor"]
        return interpreter.move(
            retraction.speed_mm_s * state["speed_factor"], E=-state["firmware_retracted_mm"]
        )
    # As much as was drawn back, though the owner may have changed the length or the flow since.
    length_mm = state["firmware_retracted_mm"] + retraction.unretract_extra_mm * state["extrude_factor"]
    return interpreter.move(retraction.unretract_speed_mm_s * state["speed_factor"], E=length_mm)


def _set_retraction(interpreter: Interpreter, command: Command) -> None:
    """Set the lengths and speeds of G10 and G11."""
    old = _retraction(interpreter, command)
    arguments = Arguments(
        command, "RETRACT_LENGTH", "RETRACT_SPEED", "UNRETRACT_EXTRA_LENGTH", "UNRETRACT_SPEED"
    )
    interpreter.session[Retracting].lengths = Retraction(
        arguments.number("RETRACT_LENGTH", old.length_mm, at_least=0),
        arguments.number("RETRACT_SPEED", old.speed_mm_s, at_least=1),
        arguments.number("UNRETRACT_EXTRA_LENGTH", old.unretract_extra_mm, at_least=0),
        arguments.number("UNRETRACT_SPEED", old.unretract_speed_mm_s, at_least=1),
    )
    interpreter.state["firmware_retracted"] = False


def _report_retraction(interpreter: Interpreter, command: Command) -> None:
    """Report the lengths and speeds of G10 and G11."""
    _retraction(interpreter, command)
    fields = interpreter.status.get("firmware_retraction")
    interpreter.inform(" ".join(f"{name.upper()}={value:.5f}" for name, value in fields.items()))


def _status(interpreter: Interpreter) -> Fields:
    retraction = interpreter.session.peek(Retracting).lengths
    assert retraction is not None
    return {
        "retract_length": retraction.length_mm,
        "retract_speed": retraction.speed_mm_s,
        "unretract_extra_length": retraction.unretract_extra_mm,
        "unretract_speed": retraction.unretract_speed_mm_s,
    }
