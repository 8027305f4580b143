"""Lines that Klipper lets pass, modes left wrong, and what only the rest of the job can tell."""

import pytest
from click.testing import CliRunner

from gcode_host import api
from gcode_host.cli import cli
from gcode_host.gcode.source import JobSource
from tests.dryrun.jobs import END, START, check, machine, square, summary, tower_of, up_to
from tests.support import REFERENCE_CFG

PART = tower_of(square(0, 0, 10))
RETRACTION = "[firmware_retraction]\nretract_length: 1\n"
DEEP = "[printer]\nminimum_z_position: -5\n"


def kinds(findings):
    return [finding.kind for finding in findings]


def said(finding):
    return f"{finding.message} {finding.hint}"


@pytest.mark.parametrize(
    ("line", "plain"),
    [
        ("G1 Q7 X3 D2 Y4\nG1 Q1 X5 D0 Y6", "G1 X5 Y6"),
        ("N1 G1 D5 X2*50", "G1 X2"),
        ("G1 X3 H0\nG1 X4 H0", "G1 X4"),
        ("G91 Z\nG1 Z1", "G1 Z6"),
        ("M109 S200 B250 F1\nG1 E1", "G1 E1"),
        ("M109 S200 is_AB ; a vendor's word\nG1 E1", "G1 E1"),
        ("SET_GCODE_OFFSET Z=1 MOVE=1 REASON=test", "G1 Z6"),
        ("SET_RETRACTION RETRACT_LENGTH=2 LIFT_Z=0.2\nG10", "G1 E-2"),
    ],
)
def test_a_parameter_that_a_command_does_not_take_is_skipped(line, plain):
    report, expected = check(START + line, RETRACTION), check(START + plain)
    assert (report.faults, kinds(report.warnings).count("ignored-parameter")) == ((), 1)
    assert (report.final_position, report.filament_mm) == (expected.final_position, expected.filament_mm)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("SET_GCODE_OFFSET Z_ADJ=0.1", "did you mean Z_ADJUST"),
        ("SET_VELOCITY_LIMIT ACCELERATION=500", "did you mean ACCEL"),
        ("SET_PRESSURE_ADVANCE ADVENCE=0.1", "did you mean ADVANCE"),
        ("G10 S215", "RepRapFirmware"),
        ("G10 P0 R150 S0", "RepRapFirmware"),
        ("G1 Z3 H0\nG1 Z4 H1", "RepRapFirmware"),
        ("G1 X5 A2", "Sailfish"),
        ("G91 X5", "Grbl"),
        ("M140 P1 S60", "RepRapFirmware"),
        ("M104 Stemp", "needs a number"),
        ("G1 X5 Q", "needs a number"),
    ],
)
def test_one_that_could_mean_something_is_a_fault(line, words):
    (fault,) = check(START + line, RETRACTION).faults
    assert words in fault.message


@pytest.mark.parametrize(
    ("call", "sections", "is_skipped"),
    [
        ("LIGHTS_ON", "", True),
        ("SET_SERVO SERVO=a ANGLE=9", "", True),
        ("MANUAL_STEPPER STEPPER=a MOVE=9", "[manual_stepper a]\n", False),
        ("BED_MESH_PROFILE LOAD=default", "", True),
        ("SET_PIN PIN=light VALUE=1", "", True),
        ("SET_PIN PIN=light VALUE=1", "[output_pin lamp]\npin: PB5\n", False),
        ("PROBE", "[beacon]\nserial: x\n", False),
        ("SET_EXTRUDER_ROTATION_DISTANCE EXTRUDER=extruder DISTANCE=3", "", False),
        ("G29", "", False),
    ],
)
def test_a_macros_call_to_what_klipper_would_not_know(call, sections, is_skipped):
    config = f"{sections}[gcode_macro GO]\ngcode:\n  {call}\n  G1 X7\n"
    report = check(START + "GO\nGO\n" + END.replace("G28\nM84", ""), config)
    assert (kinds(report.faults), kinds(report.warnings)) == (
        ([], ["ignored-command"]) if is_skipped else (["unsupported"], [])
    )
    assert report.final_position == (7, 0, 5)
    for job in (f"GO\n{call}\n", f"{call}\nGO\n"):
        assert not check(START + job, config).ok


def test_machines_lists_the_calls_that_are_gone(tmp_path):
    macro = (
        "[gcode_macro GO]\ngcode:\n  {% set a =\n   max_of_it %}\n  LIGHTS_ON\n  {a}_ON\n  M117 hi\n  go2\n"
    )
    (config := tmp_path / "printer.cfg").write_text(
        f"{macro}[gcode_macro GO2]\ngcode:\n{REFERENCE_CFG.read_text()}"
    )
    output = CliRunner().invoke(cli, ["machines", str(config)]).stdout
    assert (
        output.split("which are skipped:\n")[1].split("\n\n")[0]
        == "  [gcode_macro GO] (printer.cfg:5): LIGHTS_ON"
    )


@pytest.mark.parametrize(
    "rest", ["", "G28\nM84\n; G1 X1 E1\n", "M109 S200\n" + tower_of(square(0, 0, 10), [1.2])]
)
def test_m0_is_skipped_only_when_nothing_is_left_to_print(rest):
    job = JobSource.from_text(f"{START}{PART}G1 Z9\nM104 S0\nM0\n{rest}")
    heard = api.Attendant()
    heard.hear = (lines := []).append
    result = api.print_job(job, machine(), simulate=True, attendant=heard)
    pauses = "M109" in rest
    assert (result.ok, "pause" in kinds(result.report.warnings)) == (True, pauses)
    assert any("resumes at once" in line for line in lines) == pauses


