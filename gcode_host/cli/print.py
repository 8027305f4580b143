"""`gcode-host print`"""

import os
import signal
import sys
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import click

from gcode_host.cli import dialog, options
from gcode_host.cli.board_options import board_options, require_one_board, speed_option
from gcode_host.cli.progress import Progress
from gcode_host.cli.terminal import POLL_S, LocalHost, OnDone, Terminal, has_keyboard, open_terminal, show
from gcode_host.dryrun import Report
from gcode_host.dryrun.brief import format_brief
from gcode_host.dryrun.wording import clock, printable
from gcode_host.errors import HostError
from gcode_host.gcode.source import JobSource
from gcode_host.printer.log import log_path
from gcode_host.printer.printer import Printer
from gcode_host.printer.printing import Attendant, PrintResult, print_job
from kinematics.frames import Pose
from machines import Machine

_LOOK_S = 1.0


class _PrintingHost(LocalHost):
    """A printer that is open for one job."""

    def submit(self, script: str, on_done: OnDone) -> None:
        if self.printer.state in ("printing", "paused") or script.upper() == "M112":
            super().submit(script, on_done)
        else:
            self.printer.console.complain("The job is over. `gcode-host console` takes commands with no job.")
            on_done(None)

    def start_job(self, path: Path, on_done: OnDone) -> None:
        self.printer.console.complain("`print` prints one job. `gcode-host console` can start others.")
        on_done(None)

    def interrupt(self) -> None:
        signal.raise_signal(signal.SIGINT)

    def why_stay(self) -> str:
        return super().why_stay() or "Ctrl-C ends the wait, and leaves the hotend's fan on."


class _Owner(Attendant):
    """Whoever ran the command. A simulated print with no --speed is over too soon to be attended."""

    def __init__(self, stack: ExitStack, as_json: bool, says_yes: bool, is_attended: bool) -> None:
        self.can_resume = is_attended and has_keyboard()
        self.report: Report | None = None
        self._stack = stack
        self._as_json = as_json
        self._says_yes = says_yes
        self._is_attended = is_attended
        self._was_paused = False
        self._terminal: Terminal | None = None
        self._progress = Progress()
        stack.callback(self._progress.close)

    def checked(self, report: Report) -> None:
        self.report = report
        if not self._as_json:
            click.echo(format_brief(report, colour=sys.stdout.isatty() and not os.environ.get("NO_COLOR")))

    def hear(self, line: str) -> None:
        if self._terminal:
            self._terminal.hear(
                line, partial(show, err=True) if self._terminal.has_screen else self._progress.say
            )
        elif not line.startswith(dialog.PREFIX):
            self._progress.say(line)

    def confirm(self, warning: str) -> bool:
        if self._says_yes:
            self.hear(warning)
            return True
        try:
            return click.confirm(warning, err=True)
        except click.Abort:
            self.hear("\nThere was no answer. --yes gives one.")
            return False

    def attach(self, printer: Printer) -> None:
        if self.can_resume:
            self._terminal = self._stack.enter_context(open_terminal(None, is_hurried=False))
            printer.loop.call_every(POLL_S, partial(self._terminal.poll, _PrintingHost(printer)))
        elif self._is_attended:
            printer.loop.call_every(_LOOK_S, lambda: self._tell_how_to_resume(printer))
        if not (self._terminal and self._terminal.has_screen):
            self._progress.start(printer)

    def _tell_how_to_resume(self, printer: Printer) -> None:
        is_paused = printer.state == "paused" and printer.is_idle and printer.fault is None
        if is_paused and not self._was_paused:
            self.hear(f"There is no keyboard, so resume with: kill -USR2 {os.getpid()}")
        self._was_paused = is_paused


@click.command("print")
@click.argument("job")
@options.machine_option
@board_options
@speed_option
@click.option("--resume", is_flag=True, help="Carry on from where this job was interrupted.")
@click.option(
    "--from-layer", type=click.IntRange(min=1), metavar="N", help="Start at this layer, on the part."
)
@click.option("--yes", "says_yes", is_flag=True, help="Answer yes: the bed is clear, or its part is firm.")
@options.placement_options
@options.ignore_option
@options.allow_option
@click.option("--fix", is_flag=True, help="Print it with the verified fixes. JOB stays as it is.")
@click.option("--json", "as_json", is_flag=True, help="Print the report and the outcome as one object.")
def command(
    job: str,
    machine: Machine,
    port: str | None,
    simulate: bool,
    speed: int | None,
    resume: bool,
    from_layer: int | None,
    says_yes: bool,
    ignore: tuple[str, ...],
    allow: tuple[str, ...],
    fix: bool,
    as_json: bool,
    **placing: Any,
) -> None:
    """Check the whole of JOB, print it, and wait for the hotend to cool.

    The exit status is 0 if it was printed to its end, 1 if not, and 2 for an unusable file or option.
    """
    require_one_board(port, simulate, speed)
    source = JobSource(job)
    source.snapshot()
    placement = options.placement_of(source, machine, ignore, **placing)
    with ExitStack() as stack:
        owner = _Owner(stack, as_json, says_yes, is_attended=bool(speed) or not simulate)
        try:
            result = print_job(
                source,
                machine,
                port=port,
                simulate=simulate,
                speed=speed,
                placement=None if placement == Pose() else placement,
                ignore=ignore,
                allow=allow,
                fix=fix,
                resume=resume,
                from_layer=from_layer,
                attendant=owner,
            )
        except HostError as error:
            if as_json and owner.report and error.exit_status == 1:
                click.echo(PrintResult(owner.report, "failed", str(error)).to_json())
            raise
    with suppress(OSError):  # After SIGHUP there is no terminal.
        if as_json:
            click.echo(result.to_json())
        click.echo(_summary(result, simulate), err=as_json or not result.ok)
    sys.exit(int(not result.ok))


def _summary(result: PrintResult, is_simulated: bool) -> str:
    if result.outcome == "refused":
        return f"Nothing was printed. {printable(result.message)}"
    if result.ok:
        lines = [f"Printed in {clock(result.duration_s)}."]
    else:
        place = f" at line {result.line}" if result.line else ""
        lines = [f"The print {'failed' if result.outcome == 'failed' else f'was {result.outcome}'}{place}."]
        lines += [printable(result.message)] * bool(result.message)
    if result.is_resumable:
        lines.append("The same command with --resume carries on from there.")
    if result.outcome == "failed":
        lines.append(f"The log is {log_path(is_simulated)}")
    if simulated := result.simulated:
        x_mm, y_mm, z_mm = simulated.final_position
        lines.append(
            f"The simulated nozzle ended at X{x_mm:z.3f} Y{y_mm:z.3f} Z{z_mm:z.3f}, after "
            f"{simulated.filament_mm:z.1f} mm of filament, with {simulated.lost_steps} steps lost."
        )
        lines += simulated.violations
    return "\n".join(lines)
