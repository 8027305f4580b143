"""Someone types into `print`, through a pseudo-terminal. The rig's pins are the judge."""

import subprocess
import time

import numpy as np
import pytest

from tests.cli.keyboard import F2, keyboard
from tests.printer.support import END_MM, rings
from tests.rig.support import QUICK_HEAT, assert_no_step_lost, wait_for
from tests.rig.test_recovery import FILAMENT_MM, STEPS_PER_MM, assert_finishes, wait_for_filament

KEY_S = 0.12  # 100 words a minute
EXTRUDER = 3


@pytest.fixture
def rig(start_rig):
    return start_rig(*QUICK_HEAT)


@pytest.fixture
def printing(rig, config, tmp_path):
    def start(job):
        (tmp_path / "job.gcode").write_text(job)
        options = "--machine", config(), "--port", rig.port, "--json"
        return keyboard("print", tmp_path / "job.gcode", *options, stdout=subprocess.PIPE)

    return start


def test_gcode_typed_into_a_paused_print_runs_and_nothing_else_happens(rig, printing):
    with printing(rings()) as keys:
        wait_for_filament(rig, 6)
        keys.type(F2, until="RESUME goes on")
        parked = rig.state()
        keys.type("SET_HEATER_TEMPERATURE HEATER=extruder TARGET=215\r", key_s=KEY_S)
        keys.type("m118 pry, copy, resume\r", until="echo: pry", key_s=KEY_S)
        hotter = wait_for(rig, lambda state: state["temperature"][0] > 212)
        assert hotter["step_counts"] == parked["step_counts"]
        keys.type("G91\rG1 Z5 F600\r", key_s=KEY_S)
        wait_for(rig, lambda state: state["nozzle_mm"][2] > parked["nozzle_mm"][2] + 4.97)
        keys.type("RESUME", key_s=KEY_S)
        time.sleep(2)
        lifted = rig.state()
        assert lifted["nozzle_mm"] == pytest.approx(np.add(parked["nozzle_mm"], (0, 0, 5)), abs=0.03)
        assert lifted["step_counts"][EXTRUDER] == parked["step_counts"][EXTRUDER]
        keys.type("\r")
        assert_finishes(rig, keys.process, within_s=0.02)


def test_a_filament_change_leaves_the_part_whole(rig, printing):
    with printing(rings(between={3: "G1 E-2 F2400\nM600\nG1 E2"})) as keys:
        keys.wait_for("UNLOAD_FILAMENT")
        parked = rig.state()
        for line in ("UNLOAD_FILAMENT LENGTH=30", "LOAD_FILAMENT", "PURGE_FILAMENT LENGTH=5"):
            keys.type(f"{line}\r", until=f"{line.split()[0]} is done", key_s=KEY_S)
        assert rig.state()["step_counts"][:EXTRUDER] == parked["step_counts"][:EXTRUDER]
        assert np.hypot(*parked["nozzle_mm"][:2]) > 30 and parked["nozzle_mm"][2] > 10
        keys.type("RESUME\r", key_s=KEY_S)
        assert keys.process.wait(240) == 0, keys.screen[-2000:]
    state, trace = rig.state(), rig.trace()
    feed = np.cumsum(trace["value"][trace["channel"] == EXTRUDER]) / STEPS_PER_MM
    # Plastic comes out only when the filament goes further in than it has been.
    out_mm = np.maximum.accumulate(feed)
    before_mm = out_mm[parked["step_counts"][EXTRUDER] - 1]
    after_mm = out_mm[-1] - feed[: np.flatnonzero(np.diff(feed) < 0)[-1]].max()
    assert (before_mm, after_mm) == pytest.approx((FILAMENT_MM / 2, FILAMENT_MM / 2), abs=0.02)
    assert state["nozzle_mm"] == pytest.approx(END_MM, abs=0.03)
    assert state["lowest_nozzle_mm"] > 0.25
    assert_no_step_lost(state)
