"""No print is lost, on real firmware."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from tests.printer.support import END_MM, FLOW_MM_S, rings
from tests.rig.support import QUICK_HEAT, assert_no_step_lost, host, wait_for
from tests.support import CORPUS, needs_corpus
from tools.rig import BED, HOTEND, HOTEND_FAN

STEPS_PER_MM = 100
FILAMENT_MM = 16.748  # of `rings()`


@pytest.fixture
def rig(start_rig):
    return start_rig(*QUICK_HEAT)


@pytest.fixture
def arguments(rig, config, tmp_path):
    (tmp_path / "rings.gcode").write_text(rings())
    return "print", tmp_path / "rings.gcode", "--machine", config(), "--port", rig.port, "--json"


def wait_for_filament(rig, filament_mm):
    return wait_for(rig, lambda state: state["position_steps"][3] >= filament_mm * STEPS_PER_MM)


def assert_finishes(rig, process, within_s=1.0):
    output, errors = process.communicate(timeout=240)
    state = rig.state()
    assert process.returncode == 0, (errors, state)
    assert state["nozzle_mm"] == pytest.approx(END_MM, abs=0.03)
    assert state["position_steps"][3] / STEPS_PER_MM == pytest.approx(FILAMENT_MM, abs=within_s * FLOW_MM_S)
    assert state["lowest_nozzle_mm"] > 0.25
    assert_no_step_lost(state)
    print("seconds printed twice:", (state["position_steps"][3] / STEPS_PER_MM - FILAMENT_MM) / FLOW_MM_S)
    return json.loads(output)


@pytest.mark.parametrize("stall_s", [2, 10])
def test_a_stopped_host_goes_on_by_itself(rig, arguments, stall_s):
    with host(*arguments) as process:
        wait_for_filament(rig, 6)
        process.send_signal(signal.SIGSTOP)
        time.sleep(stall_s)
        process.send_signal(signal.SIGCONT)
        assert assert_finishes(rig, process)["recoveries"] >= 1


@pytest.mark.parametrize("unplugged_s", [0.5, 5])
def test_a_print_goes_on_when_the_plug_is_back(rig, arguments, unplugged_s):
    with host(*arguments) as process:
        wait_for_filament(rig, 6)
        rig.fail("plug", unplugged_s)
        assert assert_finishes(rig, process)["recoveries"] >= 1
    assert (rig.state()["ports"], rig.state()["resets"]) == (2, 0)


def test_after_a_reset_nothing_happens_until_the_owner_presses_resume(rig, arguments):
    keyboard, terminal = os.openpty()
    command = ["setsid", "--ctty", "--wait", sys.executable, "-m", "gcode_host", *map(str, arguments)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=terminal, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            wait_for_filament(rig, 6)
            rig.press_reset()
            time.sleep(0.5)
            events = len(rig.trace())
            time.sleep(5)
            later = rig.trace()[events:]
            assert not np.isin(later["channel"][later["value"] != 0], (0, 1, 2, 3, HOTEND, BED)).any()
            assert later["value"][later["channel"] == HOTEND_FAN][-1] == 1
            os.write(keyboard, b"RESUME\n")
            assert_finishes(rig, process)
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)


def test_a_killed_host_resumes_from_its_journal(rig, arguments):
    with host(*arguments) as process:
        wait_for_filament(rig, 6)
        process.kill()
    time.sleep(1)  # The steps that the board has are the worst case for the journal.
    rig.press_reset()
    with host(*arguments, "--resume", "--yes") as process:
        assert_finishes(rig, process)


def test_a_pause_and_a_resume_lose_nothing(rig, arguments):
    with host(*arguments) as process:
        wait_for_filament(rig, 6)
        process.send_signal(signal.SIGUSR1)
        wait_for(rig, lambda state: state["nozzle_mm"][2] > 10)
        process.send_signal(signal.SIGUSR2)
        result = assert_finishes(rig, process, within_s=0.02)
    assert result["position_steps"] == rig.state()["position_steps"]


@needs_corpus
def test_dense_at_triple_speed_with_every_core_busy(rig, config, tmp_path):
    """GCODE_HOST_BUSY_S=600 runs it for ten minutes."""
    from gcode_host.gcode.source import JobSource

    text = b"".join(JobSource(next(CORPUS.glob("sliced/dense.gcode*"))).blocks())
    (tmp_path / "dense.gcode").write_bytes(b"M220 S300\n" + text)
    arguments = "print", tmp_path / "dense.gcode", "--machine", config(), "--port", rig.port, "--json"
    with host(*arguments) as process:
        wait_for_filament(rig, 1)
        hogs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in os.sched_getaffinity(0)]
        try:
            time.sleep(float(os.environ.get("GCODE_HOST_BUSY_S", 30)))
        finally:
            for hog in hogs:
                hog.kill()
                hog.wait()
        process.terminate()
        output, errors = process.communicate(timeout=240)
    result, state = json.loads(output), rig.state()
    print("stalls:", result["stalls"], "line:", result["line"], "worst lag:", state["worst_lag_ms"], errors)
    assert (result["outcome"], result["recoveries"]) == ("stopped", 0), (errors, state)
    assert result["position_steps"] == state["position_steps"]
    assert_no_step_lost(state)
