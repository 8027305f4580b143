"""What slicers write for Marlin, RepRapFirmware and Prusa's firmware."""

import pytest

from gcode_host.extras.heaters import WaitForHeater
from gcode_host.extras.pause_resume import Pause, Resume
from tests.gcode.support import EVERYTHING, READY, Run, macro

PRINTED = READY + "G1 X5 E0.1\n"


@pytest.mark.parametrize(
    "line",
    [
        "G28 O", "G28 R5", "G28 Z0 F300", "G28 X0 Y0 E0", "M106 T0 S100", "M107 T0", "M221 D0 S95", "G10 S1",
        "M200 D0", "M200 D", "M200 S0 D1.75", "ACTIVATE_EXTRUDER EXTRUDER=extruder", "M24",
    ],
)  # fmt: skip
def test_a_line_that_means_the_same_everywhere_passes(line):
    run = Run(line, EVERYTHING)
    assert (run.faults, run.warnings) == ([], [])


@pytest.mark.parametrize("line", ["M140 S60", "M190 S60", "M84 S600"])
def test_what_cannot_apply_is_a_warning(line):
    run = Run(line)
    assert (run.faults, run.warnings) == ([], ["ignored-command"])


@pytest.mark.parametrize(
    "line", ["M200 D1.75", "M200 S1", "M221 D1 S95", "G28 G1", "ACTIVATE_EXTRUDER EXTRUDER=b"]
)
def test_what_would_spoil_the_print_is_a_fault(line):
    assert len(Run(line).faults) == 1


@pytest.mark.parametrize("line", ["M0", "M0 Put the nut in", "M1", "M25", "M125", "M226", "M400 U1", "M601"])
def test_every_firmwares_pause_holds_the_job(line):
    parking = macro("PAUSE", "BASE_PAUSE", "G1 X50", options="rename_existing: BASE_PAUSE")
    live = Run(line, parking, live=lambda name: {}, start=PRINTED)
    assert [type(event) for event in live.events(Pause, Resume)] == [Pause]
    assert live.end_mm[0] == 50
    checked = Run(line, parking, start=PRINTED)
    assert (checked.warnings, checked.end_mm[0]) == (["pause"], 5)


def test_the_owners_pause_may_be_built_on_those_codes():
    run = Run("PAUSE", macro("PAUSE", "M25", "G1 X50") + macro("RESUME", "M24"))
    assert [type(event) for event in run.events(Pause, Resume)] == [Pause, Resume]
    assert run.end_mm[0] == 0


@pytest.mark.parametrize(("lines", "dwell_s"), [("M0 S5", 5), ("M1 P250 Wait", 0.25), ("M104 S0\nM0", 0)])
def test_a_timed_stop_and_one_that_ends_the_job_need_nobody(lines, dwell_s):
    run = Run(lines, start=PRINTED)
    assert (run.events(Pause), run.moves["dwell_s"].sum()) == ([], dwell_s)


def test_m116_waits_for_what_is_on():
    assert Run("M104 S200\nM116", start="").events(WaitForHeater) == [WaitForHeater("extruder")]


@pytest.mark.parametrize(
    ("lines", "factor"),
    [("M220 B", 1.5), ("M220 B S80", 0.8), ("M220 B\nM220 S80\nM220 R", 1.5), ("M220", 1)],
)
def test_the_speed_factor_is_kept_and_brought_back(lines, factor):
    assert Run(f"M220 S150\n{lines}").status("gcode_move")["speed_factor"] == factor
