"""SPI, and the bit-banged UART of TMC drivers."""

from gcode_host.sim.firmware.core import Core, Part, Shutdown

_MOST_UART_BYTES = 10
_BITS_PER_UART_BYTE = 10


class SpiDevice(Part):
    def __init__(self, core: Core, oid: int, pin: int | None, is_active_high: int) -> None:
        self._core = core
        self._oid = oid
        self._has_select = pin is not None
        self.chip = None if pin is None or is_active_high else core.pin(pin).spi_device
        self._mode: int | None = None
        self._bus_pins: tuple[str, ...] = ()
        if pin is not None:
            core.pin(pin).drive(float(not is_active_high))

    def spi_set_bus(self, bus: int, mode: int, rate: int) -> None:
        if mode > 3 or self._mode is not None:
            raise Shutdown("Invalid spi config")
        self._mode = mode

    def spi_set_sw_bus(self, miso_pin: int, mosi_pin: int, clock_pin: int, mode: int, speed: int) -> None:
        self.spi_set_bus(0, mode, speed)
        self._bus_pins = tuple(self._core.pin_name(pin) for pin in (miso_pin, mosi_pin, clock_pin))
        if not self._has_select:
            self.chip = self._core.pin(clock_pin).spi_device

    spi_set_software_bus = spi_set_sw_bus

    def spi_send(self, data: bytes) -> bytes:
        if self._mode is None:
            return data
        if self.chip is None or self.chip.bus_pins != self._bus_pins:
            return b"\xff" * len(data)
        return self.chip.exchange(data, self._mode)

    def spi_transfer(self, data: bytes) -> None:
        self._core.reply("spi_transfer_response", self._oid, self.spi_send(data))


class SpiDeviceWithoutSelect(SpiDevice):
    """Dotstars have no chip select. Linux works its own, and configurations call that pin "None"."""

    def __init__(self, core: Core, oid: int) -> None:
        super().__init__(core, oid, core.pin_names.index("None") if "None" in core.pin_names else None, 0)


class TmcUart(Part):
    def __init__(self, core: Core, oid: int, rx_pin: int, pull_up: int, tx_pin: int, bit_ticks: int) -> None:
        self._core = core
        self._oid = oid
        self._chips = [chip for chip in core.pin(rx_pin).uart_devices if chip.tx_pin == core.pin_name(tx_pin)]
        self._baud = core.chip.clock_hz / max(bit_ticks, 1)
        self._timer = core.timer(self._finish)

    def tmcuart_send(self, bits: bytes, read_bytes: int) -> None:
        if self._timer.ticket:
            return
        if max(len(bits), read_bytes) > _MOST_UART_BYTES:
            raise Shutdown("tmcuart data too large")
        self._bits, self._read_bytes = bits, read_bytes
        self._timer.set(self._core.timeline.now_s + 8 * (len(bits) + read_bytes + 1) / self._baud)

    def _finish(self) -> None:
        datagram = _strip_framing(self._bits)
        answer = b"".join(chip.answer(datagram, self._baud) for chip in self._chips)
        self._core.reply("tmcuart_response", self._oid, _add_framing(answer)[: self._read_bytes])


def _strip_framing(bits: bytes) -> bytes:
    """The bytes that a UART would hear, or none if a start or stop bit is wrong."""
    stream = int.from_bytes(bits, "little")
    words = [stream >> at & 0x3FF for at in range(0, 8 * len(bits) - 9, _BITS_PER_UART_BYTE)]
    return bytes(word >> 1 & 0xFF for word in words) if all(word & 0x201 == 0x200 for word in words) else b""


def _add_framing(data: bytes) -> bytes:
    stream = sum((0x200 | byte << 1) << _BITS_PER_UART_BYTE * index for index, byte in enumerate(data))
    return stream.to_bytes(-(-len(data) * _BITS_PER_UART_BYTE // 8), "little")
