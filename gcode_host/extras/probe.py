"""The probe's own commands."""

import statistics
from functools import partial
from typing import Any

from gcode_host.extras import manual_probe
from gcode_host.extras.configfile import Finding, report
from gcode_host.extras.probing.events import CommandBlTouch, QueryProbe, QueryTilt
from gcode_host.extras.probing.sampling import PROBE_PARAMETERS, Sampler
from gcode_host.extras.probing.state import Calibration, PaperTest, Route
from gcode_host.extras.probing.steps import SLOWEST_MM_S, require_ready
from gcode_host.gcode.arguments import Arguments, missing_section
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.status import Coordinate
from gcode_host.gcode.syntax import Command
from machines.sections.probe import Probe

_BLTOUCH_COMMANDS = ("pin_down", "touch_mode", "pin_up", "self_test", "reset")
_CLEARANCE_MM = 5.0
_ACCURACY_SAMPLES = 10


def install(interpreter: Interpreter) -> None:
    manual_probe.FINISHERS["probe"] = _finish_by_paper
    interpreter.handlers |= {
        "PROBE": _probe,
        "QUERY_PROBE": _query,
        "PROBE_ACCURACY": _accuracy,
        "PROBE_CALIBRATE": _calibrate,
        "Z_OFFSET_APPLY_PROBE": _apply_offset,
        "BLTOUCH_DEBUG": _command_bltouch,
    }
    if probe := interpreter.machine.probe:
        interpreter.status.objects |= dict.fromkeys(
            ("probe", probe.section), partial(_status, interpreter, probe)
        )


def _fitted(interpreter: Interpreter, command: Command) -> Probe:
    if interpreter.machine.probe is None:
        raise missing_section(command, "probe")
    return interpreter.machine.probe


def _probe(interpreter: Interpreter, command: Command) -> Chunks:
    """Lower the nozzle until the probe triggers."""
    sampler = Sampler(interpreter, command, Arguments(command, *PROBE_PARAMETERS))
    require_ready(interpreter, command)
    trigger_mm = yield from sampler.measure()
    calibration = interpreter.session[Calibration]
    calibration.last_trigger_z_mm = trigger_mm[2]
    x_mm, y_mm, z_mm = calibration.last_contact_mm = sampler.contact_mm(trigger_mm)
    interpreter.inform(f"Result: at {x_mm:z.3f},{y_mm:z.3f} the bed is at z={z_mm:z.6f}")


def _query(interpreter: Interpreter, command: Command) -> Chunks:
    """Report whether the probe is triggered."""
    _fitted(interpreter, command)
    is_triggered = bool((yield from interpreter.ask(QueryProbe())))
    interpreter.session[Calibration].was_triggered = is_triggered
    interpreter.inform(f"probe: {'TRIGGERED' if is_triggered else 'open'}")


def _accuracy(interpreter: Interpreter, command: Command) -> Chunks:
    """Probe here ten times, or SAMPLES times, and report the scatter."""
    sampler = Sampler(interpreter, command, Arguments(command, *PROBE_PARAMETERS), _ACCURACY_SAMPLES)
    require_ready(interpreter, command)
    heights_mm = [sampler.contact_mm(sample_mm)[2] for sample_mm in (yield from sampler.repeat())]
    figures_mm = {
        "maximum": max(heights_mm),
        "minimum": min(heights_mm),
        "range": max(heights_mm) - min(heights_mm),
        "average": statistics.fmean(heights_mm),
        "median": statistics.median(heights_mm),
        "standard deviation": statistics.pstdev(heights_mm),
    }
    listed = ", ".join(f"{name} {value_mm:z.6f}" for name, value_mm in figures_mm.items())
    interpreter.inform(f"probe accuracy results: {listed}")


def _calibrate(interpreter: Interpreter, command: Command) -> Chunks:
    """Find z_offset: probe here, then do the paper test on the same spot."""
    arguments = Arguments(command, "SPEED", *PROBE_PARAMETERS)
    sampler = Sampler(interpreter, command, arguments)
    sampler.is_corrected = False  # A new z_offset drops the correction.
    speed_mm_s = arguments.number("SPEED", 5.0, at_least=SLOWEST_MM_S)
    require_ready(interpreter, command)
    manual_probe.require_owner(interpreter, command)
    trigger_mm = yield from sampler.measure()
    route = Route([sampler.contact_mm(trigger_mm)[:2]], trigger_mm[2] + _CLEARANCE_MM, speed_mm_s)
    yield from manual_probe.begin(
        interpreter, PaperTest("probe", route, speed_mm_s, trigger_z_mm=trigger_mm[2])
    )


def _finish_by_paper(interpreter: Interpreter, test: PaperTest) -> None:
    _propose_offset(interpreter, test.trigger_z_mm - test.found_mm[0][2])


def _apply_offset(interpreter: Interpreter, command: Command) -> Chunks:
    """Take the G-code Z offset into the probe's z_offset."""
    probe = _fitted(interpreter, command)
    if offset_mm := float(interpreter.state["offset_mm"][2]):
        if tilt_mm := (yield from interpreter.ask(QueryTilt())) or 0.0:
            interpreter.inform(
                f"A new z_offset drops the correction for tilt, so its {tilt_mm:+.3f} mm is included."
            )
        _propose_offset(interpreter, probe.z_offset_mm + tilt_mm - offset_mm)
    else:
        interpreter.inform("Nothing to do: the Z offset is 0")


def _propose_offset(interpreter: Interpreter, z_offset_mm: float) -> None:
    assert interpreter.machine.probe is not None
    section = interpreter.machine.probe.section
    text = f"{z_offset_mm:z.3f}"
    report(interpreter, Finding(f"{section}: z_offset: {text}", {section: {"z_offset": text}}))


def _command_bltouch(interpreter: Interpreter, command: Command) -> Chunks:
    """Give the BLTouch a COMMAND: pin_down, touch_mode, pin_up, self_test or reset."""
    if _fitted(interpreter, command).bltouch is None:
        raise missing_section(command, "bltouch")
    return interpreter.barrier(
        CommandBlTouch(Arguments(command, "COMMAND").choice("COMMAND", _BLTOUCH_COMMANDS))
    )


def _status(interpreter: Interpreter, probe: Probe) -> dict[str, Any]:
    calibration = interpreter.session[Calibration]
    return {
        "name": probe.section,
        "last_query": calibration.was_triggered,
        "last_probe_position": Coordinate(*calibration.last_contact_mm),
        "last_z_result": calibration.last_trigger_z_mm,
    }
