"""A live printer as its extras see it, and the table of what each event does."""

from collections.abc import Callable
from typing import Any

from gcode_host.errors import HostError
from gcode_host.gcode.events import WaitForMotion
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.session import key_of
from gcode_host.gcode.status import Fields
from gcode_host.motion.corrections import SetCorrections
from gcode_host.motion.moves import Access, Barrier, Event
from gcode_host.printer.console import Console
from gcode_host.printer.hardware.hardware import Hardware
from gcode_host.printer.job.job import Attempt
from gcode_host.printer.job.state import JobState
from gcode_host.printer.player import Pace, Player
from gcode_host.printer.toolhead import Toolhead
from gcode_host.waiting import Steps

Performer = Callable[[Any], Steps | None]  # a barrier's may be a generator, which is then waited for

_SET_BY_GCODE = ("target", "run_current", "hold_current")


class Machinery:
    request: Callable[..., None]
    """Queue a template, and optionally an `OnDone`, behind every other request."""
    request_on_time: Callable[[Callable[[], Chunks]], None]
    """The same for a timer, which does not wait behind a request that is only waiting itself."""
    is_serving: Callable[[], bool]
    interpreter: Interpreter
    """For all that is not the job. During one, it follows what the board has executed."""
    job_interpreter: Interpreter
    """It runs ahead of the board."""

    def __init__(self, hardware: Hardware, pace: Pace, is_simulated: bool) -> None:
        self.hardware = hardware
        self.machine = hardware.machine
        self.loop = hardware.loop
        self.is_simulated = is_simulated
        self.console = Console()
        self.player = Player(hardware, pace, self.perform, self.console.inform)
        self.toolhead = Toolhead(hardware, self.player, self.console, lambda: self.job_state.has_job)
        self.attempt: Attempt | None = None
        """The job in hand, or else the last one."""
        self.active_s = self.loop.now_s()
        self.performed: dict[str, Event] = {}
        """The last of each kept event."""
        self.performers: dict[type[Event], Performer] = {
            WaitForMotion: lambda _: None,
            SetCorrections: lambda event: self.player.set_corrections(event.corrections),
        }
        self.timed_performers: dict[type[Event], Callable[[Any, float | None], None]] = {}
        self.measures: dict[str, Callable[[], Fields]] = {}
        """By status object: the fields that are measured."""
        self.polls: list[Callable[[], None]] = [self.toolhead.release_when_safe]
        """Called at each turn, unless a fault stands. They must not wait."""
        self.cautions: list[Callable[[], str | None]] = []
        """Each may give a reason to think twice before a job starts or resumes."""
        self.on_close: list[Callable[[], object]] = []
        self._statuses = hardware.statuses()

    @property
    def job_state(self) -> JobState:
        return self.attempt.state if self.attempt else JobState.STANDBY

    @property
    def is_busy(self) -> bool:
        return self.job_state.access is Access.PRINTING or self.is_serving() or not self.player.is_idle

    def note_activity(self) -> None:
        self.active_s = self.loop.now_s()

    def perform(self, event: Event, print_s: float | None = None) -> Steps | None:
        """A barrier is performed at rest. Only an event that `is_timed` can be given a time."""
        steps = None
        if event.is_timed:
            self.timed_performers[type(event)](event, print_s)
        elif performer := next(filter(None, map(self.performers.get, type(event).__mro__)), None):
            steps = performer(event)
        else:
            raise HostError(f"{type(event).__name__} is not available here.")
        if event.is_kept:
            self.performed[key_of(event)] = event
        return steps

    def pass_barrier(self, barrier: Barrier) -> Steps:
        """A request or an emergency does not wait for motion to end: its performer stops that, if it must."""
        if not barrier.is_allowed_after_fault:
            yield from self.player.until_idle()
        yield from self.perform(barrier) or ()
        if not barrier.is_wait:
            self.note_activity()

    def measure(self, name: str, is_for_macro: bool) -> Fields:
        """A macro is expanded before the lines ahead of it are played, and must see what they will set."""
        fields = self.measures[name]() if name in self.measures else {}
        if name not in self._statuses:
            return fields
        fields = self._statuses[name]() | fields
        if not is_for_macro or self.hardware.fault:
            return fields
        device = self.hardware.parts.devices.get(name)
        predicted = device.set_by_gcode if device else _SET_BY_GCODE
        return {key: value for key, value in fields.items() if key not in predicted}
