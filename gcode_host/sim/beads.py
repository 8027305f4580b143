"""Judge a print by what was laid down: each bead of an undisturbed run once, and none elsewhere.

Plastic leaves the nozzle when the filament goes further in than it has ever been. So a retraction that is
never undone shows as a gap, and one that is undone twice as a blob.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gcode_host.sim.conditions import Triple
from gcode_host.sim.records import Records

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
FlawKind = Literal["stray", "missing", "extra", "wrong speed"]

REPEAT_S = 1.0  # of the path, after a board has stopped dead and cannot say where

_ASIDE_MM = 0.35  # marks are about 0.2 mm apart
_HEIGHT_MM = 0.03  # two steps of a carriage
_HEIGHT_WEIGHT = 3.0  # so that a bead is matched in its own layer
_REACH_MM = 1.0
_TAIL_S = 0.05  # in which pressure advance draws back, though the bead goes on
_PIECE_MM = 2.0
_BLOCK_ROWS = 256
_SPEED_ERROR_SHARE = 0.1
_SPEED_SPAN_ROWS = 8
_LEAST_SPEED_ROWS = 300


class Tuning(NamedTuple):
    """All that the owner has changed, from a moment until the next `Tuning`."""

    at_s: float = 0.0
    lag_s: float = 0.0  # how much of the path may still be printed as before
    raised_mm: float = 0.0
    flow: float = 1.0
    speed: float = 1.0
    left_out: tuple[Triple, ...] = ()  # X, Y and a radius round each excluded object


class Flaw(NamedTuple):
    kind: FlawKind
    filament_mm: float
    position_mm: Triple  # where it begins

    def __str__(self) -> str:
        place = "X{:z.1f} Y{:z.1f} Z{:z.2f}".format(*self.position_mm)
        return f"{self.kind}: {self.filament_mm:.2f} mm of filament, from {place}"


class Beads(NamedTuple):
    """A row for each mark of a trail at which plastic left the nozzle, or just had."""

    at_s: Floats
    position_mm: Floats
    filament_mm: Floats

    @classmethod
    def of(cls, trail: Records) -> "Beads":
        new_mm = np.diff(_furthest_mm(trail), prepend=0.0)
        laid_s = np.maximum.accumulate(np.where(new_mm > 0, trail["at_s"], -np.inf))
        rows = trail["at_s"] - laid_s <= _TAIL_S
        marks = trail[rows]
        position_mm = np.column_stack([marks["x_mm"], marks["y_mm"], marks["z_mm"]])
        return cls(marks["at_s"], position_mm, new_mm[rows])

    def flaw(self, kind: FlawKind, row: int, filament_mm: float) -> Flaw:
        x_mm, y_mm, z_mm = self.position_mm[row].tolist()
        return Flaw(kind, float(filament_mm), (x_mm, y_mm, z_mm))


def compare(
    trail: Records,
    undisturbed: Records,
    *,
    tunings: Sequence[Tuning] = (),
    dead_stops_s: Sequence[float] = (),
    is_finished: bool = True,
    judges_speed: bool = True,
    tolerance_mm: float = 0.05,
    purge_mm: float = 0.0,
) -> list[Flaw]:
    """What is wrong with a trail. Gaps and blobs of up to `tolerance_mm` of filament are passed over.

    So is up to `purge_mm` that left the nozzle away from every bead.

    After each dead stop, `REPEAT_S` of the path may be laid twice. No host can know how far a retraction got
    in that time, and it must leave no gap, so a blob of one retraction is allowed too.
    """
    match = _Match(Beads.of(trail), Beads.of(undisturbed), [Tuning(), *tunings])
    blob_mm = tolerance_mm + len(dead_stops_s) * max(map(_deepest_retraction_mm, (trail, undisturbed)))
    flaws = [
        *match.strays(blob_mm, purge_mm),
        *match.gaps(is_finished, tolerance_mm),
        *match.blobs(dead_stops_s, blob_mm),
    ]
    if judges_speed:
        flaws += match.wrong_speeds()
    return flaws


class _Match:
    """Each bead that was laid, with the nearest one that was wanted."""

    def __init__(self, laid: Beads, wanted: Beads, tunings: list[Tuning]) -> None:
        self._laid, self._wanted, self._tunings = laid, wanted, tunings
        self._repeat_s = REPEAT_S * max(tuning.speed for tuning in tunings)
        self._nearest = _nearest(laid.position_mm, wanted.position_mm)
        x_mm, y_mm, raised_mm = (laid.position_mm - wanted.position_mm[self._nearest]).T
        self._is_near = (np.hypot(x_mm, y_mm) < _ASIDE_MM) & (np.abs(raised_mm) < _REACH_MM)
        self._may_apply = self._spans()
        least_mm, most_mm = self._bounds([[tuning.raised_mm] for tuning in tunings])
        is_high_enough = raised_mm > least_mm[self._nearest] - _HEIGHT_MM
        is_low_enough = raised_mm < most_mm[self._nearest] + _HEIGHT_MM
        self._is_placed = self._is_near & is_high_enough & is_low_enough
        self._least_flow, self._most_flow = self._bounds([_flows(wanted, tuning) for tuning in tunings])
        self._found_mm = np.zeros(len(wanted.at_s))
        np.add.at(self._found_mm, self._nearest[self._is_placed], laid.filament_mm[self._is_placed])
        self._piece_rows = _piece_rows(wanted)

    def strays(self, tolerance_mm: float, purge_mm: float) -> Iterator[Flaw]:
        rows = np.flatnonzero(~self._is_placed)
        filament_mm = self._laid.filament_mm[rows].sum()
        if filament_mm > tolerance_mm + min(purge_mm, self._laid.filament_mm[~self._is_near].sum()):
            yield self._laid.flaw("stray", rows[0], filament_mm)

    def gaps(self, is_finished: bool, tolerance_mm: float) -> Iterator[Flaw]:
        least_mm = self._wanted.filament_mm * self._least_flow
        if not is_finished:
            least_mm[self._wanted.at_s > self._reached_s(np.inf)] = 0.0
        return self._surges("missing", least_mm - self._found_mm, tolerance_mm)

    def blobs(self, dead_stops_s: Sequence[float], tolerance_mm: float) -> Iterator[Flaw]:
        ends_s = [self._reached_s(stop_s + REPEAT_S) for stop_s in dead_stops_s]
        most_times = 1 + sum(self._between(end_s - self._repeat_s, end_s) for end_s in ends_s)
        most_mm = self._wanted.filament_mm * self._most_flow * most_times
        return self._surges("extra", self._found_mm - most_mm, tolerance_mm)

    def wrong_speeds(self) -> Iterator[Flaw]:
        """By the median, since corners, pauses and the ends of beads are slower at any setting."""
        laid, span = self._laid, _SPEED_SPAN_ROWS
        firsts, lasts = self._nearest[:-span], self._nearest[span:]
        speeds = (self._wanted.at_s[lasts] - self._wanted.at_s[firsts]) / (
            laid.at_s[span:] - laid.at_s[:-span]
        )
        least, most = self._bounds([[tuning.speed] for tuning in self._tunings])
        for speed in {tuning.speed for tuning in self._tunings}:
            rows = np.flatnonzero((least[firsts] == speed) & (most[firsts] == speed))
            if (
                len(rows) >= _LEAST_SPEED_ROWS
                and abs(np.median(speeds[rows]) / speed - 1) > _SPEED_ERROR_SHARE
            ):
                yield laid.flaw("wrong speed", rows[0], laid.filament_mm[rows].sum())

    def _surges(self, kind: FlawKind, errors_mm: Floats, tolerance_mm: float) -> Iterator[Flaw]:
        """Where errors add up to more than the tolerance along the path. Those of neighbours may cancel."""
        sums_mm = np.cumsum(np.add.reduceat(errors_mm, self._piece_rows))
        surplus_mm = sums_mm - np.minimum.accumulate(sums_mm.clip(max=0.0))
        edges = np.flatnonzero(np.diff(surplus_mm > tolerance_mm, prepend=False, append=False))
        for start, end in edges.reshape(-1, 2).tolist():
            yield self._wanted.flaw(kind, self._piece_rows[start], surplus_mm[start:end].max())

    def _reached_s(self, at_s: float) -> float:
        """How far the print had come at a time, by the undisturbed run's clock."""
        rows = self._nearest[self._is_near & (self._laid.at_s <= at_s)]
        return float(self._wanted.at_s[rows].max(initial=self._wanted.at_s[0]))

    def _between(self, start_s: float, end_s: float) -> Mask:
        return (start_s <= self._wanted.at_s) & (self._wanted.at_s <= end_s)

    def _spans(self) -> Mask:
        """A row for each tuning: the wanted beads that may be printed with it."""
        starts_s = [self._reached_s(tuning.at_s) - self._repeat_s for tuning in self._tunings]
        ends_s = [self._reached_s(tuning.at_s) + tuning.lag_s for tuning in self._tunings[1:]]
        return np.array([self._between(*span_s) for span_s in zip(starts_s, [*ends_s, np.inf], strict=True)])

    def _bounds(self, by_tuning: ArrayLike) -> tuple[Floats, Floats]:
        """For each wanted bead, the least and the most of the values that may apply to it."""
        values = np.where(self._may_apply, by_tuning, np.nan)
        return np.nanmin(values, axis=0), np.nanmax(values, axis=0)


