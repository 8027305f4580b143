"""Hardware on a simulated printer."""

from pathlib import Path

from gcode_host.extras import EXTRAS
from gcode_host.link.loop import Loop
from gcode_host.motion.direct import DirectMove
from gcode_host.printer.hardware.hardware import Hardware
from gcode_host.sim.conditions import Conditions
from gcode_host.sim.world import World
from machines.loader import read_machine
from tests.rig.support import RIG_CFG


def machine_with(extra=""):
    """The rig's printer. Sections in `extra` add to or override its own."""
    return read_machine(Path("printer.cfg"), f"{RIG_CFG.read_text()}\n{extra}\n")


def hardware_in(world, machine):
    return Hardware(machine, world.connectors, Loop(world), EXTRAS)


def connected(extra="", machine=None, **conditions):
    machine = machine or machine_with(extra)
    world = World(machine, Conditions(**conditions))
    hardware = hardware_in(world, machine)
    hardware.connect()
    return hardware, world


def run(hardware, duration_s):
    """Raises the fault, if one comes."""
    hardware.wait_until(lambda: False, duration_s)


def heat(hardware, name="extruder", target_c=200):
    heater = hardware.parts.heaters[name]
    heater.set_target(target_c)
    assert hardware.wait_until(lambda: heater.has_reached_target, 900)
    return heater


def send_descent(hardware, distance_mm, speed_mm_s):
    """Queue a long vertical move, as the motion pipeline would. Returns its start."""
    start_s = hardware.begin_motion()
    move = DirectMove(distance_mm, speed_mm_s, 0)
    motors = [carriage.motor for carriage in hardware.parts.homing.carriages]
    steppers = [
        (motor.setup.oid, -round(distance_mm / motor.config.step_distance_mm), motor.setup.invert_direction)
        for motor in motors
    ]
    dictionary = hardware.dictionaries["mcu"]
    batch = move.payloads(dictionary, steppers, int(hardware.ticks_at("mcu")(start_s)), dictionary.clock_hz)
    hardware.send_steps({"mcu": batch}, start_s + move.duration_s)
    return start_s
