"""Moves, and the modes, offsets and factors that apply to them."""

from functools import partial
from typing import TYPE_CHECKING

from gcode_host.gcode import moving
from gcode_host.gcode.arguments import SLOWEST, Arguments, numbers, require
from gcode_host.gcode.events import Respond, Words
from gcode_host.gcode.interpreter import Chunks, Interpreter, KernelCommand
from gcode_host.gcode.session import SavedModes, SavedStates, Settings
from gcode_host.gcode.state import XY_PLANE, YZ_PLANE, ZX_PLANE
from gcode_host.gcode.status import Coordinate, Fields
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.moves import E, Origin

if TYPE_CHECKING:
    from gcode_host.printer.machinery import Machinery

_LONGEST_DWELL_S = 86_400

_MODES = {
    "G17": ("plane", XY_PLANE),
    "G18": ("plane", ZX_PLANE),
    "G19": ("plane", YZ_PLANE),
    "G20": ("unit_mm", 25.4),
    "G21": ("unit_mm", 1.0),
    "G90": ("relative", False),
    "G91": ("relative", True),
    "M82": ("relative_e", False),
    "M83": ("relative_e", True),
}
_SAVED_MODES = (
    "relative", "relative_e", "unit_mm", "origin_mm", "offset_mm", "gcode_e_mm", "feed_mm_s", "speed_factor",
    "extrude_factor",
)  # fmt: skip


class ReportSteps(Words, frozen=True):
    """Say each tower's count of steps."""


class KeptSpeed(Settings):
    """By M220 B."""

    lasts_from = Origin.NOWHERE

    factor: float = 1.0


def install(interpreter: Interpreter) -> None:
    interpreter.session.add(KeptSpeed())
    interpreter.status.objects["gcode_move"] = partial(_status, interpreter)
    interpreter.handlers |= {name: partial(_set_mode, *mode) for name, mode in _MODES.items()}
    interpreter.handlers |= {
        "G0": KernelCommand(moving.STRAIGHT, "XYZEF"),
        "G1": KernelCommand(moving.STRAIGHT, "XYZEF"),
        "G2": KernelCommand(moving.CLOCKWISE, moving.LETTERS),
        "G3": KernelCommand(moving.ANTICLOCKWISE, moving.LETTERS),
        "G92": KernelCommand(moving.SET_ORIGIN, "XYZE"),
        "G4": _dwell,
        "M200": _refuse_volumetric,
        "M114": _report_position,
        "M220": _set_speed_factor,
        "M221": _set_extrude_factor,
        "T0": _select_only_tool,
        "ACTIVATE_EXTRUDER": _activate_extruder,
        "SET_GCODE_OFFSET": _set_offset,
        "GET_POSITION": _report_positions,
        "SAVE_GCODE_STATE": _save_state,
        "RESTORE_GCODE_STATE": _restore_state,
    }


def require_only_tool(command: Command, words: dict[str, float]) -> None:
    if words.get("T", 0) != 0:
        raise Refusal("unsupported", f"{command.name} names tool {words['T']:g}, but there is only T0")


def _set_mode(mode: str, value: float, interpreter: Interpreter, command: Command) -> None:
    command.words("")
    interpreter.state[mode] = value


def _select_only_tool(interpreter: Interpreter, command: Command) -> None:
    """There is one extruder, and it is always selected."""


def _activate_extruder(interpreter: Interpreter, command: Command) -> None:
    """There is one extruder, and it is always active."""
    Arguments(command, "EXTRUDER").choice("EXTRUDER", ("extruder",))


def _dwell(interpreter: Interpreter, command: Command) -> Chunks:
    words = command.words("PS")
    if len(words) > 1:
        raise Refusal("syntax", "G4 has both P (milliseconds) and S (seconds)")
    require(command, words, "P", at_least=0, at_most=_LONGEST_DWELL_S * 1000)
    require(command, words, "S", at_least=0, at_most=_LONGEST_DWELL_S)
    return interpreter.dwell(words.get("S", 0.0) + words.get("P", 0.0) / 1000)


def _factor(command: Command, words: dict[str, float]) -> float:
    require_only_tool(command, words)
    require(command, words, "S", above=SLOWEST)
    return words.get("S", 100.0) / 100


def _set_speed_factor(interpreter: Interpreter, command: Command) -> None:
    """Set the speed, in percent. As in Marlin, B keeps the old value and R brings it back."""
    words = command.words("ST", bare="BR")
    state = interpreter.state
    kept = interpreter.session[KeptSpeed]
    factor = _factor(command, words)
    if "B" in words:
        kept.factor = float(state["speed_factor"])
    state["speed_factor"] = factor if "S" in words or not words.keys() & "BR" else kept.factor


def _set_extrude_factor(interpreter: Interpreter, command: Command) -> None:
    """Set the flow, in percent."""
    words = command.words("STD")  # D is RepRapFirmware's T
    interpreter.state["extrude_factor"] = _factor(command, {"T": words.get("D", 0), **words})


def _refuse_volumetric(interpreter: Interpreter, command: Command) -> None:
    """Nothing: E is always a length of filament."""
    words = command.words("STL", bare="D")
    if words.get("S", words.get("D", 0)) > 0:
        raise Refusal(
            "unsupported",
            "M200 makes E a volume, but here it is a length: turn volumetric E off in the slicer",
        )


