"""The course of a job: starting, holding, pausing, resuming and every way of ending it."""

import re
from collections.abc import Callable

from msgspec.structs import astuple

from gcode_host.errors import HostError
from gcode_host.extras import pause_resume
from gcode_host.extras.configfile import Restart
from gcode_host.extras.heaters import Heating, SetTemperature, adopt_heaters, can_print_at
from gcode_host.extras.tuning_tower import end_tower
from gcode_host.extras.virtual_sdcard import ResetJob
from gcode_host.gcode.frames import Frame
from gcode_host.gcode.session import key_of
from gcode_host.gcode.snapshot import (
    Snapshot,
    change_between,
    outrank_saved_states,
    rewind,
    setting,
    snapshot,
    tuning_changed,
)
from gcode_host.gcode.state import MODES
from gcode_host.motion.moves import Access, Barrier, Chunk, JobFault, Moves, Origin
from gcode_host.part import PrintedPart
from gcode_host.printer import travel
from gcode_host.printer.job.checkpoint import Checkpoint, prepare_for_job
from gcode_host.printer.job.job import Attempt, Job
from gcode_host.printer.job.journal import Journal
from gcode_host.printer.job.outlook import Outlook
from gcode_host.printer.job.reader import Reader
from gcode_host.printer.job.record import Record, for_this_host
from gcode_host.printer.job.recorder import Recorder
from gcode_host.printer.job.resume import Resumer
from gcode_host.printer.job.state import JobState, Trigger
from gcode_host.printer.machinery import Machinery
from gcode_host.printer.player import ColdExtrusion, explain_fault
from gcode_host.waiting import Steps, Wait, until
from kinematics.frames import Pose

_SET_BY_EYE = {"offset_mm", "speed_factor", "extrude_factor"}
_DIGITS = re.compile(r"\d")
# The state changes before the job brakes, so that a fault meanwhile does not lose the request.
_TRIGGERS: dict[type, Trigger] = {
    pause_resume.BeforePause: Trigger.ASK_PAUSE,
    pause_resume.Pause: Trigger.ASK_PAUSE,
    pause_resume.BeforeCancel: Trigger.CANCEL,
    pause_resume.Cancel: Trigger.CANCEL,
    ResetJob: Trigger.CANCEL,
}


