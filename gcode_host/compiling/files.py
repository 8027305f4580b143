"""Compiling to files, which appear only when the whole job has passed."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from gcode_host.compiling.streams import Compiled, compile_blocks
from gcode_host.errors import HostError, InputError
from gcode_host.extras import new_interpreter
from gcode_host.gcode.source import JobSource
from gcode_host.motion.moves import JobFault
from gcode_host.protocol.dictionary import Dictionary
from gcode_host.replacing import replacing
from gcode_host.sim.dictionary import simulated_dictionary
from kinematics.frames import Pose
from machines import Machine

if TYPE_CHECKING:
    from gcode_host.dryrun import Report


class JobRefused(HostError):
    """The job has faults. `report` has them all."""

    def __init__(self, text: str, report: "Report") -> None:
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
) -> Compiled:
    """The main board's frames go to `output`, and another's to `output-NAME`. Raises `JobRefused`."""
    machine.require_printable()
    ignore = tuple(ignore)
    boards = {
        board.name: (dictionaries or {}).get(board.name) or simulated_dictionary(machine, board.name)
        for board in machine.boards
    }
    paths = {name: output if name == "mcu" else Path(f"{output}-{name}") for name in boards}
    inputs = [source.path, *map(Path, machine.files)]
    for path in paths.values():
        if path.exists() and any(each and each.exists() and path.samefile(each) for each in inputs):
            raise InputError(f"{path} is one of the inputs: write to another file")
    try:
        with ExitStack() as stack:
            files = {name: stack.enter_context(replacing(path)) for name, path in paths.items()}
            interpreter = new_interpreter(machine, placement=placement, ignore=ignore)
            return compile_blocks(interpreter, source.blocks(), boards, files)
    except JobFault as fault:
        from gcode_host.dryrun import check_job, format_report

        report = check_job(source, machine, placement=placement, ignore=ignore, dictionaries=boards)
        raise JobRefused(str(fault) if report.ok else format_report(report, colour=False), report) from None
