"""A job's report."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from gcode_host.dryrun.causes import Cause
from gcode_host.dryrun.ceilings import pause_ceilings
from gcode_host.dryrun.hints import hint_for, hint_for_move
from gcode_host.dryrun.job import Job
from gcode_host.dryrun.report import Extents, Finding, Headroom, Peak, Placement, Report, position
from gcode_host.dryrun.run import Run
from gcode_host.dryrun.tally import printed_box
from gcode_host.dryrun.wording import printable
from gcode_host.gcode.snapshot import Snapshot
from gcode_host.gcode.source import JobSource
from gcode_host.motion import rules
from gcode_host.motion.moves import E
from gcode_host.motion.planner import Plan
from gcode_host.protocol.dictionary import Dictionary
from kinematics.frames import Pose
from machines import Machine

_TEXT_CHARACTERS = 160
_SLOWINGS = {
    rules.CARRIAGE_SPEED: ("carriage-speed", "carriage {tower}'s top speed"),
    rules.CARRIAGE_ACCEL: ("carriage-speed", "carriage {tower}'s acceleration"),
    rules.STEP_RATE: ("step-rate", "the board's step rate"),
    rules.SERIAL_LINE: ("serial-line", "the serial line"),
}


def check_job(
    source: JobSource,
    machine: Machine,
    *,
    placement: Pose = Pose(),  # noqa: B008 (immutable)
    ignore: Iterable[str] = (),
    dictionaries: Mapping[str, Dictionary] | None = None,
    allow: Iterable[str] = (),
    start: Snapshot | None = None,
    watch: Callable[[Plan], None] | None = None,
) -> Report:
    """Run a job through the interpreter and planner that would print it, from a live printer's `start`."""
    return report_on(
        Job.of(source, machine, placement, ignore, dictionaries, allow)._replace(start=start), watch
    )


def report_on(job: Job, watch: Callable[[Plan], None] | None = None) -> Report:
    """`watch` sees the planned moves as they pass."""
    run = Run(job).complete(job.source.blocks(), watch)
    faults = [*_move_faults(run), *run.faults.findings(), *run.printing.faults()]
    warnings = [*run.warnings.findings(), *_slowings(run), *_printing_warnings(run)]
    texts = job.source.lines(finding.line for finding in faults + warnings)
    tally, pose = run.tally, job.placement
    return Report(
        job=job.source.name.encode(errors="replace").decode(),
        machine=job.machine.name,
        ok=not faults,
        faults=_completed(faults, texts),
        warnings=_completed(warnings, texts),
        moves=int(tally["moves"]),
        motion_time_s=run.planner.end_s,
        filament_mm=round(float(run.interpreter.state["nozzle_mm"][E]), 6) + 0.0,
        final_position=position(run.interpreter.toolhead.physical_mm),
        layers=int(tally["layers"]),
        extents=_extents(printed_box(tally)),
        travel_extents=_extents(tally["travelled"]),
        headroom=tuple(_headrooms(run)),
        placement=Placement((pose.x_mm, pose.y_mm), pose.heading_deg),
        notes=(*_notes(run), *run.printing.notes()),
        part_extents=_extents(tally["laid"]["part"]["box"] if tally["layers"] > 1 else printed_box(tally)),
        peak_flow_mm3_s=_peak(run.printing.extrusion["peak_flow"]),
        peak_speed_mm_s=_peak(run.printing.extrusion["peak_speed"]),
    )


def _completed(findings: list[Finding], texts: dict[int, str]) -> tuple[Finding, ...]:
    findings = sorted(findings, key=lambda finding: finding.line)
    findings = [
        replace(finding, text=printable(texts.get(finding.line, "").strip()[:_TEXT_CHARACTERS]))
        for finding in findings
    ]
    return tuple(
        replace(finding, hint=finding.hint or hint_for(finding, findings[:index]))
        for index, finding in enumerate(findings)
    )


def _printing_warnings(run: Run) -> list[Finding]:
    warnings = [*run.printing.warnings(_purge_last_line(run)), *pause_ceilings(run)]
    return [warning for warning in warnings if not run.printing.allows(warning.kind)]


