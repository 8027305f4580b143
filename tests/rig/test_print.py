"""Whole prints on real firmware, judged by what the rig saw on the pins."""

import json

import numpy as np
import pytest

from gcode_host.sim.dictionary import simulated_dictionary
from machines import load_machine
from tests.rig.support import QUICK_HEAT, assert_no_step_lost, host, wait_for, wrap_after
from tests.support import ROOT
from tools.bench.stream import read_motors
from tools.rig import BED, HOTEND, HOTEND_FAN

TINY = ROOT / "gcode_host" / "examples" / "tiny.gcode"
HARD_LINE = ("--noise", "0.0005", "--ppm", "300")
MID_PRINT_S = 43


def printing(rig, machine):
    return host("print", TINY, "--machine", machine, "--port", rig.port, "--json")


def planned_directions(config_path):
    """Each motor's steps in the compiled job, a signed byte each."""
    machine = load_machine(config_path)
    folder = config_path.parent
    (folder / "dictionary").write_bytes(simulated_dictionary(machine).text)
    with host("compile", TINY, "--machine", config_path, "-o", folder / "stream") as process:
        assert process.wait() == 0
    return [
        np.repeat(motor.sign * motor.runs["sign"], motor.runs["count"]).astype(np.int8).tobytes()
        for motor in read_motors(folder / "stream", folder / "dictionary", machine)
    ]


def last_level(trace, channel):
    return trace["value"][trace["channel"] == channel][-1]


def assert_heaters_stay_off(rig):
    """Returns the second at which the last one went off."""
    start_s = rig.state()["seconds"]
    wait_for(rig, lambda state: state["seconds"] > start_s + 5)
    trace = rig.trace()
    edges = trace[np.isin(trace["channel"], (HOTEND, BED))]
    assert not any(last_level(edges, heater) for heater in set(edges["channel"]))
    off_s = edges["cycle"].max() / rig.state()["clock_hz"]
    assert off_s < start_s + 3.5
    return off_s


@pytest.mark.parametrize("line", [(), HARD_LINE], ids=["clean", "noise-drift-wrap"])
def test_tiny_homes_heats_prints_and_cools(firmware, start_rig, config, line):
    planned = planned_directions(config())
    rig = start_rig(*QUICK_HEAT, *line, *(wrap_after(firmware, MID_PRINT_S) if line else ()))
    with printing(rig, config()) as process:
        output, errors = process.communicate(timeout=400)
    assert process.returncode == 0, errors
    result, state, trace = json.loads(output), rig.state(), rig.trace()
    assert result["recoveries"] == 0, errors
    assert_no_step_lost(state)
    assert state["position_steps"] == result["position_steps"]
    assert state["position_steps"][3] == round(result["filament_mm"] * 100)
    assert state["lowest_nozzle_mm"] == pytest.approx(0.255, abs=0.02)
    for motor, directions in enumerate(planned):
        assert directions in trace["value"][trace["channel"] == motor].tobytes()
    assert state["peak_temperature"][0] > 204 and state["temperature"][0] < 51
    assert not any(last_level(trace, channel) for channel in (HOTEND, BED))
    assert HOTEND_FAN in trace["channel"]
    if line:
        assert state["bytes_garbled"] > 0
        steps = trace["cycle"][trace["channel"] == 0] - state["clock_zero_cycle"]
        assert steps.min() < 2**32 < steps.max()


def test_killed_host_leaves_the_heaters_off_and_the_fan_on(start_rig, config):
    rig = start_rig(*QUICK_HEAT)
    with printing(rig, config()) as process:
        wait_for(rig, lambda state: state["temperature"][0] > 80)
        process.kill()
    assert_heaters_stay_off(rig)
    assert last_level(rig.trace(), HOTEND_FAN) == 1


@pytest.mark.parametrize(("fault", "within_s"), [("loose", 30), ("open", 3), ("short", 3)])
def test_failed_sensor_leaves_the_heaters_off(start_rig, config, fault, within_s):
    rig = start_rig(*QUICK_HEAT, "--fault", f"hotend-{fault}@15")
    with printing(rig, config()) as process:
        wait_for(rig, lambda state: state["seconds"] > 15 + within_s)
        assert assert_heaters_stay_off(rig) < 15 + within_s
        process.terminate()  # ends the wait for the hotend to cool
        output, _ = process.communicate(timeout=60)
    result = json.loads(output)
    assert (process.returncode, result["outcome"]) == (1, "failed")
    assert "extruder" in result["message"]
    assert rig.state()["step_counts"][3] == 0
