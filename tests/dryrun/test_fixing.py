"""`check --fix`"""

import gzip
import json
import math
import os
import random
from functools import reduce
from operator import xor
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from gcode_host.cli import cli
from gcode_host.dryrun import Job
from gcode_host.dryrun.bed import slicer_figures
from gcode_host.dryrun.fixing import fix_job
from gcode_host.gcode.source import JobSource
from kinematics import Pose
from machines import load_machine, profile_names
from tests.dryrun.jobs import END, START, check, machine, square, tower_of, up_to
from tests.peer.support import DICTIONARY, PEER, needs_peer
from tests.support import REFERENCE_CFG
from tools.bench.race import Race

SEEDS = range(200 if os.environ.get("GCODE_HOST_LONG_TESTS") else 12)
SIDEWAYS = "G28\nG1 X20 F3000 ; away\nG1 Z5\n"


def fixed(gcode, extra="", placement=Pose()):  # noqa: B008
    source, report = fix_job(Job.of(JobSource.from_text(gcode), machine(extra), placement))
    assert report.ok, report.faults
    return b"".join(source.saved_pieces())


def beads(gcode, extra="", placement=Pose()):  # noqa: B008
    """A row for each: its start, its end and its filament."""
    job = Job.of(JobSource.from_text(gcode), machine(extra), placement)
    moves = np.concatenate([chunk.moves for chunk in job.interpreter().run(job.source.blocks())])
    start, end = moves["start_mm"], moves["end_mm"]
    rows = np.column_stack([start[:, :3], end[:, :3], end[:, 3] - start[:, 3]])
    return rows[(rows[:, 6] > 0) & (start[:, :2] != end[:, :2]).any(axis=1)]


def run(*arguments, config=REFERENCE_CFG, **options):
    arguments = ["check", "--machine", config, *arguments]
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False, **options)


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_every_other_byte_is_kept(end, mark):
    lines = [b"; 200 \xb0C", b"g28 ", b"", b"G1 X20 F3000 ; away", b"\tG1  Z5.000"]
    note = b"; Fixed by gcode-host: line 4, out-of-travel: descend 9.51 mm before moving sideways"
    expected = [lines[0], note, *lines[1:3], b"G1 Z360.49 F3000", *lines[3:]]
    assert fixed(mark + end.join(lines)) == mark + end.join(expected)


def test_the_command_writes_only_a_job_that_passes_and_never_its_input(tmp_path):
    job, out = tmp_path / "job.gcode", tmp_path / "out.gcode"
    job.write_text(SIDEWAYS + "M104 S900\n")
    result = run(job, "--fix", "-o", out)
    assert (result.exit_code, out.exists()) == (1, False)
    assert "Nothing is written" in result.stdout
    job.write_bytes(packed := gzip.compress(SIDEWAYS.encode()))
    for arguments in (["--fix"], ["-o", out], ["--fix", "-o", job], [job, "--fix", "-o", out]):
        assert run(job, *arguments).exit_code == 2
    assert json.loads(run(job, "--fix", "-o", out, "--json").stdout)["ok"]
    assert (run(out).exit_code, job.read_bytes()) == (0, packed)


def test_as_a_slicers_script_it_changes_the_file(tmp_path):
    (job := tmp_path / "job.gcode.pp").write_text(SIDEWAYS)
    assert run(job, "--fix", env={"SLIC3R_PP_OUTPUT_NAME": "bracket.gcode"}).exit_code == 0
    assert job.read_bytes() == fixed(SIDEWAYS)


def test_a_fix_in_a_macro_is_shown_and_not_applied():
    job = Job.of(JobSource.from_text("G28\nAWAY\n"), machine("[gcode_macro AWAY]\ngcode: G1 X20\n"))
    source, report = fix_job(job)
    assert source is None
    assert "that line of AWAY" in report.faults[0].fix


def test_two_fixes_that_would_cancel_each_other():
    # Alone, each lift fits once it is cut to the room above where it starts.
    job = "G28\nG1 Z335 F3000\nG1 Y100\nG91\nG1 Z10\nG1 Z-8\nG1 Z9\nG1 Y-3 Z-6\nG1 Z12\n"
    assert check(fixed(job)).ok


def numbered(line):
    return f"{line}*{reduce(xor, line.encode())}"


MACROS = "[gcode_macro PARK]\ngcode: G1 X5 Y-60\n[gcode_macro STEPS]\ngcode: G91\n"
WAYS_TO_WRITE = {
    "one axis": "G1 X20 E1\nG1 Y20 E1\ng1x-5e1",
    "arcs": "G2 X20 I5 E1\nG3 J4 E1\nG2 X10 Y0 R9 E1",
    "relative": "G91\nG1 X5 E1\nG1 Y-3 E0.5\nG2 X4 I2 E1\nG90\nG1 Y9 E1",
    "relative by a macro": "STEPS\nG1 X5 E1\nG90\nG1 Y9 E1",
    "after a macro": "PARK\nG1 X8\nG1 Y2 E1",
    "a new origin": "G92 X3\nG1 X9 E1\nG1 Y5 E1\nG1 Z1\nG92\nG1 X4 E1",
    "inches": "G20\nG1 X1 E0.04\nG21\nG1 Y7 E1",
    "remarks and checksums": "(X1) G1 (Y2) X20 E1 ; X3\n" + numbered("N7 G1 Y12 E1"),
}


