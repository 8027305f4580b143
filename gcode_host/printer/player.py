"""Plays chunks on the boards, a little ahead of time, and stops under control when it must."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from gcode_host.errors import HostError
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.link.faults import FaultKind, HardwareFault
from gcode_host.motion.corrections import Corrections, SetCorrections
from gcode_host.motion.limits import Limits
from gcode_host.motion.moves import (
    COLD,
    NO_MOVES,
    Chunk,
    Cue,
    E,
    Event,
    Fault,
    JobFault,
    Moves,
    Placed,
    Source,
    join_moves,
    source_of,
)
from gcode_host.motion.steppers import WINDOW_S, BoardTiming
from gcode_host.motion.timeline import Place, Point, Timeline
from gcode_host.printer.hardware.hardware import START_LEAD_S, Hardware
from gcode_host.printer.hardware.plain_moves import MoveInterrupted, ShouldStop, never
from gcode_host.waiting import Steps, until

NOTHING = Chunk(NO_MOVES)

_LEAST_LEAD_S = 0.3  # once a window is made; with less, making steps is falling behind
_MOST_LOAD = 0.7  # the share of its playing time that making a window may take
_LONGEST_ALLOWANCE_S = 1.0
_LEAST_SLACK_S = 0.08  # with less, the line is falling behind
_HOST = "Step generation"
_LINE = "The serial line"
_EASED_S = 30.0
_LEAST_SPEED_SHARE = 0.25
_SLOW_MM_S = 5.0
_BRAKING_S = 0.25
_JOURNAL_LAG_S = 0.5
_REST_POLL_S = 0.01
_PROMPT_LEAD_S = 0.1
_MOST_PROMPT_MOVES = 2
_PROMPT_BYTES = 2000  # more than their steps take


class Pace(NamedTuple):
    """Steps are made `batch_s` at a time, whenever less than `lead_s` of them are left."""

    lead_s: float
    batch_s: float


# Steps cannot be recalled, so the lead is both the longest stall that is survived and the delay of a pause.
LIVE = Pace(0.45, WINDOW_S)
UNATTENDED = Pace(3.0, 6.0)  # for a simulated print that nobody will pause


class ColdExtrusion(HostError):
    def __init__(self) -> None:
        super().__init__("The hotend is below min_extrude_temp, so the filament cannot move.")


class Player:
    """It knows nothing of barriers: callers wait until it `is_idle`, and perform them.

    When it has to brake by itself, it holds the rest back and goes on once it can.
    """

    def __init__(
        self,
        hardware: Hardware,
        pace: Pace,
        perform: Callable[[Event, float | None], object],
        inform: Callable[[str], None],
    ) -> None:
        boards = {
            name: BoardTiming(dictionary, partial(_ticks_at, hardware, name))
            for name, dictionary in hardware.dictionaries.items()
        }
        self.timeline = Timeline(hardware.machine, hardware.setup.steppers, boards)
        self.pace = pace
        self.stalls = 0
        self.made_s = 0.0
        """The time that all the steps made so far take."""
        self._hardware = hardware
        self._perform = perform
        self._inform = inform
        self._cues: deque[Cue] = deque()
        self._held_back: Chunk | None = None
        self._needed_motors: set[str] = set()  # by the run that is being planned
        self._is_finished = True
        self._is_stopping = False
        self._is_prompt = False
        self._making_s = self._allowance_s = self._eased_until_s = 0.0
        self._speed_share = 1.0
        self._origin_steps: np.ndarray | None = None

    # Adding.

    def add(self, chunk: Chunk, is_prompt: bool = False) -> None:
        """Raises `JobFault`. A barrier is left out, and what came before it is planned to end at rest.

        A short run of prompt moves starts sooner, and so rides out a shorter stall at its start.
        """
        if len(chunk.moves):
            self._is_prompt = is_prompt
        _forget_cold(chunk.moves)
        timed = Chunk(chunk.moves, chunk.events[:-1]) if chunk.barrier else chunk
        if self.timeline.is_running and not self._motors_for(chunk.moves) <= self._needed_motors:
            self._hold_back()  # Switching a motor on takes time.
        if self._held_back is None:
            self._plan(timed)
        else:
            self._held_back = joined((self._held_back, timed))
        self._is_finished &= not len(chunk.moves)
        if chunk.barrier:
            self.finish()

    def finish(self) -> None:
        if not self._is_finished:
            self._is_finished = True
            self.timeline.finish()

    @property
    def wants_more(self) -> bool:
        return self._held_back is None and not self._has_enough

    @property
    def _has_enough(self) -> bool:
        return self.timeline.ready_s >= self.pace.batch_s + WINDOW_S

    @property
    def is_idle(self) -> bool:
        """Everything that was added has happened."""
        is_busy = self.timeline.has_motion or self._cues or self._held_back is not None
        return not is_busy and self._hardware.boards.is_at_rest()

    # Changes at rest.

    def set_position(self, physical_mm: Point) -> None:
        """After homing, probing or any other move that bypassed the plan."""
        self.timeline.abandon(math.inf)
        self.timeline.set_position(physical_mm)
        counted = [motor.position_steps() for motor in self._hardware.parts.motors.values()]
        self._origin_steps = counted - self._planned_steps()

    def lose_position(self) -> None:
        self._origin_steps = None

    def set_corrections(self, corrections: Corrections) -> None:
        is_regeared = corrections.feed_scale != self.timeline.limits.corrections.feed_scale
        steps = self.position_steps() if is_regeared else None
        self.timeline.add(Chunk(NO_MOVES, [Placed(0, Source(0), SetCorrections(corrections))]))
        self.timeline.take_cues()
        if steps is not None:
            self._origin_steps = steps - self._planned_steps()

    # Playing.

    def pump(self) -> float:
        """Do what is due, and say how soon there will be more. Raises `ColdExtrusion` and faults."""
        self._hardware.boards.require_ready()
        timeline = self.timeline
        if self._held_back is not None and not timeline.has_motion:
            self._go_on()
        if timeline.has_motion and not timeline.is_running:
            self._start()
        if timeline.is_running:
            self._make_steps()
        self._take_cues()
        return self._perform_due_cues()

    def play_out(self, should_stop: ShouldStop = never) -> None:
        self.finish()
        self.play_until(lambda: self.is_idle, should_stop)

    def until_idle(self) -> Steps:
        """The same, for work that must not hold up the printer's other work."""
        self.finish()
        return until(lambda: self.is_idle)

    def play_until(self, condition: Callable[[], object], should_stop: ShouldStop = never) -> None:
        while True:
            wait_s = self.pump()
            if condition():
                return
            if self._hardware.wait_until(should_stop, min(wait_s, WINDOW_S)):
                raise MoveInterrupted("Stopped on request.")

    def brake(self) -> Chunk:
        """Slow to rest along the path, and return what is left. After a fault, `abandon` returns it."""
        self._is_stopping = True
        try:
            self._hold_back()
            self.play_until(lambda: not self.timeline.has_motion and self._hardware.boards.is_at_rest())
        finally:
            self._is_stopping = False
        self._perform_due_cues()
        unplayed = self._held_back or NOTHING
        self._held_back = None
        self._is_finished = True
        return unplayed

    @property
    def can_recall(self) -> bool:
        return self.timeline.is_running and self._held_back is None and self.timeline.ready_s > 0

    def recall(self) -> Chunk:
        """Take back what no steps have been made for, beyond a stop. What is added next follows at once."""
        self._is_finished = True
        return self.timeline.brake()

    def ease(self) -> None:
        """Halve the speed for a while, so that less has to cross the line."""
        self._speed_share = max(self._speed_share / 2, _LEAST_SPEED_SHARE)
        self._eased_until_s = self.made_s + _EASED_S
        self._inform(f"Moving at {self._speed_share:.0%} speed for the next {_EASED_S:g} s.")

    def abandon(self, print_s: float) -> Chunk:
        """The boards stopped dead at this time. Returns what is left; the towers must be homed."""
        missed = [Placed(0, cue.source, cue.event) for cue in self._cues if cue.print_s <= print_s]
        parts = Chunk(NO_MOVES, missed), self.timeline.abandon(print_s), self._held_back or NOTHING
        self._cues.clear()
        self._held_back = None
        self._is_finished = True
        self.lose_position()
        return joined(parts)

    # Where it is.

    def executed_place(self) -> Place | None:
        return self.timeline.locate(self._hardware.executed_print_s())

    def retraction_in_hand_mm(self) -> float:
        """The most by which the steps that the board has, or soon gets, draw the filament back from here."""
        executed_s = self._hardware.executed_print_s()
        if (place := self.timeline.locate(executed_s)) is None:
            return 0.0
        moves = self.timeline.playing(executed_s, self.timeline.made_print_s + _JOURNAL_LAG_S)
        return max(place.filament_mm - float(moves["end_mm"][:, E].min()), 0.0)

    def position_steps(self) -> list[int] | None:
        """At rest: each motor's net steps since its board started, by the plan and the last homing."""
        return None if self._origin_steps is None else (self._origin_steps + self._planned_steps()).tolist()

    def _planned_steps(self) -> np.ndarray:
        timeline = self.timeline
        steppers = self._hardware.machine.steppers
        delta = timeline.limits.delta
        travel_mm = [
            *(delta.heights(timeline.position_mm) - delta.max_heights_mm),
            timeline.filament_mm * timeline.limits.corrections.feed_scale,
        ]
        pairs = zip(travel_mm, steppers, strict=False)
        return np.array([math.floor(mm / stepper.step_distance_mm + 0.5) for mm, stepper in pairs])

    # Internals.

    @property
    def _present_pace(self) -> Pace:
        """A cold hotend may be hot by the time that it matters, so then nothing is decided early."""
        pace = self.pace if self.pace is LIVE or self._hardware.can_extrude else LIVE
        return Pace(pace.lead_s + self._allowance_s, pace.batch_s)

    def _plan(self, chunk: Chunk) -> None:
        if self.made_s >= self._eased_until_s:
            self._speed_share = 1.0
        elif not self.timeline.limits.inspect(chunk.moves):
            limits_mm_s = chunk.moves["speed_limit_mm_s"]
            chunk.moves["speed_mm_s"] = (limits_mm_s * self._speed_share).clip(
                min=limits_mm_s.clip(max=_SLOW_MM_S)
            )
        if not self.timeline.has_motion:
            self._needed_motors = set()
        self._needed_motors |= self._motors_for(chunk.moves)
        self.timeline.add(chunk)

    def _motors_for(self, moves: Moves) -> set[str]:
        """A wait needs none. Once the towers move the extruder is on too, so that it need not stop them."""
        if (moves["start_mm"][:, :E] != moves["end_mm"][:, :E]).any():
            return set(self._hardware.parts.motors)
        return {"extruder"} if moves_filament(moves) else set()

    def _start(self) -> None:
        if not (self._is_finished or self._has_enough):
            return
        if self._would_extrude_cold():
            self._hold_back()
        else:
            sooner_s = self._promptness_s()
            start_s = self._hardware.begin_motion(sorted(self._needed_motors))
            self.timeline.start(start_s - sooner_s + self._allowance_s)

    def _promptness_s(self) -> float:
        """How much sooner a run may start, if all its steps are sent at once to motors that are on."""
        timeline = self.timeline
        motors = self._hardware.parts.motors
        is_short = timeline.ready_s <= 2 * WINDOW_S and len(timeline.upcoming(math.inf)) <= _MOST_PROMPT_MOVES
        is_ready = self._is_finished and all(motors[name].is_enabled for name in self._needed_motors)
        lead_s = max(_PROMPT_LEAD_S, _PROMPT_BYTES / timeline.limits.board.line_bytes_s)
        return max(START_LEAD_S - lead_s, 0.0) if self._is_prompt and is_short and is_ready else 0.0

    def _make_steps(self) -> None:
        hardware = self._hardware
        timeline = self.timeline
        now_s = hardware.now_print_s()
        from_s = timeline.made_print_s
        pace = self._present_pace
        if from_s - now_s > pace.lead_s:
            return
        if from_s < now_s:
            message = f"The host stalled, and the motors ran out of steps {now_s - from_s:.1f} s ago."
            hardware.boards.fail(HardwareFault(FaultKind.LATE, message))
            hardware.boards.require_ready()
        if self._held_back is None and self._would_extrude_cold():
            self._hold_back()
        self._send(now_s + pace.lead_s + pace.batch_s - WINDOW_S)
        if self._held_back is None and timeline.is_running and (cause := self._lagging_part()):
            self.stalls += 1
            self._inform(f"{cause} fell behind: slowing to a stop, and then going on.")
            self._hold_back()
            if cause is _LINE:
                self.ease()

    def _send(self, until_print_s: float) -> None:
        timeline = self.timeline
        if stretch := timeline.next_stretch(until_print_s):
            began_s = self._hardware.loop.now_s()
            self._hardware.send_steps(timeline.steppers.payloads(stretch), float(timeline.made_print_s))
            self.made_s += float(stretch.edges_s[-1] - stretch.edges_s[0])
            self._making_s = self._hardware.loop.now_s() - began_s
            # A host that has lately been slow to make steps begins them sooner.
            self._allowance_s = min(max(3 * self._making_s, 0.8 * self._allowance_s), _LONGEST_ALLOWANCE_S)

    def _lagging_part(self) -> str | None:
        lead_s = self.timeline.made_print_s - self._hardware.now_print_s()
        if lead_s < _LEAST_LEAD_S or self._making_s > _MOST_LOAD * self.pace.batch_s:
            return _HOST
        if self.pace is LIVE and self._hardware.step_slack_s() < _LEAST_SLACK_S:
            return _LINE
        return None

    def _would_extrude_cold(self) -> bool:
        return not self._hardware.can_extrude and moves_filament(
            self.timeline.upcoming(2 * WINDOW_S + _BRAKING_S)
        )

    def _hold_back(self) -> None:
        if self._held_back is None:
            self._held_back = self.timeline.brake() if self.timeline.has_motion else NOTHING

    def _go_on(self) -> None:
        hardware = self._hardware
        chunk = self._held_back
        if chunk is None or self._is_stopping or self._cues or not hardware.boards.is_at_rest():
            return
        extruder = hardware.machine.extruder
        if extruder and not hardware.can_extrude and moves_filament(chunk.moves):
            if hardware.parts.heaters["extruder"].target_c < extruder.min_extrude_temp_c:
                raise ColdExtrusion
            return
        self._held_back = None
        self._plan(chunk)
        if self._is_finished:
            self.timeline.finish()

    def _take_cues(self) -> None:
        for cue in self.timeline.take_cues():
            if cue.event.is_timed:
                self._perform(cue.event, min(cue.print_s, self._hardware.boards.motion_end_print_s))
            else:
                self._cues.append(cue)

    def _perform_due_cues(self) -> float:
        hardware = self._hardware
        timeline = self.timeline
        cues = self._cues
        now_s = hardware.now_print_s()
        end_s = hardware.boards.motion_end_print_s
        while cues and min(cues[0].print_s, end_s) <= now_s:
            self._perform(cues[0].event, None)
            cues.popleft()
        wait_s = cues[0].print_s - now_s if cues else math.inf
        if timeline.is_running:
            wait_s = min(wait_s, timeline.made_print_s - self._present_pace.lead_s - now_s)
        elif not hardware.boards.is_at_rest():
            wait_s = min(wait_s, max(end_s - now_s, _REST_POLL_S))
        return max(wait_s, 0.0) + 1e-3


