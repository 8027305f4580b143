"""Where firmware and devices meet. A command that names the wrong pin finds nothing wired to it."""

from collections import defaultdict
from collections.abc import Callable
from typing import Protocol


class Switch(Protocol):
    """Anything that drives an input."""

    follows_motors: bool

    def level(self, pull: int) -> bool:
        """The level now, with the chip pulling the pin up (1), down (-1) or not at all (0)."""

    def steady_until_s(self) -> float:
        """A time before which the steps queued so far cannot change the level."""


class BusDevice(Protocol):
    """A chip on an SPI bus."""

    bus_pins: tuple[str, ...]  # MISO, MOSI and clock, or none on a hardware bus

    def exchange(self, data: bytes, mode: int) -> bytes:
        """Shift bytes in and out while selected."""


class UartDevice(Protocol):
    """A chip on a TMC UART line."""

    tx_pin: str

    def answer(self, datagram: bytes, baud: float) -> bytes:
        """The reply to a datagram, which may be nothing."""


class Pin:
    def __init__(self) -> None:
        self.duty: float | None = None  # the share of time spent high; None while it is an input
        self.cycle_s = 0.0
        self.guard_s = 0.0  # the firmware's max_duration
        self.shutdown_duty: float | None = None
        self.listeners: list[Callable[[], None]] = []
        self.switch: Switch | None = None
        self.voltage: Callable[[], float] | None = None  # as a share of the ADC's reference
        self.edge_count: Callable[[], float] | None = None  # so far, with the fraction towards the next
        self.spi_device: BusDevice | None = None
        self.i2c_device: object = None
        self.receive_pulses: Callable[[bytes], bool] | None = None  # neopixels; whether all arrived
        self.uart_devices: list[UartDevice] = []

    def drive(self, duty: float | None) -> None:
        if duty != self.duty:
            self.duty = duty
            for listener in self.listeners:
                listener()

    def release(self) -> None:
        self.cycle_s, self.guard_s, self.shutdown_duty = 0.0, 0.0, None
        self.drive(None)

    def read(self, pull: int) -> bool:
        return self.switch.level(pull) if self.switch else pull > 0


Pins = defaultdict[str, Pin]
