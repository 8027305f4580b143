"""The devices answer to their pins and registers, and to nothing else."""

from pathlib import Path

import pytest

from gcode_host.protocol.port import PortError
from gcode_host.sim.conditions import Conditions
from gcode_host.sim.devices.thermal import sensor_curve
from gcode_host.sim.dictionary import simulated_dictionary
from gcode_host.sim.world import World
from machines import load_machine
from machines.loader import read_machine
from machines.pins import NO_PIN
from machines.sections.sensor_types import Thermistor
from tests.rig.support import RIG_CFG
from tests.sim.bare_host import ENABLE, ENDSTOP, FREE_OID, HEATER, STEPPER, BareHost
from tests.support import CORPUS, needs_corpus

TMC2209 = "[tmc2209 stepper_a]\nuart_pin: PC0\nuart_address: 2\nrun_current: 0.8\n"
UART = f"config_tmcuart oid={FREE_OID} rx_pin=PC0 pull_up=0 tx_pin=PC0 bit_time=1777"
SPI = f"config_spi oid={FREE_OID} pin=PC0 cs_active_high=0"


def connect(sections="", **conditions):
    world = World(read_machine(Path("x.cfg"), RIG_CFG.read_text() + sections), Conditions(**conditions))
    return world, BareHost(world.connectors["mcu"].open(), world)


def travel(world, host, steps=64):
    before = world.position_steps[0]
    host.step(steps)
    host.listen(0.5)
    return world.position_steps[0] - before


