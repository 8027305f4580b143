import msgspec
import pytest

from gcode_host.errors import HostError
from gcode_host.gcode.snapshot import snapshot
from gcode_host.printer.opening import open_printer
from tests.printer.support import END_MM, bench, rings

BAD_MACRO = "[gcode_macro BAD]\ngcode:\n  M104 S200\n  G91\n  G1 Z-5\n  M220 S50\n  G1 X900\n"


def all_but_readings(interpreter):
    state, settings, frames = snapshot(interpreter)
    return state, settings | {"Heating": None}, frames


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("G1 X500", "unreachable"),
        ("G1 Z-3 F100", "below-bed"),
        ("G1 E5", "min_extrude_temp"),
        ("G2 I100 J0", "unreachable|outside"),
        ("M104 S900", "range"),
        ("G1 X", "syntax"),
        ("NONSENSE", "unsupported"),
        ("BAD", r"printer.cfg:\d+\): G1 X900"),
    ],
)
def test_a_refused_line_changes_nothing(line, cause):
    with bench(BAD_MACRO) as it:
        it.printer.execute("G28\nG1 Z100 F6000\nM400")
        before, steps = all_but_readings(it.printer.interpreter), it.world.step_counts
        with pytest.raises(HostError, match=cause):
            it.printer.execute(f"{line}\nG1 Z50")
        it.run_for(2)
        assert all_but_readings(it.printer.interpreter) == before
        assert it.world.step_counts == steps and it.heaters_are_off and it.said[-1].startswith("!! ")
        it.printer.execute("G1 X10\nM400")
        assert it.world.nozzle_mm == pytest.approx((10, 0, 100), abs=0.02)


def test_jogs_arrive_however_they_are_timed():
    with bench() as it:
        it.printer.execute("G28\nG1 Z100 F9000\nG91")
        for step in range(30):
            it.printer.execute("G1 X1 F600")
            it.run_for(step * 0.03)
        it.printer.execute("G4 S400\nG1 Y2\nM400")
        assert it.world.nozzle_mm == pytest.approx((30, 2, 100), abs=0.02)
        assert it.printer.player.position_steps() == it.world.position_steps


def test_tuning_while_printing_does_not_stop_the_nozzle():
    with bench() as it:
        job = it.start()
        it.until_fed(2)
        it.printer.execute("M220 S200\nSET_GCODE_OFFSET Z_ADJUST=0.1 MOVE=1\nM105")
        started_s = it.world.now_s()
        assert it.has_said("T0:") and job.left_s < 10
        with pytest.raises(HostError, match="Pause it first"):
            it.printer.execute("G28")
        it.assert_finishes(end_mm=(*END_MM[:2], END_MM[2] + 0.1))
        assert it.world.now_s() - started_s < 10


def test_lines_run_while_a_job_waits_for_heat():
    with bench() as it:
        job = it.start(rings(start="G28\nM83\nM109 S270\n"))
        it.run_for(8)
        it.printer.execute("M104 S180")
        assert job.layer == 0
        it.until_fed(1)
        assert it.world.heaters["extruder"].temperature_c < 190


def test_m112_does_not_wait_for_its_turn():
    with bench() as it:
        results = []
        it.printer.submit("M109 S250", results.append)
        it.printer.loop.call_later(3, lambda: it.printer.submit("m112"))
        it.run_for(3.5)
        assert "M112" in str(results[0]) and it.heaters_are_off
        assert it.printer.interpreter.status.get("webhooks")["state"] == "shutdown"
        with pytest.raises(HostError, match="has stopped"):
            it.printer.execute("M104 S100")
        it.printer.execute("FIRMWARE_RESTART")
        assert it.printer.restart_requested.resets_board


def test_a_stop_drops_the_lines_that_were_waiting():
    with bench() as it:
        it.printer.submit("M109 S250\nM140 S60")
        it.printer.submit("M104 S100")
        it.printer.loop.call_later(3, it.printer.stop)
        it.run_for(6)
        assert it.heaters_are_off


def test_timers_and_buttons_run_their_scripts():
    extra = (
        "[delayed_gcode later]\ngcode: M118 ring\n"
        "[delayed_gcode first]\ninitial_duration: 1\ngcode: M118 up\n"
        "[gcode_button light]\npin: ^PD3\npress_gcode: UPDATE_DELAYED_GCODE ID=later DURATION=5\n"
    )
    with bench(extra) as it:
        it.run_for(1)
        it.world.buttons["light"].press()
        it.run_for(4.5)
        assert it.said == ["echo: up"]
        it.run_for(1.5)
        assert it.said == ["echo: up", "echo: ring"]


