"""`[printer]` and `[mcu]`: the limits of motion, the emergency stop, and the state of the host and boards."""

import math
import os
import time
from functools import partial
from typing import TYPE_CHECKING

from gcode_host.gcode.arguments import SLOWEST, numbers, require
from gcode_host.gcode.events import EmergencyStop
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.status import Coordinate, Fields
from gcode_host.gcode.syntax import Command
from gcode_host.motion.moves import E
from gcode_host.motion.rules import MAX_CARRIAGE_RATIO
from machines.model import Machine

if TYPE_CHECKING:
    from gcode_host.printer.machinery import Machinery

_VELOCITY_LIMITS = {
    "VELOCITY": "max_velocity_mm_s",
    "ACCEL": "accel_mm_s2",
    "SQUARE_CORNER_VELOCITY": "corner_speed_mm_s",
    "MINIMUM_CRUISE_RATIO": "cruise_ratio",
}
_REPORTED_LIMITS = ("max_velocity", "max_accel", "minimum_cruise_ratio", "square_corner_velocity")
_SPEED_SPAN_S = 0.01


def install(interpreter: Interpreter) -> None:
    machine = interpreter.machine
    interpreter.handlers |= {"M112": _stop, "M204": _set_accel, "SET_VELOCITY_LIMIT": _set_velocity_limit}
    board: Fields = {"mcu_version": "", "mcu_build_versions": "", "mcu_constants": {}, "last_stats": {}}
    interpreter.status.objects |= {
        "toolhead": partial(_status, interpreter, _reach(machine)),
        "motion_report": partial(_motion_report, interpreter),
        "webhooks": {"state": "ready", "state_message": "Printer is ready"}.copy,
        "system_stats": {"sysload": 0.0, "cputime": 0.0, "memavail": 0}.copy,
        **{"mcu" if each.name == "mcu" else f"mcu {each.name}": board.copy for each in machine.boards},
    }


def attach(machinery: "Machinery") -> None:
    machinery.performers[EmergencyStop] = partial(_shut_down, machinery)
    machinery.measures |= {
        "toolhead": partial(_measured_times, machinery),
        "motion_report": partial(_measured_motion, machinery),
        "webhooks": partial(_measured_readiness, machinery),
        "system_stats": _measured_load,
    }


def _stop(interpreter: Interpreter, command: Command) -> Chunks:
    """Emergency stop."""
    interpreter.state["homed"] = False
    return interpreter.barrier(EmergencyStop())


def _set_accel(interpreter: Interpreter, command: Command) -> None:
    words = command.words("SPRT")
    used = "S" if "S" in words else "PT"
    if not all(letter in words for letter in used):
        interpreter.warn_once("ignored-command", "M204 needs S, or both P and T, and is skipped without them")
        return
    for letter in used:
        require(command, words, letter, above=SLOWEST)
    interpreter.state["accel_mm_s2"] = min(words[letter] for letter in used)


def _set_velocity_limit(interpreter: Interpreter, command: Command) -> None:
    """Set the limits of speed, acceleration and cornering."""
    values = numbers(command, *_VELOCITY_LIMITS, "ACCEL_TO_DECEL")
    for name in ("VELOCITY", "ACCEL", "ACCEL_TO_DECEL"):
        require(command, values, name, above=SLOWEST)
    require(command, values, "SQUARE_CORNER_VELOCITY", at_least=0)
    require(command, values, "MINIMUM_CRUISE_RATIO", at_least=0, below=1)
    state = interpreter.state
    if not values:
        toolhead = interpreter.status.get("toolhead")
        interpreter.inform("\n".join(f"{name}: {toolhead[name]:.6f}" for name in _REPORTED_LIMITS))
    if "ACCEL_TO_DECEL" in values:
        # Slicers still write this older form of the cruise ratio.
        share = values["ACCEL_TO_DECEL"] / values.get("ACCEL", state["accel_mm_s2"])
        state["cruise_ratio"] = max(1 - share, 0.0)
    for name, field in _VELOCITY_LIMITS.items():
        if name in values:
            state[field] = values[name]


