"""Between temperatures and ADC readings. A reading is a fraction of full scale."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

import numpy as np

from gcode_host.errors import HostError
from machines.sections.sensor_types import BoardSensor, ResistanceSensor, Thermistor, VoltageSensor

_ZERO_C_IN_K = 273.15
_NEAREST_RAIL = 1e-5
_HOTTEST_K = 1e4


class Conversion(Protocol):
    def temperature_c(self, reading: float) -> float:
        """Strictly rising or strictly falling, and finite for any reading."""


def pulled_up_ohm(reading: float, pullup_ohm: float) -> float:
    reading = min(max(reading, _NEAREST_RAIL), 1 - _NEAREST_RAIL)
    return pullup_ohm * reading / (1 - reading)


class SteinhartHart:
    """1/T = a + b·ln R + c·(ln R)³"""

    def __init__(self, sensor: Thermistor) -> None:
        self._sensor = sensor
        logs = [math.log(ohm) for _, ohm in sensor.points]
        inverses = [1 / (temperature_c + _ZERO_C_IN_K) for temperature_c, _ in sensor.points]
        if sensor.beta is None:
            self._a, self._b, self._c = np.linalg.solve([[1, x, x**3] for x in logs], inverses).tolist()
        # Points that bend the wrong way would make the curve turn back: keep to the outer two.
        if sensor.beta is not None or self._c <= 0:
            low = logs.index(min(logs))
            high = logs.index(max(logs))
            self._b = (
                1 / sensor.beta
                if sensor.beta
                else (inverses[high] - inverses[low]) / (logs[high] - logs[low])
            )
            self._a = inverses[high] - self._b * logs[high]
            self._c = 0.0

    def temperature_c(self, reading: float) -> float:
        ohm = pulled_up_ohm(reading, self._sensor.pullup_ohm) - self._sensor.inline_ohm
        log = math.log(max(ohm, _NEAREST_RAIL))
        return 1 / max(self._a + self._b * log + self._c * log**3, 1 / _HOTTEST_K) - _ZERO_C_IN_K


class Table:
    """Straight lines through (value, °C) points, carried on past both ends."""

    def __init__(
        self, points: Iterable[tuple[float, float]], value_of: Callable[[float], float] = float
    ) -> None:
        self._points = sorted(points)
        self._values = [value for value, _ in self._points]
        self._value_of = value_of

    def temperature_c(self, reading: float) -> float:
        value = self._value_of(reading)
        end = min(max(bisect_right(self._values, value), 1), len(self._values) - 1)
        (low, low_c), (high, high_c) = self._points[end - 1 : end + 1]
        return low_c + (value - low) * (high_c - low_c) / (high - low)


def wired_conversion(sensor: Thermistor | VoltageSensor | ResistanceSensor) -> Conversion:
    if isinstance(sensor, Thermistor):
        return SteinhartHart(sensor)
    points = [(value, temperature_c) for temperature_c, value in sensor.points]
    if isinstance(sensor, VoltageSensor):
        return Table(points, lambda reading: reading * sensor.reference_v + sensor.offset_v)
    return Table(points, lambda reading: pulled_up_ohm(reading, sensor.pullup_ohm))


def sums_within(conversion: Conversion, min_c: float, max_c: float, full_sum: int) -> tuple[int, int]:
    """The least and greatest sums of samples that mean a temperature within the limits."""
    sign = 1 if conversion.temperature_c(0.6) > conversion.temperature_c(0.4) else -1
    low, high = (
        bisect_right(
            range(full_sum + 1), limit, key=lambda total: sign * conversion.temperature_c(total / full_sum)
        )
        for limit in sorted((sign * min_c, sign * max_c))
    )
    return low, max(high - 1, 0)


_SUPPLY_V = 3.3
# From the data sheets, for chips with no stored calibration: °C, volts there, volts for each kelvin.
_TYPICAL = {
    "rp2": (27, 0.706, -0.001721),
    "sam3": (27, 0.8, 0.00265),
    "sam4": (27, 1.44, 0.0047),
    "same70": (25, 0.72, 0.00233),
    "stm32f1": (25, 1.43, -0.0043),
    "stm32f2": (25, 0.76, 0.0025),
}
# Where the factory stored its readings: their scale, then the address of each and its °C.
_STORED = {
    "stm32f4": (4095.0, (0x1FFF7A2C, 30), (0x1FFF7A2E, 110)),
    "stm32f042": (4095.0, (0x1FFFF7B8, 30), (0x1FFFF7C2, 110)),
    "stm32f072": (4095.0, (0x1FFFF7B8, 30), (0x1FFFF7C2, 110)),
    "stm32g": (4095 * _SUPPLY_V / 3.0, (0x1FFF75A8, 30), (0x1FFF75CA, 130)),
    "stm32l4": (4095 * _SUPPLY_V / 3.0, (0x1FFF75A8, 30), (0x1FFF75CA, 130)),
    "stm32h723": (4095.0, (0x1FF1E820, 30), (0x1FF1E840, 130)),
    "stm32h7": (65535.0, (0x1FF1E820, 30), (0x1FF1E840, 110)),
}
_STM32F070_AT_30_C = 0x1FFFF7B8
_STM32F070_V_PER_K = -0.0043


def chip_conversion(sensor: BoardSensor, chip: str, read_16_bits: Callable[[int], int]) -> Conversion:
    """For a chip's own thermometer. One point of manual calibration shifts the line; two replace it."""
    manual = [(reading, temperature_c) for temperature_c, reading in sensor.points]
    if len(manual) == 2:
        return Table(manual)
    points = _factory_points(chip, read_16_bits)
    if points[0][0] == points[1][0]:
        raise HostError(_uncalibrated(chip))
    shift_c = manual[0][1] - Table(points).temperature_c(manual[0][0]) if manual else 0.0
    return Table((reading, temperature_c + shift_c) for reading, temperature_c in points)


def _factory_points(chip: str, read_16_bits: Callable[[int], int]) -> Sequence[tuple[float, float]]:
    for family, (scale, *stored) in _STORED.items():
        if chip.startswith(family):
            return [(read_16_bits(address) / scale, temperature_c) for address, temperature_c in stored]
    if chip.startswith("stm32f070"):
        return _line(30, read_16_bits(_STM32F070_AT_30_C) / 4095 * _SUPPLY_V, _STM32F070_V_PER_K)
    for family, typical in _TYPICAL.items():
        if chip.startswith(family):
            return _line(*typical)
    raise HostError(_uncalibrated(chip))


def _line(temperature_c: float, volts: float, volts_per_k: float) -> Sequence[tuple[float, float]]:
    return [((volts + rise_k * volts_per_k) / _SUPPLY_V, temperature_c + rise_k) for rise_k in (0, 100)]


def _uncalibrated(chip: str) -> str:
    return (
        f"No calibration is known for the thermometer of the {chip}. Give its temperature_mcu sensor "
        "sensor_temperature1, sensor_adc1, sensor_temperature2 and sensor_adc2, or remove it."
    )
