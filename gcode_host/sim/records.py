"""The state that kernels share with Python, as NumPy record types."""

from typing import Annotated, Any

import numpy as np

Records = Any  # an array of one of the types below
Record = Any


def _record(integers: str, floats: str = "") -> np.dtype[np.void]:
    return np.dtype([(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()])


CHIP = _record(
    "is_shutdown slot_count used_slots most_used_slots late_ticks "  # late: how far behind steps may fall
    "sequence needs_sync has_complained "  # a nak was sent, and no good frame has come since
    "cursor frame_end filled accepted_bytes window_bytes overrun_frames naks",
    "ticks_per_s ticks_at_zero step_cost_s backlog_s",
)

# One `queue_step`. A run that `is_fatal` is too fast for the chip.
RUN = _record("base_ticks interval count add direction is_fatal")
RUN_CAPACITY = 2048

# The towers' motors come first, then the extruder's. Mechanical steps are those of the configuration.
EXTRUDER = 3
MOTOR = _record(
    "chip oid head tail done base_ticks next_direction needs_reset position least_interval behind_ticks "
    "is_enabled pulses pulses_while_disabled",
    "steps_per_high_pulse steps_per_low_pulse mm_per_step travel_steps "
    "height_steps frame_steps highest_steps stalled_steps sink_mm_s sink_left_mm "
    "tower_x_mm tower_y_mm arm_mm zero_height_mm "
    "most_accel_mm_s2 top_mm_s cycle_steps felt_steps felt_mm_s felt_mm_s2 slipped_at_s slipped_steps",
)

STAGE = _record(
    "has_sunk_onto_part has_slipped marks",  # slipped: a carriage is free, or was just now
    "now_s x_mm y_mm z_mm lowest_z_mm deepest_in_part_mm deepest_at_s slipped_depth_mm "
    "most_filament_steps bead_x_mm bead_y_mm bead_z_mm marked_filament_steps",
)

# Where the nozzle was each time that the filament was seen to have moved.
MARK = _record("", "at_s x_mm y_mm z_mm filament_mm")
TRAIL_CAPACITY = 1 << 16  # over four minutes of extrusion

Chips = Annotated[Records, CHIP]
Motors = Annotated[Records, MOTOR]
Runs = Annotated[Records, RUN, 2]  # a ring for each motor
Stages = Annotated[Records, STAGE]

# What a kernel has to say.
FINE, COMMAND, TIMER_TOO_CLOSE, QUEUE_OVERFLOW, BAD_COUNT, STEPPER_ACTIVE = range(6)
BAD_OID, BAD_COMMAND, BAD_MESSAGE, STEPS_TOO_CLOSE, OVERLOAD = range(6, 11)
