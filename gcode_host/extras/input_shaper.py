"""`[input_shaper]`"""

from msgspec.structs import replace

from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.session import Settings
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.corrections import SetCorrections
from gcode_host.motion.moves import Origin
from machines.sections.input_shaper import LOWEST_SHAPER_HZ, MAX_DAMPING_RATIO, AxisShaper, InputShaper

_SHAPER_PARAMETERS = [
    f"{name}_{axis}" for name in ("SHAPER_TYPE", "SHAPER_FREQ", "DAMPING_RATIO") for axis in "XYZ"
]


class Shaping(Settings):
    lasts_from = Origin.TYPED_IN_PAUSE

    shaper: InputShaper = InputShaper()


def install(interpreter: Interpreter) -> None:
    toolhead = interpreter.toolhead
    interpreter.session.add(Shaping(toolhead.corrections.shaper))
    interpreter.followers.append(lambda: toolhead.correct(shaper=interpreter.session.peek(Shaping).shaper))
    interpreter.handlers["SET_INPUT_SHAPER"] = _set_input_shaper


def _set_input_shaper(interpreter: Interpreter, command: Command) -> Chunks:
    """Set or report each axis's shaper."""
    arguments = Arguments(command, "SHAPER_TYPE", *_SHAPER_PARAMETERS)
    toolhead = interpreter.toolhead
    old = toolhead.corrections.shaper
    axes = {
        axis: _axis_shaper(arguments, axis, each)
        for axis, each in zip("XYZ", (old.x, old.y, old.z), strict=True)
    }
    for axis, each in zip("xyz", axes.values(), strict=True):
        if axis != "z" or each.frequency_hz:
            interpreter.inform(
                f"shaper_type_{axis}:{each.type} shaper_freq_{axis}:{each.frequency_hz:.3f} "
                f"damping_ratio_{axis}:{each.damping_ratio:.6f}",
            )
    if (shaper := InputShaper(*axes.values())) != old:
        interpreter.session[Shaping].shaper = shaper
        toolhead.correct(shaper=shaper)
        yield from interpreter.barrier(SetCorrections(toolhead.corrections))


def _axis_shaper(arguments: Arguments, axis: str, old: AxisShaper) -> AxisShaper:
    name = "SHAPER_TYPE" if "SHAPER_TYPE" in arguments else f"SHAPER_TYPE_{axis}"
    shaper_type = arguments.choice(name, MAX_DAMPING_RATIO, old.type)
    frequency_hz = arguments.number(f"SHAPER_FREQ_{axis}", old.frequency_hz, at_least=0)
    damping = arguments.number(f"DAMPING_RATIO_{axis}", old.damping_ratio, at_least=0)
    if 0 < frequency_hz < LOWEST_SHAPER_HZ:
        raise Refusal(
            "syntax", f"SHAPER_FREQ_{axis} must be 0, for no shaping, or at least {LOWEST_SHAPER_HZ:g}"
        )
    if damping > MAX_DAMPING_RATIO[shaper_type]:
        raise Refusal(
            "syntax", f"{shaper_type} takes a damping ratio of at most {MAX_DAMPING_RATIO[shaper_type]:g}"
        )
    return replace(old, type=shaper_type, frequency_hz=frequency_hz, damping_ratio=damping)
