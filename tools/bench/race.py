"""`compile` and `check` beside Klipper's batch mode, on the same job, configuration and dictionary."""

import shlex
from functools import partial
from pathlib import Path
from typing import NamedTuple

from machines import load_machine
from tools.bench.path import PathError, job_path, path_error
from tools.bench.process import HOST, Command, Usage, interleave, run
from tools.bench.stream import read_motors, span_s


class Stream(NamedTuple):
    size_bytes: int
    planned_s: float  # from the towers' first step after homing to their last
    error: PathError | None


class Race(NamedTuple):
    """One job's set-up. Streams and logs are written to `folder`, named after the runner."""

    job: Path
    config: Path
    dictionary: Path
    peer: str  # the command that starts klippy
    folder: Path

    def commands(self) -> dict[str, Command]:
        ours = (self.job, "--machine", self.config, "--dictionary", self.dictionary)
        theirs = (self.config, "-i", self.job, "-d", self.dictionary, "-o", self.stream("peer"))
        return {
            "peer": (*shlex.split(self.peer), *theirs),
            "compile": (*HOST, "compile", *ours, "-o", self.stream("compile")),
            "check": (*HOST, "check", *ours),
        }

    def stream(self, runner: str) -> Path:
        return self.folder / f"{runner}.serial"

    def log(self, runner: str) -> Path:
        return self.folder / f"{runner}.log"

    def run(self, runner: str) -> Usage:
        self.stream(runner).unlink(missing_ok=True)
        return run(self.commands()[runner], self.log(runner))

    def time(self, rounds: int) -> dict[str, Usage]:
        return interleave({runner: partial(self.run, runner) for runner in self.commands()}, rounds)

    def measure(self, runner: str, with_path: bool = True) -> Stream:
        return measure(self.stream(runner), self.job, self.config, self.dictionary, with_path)


def measure(stream: Path, job: Path, config: Path, dictionary: Path, with_path: bool = True) -> Stream:
    machine = load_machine(config)
    motors = read_motors(stream, dictionary, machine)
    first_s, last_s = span_s(motors[:3])
    error = path_error(motors, job_path(job, machine), machine) if with_path else None
    return Stream(stream.stat().st_size, last_s - first_s, error)
