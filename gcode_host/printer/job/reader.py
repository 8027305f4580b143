"""Reads a job into the player ahead of the board, and is the one place where it is brought back."""

from collections import deque
from collections.abc import Generator
from typing import Any, NamedTuple, cast

import numpy as np

from gcode_host.gcode.frames import Frame
from gcode_host.gcode.interpreter import Chunks
from gcode_host.gcode.snapshot import Change, Snapshot, apply_change, snapshot
from gcode_host.motion.moves import NO_MOVES, Barrier, Chunk, JobFault, Moves, Placed, join_moves
from gcode_host.motion.timeline import HISTORY_S
from gcode_host.printer import travel
from gcode_host.printer.job.checkpoint import Checkpoint, wind
from gcode_host.printer.job.job import Job
from gcode_host.printer.machinery import Machinery
from gcode_host.printer.player import before_fault, joined
from gcode_host.waiting import Wait, until

_MOST_CHUNKS = 200  # at one turn
_MORE = object()


class _Mark(NamedTuple):
    """A snapshot, and the moves that were read from it before the next was taken."""

    first_move: int
    snapshot: Snapshot
    changes_seen: int
    moves: list[Moves]


class Handover(NamedTuple):
    """A line that pauses or ends the job. It is a request like any other."""

    text: str
    request: Barrier


