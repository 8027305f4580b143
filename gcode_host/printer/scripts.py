"""G-code that the job's reader does not play: typed lines, templates, and a job's line that pauses it.

While the job moves, a script can only change its settings. For anything more the job is held first, so a
script never shares the job's motion, its modes or its interpreter.
"""

import math
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from gcode_host.errors import HostError
from gcode_host.extras.pause_resume import JOB_COMMANDS
from gcode_host.gcode.events import EmergencyStop, Words
from gcode_host.gcode.frames import Frame
from gcode_host.gcode.interpreter import Chunks, Interpreter, command_named
from gcode_host.gcode.snapshot import Snapshot, restore, snapshot
from gcode_host.link.faults import HardwareFault
from gcode_host.motion.moves import Access, Barrier, Chunk, Fault, Origin
from gcode_host.printer.hardware.plain_moves import MoveInterrupted
from gcode_host.printer.job.control import JobControl
from gcode_host.printer.machinery import Machinery
from gcode_host.printer.player import ColdExtrusion, before_fault, explain_fault, joined, moves_filament
from gcode_host.waiting import Steps, Wait, until

_MOST_QUEUED_S = 30.0
_MOST_WAIT_ON_PART_S = 3.0  # a hot nozzle that rests for longer melts its way in
_MOST_UNPLAYED_MOVES = 50_000  # a longer macro starts to play before it has all been checked
_REFUSALS = {
    Access.PAUSED: "That cannot be done while a job is printing. Pause it first.",
    Access.NO_JOB: "That cannot be done during a job. Cancel it first.",
}


class Line(NamedTuple):
    """It is checked up to each barrier before any of that is played, and a fault undoes that much."""

    make_chunks: Callable[[], Chunks]
    is_owners: bool = False  # typed, and a plain command or a macro of that name
    is_jobs: bool = False  # so that what is refused during a job is allowed
    is_on_time: bool = False  # a timer's, which does not wait for motion that is queued


class RefusedLine(HostError):
    """A line that was not the job's has a fault."""


