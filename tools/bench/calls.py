"""Every call of the Python API, within one process."""

import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from gcode_host import api
from machines import Machine
from tools.bench.commands import PREVIEW_FORMATS, isolate

_POINT_COUNTS = (1_000, 100_000, 10_000_000)


def _seconds(call: Callable[[], object], rounds: int) -> float:
    timer = timeit.Timer(call, "import gc; gc.enable()")
    repeats = max(1, int(0.05 / timer.timeit(1)))
    return median(timer.repeat(rounds, repeats)) / repeats


def points_per_s(machine: Machine, count: int, rounds: int) -> Iterator[float]:
    """Of array IK, then of array FK."""
    points = np.random.default_rng(0).uniform((-50, -50, 0), (50, 50, 100), (count, 3)).squeeze()
    for call, values in ((api.ik, points), (api.fk, api.ik(machine, points))):
        call(machine, values)
        yield count / _seconds(partial(call, machine, values), rounds)


def time_calls(
    small: Path, large: Path, config: Path, folder: Path, rounds: int
) -> Iterator[tuple[str, float, str]]:
    """Each call's name, its time, and its rate in words."""
    isolate(folder)
    machine = api.load_machine(config)
    yield "load_machine", _seconds(partial(api.load_machine, config), rounds), ""
    for count in (1, *_POINT_COUNTS):
        for name, rate in zip(("ik", "fk"), points_per_s(machine, count, rounds), strict=True):
            yield f"{name}, {count:,} points", count / rate, f"{rate / 1e6:.2f} million points/s"
    calls: dict[str, Callable[..., object]] = {
        "check": api.check,
        "compile": partial(api.compile, output=folder / "stream"),
        **{
            f"preview {kind}": partial(api.preview, output=folder / f"preview.{kind}")
            for kind in PREVIEW_FORMATS
        },
        "print_job": partial(api.print_job, simulate=True),
    }
    for job in (small, large):
        for name, call in calls.items():
            seconds = _seconds(partial(call, job, machine), rounds)
            yield f"{name}, {job.name}", seconds, f"{job.stat().st_size / seconds / 1e6:.1f} MB/s"
