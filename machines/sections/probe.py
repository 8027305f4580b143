"""`[probe]`, and the options of every probe."""

from typing import Literal

from msgspec import Struct

from machines.config import Config
from machines.pins import Pin
from machines.section import Script
from machines.sections.bltouch import BlTouch, parse_bltouch


class Probe(Struct, frozen=True):
    section: Literal["probe", "bltouch"]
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


def parse_probe(config: Config) -> Probe | None:
    plain, bltouch = config.find_written("probe"), config.find_written("bltouch")
    if plain and bltouch:
        raise bltouch.error(None, "a machine has one probe, and this one also has [probe].")
    section = plain or bltouch
    if section is None:
        return None
    speed_mm_s = section.number("speed", 5.0, above=0)
    return Probe(
        section="probe" if plain else "bltouch",
        pin=config.pin(section, "pin" if plain else "sensor_pin", "input"),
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
            "deactivate_on_each_sample" if plain else "stow_on_each_sample", True
        ),
        on_activate=section.script("activate_gcode", None) if plain else None,
        on_deactivate=section.script("deactivate_gcode", None) if plain else None,
        bltouch=parse_bltouch(config, bltouch) if bltouch else None,
    )
