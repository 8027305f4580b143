"""Owners' complete configurations print a small job on the simulated board."""

import json

import pytest
from click.testing import CliRunner

from gcode_host.cli import cli
from machines import load_machine
from tests.support import CORPUS, needs_corpus

pytestmark = needs_corpus

OWNERS = {path.parent.name: path for path in CORPUS.glob("configs/*/printer.cfg")} | {
    path.stem: path for path in CORPUS.glob("configs/stock/*.cfg")
}

HEAT = "M190 S60\nM109 S200\n"
START = "START_PRINT BED_TEMP=60 EXTRUDER_TEMP=200 T_BED=60 T_EXTRUDER=200\n"
SQUARES = "G90\nM83\nG1 Z5 F3000\nG1 X-10 Y-10\nM107\n" + "".join(
    f"G1 Z{z_mm}\nG1 X10 E0.6\nG1 Y10 E0.6\nG1 X-10 E0.6\nG1 Y-10 E0.6\n" for z_mm in (0.2, 0.4, 0.6)
)


def run(command, path, text, tmp_path, *options):
    job = tmp_path / "job.gcode"
    job.write_text(text)
    return CliRunner().invoke(cli, [command, str(job), "--machine", str(path), "--json", *options])


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.mark.parametrize("name", sorted(OWNERS))
def test_a_job_prints_through_the_owners_macros(name, tmp_path):
    macros = load_machine(OWNERS[name]).macros
    start = START * ("START_PRINT" in macros)
    end = next((f"{each}\n" for each in ("END_PRINT", "PRINT_END") if each in macros), "")
    homes = "G28" in macros["START_PRINT"].script.text if start else False
    result = run(
        "print", OWNERS[name], HEAT + start + "G28\n" * (not homes) + SQUARES + end, tmp_path, "--simulate"
    )
    assert result.exit_code == 0, result.output
    report = json.loads(result.stdout)
    simulated = report["simulated"]
    assert (simulated["lost_steps"], simulated["violations"]) == (0, [])
    assert simulated["filament_mm"] == pytest.approx(report["filament_mm"], abs=0.02)
    assert simulated["position_steps"] == report["position_steps"]


def test_a_start_macro_written_for_another_bed_is_caught(tmp_path):
    result = run("check", OWNERS["doron-velta"], "PRINT_START BED=60 EXTRUDER=200\n", tmp_path)
    faults = json.loads(result.stdout)["faults"]
    assert "unreachable" in {fault["kind"] for fault in faults}
    assert all(fault["line"] == 1 and ".cfg:" in fault["macro"]["name"] for fault in faults)


def test_that_start_macro_prints_once_its_unreachable_purge_is_ignored(tmp_path):
    job = "PRINT_START BED=60 EXTRUDER=200\n" + SQUARES + "PRINT_END\n"
    result = run("print", OWNERS["doron-velta"], job, tmp_path, "--simulate", "--ignore=NOZZLE_PURGE")
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout)["simulated"]["lost_steps"] == 0
