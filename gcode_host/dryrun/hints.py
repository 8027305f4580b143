"""What an owner can do about a finding. Unlike a fix, a hint has not been tried."""

import math
import re

from gcode_host.dryrun.causes import Cause
from gcode_host.dryrun.report import Finding
from gcode_host.dryrun.run import Run
from gcode_host.motion.moves import ABSOLUTE_E, RELATIVE, UNDER_BED, Z
from gcode_host.motion.rules import TOO_LONG
from machines.sections.extruder import Extruder

_LONGEST_LOAD_MM, _WIDEST_PURGE_MM2 = 1000.0, 5.0
_AT_HOME_MM = 1.0

_BY_KIND = {
    "not-homed": "Put G28 before this line. The position is unknown at the start, and after M84 or M18.",
    "cold-extrusion": "Heat the hotend and wait for it first, with M109.",
    "temperature": "Lower the temperature in the slicer's filament settings.",
    "left-out": "The config runs this at start-up or by a timer, and it fails. The job goes on without it.",
    "heater-left-on": "End the job with M104 S0 and M140 S0. `print` turns heaters off; others may not.",
    "released-hot": "Home with G28 before M84, or leave M84 out. `print` holds the towers until it is cool.",
    "carriage-speed": "Carriages outrun the nozzle near the rim. Slow down, or keep to the centre.",
    "step-rate": "Lower the speed, or use fewer microsteps.",
    "serial-line": "There are more short segments than the line can carry. Slice at a coarser resolution.",
}


_MESH = "BED_MESH_CALIBRATE probes the bed, and BED_MESH_PROFILE LOAD=default uses a saved mesh."
# What takes the place of other firmwares' commands.
_INSTEAD = {
    **dict.fromkeys(("G29", "G80", "M420"), _MESH),
    **dict.fromkeys(("G32", "G33"), "`gcode-host calibrate` calibrates the geometry, once and for all jobs."),
    **dict.fromkeys(("M92", "M665", "M666", "M851"), "That setting belongs in the machine's file."),
    **dict.fromkeys(("M206", "M290", "M428"), "SET_GCODE_OFFSET shifts the coordinates."),
    **dict.fromkeys(("M900", "M572"), "SET_PRESSURE_ADVANCE ADVANCE=... sets pressure advance."),
    **dict.fromkeys(
        ("M201", "M203", "M205", "M566"), "The machine's limits hold; SET_VELOCITY_LIMIT changes them."
    ),
    **dict.fromkeys(("M207", "M208"), "SET_RETRACTION sets the lengths of G10 and G11."),
    **dict.fromkeys(("M141", "M191"), "SET_HEATER_TEMPERATURE heats a chamber."),
    "M568": "In RepRapFirmware it sets a temperature. Here M104 does.",
    "M593": "SET_INPUT_SHAPER sets input shaping.",
    "M98": "Other files are not run: put their lines in the job, or in a [gcode_macro].",
}
_HEATS = re.compile(r"\s*M10[49]", re.IGNORECASE)


def hint_for(finding: Finding, earlier: list[Finding]) -> str | None:
    name = finding.message.partition(" ")[0]
    if "placeholder" in finding.message:
        return "The slicer did not know this name. Correct it in the start or end G-code, and slice again."
    if "[firmware_retraction]" in finding.message:
        return "Add that section, or turn firmware retraction off in the slicer."
    if finding.kind == "unsupported" and "is not supported" in finding.message:
        advice = f"Remove it from the G-code. If it is harmless here, pass --ignore {name}."
        return f"{_INSTEAD.get(name, '')} {advice}".lstrip()
    if finding.kind == "ignored-command":
        return _INSTEAD.get(name)
    if finding.kind == "syntax" and finding.message.startswith(("cannot read '#", "cannot read '//")):
        return "In G-code, a comment starts with a semicolon."
    if finding.kind == "syntax" and finding.text.startswith("@"):
        return (
            "A line that starts with @ is for OctoPrint or Repetier-Host: remove it. To pause, write PAUSE."
        )
    if _is_missing_macro(finding):
        return (
            f"Add [gcode_macro {name}] to the config, remove the call or, if harmless, pass --ignore {name}."
        )
    missing = next(filter(_is_missing_macro, earlier), None)
    if missing and finding.kind in ("not-homed", "cold-extrusion"):
        return f"The missing macro on line {missing.line} may be what should have homed and heated."
    refused = next((each for each in earlier if _HEATS.match(each.text)), None)
    if refused and finding.kind == "cold-extrusion":
        return f"Line {refused.line} would have heated the hotend: correct that first."
    return _BY_KIND.get(finding.kind)


