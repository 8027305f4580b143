import math

import pytest

from gcode_host.errors import HostError
from gcode_host.extras.idle_timeout import BED_KEPT_WARM_S
from gcode_host.printer.job.state import JobState
from tests.printer.support import END, START, bench, rings

OWNERS_MACROS = """
[pause_resume]
[gcode_macro PAUSE]
rename_existing: PAUSE_BASE
gcode:
    PAUSE_BASE
    G91
    G1 E-2 F2100
    G1 Z{params.Z|default(10)} F900
    G90
    G1 X0 Y-80 F6000
    M104 S150
[gcode_macro RESUME]
rename_existing: RESUME_BASE
gcode:
    G91
    G1 E2 F2100
    RESUME_BASE
[gcode_macro CANCEL_PRINT]
rename_existing: CANCEL_BASE
gcode:
    TURN_OFF_HEATERS
    CANCEL_BASE
    G28
"""
SENSOR = "[filament_switch_sensor runout]\nswitch_pin: ^PD3\nrunout_gcode: M118 feed me\n"
MESH_AND_SHAPER = """
[input_shaper]
shaper_freq_x: 40
shaper_freq_y: 45
[extruder]
pressure_advance: 0.05
[bed_mesh]
mesh_radius: 50
[bed_mesh default]
version: 1
points: 0.1, 0.1, 0.1
  0.0, 0.05, 0.1
  -0.05, 0.0, 0.1
x_count: 3
y_count: 3
mesh_x_pps: 2
mesh_y_pps: 2
algo: lagrange
tension: 0.2
min_x: -50
max_x: 50
min_y: -50
max_y: 50
"""


def test_a_pause_ends_the_extrusion_within_a_second_and_parks_beside_the_part():
    with bench() as it:
        it.start()
        it.until_fed(5)
        fed_mm, most_mm = it.world.filament_mm, []
        it.printer.loop.call_every(0.02, lambda: most_mm.append(it.world.filament_mm))
        it.printer.wait_for(it.printer.pause)
        assert max(most_mm) - fed_mm < 0.8
        x_mm, y_mm, z_mm = it.world.nozzle_mm
        assert it.printer.state == "paused" and math.hypot(x_mm, y_mm) > 30 and z_mm > 10
        it.printer.resume()
        it.assert_finishes()


@pytest.mark.parametrize("extra", ["", OWNERS_MACROS, MESH_AND_SHAPER + OWNERS_MACROS])
def test_many_pauses_lose_nothing(extra):
    with bench(extra) as it:
        job = it.start(rings(start=START + "BED_MESH_PROFILE LOAD=default\n" * ("bed_mesh" in extra)))
        it.until_fed(0.1 * bool(extra))
        for delay_s in (*(() if extra else (0.0, 2.0, 4.0)), *[1.0] * 9):
            it.run_for(delay_s)
            it.printer.wait_for(it.printer.pause)
            assert job.is_paused
            it.printer.wait_for(it.printer.resume)
            it.until(lambda: job.state is JobState.PRINTING)
        assert job.layer > 1
        it.assert_finishes()


def test_resume_restores_every_mode():
    with bench() as it:
        it.start()
        it.until_fed(5)
        it.printer.wait_for(it.printer.pause)
        it.printer.execute("G1 X-60 Y0 Z2 F6000\nM82\nG92 E50 X3\nM107\nG18\nG20\nG91")
        it.printer.resume()
        it.until_fed(8)
        assert it.world.fans["fan"].level == pytest.approx(0.5, abs=0.01)
        it.assert_finishes()


def test_a_pause_in_the_middle_of_an_arc():
    with bench() as it:
        it.start(START + "G1 X20 Y0 Z0.3 F9000\nG3 I-20 J0 E4 F1800\nG2 I-15 J0 E3\n" + END)
        it.until_fed(1)
        it.printer.wait_for(it.printer.pause)
        it.printer.resume()
        it.assert_finishes()


@pytest.mark.parametrize(
    ("extra", "line"), [("", "PAUSE"), (OWNERS_MACROS, "PAUSE"), (OWNERS_MACROS, "M600")]
)
def test_a_pause_at_the_top_of_the_dome_fits_and_comes_back(extra, line):
    with bench(extra) as it:
        it.start(rings(layers=12, first_z_mm=288.4, radius_mm=5, end=""))
        it.until(lambda: it.printer.job.layer == 10)
        it.printer.submit(line)
        it.until(lambda: it.printer.state == "paused" and it.printer.is_idle)
        assert 291.5 < it.world.nozzle_mm[2] < 295.6
        it.printer.execute("G28")
        it.printer.resume()
        it.assert_finishes()  # The owner's PAUSE is refused before it retracts, so RESUME must not prime.


@pytest.mark.parametrize("extra", ["", OWNERS_MACROS])
def test_m600_waits_for_the_owner(extra):
    with bench(extra) as it:
        job = it.start(rings(between={3: "M600"}))
        it.until(lambda: job.is_paused)
        it.run_for(30)
        assert job.line == rings(between={3: "M600"}).split("\n").index("M600") + 1
        assert it.printer.state == "paused" and it.world.nozzle_mm[2] > 10 and it.world.filament_mm < 8.4
        it.printer.execute("M109 S205\nM83\nG1 E20 F600\nRESUME")
        it.assert_finishes(extra_mm=20)


