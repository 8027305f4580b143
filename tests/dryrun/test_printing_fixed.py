"""Fixes and allowances on the live printer."""

import math

import pytest

from gcode_host import api
from gcode_host.gcode.source import JobSource
from gcode_host.printer import printing
from gcode_host.sim.world import World
from tests.dryrun.jobs import END, START, machine, square, tower_of
from tests.dryrun.test_reading import SOAKED_JOB, TIMERS

LAYERS = [0.4 * layer for layer in range(1, 9)]
FIRST, SECOND = (tower_of(square(x, 200, 5), LAYERS).replace("E0.05", "E0.5") for x in (185, 215))
# It is sliced for a corner origin, and comes down to the second object before it has left the first.
FAULTY = START + FIRST + SECOND + END


def test_print_offers_the_fixes_and_prints_with_them():
    job = JobSource.from_text(FAULTY)
    assert "--fix" in api.print_job(job, machine(), simulate=True).message
    result = api.print_job(job, machine(), simulate=True, fix=True)
    assert (result.ok, result.simulated.violations, len(result.report.changes)) == (True, [], 2)
    assert result.simulated.filament_mm == pytest.approx(32, abs=0.02)


@pytest.mark.parametrize("allow", [(), ("collision",)])
def test_a_fixed_job_resumes_with_no_option_said_again(allow):
    class Stopper(api.Attendant):
        def attach(self, printer):
            printer.loop.call_every(0.05, lambda: world.filament_mm > 8 and printer.stop())

        def confirm(self, warning):
            return True

    world, job = World(machine()), JobSource.from_text(FAULTY)
    stopped = printing.print_job(job, machine(), simulate=world, fix=True, allow=allow, attendant=Stopper())
    assert (stopped.outcome, stopped.is_resumable) == ("stopped", True)
    resumed = printing.print_job(job, machine(), simulate=world, resume=True)
    assert (resumed.ok, bool(world.violations())) == (True, bool(allow))
    assert world.filament_mm == pytest.approx(32, abs=0.1)


def test_a_simulated_print_waits_for_the_timer_that_finishes_its_start():
    result = api.print_job(JobSource.from_text(SOAKED_JOB), machine(TIMERS), simulate=True)
    assert (result.outcome, result.simulated.violations) == ("complete", [])
    assert result.simulated.filament_mm == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(("tall_y", "parks"), [(0, True), (45, False)])
def test_under_the_dome_it_parks_only_where_the_head_clears_a_taller_object(tall_y, parks):
    class Owner(api.Attendant):
        def attach(self, printer):
            printer.loop.call_every(1, lambda: printer.job.is_paused and printer.is_idle and look(printer))

    def look(printer):
        places.append(world.nozzle_mm)
        printer.resume()

    places, world = [], World(machine())
    tall = tower_of(square(0, tall_y, 2), [343 + z for z in LAYERS]).replace("E0.05", "E0.2")
    low = tower_of(square(0, 100, 2), [330, 330.4, 330.8]).replace("E0.05", "E0.2")
    job = f"{START}{tall}G1 Y{tall_y + 9}\nG1 Z330\nG1 Y100\n{low}PAUSE\nG1 Z332\n{END}"
    result = printing.print_job(
        JobSource.from_text(job), machine(), simulate=world, allow=["mid-air"], attendant=Owner()
    )
    assert (result.outcome, world.violations()) == ("complete", [])
    assert (math.dist(places[0][:2], (-2, 102)) > 10) == parks
