"""Journals of format 1 resume. Those in journals/ were written by version 0.1.0, for `JOB` on `MACROS`."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from gcode_host.sim.beads import Tuning, compare
from tests.printer.owner import Owner, WarmWorld, journals, print_on, state_folder, undisturbed
from tests.printer.support import END, START, rings
from tools.soak.jobs import macro

FIXTURES = Path(__file__).with_name("journals")
MACROS = macro("NOD", "G91\nG1 Z3 F60\nG1 Z-3\nG90")
JOB = rings(start=START, between={3: "NOD"}, end="G1 Z1.5\nG1 X-20 E2 F300\n" + END)

# The furthest that the filament had gone, how much of it was drawn back, and what the owner had typed.
SITUATIONS = {
    "mid-move": (17.44, 0.0, Tuning()),
    "paused": (6.60, 1.0, Tuning()),
    "tuned": (10.33, 0.0, Tuning(raised_mm=0.1, speed=0.5)),
    "in-macro": (8.37, 0.0, Tuning()),
}


def install(name):
    """Under the name that 0.1.0 gave it: a digest of the machine's path."""
    key = hashlib.sha256(bytes(Path("printer.cfg").resolve())).hexdigest()[:16]
    stored, folder = json.loads((FIXTURES / f"{name}.json").read_text()), state_folder() / "journals"
    folder.mkdir(parents=True)
    (folder / f"{key}-simulated.json").write_text(json.dumps(stored["header"]))
    slots = [f"{slot:4095}\n" for slot in stored["slots"]]
    (folder / f"{key}-simulated.progress").write_text("".join(slots))


@pytest.mark.parametrize("name", SITUATIONS)
def test_the_rest_of_the_job_is_laid_where_it_belongs(name):
    furthest_mm, drawn_back_mm, tuning = SITUATIONS[name]
    wanted, world = undisturbed(JOB, MACROS), WarmWorld(MACROS)
    install(name)
    hotend_c = world.sample(lambda: world.temperature_c("extruder") if world.nozzle_mm[2] < 2 else None)
    assert print_on(world, JOB, Owner(), resume=True).ok
    before, after = wanted[wanted["filament_mm"] <= furthest_mm], world.trail
    after["filament_mm"] += furthest_mm - drawn_back_mm
    after["at_s"] += before["at_s"][-1]
    tunings = [tuning._replace(at_s=before["at_s"][-1])]
    assert [str(flaw) for flaw in compare(np.concatenate([before, after]), wanted, tunings=tunings)] == []
    assert np.median([*filter(None, hotend_c)]) == pytest.approx(215 if name == "tuned" else 200, abs=3)
    assert not journals()
