"""Wherever a job is interrupted, it goes on from that place, in that state, with the owner's changes."""

import pytest

from gcode_host.sim.beads import Tuning
from tests.printer.owner import (
    OBJECTS_MM,
    RING_MM,
    RINGS,
    TWO_OBJECTS,
    Owner,
    assert_finishes_whole,
    assert_resumes_whole,
    cut_power,
    idle,
    is_refused,
    lose_power,
    pause,
    print_on,
    printing,
    reset_board,
    some,
    square,
    status,
)
from tests.printer.support import END, START, rings
from tools.soak.jobs import macro
from tools.soak.owner import OWNERS_MACROS

RESTARTS = ["RESTART", "FIRMWARE_RESTART", "SAVE_CONFIG"]
TOWER = macro("TOWER", "{% for layer in range(1, 9) %}\nG1 Z{0.3 * layer}\n" + square(0) + "{% endfor %}")
PAIRED_OFFSET = macro(
    "HOP", "SET_GCODE_OFFSET Z_ADJUST=0.5 MOVE=1\nG1 X0 F600\nG1 X20\nSET_GCODE_OFFSET Z_ADJUST=-0.5 MOVE=1"
)
WIPE = macro("WIPE", "G91\nG1 E-4 F1800\nG1 Z2\nG1 X20 F600\nG1 X-20\nG1 Z-2\nG1 E4 F1800\nG90")
NESTED = macro("OUTER", "G91\nG1 Z1 F600\nG90\nWIPE\nG91\nG1 Z-1 F600\nG90")
ONE_SHOT = "[delayed_gcode once]\ngcode: M118 the timer has fired\n"


@pytest.mark.parametrize("command", some(RESTARTS, 3))
@pytest.mark.parametrize("is_paused", [False, True])
def test_a_restart_is_refused_during_a_job(folder, command, is_paused):
    with printing() as it:
        it.printer.execute("SET_GCODE_OFFSET Z=0.001\nZ_OFFSET_APPLY_ENDSTOP")  # something to save
        config = (folder / "printer.cfg").read_text()
        if is_paused:
            pause(it)
        assert is_refused(it, command)
        assert (folder / "printer.cfg").read_text() == config
        it.printer.resume()
        assert_finishes_whole(it)


@pytest.mark.parametrize(
    "fault", [reset_board, lambda it: it.printer.emergency_stop()], ids=["reset", "M112"]
)
def test_a_restart_after_a_fault_keeps_the_job_s_heat(fault):
    with printing() as it:
        it.world.dead_stops_s.append(it.world.now_s())
        fault(it)
        it.run_for(1)
        it.printer.execute("FIRMWARE_RESTART")
    assert_resumes_whole(it.world)


def test_a_job_stopped_after_its_heaters_went_off_never_comes_back_to_the_part_cold():
    ending = macro("PRINT_END", "TURN_OFF_HEATERS\nG91\nG1 E-2 F1800\nG1 Z20 F300\nG90")
    text = rings(layers=2, end="PRINT_END\n")
    with printing(text, ending) as it:
        it.until(lambda: it.world.nozzle_mm[2] > 3)
    world = it.world
    world.run_for(200)
    seen = world.sample(lambda: (world.nozzle_mm[2], world.temperature_c("extruder")))
    assert_resumes_whole(world, text)
    assert not [z_mm for z_mm, nozzle_c in seen if z_mm < 1 and nozzle_c < 150]


@pytest.mark.parametrize("loses_power", [False, True])
@pytest.mark.parametrize("before", ["", square(-15)], ids=["alone", "after a first layer"])
def test_a_macro_that_prints_goes_on_from_inside(before, loses_power):
    text = START + f"G1 Z0.3 F6000\n{before}TOWER\n" + END
    with printing(text, TOWER, fed_mm=11.2) as it:
        if loses_power:
            cut_power(it)
    assert_resumes_whole(it.world, text)


