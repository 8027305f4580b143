"""A live printer: one long-lived object that runs jobs and typed lines on the hardware's loop."""

import logging
import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from gcode_host.errors import HostError
from gcode_host.extras import EXTRAS, new_interpreter
from gcode_host.extras.configfile import Restart
from gcode_host.extras.delayed_gcode import start_up
from gcode_host.extras.protocols import Performing
from gcode_host.gcode.frames import Frame
from gcode_host.gcode.macros.running import run_uncalled
from gcode_host.gcode.session import key_of
from gcode_host.gcode.sink import Sink
from gcode_host.gcode.snapshot import Snapshot
from gcode_host.link.faults import HardwareFault
from gcode_host.printer.calibration.calibrator import Calibrator
from gcode_host.printer.hardware.hardware import Hardware
from gcode_host.printer.hardware.plain_moves import MoveInterrupted, ShouldStop, never
from gcode_host.printer.job.control import JobControl
from gcode_host.printer.job.job import Attempt, Job
from gcode_host.printer.job.journal import Journal
from gcode_host.printer.job.record import Record
from gcode_host.printer.job.recovery import Recovery
from gcode_host.printer.job.state import Trigger
from gcode_host.printer.machinery import Machinery
from gcode_host.printer.player import LIVE, Pace
from gcode_host.printer.runner import OnDone, Request, Runner
from gcode_host.printer.scripts import Line, Scripts
from gcode_host.printer.status import measure_job
from gcode_host.waiting import Steps, Wait
from kinematics.frames import Pose
from machines.section import Script

_log = logging.getLogger(__name__)


_LONGEST_WAIT_S = 0.25
_LOG_S = 10.0
_RESTARTS = ("RESTART", "FIRMWARE_RESTART")
_FIRST_WORD = re.compile(r"\s*(?:[Nn]\d+\s*)?(\w*)")