def _position(interpreter: Interpreter) -> Coordinate:
    return Coordinate(*interpreter.toolhead.physical_mm, float(interpreter.state["nozzle_mm"][E]))


def _status(interpreter: Interpreter, reach: Fields) -> Fields:
    state = interpreter.state
    has_extruder = interpreter.machine.extruder is not None
    return {
        "position": _position(interpreter),
        "homed_axes": "xyz" if state["homed"] else "",
        "extruder": "extruder" if has_extruder else "",
        "extra_axes": {"extruder": 3} if has_extruder else {},
        "max_velocity": float(state["max_velocity_mm_s"]),
        "max_accel": float(state["accel_mm_s2"]),
        "minimum_cruise_ratio": float(state["cruise_ratio"]),
        "max_accel_to_decel": float(state["accel_mm_s2"] * (1 - state["cruise_ratio"])),  # retired
        "square_corner_velocity": float(state["corner_speed_mm_s"]),
        "print_time": float(state["nominal_s"]),
        "estimated_print_time": float(state["nominal_s"]),
        "stalls": 0,
        **reach,
    }


def _reach(machine: Machine) -> Fields:
    motion = machine.motion
    towers = machine.towers
    radius_mm = motion.delta_radius_mm
    rod_mm = min(tower.arm_length_mm for tower in towers)
    steep_mm = rod_mm * MAX_CARRIAGE_RATIO / math.hypot(MAX_CARRIAGE_RATIO, 1) - radius_mm
    # Macros park right at this edge, so rounding must not put it outside.
    edge_mm = min(motion.print_radius_mm, math.floor(steep_mm * 1000) / 1000)
    return {
        "axis_minimum": Coordinate(-edge_mm, -edge_mm, motion.minimum_z_mm),
        "axis_maximum": Coordinate(edge_mm, edge_mm, min(tower.position_endstop_mm for tower in towers)),
        "cone_start_z": min(
            tower.position_endstop_mm + math.sqrt(tower.arm_length_mm**2 - radius_mm**2) - tower.arm_length_mm
            for tower in towers
        ),
    }


def _motion_report(interpreter: Interpreter) -> Fields:
    return {
        "live_position": _position(interpreter),
        "live_velocity": 0.0,
        "live_extruder_velocity": 0.0,
        "steppers": [stepper.name for stepper in interpreter.machine.steppers],
        "trapq": [],
    }


def _shut_down(machinery: "Machinery", event: EmergencyStop) -> None:
    machinery.hardware.emergency_stop(f"Emergency stop: {event.reason}.")
    machinery.hardware.boards.require_ready()


def _measured_times(machinery: "Machinery") -> Fields:
    return {
        "print_time": machinery.hardware.boards.motion_end_print_s,
        "estimated_print_time": machinery.hardware.now_print_s(),
        "stalls": machinery.player.stalls,
    }


def _measured_motion(machinery: "Machinery") -> Fields:
    timeline = machinery.player.timeline
    now_s = machinery.hardware.now_print_s()
    place = timeline.locate(now_s)
    later = timeline.locate(now_s + _SPEED_SPAN_S)
    if place is None or later is None:
        return {"live_position": Coordinate(*timeline.position_mm, timeline.filament_mm)}
    return {
        "live_position": Coordinate(*place.position_mm, place.filament_mm),
        "live_velocity": place.speed_mm_s if later.position_mm != place.position_mm else 0.0,
        "live_extruder_velocity": (later.filament_mm - place.filament_mm) / _SPEED_SPAN_S,
    }


def _measured_readiness(machinery: "Machinery") -> Fields:
    """A job that can go on, or be resumed, needs its front end's buttons."""
    fault = machinery.hardware.fault
    if fault is None or machinery.job_state.has_job:
        return {}
    return {"state": "shutdown", "state_message": str(fault)}


def _measured_load() -> Fields:
    return {
        "sysload": os.getloadavg()[0] if hasattr(os, "getloadavg") else 0.0,
        "cputime": time.process_time(),
    }
