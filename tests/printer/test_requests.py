"""Requests are served in order, and a script leaves nothing half done behind it."""

from functools import partial

import pytest

from gcode_host.sim.beads import Tuning
from tests.printer.owner import (
    RING_MM,
    assert_finishes_whole,
    assert_whole,
    idle,
    is_refused,
    pause,
    printing,
    some,
    status,
)
from tests.printer.support import END, START, rings
from tools.soak.jobs import macro

LAMP = "[output_pin lamp]\npin: PC1\n"


def test_a_pause_does_not_overtake_a_resume():
    with printing() as it:
        pause(it)
        for after_s, line in enumerate(("M109 S240", "RESUME", "PAUSE")):
            it.world.at(it.world.now_s() + after_s, partial(it.printer.submit, line))
        it.run_for(120)
        assert it.printer.state == "paused" and it.world.nozzle_mm[2] > 1
        it.printer.resume()
        assert_finishes_whole(it)


def test_an_emergency_stop_overtakes_a_wait():
    with idle() as it:
        it.printer.submit("M190 S120")
        it.world.at(it.world.now_s() + 2, lambda: it.printer.submit("M112"))
        it.run_for(3)
        assert it.printer.fault and it.heaters_are_off


def test_a_cancel_cuts_a_wait_short_and_drops_what_was_queued():
    with printing(extra=LAMP) as it:
        pause(it)
        it.printer.submit("M190 S120")
        it.printer.submit("SET_PIN PIN=lamp VALUE=1\nRESUME")
        it.world.at(it.world.now_s() + 1, it.printer.cancel)
        it.run_for(5)
        assert (it.printer.state, it.world.outputs["lamp"].level) == ("cancelled", 0)
        assert it.heaters_are_off and it.world.temperature_c("heater_bed") < 80


@pytest.mark.parametrize(
    "script", some(["G91\nG1 Z500\nG90", "G91", "M82", "G92 X0 Y0", "G1 F60", "G20", "SLOPPY"], 6)
)
def test_a_typed_script_never_changes_the_job_s_modes(script):
    with printing(extra=macro("SLOPPY", "G91\nM82\nG1 F60")) as it:
        is_refused(it, script)
        assert_finishes_whole(it)


@pytest.mark.parametrize("wait", ["G4 P15000\nM400", "M190 S110", "G28\nG1 Z30 F120\nM400"])
def test_the_idle_timeout_counts_from_the_end_of_a_long_macro(wait):
    with idle("[idle_timeout]\ntimeout: 10\n" + macro("SOAK", f"M104 S200\n{wait}")) as it:
        it.printer.execute("SOAK")
        it.run_for(8)
        assert status(it, "extruder")["target"] == 200
        it.run_for(4)
        assert it.heaters_are_off


@pytest.mark.parametrize("wait", ["M190 S110", "G4 P15000\nM400"])
def test_timers_run_during_a_typed_wait(wait):
    with idle(LAMP + "[delayed_gcode light]\ngcode: SET_PIN PIN=lamp VALUE=1\n") as it:
        it.printer.execute("UPDATE_DELAYED_GCODE ID=light DURATION=3")
        set_s = it.world.now_s()
        it.printer.execute(wait)
        it.run_for(1)
        lamp = it.world.outputs["lamp"]
        assert (lamp.level, lamp.changed_s - set_s) == (1, pytest.approx(3, abs=1))


MESH = "[bed_mesh]\nmesh_radius: 20\nround_probe_count: 3\nhorizontal_move_z: 10\n"
BLTOUCH = "[bltouch]\nsensor_pin: ^PD3\ncontrol_pin: PB5\nz_offset: 2\n"
SWITCHED = "[probe]\npin: ^PD3\nz_offset: 2\nactivate_gcode: SET_PIN PIN=lamp VALUE=1\n"
SWITCHED += "deactivate_gcode: SET_PIN PIN=lamp VALUE=0\n"
PROBES = {
    "BLTouch": BLTOUCH,
    "BLTouch kept down": BLTOUCH + "stow_on_each_sample: False\n",
    "switched": SWITCHED,
    "switched, kept on": SWITCHED + "deactivate_on_each_sample: False\n",
}


