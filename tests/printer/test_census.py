"""Owners' configurations print their own jobs, and pause and resume in them, unedited."""

import pytest

from gcode_host.printer.opening import open_printer
from machines import load_machine
from tests.printer.support import Bench, quick_world
from tests.support import CORPUS, needs_corpus

pytestmark = needs_corpus

CENSUS = CORPUS / "census"
WITH_EDDY_PROBE = "flsun-v400-e"


@pytest.mark.parametrize("name", sorted({path.name for path in CENSUS.glob("*")} - {WITH_EDDY_PROBE}))
def test_its_job_prints_through_a_pause(name, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    world = quick_world(load_machine(CENSUS / name), heating_k_s={})
    with open_printer(world.machine, simulate=world, speed=None) as printer:
        it = Bench(printer, world)
        it.run_for(5)
        job = it.start((CENSUS / name / "job.gcode").read_text())
        it.until(
            lambda: job.outcome or (job.layer == 1 and world.nozzle_mm[0] > 0 and world.nozzle_mm[2] < 0.6),
            3600,
        )
        printer.pause()
        it.run_for(60)
        assert printer.state == "paused" and world.nozzle_mm[2] > 1.5, it.said
        printer.resume()
        it.until(lambda: job.outcome)
        assert job.outcome == "complete", it.said
        # One owner's PAUSE parks out of reach, which Klipper refuses too.
        assert [line for line in it.said if line.startswith("!!") and "unreachable: rod" not in line] == []
    assert (world.violations(), world.lost_steps) == ([], 0)


def test_an_eddy_probe_is_all_that_is_refused():
    (refused,) = load_machine(CENSUS / WITH_EDDY_PROBE).unsupported
    assert "eddy" in refused.reason