TIMERS = """[gcode_macro SOAK]
variable_left: 0
gcode:
  SET_GCODE_VARIABLE MACRO=SOAK VARIABLE=left VALUE=30
  PAUSE
  UPDATE_DELAYED_GCODE ID=tick DURATION=1
[delayed_gcode tick]
gcode:
  {% set left = printer["gcode_macro SOAK"].left %}
  SET_GCODE_VARIABLE MACRO=SOAK VARIABLE=left VALUE={left - 1}
  {% if left > 0 %}
  UPDATE_DELAYED_GCODE ID=tick DURATION=1
  {% else %}
  SOAKED
  {% endif %}
[gcode_macro SOAKED]
gcode:
  G28
  M109 S200
  RESUME
[delayed_gcode off]
gcode: M104 S0
"""
SOAKED_JOB = "SOAK\nM83\nG1 Z5 F6000\n" + PART + END


def test_a_start_that_a_timer_finishes():
    report = check(SOAKED_JOB, TIMERS)
    assert (summary(report.faults), report.extents) == ([], check(START + PART).extents)


@pytest.mark.parametrize(("seconds", "faults"), [(5, ["cold-extrusion"]), (500, [])])
def test_a_timer_rings_when_it_is_due_and_not_because_of_a_pause(seconds, faults):
    job = f"{START}UPDATE_DELAYED_GCODE ID=off DURATION={seconds}\nPAUSE\nG4 S9\nG4 S60\n{PART}"
    assert kinds(check(job, TIMERS).faults) == faults


@pytest.mark.parametrize("wait", ["M109 S15", "TEMPERATURE_WAIT SENSOR=extruder MAXIMUM=20"])
def test_a_wait_for_less_than_the_rooms_temperature(wait):
    assert kinds(check(f"{wait}\nM104 S0\n").warnings) == ["endless-wait"]
    assert check("M109 S40\nM104 S0\n").warnings == ()


@pytest.mark.parametrize(
    ("lines", "faults", "warnings"),
    [
        ("G1 Z-0.2", ["below-bed"], []),
        ("G91\nG1 Z-5.5", ["below-bed"], []),
        ("G92 Z0\nG1 Z-1", [], []),
        ("SET_GCODE_OFFSET Z=-0.9\n" + PART, [], []),
        ("SET_GCODE_OFFSET Z=-1.5\n" + PART, [], ["below-bed"]),
        ("G1 Z0.2\nSET_GCODE_OFFSET Z=1\nG1 X5", [], []),
    ],
)
def test_the_bed_is_at_zero_whatever_minimum_z_position_says(lines, faults, warnings):
    report = check(f"{START}{lines}\n{END}", DEEP)
    assert (kinds(report.faults), kinds(report.warnings)) == (faults, warnings)


def with_e(values):
    lines = PART.split("\n")
    values = iter(values)
    return "\n".join(line.replace("E0.05", f"E{next(values):.3f}") if "E" in line else line for line in lines)


@pytest.mark.parametrize("each_layer", ["", "G92 E0\n"])
@pytest.mark.parametrize("values", [[1.2] * 20, [1.1, 0.4, 0.7, 0.2] * 5])
def test_relative_e_under_m82(values, each_layer):
    (fault,) = check(START + "M82\n" + with_e(values).replace("G1 Z", each_layer + "G1 Z")).faults
    assert fault.kind == "no-extrusion"
    assert "M82" in said(fault) and "M83" in said(fault)


def test_absolute_e_under_m83_is_not_told_to_raise_a_limit():
    totals = [0.7 * step for step in range(1, 21)]
    assert check(START + "M82\n" + with_e(totals)).ok
    (fault,) = check(START + with_e(totals)).faults
    assert "M82" in fault.hint and "M83" in fault.hint and "max_" not in fault.hint


def test_filament_that_is_unloaded_and_then_loaded_by_hand():
    change = "M83\nG1 E-45\nM0\nM82\nG92 E0\n"
    assert check(START + "G1 E5\n" + change + with_e([0.7 * step for step in range(1, 21)])).ok


def test_travels_and_wipes_that_name_an_absolute_e():
    travels = "".join(f"G1 X{40 * (step % 2)} Y{step} E14\n" for step in range(12))
    wipe = "".join(f"G1 X{step} E{14 - step / 10}\n" for step in range(1, 30))
    job = START + "M82\n" + with_e([0.7 * step for step in range(1, 21)]) + travels + wipe
    assert check(job + "G1 E14\nG1 X10 Y10 Z1.2\nG1 X0 E15\n").ok


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("G28\nG1 X20", "No Z move follows G28"),
        ("G1 X90\nG91\nG1 X60 Y60", "G91"),
        ("G28\nG91\nG1 Z0.3\nG1 X5 E0.1", "G91"),
        ("SET_GCODE_OFFSET Z=-1\nG1 Z0.2", "SET_GCODE_OFFSET"),
    ],
)
def test_the_real_cause_is_named(lines, words):
    hint = check(START + lines).faults[0].hint
    assert words in hint and "minimum_z" not in hint


def test_the_height_that_would_fit_does():
    def job(height_mm):
        return START + tower_of(square(0, 0, 80), up_to(height_mm))

    hint = check(job(365)).faults[0].hint
    height_mm = float(hint.split("a height of ")[1].split()[0])
    assert all(fault.placement for fault in check(job(height_mm)).faults)
    assert not check(job(height_mm + 2)).faults[0].placement
