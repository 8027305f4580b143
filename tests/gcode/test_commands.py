import math
import random
import re

import msgspec
import numpy as np
import pytest

from gcode_host.extras.configfile import Restart
from gcode_host.extras.fan import SetFan, SetFanTarget
from gcode_host.extras.filament_change import ChangeFilament
from gcode_host.extras.force_move import ForceMove, SetPosition
from gcode_host.extras.heaters import SetTemperature, WaitForTemperature
from gcode_host.extras.output_pin import SetPin
from gcode_host.extras.pause_resume import BeforePause, JobRequest, Pause
from gcode_host.extras.tmc import SetDriverCurrent, SetDriverField
from gcode_host.gcode.events import Respond
from gcode_host.gcode.snapshot import snapshot
from gcode_host.motion.corrections import SetCorrections
from gcode_host.motion.moves import COLD
from kinematics.frames import Pose
from machines.unused_sections import SUPPORTED_SECTIONS
from tests.gcode.support import EVERYTHING, Run, macro
from tests.support import ROOT


@pytest.mark.parametrize(
    ("line", "event"),
    [
        ("SET_HEATER_TEMPERATURE HEATER=Chamber TARGET=50", SetTemperature("chamber", 50)),
        ("TURN_OFF_HEATERS", SetTemperature("chamber", 0)),
        (
            'TEMPERATURE_WAIT SENSOR="heater_generic chamber" MAXIMUM=40',
            WaitForTemperature("heater_generic chamber", -math.inf, 40),
        ),
        ("SET_FAN_SPEED FAN=box SPEED=0.5", SetFan("fan_generic box", 0.5)),
        (
            "SET_TEMPERATURE_FAN_TARGET TEMPERATURE_FAN=case TARGET=60",
            SetFanTarget("temperature_fan case", 60, 0.3, 1),
        ),
        ("SET_PIN PIN=beeper VALUE=100", SetPin("beeper", 0.1)),
        ("SET_TMC_CURRENT STEPPER=stepper_a CURRENT=0.5", SetDriverCurrent("stepper_a", 0.5, 2.0)),
        ("SET_TMC_FIELD STEPPER=stepper_b FIELD=SGT VALUE=-3", SetDriverField("stepper_b", "sgt", -3)),
        ("FORCE_MOVE STEPPER=stepper_c DISTANCE=-2 VELOCITY=5", ForceMove("stepper_c", -2, 5, 0)),
        ("SET_KINEMATIC_POSITION Z=50", SetPosition((0, 0, 50))),
        ('RESPOND TYPE=error MSG="a ; b"', Respond("!! a ; b")),
        ("G92 X5\nM114", Respond("X:5.000 Y:0.000 Z:10.000 E:0.000")),
        ("FIRMWARE_RESTART", Restart(resets_board=True)),
    ],
)
def test_a_command_emits_its_event(line, event):
    run = Run(line, EVERYTHING)
    assert not run.faults
    assert run.events(type(event))[-1] == event


def test_the_slicer_counts_the_layers():
    run = Run("SET_PRINT_STATS_INFO TOTAL_LAYER=9 CURRENT_LAYER=2")
    assert run.status("print_stats")["info"] == {"current_layer": 2, "total_layer": 9}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("SET_HEATER_TEMPERATURE HEATER=chamber TARGET=91", "outside chamber's range"),
        ("SET_HEATER_TEMPERATURE HEATER=chambre", "did you mean chamber"),
        ("SET_PIN PIN=beeper VALUE=1001", "at most 1000"),
        ("SET_PIN PIN=beeper", "needs VALUE="),
        ("SET_TMC_CURRENT STEPPER=stepper_a CURRENT=8", "at most 2"),
        ("SET_TMC_FIELD STEPPER=stepper_a FIELD=mres VALUE=0", "every move wrong"),
        ("SET_PRESSURE_ADVANCE ADVANCE=0.1 SMOOTH_TIME=nan", "must be a number"),
        ("SET_PRESURE_ADVANCE ADVANCE=0.1", "did you mean SET_PRESSURE_ADVANCE"),
        ("SET_INPUT_SHAPER SHAPER_FREQ_X=50 SHAPER_TYPE_Y=3hump_ei DAMPING_RATIO_Y=0.3", "at most 0.2"),
        ("SET_SKEW XY=141,141,100 XZ=1,1,100", "near-square"),
        ("SET_KINEMATIC_POSITION Z=900", "cannot be where"),
        ("RESTORE_GCODE_STATE NAME=never", "no SAVE_GCODE_STATE"),
        ("SET_GCODE_VARIABLE MACRO=hello VARIABLE=list VALUE=PLA", "two pairs of quotes"),
        ("TUNING_TOWER COMMAND=M220 PARAMETER=S FACTOR=1 STEP_DELTA=1", "either FACTOR"),
        ("G4 S999999", "at most 86400"),
    ],
)
def test_a_refused_command_says_why_and_changes_nothing(line, cause):
    run = Run(line, EVERYTHING)
    (fault,) = run.faults
    assert cause in fault
    assert snapshot(run.interpreter) == snapshot(Run("", EVERYTHING).interpreter)


