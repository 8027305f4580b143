"""`control: mpc`, and SET_HEATER_PID."""

import pytest

from gcode_host.errors import HostError
from gcode_host.extras.configfile import PendingConfig
from gcode_host.sim.world import Conditions, World
from tests.printer.hardware.support import machine_with
from tests.printer.support import bench

MPC = "[extruder]\ncontrol: mpc\nheater_power: 50\ncooling_fan: fan\n"
MODEL = (
    "block_heat_capacity: 18\nsensor_responsiveness: 0.12\nambient_transfer: 0.08\n"
    "fan_ambient_transfer: 0.08, 0.115, 0.14\n"
)


def true_world(**conditions):
    return World(machine_with(MPC + MODEL), Conditions(sensor_noise_k=0.05, **conditions))


def hotend_readings_c(it, seconds):
    readings_c = []
    for _ in range(seconds):
        it.run_for(1)
        readings_c.append(it.world.heaters["extruder"].temperature_c)
    return readings_c


def test_it_arrives_with_no_overshoot_and_the_fan_hardly_moves_it():
    with bench(MPC + MODEL, true_world()) as it:
        it.printer.execute("M109 S220")
        it.run_for(20)
        it.printer.execute("M106 S255")
        assert hotend_readings_c(it, 40) == pytest.approx([220] * 40, abs=1)
        assert it.world.heaters["extruder"].hottest_c < 221.5
        stats = it.printer.interpreter.status.get("extruder")["control_stats"]
        assert stats["loss_ambient"] == pytest.approx(0.14 * 195, rel=0.1)


def test_a_wrong_model_still_holds_the_target():
    with bench(MPC + MODEL + "block_heat_capacity: 12\nfan_ambient_transfer: 0.06, 0.1", true_world()) as it:
        it.printer.execute("M109 S220")
        it.run_for(120)
        assert hotend_readings_c(it, 20) == pytest.approx([220] * 20, abs=1)


def test_power_is_added_for_the_filament_that_is_being_fed():
    with bench(MPC + MODEL, true_world()) as it:
        it.printer.execute(
            "MPC_SET HEATER=extruder FILAMENT_DENSITY=1.25 FILAMENT_HEAT_CAPACITY=2 FILAMENT_TEMP=20"
        )
        it.printer.execute("M109 S220\nM83\nG1 E40 F300")
        it.until_fed(10)
        loss_w = it.printer.interpreter.status.get("extruder")["control_stats"]["loss_filament"]
        assert loss_w == pytest.approx(5 * 2.405e-3 * 1.25 * 2 * 200, rel=0.03)


@pytest.mark.parametrize("fault", ["loose", "dead", "open"])
def test_the_guards_stay_on(fault):
    with bench(MPC + MODEL, true_world()) as it:
        it.printer.execute("M109 S220")
        it.world.heaters["extruder"].set_fault(fault)
        it.until(lambda: it.printer.fault, 90)
        it.run_for(1)
        assert it.heaters_are_off and it.world.heaters["extruder"].hottest_c < 260


def test_calibration_finds_the_true_model_and_nothing_else_heats_without_one():
    with bench(MPC, true_world(start_temperatures_c={"extruder": 60})) as it:
        with pytest.raises(HostError, match="MPC_CALIBRATE"):
            it.printer.execute("M104 S200")
        it.printer.execute("MPC_CALIBRATE HEATER=extruder")
        found = it.printer.interpreter.session[PendingConfig].changes["extruder"]
        it.run_for(1)
        assert it.heaters_are_off and it.world.fans["fan"].level == 0
    assert float(found["block_heat_capacity"]) == pytest.approx(18, rel=0.03)
    assert float(found["sensor_responsiveness"]) == pytest.approx(0.12, rel=0.06)
    transfers = [float(each) for each in found["fan_ambient_transfer"].split(",")]
    assert transfers == pytest.approx([0.08, 0.115, 0.14], rel=0.03)


def test_set_heater_pid_changes_the_power():
    with bench("[extruder]\ncontrol: pid\npid_kp: 20\npid_ki: 1\npid_kd: 100") as it:
        it.printer.execute(
            "SET_HEATER_PID HEATER=extruder KP=0.5 KI=0\nSET_HEATER_PID HEATER=extruder KD=0\nM104 S125"
        )
        it.run_for(1)
        assert it.world.heaters["extruder"].power == pytest.approx(0.5 * 100 / 255, rel=0.05)
