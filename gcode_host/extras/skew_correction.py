"""Correction for axes that are not square to each other."""

import math

from msgspec import field
from msgspec.structs import astuple

from gcode_host.extras.configfile import PendingConfig
from gcode_host.gcode.arguments import Arguments, missing_section, number
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.gcode.session import Settings
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.moves import Origin
from machines.sections.skew_correction import Skew

_PLANES = ("XY", "XZ", "YZ")


class SkewProfiles(Settings):
    lasts_from = Origin.TYPED_IN_PAUSE

    by_name: dict[str, Skew] = field(default_factory=dict)
    loaded: str = ""


def install(interpreter: Interpreter) -> None:
    interpreter.session.add(SkewProfiles(dict(interpreter.machine.skew_profiles or {})))
    if interpreter.machine.skew_profiles is not None:
        interpreter.status.objects["skew_correction"] = lambda: {
            "current_profile_name": interpreter.session.peek(SkewProfiles).loaded
        }
    interpreter.handlers |= {
        "SET_SKEW": _set_skew,
        "SKEW_PROFILE": _profile,
        "GET_CURRENT_SKEW": _report,
        "CALC_MEASURED_SKEW": _report_measured,
    }


def _current(interpreter: Interpreter, command: Command) -> Skew:
    if interpreter.machine.skew_profiles is None:
        raise missing_section(command, "skew_correction")
    return Skew(*(float(interpreter.state[f"skew_{plane.lower()}"]) for plane in _PLANES))


def _factor(ac_mm: float, bd_mm: float, ad_mm: float) -> float:
    """The tangent of the lean of a printed square ABCD, from its diagonals and its side AD."""
    # The diagonals' squares sum to those of all four sides, and differ by 4·AB·AD·sin(lean).
    ab_mm2 = (ac_mm**2 + bd_mm**2) / 2 - ad_mm**2
    if min(ac_mm, bd_mm, ad_mm, ab_mm2) > 1e-6:
        sine = (ac_mm**2 - bd_mm**2) / (4 * math.sqrt(ab_mm2) * ad_mm)
        if abs(sine) < math.sqrt(0.5):
            return math.tan(math.asin(sine))
    raise Refusal("syntax", "these lengths are not the diagonals AC and BD and the side AD of a near-square")


def _set_skew(interpreter: Interpreter, command: Command) -> None:
    """Correct each plane from measured lengths AC,BD,AD, or with CLEAR=1 not at all."""
    factors = dict(zip(_PLANES, astuple(_current(interpreter, command)), strict=True))
    arguments = Arguments(command, *_PLANES, "CLEAR")
    for plane in filter(arguments.__contains__, _PLANES):
        lengths_mm = [number(command, plane, text) for text in arguments.text(plane).split(",")]
        if len(lengths_mm) != 3:
            raise Refusal("syntax", f"{plane} of {command.name} takes three lengths: AC,BD,AD")
        factors[plane] = _factor(*lengths_mm)
    interpreter.toolhead.set_skew(Skew() if arguments.number("CLEAR", 0.0) else Skew(*factors.values()))
    interpreter.session[SkewProfiles].loaded = ""


def _profile(interpreter: Interpreter, command: Command) -> None:
    """LOAD, SAVE or REMOVE a named skew."""
    current = _current(interpreter, command)
    profiles = interpreter.session[SkewProfiles]
    pending = interpreter.session[PendingConfig].changes
    arguments = Arguments(command, "LOAD", "SAVE", "REMOVE")
    if "LOAD" in arguments:
        profiles.loaded = arguments.choice("LOAD", profiles.by_name)
        interpreter.toolhead.set_skew(profiles.by_name[profiles.loaded])
        return
    if "REMOVE" in arguments:
        name = arguments.choice("REMOVE", profiles.by_name)
        del profiles.by_name[name]
        pending[f"skew_correction {name}"] = None
    else:
        name = arguments.text("SAVE")
        profiles.by_name[name] = current
        pending[f"skew_correction {name}"] = {
            f"{plane.lower()}_skew": repr(factor)
            for plane, factor in zip(_PLANES, astuple(current), strict=True)
        }
    interpreter.inform(f"SAVE_CONFIG will write the change to the skew profile {name}")


def _describe(factor: float) -> str:
    return f"{math.atan(factor):.6f} radians, {math.degrees(math.atan(factor)):.2f} degrees"


def _report(interpreter: Interpreter, command: Command) -> None:
    """Report the skew being corrected."""
    factors = zip(_PLANES, astuple(_current(interpreter, command)), strict=True)
    interpreter.inform("\n".join(f"{plane}: {_describe(factor)}" for plane, factor in factors))


def _report_measured(interpreter: Interpreter, command: Command) -> None:
    """Report the skew of a print, from its lengths AC, BD and AD."""
    arguments = Arguments(command, "AC", "BD", "AD")
    interpreter.inform(f"Skew: {_describe(_factor(*map(arguments.number, ('AC', 'BD', 'AD'))))}")
