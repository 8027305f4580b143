"""Fixes for refused moves. Each is offered only after the changed job has been run and the fault is gone."""

from collections import Counter
from functools import reduce
from typing import NamedTuple

import numpy as np

from gcode_host.dryrun.causes import Cause
from gcode_host.dryrun.edits import EditingInterpreter, Editor, Target, leave_out, lowering
from gcode_host.dryrun.footprint import Footprint, measure_footprint
from gcode_host.dryrun.placement import enclosing_circle, find_placement
from gcode_host.dryrun.report import Edit, Placement
from gcode_host.dryrun.run import Run
from gcode_host.dryrun.space import Space
from gcode_host.dryrun.wording import listed, number, placement_options
from kinematics.frames import Pose

_AREA_KINDS = ("unreachable", "outside-print-area")
_SPACE_KINDS = (*_AREA_KINDS, "out-of-travel")
# Edits to a longer job are tried all in one pass. Otherwise each cause's get a pass of their own.
_SHORT_JOB_BYTES = 1 << 20
_ROUNDING_MM = 0.01


class Remedy(NamedTuple):
    fix: str | None = None
    edits: tuple[Edit, ...] = ()
    placement: Placement | None = None
    hint: str | None = None


Remedies = list[tuple[Cause, Remedy]]


def find_remedies(run: Run) -> Remedies:
    """Every cause, with what would cure it. Causes of one kind that one placement cures become one."""
    misplaced = [cause for cause in run.causes if _may_be_misplaced(cause)]
    others = [cause for cause in run.causes if not _may_be_misplaced(cause)]
    remedy = _placement_remedy(run, others) if misplaced else Remedy()
    if not remedy.fix:
        edited = zip(run.causes, _edit_remedies(run, run.causes), strict=True)
        return [(cause, remedy if _may_be_misplaced(cause) and not own.fix else own) for cause, own in edited]
    kinds = dict.fromkeys(cause.kind for cause in misplaced)
    joined = [reduce(Cause.joined, (cause for cause in misplaced if cause.kind == kind)) for kind in kinds]
    return list(zip(others, _edit_remedies(run, others), strict=True)) + [(cause, remedy) for cause in joined]


def _may_be_misplaced(cause: Cause) -> bool:
    if cause.prints and cause.first["script"] and cause.last["script"]:  # a macro's purge stays where it is
        return False
    return cause.kind in _AREA_KINDS or (cause.kind == "out-of-travel" and cause.prints)


# Moving and turning the whole job.


def _placement_remedy(run: Run, unrelated: list[Cause]) -> Remedy:
    job, space = run.job, Space(run.job.machine)
    lowest_ceiling_mm = float(np.min(space.tops_mm - space.delta.towers["rod_mm"]))
    footprint = measure_footprint(job.interpreter(), job.source.blocks(), lowest_ceiling_mm)
    is_only_travel = len(footprint.printed) and not any(
        c.prints for c in run.causes if c.kind in _SPACE_KINDS
    )
    if len(footprint.everything) < 2 or is_only_travel:
        return Remedy()
    pose = find_placement(footprint, space, job.placement)
    if pose is None:
        return Remedy(hint=_why_nothing_fits(footprint, space))
    if pose == job.placement:
        return Remedy()
    moved = Run(job._replace(placement=pose)).complete(job.source.blocks())
    known = {(cause.line, cause.kind) for cause in unrelated}
    left = [c for c in moved.causes if c.kind in _SPACE_KINDS and (c.line, c.kind) not in known]
    placement = Placement((pose.x_mm, pose.y_mm), pose.heading_deg)
    advice = _placement_advice(placement, job.placement)
    if not left:
        return Remedy(advice, placement=placement)
    remedies = _try_edits(moved, left, must_cure_all=True)
    if not all(remedy.fix for remedy in remedies):
        return Remedy(hint=f"It may help to {advice}, but line {left[0].line} is then still refused.")
    advice = "; and ".join([advice, *(remedy.fix or "" for remedy in remedies)])
    return Remedy(advice, tuple(edit for remedy in remedies for edit in remedy.edits), placement)


def _placement_advice(placement: Placement, current: Pose) -> str:
    options = placement_options(placement)
    if not options:
        return "leave out the placement options"
    action = "move the job" if placement.rotate_deg == current.heading_deg else "turn the job about Z"
    return f"{action} with {options}" + ("" if current == Pose() else ", in place of the options given")