def uart(host, datagram):
    """The CRC is the data sheet's, by long division."""
    remainder = int("".join(f"{byte:08b}"[::-1] for byte in datagram), 2) << 8
    while remainder > 0xFF:
        remainder ^= 0x107 << remainder.bit_length() - 9
    bits = "".join("0" + f"{byte:08b}"[::-1] + "1" for byte in (*datagram, remainder))
    write = int(bits[::-1], 2).to_bytes(len(bits) // 8, "little").hex()
    read = 10 * (len(datagram) == 3)
    reply = host.ask("tmcuart_response", f"tmcuart_send oid={FREE_OID} write=x{write} read={read}")["read"]
    stream = int.from_bytes(reply, "little")
    return int.from_bytes(bytes(stream >> 10 * at + 1 & 0xFF for at in range(3, 7))) if reply else None


def write_register(host, register, value):
    uart(host, bytes([0xF5, 2, register | 0x80]) + value.to_bytes(4))


def spi(host, data):
    return host.ask("spi_transfer_response", f"spi_transfer oid={FREE_OID} data=x{data}")["response"].hex()


def test_tmc2209_answers_only_at_its_address_and_counts_writes():
    world, host = connect(TMC2209)
    host.configure(UART)
    assert uart(host, b"\xf5\x01\x06") is None
    assert uart(host, b"\xf5\x02\x06") >> 24 == 0x21
    write_register(host, 0x10, 25 << 8)
    write_register(host, 0x0B, 1)  # only a TMC5160 has it
    assert uart(host, b"\xf5\x02\x02") == 2
    assert world.drivers["stepper_a"].run_current_a == pytest.approx(1.44, abs=0.01)
    assert world.violations() == ["stepper_a's driver has no register 0x0b"]


@pytest.mark.parametrize(
    ("gconf", "chopconf", "invert_step", "steps"),
    [
        (0xC0, 0x04000003, 0, 64),
        (0x40, 0x04000003, 0, 128),  # the resolution is still the pins'
        (0xC0, 0x03000003, 0, 32),
        (0xC8, 0x04000003, 0, -64),  # shaft
        (0xC0, 0x04000000, 0, 0),  # no off time: the bridges are off
        (0xC0, 0x24000003, -1, 64),
        (0xC0, 0x24000003, 0, 128),
        (0xC0, 0x04000003, -1, 32),
    ],
)
def test_registers_decide_how_far_steps_go(gconf, chopconf, invert_step, steps):
    world, host = connect(TMC2209)
    host.configure(UART, invert_step=invert_step)
    write_register(host, 0x00, gconf)
    write_register(host, 0x6C, chopconf)
    before = uart(host, b"\xf5\x02\x6a")
    assert travel(world, host) == steps
    assert (uart(host, b"\xf5\x02\x6a") - before) % 1024 == steps * 16 % 1024


def test_overheated_driver_lets_go_and_says_so():
    world, host = connect(TMC2209)
    host.configure(UART)
    write_register(host, 0x01, 7)
    world.drivers["stepper_a"].set_fault("overtemperature")
    assert (uart(host, b"\xf5\x02\x01"), uart(host, b"\xf5\x02\x6f") & 3) == (2, 2)
    assert travel(world, host) == 0 and world.lost_steps == 64


def test_tmc5160_chain_shifts_and_answers_one_transfer_late():
    section = "[tmc5160 stepper_{}]\ncs_pin: PC0\nrun_current: 1\nchain_length: 2\nchain_position: {}\n"
    world, host = connect(section.format("a", 1) + section.format("b", 2))
    host.configure(SPI, f"spi_set_bus oid={FREE_OID} spi_bus=spi mode=3 rate=4000000")
    assert travel(world, host) == 0  # off until configured
    spi(host, "0400000000" + "ec04000003")
    assert spi(host, "00" * 10) == "0130000040" + "0104000003"
    assert travel(world, host) == 64
    assert world.drivers["stepper_b"].microsteps == 256


def test_ad5206_takes_a_channel_and_a_setting():
    world, host = connect("[ad5206 pots]\nenable_pin: PC0\nchannel_1: 0.5\n")
    host.configure(SPI, f"spi_set_bus oid={FREE_OID} spi_bus=spi mode=0 rate=4000000")
    host.send(f"spi_send oid={FREE_OID} data=x0455")
    assert world.digipots["pots"].wipers == [128, 128, 128, 128, 0x55, 128]


def test_wrong_direction_pin_and_missing_pull_up_show():
    world, host = connect(start_below_switch_mm=(0, 0, 0))
    host.configure(
        "config_stepper oid=7 step_pin=PF6 dir_pin=PL1 invert_step=0 step_pulse_ticks=32",
        "config_digital_out oid=8 pin=PF2 value=0 default_value=0 max_duration=0",
        "config_endstop oid=9 pin=PJ0 pull_up=0",
    )
    levels = [
        host.ask("endstop_state", f"endstop_query_state oid={oid}")["pin_value"] for oid in (ENDSTOP, 9)
    ]
    assert levels == [1, 0]
    host.step(200, direction=1, oid=7)
    host.listen(1)
    assert world.lost_steps == 40
    assert world.violations() == ["carriage b went 2.00 mm past its switch"]


def test_released_carriage_sinks():
    world, host = connect()
    host.configure()
    travel(world, host)
    held_mm = world.motors["stepper_a"].read_mm("height_steps")
    host.listen(10)
    assert world.motors["stepper_a"].read_mm("height_steps") == held_mm
    host.send(f"update_digital_out oid={ENABLE} value=1")
    host.listen(10)
    assert world.motors["stepper_a"].read_mm("height_steps") == pytest.approx(held_mm - 8)


def test_nozzle_lowered_into_a_bead_is_seen():
    world, host = connect(start_below_switch_mm=(290, 290, 290))
    others = {7: ("PF6", "PF7", "PF2"), 9: ("PL3", "PL1", "PK0"), 11: ("PA4", "PA6", "PA2")}
    host.configure(
        *(
            f"config_stepper oid={oid} step_pin={step} dir_pin={way} invert_step=0 step_pulse_ticks=32"
            for oid, (step, way, _) in others.items()
        ),
        *(
            f"config_digital_out oid={oid + 1} pin={pins[2]} value=0 default_value=0 max_duration=0"
            for oid, pins in others.items()
        ),
    )
    assert world.nozzle_mm == pytest.approx((0, 0, 5.6), abs=1e-9)
    host.step(100, 160_000)
    host.step(100, 160_000, direction=1, oid=7)
    host.step(10, 1_600_000, oid=11)
    host.listen(2)
    assert world.filament_mm == pytest.approx(0.1) and not world.violations()
    for oid in (STEPPER, 7, 9):
        host.step(40, 400_000, direction=1, oid=oid)
    host.listen(2)
    assert world.violations()[0].startswith("the nozzle went 0.5")


def test_heater_without_a_guard_is_seen_and_keeps_heating():
    world, host = connect()
    host.configure()
    host.send("set_digital_out pin=PH5 value=1", f"update_digital_out oid={HEATER} value=1")
    world.run_for(100)
    assert world.violations() == ["heater_bed was on unguarded"]
    assert world.heaters["heater_bed"].temperature_c > 60
    assert world.heaters["extruder"].power == 0 and world.heaters["extruder"].hottest_c < 27


@pytest.mark.parametrize(("fault", "total"), [(None, 2119), ("open", 8184), ("short", 0), ("loose", 7817)])
def test_sensor_faults(fault, total):
    world, host = connect(start_temperatures_c={"extruder": 150}, heating_k_s={"extruder": 1e-6})
    host.configure()
    host.query_sensor()
    world.heaters["extruder"].set_fault(fault)
    host.listen(200)
    assert host.sensor_sum() == pytest.approx(total, abs=5)


def test_thermistor_curve_passes_through_its_points():
    points = ((25.0, 100_000.0), (150.0, 1641.9), (250.0, 226.15))
    curve = sensor_curve(Thermistor(NO_PIN, points))
    assert [curve(at_c) for at_c, _ in points] == pytest.approx([ohm / (ohm + 4700) for _, ohm in points])


def test_tachometer_counts_edges_at_the_fans_speed():
    _, host = connect("[fan]\ntachometer_pin: PC0\n")
    host.configure(f"config_counter oid={FREE_OID} pin=PC0 pull_up=0")
    host.send(
        "set_pwm_out pin=PH6 cycle_ticks=1024 value=51",
        f"query_counter oid={FREE_OID} clock={host.after(0.1)} poll_ticks=24000 sample_ticks={host.hz}",
    )
    host.listen(4)
    earlier, later = host.all_heard("counter_state")[-2:]
    edges_per_s = (
        (later["count"] - earlier["count"]) * host.hz / (later["count_clock"] - earlier["count_clock"])
    )
    assert 60 * edges_per_s / 4 == pytest.approx(1000)


def test_linux_process_forgets_its_setup_only_when_shut_down():
    _, host = connect(chip="linux")
    host.configure()
    host.send("config_reset")
    assert host.shutdown_reason() == "config_reset only available when shutdown"
    host.send("config_reset")
    assert host.ask("config", "get_config") == {"is_config": 0, "crc": 0, "is_shutdown": 0, "move_count": 0}
    host.configure()
    assert host.ask("config", "get_config")["is_config"] == 1


def test_button_is_reported_until_acknowledged():
    world, host = connect("[display]\nlcd_type: hd44780\nkill_pin: ^!PG0\n")
    host.configure(f"config_buttons oid={FREE_OID} button_count=1")
    host.send(
        f"buttons_add oid={FREE_OID} pos=0 pin=PG0 pull_up=1",
        f"buttons_query oid={FREE_OID} clock={host.after(0.1)} rest_ticks=32000 retransmit_count=50 invert=1",
    )
    host.listen(1)
    world.kill_buttons[0].press()
    host.listen(0.25)
    host.send(f"buttons_ack oid={FREE_OID} count=1")
    host.listen(1)
    assert [report["state"] for report in host.all_heard("buttons_state")] == [b"\0"] * 3


def test_bltouch_senses_only_with_its_pin_down():
    section = "[bltouch]\nsensor_pin: ^PD3\ncontrol_pin: PB5\nz_offset: 2\n"
    world, host = connect(section, start_below_switch_mm=(294, 294, 294), bed_height_mm=lambda x, y: -0.3)
    host.configure(
        f"config_digital_out oid={FREE_OID} pin=PB5 value=0 default_value=0 max_duration=0",
        f"set_digital_out_pwm_cycle oid={FREE_OID} cycle_ticks=320000",
    )
    readings = []
    for pulse_us in (1475, 900, 650, 1475, 1165):
        host.send(f"queue_digital_out oid={FREE_OID} clock={host.after(0.1)} on_ticks={16 * pulse_us}")
        host.listen(0.3)
        readings.append(world.probe.is_triggered())
    assert readings == [False, False, True, False, True]


def test_frames_past_the_receive_window_are_lost():
    world, host = connect()
    host.configure()
    sent_s = world.now_s()
    host.acks.clear()
    host.port.write(b"".join(host.frame(*[f"set_next_step_dir oid={STEPPER} dir=0"] * 19) for _ in range(4)))
    assert host.listen(1, lambda: len(host.acks) == 3)
    assert world.now_s() - sent_s > 3 * 62 / 25_000
    host.listen(1)
    assert len(host.acks) == 3 and world.violations() == ["the receive window of mcu was overrun"]


def test_unplugging_drops_the_port_but_only_a_power_cut_reboots():
    world, host = connect()
    board = world.boards["mcu"]
    board.line.unplug(2)
    for action in (host.port.read, board.line.open):
        with pytest.raises(PortError):
            action()
    world.run_for(2)
    board.line.open()
    assert board.boots == 1
    world.cut_power(1)
    world.run_for(1.1)
    assert board.boots == 2


def test_stalled_host_sleeps_through_its_input():
    world, host = connect()
    sent_s = world.now_s()
    world.stall_host(3)
    host.send("get_clock")
    assert world.now_s() == sent_s + 3


@needs_corpus
def test_every_owners_machine_can_be_built_and_identified():
    configs = [*CORPUS.glob("configs/*/printer.cfg"), *CORPUS.glob("configs/stock/*.cfg")]
    assert configs
    for config in configs:
        machine = load_machine(config)
        world = World(machine)
        for name, connector in world.connectors.items():
            assert (
                BareHost(connector.open(), world).dictionary.text == simulated_dictionary(machine, name).text
            )
