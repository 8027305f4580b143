import math
import random

import pytest

from machines import ConfigError, fingerprint, load_machine, profile_names
from machines.pins import NO_PIN, Pin, SpiBus
from machines.sections.control import Pid
from machines.sections.input_shaper import AxisShaper
from machines.sections.sensor_types import Thermistor
from machines.sections.tmc import Uart
from tests.machines.support import MANY_SECTIONS, MORE_SECTIONS, REFERENCE, machine_with
from tests.support import CORPUS, needs_corpus


def test_defaults_follow_the_configuration_reference():
    machine = machine_with()
    motion, extruder = machine.motion, machine.extruder
    assert [(t.angle_deg, t.arm_length_mm, t.position_endstop_mm) for t in machine.towers] == [
        (210, 280, 370), (330, 280, 370), (90, 280, 370),
    ]  # fmt: skip
    assert machine.towers[2].stepper.step_distance_mm == 0.01
    assert (motion.max_z_velocity_mm_s, motion.max_z_accel_mm_s2, motion.minimum_cruise_ratio) == (
        500,
        3000,
        0.5,
    )
    assert (motion.max_carriage_velocity_mm_s, motion.max_carriage_accel_mm_s2) == (500, 9000)
    assert extruder.max_extrude_cross_section_mm2 == pytest.approx(0.64)
    assert extruder.max_extrude_only_velocity_mm_s == pytest.approx(500 * 0.64 / (math.pi * 0.875**2))
    assert machine.arc_resolution_mm is None
    assert machine.ignored == machine.unsupported == ()


def test_many_sections_resolve():
    machine = machine_with(MANY_SECTIONS)
    a, b, _ = machine.towers
    assert machine.unsupported == ()
    assert [board.name for board in machine.boards] == ["mcu", "head"]
    assert machine.fans["fan"].pin == Pin("mcu", "PH6", inverted=True)
    assert machine.fans["heater_fan hotend"].shutdown_speed == 1
    assert machine.heaters["chamber"].sensor == Thermistor(Pin("mcu", "PK6"), ((25, 10_000),), 3400)
    assert machine.heaters["chamber"].control == Pid(1, 2, 3, 1)
    assert a.stepper.driver.bus == Uart(Pin("mcu", "PC1"), Pin("mcu", "PC1"), 2)
    assert (a.stepper.driver.fields, b.stepper.driver.fields) == ({"toff": 4}, {"sgt": -64})
    assert b.stepper.driver.bus == SpiBus(Pin("mcu", "PC2"), 4_000_000)
    assert (a.endstop_phase.trigger_phase, a.endstop_phase.phases) == (52, 64)
    assert machine.output_pins["beeper"].value == 0.25
    assert (machine.input_shaper.x, machine.input_shaper.y) == (AxisShaper("ei", 40), AxisShaper("zv", 0))
    assert machine.bed_mesh.profiles["cold"].heights_mm[1] == (0.4, 0.5, 0.6)
    assert machine.probe.pin == Pin("mcu", "PC4", inverted=True, pull=1)
    assert machine.macros["HELLO"].variables == {"list": [1, "two"]}
    assert machine.settings["printer"]["square_corner_velocity"] == 5
    assert machine.config["gcode_macro Hello"]["gcode"] == "\n\nM117 hello"


def test_a_beeper_is_a_pwm_pin():
    assert machine_with("[pwm_cycle_time beeper]\npin: PC1").output_pins["beeper"].pwm


def test_gears_and_retired_options():
    machine = machine_with(
        "[extruder]\ngear_ratio: 50:10, 3:2\nsensor_type: NTC 100K beta 3950\n"
        "[printer]\nmax_accel_to_decel: 750"
    )
    assert machine.extruder.stepper.step_distance_mm == pytest.approx(33.5 / 3200 / 7.5)
    assert machine.motion.minimum_cruise_ratio == 0.75
    old = machine_with(
        base=REFERENCE.replace("microsteps: 16\nrotation_distance: 32", "step_distance: .0125")
    )
    assert old.towers[0].stepper.step_distance_mm == pytest.approx(0.0125)


