import re

import pytest

from gcode_host import api
from tests.support import REFERENCE_CFG, ROOT

JOB = "G28\nG1 Z10 F3000\nG1 X10 Y0\nG29\n"
OPTIONS = {"placement": api.Placement((5, 0), 90), "ignore": ["G29"]}


def test_the_manuals_examples_run(capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL):
        exec(example, {})
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("3 unreachable")
    assert lines[1].startswith("complete") and lines[-1].startswith("complete")


def test_every_call_places_a_job_alike(tmp_path):
    job = tmp_path / "job.gcode"
    job.write_text(JOB)
    report = api.check(job, REFERENCE_CFG, **OPTIONS)
    assert report.final_position == pytest.approx((5, 10, 10))
    assert api.preview(job, REFERENCE_CFG, tmp_path / "out.csv", **OPTIONS) == report
    compiled = api.compile(job, REFERENCE_CFG, tmp_path / "out", **OPTIONS)
    assert compiled == (pytest.approx(report.motion_time_s, abs=1e-3), (tmp_path / "out").stat().st_size)
    printed = api.print_job(job, REFERENCE_CFG, simulate=True, **OPTIONS)
    assert printed.simulated.final_position == pytest.approx((5, 10, 10), abs=0.02)


def test_compile_raises_with_the_whole_report(tmp_path):
    with pytest.raises(api.JobRefused) as refusal:
        api.compile(api.JobSource.from_text(JOB + "G1 Z-1"), REFERENCE_CFG, tmp_path / "out")
    assert [fault.kind for fault in refusal.value.report.faults] == ["unsupported", "below-bed"]


def test_a_faults_placement_can_be_passed_back():
    job = api.JobSource.from_text("G28\nM109 S200\nG1 X200 Y200 Z0.2\nG1 X210 E1\nG1 Y210 E2\n")
    (fault,) = api.check(job, "anycubic-kossel-plus").faults
    assert api.check(job, "anycubic-kossel-plus", placement=fault.placement).ok
