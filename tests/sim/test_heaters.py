"""Whatever an owner's gains and limits, the simulated heaters reach and hold their targets."""

from pathlib import Path

import pytest

from gcode_host.extras import EXTRAS
from gcode_host.link.loop import Loop
from gcode_host.printer.hardware.hardware import Hardware
from gcode_host.sim.world import World
from machines import load_machine
from machines.loader import read_machine
from tests.rig.support import RIG_CFG
from tests.support import CORPUS, needs_corpus


def assert_heaters_hold(machine):
    world = World(machine)
    hardware = Hardware(machine, world.connectors, Loop(world), EXTRAS)
    hardware.connect()
    try:
        heaters = {
            name: hardware.parts.heaters[name]
            for name in ("extruder", "heater_bed")
            if name in machine.heaters
        }
        for share in (0.55, 0.85):
            for heater in heaters.values():
                heater.set_target(share * heater.config.max_temp_c)
            for heater in heaters.values():
                hardware.wait_until(lambda heater=heater: heater.has_reached_target, 1500)
                assert heater.has_reached_target
            hardware.wait_until(bool, 60)
            for name, heater in heaters.items():
                assert world.heaters[name].temperature_c == pytest.approx(heater.target_c, abs=6)
                assert world.heaters[name].temperature_c == pytest.approx(heater.temperature_c, abs=3)
    finally:
        hardware.close()
    assert not world.violations()


@pytest.mark.parametrize(
    ("hotend", "bed", "limits"),
    [
        ((12, 0.2, 200), (330, 65, 420), "max_temp: 450"),
        ((40, 4, 90), (75, 1, 1300), "max_power: 0.5"),
        ((20, 1, 0), (45, 4.5, 150), "smooth_time: 2"),
    ],
)
def test_extreme_gains(hotend, bed, limits):
    gains = "pid_kp: {}\npid_ki: {}\npid_kd: {}\n"
    sections = f"[extruder]\n{gains.format(*hotend)}{limits}\n[heater_bed]\n{gains.format(*bed)}"
    assert_heaters_hold(read_machine(Path("x.cfg"), RIG_CFG.read_text() + sections))


@needs_corpus
@pytest.mark.parametrize(
    "config",
    sorted(CORPUS.glob("configs/*/printer*.cfg")),
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_owners_gains(config):
    machine = load_machine(config)
    if machine.unsupported:
        pytest.skip(f"print refuses {machine.unsupported[0].subject}")
    assert_heaters_hold(machine)
