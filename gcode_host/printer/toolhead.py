"""The one owner of where the nozzle is, whether that is known, and when the towers may let go."""

from collections.abc import Callable, Iterable

from gcode_host.gcode.coordinates import Point
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.motion.moves import Z
from gcode_host.part import PrintedPart
from gcode_host.printer.console import Console
from gcode_host.printer.hardware.hardware import Hardware
from gcode_host.printer.hardware.plain_moves import ShouldStop, never
from gcode_host.printer.player import Player

_CLEAR_OF_PART_MM = 0.5
_OFF_PART_MM = 1.0


class Toolhead:
    def __init__(
        self, hardware: Hardware, player: Player, console: Console, has_job: Callable[[], bool]
    ) -> None:
        self.part = PrintedPart(hardware.machine)
        self.should_stop: ShouldStop = never
        """Whether a stop or a cancel is waiting, so that homing and probing must give up."""
        self._hardware = hardware
        self._player = player
        self._console = console
        self._has_job = has_job
        self._towers = {tower.stepper.name for tower in hardware.machine.towers}
        self._is_located = False
        self._to_release: set[str] = set()

    @property
    def position_mm(self) -> Point:
        """Physical, once the queued moves are made. It means nothing unless `can_move`."""
        return self._player.timeline.position_mm

    @property
    def can_move(self) -> bool:
        """For the printer's own moves: towers whose release is put off have not moved."""
        return self._is_located

    @property
    def is_homed(self) -> bool:
        """For G-code, which has been told that they were released."""
        return self._is_located and not self._to_release

    @property
    def known_mm(self) -> Point | None:
        return self.position_mm if self.is_homed else None

    @property
    def is_on_part(self) -> bool:
        return self.position_mm[Z] < self.part.top_mm + _OFF_PART_MM

    def inform(self, interpreter: Interpreter) -> None:
        """With no motion queued: give an interpreter the true position, and take its corrections."""
        toolhead = interpreter.toolhead
        self._player.set_corrections(toolhead.corrections)
        if toolhead.physical_mm != self.position_mm:
            toolhead.set_physical_position(self.position_mm)
        interpreter.state["homed"] = self.is_homed

    def home(self) -> None:
        home_mm = tuple(self._player.timeline.limits.delta.home_mm.tolist())
        self.lose_position()
        self._to_release = set()
        self._hardware.home(self.should_stop, home_mm[Z] - self.part.top_mm - _CLEAR_OF_PART_MM)
        self.set_position(home_mm)
        if (homing := self._hardware.parts.homing).lost_full_steps:
            self._console.inform(f"Warning: {homing.describe_loss()}")

    def set_position(self, physical_mm: Point | None) -> None:
        """At rest. None says that nobody knows it."""
        self._is_located = physical_mm is not None
        if physical_mm is not None:
            self._player.set_position(physical_mm)
            self._to_release = set()

    def lose_position(self) -> None:
        self._is_located = False
        self._player.lose_position()

    def force_move(
        self, stepper: str, distance_mm: float, speed_mm_s: float, accel_mm_s2: float = 0.0
    ) -> None:
        self._is_located &= stepper not in self._towers
        try:
            self._hardware.force_move(stepper, distance_mm, speed_mm_s, accel_mm_s2)
        finally:
            if self._hardware.fault is None:
                self._player.set_position(self.position_mm)

    def hold(self, motors: Iterable[str] | None = None) -> None:
        """By default the towers: after a reset they are free, and a hot nozzle would sink into the part."""
        motors = self._towers if motors is None else set(motors)
        self._is_located &= self._to_release.isdisjoint(motors)
        self._to_release -= motors
        self._hardware.enable_motors(sorted(motors))

    def release(self, motors: Iterable[str]) -> None:
        """A released carriage sinks, so the towers wait until the nozzle cannot melt into the part."""
        motors = set(motors)
        self._hardware.release_motors(motors - self._towers)
        self._to_release |= motors & self._towers
        self.release_when_safe()
        if self._to_release & motors:
            self._console.inform("The towers keep holding until the job is over and the hotend is cool.")

    def release_when_safe(self) -> None:
        must_hold = self.part.exists and (self._has_job() or self._hardware.is_hotend_hot)
        if self._to_release and not must_hold and self._player.is_idle:
            self._hardware.release_motors(self._to_release)
            self._is_located = False
            self._to_release = set()
