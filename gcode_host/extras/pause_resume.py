"""Pausing, resuming and cancelling a job."""

from contextlib import suppress
from functools import partial

from gcode_host.extras.exclude_object import forget_objects
from gcode_host.extras.gcode_move import restore_modes, save_modes
from gcode_host.extras.heaters import Heating
from gcode_host.extras.timer_forecast import wait_for_timers
from gcode_host.extras.tuning_tower import end_tower
from gcode_host.gcode.arguments import SLOWEST, Arguments
from gcode_host.gcode.events import Question, WaitForMotion
from gcode_host.gcode.interpreter import Chunks, Handler, Interpreter
from gcode_host.gcode.macros.templates import title_of
from gcode_host.gcode.session import SavedStates, Settings
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.moves import Origin

# What these set, or their macros, is never taken for the owner's tuning.
JOB_COMMANDS = (
    "PAUSE", "RESUME", "CANCEL_PRINT", "M0", "M1", "M24", "M25", "M125", "M226", "M600", "M601", "M602",
    "M400",
)  # fmt: skip
_PAUSE_STATE = "PAUSE_STATE"  # owners' macros restore it by this name
_UNITS_OF_WAIT_S = {"S": 1.0, "P": 0.001}


class Paused(Settings):
    lasts_from = Origin.NOWHERE
    outlives_host = False

    by_command: bool = False  # PAUSE has run, so that RESUME has something to undo


class JobRequest(Question, frozen=True):
    is_request = True


class Announcement(JobRequest, frozen=True):
    """It comes before the command or its macro, by whatever route. Reply: False if that must not run."""

    is_allowed_after_fault = True


class BeforePause(Announcement, frozen=True):
    pass


class BeforeResume(Announcement, frozen=True):
    """Reheat and home, since the owner's macro may prime the nozzle before it resumes."""


class BeforeCancel(Announcement, frozen=True):
    pass


class Pause(JobRequest, frozen=True):
    """The rest of the line, such as a macro's parking moves, still runs."""

    parks: bool  # the owner has no PAUSE macro, so lifting and parking fall to the printer


class Resume(JobRequest, frozen=True):
    """Go on with the job once the rest of the line has run. Reply: True if the nozzle was brought back."""


class Cancel(JobRequest, frozen=True):
    """Abandon the job once the rest of the line has run."""


def install(interpreter: Interpreter) -> None:
    interpreter.session.add(Paused())
    interpreter.status.objects["pause_resume"] = lambda: {"is_paused": interpreter.session[Paused].by_command}
    interpreter.handlers |= {
        "PAUSE": _pause,
        "RESUME": _resume,
        "CLEAR_PAUSE": _clear_pause,
        "CANCEL_PRINT": _cancel,
        "M400": _finish_moves,
        "M600": _change_filament,
        **dict.fromkeys(("M25", "M125", "M226", "M601"), _pause_by_code),
        **dict.fromkeys(("M0", "M1"), _wait_for_owner),
        **dict.fromkeys(("M24", "M602"), _resume_by_code),
    }


def guard(interpreter: Interpreter) -> None:
    """Call this once macros have replaced commands, so that no route and no macro gets round the printer."""
    handlers = interpreter.handlers
    for name, kind in (("PAUSE", BeforePause), ("RESUME", BeforeResume), ("CANCEL_PRINT", BeforeCancel)):
        handlers[name] = partial(_announced, kind, handlers[name])


def _announced(
    kind: type[Announcement], handler: Handler, interpreter: Interpreter, command: Command
) -> Chunks:
    if kind is BeforeResume and not _is_paused(interpreter):
        # The owner's macro could prime the nozzle, or leave the job in G91.
        interpreter.inform("The job is not paused.")
    elif (yield from interpreter.ask(kind())) is not False:
        yield from handler(interpreter, command) or ()


def _is_paused(interpreter: Interpreter) -> bool:
    return interpreter.status.get("pause_resume")["is_paused"]


def _is_inside(interpreter: Interpreter, macro: str) -> bool:
    return any(title_of(frame.origin) == macro for frame in interpreter.frames)


def _pause(interpreter: Interpreter, command: Command) -> Chunks:
    """Pause the job."""
    if interpreter.session[Paused].by_command:
        interpreter.inform("The job is paused already.")
        return
    yield from interpreter.ask(Pause(parks=not _is_inside(interpreter, "PAUSE")))
    save_modes(interpreter, _PAUSE_STATE)
    interpreter.session[Paused].by_command = True
    interpreter.stand_in_for_owner(_resume_at_once)


