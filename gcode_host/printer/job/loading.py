"""Checks a job, and finds where it is to start. This reads the whole job, and needs no printer."""

from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gcode_host import dryrun
from gcode_host.dryrun.check import check_job
from gcode_host.dryrun.fixing import Fixed, fix_job
from gcode_host.dryrun.report import Report
from gcode_host.dryrun.settings import ALLOWABLE
from gcode_host.errors import InputError
from gcode_host.extras import new_interpreter
from gcode_host.extras.save_variables import SavedVariables
from gcode_host.gcode.snapshot import Snapshot, snapshot
from gcode_host.gcode.source import JobSource
from gcode_host.motion.planner import Plan
from gcode_host.printer.job import journal_v1
from gcode_host.printer.job.checkpoint import Checkpoint
from gcode_host.printer.job.fast_forward import FastForward
from gcode_host.printer.job.job import Job
from gcode_host.printer.job.margins import Margins
from gcode_host.printer.job.object_boxes import ObjectBoxes
from gcode_host.printer.job.record import Header, Record, for_this_host
from kinematics.frames import Pose
from machines.loader import fingerprint
from machines.model import Machine

Journalled = Record | journal_v1.Record

_FLAT_BED = "The job probes the bed, which cannot be done under a part: it is taken to be flat."


class Loaded(NamedTuple):
    report: Report
    job: Job | None = None  # None if it has faults
    record: Record | None = None  # where to start, if not at the beginning
    is_journals: bool = False  # it carries on with the part that the journal tells of


class Wish(NamedTuple):
    """How the owner wants a job printed."""

    placement: Pose | None = None
    ignore: tuple[str, ...] = ()
    resumes: bool = False
    layer: int | None = None
    allow: tuple[str, ...] = ()
    fixes: bool = False


def load_job(
    source: JobSource,
    machine: Machine,
    wish: Wish,
    journalled: Journalled | None,
    start: Snapshot | None = None,
) -> Loaded:
    """`start` is a live printer's state. A job that is carried on is checked from the state it began in."""
    header = journalled.header if journalled and (wish.resumes or wish.layer) else None
    job = Job(source, 0.0, 0, wish.placement or Pose(), wish.ignore)
    changes: tuple[str, ...] = ()
    if (
        header
        and header.job_sha256 != job.sha256
        and (refixed := _fixed_as_before(source, machine, wish, header))
    ):
        source, job, wish = *refixed, wish._replace(placement=None)
    elif wish.fixes and not (header and header.job_sha256 == job.sha256):
        fixed, report = _fix(source, machine, wish, start)
        if fixed is None:
            return Loaded(report)
        source = fixed
        changes = report.changes
        wish = wish._replace(placement=None)
        job = Job(source, 0.0, 0, Pose(), wish.ignore)
    if header and wish.resumes:
        _require_same(header, job, machine)
    elif header and header.job_sha256 != job.sha256:
        header = None
    is_same_machine = header is not None and header.machine_fingerprint == fingerprint(machine)
    if header:
        _take_options(header, job, wish)
    if header:
        start = _start_of(header, machine, start)
    # What was allowed when the part was begun need not be said again.
    report = replace(
        _check(source, machine, job, start, ALLOWABLE if header else wish.allow), changes=changes
    )
    if not report.ok:
        return Loaded(report)
    if not (wish.resumes or wish.layer):
        return Loaded(report, job)
    if header and journalled and wish.layer and wish.layer < journalled.progress.layer:
        raise InputError(
            f"The part on the bed has reached layer {journalled.progress.layer}, so starting at layer "
            f"{wish.layer} would drive the nozzle into it."
        )
    if isinstance(journalled, journal_v1.Record) and is_same_machine:
        progress = FastForward(job, machine, None).to_old_journal(journalled)
        journalled = Record(Header.of(job, machine, None), progress)
    lender = journalled if is_same_machine and isinstance(journalled, Record) else None
    if wish.layer is None:
        return Loaded(report, job, lender, is_journals=True)
    reading = FastForward(job, machine, start)
    if lender:
        reading.to_layer(lender.progress.layer)
        reading.borrow(lender.progress.checkpoint)
    record = Record(Header.of(job, machine, start), reading.to_layer(wish.layer))
    if reading.has_probed:
        report = replace(report, notes=(*report.notes, _FLAT_BED))
    return Loaded(report, job, record, is_journals=header is not None)


def part_on_bed(journalled: Journalled) -> str:
    """Why another print must be asked about."""
    name = " ".join(Path(journalled.header.job).name.split())
    return (
        f"{name} was interrupted on layer {journalled.progress.layer}, and its part may still be on the bed."
    )


def _start_of(
    header: Header | journal_v1.Header, machine: Machine, present: Snapshot | None
) -> Snapshot | None:
    if not (
        isinstance(header, Header) and header.start and header.machine_fingerprint == fingerprint(machine)
    ):
        return present
    interpreter = new_interpreter(machine)
    start = for_this_host(Checkpoint(header.start), interpreter, present or snapshot(interpreter)).snapshot
    # Its start macro must take the branch that it took then, by the variables that were set by then.
    key = SavedVariables.__name__
    return start._replace(settings=start.settings | {key: header.start.settings[key]})


def _fix(source: JobSource, machine: Machine, wish: Wish, start: Snapshot | None) -> Fixed:
    job = dryrun.Job.of(source, machine, wish.placement or Pose(), wish.ignore, allow=wish.allow)
    return fix_job(job._replace(start=start))


def _fixed_as_before(
    source: JobSource, machine: Machine, wish: Wish, header: Header | journal_v1.Header
) -> tuple[JobSource, Job] | None:
    """The interrupted job may be this one with its fixes, which come out the same each time."""
    for allow in (wish.allow, ALLOWABLE):
        same_wish = wish._replace(ignore=header.ignore, allow=allow)
        if fixed := _fix(source, machine, same_wish, _start_of(header, machine, None)).source:
            job = Job(fixed, 0.0, 0, Pose(), wish.ignore)
            if job.sha256 == header.job_sha256:
                return fixed, job
    return None


def _check(
    source: JobSource, machine: Machine, job: Job, start: Snapshot | None, allow: tuple[str, ...]
) -> Report:
    margins = job.margins = Margins()
    boxes = ObjectBoxes()

    def watch(plan: Plan) -> None:
        margins.add(plan.moves, machine, plan.corrections.mesh)
        boxes.add(plan)

    report = check_job(
        source,
        machine,
        placement=job.placement,
        ignore=job.ignore,
        allow=allow,
        start=start,
        watch=watch,
    )
    job.motion_time_s = report.motion_time_s
    job.layers = report.layers
    job.outlines = boxes.outlines()
    return report


def _require_same(header: Header | journal_v1.Header, job: Job, machine: Machine) -> None:
    if header.job_sha256 != job.sha256:
        raise InputError(
            f"{job.name} is not the job that was interrupted ({header.job}), or it has been changed."
        )
    if header.machine_fingerprint != fingerprint(machine):
        raise InputError(
            f"The geometry or the motors of {machine.name} have changed since the job was interrupted, so "
            "the nozzle would not meet the part. Restore the configuration, or use --from-layer."
        )


def _take_options(header: Header | journal_v1.Header, job: Job, wish: Wish) -> None:
    """The part is where the journal says."""
    if wish.placement not in (None, header.placement) or (
        wish.ignore and set(wish.ignore) != set(header.ignore)
    ):
        raise InputError("The job was interrupted with other placement or --ignore options. Leave them out.")
    job.placement = header.placement
    job.ignore = header.ignore
