import math

import pytest

from gcode_host.errors import HostError
from gcode_host.link.faults import FaultKind, HardwareFault
from gcode_host.printer.hardware.control import HeatingWatch
from gcode_host.printer.hardware.conversions import chip_conversion, sums_within, wired_conversion
from machines.pins import NO_PIN
from machines.sections.sensor_types import BoardSensor, ResistanceSensor, Thermistor, VoltageSensor
from machines.sections.verify_heater import HeatingCheck
from tests.printer.hardware.support import connected, heat, run

EPCOS = Thermistor(NO_PIN, ((25, 100_000), (150, 1641.9), (250, 226.15)))


@pytest.mark.parametrize(
    ("sensor", "reading", "expected_c"),
    [
        (EPCOS, 1641.9 / (1641.9 + 4700), 150),
        (Thermistor(NO_PIN, EPCOS.points, pullup_ohm=2200, inline_ohm=100), 326.15 / 2526.15, 250),
        (Thermistor(NO_PIN, ((25, 1e5),), 3950), 0.5, 1 / (1 / 298.15 + math.log(0.047) / 3950) - 273.15),
        (VoltageSensor(NO_PIN, ((0, 0), (100, 1), (300, 2)), 4.0, 0.5), 0.25, 200),
        (ResistanceSensor(NO_PIN, ((0, 1000), (100, 1400)), 1200), 0.5, 50),
    ],
)
def test_readings_become_temperatures(sensor, reading, expected_c):
    assert wired_conversion(sensor).temperature_c(reading) == pytest.approx(expected_c)


def test_the_boards_range_is_the_configured_one():
    low, high = sums_within(wired_conversion(EPCOS), 25, 250, 8184)
    assert (low, high) == (math.ceil(8184 * 226.15 / 4926.15), math.floor(8184 * 100 / 104.7))


def test_a_chips_thermometer_and_its_manual_calibration():
    stored = {0x1FFF7A2C: 940, 0x1FFF7A2E: 1200}.get
    assert chip_conversion(BoardSensor("mcu"), "stm32f407xx", stored).temperature_c(
        1070 / 4095
    ) == pytest.approx(70)
    shifted = chip_conversion(BoardSensor("mcu", ((35, 940 / 4095),)), "stm32f407xx", stored)
    assert shifted.temperature_c(1200 / 4095) == pytest.approx(115)
    with pytest.raises(HostError, match="No calibration is known"):
        chip_conversion(BoardSensor("mcu"), "lpc1768", stored)


@pytest.mark.parametrize("firmware", ["0.11", "current"])
def test_pid_and_watermark_hold_their_targets(firmware):
    hardware, world = connected("[heater_generic box]\nheater_pin: PB5\nsensor_pin: PK7\ncontrol: watermark\n"
        "sensor_type: Generic 3950\nmin_temp: 0\nmax_temp: 90", firmware=firmware)  # fmt: skip
    assert not hardware.can_extrude
    heat(hardware, "box", 60)
    heat(hardware)
    run(hardware, 120)
    assert hardware.can_extrude
    assert world.heaters["extruder"].temperature_c == pytest.approx(200, abs=1)
    assert world.heaters["box"].temperature_c == pytest.approx(60, abs=5)
    assert not world.violations()


@pytest.mark.parametrize("target_c", [276, -5, math.nan, math.inf])
def test_a_target_outside_the_limits_is_refused(target_c):
    hardware, _ = connected()
    with pytest.raises(HostError, match="its range is 0 to 275"):
        hardware.parts.heaters["extruder"].set_target(target_c)