def _why_nothing_fits(footprint: Footprint, space: Space) -> str:
    outline = footprint.printed if len(footprint.printed) else footprint.everything
    needed_mm, bed_mm = 2 * enclosing_circle(outline)[1], 2 * space.radius_mm
    top_mm, home_mm = footprint.summits[:, 2].max(initial=0), space.delta.home_mm[2]
    if needed_mm > bed_mm:
        reason = (
            f"the job needs a circle {needed_mm:.1f} mm across, and the print area is {number(bed_mm)} mm"
        )
    elif top_mm > home_mm:
        reason = f"the part is {top_mm:.1f} mm tall, and the nozzle homes at {home_mm:.1f} mm"
    elif top_mm:
        reason = "at every turn and shift, the top of the part reaches into the dome under the switches"
    else:
        reason = "at every turn and shift, a rod would be too near level"
    return f"No placement fits: {reason}."


# Changing single lines.


def _edit_remedies(run: Run, causes: list[Cause]) -> list[Remedy]:
    if (run.job.source.text_bytes or 0) > _SHORT_JOB_BYTES:
        return _try_edits(run, causes)
    return [_try_edits(run, [cause])[0] for cause in causes]


def _editors(run: Run, cause: Cause) -> dict[Target, Editor]:
    first = Target(cause.line, cause.macro)
    if cause.kind == "out-of-travel" and cause.is_one_episode and not cause.prints:
        return {first: lowering(cause, run.planner.limits.delta)}
    is_stray = not cause.prints or cause.is_purge(run.tally["printing_moves"])
    if cause.kind not in _AREA_KINDS or not is_stray or cause.size > len(cause.lines):
        return {}
    if cause.macro:
        return {first: leave_out} if cause.size == 1 else {}
    return {Target(line): leave_out for line in cause.lines}


def _try_edits(run: Run, causes: list[Cause], must_cure_all: bool = False) -> list[Remedy]:
    editors = [_editors(run, cause) for cause in causes]
    if not (all if must_cure_all else any)(editors):
        return [Remedy()] * len(causes)
    interpreter = EditingInterpreter(
        run.job, {target: edit for own in editors for target, edit in own.items()}
    )
    trial = Run(run.job, interpreter.interpreter).complete(interpreter.edited_blocks())
    before, after = _counts(run), _counts(trial)
    before -= _sizes(causes if must_cure_all else [])
    drops_purge = any(cause.prints and own for cause, own in zip(causes, editors, strict=True))
    # The edits may bring new faults, or leave some that had to go.
    if after - before or _harms_part(run, trial, drops_purge):
        return [Remedy()] * len(causes)
    edited = [[target for target in own if target in interpreter.changes] for own in editors]
    return [
        _remedy(targets, interpreter)
        if targets and _is_cured(cause, targets, trial, interpreter)
        else Remedy()
        for cause, targets in zip(causes, edited, strict=True)
    ]


def _harms_part(run: Run, trial: Run, drops_purge: bool) -> bool:
    """A line in relative mode, or a travel before an extrusion, decides where later lines go too."""
    moved_mm, dipped_mm = (trial.tally[total] - run.tally[total] for total in ("bead_digest_mm", "dipped_mm"))
    return bool((abs(moved_mm) > _ROUNDING_MM and not drops_purge) or dipped_mm > _ROUNDING_MM)


def _sizes(causes: list[Cause]) -> Counter[str]:
    return sum((Counter({cause.kind: cause.size}) for cause in causes), Counter())


def _counts(run: Run) -> Counter[str]:
    counts = _sizes(run.causes)
    for fault in run.faults.findings():
        counts[fault.kind] += fault.count
    return counts


def _is_cured(cause: Cause, targets: list[Target], trial: Run, interpreter: EditingInterpreter) -> bool:
    """Whether nothing is left of this kind from the cause's first line to the last that was changed."""
    for other in trial.causes:
        first, last = (
            interpreter.original_line(int(offence["line"])) for offence in (other.first, other.last)
        )
        if other.kind == cause.kind and first <= targets[-1].line and last >= cause.line:
            return False
    return True


def _remedy(targets: list[Target], interpreter: EditingInterpreter) -> Remedy:
    edits = tuple(map(interpreter.edit, targets))
    where = f"that line of {edits[0].macro}" if edits[0].macro else listed([edit.line for edit in edits])
    advice = interpreter.changes[targets[0]].advice or "leave out the sideways move on"
    descents = tuple(map(interpreter.edit, interpreter.descents.get(targets[0], ())))
    where += "".join(f", and `{edit.text}` in place of line {edit.line}" for edit in descents)
    return Remedy(f"{advice} {where}".replace("\n", "` and `"), edits + descents)
