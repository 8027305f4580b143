import os
import subprocess
import sys
from typing import Annotated, Any

import numpy as np
import pytest

from gcode_host import api, kernels
from gcode_host.kernels import KernelName, compile_in_workers, declared_types, dispatcher_of, find_kernels
from tests.support import REFERENCE_CFG, ROOT

JOB = "G28\nM109 S200\nG1 Z0.2 F6000\nG1 X20 E1\nG2 I-5 E2\nG1 Z0.4\nG1 X0 E3\nM104 S0\n"
SMALL_KERNELS = [
    KernelName("kinematics.towers", "solve_heights"),
    KernelName("kinematics.towers", "solve_positions"),
]


def gcode_host(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, "-m", "gcode_host", *arguments],
        cwd=ROOT,
        env={**os.environ, **environment},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_every_kernel_declares_its_argument_types():
    assert [name for name in find_kernels() if declared_types(name) is None] == []


def test_kernels_are_called_with_the_types_that_they_declare(tmp_path):
    job, machine = tmp_path / "job.gcode", api.load_machine(REFERENCE_CFG)
    job.write_text(JOB)
    api.compile(job, machine, output=tmp_path / "stream")
    api.preview(job, machine, output=tmp_path / "preview.html")
    api.print_job(job, machine, simulate=True)
    called = [name for name in find_kernels() if dispatcher_of(name).signatures]
    assert len(called) > 15
    assert [name for name in called if declared_types(name) not in dispatcher_of(name).signatures] == []


@pytest.mark.parametrize("annotation", [Any, np.typing.NDArray[Any], Annotated[Any, 2], tuple[int, Any]])
def test_an_annotation_that_says_too_little_is_not_guessed_at(annotation):
    assert kernels._example(annotation) is None


def test_what_workers_compile_is_not_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert sorted(compile_in_workers(SMALL_KERNELS)) == SMALL_KERNELS
    assert gcode_host("ik", "--machine", REFERENCE_CFG, "1", "2", "3") == ""
    assert gcode_host("fk", "--machine", REFERENCE_CFG, "300", "310", "320") == ""


def test_workers_that_die_stop_nothing():
    missing = [KernelName("kinematics.towers", f"missing_{number}") for number in range(5)]
    assert sorted(compile_in_workers(missing)) == missing


@pytest.mark.skipif(not os.environ.get("GCODE_HOST_LONG_TESTS"), reason="GCODE_HOST_LONG_TESTS is not set")
def test_the_first_command_compiles_for_all_the_rest(tmp_path):
    job = tmp_path / "job.gcode"
    job.write_text(JOB)
    fresh = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "GCODE_HOST_LAZY_KERNELS": ""}
    on_machine = ("--machine", REFERENCE_CFG)
    assert gcode_host("ik", *on_machine, "1", "2", "3", **fresh).count("Compiling") == 1
    for arguments in (
        ("check", job),
        ("compile", job, "-o", tmp_path / "stream"),
        ("preview", job, "-o", tmp_path / "preview.html"),
        ("print", job, "--simulate"),
        ("console", "--simulate"),
    ):
        assert "Compiling" not in gcode_host(*arguments, *on_machine, **fresh)
