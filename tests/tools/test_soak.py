"""The soak test's short set, and proof that its judge can fail a run."""

import pytest

from gcode_host.printer import travel
from gcode_host.printer.job.recovery import Recovery
from tools.soak.scenario import Mishap, draw
from tools.soak.trial import run_trial


@pytest.mark.parametrize("seed", range(24))
def test_random_mishaps(seed):
    verdict = run_trial(draw(seed))
    assert not verdict.problems, "\n".join(verdict.story)


def trial_with(kind, at_s):
    return run_trial(
        draw(0)._replace(variant="plain", mishaps=[Mishap(at_s, kind, 0.0, 0)], owner_delay_s=30)
    )


def test_judge_sees_a_host_that_goes_on_after_a_reset(monkeypatch):
    monkeypatch.setattr(Recovery, "_obstacle", lambda *_: None)
    assert any("by itself" in problem for problem in trial_with("reset", 50).problems)


def test_judge_sees_a_careless_way_back(monkeypatch):
    def go_back(player, part, position_mm, should_stop):
        careful(player, part, (*position_mm[:2], position_mm[2] - 0.5), should_stop)
        careful(player, part, position_mm, should_stop)

    careful = travel.go_back
    monkeypatch.setattr(travel, "go_back", go_back)
    assert any("into the part" in problem for problem in trial_with("pause", 50).problems)
