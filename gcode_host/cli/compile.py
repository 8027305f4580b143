"""`gcode-host compile`"""

import sys
from pathlib import Path
from typing import Any

import click

from gcode_host.cli import options
from machines import Machine


@click.command("compile")
@click.argument("job")
@options.machine_option
@options.placement_options
@options.ignore_option
@options.allow_option
@options.dictionary_option
@click.option(
    "--output", "-o", required=True, type=Path, metavar="FILE", help="Further boards get FILE-BOARD."
)
def command(
    job: str,
    machine: Machine,
    ignore: tuple[str, ...],
    allow: tuple[str, ...],
    dictionary_paths: tuple[str, ...],
    output: Path,
    **placing: Any,
) -> None:
    """Write the frames that a board would be sent for JOB, its configuration included.

    The dictionary is by default the simulated board's. A job with faults writes nothing.
    """
    from gcode_host.compiling.files import JobRefused, compile_job
    from gcode_host.gcode.source import JobSource

    dictionaries = options.load_dictionaries(dictionary_paths, machine)
    source = JobSource(job)
    placement = options.placement_of(source, machine, ignore, **placing)
    try:
        compiled = compile_job(
            source,
            machine,
            output,
            placement=placement,
            ignore=ignore,
            dictionaries=dictionaries,
            allow=allow,
        )
    except JobRefused as refusal:
        click.echo(refusal, err=True)
        sys.exit(refusal.exit_status)
    click.echo(
        f"{output}: {compiled.bytes_written:,} bytes for {compiled.motion_time_s:,.1f} s of motion", err=True
    )
