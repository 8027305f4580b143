"""Starting a job that a front end names: find it, check it, and show why if it is refused."""

import gc
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from msgspec.structs import replace

from gcode_host.dryrun.brief import format_brief
from gcode_host.dryrun.fixing import is_applicable
from gcode_host.dryrun.report import Finding
from gcode_host.errors import HostError, InputError
from gcode_host.extras.virtual_sdcard import ResetJob, StartJob
from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.snapshot import Snapshot
from gcode_host.gcode.source import JobSource
from gcode_host.gcode.syntax import Command
from gcode_host.motion.moves import Access, Barrier
from gcode_host.printer.job.job import Job
from gcode_host.printer.job.loading import Journalled, Loaded, Wish, load_job, part_on_bed
from gcode_host.printer.printer import Printer
from gcode_host.waiting import Steps, Wait, until
from machines import ConfigError

_SHOWN_FINDINGS = 10


class RecoverJob(StartJob, frozen=True):
    """An empty `filename` means the journal's."""

    layer: int | None = None


class ForgetJob(Barrier, frozen=True):
    """The owner has cleared the bed."""

    allowed_until = Access.NO_JOB

    starts_waiting_job: bool


class PrintFixed(Barrier, frozen=True):
    """Start the job that was last refused, with its fixes."""

    allowed_until = Access.NO_JOB


def find_job(folder: Path | None, filename: str) -> Path:
    """Neither `..` nor a link leads out of the folder."""
    if folder is None:
        raise InputError("There is no jobs folder: add [virtual_sdcard] with a path, or start with --jobs.")
    with suppress(OSError, ValueError, RuntimeError):
        path = (folder / filename.lstrip("/")).resolve()
        if path.is_relative_to(folder.resolve()) and path.is_file():
            return path
    raise InputError(f"There is no file {filename[:200]} in {folder}.")


def open_job(folder: Path | None, filename: str) -> JobSource:
    source = JobSource(find_job(folder, filename))
    source.name = filename.lstrip("/")
    return source