class Reader:
    def __init__(self, machinery: Machinery, job: Job, start: Checkpoint) -> None:
        self.retracted_mm = start.retracted_mm
        self.doubtful_mm = start.doubtful_mm
        self.feeding_mm = 0.0
        """Taken off `retracted_mm` already, by moves that the board may not have made yet."""
        self._machinery = machinery
        self._player = machinery.player
        self._interpreter = machinery.job_interpreter
        self._job = job
        self._chunks: Generator[Chunk, None, None] | None = (
            None  # None while the interpreter is at the checkpoint
        )
        self._marks: deque[_Mark] = deque()
        self._changes: list[Change] = []
        self._changes_applied = 0
        self._changes_awaited = 0  # up to the last that the owner is waiting to see
        self._moves_read = 0
        self._moves_done = 0.0
        self._wind(start)

    @property
    def is_reading(self) -> bool:
        return self._chunks is not None

    def checkpoint(self) -> Checkpoint:
        return self.locate()[0]

    def locate(self) -> tuple[Checkpoint, Any]:
        """What the board has executed, and the move that it is in, if any."""
        is_at_rest = self._player.is_idle and self._machinery.hardware.fault is None
        if is_at_rest or self.is_reading:
            self.feeding_mm = 0.0
        if is_at_rest:
            self._moves_done = self._moves_read
        elif self.is_reading and (place := self._player.executed_place()):
            self._moves_done = max(self._moves_done, place.moves_done)
        return self._at_moves_done()

    def apply(self, change: Change) -> None:
        """A script's change counts from what is executed now, however far the job has been read."""
        if self.is_reading:
            self._changes.append(change)
        else:
            apply_change(self._interpreter, change, yields_to_job=False)
            self._start_marks()

    def hasten(self) -> None:
        """Let the changes so far count from the next steps that are made, not from the next line read."""
        self._changes_awaited = len(self._changes)

    def play(self) -> Generator[Wait, None, Handover | JobFault | None]:
        """Until all that can be played has been. None says that this is the job's end."""
        self._chunks = self._job.read_on(self._interpreter)
        self._player.set_corrections(self._interpreter.toolhead.corrections)
        self._join()
        while True:
            yield from until(lambda: self._player.wants_more or self._can_read_again)
            if self._can_read_again:
                self._read_again()
            batch, ending = self._read(self._chunks)
            self._player.add(batch)
            self._machinery.toolhead.part.grow(batch.moves)
            if ending is not _MORE:
                yield from self._player.until_idle()
                return cast(Handover | JobFault | None, ending)
            yield Wait.NONE
            if batch.barrier:
                yield from self._player.until_idle()
                yield from self._machinery.pass_barrier(batch.barrier)

    def stop(self, unplayed: Chunk) -> None:
        """The motion has ended, short of these moves. The interpreter comes back to where it ended."""
        if not self.is_reading:
            return
        self._moves_done, passed = self._split(unplayed)
        self._wind(self._at_moves_done()[0])
        for _, _, event in passed:
            if event.is_allowed_after_fault or self._machinery.hardware.fault is None:
                self._machinery.perform(event)

    def hand_over(self, line: Handover, macros: int) -> list[Frame]:
        """Skip the line at the checkpoint, and the rest of so many of the macros that it is inside."""
        frames = self._interpreter.frames
        given = frames[len(frames) - macros :]
        del frames[len(frames) - macros :]
        if not given:
            frames[-1].next_line += 1
        self._start_marks()
        return given or [Frame(text=line.text)]

    def _split(self, unplayed: Chunk) -> tuple[float, list[Placed]]:
        """Where in the job these moves begin, and those of their events that come before that place."""
        spans = unplayed.moves["span"]
        moves_done = float(spans[0, 0]) if len(spans) else self._moves_read
        moves_over = np.count_nonzero(spans[:, 1] <= moves_done)
        return moves_done, [placed for placed in unplayed.events if placed.moves_before <= moves_over]

    @property
    def _can_read_again(self) -> bool:
        is_awaited = self._changes_applied < self._changes_awaited
        return is_awaited and self._interpreter.is_between_lines and self._player.can_recall

    def _read_again(self) -> None:
        """The nozzle slows as for a sharp corner. Earlier marks stay: the board has yet to get here."""
        moves_done, passed = self._split(self._player.recall())
        while len(self._marks) > 1 and self._marks[-1].first_move > moves_done:
            self._marks.pop()
        self._close_chunks()
        wind(self._interpreter, self._job, self._at(moves_done)[0])
        self._chunks = self._job.read_on(self._interpreter)
        self._changes_applied = len(self._changes)
        self._player.add(Chunk(NO_MOVES, [placed._replace(moves_before=0) for placed in passed]))
        self._join()
        self._mark()

    def _mark_before(self, moves_done: float) -> _Mark:
        return next(each for each in reversed(self._marks) if each.first_move <= moves_done)

    def _at_moves_done(self) -> tuple[Checkpoint, Any]:
        marks = self._marks
        self._moves_done = max(self._moves_done, marks[0].first_move)
        mark = self._mark_before(self._moves_done)
        # A board that has restarted may turn out to have stopped earlier than it seemed.
        oldest_s = mark.snapshot.record["nominal_s"] - HISTORY_S
        while marks[0] is not mark and marks[1].snapshot.record["nominal_s"] < oldest_s:
            marks.popleft()
        return self._at(self._moves_done)

    def _at(self, moves_done: float) -> tuple[Checkpoint, Any]:
        number = int(moves_done)
        mark = self._mark_before(moves_done)
        checkpoint = Checkpoint(mark.snapshot, number - mark.first_move)
        move = None
        if number < self._moves_read:
            move = join_moves(*mark.moves)[checkpoint.moves_done]
            checkpoint = Checkpoint.within(*checkpoint[:2], move, moves_done - number)
        changes = tuple(self._changes[mark.changes_seen :])
        doubtful_mm = max(self.doubtful_mm, self._player.retraction_in_hand_mm()) + self.feeding_mm
        return checkpoint._replace(
            changes=changes, retracted_mm=self.retracted_mm, doubtful_mm=doubtful_mm
        ), move

    def _close_chunks(self) -> None:
        if self._chunks is not None:
            self._chunks.close()
            self._chunks = None

    def _wind(self, checkpoint: Checkpoint) -> None:
        self._close_chunks()
        wind(self._interpreter, self._job, checkpoint)
        self._start_marks()

    def _start_marks(self) -> None:
        self._moves_done = self._moves_read
        self._changes = []
        self._changes_applied = self._changes_awaited = 0
        self._marks.clear()
        self._mark()

    def _mark(self) -> None:
        self._interpreter.session.settle()
        self._marks.append(_Mark(self._moves_read, snapshot(self._interpreter), self._changes_applied, []))

    def _join(self) -> None:
        """A changed offset has shifted the interpreter's position, and the nozzle must follow."""
        moves = travel.straight(self._player, self._interpreter.toolhead.physical_mm)
        moves["span"] = self._moves_read
        self._player.add(Chunk(moves))

    def _read(self, chunks: Chunks) -> tuple[Chunk, object]:
        """Up to a barrier, a fault or enough motion. With it comes `_MORE`, or else what `play` returns."""
        interpreter = self._interpreter
        batch = list[Chunk]()
        enough_s = interpreter.state["nominal_s"] + self._player.pace.batch_s
        while len(batch) < _MOST_CHUNKS and interpreter.state["nominal_s"] < enough_s:
            if self._changes_applied < len(self._changes) and interpreter.is_between_lines:
                if batch:
                    break
                self._apply_changes()
            if (chunk := next(chunks, None)) is None:
                return joined(batch), None
            if chunk.barrier and chunk.barrier.is_request:
                return joined(batch), Handover(interpreter.command_text, chunk.barrier)
            chunk, fault = before_fault(self._player.timeline.limits, chunk)
            batch.append(self._numbered(chunk))
            if fault:
                self._back_to_start_of(fault.source.line)
                return joined(batch), fault
            if chunk.barrier:
                break
            if interpreter.is_between_lines:
                self._mark()
        return joined(batch), _MORE

    def _apply_changes(self) -> None:
        for change in self._changes[self._changes_applied :]:
            apply_change(self._interpreter, change, yields_to_job=True)
        self._changes_applied = len(self._changes)
        self._join()
        self._mark()

    def _numbered(self, chunk: Chunk) -> Chunk:
        if count := len(chunk.moves):
            chunk.moves["span"] = self._moves_read + np.arange(count)[:, None] + (0, 1)
            self._marks[-1].moves.append(chunk.moves)
            self._moves_read += count
        return chunk

    def _back_to_start_of(self, line: int) -> None:
        """A macro that has made no move yet is expanded again, with whatever the owner has put right."""
        marks = self._marks
        while len(marks) > 1 and (marks[-2].first_move, marks[-2].snapshot.line) == (self._moves_read, line):
            marks.pop()
