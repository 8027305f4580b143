"""Starting a job by its file's name."""

from gcode_host.extras.display_status import Display
from gcode_host.extras.exclude_object import forget_objects
from gcode_host.extras.pause_resume import Paused
from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.moves import Access, Barrier


class StartJob(Barrier, frozen=True):
    allowed_until = Access.NO_JOB

    filename: str  # as it was typed: not yet known to lie in the jobs folder
    allow: str = ""
    fixes: bool = False


class ResetJob(Barrier, frozen=True):
    """Abandon any job, and forget the last one's statistics."""

    is_request = True


def install(interpreter: Interpreter) -> None:
    interpreter.handlers |= {"SDCARD_PRINT_FILE": _start_job, "SDCARD_RESET_FILE": _reset_job}
    interpreter.status.objects["virtual_sdcard"] = lambda: {
        "is_active": not interpreter.session[Paused].by_command,
        "progress": interpreter.session[Display].progress,
        "file_path": None,
        "file_position": 0,
        "file_size": 0,
    }


def _start_job(interpreter: Interpreter, command: Command) -> Chunks:
    """Check and print a file from the folder of [virtual_sdcard]."""
    arguments = Arguments(command, "FILENAME", "ALLOW", "FIX")
    if interpreter.source.line:
        raise Refusal("unsupported", f"{command.name} cannot start one job from inside another")
    return interpreter.barrier(
        StartJob(arguments.text("FILENAME"), arguments.text("ALLOW", ""), bool(arguments.number("FIX", 0.0)))
    )


def _reset_job(interpreter: Interpreter, command: Command) -> Chunks:
    """Abandon any job, and forget the last one."""
    forget_objects(interpreter)
    return interpreter.barrier(ResetJob())
