"""What a pause says, and the guided change of filament."""

import numpy as np
import pytest

from gcode_host.errors import HostError
from tests.printer.support import bench, rings

CHANGE = "UNLOAD_FILAMENT\nLOAD_FILAMENT\nPURGE_FILAMENT"
SENSOR = "[filament_switch_sensor runout]\nswitch_pin: ^PD3\n"
PARKING_MACROS = """
[gcode_macro PAUSE]
rename_existing: PAUSE_BASE
gcode:
    PAUSE_BASE
    G91
    G1 E-1 F2100
    G1 Z10 F900
    G90
    G1 X0 Y60 F6000
[gcode_macro RESUME]
rename_existing: RESUME_BASE
gcode:
    G91
    G1 E1 F2100
    RESUME_BASE
"""


def settle(it):
    it.until(lambda: it.printer.state == "paused" and it.printer.is_idle)
    it.run_for(0.5)


def dialog(it):
    return "\n".join(it.printer.console.open_prompt)


def assert_rest_is_whole(it, owed_mm):
    """The nozzle was full at the furthest feed. From there, exactly what the job still owed must come out."""
    full_mm = np.max(it.fed_mm)
    it.printer.execute("RESUME")
    it.until(lambda: it.printer.job.outcome)
    assert it.printer.job.outcome == "complete"
    assert it.world.filament_mm - full_mm == pytest.approx(owed_mm, abs=0.02)
    assert it.world.violations() == [] and not dialog(it)


def watch_filament(it):
    it.fed_mm = []
    it.printer.loop.call_every(0.001, lambda: it.fed_mm.append(it.world.filament_mm))


@pytest.mark.parametrize("macros", ["", PARKING_MACROS], ids=["plain", "owners-pause"])
@pytest.mark.parametrize("lines", ["M600", "G1 E-4 F2400\nM600\nG1 E4"], ids=["primed", "retracted"])
def test_m600_leads_through_a_change_and_leaves_no_gap_or_blob(macros, lines):
    with bench(macros) as it:
        it.start(rings(2, between={2: lines}))
        settle(it)
        assert it.has_said("The job asks for a pause: M600")
        assert "Unload|UNLOAD_FILAMENT|primary" in dialog(it)
        before_mm = it.world.filament_mm
        it.printer.execute("UNLOAD_FILAMENT")
        assert it.world.filament_mm == pytest.approx(before_mm - 100, abs=0.02)
        assert "Load|LOAD_FILAMENT|primary" in dialog(it)
        it.printer.execute("LOAD_FILAMENT LENGTH=120\nPURGE_FILAMENT")
        assert "Resume|RESUME|primary" in dialog(it)
        watch_filament(it)
        it.printer.execute("PURGE_FILAMENT LENGTH=2")
        assert_rest_is_whole(it, it.report.filament_mm / 2)


def test_a_runout_leads_through_it_too_and_a_cooled_nozzle_is_heated():
    with bench(SENSOR) as it:
        it.start()
        it.until_fed(3)
        it.world.filament_sensors["runout"].press(False)
        settle(it)
        assert it.has_said("The filament has run out.") and "Change the filament" in dialog(it)
        it.printer.execute("M104 S0\nG4 S200")
        it.printer.execute(CHANGE)
        assert it.has_said("Heating to 200 °C")
        it.world.filament_sensors["runout"].press(True)
        it.run_for(1)
        it.printer.execute("RESUME")
        it.assert_finishes(extra_mm=-1 - 100 + 50 - 1 + 25)  # Parking and loading each draw 1 mm back.


def test_resuming_with_the_filament_out_is_refused_once():
    with bench() as it:
        it.start(rings(2, between={2: "M600"}))
        settle(it)
        it.printer.execute("UNLOAD_FILAMENT")
        with pytest.raises(HostError, match="unloaded"):
            it.printer.execute("RESUME")
        assert it.printer.state == "paused" and dialog(it)
        it.printer.execute("RESUME")
        it.until(lambda: it.printer.job.outcome == "complete")


def test_the_steps_are_refused_while_printing_and_need_a_temperature_with_no_job():
    with bench() as it:
        with pytest.raises(HostError, match="temperature first"):
            it.printer.execute("LOAD_FILAMENT")
        it.start()
        it.until_fed(3)
        with pytest.raises(HostError, match="Pause it first"):
            it.printer.execute("UNLOAD_FILAMENT")
        it.printer.pause()
        settle(it)
        assert it.has_said("The pause was asked for.\n// RESUME goes on") and not dialog(it)
        it.printer.execute("M600")
        it.run_for(0.5)
        assert dialog(it)
        it.printer.emergency_stop()
        it.run_for(1)
        assert not dialog(it)


@pytest.mark.parametrize("line", ["M0 Put the nuts in", "PAUSE ; magnets", "M601", "HOLD_ON"])
def test_a_pause_quotes_the_line_that_asks_for_it(line):
    with bench("[gcode_macro HOLD_ON]\ngcode:\n  M117 hello\n  PAUSE\n") as it:
        it.start(rings(2, between={2: line}))
        settle(it)
        assert it.has_said(f"The job asks for a pause: {line}\n") and not dialog(it)


def test_the_owners_macros_come_first():
    macros = "[gcode_macro M600]\ngcode:\n  PAUSE\n[gcode_macro LOAD_FILAMENT]\ngcode: M118 mine\n"
    macros += "[gcode_macro TIDY]\ngcode: PURGE_FILAMENT\n"  # which does nothing under Klipper
    with bench(macros) as it:
        it.start(rings(2, between={2: "M600"}))
        settle(it)
        assert not dialog(it)
        it.printer.execute("LOAD_FILAMENT\nTIDY\nRESUME")
        assert it.has_said("mine")
        it.assert_finishes()