@pytest.mark.parametrize("loses_power", some([False, True], 2))
@pytest.mark.parametrize(
    ("call", "raised_mm"), [("HOP", 0.5), ("WIPE", 2.0), ("OUTER", 3.0)], ids=["offset", "wipe", "nested"]
)
def test_what_a_macro_does_in_pairs_is_done_once(call, raised_mm, loses_power):
    text = rings(layers=3, between={2: call})
    with printing(text, PAIRED_OFFSET + WIPE + NESTED) as it:
        it.until(lambda: it.world.nozzle_mm[2] > 0.28 + raised_mm)
        it.run_for(1.5)
        if loses_power:
            cut_power(it)
    assert_resumes_whole(it.world, text)


def test_a_pause_stops_inside_a_macro_and_the_rest_runs_after_it():
    text = START + "G1 Z0.3 F6000\nTOWER\n" + END
    with printing(text, TOWER + OWNERS_MACROS, fed_mm=3) as it:
        pause(it)
        assert it.world.filament_mm < 4
        it.printer.resume()
        assert_finishes_whole(it, text)


@pytest.mark.parametrize("duration_s", [1, 9], ids=["fired before", "still to fire"])
def test_a_one_shot_timer_fires_once_in_all(duration_s):
    text = rings(layers=5, between={1: f"UPDATE_DELAYED_GCODE ID=once DURATION={duration_s}"})
    with printing(text, ONE_SHOT, fed_mm=3) as it:
        pass
    owner = Owner()
    assert_resumes_whole(it.world, text, owner)
    assert sum("the timer has fired" in line for line in it.said + owner.said) == 1


def test_a_timer_whose_script_was_refused_does_not_fire_again():
    with printing(extra="[delayed_gcode once]\ngcode: G1 X900\n") as it:
        it.printer.execute("UPDATE_DELAYED_GCODE ID=once DURATION=1")
        it.run_for(3)
    owner = Owner()
    assert_resumes_whole(it.world, owner=owner)
    assert sum("X900" in line for line in it.said + owner.said) == 1


PRIMED_OVER_MM = 0.4  # by the owner's RESUME, at a flow of 120%
TYPED = {
    "SET_GCODE_OFFSET Z_ADJUST=0.08 MOVE=1": Tuning(raised_mm=0.08),
    "M220 S50": Tuning(speed=0.5),
    "M221 S120": Tuning(flow=1.2),
    "EXCLUDE_OBJECT NAME=RIGHT": Tuning(left_out=((OBJECTS_MM["RIGHT"], 0, 10),)),
}


@pytest.mark.parametrize("line", TYPED)
@pytest.mark.parametrize(
    "way_back", some(["new host", "resume", "owner's macros", "resume, then new host"], 4)
)
def test_a_change_typed_in_a_pause_lasts(line, way_back):
    with printing(TWO_OBJECTS, OWNERS_MACROS if way_back == "owner's macros" else "", fed_mm=4.2) as it:
        pause(it)
        tunings = [TYPED[line]._replace(at_s=it.world.now_s(), lag_s=0.2)]
        it.printer.execute(line)
        if way_back != "new host":
            it.printer.resume()
            it.until_fed(6)
        if "new host" not in way_back:
            assert_finishes_whole(it, TWO_OBJECTS, tunings=tunings, purge_mm=PRIMED_OVER_MM)
            return
    assert_resumes_whole(it.world, TWO_OBJECTS, tunings=tunings)


@pytest.mark.parametrize("line", some(TYPED, 4))
def test_a_change_typed_in_a_pause_before_the_first_bead_lasts(line):
    with idle() as it:
        it.start(TWO_OBJECTS)
        it.until(lambda: it.world.heaters["extruder"].power)
        pause(it)
        it.printer.execute(f"G1 Z30 F6000\n{line}\nRESUME")
        assert_finishes_whole(it, TWO_OBJECTS, tunings=[TYPED[line]])


