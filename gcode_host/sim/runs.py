"""Kernels for queued steps. A run of any length is taken in closed form, never step by step."""

import math
from typing import Annotated

from gcode_host.sim.records import (
    BAD_COUNT,
    EXTRUDER,
    FINE,
    MARK,
    OVERLOAD,
    QUEUE_OVERFLOW,
    RUN_CAPACITY,
    STEPS_TOO_CLOSE,
    TIMER_TOO_CLOSE,
    Chips,
    Motors,
    Record,
    Records,
    Runs,
    Stages,
)
from gcode_host.sim.stage import PartHeights, is_sinking, locate_nozzle, mark_trail, sink, watch_nozzle
from kinematics.jit import inlined, kernel

_SLICE_S = 0.004  # how often the nozzle and the chip's load are looked at
_LONGEST_BACKLOG_S = 0.001
_BELT_GIVE_S = 0.01  # a belt spreads a jolt over this time
_RECATCH_S = 0.02  # before a rotor that has slipped can slip again


@inlined
def ticks_at(chip: Record, time_s: float) -> int:
    return int(chip.ticks_at_zero + time_s * chip.ticks_per_s)


@inlined
def _signed_32(value: int) -> int:
    return ((value + 2**31) & 0xFFFFFFFF) - 2**31


@inlined
def _step_ticks(run: Record, step: int) -> int:
    return run.base_ticks + step * run.interval + run.add * (step * (step - 1) // 2)


@inlined
def _sum_above_zero(first: int, change: int, count: int) -> int:
    """The sum of the positive terms of an arithmetic series."""
    if change > 0:
        first, change = first + change * (count - 1), -change
    if first <= 0:
        return 0
    terms = count if change == 0 else min(count, first // -change + 1)
    return terms * first + change * (terms * (terms - 1) // 2)


@inlined
def _fall_behind(motor: Record, run: Record) -> int:
    """Carry the delay of steps closer than the chip can make them through a run; give its peak."""
    lost = _sum_above_zero(motor.least_interval - run.interval, -run.add, run.count)
    if lost == 0 and motor.behind_ticks == 0:
        return 0
    spare = _sum_above_zero(run.interval - motor.least_interval, run.add, run.count)
    if run.add < 0:
        peak = max(0, motor.behind_ticks - spare) + lost
        motor.behind_ticks = peak
    else:
        peak = motor.behind_ticks + lost
        motor.behind_ticks = max(0, peak - spare)
    return peak


@inlined
def queue_run(chip: Record, motor: Record, run: Record, now_ticks: int) -> int:
    """Accept `run`, the place at the tail of the motor's ring, whose interval, count and add are set."""
    if chip.used_slots >= chip.slot_count:
        return QUEUE_OVERFLOW
    if run.count == 0:
        return BAD_COUNT
    if motor.head != motor.tail:
        run.interval = _signed_32(run.interval)
        run.base_ticks = motor.base_ticks
        chip.used_slots += 1
        chip.most_used_slots = max(chip.most_used_slots, chip.used_slots)
    elif motor.needs_reset:
        return FINE
    else:
        lead_ticks = _signed_32(motor.base_ticks + run.interval - now_ticks)
        if lead_ticks < 0:
            return TIMER_TOO_CLOSE
        run.base_ticks = now_ticks + lead_ticks - run.interval
    run.direction = motor.next_direction
    run.is_fatal = _fall_behind(motor, run) > chip.late_ticks
    motor.base_ticks = _step_ticks(run, run.count)
    motor.tail += 1
    return FINE


@inlined
def _steps_due(run: Record, done: int, now_ticks: int) -> int:
    not_due = run.count
    if _step_ticks(run, not_due) <= now_ticks:
        return not_due
    while not_due - done > 1:
        middle = (done + not_due) // 2
        if _step_ticks(run, middle) <= now_ticks:
            done = middle
        else:
            not_due = middle
    return done


@inlined
def steps_due_by(motors: Records, runs: Records, row: int, ticks: int) -> float:
    """How far its queue will have taken a motor by then. Nothing changes."""
    motor = motors[row]
    steps, done = 0.0, motor.done
    for index in range(motor.head, motor.tail):
        run = runs[row, index % RUN_CAPACITY]
        due = _steps_due(run, done, ticks)
        steps += (due - done) * (motor.steps_per_high_pulse if run.direction else motor.steps_per_low_pulse)
        if due < run.count:
            break
        done = 0
    return steps * motor.is_enabled


@inlined
def _slip_if_overloaded(motor: Record, now_s: float, span_s: float) -> None:
    """Past its torque curve, a rotor falls back by four full steps, to where its coils next hold it."""
    moved_mm = (motor.travel_steps - motor.felt_steps) * motor.mm_per_step
    gained_mm_s = (moved_mm - motor.felt_mm_s * span_s) / max(_BELT_GIVE_S, span_s)
    motor.felt_steps = motor.travel_steps
    motor.felt_mm_s += gained_mm_s
    motor.felt_mm_s2 += (gained_mm_s - motor.felt_mm_s2 * span_s) / max(_BELT_GIVE_S, span_s)
    spare_mm_s2 = motor.most_accel_mm_s2 * (1 - abs(motor.felt_mm_s) / motor.top_mm_s)
    if abs(motor.felt_mm_s2) > spare_mm_s2 and now_s - motor.slipped_at_s > _RECATCH_S:
        motor.slipped_at_s = now_s
        motor.slipped_steps += motor.cycle_steps
        strain = motor.felt_mm_s2 if spare_mm_s2 > 0 else motor.felt_mm_s
        motor.height_steps -= math.copysign(motor.cycle_steps, strain)


@inlined
def _turn(motor: Record, pulses: int, direction: int) -> None:
    motor.position += pulses if direction else -pulses
    if not motor.is_enabled:
        motor.pulses_while_disabled += pulses
        return
    steps = pulses * (motor.steps_per_high_pulse if direction else motor.steps_per_low_pulse)
    motor.pulses += pulses
    motor.travel_steps += steps
    motor.stalled_steps += max(0.0, motor.height_steps + steps - motor.frame_steps)
    motor.height_steps = min(motor.height_steps + steps, motor.frame_steps)
    motor.highest_steps = max(motor.highest_steps, motor.height_steps)


@inlined
def _play(chip: Record, motors: Records, runs: Records, row: int, now_ticks: int) -> int:
    motor = motors[row]
    while motor.head != motor.tail:
        run = runs[row, motor.head % RUN_CAPACITY]
        if run.is_fatal and _step_ticks(run, 1) <= now_ticks:
            return STEPS_TOO_CLOSE
        due = 0 if run.is_fatal else _steps_due(run, motor.done, now_ticks)
        _turn(motor, due - motor.done, run.direction)
        chip.backlog_s += (due - motor.done) * chip.step_cost_s
        motor.done = due
        if due < run.count:
            break
        motor.head += 1
        motor.done = 0
        if motor.head != motor.tail:
            chip.used_slots -= 1
    return FINE


@inlined
def _is_at_rest(motors: Records) -> bool:
    moving = 0
    for row in range(len(motors)):
        moving += motors[row].head != motors[row].tail or is_sinking(motors[row])
    return moving == 0


@inlined
def _play_slice(
    chips: Records, motors: Records, runs: Records, end_s: float, span_s: float
) -> tuple[int, int]:
    for row in range(len(motors)):
        chip = chips[motors[row].chip]
        if _play(chip, motors, runs, row, ticks_at(chip, end_s)) != FINE:
            return STEPS_TOO_CLOSE, motors[row].chip
    for index in range(len(chips)):
        chips[index].backlog_s = max(0.0, chips[index].backlog_s - span_s)
        if chips[index].backlog_s > _LONGEST_BACKLOG_S:
            return OVERLOAD, index
    return FINE, 0


@kernel
def advance(
    stages: Stages,
    chips: Chips,
    motors: Motors,
    runs: Runs,
    part: PartHeights,
    trail: Annotated[Records, MARK],
    until_s: float,
) -> tuple[int, int]:
    """Take every step due by `until_s`. Stops early with a chip's fault and that chip's index."""
    stage = stages[0]
    while True:
        end_s = until_s if _is_at_rest(motors) else min(until_s, stage.now_s + _SLICE_S)
        span_s = end_s - stage.now_s
        stage.now_s = end_s
        fault, chip = _play_slice(chips, motors, runs, end_s, span_s)
        for row in range(EXTRUDER):
            if is_sinking(motors[row]):
                sink(stage, motors[row], part, span_s)
            if motors[row].top_mm_s:
                _slip_if_overloaded(motors[row], end_s, span_s)
        locate_nozzle(stage, motors)
        watch_nozzle(stage, motors, part)
        mark_trail(stage, motors[EXTRUDER], trail)
        if fault != FINE or end_s >= until_s:
            return fault, chip


@kernel
def time_to_travel_s(chips: Chips, motors: Motors, runs: Runs, row: int, distance_mm: float) -> float:
    """The soonest that its queued steps can take a motor so far. Infinite if they are too few."""
    motor = motors[row]
    pulse_mm = abs(motor.steps_per_high_pulse) * motor.mm_per_step
    if pulse_mm == 0:
        return math.inf
    step = motor.done + max(1, int(distance_mm / pulse_mm))
    for index in range(motor.head, motor.tail):
        run = runs[row, index % RUN_CAPACITY]
        if step <= run.count:
            return (_step_ticks(run, step) - chips[motor.chip].ticks_at_zero) / chips[motor.chip].ticks_per_s
        step -= run.count
    return math.inf
