"""Judge a trial by what the simulated printer saw, beside an undisturbed print of the same job."""

import math
import os
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from gcode_host.api import PrintResult
from gcode_host.sim.beads import REPEAT_S, compare
from gcode_host.sim.conditions import Triple
from gcode_host.sim.records import Records
from tools.soak.jobs import FILAMENT_PER_MM, SPEED_MM_S, TIMER_WORDS
from tools.soak.scenario import Scenario
from tools.soak.trial import NOTICE_S, Trial

_TOLERANCE_MM = 0.05  # of filament: a millimetre of a bead
_ADVANCE_MM = 0.13  # what pressure advance holds in the nozzle at the highest speed
_DEEPEST_RETRACTION_MM = 3.5
_PRIME_MM = 2.2  # at the highest flow
_MILD_S = 30.0
_MILD = ("stall", "unplug", "noise")


class Verdict(NamedTuple):
    outcome: str
    problems: list[str]
    story: list[str]


class _Undisturbed(NamedTuple):
    trail: Records
    final_position_mm: Triple


def run_trial(scenario: Scenario) -> Verdict:
    wanted = _undisturbed(scenario.variant, scenario.job)
    with _trial_of(scenario) as trial:
        try:
            result = trial.run()
        except Exception:
            return Verdict("crashed", [traceback.format_exc(-4)], trial.owner.story)
    trial.world.timeline.run(trial.world.now_s() + NOTICE_S)
    problems = [*trial.problems, *_harms(trial)]
    # A driver that has cut out loses steps, and lets its carriage sink.
    if result and not trial.has_had("driver"):
        problems += _flaws(trial, result, wanted)
    return Verdict(result.outcome if result else "not restarted", problems, trial.owner.story)


@contextmanager
def _trial_of(scenario: Scenario) -> Iterator[Trial]:
    with tempfile.TemporaryDirectory() as folder:
        user_folders = {f"XDG_{kind}_HOME": folder for kind in ("STATE", "CACHE")}
        with mock.patch.dict(os.environ, user_folders):
            yield Trial(scenario, Path(folder))


@cache
def _undisturbed(variant: str, job: str) -> _Undisturbed:
    with _trial_of(Scenario(0, variant, job)) as trial:
        result = trial.run()
    assert result and result.ok and result.simulated and not trial.world.violations(), trial.owner.story
    return _Undisturbed(trial.world.trail, result.simulated.final_position)


def _harms(trial: Trial) -> Iterator[str]:
    world = trial.world
    yield from world.violations()
    for name, heater in world.heaters.items():
        if heater.power:
            yield f"{name} is still on"
        if heater.hottest_c > world.machine.heaters[name].max_temp_c:
            yield f"{name} reached {heater.hottest_c:.0f} °C"
    if world.lost_steps and not trial.has_had("driver"):
        yield f"{world.lost_steps} steps were lost"
    if trial.owner.resumed_s and _needs_no_owner(trial):
        yield f"it needed the owner at {trial.owner.resumed_s[0]:.1f} s"


def _needs_no_owner(trial: Trial) -> bool:
    """Whether the host has no excuse for not carrying on by itself."""
    harmless = (*_MILD, "speed", "flow", "babystep", "exclude", "type", "start", "resume")
    is_brief = sum(incident.duration_s for incident in trial.happened) < _MILD_S
    is_harmless = all(incident.kind in harmless for incident in trial.happened)
    return is_brief and is_harmless and not trial.scenario.has_own_pause


def _flaws(trial: Trial, result: PrintResult, wanted: _Undisturbed) -> Iterator[str]:
    world, tunings = trial.world, trial.owner.tunings
    trail, stops_s = _trail_since(world.trail, trial.started_s), _dead_stops_s(trial)
    # M221 scales retractions too, so one that spans a change of flow is not undone exactly.
    flow_changes = sum(abs(after.flow - before.flow) for before, after in pairwise(tunings))
    tolerance_mm = _TOLERANCE_MM + flow_changes * _DEEPEST_RETRACTION_MM
    if "pressure_advance" in world.machine.config["extruder"]:
        tolerance_mm += _ADVANCE_MM
    flaws = compare(
        trail,
        wanted.trail,
        tunings=tunings[1:],
        dead_stops_s=stops_s,
        is_finished=result.ok,
        judges_speed=not trial.has_had(*_MILD),  # The host slows down for a while on a poor line.
        tolerance_mm=tolerance_mm,
        purge_mm=_purge_mm(trial),
    )
    overrun_mm = _overrun_mm(trial)
    yield from (str(flaw) for flaw in flaws if flaw.kind != "extra" or flaw.filament_mm > overrun_mm)
    if not (result.ok and result.simulated):
        return
    x_mm, y_mm, z_mm = result.simulated.final_position
    if min(math.dist((x_mm, y_mm, z_mm - it.raised_mm), wanted.final_position_mm) for it in tunings) > 0.03:
        yield f"it ended at X{x_mm:.2f} Y{y_mm:.2f} Z{z_mm:.2f}"
    firings = sum(TIMER_WORDS in line for line in trial.owner.story)
    if trial.scenario.job == "macros" and not trial.started_s and abs(firings - 1) > len(stops_s):
        yield f"the job's one-shot timer fired {firings} times"


def _overrun_mm(trial: Trial) -> float:
    """An extruder on a board of its own plays the steps that it has, though the towers have stopped."""
    if len(trial.world.boards) == 1:
        return 0.0
    line_faults = sum(
        incident.kind in ("unplug", "noise", "reset", "watchdog") for incident in trial.happened
    )
    return line_faults * REPEAT_S * SPEED_MM_S * FILAMENT_PER_MM


def _purge_mm(trial: Trial) -> float:
    """The owner's RESUME primes the nozzle even if their PAUSE was refused, found it cold, or never ran."""
    if not trial.scenario.has_owners_macros:
        return 0.0
    resumes = len(trial.owner.resumed_s) + sum(incident.kind == "resume" for incident in trial.happened)
    return _PRIME_MM * (resumes + trial.hosts - 1)


def _trail_since(trail: Records, start_s: float) -> Records:
    """A job that is started again from its beginning is judged from there."""
    before, after = np.split(trail, [np.searchsorted(trail["at_s"], start_s)])
    if len(before):
        after["filament_mm"] -= before["filament_mm"][-1]
    return after


def _dead_stops_s(trial: Trial) -> list[float]:
    """Stops with no filament moved between them count as one."""
    world = trial.world
    shutdowns_s = [at_s for board in world.boards.values() for at_s, _ in board.shutdowns]
    stops_s = np.sort(shutdowns_s + trial.lost_place_s)
    _, firsts = np.unique(np.searchsorted(world.trail["at_s"], stops_s + REPEAT_S), return_index=True)
    return [float(stop_s) for stop_s in stops_s[firsts]]
