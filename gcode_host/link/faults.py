"""Why the hardware stopped, and whether the host may carry on by itself."""

from enum import Enum

from gcode_host.errors import HostError


class FaultKind(Enum):
    LATE = "late"
    """Steps could not reach the board in time, and were withheld."""
    DISCONNECTED = "disconnected"
    """The port dropped, or the board fell silent."""
    TIMING_SHUTDOWN = "timing-shutdown"
    """The board shut down because a command came late or not at all."""
    REBOOTED = "rebooted"
    THERMAL = "thermal"
    DRIVER = "driver"
    EMERGENCY_STOP = "emergency-stop"
    SHUTDOWN = "shutdown"
    """The board shut down for any other reason, or for one that is not known."""


_RECOVERABLE = (FaultKind.LATE, FaultKind.DISCONNECTED, FaultKind.TIMING_SHUTDOWN)


class HardwareFault(HostError):
    """Motion and heating have stopped. `reason` is the firmware's own text, where it gave one."""

    def __init__(self, kind: FaultKind, message: str, reason: str | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.reason = reason

    @property
    def recoverable(self) -> bool:
        """Whether only timing or the line is to blame, so that nobody meant the printer to stop."""
        return self.kind in _RECOVERABLE


STOP_REQUESTED = "Command request"

_CAME_LATE = "A command reached it too late: the host stalled, or the line is overloaded or noisy."
_NOT_REFRESHED = "The host did not refresh a heater in time, so the board turned the heaters off."
_OVERLOADED = "It was asked for more steps a second than it can make. Lower max_velocity or microsteps."
_EXPLANATIONS = {
    "Timer too close": (FaultKind.TIMING_SHUTDOWN, _CAME_LATE),
    "Missed scheduling of next digital out event": (FaultKind.TIMING_SHUTDOWN, _NOT_REFRESHED),
    "Scheduled digital out event will exceed max_duration": (FaultKind.TIMING_SHUTDOWN, _NOT_REFRESHED),
    "Missed scheduling of next hard pwm event": (FaultKind.TIMING_SHUTDOWN, _NOT_REFRESHED),
    "Scheduled pwm event will exceed max_duration": (FaultKind.TIMING_SHUTDOWN, _NOT_REFRESHED),
    "Stepper too far in past": (FaultKind.TIMING_SHUTDOWN, _OVERLOADED),
    "Rescheduled timer in the past": (FaultKind.TIMING_SHUTDOWN, _OVERLOADED),
    "Move queue overflow": (FaultKind.TIMING_SHUTDOWN, "Its clock fell behind the host's estimate."),
    "ADC out of range": (
        FaultKind.THERMAL,
        "A temperature is outside min_temp..max_temp, or a sensor's wires are broken or shorted.",
    ),
    "Thermocouple reader fault": (
        FaultKind.THERMAL,
        "A temperature is outside min_temp..max_temp, or a converter reports a broken sensor.",
    ),
    STOP_REQUESTED: (FaultKind.EMERGENCY_STOP, "It was sent an emergency stop."),
    "Not a valid ADC pin": (FaultKind.SHUTDOWN, "A sensor_pin is not one of this chip's analog inputs."),
    "Not a valid PWM pin": (FaultKind.SHUTDOWN, "A pin with hardware_pwm has no PWM timer: turn that off."),
}


def shutdown_fault(board: str, reason: str) -> HardwareFault:
    """The fault for a shutdown, from the firmware's text for it."""
    kind, explanation = _EXPLANATIONS.get(reason, (FaultKind.SHUTDOWN, ""))
    return HardwareFault(kind, f"Board '{board}' shut down: {reason}. {explanation}".strip(), reason)


def is_missed_refresh(reason: str | None) -> bool:
    return _EXPLANATIONS.get(reason or "") == (FaultKind.TIMING_SHUTDOWN, _NOT_REFRESHED)


def reboot_fault(board: str) -> HardwareFault:
    return HardwareFault(
        FaultKind.REBOOTED,
        f"Board '{board}' restarted: it was reset or lost power. The motors are free and the position lost.",
    )
