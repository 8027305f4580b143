"""`print` with someone at the keyboard."""

import json
import os
import pty
import subprocess
import sys

import pytest

from gcode_host.dryrun.brief import format_brief
from tests.cli.keyboard import CTRL_C, CTRL_D, CTRL_U, CTRL_Z, F2, F4, F6, F7, keyboard
from tests.dryrun.jobs import END, START, check
from tests.printer.calibration.support import write_config
from tests.printer.support import bench, rings
from tests.server.support import eventually

HEAT = "G28\nM109 S200\nM83\nM118 hot\n"


def printing(tmp_path, job, **streams):
    (tmp_path / "job.gcode").write_text(job)
    options = "--machine", write_config(tmp_path), "--simulate", "--speed", 20, "--json"
    return keyboard("print", tmp_path / "job.gcode", *options, **streams)


def test_no_bare_letter_acts_and_the_keys_do(tmp_path):
    job = rings(8, start=HEAT, between={2: "PAUSE"})
    with printing(tmp_path, job, stdout=subprocess.PIPE) as keys:
        keys.wait_for("Paused")
        keys.type("rRcyp" + CTRL_U + CTRL_D, until="Leaving would end the job", key_s=0.05)
        keys.type("SET_HEATER_TEMPERATURE HEATER=extruder TARGET=205\r", key_s=0.01)
        keys.type("RESUME", key_s=0.05)
        keys.type(CTRL_U + F2, until="paused already")
        for key, line in ((F4, "Z_ADJUST=+0.02"), (F6, "M220 S110"), (F7, "M221 S99")):
            keys.type("M118 ready\r", until="echo: ready")
            keys.type([" "] * 3 + [CTRL_U, key], until=line, key_s=0.1)
        keys.type("resume\r")
        result = json.loads(keys.process.communicate(timeout=200)[0])
    assert result["outcome"] == "complete"
    assert result["simulated"]["final_position"][2] == pytest.approx(40.02, abs=0.011)
    assert result["simulated"]["filament_mm"] == pytest.approx(
        result["filament_mm"] * (1 + 7 * 0.99) / 8, abs=0.02
    )


def test_ctrl_z_pauses_and_ctrl_c_stops(tmp_path):
    with printing(tmp_path, rings(200, start=HEAT, end="M104 S0\n")) as keys:
        keys.wait_for("echo: hot")
        keys.type(CTRL_Z, until="Paused")
        keys.type(CTRL_C, until="Waiting for the hotend")
        keys.type("G28\r", until="The job is over")
        keys.type(CTRL_C, until='"outcome":"stopped"')
        assert keys.process.wait(60) == 1


def test_the_report_before_a_print_is_short_and_the_jobs_own():
    macro = "[gcode_macro BEGIN]\ngcode:\n  M900 K0\n  M205 X8\n"
    report = check(START + "BEGIN\nG1 X9 Z0.3 E0.5\nM204 S900\nM5000\n" + END, macro)
    assert any(warning.macro for warning in report.warnings)
    first, *warnings = format_brief(report).split("\n")
    assert first.startswith("job.gcode: no faults. 0:00:0")
    assert warnings == ["  line 8: warning[ignored-command]: M5000 is not supported, and is skipped"]


def test_what_the_config_has_to_no_purpose_is_told_before_the_first_job_only():
    told = []
    for _ in range(2):
        with bench("[auto_speed]\n") as it:
            it.run_for(1)
            told.append(it.has_said("auto_speed") or it.has_said("Ignoring"))
    assert told == [True, False]


@pytest.mark.parametrize("is_closed", [False, True], ids=["stuck", "gone"])
def test_a_terminal_that_takes_no_more_does_not_disturb_the_print(tmp_path, is_closed):
    chatter = "".join(f"M118 {'chatter ' * 30}{number}\n" for number in range(500))
    (tmp_path / "job.gcode").write_text(rings(2, start=HEAT, between={2: chatter}))
    command = [
        sys.executable,
        "-m",
        "gcode_host",
        "print",
        tmp_path / "job.gcode",
        "--machine",
        write_config(tmp_path),
    ]
    command += ["--simulate", "--speed", "100", "--json"]
    ours, theirs = pty.openpty()
    streams = {"stdin": theirs, "stderr": theirs, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | {"TERM": "xterm"}, **streams) as process:
        try:
            with os.fdopen(ours, "rb", buffering=0) as screen:
                eventually(lambda: b"hotend" in screen.read(4096))
                if is_closed:
                    screen.close()
                result = json.loads(process.stdout.readline())
        finally:
            process.kill()
            os.close(theirs)
    assert (result["outcome"], result["recoveries"]) == ("complete", 0)
