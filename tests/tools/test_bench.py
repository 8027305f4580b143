"""The benchmark's own measures, on streams and processes whose figures are known."""

import sys

import numpy as np
import pytest

from gcode_host.cli import COMMANDS
from gcode_host.protocol.frames import encode_frame
from gcode_host.sim.dictionary import simulated_dictionary
from machines import load_machine
from tests.rig.support import RIG_CFG
from tools.bench.commands import job_commands, other_commands
from tools.bench.path import job_path, nozzle_mm, path_error
from tools.bench.process import run
from tools.bench.stream import read_motors

MACHINE = load_machine(RIG_CFG)
DICTIONARY = simulated_dictionary(MACHINE)


def descent(tmp_path, start_ticks=0):
    """All towers go down 100 steps at a falling rate, then up 20."""
    payloads = []
    for oid, stepper in enumerate(MACHINE.steppers[:3]):
        pins = {"step_pin": stepper.step_pin.name, "dir_pin": stepper.dir_pin.name}
        payloads += [
            DICTIONARY.encode("config_stepper", oid=oid, **pins, invert_step=0, step_pulse_ticks=32),
            DICTIONARY.encode("reset_step_clock", oid=oid, clock=start_ticks),
            DICTIONARY.encode("set_next_step_dir", oid=oid, dir=1),
            DICTIONARY.encode("queue_step", oid=oid, interval=16_000, count=100, add=160),
            DICTIONARY.encode("set_next_step_dir", oid=oid, dir=0),
            DICTIONARY.encode("queue_step", oid=oid, interval=16_000, count=20, add=0),
        ]
    (tmp_path / "stream").write_bytes(b"".join(encode_frame(*one) for one in enumerate(payloads)))
    (tmp_path / "dictionary").write_bytes(DICTIONARY.text)
    return read_motors(tmp_path / "stream", tmp_path / "dictionary", MACHINE)


def test_steps_are_rebuilt(tmp_path):
    tower = descent(tmp_path, 2**31 - 500_000)[0]
    times_s = tower.step_times_s()
    assert np.diff(times_s) == pytest.approx([*(0.001 + 1e-5 * np.arange(1, 100)), *[0.001] * 20])
    assert tower.position_at(times_s[[0, 0, 99, 119]] + [-1e-6, 1e-6, 1e-6, 5]).tolist() == [0, -1, -100, -80]


@pytest.mark.parametrize(("aside_mm", "error_um"), [(0, 0), (0.03, 30), (5, 200)])
def test_path_error_is_the_distance_to_the_job(aside_mm, error_um, tmp_path):
    (tmp_path / "job").write_text(f"G28\nG1 X{aside_mm} ; aside\nG91\nG1 Z-2\n")
    error = path_error(descent(tmp_path), job_path(tmp_path / "job", MACHINE), MACHINE)
    assert error.p999_um == pytest.approx(error_um, abs=1e-3)


def test_rebuilt_nozzle_is_an_arm_away_from_each_carriage():
    steps = np.random.default_rng(0).integers(-9000, 0, (3, 50))
    nozzle = nozzle_mm(MACHINE, list(steps))
    for angle, own in zip(np.radians([210, 330, 90]), steps, strict=True):
        height = 295.6 + np.sqrt(269**2 - 134.4**2) + own / 80
        carriage = np.stack(np.broadcast_arrays(134.4 * np.cos(angle), 134.4 * np.sin(angle), height), 1)
        assert np.linalg.norm(carriage - nozzle, axis=1) == pytest.approx(269)
        assert (height > nozzle[:, 2]).all()


def test_peak_memory_is_the_childs_own(tmp_path):
    small = run([sys.executable, "-S", "-c", "raise SystemExit(3)"], tmp_path / "log")
    large = run([sys.executable, "-S", "-c", "print(len(b'x' * 2**26))"], tmp_path / "log")
    assert small.exit_status == 3 and small.peak_mb < 30 < 64 < large.peak_mb
    assert (tmp_path / "log").read_text() == f"{2**26}\n"


def test_every_command_is_timed(tmp_path):
    timed = {**job_commands(tmp_path / "job", RIG_CFG, tmp_path), **other_commands(RIG_CFG, tmp_path)}
    assert set(COMMANDS) - {arguments[0] for arguments in timed.values()} == {"serve"}  # which is on the rig
