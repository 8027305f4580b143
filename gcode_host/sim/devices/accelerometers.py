"""The ADXL345, LIS2DW12 and MPU-9250, as their register maps describe them.

A chip that is asleep, or whose FIFO is off, gives nothing, and its range sets the scale.
"""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from gcode_host.sim.conditions import Conditions
from gcode_host.sim.effector import Effector
from gcode_host.sim.timers import Timeline, Timer
from machines.sections.accelerometer import Accelerometer

Counts = NDArray[np.int64]

_G_MM_S2 = 9806.65
_NOISE_MM_S2 = 90.0
_BATCH_S = 0.01
_LONGEST_STEP_S = 1 / 3000  # of the effector's motion
_READ = 0x80


class AccelerometerChip(ABC):
    """`overruns` counts the samples that the FIFO has dropped. Clear `is_connected` to pull its cable."""

    identity: ClassVar[tuple[int, int]]  # a register, and what it holds
    fifo_samples: ClassVar[int] = 32
    largest_count: ClassVar[int] = 32767

    def __init__(
        self, config: Accelerometer, effector: Effector, conditions: Conditions, timeline: Timeline
    ) -> None:
        self.bus_pins = tuple(pin.name for pin in config.bus.software_pins or ())
        self.registers: dict[int, int] = {}
        self.is_connected = True
        self.overruns = 0
        self._effector = effector
        self._timeline = timeline
        self._clock_share = 1 + conditions.accelerometer_clock_error
        self._random = np.random.default_rng(conditions.seed)
        self._mounting = np.zeros((3, 3))
        for printer_axis, (chip_axis, sign) in enumerate(config.axes):
            self._mounting[printer_axis, chip_axis] = sign
        self._timer = Timer(timeline, self._sample_ahead)
        self._rate_hz = self._next_s = 0.0
        self._samples: Counts = np.zeros((0, 3), np.int64)  # the last few are yet to be taken

    @abstractmethod
    def nominal_rate_hz(self) -> float:
        """0 unless the registers make it fill its FIFO."""

    @abstractmethod
    def counts_per_g(self) -> tuple[float, float, float]: ...

    def read(self, register: int) -> int:
        return self.identity[1] if register == self.identity[0] else self.registers.get(register, 0)

    def write(self, register: int, value: int) -> None:
        self.registers[register] = value
        rate_hz = self.nominal_rate_hz() * self._clock_share
        if rate_hz != self._rate_hz:
            self._rate_hz, self._next_s, self._samples = rate_hz, self._timeline.now_s, self._samples[:0]
            self._effector.come_to_rest()
            self._timer.cancel()
            if rate_hz:
                self._sample_ahead()

    def exchange(self, data: bytes, mode: int) -> bytes:
        if mode != 3 or not self.is_connected:
            return b"\xff" * len(data)
        if data[0] & _READ:
            return bytes([0, self.read(data[0] & 0x3F)])
        self.write(data[0] & 0x3F, data[1])
        return bytes(len(data))

    def waiting(self) -> int:
        """How many samples the FIFO holds. When it is full, the oldest go."""
        to_come = math.ceil((self._next_s - self._timeline.now_s) * self._rate_hz) - 1
        count = len(self._samples) - max(to_come, 0)
        if (dropped := count - self.fifo_samples) > 0:
            self._samples = self._samples[dropped:]
            self.overruns += dropped
        return min(count, self.fifo_samples)

    def take(self, count: int) -> Counts:
        taken, self._samples = self._samples[:count], self._samples[count:]
        return taken

    def _sample_ahead(self) -> None:
        self.waiting()
        count = math.ceil(_BATCH_S * self._rate_hz)
        substeps = math.ceil(1 / self._rate_hz / _LONGEST_STEP_S)
        step_s = 1 / self._rate_hz / substeps
        times_s = self._next_s + step_s * np.arange(count * substeps)
        felt_mm_s2 = self._effector.accelerations_mm_s2(times_s, step_s)[::substeps]
        felt_mm_s2 += self._random.normal((0, 0, _G_MM_S2), _NOISE_MM_S2, felt_mm_s2.shape)
        counts = np.rint(felt_mm_s2 @ self._mounting / _G_MM_S2 * self.counts_per_g()).astype(np.int64)
        self._samples = np.concatenate([self._samples, counts.clip(-self.largest_count, self.largest_count)])
        self._next_s += count / self._rate_hz
        self._timer.set(self._next_s)


class Adxl345(AccelerometerChip):
    identity = (0x00, 0xE5)
    largest_count = 4095

    def nominal_rate_hz(self) -> float:
        is_streaming = self.read(0x2D) & 0x08 and self.read(0x38) >> 6 == 2
        return 3200 / 2 ** (15 - (self.read(0x2C) & 15)) if is_streaming else 0.0

    def counts_per_g(self) -> tuple[float, float, float]:
        """At 3.3 V, X and Y are a little more sensitive than Z."""
        data_format = self.read(0x31)
        share = 1 if data_format & 0x08 else 2.0 ** -(data_format & 3)
        return 265 * share, 265 * share, 256 * share


class Lis2dw(AccelerometerChip):
    identity = (0x0F, 0x44)

    def nominal_rate_hz(self) -> float:
        rate, is_high_performance = self.read(0x20) >> 4, self.read(0x20) >> 2 & 3 == 1
        is_streaming = rate >= 2 and self.read(0x2E) >> 5 == 6
        return min(12.5 * 2 ** (rate - 2), 1600 if is_high_performance else 200) if is_streaming else 0.0

    def counts_per_g(self) -> tuple[float, float, float]:
        counts = 4 / (0.000244 * 2 ** (self.read(0x25) >> 4 & 3))  # 14 bits, at the top of 16
        return counts, counts, counts


class Mpu9250(AccelerometerChip):
    identity = (0x75, 0x71)
    fifo_samples = 85

    def nominal_rate_hz(self) -> float:
        is_awake = not self.read(0x6B) & 0x40 and not self.read(0x6C) & 0x38
        if not (is_awake and self.read(0x6A) & 0x40 and self.read(0x23) & 0x08):
            return 0.0
        return 4000 if self.read(0x1D) & 0x08 else 1000 / (1 + self.read(0x19))

    def counts_per_g(self) -> tuple[float, float, float]:
        counts = 16384 / 2 ** (self.read(0x1C) >> 3 & 3)
        return counts, counts, counts


ACCELEROMETER_CHIPS: dict[str, type[Adxl345 | Lis2dw | Mpu9250]] = {
    "adxl345": Adxl345,
    "lis2dw": Lis2dw,
    "mpu9250": Mpu9250,
}
