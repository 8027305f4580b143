"""Homing by a driver's stall output. The simulated driver reports a stall only when it is set up to."""

import pytest

from gcode_host.gcode.source import JobSource
from gcode_host.printer.printing import print_job
from tests.gcode.support import macro
from tests.printer.support import bench, rings
from tests.printer.test_resuming import Owner, interrupted

TOWERS = {"stepper_a": ("PC0", "PC3"), "stepper_b": ("PC1", "PC4"), "stepper_c": ("PC2", "PC5")}
CHIPS = {
    "tmc2209": "uart_pin: {}\ndiag_pin: ^{}\ndriver_SGTHRS: 80",
    "tmc2130": "cs_pin: {}\ndiag1_pin: ^!{}\nstealthchop_threshold: 999",
    "tmc5160": "cs_pin: {}\ndiag0_pin: ^!{}\nhigh_velocity_threshold: 20",
    "tmc2240": "cs_pin: {}\ndiag0_pin: ^!{}\nstealthchop_threshold: 999",
    "tmc2240 with StallGuard4": "uart_pin: {}\ndiag1_pin: ^!{}\ndriver_SG4_THRS: 60",
}
OVERRIDE = "[homing_override]\ngcode: _HOME\n" + macro(
    "_HOME",
    *(f"SET_TMC_CURRENT STEPPER={name} CURRENT=0.6" for name in TOWERS),
    "G28",
    *(f"SET_TMC_CURRENT STEPPER={name} CURRENT=1.2" for name in TOWERS),
    "G1 Z200 F6000",
)


def sensorless(kind, more=""):
    chip = kind.split()[0]
    return "".join(
        f"[{name}]\nendstop_pin: {chip}_{name}:virtual_endstop\nhoming_retract_dist: 0\n"
        f"[{chip} {name}]\nrun_current: 1.2\n{more}\n{CHIPS[kind].format(*pins)}\n"
        for name, pins in TOWERS.items()
    )


def stall_currents_a(world):
    return [current_a for switch in world.switches.values() for current_a in switch.currents_a]


@pytest.mark.parametrize("kind", CHIPS)
def test_each_chip_homes_at_the_owners_current_and_gets_its_settings_back(kind):
    with bench(sensorless(kind) + OVERRIDE) as it:
        it.printer.execute("SET_STEPPER_ENABLE STEPPER=stepper_a ENABLE=1")
        chip = it.world.drivers["stepper_a"]
        before = {address: chip.registers.get(address) for address in (0x00, 0x10, 0x13, 0x14, 0x15, 0x6C)}
        it.printer.execute("G28\nG28\nM400")
        assert it.world.nozzle_mm == pytest.approx((0, 0, 200), abs=0.03)
        assert stall_currents_a(it.world) == pytest.approx([0.6] * 6, rel=0.05)
        assert before.items() <= chip.registers.items() | {(0x15, None)}
        assert chip.run_current_a == pytest.approx(1.2, rel=0.04)
        assert it.world.violations() == []


def test_kalicos_home_current_and_homing_twice_with_no_move_between():
    with bench(sensorless("tmc2209", "home_current: 0.5")) as it:
        it.printer.execute("G28\nG28\nG1 Z100 F6000\nM400")
        assert it.world.nozzle_mm == pytest.approx((0, 0, 100), abs=0.03)
        assert max(stall_currents_a(it.world)) == pytest.approx(0.5, rel=0.06)
        assert it.world.drivers["stepper_b"].run_current_a == pytest.approx(1.2, rel=0.04)


def test_recovery_from_a_stall_homes_at_the_reduced_current():
    with bench(sensorless("tmc2240") + OVERRIDE) as it:
        job = it.start()
        it.until(lambda: job.layer == 2)
        it.world.stall_host(5)
        it.assert_finishes(within_s=0.1)
        assert stall_currents_a(it.world) == pytest.approx([0.6] * 6, rel=0.05)
        assert it.world.drivers["stepper_a"].run_current_a == pytest.approx(1.2, rel=0.04)


def test_a_resume_after_a_power_cut_homes_at_the_reduced_current():
    world = interrupted(rings(), sensorless("tmc2130") + OVERRIDE)
    result = print_job(
        JobSource.from_text(rings()), world.machine, simulate=world, resume=True, attendant=Owner()
    )
    assert result.ok, result.message
    assert stall_currents_a(world) == pytest.approx([0.6] * 6, rel=0.05)
    assert world.violations() == []


@pytest.mark.parametrize("kind", ["tmc2130", "tmc2240"])
def test_a_driver_that_loses_its_supply_stops_the_printer(kind):
    with bench(sensorless(kind)) as it:
        it.printer.execute("G28")
        it.world.drivers["stepper_b"].lose_power()
        it.run_for(5)
        assert "stepper_b" in str(it.printer.fault) and "reset" in str(it.printer.fault)


def test_dump_tmc_decodes_one_register_or_all():
    with bench(sensorless("tmc2240")) as it:
        it.printer.execute("G28\nDUMP_TMC STEPPER=stepper_a REGISTER=chopconf")
        assert it.said[-1].startswith("// CHOPCONF:") and "toff=3 hstrt=5 hend=2" in it.said[-1]
        it.printer.execute("SET_TMC_FIELD STEPPER=stepper_a FIELD=SGT VALUE=-5\nDUMP_TMC STEPPER=stepper_a")
        assert (
            it.has_said("sgt=-5")
            and it.has_said("version=64")
            and it.has_said("start_sin90=247 (as written)")
        )
        assert it.printer.interpreter.status.get("tmc2240 stepper_a")["temperature"] == 40
