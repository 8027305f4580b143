"""How soon the printer answers its owner, in the simulator's time."""

import pytest

from gcode_host.sim import beads
from tests.printer.support import FLOW_MM_S, START, bench, rings

LOOK_S = 0.005
# Steps are made 0.45 to 0.7 s ahead, and the nozzle then slows to a stop.
SLOWEST_S, MEAN_S = 0.75, 0.63
LONG_LINES = START + "G1 Z0.3 F9000\nG1 X-60\nG1 F1800\n" + "G1 X60 E4\nG1 X-60 E4\n" * 4


def seconds_until(it, condition):
    start_s = it.world.now_s()
    while not condition():
        assert it.world.now_s() < start_s + 5
        it.run_for(LOOK_S)
    return it.world.now_s() - start_s


def test_a_jog_and_its_wait_take_half_of_klippers_time():
    with bench() as it:
        it.printer.execute("G28\nG1 Z100 F6000\nM400")
        start_s = it.world.now_s()
        it.printer.execute("G91\nG1 X0.1\nM400")
        assert it.world.now_s() - start_s < 0.15
        assert it.world.nozzle_mm == pytest.approx((0.1, 0, 100), abs=0.02)


@pytest.mark.parametrize("baud", [115200, 250000])
def test_jogs_of_any_length_reach_the_board_in_time(baud):
    fine = "".join(f"[stepper_{tower}]\nmicrosteps: 32\n" for tower in "abc")
    with bench(f"[mcu]\nbaud: {baud}\n{fine}") as it:
        it.printer.execute("G28\nG1 Z100 F6000\nG91\nM400")
        for length_mm in (1, 10, 25, 40, 80):
            it.printer.execute(
                f"G1 X{length_mm} F30000\nM400\nG1 X{-length_mm / 2}\nG1 X{-length_mm / 2}\nM400"
            )
        assert it.said == []
        assert it.world.nozzle_mm == pytest.approx((0, 0, 100), abs=0.02)


def test_a_jog_waits_for_a_motor_that_was_off():
    with bench() as it:
        it.printer.execute("M109 S200\nM83\nG1 E1 F1800\nM400")
        assert it.world.filament_mm == pytest.approx(1, abs=0.02)
        assert it.world.lost_steps == 0


@pytest.mark.parametrize("job", [rings(), LONG_LINES], ids=["chords", "long lines"])
def test_a_babystep_reaches_the_nozzle_with_the_next_steps_made(job):
    with bench() as it:
        it.start(job)
        it.until_fed(0.3)
        delays_s = []
        for number in range(4):
            it.run_for(0.03 + number / 16)
            raised_mm = it.world.nozzle_mm[2] + 0.02
            it.printer.submit("SET_GCODE_OFFSET Z_ADJUST=0.04 MOVE=1")
            delays_s.append(seconds_until(it, lambda: it.world.nozzle_mm[2] > raised_mm))  # noqa: B023
        assert max(delays_s) < SLOWEST_S and sum(delays_s) / 4 < MEAN_S
        x_mm, y_mm, z_mm = it.report.final_position
        it.assert_finishes(end_mm=(x_mm, y_mm, z_mm + 0.16))


@pytest.mark.parametrize("script", ["M220 S200", "M221 S200"])
def test_a_speed_or_flow_reaches_the_nozzle_within_a_long_move(script):
    with bench() as it:
        it.start(LONG_LINES)
        it.until_fed(0.5)
        start_s, start_mm = it.world.now_s(), it.world.filament_mm
        it.printer.submit(script)

        def lead_mm():
            return it.world.filament_mm - start_mm - FLOW_MM_S * (it.world.now_s() - start_s)

        assert seconds_until(it, lambda: lead_mm() > 0.02) < SLOWEST_S + 0.05


@pytest.fixture(scope="module")
def undisturbed():
    with bench() as it:
        it.start(rings(layers=2))
        it.assert_finishes()
        return it.world.trail.copy()


@pytest.mark.parametrize("after_s", [0.0, 0.35, 0.7])
@pytest.mark.parametrize("upset", ["another change", "pause", "short stall", "long stall"])
def test_no_bead_is_lost_or_repeated_while_a_change_is_on_its_way(upset, after_s, undisturbed):
    with bench() as it:
        it.start(rings(layers=2))
        it.until_fed(2)
        it.printer.execute("M220 S105")
        it.run_for(after_s)
        if upset == "another change":
            it.printer.execute("M220 S100")
        elif upset == "pause":
            it.printer.execute("PAUSE\nRESUME")
        else:
            it.world.stall_host(0.35 if upset == "short stall" else 3)
        it.assert_finishes()
        assert beads.compare(it.world.trail, undisturbed, judges_speed=False) == []
        assert (it.printer.job.recoveries > 0) == (upset == "long stall")
