"""The link and the devices on real firmware."""

import time

import pytest

from gcode_host.link.faults import FaultKind, HardwareFault
from tests.printer.hardware.support import heat, run, send_descent
from tests.rig.support import QUICK_HEAT, assert_no_step_lost, wrap_after
from tools.rig import chip_of

EXTRAS = """
[probe]
pin: ^PD3
z_offset: 0
[display]
lcd_type: hd44780
kill_pin: PG0
[output_pin light]
pin: PH4
pwm: true
hardware_pwm: true
cycle_time: 0.004
value: 0.5
[fan]
tachometer_pin: PC7
"""
DIGIPOT = """
[ad5206 currents]
enable_pin: PC6
channel_1: 0.5
spi_software_sclk_pin: PC1
spi_software_mosi_pin: PC2
spi_software_miso_pin: PC3
"""


def test_homing_and_probing_across_a_wrap_on_a_noisy_line(firmware, start_rig, connect):
    rig = start_rig(*wrap_after(firmware, 8), "--noise", "0.0005", "--ppm", "300", "--probe", "0")
    hardware = connect(rig, EXTRAS + DIGIPOT if chip_of(firmware) == "atmega2560" else EXTRAS)
    hardware.home()
    assert rig.state()["nozzle_mm"] == pytest.approx([0, 0, 295.6], abs=0.02)
    send_descent(hardware, 290, 100)
    hit = hardware.parts.probe.descend(10, 5)
    state = rig.state()
    assert hit.trigger_steps == pytest.approx([295.6 * 80] * 3, abs=1)
    assert state["position_steps"] == [motor.position_steps() for motor in hardware.parts.motors.values()]
    assert_no_step_lost(state)


def test_a_stall_a_takeover_and_a_reset(start_rig, connect):
    rig = start_rig(*QUICK_HEAT)
    hardware = connect(rig)
    hardware.home()
    heat(hardware, target_c=60)
    start_s = send_descent(hardware, 200, 10)
    hardware.parts.heaters["extruder"].set_target(200)
    run(hardware, 1)
    time.sleep(5)
    with pytest.raises(HardwareFault):
        run(hardware, 1)
    assert hardware.reconnect(5).reason == "Missed scheduling of next digital out event"
    executed_mm = (hardware.executed_print_s() - start_s) * 10
    hardware.clear_fault()
    stopped_mm = 295.6 - rig.state()["nozzle_mm"][2]
    assert rig.state()["position_steps"] == [
        motor.position_steps() for motor in hardware.parts.motors.values()
    ]
    assert 0 <= stopped_mm - executed_mm + 0.05 < 10
    hardware.close()

    hardware = connect(rig)
    assert hardware.parts.motors["stepper_a"].is_enabled
    rig.press_reset()
    with pytest.raises(HardwareFault):
        run(hardware, 5)
    assert hardware.reconnect(5).kind is FaultKind.REBOOTED  # Over USB, only the port's loss shows at first.
    hardware.clear_fault()
    hardware.clear_fault(reset=True)
    hardware.home()
    assert rig.state()["nozzle_mm"] == pytest.approx([0, 0, 295.6], abs=0.02)
    assert_no_step_lost(rig.state())


def test_motors_stop_together_when_part_of_a_batch_has_arrived(start_rig, connect):
    rig = start_rig()
    hardware = connect(rig)
    hardware.home()
    send_descent(hardware, 200, 20)
    run(hardware, 0.1)
    time.sleep(4)
    with pytest.raises(HardwareFault) as caught:
        run(hardware, 1)
    assert hardware.reconnect(5) is caught.value and caught.value.kind is FaultKind.LATE
    x_mm, y_mm, z_mm = rig.state()["nozzle_mm"]
    assert (x_mm, y_mm) == pytest.approx((0, 0), abs=0.03) and 220 < z_mm < 290


def test_a_missing_driver_and_an_open_sensor(start_rig, connect):
    rig = start_rig("--fault", "bed-open@0")
    with pytest.raises(HardwareFault, match=r"\[heater_bed\] is disconnected"):
        connect(rig)
    with pytest.raises(HardwareFault, match="it does not answer"):
        unwired = "[tmc2209 stepper_a]\nuart_pin: PC7\ntx_pin: PH4\nrun_current: 1"
        connect(rig, f"[heater_bed]\nmin_temp: -273\n{unwired}")
