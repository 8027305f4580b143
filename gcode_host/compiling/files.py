"""Compiling to files, which appear only when the whole job has passed."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from gcode_host.compiling.streams import Compiled, compile_blocks
from gcode_host.dryrun import Job, Report, format_report
from gcode_host.dryrun.check import report_on
from gcode_host.dryrun.printing import guarded_interpreter
from gcode_host.errors import HostError
from gcode_host.gcode.source import JobSource
from gcode_host.motion.moves import JobFault
from gcode_host.protocol.dictionary import Dictionary
from gcode_host.replacing import refuse_inputs, replacing
from gcode_host.sim.dictionary import simulated_dictionary
from kinematics.frames import Pose
from machines import Machine


class JobRefused(HostError):
    """The job has faults. `report` has them all."""

    def __init__(self, text: str, report: Report) -> None:
        super().__init__(text)
        self.report = report


def compile_job(
    source: JobSource,
    machine: Machine,
    output: Path,
    *,
    placement: Pose = Pose(),  # noqa: B008 (immutable)
    ignore: Iterable[str] = (),
    dictionaries: Mapping[str, Dictionary] | None = None,
    allow: Iterable[str] = (),
) -> Compiled:
    """The main board's frames go to `output`, and another's to `output-NAME`. Raises `JobRefused`."""
    machine.require_printable()
    boards = {
        board.name: (dictionaries or {}).get(board.name) or simulated_dictionary(machine, board.name)
        for board in machine.boards
    }
    paths = {name: output if name == "mcu" else Path(f"{output}-{name}") for name in boards}
    for path in paths.values():
        refuse_inputs(path, [source.path, *map(Path, machine.files)])
    job = Job.of(source, machine, placement, ignore, boards, allow)
    try:
        with ExitStack() as stack:
            files = {name: stack.enter_context(replacing(path)) for name, path in paths.items()}
            return compile_blocks(guarded_interpreter(job), source.blocks(), boards, files)
    except JobFault as fault:
        report = report_on(job)
        raise JobRefused(str(fault) if report.ok else format_report(report, colour=False), report) from None