def _furthest_mm(trail: Records) -> Floats:
    return np.maximum.accumulate(trail["filament_mm"].clip(min=0.0))


def _deepest_retraction_mm(trail: Records) -> float:
    return float((_furthest_mm(trail) - trail["filament_mm"]).max(initial=0.0))


def _nearest(points_mm: Floats, others_mm: Floats) -> Indices:
    """For each point the nearest of the others, if one is within reach."""
    weights = np.array([1.0, 1.0, _HEIGHT_WEIGHT])
    points_mm, others_mm = points_mm * weights, others_mm * weights
    nearest = np.zeros(len(points_mm), np.intp)
    for start in range(0, len(points_mm), _BLOCK_ROWS):
        block_mm = points_mm[start : start + _BLOCK_ROWS]
        lowest_mm, highest_mm = block_mm.min(axis=0) - _REACH_MM, block_mm.max(axis=0) + _REACH_MM
        rows = np.flatnonzero(((lowest_mm < others_mm) & (others_mm < highest_mm)).all(axis=1))
        if len(rows):
            ranks = (others_mm[rows] ** 2).sum(axis=1) - 2 * block_mm @ others_mm[rows].T
            nearest[start : start + _BLOCK_ROWS] = rows[ranks.argmin(axis=1)]
    return nearest


def _piece_rows(beads: Beads) -> list[int]:
    """The rows at which the path is cut into short pieces. A new one starts after each travel."""
    rows, length_mm = [0], 0.0
    for row, step_mm in enumerate(np.linalg.norm(np.diff(beads.position_mm, axis=0), axis=1).tolist(), 1):
        length_mm += step_mm
        if length_mm > _PIECE_MM or step_mm > _REACH_MM:
            rows.append(row)
            length_mm = 0.0
    return rows


def _flows(beads: Beads, tuning: Tuning) -> Floats:
    flows = np.full(len(beads.at_s), tuning.flow)
    x_mm, y_mm, _ = beads.position_mm.T
    for centre_x_mm, centre_y_mm, radius_mm in tuning.left_out:
        flows[np.hypot(x_mm - centre_x_mm, y_mm - centre_y_mm) < radius_mm] = 0.0
    return flows
