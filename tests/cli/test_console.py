import re
import signal
import subprocess
import sys
import time

from gcode_host.cli.dashboard import completions, read_status
from gcode_host.extras import new_interpreter
from machines import load_machine
from tests.cli.keyboard import CTRL_C, CTRL_D, UP, keyboard
from tests.printer.calibration.support import write_config
from tests.server.support import SHORT_JOB, START, Client, eventually, serving

CONSOLE = [sys.executable, "-m", "gcode_host", "console", "--simulate", "--machine"]


def piped(config, text):
    done = subprocess.run([*CONSOLE, config], input=text, capture_output=True, timeout=200)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def test_a_refused_line_changes_nothing_and_the_session_goes_on(tmp_path):
    lines = "G1 Z5\nG28\nG1 Z50 F6000\nG91\nG1 X5\nM114\nG1 X500 F60\nG1 E5\nM114\nQUERY_ENDSTOPS\nM105"
    status, output, errors = piped(write_config(tmp_path), lines.encode())
    assert status == 1 and output.count("X:5.000 Y:0.000 Z:50.000 E:0.000") == 2
    assert "stepper_a:open" in output and "T0:25.0 /0.0" in output
    assert errors.count("error:") == 3 and "not-homed" in errors and "unreachable" in errors


def test_save_config_restarts_with_the_new_file_and_later_lines_still_run(tmp_path):
    lines = "\ufeffset_gcode_offset z=0.5\r\n\r\nZ_OFFSET_APPLY_ENDSTOP\r\nSAVE_CONFIG\r\n"
    lines += "G28\r\nM114\r\nquit\r\nG1 X900\r\n"
    status, output, _ = piped(write_config(tmp_path), lines.encode())
    assert status == 0 and "Z:295.100" in output


def test_an_endless_line_is_refused(tmp_path):
    status, _, errors = piped(write_config(tmp_path), b"M117 " + b"x" * 200_000)
    assert status == 1 and "the limit" in errors


def test_the_keyboard_has_completion_history_and_two_kinds_of_stop(tmp_path):
    console = "console", "--simulate", "--machine", write_config(tmp_path)
    with keyboard(*console) as keys:
        keys.wait_for("hotend")
        keys.type("query_en\t", until="DSTOPS")
        keys.type("\r", until="stepper_a:open")
        keys.type(f"TEMPERATURE_WAIT SENSOR=extruder MINIMUM=200\r{CTRL_C}", until="Stopping")
        keys.type(CTRL_C, until="Emergency stop")
        keys.type("FIRMWARE_RESTART\r", until="Connected")
        keys.type("M115\r", until="FIRMWARE_NAME")
        keys.type(CTRL_D)
        assert keys.process.wait(60) == 0
    with keyboard(*console) as keys:
        keys.wait_for("hotend")
        keys.type(UP, until="M115")
        keys.process.send_signal(signal.SIGTERM)
        assert keys.process.wait(60) == 1


def test_completion_knows_the_machines_and_the_jobs_names(tmp_path):
    interpreter = new_interpreter(load_machine(str(write_config(tmp_path))))
    list(interpreter.run_script("EXCLUDE_OBJECT_DEFINE NAME=pawn", ""))
    status = read_status(interpreter.status.get)
    assert "STEPPER_BUZZ" in completions(status, " ")
    assert sorted(completions(status, "PID_CALIBRATE heater=")) == ["extruder", "heater_bed"]
    assert list(completions(status, "exclude_object NAME=")) == ["PAWN"]


def test_a_tuning_tower_that_is_typed_acts_on_the_job_that_follows(tmp_path):
    job = tmp_path / "it's a tower.gcode"
    job.write_text(START + "".join(f"G1 Z{z}\nG1 X{10 * z} E0.5\n" for z in (0.3, 0.6)) + "M104 S0\n")
    lines = f"TUNING_TOWER COMMAND=M118 PARAMETER=P START=0 FACTOR=10\nPRINT {job}\nM114\nPRINT absent\n"
    status, output, errors = piped(write_config(tmp_path), lines.encode())
    assert re.findall(r"echo: P=?(\d)", output) == ["3", "6"]
    assert "X:6.000 Y:0.000 Z:0.600" in output  # A pipe waits for the job.
    assert status == 1 and errors.count("error:") == 1 and "absent" in errors


def test_attaching_to_serve_and_leaving_it_printing(tmp_path):
    with serving(tmp_path, tmp_path / "s"):
        client = Client(tmp_path / "s")
        objects = "EXCLUDE_OBJECT_DEFINE NAME=pawn CENTER=4,5\nEXCLUDE_OBJECT_START NAME=pawn\n"
        (tmp_path / "gcodes" / "a.gcode").write_text(
            objects + SHORT_JOB.replace("M104", "PAUSE\nG1 X0 E1\nM104")
        )
        with keyboard("console", "--socket", tmp_path / "s") as keys:
            keys.wait_for("hotend")
            client.restart("gcode/restart")
            eventually(lambda: keys.type("M115\r") or time.sleep(0.5) or b"FIRMWARE_NAME" in keys.screen)
            keys.type(f"print {tmp_path / 'gcodes' / 'a.gcode'}\r", until="Paused")
            keys.type("objects\r", until="PAWN  at X4 Y5, being printed")
            keys.type(CTRL_C + CTRL_C, until="Ctrl-D leaves")
            keys.type(CTRL_D)
            assert keys.process.wait(60) == 0
        client = Client(tmp_path / "s")
        assert client.status("print_stats")["state"] == "paused"
        attach = [*CONSOLE[:4], "--socket", tmp_path / "s"]
        done = subprocess.run(
            attach, input="RESUME\nM114\nG1 X900\n", capture_output=True, text=True, timeout=200
        )
        assert done.returncode == 1 and "X:0.000" in done.stdout and "unreachable" in done.stderr
        assert client.status("print_stats")["state"] == "complete"


def test_a_closed_standard_input_is_an_empty_one(tmp_path):
    command = ["sh", "-c", '"$@" <&-', "sh", *CONSOLE, write_config(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0 and "Traceback" not in done.stderr
