import random

import pytest
from click.testing import CliRunner

from gcode_host.cli import cli
from machines import ConfigError, load_machine, profile_names
from machines.importing import Importer, import_machine
from machines.onto_profile import import_onto
from tests.machines.support import machine_with

MARLIN = """\
Recv: echo:Steps per unit:
Recv: echo:  M92 X100.00 Y100.00 Z100.00 E400.00
Recv: echo:  M203 X250.00 Y250.00 Z250.00 E60.00
Recv: echo:  M201 X4000 Y4000 Z4000 E3000
Recv: echo:  M204 P1500.00 R3000.00 T3000.00
Recv: echo:  M666 X-0.50 Y0.00 Z-1.25
Recv: echo:Delta settings: L<diagonal_rod> R<radius> H<height>
Recv: echo:  M665 L250.00 R120.00 H300.00 S80.00 X0.30 Y-0.20 Z0.00 A0.10 B0.20 C0.00
"""
REPRAP = """\
M665 R100 L200 B85 H250 ; before calibration
M203 X12000 Y12000 Z6000
M143 H1 S280
M665 L250.1:250.2:250.0 R120 H300 B110 X0.3 Y-0.2 Z0
M666 X0.5 Y0 Z1.25 A0.00 B0.00
"""


def imported(report, **options):
    return machine_with(base=import_machine(report, **options).text)


def geometry(machine):
    return [(t.angle_deg, t.arm_length_mm, t.position_endstop_mm) for t in machine.towers]


@pytest.mark.parametrize(
    "report", [MARLIN, REPRAP, MARLIN.lower(), REPRAP.replace(" ", "").replace("\n", "\r")]
)
def test_one_printer_described_by_either_firmware(report):
    assert geometry(imported(report)) == [(210.3, 250.1, 300.5), (329.8, 250.2, 300), (90, 250, 301.25)]


def test_each_firmwares_units():
    marlin, reprap = imported(MARLIN), imported(REPRAP)
    assert (marlin.motion.max_velocity_mm_s, marlin.motion.max_accel_mm_s2) == (250, 1500)
    assert marlin.extruder.stepper.step_distance_mm == 1 / 400
    assert (reprap.motion.max_velocity_mm_s, reprap.motion.max_z_velocity_mm_s) == (200, 100)
    assert (reprap.motion.print_radius_mm, reprap.extruder.heater.max_temp_c) == (110, 280)


def test_marlin_1s_b_is_a_probing_radius_and_no_rod_trim():
    assert imported("M665 L250 R120 H300 S80 B90 X0 Y0 Z0").towers[1].arm_length_mm == 250


def test_marlin_2_homes_to_the_height_less_the_probe_offset():
    assert imported(MARLIN + "echo: M851 X0 Y0 Z-16.2").towers[1].position_endstop_mm == 316.2


def test_reprapfirmwares_answers_in_words():
    machine = imported(
        "Diagonals 250.000:251.000:252.000, delta radius 120.000, homed height 300.000, bed radius 110.0, "
        "X 0.300°, Y -0.200°, Z 0.000°\nEndstop adjustments X-0.50 Y0.25 Z0.25, tilt X0.00% Y0.00%"
    )
    assert geometry(machine) == [(210.3, 250, 299.5), (329.8, 251, 300.25), (90, 252, 300.25)]


@pytest.mark.parametrize(
    ("report", "message"),
    [
        ("M92 X80", "no M665"),
        ("echo: M665 L250 R120 S80", "--height"),
        ("M665 L250 R120 H300\nM666 X-1 Y0 Z0", "--firmware"),
        ("M665 L250,5 R120 H300", "decimal point"),
        ("M665 L100 R120 H300", "longer than delta_radius"),
        ("echo:  G20\n" + MARLIN, "inches"),
    ],
)
def test_what_cannot_be_known_is_refused(report, message):
    with pytest.raises(ConfigError, match=message):
        import_machine(report)