class JobControl:
    """Only the printer's own turn may call it. `HardwareFault` passes through its methods."""

    reader: Reader
    resumer: Resumer
    recorder: Recorder
    _outlook: Outlook
    serve_line: Callable[[list[Frame]], None]
    """Has what is left of a job's line run as a request, ahead of all others."""

    def __init__(self, machinery: Machinery, journal: Journal) -> None:
        self.restart_requested: Restart | None = None
        self._machinery = machinery
        self._hardware = machinery.hardware
        self._player = machinery.player
        self._toolhead = machinery.toolhead
        self._interpreter = machinery.interpreter
        self._console = machinery.console
        self._journal = journal
        self._work: Steps | None = None  # the way back to the path, and then along it
        self._warnings_given: set[str] = set()
        machinery.performers |= {
            pause_resume.BeforePause: self._before_pause,
            pause_resume.Pause: self._pause,
            pause_resume.BeforeResume: self._before_resume,
            pause_resume.Resume: self._resume,
            pause_resume.BeforeCancel: self._before_cancel,
            pause_resume.Cancel: lambda _: self.hold(Trigger.CANCEL),
            ResetJob: self._reset,
            Restart: self._restart,
        }

    @property
    def state(self) -> JobState:
        return self._machinery.job_state

    @property
    def attempt(self) -> Attempt:
        assert self._machinery.attempt is not None
        return self._machinery.attempt

    def go(self, trigger: Trigger) -> None:
        if self.state.has_job:
            self.attempt.go(trigger)

    # Running.

    def start(self, job: Job, record: Record | None = None) -> Steps:
        """From a record, the job is left paused at its checkpoint."""
        machinery = self._machinery
        if self.state.has_job:
            raise HostError("A job is being printed already.")
        yield from self._player.until_idle()
        self._player.set_position(self._toolhead.position_mm)  # Forgets the last job's moves.
        start = self.state_for_job(job.placement)
        checkpoint = record.progress.checkpoint if record else Checkpoint(start)
        self.reader = Reader(machinery, job, for_this_host(checkpoint, machinery.job_interpreter, start))
        self.resumer = Resumer(machinery, self.reader)
        self._outlook = Outlook(machinery, job)
        if record:
            yield from self._outlook.review(self.reader.checkpoint())
        for warning in filter(None, (caution() for caution in machinery.cautions)):
            self._console.complain(warning)
        self._toolhead.part = PrintedPart(
            self._machinery.machine, travel.ANY_HEAD, record.progress.part if record else None
        )
        machinery.attempt = Attempt(
            job, JobState.PAUSED if record else JobState.RETURNING, machinery.loop.now_s()
        )
        self.recorder = Recorder(self._journal, machinery, self.reader, record or start)
        self._warnings_given.clear()
        if record and self._hardware.is_hotend_hot:
            self._toolhead.hold()
        self._toolhead.set_position(None if record else self._toolhead.known_mm)
        self.recorder.show_executed()

    def state_for_job(self, placement: Pose) -> Snapshot:
        """That in which a job would start now. No job may be in hand."""
        interpreter = self._machinery.job_interpreter
        rewind(interpreter, snapshot(self._interpreter)._replace(frames=(astuple(Frame()),)))
        adopt_heaters(interpreter, self._hardware.parts.heaters)
        prepare_for_job(interpreter, placement)
        return snapshot(interpreter)

    def advance(self) -> Wait:
        """One step of the job's own work."""
        if not self.state.has_job:
            return Wait.IDLE
        self.recorder.note_progress()
        if not self.state.is_moving:
            return Wait.IDLE
        self._work = self._work or self._go_on()
        work, self._work = self._work, None  # It may hold the job itself, which must not close it.
        wait = next(work, Wait.NONE)
        if self.state.is_moving:
            self._work = work
        return wait

    def hold(self, trigger: Trigger = Trigger.HOLD) -> None:
        """Bring the job to rest along its path, and its interpreter back to that point."""
        before = self.state
        self.go(trigger)
        if before.is_moving:
            self.break_off(self._player.brake())
        if (
            before is JobState.RETURNING
            and self.state is JobState.PAUSING
            and not self.resumer.is_at_checkpoint
        ):
            self.go(Trigger.PAUSE)  # The owner's macro would save the wrong place.

    def break_off(self, unplayed: Chunk) -> None:
        """All motion has ended, short of this."""
        if self._work is not None:
            self._work.close()
            self._work = None
        self.resumer.note_unplayed(unplayed.moves)
        self.reader.stop(unplayed)
        self._interpreter.cleanups += self._machinery.job_interpreter.cleanups
        self._machinery.job_interpreter.cleanups.clear()
        self.recorder.note_progress(is_final=True)

    def fail(self, error: HostError) -> None:
        """Something other than the boards has failed while the job moved. The owner can put it right."""
        message = str(error)
        if isinstance(error, JobFault):
            message = f"line {error.source.line}: {explain_fault(self._machinery.job_interpreter, error)}"
        self.hold(Trigger.ASK_PAUSE)
        self.recorder.show_executed()
        if isinstance(error, ColdExtrusion):
            printing_c = self._machinery.job_interpreter.session.peek(Heating).printing_c
            self.reader.apply(setting(SetTemperature("extruder", printing_c)))
        else:
            self.attempt.fault = error
        self.attempt.message = message
        self._console.complain(f"{message}\nThe job is paused. Put that right and RESUME, or CANCEL_PRINT.")
        self.serve_line([Frame(text="PAUSE")])

    def _go_on(self) -> Steps:
        yield from self.resumer.take_up(self._has_beads_left)
        self.go(Trigger.ARRIVE)
        self.attempt.message = ""
        ending = yield from self.reader.play()
        yield from until(lambda: not self._machinery.is_serving())
        if isinstance(ending, JobFault):
            self.fail(ending)
        elif ending is None:
            self.end(Trigger.FINISH)
        else:
            self.hold(_TRIGGERS.get(type(ending.request), Trigger.HOLD))
            self.recorder.show_executed()
            self.attempt.message = f"The job asks for a pause: {self.attempt.job.quote(self.attempt.line)}"
            macros = self._outlook.macros_that_only_pause(self.reader.checkpoint().snapshot)
            self.serve_line(self.reader.hand_over(ending, macros))

    @property
    def _has_beads_left(self) -> bool:
        return self.reader.checkpoint().snapshot.line <= self.attempt.job.margins.last_bead_line

    # For scripts.

    def follow_job(self) -> None:
        """A script starts from the state that the printer is really in."""
        if self.state.is_moving:
            self.recorder.show_executed()
        else:
            adopt_heaters(self._interpreter, self._hardware.parts.heaters)

    def origin(self, is_owners: bool) -> Origin:
        """Until something is printed, a macro in a pause is taken for part of the start code."""
        if self.state.access is not Access.PAUSED:
            return Origin.WHILE_PRINTING
        return Origin.TYPED_IN_PAUSE if is_owners or not self._toolhead.part.exists else Origin.MACRO_IN_PAUSE

    def prepare_for(self, barrier: Barrier | None) -> Steps:
        """What must be done before a line that ends in this barrier is read for good."""
        if self.state.is_moving:
            modes = {name: self._interpreter.state[name].copy() for name in MODES}
            self.hold(_TRIGGERS.get(type(barrier), Trigger.HOLD))
            self.recorder.show_executed()
            for name, value in modes.items():
                self._interpreter.state[name] = value
        elif isinstance(barrier, pause_resume.BeforeResume):
            yield from self._make_ready()

    def take_over(self, before: Snapshot, after: Snapshot, origin: Origin, is_owners: bool) -> Steps:
        """Give the job what a script has changed. Raises `HostError` if it cannot take that."""
        if self.state.access is Access.NO_JOB:
            return
        change = change_between(before, after, origin, self._interpreter.session)
        if origin is not Origin.WHILE_PRINTING:  # Heaters are turned down to wait, and up to print.
            heat = (
                self._interpreter.session.last(SetTemperature, name) for name in self._hardware.parts.heaters
            )
            for event in filter(self._is_too_cool, heat):
                change.after.pop(key_of(event), None)
        if change:
            yield from self._outlook.admit(change, self.reader)
            self.reader.apply(change)
            if is_owners and not _SET_BY_EYE.isdisjoint(tuning_changed(change)):
                self.reader.hasten()
                shift_mm = after.record["offset_mm"] - before.record["offset_mm"]
                outrank_saved_states(self._interpreter.session, before.record, after.record, shift_mm)
            old, new = tuning_changed(change).get("speed_factor", (1.0, 1.0))
            self.attempt.times.pace *= new / old

    def note_pausing(self, moves: Moves) -> None:
        if self.state.has_job:
            self.resumer.note_pausing(moves)

    def leave_part(self) -> Steps:
        if self.state is JobState.HELD and self._toolhead.is_on_part:
            yield from self._park()

    def end_line(self) -> Steps:
        """Whatever the owner's macro did or failed to do, the job is then paused and parked, or cancelled."""
        if self.state is JobState.CANCELLING:
            self._hardware.turn_off_heaters()
            if self._hardware.fault is None:
                yield from self._player.until_idle()
            self.end(Trigger.END_OF_LINE)
        elif self.state.access is Access.PAUSED:
            is_new = self.state in (JobState.PAUSING, JobState.PARKING)
            if is_new and self._hardware.fault is None:
                self._console.inform(f"Paused at line {self.attempt.line}.")
                if self._toolhead.is_on_part or self.resumer.is_at_checkpoint:
                    yield from self._park()
            self.go(Trigger.END_OF_LINE)

    def end_script(self) -> None:
        if self.state is not JobState.CANCELLING:
            self.go(Trigger.END_OF_LINE)
        self.go(Trigger.END_OF_SCRIPT)

    def _is_too_cool(self, event: SetTemperature) -> bool:
        is_hotend = event.heater == "extruder"
        return not (can_print_at(self._machinery.machine, event.target_c) if is_hotend else event.target_c)

    # Requests, from a script or from the job's own line.

    def _before_pause(self, event: pause_resume.BeforePause) -> None:
        if self.state is JobState.PAUSED:
            self._console.inform("The job is paused already.")
        elif self.state is JobState.STOPPED:  # The journal would not learn what the owner's macro retracts.
            raise HostError("The job has stopped already.")
        self.hold(Trigger.ASK_PAUSE)
        event.reply.value = not self.state.is_paused

    def _pause(self, event: pause_resume.Pause) -> Steps:
        if self.state.access is not Access.NO_JOB:
            self.hold(Trigger.PAUSE)
            if event.parks:
                yield from self._park()

    def _park(self) -> Steps:
        yield from self._player.until_idle()
        yield from self.resumer.park()
        self._toolhead.inform(self._interpreter)

    def warnings(self) -> list[str]:
        """Reasons not to resume that have not been given yet. The next resume takes them as read."""
        found = filter(
            None, [self.resumer.cooled_bed(), *(caution() for caution in self._machinery.cautions)]
        )
        new = {_DIGITS.sub("", text): text for text in found}
        unread = [text for kind, text in new.items() if kind not in self._warnings_given]
        self._warnings_given |= new.keys()
        return unread

    def _make_ready(self) -> Steps:
        if self.state not in (JobState.PARKING, JobState.PAUSED):
            return
        if self._hardware.fault:
            self._hardware.clear_fault()
        if warnings := self.warnings():
            raise HostError(f"{' '.join(warnings)} To go on all the same, resume again.")
        self._warnings_given.clear()
        self.attempt.message = ""
        self.attempt.fault = None
        self.go(Trigger.ASK_RESUME)
        yield from self.resumer.make_ready()
        self._toolhead.inform(self._interpreter)
        adopt_heaters(self._interpreter, self._hardware.parts.heaters)

    def _before_resume(self, event: pause_resume.BeforeResume) -> Steps:
        """The owner's RESUME macro undoes the PAUSE macro, so it is left out if that has not run."""
        yield from self._make_ready()
        event.reply.value = self._interpreter.session.peek(pause_resume.Paused).by_command
        if not event.reply.value:
            self.go(Trigger.RESUME)

    def _resume(self, event: pause_resume.Resume) -> Steps:
        yield from self._make_ready()
        if self.state is JobState.RESUMING:
            yield from self.resumer.make_ready()
            yield from self.resumer.go_back()
            self._toolhead.inform(self._interpreter)
            self.go(Trigger.RESUME)
            event.reply.value = True

    def _before_cancel(self, event: pause_resume.BeforeCancel) -> None:
        self.hold(Trigger.CANCEL)
        event.reply.value = self._hardware.fault is None

    def _reset(self, _: ResetJob) -> None:
        if self.state.has_job:
            self.hold(Trigger.CANCEL)
        else:
            self._machinery.attempt = None

    def _restart(self, event: Restart) -> None:
        self.restart_requested = event
        if self.state.has_job:
            is_done = self.state is JobState.HELD and not self._has_beads_left
            self.end(
                Trigger.FINISH if is_done else Trigger.STOP, "" if is_done else "The host was restarted."
            )

    # Ending.

    def end(self, trigger: Trigger, message: str = "") -> None:
        """The heaters go off, whatever else fails."""
        attempt = self.attempt
        interpreter = self._interpreter
        try:
            if self.state.is_moving:
                self.hold()
                self.recorder.show_executed()
        finally:
            self._hardware.turn_off_heaters()
            self.recorder.note_progress(is_final=True)
            attempt.go(trigger)
            attempt.message = message if attempt.state is not JobState.CANCELLED else ""
            end_tower(interpreter)
            interpreter.toolhead.place(Pose())
            interpreter.session.add(pause_resume.Paused())
            if attempt.state in (JobState.COMPLETE, JobState.CANCELLED):
                self.recorder.discard()
        has_left = self._toolhead.part.exists and not self._toolhead.is_on_part
        self.leave_safe(lifts=attempt.state is not JobState.COMPLETE and not has_left)
        sdcard = self._machinery.machine.virtual_sdcard
        if attempt.state is JobState.FAILED and sdcard and sdcard.on_error and self._hardware.fault is None:
            self._machinery.request(sdcard.on_error)

    def leave_safe(self, lifts: bool = False) -> None:
        self._hardware.turn_off_heaters()
        if self._hardware.fault is None:
            self._player.brake()
            if lifts and self._toolhead.can_move:
                travel.lift(self._player, self._toolhead.part)
                self._player.play_out()
        self._toolhead.inform(self._interpreter)