def test_the_idle_timeout_turns_off_heaters_and_motors_once():
    with bench("[idle_timeout]\ntimeout: 20\n") as it:
        it.printer.execute("G28\nM104 S100")
        it.run_for(18)
        assert it.world.motors["stepper_a"].is_enabled
        it.run_for(60)
        assert it.heaters_are_off and not it.world.motors["stepper_a"].is_enabled
        assert sum("idle timeout" in line for line in it.said) == 1
        assert it.printer.interpreter.status.get("idle_timeout")["state"] == "Idle"


def test_direct_moves_keep_the_count_of_steps():
    with bench("[force_move]\nenable_force_move: True\n") as it:
        it.printer.execute(
            "STEPPER_BUZZ STEPPER=stepper_b\nFORCE_MOVE STEPPER=extruder DISTANCE=3 VELOCITY=10\n"
            "G28\nG1 Z200\n"
            "STEPPER_BUZZ STEPPER=stepper_a\nG1 X10\nQUERY_ENDSTOPS"
        )
        assert it.said == ["stepper_a:open stepper_b:open stepper_c:open"]
        assert it.world.nozzle_mm == pytest.approx((10, 0, 200), abs=0.02)
        assert it.printer.player.position_steps() == it.world.position_steps


def test_the_status_follows_the_job():
    with bench("[gcode_macro TELL]\ngcode: M118 {printer.extruder.target}\n") as it:
        status = it.printer.interpreter.status
        assert status.get("print_stats")["state"] == "standby"
        it.start(rings(between={2: "M104 S207\nTELL"}))
        it.until_fed(6)
        stats, motion = status.get("print_stats"), status.get("motion_report")
        assert (stats["state"], stats["info"]) == ("printing", {"current_layer": 2, "total_layer": 4})
        assert stats["filament_used"] == pytest.approx(6, abs=0.4)
        assert status.get("virtual_sdcard")["progress"] == pytest.approx(6 / 16.7, abs=0.05)
        assert motion["live_position"][:3] == pytest.approx(it.world.nozzle_mm, abs=0.1)
        assert (motion["live_velocity"], motion["live_extruder_velocity"]) == pytest.approx((30, 1), rel=0.1)
        assert "echo: 207.0" in it.said
        msgspec.json.encode([status.get(name) for name in status.names()])


def test_motors_released_hot_over_the_part_hold_until_the_nozzle_is_cool():
    with bench() as it:
        job = it.start(rings(layers=1, end="M84\n"))
        it.until(lambda: job.outcome)
        it.until(lambda: not it.world.motors["stepper_a"].is_enabled)
        assert it.world.heaters["extruder"].temperature_c < 51


def test_typed_lines_that_never_stop_coming_do_not_starve_the_job():
    with bench() as it:
        job = it.start()

        def again(_=None):
            it.world.run_for(0.01)
            if job.outcome is None:
                it.printer.submit("G91\nM117 busy\nG90", again)

        again()
        it.assert_finishes()
        assert job.recoveries == it.printer.player.stalls == 0


def test_only_so_many_lines_may_wait():
    with bench() as it:
        errors = []
        for _ in range(3):
            it.printer.submit("M105\n" * 4000, errors.append)
        assert len(errors) == 1 and "10,000 lines" in str(errors[0])


def test_a_numbered_emergency_stop_does_not_wait_its_turn():
    with bench() as it:
        it.printer.submit("M109 S200")
        it.printer.submit("N7 M112")
        assert "M112" in str(it.printer.hardware.fault)


def test_a_firmware_restart_does_not_drop_a_hot_nozzle_into_the_part():
    with bench() as it:
        it.start()
        it.until_fed(3)
        it.printer.execute("M112")
        it.run_for(1)
        it.printer.execute("FIRMWARE_RESTART")
        resets_board = it.printer.restart_requested.resets_board
    with open_printer(it.world.machine, simulate=it.world, speed=None, reset=resets_board) as printer:
        printer.run_until(lambda: False, 5)
        assert printer.fault is None and it.world.motors["stepper_a"].is_enabled
    assert it.world.violations() == []


@pytest.mark.parametrize("line", ["M109 S245", "M190 S90"])
def test_a_typed_wait_for_heat_is_not_spent_on_the_part(line):
    with bench() as it:
        it.start()
        it.until_fed(6)
        answers = []
        it.printer.submit(line, answers.append)
        it.run_for(7)
        assert not answers and it.world.nozzle_mm[2] > 5 and it.printer.state == "printing"
        it.assert_finishes()