def _purge_last_line(run: Run) -> int:
    return int(run.tally["laid"]["purge"]["last_line"])


def _move_faults(run: Run) -> Iterator[Finding]:
    if not run.causes and not run.printing.collisions():
        return
    from gcode_host.dryrun.fixes import find_remedies

    for cause, remedy in find_remedies(run):
        if isinstance(cause, Cause):
            finding = replace(_finding(run, cause), hint=hint_for_move(cause, run))
        else:
            finding = cause.finding(_purge_last_line(run))
        hint = " ".join(filter(None, (remedy.hint, finding.hint))) or None
        yield replace(finding, **remedy._replace(hint=hint)._asdict())


def _finding(run: Run, cause: Cause) -> Finding:
    fault, worst = run.planner.limits.fault(cause.first), run.planner.limits.fault(cause.worst)
    over_mm = cause.first["over_mm"]
    is_outdone = fault.kind == "out-of-travel" and over_mm > cause.first["excess"] + 0.001
    finding = Finding(
        cause.line,
        fault.kind,
        fault.message + (f"; the highest carriage, by {over_mm:.3f} mm" if is_outdone else ""),
        cause.size,
        tower=fault.tower,
        excess_mm=None if fault.excess_mm is None else round(fault.excess_mm, 6),
        layer=int(cause.first["layer"]) or None,
        time_s=round(float(cause.first["time_s"]), 3),
        position=position(cause.first["end_mm"]),
        macro=cause.macro,
    )
    if cause.size == 1:
        return finding
    finding = replace(finding, lines=cause.lines, last_line=int(cause.last["line"]))
    if worst.excess_mm is None:
        return finding
    return replace(finding, worst_line=int(cause.worst["line"]), worst_excess_mm=round(worst.excess_mm, 6))


def _slowings(run: Run) -> Iterator[Finding]:
    for reason, (kind, limit) in _SLOWINGS.items():
        slowing = run.tally["slowings"][reason]
        if count := int(slowing["count"]):
            tower = run.planner.limits.delta.names[slowing["tower"]] if slowing["tower"] >= 0 else None
            lost = f"about {slowing['lost_s']:.1f} s" if slowing["lost_s"] >= 0.1 else "under 0.1 s"
            message = (
                f"{limit.format(tower=tower)} slows this move from {slowing['asked_mm_s']:.0f} to "
                f"{slowing['limit_mm_s']:.0f} mm/s; such moves add {lost} to the job"
            )
            yield Finding(
                int(slowing["line"]),
                kind,
                message,
                count,
                tower=tower,
                layer=int(slowing["layer"]) or None,
                time_s=round(float(slowing["time_s"]), 3),
                last_line=int(slowing["last_line"]) if count > 1 else None,
            )


def _peak(peak: Any) -> Peak | None:
    return Peak(round(float(peak["value"]), 3), int(peak["line"])) if peak["value"] else None


def _extents(box: Any) -> Extents | None:
    if box["min_mm"][0] == math.inf:
        return None
    return Extents(position(box["min_mm"]), position(box["max_mm"]), round(math.sqrt(box["radius_mm2"]), 6))


def _headrooms(run: Run) -> Iterator[Headroom]:
    for name, least in zip(run.planner.limits.delta.names, run.tally["least"].tolist(), strict=True):
        headroom_mm, line, time_s = least
        if math.isfinite(headroom_mm):
            yield Headroom(name, round(headroom_mm, 6) + 0.0, line, round(time_s, 3))


def _notes(run: Run) -> Iterator[str]:
    job, board = run.job, run.job.board
    if job.is_board_assumed:
        line = f" and {board.line_bytes_s:,.0f} bytes/s" if math.isfinite(board.line_bytes_s) else ""
        yield (
            f"The board is assumed to manage {board.steps_s:,.0f} steps/s{line}, like the {board.chip}. "
            "--dictionary gives the real one."
        )
    for remark in job.machine.unsupported:
        if (remark.section, remark.option) == ("mcu", None):
            yield "The machine's file has no [mcu], so it serves `check` and `preview`, but not `print`."
        else:
            yield f"Left out of this check, and `print` refuses it: {remark}"
    if not run.tally["moves"]:
        yield "The job makes no move."
