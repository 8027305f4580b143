"""A machine's motors: planned moves in, each board's payloads out."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, Protocol

import numpy as np

from gcode_host.motion.corrections import Corrections
from gcode_host.motion.encode import Address, Encoder, StepPayloads
from gcode_host.motion.extrusion import trace_extruder
from gcode_host.motion.limits import Limits
from gcode_host.motion.moves import Fault, JobFault, Moves, source_of
from gcode_host.motion.pieces import pieces_of
from gcode_host.motion.runs import Motors, Track
from gcode_host.motion.segments import Floats, trace_towers
from gcode_host.protocol.dictionary import Dictionary
from kinematics.towers import ALLOWED

# Steps are made a window at a time, and no run crosses a window's edge. So the steps do not depend on
# how many windows are made at once, and a pause need not wait for the end of a long move.
WINDOW_S = 0.25


class Wiring(Protocol):
    @property
    def board(self) -> str: ...
    @property
    def oid(self) -> int: ...
    @property
    def invert_direction(self) -> bool: ...


class BoardTiming(NamedTuple):
    dictionary: Dictionary
    ticks_at: Callable[[float], float]  # from print_s


class Stretch(NamedTuple):
    """Whole windows of the plan, and all that is needed to make their steps."""

    moves: Moves  # all that are felt in these windows
    corrections: Corrections
    edges_s: Floats  # in the moves' own time
    print_offset_s: float  # from that time to print_s
    restarts: bool  # the motors' positions and clocks are set afresh
    ends_run: bool  # the motors are at rest after it
    turn: int  # stretches are numbered from 0


class Steppers:
    """`payloads` may run on several threads. Each board's motors then take the stretches in turn."""

    def __init__(
        self, limits: Limits, wiring: Mapping[str, Wiring], boards: Mapping[str, BoardTiming]
    ) -> None:
        self._limits, self._boards = limits, boards
        self._steppers = limits.machine.steppers
        self._rows: dict[str, list[int]] = {}
        for row, stepper in enumerate(self._steppers):
            self._rows.setdefault(wiring[stepper.name].board, []).append(row)
        zeros_mm = [*limits.delta.max_heights_mm, 0.0]
        self._motors = {
            board: Motors(
                [self._steppers[row].step_distance_mm for row in rows], [zeros_mm[row] for row in rows]
            )
            for board, rows in self._rows.items()
        }
        addresses = [
            Address(wiring[each.name].oid, wiring[each.name].invert_direction) for each in self._steppers
        ]
        self._encoders = {
            board: Encoder(boards[board].dictionary, [addresses[row] for row in rows])
            for board, rows in self._rows.items()
        }
        self._turns = dict.fromkeys(self._rows, 0)
        self._turn_changed = threading.Condition()
        self._has_failed = False

    def payloads(self, stretch: Stretch) -> dict[str, StepPayloads]:
        """Raises `JobFault`, before any step is made, if a point fails the kinematics."""
        try:
            tracks = self._trace(stretch)
            return {
                board: self._board_payloads(board, stretch, [tracks[row] for row in rows])
                for board, rows in self._rows.items()
            }
        except BaseException:
            with self._turn_changed:
                self._has_failed = True
                self._turn_changed.notify_all()
            raise

    def resume_at(self, turn: int) -> None:
        """After a failure, go on with this stretch. It must restart the motors."""
        self._turns = dict.fromkeys(self._rows, turn)
        self._has_failed = False

    def _trace(self, stretch: Stretch) -> list[Track]:
        pieces, delta = pieces_of(stretch.moves), self._limits.delta
        guard_mm = float(self._limits.rules["guard_mm"][0])
        towers, breach = trace_towers(pieces, stretch.corrections, delta.towers, guard_mm, stretch.edges_s)
        if breach["verdict"] != ALLOWED:
            error = delta.refusal(breach["tower"], breach["verdict"], float(breach["excess_mm"]))
            move = stretch.moves[max(stretch.moves["start_s"].searchsorted(breach["time_s"]) - 1, 0)]
            detail = str(error).partition(": ")[2]
            raise JobFault(
                source_of(move), Fault(error.kind, detail, tower=error.joint, excess_mm=error.excess)
            )
        tracks = [Track.of(towers, row) for row in range(3)]
        for extruder in self._steppers[3:]:
            smooth_s = stretch.corrections.smooth_s
            track = Track.of(trace_extruder(pieces, smooth_s, extruder.step_distance_mm, stretch.edges_s), 0)
            track.positions_mm[: 2 * track.window_ends[-1] + 1] *= stretch.corrections.feed_scale
            tracks.append(track)
        return tracks

    def _board_payloads(self, board: str, stretch: Stretch, tracks: list[Track]) -> StepPayloads:
        edges_ticks = np.array(
            list(map(self._boards[board].ticks_at, (stretch.edges_s + stretch.print_offset_s).tolist()))
        )
        reset_ticks = int(edges_ticks[0]) if stretch.restarts else None
        motors = self._motors[board]
        with self._in_turn(board, stretch.turn):
            if reset_ticks is not None:
                motors.restart([track.positions_mm[0] for track in tracks], reset_ticks)
            runs = motors.follow(tracks, edges_ticks, stretch.ends_run)
        return self._encoders[board].encode(runs, reset_ticks)

    @contextmanager
    def _in_turn(self, board: str, turn: int) -> Iterator[None]:
        with self._turn_changed:
            self._turn_changed.wait_for(lambda: self._turns[board] == turn or self._has_failed)
            if self._turns[board] != turn:
                raise RuntimeError("an earlier stretch has failed")
        yield
        with self._turn_changed:
            self._turns[board] += 1
            self._turn_changed.notify_all()
