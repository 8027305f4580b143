import numpy as np
import pytest

from gcode_host.motion.direct import DirectMove
from gcode_host.motion.encode import Address, Encoder
from gcode_host.motion.extrusion import trace_extruder
from gcode_host.motion.framing import frame_payloads
from gcode_host.motion.moves import JobFault, durations_s
from gcode_host.motion.pieces import pieces_of
from gcode_host.motion.runs import RUN, Motors, Runs, Track
from gcode_host.motion.shaping import impulses
from gcode_host.protocol.frames import encode_frame
from tests.motion.support import SHAPED, START, Player, carriages_mm, chunks_of, plan, planned_mm, random_job


def moves_only(job, extra="", **options):
    """Without barriers, the run's clock is the plan's."""
    return [chunk for chunk in chunks_of(job, extra, **options) if len(chunk.moves)]


def ideal_steps(player, moves, times_s):
    points_mm, _ = planned_mm(moves, times_s)
    return np.column_stack([carriages_mm(points_mm), points_mm[:, 3]]) / player.step_mm


@pytest.mark.parametrize(("seed", "clock_hz"), [(0, 16e6), (1, 16e6), (2, 72e6), (3, 400e6)])
def test_every_step_falls_within_tolerance_of_its_crossing(seed, clock_hz):
    job = random_job(seed)
    player = Player(clock_hz=clock_hz).run(moves_only(job))
    moves = plan(job, board=player.timeline.limits.board)
    for motor in range(4):
        times_s, signs = np.array(player.ticks[motor]) / clock_hz, np.array(player.signs[motor])
        assert (np.diff(times_s) > 0).all()
        midpoints = np.cumsum(signs) - signs / 2
        around = np.array(
            [ideal_steps(player, moves, times_s + s)[:, motor] for s in np.linspace(-25.1e-6, 25.1e-6, 3)]
        )
        slack = 2e-4 / player.step_mm[motor]  # the segments' own error
        assert ((around.min(0) - slack <= midpoints) & (midpoints <= around.max(0) + slack)).all()
    assert (player.steps_at([1e9]) == ideal_steps(player, moves, np.array([1e9])).round()).all()


@pytest.mark.parametrize("extra", ["", SHAPED])
@pytest.mark.parametrize("seed", range(3))
def test_any_chunk_size_gives_the_same_steps(seed, extra):
    job = random_job(seed, 30)
    whole = Player(extra).run(moves_only(job, extra))
    for options, stretch_s in (({"chunk_moves": 1}, 0.1), ({"chunk_moves": 7}, 1.3), ({"chunk_s": 0.2}, 9)):
        cut = Player(extra).run(moves_only(job, extra, **options), stretch_s)
        assert (cut.ticks, cut.signs) == (whole.ticks, whole.signs)


@pytest.mark.parametrize("seed", range(2))
def test_shaping_and_pressure_advance_follow_their_definitions(seed):
    job = random_job(seed, 25)
    player = Player(SHAPED).run(moves_only(job, SHAPED))
    moves = plan(job, SHAPED, player.timeline.limits.board)
    lead_s = player.timeline.limits.corrections.reach_s
    times_s = np.linspace(-lead_s, durations_s(moves).sum() + lead_s, 3000)
    points_mm = planned_mm(moves, times_s)[0]
    for axis, shaper in enumerate([impulses("mzv", 45, 0.1), impulses("2hump_ei", 38, 0.1)]):
        points_mm[:, axis] = sum(
            w * planned_mm(moves, times_s - d)[0][:, axis] for w, d in zip(*shaper, strict=True)
        )
    offsets_s = np.linspace(-0.02, 0.02, 201)
    samples = [planned_mm(moves, times_s + offset_s) for offset_s in offsets_s]
    filament_mm = np.average([p[:, 3] + lead for p, lead in samples], axis=0, weights=0.02 - abs(offsets_s))
    ideal = np.column_stack([carriages_mm(points_mm), filament_mm]) / player.step_mm
    assert abs(player.steps_at(times_s + lead_s) - ideal).max() < 0.9


