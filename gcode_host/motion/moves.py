"""What flows through the pipeline: arrays of moves, with events between them."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from gcode_host.errors import HostError

X, Y, Z, E = range(4)

# Bits of `flags`.
UNHOMED = 1  # asks the towers to move while their position is unknown
COLD = 2  # moves filament while the hotend is predicted to be cold
START_PLACED = 4  # the start's X and Y follow the job's placement
END_PLACED = 8
NEAR_LIMIT = 16  # input shaping could take it past a limit
RELATIVE = 32  # under G91
ABSOLUTE_E = 64  # its line names an E above 0, under M82
UNDER_BED = 128  # a line of the job itself names a Z below 0

# One straight move in machine space, before mesh and shaping. A dwell has no length.
MOVE = np.dtype(
    [
        # From the interpreter.
        ("line", "i8"),  # of the job; for a move in a macro, the line that called it
        ("script", "i4"),  # 0, or the macro text that `Interpreter.describe` knows by this number
        ("script_line", "i4"),
        ("layer", "i4"),
        ("flags", "i4"),
        ("start_mm", "f8", 4),  # X, Y, Z, E
        ("end_mm", "f8", 4),
        ("speed_mm_s", "f8"),
        ("accel_mm_s2", "f8"),
        ("corner_speed_mm_s", "f8"),
        ("cruise_ratio", "f8"),
        ("advance_s", "f8"),
        ("dwell_s", "f8"),
        # From a live job's reader: how many of the job's moves are done at this one's start, and at its end.
        ("span", "f8", 2),
        # From `Limits.inspect`.
        ("verdict", "i2"),
        ("tower", "i2"),  # that the verdict names, or -1
        ("slowed_by", "i2"),  # the limit that lowered the speed
        ("slowed_tower", "i2"),
        ("excess", "f8"),  # mm; mm² for over-extrusion
        ("headroom_mm", "f8", 3),  # of each carriage at its peak; infinite if the towers rest
        ("length_mm", "f8"),  # of the nozzle's path, or of filament if the nozzle rests
        ("speed_limit_mm_s", "f8"),
        ("accel_limit_mm_s2", "f8"),
        # From the planner: a trapezoid.
        ("junction_mm2_s2", "f8"),  # the greatest squared speed at which it may begin
        ("backlog_bytes", "f8"),  # predicted to be waiting for the line when it ends
        ("start_s", "f8"),
        ("start_mm_s", "f8"),
        ("cruise_mm_s", "f8"),
        ("accel_s", "f8"),
        ("cruise_s", "f8"),  # a dwell's whole time
        ("decel_s", "f8"),
    ]
)
Moves = Annotated[NDArray[Any], MOVE]
NO_MOVES: Moves = np.zeros(0, MOVE)
_RAW_MOVE = np.dtype((np.void, MOVE.itemsize))


def join_moves(*parts: Moves) -> Moves:
    """A new array of these moves. NumPy copies raw rows many times faster than records."""
    return np.concatenate([part.view(_RAW_MOVE) for part in parts]).view(MOVE)


def durations_s(moves: Moves) -> NDArray[np.float64]:
    return moves["accel_s"] + moves["cruise_s"] + moves["decel_s"]


class Access(IntEnum):
    """How far a job has the printer to itself."""

    NO_JOB = 0
    PAUSED = 1
    PRINTING = 2


class Origin(IntEnum):
    """Where a change to a job's settings comes from, from the surest sign of the owner's will."""

    NOWHERE = 0
    WHILE_PRINTING = 1
    TYPED_IN_PAUSE = 2
    MACRO_IN_PAUSE = 3


class Event(Struct, frozen=True):
    """Something that happens between two moves, without slowing them. Its class states its traits."""

    is_timed: ClassVar[bool] = False  # the board is told ahead, so that it happens in step with the motion
    is_kept: ClassVar[bool] = False  # a checkpoint keeps the last one for each device that its texts name
    lasts_from: ClassVar[Origin] = Origin.MACRO_IN_PAUSE  # the last origin whose change the job takes over
    allowed_until: ClassVar[Access] = Access.PRINTING  # for a line that is not the job's
    is_allowed_after_fault: ClassVar[bool] = False


class Barrier(Event, frozen=True):
    """An event for which motion comes to rest. Nothing after it is interpreted until it is done."""

    is_wait: ClassVar[bool] = False  # it changes nothing, so timers' scripts may run meanwhile
    is_request: ClassVar[bool] = False  # it changes the job's state: the job is first brought to rest


class Fault(Event, frozen=True):
    """A line that cannot be carried out. `count` lines, from this one on, have the same fault."""

    kind: str
    message: str
    count: int = 1
    tower: str | None = None
    excess_mm: float | None = None


class Source(NamedTuple):
    """Where something comes from; the fields are those of a move."""

    line: int
    script: int = 0
    script_line: int = 0
    layer: int = 0


class Placed(NamedTuple):
    """An event, and the number of its chunk's moves that come before it."""

    moves_before: int
    source: Source
    event: Event


class Chunk(NamedTuple):
    moves: Moves
    events: Sequence[Placed] = ()

    @property
    def barrier(self) -> Barrier | None:
        """A barrier is always the last thing in its chunk."""
        last = self.events[-1].event if self.events else None
        return last if isinstance(last, Barrier) else None


class Cue(NamedTuple):
    """An event with its planned time."""

    print_s: float
    source: Source
    event: Event


class JobFault(HostError):
    """A fault that stops motion from being queued."""

    def __init__(self, source: Source, fault: Fault) -> None:
        super().__init__(f"line {source.line}: {fault.kind}: {fault.message}")
        self.source = source
        self.fault = fault


def source_of(move: Any) -> Source:
    return Source(int(move["line"]), int(move["script"]), int(move["script_line"]), int(move["layer"]))
