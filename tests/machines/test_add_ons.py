"""Sections and options of add-ons and forks."""

import pytest

from machines import ConfigError
from machines.sections.control import Pid
from machines.sections.input_shaper import AxisShaper
from tests.machines.support import SAVED_HEADER, machine_with

BLTOUCH = "[bltouch]\nsensor_pin: ^PC1\ncontrol_pin: PC2\nz_offset: 2\n"


@pytest.mark.parametrize(
    "extra",
    [
        "[autotune_tmc stepper_a]\nmotor: some-motor\nvoltage: 24",
        "[auto_speed]\nmargin: 20",
        "[danger_options]\nadc_ignore_limits: True\ntemp_ignore_limits: True",
        "[extruder]\nignore_limits: True",
        "[extruder]\nself_adaption_pressure_advance: on",
        "[power_loss_recover]",
        "[printer_workmode]\nsilent_stealthchop: 0",
    ],
)
def test_what_a_print_can_do_without_is_listed_and_changes_nothing(extra):
    plain, machine = machine_with(), machine_with(extra)
    assert (len(machine.ignored), machine.unsupported) == (1, ())
    assert (machine.towers, machine.extruder, machine.motion) == (plain.towers, plain.extruder, plain.motion)


def test_flsuns_options_that_are_honoured():
    machine = machine_with(
        "[printer]\nminimum_z_position: -5\nnormal_minimum_z_position: -2\n"
        "[filament_switch_sensor f]\nswitch_pin: PC1\nhelper: RunoutDebounceHelper\n"
        "[input_shaper]\nshaper_type: zero_zv\nshaper_freq_x: 40"
    )
    assert machine.unsupported == ()
    assert machine.motion.minimum_z_mm == -2
    assert machine.filament_sensors["f"].debounce_s == 1
    assert machine.input_shaper.x == AxisShaper("zv", 40)
    assert [remark.option for remark in machine.ignored] == ["shaper_type"]


def test_a_probe_left_over_in_the_saved_block_is_ignored():
    leftover = SAVED_HEADER + "#*# [probe]\n#*# z_offset = -0.3\n"
    machine = machine_with(BLTOUCH + leftover)
    assert (machine.probe.section, machine.probe.z_offset_mm, machine.unsupported) == ("bltouch", 2, ())
    assert machine_with(leftover).probe is None
    with pytest.raises(ConfigError, match="one probe"):
        machine_with(BLTOUCH + "[probe]\npin: PC3\n" + leftover)


def test_kalicos_velocity_pid_keeps_its_gains():
    machine = machine_with("[extruder]\ncontrol: pid_v\npid_kp: 20\npid_ki: 1\npid_kd: 90")
    assert (machine.extruder.heater.control, machine.unsupported) == (Pid(20, 1, 90, 1), ())
    assert [remark.option for remark in machine.ignored] == ["control"]
