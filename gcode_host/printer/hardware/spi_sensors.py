"""Temperature converters on SPI, which the board polls and guards."""

import math

from gcode_host.link.board import Board
from gcode_host.link.loop import Loop
from gcode_host.printer.hardware.sensors import (
    BAD_READINGS_ALLOWED,
    REPORT_S,
    BoardReadSensor,
    OnFault,
    SensorOwner,
)
from gcode_host.printer.hardware.timed import confirm_timed
from gcode_host.protocol.dictionary import Fields
from machines.sections.sensor_types import ABSOLUTE_ZERO_C, PLATINUM_A, PLATINUM_B, SpiSensor

# The bits below the reading, the bits of the reading, and whether it has a sign.
_LAYOUTS = {"MAX6675": (3, 12, False), "MAX31855": (18, 14, True), "MAX31865": (1, 15, False)}
_THERMOCOUPLE_COUNTS_PER_K = 4
_RTD_FULL_COUNT = 1 << 15
_HOTTEST_PLATINUM_C = 1700.0
_WRITE_CONFIGURATION = 0x80
_BIAS = 0x80
_AUTOMATIC = 0x40
_THREE_WIRES = 0x10
_CLEAR_FAULT = 0x02
_FILTER_50_HZ = 0x01


class ConverterSensor(BoardReadSensor):
    def __init__(
        self, config: SensorOwner, board: Board, oids: tuple[int, int], loop: Loop, on_fault: OnFault
    ) -> None:
        """`oids` are those of the board's poller and of the SPI device."""
        super().__init__(config, board, loop, on_fault)
        assert isinstance(config.sensor, SpiSensor)
        self._chip = config.sensor
        self._oid, self._spi_oid = oids
        self._shift, self._bits, self._is_signed = _LAYOUTS[self._chip.chip]
        board.link.listen("thermocouple_result", self._oid, self._on_result)

    def start(self) -> None:
        super().start()
        board = self._board
        self._configure()
        command = board.dictionary.command("query_thermocouple")
        values = {
            "oid": self._oid,
            "rest_ticks": board.ticks(REPORT_S),
            "min_value": self._count_at(self.config.min_temp_c) << self._shift,
            "max_value": (self._count_at(self.config.max_temp_c) + 1 << self._shift) - 1,
            "max_invalid_count": BAD_READINGS_ALLOWED + 1,
        }
        confirm_timed(board, self._loop, lambda ticks: command.encode(clock=ticks, **values))

    def _configure(self) -> None:
        """It also clears a MAX31865's fault, which would otherwise stay after one glitch."""
        chip = self._chip
        if chip.chip == "MAX31865":
            setting = _BIAS | _AUTOMATIC | _CLEAR_FAULT
            if chip.wires == 3:
                setting |= _THREE_WIRES
            if chip.filters_50_hz:
                setting |= _FILTER_50_HZ
            self._board.send("spi_send", oid=self._spi_oid, data=bytes([_WRITE_CONFIGURATION, setting]))

    def _count_at(self, temperature_c: float) -> int:
        chip = self._chip
        count = temperature_c * _THERMOCOUPLE_COUNTS_PER_K
        if chip.chip == "MAX31865":
            at_c = min(temperature_c, _HOTTEST_PLATINUM_C)
            ohm = chip.nominal_ohm * (1 + PLATINUM_A * at_c + PLATINUM_B * at_c**2)
            count = ohm / chip.reference_ohm * _RTD_FULL_COUNT
        return min(max(round(count), 0), (1 << self._bits - self._is_signed) - 1)

    def _temperature_c(self, count: int) -> float:
        chip = self._chip
        if chip.chip == "MAX31865":
            excess = count / _RTD_FULL_COUNT * chip.reference_ohm / chip.nominal_ohm - 1
            return (math.sqrt(max(PLATINUM_A**2 + 4 * PLATINUM_B * excess, 0.0)) - PLATINUM_A) / (
                2 * PLATINUM_B
            )
        if self._is_signed and count >> self._bits - 1:
            count -= 1 << self._bits
        return count / _THERMOCOUPLE_COUNTS_PER_K

    def _on_result(self, fields: Fields) -> None:
        board = self._board
        if not board.is_configured:
            return
        time_s = board.widen(fields["next_clock"]) / board.dictionary.clock_hz
        if (
            fields["fault"] or not fields["value"]
        ):  # A converter that is unplugged gives only zeros or only ones.
            self._take(time_s, ABSOLUTE_ZERO_C - 1, is_at_rail=True)
            if board.is_running:
                self._configure()
        else:
            count = fields["value"] >> self._shift & (1 << self._bits) - 1
            self._take(time_s, self._temperature_c(count), is_at_rail=False)
