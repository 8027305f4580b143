"""The judge of what was laid down, on trails that are worked out here."""

import numpy as np
import pytest

from gcode_host.sim.beads import Tuning, compare
from gcode_host.sim.records import MARK
from tests.printer.support import END, START, bench

SPEED_MM_S, FLOW = 40.0, 0.05


def trail(*strokes):
    """Each stroke is (from X, to X, Z), with a flow and a speed factor if need be, or a feed on the spot."""
    rows = [(0.0, 0.0, 0.0, 0.3, 0.0)]
    for stroke in strokes:
        at_s, x_mm, _, z_mm, filament_mm = rows[-1]
        if not isinstance(stroke, tuple):
            rows.append((at_s + 2, x_mm, 0.0, z_mm, filament_mm + stroke))
            continue
        from_mm, to_mm, z_mm, flow, speed = (*stroke, 1.0, 1.0)[:5]
        for gone_mm in np.linspace(0, to_mm - from_mm, round(5 * (to_mm - from_mm)) + 1)[1:]:
            time_s = at_s + gone_mm / SPEED_MM_S / speed
            rows.append((time_s, from_mm + gone_mm, 0.0, z_mm, filament_mm + gone_mm * FLOW * flow))
    return np.array(rows, MARK)


WANTED = trail((0, 200, 0.3), -1, 1, (0, 200, 0.6))
FIRST = (0, 200, 0.3)


def flaws(*strokes, **allowed):
    found = compare(trail(*strokes), WANTED, **allowed)
    return [(flaw.kind, pytest.approx(flaw.filament_mm, abs=0.03)) for flaw in found]


def test_the_same_beads_with_a_break_have_no_flaw():
    assert flaws((0, 77, 0.3), -2, 2, (77, 200, 0.3), (0, 200, 0.6)) == []


@pytest.mark.parametrize(
    ("strokes", "expected"),
    [
        ([(0, 50, 0.6), (53, 200, 0.6)], [("missing", 0.15)]),
        ([(0, 50, 0.6), (47, 200, 0.6)], [("extra", 0.15)]),
        ([(0, 150, 0.6)], [("missing", 2.5)]),
        ([-1, (0, 200, 0.6)], [("missing", 1.0)]),
        ([1, (0, 200, 0.6)], [("extra", 1.0)]),
        ([(0, 200, 0.65)], [("stray", 10.0), ("missing", 10.0)]),
        ([(0, 200, 0.6), (300, 304, 0.6)], [("stray", 0.2)]),
        ([(0, 200, 0.6, 1.02)], [("extra", 0.2)]),
        ([(0, 50, 0.6), (40, 100, 0.6), (110, 200, 0.6)], [("missing", 0.5), ("extra", 0.5)]),
    ],
    ids=["gap", "repeat", "short", "retracted", "blob", "high", "elsewhere", "flow", "a repeat and a gap"],
)
def test_each_kind_of_flaw_is_found_and_measured(strokes, expected):
    assert flaws(FIRST, *strokes) == expected


def test_a_dead_stop_allows_a_second_to_be_repeated_there_and_no_gap():
    def after_stop(resumed_mm, stop_s=2.5):
        strokes = (0, 100, 0.3), 0, (resumed_mm, 200, 0.3), (0, 200, 0.6)
        return [kind for kind, _ in flaws(*strokes, dead_stops_s=[stop_s])]

    assert after_stop(65) == []
    assert after_stop(30) == ["extra"]
    assert after_stop(65, stop_s=11) == ["extra"]
    assert after_stop(103) == ["missing"]


def test_a_purge_is_allowed_only_away_from_the_part():
    assert flaws(FIRST, (300, 302, 9.0), (0, 200, 0.6), purge_mm=0.1) == []
    assert flaws(FIRST, (0, 200, 0.65), purge_mm=10) == [("stray", 10.0), ("missing", 10.0)]


def test_an_unfinished_print_may_lack_only_its_end():
    assert flaws((0, 120, 0.3), is_finished=False) == []
    assert flaws((0, 20, 0.3), (30, 120, 0.3), is_finished=False) == [("missing", 0.5)]


@pytest.mark.parametrize(
    ("tuning", "stroke"),
    [
        (Tuning(raised_mm=0.05), (60, 200, 0.65)),
        (Tuning(flow=1.1), (60, 200, 0.6, 1.1)),
        (Tuning(speed=0.8), (60, 200, 0.6, 1.0, 0.8)),
        (Tuning(left_out=((130.0, 0.0, 70.1),)), 0),
    ],
)
def test_the_owner_s_change_must_show_after_its_lag_and_not_unasked(tuning, stroke):
    tunings, before = [tuning._replace(at_s=6.0, lag_s=1.0)], [FIRST, (0, 60, 0.6)]
    assert flaws(*before, stroke, tunings=tunings) == []
    assert flaws(*before, (60, 200, 0.6), tunings=tunings)
    assert flaws(*before, stroke) or tuning.speed != 1  # A third of the path does not move the median.


def test_the_trail_is_where_the_steps_put_the_nozzle_and_the_filament():
    with bench() as it:
        it.start(START + "G1 X-10 Y5 Z0.3 F6000\nG1 X10 E2 F600\nG1 E-1\n" + END)
        it.assert_finishes()
    marks = it.world.trail
    bead = marks[: marks["filament_mm"].argmax()]
    assert bead["x_mm"] == pytest.approx(10 * bead["filament_mm"] - 10, abs=0.12)
    assert bead["y_mm"] == pytest.approx(5, abs=0.03) and bead["z_mm"] == pytest.approx(0.3, abs=0.02)
    assert marks["filament_mm"][[len(bead), -1]] == pytest.approx([2, 1], abs=0.011)
