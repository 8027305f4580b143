"""What the board has executed of a job, as one value. Every way of carrying on starts from one."""

from contextlib import closing
from typing import Any, NamedTuple

from gcode_host.extras.display_status import Display
from gcode_host.extras.exclude_object import forget_objects
from gcode_host.extras.heaters import Heating
from gcode_host.extras.pause_resume import Paused
from gcode_host.extras.print_stats import LayerCount
from gcode_host.gcode.interpreter import CHUNK_MOVES, Chunks, Interpreter
from gcode_host.gcode.sink import DRY_RUN
from gcode_host.gcode.snapshot import Change, Snapshot, apply_change, rewind, snapshot
from gcode_host.gcode.state import initial_state
from gcode_host.motion.moves import E
from gcode_host.printer.job.job import Job
from kinematics.frames import Pose

# A job is checked from these, so it is printed from them too, whatever was typed or printed before.
_FRESH_FIELDS = (
    "relative", "relative_e", "unit_mm", "plane", "origin_mm", "gcode_e_mm", "retracted_mm", "layer",
    "firmware_retracted", "layer_z_mm", "layer_height_mm", "extruded_z_mm", "layers_noted", "layer_started",
)  # fmt: skip

# For reading a job with no printer, as a live printer would read it.
REHEARSAL = DRY_RUN._replace(marks_commands=True)


class Checkpoint(NamedTuple):
    """A snapshot from between two lines, and what has happened since.

    No macro was expanded in between, so reading on from it gives the same moves again.
    """

    snapshot: Snapshot
    moves_done: int = 0
    share_done: float = 0.0  # of the next move
    done_mm: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 0.0)  # of that move, in X, Y, Z and E
    changes: tuple[Change, ...] = ()  # that scripts have made
    retracted_mm: float = 0.0  # by pausing, and not by the job
    doubtful_mm: float = (
        0.0  # by steps that the board had been sent, and may have made before it stopped dead
    )

    @classmethod
    def within(cls, snapshot: Snapshot, moves_done: int, move: Any, share: float) -> "Checkpoint":
        return cls(snapshot, moves_done, share, tuple(((move["end_mm"] - move["start_mm"]) * share).tolist()))


def prepare_for_job(interpreter: Interpreter, placement: Pose) -> None:
    """Forget what belonged to the last job. Offsets, meshes, variables and the like stay."""
    fresh = initial_state(interpreter.machine)[0]
    for name in _FRESH_FIELDS:
        interpreter.state[name] = fresh[name]
    interpreter.state["nozzle_mm"][E] = 0.0
    interpreter.toolhead.place(placement)
    forget_objects(interpreter)
    interpreter.session.add(Paused())
    interpreter.session.add(LayerCount())
    interpreter.session[Display].progress = 0.0
    interpreter.session[Heating].printing_c = 0.0


def wind(interpreter: Interpreter, job: Job, checkpoint: Checkpoint) -> None:
    """Bring an interpreter that `marks_commands` to a checkpoint, to read on from that very point."""
    rewind(interpreter, checkpoint.snapshot)
    if checkpoint.moves_done or checkpoint.share_done:
        with closing(job.read_on(interpreter)) as chunks:
            is_there = _pass_moves(interpreter, chunks, checkpoint.moves_done)
            arrival = snapshot(interpreter)
        # A command that makes several moves, as probing does, starts again.
        rewind(interpreter, arrival if is_there else checkpoint.snapshot)
        if is_there:
            _cut_next_move(interpreter.state, checkpoint)
    for change in checkpoint.changes:
        apply_change(interpreter, change, yields_to_job=True)


def _pass_moves(interpreter: Interpreter, chunks: Chunks, count: int) -> bool:
    """Stop just before the next move, or at a command."""
    while True:
        with interpreter.holding_at_most(min(count, CHUNK_MOVES)):
            passed = len(next(chunks).moves)
        count -= passed
        if not count or passed < CHUNK_MOVES:
            return not count


def _cut_next_move(state: Any, checkpoint: Checkpoint) -> None:
    state["nozzle_mm"] += checkpoint.done_mm
    state["retracted_mm"] = max(state["retracted_mm"] - checkpoint.done_mm[E], 0.0)
    state["left_share"] *= 1 - checkpoint.share_done