class JobStarter:
    def __init__(
        self, printer: Printer, open_job: Callable[[str], JobSource], ignore: tuple[str, ...]
    ) -> None:
        self.refusal: dict[str, Any] = {}
        """What `print_stats` shows while the last job named was one that did not start."""
        self.allow: tuple[str, ...] = ()
        self.fixes = False
        """These two hold for every job."""
        self._refused: StartJob | None = None  # for faults that all have fixes
        self._printer = printer
        self._open_job = open_job
        self._ignore = ignore
        self._waiting: StartJob | None = None  # for the owner to say that the bed is clear
        performers = printer.machinery.performers
        self._forget_last_job = partial(performers[ResetJob], ResetJob())
        performers |= {StartJob: self._start, ResetJob: self._reset, ForgetJob: self._forget}
        performers[PrintFixed] = self._start_fixed
        printer.interpreter.handlers |= {
            "RECOVER_JOB": _recover,
            "FORGET_JOB": _forget,
            "PRINT_FIXED": _print_fixed,
        }

    def reminder(self) -> str:
        """For a new console: the dialog that is open, or a line if a job can be recovered."""
        if lines := self._printer.console.open_prompt:
            return "\n".join(lines)
        journalled = self._journalled()
        if journalled is None or self._printer.machinery.job_state.has_job:
            return ""
        return f"// {part_on_bed(journalled)} RECOVER_JOB loads it at that place."

    def _journalled(self) -> Journalled | None:
        with suppress(InputError):
            return self._printer.journal.read()
        return None

    def _reset(self, _: ResetJob) -> None:
        self.refusal = {}
        self._forget_last_job()

    def _forget(self, event: ForgetJob) -> Steps:
        waiting, self._waiting = self._waiting, None
        self._printer.journal.write(None)
        self._printer.console.end_prompt()
        if waiting and event.starts_waiting_job:
            yield from self._start(waiting)

    def _start_fixed(self, _: PrintFixed) -> Steps:
        self._printer.console.end_prompt()
        if self._refused is None:
            raise HostError("No job has just been refused for faults that can be fixed.")
        yield from self._start(replace(self._refused, fixes=True))

    def _start(self, event: StartJob) -> Steps:
        printer = self._printer
        if printer.machinery.job_state.has_job:
            raise HostError("A job is being printed already.")
        self._refused = None
        gc.collect()  # Earlier jobs hold large arrays and files, in too few objects to make it due.
        journalled = self._journalled()
        if journalled and not isinstance(event, RecoverJob):
            self._ask_about_bed(event, journalled)
        try:
            loaded = yield from _off_the_loop(partial(self._load, event, printer.state_for_job()))
            job = self._require_sound(event, loaded)
        except (HostError, ConfigError, OSError) as error:
            if not isinstance(event, RecoverJob):
                self._forget_last_job()
                self.refusal = {"state": "error", "filename": event.filename, "message": str(error)}
            raise HostError(str(error)) from error
        if journalled and not loaded.is_journals:
            self._ask_about_bed(event, journalled)
        yield from printer.starting(job, loaded.record)
        self.refusal = {}
        printer.console.end_prompt()
        if loaded.record:
            printer.console.inform(
                f"The job is paused on layer {loaded.record.progress.layer}. RESUME frees the nozzle, homes, "
                "reheats and comes down where it stopped."
            )

    def _ask_about_bed(self, event: StartJob, journalled: Journalled) -> NoReturn:
        self._waiting = event
        buttons = (
            ("Recover that job", "RECOVER_JOB", True),
            ("Forget it, and print", "FORGET_JOB PRINT=1", False),
        )
        self._printer.console.prompt("Is the bed clear?", [part_on_bed(journalled)], buttons)
        raise HostError(
            f"Not printed. {part_on_bed(journalled)} RECOVER_JOB loads it. "
            "Once the bed is clear, FORGET_JOB PRINT=1 prints this job."
        )

    def _offer_fixes(self, event: StartJob, faults: Sequence[Finding]) -> None:
        self._refused = event
        texts = {fault.fix: f"Line {fault.line}, {fault.kind}: {fault.fix}." for fault in reversed(faults)}
        shown = list(reversed(texts.values()))[:_SHOWN_FINDINGS]
        buttons = [("Print it fixed", "PRINT_FIXED", True)]
        self._printer.console.prompt("This job has faults that can be fixed", shown, buttons)

    def _require_sound(self, event: StartJob, loaded: Loaded) -> Job:
        report = loaded.report
        shown = replace(
            report, faults=report.faults[:_SHOWN_FINDINGS], warnings=report.warnings[:_SHOWN_FINDINGS]
        )
        self._printer.console.inform(format_brief(report if report.ok else shown))
        if loaded.job is None:
            first, count = report.faults[0], len(report.faults)
            more = f" The console lists more faults, {count} in all." if count > 1 else ""
            if not (event.fixes or self.fixes or isinstance(event, RecoverJob)) and all(
                map(is_applicable, report.faults)
            ):
                self._offer_fixes(event, report.faults)
                more += " PRINT_FIXED prints it with the fixes."
            raise HostError(f"Not printed. Line {first.line}: {first.kind}: {first.message}.{more}")
        return loaded.job

    def _load(self, event: StartJob, start: Snapshot) -> Loaded:
        layer = event.layer if isinstance(event, RecoverJob) else None
        resumes = isinstance(event, RecoverJob) and not layer
        journalled = self._printer.journal.read() if resumes else self._journalled()
        if resumes and journalled is None:
            raise InputError("No interrupted job is on record. Give FILENAME and LAYER to start on a layer.")
        filename = event.filename or (journalled.header.job if journalled else "")
        source = self._open_job(filename)
        source.snapshot()
        wish = Wish(None, self._ignore, resumes, layer, (*self.allow, event.allow), self.fixes or event.fixes)
        return load_job(source, self._printer.machine, wish, journalled, start)


def _off_the_loop(work: Callable[[], Loaded]) -> Generator[Wait, None, Loaded]:
    """The heaters and the socket are served meanwhile."""
    thread = ThreadPoolExecutor(1)
    future = thread.submit(work)
    thread.shutdown(wait=False)
    yield from until(future.done)
    return future.result()


def _forget(interpreter: Interpreter, command: Command) -> Chunks:
    """Forget the interrupted job, once the bed is clear. PRINT=1 then starts the job that was held back."""
    return interpreter.barrier(ForgetJob(bool(Arguments(command, "PRINT").number("PRINT", 0.0))))


def _print_fixed(interpreter: Interpreter, command: Command) -> Chunks:
    """Print the job that was just refused, with the fixes that its check found."""
    return interpreter.barrier(PrintFixed())


def _recover(interpreter: Interpreter, command: Command) -> Chunks:
    """Load the interrupted job, paused where it stopped; or FILENAME, paused at LAYER."""
    arguments = Arguments(command, "FILENAME", "LAYER")
    if "LAYER" in arguments:
        return interpreter.barrier(
            RecoverJob(arguments.text("FILENAME"), layer=int(arguments.number("LAYER", at_least=1)))
        )
    return interpreter.barrier(RecoverJob(arguments.text("FILENAME", "")))
