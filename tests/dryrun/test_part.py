"""What `check` sees of the part."""

import math
import os
import random
import re

import pytest

from gcode_host import api
from gcode_host.dryrun import Job
from gcode_host.dryrun.run import Run
from gcode_host.errors import InputError
from gcode_host.gcode.source import JobSource
from machines import ConfigError
from tests.dryrun.jobs import END, START, check, check_fixed, machine, square, summary, tower_of, up_to

LAYERS = [round(0.4 * layer, 1) for layer in range(1, 26)]
LEFT = tower_of(square(-40, 0, 10), LAYERS)  # 10 mm tall
RIGHT = "G1 X30 Y10\n" + tower_of(square(40, 0, 10), LAYERS[:5])
BOTH = START + LEFT + RIGHT
NEXT_LINE = BOTH.count("\n") + 1


def kinds(findings):
    return [finding.kind for finding in findings]


@pytest.mark.parametrize(
    "moves",
    [
        "G1 X-90 Y0",
        "G1 Z4\nG1 X-90 Y0 F9000",
        "G91\nG1 X-120 Y-10",
        "G20\nG1 X-3.5 Y0",
        "G1 X0 Y0\nG2 I-20 J0",
        "G1 X-90 Y0 Z9",
        "G1 Z20\nG1 X-50 Y0\nG1 Z3\nG1 X-90",
        "G1 Z20\nG1 X-50 Y0\nG1 Z3",
    ],
)
def test_a_collision_and_the_lift_that_clears_it(moves):
    job = f"{BOTH}{moves}\n{END}"
    (fault,) = check(job).faults
    assert fault.kind == "collision"
    assert re.search(r"into the part near X\S+ Y\S+, which line \d+ printed at Z10$", fault.message)
    fixed = check_fixed(job, fault)
    assert (fixed.faults, fixed.extents) == ((), check(job).extents)


def test_the_depth_and_place_of_a_collision():
    (fault,) = check(BOTH + "G1 Z4\nG1 X-40 Y0\n").faults
    assert (fault.line, fault.excess_mm) == (NEXT_LINE + 1, 6)
    assert fault.position == pytest.approx((-30, 1.4, 4), abs=1)


def test_coming_down_before_leaving_an_object_is_mended():
    job = START + LEFT + tower_of(square(40, 0, 10), LAYERS[:5]) + END
    (fault,) = check(job).faults
    fixed = check_fixed(job, fault)
    assert (fixed.faults, fixed.extents) == ((), check(job).extents)


def test_a_macros_move_collides_too():
    (fault,) = check(BOTH + "PARK\n", "[gcode_macro PARK]\ngcode: G1 X-90 Y0\n").faults
    assert (fault.kind, fault.macro.text) == ("collision", "G1 X-90 Y0")
    assert fault.edits[0].macro.startswith("PARK")


def test_an_object_printed_inside_another_is_one_finding_with_no_fix():
    (fault,) = check(START + LEFT + "G1 X-20\n" + tower_of(square(-30, 5, 10), LAYERS)).faults
    assert (fault.kind, fault.fix) == ("collision", None)
    assert fault.count > 20


@pytest.mark.parametrize(
    ("gap_mm", "height_mm", "settings", "body"),
    [
        (6, 10, "", "the hotend"),
        (16, 10, "", None),
        (16, 10, "; extruder_clearance_radius = 25\n", "the hotend"),
        (20, 45, "", "the effector"),
        (20, 45, "; extruder_clearance_height = 50\n", None),
        (50, 45, "", None),
    ],
)
def test_the_head_beside_something_taller(gap_mm, height_mm, settings, body):
    first = tower_of(square(-10, 0, 10), up_to(height_mm))
    second = f"G1 X{gap_mm} Y10\n" + tower_of(square(gap_mm + 10, 0, 10))
    report = check(START + first + second + END + settings)
    assert report.ok
    assert [each.message.split(" would")[0] for each in report.warnings] == ([body] if body else [])


@pytest.mark.parametrize(("height_mm", "touches"), [(60, False), (80, True)])
def test_a_rod_that_lies_low(height_mm, touches):
    # From Y-120 the rods to tower c rise 126 mm in 250. They pass Y-10 at 30 + 80 * 0.504 = 70 mm.
    second = "G1 X0 Y-115\n" + tower_of(square(0, -118, 2))
    report = check(START + tower_of(square(0, 0, 10), up_to(height_mm)) + second + END)
    assert [each.message[:16] for each in report.warnings] == ["a rod of tower c"] * touches


def test_the_owner_states_the_heads_size():
    job = START + LEFT + "G1 X-24 Y10\n" + tower_of(square(-14, 0, 10)) + END
    assert kinds(check(job).warnings) == ["collision-risk"]
    owners = "[gcode_macro _GCODE_HOST]\ngcode:\nvariable_"
    assert check(job, owners + "hotend_height_mm: 12\n").warnings == ()
    for slip in ("hotend_hight: 12", "hotend_height_mm: -1", "hotend_height_mm: 'tall'"):
        with pytest.raises(ConfigError, match="_GCODE_HOST"):
            check(job, owners + slip)


