import subprocess
import sys

import pytest

from tests.rig.support import QUICK_HEAT, assert_no_step_lost, host
from tests.server.support import LONG_JOB, SHORT_JOB, Client, eventually


def test_a_served_board_prints_again_after_an_emergency_stop_and_a_restart(start_rig, config, tmp_path):
    rig = start_rig(*QUICK_HEAT)
    (tmp_path / "long.gcode").write_text(LONG_JOB)
    (tmp_path / "short.gcode").write_text(SHORT_JOB)
    with host("serve", "-m", config(), "--port", rig.port, "--socket", tmp_path / "s", "--jobs", tmp_path):
        client = Client(tmp_path / "s")
        client.run("SDCARD_PRINT_FILE FILENAME=long.gcode")
        eventually(lambda: client.status("print_stats")["filament_used"] > 4)
        assert client.status("toolhead")["stalls"] == 0
        client.call("emergency_stop")
        eventually(lambda: client.call("info")["state"] == "shutdown")
        client.restart()
        assert client.call("info")["state"] == "ready"
        client.run("FORGET_JOB")  # The bed is clear.
        client.run("SDCARD_PRINT_FILE FILENAME=short.gcode")
        client.until("complete")
        x_mm, y_mm, z_mm = rig.state()["nozzle_mm"]
        assert abs(x_mm - 20) < 0.03 and abs(y_mm) < 0.03 and abs(z_mm - 0.3) < 0.03
        client.restart("gcode/restart")
        assert client.call("info")["state"] == "ready"
        client.socket.close()
    assert_no_step_lost(rig.state())


def test_the_console_jogs_a_real_board(start_rig, config):
    rig = start_rig()
    command = [sys.executable, "-m", "gcode_host", "console", "-m", config(), "--port", rig.port]
    lines = "STEPPER_BUZZ STEPPER=stepper_b\nG28\nG1 X50\nG1 Z200 F6000\nG1 X10\nM114\n"
    done = subprocess.run(command, input=lines, capture_output=True, text=True, timeout=200)
    assert done.stderr.count("error: out-of-travel") == 1 and "X:10.000 Y:0.000 Z:200.000" in done.stdout
    assert rig.state()["nozzle_mm"] == pytest.approx([10, 0, 200], abs=0.03)
