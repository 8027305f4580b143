"""Owners' configurations print their own jobs, and pause and resume in them, unedited."""

import math
from pathlib import Path

import pytest

from gcode_host.gcode.source import JobSource
from gcode_host.printer.opening import open_printer
from gcode_host.printer.printing import print_job
from machines import load_machine
from tests.printer.owner import IS_LONG_RUN
from tests.printer.support import Bench, quick_world
from tests.printer.test_resuming import Owner
from tests.support import CORPUS, needs_corpus

pytestmark = needs_corpus

CENSUS = CORPUS / "census"
WITH_EDDY_PROBE = "flsun-v400-e"
PRINTING = {path.name for path in CENSUS.glob("*")} - {WITH_EDDY_PROBE}


@pytest.fixture(params=sorted(PRINTING if IS_LONG_RUN else PRINTING & {"flsun-t1-pro", "flsun-v400-d"}))
def world(request, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return quick_world(load_machine(CENSUS / request.param), heating_k_s={})


def job_text(world):
    return Path(world.machine.path).with_name("job.gcode").read_text()


def start_and_reach_the_first_bead(it):
    it.run_for(5)
    job, world = it.start(job_text(it.world)), it.world
    it.until(lambda: job.outcome or (job.layer and math.dist(world.nozzle_mm, (0, -10, 0.3)) < 8), 3600)
    return job


def test_its_job_prints_through_a_pause(world):
    with open_printer(world.machine, simulate=world, speed=None) as printer:
        it = Bench(printer, world)
        job = start_and_reach_the_first_bead(it)
        printer.pause()
        it.run_for(60)
        assert printer.state == "paused" and world.nozzle_mm[2] > 1.5, it.said
        printer.resume()
        it.until(lambda: job.outcome)
        assert job.outcome == "complete", it.said
        # One owner's PAUSE parks out of reach, which Klipper refuses too.
        assert [line for line in it.said if line.startswith("!!") and "unreachable: rod" not in line] == []
    assert (world.violations(), world.lost_steps) == ([], 0)


def test_its_job_is_resumed_by_another_host(world):
    with open_printer(world.machine, simulate=world, speed=None) as printer:
        assert start_and_reach_the_first_bead(Bench(printer, world)).outcome is None
    result = print_job(
        JobSource.from_text(job_text(world)), world.machine, simulate=world, resume=True, attendant=Owner()
    )
    assert result.ok, (result.message, result.report.faults)
    assert (result.simulated.violations, result.simulated.lost_steps) == ([], 0)


def test_an_eddy_probe_is_all_that_is_refused():
    (refused,) = load_machine(CENSUS / WITH_EDDY_PROBE).unsupported
    assert "eddy" in refused.reason
