"""Rehearses what is left of a job, as against a change that the owner is making."""

from collections.abc import Generator
from contextlib import closing
from functools import cached_property
from typing import Any

import numpy as np

from gcode_host.errors import HostError
from gcode_host.extras import new_interpreter
from gcode_host.gcode.frames import Frame
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.gcode.snapshot import Change, Snapshot, apply_change, rewind, tuning_changed
from gcode_host.motion.corrections import SetCorrections
from gcode_host.motion.limits import Limits
from gcode_host.motion.moves import JobFault, Z
from gcode_host.printer.job.checkpoint import REHEARSAL, Checkpoint, wind
from gcode_host.printer.job.job import Job
from gcode_host.printer.job.margins import Margins
from gcode_host.printer.job.reader import Reader
from gcode_host.printer.machinery import Machinery
from gcode_host.printer.player import before_fault, explain_fault, joined
from gcode_host.printer.travel import lays_bead
from gcode_host.waiting import Steps, Wait

# Other changes, as of speed, cannot take a move past a limit.
_MOVING = {"offset_mm", "extrude_factor", "skew_xy", "skew_xz", "skew_yz", "ActiveMesh", "Retracting"}
_NEXT_LAYER_MM = 1.0
# So much is read before the printer gets a turn.
_TURN_MOVES = 500
_TURN_CHUNKS = 20


class Outlook:
    def __init__(self, machinery: Machinery, job: Job) -> None:
        self._machinery = machinery
        self._job = job
        self._margins = job.margins

    def admit(self, change: Change, reader: Reader) -> Steps:
        """Raises `HostError` if the job's printing cannot take it. The job goes on while this reads."""
        changed = tuning_changed(change)
        if not changed.keys() & _MOVING:
            return
        checkpoint = reader.checkpoint()
        if checkpoint.snapshot.record["layer"] and (margins := self._margins_after(changed)):
            self._margins = margins
            return
        wind(self._interpreter, self._job, checkpoint)
        apply_change(self._interpreter, change, yields_to_job=False)
        margins, faults = yield from self._survey()
        printing = [
            each for each in faults if not each.source.script and each.source.line <= margins.last_bead_line
        ]
        if printing:
            raise HostError(f"That would spoil the job at {printing[0]}. Nothing is changed.")
        self._margins = margins
        self._warn_of(faults)

    def review(self, checkpoint: Checkpoint) -> Steps:
        """Say what will fault in a job that is carried on from a checkpoint."""
        wind(self._interpreter, self._job, checkpoint)
        self._margins, faults = yield from self._survey()
        self._warn_of(faults)

    def macros_that_only_pause(self, before_pause: Snapshot) -> int:
        """How many of the macros round a pausing line run to their end at once, as an M600 that parks must.

        One that goes on to print waits for the resume, and so do those that called it.
        """
        interpreter = self._interpreter
        top_mm = self._machinery.toolhead.part.top_mm
        macros = before_pause.frames[1:]
        for count in range(len(macros)):
            rewind(interpreter, before_pause._replace(frames=before_pause.frames[:1]))
            frames = [Frame(*each) for each in macros[-count - 1 :]]
            moves = joined([*interpreter.run_frames(frames), interpreter.take_chunk()]).moves
            if (moves["end_mm"][lays_bead(moves), Z] < top_mm + _NEXT_LAYER_MM).any():
                return count
        return len(macros)

    @cached_property
    def _interpreter(self) -> Interpreter:
        return new_interpreter(self._machinery.machine, ignore=self._job.ignore, sink=REHEARSAL)

    def _warn_of(self, faults: list[JobFault]) -> None:
        if faults:
            text = explain_fault(self._interpreter, faults[0])
            self._machinery.console.inform(
                f"As things are, the job will pause at line {faults[0].source.line}: {text}."
            )

    def _margins_after(self, changed: dict[str, tuple[Any, Any]]) -> Margins | None:
        shift_mm = np.subtract(*changed.get("offset_mm", ([0] * 3, [0] * 3))[::-1])
        old_flow, new_flow = changed.get("extrude_factor", (1.0, 1.0))
        if shift_mm[:Z].any() or changed.keys() & _MOVING - {"offset_mm", "extrude_factor"}:
            return None
        return self._margins.after(float(shift_mm[Z]), new_flow / old_flow)

    def _survey(self) -> Generator[Wait, None, tuple[Margins, list[JobFault]]]:
        """The first fault in a macro, and the first in the job's own lines."""
        interpreter = self._interpreter
        machine = self._machinery.machine
        limits = Limits(machine, self._machinery.player.timeline.limits.board)
        limits.set_corrections(interpreter.toolhead.corrections)
        margins = Margins()
        faults = dict[bool, JobFault]()
        with closing(self._job.read_on(interpreter)) as chunks:
            for count, chunk in enumerate(chunks):
                if fault := before_fault(limits, chunk)[1]:
                    faults.setdefault(bool(fault.source.script), fault)
                margins.add(chunk.moves, machine, limits.corrections.mesh)
                if isinstance(chunk.barrier, SetCorrections):
                    limits.set_corrections(chunk.barrier.corrections)
                if len(chunk.moves) > _TURN_MOVES or not count % _TURN_CHUNKS:
                    yield Wait.NONE
        return margins, list(faults.values())
