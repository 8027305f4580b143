"""Steps that every calibration procedure is made of."""

from gcode_host.extras.probing.events import Locate
from gcode_host.extras.probing.state import Calibration, Position, Route
from gcode_host.gcode.arguments import Arguments, number
from gcode_host.gcode.interpreter import Chunks, ChunksThen, Interpreter
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.mesh import uncorrected_z

SLOWEST_MM_S = 0.01


def locate(interpreter: Interpreter) -> ChunksThen[Position]:
    return (yield from interpreter.ask(Locate())) or interpreter.toolhead.physical_mm


def require_ready(interpreter: Interpreter, command: Command) -> None:
    if not interpreter.state["homed"]:
        raise Refusal("not-homed", f"{command.name} needs the towers homed: send G28 first")
    if interpreter.session[Calibration].paper_test:
        raise Refusal("calibration", "a paper test is under way: finish it with ACCEPT, or ABORT it")


def go_to_height(interpreter: Interpreter, z_mm: float, speed_mm_s: float) -> Chunks:
    """Straight up or down to a true height, whatever mesh is active."""
    x_mm, y_mm, _ = interpreter.toolhead.physical_mm
    mesh = interpreter.toolhead.corrections.mesh
    return interpreter.move(speed_mm_s, Z=uncorrected_z(mesh, x_mm, y_mm, z_mm))


def travel(interpreter: Interpreter, route: Route, index: int, lift_speed_mm_s: float) -> Chunks:
    """To the travel height, then across to a point. The first leg may be all the way from home."""
    yield from go_to_height(interpreter, route.travel_z_mm, lift_speed_mm_s if index else route.speed_mm_s)
    if index < len(route.points_mm):
        x_mm, y_mm = route.points_mm[index]
        yield from interpreter.move(route.speed_mm_s, X=x_mm, Y=y_mm)


def number_list(command: Command, arguments: Arguments, name: str, *lengths: int) -> list[float]:
    values = [number(command, name, text) for text in arguments.text(name).split(",")]
    if len(values) not in lengths:
        counts = " or ".join(map(str, lengths))
        raise Refusal("syntax", f"{name} of {command.name} takes {counts} numbers, separated by commas")
    return values
