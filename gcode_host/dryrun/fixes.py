"""Fixes for refused moves. Each is offered only after the changed job has been run and the fault is gone."""

import math
from collections import Counter
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from gcode_host.dryrun.causes import Cause
from gcode_host.dryrun.edits import (
    EditingInterpreter,
    Editor,
    PullingIn,
    Target,
    leave_out,
    lifting,
    lowering,
)
from gcode_host.dryrun.footprint import Footprint, measure_footprint
from gcode_host.dryrun.placement import enclosing_circle, find_placement, tallest_fit
from gcode_host.dryrun.report import Edit, Placement
from gcode_host.dryrun.run import Run
from gcode_host.dryrun.space import Space
from gcode_host.dryrun.touches import Touch
from gcode_host.dryrun.wording import listed, number, placement_options
from gcode_host.motion.moves import RELATIVE
from kinematics.frames import Pose

_AREA_KINDS = ("unreachable", "outside-print-area")
_SPACE_KINDS = (*_AREA_KINDS, "out-of-travel")
_MOVABLE_KINDS = (*_SPACE_KINDS, "collision")
# If edits fail together, a job this short is run again for each.
_SHORT_JOB_BYTES = 1 << 20
_LONG_JOB_TRIES = 4
_ROUNDING_MM = 0.01
_CLEARANCE_MM = 1.0
_MOST_PURGE_EDITS = 400
_MOST_SPELT_OUT = 4

Editors = dict[Target, Editor]
Attempt = Callable[[Run, Any], Editors]


class Remedy(NamedTuple):
    fix: str | None = None
    edits: tuple[Edit, ...] = ()
    placement: Placement | None = None
    hint: str | None = None


Problem = Cause | Touch
Remedies = list[tuple[Problem, Remedy]]


def find_remedies(run: Run) -> Remedies:
    """Every cause, with what would cure it. The fixes hold when all are applied together.

    Causes of one kind that one placement cures become one.
    """
    misplaced = [cause for cause in run.causes if _may_be_misplaced(cause)]
    others = [problem for problem in _problems(run) if not _may_be_misplaced(problem)]
    remedy, moved = _placement_remedy(run, others) if misplaced else (Remedy(), {})
    if not remedy.fix:
        edited = zip(_problems(run), _edit_remedies(run, _problems(run)), strict=True)
        return [(cause, remedy if _may_be_misplaced(cause) and not own.fix else own) for cause, own in edited]
    kinds = dict.fromkeys(cause.kind for cause in misplaced)
    joined = [reduce(Cause.joined, (cause for cause in misplaced if cause.kind == kind)) for kind in kinds]
    remedies: Remedies = [(other, moved.get((other.line, other.kind), remedy)) for other in others]
    return remedies + [(cause, remedy) for cause in joined]


def _problems(run: Run) -> list[Problem]:
    return [*run.causes, *run.printing.collisions()]


def _may_be_misplaced(cause: Problem) -> bool:
    if isinstance(cause, Touch) or (cause.prints and cause.first["flags"] & RELATIVE):
        return False
    if cause.prints and cause.first["script"] and cause.last["script"]:  # a macro's purge stays where it is
        return False
    return cause.kind in _AREA_KINDS or (cause.kind == "out-of-travel" and cause.prints)


# Moving and turning the whole job.