class Scripts:
    def __init__(self, machinery: Machinery, control: JobControl) -> None:
        self._machinery = machinery
        self._interpreter = machinery.interpreter
        self._player = machinery.player
        self._control = control

    def typed(self, text: str) -> Line:
        command = command_named(text)
        name = command.name if command else ""
        is_owners = name in self._interpreter.builtins and name not in JOB_COMMANDS
        return Line(partial(self._interpreter.run_script, text, ""), is_owners)

    def run(self, lines: Iterable[Line]) -> Steps:
        """One request, up to its first line that is refused. It is over once the last moves are queued."""
        if len(self._interpreter.frames) > 1:
            yield from self._run_meanwhile(lines)
            return
        control = self._control
        control.follow_job()
        try:
            for index, line in enumerate(lines):
                if index:  # Not after the last, or a stop could report a request that is done as given up.
                    yield Wait.BETWEEN_LINES
                try:
                    yield from self._run_line(line)
                except (HardwareFault, MoveInterrupted):
                    raise
                except HostError:
                    yield from self._end_line()
                    raise
                yield from self._end_line()
                if control.restart_requested:
                    return
        finally:
            control.end_script()

    def clean_up(self) -> Steps:
        """What handlers that were given up have left undone, such as putting the probe away."""
        cleanups = self._interpreter.cleanups
        while cleanups and self._machinery.hardware.fault is None:
            try:
                yield from self._run_line(
                    Line(partial(cleanups.pop(), self._interpreter), is_jobs=True), False
                )
                yield from self._player.until_idle()
            except RefusedLine as error:
                self._machinery.console.complain(str(error))

    def _run_meanwhile(self, lines: Iterable[Line]) -> Steps:
        """A timer's script is no part of the one that waits, and may call the same macros."""
        interpreter = self._interpreter
        waiting = interpreter.frames, interpreter.cleanups
        interpreter.frames = [Frame()]
        interpreter.cleanups = []
        try:
            for line in lines:
                yield from self._run_line(line)
        finally:
            interpreter.frames, interpreter.cleanups = waiting

    def _end_line(self) -> Steps:
        yield from self.clean_up()
        yield from self._control.end_line()

    def _run_line(self, line: Line, may_start_again: bool = True) -> Steps:
        """A line that stops the job is read again once it has, since a macro may ask where the nozzle is."""
        interpreter = self._interpreter
        control = self._control
        saved = snapshot(interpreter)
        origin = control.origin(line.is_owners)
        try:
            with closing(self._batches(line)) as batches:
                for batch in batches:
                    self._admit(batch.barrier, line)
                    is_request = batch.barrier is not None and batch.barrier.is_request
                    if not (may_start_again and is_request):
                        self._check(batch)
                    if may_start_again and (is_request or self._needs_rest(batch, saved)):
                        break
                    may_start_again = False
                    origin = max(origin, control.origin(line.is_owners))
                    yield from control.take_over(saved, snapshot(interpreter), origin, line.is_owners)
                    if origin > Origin.WHILE_PRINTING and not line.is_owners:
                        control.note_pausing(batch.moves)
                    yield from self._play(batch, line)
                    saved = snapshot(interpreter)
                    if batch.barrier:
                        yield from self._pass(batch.barrier)
                        saved = snapshot(interpreter)
                else:
                    return
            self._undo(saved)
        except BaseException:
            self._undo(saved)
            raise
        yield from control.prepare_for(batch.barrier)
        yield from self.clean_up()
        yield from self._run_line(line, may_start_again=False)

    def _batches(self, line: Line) -> Generator[Chunk, None, None]:
        batch = list[Chunk]()
        move_count = 0
        with closing(_to_the_end(self._interpreter, line.make_chunks)) as chunks:
            for chunk in chunks:
                batch.append(chunk)
                move_count += len(chunk.moves)
                is_faulty = any(isinstance(placed.event, Fault) for placed in chunk.events)
                if chunk.barrier or is_faulty or move_count > _MOST_UNPLAYED_MOVES:
                    yield joined(batch)
                    batch = []
                    move_count = 0
        yield joined(batch)

    def _undo(self, saved: Snapshot) -> None:
        self._interpreter.take_chunk()
        restore(self._interpreter, saved)
        if not (self._machinery.job_state.is_moving or self._player.timeline.has_motion):
            self._machinery.toolhead.inform(self._interpreter)

    def _admit(self, barrier: Barrier | None, line: Line) -> None:
        """A printer that has stopped for good can always be restarted."""
        machinery = self._machinery
        if barrier is None or line.is_jobs or (machinery.hardware.fault and barrier.is_allowed_after_fault):
            return
        if machinery.job_state.access > barrier.allowed_until:
            raise RefusedLine(_REFUSALS[barrier.allowed_until])

    def _check(self, batch: Chunk) -> None:
        hardware = self._machinery.hardware
        fault = before_fault(self._player.timeline.limits, batch)[1]
        needs_boards = len(batch.moves) or not all(
            placed.event.is_allowed_after_fault for placed in batch.events
        )
        if hardware.fault and needs_boards and not (fault and not len(batch.moves)):
            raise RefusedLine(f"The printer has stopped. {hardware.fault}")
        if fault:
            raise RefusedLine(explain_fault(self._interpreter, fault))
        if not hardware.can_extrude and moves_filament(batch.moves):
            raise RefusedLine(str(ColdExtrusion()))

    def _needs_rest(self, batch: Chunk, before: Snapshot) -> bool:
        """A babystep does not: the job's own moves take it up."""
        if not self._machinery.job_state.is_moving or isinstance(batch.barrier, EmergencyStop):
            return False
        moves = batch.moves
        travel_mm = np.abs(moves["end_mm"] - moves["start_mm"]).sum()
        shift_mm = np.abs(self._interpreter.state["offset_mm"] - before.record["offset_mm"]).sum()
        return bool(batch.barrier or moves["dwell_s"].any() or travel_mm > shift_mm + 1e-9)

    def _play(self, batch: Chunk, line: Line) -> Steps:
        machinery = self._machinery
        player = self._player
        events = batch.events[:-1] if batch.barrier else batch.events
        at_once = list(events)
        if not machinery.job_state.is_moving:
            if len(batch.moves):
                yield from until(lambda: player.timeline.ready_s <= _MOST_QUEUED_S)
            is_free = line.is_on_time or player.is_idle or machinery.hardware.fault is not None
            is_timed = [
                not (isinstance(each.event, Words) or (is_free and not each.moves_before)) for each in events
            ]
            at_once = [each for each, waits in zip(events, is_timed, strict=True) if not waits]
            if len(batch.moves) or any(is_timed):
                is_prompt = not machinery.job_state.has_job
                player.add(Chunk(batch.moves, list(compress(events, is_timed))), is_prompt)
        for placed in at_once:
            machinery.perform(placed.event)

    def _pass(self, barrier: Barrier) -> Steps:
        loop = self._machinery.loop
        leave_s = loop.now_s() + _MOST_WAIT_ON_PART_S
        with closing(self._machinery.pass_barrier(barrier)) as steps:
            for wait in steps:
                if barrier.is_wait and loop.now_s() > leave_s and self._player.is_idle:
                    leave_s = math.inf
                    yield from self._control.leave_part()
                yield Wait.OPEN if barrier.is_wait else wait


def _to_the_end(interpreter: Interpreter, make_chunks: Callable[[], Chunks]) -> Generator[Chunk, None, None]:
    yield from make_chunks()
    yield interpreter.take_chunk()