def before_fault(limits: Limits, chunk: Chunk) -> tuple[Chunk, JobFault | None]:
    """What can be played of a chunk, and why no more. The sensor, not the prediction, tells what is cold."""
    moves = chunk.moves
    _forget_cold(moves)
    count = int(np.flatnonzero(moves["verdict"])[0]) if len(moves) and limits.inspect(moves) else len(moves)
    events = [placed for placed in chunk.events if placed.moves_before <= count]
    for index, (moves_before, source, event) in enumerate(events):
        if isinstance(event, Fault):
            return Chunk(moves[:moves_before], events[:index]), JobFault(source, event)
    if count == len(moves):
        return chunk, None
    return Chunk(moves[:count], events), JobFault(source_of(moves[count]), limits.fault(moves[count]))


def explain_fault(interpreter: Interpreter, error: JobFault) -> str:
    """A fault, with the macro's line that it is on."""
    text = f"{error.fault.kind}: {error.fault.message}"
    origin, line = interpreter.describe(error.source) or ("", "")
    return f"{text} (in {origin}: {line})" if origin else text


def joined(chunks: Iterable[Chunk]) -> Chunk:
    moves = []
    events = []
    count = 0
    for chunk in chunks:
        moves.append(chunk.moves)
        events += [Placed(count + before, source, event) for before, source, event in chunk.events]
        count += len(chunk.moves)
    return Chunk(join_moves(NO_MOVES, *moves), events)


def moves_filament(moves: Moves) -> bool:
    return bool((moves["end_mm"][:, E] != moves["start_mm"][:, E]).any())


def _forget_cold(moves: Moves) -> None:
    if len(moves):
        moves["flags"] &= ~COLD


def _ticks_at(hardware: Hardware, board: str, print_s: float) -> float:
    """A board's clock is fitted afresh after a fault, so it is looked up each time."""
    return hardware.ticks_at(board)(print_s)
