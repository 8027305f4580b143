"""Temperature converters on SPI, polled by the board, with their range guard."""

from gcode_host.sim.dictionary import THERMOCOUPLE_TYPES
from gcode_host.sim.firmware.buses import SpiDevice
from gcode_host.sim.firmware.core import Core, Part, Shutdown


class Thermocouple(Part):
    def __init__(self, core: Core, oid: int, spi_oid: int, chip_type: int) -> None:
        self._core = core
        self._oid = oid
        self._spi = core.part(spi_oid, SpiDevice)
        self._chip = THERMOCOUPLE_TYPES[chip_type]
        self._timer = core.timer(self._read)

    def query_thermocouple(self, clock: int, rest_ticks: int, least: int, most: int, most_bad: int) -> None:
        self._timer.cancel()
        if rest_ticks:
            self._ticks, self._rest_ticks = self._core.future(clock), rest_ticks
            self._allowed = range(least, most + 1)
            self._bad_readings, self._most_bad = 0, most_bad
            self._timer.set(self._core.time_s(self._ticks))

    def _read(self) -> None:
        self._ticks += self._rest_ticks
        self._timer.set(self._core.time_s(self._ticks))
        value, fault = self._value_and_fault()
        self._core.reply("thermocouple_result", self._oid, self._ticks, value, fault)
        self._bad_readings = self._bad_readings + 1 if fault or value not in self._allowed else 0
        if self._bad_readings and self._bad_readings >= self._most_bad:
            raise Shutdown("Thermocouple reader fault")

    def _value_and_fault(self) -> tuple[int, int]:
        if self._chip == "MAX31865":
            value = int.from_bytes(self._spi.spi_send(b"\x01\0\0")[1:])
            return value, self._spi.spi_send(b"\x07\0")[1] & 0xFC | value & 1
        size, fault_bits = (2, 0b110) if self._chip == "MAX6675" else (4, 0b111)
        value = int.from_bytes(self._spi.spi_send(bytes(size)))
        return value, value & fault_bits
