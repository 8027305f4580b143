"""TUNING_TOWER, which varies a setting with height. It lasts for one job."""

import math
from functools import partial

from msgspec import Struct

from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.session import Settings
from gcode_host.gcode.syntax import Command, Refusal, parse_line
from gcode_host.motion.moves import Origin

_SMALLEST_RISE_MM = 0.01  # so that a spiral does not run the command on every move


class TuningTower(Struct):
    line: str  # the command, up to its value
    start: float
    factor: float
    band_mm: float
    step_delta: float
    step_height_mm: float
    skip_mm: float
    last_value: float | None = None


class ActiveTower(Settings):
    lasts_from = Origin.TYPED_IN_PAUSE

    tower: TuningTower | None = None


def install(interpreter: Interpreter) -> None:
    end_tower(interpreter)
    interpreter.handlers["TUNING_TOWER"] = _start_tower
    interpreter.on_height = partial(_tune, interpreter)


def end_tower(interpreter: Interpreter) -> None:
    interpreter.session.add(ActiveTower())
    interpreter.state["watch_z_mm"] = math.inf


def _start_tower(interpreter: Interpreter, command: Command) -> None:
    """Run COMMAND with a PARAMETER that changes with the height being printed."""
    arguments = Arguments(
        command, "COMMAND", "PARAMETER", "START", "FACTOR", "BAND", "STEP_DELTA", "STEP_HEIGHT", "SKIP"
    )
    name = arguments.text("COMMAND")
    parameter = arguments.text("PARAMETER")
    tuned = parse_line(name.encode())
    if tuned is None or tuned.name not in interpreter.handlers:
        raise Refusal("unsupported", f"{command.name} would run {name[:60]!r}, which is not a command here")
    tower = TuningTower(
        line=f"{name} {parameter}{'' if tuned.is_code else '='}",
        start=arguments.number("START", 0.0),
        factor=arguments.number("FACTOR", 0.0),
        band_mm=arguments.number("BAND", 0.0, at_least=0),
        step_delta=arguments.number("STEP_DELTA", 0.0),
        step_height_mm=arguments.number("STEP_HEIGHT", 0.0, at_least=0),
        skip_mm=arguments.number("SKIP", 0.0, at_least=0),
    )
    if bool(tower.step_delta) != bool(tower.step_height_mm) or (tower.factor and tower.step_delta):
        raise Refusal("syntax", f"{command.name} takes either FACTOR, or both STEP_DELTA and STEP_HEIGHT")
    interpreter.session[ActiveTower].tower = tower
    interpreter.state["watch_z_mm"] = -math.inf
    interpreter.inform(f"Tuning {name} {parameter} from {tower.start:g}")


def _value_at(tower: TuningTower, z_mm: float) -> float:
    z_mm = max(z_mm - tower.skip_mm, 0.0) if tower.skip_mm else z_mm
    if tower.step_height_mm:
        return tower.start + tower.step_delta * (z_mm // tower.step_height_mm)
    if tower.band_mm:
        z_mm = (z_mm // tower.band_mm + 0.5) * tower.band_mm
    return tower.start + tower.factor * z_mm


def _tune(interpreter: Interpreter, z_mm: float) -> Chunks:
    tower = interpreter.session[ActiveTower].tower
    assert tower is not None
    interpreter.state["watch_z_mm"] = z_mm + _SMALLEST_RISE_MM
    if (value := _value_at(tower, z_mm)) != tower.last_value:
        tower.last_value = value
        yield from interpreter.run_script(f"{tower.line}{value:.9f}", "TUNING_TOWER")
