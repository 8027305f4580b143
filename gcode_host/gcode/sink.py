"""What an interpreter may know of the sink that takes its chunks."""

from collections.abc import Callable
from typing import NamedTuple

from gcode_host.gcode.status import Fields


class Sink(NamedTuple):
    """Only the interpreter reads these: a handler is the same for a dry run and a live printer."""

    # The fields of a status object that a printer has measured. The flag says that a macro is asking.
    measure: Callable[[str, bool], Fields]
    looks_ahead: bool  # it reports all that may happen, and reads on past faults and pauses
    marks_commands: bool  # it needs a chunk to end before and after every command, to take snapshots there


DRY_RUN = Sink(lambda name, is_for_macro: {}, looks_ahead=True, marks_commands=False)
