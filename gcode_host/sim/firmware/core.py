"""What every part of the firmware uses: the clock, object ids, queue slots, replies and shutdown."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from gcode_host.sim.chips import Chip
from gcode_host.sim.mechanics import Mechanics
from gcode_host.sim.pins import Pin, Pins
from gcode_host.sim.timers import Action, Timeline, Timer

Kind = TypeVar("Kind")


class Shutdown(Exception):
    """Ends the command or timer that is running. Its argument is the firmware's reason."""


class Reply(Protocol):
    def __call__(self, name: str, *values: int | bytes) -> None: ...


class Part:
    """A configured object."""

    def stop(self) -> None:
        """Go to the safe state. All timers have been cancelled."""


class Core:
    """One boot of a board."""

    def __init__(
        self,
        timeline: Timeline,
        mechanics: Mechanics,
        index: int,
        chip: Chip,
        pins: Pins,
        pin_names: list[str],
        reply: Reply,
        shut_down: Callable[[str], None],
    ) -> None:
        self.timeline = timeline
        self.mechanics = mechanics
        self.index = index
        self.chip = chip
        self.pin_names = pin_names
        self.reply = reply
        self.shut_down = shut_down
        self.state = mechanics.chips[index]
        self.parts: dict[int, Part] = {}
        self.oid_count: int | None = None
        self.crc: int | None = None
        self.pins = pins
        self._timers: list[Timer] = []
        self._ticks_per_s = float(self.state["ticks_per_s"])
        self._ticks_at_zero = float(self.state["ticks_at_zero"])

    def ticks(self) -> int:
        return int(self._ticks_at_zero + self.timeline.now_s * self._ticks_per_s)

    def time_s(self, ticks: int) -> float:
        """The world's time just inside that tick."""
        return (ticks + 0.5 - self._ticks_at_zero) / self._ticks_per_s

    def widen(self, clock: int) -> int:
        """The 64-bit time that a 32-bit one means now."""
        now = self.ticks()
        return now + (clock - now + 2**31) % 2**32 - 2**31

    def future(self, clock: int) -> int:
        """The 64-bit time for a timer, which must not have passed."""
        ticks = self.widen(clock)
        if ticks < self.ticks():
            raise Shutdown("Timer too close")
        return ticks

    def timer(self, action: Action) -> Timer:
        """A timer that a shutdown or reset cancels, and whose action may raise `Shutdown`."""

        def guarded() -> None:
            try:
                action()
            except Shutdown as shutdown:
                self.shut_down(str(shutdown))

        self._timers.append(Timer(self.timeline, guarded))
        return self._timers[-1]

    def cancel_timers(self) -> None:
        for timer in self._timers:
            timer.cancel()

    def pin_name(self, number: int) -> str:
        if number >= len(self.pin_names):
            raise Shutdown("Not a valid pin")
        return self.pin_names[number]

    def pin(self, number: int) -> Pin:
        return self.pins[self.pin_name(number)]

    def check_free(self, oid: int) -> None:
        if oid >= (self.oid_count or 0) or oid in self.parts or self.crc is not None:
            raise Shutdown("Can't assign oid")

    def part(self, oid: int, kind: type[Kind]) -> Kind:
        part = self.parts.get(oid)
        if not isinstance(part, kind):
            raise Shutdown("Invalid oid type")
        return part

    def take_slot(self) -> None:
        if self.state["used_slots"] >= self.state["slot_count"]:
            raise Shutdown("Move queue overflow")
        self.state["used_slots"] += 1

    def free_slot(self) -> None:
        self.state["used_slots"] -= 1


def signed_byte(value: int) -> int:
    return (value + 128) % 256 - 128
