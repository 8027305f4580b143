"""Runs a job once, and writes its preview in the format that the file's name asks for."""

import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import IO

from gcode_host.dryrun.check import report_on
from gcode_host.dryrun.job import Job
from gcode_host.dryrun.report import Report
from gcode_host.dryrun.space import Space
from gcode_host.errors import InputError
from gcode_host.gcode.source import JobSource
from gcode_host.motion.geometry import delta_of
from gcode_host.motion.planner import Plan
from gcode_host.preview.blending import WorstBlend
from gcode_host.preview.marks import Marks
from gcode_host.preview.outlines import Outlines
from gcode_host.preview.packing import Packer
from gcode_host.preview.page import write_page
from gcode_host.preview.samples import Sampler, Samples
from gcode_host.preview.scene import Scene
from gcode_host.preview.tables import CsvWriter, NpzWriter
from gcode_host.preview.thinning import Thinner
from gcode_host.protocol.dictionary import Dictionary
from gcode_host.replacing import replacing
from kinematics.frames import Pose
from machines import Machine


def preview_job(
    source: JobSource,
    machine: Machine,
    output: str | os.PathLike[str],
    *,
    placement: Pose = Pose(),  # noqa: B008 (immutable)
    ignore: Iterable[str] = (),
    dictionaries: Mapping[str, Dictionary] | None = None,
    allow: Iterable[str] = (),
) -> Report:
    """Write a .html, .png, .svg, .csv or .npz file, faults or not. It is replaced only once it is whole."""
    path = Path(output)
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"cannot tell the format of {path}: its name must end in {', '.join(_WRITERS)}")
    if source.path and path.exists() and path.samefile(source.path):
        raise InputError(f"{path} is the job itself")
    job = Job.of(source, machine, placement, ignore, dictionaries, allow)
    with replacing(path) as file:
        return _WRITERS[path.suffix.lower()](job, file)


def _sample(job: Job, take: Callable[[Samples], None], watch: Callable[[Plan], None] | None = None) -> Report:
    sampler = Sampler(delta_of(job.machine))

    def sample(plan: Plan) -> None:
        if len(plan.moves):
            take(sampler.sample(plan))
        if watch:
            watch(plan)

    return report_on(job, sample)


def _scene(job: Job, take: Callable[[Samples], None], marks: Marks) -> Scene:
    space = Space(job.machine)
    blend = WorstBlend(space.delta)

    def watch(plan: Plan) -> None:
        marks.add(plan.cues)
        if len(plan.moves):
            blend.add(plan.moves)

    report = _sample(job, take, watch)
    return Scene(report, space, Outlines.of(space), job.machine.motion.max_carriage_velocity_mm_s, str(blend))


def _write_html(job: Job, file: IO[bytes]) -> Report:
    with ThreadPoolExecutor(2) as pool:
        packer, marks = Packer(pool), Marks()
        scene = _scene(job, packer.add, marks)
        write_page(job, scene, packer, marks, file)
    return scene.report


def _write_picture(image_format: str, job: Job, file: IO[bytes]) -> Report:
    from gcode_host.preview import picture

    thinner, marks = Thinner(picture.MOST_SAMPLES), Marks()
    scene = _scene(job, thinner.add, marks)
    picture.write_picture(scene, thinner.result(), marks, file, image_format)
    return scene.report


def _write_csv(job: Job, file: IO[bytes]) -> Report:
    return _sample(job, CsvWriter(file, job.source, delta_of(job.machine).max_heights_mm).add)


def _write_npz(job: Job, file: IO[bytes]) -> Report:
    writer = NpzWriter(file, delta_of(job.machine).max_heights_mm)
    report = _sample(job, writer.add)
    writer.finish()
    return report


_WRITERS: dict[str, Callable[[Job, IO[bytes]], Report]] = {
    ".html": _write_html,
    ".png": partial(_write_picture, "png"),
    ".svg": partial(_write_picture, "svg"),
    ".csv": _write_csv,
    ".npz": _write_npz,
}
