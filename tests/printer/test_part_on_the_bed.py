"""The part that an interrupted job has left is remembered, and nothing drives into it."""

import contextlib
import json

import pytest

from gcode_host.errors import HostError
from gcode_host.sim.beads import compare
from kinematics.frames import Pose
from tests.printer.owner import (
    RING_MM,
    RINGS,
    Owner,
    WarmWorld,
    assert_finishes_whole,
    assert_resumes_whole,
    cut_power,
    journals,
    print_on,
    printing,
    reset_board,
    run_command,
    undisturbed,
)
from tests.printer.support import START, rings

OTHER_JOB = rings(layers=1, radius_mm=10)


def stopped(fed_mm=2.5 * RING_MM):
    with printing(fed_mm=fed_mm) as it:
        pass
    return it.world


@pytest.mark.parametrize("text", [RINGS, OTHER_JOB], ids=["the same job", "another job"])
def test_a_new_print_asks_first_and_no_keeps_the_resume_point(text):
    world, owner = stopped(), Owner(says_yes=False)
    steps = world.step_counts
    result = print_on(world, text, owner)
    assert (result.outcome, len(owner.asked), world.step_counts) == ("refused", 1, steps)
    assert_resumes_whole(world)


def test_yes_prints_the_new_job_and_the_next_one_asks_nothing():
    stopped()
    owner = Owner()
    for _ in range(2):
        assert print_on(WarmWorld(), OTHER_JOB, owner).ok
    assert len(owner.asked) == 1


def test_the_command_refuses_with_nobody_to_ask_unless_it_is_given_yes(folder):
    stopped()
    (folder / "job.gcode").write_text(RINGS)
    before = journals()
    refused = run_command("print", "job.gcode", "--simulate", "--json")
    assert (refused.exit_code, json.loads(refused.stdout)["outcome"], journals()) == (1, "refused", before)
    assert "--resume" in refused.stderr and "--yes" in refused.stderr
    assert run_command("print", "job.gcode", "--simulate", "--yes").exit_code == 0


def test_from_layer_keeps_the_interrupted_job_s_placement():
    world, placement = WarmWorld(), Pose(15.0, 0.0)

    def stop_in_layer_two(printer):
        def look():
            if world.filament_mm > 1.6 * RING_MM:
                timer.cancel()
                printer.stop()

        timer = printer.loop.call_every(0.05, look)

    assert print_on(world, RINGS, Owner(on_attach=stop_in_layer_two), placement=placement).is_resumable
    assert print_on(world, RINGS, from_layer=3).ok
    flaws = compare(world.trail, undisturbed(RINGS, placement=placement))
    assert [flaw.kind for flaw in flaws] == ["missing"]  # the rest of layer two
    assert flaws[0].filament_mm < 0.4 * RING_MM


def test_from_layer_refuses_a_layer_inside_the_part():
    world = stopped()
    steps = world.step_counts
    with contextlib.suppress(HostError):
        assert print_on(world, RINGS, Owner(says_yes=False), from_layer=1).outcome == "refused"
    assert world.step_counts == steps
    assert_resumes_whole(world)


# The apex is at Z6, and homing backs off 5 mm from it. The part is a wall through the middle, 3 mm high.
UNDER_THE_APEX = "[stepper_a]\nposition_endstop: 6\n"
WALL = (
    START
    + "G1 X-2 Y0.3 Z0.3 F3000\n"
    + "".join(
        f";LAYER_CHANGE\nG1 Z{0.3 * layer:.1f} F300\nG1 X2 E0.2\nG1 Y-0.3 E0.03\nG1 X-2 E0.2\nG1 Y0.3 E0.03\n"
        for layer in range(1, 11)
    )
    + "M104 S0\n"
)


@pytest.mark.parametrize("interruption", ["stop", "power cut"])
def test_a_new_host_homes_clear_of_a_part_under_the_apex(interruption):
    with printing(WALL, UNDER_THE_APEX, fed_mm=3.55) as it:
        if interruption == "power cut":
            cut_power(it)
    assert_resumes_whole(it.world, WALL)


@pytest.mark.parametrize("interruption", ["stall", "reset", "G28 in a pause"])
def test_the_same_host_homes_clear_of_a_part_under_the_apex(interruption):
    with printing(WALL, UNDER_THE_APEX, fed_mm=3.55) as it:
        if interruption == "stall":
            it.world.stall_host(5)
        elif interruption == "reset":
            reset_board(it)
            it.printer.resume()
        else:
            it.printer.execute("PAUSE\nG28\nRESUME")
        assert_finishes_whole(it, WALL)