@pytest.mark.parametrize(
    ("line", "section"),
    [("G10", "firmware_retraction"), ("SET_SKEW CLEAR=1", "skew_correction"), ("FORCE_MOVE", "force_move")],
)
def test_a_missing_section_is_named(line, section):
    assert f"[{section}]" in Run(line).faults[0]


@pytest.mark.parametrize(
    ("line", "homed_axes"),
    [
        ("SET_STEPPER_ENABLE STEPPER=stepper_b ENABLE=0", ""),
        ("SET_STEPPER_ENABLE STEPPER=extruder ENABLE=0", "xyz"),
        ("FORCE_MOVE STEPPER=stepper_a DISTANCE=1 VELOCITY=1", ""),
        ("SET_KINEMATIC_POSITION CLEAR_HOMED=Z", ""),
    ],
)
def test_a_tower_that_is_let_go_or_forced_must_be_homed_again(line, homed_axes):
    assert Run(line, EVERYTHING).status("toolhead")["homed_axes"] == homed_axes


def test_firmware_retraction_happens_once_and_leaves_the_jobs_e_alone():
    run = Run("M82\nG10\nG10\nG11\nG11\nG1 X10 E1", EVERYTHING)
    assert run.moves["end_mm"][1:, 3].tolist() == [-2, 0.5, 1.5]
    assert run.moves["speed_mm_s"][1:].tolist() == [40, 10, 50]


def test_restoring_state_brings_back_modes_origin_and_position():
    run = Run(
        "M82\nG1 X5 E3\nG92 X0\nSAVE_GCODE_STATE\nG91\nM220 S10\nG92 X9 E0\nG1 X20 Z5 E4 F60\n"
        "RESTORE_GCODE_STATE MOVE=1\nG1 X1 E4"
    )
    assert run.moves["end_mm"][-2:].tolist() == [[5, 0, 10, 7], [6, 0, 10, 8]]
    assert run.moves["speed_mm_s"][-1] == 50


@pytest.mark.parametrize(
    ("lines", "is_cold"),
    [
        ("M104 S200\nG4 S60", True),
        ("M104 S200\nG4 S80", False),
        ("M104 S200\nTEMPERATURE_WAIT SENSOR=extruder MINIMUM=190", False),
        ("M109 S200\nTURN_OFF_HEATERS\nG4 S5", False),
        ("M109 S200\nTURN_OFF_HEATERS\nG4 S60", True),
        ("M109 S200\nM104 S0\nTEMPERATURE_WAIT SENSOR=extruder MAXIMUM=100", True),
    ],
)
def test_the_hotends_temperature_is_predicted(lines, is_cold):
    run = Run(f"{lines}\nG1 E1", start="")
    assert bool(run.moves["flags"][-1] & COLD) == is_cold


def test_a_wait_that_cannot_end_is_a_warning():
    assert Run("TEMPERATURE_WAIT SENSOR=extruder MINIMUM=240").warnings == ["endless-wait"]


PARKING = macro("PAUSE", "BASE", "G91", "G1 Z5", "G90", "G1 X50", options="rename_existing: BASE")


@pytest.mark.parametrize("line", ["PAUSE", "M600"])
def test_a_dry_run_follows_a_pause_there_and_back(line):
    run = Run(f"G1 X1\nG91\n{line}\nG1 X1", PARKING)
    assert run.moves["end_mm"][2:, :3].tolist() == [[1, 0, 15], [50, 0, 15], [1, 0, 10], [2, 0, 10]]


@pytest.mark.parametrize(("sections", "parks"), [("", True), (PARKING, False)])
def test_a_live_pause_is_announced_first_and_waits_for_the_owner(sections, parks):
    run = Run("M600", sections, live=lambda name: {})
    assert run.events(JobRequest) == [ChangeFilament(), BeforePause(), Pause(parks)]


def test_pressure_advance_stops_motion_only_when_its_smoothing_changes():
    run = Run(
        "\n".join(f"SET_PRESSURE_ADVANCE ADVANCE={s}\nG1 X{n + 1} E0.01" for n, s in enumerate((0.1, 0, 0.2)))
    )
    assert run.moves["advance_s"][1:].tolist() == [0.1, 0, 0.2]
    assert [event.corrections.smooth_s for event in run.events(SetCorrections)] == [0.04]


