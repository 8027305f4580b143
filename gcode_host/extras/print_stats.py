"""A job's figures, for front ends."""

from functools import partial

from msgspec.structs import asdict

from gcode_host.extras.pause_resume import Paused
from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.gcode.session import Settings
from gcode_host.gcode.status import Fields
from gcode_host.gcode.syntax import Command
from gcode_host.motion.moves import E


class LayerCount(Settings):
    """The slicer's own."""

    current_layer: int | None = None
    total_layer: int | None = None


def install(interpreter: Interpreter) -> None:
    interpreter.session.add(LayerCount())
    interpreter.handlers["SET_PRINT_STATS_INFO"] = _count_layers
    interpreter.status.objects["print_stats"] = partial(_status, interpreter)


def _count_layers(interpreter: Interpreter, command: Command) -> None:
    """Tell front ends the current layer and the number of layers."""
    arguments = Arguments(command, "TOTAL_LAYER", "CURRENT_LAYER")
    count = interpreter.session[LayerCount]
    total = arguments.number("TOTAL_LAYER", None, at_least=0)
    current = arguments.number("CURRENT_LAYER", None, at_least=0)
    if total is not None and total != count.total_layer:
        count.total_layer = int(total) or None
        count.current_layer = 0 if total else None
    if current is not None and count.total_layer:
        count.current_layer = min(int(current), count.total_layer)


def _status(interpreter: Interpreter) -> Fields:
    state = interpreter.state
    return {
        "state": "paused" if interpreter.session[Paused].by_command else "printing",
        "filename": "",
        "message": "",
        "total_duration": float(state["nominal_s"]),
        "print_duration": float(state["nominal_s"]),
        "filament_used": float(state["nozzle_mm"][E]),
        "info": asdict(interpreter.session[LayerCount]),
    }
