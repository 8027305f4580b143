"""The paper test: the owner lowers the nozzle with TESTZ until it grips a sheet of paper."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from gcode_host.extras.probing.state import Calibration, PaperTest, Purpose, Route
from gcode_host.extras.probing.steps import SLOWEST_MM_S, go_to_height, locate, require_ready, travel
from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.syntax import Command, Refusal

Finisher = Callable[[Interpreter, PaperTest], Chunks | None]

_APPROACH_MM = 0.5  # every height is reached from above, so that backlash is always taken up alike
_LARGEST_BISECTION_MM = 0.2
_SAME_MM = 1e-6
_SAME_POINT_MM = 0.5


# What ends a test, by its purpose. Each extra that begins one adds its own.
FINISHERS: dict[Purpose, Finisher] = {}


def install(interpreter: Interpreter) -> None:
    FINISHERS["report"] = _report_height
    interpreter.session.add(Calibration())
    interpreter.handlers |= {
        "MANUAL_PROBE": _manual_probe,
        "TESTZ": _test_z,
        "ACCEPT": _accept,
        "NEXT": _accept,
        "ABORT": _abort,
    }
    interpreter.status.objects["manual_probe"] = partial(_status, interpreter)


def is_by_hand(interpreter: Interpreter, arguments: Arguments) -> bool:
    method = arguments.choice("METHOD", ("automatic", "manual", "scan", "rapid_scan"), "automatic")
    return method == "manual" or interpreter.machine.probe is None


def require_owner(interpreter: Interpreter, command: Command) -> None:
    """A job would run on while the nozzle waits at the paper."""
    if interpreter.source.line:
        raise Refusal("unsupported", f"{command.name} by paper needs someone at the printer, not a job")


def begin(interpreter: Interpreter, test: PaperTest) -> Chunks:
    """Go to the test's next point, and leave the rest to the owner."""
    index = len(test.found_mm)
    count = len(test.route.points_mm)
    yield from travel(interpreter, test.route, index, test.route.speed_mm_s)
    # A move that the limits refuse must not leave a test under way.
    yield from locate(interpreter)
    test.tried_z_mm = []
    interpreter.session[Calibration].paper_test = test
    interpreter.inform(
        f"Point {index + 1} of {count}: lower the nozzle with TESTZ Z=-0.1 until the paper drags, "
        "then ACCEPT. ABORT gives up.",
    )
    _report_position(interpreter, test)


def _manual_probe(interpreter: Interpreter, command: Command) -> Chunks:
    """Find the bed's height here with the paper test."""
    speed_mm_s = Arguments(command, "SPEED").number("SPEED", 5.0, at_least=SLOWEST_MM_S)
    require_ready(interpreter, command)
    require_owner(interpreter, command)
    x_mm, y_mm, _ = interpreter.state["position_mm"].tolist()
    route = Route([(x_mm, y_mm)], _height_mm(interpreter), speed_mm_s)
    return begin(interpreter, PaperTest("report", route, speed_mm_s))


def _report_height(interpreter: Interpreter, test: PaperTest) -> None:
    interpreter.inform(f"Z position is {test.found_mm[0][2]:z.3f}")


def _under_way(interpreter: Interpreter, command: Command) -> PaperTest:
    if (test := interpreter.session[Calibration].paper_test) is None:
        raise Refusal("calibration", f"{command.name} is for a paper test, and none is under way")
    return test


def _height_mm(interpreter: Interpreter) -> float:
    return float(interpreter.toolhead.physical_mm[2])


def _neighbours_mm(interpreter: Interpreter, test: PaperTest) -> tuple[float | None, float | None]:
    """The nearest heights tried below and above this one."""
    z_mm = _height_mm(interpreter)
    return (
        max((tried for tried in test.tried_z_mm if tried < z_mm - _SAME_MM), default=None),
        min((tried for tried in test.tried_z_mm if tried > z_mm + _SAME_MM), default=None),
    )


def _test_z(interpreter: Interpreter, command: Command) -> Chunks:
    """Move by Z mm. Z=+ and Z=- go halfway to the nearest height tried; ++ and -- go all the way."""
    test = _under_way(interpreter, command)
    arguments = Arguments(command, "Z")
    z_mm = _height_mm(interpreter)
    if (request := arguments.text("Z")) in ("+", "++", "-", "--"):
        is_up = request[0] == "+"
        neighbour_mm = _neighbours_mm(interpreter, test)[is_up]
        gap_mm = math.inf if neighbour_mm is None else abs(neighbour_mm - z_mm)
        target_mm = z_mm + min(gap_mm * len(request) / 2, _LARGEST_BISECTION_MM) * (1 if is_up else -1)
    else:
        target_mm = z_mm + arguments.number("Z")
    if target_mm < (lowest_mm := interpreter.machine.motion.minimum_z_mm) - _SAME_MM:
        raise Refusal(
            "below-bed",
            f"Z{target_mm:z.3f} is below minimum_z_position ({lowest_mm:g}); "
            "if the bed really is lower, set that to -5 in [printer] while you calibrate",
        )
    if z_mm < target_mm + _APPROACH_MM:
        yield from go_to_height(interpreter, target_mm + _APPROACH_MM, test.speed_mm_s)
    yield from go_to_height(interpreter, target_mm, test.speed_mm_s)
    test.tried_z_mm.append(z_mm)
    _report_position(interpreter, test)


def _report_position(interpreter: Interpreter, test: PaperTest) -> None:
    below, above = (
        "??????" if z_mm is None else f"{z_mm:z.3f}" for z_mm in _neighbours_mm(interpreter, test)
    )
    interpreter.inform(f"Z position: {below} --> {_height_mm(interpreter):z.3f} <-- {above}")


def _accept(interpreter: Interpreter, command: Command) -> Chunks:
    """The paper drags: take this height."""
    test = _under_way(interpreter, command)
    strayed_mm = math.dist(interpreter.state["position_mm"][:2], test.route.points_mm[len(test.found_mm)])
    if not interpreter.state["homed"] or strayed_mm > _SAME_POINT_MM:
        raise Refusal("calibration", "the nozzle has left the point being tested: ABORT, and start again")
    if _height_mm(interpreter) >= test.route.travel_z_mm - _SAME_MM:
        raise Refusal("calibration", "lower the nozzle onto the paper with TESTZ before ACCEPT")
    test.found_mm.append((yield from locate(interpreter)))
    interpreter.session[Calibration].paper_test = None
    if len(test.found_mm) < len(test.route.points_mm):
        yield from begin(interpreter, test)
        return
    if len(test.found_mm) > 1:
        yield from travel(interpreter, test.route, len(test.found_mm), test.route.speed_mm_s)
    yield from FINISHERS[test.purpose](interpreter, test) or ()


def _abort(interpreter: Interpreter, command: Command) -> None:
    """Give up the paper test."""
    _under_way(interpreter, command)
    interpreter.session[Calibration].paper_test = None
    interpreter.inform("The paper test is abandoned; nothing is changed.")


def _status(interpreter: Interpreter) -> dict[str, Any]:
    test = interpreter.session[Calibration].paper_test
    below_mm, above_mm = _neighbours_mm(interpreter, test) if test else (None, None)
    return {
        "is_active": test is not None,
        "z_position": _height_mm(interpreter) if test else None,
        "z_position_lower": below_mm,
        "z_position_upper": above_mm,
    }