def _placement_remedy(run: Run, unrelated: list[Problem]) -> tuple[Remedy, dict[tuple[int, str], Remedy]]:
    """Also the remedies, by line and kind, for the unrelated problems that the moved job still has."""
    job, space, tally = run.job, Space(run.job.machine), run.tally
    is_part_outside = any(c.prints and not c.is_purge(tally) for c in run.causes if c.kind in _SPACE_KINDS)
    if tally["printing_moves"] and not is_part_outside:
        return Remedy(), {}
    lowest_ceiling_mm = float(np.min(space.tops_mm - space.delta.towers["rod_mm"]))
    purge_lines = int(tally["laid"]["purge"]["lines"])
    footprint = measure_footprint(job.interpreter(), job.source.blocks(), lowest_ceiling_mm, purge_lines)
    if len(footprint.everything) < 2:
        return Remedy(), {}
    pose = find_placement(footprint, space, job.placement)
    if pose is None:
        return Remedy(hint=_why_nothing_fits(footprint, space, job.placement)), {}
    if pose == job.placement:
        return Remedy(), {}
    moved = Run(job._replace(placement=pose)).complete(job.source.blocks())
    problems, known = _problems(moved), {(problem.line, problem.kind) for problem in unrelated}
    remedies = {
        (problem.line, problem.kind): remedy
        for problem, remedy in zip(problems, _edit_remedies(moved, problems), strict=True)
    }
    left = {key: own for key, own in remedies.items() if key not in known and key[1] in _MOVABLE_KINDS}
    placement = Placement((pose.x_mm, pose.y_mm), pose.heading_deg)
    advice = _placement_advice(placement, job.placement)
    for (line, _), own in left.items():
        if not own.fix:
            return Remedy(hint=f"It may help to {advice}, but line {line} is then still refused."), {}
    needed = dict.fromkeys(left.values())
    advice = "; and ".join([advice, *(own.fix or "" for own in needed)])
    return Remedy(advice, tuple(edit for own in needed for edit in own.edits), placement), remedies


def _placement_advice(placement: Placement, current: Pose) -> str:
    options = placement_options(placement)
    if not options:
        return "leave out the placement options"
    action = "move the job" if placement.rotate_deg == current.heading_deg else "turn the job about Z"
    return f"{action} with {options}" + ("" if current == Pose() else ", in place of the options given")


def _why_nothing_fits(footprint: Footprint, space: Space, current: Pose) -> str:
    outline = next(filter(len, (footprint.part, footprint.printed, footprint.everything)))
    needed_mm, bed_mm = 2 * enclosing_circle(outline)[1], 2 * space.radius_mm
    top_mm, home_mm = footprint.summits[:, 2].max(initial=0), space.delta.home_mm[2]
    if needed_mm > bed_mm:
        return (
            f"No placement fits: the job needs a circle {needed_mm:.1f} mm across, and the print area is "
            f"{number(bed_mm)} mm. Scaled to {int(100 * bed_mm / needed_mm)}%, it would be narrow enough."
        )
    if top_mm > home_mm:
        reason = f"the part is {top_mm:.1f} mm tall, and the nozzle homes at {home_mm:.1f} mm"
    elif top_mm:
        reason = "at every turn and shift, the top of the part reaches into the dome under the switches"
    else:
        reason = "at every turn and shift, a rod would be too near level"
    if (tallest := tallest_fit(footprint, space, current)) is None:
        return f"No placement fits: {reason}."
    height_mm, pose = tallest
    options = placement_options(Placement((pose.x_mm, pose.y_mm), pose.heading_deg))
    how = f"With {options} it" if options else "It"
    return f"No placement fits: {reason}. {how} would fit up to a height of {int(height_mm * 10) / 10} mm."


# Changing single lines.


def _edit_remedies(run: Run, problems: list[Problem]) -> list[Remedy]:
    """Remedies for as many as can be cured together."""
    wanted = [problem for problem in problems if _attempts(run, problem)]
    cured = _try_edits(run, [(problem, _attempts(run, problem)[0]) for problem in wanted])
    chosen = [(problem, _attempts(run, problem)[0]) for problem in wanted] if cured else []
    is_short = (run.job.source.text_bytes or 0) <= _SHORT_JOB_BYTES
    for group in [] if cured else _groups(run, wanted)[: None if is_short else _LONG_JOB_TRIES]:
        for attempt in _attempts(run, group[0]):
            added = [(problem, attempt) for problem in group]
            if remedies := _try_edits(run, chosen + added):
                chosen, cured = chosen + added, remedies
                break
    found = {id(problem): remedy for (problem, _), remedy in zip(chosen, cured, strict=True)}
    return [found.get(id(problem), Remedy()) for problem in problems]