@pytest.mark.parametrize("pose", [Pose(7.5, -3), Pose(-4, 9, 33)])
@pytest.mark.parametrize("name", WAYS_TO_WRITE)
def test_a_placement_is_written_into_the_lines(name, pose):
    job = f"{START}G1 X10 Y0 Z0.3\n{WAYS_TO_WRITE[name]}\n{END}"
    assert beads(fixed(job, MACROS, pose), MACROS) == pytest.approx(beads(job, MACROS, pose), abs=0.003)


@pytest.mark.parametrize("job", ["", "; nothing"])
def test_a_job_with_no_lines_to_move(job):
    assert fixed(job, placement=Pose(1, 2)).endswith(f"--shift 1,2\n{job}".encode())


def test_outlines_move_with_the_job():
    job = "EXCLUDE_OBJECT_DEFINE NAME=a1,2 CENTER=10,0 POLYGON=[[0,0],[20,-1.5]]\n"
    assert fixed(job, placement=Pose(1, 2, 90)).endswith(b"NAME=a1,2 CENTER=1,12 POLYGON=[[1,2],[2.5,22]]\n")


def test_a_turn_that_the_lines_cannot_hold_writes_nothing():
    job = START + "G1 X10 Y0 Z0.3\nG18\nG2 X14 I2 E0.2\n"
    source, report = fix_job(Job.of(JobSource.from_text(job), machine(), Pose(heading_deg=45)))
    assert (source, report.ok) == (None, False)


def faulty_job(rng):
    """Returns the job, and the lines that print its objects. It has one fault or several."""
    flaws = set(rng.sample(["sideways", "corner", "purge", "collision", "lift", "park"], rng.randint(1, 4)))
    x, y = (rng.uniform(100, 150), rng.uniform(100, 150)) if "corner" in flaws else (0, 0)
    top = rng.randint(6, 12)
    first = tower_of(square(x - 25, y, rng.uniform(5, 12)), up_to(top))
    second = tower_of(square(x + 25, y + rng.uniform(-5, 5), 8))
    lines = ["G28", "M109 S200", "M83", "G1 F6000"]
    lines += [f"G1 X{x + 10:.2f} Y{y:.2f}"] if "sideways" in flaws else []
    lines += ["G1 Z5"]
    if "purge" in flaws:
        radius = rng.randint(130, 145)
        lines += [f"G1 X{x - radius:.2f} Y{y:.2f} Z0.3", f"G3 X{x:.2f} Y{y - radius:.2f} I{radius} J0 E15"]
    objects = [first, *([] if "collision" in flaws else [f"G1 X{x + 25:.2f} Y{y:.2f}"]), second]
    lines += [*objects, f"G1 Z{top + 2}"]
    lines += [f"G1 X{x:.2f} Y{y + rng.randint(130, 200):.2f}"] if "park" in flaws else []
    lines += ["G91", f"G1 Z{rng.randint(372, 400)}", "G90"] if "lift" in flaws else []
    return "\n".join([*lines, END]), "\n".join([START, *objects])


def edge_lengths(rows):
    """They stay the same when a part is moved or turned whole."""
    return np.hypot(*(rows[:, None, :2] - rows[None, :, 3:5]).T)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fixed_job_passes_and_lays_down_the_same_part(seed):
    job, objects = faulty_job(random.Random(seed))
    assert not check(job).ok
    text = fixed(job)
    assert check(text).ok
    wanted = beads(objects)
    laid = beads(text)[-len(wanted) :]
    assert laid[:, [2, 5, 6]] == pytest.approx(wanted[:, [2, 5, 6]])
    assert np.abs(edge_lengths(laid) - edge_lengths(wanted)).max() < 0.002


@needs_peer
@pytest.mark.parametrize("seed", SEEDS[:40])
def test_klipper_prints_a_fixed_job(seed, tmp_path):
    (config := tmp_path / "printer.cfg").write_text(REFERENCE_CFG.read_text() + "[gcode_arcs]\n")
    (job := tmp_path / "fixed.gcode").write_bytes(fixed(faulty_job(random.Random(seed))[0]))
    race = Race(job, config, Path(DICTIONARY), PEER, tmp_path)
    assert race.run("peer").exit_status == 0, race.log("peer").read_text()[-300:]


@pytest.mark.parametrize("name", profile_names())
def test_the_figures_for_the_slicer_fit_and_are_not_timid(name):
    printer = load_machine(name)
    figures = slicer_figures(printer)

    def fits(diameter_mm, height_mm):
        turns = [math.radians(degrees) for degrees in range(0, 360, 30)]
        radius_mm = diameter_mm / 2 - 1e-4
        moves = [f"G1 X{radius_mm * math.cos(turn):.5f} Y{radius_mm * math.sin(turn):.5f}" for turn in turns]
        park = "G1 X{} Y{}".format(*figures.park_mm)
        lines = ["G28", "M109 S200", *figures.purge, f"G1 Z{height_mm}", *moves, park]
        job = Job.of(JobSource.from_text("\n".join(lines)), printer)
        return fix_job(job).source is job.source

    assert fits(figures.diameter_mm, figures.height_mm)
    assert not fits(figures.diameter_mm + 1.1, 10)
    assert not fits(figures.diameter_mm, figures.height_mm + 1.1)