def _is_missing_macro(finding: Finding) -> bool:
    return finding.kind == "unsupported" and "nor a macro" in finding.message


def _hint_for_extrusion(cause: Cause, extruder: Extruder, is_in_part: bool) -> str:
    """A limit is named only for a purge or a change of filament, and only if it would still guard."""
    mode = (
        "M82 is in force: if the job is sliced for relative E, M83 is missing. If not, G92 E0 may be."
        if cause.first["flags"] & ABSOLUTE_E
        else "E is relative here, as after M83 or G91: if the job is sliced for absolute E, M82 is missing."
    )
    excess = float(cause.worst["excess"])
    if cause.first["verdict"] == TOO_LONG:
        option, most = "max_extrude_only_distance", _LONGEST_LOAD_MM
        needed = float(math.ceil(extruder.max_extrude_only_distance_mm + excess + 1e-6))
    else:
        option, most = "max_extrude_cross_section", _WIDEST_PURGE_MM2
        needed = math.ceil((extruder.max_extrude_cross_section_mm2 + excess) * 100 + 1e-6) / 100
    if is_in_part or cause.size > len(cause.lines) or needed > most:
        return mode
    return f"{mode} If this is a purge or a change of filament, set {option}: {needed:g} in [extruder]."


def _hint_for_depth(cause: Cause, run: Run) -> str:
    under_mm = run.job.machine.motion.minimum_z_mm - cause.first["end_mm"][Z]
    if under_mm <= 0:
        return (
            f"The bed mesh dips {cause.first['excess'] - under_mm:.2f} mm here, and the nozzle with it. "
            "Calibrate the printer and the probe's offset, then probe the mesh again."
        )
    if cause.first["flags"] & UNDER_BED or cause.macro:
        return "Check the start code and the slicer's Z offset."
    return "The job's own Z is above the bed: SET_GCODE_OFFSET or G92 lowers it."


def _hint_for_mode(cause: Cause, run: Run) -> str | None:
    """For a move that is refused because of what came before it. End code lifts under G91 on purpose."""
    start_mm, end_mm = cause.first["start_mm"], cause.first["end_mm"]
    is_sideways = (start_mm[:Z] != end_mm[:Z]).any()
    precedes_printing = cause.first["printing_moves"] == 0 < run.tally["printing_moves"]
    if cause.first["flags"] & RELATIVE and (is_sideways or cause.prints or precedes_printing):
        return "G91 is in force, so this move adds to the last. If it names a position, put G90 before it."
    if is_sideways and min(start_mm[Z], end_mm[Z]) >= run.planner.limits.delta.home_mm[Z] - _AT_HOME_MM:
        return "No Z move follows G28, and just under the switches a delta has no room to move sideways."
    return None


def hint_for_move(cause: Cause, run: Run) -> str | None:
    """For a refused move, by where in the job it is."""
    tally, extruder = run.tally, run.job.machine.extruder
    if cause.kind == "excessive-extrusion" and extruder:
        is_in_part = cause.prints and cause.last["layer"] > 1
        return _hint_for_extrusion(cause, extruder, is_in_part)
    if cause.kind not in ("unreachable", "outside-print-area", "out-of-travel", "below-bed"):
        return None
    if hint := _hint_for_mode(cause, run):
        return hint
    if cause.kind == "below-bed":
        return _hint_for_depth(cause, run)
    if cause.kind == "out-of-travel":
        if cause.prints:
            return "The reachable space narrows to a dome at the top, which is lowest towards each tower."
        if cause.first["end_mm"][Z] > cause.first["start_mm"][Z]:
            return "The lift reaches into the dome under the switches. G28 rises safely from anywhere."
        return "Just under the switches, a delta has no room to move sideways."
    if cause.is_purge(tally):
        return (
            "The purge is made for another bed. `gcode-host machines FILE` gives an arc that fits this one."
        )
    if not cause.prints:
        return "A delta's bed is round, with X0 Y0 at its centre. Start or end code may assume a square one."
    if cause.last["layer"] == 1 and cause.last["printing_moves"] < tally["printing_moves"]:
        return "Only the first layer is outside: narrow the skirt or brim."
    return "In the slicer, the bed should be round, with X0 Y0 at its centre."
