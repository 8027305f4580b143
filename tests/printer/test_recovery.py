import pytest

from gcode_host.printer.job.recovery import MOST_ATTEMPTS
from tests.printer.support import END, START, bench, rings
from tests.printer.test_pausing import MESH_AND_SHAPER, OWNERS_MACROS


@pytest.mark.parametrize("stall_s", [0.3, 0.8, 2, 10, 50])
@pytest.mark.parametrize("extra", ["", MESH_AND_SHAPER])
def test_it_goes_on_after_a_stall(stall_s, extra):
    with bench(extra) as it:
        job = it.start()
        it.until_fed(6)
        it.world.stall_host(stall_s)
        it.assert_finishes(within_s=0.3)
        assert job.recoveries == (stall_s > 0.7)


@pytest.mark.parametrize("after_s", [0.5, 2, 4, 12, 30])
def test_it_goes_on_after_a_stall_while_homing_or_heating(after_s):
    with bench() as it:
        it.start()
        it.world.at(it.world.now_s() + after_s, lambda: it.world.stall_host(6))
        it.assert_finishes(within_s=0.1)


@pytest.mark.parametrize("unplugged_s", [0.2, 5, 30])
def test_it_goes_on_after_a_dropped_port(unplugged_s):
    with bench() as it:
        it.start()
        it.until_fed(6)
        it.world.boards["mcu"].line.unplug(unplugged_s)
        it.assert_finishes(within_s=0.3)


def test_a_nozzle_that_has_set_is_heated_only_enough_before_it_moves():
    with bench() as it:
        it.start()
        it.until_fed(6)
        it.world.stall_host(40)
        it.run_for(1)
        hotend, z_mm, seen_c = it.world.heaters["extruder"], it.world.nozzle_mm[2], []
        it.printer.loop.call_every(
            0.05, lambda: it.world.nozzle_mm[2] > z_mm + 1 and seen_c.append(hotend.temperature_c)
        )
        it.assert_finishes(within_s=0.1)
        assert it.has_said("to free it") and 160 < seen_c[0] < 190


def test_a_soft_nozzle_leaves_the_part_at_once():
    with bench() as it:
        it.start()
        it.until_fed(6)
        heights_mm = []
        it.world.at(it.world.now_s() + 3.5, lambda: heights_mm.append(it.world.nozzle_mm[2]))
        it.world.stall_host(2)
        it.assert_finishes(within_s=0.1)
        assert heights_mm[0] > 10


def test_events_are_neither_lost_nor_early_after_a_stall():
    with bench() as it:
        it.start(rings(between={2: "M104 S215\nM106 S255\nM118 two"}))
        it.until_fed(3.8)
        it.world.stall_host(5)
        it.until_fed(7)
        assert it.printer.hardware.parts.heaters["extruder"].target_c == 215
        assert it.world.fans["fan"].level == 1 and it.said.count("echo: two") == 1


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda world: world.boards["mcu"].reset(), "restarted"),
        (lambda world: world.cut_power(8), "restarted"),
        (lambda world: world.boards["mcu"].shut_down("Invalid command"), "Invalid command"),
        (lambda world: world.stall_host(70), "over 60 s"),
        (lambda world: world.boards["mcu"].line.unplug(75), "cannot be reached"),
    ],
)
def test_only_the_owner_resumes_after(harm, cause):
    with bench() as it:
        job = it.start()
        it.until_fed(6)
        harm(it.world)
        it.until(lambda: job.is_paused)
        steps = it.world.step_counts
        it.run_for(30)
        assert cause in job.message and it.heaters_are_off and it.world.step_counts == steps
        it.printer.resume()
        it.printer.resume()
        it.assert_finishes(within_s=1)


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda it: it.world.heaters["extruder"].set_fault("open"), "extruder"),
        (lambda it: it.world.heaters["extruder"].set_fault("loose"), "extruder"),
        (lambda it: it.printer.emergency_stop(), "Emergency stop"),
    ],
)
def test_the_job_ends_but_stays_in_the_journal_after(harm, cause):
    with bench() as it:
        job = it.start(rings(layers=15))
        it.until_fed(3)
        harm(it)
        it.until(lambda: job.outcome)
        it.run_for(1)
        steps = it.world.step_counts
        it.run_for(30)
        assert job.outcome == "failed" and cause in job.message and it.printer.is_resumable
        assert (
            it.heaters_are_off and it.world.step_counts == steps and it.world.motors["stepper_a"].is_enabled
        )


def test_after_a_reset_the_hotend_gets_its_fan_back():
    with bench() as it:
        it.start()
        it.until_fed(3)
        it.world.boards["mcu"].reset()
        it.run_for(5)
        assert it.printer.fault and it.heaters_are_off and it.world.fans["heater_fan hotend"].level == 1


