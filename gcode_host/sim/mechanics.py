"""The moving parts: motors, carriages and nozzle, and the arrays that their kernels work on."""

import math
from collections.abc import Callable

import numpy as np

from gcode_host.sim.conditions import Conditions, Triple
from gcode_host.sim.pins import Pin
from gcode_host.sim.records import (
    CHIP,
    EXTRUDER,
    FINE,
    MARK,
    MOTOR,
    RUN,
    RUN_CAPACITY,
    STAGE,
    TRAIL_CAPACITY,
    Records,
)
from gcode_host.sim.runs import advance, time_to_travel_s
from gcode_host.sim.timers import Timeline
from machines import Machine
from machines.sections.stepper import Stepper

_SPARE_MOTORS = 2  # for step pins that nothing is wired to
_FRAME_PAST_SWITCH_MM = 2.0
_SINK_MM = 8.0
_SINK_SPEEDS_MM_S = (2.0, 1.5, 2.5)


class Motor:
    """A step pin, and the driver and motor behind it."""

    def __init__(self, mechanics: "Mechanics", row: int) -> None:
        self._mechanics = mechanics
        self._row = row
        self.state = mechanics.motor_states[row]
        self.state["oid"], self.state["frame_steps"], self.state["mm_per_step"] = -1, math.inf, 1.0
        self.step_pin: Pin | None = None
        self._dir_pin: Pin | None = None
        self._steps_up_when_high = 0
        self._cycle_steps = 1  # four full steps, after which the coils' currents repeat
        self._start_steps = 0.0
        self._has_direction = self._is_on_both_edges = self._counts_both_edges = False
        self._steps_per_microstep = 1.0
        self._switched_off_by: set[str] = set()

    def wire(self, stepper: Stepper, chip: int, step_pin: Pin, dir_pin: Pin) -> None:
        self.step_pin, self._dir_pin = step_pin, dir_pin
        self._steps_up_when_high = -1 if stepper.dir_pin.inverted else 1
        self._cycle_steps = 4 * stepper.microsteps
        self.state["chip"], self.state["mm_per_step"] = chip, stepper.step_distance_mm
        self.state["is_enabled"] = 1

    def hang(self, below_switch_mm: float, switch_error_mm: float) -> None:
        """Make it a tower's motor."""
        self._start_steps = -round(below_switch_mm / self.state["mm_per_step"])
        self.state["height_steps"] = self.state["highest_steps"] = self._start_steps
        self.state["frame_steps"] = round(
            (switch_error_mm + _FRAME_PAST_SWITCH_MM) / self.state["mm_per_step"]
        )

    def attach(self, oid: int, dir_pin: Pin, is_on_both_edges: bool, least_interval: int) -> None:
        """Hand it to the firmware's stepper of that id."""
        self.state["oid"], self.state["least_interval"] = oid, least_interval
        self.state["position"] = self.state["needs_reset"] = 0
        self._has_direction = dir_pin is self._dir_pin
        self._is_on_both_edges = is_on_both_edges
        self._update_gain()

    def set_driver_mode(self, steps_per_microstep: float, counts_both_edges: bool) -> None:
        self._steps_per_microstep, self._counts_both_edges = steps_per_microstep, counts_both_edges
        self._update_gain()

    def switch(self, cause: str, is_on: bool) -> None:
        """The motor holds only while every cause (its enable pin, its driver) allows it."""
        self._mechanics.settle()
        self._switched_off_by = self._switched_off_by - {cause} if is_on else self._switched_off_by | {cause}
        was_enabled, self.state["is_enabled"] = self.state["is_enabled"], not self._switched_off_by
        if self._row >= EXTRUDER or was_enabled == self.state["is_enabled"]:
            return
        if self._switched_off_by:
            self.state["sink_left_mm"] = _SINK_MM if self.state["pulses"] else 0.0
        else:
            # The rotor jumps to the next place where its coils hold it.
            cycles = math.ceil((self.state["height_steps"] - self.driven_steps) / self._cycle_steps - 1e-9)
            self.state["height_steps"] = self.driven_steps + cycles * self._cycle_steps
            self._mechanics.note_slip()

    def slip(self, full_steps: float) -> None:
        """Push the carriage up, or down, without its driver knowing."""
        self._mechanics.settle()
        self.state["height_steps"] += full_steps * self._cycle_steps / 4
        self.state["slipped_steps"] += abs(full_steps) * self._cycle_steps / 4
        self._mechanics.note_slip()

    def halt(self) -> None:
        """Drop the queue, as a trigger or a shutdown does."""
        self._mechanics.settle()
        state = self.state
        self._mechanics.chips[state["chip"]]["used_slots"] -= max(0, state["tail"] - state["head"] - 1)
        state["head"], state["needs_reset"] = state["tail"], 1
        state["done"] = state["base_ticks"] = state["next_direction"] = state["behind_ticks"] = 0

    def reaches_s(self, distance_mm: float) -> float:
        """The soonest that the steps queued so far can have moved it by a distance."""
        mechanics = self._mechanics
        return time_to_travel_s(
            mechanics.chips, mechanics.motor_states, mechanics.runs, self._row, distance_mm
        )

    def read(self, field: str) -> float:
        self._mechanics.settle()
        return float(self.state[field])

    def read_mm(self, field: str) -> float:
        return self.read(field) * float(self.state["mm_per_step"])

    @property
    def driven_steps(self) -> float:
        """Where the driver believes the carriage is. Sinking and stalling do not change it."""
        return self._start_steps + self.read("travel_steps")

    @property
    def is_enabled(self) -> bool:
        return not self._switched_off_by

    def _update_gain(self) -> None:
        self._mechanics.settle()
        edges = (2 if self._counts_both_edges else 1) / (2 if self._is_on_both_edges else 1)
        steps = self._steps_up_when_high * self._steps_per_microstep * edges
        self.state["steps_per_low_pulse"] = -steps
        self.state["steps_per_high_pulse"] = steps if self._has_direction else -steps


