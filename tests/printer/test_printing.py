import gc
import json
import signal
import subprocess
import sys
import weakref

import pytest
from click.testing import CliRunner

from gcode_host.cli import cli
from gcode_host.gcode.source import JobSource
from gcode_host.printer.log import log_path
from gcode_host.printer.printing import Attendant, print_job
from tests.printer.hardware.support import machine_with
from tests.printer.support import END_MM, bench, quick_world, rings
from tests.printer.test_pausing import MESH_AND_SHAPER
from tests.printer.test_resuming import PROBING
from tests.rig.support import RIG_CFG
from tests.support import ROOT


class Meddler(Attendant):
    """Acts once, when some filament has been fed."""

    def __init__(self, world, act):
        self.world, self.act, self.acted_s, self.z_mm = world, act, None, []

    def attach(self, printer):
        printer.loop.call_every(0.05, self.look)

    def look(self):
        self.z_mm.append(self.world.nozzle_mm[2])
        if self.acted_s is None and self.world.filament_mm > 3:
            self.acted_s = self.world.now_s()
            self.act()


def meddled(act, text=None, extra=""):
    machine = machine_with(extra)
    world = quick_world(machine)
    meddler = Meddler(world, lambda: act(world))
    return world, lambda: print_job(
        JobSource.from_text(text or rings()), machine, simulate=world, attendant=meddler
    )


def assert_safe(world):
    assert not any(block.power for block in world.heaters.values()) and world.violations() == []


def test_heaters_left_on_go_off_and_the_fan_runs_until_the_hotend_is_cool():
    world, run = meddled(lambda _: None, rings(layers=1, end=""))
    result = run()
    assert result.ok and result.position_steps == result.simulated.position_steps
    assert world.heaters["extruder"].temperature_c < 50 and world.fans["heater_fan hotend"].level == 0
    assert_safe(world)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_slows_lifts_and_cools(number):
    before = signal.signal(number, signal.default_int_handler)
    world, run = meddled(lambda _: signal.raise_signal(number))
    result = run()
    assert signal.signal(number, before) is signal.default_int_handler
    assert (result.outcome, result.is_resumable) == ("stopped", True)
    assert result.simulated.filament_mm < 4.1 and result.simulated.final_position[2] > 10
    assert world.boards["mcu"].shutdown_reason is None and world.heaters["extruder"].temperature_c < 50
    assert_safe(world)


def test_the_lift_goes_only_as_far_as_fits():
    world, run = meddled(lambda _: signal.raise_signal(signal.SIGTERM), rings(8, 288.4, 5, end=""))
    assert 291.5 < run().simulated.final_position[2] < 294
    assert_safe(world)


def test_a_second_ctrl_c_is_an_emergency_stop():
    world, run = meddled(lambda _: [signal.raise_signal(signal.SIGINT) for _ in range(2)])
    result = run()
    assert result.outcome == "failed" and "second Ctrl-C" in result.message
    assert world.boards["mcu"].shutdown_reason == "Command request"
    assert world.fans["heater_fan hotend"].level == 1 and world.motors["stepper_a"].is_enabled
    assert_safe(world)


