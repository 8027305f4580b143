"""The benchmark's command line."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from tools.bench.calls import time_calls
from tools.bench.commands import time_commands, time_growth
from tools.bench.jobs import KINDS, SECTIONS, write_job
from tools.bench.process import Usage
from tools.bench.race import Race, Stream, measure
from tools.bench.slicers import slice_jobs
from tools.bench.table import Table

FILE = click.Path(exists=True, dir_okay=False, path_type=Path, resolve_path=True)
FOLDER = click.Path(file_okay=False, path_type=Path)
machine_option = click.option("--machine", "config", type=FILE, required=True, help="A printer.cfg.")
dictionary_option = click.option(
    "--dictionary", type=FILE, required=True, envvar="GCODE_HOST_PEER_DICTIONARY", help="A klipper.dict."
)
peer_option = click.option(
    "--peer", required=True, envvar="GCODE_HOST_PEER", help="The command that starts klippy.py."
)
size_option = click.option(
    "--megabytes", type=click.FloatRange(0, min_open=True), default=16.0, show_default=True
)
seed_option = click.option("--seed", default=0, show_default=True)
rounds_option = click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)


@click.group()
def main() -> None:
    """Time gcode-host, alone or beside Klipper's batch mode."""


@main.command()
@click.argument("jobs", type=FILE, nargs=-1)
@machine_option
@dictionary_option
@peer_option
@click.option("--firmware", type=FILE, help="An ATmega2560 ELF file, for the figures on the rig.")
@size_option
@seed_option
@rounds_option
@click.option(
    "--watch", "watch_s", type=click.FloatRange(1), default=5.0, help="Seconds for each share of a core."
)
def table(**settings: Any) -> None:
    """Print the tables of docs/performance.md. The large job is the first of JOBS, or a generated one."""
    with tempfile.TemporaryDirectory() as folder:
        for line in Table(**settings, folder=Path(folder)).lines():
            click.echo(line)


@main.command()
@click.argument("jobs", type=FILE, nargs=-1, required=True)
@machine_option
@dictionary_option
@peer_option
@rounds_option
@click.option("--path/--no-path", default=True, help="Measure path error. Not for a mesh or a shaper.")
def race(jobs: tuple[Path, ...], config: Path, dictionary: Path, peer: str, rounds: int, path: bool) -> None:
    """Time compile and check beside the peer, and compare the streams."""
    for job in jobs:
        with tempfile.TemporaryDirectory() as folder:
            contest = Race(job, config, dictionary, peer, Path(folder))
            contest.run("compile"), contest.run("check")  # kernels are compiled, and the job is in memory
            usages = contest.time(rounds)
            size_mb = job.stat().st_size / 1e6
            click.echo(
                f"\n{job.name}, {size_mb:.1f} MB, median of {rounds} on {len(os.sched_getaffinity(0))} cores"
            )
            for runner, usage in usages.items():
                click.echo(f"  {runner:8}{_describe_usage(usage, usages['peer'], size_mb)}")
                if usage.exit_status:
                    click.echo(
                        f"    exit {usage.exit_status}: {contest.log(runner).read_text()[-200:].strip()!r}"
                    )
            if not usages["peer"].exit_status and not usages["compile"].exit_status:
                _compare_streams(contest, path)


def _describe_usage(usage: Usage, peer: Usage, size_mb: float) -> str:
    return (
        f"{usage.wall_s:7.2f} s {peer.wall_s / usage.wall_s:5.1f} times as fast "
        f"{size_mb / usage.wall_s:6.1f} MB/s   CPU {usage.cpu_s:6.2f} s, "
        f"{usage.cpu_s / peer.cpu_s:.2f} of the peer's   peak {usage.peak_mb:4.0f} MB"
    )


def _describe_stream(stream: Stream) -> str:
    text = f"{stream.size_bytes:11,} bytes   planned {stream.planned_s:9.2f} s"
    if stream.error:
        text += "   path error: mean {:.2f}, 99.9% {:.2f}, worst {:.2f} µm".format(*stream.error)
    return text