def test_a_change_made_through_a_macro_of_its_own_name_lasts():
    wrapper = "[gcode_macro M221]\nrename_existing: M221.1\ngcode: M221.1 {rawparams}\n"
    with printing(extra=wrapper + OWNERS_MACROS) as it:
        pause(it)
        tunings = [Tuning(it.world.now_s(), 0.2, flow=1.2)]
        it.printer.execute("M221 S120")
        it.printer.resume()
        assert_finishes_whole(it, tunings=tunings, purge_mm=PRIMED_OVER_MM)


def test_what_another_macro_sets_in_a_pause_is_undone():
    with printing(extra=macro("LOAD", "M220 S30\nM221 S150\nG91")) as it:
        pause(it)
        it.printer.execute("LOAD")
        it.printer.resume()
        assert_finishes_whole(it)


@pytest.mark.parametrize("loses_power", [False, True])
def test_a_new_host_feeds_what_the_owner_s_pause_drew_back(loses_power):
    with printing(extra=OWNERS_MACROS) as it:
        pause(it)
        it.run_for(3)
        if loses_power:
            cut_power(it)
    assert_resumes_whole(it.world)


@pytest.mark.parametrize("macros", ["", OWNERS_MACROS], ids=["plain", "owner's macros"])
def test_a_power_cut_while_a_resume_feeds_the_filament_again_leaves_no_gap(macros):
    def cut_once_feeding():
        if it.world.filament_mm > parked_mm and it.world.journals is None:
            lose_power(it)

    with printing(extra=macros) as it:
        pause(it)
        parked_mm = it.world.filament_mm
        it.printer.loop.call_every(0.005, cut_once_feeding)
        it.printer.resume()
        it.until(lambda: it.printer.fault)
    assert_resumes_whole(it.world)


def test_a_pause_that_comes_just_after_a_stop_loses_no_filament():
    with printing(extra=OWNERS_MACROS) as it:
        it.printer.stop()
        it.printer.pause()
        it.run_for(5)
    assert_resumes_whole(it.world)


RETRACTION = "[firmware_retraction]\nretract_length: 2\nretract_speed: 40\nunretract_speed: 40\n"
ARCS = (
    START
    + "G1 X20 Y0 Z0.3 F6000\n"
    + "".join(
        f";LAYER_CHANGE\nG1 Z{0.3 * layer:.1f}\nG3 X-20 Y0 I-20 J0 E3 F1800\n"
        "G10\nG3 X20 Y0 I20 J0 F1200\nG11\n"
        for layer in range(1, 4)
    )
    + END
)


@pytest.mark.parametrize("after_s", some([0.75, 0.6, 0.8, 1.0, 2.0, 4.0], 3))
def test_a_power_cut_among_firmware_retractions_and_arcs_loses_no_filament(after_s):
    """The host cannot know how far a retraction got, and a blob does less harm than a gap."""
    with printing(ARCS, RETRACTION, fed_mm=5) as it:
        it.run_for(after_s)
        cut_power(it)
    assert_resumes_whole(it.world, ARCS)


@pytest.mark.parametrize("after_s", some([0.0, 0.7], 2))
def test_a_board_that_lost_its_power_for_minutes_leaves_no_gap(after_s):
    """It looks like a pulled plug, whose board would have played all the steps that it had."""
    with printing(ARCS, RETRACTION, fed_mm=5) as it:
        it.run_for(after_s)
        it.world.dead_stops_s.append(it.world.now_s())
        it.world.cut_power(70)
        it.run_for(80)
        assert is_refused(it, "RESUME")  # The bed has cooled.
        it.printer.resume()
        assert_finishes_whole(it, ARCS)


