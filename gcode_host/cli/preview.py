"""`gcode-host preview`"""

import sys
from pathlib import Path
from typing import Any

import click

from gcode_host.cli import options
from gcode_host.errors import InputError
from machines import Machine


@click.command("preview")
@click.argument("job")
@options.machine_option
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write: .html, .png, .svg, .csv or .npz. By default, a page beside JOB.",
)
@click.option("--open", "opens", is_flag=True, help="Open it in your browser.")
@options.placement_options
@options.ignore_option
@options.allow_option
@options.dictionary_option
def command(
    job: str,
    machine: Machine,
    output: Path | None,
    opens: bool,
    ignore: tuple[str, ...],
    allow: tuple[str, ...],
    dictionary_paths: tuple[str, ...],
    **placing: Any,
) -> None:
    """Draw the machine printing JOB, with its carriages' heights, speeds and headroom.

    A job with faults gets its preview too, and the exit status is then 1.
    """
    from gcode_host.dryrun.wording import format_report, printable
    from gcode_host.gcode.source import JobSource
    from gcode_host.preview import preview_job

    source = JobSource(job)
    output = output or _page_beside(source.path)
    dictionaries = options.load_dictionaries(dictionary_paths, machine)
    placement = options.placement_of(source, machine, ignore, **placing)
    report = preview_job(
        source, machine, output, placement=placement, ignore=ignore, dictionaries=dictionaries, allow=allow
    )
    click.echo(f"{format_report(report)}\nWrote {printable(str(output))}")
    if opens:
        import webbrowser

        if not webbrowser.open(output.resolve().as_uri()):
            click.echo("No browser was found to open it.", err=True)
    sys.exit(int(not report.ok))


def _page_beside(job_path: Path | None) -> Path:
    """The job's whole name is kept, so that no other page, such as a model's `part.html`, is replaced."""
    if job_path is None:
        raise InputError("a piped job has no folder to write its page in: give -o FILE")
    return job_path.with_name(f"{job_path.name}.html")
