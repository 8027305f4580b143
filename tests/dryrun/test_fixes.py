import math
import re

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gcode_host.dryrun import fixes
from gcode_host.dryrun.placement import place_job
from gcode_host.gcode.source import JobSource
from kinematics import Pose
from tests.dryrun.jobs import END, START, check, check_fixed, machine, square, tower_of, up_to

PART = tower_of(square(0, 0, 10))
LIFT = "G28\nG1 Z335 F3000\nG1 Y100\n"


def only_fault(gcode, extra=""):
    (fault,) = check(gcode, extra).faults
    return fault


@pytest.mark.parametrize(
    ("lift", "fixed"),
    [("G91\nG1 Z10", "G1 Z4.6"), ("G1 Z345 F600", "G1 Z339.6 F600"), ("G20\nG91\nG1 Z1", "G1 Z0.1811")],
)
def test_the_largest_lift_that_fits(lift, fixed):
    fault = only_fault(LIFT + lift)
    assert "largest lift that fits is 4.6 mm" in fault.fix
    assert [edit.text for edit in fault.edits] == [fixed]
    assert not check(LIFT + "G91\nG1 Z4.61").ok


def test_a_lift_in_an_end_macro():
    macro = "[gcode_macro END]\ngcode:\n  G91\n  G1 Z{params.UP} F600\n  G90\n"
    (edit,) = only_fault(LIFT + "END UP=10\n", macro).edits
    assert (edit.line, edit.text) == (4, "G1 Z4.6 F600")
    assert edit.macro.startswith("END (")


def test_how_far_to_descend_before_moving_sideways():
    fault = only_fault("G28\nG1 X20 F3000\n")
    assert "descend 8.14 mm" in fault.fix
    assert fault.edits[0].text == "G1 Z361.86 F3000\nG1 X20 F3000"


def test_a_descent_never_goes_into_the_part():
    job = START + tower_of(square(0, 0, 5), up_to(360)) + "G1 Z361\nG1 X0 Y100\n"
    fault = only_fault(job)
    assert "no room" in fault.fix
    assert check_fixed(job, fault).final_position[2] == 361


def test_a_fix_that_brings_a_new_fault_is_not_offered():
    fault = only_fault("G28\nG91\nG1 X20 F3000\n" + "M117 far from its descent\n" * 200 + "G1 Z-369\n")
    assert fault.fix is None


def test_the_shift_that_centres_a_corner_origin_job():
    job = START + tower_of(square(110, 105, 30)) + END
    faults = check(job).faults
    assert {fault.kind for fault in faults} == {"unreachable", "outside-print-area"}
    assert {fault.fix for fault in faults} == {"move the job with --shift -110,-105"}


@pytest.mark.parametrize("mode", ["M83", "M82"])
def test_a_square_beds_purge_line(mode):
    purge = f"{mode}\nG1 X-100 Y-100 Z0.3\nG1 X100 E15 F900\nM83\nG1 X0 Y0\n"
    job = START + purge + tower_of(square(0, 0, 85)) + END
    fault = only_fault(job)
    assert "purge" in fault.hint
    assert [edit.line for edit in fault.edits] == [6, 7]
    assert check_fixed(job, fault).filament_mm == 1.0


def test_a_corner_origin_job_with_a_park_move_needs_a_shift_and_an_edit():
    job = START + tower_of(square(110, 110, 60)) + "G1 X0 Y300\n" + END
    fault = check(job).faults[0]
    assert fault.fix == "move the job with --shift -110,-110; and leave out the sideways move on line 35"
    assert check_fixed(job, fault).ok


def test_a_macros_own_purge_does_not_hold_up_the_shift():
    macro = "[gcode_macro PURGE]\ngcode:\n  G1 X0 Y120 Z0.3\n  G1 Y127 E0.5\n  G1 Y0\n"
    purge, part = check(START + "PURGE\n" + tower_of(square(200, 200, 10)) + END, macro).faults
    assert (purge.placement, purge.edits[0].macro[:5]) == (None, "PURGE")
    assert part.fix == "move the job with --shift -200,-200"


def test_a_placement_that_is_itself_the_fault():
    assert check(START + PART, placement=Pose(120, 0)).faults[0].fix == "leave out the placement options"


def test_the_turn_that_fits_a_tall_part_under_the_dome():
    # Its corners point at the towers, where the dome is lowest.
    corners = [
        (90 * math.cos(math.radians(angle)), 90 * math.sin(math.radians(angle))) for angle in (90, 210, 330)
    ]
    job = START + tower_of(corners, up_to(344)) + END
    fault = only_fault(job)
    assert fault.fix.startswith("turn the job about Z with --rotate")
    assert check_fixed(job, fault).ok


@pytest.mark.parametrize(
    ("half", "top", "reason"), [(100, 1, "282.8 mm across"), (5, 380, "380.0 mm tall"), (80, 360, "dome")]
)
def test_when_no_placement_fits_it_says_so(half, top, reason):
    fault = check(START + tower_of(square(0, 0, half), up_to(top))).faults[0]
    assert fault.fix is None
    assert fault.hint.startswith("No placement fits")
    assert reason in fault.hint


def test_a_wide_skirt_is_named():
    skirt = [(126 * math.cos(step / 5), 126 * math.sin(step / 5)) for step in range(32)]
    assert "skirt" in only_fault(START + tower_of(skirt, [0.2]) + PART).hint