def _set_offset(interpreter: Interpreter, command: Command) -> Chunks:
    """Shift G-code coordinates, as to adjust the first layer."""
    values = numbers(command, *"XYZ", "X_ADJUST", "Y_ADJUST", "Z_ADJUST", "MOVE", "MOVE_SPEED")
    require(command, values, "MOVE_SPEED", above=SLOWEST)
    state = interpreter.state
    target = {}
    for axis, letter in enumerate("XYZ"):
        old_mm = state["offset_mm"][axis]
        new_mm = values.get(letter, old_mm + values.get(f"{letter}_ADJUST", 0.0))
        state["offset_mm"][axis] = new_mm
        if new_mm != old_mm:
            target[letter] = state["position_mm"][axis] + new_mm - old_mm
    if values.get("MOVE"):
        yield from interpreter.move(
            values.get("MOVE_SPEED", state["feed_mm_s"] * state["speed_factor"]), **target
        )


def save_modes(interpreter: Interpreter, name: str) -> None:
    state = interpreter.state
    modes = {mode: state[mode].tolist() for mode in _SAVED_MODES}
    saved = SavedModes(tuple(state["position_mm"].tolist()), bool(state["placed"]), modes)
    interpreter.session[SavedStates].by_name[name] = saved


def restore_modes(interpreter: Interpreter, name: str, moves: bool, speed_mm_s: float | None) -> Chunks:
    """With no speed, the move back is at the saved feed."""
    saved = interpreter.session[SavedStates].by_name[name]
    state = interpreter.state
    for mode, value in saved.modes.items():
        state[mode] = value
    if moves:
        x_mm, y_mm, z_mm = saved.position_mm
        yield from interpreter.move(
            speed_mm_s or state["feed_mm_s"] * state["speed_factor"], X=x_mm, Y=y_mm, Z=z_mm
        )
        state["placed"] = saved.is_placed


def _save_state(interpreter: Interpreter, command: Command) -> None:
    """Remember the position, modes, offsets, feed and factors."""
    save_modes(interpreter, Arguments(command, "NAME").text("NAME", "default"))


def _restore_state(interpreter: Interpreter, command: Command) -> Chunks:
    """Bring back saved modes, and with MOVE=1 the position."""
    arguments = Arguments(command, "NAME", "MOVE", "MOVE_SPEED")
    name = arguments.text("NAME", "default")
    if name not in interpreter.session[SavedStates].by_name:
        raise Refusal("macro", f"no SAVE_GCODE_STATE has saved a state named {name[:60]!r}")
    speed_mm_s = arguments.number("MOVE_SPEED", None, above=SLOWEST)
    return restore_modes(interpreter, name, bool(arguments.number("MOVE", 0.0)), speed_mm_s)


def _coordinates(values: tuple[float, ...], decimals: int) -> str:
    return " ".join(f"{axis}:{value:z.{decimals}f}" for axis, value in zip("XYZE", values, strict=False))


def _report_position(interpreter: Interpreter, command: Command) -> None:
    """Report the position in G-code coordinates."""
    interpreter.emit(Respond(_coordinates(interpreter.status.get("gcode_move")["gcode_position"], 3)))


def _report_positions(interpreter: Interpreter, command: Command) -> None:
    """Report the position before and after offsets and corrections."""
    move = interpreter.status.get("gcode_move")
    rows = {
        "toolhead": interpreter.status.get("toolhead")["position"],
        "gcode": move["position"],
        "gcode base": (interpreter.state["origin_mm"] + interpreter.state["offset_mm"]).tolist(),
        "gcode homing": move["homing_origin"][:3],
    }
    interpreter.emit(ReportSteps())
    interpreter.inform("\n".join(f"{name}: {_coordinates(values, 6)}" for name, values in rows.items()))


def attach(machinery: "Machinery") -> None:
    machinery.performers[ReportSteps] = lambda _: _report_steps(machinery)


def _report_steps(machinery: "Machinery") -> None:
    """As the boards count them, once the queued moves are made. After a fault, nobody knows."""
    if machinery.hardware.fault is None:
        motors = [machinery.hardware.parts.motors[tower.stepper.name] for tower in machinery.machine.towers]
        counts = machinery.player.position_steps() or [motor.position_steps() for motor in motors]
        pairs = (f"{motor.config.name}:{count}" for motor, count in zip(motors, counts, strict=False))
        machinery.console.inform(f"mcu: {' '.join(pairs)}")


def _status(interpreter: Interpreter) -> Fields:
    state = interpreter.state
    x_mm, y_mm, z_mm = state["position_mm"].tolist()
    return {
        "gcode_position": Coordinate(*interpreter.toolhead.gcode_mm(), float(state["gcode_e_mm"])),
        "position": Coordinate(x_mm, y_mm, z_mm, float(state["nozzle_mm"][E])),
        "homing_origin": Coordinate(*state["offset_mm"].tolist()),
        "speed": float(state["feed_mm_s"]) * 60,  # Klipper gives it as F, whatever its documents say
        "speed_factor": float(state["speed_factor"]),
        "extrude_factor": float(state["extrude_factor"]),
        "absolute_coordinates": not state["relative"],
        "absolute_extrude": not state["relative_e"],
        "axis_map": {"X": 0, "Y": 1, "Z": 2, "E": 3},
    }
