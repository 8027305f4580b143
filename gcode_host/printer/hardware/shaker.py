"""Plays a resonance test. Its path is known in closed form, so it bypasses the planner."""

from collections.abc import Callable, Sequence

import numpy as np

from gcode_host.errors import HostError
from gcode_host.link.board import Board
from gcode_host.link.faults import FaultKind, HardwareFault
from gcode_host.motion.board_limits import BoardLimits
from gcode_host.motion.encode import Address, Encoder, StepPayloads
from gcode_host.motion.geometry import delta_of
from gcode_host.motion.runs import Motors, Track
from gcode_host.motion.segments import Floats, Segments
from gcode_host.motion.steppers import WINDOW_S
from gcode_host.printer.hardware.hardware import Hardware
from gcode_host.printer.hardware.motors import Motor
from gcode_host.printer.hardware.plain_moves import MoveInterrupted, ShouldStop
from gcode_host.tuning.shaking import FADE_S, Shake, require_possible

_LEAD_S = 0.6
_LEAST_SLACK_S = 0.08
_SEGMENTS_PER_CYCLE = 8


class _BoardSteps:
    """The towers that one board drives."""

    def __init__(self, board: Board, towers: Sequence[Motor]) -> None:
        self._board = board
        self._rows = [row for row, motor in enumerate(towers) if motor.board is board]
        motors = [towers[row] for row in self._rows]
        self._motors = Motors([motor.config.step_distance_mm for motor in motors], [0.0] * len(motors))
        addresses = [Address(motor.setup.oid, motor.setup.invert_direction) for motor in motors]
        self._encoder = Encoder(board.dictionary, addresses)
        self._has_begun = False

    def payloads(self, segments: Segments, edges_print_s: Floats, is_last: bool) -> StepPayloads:
        edges_ticks = np.array([self._board.clock.ticks_at(print_s) for print_s in edges_print_s.tolist()])
        reset_ticks = None
        if not self._has_begun:
            self._has_begun = True
            reset_ticks = int(edges_ticks[0])
            self._motors.restart([0.0] * len(self._rows), reset_ticks)
        tracks = [Track.of(segments, row) for row in self._rows]
        return self._encoder.encode(self._motors.follow(tracks, edges_ticks, ends_run=is_last), reset_ticks)


def _towers(hardware: Hardware) -> list[Motor]:
    return [hardware.parts.motors[tower.stepper.name] for tower in hardware.machine.towers]


def require_playable(hardware: Hardware, shake: Shake) -> None:
    limits = BoardLimits.least({motor.board.name: motor.board.dictionary for motor in _towers(hardware)})
    require_possible(hardware.machine, shake, limits.steps_s)


def play(
    hardware: Hardware,
    shake: Shake,
    should_stop: ShouldStop,
    on_hz: Callable[[float], object],
    is_in_vain: ShouldStop,
) -> float:
    """The nozzle must be at rest on the shake's point. Unless a board fails, it is there again afterwards.

    Returns the `print_s` at which it began.
    """
    require_playable(hardware, shake)
    towers = _towers(hardware)
    delta = delta_of(hardware.machine)
    boards = {motor.board.name: _BoardSteps(motor.board, towers) for motor in towers}
    rest_mm = delta.heights(shake.point_mm)
    segment_count = round(WINDOW_S * max(shake.shaking.end_hz, 100.0) * _SEGMENTS_PER_CYCLE)
    window_s = np.linspace(0, WINDOW_S, 2 * segment_count + 1)
    end_s = shake.duration_s
    made_s = -shake.lead_s
    zero_print_s = hardware.begin_motion(motor.config.name for motor in towers) + _LEAD_S - made_s
    cut_short: HostError | None = None
    while made_s < end_s + shake.lead_s:
        _wait_until_due(hardware, zero_print_s + made_s)
        if cut_short is None and (cut_short := _reason_to_stop(hardware, should_stop, is_in_vain)):
            end_s = min(end_s, made_s + shake.lead_s + FADE_S)
        times_s = made_s + window_s
        made_s += WINDOW_S
        travel_mm = np.ascontiguousarray((delta.heights(shake.path_mm(times_s, end_s)) - rest_mm).T)
        segments = Segments(times_s[::2].copy(), travel_mm, np.array([segment_count]))
        edges_print_s = zero_print_s + times_s[[0, -1]]
        is_last = made_s >= end_s + shake.lead_s
        batches = {name: steps.payloads(segments, edges_print_s, is_last) for name, steps in boards.items()}
        hardware.send_steps(batches, zero_print_s + made_s)
        on_hz(float(shake.frequency_hz(times_s[:1])[0]))
    hardware.wait_for_rest()
    if cut_short:
        raise cut_short
    return zero_print_s


def _wait_until_due(hardware: Hardware, print_s: float) -> None:
    hardware.wait_until(lambda: False, print_s - _LEAD_S - hardware.now_print_s())
    if hardware.now_print_s() > print_s:
        hardware.boards.fail(
            HardwareFault(FaultKind.LATE, "The host stalled, and the shaking ran out of steps.")
        )
        hardware.boards.require_ready()


def _reason_to_stop(hardware: Hardware, should_stop: ShouldStop, is_in_vain: ShouldStop) -> HostError | None:
    if should_stop():
        return MoveInterrupted("Stopped on request.")
    if is_in_vain():
        return HostError("The accelerometer fell silent, so the test is given up. Check its cable.")
    if hardware.step_slack_s() < _LEAST_SLACK_S:
        return HostError("The serial line cannot keep up with the shaking: lower ACCEL_PER_HZ or FREQ_END.")
    return None
