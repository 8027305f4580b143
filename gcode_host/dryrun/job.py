"""A job with all that decides how it runs."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from gcode_host.dryrun.settings import Settings, allowed_kinds, settings_of
from gcode_host.extras import new_interpreter
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.gcode.snapshot import Snapshot, rewind
from gcode_host.gcode.source import JobSource
from gcode_host.motion.board_limits import BoardLimits
from gcode_host.protocol.dictionary import Dictionary
from gcode_host.protocol.remembered import remembered_dictionary
from gcode_host.sim.dictionary import simulated_dictionary
from kinematics.frames import Pose
from machines import Machine


class Job(NamedTuple):
    source: JobSource
    machine: Machine
    placement: Pose
    ignore: tuple[str, ...]
    board: BoardLimits
    is_board_assumed: bool
    allow: frozenset[str]  # kinds of finding
    settings: Settings
    is_for_any_host: bool = False  # its fixes must suit Klipper's narrower limits too
    start: Snapshot | None = None  # a live printer's state; by default that of one just switched on

    @classmethod
    def of(
        cls,
        source: JobSource,
        machine: Machine,
        placement: Pose = Pose(),  # noqa: B008 (immutable)
        ignore: Iterable[str] = (),
        dictionaries: Mapping[str, Dictionary] | None = None,
        allow: Iterable[str] = (),
    ) -> Self:
        """A board that is not in `dictionaries` is as last read, or else like the simulated one."""
        names = {stepper.step_pin.board for stepper in machine.steppers}
        known = {
            name: (dictionaries or {}).get(name) or remembered_dictionary(machine.path, name)
            for name in sorted(names)
        }
        boards = {name: found or simulated_dictionary(machine, name) for name, found in known.items()}
        return cls(
            source,
            machine,
            placement,
            tuple(ignore),
            BoardLimits.least(boards),
            None in known.values(),
            allowed_kinds(allow),
            settings_of(source, machine),
        )

    def interpreter(self) -> Interpreter:
        """A new interpreter, in the state from which the job starts. Every pass of a dry run gets its own."""
        interpreter = new_interpreter(self.machine, ignore=self.ignore)
        if self.start is not None:
            rewind(interpreter, self.start)
        interpreter.toolhead.place(self.placement)
        interpreter.prints_after = self.source.prints_after
        return interpreter
