"""Pausing and recovering on owners' complete configurations, through their own macros."""

import pytest

from gcode_host.gcode.source import JobSource
from gcode_host.printer.opening import open_printer
from gcode_host.printer.printing import print_job
from machines import load_machine
from tests.gcode.test_owners import OWNERS
from tests.printer.support import END_MM, Bench, quick_world, rings
from tests.printer.test_resuming import Owner
from tests.support import needs_corpus

pytestmark = needs_corpus


@pytest.fixture(params=sorted(OWNERS))
def world(request, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return quick_world(load_machine(OWNERS[request.param]))


def test_a_job_outlives_a_pause_a_stall_and_a_stop(world):
    text = rings(layers=6)
    with open_printer(world.machine, simulate=world, speed=None) as printer:
        it = Bench(printer, world)
        job = it.start(text)
        it.until(lambda: job.layer == 2)
        printer.pause()
        it.run_for(60)
        assert printer.state == "paused" and world.nozzle_mm[2] > 1.5, it.said
        printer.resume()
        it.until(lambda: job.layer == 3)
        assert world.nozzle_mm[2] == pytest.approx(0.9, abs=0.5)
        world.stall_host(5)
        it.until(lambda: job.layer == 5)
    result = print_job(
        JobSource.from_text(text), world.machine, simulate=world, resume=True, attendant=Owner()
    )
    assert result.ok, result.message
    assert result.simulated.final_position == pytest.approx(END_MM, abs=0.5)
    assert (result.simulated.violations, result.simulated.lost_steps) == ([], 0)


def test_a_cancelled_job_leaves_the_part_and_turns_the_heaters_off(world):
    with open_printer(world.machine, simulate=world, speed=None) as printer:
        it = Bench(printer, world)
        job = it.start()
        it.until(lambda: job.layer == 2)
        printer.cancel()
        it.run_for(60)
        assert printer.state == "cancelled" and it.heaters_are_off and world.nozzle_mm[2] > 1.5, it.said
    assert world.violations() == []
