"""TMC2209 drivers, their supply and an idle SPI device, behind real firmware."""

import signal
import time

import pytest

from gcode_host.link.faults import HardwareFault
from tests.printer.hardware.support import run, send_descent
from tests.printer.support import rings
from tests.rig.support import QUICK_HEAT, assert_no_step_lost, host, only_on
from tests.rig.test_recovery import assert_finishes, wait_for_filament

pytestmark = only_on("rp2040")

MOTOR_POWER = "[output_pin motor_power]\npin: gpio20\nvalue: 1"


def test_the_drivers_get_klippers_currents(start_rig, connect):
    rig = start_rig()
    hardware = connect(rig, "[tmc2209 extruder]\nrun_current: 1.4\n[lis3dh]\ncs_pin: gpio29")
    assert rig.state()["ihold_irun"][3] == 0x81919
    assert rig.state()["pins"][29] == "1"
    hardware.parts.drivers["extruder"].set_current(1.7)
    run(hardware, 0.5)
    assert rig.state()["ihold_irun"][3] == 0x81E1E


def test_a_burst_of_lost_replies_is_no_fault_but_silence_is(start_rig, connect):
    rig = start_rig()
    hardware = connect(rig)
    hardware.home()
    send_descent(hardware, 100, 20)
    rig.fail("driver-b-mute", 0.3)
    hardware.parts.drivers["stepper_b"].check()
    hardware.wait_for_rest()
    assert rig.state()["nozzle_mm"] == pytest.approx([0, 0, 195.6], abs=0.02)
    rig.fail("driver-b-mute")
    with pytest.raises(HardwareFault, match=r"stepper_b\] has failed: it does not answer"):
        run(hardware, 4)
    hardware.close()
    assert rig.state()["motors_enabled"] == [1, 1, 1, 0]


@pytest.mark.parametrize(("fault", "message"), [("short", "shorted to ground"), ("hot", "overheated")])
def test_a_fault_that_has_passed_is_cleared_by_a_restart(start_rig, connect, fault, message):
    rig = start_rig()
    hardware = connect(rig)
    hardware.enable_motors()
    rig.fail(f"driver-c-{fault}")
    with pytest.raises(HardwareFault, match=message):
        run(hardware, 4)
    hardware.close()
    rig.mend(f"driver-c-{fault}")
    assert rig.state()["motors_enabled"][2] == (fault == "hot")
    connect(rig).home()
    assert rig.state()["nozzle_mm"] == pytest.approx([0, 0, 295.6], abs=0.02)
    assert rig.state()["resets"] == 0
    assert_no_step_lost(rig.state())


@pytest.mark.parametrize("faults", [["supply"], ["driver-b-mute"], ["supply", "bed-open"]], ids="+".join)
def test_a_failed_connection_leaves_the_towers_free(start_rig, connect, faults):
    rig = start_rig(*(word for fault in faults for word in ("--fault", fault)))
    with pytest.raises(HardwareFault):
        connect(rig)
    connect.close()
    rig.mend(faults[0])
    time.sleep(2)  # An open sensor would have shut the board down again by now.
    assert rig.state()["motor_supply"] and rig.state()["motors_enabled"] == [0, 0, 0, 0]


def test_a_print_outlasts_a_shutdown_that_cuts_the_motor_supply(start_rig, config, tmp_path):
    rig = start_rig(*QUICK_HEAT, "--switched-supply")
    (tmp_path / "rings.gcode").write_text(rings())
    with host(
        "print", tmp_path / "rings.gcode", "-m", config(MOTOR_POWER), "--port", rig.port, "--json"
    ) as process:
        wait_for_filament(rig, 6)
        process.send_signal(signal.SIGSTOP)
        time.sleep(5)
        assert not rig.state()["motor_supply"]
        process.send_signal(signal.SIGCONT)
        assert assert_finishes(rig, process)["recoveries"] >= 1
