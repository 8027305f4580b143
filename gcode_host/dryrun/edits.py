"""Changes to single lines that may cure a fault, and an interpreter that tries them."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from gcode_host.dryrun.causes import Cause
from gcode_host.dryrun.job import Job
from gcode_host.dryrun.report import Edit, MacroLine
from gcode_host.dryrun.space import Space
from gcode_host.dryrun.wording import number
from gcode_host.gcode.interpreter import Chunks, ScriptName
from gcode_host.gcode.moving import LETTERS
from gcode_host.gcode.syntax import Refusal, parse_line
from gcode_host.gcode.toolhead import Toolhead
from gcode_host.motion.moves import Z
from kinematics.delta import Delta
from kinematics.frames import Pose
from kinematics.verdicts import KinematicsError

_MOVES = ("G0", "G1", "G2", "G3")
_STEPS_PER_MM = 100
_MOST_LINES_TO_DESCENT = 100


class Move(NamedTuple):
    """A line's command and words."""

    name: str
    words: dict[str, float]

    def __str__(self) -> str:
        values = (f"{value:z.5f}".rstrip("0").removesuffix(".") for value in self.words.values())
        return " ".join([self.name, *map(str.__add__, self.words, values)])

    def only(self, letters: str) -> dict[str, float]:
        return {letter: value for letter, value in self.words.items() if letter in letters}


class Change(NamedTuple):
    text: str
    advice: str
    sunk_mm: float = 0.0  # how much lower than before it leaves the lines that follow in relative mode


_SETTLED = Change("", "")  # The line stays, and puts the nozzle at a height of its own.

# Is called with the interpreter's state just before the line. None leaves the line alone.
Editor = Callable[[Move, Toolhead], Change | None]


class Target(NamedTuple):
    line: int
    macro: MacroLine | None = None


def lowering(cause: Cause, space: Space, is_for_any_host: bool) -> Editor:
    cone_mm = space.cone_mm(*cause.first["end_mm"][:Z]) if is_for_any_host else math.inf
    return partial(_lower, cause, space.delta, cone_mm)


def _lower(cause: Cause, delta: Delta, cone_mm: float, move: Move, toolhead: Toolhead) -> Change | None:
    """Lift less, or descend first: whichever keeps the carriages below their switches and clears the part."""
    start, end, state = cause.first["start_mm"], cause.first["end_mm"], toolhead.state
    lift_mm = end[Z] - start[Z]
    is_arc, is_end_allowed = move.name in _MOVES[2:], _fits(delta, end, end)
    lowers_start = "Z" not in move.words or (is_end_allowed and lift_mm <= 0)
    lowers_end = not lowers_start or "Z" not in move.words or bool(state["relative"])
    # The cone is lower than the dome, so the part itself may leave no room under it.
    under_cone_mm = end[Z] - cone_mm if cone_mm >= cause.first["part_top_mm"] else 0.0
    under_cone_mm = min(under_cone_mm, lift_mm) if lift_mm >= cause.over_mm else under_cone_mm
    down_mm = _least_descent_mm(
        lambda mm: _fits(delta, start - (0, 0, mm * lowers_start), end - (0, 0, mm * lowers_end)),
        max(cause.over_mm, under_cone_mm) if lowers_end else 0.0,
        start[Z] + max(lift_mm, 0),
    )
    if not lowers_start and 0 < lift_mm < down_mm < lift_mm + 1 / _STEPS_PER_MM:
        down_mm = lift_mm  # rounding must not turn a lift into a descent
    lowest_mm = min(start[Z] - down_mm * lowers_start, end[Z] - down_mm * lowers_end)
    if lowest_mm < cause.first["part_top_mm"] - 1e-9 or (is_arc and not lowers_end):
        return _stay(move, toolhead)
    sunk_mm = down_mm * bool(state["relative"])
    if lowers_start:
        z_mm = -down_mm if state["relative"] else toolhead.gcode_mm()[Z] - down_mm
        descent = Move("G1", {"Z": _written(z_mm / state["unit_mm"]), **move.only("F")})
        advice = f"descend {number(down_mm)} mm before moving sideways: put `{descent}` before"
        return Change(f"{descent}\n{move}", advice, sunk_mm)
    lowered = Move(move.name, {**move.words, "Z": _written(move.words["Z"] - down_mm / state["unit_mm"])})
    if lift_mm >= down_mm:
        advice = f"the largest lift that fits is {number(lift_mm - down_mm)} mm"
    else:
        advice = f"end this move {number(down_mm)} mm lower"
    return Change(str(lowered), f"{advice}: write `{lowered}` in place of", sunk_mm)


