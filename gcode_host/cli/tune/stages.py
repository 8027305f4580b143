"""The stages of `tune`. Each drives the printer, and leaves its result in the workshop."""

import math
from collections.abc import Callable
from typing import NamedTuple

from gcode_host.cli.measuring import with_room_below
from gcode_host.cli.tune.workshop import Session, Workshop
from gcode_host.errors import HostError
from gcode_host.extras.configfile import PendingConfig
from gcode_host.extras.probing.patterns import geometry_points, geometry_settings
from gcode_host.extras.probing.state import Calibration, Position
from gcode_host.extras.resonance_tester import Sweep, Swept, chips_for, sweep
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.syntax import Command
from gcode_host.printer.calibration.geometry import Geometry, fit_geometry
from gcode_host.tuning import speed
from gcode_host.tuning.resonances import Measurement, analyse, shaper_changes
from gcode_host.tuning.results import Changes, ResonanceResult, Trial
from gcode_host.tuning.summaries import tilt_result
from gcode_host.tuning.survey import survey_stations
from gcode_host.tuning.tilt import fit_tilt
from machines import Machine

_TARGETS_C = {"extruder": 210.0, "heater_bed": 60.0}
_BELOW_MAX_TEMP_C = 15.0
_IN_LINE_MM = 1.0
_PAPER_START_MM = 1.0  # above where the bed is expected
_TRAVEL_MM_S = 50.0
_FIT_PROBE = "Clear the bed, and fit the probe if it comes off."


class Stage(NamedTuple):
    title: str
    run: Callable[[Workshop], None]
    why_not: Callable[[Machine], str | None]


def _tunable_heaters(machine: Machine) -> list[str]:
    """A heater that is only switched on and off may have a relay, which PID would wear out."""
    settings = machine.settings
    return [name for name in _TARGETS_C if name in machine.heaters and settings[name].get("control") == "pid"]


def _tune_heaters(workshop: Workshop) -> None:
    with workshop.connected() as session:
        session.confirm("The heaters will be heated. Take off a probe that sits on the nozzle.")
        for name in reversed(_tunable_heaters(workshop.machine)):  # The hotend is then hot for least time.
            target_c = min(_TARGETS_C[name], workshop.machine.heaters[name].max_temp_c - _BELOW_MAX_TEMP_C)
            session.run_from_home(f"PID_CALIBRATE HEATER={name} TARGET={target_c:g}")


def _measure(workshop: Workshop, machine: Machine, line: str) -> Changes:
    with workshop.connected(with_room_below(machine, is_by_hand=False)) as session:
        session.confirm(_FIT_PROBE if machine.probe else "Clear the bed, and have a sheet of paper ready.")
        session.run_from_home(line)
        if machine.probe is None:
            session.do_paper_test()
        return session.printer.interpreter.session[PendingConfig].changes


def _tune_geometry(workshop: Workshop) -> None:
    """A second fit, too, is set against the values in the file."""
    workshop.adopt_geometry(_measure(workshop, workshop.configured, "DELTA_CALIBRATE"))


def _tune_mesh(workshop: Workshop) -> None:
    _measure(workshop, workshop.machine, "BED_MESH_CALIBRATE")


def _tilt_points(machine: Machine) -> list[tuple[float, float]]:
    """As wide as the bed is ever probed, so long as both the nozzle and the probe can get there."""
    assert machine.probe is not None
    mesh_mm = machine.bed_mesh.radius_mm if machine.bed_mesh else None
    reach_mm = math.hypot(machine.probe.x_offset_mm, machine.probe.y_offset_mm)
    radius_mm = mesh_mm or geometry_settings(machine).radius_mm - reach_mm
    return geometry_points(
        min(radius_mm, 0.98 * machine.motion.print_radius_mm - reach_mm) / 0.9, by_hand=True
    )


