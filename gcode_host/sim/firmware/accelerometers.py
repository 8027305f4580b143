"""I2C, and the tasks that empty an accelerometer's FIFO onto the line."""

from typing import ClassVar

import numpy as np

from gcode_host.sim.devices.accelerometers import AccelerometerChip, Counts
from gcode_host.sim.firmware.buses import SpiDevice
from gcode_host.sim.firmware.core import Core, Part, Shutdown

_SUCCESS, _START_NACK = 0, 3
_QUERY_S = 2e-5


def i2c_place(address: int) -> str:
    """The key, among a board's pins, of the chip that answers to an address."""
    return f"I2C {address}"


class I2cDevice(Part):
    def __init__(self, core: Core, oid: int, *bus: int) -> None:
        self._core = core
        self._oid = oid
        self.chip: object = None
        if bus:
            self.i2c_set_bus(*bus)

    def i2c_set_bus(self, *bus: int) -> None:
        self.chip = self._core.pins[i2c_place(bus[-1])].i2c_device

    i2c_set_sw_bus = i2c_set_bus

    def i2c_transfer(self, data: bytes, read_bytes: int) -> None:
        answer = self._exchange(data, read_bytes)
        status = _START_NACK if answer is None else _SUCCESS
        self._core.reply("i2c_response", self._oid, status, answer or bytes(read_bytes))

    def i2c_write(self, data: bytes) -> None:
        self._exchange_or_stop(data, 0)

    def i2c_read(self, register: bytes, read_bytes: int) -> None:
        self._core.reply("i2c_read_response", self._oid, self._exchange_or_stop(register, read_bytes))

    def _exchange_or_stop(self, data: bytes, read_bytes: int) -> bytes:
        if (answer := self._exchange(data, read_bytes)) is None:
            raise Shutdown("I2C START NACK")
        return answer

    def _exchange(self, data: bytes, read_bytes: int) -> bytes | None:
        chip = self.chip
        if not isinstance(chip, AccelerometerChip) or not chip.is_connected:
            return None
        for offset, value in enumerate(data[1:]):
            chip.write(data[0] + offset, value)
        return bytes(chip.read(data[0] + offset) for offset in range(read_bytes))


class _Reader(Part):
    """Firmware 0.11 names its messages after the chip, and starts the chip itself, at a given time."""

    name: ClassVar[str]
    block_samples: ClassVar[int] = 8
    sample_bytes: ClassVar[int] = 6
    starting_writes: ClassVar[tuple[tuple[int, int], ...]] = ()

    def __init__(self, core: Core, oid: int, bus_oid: int, is_i2c: int = 0, model: int = 0) -> None:
        self._core = core
        self._oid = oid
        self._is_i2c = bool(is_i2c) or self.name == "mpu9250"
        self._bus = core.part(bus_oid, I2cDevice) if self._is_i2c else core.part(bus_oid, SpiDevice)
        self._timer = core.timer(self._poll)
        self._is_old = self._is_starting = False
        self._sequence = self._overruns_at_start = 0

    def pack(self, counts: Counts) -> bytes:
        raise NotImplementedError

    def query(self, *clock_and_rest_ticks: int) -> None:
        *clock, rest_ticks = clock_and_rest_ticks
        self._timer.cancel()
        self._is_old = self._is_starting = bool(clock)
        if rest_ticks:
            chip = self._chip()
            self._sequence, self._overruns_at_start = 0, chip.overruns if chip else 0
            self._rest_s = rest_ticks / self._core.chip.clock_hz
            self._timer.set(self._core.time_s(self._core.future(clock[0]) if clock else self._core.ticks()))

    def status(self) -> None:
        core, chip = self._core, self._chip()
        if chip is None:
            return
        waiting, overflows = chip.waiting(), (chip.overruns - self._overruns_at_start) % 65536
        common = (self._oid, core.ticks(), round(_QUERY_S * core.chip.clock_hz), self._sequence)
        if self._is_old:
            core.reply(f"{self.name}_status", *common, 0, waiting, overflows)
        else:
            core.reply("sensor_bulk_status", *common, waiting * self.sample_bytes, overflows)

    def _chip(self) -> AccelerometerChip | None:
        chip = self._bus.chip
        if isinstance(chip, AccelerometerChip) and chip.is_connected:
            return chip
        if self._is_i2c:
            raise Shutdown("I2C START NACK")
        return None

    def _poll(self) -> None:
        # The firmware looks every few samples, but sends only whole blocks: half as often shows the same.
        self._timer.set(self._core.timeline.now_s + 2 * self._rest_s)
        chip = self._chip()
        if chip is None:
            return
        if self._is_starting:
            self._is_starting = False
            for register, value in self.starting_writes:
                chip.write(register, value)
        if chip.waiting() >= self.block_samples:
            self._send(chip.take(self.block_samples))
        if chip.waiting() >= self.block_samples:  # The next block goes when there is room for it.
            self._timer.set(self._core.timeline.now_s + 1.6 * self._rest_s)

    def _send(self, counts: Counts) -> None:
        message = f"{self.name}_data" if self._is_old else "sensor_bulk_data"
        self._core.reply(message, self._oid, self._sequence, self.pack(counts))
        self._sequence = (self._sequence + 1) % 65536


class Adxl345Reader(_Reader):
    name = "adxl345"
    block_samples, sample_bytes = 10, 5
    starting_writes = ((0x2D, 0x08),)
    query_adxl345, query_adxl345_status = _Reader.query, _Reader.status

    def pack(self, counts: Counts) -> bytes:
        """Three low bytes; then the five high bits of X and of Y, with Z's shared out above them."""
        packed = bytearray()
        for x, y, z in (counts & 0x1FFF).tolist():
            packed += bytes((x & 255, y & 255, z & 255, x >> 8 | (z >> 8 & 7) << 5, y >> 8 | z >> 11 << 5))
        return bytes(packed)


class Lis2dwReader(_Reader):
    name = "lis2dw"
    query_lis2dw, query_lis2dw_status = _Reader.query, _Reader.status

    def pack(self, counts: Counts) -> bytes:
        return (counts & ~3).astype(np.dtype("<i2")).tobytes()


class Mpu9250Reader(_Reader):
    name = "mpu9250"
    starting_writes = ((0x6A, 0x40), (0x23, 0x08))
    query_mpu9250, query_mpu9250_status = _Reader.query, _Reader.status

    def pack(self, counts: Counts) -> bytes:
        return counts.astype(np.dtype(">i2")).tobytes()
