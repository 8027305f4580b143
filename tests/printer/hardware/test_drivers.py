import pytest

from gcode_host.errors import HostError
from gcode_host.link.faults import FaultKind, HardwareFault
from gcode_host.printer.hardware.tmc_buses import uart_crc
from gcode_host.printer.hardware.tmc_registers import Registers
from gcode_host.sim.world import World
from tests.printer.hardware.support import connected, hardware_in, heat, machine_with, run
from tests.printer.support import bench

STEPPERS = ("stepper_a", "stepper_b", "stepper_c", "extruder")
SOFT_SPI = "spi_software_sclk_pin: PC1\nspi_software_mosi_pin: PC2\nspi_software_miso_pin: PC3"
BUSES = {
    "own wires": ("tmc2208", "uart_pin: PC{0}"),
    "one wire": ("tmc2209", "uart_pin: PC0\ntx_pin: PC1\nuart_address: {0}"),
    "multiplexed": ("tmc2208", "uart_pin: PC0\nselect_pins: {2}PC1, {3}PC2"),
    "spi": ("tmc5160", "cs_pin: PG{0}\n" + SOFT_SPI),
    "spi chain": ("tmc5160", "cs_pin: PC0\nchain_position: {1}\nchain_length: 4"),
}


def drivers(bus):
    chip, pins = BUSES[bus]
    return "".join(
        f"[{chip} {name}]\n{pins.format(index, index + 1, '!' * (index & 1), '!' * (index >> 1))}\n"
        f"run_current: {0.6 + 0.3 * index}\n"
        for index, name in enumerate(STEPPERS)
    )


def test_the_crc_of_a_well_known_datagram():
    assert uart_crc(bytes((0x05, 0x00, 0x00))) == 0x48


@pytest.mark.parametrize(
    ("section", "expected"),
    [
        (
            "[tmc2209 stepper_a]\nuart_pin: PC0\nrun_current: 0.9\nhold_current: 0.5\n"
            "stealthchop_threshold: 250\ndriver_SGTHRS: 77",
            {0x00: 0x1C0, 0x10: 0x81C0F, 0x13: 0x26, 0x40: 77, 0x6C: 0x14030053, 0x70: 0xC80D0E24},
        ),
        ("[tmc2209 stepper_a]\nuart_pin: PC0\nrun_current: 1.0", {0x10: 0x81F1F, 0x6C: 0x14030053}),
        (
            "[tmc2208 stepper_a]\nuart_pin: PC0\nrun_current: 1.3\ninterpolate: false",
            {0x00: 0x1C4, 0x10: 0x81717, 0x11: 0x14, 0x13: 0xFFFFF, 0x6C: 0x4010053},
        ),
        (
            "[tmc5160 stepper_a]\ncs_pin: PC0\nrun_current: 1.6\nhold_current: 0.4\nsense_resistor: 0.0375\n"
            "stealthchop_threshold: 100\ndriver_SGT: -5\ndriver_DRVSTRENGTH: 2",
            {
                0x00: 0xC,
                0x0A: 0x80400,
                0x0B: 0x43,
                0x10: 0x61F07,
                0x13: 0x5E,
                0x6C: 0x14410153,
                0x6D: 0x7B0000,
            },
        ),
    ],
)
def test_registers_hold_what_klippers_host_writes_for_the_same_section(section, expected):
    stepper = machine_with(section).steppers[0]
    assert expected.items() <= Registers(stepper, stepper.driver, False).values().items()


@pytest.mark.parametrize("bus", BUSES)
@pytest.mark.parametrize(
    ("chip", "firmware"), [("atmega2560", "current"), ("stm32f103xe", "0.11"), ("rp2040", "current")]
)
def test_each_driver_gets_its_own_settings_and_moves_true(bus, chip, firmware):
    extra = drivers(bus) + "[stepper_b]\nmicrosteps: 64"
    hardware, world = connected(extra, chip=chip, firmware=firmware, corrupt_byte_chance=0.001)
    hardware.home()
    hardware.force_move("extruder", 10, 20)
    assert [world.drivers[name].run_current_a for name in STEPPERS] == pytest.approx(
        [0.6, 0.9, 1.2, 1.5], rel=0.035
    )
    assert [world.drivers[name].microsteps for name in STEPPERS] == [16, 64, 16, 16]
    assert world.filament_mm == pytest.approx(10) and world.nozzle_mm[2] == pytest.approx(295.6, abs=0.02)
    assert not world.violations() and not world.lost_steps


