"""Writing a placement into a job's own coordinates, so that any firmware prints it there."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from operator import xor

from gcode_host.dryrun.job import Job
from gcode_host.gcode.interpreter import Interpreter
from kinematics.frames import Pose, cos_sin

_NUMBER = rb"[-+]?(?:\d+\.?\d*|\.\d+)"
_COMMAND = re.compile(rb"\s*(?:\([^()]*\)\s*)*(?:N\d+\s*)?G0*(92|[0-3])(?![\d.])", re.IGNORECASE)
# A word to change, or what must be passed over: a remark, or a comment or checksum and all after it.
_WORD = re.compile(rb"([XYIJ])\s*(%s)|\((?:[^()]|\([^()]*\))*\)|[;*].*" % _NUMBER, re.IGNORECASE | re.DOTALL)
_CHECKSUM = re.compile(rb"^([^;]*)\*\d+")
_OUTLINE = re.compile(rb"\s*EXCLUDE_OBJECT_DEFINE\b", re.IGNORECASE)
_SHAPE = re.compile(rb"\b(?:CENTER|POLYGON)=(?:\"[^\"]*\"|\S*)", re.IGNORECASE)
_PAIR = re.compile(rb"(%s)\s*,\s*(%s)" % (_NUMBER, _NUMBER))
_POSITION_DECIMALS, _STEP_DECIMALS = 4, 6  # errors in relative steps add up


def bake_placement(job: Job, lines: Iterable[bytes]) -> Iterator[bytes]:
    """Lines keep their ends. The job is run alongside, since macros change modes and position too."""
    interpreter = job.interpreter()
    baked: list[bytes] = []
    for _ in interpreter.run(_Baker(interpreter, job.placement).blocks(lines, baked.append)):
        yield from baked
        baked.clear()


def _written(value: float, decimals: int) -> bytes:
    return f"{value:z.{decimals}f}".rstrip("0").removesuffix(".").encode()


class _Baker:
    """Points are complex numbers, in the units of the job's lines."""

    def __init__(self, interpreter: Interpreter, placement: Pose) -> None:
        self._interpreter, self._placement = interpreter, placement
        self._turn = complex(*cos_sin(placement.heading_deg))
        self._shift = self._at = self._counted_at = 0j
        self._is_relative = self._is_placed = False

    def blocks(self, lines: Iterable[bytes], write: Callable[[bytes], object]) -> Iterator[bytes]:
        """Yields the lines as they were. Blocks are read lazily, so the state is then that after the last."""
        unread: list[bytes] = []
        is_stale = True
        for line in lines:
            command = _COMMAND.match(line)
            if command and (is_stale or len(unread) > 20_000):
                yield from [b"\n".join(unread) + b"\n"] if unread else []
                unread, is_stale = [], False
                self._read_state()
            if command and command[1] != b"92":
                write(self._move(line, is_arc=command[1] in b"23"))
            elif command:
                placed = self._origin(line, command.end())
                write(placed)
                is_stale = placed != line
            else:
                write(_SHAPE.sub(self._outline, line) if _OUTLINE.match(line) else line)
                is_stale |= line.lstrip()[:1] not in b";"
            unread.append(line.rstrip(b"\r\n"))

    def _read_state(self) -> None:
        toolhead, state = self._interpreter.toolhead, self._interpreter.state
        unit_mm = float(state["unit_mm"])
        self._is_relative, self._is_placed = bool(state["relative"]), bool(state["placed"])
        self._shift = complex(self._placement.x_mm, self._placement.y_mm) / unit_mm
        self._at = complex(*toolhead.gcode_mm(is_placed=True)[:2]) / unit_mm
        # Where homing or a macro left the nozzle, the job counts on that position in its own frame.
        self._counted_at = complex(*toolhead.gcode_mm(is_placed=self._is_placed)[:2]) / unit_mm

    def _move(self, line: bytes, is_arc: bool) -> bytes:
        words = _words(line)
        placed: dict[bytes, bytes] = {}
        is_turned = self._turn != 1
        if b"X" in words or b"Y" in words:
            if self._is_relative:
                step = complex(words.get(b"X", 0.0), words.get(b"Y", 0.0))
                self._at += step
                self._counted_at = self._at if self._is_placed else self._counted_at + step * self._turn
                placed |= _pair(b"X", b"Y", step * self._turn, _STEP_DECIMALS) if is_turned else {}
            else:
                start = self._at if is_arc else self._counted_at
                end = complex(words.get(b"X", start.real), words.get(b"Y", start.imag))
                both = _pair(b"X", b"Y", end * self._turn + self._shift, _POSITION_DECIMALS)
                needs_both = is_turned or not self._is_placed
                placed |= {letter: text for letter, text in both.items() if needs_both or letter in words}
                self._at = self._counted_at = end
                self._is_placed = True
        if is_turned and (b"I" in words or b"J" in words):
            to_centre = complex(words.get(b"I", 0.0), words.get(b"J", 0.0))
            placed |= _pair(b"I", b"J", to_centre * self._turn, _POSITION_DECIMALS)
        return _with_words(line, words, placed)

    def _origin(self, line: bytes, name_end: int) -> bytes:
        """G92 names the position as a move to it would, so that later lines need no special care."""
        if not re.search(rb"[XYZE]", line[name_end:].partition(b";")[0].upper()):
            line = line[:name_end] + b" X0 Y0 Z0 E0" + line[name_end:]
        words = _words(line)
        if b"X" not in words and b"Y" not in words:
            return line
        named = complex(words.get(b"X", self._at.real), words.get(b"Y", self._at.imag))
        return _with_words(line, words, _pair(b"X", b"Y", named * self._turn + self._shift, _STEP_DECIMALS))

    def _outline(self, shape: re.Match[bytes]) -> bytes:
        def placed(pair: re.Match[bytes]) -> bytes:
            return b",".join(_written(mm, 3) for mm in self._placement.apply(float(pair[1]), float(pair[2])))

        return _PAIR.sub(placed, shape[0])


def _words(line: bytes) -> dict[bytes, float]:
    return {letter.upper(): float(text) for letter, text in _WORD.findall(line) if letter}


def _pair(first: bytes, second: bytes, point: complex, decimals: int) -> dict[bytes, bytes]:
    return {first: _written(point.real, decimals), second: _written(point.imag, decimals)}


def _with_words(line: bytes, given: dict[bytes, float], placed: dict[bytes, bytes]) -> bytes:
    """A letter that the line lacks goes beside its partner."""
    if not placed:
        return line
    space = b" " if b" " in line.partition(b";")[0].strip() else b""  # Otherwise X1E2 would be an exponent.

    def replaced(word: re.Match[bytes]) -> bytes:
        letter = (word[1] or b"").upper()
        if letter not in placed:
            return word[0]
        pair = (b"X", b"Y") if letter in b"XY" else (b"I", b"J")
        letters = [each for each in pair if each == letter or (each in placed and each not in given)]
        return space.join((word[1] if each == letter else each) + placed[each] for each in letters)

    line = _WORD.sub(replaced, line)
    if b"*" not in line:
        return line
    return _CHECKSUM.sub(lambda summed: b"%s*%d" % (summed[1], reduce(xor, summed[1], 0)), line)