def test_edits_to_a_long_job_are_tried_together(monkeypatch):
    job = "G28\nG1 X20 F6000\nG1 Z5\nM109 S200\nM83\n" + PART + "G1 Z369\n" + END
    alone = check(job).faults
    monkeypatch.setattr(fixes, "_SHORT_JOB_BYTES", 0)
    assert check(job).faults == alone
    assert all(fault.fix for fault in alone)


def test_centre_then_turn_then_shift():
    job = START + tower_of([(100, 100), (140, 100), (140, 120), (100, 120)])
    pose = place_job(JobSource.from_text(job), machine(), center=True, rotate_deg=90, shift_mm=(5, 0))
    extents = check(job, placement=pose).extents
    assert (extents.min_mm[:2], extents.max_mm[:2]) == ((-5, -20), (15, 20))


def test_centring_passes_over_a_purge_line_but_not_a_skirt():
    part = tower_of(square(100, 100, 10))
    skirt = tower_of(
        [(100 + 14 * math.cos(n * math.pi / 8), 100 + 14 * math.sin(n * math.pi / 8)) for n in range(16)],
        [0.2],
    )
    for first in ("G1 X40 Y50 Z0.2\nG1 Y150 E5\n", skirt):
        assert place_job(JobSource.from_text(START + first + part), machine(), center=True) == (-100, -100, 0)


def test_a_triangle_that_fits_only_by_its_circle_is_centred_by_that():
    corners = [
        (200 + 124 * math.sin(turn * math.tau / 3), 124 * math.cos(turn * math.tau / 3)) for turn in range(3)
    ]
    job = START + tower_of(corners)
    assert check(job, placement=place_job(JobSource.from_text(job), machine(), center=True)).ok


coordinates = st.integers(-80, 80)


@settings(max_examples=120)
@given(
    coordinates,
    coordinates,
    st.integers(300, 370),
    coordinates,
    st.none() | st.integers(-20, 60),
    st.booleans(),
)
def test_an_edit_removes_its_fault(x, y, z, dx, dz, is_relative):
    job = f"G28\nG1 Z{z} F6000\nG1 X{x} Y{y}\n"
    words = {"X": dx + (0 if is_relative else x), "Z": dz and dz + (0 if is_relative else z)}
    job += "G91\n" * is_relative + "G1 " + " ".join(f"{k}{v}" for k, v in words.items() if v is not None)
    faults = check(job).faults
    assume(faults and faults[0].kind == "out-of-travel" and math.hypot(x + dx, y) < 125)
    fault = faults[0]
    assert fault.fix
    last_edited = fault.line + fault.edits[0].text.count("\n")
    assert all(other.line > last_edited for other in check_fixed(job, fault).faults)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(coordinates, coordinates), min_size=3, max_size=6, unique=True),
    st.integers(-200, 200),
    st.integers(-200, 200),
    st.sampled_from([10, 300, 340, 345]),
)
def test_a_placement_removes_its_fault(corners, x, y, top):
    job = START + tower_of([(x + dx, y + dy) for dx, dy in corners], up_to(top)) + END
    faults = check(job).faults
    assume(faults)
    if top < 338:  # below the dome, all of these fit
        assert faults[0].placement
    for fault in faults:
        assert check_fixed(job, fault).ok if fault.placement else fault.hint


TALL = START + tower_of(square(0, 60, 10), up_to(340))


@pytest.mark.parametrize(
    "descent", ["G1 Z-20", "G90\nM117 away\nG91\nG1 Z-20", "G1 Z-12\nG1 E1\nG1 Z-8", "G90\nG1 Z340\nG91"]
)
def test_a_smaller_lift_comes_down_to_where_it_was(descent):
    job = f"{TALL}G91\nG1 Z20\nM0\n{descent}\nG1 X5 E0.1\nG1 Z-0.1\n"
    fixed = check_fixed(job, only_fault(job))
    assert fixed.ok
    assert fixed.final_position == pytest.approx((-5, 70, 339.9))
    assert fixed.extents == check(job).extents


def test_a_fix_that_would_sink_the_nozzle_into_the_part_is_not_offered():
    macros = "[gcode_macro UP]\ngcode:\n G91\n G1 Z20\n[gcode_macro DOWN]\ngcode:\n G1 Z-20\n G90\n"
    assert check(TALL + "UP\n", macros).faults[0].fix
    assert check(TALL + "UP\nDOWN\n", macros).faults[0].fix is None


def test_a_travel_that_a_bead_starts_from_is_not_left_out():
    job = START + tower_of(square(0, 0, 10)) + "G1 X140 Y0\n"
    assert only_fault(job).fix
    assert "leave out" not in (only_fault(job + "G1 X120 E0.5\n").fix or "")


@pytest.mark.parametrize("line", ["G1 E145", "G1 E-50.5", "G1 X10 E7", "G1 X10 E7\nG1 X0 E9"])
def test_the_limit_that_a_hint_names_lets_the_extrusion_pass(line):
    (setting,) = re.findall(r"set (max_\S+ \S+) in", only_fault(f"{START}{line}\n").hint)
    assert check(f"{START}{line}\n", f"[extruder]\n{setting}\n").ok


@pytest.mark.parametrize("inches", [20, 17.3, 14.01])
def test_a_lift_in_inches_is_rounded_so_that_it_fits(inches):
    job = f"G28\nG20\nG1 Z1\nG91\nG1 Z{inches}\nG1 Z-{inches}\n"
    fixed = check_fixed(job, only_fault(job))
    assert fixed.ok
    assert fixed.final_position[2] == pytest.approx(25.4, abs=0.001)