@pytest.mark.parametrize(
    ("rule", "targets_c"),
    [
        ("FACTOR=2", [202, 206, 212]),
        ("FACTOR=2 BAND=5", [205, 215]),
        ("STEP_DELTA=-5 STEP_HEIGHT=2 SKIP=2", [200, 190]),
    ],
)
def test_a_tuning_tower_follows_the_height_of_extrusion(rule, targets_c):
    layers = "".join(f"G1 Z20\nG1 Z{z}\nG1 X{z} E0.01\nG1 Y{z} E0.01\n" for z in (1, 3, 6))
    run = Run(f"TUNING_TOWER COMMAND=M104 PARAMETER=S START=200 {rule}\n{layers}")
    assert [event.target_c for event in run.events(SetTemperature)[1:]] == targets_c


def test_skew_correction_squares_a_leaning_print():
    lean = 0.01  # a printer that puts (x, y) at (x + y·lean, y) has printed a 100 mm square
    ac, bd, ad = (math.hypot(x + 100 * lean, 100) for x in (100, -100, 0))
    run = Run(f"SET_SKEW XY={ac},{bd},{ad}\nSKEW_PROFILE SAVE=mine\nG1 X0 Y100", EVERYTHING)
    assert run.end_mm[:2] == pytest.approx([-100 * lean, 100])
    saved = run.status("configfile")["save_config_pending_items"]["skew_correction mine"]
    assert float(saved["xy_skew"]) == pytest.approx(lean)


def test_an_excluded_object_is_not_visited_and_leaves_the_filament_primed():
    end = "EXCLUDE_OBJECT_END\nG1 E-2\n"

    def part(name, x_mm):
        return f"EXCLUDE_OBJECT_START NAME={name}\nG1 X{x_mm}\nG1 E2\nG1 Y{x_mm} E1\n" + end

    job = "G1 E-2\n" + part("a", 10) + part("b", 80) + part("c", 20)
    whole, without = Run(job), Run("EXCLUDE_OBJECT NAME=b\n" + job)
    assert np.abs(without.moves["end_mm"][:, 0]).max() == 20
    assert without.end_mm == [*whole.end_mm[:3], whole.end_mm[3] - 1]
    assert without.moves["start_mm"][-2].tolist() == [20, 80, 10, 1]


def test_a_macro_still_moves_inside_an_excluded_object():
    run = Run(
        "EXCLUDE_OBJECT_START NAME=a\nEXCLUDE_OBJECT CURRENT=1\nG1 X9\nPARK", macro("PARK", "G1 X50 Z20")
    )
    assert run.moves["end_mm"][1:, :3].tolist() == [[50, 0, 20]]


def test_outlines_follow_the_jobs_placement():
    run = Run("EXCLUDE_OBJECT_DEFINE NAME=a CENTER=1,0 POLYGON=[[0,0],[2,0]]", placement=Pose(10, 0, 90))
    assert run.status("exclude_object")["objects"] == [
        {"name": "A", "center": [10, 1], "polygon": [[10, 0], [10, 2]]}
    ]


def test_random_arguments_never_crash_a_handler():
    chance = random.Random(4)
    sources = "".join(path.read_text() for path in (ROOT / "gcode_host/extras").glob("*.py"))
    names = sorted(set(re.findall(r'"([A-Z][A-Z_]*)"', sources)))
    values = [
        "",
        "0",
        "1",
        "-1",
        "0.5",
        "1e99",
        "nan",
        "1e-320",
        "x",
        "extruder",
        "stepper_a",
        "[[1],2]",
        "1,2,3",
        "'\"'",
    ]
    for command in Run("", EVERYTHING).interpreter.builtins:
        fault = Run(f"{command} ZZZ=1", EVERYTHING).faults
        taken = fault[0].partition("it takes ")[2].split(", ") if fault and "it takes" in fault[0] else names
        lines = [
            f"{command} "
            + " ".join(f"{chance.choice(taken)}={chance.choice(values)}" for _ in range(chance.randrange(5)))
            for _ in range(60)
        ]
        run = Run("\nG1 X1 E0.01\n".join(lines), EVERYTHING)
        assert np.isfinite(run.moves["end_mm"]).all(), command
        msgspec.json.encode([run.status(name) for name in run.interpreter.status.names()])


def test_the_manual_lists_every_section_and_command():
    manual = set(re.findall(r"\w+", (ROOT / "docs/gcode.md").read_text()))
    assert {*SUPPORTED_SECTIONS, *Run("").interpreter.builtins} - manual == set()