def _is_stray_purge(run: Run, problem: Problem) -> bool:
    """Whether it is a purge in the job's own lines that leaves the bed, or the travel to one."""
    laid = run.tally["laid"]
    if isinstance(problem, Touch) or problem.kind not in _AREA_KINDS or problem.macro:
        return False
    is_early = problem.last["printing_moves"] <= laid["purge"]["lines"]
    return bool(
        is_early and problem.line <= laid["purge"]["last_line"] and problem.last_line >= laid["purge_line"]
    )


def _groups(run: Run, problems: list[Problem]) -> list[list[Problem]]:
    """A purge may be refused for several reasons, which one edit cures."""
    purge = [problem for problem in problems if _is_stray_purge(run, problem)]
    others = [[problem] for problem in problems if not _is_stray_purge(run, problem)]
    return [purge, *others] if purge else others


def _attempts(run: Run, problem: Problem) -> list[Attempt]:
    """Ways to cure it, the best first."""
    if isinstance(problem, Touch):
        is_liftable = not problem.prints and problem.is_one_episode and problem.size <= len(problem.lines)
        return [_lift_over] if is_liftable and (problem.size == 1 or not problem.is_in_macro) else []
    if problem.kind == "out-of-travel" and problem.is_one_episode and not problem.prints:
        return [_lower]
    if _is_stray_purge(run, problem):
        return [_pull_in_purge, _leave_out_purge]
    is_stray = problem.kind in _AREA_KINDS and (not problem.prints or problem.is_purge(run.tally))
    return [_leave_out] if is_stray and problem.size <= (1 if problem.macro else len(problem.lines)) else []


def _lower(run: Run, cause: Any) -> Editors:
    return {Target(cause.line, cause.macro): lowering(cause, Space(run.job.machine), run.job.is_for_any_host)}


def _leave_out(run: Run, cause: Any) -> Editors:
    return {Target(line, cause.macro): leave_out for line in cause.lines}


def _lift_over(run: Run, touch: Any) -> Editors:
    last_z_mm = None if touch.last["ends_inside"] else float(touch.end_z_mm)
    height_mm = math.ceil(touch.clear_mm * 10 - 1e-3) / 10 + _CLEARANCE_MM
    editors = {Target(line, touch.macro): lifting(height_mm, None) for line in touch.lines}
    return editors | {Target(touch.last_line, touch.macro): lifting(height_mm, last_z_mm)}


def _purge_lines(run: Run) -> range:
    laid, causes = run.tally["laid"], [cause for cause in run.causes if _is_stray_purge(run, cause)]
    first = min(laid["purge_line"] or math.inf, *(cause.line for cause in causes))
    last = max(laid["purge"]["last_line"], *(cause.last_line for cause in causes))
    return range(int(first), int(last) + 1)[:_MOST_PURGE_EDITS]


def _pull_in_purge(run: Run, cause: Any) -> Editors:
    laid = run.tally["laid"]
    ends_mm = [each.worst["end_mm"] for each in run.causes if _is_stray_purge(run, each)]
    radius_mm = max(math.sqrt(laid["purge"]["box"]["radius_mm2"]), *(math.hypot(*end[:2]) for end in ends_mm))
    scale = Space(run.job.machine).purge_radius_mm / radius_mm
    editor = PullingIn(scale, math.sqrt(laid["part"]["box"]["radius_mm2"]) + _CLEARANCE_MM)
    return dict.fromkeys(map(Target, _purge_lines(run)), editor)


def _leave_out_purge(run: Run, cause: Any) -> Editors:
    return dict.fromkeys(map(Target, _purge_lines(run)), leave_out)


