"""Every command, as a whole process."""

import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tools.bench.jobs import write_job
from tools.bench.process import HOST, Command, Usage, interleave, run

PREVIEW_FORMATS = ("html", "png", "svg", "csv", "npz")

_ONE_KERNEL = "from kinematics.delta import Delta; Delta(130, 270).inverse((0, 0, 0))"
_MARLIN = (
    "M92 X80 Y80 Z80 E96\nM203 X200 Y200 Z200 E60\nM665 L269 R134.4 H295.6 S80 X0 Y0 Z0\nM666 X0 Y0 Z0\n"
)
_PROBE = (
    "[probe]\npin: ^PD3\nz_offset: 0\n[printer]\nminimum_z_position: -2\n[delta_calibrate]\nradius: 100\n"
)


def isolate(folder: Path) -> None:
    """Keep logs, journals and dictionaries apart from real printers', and run as an owner would."""
    os.environ.update({f"XDG_{kind}_HOME": str(folder) for kind in ("STATE", "DATA")})
    for setting in ("PYTHONDONTWRITEBYTECODE", "GCODE_HOST_LAZY_KERNELS"):
        os.environ.pop(setting, None)


def job_commands(job: Path, config: Path, folder: Path) -> dict[str, Command]:
    on_machine = (job, "--machine", config)
    return {
        "check": ("check", *on_machine),
        "check --fix": ("check", *on_machine, "--shift", "100,0", "--fix", "-o", folder / "fixed.gcode"),
        "compile": ("compile", *on_machine, "-o", folder / "stream"),
        **{
            f"preview {kind}": ("preview", *on_machine, "-o", folder / f"preview.{kind}")
            for kind in PREVIEW_FORMATS
        },
        "print --simulate": ("print", *on_machine, "--simulate"),
    }


def other_commands(config: Path, folder: Path) -> dict[str, Command]:
    (folder / "m503.txt").write_text(_MARLIN)
    (folder / "probe.cfg").write_text(f"[include {config}]\n{_PROBE}")
    return {
        "--help": ("--help",),
        "--version": ("--version",),
        "machines": ("machines",),
        "machines FILE": ("machines", config),
        "import": ("import", folder / "m503.txt", "--print-radius", "100"),
        "ik": ("ik", "--machine", config, "10", "20", "30"),
        "fk": ("fk", "--machine", config, "300", "310", "320"),
        "console --simulate": ("console", "--machine", config, "--simulate"),
        "tune --simulate": (
            "tune",
            "--machine",
            folder / "probe.cfg",
            "--simulate",
            "-o",
            folder / "tuned.html",
        ),
        "calibrate --simulate": (
            "calibrate",
            "--machine",
            folder / "probe.cfg",
            "--simulate",
            "--plot",
            folder / "fit.png",
        ),
    }


def time_commands(
    small: Path, large: Path, config: Path, folder: Path, rounds: int
) -> Iterator[tuple[str, Usage]]:
    isolate(folder)
    arguments = other_commands(config, folder) | {
        f"{name}, {small.name}": words for name, words in job_commands(small, config, folder).items()
    }
    quick = {"(one cached kernel)": (sys.executable, "-c", _ONE_KERNEL)}
    runners = {name: partial(run, words, folder / "log") for name, words in quick.items()}
    runners |= {
        name: partial(run, (*HOST, *words), folder / "log", b"M105\n") for name, words in arguments.items()
    }
    interleave(runners, 1)  # compiles the kernels
    yield from interleave(runners, rounds).items()
    for name, words in job_commands(large, config, folder).items():
        yield from interleave(
            {f"{name}, {large.name}": partial(run, (*HOST, *words), folder / "log")}, rounds
        ).items()


def time_growth(megabytes: float, config: Path, folder: Path) -> Iterator[tuple[str, Usage, Usage]]:
    jobs = [folder / "short.gcode", folder / "long.gcode"]
    for job, times in zip(jobs, (1, 10), strict=True):
        write_job("plain", job, int(times * megabytes * 1e6))
    for name in ("check", "compile", "preview html"):
        short, long = ((*HOST, *job_commands(job, config, folder)[name]) for job in jobs)
        run(short, folder / "log")
        yield name, run(short, folder / "log"), run(long, folder / "log")