@pytest.mark.parametrize("bus", ["one wire", "spi"])
def test_changing_the_current_never_overshoots(bus):
    hardware, world = connected(drivers(bus))
    chip, driver = world.drivers["stepper_c"], hardware.parts.drivers["stepper_c"]
    for current_a in (0.9, 1.1, 0.3):
        most_a, seen_a = max(current_a, chip.run_current_a), []
        driver.set_current(current_a)
        hardware.wait_until(lambda seen_a=seen_a: seen_a.append(chip.run_current_a), 1)
        assert seen_a[-1] == pytest.approx(current_a, abs=0.03) and max(seen_a) < most_a + 0.03
    with pytest.raises(HostError, match="would make every move wrong"):
        driver.set_field("MRES", 0)
    with pytest.raises(HostError, match="toff takes 0 to 15"):
        driver.set_field("toff", 16)


@pytest.mark.parametrize("bus", ["one wire", "spi"])
@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        (lambda chip: chip.set_fault("overtemperature"), "overheated"),
        (lambda chip: chip.set_fault("short_to_ground"), "shorted to ground"),
        (lambda chip: setattr(chip, "is_connected", False), "does not answer"),
        (lambda chip: chip.lose_power(), "was reset"),
    ],
)
def test_a_drivers_fault_stops_everything(bus, mishap, message):
    hardware, world = connected(drivers(bus))
    hardware.home()
    heat(hardware, target_c=60)
    mishap(world.drivers["stepper_b"])
    with pytest.raises(HardwareFault, match=rf"stepper_b\] has failed: .*({message})") as caught:
        run(hardware, 3)
    hardware.close()
    assert caught.value.kind is FaultKind.DRIVER and world.heaters["extruder"].power == 0


def test_a_missing_driver_is_found_on_connecting():
    machine = machine_with(drivers("own wires"))
    world = World(machine)
    world.drivers["extruder"].is_connected = False
    with pytest.raises(HardwareFault, match=r"\[tmc2208 extruder\] has failed: it does not answer"):
        hardware_in(world, machine).connect()


def test_a_drivers_fault_is_not_cleared_along_with_a_timing_shutdown():
    hardware, world = connected(drivers("spi"))
    hardware.home()
    world.drivers["stepper_a"].lose_power()
    world.boards["mcu"].shut_down("Timer too close")
    with pytest.raises(HardwareFault, match="Timer too close"):
        run(hardware, 1)
    with pytest.raises(HardwareFault, match="was reset"):
        hardware.clear_fault()
    assert not hardware.fault.recoverable
    hardware.clear_fault()
    hardware.home()
    assert world.drivers["stepper_a"].microsteps == 16


@pytest.mark.parametrize("bus", ["one wire", "spi"])
def test_a_burst_of_lost_replies_is_no_fault(bus):
    hardware, world = connected(drivers(bus))
    hardware.enable_motors()
    chip = world.drivers["stepper_b"]
    chip.is_connected = False
    world.at(world.now_s() + 0.35, lambda: setattr(chip, "is_connected", True))
    hardware.parts.drivers["stepper_b"].check()
    assert chip.is_connected and hardware.fault is None


@pytest.mark.parametrize("bus", ["one wire", "spi"])
def test_a_short_that_has_been_mended_is_cleared_by_a_restart(bus):
    hardware, world = connected(drivers(bus))
    hardware.home()
    world.drivers["stepper_b"].set_fault("short_to_ground")
    with pytest.raises(HardwareFault, match="shorted"):
        run(hardware, 3)
    with pytest.raises(HardwareFault, match="shorted"):
        hardware.clear_fault()
    world.drivers["stepper_b"].set_fault(None)
    assert not world.motors["stepper_b"].is_enabled
    hardware.clear_fault()
    hardware.home()
    assert world.nozzle_mm[2] == pytest.approx(295.6, abs=0.02)


