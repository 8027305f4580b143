"""A job that has been checked, and one attempt to print it."""

import hashlib
import tempfile
import weakref
from collections.abc import Generator, Iterable, Iterator
from itertools import pairwise
from typing import Literal, cast

import numpy as np
from msgspec import Struct

from gcode_host.errors import HostError
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.gcode.source import JobSource
from gcode_host.motion.moves import Chunk
from gcode_host.printer.job.margins import Margins
from gcode_host.printer.job.state import TRANSITIONS, JobState, Trigger
from kinematics.frames import Pose

Outcome = Literal["complete", "cancelled", "stopped", "failed"]
_INDEXED_LINES = 16
_QUOTED_CHARACTERS = 100
_BLOCK_LINES = 2048  # so that reading on from any line starts quickly


class Job:
    """It keeps its own copy of the text. Making one reads all of that, so a server does it off the loop."""

    def __init__(
        self,
        source: JobSource,
        motion_time_s: float,
        layers: int,
        placement: Pose = Pose(),  # noqa: B008 (immutable)
        ignore: Iterable[str] = (),
        margins: Margins | None = None,
    ) -> None:
        self.name = source.name.encode(errors="replace").decode()
        self.path = source.path
        self.motion_time_s = motion_time_s
        self.layers = layers
        self.placement = placement
        self.ignore = tuple(ignore)
        self.margins = margins or Margins.unknown()
        self.outlines: dict[str, dict[str, object]] = {}  # of its objects, as the check found them
        self.size_bytes = 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with this object)
        weakref.finalize(self, self._file.close)
        digest = hashlib.sha256()
        line_count = 0
        starts = [np.zeros(1, int)]
        for block in source.blocks():
            digest.update(block)
            ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) + 1
            starts.append(self.size_bytes + ends[(-line_count - 1) % _INDEXED_LINES :: _INDEXED_LINES])
            line_count += len(ends)
            self.size_bytes += self._file.write(block)
        self.line_count = line_count
        self._last_printing_line = source.last_printing_line
        self.sha256 = digest.hexdigest()
        self._starts = np.concatenate(
            [*starts, [self.size_bytes]]
        )  # of line 1, and of every sixteenth after it

    def bytes_through(self, line: int) -> int:
        """About how much of the text lies up to this line's end."""
        index, lines_more = divmod(line, _INDEXED_LINES)
        start, end = self._starts.take([index, index + 1], mode="clip").tolist()
        return start + (end - start) * lines_more // _INDEXED_LINES

    def quote(self, line: int) -> str:
        index, lines_more = divmod(max(line - 1, 0), _INDEXED_LINES)
        text = next(self._blocks(index), b"").split(b"\n")[lines_more]
        return text.decode(errors="replace").strip()[:_QUOTED_CHARACTERS]

    def read_on(self, interpreter: Interpreter) -> Generator[Chunk, None, None]:
        """The job's chunks, from where the interpreter's frames say."""
        interpreter.prints_after = lambda line: line < self._last_printing_line
        index = (interpreter.frames[0].next_line - 1) // _INDEXED_LINES
        yield from interpreter.run(self._blocks(index), index * _INDEXED_LINES)

    def _blocks(self, first_index: int) -> Iterator[bytes]:
        edges = [*self._starts[first_index :: _BLOCK_LINES // _INDEXED_LINES].tolist(), self.size_bytes]
        for start, end in pairwise(edges):
            if end > start:
                self._file.seek(start)
                yield self._file.read(end - start)


class Times(Struct):
    done_s: float = 0.0  # of the check's motion time
    printing_s: float = 0.0  # by the clock, since the first bead and without pauses
    pace: float = 1.0  # how much faster than the check assumed the owner has made it


class Attempt:
    """What people and front ends are shown of it. `JobControl` changes it."""

    def __init__(self, job: Job, state: JobState, now_s: float) -> None:
        self.job = job
        self.state = state
        self.message = ""
        self.fault: HostError | None = None
        """In the line at which it is paused."""
        self.line = 0
        self.layer = 0
        self.recoveries = 0
        self.filament_mm = 0.0
        self.times = Times()
        self.started_s = now_s
        self.noted_s = now_s

    def go(self, trigger: Trigger) -> None:
        self.state = TRANSITIONS.get(self.state, {}).get(trigger, self.state)

    @property
    def outcome(self) -> Outcome | None:
        return None if self.state.has_job else cast(Outcome, self.state.name.lower())

    @property
    def is_paused(self) -> bool:
        return self.state.is_paused

    @property
    def left_s(self) -> float:
        return (1 - self.share_done) * self.job.motion_time_s / self.times.pace

    @property
    def share_done(self) -> float:
        """By time."""
        if self.state is JobState.COMPLETE:
            return 1.0
        return min(self.times.done_s / (self.job.motion_time_s or 1.0), 1.0)
