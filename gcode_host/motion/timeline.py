"""The motion that is planned or playing. Chunks go in; stretches of whole windows come out on demand."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from gcode_host.motion import cutting
from gcode_host.motion.board_limits import BoardLimits
from gcode_host.motion.mesh import corrected_z
from gcode_host.motion.moves import (
    NO_MOVES,
    Chunk,
    Cue,
    E,
    Fault,
    JobFault,
    Moves,
    Placed,
    Source,
    durations_s,
    join_moves,
    source_of,
)
from gcode_host.motion.planner import Plan, Planner
from gcode_host.motion.steppers import WINDOW_S, BoardTiming, Steppers, Stretch, Wiring
from machines.model import Machine

Point = tuple[float, float, float]

HISTORY_S = 10.0  # how far behind the last stretch `locate` and `abandon` can look
_MOST_WINDOWS = 256
_SAME_PLACE_MM = 1e-4
_cue_time = attrgetter("print_s")


class Place(NamedTuple):
    """A point of the plan, in the moves' coordinates."""

    source: Source
    position_mm: Point
    filament_mm: float  # net, since the timeline was made
    speed_mm_s: float
    moves_done: float  # by the moves' `span`


class Timeline:
    """Motion comes in *runs*, from rest to rest.

    `add` chunks, then `start` the run at a print time. Call `next_stretch` for `steppers.payloads`, and
    `take_cues`, and keep adding. A barrier or `finish` lets the run end. `is_running` is false once its last
    stretch is taken; only then may the position or the corrections change.
    """

    def __init__(
        self, machine: Machine, wiring: Mapping[str, Wiring], boards: Mapping[str, BoardTiming]
    ) -> None:
        used = {wiring[stepper.name].board for stepper in machine.steppers}
        self.planner = Planner(machine, BoardLimits.least({name: boards[name].dictionary for name in used}))
        self.limits = self.planner.limits
        self.steppers = Steppers(self.limits, wiring, boards)
        self.is_running = False
        self.has_motion = False  # moves have been added whose stretches have not all been taken
        # Physical, after all that is added.
        self.position_mm: Point = tuple(self.limits.delta.home_mm.tolist())
        self.filament_mm = 0.0
        self._corrections = self.limits.corrections
        self._moves = NO_MOVES
        self._cues: list[Cue] = []  # in the moves' time, as is all else here but for names with `print`
        self._cues_taken = 0
        self._ends_at_rest = True
        self._run_start_s = self._made_s = self._print_offset_s = 0.0
        self._windows = self._turn = 0
        self._restarts = True

    # Adding.

    def set_position(self, physical_mm: Point) -> None:
        """After homing or any other direct move. The steppers must be idle when the next run is sent."""
        if self.has_motion:
            raise RuntimeError("the position cannot change while motion is planned")
        self.position_mm, self._restarts = physical_mm, True

    def add(self, chunk: Chunk) -> None:
        """Raises `JobFault` for the chunk's first fault. Filament carries on from where it is.

        A fault that shows only on the shaped path is raised once its move is planned: then `brake`.
        """
        moves = chunk.moves
        self._refuse_faults(chunk, self.limits.inspect(moves))
        if len(moves):
            chunk = self._follow_on(chunk)
        self._accept(self.planner.push_inspected(chunk), ends_at_rest=chunk.barrier is not None)

    def finish(self) -> None:
        """Plan all that has been added, to end at rest."""
        self._accept(self.planner.finish(), ends_at_rest=True)

    @property
    def ready_s(self) -> float:
        """How much more motion `next_stretch` can give before it needs more chunks, or `finish`."""
        return max(self._final_s - self._made_s, 0.0) if self.has_motion else 0.0

    # Playing.

    def start(self, print_s: float) -> None:
        """The run's first window begins at this time, which is not before the last run's end."""
        if self.is_running or not self.has_motion:
            raise RuntimeError("there is no run to start")
        self.is_running, self._print_offset_s = True, print_s - self._run_start_s

    @property
    def made_print_s(self) -> float:
        """The end of the last stretch."""
        return self._made_s + self._print_offset_s

    def next_stretch(self, until_print_s: float = math.inf) -> Stretch | None:
        """The next windows that are planned and that begin before this time, if there are any."""
        if not self.is_running:
            return None
        final_s, reach_s = self._final_s, self._corrections.reach_s
        planned = (final_s - self._run_start_s) / WINDOW_S
        planned = max(math.ceil(planned - 1e-6), 1) if self._ends_at_rest else math.floor(planned)
        wanted = min(
            (until_print_s - self._print_offset_s - self._run_start_s) / WINDOW_S,
            self._windows + _MOST_WINDOWS,
        )
        windows = min(max(planned, self._windows + self._ends_at_rest), math.ceil(wanted))
        if windows <= self._windows:
            return None
        edges_s = self._run_start_s + WINDOW_S * np.arange(self._windows, windows + 1)
        ends_run = self._ends_at_rest and windows >= planned
        if ends_run:
            edges_s[-1] = max(final_s, edges_s[-2] + 1e-6)
            self.is_running = self.has_motion = False
        # A little more than is felt, so that rounding cannot leave a move out.
        moves = self._moves_between(edges_s[0] - reach_s - 1e-6, edges_s[-1] + reach_s + 1e-6)
        stretch = Stretch(
            moves, self._corrections, edges_s, self._print_offset_s, self._restarts, ends_run, self._turn
        )
        self._windows, self._made_s, self._restarts, self._turn = (
            windows,
            float(edges_s[-1]),
            False,
            self._turn + 1,
        )
        return stretch

    def take_cues(self) -> list[Cue]:
        """The events up to the end of the last stretch, with their print times. With no motion, all of them.

        An event that came with no motion has the time at which the last run ended.
        """
        if self.has_motion and not self.is_running:
            return []
        after = bisect_right(self._cues, self._made_s, key=_cue_time) if self.has_motion else len(self._cues)
        cues, self._cues_taken = self._cues[self._cues_taken : after], max(after, self._cues_taken)
        made_s, offset_s = self._made_s, self._print_offset_s
        return [Cue(min(time_s, made_s) + offset_s, source, event) for time_s, source, event in cues]

    def locate(self, print_s: float) -> Place | None:
        """Where the plan of the present run, or else of the last one, is at this time."""
        if not len(self._moves):
            return None
        time_s = self._plan_s(print_s)
        move = self._moves[cutting.index_at(self._moves, time_s)]
        phases_s = cutting.phases_until(move, time_s)
        done_mm = cutting.distance_mm(move, *phases_s)
        x_mm, y_mm, z_mm, e_mm = cutting.point_along(move, done_mm).tolist()
        speed_mm_s = float(move["start_mm_s"] + move["accel_limit_mm_s2"] * (phases_s[0] - phases_s[2]))
        moves_done = cutting.span_along(move, done_mm, phases_s[1])
        return Place(source_of(move), (x_mm, y_mm, z_mm), e_mm, speed_mm_s, moves_done)

    def playing(self, from_print_s: float, until_print_s: float) -> Moves:
        return self._moves_between(self._plan_s(from_print_s), self._plan_s(until_print_s))

    def upcoming(self, duration_s: float) -> Moves:
        """The planned moves that play within this time after the last stretch."""
        return self._moves_between(self._made_s, self._made_s + duration_s) if self.has_motion else NO_MOVES

    # Stopping early.

    def brake(self) -> Chunk:
        """Slow to rest along the path, straight after the last stretch. Returns what is then left unplayed.

        The run still has to be played out. To go on, return to the chunk's start and `add` it.
        """
        if not self.is_running:
            return self.abandon(math.inf, restarts=False)
        self._accept(self.planner.finish(), ends_at_rest=True, judges=False)
        first = cutting.index_at(self._moves, self._made_s + self._corrections.reach_s)
        played, rest = cutting.brake(self._moves[first:], self._made_s + self._corrections.reach_s)
        unplayed = self._cut(first + len(played) - 1, rest, self._cues_taken)
        self._moves = join_moves(self._moves[:first], played)
        end_s = float(played["start_s"][-1] + durations_s(played[-1:])[0])
        self._cues[self._cues_taken :] = [
            cue._replace(print_s=min(cue.print_s, end_s)) for cue in self._cues[self._cues_taken :]
        ]
        self.planner.rewind(end_s)
        return unplayed

    def abandon(self, print_s: float, restarts: bool = True) -> Chunk:
        """The board stopped dead at this time. Ends the run, and returns what was left unplayed.

        That includes events after this time that were already taken.
        """
        self._accept(self.planner.finish(), ends_at_rest=True, judges=False)
        time_s = self._plan_s(print_s)
        untaken = min(self._cues_taken, bisect_right(self._cues, time_s, key=_cue_time))
        later = Chunk(NO_MOVES)
        if len(self._moves) and time_s < self.planner.end_s:
            index = cutting.index_at(self._moves, time_s)
            phases_s = cutting.phases_until(self._moves[index], time_s)
            rest = cutting.rest_of(
                self._moves, index, cutting.distance_mm(self._moves[index], *phases_s), phases_s[1]
            )
            later = self._cut(index, rest, untaken)
        early = [Placed(0, source, event) for _, source, event in self._cues[untaken:]]
        unplayed = Chunk(later.moves, [*early, *later.events])
        self._moves, self._cues, self._cues_taken = NO_MOVES, [], 0
        self.is_running = self.has_motion = False
        self._restarts |= restarts
        self.steppers.resume_at(self._turn)
        return unplayed

    def _cut(self, index: int, rest: Moves, first_cue: int) -> Chunk:
        """Take the cues after the start of move `index`, and make the start of `rest` the position."""
        starts_s = self._moves["start_s"][index:]
        kept = max(bisect_right(self._cues, starts_s[0], key=_cue_time), first_cue)
        events = [
            Placed(int(starts_s.searchsorted(time_s)), source, event)
            for time_s, source, event in self._cues[kept:]
        ]
        del self._cues[kept:]
        self.limits.set_corrections(self._corrections)
        self._note_position(rest["start_mm"][0].tolist())
        return Chunk(rest, events)

    # Internals.

    @property
    def _final_s(self) -> float:
        reach_s = self._corrections.reach_s
        return self.planner.end_s + (reach_s if self._ends_at_rest else -reach_s)

    def _plan_s(self, print_s: float) -> float:
        """Every print time is before a run that has not started."""
        return -math.inf if self.has_motion and not self.is_running else print_s - self._print_offset_s

    def _moves_between(self, start_s: float, end_s: float) -> Moves:
        return self._moves[cutting.index_at(self._moves, start_s) : cutting.index_at(self._moves, end_s) + 1]

    def _refuse_faults(self, chunk: Chunk, refused: int) -> None:
        first = int(np.flatnonzero(chunk.moves["verdict"])[0]) if refused else len(chunk.moves)
        for moves_before, source, event in chunk.events:
            if isinstance(event, Fault) and moves_before <= first:
                raise JobFault(source, event)
        if refused:
            raise JobFault(source_of(chunk.moves[first]), self.limits.fault(chunk.moves[first]))

    def _follow_on(self, chunk: Chunk) -> Chunk:
        """Make the chunk's moves join what is already here."""
        moves = chunk.moves
        if self.has_motion and self._corrections is not self.limits.corrections:
            raise RuntimeError("corrections changed before the run was played out")
        x_mm, y_mm, z_mm, e_mm = moves["start_mm"][0].tolist()
        start_mm = x_mm, y_mm, corrected_z(self.limits.corrections.mesh, x_mm, y_mm, z_mm)
        if not math.dist(start_mm, self.position_mm) < _SAME_PLACE_MM:
            raise RuntimeError(f"a move starts at {start_mm}, but the nozzle is at {self.position_mm}")
        if e_mm != self.filament_mm:
            moves["start_mm"][:, E] += self.filament_mm - e_mm
            moves["end_mm"][:, E] += self.filament_mm - e_mm
        if not self.has_motion:
            self._open_run()
        elif self._ends_at_rest and self.is_running:
            chunk = self._after_pause(chunk, self._made_s + self._corrections.reach_s - self.planner.end_s)
        self._ends_at_rest = False
        self._note_position(moves["end_mm"][-1].tolist())
        return chunk

    def _open_run(self) -> None:
        self._restarts |= self.limits.corrections.feed_scale != self._corrections.feed_scale
        self._corrections, self.has_motion = self.limits.corrections, True
        self._moves, self._cues, self._cues_taken = NO_MOVES, self._cues[self._cues_taken :], 0
        self._run_start_s = self._made_s = self.planner.end_s - self._corrections.reach_s
        self._windows = 0

    def _after_pause(self, chunk: Chunk, pause_s: float) -> Chunk:
        """Steps have been made for a nozzle at rest, so new moves must not reach back into them."""
        if pause_s <= 0:
            return chunk
        moves = join_moves(chunk.moves[:1], chunk.moves)
        moves["end_mm"][0], moves["dwell_s"][0] = moves["start_mm"][0], pause_s
        moves["span"][0, 1] = moves["span"][0, 0]
        self.limits.inspect(moves[:1])
        return Chunk(moves, [Placed(before + 1, source, event) for before, source, event in chunk.events])

    def _note_position(self, position_mm: list[float]) -> None:
        x_mm, y_mm, z_mm, self.filament_mm = position_mm
        self.position_mm = x_mm, y_mm, corrected_z(self._corrections.mesh, x_mm, y_mm, z_mm)

    def _accept(self, plan: Plan, ends_at_rest: bool, judges: bool = True) -> None:
        self._ends_at_rest |= ends_at_rest
        forget_s = self._made_s - HISTORY_S
        forgotten = min(bisect_left(self._cues, forget_s, key=_cue_time), self._cues_taken)
        self._cues, self._cues_taken = self._cues[forgotten:] + plan.cues, self._cues_taken - forgotten
        if not len(plan.moves):
            return
        kept = self._moves[cutting.index_at(self._moves, forget_s) :]
        self._moves = join_moves(kept, plan.moves)
        if judges and plan.corrections.reach_s:
            self._refuse_faults(Chunk(plan.moves), int(np.count_nonzero(plan.moves["verdict"])))
