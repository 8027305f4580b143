import contextlib
import os
import pty
import select
import signal
import subprocess
import sys
import termios

from gcode_host.cli.console import completions
from gcode_host.extras import new_interpreter
from machines import load_machine
from tests.printer.calibration.support import write_config

CONSOLE = [sys.executable, "-m", "gcode_host", "console", "--simulate", "--machine"]


def piped(config, text):
    done = subprocess.run([*CONSOLE, config], input=text, capture_output=True, timeout=200)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


class Keyboard:
    def __init__(self, descriptor, process):
        self.descriptor, self.process = descriptor, process

    def type(self, keys, until):
        # The terminal leaves raw mode while a line is shown, so type only once the screen is still.
        while keys and select.select([self.descriptor], [], [], 0.4)[0]:
            os.read(self.descriptor, 4096)
        os.write(self.descriptor, keys.encode())
        screen = b""
        while until.encode() not in screen:
            assert select.select([self.descriptor], [], [], 60)[0], screen
            screen += os.read(self.descriptor, 4096)


@contextlib.contextmanager
def keyboard(config):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    with subprocess.Popen(
        [*CONSOLE, config], stdin=theirs, stdout=theirs, stderr=theirs, env=environment
    ) as process:
        try:
            keys = Keyboard(ours, process)
            keys.type("", until=">")
            yield keys
            assert termios.tcgetattr(theirs)[3] & termios.ECHO
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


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
    config = write_config(tmp_path)
    with keyboard(config) as keys:
        keys.type("query_en\t", until="DSTOPS")
        keys.type("\r", until="stepper_a:open")
        keys.type("TEMPERATURE_WAIT SENSOR=extruder MINIMUM=200\r\x03", until="Stopping")
        keys.type("\x03", until="Emergency stop")
        keys.type("FIRMWARE_RESTART\r", until="Connected")
        keys.type("M115\r", until="FIRMWARE_NAME")
        keys.type("\x04", until="")
        assert keys.process.wait(60) == 0
    with keyboard(config) as keys:
        keys.type("\x1b[A", until="M115")
        keys.process.send_signal(signal.SIGTERM)
        assert keys.process.wait(60) == 1


def test_completion_knows_the_machines_names(tmp_path):
    interpreter = new_interpreter(load_machine(str(write_config(tmp_path))))
    assert "STEPPER_BUZZ" in completions(interpreter, " ")
    assert list(completions(interpreter, "PID_CALIBRATE heater=")) == ["extruder", "heater_bed"]


def test_a_closed_standard_input_is_an_empty_one(tmp_path):
    command = ["sh", "-c", '"$@" <&-', "sh", *CONSOLE, write_config(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0 and "Traceback" not in done.stderr
