"""With nothing configured for it, a missing filament, a silent driver or a long pause does no harm."""

import pytest

from gcode_host.errors import HostError
from tests.printer.owner import (
    SENSOR,
    Owner,
    WarmWorld,
    assert_finishes_whole,
    idle,
    is_refused,
    long_test,
    pause,
    print_on,
    printing,
)
from tests.printer.support import rings

DRIVERS = "".join(
    f"[tmc2209 {stepper}]\nuart_pin: PC0\nuart_address: {address}\nrun_current: 0.8\n"
    for address, stepper in enumerate(("stepper_a", "stepper_b", "stepper_c", "extruder"))
)


@pytest.mark.parametrize("mishap", ["port drop", "stall"])
def test_a_runout_that_the_host_did_not_hear_pauses_the_job_off_the_part(mishap):
    with printing(extra=SENSOR) as it:
        world, sensor = it.world, it.world.filament_sensors["runout"]
        world.at(world.now_s() + 1, lambda: sensor.press(False))
        if mishap == "stall":
            world.stall_host(5)
        else:
            world.boards["mcu"].line.unplug(5)
        it.run_for(60)
        assert it.printer.state == "paused" and world.filament_mm < 4
        assert world.nozzle_mm[2] > 2
        sensor.press()
        it.run_for(2)
        it.printer.resume()
        assert_finishes_whole(it)


def test_a_resume_with_no_filament_is_refused_once():
    with printing(extra=SENSOR) as it:
        it.world.filament_sensors["runout"].press(False)
        it.run_for(10)
        it.said.clear()
        assert is_refused(it, "RESUME") and it.has_said("filament")
        it.run_for(10)
        assert it.printer.state == "paused"
        it.printer.resume()
        assert_finishes_whole(it)


@pytest.mark.parametrize("is_loaded_in_time", [False, True])
def test_a_start_with_no_filament_says_so_and_lays_nothing(is_loaded_in_time):
    with idle(SENSOR) as it:
        sensor = it.world.filament_sensors["runout"]
        sensor.press(False)
        it.run_for(2)
        it.start()
        it.run_for(1)
        assert it.has_said("filament")
        if not is_loaded_in_time:
            it.run_for(60)
            assert it.printer.state == "paused" and it.world.filament_mm <= 0
        sensor.press()
        it.run_for(2)
        it.printer.resume()
        assert_finishes_whole(it)


def test_a_sensor_that_is_switched_off_stops_nothing():
    with idle(SENSOR) as it:
        it.world.filament_sensors["runout"].press(False)
        it.printer.execute("SET_FILAMENT_SENSOR SENSOR=runout ENABLE=0")
        it.start()
        assert_finishes_whole(it)


@pytest.mark.parametrize("silent", [["stepper_b"], ["stepper_a", "stepper_b", "stepper_c", "extruder"]])
def test_a_failed_connection_leaves_no_unchecked_driver_holding(silent):
    world = WarmWorld(DRIVERS, start_temperatures_c={})
    for name in silent:
        world.drivers[name].is_connected = False
    with pytest.raises(HostError, match=silent[0]):
        print_on(world)
    world.run_for(5)
    assert [name for name in silent if world.motors[name].is_enabled] == []


def powered_by_a_pin():
    """As on an SKR 2: with the pin low the drivers forget their settings, and neither answer nor hold."""
    world = WarmWorld(DRIVERS + "[output_pin motor_power]\npin: PC1\nvalue: 1\n")
    pin = world.pin(world.machine.output_pins["motor_power"].pin)

    def follow_pin():
        for name, driver in world.drivers.items():
            driver.is_connected = pin.duty == 1
            world.motors[name].switch("supply", driver.is_connected)
            if not driver.is_connected:
                driver.lose_power()

    pin.listeners.append(follow_pin)
    follow_pin()
    return world


def test_a_print_recovers_where_a_pin_powers_the_motors():
    with printing(world=powered_by_a_pin()) as it:
        it.world.dead_stops_s.append(it.world.now_s())
        it.world.boards["mcu"].shut_down("Timer too close")
        assert_finishes_whole(it)


def test_towers_that_have_lost_their_supply_are_not_said_to_hold():
    world = powered_by_a_pin()
    owner = Owner(on_attach=lambda printer: world.at(world.now_s() + 30, printer.emergency_stop))
    assert print_on(world, rings(), owner).outcome == "failed"
    world.run_for(1)
    assert world.towers_hold or not any("towers hold" in line for line in owner.said)


def test_print_ends_though_a_restarted_board_vanishes_while_it_is_set_up():
    def attach(printer):
        cut_s = world.now_s() + 30
        world.at(cut_s, lambda: world.cut_power(0.4))
        world.at(cut_s + 1.3, lambda: world.boards["mcu"].line.unplug(80))
        world.at(cut_s + 15, printer.stop)

    world, owner = WarmWorld(DRIVERS), Owner(on_attach=attach)
    owner.can_resume = True
    assert print_on(world, rings(), owner).is_resumable


def test_a_nozzle_that_cooled_while_the_port_was_lost_is_no_thermal_fault():
    with printing() as it:
        pause(it)
        it.world.boards["mcu"].line.unplug(50)
        it.run_for(90)
        it.printer.resume()
        assert_finishes_whole(it)


def test_a_long_pause_cools_the_nozzle_and_keeps_the_bed_warm():
    with printing(extra="[idle_timeout]\ntimeout: 20\n") as it:
        pause(it)
        it.run_for(200)
        assert it.world.temperature_c("extruder") < 50
        assert it.world.temperature_c("heater_bed") == pytest.approx(60, abs=3)
        assert not is_refused(it, "RESUME")
        assert_finishes_whole(it)


@long_test
def test_the_bed_of_a_paused_job_is_kept_warm_for_two_hours_and_no_longer():
    with printing(extra="[idle_timeout]\ntimeout: 20\n", longest_s=9000) as it:
        pause(it)
        it.run_for(7100)
        assert it.world.temperature_c("heater_bed") == pytest.approx(60, abs=3)
        it.run_for(200)
        assert it.heaters_are_off and it.world.towers_hold


def test_the_owner_s_idle_script_decides_in_a_pause_too():
    with printing(extra="[idle_timeout]\ntimeout: 20\ngcode: TURN_OFF_HEATERS\n") as it:
        pause(it)
        it.run_for(30)
        assert it.heaters_are_off


def test_a_bed_that_is_off_is_not_said_to_stay_warm():
    with printing(extra="[idle_timeout]\ntimeout: 20\n") as it:
        pause(it)
        it.printer.execute("M140 S0")
        it.run_for(30)
        assert it.has_said("idle timeout") and not it.has_said("stays warm")
        assert it.heaters_are_off and it.world.towers_hold