def test_attempts_are_bounded_and_each_is_reported():
    with bench() as it:
        job = it.start()
        it.until_fed(2)
        it.printer.loop.call_every(7, lambda: it.world.stall_host(4))
        it.until(lambda: job.is_paused)
        assert f"tried {MOST_ATTEMPTS} times" in job.message
        assert sum("Recovering, attempt" in line for line in it.said) == MOST_ATTEMPTS


@pytest.mark.parametrize("extra", ["", OWNERS_MACROS])
@pytest.mark.parametrize("after_s", [0.1, 0.9, 1.3, 1.9, 8])
def test_a_stall_during_a_pause(extra, after_s):
    with bench(extra) as it:
        job = it.start()
        it.until_fed(6)
        it.world.at(it.world.now_s() + after_s, lambda: it.world.stall_host(5))
        it.printer.pause()
        it.run_for(30)
        assert job.is_paused and it.world.nozzle_mm[2] > 1.5
        it.printer.resume()
        it.assert_finishes(within_s=2.1 if extra else 1.1)


def test_slow_step_generation_stops_under_control(monkeypatch):
    with bench() as it:
        job, steppers = it.start(), it.printer.player.timeline.steppers
        it.until_fed(3)
        payloads = steppers.payloads

        def slowly(stretch):
            it.world.run_for(1.05 * (stretch.edges_s[-1] - stretch.edges_s[0]) * (it.world.filament_mm < 10))
            return payloads(stretch)

        monkeypatch.setattr(steppers, "payloads", slowly)
        it.assert_finishes()
        assert it.printer.player.stalls and not job.recoveries and it.has_said("Step generation fell behind")


def test_a_resume_that_was_waiting_when_the_board_reset_does_not_count():
    with bench() as it:
        job = it.start()
        it.until_fed(3)
        it.printer.execute("PAUSE")
        it.printer.submit("M109 S250")
        it.printer.resume()
        it.world.at(it.world.now_s() + 1, it.world.boards["mcu"].reset)
        it.run_for(20)
        assert job.is_paused and it.printer.fault and it.heaters_are_off


def test_a_pause_on_the_way_back():
    with bench(OWNERS_MACROS) as it:
        job = it.start()
        it.until_fed(3)
        it.world.stall_host(40)
        it.printer.loop.call_later(44, it.printer.pause)
        it.run_for(60)
        assert job.is_paused and it.world.filament_mm < 4
        it.printer.resume()
        it.printer.resume()
        it.assert_finishes(within_s=0.1)


def recoveries_on_a_worsening_line(seed):
    """Resends leave the line a fraction of the speed that the plan counts on."""
    zigzag = "".join(f"G1 X{step * 0.3 - 60:.1f} Y{step % 2 * 0.1:.1f} E0.01\n" for step in range(400))
    with bench("[mcu]\nbaud: 57600", seed=seed) as it:
        job, line = it.start(START + "G1 X-60 Y0 Z0.3 F9000\n" + zigzag + END), it.world.boards["mcu"].line
        it.until_fed(0.01)
        while not (it.has_said("The serial line fell behind") or job.recoveries):
            assert job.outcome is None
            line.corrupt_byte_chance += 0.00002
            it.run_for(0.02)
        line.corrupt_byte_chance = 0
        it.assert_finishes()
        return job.recoveries


def test_a_line_that_falls_behind_stops_under_control_unless_its_luck_is_bad():
    assert 0 in [recoveries_on_a_worsening_line(seed) for seed in range(8)]


@pytest.mark.parametrize("after_s", [0.0, 0.3, 0.6])
@pytest.mark.parametrize(
    ("ask", "state"),
    [
        (lambda printer: printer.stop(), "stopped"),
        (lambda printer: printer.cancel(), "cancelled"),
        (lambda printer: printer.submit("M105\nCANCEL_PRINT"), "cancelled"),
    ],
)
def test_a_stall_while_it_brakes_does_not_undo_a_stop_or_a_cancel(ask, state, after_s):
    with bench() as it:
        job = it.start()
        it.until_fed(6)
        it.world.at(it.world.now_s() + after_s, lambda: it.world.stall_host(5))
        ask(it.printer)
        it.run_for(60)
        assert job.outcome == state and it.heaters_are_off and it.world.filament_mm < 7.5
        assert it.world.nozzle_mm[2] > 1.5 or it.world.heaters["extruder"].temperature_c < 170


def test_a_job_waits_if_a_stall_cuts_off_a_script_that_would_have_paused_it():
    with bench("[gcode_macro LOOK]\ngcode:\n  G91\n  G1 Z20 F300\n  G90\n  M400\n  PAUSE\n") as it:
        job = it.start()
        it.until_fed(6)
        it.printer.submit("LOOK")
        it.until(lambda: it.world.nozzle_mm[2] > 5)
        it.world.stall_host(5)
        it.run_for(60)
        assert it.printer.state == "paused" and it.has_said("cut off") and job.recoveries == 1
        it.printer.resume()
        it.until(lambda: job.outcome)
        assert job.outcome == "complete"