@pytest.mark.parametrize("smooth_s", [1e-5, 1e-3, 0.2])
@pytest.mark.parametrize("late_s", [0, 1e6])
def test_smoothed_filament_follows_its_definition_for_any_window_and_late_in_a_job(smooth_s, late_s):
    moves = plan(random_job(5, 25), SHAPED)
    edges_s = np.arange(0, durations_s(moves).sum(), 0.25)
    late = moves.copy()
    late["start_s"] += late_s
    knots_s, (positions_mm,), ends = trace_extruder(pieces_of(late), smooth_s, 0.002, edges_s + late_s)
    knots = np.random.default_rng(0).integers(ends[-1], size=60)
    offsets_s = np.linspace(-smooth_s / 2, smooth_s / 2, 20_001)
    for knot in knots:
        points_mm, lead_mm = planned_mm(moves, knots_s[knot] - late_s + offsets_s)
        ideal_mm = np.average(points_mm[:, 3] + lead_mm, weights=smooth_s / 2 - abs(offsets_s))
        assert positions_mm[2 * knot] == pytest.approx(ideal_mm, abs=2e-4)


@pytest.mark.parametrize("clock_hz", [16e6, 72e6, 520e6])
@pytest.mark.parametrize(("steps", "speed", "accel"), [(90, 9, 3), (4000, 20, 100), (600_000, 50, 80)])
def test_slow_and_very_fast_steps_keep_their_tolerance(steps, speed, accel, clock_hz):
    move, player = DirectMove(40, speed, accel), Player()
    player._decode(move.payloads(player.dictionary, [(0, steps, False)], 10**12, clock_hz))
    midpoints_mm = (np.arange(steps) + 0.5) * 40 / steps
    from_end_mm = np.minimum(midpoints_mm, 40 - midpoints_mm)
    ramp_mm = np.minimum(from_end_mm, speed**2 / accel / 2)
    from_end_s = np.sqrt(2 * ramp_mm / accel) + (from_end_mm - ramp_mm) / speed
    due_s = np.where(midpoints_mm < 20, from_end_s, move.duration_s - from_end_s)
    # float32 places a step within a few nanometres, which near rest is a noticeable time.
    rounding_s = 3e-6 / np.sqrt(2 * accel * ramp_mm)
    assert (abs((np.array(player.ticks[0]) - 10**12) / clock_hz - due_s) < 25e-6 + rounding_s).all()
    assert (np.diff(player.ticks[0]) > 0).all()


def test_runs_are_encoded_as_the_dictionary_encodes_them():
    dictionary = Player().dictionary
    edges = [sign * (1 << bits) + nudge for bits in (5, 12, 19, 26) for sign in (-1, 3) for nudge in (-1, 0)]
    values = [
        (interval, count, add)
        for interval in (1, 2**31 - 1, 2**31, 2**32 - 1, *(edge % 2**32 for edge in edges))
        for count in (1, 95, 96, 2048)
        for add in (-32767, 0, 32767, *edges[:8])
    ]
    rows = np.array([[(0, *each, 0) for each in [*values, (0, 0, 0)]]], RUN)
    payloads = Encoder(dictionary, [Address(200, False)]).encode(Runs(rows, np.array([len(values)])))
    commands = dictionary.decode_commands(payloads.data)
    assert [(fields["interval"], fields["count"], fields["add"]) for _, fields in commands] == values


def test_payloads_tell_when_they_are_due_and_when_slots_come_free():
    player = Player().run(moves_only(random_job(4)), stretch_s=3)
    due_ticks = np.concatenate([each.due_ticks for each in player.payloads])
    assert (np.diff(due_ticks) >= 0).all()
    steps = {0, *(tick for ticks in player.ticks for tick in ticks)}
    assert set(due_ticks) <= steps
    for each in player.payloads:
        names = [message.name for message in player.dictionary.decode_commands(each.data)]
        assert names.count("queue_step") == len(each.release_ticks)
        assert set(each.release_ticks) <= steps


