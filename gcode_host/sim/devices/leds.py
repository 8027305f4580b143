"""Chains of LEDs, as their data sheets describe the bytes on the wire."""

from gcode_host.sim.devices.loads import Load
from machines.sections.led import CHANNELS, DotstarChain, NeopixelChain

Levels = tuple[int, int, int, int]
"""Red, green, blue and white, from 0 to 255."""

_DARK: Levels = (0, 0, 0, 0)


class Neopixels:
    """WS2812s and SK6812s. Each keeps the first bytes that reach it, and passes on the rest."""

    def __init__(self, chain: NeopixelChain) -> None:
        self._color_orders = chain.color_orders
        self.levels = [_DARK] * len(chain.color_orders)
        self.frames = 0
        self.failures_to_come = 0  # transfers that an interrupt on the board will cut short

    def receive(self, data: bytes) -> bool:
        if self.failures_to_come:
            self.failures_to_come -= 1
            return False
        self.frames += 1
        stream = iter(data)
        for place, order in enumerate(self._color_orders):
            taken = dict(zip(order, stream, strict=False))
            if len(taken) == len(order):
                self.levels[place] = taken["R"], taken["G"], taken["B"], taken.get("W", 0)
        return True


class Dotstars:
    """APA102s. Four zero bytes start a frame; then each takes a brightness, blue, green and red."""

    def __init__(self, chain: DotstarChain, count: int) -> None:
        self.bus_pins: tuple[str, ...] = (chain.data_pin.name, chain.data_pin.name, chain.clock_pin.name)
        self.levels = [_DARK] * count
        self.frames = 0
        self._word = bytearray()
        self._next_place = count

    def exchange(self, data: bytes, mode: int) -> bytes:
        for byte in data if mode in (0, 3) else b"":
            self._word.append(byte)
            if len(self._word) == 4:
                self._take(*self._word)
                self._word.clear()
        return data

    def _take(self, header: int, blue: int, green: int, red: int) -> None:
        if not (header or blue or green or red):
            self.frames += self._next_place > 0
            self._next_place = 0
        elif header >> 5 == 0b111 and self._next_place < len(self.levels):
            red, green, blue = (level * (header & 31) // 31 for level in (red, green, blue))
            self.levels[self._next_place] = red, green, blue, 0
            self._next_place += 1


class PwmLamp:
    """One LED with a pin for each of its colours."""

    def __init__(self, loads: dict[str, Load]) -> None:
        self._loads = loads

    @property
    def levels(self) -> list[Levels]:
        red, green, blue, white = (
            round(255 * self._loads[name].level) if name in self._loads else 0 for name in CHANNELS
        )
        return [(red, green, blue, white)]