@pytest.mark.parametrize(
    ("sensor_type", "volts_at_200_c"),
    [("AD595", 2.015), ("AD597", 1.997), ("AD8494", 1.044), ("AD8495", 0.999)],
)
def test_amplifier_curves_match_their_data_sheets(sensor_type, volts_at_200_c):
    sensor = machine_with(f"[extruder]\nsensor_type: {sensor_type}").extruder.heater.sensor
    assert dict(sensor.points)[200] == pytest.approx(volts_at_200_c, abs=0.001)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (
            "[printer]\nmax_z_velocty: 5",
            r"printer.cfg:\d+: \[printer\] max_z_velocty: .*Did you mean max_z_velocity",
        ),
        ("[heater_bad]", r"Did you mean \[heater_bed\]"),
        ("[fan]\npinn: PH6", "Did you mean pin"),
        ("[fan]", r"\[fan\] pin: this option is required"),
        ("[printer]\nmax_accel: nan", "max_accel: 'nan' is not a usable number"),
        ("[printer]\ndelta_radius: 130,5", "decimal point"),
        ("[printer]\nkinematics: corexy", "only linear deltas"),
        ("[stepper_b]\narm_length: 100", r"\[stepper_b\] arm_length: must be longer than delta_radius"),
        ("[stepper_b]\nangle: 570", "only 0° from tower a"),
        ("[fan]\npin: PB4", r"already used by \[extruder\] heater_pin"),
        ("[board_pins]\naliases: D10=PB4\n[fan]\npin: D10", "PB4 is already used"),
        ("[board_pins]\naliases: D1=<GND>\n[fan]\npin: D1", "reserved for <GND>"),
        ("[stepper_b]\nenable_pin: PD7", "needs the same !"),
        ("[fan]\npin: ^PH6", "is not a pin"),
        ("[fan]\npin: head:PH6", r"there is no \[mcu head\]"),
        ("[heater_fan x]\npin: PH6\nheater: extrudr", "Did you mean extruder"),
        ("[tmc2209 stepper_a]\nuart_pin: PC1\nrun_current: 8", "run_current: must be at most 2"),
        ("[fan]\npin: multi_pin:two", r"there is no \[multi_pin two\]"),
        ("[neopixel n]\npin: PC1\ncolor_order: GRR", "not an order"),
        ("[stepper_a]\nendstop_pin: tmc2209_stepper_a:virtual_endstop", "driver is not"),
        ("[extruder]\ncontrol: mpc\nheater_power: 40\ncooling_fan: fan", "not a section of this file"),
        ("[gcode_macro A]\nvariable_x: bare words\ngcode:", "variable_x"),
    ],
)
def test_errors_name_the_place_and_the_cause(extra, message):
    with pytest.raises(ConfigError, match=message):
        machine_with(extra)


@pytest.mark.parametrize(
    ("extra", "name"),
    [
        ("[z_thermal_adjust]\ntemp_coeff: 1", "z_thermal_adjust"),
        ("[extruder1]", "extruder1"),
        ("[tmc2660 stepper_a]", "tmc2660"),
        ("[extruder]\ncontrol: dual_loop_pid", "dual_loop_pid"),
        ("[extruder]\nsensor_type: MAX31856", "MAX31856"),
        ("[extruder]\nsensor_type: temperature_host", "its board can guard"),
        ("[printer]\nx_size_offset: 0.2", "x_size_offset"),
        ("[printer]\nsomething_new: 1", "something_new"),
        ("[stepper_a]\nendstop_pin: probe:z_virtual_endstop", "z_virtual_endstop"),
        ("[mcu]\ncanbus_uuid: 11aa22bb33cc", "CAN"),
        ("[beacon]\nserial: /dev/ttyACM1", "eddy current probes"),
        ("[verify_heater extrudr]\nmax_error: 20", "extrudr"),
    ],
)
def test_what_is_lacking_loads_but_refuses_to_print(extra, name):
    machine = machine_with(extra)
    with pytest.raises(ConfigError, match=name):
        machine.require_printable()


