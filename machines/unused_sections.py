"""What no parser read: each is ignored, refused by name, or reported as a typing slip."""

import re

from machines.config import Config
from machines.errors import closest
from machines.ignored import ANY_VALUE, FOREIGN_OPTIONS, IGNORED_SECTIONS, OFF
from machines.section import Section
from machines.sections.probe import PROBE_SECTIONS
from machines.sections.tmc_chips import CHIPS

# Sections that only switch on what is always on here.
ALWAYS_ON_SECTIONS = (
    "display_status", "endstop_phase", "exclude_object", "gcode_macro", "manual_probe", "print_stats",
    "query_adc", "query_endstops", "tuning_tower",
)  # fmt: skip

# Modules that Klipper loads by itself. It accepts an empty section for each, which changes nothing.
_KLIPPER_INTERNALS = (
    "gcode_move", "heaters", "homing", "motion_report", "pid_calibrate", "statistics", "stepper_enable",
)  # fmt: skip

SUPPORTED_SECTIONS = (
    *ALWAYS_ON_SECTIONS, "ad5206", "adc_temperature", "bed_mesh", "bltouch", "board_pins", "controller_fan",
    "delayed_gcode", "delta_calibrate", "duplicate_pin_override", "extruder", "fan", "fan_generic",
    "filament_motion_sensor", "filament_switch_sensor", "firmware_retraction", "force_move", "gcode_arcs",
    "gcode_button", "heater_bed", "heater_fan", "heater_generic", "homing_heaters", "homing_override",
    "idle_timeout", "include", "input_shaper", "mcu", "output_pin", "pause_resume", "printer", "probe",
    "respond", "save_variables", "skew_correction", "static_digital_output", "stepper_a", "stepper_b",
    "stepper_c", "temperature_fan", "temperature_sensor", "thermistor", "tmc2208", "tmc2209", "tmc5160",
    "verify_heater", "virtual_sdcard", "pwm_cycle_time", "adxl345", "lis2dw", "mpu9250", "resonance_tester",
    "neopixel", "dotstar", "led", "display_template", "servo", "multi_pin", "smart_effector", "tmc2130",
    "tmc2240", "virtual_pins",
)  # fmt: skip

# Real sections of Klipper or its forks whose names are near enough to ours to be taken for slips.
_LOOKALIKE_SECTIONS = re.compile(r"extruder\d+|stepper_\w\d*|tmc\d{4}|temperature_probe")
_EDDY_PROBES = ("probe_eddy_current", "beacon", "cartographer", "scanner", "probe_eddy_ng")


def review_unused(config: Config) -> None:
    """Account for every section and option that no parser has."""
    for section in config.sections:
        if section in config.used or section.name in (*ALWAYS_ON_SECTIONS, *_KLIPPER_INTERNALS):
            for option in section.unread():
                _review_option(config, section, option)
        elif section.kind in IGNORED_SECTIONS:
            config.ignore_section(section, IGNORED_SECTIONS[section.kind])
        elif why_idle := _why_idle(section):
            config.ignore(section, None, why_idle)
        else:
            _review_section(config, section)


def _why_idle(section: Section) -> str | None:
    """A section that we lack may do nothing until a command uses it. Such a command is still a fault."""
    options = section.raw.options
    if section.raw.saved and section.kind in (*PROBE_SECTIONS, *_EDDY_PROBES):
        return "it is left over in the SAVE_CONFIG block from a probe that the file no longer has."
    if section.kind == "sdcard_loop":
        return "jobs are not repeated. SDCARD_LOOP_BEGIN is refused."
    tilts = (found.text.strip() for name, found in options.items() if name.endswith("_adjust"))
    if section.kind == "bed_tilt" and all(map(OFF.fullmatch, tilts)):
        return "its tilt is zero. BED_TILT_CALIBRATE is refused; DELTA_CALIBRATE levels a delta."
    return None


def _review_option(config: Config, section: Section, option: str) -> None:
    found = section.raw.options[option]
    if foreign := FOREIGN_OPTIONS.get(option):
        if foreign.harmless is ANY_VALUE:
            config.ignore(section, option, foreign.reason)
        elif foreign.harmless.fullmatch(found.text.strip()):
            config.ignore(section, option, f"{foreign.reason} As set here, it changes nothing.")
        else:
            config.refuse(section, option, foreign.reason)
    elif found.saved:
        config.ignore(section, option, "saved by another host, and nothing here reads it.")
    elif meant := closest(option, (known for known in section.known if known not in section), cutoff=0.85):
        raise section.error(option, f"no such option. Did you mean {meant}?")
    else:
        meant = closest(option, section.known)
        hint = f" Did you mean {meant}?" if meant else ""
        config.refuse(section, option, f"not a supported option.{hint}")


def _review_section(config: Config, section: Section) -> None:
    if section.kind in SUPPORTED_SECTIONS:
        config.refuse(section, None, _why_unused(section))
    elif section.kind in _EDDY_PROBES:
        config.refuse(section, None, "eddy current probes are not supported.")
    elif not _LOOKALIKE_SECTIONS.fullmatch(section.kind) and (
        meant := closest(section.kind, (*SUPPORTED_SECTIONS, *IGNORED_SECTIONS), cutoff=0.85)
    ):
        raise section.error(None, f"no such section. Did you mean [{f'{meant} {section.label}'.strip()}]?")
    else:
        config.refuse(section, None, "not a supported section.")


def _why_unused(section: Section) -> str:
    if not section.label:
        return f"it needs a name, as in [{section.kind} name]."
    if section.kind in (*CHIPS, "endstop_phase", "verify_heater"):
        return f"this machine has no supported {section.label}."
    return f"it takes no name; write [{section.kind}]."
