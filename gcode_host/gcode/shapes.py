"""What each shape of line means, learnt from the grammar's reading of its first line."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gcode_host.gcode.moving import FAULTY, IN_PYTHON, LETTERS, MANY_TURNS, NEW_LAYER, OUTCOME_ROWS, SHAPE
from gcode_host.gcode.scanner import LAYER_MARK, LINE, OBJECT_MARK, SHAPE_SLOTS, UNSHAPED, scan
from gcode_host.gcode.syntax import Command
from gcode_host.motion.moves import Fault

# The shape of a line that a handler makes: every letter, in order.
_MADE = OUTCOME_ROWS + MANY_TURNS + 1


def is_g_code(command: Command) -> bool:
    """Only then has the scanner kept the command's number in the shape, and lifted out all the others."""
    return command.is_code and command.name[0] == "G"


def is_named_by_shape(command: Command) -> bool:
    """Whether every line of this one's shape is the same command, with no checksum to verify."""
    has_lifted_digits = command.is_numbered or (command.name[0] in "GN" and command.name[1:2].isdigit())
    return not command.has_checksum and (is_g_code(command) or not has_lifted_digits)


class Shapes:
    def __init__(self) -> None:
        self.table = np.zeros(_MADE + 1, SHAPE)
        self.actions = self.table["action"]
        self.table["checksum"] = self.table["slots"] = -1
        self.actions[UNSHAPED] = self.actions[OBJECT_MARK] = IN_PYTHON
        self.actions[LAYER_MARK] = NEW_LAYER
        self.table["slots"][_MADE] = range(len(LETTERS))
        self._digests = np.zeros(SHAPE_SLOTS, np.int64)
        self._faults: dict[int, Fault] = {}
        self._made_line = np.array([(0, 0, 0, _MADE, 0)], LINE)

    def scan(self, block: bytes) -> tuple[Any, Any, int]:
        """A block's rows, their values, and its count of lines."""
        if not block.endswith(b"\n"):
            raise ValueError("a block must end in a newline")
        # Sized for the worst case. Pages that are never written cost nothing.
        lines = np.empty(len(block) // 2, LINE)
        values = np.empty(len(block))
        rows, line_count = scan(np.frombuffer(block, np.uint8), self._digests, lines, values)
        return lines[:rows], values, line_count

    def make_line(self, action: int, words: dict[str, float]) -> tuple[Any, Any]:
        """The row and values of a line that has no text."""
        self.actions[_MADE] = action
        return self._made_line, np.array([words.get(letter, np.nan) for letter in LETTERS])

    def learn(self, shape: int, action: int, command: Command, words: dict[str, float]) -> None:
        """Values come in the line's order: its number, its words, then two for its checksum."""
        entry = self.table[shape]
        entry["action"] = action
        letters = list(command._replace(skipped=()).words("".join((*words, *command.skipped))))
        for letter in words:
            entry["slots"][LETTERS.index(letter)] = command.is_numbered + letters.index(letter)
        if command.has_checksum:
            entry["checksum"] = command.is_numbered + len(letters)

    def learn_fault(self, shape: int, fault: Fault) -> None:
        self.actions[shape] = FAULTY
        self._faults[shape] = fault

    def repeated_faults(self) -> Iterator[tuple[int, Fault]]:
        """The first line and the fault of each shape that the kernel has counted since the last call."""
        for shape in np.flatnonzero(self.table["repeats"]).tolist() if self._faults else ():
            entry = self.table[shape]
            fault = self._faults[shape]
            yield int(entry["repeat_line"]), Fault(fault.kind, fault.message, int(entry["repeats"]))
            entry["repeats"] = 0
