"""Moves that bypass the planner: some motors go one distance, unless their switch stops them first."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gcode_host.errors import HostError
from gcode_host.link.board import Board
from gcode_host.link.faults import FaultKind, HardwareFault
from gcode_host.motion.direct import DirectMove
from gcode_host.printer.hardware.boards import Boards
from gcode_host.printer.hardware.motors import Motor
from gcode_host.printer.hardware.trsync import Endstop, Trigger

_START_LEAD_S = 0.3
_REST_RANGE_S = (5e-5, 1e-3)

ShouldStop = Callable[[], object]


class MoveInterrupted(HostError):
    """`should_stop` ended a homing, probing or forced move. The motors have stopped."""


def never() -> bool:
    return False


class Guard(NamedTuple):
    endstop: Endstop
    motors: Sequence[Motor]
    until_triggered: bool = True


class Outcome(NamedTuple):
    was_hit: bool
    overrun_steps: int = 0
    """How far the motors went on while word of the hit crossed from another board."""


class PlainMover:
    def __init__(self, boards: Boards, triggers: Sequence[Trigger]) -> None:
        self._boards = boards
        self._triggers = triggers

    def run(
        self,
        motors: Sequence[Motor],
        distance_mm: float,
        speed_mm_s: float,
        accel_mm_s2: float,
        guards: Sequence[Guard] = (),
        should_stop: ShouldStop = never,
    ) -> list[Outcome]:
        """Waits for earlier motion, and for this move. Only a guarded move can be interrupted."""
        boards = self._boards
        boards.wait_for_rest()
        for motor in motors:
            motor.enable()
        boards.clear_steps()
        move = DirectMove(abs(distance_mm), speed_mm_s, accel_mm_s2)
        if not guards:
            self._send(move, motors, distance_mm, boards.now_print_s() + _START_LEAD_S)
            boards.wait_for_rest()
            return []
        origins = [guard.motors[0].position_steps() for guard in guards]
        triggers = self._triggers[: len(guards)]
        start_s = boards.now_print_s() + _START_LEAD_S
        try:
            self._arm(guards, speed_mm_s, start_s)
            self._send(move, motors, distance_mm, start_s)
            boards.wait_until(lambda: _are_over(triggers) or boards.is_at_rest() or should_stop())
        finally:
            self.abort()
        self._conclude(triggers, should_stop)
        return [
            _outcome(trigger, guard.motors[0], origin, move, start_s)
            for trigger, guard, origin in zip(triggers, guards, origins, strict=True)
        ]

    def abort(self) -> None:
        """Stop a guarded move, without waiting."""
        for trigger in self._triggers:
            trigger.abort()
        self._boards.clear_steps()

    def _arm(self, guards: Sequence[Guard], speed_mm_s: float, start_s: float) -> None:
        for trigger, guard in zip(self._triggers, guards, strict=False):
            step_s = guard.motors[0].config.step_distance_mm / speed_mm_s
            rest_s = min(max(step_s, _REST_RANGE_S[0]), _REST_RANGE_S[1])
            trigger.arm(guard.endstop, guard.motors, guard.until_triggered, start_s, rest_s)

    def _send(self, move: DirectMove, motors: Sequence[Motor], distance_mm: float, start_s: float) -> None:
        by_board: dict[Board, list[tuple[int, int, bool]]] = {}
        for motor in motors:
            steps = round(distance_mm / motor.config.step_distance_mm)
            by_board.setdefault(motor.board, []).append(
                (motor.setup.oid, steps, motor.setup.invert_direction)
            )
        batches = {}
        for board, steppers in by_board.items():
            start_ticks = board.clock.ticks_at(start_s)
            ticks_per_s = board.clock.ticks_at(start_s + 1) - start_ticks
            batches[board.name] = move.payloads(board.dictionary, steppers, int(start_ticks), ticks_per_s)
        self._boards.send_steps(batches, start_s + move.duration_s, is_fenced=False)

    def _conclude(self, triggers: Sequence[Trigger], should_stop: ShouldStop) -> None:
        for trigger in triggers:
            trigger.conclude()
        if any(trigger.has_timed_out for trigger in triggers):
            raise HardwareFault(
                FaultKind.LATE, "The board stopped a homing or probing move, because the host fell silent."
            )
        if should_stop():
            raise MoveInterrupted("Stopped on request.")


def _are_over(triggers: Sequence[Trigger]) -> bool:
    return all(trigger.has_fired for trigger in triggers) or any(
        trigger.has_timed_out for trigger in triggers
    )


def _outcome(trigger: Trigger, motor: Motor, origin_steps: int, move: DirectMove, start_s: float) -> Outcome:
    if not (trigger.was_hit and trigger.spans_boards):
        return Outcome(trigger.was_hit)
    # The step that trips a switch falls half a step short of its own place.
    steps_to_hit = math.ceil(
        move.distance_at(trigger.hit_print_s() - start_s) / motor.config.step_distance_mm
    )
    return Outcome(True, max(abs(motor.position_steps() - origin_steps) - steps_to_hit, 0))