def _resume_at_once(interpreter: Interpreter) -> Chunks:
    if interpreter.session[Paused].by_command:
        yield from wait_for_timers(interpreter)
    if interpreter.session[Paused].by_command:
        yield from interpreter.run_script("RESUME", "the resume after this pause")
    # The owner's macro may decline, as it would until filament is loaded.
    if interpreter.session[Paused].by_command:
        yield from _return_to_job(interpreter, interpreter.machine.recover_velocity_mm_s)


def _change_filament(interpreter: Interpreter, command: Command) -> Chunks:
    """Pause the job, to change the filament."""
    return interpreter.run_script("PAUSE", command.name)


def _pause_by_code(interpreter: Interpreter, command: Command) -> Chunks:
    """Pause the job, as PAUSE does."""
    interpreter.forecast("pause", f"{command.name} pauses the job here, until someone resumes it")
    # An owner's PAUSE macro may itself be built on M25.
    return (_pause if _is_inside(interpreter, "PAUSE") else _change_filament)(interpreter, command)


def _finish_moves(interpreter: Interpreter, command: Command) -> Chunks:
    """Wait until motion has ended. With U1, as OrcaSlicer writes a pause, pause the job."""
    if command.arguments and command.message().upper() == "U1":
        return _pause_by_code(interpreter, command._replace(name="M400 U1"))
    return interpreter.barrier(WaitForMotion())


def _wait_for_owner(interpreter: Interpreter, command: Command) -> Chunks | None:
    """Pause the job, or wait S seconds or P milliseconds."""
    with suppress(Refusal):  # The rest of the line may be a message.
        for letter, text in command.parameters().items():
            if letter in _UNITS_OF_WAIT_S and text.replace(".", "", 1).isdecimal() and 0 < float(text) < 1e7:
                return interpreter.dwell(float(text) * _UNITS_OF_WAIT_S[letter])
    hotend = interpreter.session[Heating].ramps.get("extruder")
    is_off = interpreter.state["layer"] and hotend and not hotend.target_c
    if is_off and not interpreter.prints_after(interpreter.source.line):
        # RepRapFirmware's jobs end like this.
        interpreter.warn_once(
            "ignored-command", f"{command.name} comes after the print is over, and is skipped"
        )
        return None
    return _pause_by_code(interpreter, command)


def _resume_by_code(interpreter: Interpreter, command: Command) -> Chunks | None:
    """Carry on with a paused job, as RESUME does."""
    if not _is_paused(interpreter):
        return None
    if _is_inside(interpreter, "RESUME"):
        return _return_to_job(interpreter, interpreter.machine.recover_velocity_mm_s)
    return interpreter.run_script("RESUME", command.name)


def _resume(interpreter: Interpreter, command: Command) -> Chunks:
    """Go back to where the job was paused, and carry on."""
    arguments = Arguments(command, *command.parameters())  # Macros pass on their own.
    speed_mm_s = arguments.number("VELOCITY", interpreter.machine.recover_velocity_mm_s, above=SLOWEST)
    if _is_paused(interpreter):
        yield from _return_to_job(interpreter, speed_mm_s)
    else:
        interpreter.inform("The job is not paused.")


def _return_to_job(interpreter: Interpreter, speed_mm_s: float) -> Chunks:
    is_back = yield from interpreter.ask(Resume())
    interpreter.session[Paused].by_command = False
    if saved := interpreter.session[SavedStates].by_name.get(_PAUSE_STATE):
        has_moved = tuple(interpreter.state["position_mm"].tolist()) != saved.position_mm
        yield from restore_modes(interpreter, _PAUSE_STATE, has_moved and not is_back, speed_mm_s)


def _clear_pause(interpreter: Interpreter, command: Command) -> None:
    """Forget a pause without resuming."""
    interpreter.session[Paused].by_command = False


def _cancel(interpreter: Interpreter, command: Command) -> Chunks:
    """Abandon the job."""
    interpreter.session[Paused].by_command = False
    end_tower(interpreter)
    forget_objects(interpreter)
    interpreter.forecast("ends-job", "CANCEL_PRINT ends the job here")
    return interpreter.barrier(Cancel())
