"""`gcode-host check`"""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from gcode_host.cli import options
from gcode_host.errors import HostError
from machines import Machine

if TYPE_CHECKING:
    from gcode_host.dryrun import Job, Report


@click.command("check")
@click.argument("jobs", metavar="JOB...", nargs=-1, required=True)
@options.machine_option
@options.placement_options
@options.ignore_option
@options.allow_option
@options.dictionary_option
@click.option("--fix", is_flag=True, help="Apply the verified fixes, and write the job that passes to FILE.")
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE")
@click.option("--json", "as_json", is_flag=True, help="Print an object for each job, one a line.")
def command(
    jobs: tuple[str, ...],
    machine: Machine,
    ignore: tuple[str, ...],
    allow: tuple[str, ...],
    dictionary_paths: tuple[str, ...],
    fix: bool,
    output: Path | None,
    as_json: bool,
    **placing: Any,
) -> None:
    """Find every fault in each JOB, without a printer. A JOB of - is standard input.

    The exit status is 0 if all can be printed, 1 if any has faults, and 2 if any cannot be read.
    With --fix, it is 0 if the fixed job was written.
    """
    from gcode_host.dryrun import Job, format_report
    from gcode_host.dryrun.check import report_on
    from gcode_host.dryrun.wording import printable
    from gcode_host.gcode.source import JobSource

    dictionaries = options.load_dictionaries(dictionary_paths, machine)
    # A slicer hands its post-processing script a temporary file, and shows only standard error.
    sliced_name = os.environ.get("SLIC3R_PP_OUTPUT_NAME")
    if output and not fix:
        raise click.UsageError("--output is where --fix writes: give both.")
    if fix and (len(jobs) > 1 or not (output or sliced_name)):
        raise click.UsageError("--fix takes one JOB, and -o FILE for the fixed one.")
    status = 0
    for index, path in enumerate(jobs):
        try:
            source = JobSource(path)
            source.name = sliced_name or source.name
            placement = options.placement_of(source, machine, ignore, **placing)
            job = Job.of(source, machine, placement, ignore, dictionaries, allow)
            report = _fix(job, output) if fix else report_on(job)
        except HostError as error:
            click.echo(f"error: {printable(str(error))}", err=True)
            if as_json:
                click.echo(
                    msgspec.json.encode({"job": printable(path), "ok": False, "error": printable(str(error))})
                )
            status = max(status, error.exit_status)
            continue
        if as_json:
            click.echo(report.to_json())
        else:
            text = format_report(report, colour=sys.stdout.isatty() and not os.environ.get("NO_COLOR"))
            click.echo(f"\n{text}" if index else text, err=bool(sliced_name))
        status = max(status, int(not report.ok))
    sys.exit(status)


def _fix(job: "Job", output: Path | None) -> "Report":
    """With no output this is a slicer's script, which is to change the file that it is given."""
    from gcode_host.dryrun.fixing import write_fixed

    path = output or job.source.path
    if path is None:
        raise click.UsageError("--fix needs -o FILE for a job on standard input.")
    return write_fixed(job, path, may_replace_job=output is None)
