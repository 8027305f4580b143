"""The modal state that the move kernel and the Python handlers share: one NumPy record."""

import math
from typing import Any

import numpy as np

from machines.model import Machine

XY_PLANE, ZX_PLANE, YZ_PLANE = range(3)
DEFAULT_FEED_MM_S = 25.0

# position = place(G-code coordinates + origin) + offset, and nozzle = skew(position).
STATE = np.dtype(
    [
        ("position_mm", "f8", 3),
        ("nozzle_mm", "f8", 4),  # where the last move ended; E is the net filament so far
        ("origin_mm", "f8", 3),  # from G92
        ("offset_mm", "f8", 3),  # from SET_GCODE_OFFSET
        ("gcode_e_mm", "f8"),
        ("retracted_mm", "f8"),  # how far the job has drawn the filament back
        ("firmware_retracted_mm", "f8"),  # by the last G10
        ("unit_mm", "f8"),
        ("feed_mm_s", "f8"),
        ("speed_factor", "f8"),
        ("extrude_factor", "f8"),
        ("max_velocity_mm_s", "f8"),
        ("accel_mm_s2", "f8"),
        ("corner_speed_mm_s", "f8"),
        ("cruise_ratio", "f8"),
        ("advance_s", "f8"),
        ("arc_resolution_mm", "f8"),  # 0: by chord error
        ("skew_xy", "f8"),
        ("skew_xz", "f8"),
        ("skew_yz", "f8"),
        # The job's placement. It applies to the job's own lines, not to the machine's macros.
        ("place_x_mm", "f8"),
        ("place_y_mm", "f8"),
        ("place_cos", "f8"),
        ("place_sin", "f8"),
        ("nominal_s", "f8"),  # time so far, were acceleration instant
        ("hot_from_s", "f8"),  # the span of nominal time in which filament may move
        ("hot_until_s", "f8"),
        ("watch_z_mm", "f8"),  # extruding at or above this calls `Interpreter.on_height` first
        ("layer_z_mm", "f8"),
        ("layer_height_mm", "f8"),
        ("extruded_z_mm", "f8"),  # where the last extrusion ended
        ("layer", "i8"),
        ("plane", "i8"),
        ("arc_chords_done", "i8"),  # of an arc that a chunk's end has cut
        ("arc_start_mm", "f8", 3),
        ("left_share", "f8"),  # of the next move, if a stop has cut it
        (
            "excluded_retracted_mm",
            "f8",
        ),  # `retracted_mm`, and the net filament, on entering an excluded object
        ("excluded_fed_mm", "f8"),
        ("relative", "?"),
        ("relative_e", "?"),
        ("homed", "?"),
        ("firmware_retracted", "?"),  # by G10
        ("placed", "?"),  # the job, not a macro or homing, set X and Y last
        ("excluding", "?"),  # moves change the position, but are not made
        ("displaced", "?"),  # so the nozzle is not at the position
        ("layers_noted", "?"),  # the slicer's comments count the layers
        ("layer_started", "?"),
    ],
    align=True,
)


# How a text's lines are read. They belong to the text that sets them.
MODES = ("relative", "relative_e", "unit_mm", "plane", "origin_mm", "gcode_e_mm", "feed_mm_s")
# How the printer carries lines out. The owner may change these under a job.
TUNING = (
    "offset_mm", "speed_factor", "extrude_factor", "advance_s", "max_velocity_mm_s", "accel_mm_s2",
    "corner_speed_mm_s", "cruise_ratio", "skew_xy", "skew_xz", "skew_yz", "watch_z_mm",
)  # fmt: skip


def initial_state(machine: Machine) -> Any:
    """An array of one record, which is what kernels take."""
    states = np.zeros(1, STATE)
    state = states[0]
    motion = machine.motion
    state["unit_mm"] = state["speed_factor"] = state["extrude_factor"] = state["place_cos"] = 1.0
    state["left_share"] = 1.0
    state["feed_mm_s"] = DEFAULT_FEED_MM_S
    state["max_velocity_mm_s"] = motion.max_velocity_mm_s
    state["accel_mm_s2"] = motion.max_accel_mm_s2
    state["corner_speed_mm_s"] = motion.square_corner_velocity_mm_s
    state["cruise_ratio"] = motion.minimum_cruise_ratio
    state["advance_s"] = machine.extruder.pressure_advance_s if machine.extruder else 0.0
    state["arc_resolution_mm"] = machine.arc_resolution_mm or 0.0
    state["hot_from_s"] = state["hot_until_s"] = state["watch_z_mm"] = math.inf
    state["layer_z_mm"] = state["extruded_z_mm"] = -math.inf
    state["layer_height_mm"] = 0.2
    return states
