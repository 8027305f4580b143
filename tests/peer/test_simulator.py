"""Klipper's own host can drive the simulated printer, so the simulator and our host share no mistake."""

import shlex
import socket
import subprocess
import time

import msgspec
import pytest

from gcode_host.printer.opening import open_printer
from gcode_host.sim.conditions import Conditions
from gcode_host.sim.devices.drivers import GSTAT, IFCNT
from gcode_host.sim.realtime import serve_terminals
from gcode_host.sim.world import World
from machines import load_machine
from tests.peer.support import PEER, needs_peer
from tests.rig.support import RIG_CFG

HARDWARE = """
[tmc2209 stepper_a]
uart_pin: PC0
uart_address: 2
run_current: 0.8
[tmc2208 stepper_b]
uart_pin: PC1
tx_pin: PC2
run_current: 1.1
[tmc5160 stepper_c]
cs_pin: PC3
run_current: 1.5
[bltouch]
sensor_pin: ^PD3
control_pin: PB5
z_offset: 2
[output_pin lamp]
pin: !PC4
pwm: true
hardware_pwm: true
value: 0.25
[temperature_sensor chip]
sensor_type: temperature_mcu
"""
SCRIPT = """
M104 S180
G28
G1 Z4 F9000
G1 X20 Y-10
PROBE
TEMPERATURE_WAIT SENSOR=extruder MINIMUM=172
G1 Z9 E2
M400
"""
MORE_DEVICES = """
[stepper_a]
endstop_pin: tmc2130_stepper_a:virtual_endstop
homing_retract_dist: 0
[tmc2130 stepper_a]
cs_pin: PC0
diag1_pin: ^!PD0
run_current: 1.3
stealthchop_threshold: 120
[stepper_b]
endstop_pin: tmc2240_stepper_b:virtual_endstop
[tmc2240 stepper_b]
cs_pin: PC1
diag0_pin: ^!PD1
run_current: 1.1
hold_current: 0.4
driver_SGT: -3
[stepper_c]
endstop_pin: tmc2209_stepper_c:virtual_endstop
[tmc2209 stepper_c]
uart_pin: PC2
diag_pin: ^PD3
run_current: 0.9
driver_SGTHRS: 70
[temperature_sensor rtd]
sensor_type: MAX31865
sensor_pin: PC3
rtd_num_of_wires: 3
[temperature_sensor couple]
sensor_type: MAX6675
sensor_pin: PC4
[temperature_sensor other]
sensor_type: MAX31855
sensor_pin: PC5
[neopixel strip]
pin: PC6
chain_count: 2
color_order: GRB, GRBW
[dotstar dots]
data_pin: PG0
clock_pin: PG1
chain_count: 2
[servo arm]
pin: PG2
[smart_effector]
pin: ^PG3
control_pin: PG4
z_offset: 0
"""
MORE_SCRIPT = """
G28
SET_TMC_CURRENT STEPPER=stepper_b CURRENT=0.7
SET_LED LED=strip RED=1 GREEN=0.5 BLUE=0.1 WHITE=0.2 INDEX=2
SET_LED LED=dots RED=0.3 BLUE=1 INDEX=2
SET_SERVO SERVO=arm ANGLE=30
SET_SMART_EFFECTOR SENSITIVITY=91
G1 Z250 F6000
G4 P1500
M400
"""


def call(stream, method, **params):
    stream.write(msgspec.json.encode({"id": 1, "method": method, "params": params}) + b"\x03")
    stream.flush()
    reply = msgspec.json.decode(b"".join(iter(lambda: stream.read(1) or b"\x03", b"\x03")))
    assert "result" in reply, reply
    return reply["result"]


def wait_until(condition):
    deadline_s = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.1)


def drive(world, config, script, objects):
    """Klipper runs the script on the world. Gives the status of those objects afterwards."""
    folder = config.parent
    with serve_terminals(world) as paths:
        config.write_text(f"{config.read_text()}[mcu]\nserial: {paths['mcu']}\nrestart_method: command\n")
        command = [
            *shlex.split(PEER),
            config,
            "-a",
            folder / "api",
            "-I",
            folder / "tty",
            "-l",
            folder / "log",
        ]
        with subprocess.Popen(command) as klippy, socket.socket(socket.AF_UNIX) as client:
            try:
                wait_until(lambda: client.connect_ex(str(folder / "api")) == 0)
                stream = client.makefile("rwb")
                wait_until(lambda: call(stream, "info")["state"] != "startup")
                call(stream, "gcode/script", script=script)
                return call(stream, "objects/query", objects=dict.fromkeys(objects))["status"]
            finally:
                klippy.kill()


@needs_peer
@pytest.mark.parametrize("chip", ["stm32f103xe", "stm32f446xx"])
def test_klipper_homes_probes_and_heats(chip, tmp_path):
    config = tmp_path / "printer.cfg"
    config.write_text(RIG_CFG.read_text() + HARDWARE)
    conditions = Conditions(
        chip=chip, start_temperatures_c={"extruder": 160}, bed_height_mm=lambda x, y: x / 100
    )
    world = World(load_machine(config), conditions)
    status = drive(world, config, SCRIPT, ("probe", "extruder", "temperature_sensor chip"))
    assert world.nozzle_mm == pytest.approx((20, -10, 9), abs=0.02)
    assert world.filament_mm == pytest.approx(2)
    assert status["probe"]["last_z_result"] == pytest.approx(2.2, abs=0.02)
    assert status["extruder"]["temperature"] == pytest.approx(world.heaters["extruder"].temperature_c, abs=5)
    assert status["temperature_sensor chip"]["temperature"] == pytest.approx(35, abs=0.5)
    assert [one.run_current_a for one in world.drivers.values()] == pytest.approx([0.8, 1.1, 1.5], abs=0.04)
    assert world.outputs["lamp"].level == pytest.approx(0.25, abs=0.01)
    assert not world.violations() and not world.lost_steps


@needs_peer
def test_both_hosts_leave_the_other_devices_alike(tmp_path):
    config = tmp_path / "printer.cfg"
    config.write_text(RIG_CFG.read_text() + MORE_DEVICES)
    machine = load_machine(config)
    theirs, ours = (World(machine, Conditions(chip="stm32f446xx")) for _ in range(2))
    for world in (theirs, ours):
        for thermometer in world.thermometers.values():
            thermometer.temperature_c = 187.25
    status = drive(theirs, config, MORE_SCRIPT, machine.temperature_sensors)
    with open_printer(machine, simulate=ours, speed=None) as printer:
        printer.execute(MORE_SCRIPT)
        for section, fields in status.items():
            assert fields["temperature"] == pytest.approx(187.25, abs=0.05)
            assert printer.interpreter.status.get(section)["temperature"] == fields["temperature"]
        assert ours.servos["arm"].pulse_s == pytest.approx(theirs.servos["arm"].pulse_s, abs=1e-6)
    assert ours.nozzle_mm == pytest.approx(theirs.nozzle_mm, abs=0.05)
    assert ours.effector_memory.sensitivity == theirs.effector_memory.sensitivity == 91
    for name, led in theirs.leds.items():
        assert any(led.levels[1]) and ours.leds[name].levels == led.levels
    for name, driver in theirs.drivers.items():
        settings = {
            address: value for address, value in driver.registers.items() if address not in (GSTAT, IFCNT)
        }
        assert settings.items() <= ours.drivers[name].registers.items(), name
