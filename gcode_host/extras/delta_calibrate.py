"""Measuring the delta's geometry."""

import math

from gcode_host.extras import manual_probe
from gcode_host.extras.configfile import Finding, PendingConfig, report
from gcode_host.extras.probing.events import FitGeometry, ReportPhases
from gcode_host.extras.probing.patterns import geometry_points, geometry_settings
from gcode_host.extras.probing.sampling import PROBE_PARAMETERS, Sampler
from gcode_host.extras.probing.state import Calibration, KnownHeight, PaperTest, Route
from gcode_host.extras.probing.steps import locate, number_list, require_ready
from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.syntax import Command, Refusal

# The caliper readings that DELTA_ANALYZE needs, and how many numbers each has.
_READINGS = {"CENTER_DISTS": 6, "CENTER_PILLAR_WIDTHS": 3, "OUTER_DISTS": 6, "OUTER_PILLAR_WIDTHS": 6}
_FEWEST_POINTS = 7


def install(interpreter: Interpreter) -> None:
    manual_probe.FINISHERS["geometry"] = _finish_by_paper
    interpreter.handlers |= {
        "DELTA_CALIBRATE": _calibrate,
        "DELTA_ANALYZE": _analyze,
        "Z_OFFSET_APPLY_ENDSTOP": _apply_offset,
        "ENDSTOP_PHASE_CALIBRATE": _calibrate_phase,
    }


def _calibrate(interpreter: Interpreter, command: Command) -> Chunks:
    """Measure the bed's height, and fit the radius, tower angles and switch heights."""
    arguments = Arguments(command, "METHOD", "RADIUS", "HORIZONTAL_MOVE_Z", *PROBE_PARAMETERS)
    settings = geometry_settings(interpreter.machine)
    by_hand = manual_probe.is_by_hand(interpreter, arguments)
    points_mm = geometry_points(arguments.number("RADIUS", settings.radius_mm, above=0), by_hand)
    if settings.points_mm and "RADIUS" not in arguments:
        points_mm = list(settings.points_mm)
    if len(points_mm) < _FEWEST_POINTS:
        raise Refusal(
            "calibration", f"[delta_calibrate] points: six values need at least {_FEWEST_POINTS} points"
        )
    route = Route(
        points_mm, arguments.number("HORIZONTAL_MOVE_Z", settings.horizontal_move_z_mm), settings.speed_mm_s
    )
    require_ready(interpreter, command)
    if by_hand:
        manual_probe.require_owner(interpreter, command)
        yield from manual_probe.begin(interpreter, PaperTest("geometry", route))
        return
    sampler = Sampler(interpreter, command, arguments)
    sampler.require_clearance(route)
    triggers_mm = yield from sampler.survey(route)
    yield from _fit(interpreter, [(sampler.probe.z_offset_mm, trigger_mm) for trigger_mm in triggers_mm], {})


def _finish_by_paper(interpreter: Interpreter, test: PaperTest) -> Chunks:
    return _fit(interpreter, [(0.0, position_mm) for position_mm in test.found_mm], {})


def _fit(interpreter: Interpreter, heights: list[KnownHeight], readings_mm: dict[str, list[float]]) -> Chunks:
    calibration = interpreter.session[Calibration]
    event = FitGeometry(heights, calibration.manual_heights, readings_mm, calibration.object_scale)
    if finding := (yield from interpreter.ask(event)):
        calibration.heights = heights
        interpreter.session[PendingConfig].changes.pop("delta_calibrate", None)
        report(interpreter, finding)


def _analyze(interpreter: Interpreter, command: Command) -> Chunks:
    """Take caliper readings of the size object; CALIBRATE=extended then fits the rods too."""
    arguments = Arguments(command, *_READINGS, "SCALE", "MANUAL_HEIGHT", "CALIBRATE")
    calibration = interpreter.session[Calibration]
    if "MANUAL_HEIGHT" in arguments:
        height_mm = arguments.number("MANUAL_HEIGHT")
        require_ready(interpreter, command)
        x_mm, y_mm, z_mm = position_mm = yield from locate(interpreter)
        calibration.manual_heights.append((height_mm, position_mm))
        interpreter.inform(
            f"Noted that X{x_mm:z.3f} Y{y_mm:z.3f} Z{z_mm:z.3f} is really at Z{height_mm:z.3f}"
        )
        return
    given = {
        name: number_list(command, arguments, name, n) for name, n in _READINGS.items() if name in arguments
    }
    readings_mm = calibration.caliper_readings_mm | given
    scale = arguments.number("SCALE", calibration.object_scale, above=0)
    fits = "CALIBRATE" in arguments and arguments.choice("CALIBRATE", ("extended",))
    if fits and readings_mm and (missing := [name for name in _READINGS if name not in readings_mm]):
        raise Refusal("calibration", f"{command.name} still needs {', '.join(missing)}")
    calibration.caliper_readings_mm = readings_mm
    calibration.object_scale = scale
    if fits:
        yield from _fit(interpreter, calibration.heights, readings_mm)


def _apply_offset(interpreter: Interpreter, command: Command) -> None:
    """Take the G-code Z offset into the three switch heights."""
    offset_mm = float(interpreter.state["offset_mm"][2])
    if math.isclose(offset_mm, 0, abs_tol=1e-9):
        interpreter.inform("Nothing to do: the Z offset is 0")
        return
    if "delta_calibrate" in interpreter.session[PendingConfig].changes:
        raise Refusal("calibration", "the offset suits the old geometry, and a new one waits for SAVE_CONFIG")
    heights = {
        t.stepper.name: f"{t.position_endstop_mm - offset_mm:z.6f}" for t in interpreter.machine.towers
    }
    text = "\n".join(f"{name}: position_endstop: {height}" for name, height in heights.items())
    report(
        interpreter, Finding(text, {name: {"position_endstop": height} for name, height in heights.items()})
    )


def _calibrate_phase(interpreter: Interpreter, command: Command) -> Chunks:
    """Report the motor phases at which the switches have tripped; STEPPER keeps that tower's."""
    arguments = Arguments(command, "STEPPER")
    towers = [tower.stepper.name for tower in interpreter.machine.towers]
    stepper = arguments.choice("STEPPER", towers) if "STEPPER" in arguments else None
    report(interpreter, (yield from interpreter.ask(ReportPhases(stepper))))
