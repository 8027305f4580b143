"""A job's one state. Holding the towers, the status and what may be typed all derive from it."""

from enum import Enum, auto

from gcode_host.motion.moves import Access


class JobState(Enum):
    STANDBY = auto()
    PRINTING = auto()
    HELD = auto()
    """At rest for a script or a recovery. It goes on by itself."""
    RETURNING = auto()
    PAUSING = auto()
    """The owner's PAUSE macro runs, and has yet to call the plain PAUSE."""
    PARKING = auto()
    """The rest of the line that paused it runs."""
    PAUSED = auto()
    RESUMING = auto()
    """Reheating, and then the owner's RESUME macro, until it calls the plain RESUME."""
    CANCELLING = auto()
    COMPLETE = auto()
    CANCELLED = auto()
    STOPPED = auto()
    FAILED = auto()

    @property
    def has_job(self) -> bool:
        return self in TRANSITIONS

    @property
    def is_moving(self) -> bool:
        """Whether the motion that is queued is the job's, so that a script that needs any must stop it."""
        return self in (JobState.PRINTING, JobState.RETURNING)

    @property
    def is_paused(self) -> bool:
        return self in (JobState.PARKING, JobState.PAUSED, JobState.RESUMING)

    @property
    def access(self) -> Access:
        if self.is_moving or self is JobState.HELD:
            return Access.PRINTING
        return Access.PAUSED if self.is_paused or self is JobState.PAUSING else Access.NO_JOB

    @property
    def klipper_name(self) -> str:
        """As `print_stats` has it."""
        if self.has_job:
            return "paused" if self.is_paused else "printing"
        return {JobState.STOPPED: "cancelled", JobState.FAILED: "error"}.get(self, self.name.lower())


class Trigger(Enum):
    HOLD = auto()
    ARRIVE = auto()
    ASK_PAUSE = auto()
    PAUSE = auto()
    ASK_RESUME = auto()
    RESUME = auto()
    CANCEL = auto()
    END_OF_LINE = auto()
    END_OF_SCRIPT = auto()
    FINISH = auto()
    STOP = auto()
    FAIL = auto()


_S = JobState
_T = Trigger
_ANY_TIME = {_T.CANCEL: _S.CANCELLING, _T.STOP: _S.STOPPED, _T.FAIL: _S.FAILED}
_RUNNING = {
    **_ANY_TIME,
    _T.HOLD: _S.HELD,
    _T.ASK_PAUSE: _S.PAUSING,
    _T.PAUSE: _S.PARKING,
    _T.FINISH: _S.COMPLETE,
}

# A trigger that a state does not list leaves it as it is.
TRANSITIONS: dict[JobState, dict[Trigger, JobState]] = {
    _S.PRINTING: _RUNNING,
    _S.HELD: {**_RUNNING, _T.END_OF_SCRIPT: _S.RETURNING},
    _S.RETURNING: {**_RUNNING, _T.ARRIVE: _S.PRINTING},
    _S.PAUSING: {**_ANY_TIME, _T.PAUSE: _S.PARKING, _T.END_OF_LINE: _S.PAUSED},
    _S.PARKING: {**_ANY_TIME, _T.ASK_RESUME: _S.RESUMING, _T.END_OF_LINE: _S.PAUSED},
    _S.PAUSED: {**_ANY_TIME, _T.ASK_RESUME: _S.RESUMING},
    _S.RESUMING: {**_ANY_TIME, _T.RESUME: _S.HELD, _T.PAUSE: _S.PARKING, _T.END_OF_LINE: _S.PAUSED},
    _S.CANCELLING: dict.fromkeys((_T.END_OF_LINE, _T.STOP, _T.FAIL), _S.CANCELLED),
}
