"""Every figure of docs/performance.md in one run, as Markdown tables."""

import compileall
import json
import os
import random
import shlex
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from machines import load_machine
from tools.bench.calls import points_per_s
from tools.bench.commands import isolate, job_commands, other_commands
from tools.bench.jobs import KINDS, SECTIONS, write_job
from tools.bench.live import time_live
from tools.bench.process import HOST, Command, Usage, interleave, run
from tools.bench.race import Race

_ROOT = Path(__file__).parents[2]
_CORRECTIONS = """
[input_shaper]
shaper_type: mzv
shaper_freq_x: 45
shaper_freq_y: 40

[extruder]
pressure_advance: 0.1

[bed_mesh]
mesh_radius: 100
round_probe_count: 7
algorithm: bicubic

[bed_mesh default]
version: 1
x_count: 7
y_count: 7
mesh_x_pps: 2
mesh_y_pps: 2
algo: bicubic
tension: 0.2
min_x: -100
max_x: 100
min_y: -100
max_y: 100
points:
"""


class Table(NamedTuple):
    config: Path
    dictionary: Path
    peer: str
    firmware: Path | None
    jobs: tuple[Path, ...]  # with none, a generated one is raced
    megabytes: float
    seed: int
    rounds: int  # of our commands that take about a second; the peer runs once
    watch_s: float
    folder: Path

    def lines(self) -> Iterator[str]:
        isolate(self.folder)
        for package in ("gcode_host", "kinematics", "machines"):
            compileall.compile_dir(_ROOT / package, quiet=1)
        small = self._generate("plain", self.megabytes / 50)
        os.environ["NUMBA_CACHE_DIR"] = str(self.folder / "kernels")
        first_run = self._run(("check", small, "--machine", self.config))
        generated = {kind: self._generate(kind, self.megabytes) for kind in KINDS}
        jobs = self.jobs or (generated["objects"],)
        yield from self._beside_peer(jobs)
        if self.firmware:
            yield from self._under_the_hand(self.firmware)
        yield from self._each_command(small, jobs[0])
        yield from self._each_kind(generated)
        yield from _head("Measure", "Figure")
        yield _row("The first run, compiling all kernels", _describe(first_run))
        inverse, forward = points_per_s(
            load_machine(self.config), int(self.megabytes / 16 * 1e7), self.rounds
        )
        yield _row("Array IK; array FK", f"{inverse / 1e6:.0f}; {forward / 1e6:.0f} million points/s")

    def _generate(self, kind: str, megabytes: float) -> Path:
        path = self.folder / f"{kind}-{megabytes:g}.gcode"
        write_job(kind, path, int(megabytes * 1e6), self.seed)
        return path

    def _config_with(self, name: str, sections: str) -> Path:
        path = self.folder / f"{name}.cfg"
        path.write_text(f"[include {self.config}]\n{SECTIONS}\n{sections}")
        return path

    def _run(self, arguments: Command, rounds: int = 1) -> Usage:
        return interleave({"": partial(run, (*HOST, *arguments), self.folder / "log", b"M105\n")}, rounds)[""]

    def _races(self, jobs: tuple[Path, ...]) -> Iterator[tuple[str, Race, bool]]:
        """Each with its name, and whether its path can be measured."""
        plain = Race(jobs[0], self._config_with("plain", ""), self.dictionary, self.peer, self.folder)
        for job in jobs:
            yield f"`{job.stem}`", plain._replace(job=job), True
        rng = random.Random(self.seed)
        heights = "".join(f"  {', '.join(f'{rng.gauss(0, 0.04):.3f}' for _ in range(7))}\n" for _ in range(7))
        corrected = self._config_with("corrected", _CORRECTIONS + heights)
        meshed = self.folder / "meshed.gcode"
        meshed.write_bytes(b"BED_MESH_PROFILE LOAD=default\n" + jobs[0].read_bytes())
        yield f"`{jobs[0].stem}`, corrected", plain._replace(job=meshed, config=corrected), False
        steps = "".join(f"[stepper_{tower}]\nmicrosteps: 64\nrotation_distance: 40\n" for tower in "abc")
        fine = plain._replace(
            config=self._config_with("fine", steps), dictionary=self._dictionary_of_32_bits()
        )
        yield f"`{jobs[0].stem}`, 320 steps/mm", fine, False

    def _dictionary_of_32_bits(self) -> Path:
        """The same commands and pins, on a chip with an STM32F446's clock and USB."""
        dictionary = json.loads(self.dictionary.read_bytes())
        dictionary["config"] |= {"MCU": "stm32f446xx", "CLOCK_FREQ": 180_000_000, "ADC_MAX": 4095}
        for constant in ("SERIAL_BAUD", "RECEIVE_WINDOW", "STEPPER_OPTIMIZED_UNSTEP"):
            dictionary["config"].pop(constant, None)
        path = self.folder / "32-bit.dict"
        path.write_text(json.dumps(dictionary))
        return path

    def _beside_peer(self, jobs: tuple[Path, ...]) -> Iterator[str]:
        yield from _head(
            "Job", "MB", "Klipper", "`compile`", "`check`", "CPU time", "Bytes", "Planned time", "Path error"
        )
        for name, race, has_path in self._races(jobs):
            peer = race.run("peer")
            ours = interleave(
                {runner: partial(race.run, runner) for runner in ("compile", "check")}, self.rounds
            )
            if failed := [runner for runner, usage in {"peer": peer, **ours}.items() if usage.exit_status]:
                yield _row(name, f"{failed[0]} failed: {race.log(failed[0]).read_text()[-300:]!r}")
                continue
            theirs, mine = race.measure("peer", has_path), race.measure("compile", has_path)
            yield _row(
                name,
                f"{race.job.stat().st_size / 1e6:.1f}",
                f"{peer.wall_s:.1f} s",
                *(f"{usage.wall_s:.2f} s, **{peer.wall_s / usage.wall_s:.1f}×**" for usage in ours.values()),
                f"{ours['compile'].cpu_s / peer.cpu_s:.2f}",
                f"{mine.size_bytes / theirs.size_bytes:.2f}",
                f"{mine.planned_s / theirs.planned_s:.4f}",
                f"{mine.error.p999_um / theirs.error.p999_um:.3f}" if mine.error and theirs.error else "",
            )

    def _under_the_hand(self, firmware: Path) -> Iterator[str]:
        def peer(config: Path, socket: Path) -> Command:
            return (*shlex.split(self.peer), config, "-a", socket, "-I", socket.with_name("tty"))

        def serve(config: Path, socket: Path) -> Command:
            return (*HOST, "serve", "--machine", config, "--socket", socket)

        theirs, ours = (
            time_live(host, firmware, self.folder / host.__name__, self.watch_s) for host in (peer, serve)
        )
        yield from _head("On the rig", "Klipper", "`serve`", "Ours over Klipper's")
        rows = (
            ("A typed 0.1 mm jog and M400", "{:.2f} s"),
            ("A typed babystep reaches the nozzle", "{:.2f} s"),
            ("A typed flow reaches the nozzle", "{:.2f} s"),
            ("A typed speed reaches the nozzle", "{:.2f} s"),
            ("Share of a core, idle", "{:.2%}"),
            ("Share of a core, printing with a front end subscribed", "{:.2%}"),
            ("Peak memory", "{:.0f} MB"),
        )
        for (name, form), their_figure, our_figure in zip(rows, theirs, ours, strict=True):
            yield _row(
                name, form.format(their_figure), form.format(our_figure), f"{our_figure / their_figure:.2f}"
            )

    def _each_command(self, small: Path, large: Path) -> Iterator[str]:
        config = self._config_with("plain", "")
        sizes = (f"`{job.stem}`, {job.stat().st_size / 1e6:.1f} MB" for job in (small, large))
        yield from _head("Command", *sizes)
        on_small, on_large = (job_commands(job, config, self.folder) for job in (small, large))
        for name in on_small:
            yield _row(
                f"`{name}`", _describe(self._run(on_small[name])), _describe(self._run(on_large[name]))
            )
        for name, arguments in other_commands(self.config, self.folder).items():
            yield _row(f"`{name}`", _describe(self._run(arguments)), "")

    def _each_kind(self, generated: dict[str, Path]) -> Iterator[str]:
        yield from _head(f"`check`, {self.megabytes:g} MB of", "MB/s")
        for kind, job in generated.items():
            usage = self._run(("check", job, "--machine", self._config_with("plain", "")))
            is_as_expected = usage.exit_status == (kind == "faults")
            yield _row(kind, f"{self.megabytes / usage.wall_s:.0f}" if is_as_expected else _describe(usage))


def _describe(usage: Usage) -> str:
    failure = f", exit {usage.exit_status}" if usage.exit_status else ""
    return f"{usage.wall_s:.2f} s, {usage.peak_mb:.0f} MB{failure}"


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _head(*titles: str) -> list[str]:
    return ["", _row(*titles), "|---" * len(titles) + "|"]
