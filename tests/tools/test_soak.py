"""The soak test's short set, and proof that its judge can fail a run."""

import pytest

from gcode_host.printer.printer import Printer
from tools.soak.owner import Owner
from tools.soak.scenario import Incident, Scenario, draw
from tools.soak.verdict import run_trial


@pytest.mark.parametrize("seed", range(6))
def test_random_mishaps_and_owners(seed):
    verdict = run_trial(draw(seed))
    assert not verdict.problems, "\n".join(verdict.story)


def test_an_extruder_s_own_board_that_plays_on_into_a_retraction_leaves_no_gap():
    assert run_trial(draw(1370)).problems == []


def problems_with(kind, pick=0, owner_delay_s=1.0):
    incidents = (Incident(15.0, kind, pick=pick),)
    scenario = Scenario(1, "plain", "side by side", incidents=incidents, owner_delay_s=owner_delay_s)
    return "\n".join(run_trial(scenario).problems)


def test_judge_sees_a_host_that_goes_on_after_a_reset(monkeypatch):
    def attach(owner, printer):
        honest(owner, printer)
        printer.loop.call_every(3.0, lambda: printer.state == "paused" and printer.resume())

    honest = Owner.attach
    monkeypatch.setattr(Owner, "attach", attach)
    assert "by itself" in problems_with("reset", owner_delay_s=60)


@pytest.mark.parametrize(
    ("kind", "instead", "problem"),
    [
        ("speed", "M400", "wrong speed"),
        ("flow", "M400", "extra"),
        ("babystep", "M400", "stray"),
        ("exclude", "M400", "extra"),
        ("type", "EXCLUDE_OBJECT NAME=B", "missing"),
        ("type", "PAUSE\nG90\nG1 X0 Y0 Z5\nG1 Z0.1\nG1 Z5\nRESUME", "into the part"),
    ],
)
def test_judge_sees_a_host_that_does_other_than_it_was_asked(monkeypatch, kind, instead, problem):
    honest = Printer.submit
    monkeypatch.setattr(Printer, "submit", lambda printer, _, on_done=None: honest(printer, instead, on_done))
    assert problem in problems_with(kind)
