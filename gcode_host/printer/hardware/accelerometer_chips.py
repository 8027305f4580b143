"""What each accelerometer must be told, and how its samples are packed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcode_host.tuning.spectra import Floats
from machines.pins import SpiBus
from machines.sections.accelerometer import Accelerometer

Write = tuple[int, int]  # a register and its value

_G_MM_S2 = 9806.65


class Chip(NamedTuple):
    identity_register: int
    identities: frozenset[int]
    setup: tuple[Write, ...]
    start: Write
    stop: tuple[Write, ...]
    sample_bytes: int
    unpack: Callable[[NDArray[np.uint8]], Floats]  # to mm/s², with NaN for a sample that was misread
    self_clearing: Write | None = None
    overflow_register: int | None = None  # reading clears it; after an overflow, samples are out of step


def _unpack_adxl345(rows: NDArray[np.uint8]) -> Floats:
    """The firmware packs three 13-bit numbers into five bytes, and marks a misreading with the last bit."""
    x_low, y_low, z_low, x_high, y_high = rows.T.astype(np.int64)
    z_high = x_high >> 5 | (y_high >> 5 & 3) << 3
    counts = np.column_stack([x_low | x_high << 8, y_low | y_high << 8, z_low | z_high << 8])
    accel_mm_s2 = ((counts + 4096) % 8192 - 4096) * _G_MM_S2 / (265, 265, 256)
    accel_mm_s2[y_high >= 0x80] = np.nan
    return accel_mm_s2


def chip_of(config: Accelerometer) -> Chip:
    if config.chip == "adxl345":
        rate_code = 16 - (3200 // config.rate_hz).bit_length()
        return Chip(
            identity_register=0x00,
            identities=frozenset({0xE5}),
            # Standby; ±16 g at full resolution; the FIFO emptied; the rate; the FIFO streaming.
            setup=((0x2D, 0x00), (0x31, 0x0B), (0x38, 0x00), (0x2C, rate_code), (0x38, 0x90)),
            start=(0x2D, 0x08),
            stop=((0x2D, 0x00),),
            sample_bytes=5,
            unpack=_unpack_adxl345,
        )
    if config.chip == "lis2dw":
        return Chip(
            identity_register=0x0F,
            identities=frozenset({0x44}),
            # Addresses that count up, and on SPI no I2C; ±16 g with low noise; the FIFO emptied; 1,600 Hz.
            setup=(
                (0x21, 0x06 if isinstance(config.bus, SpiBus) else 0x04),
                (0x25, 0x34),
                (0x2E, 0x00),
                (0x20, 0x94),
            ),
            start=(0x2E, 0xC0),
            stop=((0x2E, 0x00), (0x20, 0x00)),
            sample_bytes=6,
            unpack=lambda rows: rows.view("<i2") * (0.001952 / 4 * _G_MM_S2),
        )
    return Chip(
        identity_register=0x75,
        identities=frozenset({0x68, 0x69, 0x70, 0x71, 0x73, 0x74, 0x75}),  # from the MPU-6050 to the 9515
        # Awake, without the gyroscope; 4,000 Hz and ±8 g; the FIFO emptied, then on.
        setup=(
            (0x6B, 0x00), (0x6C, 0x07), (0x19, 0x00), (0x1A, 0x01), (0x1C, 0x10), (0x1D, 0x08),
            (0x23, 0x00), (0x6A, 0x04), (0x6A, 0x40),
        ),
        start=(0x23, 0x08),
        stop=((0x23, 0x00), (0x6C, 0x3F), (0x6B, 0x40)),
        sample_bytes=6,
        unpack=lambda rows: rows.view(">i2") * (_G_MM_S2 / 4096),
        self_clearing=(0x6A, 0x04),
        overflow_register=0x3A,
    )  # fmt: skip
