"""One job from start to end: check it, print it, and let the hotend cool."""

import logging
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Literal

import msgspec
from msgspec import Struct

from gcode_host.dryrun import Report
from gcode_host.dryrun.fixing import is_applicable
from gcode_host.errors import InputError
from gcode_host.extras.delayed_gcode import SetTimer
from gcode_host.extras.timer_forecast import may_resume
from gcode_host.gcode.source import JobSource
from gcode_host.link.loop import Loop
from gcode_host.motion.timeline import Point
from gcode_host.printer.job.job import Outcome
from gcode_host.printer.job.journal import Journal
from gcode_host.printer.job.loading import Journalled, Wish, load_job, part_on_bed
from gcode_host.printer.opening import open_printer
from gcode_host.printer.printer import Printer
from gcode_host.printer.signals import handling_signals
from kinematics.frames import Pose
from machines import Machine

if TYPE_CHECKING:
    from gcode_host.sim.world import World

_log = logging.getLogger(__name__)
_LONGEST_SOAK_S = 7200.0


class Simulated(Struct, frozen=True):
    """What the simulated printer did, by the steps that it was sent."""

    final_position: Point
    filament_mm: float
    position_steps: list[int]
    step_counts: list[int]
    lost_steps: int
    violations: list[str]


class PrintResult(Struct, frozen=True):
    report: Report
    outcome: Outcome | Literal["refused"]
    message: str = ""
    line: int = 0  # the last that was executed
    duration_s: float = 0.0
    recoveries: int = 0
    stalls: int = 0  # stops under control, because the host or the line fell behind
    is_resumable: bool = False
    position_steps: list[int] | None = None  # net, since the board started: the towers, then the extruder
    simulated: Simulated | None = None

    @property
    def ok(self) -> bool:
        return self.outcome == "complete"

    def to_json(self) -> str:
        """The report's fields, and then these. `ok` says that the job was printed to its end."""
        fields = msgspec.to_builtins(self)
        return msgspec.json.encode(fields.pop("report") | fields | {"ok": self.ok}).decode()


class Attendant:
    """Whoever watches a print. This one is absent. Its methods must not block once the printer is open."""

    can_resume = False
    """Whether to wait for a resume after a reset or a fault in a line, or to fail and leave the journal."""

    def checked(self, report: Report) -> None:
        """The job has been checked, and no port is open yet."""

    def hear(self, line: str) -> None:
        """A line of the console."""

    def confirm(self, warning: str) -> bool:
        """Whether to go on in spite of a warning that ends in a question. Nothing heats, and it may block."""
        return False

    def attach(self, printer: Printer) -> None:
        """The job is about to start. Timers on `printer.loop` can watch it, pause it or cancel it."""


def print_job(
    source: JobSource,
    machine: Machine,
    *,
    port: str | None = None,
    simulate: "bool | World" = False,
    speed: float | None = None,
    placement: Pose | None = None,
    ignore: Iterable[str] = (),
    allow: Iterable[str] = (),
    fix: bool = False,
    resume: bool = False,
    from_layer: int | None = None,
    attendant: Attendant | None = None,
) -> PrintResult:
    """Print a job, and return once the hotend is cool. A fault refuses it before the port is opened.

    A simulated printer with a `speed` runs by the clock, so many times as fast, and its pauses wait.
    Raises `InputError` or `ConfigError` for unusable files, and `HostError` if the boards cannot be set up.
    """
    if port and simulate:
        raise InputError("Give either a port or --simulate, not both.")
    if resume and from_layer is not None:
        raise InputError("Give either --resume or --from-layer, not both.")
    machine.require_printable()
    attendant = attendant or Attendant()
    source.snapshot()
    journal = Journal(machine, bool(simulate), port or machine.boards[0].serial or "")
    journalled = _read_journal(journal, machine, resume)
    wish = Wish(placement, tuple(ignore), resume, from_layer, tuple(allow), fix)
    loaded = load_job(source, machine, wish, journalled)
    report, checked, record, _ = loaded
    attendant.checked(report)
    if checked is None:
        offer = (
            " --fix prints it with their fixes." if not fix and all(map(is_applicable, report.faults)) else ""
        )
        return PrintResult(report, "refused", f"The job has faults.{offer}")
    must_clear_bed = journalled is not None and not loaded.is_journals
    if journalled and must_clear_bed and not attendant.confirm(_question(journalled, from_layer)):
        return PrintResult(report, "refused", f"{part_on_bed(journalled)} --resume carries on with it.")
    world = _world(machine) if simulate is True else simulate or None
    is_attended = simulate is not True or speed is not None
    with open_printer(
        machine, port, world or False, speed=speed, is_attended=is_attended, ignore=checked.ignore
    ) as printer:
        _log.info(
            "Job %s, SHA-256 %s, %s, from %s",
            source.name,
            checked.sha256,
            checked.placement,
            record and record.progress.line,
        )
        printer.listeners.append(attendant.hear)
        if must_clear_bed:
            printer.journal.write(None)
        printer.wait_for(lambda on_done: printer.start_job(checked, record, on_done))
        may_print = record is None or _may_resume(printer, attendant, is_real=world is None)
        with handling_signals(printer) as signals:
            if may_print:
                attendant.attach(printer)
                _see_through(printer, attendant, resumes_pauses=not is_attended)
            result = _result(report, printer, world)
            _log.info("%s at line %d. %s", result.outcome, result.line, result.message)
            signals.cool_down()
            printer.close()
    return result


