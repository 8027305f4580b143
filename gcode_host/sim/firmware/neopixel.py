"""The buffer of a chain of neopixels, and the command that clocks it out."""

from gcode_host.sim.firmware.core import Core, Part, Shutdown


class NeopixelBuffer(Part):
    def __init__(self, core: Core, oid: int, pin: int, size: int, bit_ticks: int, reset_ticks: int) -> None:
        self._core = core
        self._oid = oid
        self._pin = core.pin(pin)
        self._data = bytearray(size)
        self._pin.drive(0.0)

    def neopixel_update(self, place: int, data: bytes) -> None:
        if place + len(data) > len(self._data):
            raise Shutdown("Invalid neopixel update command")
        self._data[place : place + len(data)] = data

    def neopixel_send(self) -> None:
        is_whole = self._pin.receive_pulses(bytes(self._data)) if self._pin.receive_pulses else True
        self._core.reply("neopixel_result", self._oid, is_whole)
