"""What outputs drive: fans, lamps, servos and digital potentiometers."""

import math
from collections.abc import Sequence
from statistics import fmean

from gcode_host.sim.pins import Pin
from gcode_host.sim.timers import Timeline
from machines.pins import Pin as PinConfig

FAN_RPM = 5000  # at full speed
_DIGIPOT_CHANNELS = 6


def share_on(pin: Pin, is_inverted: bool) -> float:
    """How much of the time a load is on. A floating pin leaves it off."""
    return 0.0 if pin.duty is None else 1 - pin.duty if is_inverted else pin.duty


def joined(wires: Sequence[PinConfig], pins: Sequence[Pin]) -> Pin:
    """One pin that stands for a `[multi_pin]`: their mean, as the first has it, and their worst guard."""
    whole, is_inverted = Pin(), wires[0].inverted

    def follow() -> None:
        pairs = list(zip(wires, pins, strict=True))
        share = fmean(share_on(pin, wire.inverted) for wire, pin in pairs)
        whole.cycle_s = pins[0].cycle_s
        whole.guard_s = max(
            (pin.guard_s or math.inf for wire, pin in pairs if share_on(pin, wire.inverted)), default=0.0
        )
        ends_off = all(pin.shutdown_duty == wire.inverted for wire, pin in pairs)
        whole.shutdown_duty = float(ends_off == is_inverted)
        whole.drive(1 - share if is_inverted else share)

    for pin in pins:
        pin.listeners.append(follow)
    return whole


class Load:
    """A fan, a lamp, or anything else that an output switches."""

    def __init__(self, wire: PinConfig, pin: Pin, timeline: Timeline) -> None:
        self._is_inverted = wire.inverted
        self._pin = pin
        self._timeline = timeline
        self.level = 0.0
        self.changed_s = 0.0
        self._worked_s = 0.0
        pin.listeners.append(self._follow_pin)

    def turns(self) -> float:
        """How often a fan has gone round."""
        return (self._worked_s + self.level * (self._timeline.now_s - self.changed_s)) * FAN_RPM / 60

    def _follow_pin(self) -> None:
        self._worked_s += self.level * (self._timeline.now_s - self.changed_s)
        self.level, self.changed_s = share_on(self._pin, self._is_inverted), self._timeline.now_s


class ServoMotor(Load):
    @property
    def pulse_s(self) -> float:
        return self.level * self._pin.cycle_s


class Ad5206:
    """Six wipers at mid-scale. The last eleven bits shifted in are a channel and its setting."""

    def __init__(self, bus_pins: tuple[str, ...]) -> None:
        self.bus_pins = bus_pins
        self.wipers = [128] * _DIGIPOT_CHANNELS

    def exchange(self, data: bytes, mode: int) -> bytes:
        channel, setting = divmod(int.from_bytes(data) & 0x7FF, 256)
        if mode in (0, 3) and len(data) > 1 and channel < _DIGIPOT_CHANNELS:  # it reads on the rising edge
            self.wipers[channel] = setting
        return b"\xff" * len(data)
