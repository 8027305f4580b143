"""Refused lines, grouped by cause in bounded memory.

All of one kind in the printed part have one cause. Start and end code are apart from that, and there
each episode (a run of refused moves) is a cause of its own, unless there are many.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcode_host.dryrun.report import MacroLine
from gcode_host.motion.rules import KINDS, OUTSIDE_RADIUS, ROD_TOO_LEVEL, TOO_COLD

Offences = NDArray[Any]
Describe = Callable[[Any], MacroLine | None]

MOST_EPISODES = 5
LISTED_LINES = 20


class Cause(NamedTuple):
    """`first`, `worst` and `last` are `tally.OFFENCE` records."""

    first: Any
    worst: Any
    last: Any
    size: int
    lines: tuple[int, ...]
    over_mm: float
    prints: bool
    macro: MacroLine | None

    @property
    def kind(self) -> str:
        return KINDS[self.first["verdict"]]

    @property
    def line(self) -> int:
        return int(self.first["line"])

    @property
    def is_one_episode(self) -> bool:
        return bool(self.first["episode"] == self.last["episode"])

    @property
    def last_line(self) -> int:
        return int(self.last["line"])

    def is_purge(self, tally: Any) -> bool:
        return self.prints and bool(self.last["printing_moves"] <= tally["laid"]["purge"]["lines"])

    def joined(self, other: "Cause") -> "Cause":
        early, late = sorted((self, other), key=lambda cause: cause.first["move"])
        return Cause(
            early.first,
            max(early.worst, late.worst, key=lambda offence: offence["excess"]),
            max(early.last, late.last, key=lambda offence: offence["move"]),
            early.size + late.size,
            tuple(sorted(early.lines + late.lines)[:LISTED_LINES]),
            max(early.over_mm, late.over_mm),
            early.prints or late.prints,
            early.macro,
        )


class Causes:
    def __init__(self, describe: Describe) -> None:
        self._describe = describe
        self._by_verdict: dict[int, _OneVerdict] = {}

    def add(self, offences: Offences) -> None:
        verdicts = np.where(offences["verdict"] == ROD_TOO_LEVEL, OUTSIDE_RADIUS, offences["verdict"])
        for verdict in np.flatnonzero(np.bincount(verdicts)).tolist():
            group = self._by_verdict.setdefault(verdict, _OneVerdict(self._describe))
            group.add(offences, np.flatnonzero(verdicts == verdict))

    def finish(self, printing_moves: int) -> list[Cause]:
        causes = []
        for verdict, group in self._by_verdict.items():
            found = group.finish(printing_moves)
            causes += [reduce(Cause.joined, found)] if verdict == TOO_COLD else found
        return sorted(
            causes, key=lambda cause: (cause.first["move"], cause.kind != "not-homed", cause.first["verdict"])
        )


class _OneVerdict:
    def __init__(self, describe: Describe) -> None:
        self._describe = describe
        self._start: list[Cause] = []
        self._body: list[Cause] = []
        self._tail: list[Cause] = []  # since the latest extrusion, so perhaps in the end code

    def add(self, offences: Offences, rows: NDArray[np.intp]) -> None:
        printed = offences["printing_moves"][rows]
        self._retire_tail(printed[-1])
        is_start = printed == 0
        is_tail = (printed == printed[-1]) & (offences["prints"][rows] == 0) & ~is_start
        zones = (self._start, is_start), (self._body, ~is_start & ~is_tail), (self._tail, is_tail)
        for causes, chosen in zones:
            if chosen.any():
                causes[:] = _merged(causes + self._episodes(offences, rows[chosen]))

    def finish(self, printing_moves: int) -> list[Cause]:
        self._retire_tail(printing_moves)
        return _join_touching(self._start + self._body + self._tail)

    def _retire_tail(self, printing_moves: int) -> None:
        if self._tail and self._tail[0].first["printing_moves"] < printing_moves:
            self._body, self._tail = _merged(self._body + self._tail), []

    def _episodes(self, offences: Offences, rows: NDArray[np.intp]) -> list[Cause]:
        starts = np.flatnonzero(np.diff(offences["episode"][rows])) + 1
        parts = [rows] if len(starts) >= MOST_EPISODES else np.split(rows, starts)
        return [self._cause(offences, part) for part in parts]

    def _cause(self, offences: Offences, rows: NDArray[np.intp]) -> Cause:
        first, worst, last = offences[[rows[0], rows[offences["excess"][rows].argmax()], rows[-1]]]
        lines = tuple(offences["line"][rows[:LISTED_LINES]].tolist())
        over_mm, prints = float(offences["over_mm"][rows].max()), bool(offences["prints"][rows].any())
        return Cause(first, worst, last, len(rows), lines, over_mm, prints, self._describe(first))


def _merged(causes: list[Cause]) -> list[Cause]:
    causes = _join_touching(causes)
    if len(causes) > MOST_EPISODES or any(cause.prints or not cause.is_one_episode for cause in causes):
        return [reduce(Cause.joined, causes)]
    return causes


def _join_touching(causes: list[Cause]) -> list[Cause]:
    joined = causes[:1]
    for cause in causes[1:]:
        touches = cause.first["episode"] == joined[-1].last["episode"]
        joined[-1:] = [joined[-1].joined(cause)] if touches else [joined[-1], cause]
    return joined
