"""What calibration asks of a live printer. With no reply, a flat bed and a true geometry are predicted."""

from msgspec import Struct

from gcode_host.extras.probing.state import KnownHeight, Position
from gcode_host.gcode.events import Question
from gcode_host.motion.moves import Access


class Descent(Struct, frozen=True):
    """Where the nozzle was when the probe triggered, and where it is now."""

    trigger_mm: Position
    stop_mm: Position
    failure: str | None = None
    remark: str | None = None  # on the correction for tilt


class Calibrate(Question, frozen=True):
    allowed_until = Access.PAUSED


class Descend(Calibrate, frozen=True):
    """Lower the effector until the probe triggers. Reply: a Descent."""

    distance_mm: float
    speed_mm_s: float
    is_corrected: bool = True  # for the effector's tilt
    share_done: float | None = None  # of a survey


class StowProbe(Calibrate, frozen=True):
    pass


class CommandBlTouch(Calibrate, frozen=True):
    command: str


class QueryProbe(Calibrate, frozen=True):
    """Reply: whether it is triggered."""


class Locate(Calibrate, frozen=True):
    """Reply: the nozzle's position, by the steps that the motors have taken."""


class FitGeometry(Calibrate, frozen=True):
    """These add to the saved measurements; `heights` and the readings replace theirs. Reply: a Finding."""

    heights: list[KnownHeight]
    manual_heights: list[KnownHeight]
    caliper_readings_mm: dict[str, list[float]]
    object_scale: float


class TunePid(Calibrate, frozen=True):
    """Run a relay test about the heater's target, and turn it off. Reply: a Finding."""

    heater: str
    target_c: float


class QueryTilt(Calibrate, frozen=True):
    """Reply: how much too high the probe finds the bed's centre, if a correction says so."""


class ShowMesh(Calibrate, frozen=True):
    """Keep a measured mesh for the tuning report."""

    points_mm: list[Position]


class ReportPhases(Calibrate, frozen=True):
    """Reply: a Finding on the switches' phases, with the named stepper's to be saved."""

    stepper: str | None
