"""A module for each of Klipper's sections, with its commands, events, status and driver.

A handler's docstring is its help text. docs/contributing.md shows how to add one.
"""

from typing import Any

from gcode_host.extras import (
    accelerometer,
    bed_mesh,
    bed_mesh_calibrate,
    configfile,
    delayed_gcode,
    delta_calibrate,
    dialects,
    display_status,
    exclude_object,
    extruder,
    fan,
    filament_change,
    filament_sensor,
    firmware_retraction,
    force_move,
    gcode_button,
    gcode_macro,
    gcode_move,
    heaters,
    homing,
    idle_timeout,
    ignored_sections,
    input_shaper,
    led,
    manual_probe,
    mpc,
    object_labels,
    output_pin,
    pause_resume,
    pid_calibrate,
    pressure_advance,
    print_stats,
    probe,
    query_adc,
    resonance_tester,
    respond,
    save_variables,
    sensorless_homing,
    servo,
    skew_correction,
    smart_effector,
    stepper_enable,
    tmc,
    toolhead,
    tuning_tower,
    virtual_sdcard,
)
from gcode_host.extras.protocols import Extra
from gcode_host.gcode.interpreter import Interpreter
from machines.model import Machine

# Devices get their objects on the boards in this order.
EXTRAS: tuple[Extra, ...] = (
    configfile,
    gcode_move,
    toolhead,
    homing,
    stepper_enable,
    force_move,
    tmc,
    sensorless_homing,
    heaters,
    fan,
    mpc,
    output_pin,
    led,
    servo,
    smart_effector,
    query_adc,
    filament_sensor,
    gcode_button,
    respond,
    display_status,
    print_stats,
    virtual_sdcard,
    pause_resume,
    filament_change,
    exclude_object,
    object_labels,
    gcode_macro,
    delayed_gcode,
    save_variables,
    idle_timeout,
    extruder,
    pressure_advance,
    firmware_retraction,
    input_shaper,
    tuning_tower,
    skew_correction,
    manual_probe,
    probe,
    bed_mesh,
    bed_mesh_calibrate,
    delta_calibrate,
    pid_calibrate,
    accelerometer,
    resonance_tester,
    ignored_sections,
    dialects,
)


def new_interpreter(machine: Machine, **options: Any) -> Interpreter:
    """One with every extra's commands and the machine's macros. The options are `Interpreter`'s."""
    interpreter = Interpreter(machine, **options)
    for extra in EXTRAS:
        extra.install(interpreter)
    interpreter.builtins = dict(interpreter.handlers)
    homing.override(interpreter)
    gcode_macro.add_macros(interpreter)
    pause_resume.guard(interpreter)
    return interpreter
