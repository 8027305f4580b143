import numpy as np
import pytest

from gcode_host.extras.display_status import Display
from gcode_host.motion.moves import JobFault
from tests.motion.support import SHAPED, START, Player, carriages_mm, chunks_of, random_job


def messages(cues):
    return [cue.event.text for cue in cues if isinstance(cue.event, Display)]


def started(job, extra, until_s):
    player = Player(extra)
    for chunk in chunks_of(job, extra):
        player.timeline.add(chunk)
    player.play(until_s)
    return player


def steps_for(player, position_mm, filament_mm):
    return np.append(carriages_mm(np.array([position_mm])), filament_mm) / player.step_mm


@pytest.mark.parametrize("extra", ["", SHAPED])
@pytest.mark.parametrize("seed", range(8))
def test_braking_and_going_on_loses_nothing(seed, extra):
    job = random_job(seed, 25)
    whole = Player(extra).run(chunks_of(job, extra))
    player = started(job, extra, 0.1)
    for _ in range(12):
        player.play(player.now_s + 0.6)
        asked_s, rest = player.now_s, player.timeline.brake()
        player.play()
        assert player.now_s - asked_s < 1
        stopped = steps_for(player, player.timeline.position_mm, player.timeline.filament_mm)
        assert abs(player.steps_at([1e9]) - stopped).max() <= 0.5 + 1e-6
        player.timeline.add(rest)
    player.run([])
    assert (player.steps_at([1e9]) == whole.steps_at([1e9])).all()
    assert messages(player.cues) == messages(whole.cues)
    # No jump: a carriage never goes much over its 500 mm/s, and none travels further than it would have.
    assert min(np.diff(ticks).min() for ticks in player.ticks[:3]) / 16e6 > 0.01 / 500 * 0.55
    assert sum(map(len, player.ticks[:3])) == pytest.approx(sum(map(len, whole.ticks[:3])), rel=2e-3)


def test_braking_cuts_a_long_move_short():
    player = started(START + "G1 Z10 F3000", "", 1.0)
    player.timeline.finish()
    player.play(1.0)
    rest = player.timeline.brake()
    # 50 mm/s for 1 s: what the start lost, the stop adds.
    assert rest.moves["start_mm"][0, 2] == pytest.approx(320)
    assert rest.moves["end_mm"][0, 2] == 10


@pytest.mark.parametrize("seed", range(5))
def test_abandoning_returns_all_that_was_not_played(seed):
    job = random_job(seed, 25)
    whole, player = Player().run(chunks_of(job)), started(job, "", 7.0)
    place = player.timeline.locate(5.1)
    assert abs(player.steps_at([5.1]) - steps_for(player, place.position_mm, place.filament_mm)).max() < 1.01
    played = messages(cue for cue in player.cues if cue.print_s <= 5.1)
    rest = player.timeline.abandon(5.1)
    assert player.timeline.position_mm == place.position_mm
    before, player.cues = player.steps_at([1e9]), []
    player.run([rest])
    total = player.steps_at([1e9]) - before + steps_for(player, place.position_mm, place.filament_mm).round()
    assert (total == whole.steps_at([1e9])).all()
    assert played + messages(player.cues) == messages(whole.cues)


def test_moves_added_late_do_not_reach_into_steps_already_made():
    first, second = (
        c for c in chunks_of(START + "G1 Z358.4 F3000\nM400\nG1 Z300 X9", SHAPED) if len(c.moves)
    )
    player = Player(SHAPED)
    player.timeline.add(first)
    player.play(0.2)
    assert player.timeline.is_running
    player.run([second])
    assert np.diff(player.ticks[0]).min() / 16e6 > 1e-4
    assert (player.steps_at([9]) == steps_for(player, (9, 0, 300), 0).round()).all()


def test_a_refused_chunk_queues_nothing():
    player = Player()
    with pytest.raises(JobFault, match="line 5: below-bed"):
        player.run(chunks_of(START + "G1 Z5\nG1 Z-1\nG1 X{a}"))
    assert not player.timeline.has_motion


def test_a_jump_in_position_is_never_played():
    player = Player()
    player.timeline.set_position((0, 0, 100))
    with pytest.raises(RuntimeError, match="the nozzle is at"):
        player.run(chunks_of(START + "G1 Z5"))