@pytest.mark.parametrize(("hold", "hold_scale"), [("", 25), ("hold_current: 0.5", 8)])
def test_the_hold_current_follows_the_run_current_unless_it_is_given(hold, hold_scale):
    with bench(f"[tmc2209 stepper_a]\nuart_pin: PC0\nrun_current: 0.6\n{hold}") as it:
        it.printer.execute("SET_TMC_CURRENT STEPPER=stepper_a CURRENT=1.4")
        it.run_for(1)
        # 1.4 A is 25.7 thirty-seconds of what Klipper takes for full scale, and 25.3 by the data sheet.
        assert it.world.drivers["stepper_a"].registers[0x10] & 0xFFFF == 25 << 8 | hold_scale


def towers_enabled(world):
    world.run_for(5)
    return [world.motors[name].is_enabled for name in STEPPERS[:3]]


@pytest.mark.parametrize("has_open_sensor", [False, True])
@pytest.mark.parametrize("silent", [STEPPERS[1:2], STEPPERS])
def test_a_failed_connection_leaves_the_towers_free(silent, has_open_sensor):
    machine = machine_with(drivers("one wire") + "[heater_bed]\nmin_temp: 40" * has_open_sensor)
    world = World(machine)
    for name in silent:
        world.drivers[name].is_connected = False
    hardware = hardware_in(world, machine)
    with pytest.raises(HardwareFault, match="heater_bed" if has_open_sensor else "does not answer"):
        hardware.connect()
    hardware.close()
    assert towers_enabled(world) == [False] * 3


@pytest.mark.parametrize("bus", ["one wire", "spi"])
@pytest.mark.parametrize(
    ("names", "mishap", "holds"),
    [
        (STEPPERS, lambda chip: chip.lose_power(), True),
        (STEPPERS[1:2], lambda chip: setattr(chip, "is_connected", False), True),
        (STEPPERS, lambda chip: (chip.lose_power(), setattr(chip, "is_connected", False)), False),
    ],
    ids=["supply dips", "one wire breaks", "supply goes"],
)
def test_after_a_drivers_fault_the_towers_hold_only_at_their_own_current(bus, names, mishap, holds):
    hardware, world = connected(drivers(bus))
    hardware.home()
    for name in names:
        mishap(world.drivers[name])
    with pytest.raises(HardwareFault):
        run(hardware, 3)
    hardware.close()
    assert towers_enabled(world) == [holds] * 3
    assert (hardware.holding.describe() == "The towers hold.") == holds
    if holds:
        currents_a = [world.drivers[name].run_current_a for name in STEPPERS[:3]]
        assert currents_a == pytest.approx([0.6, 0.9, 1.2], rel=0.04)


def test_a_supply_that_went_off_while_idle_is_noticed_at_a_shutdown_and_may_come_back():
    with bench(drivers("one wire")) as it:
        for chip in it.world.drivers.values():
            chip.lose_power()
            chip.is_connected = False
        it.printer.emergency_stop()
        it.run_for(5)
        for chip in it.world.drivers.values():
            chip.is_connected = True
        assert not any(motor.is_enabled for motor in it.world.motors.values())
        it.printer.hardware.clear_fault()
        it.printer.hardware.home()
        assert it.world.nozzle_mm[2] == pytest.approx(295.6, abs=0.02)


def test_motors_on_one_enable_pin_are_released_singly_by_their_drivers():
    shared = "".join(f"[{name}]\nenable_pin: !PD7\n" for name in STEPPERS)
    hardware, world = connected(drivers("one wire") + shared)
    hardware.enable_motors()
    hardware.release_motors(["extruder"])
    run(hardware, 0.5)
    assert [motor.is_enabled for motor in world.motors.values()] == [True, True, True, False]
