"""What the slicer and the owner have said about the hotend, and which findings a job allows."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from gcode_host.errors import InputError
from gcode_host.gcode.source import JobSource
from gcode_host.part import Head
from machines import ConfigError, Machine

# Never reach, travel or heat.
ALLOWABLE = ("collision", "collision-risk", "mid-air", "no-extrusion", "below-bed", "flow", "pause-ceiling")
# Its variables hold the owner's figures, since Klipper refuses options that it does not know.
OWNERS_MACRO = "_GCODE_HOST"
PLAUSIBLE_FLOW_MM3_S = 50.0

_SETTINGS_BYTES = 1 << 18
_SLICER_SETTING = re.compile(
    rb"\n; *(extruder_clearance_\w+|\w*max_volumetric_speed) *= *(\d{1,6}(?:\.\d+)?)"
)
_ALLOWANCE = re.compile(rb";[ \t]*gcode-host:?[ \t]*(?:--)?allow[ \t=]+([-\w, \t]+)", re.IGNORECASE)


class Settings(NamedTuple):
    head: Head
    melts_mm3_s: float
    sliced_for_mm3_s: float  # infinite if the slicer names no limit


def settings_of(source: JobSource, machine: Machine) -> Settings:
    """The owner's figures outrank the slicer's, and those outrank the defaults."""
    sliced = _slicer_settings(source)
    head = Head()
    if radius_mm := sliced.get("extruder_clearance_radius"):
        head = head._replace(
            hotend_radius_mm=radius_mm, effector_radius_mm=max(radius_mm, head.effector_radius_mm)
        )
    if height_mm := sliced.get("extruder_clearance_height") or sliced.get("extruder_clearance_height_to_rod"):
        head = head._replace(effector_height_mm=max(height_mm, head.hotend_height_mm))
    flows_mm3_s = [sliced.get(name) for name in ("max_volumetric_speed", "filament_max_volumetric_speed")]
    sliced_for_mm3_s = min(filter(None, flows_mm3_s), default=math.inf)
    plausible_mm3_s = max(PLAUSIBLE_FLOW_MM3_S, sliced_for_mm3_s if sliced_for_mm3_s < math.inf else 0.0)
    owners = _owners_figures(machine)
    melts_mm3_s = owners.pop("max_flow_mm3_s", plausible_mm3_s)
    return Settings(head._replace(**owners), melts_mm3_s, sliced_for_mm3_s)


def _slicer_settings(source: JobSource) -> dict[str, float]:
    ends = b"\n" + source.ends(_SETTINGS_BYTES)
    return {name.decode(): float(value) for name, value in _SLICER_SETTING.findall(ends)}


def _owners_figures(machine: Machine) -> dict[str, float]:
    figures = dict(machine.macros[OWNERS_MACRO].variables) if OWNERS_MACRO in machine.macros else {}
    names = (*Head._fields, "max_flow_mm3_s")
    for name, value in figures.items():
        where = f"{machine.name}: [gcode_macro {OWNERS_MACRO}] variable_{name}"
        if name not in names:
            raise ConfigError(f"{where} is unknown: there are {', '.join(names)}")
        if not isinstance(value, int | float) or not 0 < value < 1000:
            raise ConfigError(f"{where} must be a number above 0 and below 1000, not {value!r}")
    return figures


def allowed_kinds(names: Iterable[str]) -> frozenset[str]:
    """From `--allow`, which may list several with commas."""
    kinds = _words(",".join(names))
    for kind in sorted(kinds.difference(ALLOWABLE)):
        raise InputError(f"{kind} cannot be allowed: only {', '.join(ALLOWABLE)} can")
    return kinds


def allowed_by_comments(source: JobSource) -> frozenset[str]:
    """As in `; gcode-host: allow collision, mid-air`, anywhere in the job."""
    kinds: set[str] = set()
    for block in source.blocks():
        for listed in _ALLOWANCE.findall(block) if b"gcode-host" in block.lower() else ():
            kinds |= _words(listed.decode()).intersection(ALLOWABLE)
    return frozenset(kinds)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.lower().replace(",", " ").split())
