"""Follows what the board has executed: for the journal, for the status and for scripts."""

from typing import Any

from msgspec.structs import replace

from gcode_host.extras.heaters import adopt_heaters
from gcode_host.gcode.snapshot import Snapshot, apply_change, restore
from gcode_host.motion.moves import E
from gcode_host.printer.job.checkpoint import Checkpoint
from gcode_host.printer.job.journal import Journal
from gcode_host.printer.job.reader import Reader
from gcode_host.printer.job.record import Header, Progress, Record
from gcode_host.printer.job.state import JobState
from gcode_host.printer.machinery import Machinery

_NOTE_S = 0.2
_ABOVE_PURGE_MM = 1.0


class Recorder:
    """For one attempt. An earlier journal is left alone until this one has something to lose."""

    def __init__(
        self, journal: Journal, machinery: Machinery, reader: Reader, start: Record | Snapshot
    ) -> None:
        assert machinery.attempt is not None
        self._journal = journal
        self._machinery = machinery
        self._reader = reader
        self._attempt = machinery.attempt
        self._progress: Progress | None = None
        self._noted_made_s = machinery.player.made_s
        self._has_complained = False
        if isinstance(start, Record):
            self._header = replace(start.header, port=journal.port)
            self._attempt.layer = start.progress.layer
            self._attempt.times = replace(start.progress.times)
            self._attempt.started_s -= start.progress.times.printing_s
        else:
            self._header = Header.of(self._attempt.job, machinery.machine, start, journal.port)
        self.note_progress(is_final=True)

    @property
    def has_record(self) -> bool:
        return self._progress is not None

    def note_progress(self, is_final: bool = False) -> None:
        machinery = self._machinery
        attempt = self._attempt
        now_s = machinery.loop.now_s()
        part = machinery.toolhead.part
        if now_s - attempt.noted_s < _NOTE_S and not is_final:
            return
        checkpoint, move = self._reader.locate()
        self._note_times(now_s)
        record = checkpoint.snapshot.record
        if self._reader.is_reading or is_final:  # In a pause it stays the line that paused.
            attempt.line = (
                min(checkpoint.snapshot.line, attempt.job.line_count) if move is None else int(move["line"])
            )
        attempt.layer = max(attempt.layer, int((record if move is None else move)["layer"]))
        attempt.filament_mm = float(record["nozzle_mm"][E] if move is None else move["start_mm"][E])
        attempt.filament_mm += checkpoint.done_mm[E]
        if attempt.state.is_moving and not machinery.is_serving():
            self._show(checkpoint, move)
        if part.exists and (attempt.layer or part.top_mm > _ABOVE_PURGE_MM):
            self._write(
                Progress(checkpoint, attempt.line, attempt.layer, part.envelope, replace(attempt.times))
            )

    def show_executed(self) -> None:
        """Bring the printer's interpreter to what the board has executed."""
        self._show(*self._reader.locate())

    def discard(self) -> None:
        if self._progress is not None:
            self._progress = None
            self._journal.write(None)

    def _note_times(self, now_s: float) -> None:
        machinery = self._machinery
        attempt = self._attempt
        queued_s = max(machinery.hardware.boards.motion_end_print_s - machinery.hardware.now_print_s(), 0.0)
        made_s = float(machinery.player.made_s - queued_s)
        if attempt.state is JobState.PRINTING:
            attempt.times.done_s += (made_s - self._noted_made_s) * attempt.times.pace
            if machinery.toolhead.part.exists:
                attempt.times.printing_s += now_s - attempt.noted_s
        self._noted_made_s = made_s
        attempt.noted_s = now_s

    def _show(self, checkpoint: Checkpoint, move: Any) -> None:
        machinery = self._machinery
        interpreter = self._machinery.interpreter
        state = interpreter.state
        toolhead = interpreter.toolhead
        restore(interpreter, checkpoint.snapshot)
        if move is not None:
            state["nozzle_mm"] = move["start_mm"] + checkpoint.done_mm
        toolhead.set_physical_position(toolhead.physical_mm)
        for change in checkpoint.changes:
            apply_change(interpreter, change, yields_to_job=True)
        state["left_share"] = 1.0
        state["arc_chords_done"] = 0
        state["homed"] = machinery.toolhead.is_homed
        adopt_heaters(interpreter, machinery.hardware.parts.heaters)
        if not machinery.job_state.is_moving:
            machinery.toolhead.inform(interpreter)

    def _write(self, progress: Progress) -> None:
        if progress != self._progress:
            self._progress = progress
            self._journal.write(Record(self._header, progress))
        if (error := self._journal.error) and not self._has_complained:
            self._has_complained = True
            self._machinery.console.complain(
                f"The journal cannot be written ({error}). The print goes on, but may not be resumable."
            )