class Mechanics:
    """Steps are taken lazily: `settle` brings everything up to the present."""

    def __init__(self, machine: Machine, conditions: Conditions, timeline: Timeline) -> None:
        self._timeline = timeline
        self._settled_s = -math.inf
        motor_count = EXTRUDER + 1 + _SPARE_MOTORS
        self.chips = np.zeros(len(machine.all_boards), CHIP)
        self.motor_states = np.zeros(motor_count, MOTOR)
        self.runs = np.zeros((motor_count, RUN_CAPACITY), RUN)
        self._stages = np.zeros(1, STAGE)
        self._stages["lowest_z_mm"] = math.inf
        bed_cells = 2 * math.ceil(min(machine.motion.delta_radius_mm, 2000.0))
        self._part = np.full((bed_cells, bed_cells), -np.inf, np.float32)
        self._trail = np.zeros(TRAIL_CAPACITY, MARK)
        self.motors = [Motor(self, row) for row in range(motor_count)]
        self.on_fault: list[Callable[[int], None]] = []  # by chip
        # Told when a switch may change sooner than it seemed; the argument says if new steps are why.
        self.watchers: dict[object, Callable[[bool], None]] = {}
        self._build_towers(machine, conditions)

    def settle(self) -> None:
        now_s = self._timeline.now_s
        if now_s == self._settled_s:
            return
        self._settled_s = now_s
        while True:
            fault, chip = advance(
                self._stages, self.chips, self.motor_states, self.runs, self._part, self._trail, now_s
            )
            if fault == FINE:
                return
            self.on_fault[chip](fault)

    def note_slip(self) -> None:
        self._stages["has_slipped"], self._settled_s = 1, -math.inf

    def tell_watchers(self, by_steps: bool) -> None:
        for watcher in list(self.watchers.values()):
            watcher(by_steps)

    def motor_on(self, chip: int, step_pin: Pin) -> Motor | None:
        """The motor wired to a pin, else a spare one that turns nothing, while there are any."""
        free = [motor for motor in self.motors if motor.state["oid"] < 0]
        for motor in free:
            if motor.step_pin is step_pin:
                return motor
        for motor in free:
            if motor.step_pin is None:
                motor.state["chip"] = chip
                return motor
        return None

    def detach(self, chip: int) -> None:
        """Forget a chip's steppers, at its reset."""
        for motor in self.motors:
            if motor.state["chip"] == chip:
                motor.halt()
                motor.state["oid"] = -1

    def read(self, field: str) -> float:
        """A field of `records.STAGE`."""
        self.settle()
        return float(self._stages[0][field])

    @property
    def nozzle_mm(self) -> Triple:
        return self.read("x_mm"), self.read("y_mm"), self.read("z_mm")

    @property
    def trail(self) -> Records:
        """A `records.MARK` for each movement of the filament so far."""
        marks = round(self.read("marks"))
        if marks > TRAIL_CAPACITY:
            raise OverflowError(
                f"The filament has moved {marks:,} times. The trail holds {TRAIL_CAPACITY:,}."
            )
        return self._trail[:marks].copy()

    def _build_towers(self, machine: Machine, conditions: Conditions) -> None:
        radius_mm = machine.motion.delta_radius_mm
        for row, tower in enumerate(machine.towers):
            state = self.motor_states[row]
            angle = math.radians(tower.angle_deg + conditions.angle_error_deg[row])
            state["tower_x_mm"] = (radius_mm + conditions.radius_error_mm) * math.cos(angle)
            state["tower_y_mm"] = (radius_mm + conditions.radius_error_mm) * math.sin(angle)
            state["arm_mm"] = tower.arm_length_mm + conditions.arm_error_mm
            state["zero_height_mm"] = tower.position_endstop_mm + math.sqrt(
                tower.arm_length_mm**2 - radius_mm**2
            )
            state["mm_per_step"] = tower.stepper.step_distance_mm
            if curve := conditions.torque_curve:
                state["most_accel_mm_s2"] = curve.accel_mm_s2
                state["top_mm_s"] = curve.top_mm_s
                state["cycle_steps"] = 4 * tower.stepper.microsteps
            state["sink_mm_s"] = _SINK_SPEEDS_MM_S[row]
            self.motors[row].hang(conditions.start_below_switch_mm[row], conditions.switch_error_mm[row])
