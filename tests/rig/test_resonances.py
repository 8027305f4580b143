"""Real firmware streams the rig's ADXL345 while it shakes the effector."""

import tempfile

import numpy as np
import pytest

from gcode_host.printer.opening import open_printer
from gcode_host.tuning.csv_files import read_responses
from gcode_host.tuning.spectra import peaks_hz
from machines import load_machine
from tests.rig.support import RIG_CFG, assert_no_step_lost

SECTIONS = "\n[adxl345]\ncs_pin: PL0\n[resonance_tester]\naccel_chip: adxl345\nprobe_points: 0, 0, 200\n"


def test_the_planted_frequency_is_found(start_rig, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "printer.cfg").write_text(RIG_CFG.read_text() + SECTIONS)
    rig = start_rig("--ringing", "47.3")
    with open_printer(load_machine(tmp_path / "printer.cfg"), str(rig.port)) as printer:
        printer.execute("G28\nTEST_RESONANCES AXIS=X HZ_PER_SEC=4 OUTPUT=raw_data NAME=rig")
    state = rig.state()
    assert_no_step_lost(state)
    assert state["nozzle_mm"] == pytest.approx([0, 0, 200], abs=0.03)
    times_s = np.loadtxt(tmp_path / "raw_data_x_rig.csv", delimiter=",")[:, 0]
    (response,) = read_responses(tmp_path / "raw_data_x_rig.csv").values()
    rate_hz, kept_hz = 1 / np.median(np.diff(times_s)), len(times_s) / np.ptp(times_s)
    print(f"{rate_hz:.0f} samples a second, {kept_hz:.0f} kept; peaks {peaks_hz(response)}")
    assert rate_hz == pytest.approx(0.99 * 3200, abs=10) and kept_hz > 0.97 * rate_hz
    assert peaks_hz(response)[0] == pytest.approx(47.3, abs=0.5)
