"""Applying a report's fixes, until the job passes or none is left."""

import codecs
import math
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gcode_host.dryrun.baking import bake_placement
from gcode_host.dryrun.check import report_on
from gcode_host.dryrun.job import Job
from gcode_host.dryrun.report import Edit, Finding, Report
from gcode_host.dryrun.run import Run
from gcode_host.dryrun.wording import placement_options, printable
from gcode_host.errors import HostError
from gcode_host.gcode.source import JobSource
from gcode_host.replacing import refuse_inputs, replacing
from kinematics.frames import Pose

_MOST_ROUNDS = 30
_SAME_PLACE_MM = 0.01  # on average, over the beads


class Fixed(NamedTuple):
    """`source` needs no placement, and is None if a fault remains. The report says what changed."""

    source: JobSource | None
    report: Report


def write_fixed(job: Job, path: Path, may_replace_job: bool = False) -> Report:
    """Writes nothing if a fault remains."""
    inputs = [None if may_replace_job else job.source.path, *map(Path, job.machine.files)]
    refuse_inputs(path, inputs)
    source, report = fix_job(job)
    if source is None:
        return _noted(report, f"Nothing is written to {path}, since not every fault can be fixed in the job.")
    if source is job.source and may_replace_job:
        return report
    with replacing(path) as file:
        file.writelines(source.saved_pieces())
    return _noted(report, f"Written to {path}.")


def _noted(report: Report, *notes: str) -> Report:
    return replace(report, notes=(*report.notes, *notes))


def fix_job(job: Job) -> Fixed:
    """One fix may uncover another fault, so the job is checked again after each round of them."""
    job = job._replace(is_for_any_host=True)
    first = report = report_on(job)
    changes: dict[str, None] = {}
    fixed = job
    shifts: list[dict[int, Edit]] = []
    for _ in range(_MOST_ROUNDS):
        faults = [fault for fault in report.faults if is_applicable(fault)]
        if not faults:
            break
        edits = {edit.line: edit for fault in faults for edit in fault.edits}
        changes |= {_describe(fault, shifts): None for fault in faults if fault.edits}
        shifts.append(edits)
        fixed = fixed._replace(source=_rewritten(fixed.source, _edited(_lines(fixed.source), edits)))
        for placement in filter(None, (fault.placement for fault in faults)):
            fixed = fixed._replace(placement=Pose(*placement.shift_mm, placement.rotate_deg))
        report = report_on(fixed)
    if not report.ok:
        if not all(map(is_applicable, first.faults)):
            return Fixed(None, first)
        return Fixed(
            None, _noted(report, "This is what the fixes leave, and its lines count those they add.")
        )
    if options := placement_options(report.placement):
        changes[f"the coordinates are moved as by {options}"] = None
    if not changes:
        return Fixed(job.source, report)
    source = _rewritten(job.source, _commented(_lines(_baked(fixed)), changes))
    source.path = job.source.path
    final = job._replace(source=source, placement=Pose())
    if options and not _lays_same_beads(fixed, final):
        raise HostError(f"{job.source.name} passes with {options}, but that cannot be written into its lines")
    report = report_on(final)
    return Fixed(source if report.ok else None, replace(report, changes=tuple(changes)))


def is_applicable(fault: Finding) -> bool:
    """A config's macro is the owner's to change."""
    return bool(fault.fix) and not any(edit.macro for edit in fault.edits)


def _describe(fault: Finding, earlier: list[dict[int, Edit]]) -> str:
    """By the line's number in the job as it was given."""
    line = fault.edits[0].line
    for edits in reversed(earlier):
        for number, edit in sorted(edits.items()):
            line = max(line - edit.text.count("\n"), number) if line > number else line
    advice = (fault.fix or "").split("; and ")[-1].partition(":")[0].partition(" on line")[0].rstrip(",")
    return printable(f"line {line}, {fault.kind}: {advice}")


def _lines(source: JobSource) -> Iterator[bytes]:
    """With their own ends. A byte order mark is left for `_rewritten` to put back."""
    rest = b""
    for number, piece in enumerate(source.saved_pieces()):
        text = piece if number else piece.removeprefix(codecs.BOM_UTF8)
        *whole, rest = (rest + text).splitlines(keepends=True) or [b""]
        yield from whole
    yield from [rest] if rest else []


def _rewritten(original: JobSource, lines: Iterable[bytes]) -> JobSource:
    has_mark = next(original.saved_pieces(), b"").startswith(codecs.BOM_UTF8)
    return JobSource.from_pieces(chain([codecs.BOM_UTF8] if has_mark else [], lines), original.name)


def _end_of(line: bytes) -> bytes:
    return line[len(line.rstrip(b"\r\n")) :]


def _edited(lines: Iterable[bytes], edits: dict[int, Edit]) -> Iterator[bytes]:
    previous = b"\n"
    for number, line in enumerate(lines, 1):
        if number in edits:
            text = edits[number].text.encode().replace(b"\n", _end_of(line) or _end_of(previous))
            _, semicolon, comment = line.partition(b";")
            yield text + (b" ;" + comment if semicolon else _end_of(line))
        else:
            yield line
        previous = line


def _commented(lines: Iterator[bytes], changes: Iterable[str]) -> Iterator[bytes]:
    """A slicer's first comment stays first, since other programs know a job by it."""
    first = next(lines, b"")
    notes = [b"; Fixed by gcode-host: " + change.encode() + (_end_of(first) or b"\n") for change in changes]
    return chain([first, *notes] if first.startswith(b";") and _end_of(first) else [*notes, first], lines)


def _baked(job: Job) -> JobSource:
    if job.placement == Pose():
        return job.source
    return _rewritten(job.source, bake_placement(job, _lines(job.source)))


def _lays_same_beads(placed: Job, baked: Job) -> bool:
    """An arc in another plane, or a macro that takes the place of G1, may not survive a turn."""
    tallies = [Run(job).complete(job.source.blocks()).tally for job in (placed, baked)]
    digests_mm = [each["laid"]["part"]["digest_mm"] + each["laid"]["purge"]["digest_mm"] for each in tallies]
    return math.isclose(*digests_mm, abs_tol=_SAME_PLACE_MM * (1 + tallies[0]["printing_moves"]))