@pytest.mark.parametrize(
    ("fault", "is_hot", "extra", "message"),
    [
        ("loose", True, "", "is not holding its temperature"),
        ("loose", False, "", "is not heating"),
        ("dead", False, "", "is not heating"),
        ("open", True, "", r"\[extruder\] is disconnected"),
        ("short", True, "", r"\[extruder\] is shorted"),
        ("open", True, "[extruder]\nmin_temp: -273", "disconnected or shorted"),
    ],
)
def test_a_thermal_fault_ends_all_heating(fault, is_hot, extra, message):
    hardware, world = connected(extra)
    hardware.home()
    hardware.parts.heaters["heater_bed"].set_target(60)
    if is_hot:
        heat(hardware)
    hardware.parts.heaters["extruder"].set_target(200)
    world.heaters["extruder"].set_fault(fault)
    with pytest.raises(HardwareFault, match=message) as caught:
        run(hardware, 45)
    assert caught.value.kind is FaultKind.THERMAL and not caught.value.recoverable
    assert not hardware.wait_until_cool()
    with pytest.raises(HardwareFault):
        hardware.parts.heaters["heater_bed"].set_target(60)
    hardware.close()
    assert [block.power for block in world.heaters.values()] == [0, 0]
    assert world.fans["heater_fan hotend"].level == 1 and world.motors["stepper_a"].is_enabled
    assert world.heaters["extruder"].hottest_c < 275


def test_raising_the_target_again_and_again_does_not_hide_a_dead_heater():
    watch = HeatingWatch(HeatingCheck())
    problems = [watch.problem(1.0, 25.0, 200 + second) for second in range(25)]
    assert any(problems)


def test_a_sensor_that_stops_reporting():
    hardware, world = connected()
    heater = heat(hardware)
    board = hardware.boards.main
    silence = dict.fromkeys(board.dictionary.command("query_analog_in").parameters, 0)
    board.send("query_analog_in", **silence | {"oid": hardware.setup.analog_inputs["extruder"].oid})
    with pytest.raises(HardwareFault, match="stopped reporting the temperature") as caught:
        run(hardware, 10)
    assert caught.value.kind is FaultKind.THERMAL
    assert world.heaters["extruder"].power == heater.target_c == 0


def test_a_dead_host_leaves_the_heaters_off_the_fan_on_and_the_towers_holding():
    hardware, world = connected()
    hardware.home()
    heat(hardware)
    world.run_for(3.2)
    assert world.boards["mcu"].shutdown_reason == "Missed scheduling of next digital out event"
    assert world.heaters["extruder"].power == 0 and world.fans["heater_fan hotend"].level == 1
    world.run_for(60)
    assert world.nozzle_mm[2] == pytest.approx(295.6, abs=0.02)


def test_closing_while_hot_keeps_only_the_hotends_fan():
    hardware, world = connected()
    heat(hardware)
    hardware.parts.devices["fan"].set_speed(1)
    hardware.close()
    assert world.heaters["extruder"].power == 0
    world.run_for(10)
    assert [fan.level for fan in world.fans.values()] == [0, 1]
    assert world.boards["mcu"].shutdown_reason is None


def test_the_hotends_fan_runs_until_it_is_cool():
    hardware, world = connected()
    assert world.fans["heater_fan hotend"].level == 0
    heat(hardware)
    hardware.turn_off_heaters()
    assert hardware.wait_until_cool(lambda: world.fans["heater_fan hotend"].level < 1)
    hardware.close()
    assert world.heaters["extruder"].temperature_c == pytest.approx(49.5, abs=1)
    assert world.fans["heater_fan hotend"].level == 0


def test_homing_heaters_pause_and_come_back():
    hardware, world = connected("[homing_heaters]\nheaters: extruder")
    heat(hardware)
    powers = []
    world.at(world.now_s() + 1, lambda: powers.append(world.heaters["extruder"].power))
    hardware.home()
    run(hardware, 1)
    assert powers == [0] and world.heaters["extruder"].power > 0


def test_the_hosts_own_temperature(tmp_path):
    path = tmp_path / "temp"
    path.write_text("41500\n")
    hardware, _ = connected(
        f"[temperature_sensor pi]\nsensor_type: temperature_host\nsensor_path: {path}\nmax_temp: 90"
    )
    assert hardware.status()["temperature_sensor pi"]["temperature"] == 41.5
    path.unlink()
    run(hardware, 10)
    path.write_text("95000\n")
    with pytest.raises(HardwareFault, match=r"95\.0 °C, above max_temp 90"):
        run(hardware, 10)


@pytest.mark.parametrize("stall_s", [30, 100])
def test_readings_that_piled_up_in_a_stall_are_not_taken_for_a_heater_that_does_not_heat(stall_s):
    hardware, world = connected()
    world.run_for(stall_s)
    heat(hardware)
    assert hardware.fault is None