def _tune_tilt(workshop: Workshop) -> None:
    machine, probe = with_room_below(workshop.machine, is_by_hand=True), workshop.machine.probe
    assert probe is not None
    points_mm = _tilt_points(machine)
    with workshop.connected(machine) as session:
        session.printer.calibrator.tilt = None
        session.confirm(
            f"The probe and then the paper test will measure {len(points_mm)} points. {_FIT_PROBE}"
        )
        triggers_mm = _probe_each(
            session, [(x - probe.x_offset_mm, y - probe.y_offset_mm) for x, y in points_mm]
        )
        session.run("G28")
        session.confirm("Take the probe off if it hangs below the nozzle, and wipe the nozzle.")
        papers_mm = _paper_each(session, points_mm, [z_mm for _, _, z_mm in triggers_mm])
        # The nozzle is elsewhere when the probe touches a point, so a wrong geometry would pass for tilt.
        believed = Geometry.of(machine)
        true = fit_geometry(believed, [(0.0, believed.stable(each)) for each in papers_mm]).geometry
        trigger_z_mm, paper_z_mm = (
            true.positions_mm([believed.stable(each) for each in found])[:, 2]
            for found in (triggers_mm, papers_mm)
        )
        errors_mm = (trigger_z_mm - probe.z_offset_mm - paper_z_mm).tolist()
        workshop.tilt = fit_tilt(
            probe, [(*point, mm) for point, mm in zip(points_mm, errors_mm, strict=True)]
        )
        session.printer.calibrator.log.keep("probe-tilt", tilt_result(workshop.tilt))


def _travel_to(machine: Machine, point_mm: tuple[float, float]) -> str:
    settings = geometry_settings(machine)
    feed = f"F{settings.speed_mm_s * 60:g}"
    return f"G1 Z{settings.horizontal_move_z_mm:g} {feed}\nG1 X{point_mm[0]:.3f} Y{point_mm[1]:.3f} {feed}"


def _probe_each(session: Session, nozzle_points_mm: list[tuple[float, float]]) -> list[Position]:
    printer, triggers_mm = session.printer, list[Position]()
    assert printer.machine.probe is not None
    if geometry_settings(printer.machine).horizontal_move_z_mm <= printer.machine.probe.z_offset_mm:
        raise HostError("horizontal_move_z in [delta_calibrate] must be above the probe's z_offset.")
    for index, point_mm in enumerate(nozzle_points_mm):
        printer.calibrator.log.note_progress("Probing", index / len(nozzle_points_mm))
        run = session.run if index else session.run_from_home
        run(f"{_travel_to(printer.machine, point_mm)}\nPROBE SAMPLES={max(printer.machine.probe.samples, 3)}")
        triggers_mm.append((*point_mm, printer.interpreter.session[Calibration].last_trigger_z_mm))
    return triggers_mm


def _paper_each(
    session: Session, points_mm: list[tuple[float, float]], triggers_z_mm: list[float]
) -> list[Position]:
    """After the first point, the probe's heights tell about where the bed is, which saves the owner steps."""
    printer, papers_mm = session.printer, list[Position]()
    for index, point_mm in enumerate(points_mm):
        printer.calibrator.log.note_progress(
            f"Paper test {index + 1} of {len(points_mm)}", index / len(points_mm)
        )
        session.run(_travel_to(printer.machine, point_mm))
        if papers_mm:
            expected_mm = papers_mm[0][2] + triggers_z_mm[index] - triggers_z_mm[0]
            session.run(f"G1 Z{expected_mm + _PAPER_START_MM:.3f} F600")
        session.run("MANUAL_PROBE")
        session.do_paper_test()
        papers_mm.append(printer.interpreter.toolhead.physical_mm)
    return papers_mm


def _tune_resonances(workshop: Workshop) -> None:
    machine, tester = workshop.machine, workshop.machine.resonance_tester
    stations, swept = survey_stations(machine), list[list[Swept]]()

    def sweep_next(interpreter: Interpreter, command: Command) -> Chunks:
        shake = stations[len(swept)].shake
        sections = chips_for(tester, shake.direction) if tester else list(machine.accelerometers)[:1]
        event = Sweep(shake, sections, follows_drive=True)
        swept.append(
            (yield from sweep(interpreter, event, tester.move_speed_mm_s if tester else _TRAVEL_MM_S))
        )

    with workshop.connected() as session:
        printer = session.printer
        height_mm = stations[0].shake.point_mm[2]
        minutes = math.ceil(sum(station.shake.duration_s + 5 for station in stations) / 60)
        session.confirm(
            f"The effector will shake for {minutes} minutes, {height_mm:g} mm above the bed. "
            "Clear the bed, take off a probe that hangs below the nozzle, and fit the accelerometer."
        )
        printer.interpreter.handlers["SWEEP_NEXT"] = sweep_next
        for index, station in enumerate(stations):
            printer.calibrator.log.note_progress(
                f"Shaking {station.place}, {station.direction}", index / len(stations)
            )
            (session.run if index else session.run_from_home)("SWEEP_NEXT")
        measurements = [
            Measurement(
                station.place, station.direction, each.spectrum.response(), each.lost_samples, station.tower
            )
            for station, chips in zip(stations, swept, strict=True)
            for each in chips
        ]
        max_smoothing_mm = (tester and tester.max_smoothing_mm) or math.inf
        log = printer.calibrator.log
        result = log.in_background(
            lambda: analyse(measurements, machine.motion.square_corner_velocity_mm_s, max_smoothing_mm)
        )
        log.keep("resonances", result)
    workshop.add_changes(shaper_changes(machine, result.shaper))