def _try_edits(run: Run, chosen: list[tuple[Problem, Attempt]]) -> list[Remedy]:
    """A remedy for each, if together they cure all these and do no harm. Otherwise none."""
    if not chosen:
        return []
    editors = [attempt(run, problem) for problem, attempt in chosen]
    editing = EditingInterpreter(run.job, {target: edit for own in editors for target, edit in own.items()})
    trial = Run(run.job, editing.interpreter).complete(editing.edited_blocks())
    problems = [problem for problem, _ in chosen]
    if _brings_fault(run, trial, problems, editing) or _harms_part(run, trial, problems):
        return []
    edited = [[target for target in own if target in editing.changes] for own in editors]
    pairs = zip(problems, editors, strict=True)
    if not (all(edited) and all(_is_cured(problem, [*own], trial, editing) for problem, own in pairs)):
        return []
    return [_remedy(targets, editing) for targets in edited]


def _brings_fault(run: Run, trial: Run, problems: list[Problem], editing: EditingInterpreter) -> bool:
    """A line shows only its gravest fault, so a lesser one that appears on it is not new."""
    refused = {line for problem in problems if problem.kind in _AREA_KINDS for line in problem.lines}
    after = _counts(trial)
    for cause in trial.causes:
        if cause.kind == "out-of-travel" and refused.issuperset(map(editing.original_line, cause.lines)):
            after[cause.kind] -= cause.size
    return bool(after - _counts(run))


def _harms_part(run: Run, trial: Run, problems: list[Problem]) -> bool:
    """A line in relative mode, or a travel before an extrusion, decides where later lines go too."""
    changes_purge = any(problem.prints for problem in problems)
    part_mm, purge_mm = (
        trial.tally["laid"][beads]["digest_mm"] - run.tally["laid"][beads]["digest_mm"]
        for beads in ("part", "purge")
    )
    moved_mm = part_mm if changes_purge else part_mm + purge_mm
    risks, risks_before = (sum(risk.size for risk in each.printing.touches.risks) for each in (trial, run))
    hidden_risks = sum(problem.size for problem in problems if isinstance(problem, Touch))
    drops_beads = trial.tally["laid"]["part"]["lines"] < run.tally["laid"]["part"]["lines"]
    return bool(drops_beads or abs(moved_mm) > _ROUNDING_MM or risks > risks_before + hidden_risks)


def _counts(run: Run) -> Counter[str]:
    counts: Counter[str] = Counter()
    problems: list[Problem] = [*run.causes, *run.printing.touches.collisions]
    for problem in problems:
        counts[problem.kind] += problem.size
    for fault in (*run.faults.findings(), *run.printing.all_faults()):
        counts[fault.kind] += fault.count
    return counts


def _is_cured(problem: Problem, targets: list[Target], trial: Run, editing: EditingInterpreter) -> bool:
    """Whether nothing is left of this kind from the problem's first line to the last that was tried."""
    for other in _problems(trial):
        first, last = editing.original_line(other.line), editing.original_line(other.last_line)
        if other.kind == problem.kind and first <= targets[-1].line and last >= problem.line:
            return False
    return True


def _remedy(targets: list[Target], editing: EditingInterpreter) -> Remedy:
    edits = tuple(map(editing.edit, targets))
    where = f"that line of {edits[0].macro}" if edits[0].macro else listed([edit.line for edit in edits])
    first, *others = (editing.changes[target] for target in targets)
    descents = tuple(map(editing.edit, editing.descents.get(targets[0], ())))
    spelt_out = descents
    if not first.advice:
        text = f"leave out the sideways move on {where}"
    elif len(others) < _MOST_SPELT_OUT:
        text = f"{first.advice} {where if edits[0].macro else listed([edits[0].line])}"
        spelt_out = edits[1:] + descents
    else:
        text = f"{first.advice.partition(':')[0]}, on lines {edits[0].line} to {edits[-1].line}"
    text += "".join(f", and `{edit.text}` in place of line {edit.line}" for edit in spelt_out)
    return Remedy(text.replace("\n", "` and `"), edits + descents)