def test_a_macro_that_pauses_takes_effect_at_once_on_a_long_move():
    with bench("[gcode_macro CHANGE]\ngcode: M600\n") as it:
        it.start(START + "G1 X-50 Y0 Z0.3 F9000\nG1 X50 E10 F600\n" + END)
        it.until_fed(1)
        it.printer.execute("CHANGE")
        assert it.printer.state == "paused" and it.world.filament_mm < 2
        it.printer.resume()
        it.assert_finishes()


def test_a_runout_pauses_unless_the_sensor_is_disabled():
    with bench(SENSOR) as it:
        sensor = it.world.filament_sensors["runout"]
        job = it.start()
        it.until_fed(3)
        sensor.press(False)
        it.until(lambda: it.has_said("feed me"), 10)
        assert job.is_paused
        sensor.press(True)
        it.printer.execute("SET_FILAMENT_SENSOR SENSOR=runout ENABLE=0\nRESUME")
        it.until_fed(8)
        sensor.press(False)
        it.assert_finishes()


def test_a_very_long_pause_turns_the_heaters_off_but_the_towers_hold():
    with bench("[idle_timeout]\ntimeout: 30\n") as it:
        it.start()
        it.until_fed(5)
        it.printer.wait_for(it.printer.pause)
        it.run_for(BED_KEPT_WARM_S + 400)
        assert it.heaters_are_off and it.world.motors["stepper_a"].is_enabled
        with pytest.raises(HostError, match="part may be loose"):
            it.printer.wait_for(it.printer.resume)
        assert it.heaters_are_off
        it.printer.resume()
        it.assert_finishes()


def test_a_hotend_that_goes_cold_pauses_the_job_before_it_extrudes():
    with bench() as it:
        job = it.start(rings(layers=12))
        it.until_fed(2)
        it.printer.execute("M104 S0")
        it.until(lambda: job.is_paused)
        assert "min_extrude_temp" in job.message and it.world.heaters["extruder"].temperature_c > 130
        it.printer.resume()
        it.assert_finishes()


def test_a_job_that_extrudes_while_still_heating_waits():
    with bench(heating_k_s={"extruder": 1.0}) as it:
        it.start(rings(start="G28\nM83\nM104 S200\nG4 S80\n"))
        it.until_fed(0.01)
        assert it.world.heaters["extruder"].temperature_c >= 169
        it.assert_finishes()


@pytest.mark.parametrize("extra", ["", OWNERS_MACROS])
@pytest.mark.parametrize("is_paused", [False, True])
def test_cancel_turns_the_heaters_off_lifts_and_allows_another_job(extra, is_paused):
    with bench(extra) as it:
        job = it.start()
        it.until_fed(5)
        if is_paused:
            it.printer.wait_for(it.printer.pause)
        it.printer.wait_for(it.printer.cancel)
        it.run_for(1)
        assert (job.outcome, it.printer.state) == ("cancelled", "cancelled")
        assert it.heaters_are_off and it.world.nozzle_mm[2] > 10 and not it.printer.is_resumable
        fed_mm = it.world.filament_mm
        it.start(rings(layers=1, first_z_mm=1, radius_mm=40))
        it.assert_finishes(extra_mm=fed_mm)


@pytest.mark.parametrize("after_s", [1.0, 12.0])
def test_cancel_interrupts_homing_and_heating(after_s):
    with bench() as it:
        job = it.start()
        it.printer.loop.call_later(after_s, it.printer.cancel)
        it.until(lambda: job.outcome, after_s + 1)
        it.run_for(1)
        assert job.outcome == "cancelled" and it.heaters_are_off and it.world.violations() == []


def test_a_job_that_cancels_itself_runs_no_later_line():
    with bench() as it:
        job = it.start(rings(between={2: "CANCEL_PRINT"}))
        it.until(lambda: job.outcome)
        assert job.outcome == "cancelled" and it.world.filament_mm == pytest.approx(4.187, abs=0.02)


def test_a_cancel_macro_that_releases_the_motors_still_ends_with_a_lift():
    with bench("[gcode_macro CANCEL_PRINT]\nrename_existing: BASE\ngcode:\n  BASE\n  M84\n") as it:
        it.start()
        it.until_fed(2)
        it.printer.wait_for(it.printer.cancel)
        assert it.world.nozzle_mm[2] > 10 and it.world.lost_steps == 0


def test_an_object_that_is_excluded_during_a_pause_is_left_out():
    def ring(name, x_mm):
        arcs = f"G1 X{x_mm} Y0 F9000\nG2 I10 E1 F1800\n" + "G2 I10 E1\n" * 9
        return f"EXCLUDE_OBJECT_START NAME={name}\n{arcs}EXCLUDE_OBJECT_END\n"

    with bench() as it:
        it.start(START + "G1 Z0.3 F9000\n" + ring("A", -40) + ring("B", 20) + END)
        it.until_fed(1)
        it.printer.execute("PAUSE\nEXCLUDE_OBJECT NAME=A\nRESUME")
        it.assert_finishes(within_s=0.3, extra_mm=-8.7)
