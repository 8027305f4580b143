"""The sections and options of Klipper, its add-ons and its forks that a print can safely do without."""

import re
from typing import Any, NamedTuple


class IgnoredSection(NamedTuple):
    reason: str
    commands: tuple[str, ...] = ()
    status: dict[str, Any] | None = None  # what macros read in its place


class ForeignOption(NamedTuple):
    reason: str
    harmless: re.Pattern[str]  # the values at which it is ignored; any other is refused


_DISPLAY = IgnoredSection("displays are not driven.", ("SET_DISPLAY_GROUP",))
LED = IgnoredSection(
    "LEDs on an I²C chip are not driven.",
    ("SET_LED", "SET_LED_TEMPLATE"),
    {"color_data": [(0.0, 0.0, 0.0, 0.0)]},
)
_ACCELEROMETER = IgnoredSection(
    "only the ADXL345, LIS2DW and MPU-9250 are read, on a machine with an [mcu].",
    ("ACCELEROMETER_MEASURE", "ACCELEROMETER_QUERY", "ACCELEROMETER_DEBUG_READ", "ACCELEROMETER_DEBUG_WRITE"),
)
_AUTOTUNE = IgnoredSection("the driver section's own settings apply.", ("AUTOTUNE_TMC",))
_HAND_LEVELLING = IgnoredSection("it only guides levelling by hand.")
_OTHER_LOG = IgnoredSection("it only concerns another host's log.")

IGNORED_SECTIONS: dict[str, IgnoredSection] = {
    **dict.fromkeys(("display", "display_data", "display_glyph", "menu"), _DISPLAY),
    **dict.fromkeys(("pca9533", "pca9632"), LED),
    **dict.fromkeys(("adxl345", "lis2dw", "lis3dh", "mpu9250", "icm20948", "bmi160"), _ACCELEROMETER),
    "angle": IgnoredSection("angle sensors are not read.", ("ANGLE_DEBUG_READ",)),
    "bed_screws": _HAND_LEVELLING,
    "screws_tilt_adjust": _HAND_LEVELLING,
    # Add-ons
    "auto_speed": IgnoredSection(
        "it only searches for the highest speeds; `gcode-host tune speed` does that."
    ),
    "autotune_tmc": _AUTOTUNE,
    "motor_constants": _AUTOTUNE,
    "motor_alias": _AUTOTUNE,
    "gcode_shell_command": IgnoredSection("shell commands are never run.", ("RUN_SHELL_COMMAND",)),
    "led_effect": IgnoredSection("animations are not played.", ("SET_LED_EFFECT", "STOP_LED_EFFECTS")),
    "shaketune": IgnoredSection("`gcode-host tune` draws its own graphs."),
    # Kalico
    "danger_options": IgnoredSection(
        "it changes another host's log, timing and guards. Every guard stays on."
    ),
    "pid_profile": IgnoredSection("a fork's store of spare gains; the heater's own are used."),
    "telemetry": _OTHER_LOG,
    # FLSUN's hosts
    "box_light": IgnoredSection("the light is wired to FLSUN's own computer.", ("F106",), {"value": 0}),
    "locate_printing_gcode": IgnoredSection(
        "after a runout the job goes on from where it paused, and does not step back.", ("F108", "F109")
    ),
    "power_loss_recover": IgnoredSection(
        "every print is journalled here, and can be resumed without it.", ("F100", "F102", "F103")
    ),
    "printer_workmode": IgnoredSection(
        "there is no silent mode; the normal settings apply.", ("PRINTER_WORKMODE",)
    ),
    "rotate_logger": _OTHER_LOG,
    "save_temp_variables": IgnoredSection(
        "nothing is carried over a restart, so a macro's second half must be started by hand.",
        ("F104", "F105", "F112"),
        {"variables": {}},
    ),
}

ANY_VALUE = re.compile(r".*", re.DOTALL)
OFF = re.compile(r"[-+]?[0.]+|false|off|no|", re.IGNORECASE)
_ON = re.compile(r"1|true|on|yes", re.IGNORECASE)
_NEVER = re.compile(r"(?!)")

_FLSUN = "only FLSUN's own host has it."
_KALICO = "only Kalico, a fork of Klipper, has it."
_RETIRED = "Klipper has retired it."

FOREIGN_OPTIONS: dict[str, ForeignOption] = {
    "description": ForeignOption("only a macro has one.", ANY_VALUE),
    # FLSUN's hosts
    **dict.fromkeys(("x_size_offset", "y_size_offset"), ForeignOption(_FLSUN, OFF)),
    "enhanced_method": ForeignOption(f"{_FLSUN} The usual points are probed.", ANY_VALUE),
    "self_adaption_pressure_advance": ForeignOption(
        f"{_FLSUN} pressure_advance applies as written.", ANY_VALUE
    ),
    **dict.fromkeys(
        ("switch_off_gcode", "on_disable_gcode"),
        ForeignOption(f"{_FLSUN} A sensor that is switched off runs no script.", ANY_VALUE),
    ),
    "tempfile": ForeignOption(_FLSUN, ANY_VALUE),
    # Kalico
    "ignore_limits": ForeignOption("it would switch a guard off. The guard stays on.", ANY_VALUE),
    **dict.fromkeys(
        (
            "is_non_critical",
            "per_move_pressure_advance",
            "drop_first_result",
            "lost_update_tolerance",
            "use_sensorless_homing",
            "min_home_dist",
        ),
        ForeignOption(_KALICO, ANY_VALUE),
    ),
    **dict.fromkeys(("z_hop_height", "min_power"), ForeignOption(_KALICO, OFF)),
    **dict.fromkeys(("enable_exclude_object", "enable_respond"), ForeignOption(_KALICO, _ON)),
    **dict.fromkeys(
        ("homing_accel", "max_x_accel", "max_y_accel", "max_x_velocity", "max_y_velocity"),
        ForeignOption(_KALICO, _NEVER),
    ),
    "horizontal_z_clearance": ForeignOption(
        f"{_KALICO} Every move between points is at horizontal_move_z.", ANY_VALUE
    ),
    "with_subdirs": ForeignOption(_KALICO, ANY_VALUE),
    # Klipper, and its older versions
    "scan_overshoot": ForeignOption("only a scanning probe uses it.", ANY_VALUE),
    "maximum_mcu_duration": ForeignOption(_RETIRED, OFF),
    **dict.fromkeys(
        ("max_stepper_error", "buffer_time_low", "buffer_time_high", "buffer_time_start", "move_flush_time"),
        ForeignOption(_RETIRED, ANY_VALUE),
    ),
    "pid_integral_max": ForeignOption(_RETIRED, ANY_VALUE),
    "pin_map": ForeignOption(
        "Klipper has retired it; name the chip's pins, or give aliases in [board_pins].", _NEVER
    ),
}