def _compare_streams(contest: Race, with_path: bool) -> None:
    theirs, ours = contest.measure("peer", with_path), contest.measure("compile", with_path)
    click.echo(f"  peer    {_describe_stream(theirs)}\n  compile {_describe_stream(ours)}")
    ratios = f"bytes {ours.size_bytes / theirs.size_bytes:.3f}, "
    ratios += f"planned time {ours.planned_s / theirs.planned_s:.4f}"
    if ours.error and theirs.error:
        ratios += f", path error {ours.error.p999_um / theirs.error.p999_um:.3f}"
    click.echo(f"  ours over the peer's: {ratios}")


@main.command("measure")
@click.argument("job", type=FILE)
@click.argument("streams", type=FILE, nargs=-1, required=True)
@machine_option
@dictionary_option
def measure_streams(job: Path, streams: tuple[Path, ...], config: Path, dictionary: Path) -> None:
    """Give the size, planned time and path error of streams that were compiled from JOB."""
    for stream in streams:
        click.echo(f"{stream.name:20}{_describe_stream(measure(stream, job, config, dictionary))}")


@main.command(context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, required=True)
def stages(arguments: tuple[str, ...]) -> None:
    """Run gcode-host with ARGUMENTS, and give each stage's share of the time."""
    subprocess.run([sys.executable, "-m", "tools.bench.stages", *arguments], check=False)


@main.command()
@click.argument("small", type=FILE)
@click.argument("large", type=FILE)
@machine_option
@rounds_option
def commands(small: Path, large: Path, config: Path, rounds: int) -> None:
    """Time every command as a whole process, on a SMALL and a LARGE job."""
    with tempfile.TemporaryDirectory() as folder:
        for name, usage in time_commands(small, large, config, Path(folder), rounds):
            _show_usage(name, usage)


@main.command()
@click.argument("small", type=FILE)
@click.argument("large", type=FILE)
@machine_option
@rounds_option
def calls(small: Path, large: Path, config: Path, rounds: int) -> None:
    """Time every Python call, with kernels loaded, on small and large input."""
    with tempfile.TemporaryDirectory() as folder:
        for name, seconds, rate in time_calls(small, large, config, Path(folder), rounds):
            click.echo(f"{name:34}{1000 * seconds:11.3f} ms   {rate}")


@main.command()
@size_option
@machine_option
def growth(megabytes: float, config: Path) -> None:
    """Compare time and memory on a generated job, and on one ten times as long."""
    with tempfile.TemporaryDirectory() as folder:
        for name, short, long in time_growth(megabytes, config, Path(folder)):
            _show_usage(f"{name}, {megabytes:g} MB", short)
            _show_usage(f"{name}, {10 * megabytes:g} MB", long)
            rate = 9 * megabytes / (long.wall_s - short.wall_s)
            click.echo(
                f"  each further megabyte: {rate:.1f} MB/s; memory: {long.peak_mb / short.peak_mb:.2f} times"
            )


def _show_usage(name: str, usage: Usage) -> None:
    failure = f"   exit {usage.exit_status}" if usage.exit_status else ""
    click.echo(
        f"{name:34}{usage.wall_s:8.2f} s   CPU {usage.cpu_s:6.2f} s   peak {usage.peak_mb:4.0f} MB{failure}"
    )


@main.command()
@click.argument("folder", type=FOLDER)
@machine_option
@size_option
@seed_option
def generate(folder: Path, config: Path, megabytes: float, seed: int) -> None:
    """Write a job of each awkward kind, and a printer.cfg with the sections that they need."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "generated.cfg").write_text(f"[include {config}]\n{SECTIONS}")
    for kind in KINDS:
        write_job(kind, folder / f"{kind}.gcode", int(megabytes * 1e6), seed)


@main.command("slice")
@click.argument("folder", type=FOLDER)
@seed_option
@click.option("--height", "height_mm", type=click.FloatRange(1, 200), default=80.0, show_default=True)
@click.option("--cura-definition", type=FILE, help="Cura's fdmprinter.def.json, which CuraEngine needs.")
def slice_fresh(folder: Path, seed: int, height_mm: float, cura_definition: Path | None) -> None:
    """Slice a new shape with each slicer that is installed."""
    folder.mkdir(parents=True, exist_ok=True)
    for line in slice_jobs(folder, seed, height_mm, cura_definition):
        click.echo(line)


if __name__ == "__main__":
    main()
