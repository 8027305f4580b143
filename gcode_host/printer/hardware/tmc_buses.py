"""Reading and writing a Trinamic driver's registers, over UART or SPI.

An exchange takes several round trips, and must not hold up the loop. So it is a generator, which yields each
transfer and is sent its response, or yields a pause.
"""

from collections import deque
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol, TypeVar

from gcode_host.link.board import Board
from gcode_host.link.faults import HardwareFault
from gcode_host.link.loop import Loop
from gcode_host.printer.hardware.setup import DriverSetup
from gcode_host.printer.hardware.tmc_registers import IFCNT
from gcode_host.protocol.dictionary import Fields

_ATTEMPTS = 5
_PAUSES_S = (0.05, 0.1, 0.25)  # between rounds of attempts, to outlast a burst of noise
_WRITE = 0x80
_UART_SYNC = 0xF5
_UART_REPLY_START = bytes((0x05, 0xFF))
_UART_REPLY_BYTES = 8
_UART_FRAME_BITS = 10
_SPI_DATAGRAM_BYTES = 5


class Transfer(NamedTuple):
    commands: list[bytes]
    response: str
    oid: int


class Pause(NamedTuple):
    duration_s: float


Result = TypeVar("Result")
Exchange = Generator[Transfer | Pause, Fields, Result]


class NoAnswer(Exception):
    """The board answers, but the driver does not."""


def _patiently(attempt: Callable[[], Exchange[Result]]) -> Exchange[Result]:
    for pause_s in (*_PAUSES_S, None):
        for _ in range(_ATTEMPTS):
            with suppress(NoAnswer):
                return (yield from attempt())
        if pause_s is not None:
            yield Pause(pause_s)
    raise NoAnswer


class Bus(Protocol):
    def read(self, register: int) -> Exchange[int]: ...

    def write(self, register: int, value: int) -> Exchange[None]:
        """Ends only once the driver has confirmed it."""


class Exchanges:
    """Runs one board's exchanges in turn, because its drivers may share wires."""

    def __init__(self, board: Board, loop: Loop) -> None:
        self._board = board
        self._loop = loop
        self._queue: deque[tuple[Exchange[Any], Callable[[Any], object]]] = deque()

    def submit(self, exchange: Exchange[Result], on_done: Callable[[Result | HardwareFault], object]) -> None:
        self._queue.append((exchange, on_done))
        if len(self._queue) == 1:
            self._advance(lambda: next(exchange))

    def _on_reply(self, fields: Fields | None) -> None:
        exchange = self._queue[0][0]
        if fields is None:
            self._finish(self._board.why_silent("a transfer to a stepper driver"))
        else:
            self._advance(lambda: exchange.send(fields))

    def _advance(self, resume: Callable[[], Transfer | Pause]) -> None:
        try:
            wanted = resume()
        except StopIteration as end:
            self._finish(end.value)
        except HardwareFault as fault:
            self._finish(fault)
        else:
            if isinstance(wanted, Pause):
                self._loop.call_later(wanted.duration_s, partial(self._on_reply, {}))
            else:
                self._board.queries.ask(*wanted, self._on_reply)

    def _finish(self, outcome: object) -> None:
        _, on_done = self._queue.popleft()
        if self._queue:
            self._advance(lambda: next(self._queue[0][0]))
        on_done(outcome)


def uart_crc(data: bytes) -> int:
    """CRC-8 with polynomial 0x07, each byte taken from its lowest bit."""
    crc = 0
    for byte in data:
        for bit in range(8):
            crc = (crc << 1 ^ (0x07 if crc >> 7 != byte >> bit & 1 else 0)) & 0xFF
    return crc


@lru_cache(maxsize=256)  # Polling repeats the same few.
def uart_bits(datagram: bytes) -> bytes:
    """A datagram and its CRC as the board shifts them out: each byte between a start and a stop bit."""
    datagram += bytes((uart_crc(datagram),))
    bits = sum((byte << 1 | 0x200) << _UART_FRAME_BITS * index for index, byte in enumerate(datagram))
    return bits.to_bytes(len(datagram) * _UART_FRAME_BITS // 8, "little")


class UartBus:
    def __init__(self, board: Board, setup: DriverSetup, address: int) -> None:
        self._board = board
        self._setup = setup
        self._address = address

    def read(self, register: int) -> Exchange[int]:
        return _patiently(partial(self._read_once, register))

    def write(self, register: int, value: int) -> Exchange[None]:
        datagram = bytes((_UART_SYNC, self._address, register | _WRITE)) + value.to_bytes(4)
        return _patiently(partial(self._write_once, datagram))

    def _read_once(self, register: int) -> Exchange[int]:
        request = bytes((_UART_SYNC, self._address, register))
        reply = (yield self._transfer(request, _UART_REPLY_BYTES))["read"]
        bits = int.from_bytes(reply, "little")
        value = bytes(bits >> _UART_FRAME_BITS * index + 1 & 0xFF for index in range(3, 7))
        if reply != uart_bits(_UART_REPLY_START + bytes((register,)) + value):
            raise NoAnswer
        return int.from_bytes(value)

    def _write_once(self, datagram: bytes) -> Exchange[None]:
        writes = yield from self._read_once(IFCNT)
        yield self._transfer(datagram, 0)
        if (yield from self._read_once(IFCNT)) == writes:
            raise NoAnswer

    def _transfer(self, datagram: bytes, reply_bytes: int) -> Transfer:
        encode = self._board.dictionary.encode
        oid = self._setup.oid
        commands = [
            encode("update_digital_out", oid=pin.oid, value=level) for pin, level in self._setup.select
        ]
        commands.append(
            encode(
                "tmcuart_send", oid=oid, write=uart_bits(datagram), read=reply_bytes * _UART_FRAME_BITS // 8
            )
        )
        return Transfer(commands, "tmcuart_response", oid)


class SpiBus:
    """A driver answers each datagram during the next: with the register if read, or an echo if written."""

    def __init__(self, board: Board, setup: DriverSetup, chain_position: int, chain_length: int) -> None:
        self._board = board
        self._oid = setup.oid
        self._before = (chain_length - chain_position) * _SPI_DATAGRAM_BYTES
        self._after = (chain_position - 1) * _SPI_DATAGRAM_BYTES

    def read(self, register: int) -> Exchange[int]:
        return _patiently(partial(self._exchange, register, 0))

    def write(self, register: int, value: int) -> Exchange[None]:
        return _patiently(partial(self._write_once, register, value))

    def _write_once(self, register: int, value: int) -> Exchange[None]:
        if (yield from self._exchange(register | _WRITE, value)) != value:
            raise NoAnswer

    def _exchange(self, address: int, value: int) -> Exchange[int]:
        encode = self._board.dictionary.encode
        datagram = bytes(self._before) + bytes((address,)) + value.to_bytes(4) + bytes(self._after)
        commands = [
            encode("spi_send", oid=self._oid, data=datagram),
            encode("spi_transfer", oid=self._oid, data=bytes(len(datagram))),
        ]
        reply = (yield Transfer(commands, "spi_transfer_response", self._oid))["response"]
        ours = reply[self._before : self._before + _SPI_DATAGRAM_BYTES]
        if set(ours) == {0xFF}:  # Nothing drives the line.
            raise NoAnswer
        return int.from_bytes(ours[1:])