def test_an_exception_leaves_it_safe_and_is_logged():
    world, run = meddled(lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run()
    assert world.nozzle_mm[2] > 10 and world.fans["heater_fan hotend"].level == 1
    assert "ZeroDivisionError" in log_path(is_simulated=True).read_text()
    assert_safe(world)


def test_with_nobody_to_resume_a_reset_fails_the_print_and_the_log_says_why():
    world, run = meddled(lambda world: world.boards["mcu"].reset())
    result = run()
    assert (result.outcome, result.is_resumable) == ("failed", True) and "restarted" in result.message
    assert "restarted" in log_path(is_simulated=True).read_text()
    # It does not wait, which would cool the bed and keep the port from --resume.
    assert world.heaters["heater_bed"].temperature_c > 55 and world.fans["heater_fan hotend"].level == 1
    assert_safe(world)


def test_a_reset_while_the_hotend_cools_leaves_its_fan_on():
    with bench() as it:
        it.printer.execute("G28\nM109 S200")
        it.world.at(it.world.now_s() + 5, it.world.boards["mcu"].reset)
        it.printer.cool_down()
    assert it.world.fans["heater_fan hotend"].level == 1 and it.world.motors["stepper_a"].is_enabled


def test_closed_printers_are_collected():
    with bench() as it:
        closed = weakref.ref(it.printer)
    del it
    with bench():
        gc.collect()
        assert closed() is None


def test_a_fault_that_only_a_live_reading_reveals_stops_under_control():
    macro = "[gcode_macro RISKY]\ngcode: G1 X{500 if printer.print_stats.filename else 20}\n"
    world, run = meddled(lambda _: None, rings(between={2: "RISKY"}), macro)
    result = run()
    assert result.outcome == "failed" and "unreachable" in result.message and "RISKY" in result.message
    assert result.simulated.final_position[2] > 10 and not world.boards["mcu"].shutdowns
    assert_safe(world)


def test_a_job_saved_over_while_it_prints_is_printed_as_checked(tmp_path):
    path, machine = tmp_path / "job.gcode", machine_with()
    path.write_text(rings().replace("G1 Z40", f"{';' * 99}\n" * 30_000 + "G1 Z40"))
    world = quick_world(machine)
    meddler = Meddler(world, lambda: path.write_text("G1 X500\n"))
    result = print_job(JobSource(path), machine, simulate=world, attendant=meddler)
    assert result.ok and result.simulated.final_position == pytest.approx(END_MM, abs=0.03)


def invoke(tmp_path, text, *options):
    (tmp_path / "job.gcode").write_text(text)
    return CliRunner().invoke(cli, ["print", str(tmp_path / "job.gcode"), "-m", str(RIG_CFG), *options])


def test_the_command_places_a_job_resumes_its_pauses_and_reports(tmp_path):
    text = rings(layers=2, between={2: "M600\nODD"})
    done = invoke(tmp_path, text, "--simulate", "--json", "--shift", "10,0", "--ignore", "ODD")
    fields = json.loads(done.stdout)
    assert (done.exit_code, fields["ok"], fields["outcome"], fields["faults"]) == (0, True, "complete", [])
    assert fields["simulated"]["final_position"] == pytest.approx((15, -5, 40), abs=0.03)
    assert "layer 2/2" in done.stderr


def test_a_fault_refuses_the_job_before_the_port_is_opened(tmp_path):
    done = invoke(tmp_path, rings(end="G1 X500\n"), "--port", str(tmp_path / "absent"))
    assert done.exit_code == 1 and "unreachable" in done.stdout and "absent" not in done.output


def test_a_board_that_cannot_be_reached_is_a_failure_in_json_too(tmp_path):
    done = invoke(tmp_path, rings(), "--port", str(tmp_path / "absent"), "--json")
    fields = json.loads(done.stdout)
    assert (done.exit_code, fields["ok"], fields["outcome"]) == (1, False, "failed")
    assert "There is no port" in fields["message"] and "There is no port" in done.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--simulate", "--resume"], "No interrupted job"),
        (["--simulate", "--resume", "--from-layer", "2"], "not both"),
        (["--simulate", "--port", "x"], "not both"),
    ],
)
def test_unusable_options(tmp_path, options, cause):
    done = invoke(tmp_path, rings(), *options)
    assert done.exit_code == 2 and cause in done.stderr


NOTHING_LOADS_LATE = """
import sys
from numba.core.dispatcher import Dispatcher
from tests.printer.support import START, bench, rings

def loaded():
    modules = [it for name, it in list(sys.modules.items()) if name.startswith(("gcode_host", "kinematics"))]
    kernels = (it for module in modules for it in vars(module).values() if isinstance(it, Dispatcher))
    return {(it.py_func.__name__, str(signature)) for it in kernels for signature in it.signatures}

with bench(sys.argv[1]) as it:
    from gcode_host.gcode.source import JobSource
    from gcode_host.printer.job.job import Job

    before = loaded()
    text = rings(start=START + "BED_MESH_CALIBRATE\\nG2 I5\\n")
    it.printer.start_job(Job(JobSource.from_text(text), 1.0, 1))
    it.until_fed(2)
    it.printer.execute("PAUSE\\nRESUME")
    it.world.stall_host(5)
    it.until_fed(6)
    print(sorted(loaded() - before))
"""


def test_no_kernel_is_loaded_once_the_printer_is_open():
    command = [sys.executable, "-c", NOTHING_LOADS_LATE, MESH_AND_SHAPER + PROBING]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.stdout == "[]\n", done.stderr