def _tune_speed(workshop: Workshop) -> None:
    machine, trials = workshop.machine, list[Trial]()
    rungs, (start_mm, *path_mm) = speed.ladder(machine), speed.pattern_mm(machine).tolist()
    with workshop.connected(speed.unleashed(machine), relayed=()) as session:
        printer = session.printer
        session.confirm(
            "The effector will move faster and faster, until a motor slips with a bang. "
            "Clear the bed, and take off the accelerometer and a loose probe."
        )
        session.run_from_home("")
        for index, (speed_mm_s, accel_mm_s2) in enumerate(rungs):
            tried = speed.reached(
                printer.machine, printer.player.timeline.limits.board, speed_mm_s, accel_mm_s2
            )
            printer.calibrator.log.note_progress(
                f"{tried[0]:,.0f} mm/s, {tried[1]:,.0f} mm/s²", index / len(rungs)
            )
            stalls = printer.player.stalls
            lines = [
                "SET_VELOCITY_LIMIT VELOCITY={} ACCEL={} MINIMUM_CRUISE_RATIO=0".format(*rungs[0]),
                f"G1 X0 Y0 Z{start_mm[2]} F{_TRAVEL_MM_S * 60:g}",
                f"SET_VELOCITY_LIMIT VELOCITY={speed_mm_s} ACCEL={accel_mm_s2}",
                *(f"G1 X{x_mm} Y{y_mm} F{speed_mm_s * 60:.0f}" for x_mm, y_mm, _ in path_mm),
                "SET_VELOCITY_LIMIT VELOCITY={} ACCEL={}".format(*rungs[0]),
                "G28",
            ]
            session.run("\n".join(lines))
            lost = printer.hardware.parts.homing.lost_full_steps
            if trials and not lost and printer.player.stalls > stalls:
                break  # The host or the line slowed the pattern, so it proved nothing.
            trials.append(Trial(*tried, lost))
            if lost:
                break
        resonances = workshop.results.get("resonances")
        result = speed.conclude(
            machine, trials, resonances.max_accel if isinstance(resonances, ResonanceResult) else math.inf
        )
        printer.calibrator.log.keep("speed", result)
    workshop.add_changes(speed.changes(machine, result))


def _why_no_tilt(machine: Machine) -> str | None:
    if machine.probe is None:
        return "there is no probe"
    if math.hypot(machine.probe.x_offset_mm, machine.probe.y_offset_mm) < _IN_LINE_MM:
        return "the probe is in line with the nozzle, so tilt does not mislead it"
    return None


def _why_no_resonances(machine: Machine) -> str | None:
    return None if machine.accelerometers else "there is no [adxl345], [lis2dw] or [mpu9250] that can be used"


STAGES = {
    "heaters": Stage(
        "Heaters",
        _tune_heaters,
        lambda machine: None if _tunable_heaters(machine) else "none has control: pid",
    ),
    "geometry": Stage("Geometry", _tune_geometry, lambda machine: None),
    "probe-tilt": Stage("Probe tilt", _tune_tilt, _why_no_tilt),
    "mesh": Stage(
        "Bed mesh", _tune_mesh, lambda machine: None if machine.bed_mesh else "there is no [bed_mesh]"
    ),
    "resonances": Stage("Resonances", _tune_resonances, _why_no_resonances),
    "speed": Stage("Speed", _tune_speed, lambda machine: None),
}