def _read_journal(journal: Journal, machine: Machine, is_needed: bool) -> Journalled | None:
    journal.adopt_orphan()
    try:
        record = journal.read()
    except InputError:
        if is_needed:
            raise
        return None
    if record is None and is_needed:
        raise InputError(
            f"No interrupted job is on record for {machine.name}. One that had not reached its first layer "
            "is printed again without --resume. If a part is on the bed, measure its height and use "
            "--from-layer."
        )
    return record


def _question(journalled: Journalled, layer: int | None) -> str:
    question = "Is it this job's part that is on the bed?" if layer else "Is the bed clear?"
    return f"{part_on_bed(journalled)} Another print forgets where it stopped. {question}"


def _world(machine: Machine) -> "World":
    from gcode_host.sim.world import World

    return World(machine)


def _may_resume(printer: Printer, attendant: Attendant, is_real: bool) -> bool:
    job = printer.job
    assert job is not None
    x_mm, y_mm, z_mm = printer.machinery.job_interpreter.toolhead.physical_mm
    heat = ", ".join(f"{name} to {target_c:g} °C" for name, target_c in printer.resume_targets_c().items())
    printer.console.inform(
        f"Resuming at line {job.line}, on layer {job.layer} of {job.job.layers}. The printer will free the "
        f"nozzle and home, heat {heat or 'nothing'}, and come down on "
        f"X{x_mm:z.2f} Y{y_mm:z.2f} Z{z_mm:z.2f}."
    )
    if warning := printer.warnings():
        with _running_meanwhile(printer.loop) if is_real else nullcontext():
            is_firm = attendant.confirm(f"{warning} Go on all the same?")
        if not is_firm:
            job.message = f"{warning} It was not resumed."
            return False
    if printer.hardware.fault is None or printer.hardware.fault.recoverable:
        printer.resume()
    return True


@contextmanager
def _running_meanwhile(loop: Loop) -> Iterator[None]:
    """The fans, the clocks and the kill button are served however long the owner takes."""
    is_over = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(loop.run_until, is_over.is_set)
        try:
            yield
        finally:
            is_over.set()
    running.result()


def _see_through(printer: Printer, attendant: Attendant, resumes_pauses: bool) -> None:
    job = printer.job
    assert job is not None
    while job.outcome is None and (printer.fault is None or attendant.can_resume):
        printer.step()
        if not (job.is_paused and printer.is_idle):
            continue
        if job.fault and not attendant.can_resume:
            printer.wait_for(printer.stop)
        elif resumes_pauses and not _timer_ends_pause(printer):
            printer.console.inform("Nobody attends a simulated print, so it resumes at once.")
            printer.resume()
            printer.run_until(lambda: printer.is_idle)
            if job.is_paused and not job.fault:  # The owner's macro has declined.
                printer.submit("CLEAR_PAUSE\nRESUME")


def _timer_ends_pause(printer: Printer) -> bool:
    """Waits for that, if a timer is running that may."""
    job = printer.job
    machine = printer.machine
    assert job is not None
    timers = [event for event in printer.machinery.performed.values() if isinstance(event, SetTimer)]
    if any(timer.duration_s and may_resume(machine, timer.name) for timer in timers):
        printer.run_until(lambda: not job.is_paused, _LONGEST_SOAK_S)
    return not job.is_paused


def _result(report: Report, printer: Printer, world: "World | None") -> PrintResult:
    job = printer.job
    assert job is not None
    if job.outcome is not None:
        printer.run_until(lambda: printer.is_idle)
    return PrintResult(
        report,
        job.outcome or ("failed" if printer.fault else "stopped"),
        job.message,
        job.line,
        round(job.noted_s - job.started_s, 3),
        job.recoveries,
        printer.player.stalls,
        printer.is_resumable,
        None if printer.hardware.fault else printer.player.position_steps(),
        _simulated(world) if world else None,
    )


def _simulated(world: "World") -> Simulated:
    return Simulated(
        world.nozzle_mm,
        world.filament_mm,
        world.position_steps,
        world.step_counts,
        world.lost_steps,
        world.violations(),
    )
