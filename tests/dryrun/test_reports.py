"""Small jobs made after owners' public reports."""

import json

import pytest

from gcode_host.dryrun import check_job
from gcode_host.gcode.source import JobSource
from machines import load_machine
from tests.support import CASES, REFERENCE_CFG

REPORTS = CASES / "reports"
EXPECTED = json.loads((REPORTS / "expect.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_report(name):
    config, expected = REPORTS / f"{name}.cfg", EXPECTED[name]
    machine = load_machine(str(config if config.exists() else REFERENCE_CFG))
    report = check_job(JobSource(REPORTS / f"{name}.gcode"), machine)
    if "faults" in expected:
        assert {fault.kind for fault in report.faults} == set(expected["faults"])
    assert {warning.kind for warning in report.warnings} >= set(expected.get("warnings", ()))
    said = " ".join(f"{each.message} {each.hint} {each.fix}" for each in report.faults + report.warnings)
    for word in expected.get("mentions", ()):
        assert word in said
    if expected.get("keeps_part"):
        assert all(fault.edits and not fault.placement for fault in report.faults)