MORE = tower_of(square(-40, 0, 10), [10.4, 10.8])
HARMLESS = {
    "ironing": "G1 X-30 Y-9 E0.01\nG1 X-50 Y-8 E0.01\n",
    "a wipe": "G1 Y5 E-0.4\nG1 Y0 E-0.4\nG1 E0.8\n",
    "a scarf seam": "G1 X-50.4 Z9.6\nG1 Y0 Z9.8 E0.1\nG1 Y-10 Z10 E0.3\n",
    "a spiral hop": "G3 Z10.6 I1 J0 P1\nG1 X-40\n",
    "a purge in the air": "G1 Z14\nG1 X-30 E5 F300\nG1 Y-10 E5\nG1 X-50 E5\nG1 Y10 E5\n",
    "a purge far above": "G1 Z60\nG1 E20\nG1 X-30 E1\nG1 X-50\n",
    "a bridge from an island": "G1 X20 Y40 Z10.4\nG1 X30 E0.3\nG1 Y30 E0.3\nG1 X20 E0.3\nG1 X-30 Y10 E2\n",
}


@pytest.mark.parametrize("name", HARMLESS)
def test_what_is_no_fault(name):
    report = check(START + LEFT + HARMLESS[name] + MORE + END)
    assert summary(report.faults + report.warnings) == []


def test_a_vase():
    turns = (step / 40 for step in range(2000))
    points = ((20 + turn / 2, math.tau * turn, 0.3 + 0.3 * turn) for turn in turns)
    moves = [f"G1 X{r * math.cos(a):.3f} Y{r * math.sin(a):.3f} Z{z:.3f} E0.1\n" for r, a, z in points]
    report = check(START + "G1 X19 Z0.3\n" + "".join(moves) + END)
    assert summary(report.faults + report.warnings) == []


@pytest.mark.parametrize(
    "stray",
    [
        tower_of(square(-40, 0, 10), [30]) + MORE,
        tower_of(square(-40, 0, 10), [30, 30.4, 30.8]),
        tower_of(square(40, 0, 10), [10.4, 10.8]),
    ],
)
def test_printing_in_mid_air(stray):
    (fault,) = check(START + LEFT + stray + END).faults
    assert (fault.kind, fault.line) == ("mid-air", (START + LEFT).count("\n") + 3)


def test_a_job_wholly_in_the_air_is_a_warning_and_still_has_a_part():
    job = START + tower_of(square(0, 0, 10), [50 + z for z in LAYERS])
    assert (check(job + END).ok, kinds(check(job + END).warnings)) == (True, ["mid-air"])
    assert kinds(check(job + "G1 Z55\n").faults) == ["collision"]


def test_allowing():
    job = BOTH + "G1 X-90 Y0\n" + END
    for report in (check(job, allow=["Collision,flow"]), check(job + " ; Gcode-host: allow collision\r\n")):
        assert (report.faults, report.warnings) == ((), ())
        assert f"Allowed: collision, first on line {NEXT_LINE}." in report.notes
    assert not check(job, allow=["mid-air"]).ok


@pytest.mark.parametrize("kind", ["unreachable", "out-of-travel", "temperature", "cold-extrusion"])
def test_reach_travel_and_heat_cannot_be_allowed(kind):
    job = f"; gcode-host: allow {kind}\nG28\nG1 X20\nG1 Z5 E1\nG1 Y-200\nM104 S900\n"
    assert kind in kinds(check(job).faults)
    with pytest.raises(InputError, match="cannot be allowed"):
        check(job, allow=[kind])


def test_the_height_that_clears_a_way():
    source = JobSource.from_text(BOTH)
    part = Run(Job.of(source, machine())).complete(source.blocks()).printing.part
    assert part.clear_height_mm((-90, 0), (0, 0)) == pytest.approx(10)
    assert part.clear_height_mm((-24, -30), (-24, 30)) == pytest.approx(7)  # the hotend, 3 mm up
    assert part.clear_height_mm((0, 60), (10, 60)) == 0
    assert (part.top_mm, part.radius_mm) == pytest.approx((10, math.hypot(50, 10)))


@pytest.mark.parametrize(
    ("feed", "settings", "words"),
    [
        (6000, "", None),
        (18000, "", "flow is 72 mm³/s, past the 50"),
        (18000, "; filament_max_volumetric_speed = 90\n", None),
        (6000, "; max_volumetric_speed = 0\n; filament_max_volumetric_speed = 15,20\n", "15 mm³/s set in"),
    ],
)
def test_flow(feed, settings, words):
    report = check(START + tower_of(square(0, 0, 30)) + f"G1 X30 E6 F{feed}\n" + END + settings)
    assert [words in each.message for each in report.warnings if each.kind == "flow"] == [True] * bool(words)
    assert report.peak_flow_mm3_s.value == pytest.approx(0.1 * math.pi * 1.75**2 / 4 * feed / 60, abs=0.001)
    assert (report.peak_flow_mm3_s.line, report.peak_speed_mm_s.value) == (35, feed / 60)