@pytest.mark.parametrize("probe", PROBES)
@pytest.mark.parametrize("request_", some(["cancel", "stop"], 2))
def test_a_probe_is_put_away_when_its_job_is_ended(request_, probe):
    def is_out():
        return world.probe.is_deployed if "BLTouch" in probe else bool(world.outputs["lamp"].level)

    with idle(LAMP + MESH + PROBES[probe]) as it:
        world = it.world
        it.start(rings(layers=1, start=START + "BED_MESH_CALIBRATE\n"))

        def end_during_descent():
            if is_out() and world.nozzle_mm[2] < 8:
                timer.cancel()
                getattr(it.printer, request_)()

        timer = it.printer.loop.call_every(0.1, end_during_descent)
        it.until(lambda: it.printer.job.outcome)
        it.run_for(3)
        assert it.printer.state == "cancelled"
        assert not is_out()


def test_a_refused_move_does_not_make_the_printer_homed():
    with idle("[force_move]\nenable_force_move: True\n") as it:
        it.printer.execute("G28\nG1 Z30 F6000\nM400\nSET_KINEMATIC_POSITION CLEAR_HOMED=XYZ")
        steps = it.world.step_counts
        assert is_refused(it, "G1 Z20") and is_refused(it, "G1 Z20")
        it.run_for(2)
        assert (status(it, "toolhead")["homed_axes"], it.world.step_counts) == ("", steps)


def test_a_flow_that_printing_moves_cannot_take_is_refused():
    thick = "G1 X-20 Y0 F6000\nG1 X-10 E2.2 F600\n"  # 83% of max_extrude_cross_section
    text = rings(end="G1 Z1.5\n" + thick + END)
    with printing(text) as it:
        assert is_refused(it, "M221 S140")
        assert_finishes_whole(it, text)


def test_a_babystep_that_printing_moves_cannot_take_is_refused():
    text = rings()
    with printing(text) as it:
        assert is_refused(it, "SET_GCODE_OFFSET Z=55")
        assert_finishes_whole(it, text)


def test_a_babystep_that_only_the_end_code_cannot_take_is_accepted_with_a_word():
    text = rings(end="G1 X0 Y0 Z10 F6000\nG1 Z59.95\nM104 S0\n")
    with printing(text) as it:
        tunings = [Tuning(it.world.now_s(), lag_s=5, raised_mm=0.1)]
        it.said.clear()
        it.printer.execute("SET_GCODE_OFFSET Z_ADJUST=0.1 MOVE=1")
        it.run_for(1)
        assert it.said
        it.until(lambda: it.printer.state != "printing" and it.printer.is_idle)
        assert it.printer.state == "paused" and it.printer.job.message
        assert_whole(it.world, text, tunings=tunings)
        it.printer.execute("SET_GCODE_OFFSET Z=0\nRESUME")
        assert_finishes_whole(it, text, tunings=tunings)


DOOR = "[gcode_button door]\npin: ^PC2\npress_gcode:\n" + macro(
    "CHECK_DOOR",
    '{% if printer["gcode_button door"].state == "PRESSED" %}\n{action_raise_error("Shut the door")}\n'
    "{% endif %}",
)


def test_a_fault_in_a_line_pauses_after_the_moves_before_it_and_resume_tries_it_again():
    text = rings(between={4: "CHECK_DOOR"})
    with printing(text, DOOR) as it:
        it.world.buttons["door"].press()
        for _ in range(2):
            it.run_for(30)
            assert it.printer.state == "paused" and "Shut the door" in it.printer.job.message
            assert it.world.trail["filament_mm"].max() == pytest.approx(3 * RING_MM, abs=0.05)
            assert it.world.nozzle_mm[2] > 2
            it.printer.resume()
        it.world.buttons["door"].press(False)
        it.run_for(30)
        it.printer.resume()
        assert_finishes_whole(it, text)


def test_a_dwell_switches_no_motor_on():
    with idle() as it:
        it.printer.execute("G4 P500\nM400")
        assert not any(motor.is_enabled for motor in it.world.motors.values())


def test_every_typed_command_of_an_ignored_section_is_answered():
    with idle("[pca9632 ring]\n") as it:
        for _ in range(2):
            it.said.clear()
            it.printer.execute("SET_LED LED=ring RED=1")
            assert it.has_said("SET_LED")


def test_a_fan_reports_its_speed_scaled_by_max_power():
    with idle("[fan]\nmax_power: 0.5\n") as it:
        it.printer.execute("M106 S255")
        it.run_for(1)
        assert status(it, "fan")["speed"] == 0.5 == pytest.approx(it.world.fans["fan"].level, abs=0.01)


def test_front_ends_are_offered_no_tool_button():
    with idle() as it:
        assert not is_refused(it, "T0")
        assert "T0" not in status(it, "gcode")["commands"]
