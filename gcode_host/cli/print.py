"""`gcode-host print`"""

import os
import sys
from contextlib import ExitStack, suppress
from typing import Any

import click

from gcode_host.cli import options
from gcode_host.cli.board_options import board_options
from gcode_host.cli.keyboard import Keyboard, has_keyboard
from gcode_host.cli.progress import Progress
from gcode_host.dryrun import Report, format_report
from gcode_host.dryrun.wording import clock, printable
from gcode_host.errors import HostError
from gcode_host.gcode.source import JobSource
from gcode_host.printer.log import log_path
from gcode_host.printer.printer import Printer
from gcode_host.printer.printing import Attendant, PrintResult, print_job
from kinematics.frames import Pose
from machines import Machine

_LOOK_S = 1.0


class _Terminal(Attendant):
    def __init__(self, stack: ExitStack, as_json: bool, says_yes: bool, is_simulated: bool) -> None:
        self.can_resume = has_keyboard() and not is_simulated
        self._stack, self._as_json, self._says_yes = stack, as_json, says_yes
        self.report: Report | None = None
        self._is_simulated, self._was_paused = is_simulated, False
        self._progress = Progress()
        stack.callback(self._progress.close)

    def checked(self, report: Report) -> None:
        self.report = report
        if not self._as_json:
            click.echo(format_report(report, colour=sys.stdout.isatty() and not os.environ.get("NO_COLOR")))

    def hear(self, line: str) -> None:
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
        self._progress.start(printer)
        if self.can_resume:
            self._stack.callback(Keyboard(printer).close)
        elif not self._is_simulated:
            printer.loop.call_every(_LOOK_S, lambda: self._tell_how_to_resume(printer))

    def _tell_how_to_resume(self, printer: Printer) -> None:
        is_paused = printer.state == "paused" and printer.is_idle and printer.fault is None
        if is_paused and not self._was_paused:
            self.hear(f"There is no keyboard, so resume with: kill -USR2 {os.getpid()}")
        self._was_paused = is_paused


@click.command("print")
@click.argument("job")
@options.machine_option
@board_options
@click.option("--resume", is_flag=True, help="Carry on from where this job was interrupted.")
@click.option(
    "--from-layer", type=click.IntRange(min=1), metavar="N", help="Start at this layer, on the part."
)
@click.option("--yes", "says_yes", is_flag=True, help="Answer yes: the bed is clear, or its part is firm.")
@options.placement_options
@options.ignore_option
@click.option("--json", "as_json", is_flag=True, help="Print the report and the outcome as one object.")
def command(
    job: str,
    machine: Machine,
    port: str | None,
    simulate: bool,
    resume: bool,
    from_layer: int | None,
    says_yes: bool,
    ignore: tuple[str, ...],
    as_json: bool,
    **placing: Any,
) -> None:
    """Check the whole of JOB, print it, and wait for the hotend to cool.

    The exit status is 0 if it was printed to its end, 1 if not, and 2 for an unusable file or option.
    """
    source = JobSource(job)
    source.snapshot()
    placement = options.placement_of(source, machine, ignore, **placing)
    with ExitStack() as stack:
        terminal = _Terminal(stack, as_json, says_yes, simulate)
        try:
            result = print_job(
                source,
                machine,
                port=port,
                simulate=simulate,
                placement=None if placement == Pose() else placement,
                ignore=ignore,
                resume=resume,
                from_layer=from_layer,
                attendant=terminal,
            )
        except HostError as error:
            if as_json and terminal.report and error.exit_status == 1:
                click.echo(PrintResult(terminal.report, "failed", str(error)).to_json())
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
