import pytest

from gcode_host.link.faults import FaultKind, HardwareFault
from gcode_host.printer.hardware.tachometer import Tachometer
from tests.printer.hardware.support import connected, heat, run


def levels_at(hardware, load, print_times_s):
    levels = []
    for print_s in print_times_s:
        run(hardware, print_s - hardware.now_print_s())
        levels.append(round(load.level, 2))
    return levels


@pytest.mark.parametrize("options", ["", "hardware_pwm: true", "pin: !PH6"])
def test_a_fan_is_kicked_and_changes_on_time(options):
    hardware, world = connected(f"[fan]\nmax_power: 0.8\noff_below: 0.1\nkick_start_time: 0.2\n{options}")
    fan, start_s = hardware.parts.devices["fan"], hardware.now_print_s() + 2
    for speed, delay_s in ((0.5, 0), (0.25, 1), (0.05, 2)):
        fan.set_speed(speed, start_s + delay_s)
    times_s = [start_s + delay_s for delay_s in (-0.01, 0.01, 0.19, 0.21, 0.99, 1.01, 2.01)]
    assert levels_at(hardware, world.fans["fan"], times_s) == [0, 0.8, 0.8, 0.4, 0.4, 0.2, 0]


def test_a_tachometer_across_the_wraps_of_its_count_and_clock():
    hardware, _ = connected()
    board, listeners = hardware.boards.main, []
    board.link.listen = lambda response, oid, handler: listeners.append(handler)
    tachometer = Tachometer(hardware.machine.fans["fan"], board, 9, hardware.loop)
    listeners[0]({"count": 2**32 - 50, "count_clock": 2**32 - 4_000_000})
    listeners[0]({"count": 50, "count_clock": 4_000_000})
    assert tachometer.rpm == 3000  # 100 edges in half a second, at four to a turn


def test_thousands_of_changes_neither_fill_the_queue_nor_lag():
    hardware, world = connected(move_slots=40)
    start_s = hardware.now_print_s() + 0.5
    for index in range(5001):
        hardware.parts.devices["fan"].set_speed(0.3 + index % 7 / 20, start_s + index / 1000)
    assert levels_at(hardware, world.fans["fan"], [start_s + 5.25]) == [0.4]


def test_a_change_missed_in_a_stall_is_made_late():
    hardware, world = connected()
    hardware.parts.devices["fan"].set_speed(1, hardware.now_print_s() + 1)
    world.stall_host(5)
    run(hardware, 6)
    assert world.fans["fan"].level == 1


def test_a_controller_fan_follows_the_motors_and_then_idles():
    hardware, world = connected("[controller_fan board]\npin: PB5\nidle_speed: 0.5\nidle_timeout: 5")
    hardware.enable_motors()
    now_s = hardware.now_print_s()
    assert levels_at(hardware, world.fans["controller_fan board"], [now_s + 1]) == [1]
    hardware.release_motors()
    assert levels_at(hardware, world.fans["controller_fan board"], [now_s + 4, now_s + 9]) == [0.5, 0]


@pytest.mark.parametrize(
    ("control", "when_cool"), [("watermark", 0), ("pid\npid_kp: 40\npid_ki: 4\npid_kd: 0", 0.3)]
)
def test_a_temperature_fan(control, when_cool):
    hardware, world = connected(
        "[temperature_fan case]\npin: PB5\nsensor_type: Generic 3950\nsensor_pin: PK7\nmin_temp: 0\n"
        f"max_temp: 90\ntarget_temp: 45\ncontrol: {control}"
    )
    run(hardware, 30)
    assert world.fans["temperature_fan case"].level == pytest.approx(when_cool, abs=0.05)
    world.thermometers["temperature_fan case"].temperature_c = 60
    run(hardware, 30)
    assert world.fans["temperature_fan case"].level == 1


def test_output_pins_static_pins_and_a_digipot():
    hardware, world = connected(
        "[output_pin light]\npin: PB5\npwm: true\nscale: 200\nvalue: 50\n"
        "[output_pin relay]\npin: !PB6\nshutdown_value: 1\n[static_digital_output led]\npins: PB7\n"
        "[ad5206 currents]\nenable_pin: PG1\nscale: 2\nchannel_2: 1\nchannel_6: 2"
    )
    assert [pin.level for pin in world.outputs.values()] == [0.25, 0]
    assert (world.digipots["currents"].wipers[1], world.digipots["currents"].wipers[5]) == (128, 255)
    hardware.emergency_stop()
    hardware.close()
    assert [pin.level for pin in world.outputs.values()] == [0, 1]


def test_the_kill_pin_is_an_emergency_stop():
    hardware, world = connected("[display]\nlcd_type: hd44780\nkill_pin: ^!PG0")
    heat(hardware)
    world.kill_buttons[0].press()
    with pytest.raises(HardwareFault, match="kill button") as caught:
        run(hardware, 0.05)
    hardware.loop.sleep(0.01)
    assert caught.value.kind is FaultKind.EMERGENCY_STOP and world.heaters["extruder"].power == 0
    with pytest.raises(HardwareFault, match="kill button"):
        hardware.clear_fault()
    world.kill_buttons[0].press(False)
    hardware.clear_fault()
    hardware.home()


@pytest.mark.parametrize("options", ["pin: ^!PG0", "pin: PK7\nanalog_range: 2000, 3000"])
def test_each_press_of_a_button_is_told_once_despite_noise(options):
    hardware, world = connected(f"[gcode_button go]\n{options}\npress_gcode: G28", corrupt_byte_chance=0.003)
    changes = []
    hardware.parts.switches["gcode_button go"].on_change = changes.append
    for is_pressed in [True, False] * 140:
        world.buttons["go"].press(is_pressed)
        run(hardware, 0.4)
    assert changes == [True, False] * 140


def test_a_filament_switch():
    hardware, world = connected("[filament_switch_sensor spool]\nswitch_pin: ^PG0")
    sensor, changes = hardware.parts.switches["filament_switch_sensor spool"], []
    sensor.on_change = changes.append
    assert sensor.is_active
    hardware.clear_fault()
    world.filament_sensors["spool"].press(False)
    run(hardware, 0.1)
    assert changes == [False]


def test_a_filament_encoder_notices_a_jam():
    hardware, world = connected(
        "[filament_motion_sensor feed]\nswitch_pin: ^PG0\nextruder: extruder\ndetection_length: 5"
    )
    changes = []
    hardware.parts.switches["filament_motion_sensor feed"].on_change = changes.append
    hardware.force_move("extruder", 30, 5)
    world.filament_sensors["feed"].stick(False)
    hardware.force_move("extruder", 4, 5)
    assert not changes
    hardware.force_move("extruder", 5, 5)
    assert changes == [False]
