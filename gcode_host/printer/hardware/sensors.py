"""Temperature sensors, each guarded by the board and again by the host."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gcode_host.link.board import Board
from gcode_host.link.faults import FaultKind, HardwareFault
from gcode_host.link.loop import Loop
from gcode_host.printer.hardware.conversions import Conversion, chip_conversion, sums_within, wired_conversion
from gcode_host.printer.hardware.timed import confirm_timed
from gcode_host.protocol.dictionary import Fields
from machines.sections.heaters import Heater
from machines.sections.sensor_types import (
    BoardSensor,
    HostSensor,
    ResistanceSensor,
    Thermistor,
    VoltageSensor,
)
from machines.sections.temperature_sensor import TemperatureSensor

REPORT_S = 0.3
_SAMPLES = 8
_SAMPLE_S = 0.001
_STAGGER_S = 0.01
BAD_READINGS_ALLOWED = 3
_SILENT_CHECKS_ALLOWED = 2
_HEARD_LATELY_S = 1.5
_TRUST_LASTS_S = 3.0
_STALE_S = 2.0

SensorOwner = Heater | TemperatureSensor
OnFault = Callable[[HardwareFault], None]


class AnalogInput:
    """Reports the sum of a few samples of one pin, as a fraction of full scale, with its time."""

    def __init__(self, board: Board, oid: int, on_reading: Callable[[float, float], None]) -> None:
        self.board = board
        self.full_sum = 1
        self._oid = oid
        self._on_reading = on_reading
        board.link.listen("analog_in_state", oid, self._on_state)

    def prepare(self) -> None:
        self.full_sum = _SAMPLES * int(self.board.dictionary.constant("ADC_MAX"))

    def start(self, loop: Loop, report_s: float, allowed_sums: tuple[int, int]) -> None:
        """The board shuts down when several sums in a row fall outside those allowed."""
        board = self.board
        command = board.dictionary.command("query_analog_in")
        values = {
            "oid": self._oid,
            "sample_ticks": board.ticks(_SAMPLE_S),
            "sample_count": _SAMPLES,
            "rest_ticks": board.ticks(report_s),
            "min_value": allowed_sums[0],
            "max_value": allowed_sums[1],
            "range_check_count": BAD_READINGS_ALLOWED + 1,
        }
        if "bytes_per_report" in command.parameters:
            values["bytes_per_report"] = 2
        stagger_ticks = board.ticks(_STAGGER_S * (self._oid % 16))  # They share one converter.
        confirm_timed(board, loop, lambda ticks: command.encode(clock=ticks + stagger_ticks, **values))

    def _on_state(self, fields: Fields) -> None:
        if self.board.is_configured:
            total = fields["value"] if "value" in fields else int.from_bytes(fields["values"][-2:], "little")
            time_s = self.board.widen(fields["next_clock"]) / self.board.dictionary.clock_hz
            self._on_reading(time_s, total / self.full_sum)


class Sensor:
    """`is_trusted` is false until the first reading, and while readings are out of range or missing."""

    def __init__(self, config: SensorOwner, loop: Loop, on_fault: OnFault) -> None:
        self.config = config
        self.temperature_c = 0.0
        self.is_trusted = False
        self.is_at_rail = False
        self.adc_share: float | None = None
        self.listeners: list[Callable[[float], None]] = []
        """Called after each reading with its time in seconds."""
        self._loop = loop
        self._on_fault = on_fault
        self._lowest_c = math.inf
        self._highest_c = -math.inf
        self._bad_readings = 0
        self._trusted_s = -math.inf

    @property
    def was_trusted_lately(self) -> bool:
        """One lost or wild reading does not make a hot block cold."""
        return self.is_trusted or self._loop.now_s() - self._trusted_s < _TRUST_LASTS_S

    def start(self) -> None:
        self.is_trusted = False
        self._bad_readings = 0

    def check(self) -> None:
        """Called once a second."""
        raise NotImplementedError

    def problem(self) -> str | None:
        """What is wrong with the last reading, if anything."""
        config = self.config
        if not self._bad_readings:
            return None
        too_cold = self.temperature_c < config.min_temp_c
        if self.is_at_rail:
            state = "disconnected" if too_cold else "shorted"
            return f"The sensor of [{config.section}] is {state}: check its wires."
        limit = (
            f"below min_temp {config.min_temp_c:g}" if too_cold else f"above max_temp {config.max_temp_c:g}"
        )
        return f"[{config.section}] reads {self.temperature_c:.1f} °C, {limit}."

    def status(self) -> dict[str, Any]:
        has_range = self._lowest_c <= self._highest_c
        return {
            "temperature": round(self.temperature_c, 2),
            "measured_min_temp": round(self._lowest_c, 2) if has_range else 0.0,
            "measured_max_temp": round(self._highest_c, 2) if has_range else 0.0,
        }

    def _record(self, time_s: float, temperature_c: float) -> None:
        self.temperature_c = temperature_c
        self.is_trusted = self.config.min_temp_c <= temperature_c <= self.config.max_temp_c
        if self.is_trusted:
            self._bad_readings = 0
            self._trusted_s = self._loop.now_s()
        else:
            self._bad_readings += 1
        if temperature_c < self._lowest_c:
            self._lowest_c = temperature_c
        if temperature_c > self._highest_c:
            self._highest_c = temperature_c
        if self._bad_readings > BAD_READINGS_ALLOWED:
            self._on_fault(HardwareFault(FaultKind.THERMAL, self.problem() or ""))
        for listener in self.listeners:
            listener(time_s)

    def _distrust(self) -> None:
        self.is_trusted = False
        for listener in self.listeners:
            listener(math.nan)


class BoardReadSensor(Sensor):
    """One whose readings a board sends, and whose range it guards."""

    def __init__(self, config: SensorOwner, board: Board, loop: Loop, on_fault: OnFault) -> None:
        super().__init__(config, loop, on_fault)
        self._board = board
        self._silent_checks = -1
        self._is_started = False

    def start(self) -> None:
        super().start()
        self._is_started = True
        self._silent_checks = -1

    def check(self) -> None:
        # A board that is silent altogether is the link's fault to report, and may be recovered from.
        if self._loop.now_s() - self._board.link.received_s > _HEARD_LATELY_S:
            self._distrust()
            return
        self._silent_checks += 1
        if self._silent_checks > 0:
            self._distrust()
        if self._silent_checks > _SILENT_CHECKS_ALLOWED and self._board.is_running:
            message = f"The board has stopped reporting the temperature of [{self.config.section}]."
            self._on_fault(HardwareFault(FaultKind.THERMAL, message))

    def _take(self, time_s: float, temperature_c: float, is_at_rail: bool) -> None:
        if not self._is_started:
            return
        board = self._board
        config = self.config
        self._silent_checks = -1
        # Readings pile up in the port while the host is stalled. Only a bad one still means anything.
        is_stale = abs(board.now_ticks() / board.dictionary.clock_hz - time_s) > _STALE_S
        if is_stale and config.min_temp_c <= temperature_c <= config.max_temp_c:
            self._bad_readings = 0
            self._distrust()
        else:
            self.is_at_rail = is_at_rail
            self._record(time_s, temperature_c)


class AnalogSensor(BoardReadSensor):
    _conversion: Conversion

    def __init__(self, config: SensorOwner, board: Board, oid: int, loop: Loop, on_fault: OnFault) -> None:
        super().__init__(config, board, loop, on_fault)
        self._input = AnalogInput(board, oid, self._on_reading)

    def start(self) -> None:
        config = self.config
        sensor = self.config.sensor
        if isinstance(sensor, BoardSensor):
            self._conversion = chip_conversion(sensor, self._board.dictionary.chip, self._read_chip_memory)
        else:
            assert isinstance(sensor, Thermistor | VoltageSensor | ResistanceSensor)
            self._conversion = wired_conversion(sensor)
        self._input.prepare()
        super().start()
        sums = sums_within(self._conversion, config.min_temp_c, config.max_temp_c, self._input.full_sum)
        self._input.start(self._loop, REPORT_S, sums)

    def _read_chip_memory(self, address: int) -> int:
        return int(self._board.query("debug_read", "debug_result", order=1, addr=address)["val"])

    def _on_reading(self, time_s: float, reading: float) -> None:
        if self._is_started:
            self.adc_share = reading
            half_count = _SAMPLES / 2 / self._input.full_sum
            self._take(
                time_s, self._conversion.temperature_c(reading), not half_count < reading < 1 - half_count
            )


class FileSensor(Sensor):
    """The host's own temperature. Not every computer has one, so an unreadable file is no fault in itself."""

    def start(self) -> None:
        super().start()
        self.check()

    def check(self) -> None:
        assert isinstance(self.config.sensor, HostSensor)
        try:
            with Path(self.config.sensor.path).open("rb") as file:
                temperature_c = int(file.read(32)) / 1000
        except (OSError, ValueError):
            self._distrust()
        else:
            self._record(self._loop.now_s(), temperature_c)