def _descend_less(sunk_mm: float, move: Move, toolhead: Toolhead) -> Change | None:
    """A job that lifts in relative mode, as for a pause, may come down again by as much."""
    unit_mm = toolhead.state["unit_mm"]
    if "Z" in move.words and not toolhead.state["relative"]:
        return _SETTLED
    if move.words.get("Z", 0) >= 0:
        return None
    back_mm = min(sunk_mm, -move.words["Z"] * unit_mm)
    raised = Move(move.name, {**move.words, "Z": move.words["Z"] + back_mm / unit_mm})
    return Change(str(raised), "", sunk_mm - back_mm)


def _written(z: float) -> float:
    """Rounded down, since a height that just fits would not if it were rounded up."""
    return math.floor(z * 1e5 + 1e-4) / 1e5


def _fits(delta: Delta, start_mm: object, end_mm: object) -> bool:
    try:
        delta.check_move(start_mm, end_mm)  # type: ignore[arg-type]
    except KinematicsError:
        return False
    return True


def _least_descent_mm(fits: Callable[[float], bool], least_mm: float, most_mm: float) -> float:
    """In whole hundredths of a millimetre."""
    low, high = int(-((1e-6 - least_mm) * _STEPS_PER_MM // 1)), int(most_mm * _STEPS_PER_MM)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if fits(middle / _STEPS_PER_MM) else (middle + 1, high)
    return low / _STEPS_PER_MM


def _stay(move: Move, toolhead: Toolhead) -> Change | None:
    change = leave_out(move, toolhead)
    return change and Change(
        change.text, f"there is no room for it above the part: write `{change.text}` in place of"
    )


def leave_out(move: Move, toolhead: Toolhead) -> Change | None:
    """Drop a move's sideways part, and what it would lay down. Its height and feed still apply."""
    lines = [Move("G1", move.only("ZF"))] if move.only("ZF") else []
    if "E" in move.words and not (toolhead.state["relative"] or toolhead.state["relative_e"]):
        lines.append(Move("G92", move.only("E")))
    if not move.only("XYIJR"):
        return None
    return Change("\n".join(map(str, lines)) or "; left out", "")


def lifting(height_mm: float, last_z_mm: float | None) -> Editor:
    """Cross at this machine height. Then go to `last_z_mm`, or stay up."""
    return partial(_lift, height_mm, last_z_mm)


def _lift(height_mm: float, last_z_mm: float | None, move: Move, toolhead: Toolhead) -> Change:
    state, feed = toolhead.state, move.only("F")
    z_mm = float(state["position_mm"][Z])
    lift_mm = height_mm - z_mm

    def vertical(from_mm: float, to_mm: float) -> list[Move]:
        written_mm = to_mm - (from_mm if state["relative"] else z_mm - toolhead.gcode_mm()[Z])
        is_needed = abs(to_mm - from_mm) > 1e-6
        return [Move("G1", {"Z": written_mm / state["unit_mm"], **feed})] if is_needed else []

    level = Move(move.name, move.only("XYEFIJRP"))
    lines = vertical(z_mm, height_mm) + ([level] if level.only("XYEIJR") else [])
    lines += [] if last_z_mm is None else vertical(height_mm, last_z_mm)
    text = "\n".join(map(str, lines or [Move("G1", feed)])) if lines or feed else "; left out"
    action = f"lift {number(lift_mm)} mm, to" if lift_mm > 0 else "cross at"
    return Change(text, f"{action} Z{number(height_mm)}, which clears it: write `{text}` in place of")


class PullingIn:
    """Shrinks a purge towards the bed's centre, line by line, unless that takes it too near the part."""

    def __init__(self, scale: float, least_radius_mm: float) -> None:
        self._scale, self._least_radius_mm = scale, least_radius_mm
        self._written_at: complex | None = None  # where the job as it was written has the nozzle

    def __call__(self, move: Move, toolhead: Toolhead) -> Change | None:
        state, words = toolhead.state, move.words
        if not move.only("XYIJR") or state["unit_mm"] != 1.0:
            return None
        here = complex(*toolhead.gcode_mm(is_placed=True)[:2])
        centre = here - complex(
            *Pose(heading_deg=-toolhead.placement.heading_deg).apply(*state["position_mm"][:2])
        )
        was_at = here if self._written_at is None else self._written_at
        if state["relative"]:
            self._written_at = was_at + complex(words.get("X", 0.0), words.get("Y", 0.0))
        else:
            self._written_at = complex(words.get("X", was_at.real), words.get("Y", was_at.imag))
        end = centre + self._scale * (self._written_at - centre)
        if "E" in words and self._nearest_mm(move, here - centre, end - centre) < self._least_radius_mm:
            return None
        end -= here if state["relative"] else 0
        scaled = {letter: round(self._scale * value, 3) for letter, value in move.only("IJR").items()}
        pulled = Move(
            move.name, {"X": round(end.real, 3), "Y": round(end.imag, 3), **scaled, **move.only("ZEFP")}
        )
        return Change(str(pulled), f"bring the purge onto the bed: write `{pulled}` in place of")

    def _nearest_mm(self, move: Move, start: complex, end: complex) -> float:
        if move.only("IJ"):
            to_centre = self._scale * complex(move.words.get("I", 0.0), move.words.get("J", 0.0))
            return abs(abs(start + to_centre) - abs(to_centre))
        share = min(max((-start / (end - start)).real, 0.0), 1.0) if end != start else 0.0
        return abs(start + share * (end - start))


class EditingInterpreter:
    """Runs a job with some of its lines, or its macros' lines, changed on the way."""

    def __init__(self, job: Job, editors: dict[Target, Editor]) -> None:
        self.interpreter = job.interpreter()
        self._run_script = self.interpreter.run_script
        self.interpreter.run_script = self.run_script  # type: ignore[method-assign]
        self.changes: dict[Target, Change] = {}
        self.descents: dict[Target, list[Target]] = {}  # later lines that changed for the sake of an edit
        self._job, self._editors = job, editors
        self._sinking: tuple[Target, float] | None = None

    def edit(self, target: Target) -> Edit:
        return Edit(target.line, self.changes[target].text, target.macro.name if target.macro else None)

    def original_line(self, line: int) -> int:
        """The number that a line of the changed job had before."""
        for target, change in self.changes.items():
            if target.macro is None and line > target.line:
                line = max(line - change.text.count("\n"), target.line)
        return line

    def edited_blocks(self) -> Iterator[bytes]:
        """Blocks are read lazily, so when one is asked for, the state is that after the last."""
        wanted = sorted((target.line for target in self._editors if target.macro is None), reverse=True)
        line = 1
        for block in self._job.source.blocks():
            while wanted and wanted[-1] < line + block.count(b"\n"):
                *before, text, block = block.split(b"\n", wanted[-1] - line + 1)
                yield from [b"\n".join(before) + b"\n"] if before else []
                yield self._changed_line(Target(wanted[-1]), text) + b"\n"
                line = wanted.pop() + 1
                if self._is_sinking(line) and line not in wanted:
                    wanted.append(line)
            line += block.count(b"\n")
            yield from [block] if block else []

    def _is_sinking(self, line: int) -> bool:
        if self._sinking and line > self._sinking[0].line + _MOST_LINES_TO_DESCENT:
            self._sinking = None
        return self._sinking is not None

    def _changed_line(self, target: Target, text: bytes) -> bytes:
        first, sunk_mm = self._sinking if self._sinking and target not in self._editors else (target, 0.0)
        text = self._changed(target, text, self._editors.get(target) or partial(_descend_less, sunk_mm))
        if change := self.changes.get(target):
            self._sinking = (first, change.sunk_mm) if change.sunk_mm > 1e-6 else None
            self.descents.setdefault(first, []).extend([target] if target != first else [])
        return text

    def run_script(self, text: str, name: ScriptName, origin: str = "") -> Chunks:
        rows, line, done = text.split("\n"), self.original_line(self.interpreter.source.line), 0
        for target in self._editors:
            macro = target.macro
            if not macro or target.line != line or not done < macro.line <= len(rows):
                continue
            if macro.name == (name if isinstance(name, str) else name(macro.line)):
                yield from self._run_script("\n".join(rows[done : macro.line - 1]), macro.name, origin)
                changed = self._changed(
                    target, rows[macro.line - 1].encode(errors="replace"), self._editors[target]
                )
                yield from self._run_script(changed.decode(), macro.name, origin)
                done = macro.line
        yield from self._run_script("\n".join(rows[done:]), name, origin)

    def _changed(self, target: Target, text: bytes, editor: Editor) -> bytes:
        try:
            command = parse_line(text)
            move = Move(command.name, command.words(LETTERS)) if command and command.name in _MOVES else None
        except Refusal:
            return text
        change = move and editor(move, self.interpreter.toolhead)
        if change is _SETTLED:
            self._sinking = None
        elif change:
            self.changes[target] = change
            return change.text.encode()
        return text