def test_decoration_is_ignored_but_the_kill_pin_is_kept():
    machine = machine_with(
        "[mcu pi]\nserial: /tmp/x\n[lis3dh]\ncs_pin: pi:None\n[pca9632 n]\ni2c_address: 98\n"
        "[display]\nkill_pin: ^!PG0\n[printer]\nx_size_offset: 0"
    )
    machine.require_printable()
    assert {remark.section for remark in machine.ignored} == {
        "mcu pi",
        "lis3dh",
        "pca9632 n",
        "display",
        "printer",
    }
    assert [board.name for board in machine.boards] == ["mcu"]
    assert machine.kill_pins == (Pin("mcu", "PG0", inverted=True, pull=1),)
    assert "SET_LED" in machine.ignored_commands


def test_geometry_alone_loads_and_refuses_to_print():
    machine = machine_with(
        base="[printer]\nkinematics: delta\ndelta_radius: 100\nmax_velocity: 100\nmax_accel: 1000\n"
        "[stepper_a]\narm_length: 200\nposition_endstop: 250\n[stepper_b]\n[stepper_c]\n[extruder]"
    )
    assert machine.towers[1].stepper.step_pin == NO_PIN
    with pytest.raises(ConfigError, match="only the geometry"):
        machine.require_printable()


def test_the_fingerprint_follows_geometry_and_not_comments_or_ports():
    plain = fingerprint(machine_with())
    assert fingerprint(machine_with("# note\n[mcu]\nserial: /dev/ttyUSB1")) == plain
    assert fingerprint(machine_with("[stepper_b]\nposition_endstop: 370.01")) != plain
    assert fingerprint(machine_with("[extruder]\nrotation_distance: 33")) != plain


@pytest.mark.parametrize("name", profile_names())
def test_profiles_can_be_printed_on(name):
    machine = load_machine(name)
    assert (machine.name, machine.bundled, machine.unsupported) == (name, True, ())


def test_an_unknown_name_suggests_a_profile():
    with pytest.raises(ConfigError, match="Did you mean anycubic-kossel-plus"):
        load_machine("anycubic-kossel")


@pytest.mark.parametrize("sections", [MANY_SECTIONS, MORE_SECTIONS], ids=["usual", "more"])
def test_mutated_files_load_or_give_a_config_error(sections):
    assert machine_with(sections).unsupported == ()
    chance = random.Random(1)
    lines = (REFERENCE + sections).splitlines()
    values = [
        "",
        "0",
        "-1",
        "1e400",
        "1e-320",
        "nan",
        "9" * 5000,
        "a:b:c",
        "1,",
        "0/0",
        "0:0",
        "[",
        "{1}",
        "!",
        "é",
    ]
    loaded = 0
    for _ in range(1500):
        mutated = list(lines)
        for at in chance.sample(range(len(lines)), 2):
            name = lines[at].partition(":")[0]
            mutated[at] = chance.choice(
                [
                    "",
                    f"{name}: {chance.choice(values)}",
                    chance.choice(lines),
                    " " + lines[at],
                    lines[at][:-2],
                ]
            )
        try:
            machine = machine_with(base="\n".join(mutated))
        except ConfigError as error:
            assert "printer.cfg" in str(error)
        else:
            loaded += 1
            assert all(0 < stepper.step_distance_mm < math.inf for stepper in machine.steppers)
    assert loaded > 20


@needs_corpus
def test_owners_configurations_load_and_none_is_refused():
    paths = [*CORPUS.glob("configs/*/printer.cfg"), *CORPUS.glob("configs/stock/*.cfg")]
    refused = {path.parent.name for path in paths if load_machine(path).unsupported}
    assert len(paths) == 16
    assert refused == set()


@pytest.mark.parametrize(
    ("section", "is_refused"),
    [
        ("[sdcard_loop]", False),
        ("[bed_tilt]\nx_adjust: 0\npoints: 0,0", False),
        ("[bed_tilt]\nx_adjust: 0\ny_adjust: -0.001", True),
    ],
)
def test_a_section_that_we_lack_is_ignored_only_while_it_does_nothing(section, is_refused):
    machine = machine_with(section)
    assert (len(machine.unsupported), len(machine.ignored)) == (is_refused, not is_refused)