PAUSES = """[gcode_macro PAUSE]
rename_existing: PAUSE_BASE
gcode:
  PAUSE_BASE
  G91
  G1 Z50
  G90
  G1 X0 Y100
[gcode_macro M600]
gcode: PAUSE
"""


def test_the_height_above_which_a_pause_would_fail():
    ceiling_mm = 370 + math.sqrt(280**2 - 130**2) - math.sqrt(280**2 - 30**2) - 50
    assert check(START + tower_of(square(0, 0, 10), up_to(285)) + END, PAUSES).warnings == ()
    job = START + tower_of(square(0, 0, 10), up_to(300)) + END
    (warning,) = check(job, PAUSES).warnings
    said_mm = float(re.match(r"PAUSE and M600 would fail above Z([\d.]+),", warning.message)[1])
    assert (warning.kind, said_mm) == ("pause-ceiling", pytest.approx(ceiling_mm, abs=0.15))
    assert job.split("\n")[warning.line - 3] == "G1 Z293.000"


def test_the_parts_size_leaves_out_the_purge():
    purge = "G1 X-60 Y-90 Z0.2\nG1 X60 E6\nG1 Y-89.6\nG1 X-60 E6\n"
    report = check(START + purge + tower_of(square(0, 0, 10)))
    assert (report.part_extents.min_mm[:2], report.extents.min_mm[:2]) == ((-10, -10), (-60, -90))


def seeded_job(rng):
    """Objects printed one at a time, with ways between them and a park move that may be too low."""
    lines, top_mm = ["G28", "M83", "G1 Z30 F12000"], 0.0
    for x, y in rng.sample([(-30, -18), (30, -18), (0, 34), (0, 0)], rng.randint(1, 3)):
        size, turn, sides = rng.uniform(4, 12), rng.uniform(0, math.tau), rng.randint(3, 6)
        angles = [turn + math.tau * side / sides for side in range(sides)]
        corners = [(x + size * math.cos(angle), y + size * math.sin(angle)) for angle in angles]
        lines += [f"G1 Z{top_mm + 1:.1f}", "G1 X{:.3f} Y{:.3f} F3600".format(*corners[-1])]
        if rng.random() < 0.15:
            lines[-2] = "G1 Z0.6"
        heights = [0.6 * layer for layer in range(1, rng.randint(3, 12))]
        lines.append(tower_of(corners, heights).replace("E0.05", "E1"))
        top_mm = max(top_mm, heights[-1])
    for _ in range(rng.randint(1, 2)):
        z_mm = rng.choice([top_mm + 1, 0.6 * rng.randint(1, 10), 0.6 * rng.randint(1, 3)])
        away = rng.uniform(-25, 25), rng.uniform(-25, 25)
        arc = f"G2 I{rng.uniform(-15, 15):.3f} J{rng.uniform(2, 15):.3f}"
        lines += [f"G1 Z{top_mm + 1:.1f}", f"G1 X{x + away[0]:.3f} Y{y + away[1]:.3f}", f"G1 Z{z_mm:.1f}"]
        lines.append(rng.choice([f"G1 X{x - away[0]:.3f} Y{y - away[1]:.3f}", arc]))
    return "\n".join([*lines, "G28", ""])


def test_the_simulator_agrees():
    printer = machine("[extruder]\nmin_extrude_temp: 0\nmax_extrude_cross_section: 9\n")
    seeds, collisions, disagreements = 1000 if os.environ.get("GCODE_HOST_LONG_TESTS") else 16, 0, []
    for seed in range(seeds):
        job = seeded_job(random.Random(seed))
        collides = "collision" in kinds(api.check(JobSource.from_text(job), printer).faults)
        allowed = JobSource.from_text(job + "; gcode-host: allow collision\n")
        said = " ".join(api.print_job(allowed, printer, simulate=True).simulated.violations)
        depth_mm = max(map(float, re.findall(r"([\d.]+) mm into the part", said)), default=0.0)
        collisions += collides
        if collides != (depth_mm > 1):
            disagreements.append((seed, collides, depth_mm))
    assert disagreements == []
    assert seeds / 6 < collisions < seeds * 5 / 6


def test_every_command_refuses_a_collision_unless_it_is_allowed(tmp_path):
    job, out = JobSource.from_text(BOTH + "G1 X-90 Y0\n" + END), tmp_path / "out.csv"
    with pytest.raises(api.JobRefused, match=r"fault\[collision\]"):
        api.compile(job, machine(), out)
    assert not out.exists()
    assert api.compile(job, machine(), out, allow="collision").bytes_written == out.stat().st_size
    assert [api.preview(job, machine(), out, allow=allow).ok for allow in ((), ["collision"])] == [
        False,
        True,
    ]