def steps_of_a_graze(peak_s, windows_at_once):
    """A motor rises just past the midpoint after its 20th step, for 0.1 ms round `peak_s`, and falls back."""
    knots_s = np.array([0.0, 0.25, 0.5])
    positions = 20.5 + 300 * (50e-6**2 - (np.linspace(0, 0.5, 5) - peak_s) ** 2)
    motors = Motors([1.0], [0.0])
    motors.restart([positions[0]], 0)
    runs = []
    for first in range(0, 2, windows_at_once):
        last = first + windows_at_once
        edges_s = knots_s[first : last + 1]
        window_ends = np.arange(windows_at_once) + 1
        track = Track(edges_s, positions[2 * first : 2 * last + 1], window_ends)
        (rows,), (count,) = motors.follow([track], edges_s * 16e6, ends_run=last == 2)
        runs += rows[:count].tolist()
    return runs


@pytest.mark.parametrize("windows_at_once", [1, 2])
@pytest.mark.parametrize("peak_s", [0.2498, 0.25, 0.25003, 0.2502])
def test_a_step_and_its_quick_reversal_cancel_across_a_windows_edge(peak_s, windows_at_once):
    runs = steps_of_a_graze(peak_s, windows_at_once)
    assert sum(count for _, _, count, _, _ in runs) == 2 * 18  # between steps 2 and 20, up and down


@pytest.mark.parametrize("steps", [1, 4000])
def test_the_last_step_of_a_run_is_not_held_back(steps):
    move, player = DirectMove(0.01, 20, 0), Player()
    player._decode(move.payloads(player.dictionary, [(0, steps, False)], 16_000_000, 16e6))
    assert len(player.ticks[0]) == steps


def test_a_pause_longer_than_the_clock_wrap():
    job = START + "G1 Z369 F600\nG4 S30\nG1 Z368"
    player = Player(clock_hz=400e6).run(moves_only(job))
    assert np.diff(player.ticks[0]).max() / 400e6 == pytest.approx(30, abs=0.02)
    assert player.steps_at([40]).tolist() == [[-200, -200, -200, 0]]


def test_the_kinematics_are_the_last_guard():
    player = Player()
    player.timeline.add(moves_only(START + "G1 Z360 F3000\nG1 X5")[0])
    player.timeline.finish()
    player.timeline.start(0)
    stretch = player.timeline.next_stretch()
    stretch.moves["end_mm"][-1, 2] += 20
    with pytest.raises(JobFault, match="line 5: out-of-travel"):
        player.timeline.steppers.payloads(stretch)


@pytest.mark.parametrize(("accel", "duration_s"), [(0, 2), (100, 2.2), (2.5, 8)])
def test_a_direct_move(accel, duration_s):
    move, player = DirectMove(40, 20, accel), Player()
    assert move.duration_s == pytest.approx(duration_s)
    player._decode(move.payloads(player.dictionary, [(0, 4000, False), (2, 3200, True)], 16_000_000, 16e6))
    times_s = np.linspace(0, duration_s + 0.1, 50)
    shares = np.array([move.distance_at(time_s) / 40 for time_s in times_s])
    assert abs(player.steps_at(times_s + 1) - np.outer(shares, (4000, 0, -3200, 0))).max() < 0.6
    assert move.distance_at(duration_s / 2) == pytest.approx(20)


def test_bulk_frames_equal_single_ones():
    random = np.random.default_rng(0)
    payloads = [random.bytes(length) for length in range(1, 60)]
    frames = frame_payloads(np.frombuffer(b"".join(payloads), np.uint8), np.cumsum(range(1, 60)), 13)
    assert frames.tobytes() == b"".join(encode_frame(13 + n, payload) for n, payload in enumerate(payloads))


def test_the_plan_slows_to_what_the_line_carries():
    job = START + "SET_VELOCITY_LIMIT ACCEL=9000 SQUARE_CORNER_VELOCITY=40\nG1 Z350 F30000\n"
    job += "".join(f"G1 X{n % 2 * 0.3} Y{n % 400 / 20} E0.004\n" for n in range(399))
    loads = {}
    for line_bytes_s in (np.inf, 5760):
        player = Player()
        player.timeline.limits.rules["line_bytes_s"] = line_bytes_s
        player.run(moves_only(job))
        loads[line_bytes_s] = (
            sum(len(each.data) + 5 * len(each.ends) for each in player.payloads) / player.now_s
        )
    assert 0.5 * 5760 < loads[5760] < 5760 < loads[np.inf]
