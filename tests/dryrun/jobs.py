"""Small jobs, and ways to check them."""

import math
from functools import cache

from gcode_host.dryrun import check_job
from gcode_host.gcode.source import JobSource
from kinematics import Pose
from machines.loader import read_machine
from tests.support import REFERENCE_CFG

START = "G28\nM109 S200\nM83\nG1 Z5 F6000\n"
END = "M104 S0\nG28\nM84\n"


@cache
def machine(extra="", text=None):
    return read_machine(REFERENCE_CFG, (text or REFERENCE_CFG.read_text()) + "\n" + extra)


def check(gcode, extra="", **options):
    return check_job(JobSource.from_text(gcode, "job.gcode"), machine(extra), **options)


def summary(findings):
    return [(finding.line, finding.kind, finding.count) for finding in findings]


def tower_of(corners, heights=(0.2, 0.4, 0.6, 0.8, 1.0)):
    """A polygon, printed at each height."""
    lines = []
    for z in heights:
        lines += [f"G1 Z{z:.3f}", "G1 X{:.3f} Y{:.3f}".format(*corners[-1])]
        lines += [f"G1 X{x:.3f} Y{y:.3f} E0.05" for x, y in corners]
    return "\n".join(lines) + "\n"


def up_to(top):
    """The heights of a tall part, with as few layers as still stand on each other."""
    return [0.2, 0.4, 0.6, 0.8, *range(1, math.ceil(top), 4), top]


def square(x, y, half):
    return [(x - half, y - half), (x + half, y - half), (x + half, y + half), (x - half, y + half)]


def check_fixed(gcode, finding):
    """The report once a finding's fix is applied, as its user would."""
    lines = gcode.split("\n")
    for edit in finding.edits:
        lines[edit.line - 1] = edit.text
    placement = finding.placement
    return check(
        "\n".join(lines), placement=Pose(*placement.shift_mm, placement.rotate_deg) if placement else Pose()
    )
