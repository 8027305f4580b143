"""`[probe]`, and the options of every probe."""

from typing import Literal

from msgspec import Struct

from machines.config import Config
from machines.pins import Pin
from machines.section import Script
from machines.sections.bltouch import BlTouch, parse_bltouch
from machines.sections.smart_effector import SmartEffector, parse_smart_effector

PROBE_SECTIONS = ("probe", "bltouch", "smart_effector")


class Probe(Struct, frozen=True):
    section: str
    pin: Pin
    x_offset_mm: float
    y_offset_mm: float
    z_offset_mm: float
    speed_mm_s: float = 5.0
    lift_speed_mm_s: float = 5.0
    samples: int = 1
    sample_retract_mm: float = 2.0
    samples_result: Literal["average", "median"] = "average"
    samples_tolerance_mm: float = 0.1
    samples_tolerance_retries: int = 0
    stow_on_each_sample: bool = True  # or deactivate_on_each_sample
    on_activate: Script | None = None
    on_deactivate: Script | None = None
    bltouch: BlTouch | None = None
    smart_effector: SmartEffector | None = None


def parse_probe(config: Config) -> Probe | None:
    sections = [section for name in PROBE_SECTIONS if (section := config.find_written(name))]
    if not sections:
        return None
    section = sections[0]
    if len(sections) > 1:
        raise sections[1].error(None, f"a machine has one probe, and this one also has [{section.name}].")
    is_bltouch = section.name == "bltouch"
    speed_mm_s = section.number("speed", 5.0, above=0)
    return Probe(
        section=section.name,
        pin=config.pin(section, "sensor_pin" if is_bltouch else "pin", "input"),
        x_offset_mm=section.number("x_offset", 0.0),
        y_offset_mm=section.number("y_offset", 0.0),
        z_offset_mm=section.number("z_offset"),
        speed_mm_s=speed_mm_s,
        lift_speed_mm_s=section.number("lift_speed", speed_mm_s, above=0),
        samples=section.integer("samples", 1, least=1),
        sample_retract_mm=section.number("sample_retract_dist", 2.0, above=0),
        samples_result=section.word("samples_result", ("average", "median"), "average"),
        samples_tolerance_mm=section.number("samples_tolerance", 0.1, least=0),
        samples_tolerance_retries=section.integer("samples_tolerance_retries", 0, least=0),
        stow_on_each_sample=section.flag(
            "stow_on_each_sample" if is_bltouch else "deactivate_on_each_sample", True
        ),
        on_activate=None if is_bltouch else section.script("activate_gcode", None),
        on_deactivate=None if is_bltouch else section.script("deactivate_gcode", None),
        bltouch=parse_bltouch(config, section) if is_bltouch else None,
        smart_effector=parse_smart_effector(config, section) if section.name == "smart_effector" else None,
    )
