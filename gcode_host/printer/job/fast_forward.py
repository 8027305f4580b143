"""Finds a checkpoint in a job by reading up to it with no printer: for a layer, or for an old journal."""

import math
from collections.abc import Callable
from contextlib import closing
from functools import partial

import numpy as np

from gcode_host.errors import InputError
from gcode_host.extras import new_interpreter
from gcode_host.extras.exclude_object import Exclusion
from gcode_host.extras.probing.events import Descend
from gcode_host.gcode.interpreter import CHUNK_MOVES
from gcode_host.gcode.snapshot import (
    TUNING_KEY,
    Change,
    Snapshot,
    apply_change,
    change_between,
    rewind,
    setting,
    snapshot,
)
from gcode_host.motion.moves import E, Moves, Origin
from gcode_host.part import PrintedPart
from gcode_host.printer.job import journal_v1
from gcode_host.printer.job.checkpoint import REHEARSAL, Checkpoint, wind
from gcode_host.printer.job.job import Job, Times
from gcode_host.printer.job.record import Progress, for_this_host
from gcode_host.printer.travel import lays_bead
from machines.model import Machine

# What a journal lends to a start on a layer: whatever was probed, or may have been the owner's choice.
_LENT = (TUNING_KEY, "ActiveMesh", "Shaping", "Smoothing", "Retracting")
_ON_PATH_MM = 1e-3

# The index of the wanted move in a chunk's moves, if it is there, and the share of it that is done.
Finder = Callable[[Moves], tuple[int, float] | None]


class FastForward:
    """Each search goes on from where the last ended."""

    def __init__(self, job: Job, machine: Machine, start: Snapshot | None) -> None:
        self.has_probed = False
        self._job = job
        self._interpreter = new_interpreter(
            machine, placement=job.placement, ignore=job.ignore, sink=REHEARSAL
        )
        self._part = PrintedPart(machine)
        if start is not None:
            rewind(self._interpreter, start)

    def to_layer(self, layer: int) -> Progress:
        """To its first extrusion."""

        def find(moves: Moves) -> tuple[int, float] | None:
            found = np.flatnonzero(lays_bead(moves) & (moves["layer"] >= layer))
            return (int(found[0]), 0.0) if len(found) else None

        if (progress := self._search(find)) is None:
            raise InputError(
                f"{self._job.name} has {self._job.layers} layers, so it cannot start at layer {layer}."
            )
        return progress

    def borrow(self, lender: Checkpoint) -> None:
        """From a checkpoint on the same layer."""
        interpreter = self._interpreter
        here = snapshot(self._interpreter)
        wind(interpreter, self._job, for_this_host(lender, interpreter, here))
        change = change_between(here, snapshot(interpreter), Origin.WHILE_PRINTING, interpreter.session)
        excluded = interpreter.session[Exclusion].excluded
        rewind(interpreter, here)
        interpreter.session[Exclusion].excluded = excluded
        lent = {key: data for key, data in change.after.items() if key in _LENT}
        apply_change(interpreter, Change(change.before, lent), yields_to_job=False)
        self.has_probed = False

    def to_old_journal(self, record: journal_v1.Record) -> Progress:
        header, old = record
        untuned = dict(header.tuned_after_line)

        def tune() -> None:
            for name, line in list(untuned.items()):
                if self._interpreter.frames[0].next_line > min(line, old.line - 1):
                    journal_v1.tune(self._interpreter, header.tuning, name)
                    del untuned[name]

        # Up to the line first, so that all the tuning is in before its moves are compared with the path.
        is_at_line = self._search(partial(_first_of_line, old.line), tune, old.line)
        tune()
        progress = is_at_line and (
            self._search(partial(_on_path, old)) if old.path_mm else self._here(old.layer)
        )
        if not progress:
            raise InputError(
                f"The journal does not fit line {old.line} of {self._job.name}. Use --from-layer."
            )
        changes = tuple(map(setting, journal_v1.settings_of(old)))
        wind(self._interpreter, self._job, progress.checkpoint)
        for change in changes:
            apply_change(self._interpreter, change, yields_to_job=False)
        checkpoint = Checkpoint(snapshot(self._interpreter), retracted_mm=old.retracted_mm)
        return Progress(checkpoint, old.line, old.layer, self._part.envelope, Times(old.done_s, old.done_s))

    def _search(
        self, find: Finder, between_lines: Callable[[], None] = lambda: None, stop_line: float = math.inf
    ) -> Progress | None:
        """Leaves the interpreter just before the move that is found, or before a command on `stop_line`."""
        interpreter = self._interpreter
        between_lines()
        mark = snapshot(interpreter)
        moves_done = 0
        checkpoint = None
        layer = int(interpreter.state["layer"])
        with closing(self._job.read_on(interpreter)) as chunks:
            for chunk in chunks:
                found = find(chunk.moves)
                self._part.grow(chunk.moves[: found and found[0]])
                if found:
                    move = chunk.moves[found[0]]
                    # A share above 0 makes `wind` go right up to the move.
                    checkpoint = Checkpoint.within(mark, moves_done + found[0], move, max(found[1], 1e-12))
                    layer = int(move["layer"])
                    break
                moves_done += len(chunk.moves)
                self.has_probed |= isinstance(chunk.barrier, Descend)
                if interpreter.is_between_lines and not chunk.barrier:
                    between_lines()
                    interpreter.session.settle()
                    mark = snapshot(interpreter)
                    moves_done = 0
                    if mark.next_line >= stop_line and len(mark.frames) == 1:
                        checkpoint = Checkpoint(mark)
                        break
        if checkpoint is None:
            return None
        wind(interpreter, self._job, checkpoint)
        return self._here(layer)

    def _here(self, layer: int) -> Progress:
        here = snapshot(self._interpreter)
        done_s = self._job.motion_time_s * self._job.bytes_through(here.line) / self._job.size_bytes
        return Progress(Checkpoint(here), here.line, layer, self._part.envelope, Times(done_s, done_s))


def _first_of_line(line: int, moves: Moves) -> tuple[int, float] | None:
    found = np.flatnonzero(moves["line"] >= line)
    return (int(found[0]), 0.0) if len(found) else None


def _on_path(progress: journal_v1.Progress, moves: Moves) -> tuple[int, float] | None:
    """The line's last move that passes nearest to the nozzle and a later point. It may be an arc's chord."""
    own = np.flatnonzero((moves["line"] == progress.line) & (moves["script"] == 0))
    if not len(own):
        return None
    ends_mm = moves["end_mm"][own, :E]
    back_mm = moves["start_mm"][own, :E] - ends_mm
    from_ends_mm = np.array(progress.path_mm)[:, None] - ends_mm
    shares = ((from_ends_mm * back_mm).sum(axis=2) / (back_mm**2).sum(axis=1).clip(min=1e-18)).clip(0, 1)
    misses_mm = np.linalg.norm(from_ends_mm - shares[..., None] * back_mm, axis=2).sum(axis=0)
    index = int(np.flatnonzero(misses_mm <= misses_mm.min() + 1e-9)[-1])
    if misses_mm[index] > _ON_PATH_MM and len(own) == len(moves) == CHUNK_MOVES:
        return None  # The arc goes on in the next chunk.
    left_share = float(shares[0, index]) if back_mm[index].any() else progress.left_share
    return int(own[index]), 1 - left_share