def test_mutated_reports_import_or_give_a_config_error():
    chance = random.Random(2)
    outcomes = set()
    for _ in range(400):
        text = list(chance.choice([MARLIN, REPRAP]))
        for at in chance.sample(range(len(text)), 4):
            text[at] = chance.choice(["", "0", "-", ":", ".", "\n", "E", "9" * 400])
        try:
            outcomes.add(len(imported("".join(text)).towers))
        except ConfigError:
            outcomes.add("refused")
    assert outcomes == {3, "refused"}


def test_the_command_writes_a_new_file_and_never_overwrites(tmp_path):
    output = tmp_path / "delta.cfg"
    arguments = ["import", "-o", str(output), "--print-radius", "105"]
    assert CliRunner().invoke(cli, arguments, input=MARLIN).exit_code == 0
    assert CliRunner().invoke(cli, arguments, input=REPRAP).exit_code == 2
    assert load_machine(output).motion.max_velocity_mm_s == 250
    report = CliRunner().invoke(cli, ["machines", str(output)]).output
    assert "print radius 105 mm" in report
    assert "print refuses" in report


TUNED = (
    MARLIN
    + """\
echo:  M301 P22.20 I1.08 D114.00
echo:  M900 K0.22
echo:  M851 X1.00 Y-2.00 Z-16.20 ; (mm)
echo:  M205 B20000 S0 T0 J0.013
echo:  M206 X0 Y0 Z1
"""
)


def onto(profile, report=TUNED, **options):
    return import_onto(Importer(report), profile, **options)


@pytest.mark.parametrize("name", profile_names())
def test_marlins_settings_go_onto_a_profiles_pins(name):
    result, profile = onto(name), load_machine(name)
    machine = machine_with(base=result.text)
    assert machine.unsupported == ()
    assert geometry(machine) == geometry(imported(TUNED))
    assert [1 / each.step_distance_mm for each in machine.steppers] == pytest.approx([100, 100, 100, 400])
    assert [each.dir_pin for each in machine.steppers] == [each.dir_pin for each in profile.steppers]
    gains = machine.extruder.heater.control
    assert (gains.kp, gains.ki, gains.kd, machine.extruder.pressure_advance_s) == (22.2, 1.08, 114, 0.22)
    assert machine.heaters["heater_bed"] == profile.heaters["heater_bed"]
    dropped = next(note for note in result.notes if note.startswith("Dropped"))
    assert "M205 (jerk), M206 (home offsets)" in dropped and "M301" not in dropped
    if name == "seemecnc-rostock-max-v2":
        assert machine.probe is None and "M851" in dropped
    else:
        assert (machine.probe.x_offset_mm, machine.probe.y_offset_mm, machine.probe.z_offset_mm) == (
            1,
            -2,
            16.2,
        )


def test_the_microsteps_of_a_programmed_driver_are_never_guessed():
    doubled = TUNED.replace("X100.00 Y100.00 Z100.00", "X160 Y160 Z160")
    with pytest.raises(ConfigError, match="--microsteps"):
        onto("flsun-super-racer", doubled)
    stepper = machine_with(base=onto("flsun-super-racer", doubled, microsteps=32).text).steppers[0]
    assert (stepper.microsteps, stepper.rotation_distance_mm) == (32, 40)


def test_the_first_linear_advance_has_another_unit_and_is_dropped():
    result = onto("flsun-q5", TUNED.replace("K0.22", "K75").replace("\n", "\r"))
    assert machine_with(base=result.text).extruder.pressure_advance_s == 0
    assert "M900 (linear advance)" in result.text


def test_a_file_imported_onto_a_profile_prints(tmp_path):
    config, job = tmp_path / "printer.cfg", tmp_path / "job.gcode"
    job.write_text("M109 S200\nG28\nG1 Z1 F3000\nG2 X10 I5 E1\n")
    written = CliRunner().invoke(cli, ["import", "--onto", "flsun-super-racer", "-o", config], input=TUNED)
    assert written.exit_code == 0 and "Dropped: M203" in written.output
    printed = CliRunner().invoke(cli, ["print", str(job), "--machine", str(config), "--simulate"])
    assert printed.exit_code == 0, printed.output