class Printer:
    """Work is done in `step` and the calls that wait. Requests only queue, so callbacks may make them.

    Its hardware must be connected.
    """

    def __init__(
        self, hardware: Hardware, *, is_simulated: bool = False, pace: Pace = LIVE, ignore: Iterable[str] = ()
    ) -> None:
        self.hardware = hardware
        self.loop = hardware.loop
        self.machine = hardware.machine
        self.journal = Journal(self.machine, is_simulated, hardware.boards.main.connector.name)
        self.machinery = machinery = Machinery(hardware, pace, is_simulated)
        self.console = machinery.console
        self.listeners = machinery.console.listeners
        self.player = machinery.player
        live = Sink(machinery.measure, looks_ahead=False, marks_commands=False)
        make_interpreter = partial(new_interpreter, self.machine, ignore=tuple(ignore))
        self.interpreter = machinery.interpreter = make_interpreter(sink=live)
        machinery.job_interpreter = make_interpreter(
            sink=live._replace(marks_commands=True), chunk_s=pace.batch_s
        )
        machinery.performed = {key_of(event): event for event in self.interpreter.session.kept()}
        self._runner = Runner(self._complain)
        self._control = JobControl(machinery, self.journal)
        self._scripts = Scripts(machinery, self._control)
        self._recovery = Recovery(machinery, self._control)
        self._is_closed = False
        self._connect_requests()
        self.calibrator = Calibrator(machinery)
        for extra in EXTRAS:
            if isinstance(extra, Performing):
                extra.attach(machinery)
        measure_job(machinery)
        self.player.set_position(self.player.timeline.position_mm)
        self._runner.add(self._request(Line(partial(start_up, self.interpreter))))
        if not is_simulated:
            self.loop.call_every(_LOG_S, self._log_state)

    # State.

    @property
    def job(self) -> Attempt | None:
        """The job in hand, or else the last one. Its `outcome` is None until it has ended."""
        return self.machinery.attempt

    @property
    def state(self) -> str:
        """One of standby, printing, paused, complete, cancelled and error."""
        return self.machinery.job_state.klipper_name

    @property
    def fault(self) -> HardwareFault | None:
        """A fault from which the printer will not recover by itself."""
        return None if self._recovery.is_due else self.hardware.fault

    @property
    def restart_requested(self) -> Restart | None:
        """A reset would let go of the towers, so with a hot nozzle over a part the board is only cleared."""
        restart = None if self._runner.is_serving else self._control.restart_requested
        if restart and self.machinery.toolhead.part.exists and self.hardware.is_hotend_hot:
            return Restart(resets_board=False)
        return restart

    @property
    def is_resumable(self) -> bool:
        """Whether the journal holds the last job's place."""
        return self.job is not None and self._control.recorder.has_record

    @property
    def is_idle(self) -> bool:
        """No request is waiting, and nothing moves."""
        return self._runner.is_idle and (self.fault is not None or self.player.is_idle)

    def state_for_job(self) -> Snapshot:
        """For the check of a job that is about to be started."""
        return self._control.state_for_job(Pose())

    # Requests. `on_done` gets the error, or None; an error is also said on the console.

    def submit(self, script: str, on_done: OnDone | None = None) -> None:
        """Typed lines. They run in order, up to the first that is refused."""
        lines = [line for line in script.splitlines() if line.strip()]
        names = [_command_name(line) for line in lines]
        if "M112" in names:
            self.emergency_stop("Emergency stop: M112.")
            if on_done:
                on_done(None)
            return
        ends_all = ("CANCEL_PRINT",) if self.machinery.job_state.has_job else ("CANCEL_PRINT", *_RESTARTS)

        def run() -> Steps:
            return self._scripts.run(map(self._scripts.typed, lines))

        if len(names) == 1 and names[0] in ends_all:
            self._cut_short(run, on_done)
        else:
            self._runner.add(Request(run(), on_done, len(lines)))

    def pause(self, on_done: OnDone | None = None) -> None:
        self.submit("PAUSE", on_done)

    def resume(self, on_done: OnDone | None = None) -> None:
        """If there are `warnings`, the first call only gives them."""
        self.submit("RESUME", on_done)

    def cancel(self, on_done: OnDone | None = None) -> None:
        self.submit("CANCEL_PRINT", on_done)

    def stop(self, on_done: OnDone | None = None) -> None:
        """Slow to a stop, turn the heaters off and lift. No macro runs, and the journal is kept."""
        self._cut_short(self._stop, on_done)

    def emergency_stop(self, message: str = "Emergency stop.") -> None:
        """At once. Not from a signal handler."""
        self.hardware.emergency_stop(message)

    def start_job(self, job: Job, record: Record | None = None, on_done: OnDone | None = None) -> None:
        """A job that has passed its check. With a record it is left paused at that place, for `resume`."""
        self._runner.add(Request(self.starting(job, record), on_done))

    def starting(self, job: Job, record: Record | None) -> Steps:
        """The same, for a performer, whose own request is being served."""
        return self._control.start(job, record)

    def resume_targets_c(self) -> dict[str, float]:
        """What resuming the job would heat."""
        return self._control.resumer.targets_c()

    def warnings(self) -> str:
        """Why a paused job should perhaps not be resumed. The next `resume` takes that as read."""
        return " ".join(self._control.warnings()) if self.machinery.job_state.is_paused else ""

    # Calls that wait.

    def step(self, max_wait_s: float = math.inf) -> None:
        """Do what is due, then run the loop until there is more."""
        self._runner.has_news = False
        try:
            wait_s = self._work()
        except HardwareFault as fault:
            self.hardware.boards.fail(fault)
            wait_s = 0.0
        if wait_s <= 0 or max_wait_s <= 0:
            self.loop.run_once(self.loop.now_s())
        else:
            boards = self.hardware.boards
            fault_before = self.hardware.fault
            self.loop.run_until(
                lambda: self._runner.has_news or boards.fault is not fault_before, min(wait_s, max_wait_s)
            )

    def run_until(self, condition: Callable[[], object], timeout_s: float = math.inf) -> bool:
        """False if the time ran out first."""
        deadline_s = self.loop.now_s() + timeout_s
        while not condition():
            if (left_s := deadline_s - self.loop.now_s()) <= 0:
                return False
            self.step(left_s)
        return True

    def wait_for(self, request: Callable[[OnDone], object]) -> None:
        """Make a request, such as `printer.pause`, and wait for it. Its error is raised."""
        results: list[HostError | None] = []
        request(results.append)
        self.run_until(lambda: results)
        if results[0] is not None:
            raise results[0]

    def execute(self, script: str) -> None:
        """Run lines, and wait until their moves are queued."""
        self.wait_for(partial(self.submit, script))

    def cool_down(self, should_stop: ShouldStop = never) -> None:
        """Stop, wait while the hotend needs its fan, and then release the motors.

        Boards that are shut down keep the fan on and the towers holding, so waiting would only cool the bed.
        """
        hardware = self.hardware
        boards = self.hardware.boards.by_name.values()
        with suppress(HostError):
            self.wait_for(self.stop)
        if hardware.fault and all(board.is_stopped for board in boards):
            if all(board.is_configured for board in boards):
                self.console.inform(f"The hotend fan stays on. {hardware.holding.describe()}")
            return
        if hardware.is_hotend_hot:
            self.console.inform("Waiting for the hotend to cool.")
        is_cool = hardware.wait_until_cool(lambda: should_stop() or self._recovery.is_due)
        if self._recovery.is_due:  # A board that has restarted must be told to run the fan again.
            self.cool_down(should_stop)
        elif is_cool and hardware.fault is None:
            with suppress(HardwareFault):
                hardware.release_motors()

    def close(self) -> None:
        """Stop under control if that can be done, and leave the heaters off whatever happens."""
        if self._is_closed:
            return
        self._is_closed = True
        try:
            if self.machinery.job_state.has_job or not self.is_idle:
                with suppress(HostError):
                    self.wait_for(self.stop)
        finally:
            try:
                self.hardware.close()
            finally:
                self.journal.close()
                for close in self.machinery.on_close:
                    close()

    # Internals.

    def _connect_requests(self) -> None:
        machinery = self.machinery
        runner = self._runner
        interpreter = self.interpreter

        def request(script: Script, on_done: OnDone | None = None) -> None:
            runner.add(self._request(Line(partial(run_uncalled, interpreter, script)), on_done))

        def serve_line(frames: list[Frame]) -> None:
            line = Line(lambda: interpreter.run_frames([replace(each) for each in frames]), is_jobs=True)
            runner.add_from_job(self._request(line))

        machinery.request = request
        machinery.request_on_time = lambda make_chunks: runner.add_on_time(
            self._request(Line(make_chunks, is_on_time=True))
        )
        machinery.is_serving = lambda: runner.is_serving
        machinery.toolhead.should_stop = runner.is_cut_short
        self._control.serve_line = serve_line

    def _request(self, line: Line, on_done: OnDone | None = None) -> Request:
        return Request(self._scripts.run([line]), on_done)

    def _cut_short(self, make_steps: Callable[[], Steps], on_done: OnDone | None) -> None:
        """What earlier requests have queued is given up too."""

        def after_braking() -> Steps:
            self._brake()
            yield from make_steps()

        def insist(error: HostError | None) -> None:
            if isinstance(error, HardwareFault) and self.machinery.job_state.has_job:
                self._cut_short(make_steps, on_done)  # or the job would recover, and go on
            elif on_done:
                on_done(error)

        self._runner.add(Request(after_braking(), insist, cuts_short=True))

    def _brake(self) -> None:
        if self.hardware.fault is None and not self.machinery.job_state.is_moving:
            unplayed = self.player.brake()
            if self.machinery.job_state.has_job:
                self._control.break_off(unplayed)
            self.machinery.toolhead.inform(self.interpreter)

    def _stop(self) -> Steps:
        control = self._control
        self.hardware.turn_off_heaters()
        yield from control.prepare_for(None)
        yield from self._scripts.clean_up()
        if not control.state.has_job:
            control.leave_safe()
        elif control.attempt.fault:
            control.end(Trigger.FAIL, control.attempt.message)
        else:
            control.end(Trigger.STOP, "Stopped on request.")

    def _work(self) -> float:
        """How long the loop may then wait."""
        self._recovery.note_cleared()
        try:
            if self._recovery.is_due:
                self._recover()
                return 0.0
            is_busy = self._runner.advance() is Wait.NONE
            if self.hardware.fault is None and not self._runner.is_cut_short():
                is_busy |= self._control.advance() is Wait.NONE
            if self.hardware.fault is not None:
                return 0.0 if is_busy or self._recovery.is_due else _LONGEST_WAIT_S
            for poll in self.machinery.polls:
                poll()
            wait_s = self._pump()
            return 0.0 if is_busy else wait_s
        except HardwareFault:
            raise
        except HostError as error:
            self._fail(error)
            return 0.0

    def _recover(self) -> None:
        """A script that the fault cuts off may have meant to pause the job, so the job then waits."""
        assert self.hardware.fault is not None
        is_untouched = self.machinery.job_state.is_moving and self._runner.is_between_lines
        cuts_off = self._runner.is_serving and not is_untouched
        if cuts_off:
            self._runner.give_up(self.hardware.fault, is_quiet=True)
        self._recovery.handle(must_wait=cuts_off)
        if self.fault:  # Not even a resume that was asked for before it may start the printer.
            self._runner.give_up(self.fault, is_quiet=True)
            self._runner.drop_waiting(self.fault)

    def _pump(self) -> float:
        """Play what is due. Whatever waits for the player gets its turn at once if that has changed it."""
        player = self.player
        if self._runner.is_idle and not self.machinery.job_state.is_moving:
            player.finish()
        before = player.is_idle, player.wants_more
        wait_s = player.pump()
        if before != (player.is_idle, player.wants_more):
            return 0.0
        return min(wait_s, _LONGEST_WAIT_S if player.pace is LIVE or player.is_idle else player.pace.lead_s)

    def _fail(self, error: HostError) -> None:
        """Of the job's own work, or of motion that was queued."""
        if not self.machinery.job_state.is_moving:
            if not self._runner.is_serving:
                self._complain(error)
            self._runner.give_up(error)
            self._brake()
        elif isinstance(error, MoveInterrupted):  # The request that interrupted it is next.
            self._control.hold()
            self._control.end_script()
        else:
            self._runner.give_up(error, is_quiet=True)
            self._control.fail(error)

    def _complain(self, error: HostError) -> None:
        if not (isinstance(error, HardwareFault) and self._recovery.is_due):
            self.console.complain(str(error))

    def _log_state(self) -> None:
        job = self.job
        heaters = self.hardware.parts.heaters
        if self.machinery.job_state.has_job or any(heater.target_c for heater in heaters.values()):
            boards = {
                name: board.status()["last_stats"] for name, board in self.hardware.boards.by_name.items()
            }
            temperatures = {name: heater.status() for name, heater in heaters.items()}
            _log.info(
                "%s, line %s, stalls %d; %s; %s",
                self.state,
                job and job.line,
                self.player.stalls,
                temperatures,
                boards,
            )


def _command_name(line: str) -> str:
    match = _FIRST_WORD.match(line)
    return match[1].upper() if match else ""
