"""Maxim's temperature converters, as their data sheets describe them."""

from collections.abc import Callable

from machines.sections.sensor_types import SpiSensor

Temperature = Callable[[], float | None]
"""In °C, or None while the sensor's wire is broken."""

_WRITE = 0x80
_BIAS_AND_AUTOMATIC, _THREE_WIRES, _CLEAR_FAULT = 0xC0, 0x10, 0x02
_ABOVE_HIGH_THRESHOLD = 0x80
_LEAD_OHM = 0.5


class Converter:
    """Clear `is_connected` to pull its cable: the data line then rests at `floating_byte`."""

    def __init__(self, sensor: SpiSensor, temperature_c: Temperature) -> None:
        self.bus_pins = tuple(pin.name for pin in sensor.bus.software_pins or ())
        self.is_connected = True
        self.floating_byte = 0x00
        self._sensor = sensor
        self._temperature_c = temperature_c
        self._configuration = self._fault = 0

    def lose_power(self) -> None:
        self._configuration = self._fault = 0

    def exchange(self, data: bytes, mode: int) -> bytes:
        has_registers = self._sensor.chip == "MAX31865"
        if not self.is_connected or mode not in ((1, 3) if has_registers else (0,)):
            return bytes([self.floating_byte]) * len(data)
        answer = self._registers(data) if has_registers else self._thermocouple()
        return answer.ljust(len(data), b"\0")[: len(data)]

    def _thermocouple(self) -> bytes:
        at_c = self._temperature_c()
        if self._sensor.chip == "MAX6675":
            return (0x7FFC if at_c is None else min(max(round(at_c * 4), 0), 4095) << 3).to_bytes(2)
        return (0x7FFD0001 if at_c is None else (round(at_c * 4) & 0x3FFF) << 18).to_bytes(4)

    def _registers(self, data: bytes) -> bytes:
        if data[0] == _WRITE:
            self._configuration = data[1] & ~_CLEAR_FAULT
            self._fault = 0 if data[1] & _CLEAR_FAULT else self._fault
            return b""
        code = self._resistance_code() << 1 | bool(self._fault)
        registers = bytes([self._configuration, *code.to_bytes(2), 0xFF, 0xFF, 0, 0, self._fault])
        return b"\0" + registers[data[0] :]

    def _resistance_code(self) -> int:
        if self._configuration & _BIAS_AND_AUTOMATIC != _BIAS_AND_AUTOMATIC:
            return 0
        at_c, sensor = self._temperature_c(), self._sensor
        if at_c is None:
            self._fault = _ABOVE_HIGH_THRESHOLD
            return 0x7FFF
        ohm = sensor.nominal_ohm * (1 + at_c * (3.9083e-3 - 5.775e-7 * at_c))
        if bool(self._configuration & _THREE_WIRES) != (sensor.wires == 3):
            ohm += _LEAD_OHM
        return min(round(ohm / sensor.reference_ohm * 32768), 0x7FFF)
