"""The commands, for Python programs. See docs/api.md."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import asdict
from numpy.typing import ArrayLike

from gcode_host.compiling.files import JobRefused, compile_job
from gcode_host.compiling.streams import Compiled
from gcode_host.dryrun import Finding, Job, Report, check_job
from gcode_host.dryrun.fixing import write_fixed
from gcode_host.dryrun.placement import place_job
from gcode_host.dryrun.report import Placement
from gcode_host.errors import HostError, InputError
from gcode_host.gcode.source import JobSource
from gcode_host.motion.geometry import delta_of
from gcode_host.preview import preview_job
from gcode_host.printer import printing
from gcode_host.printer.printing import Attendant, PrintResult
from gcode_host.protocol.dictionary import Dictionary
from kinematics.delta import Floats
from kinematics.frames import Pose
from kinematics.verdicts import KinematicsError, OutOfTravel, Unreachable
from machines import ConfigError, Machine, load_machine, profile_names

if TYPE_CHECKING:
    from gcode_host.sim.world import World

__all__ = [
    "Attendant",
    "Compiled",
    "ConfigError",
    "Finding",
    "HostError",
    "InputError",
    "JobRefused",
    "JobSource",
    "KinematicsError",
    "Machine",
    "OutOfTravel",
    "Placement",
    "PrintResult",
    "Report",
    "Unreachable",
    "check",
    "compile",
    "fix",
    "fk",
    "ik",
    "load_machine",
    "preview",
    "print_job",
    "profile_names",
]

PathName = str | os.PathLike[str]
AnyJob = PathName | JobSource
AnyMachine = PathName | Machine
Dictionaries = PathName | Mapping[str, PathName] | None


def check(
    job: AnyJob,
    machine: AnyMachine,
    *,
    placement: Placement | None = None,
    ignore: Iterable[str] = (),
    dictionary: Dictionaries = None,
    allow: Iterable[str] = (),
) -> Report:
    """Every fault and warning, and the job's summary."""
    source, loaded, pose, names = _prepare(job, machine, placement, ignore)
    return check_job(
        source, loaded, placement=pose, ignore=names, dictionaries=_load(dictionary), allow=_names(allow)
    )


def fix(
    job: AnyJob,
    machine: AnyMachine,
    output: PathName,
    *,
    placement: Placement | None = None,
    ignore: Iterable[str] = (),
    dictionary: Dictionaries = None,
    allow: Iterable[str] = (),
) -> Report:
    """Write the job with its fixes and placement. If the report is not `ok`, nothing is written."""
    source, loaded, pose, names = _prepare(job, machine, placement, ignore)
    return write_fixed(Job.of(source, loaded, pose, names, _load(dictionary), _names(allow)), Path(output))


def preview(
    job: AnyJob,
    machine: AnyMachine,
    output: PathName,
    *,
    placement: Placement | None = None,
    ignore: Iterable[str] = (),
    dictionary: Dictionaries = None,
    allow: Iterable[str] = (),
) -> Report:
    """Write a .html, .png, .svg, .csv or .npz file, whether or not the job has faults."""
    source, loaded, pose, names = _prepare(job, machine, placement, ignore)
    return preview_job(
        source,
        loaded,
        output,
        placement=pose,
        ignore=names,
        dictionaries=_load(dictionary),
        allow=_names(allow),
    )


def compile(
    job: AnyJob,
    machine: AnyMachine,
    output: PathName,
    *,
    placement: Placement | None = None,
    ignore: Iterable[str] = (),
    dictionary: Dictionaries = None,
    allow: Iterable[str] = (),
) -> Compiled:
    """Write the frames that the board would be sent. Raises `JobRefused`, and writes nothing, on a fault."""
    source, loaded, pose, names = _prepare(job, machine, placement, ignore)
    return compile_job(
        source,
        loaded,
        Path(output),
        placement=pose,
        ignore=names,
        dictionaries=_load(dictionary),
        allow=_names(allow),
    )


def print_job(
    job: AnyJob,
    machine: AnyMachine,
    *,
    port: str | None = None,
    simulate: "bool | World" = False,
    placement: Placement | None = None,
    ignore: Iterable[str] = (),
    allow: Iterable[str] = (),
    fix: bool = False,
    resume: bool = False,
    from_layer: int | None = None,
    attendant: Attendant | None = None,
) -> PrintResult:
    """Check a job, print it, and return once the hotend is cool."""
    source, loaded, pose, names = _prepare(job, machine, placement, ignore)
    return printing.print_job(
        source,
        loaded,
        port=port,
        simulate=simulate,
        placement=pose if placement else None,
        ignore=names,
        allow=_names(allow),
        fix=fix,
        resume=resume,
        from_layer=from_layer,
        attendant=attendant,
    )


def ik(machine: AnyMachine, position_mm: ArrayLike) -> Floats:
    """Heights of carriages a, b and c, for one position or a row each. Raises a `KinematicsError`."""
    return delta_of(_machine(machine)).inverse(position_mm)


def fk(machine: AnyMachine, heights_mm: ArrayLike) -> Floats:
    """The nozzle's X, Y and Z, for one set of heights or a row each. Raises `Unreachable`."""
    return delta_of(_machine(machine)).forward(heights_mm)


def _machine(machine: AnyMachine) -> Machine:
    return machine if isinstance(machine, Machine) else load_machine(os.fspath(machine))


def _prepare(
    job: AnyJob, machine: AnyMachine, placement: Placement | None, ignore: Iterable[str]
) -> tuple[JobSource, Machine, Pose, tuple[str, ...]]:
    source, loaded = job if isinstance(job, JobSource) else JobSource(job), _machine(machine)
    names = _names(ignore)
    return (
        source,
        loaded,
        place_job(source, loaded, ignore=names, **asdict(placement or Placement())),
        names,
    )


def _names(names: Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _load(dictionary: Dictionaries) -> dict[str, Dictionary]:
    paths = {"mcu": dictionary} if isinstance(dictionary, str | os.PathLike) else dictionary or {}
    return {board: Dictionary.load(os.fspath(path)) for board, path in paths.items()}