def test_priming_in_a_pause_leaves_no_blob_where_the_job_was_drawn_back():
    with printing(ARCS, RETRACTION + macro("PRIME", "M83\nG1 E8 F600"), fed_mm=2.99) as it:
        it.run_for(0.5)
        pause(it)
        it.printer.execute("PRIME\nRESUME")
        assert_finishes_whole(it, ARCS, purge_mm=7)


def object_under_nozzle(world):
    return min(OBJECTS_MM, key=lambda name: abs(OBJECTS_MM[name] - world.nozzle_mm[0]))


@pytest.mark.parametrize("is_paused", [False, True])
def test_front_ends_are_told_the_nozzle_s_object_and_layer(is_paused):
    text = TWO_OBJECTS.replace(";LAYER_CHANGE\n", "SET_PRINT_STATS_INFO TOTAL_LAYER=5\n", 1)
    for layer in range(2, 6):
        text = text.replace(";LAYER_CHANGE\n", f"SET_PRINT_STATS_INFO CURRENT_LAYER={layer}\n", 1)
    with printing(text, fed_mm=4.1) as it:
        for fed_mm in (4.8, 6.8, 8.8, 10.8):
            it.until_fed(fed_mm)
            truth = object_under_nozzle(it.world), round(it.world.nozzle_mm[2] / 0.3)
            if is_paused:
                pause(it)
            told = (
                status(it, "exclude_object")["current_object"],
                status(it, "print_stats")["info"]["current_layer"],
            )
            assert told == truth
            it.printer.resume()


def test_excluding_the_current_object_takes_the_one_under_the_nozzle():
    with printing(TWO_OBJECTS, fed_mm=4.8) as it:
        name = object_under_nozzle(it.world)
        it.printer.execute("EXCLUDE_OBJECT CURRENT=1")
        assert status(it, "exclude_object")["excluded_objects"] == [name]


def test_a_resumed_job_keeps_its_times_and_its_filament():
    """Front ends take the time left to be the slicer's estimate less `print_duration`."""
    with printing(fed_mm=3 * RING_MM) as it:
        pass
    world, stopped_mm, seen = it.world, it.world.filament_mm, []

    def look(printer):
        if not seen and world.filament_mm > stopped_mm + 1:
            seen.append((printer.job.left_s, dict(printer.interpreter.status.get("print_stats"))))

    owner = Owner(on_attach=lambda printer: printer.loop.call_every(0.1, lambda: look(printer)))
    assert print_on(world, RINGS, owner, resume=True).ok
    left_s, stats = seen[0]
    assert left_s == pytest.approx(4 * RING_MM - stopped_mm - 1, abs=1.5)  # 1 mm of filament a second
    assert stats["filament_used"] == pytest.approx(stopped_mm + 1, abs=0.6)
    assert stats["print_duration"] > stopped_mm


def test_filament_fed_by_hand_in_a_pause_is_not_the_job_s():
    with printing() as it:
        pause(it)
        it.printer.execute("M83\nG1 E20 F600\nM400")
        assert status(it, "print_stats")["filament_used"] < 3
        it.printer.resume()
        it.until(lambda: it.printer.job.outcome)
        assert status(it, "print_stats")["filament_used"] == pytest.approx(4 * RING_MM, abs=0.1)


def test_a_job_that_has_changed_the_variables_file_is_checked_again_as_it_began(tmp_path):
    path = tmp_path / "variables.cfg"
    path.write_text("[Variables]\nbusy = False\n")
    begin = macro(
        "BEGIN",
        "{% if printer.save_variables.variables.busy %}{action_raise_error('busy')}{% endif %}\n"
        "SAVE_VARIABLE VARIABLE=busy VALUE=True",
    )
    text = rings(between={1: "BEGIN"})
    with printing(text, f"[save_variables]\nfilename: {path}\n{begin}", fed_mm=6) as it:
        pass
    path.write_text("[Variables]\nbusy = True\n")  # as a printer that is not simulated leaves it
    assert print_on(it.world, text, Owner(), resume=True).outcome == "complete"
