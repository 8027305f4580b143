"""Trinamic's drivers, as their register maps describe them.

The registers act on the motor: a wrong resolution, edge mode or off time moves it wrongly or not at all.
"""

import math
from typing import Literal, NamedTuple

from gcode_host.sim.mechanics import Motor
from gcode_host.sim.pins import Pin
from machines.sections.stepper import Stepper
from machines.sections.tmc import Driver, Uart

DriverFault = Literal["overtemperature_warning", "overtemperature", "short_to_ground"]

GCONF, GSTAT, IFCNT, GLOBAL_SCALER, IHOLD_IRUN = 0x00, 0x01, 0x02, 0x0B, 0x10
DRV_CONF, TPWMTHRS, TCOOLTHRS, THIGH, SGTHRS, ADC_TEMP, SG4_THRS = 0x0A, 0x13, 0x14, 0x15, 0x40, 0x51, 0x74
MSCNT, CHOPCONF, DRV_STATUS = 0x6A, 0x6C, 0x6F
_WRITE = 0x80
_GSTAT_RESET, _GSTAT_ERROR = 1, 2
_TMC2240_GSTAT_AT_POWER_UP = 0b11101
_TMC2240_FULL_SCALE_A_OHM = (11_750, 24_000, 36_000, 36_000)
_MSTEP_REG_SELECT = 1 << 7
_STRAPPED_MICROSTEPS = 8  # MS1 and MS2 low
_UART_BAUDS = (9000 * 0.98, 500_000)


class _Model(NamedTuple):
    readable: dict[int, int]  # with their values at power-up
    writable: frozenset[int]
    shaft_bit: int
    fault_bits: dict[str, int]


_TMC2208 = _Model(
    {GCONF: 0x101, 0x06: 0x20 << 24, 0x07: 0, 0x12: 0xFFFFF, CHOPCONF: 0x10000053, 0x70: 0xC10D0024},
    frozenset({GCONF, GSTAT, 0x03, 0x07, IHOLD_IRUN, 0x11, 0x13, 0x22, CHOPCONF, 0x70}),
    3,
    {"overtemperature_warning": 0, "overtemperature": 1, "short_to_ground": 2},
)
_SPI_FAULT_BITS = {"overtemperature_warning": 26, "overtemperature": 25, "short_to_ground": 27}
_MODELS = {
    "tmc2208": _TMC2208,
    "tmc2209": _TMC2208._replace(
        readable=_TMC2208.readable | {0x06: 0x21 << 24}, writable=_TMC2208.writable | {0x14, 0x40, 0x42}
    ),
    "tmc5160": _Model(
        {GCONF: 0x8, 0x04: 0x30 << 24 | 0x40, 0x08: 0, 0x12: 0xFFFFF, CHOPCONF: 0x10410150},
        frozenset(
            {GCONF, GSTAT, 0x03, 0x05, 0x08, 0x09, 0x0A, GLOBAL_SCALER, IHOLD_IRUN, 0x11, 0x13, 0x14, 0x15}
            | {*range(0x60, 0x6A), CHOPCONF, 0x6D, 0x6E, 0x70}
        ),
        4,
        _SPI_FAULT_BITS,
    ),
    "tmc2130": _Model(
        {GCONF: 0, 0x04: 0x11 << 24 | 0x40, 0x12: 0xFFFFF, CHOPCONF: 0},
        frozenset(
            {GCONF, IHOLD_IRUN, 0x11, 0x13, 0x14, 0x15, *range(0x60, 0x6A), CHOPCONF, 0x6D, 0x6E, 0x70}
        ),
        4,
        _SPI_FAULT_BITS,
    ),
    "tmc2240": _Model(
        {GCONF: 0x8, 0x04: 0x40 << 24, DRV_CONF: 0, 0x12: 0xFFFFF, ADC_TEMP: 2346, CHOPCONF: 0x10410150}
        | {
            GLOBAL_SCALER: 0,
            IHOLD_IRUN: 0,
            0x11: 10,
            0x13: 0,
            0x14: 0,
            0x15: 0,
            0x6D: 0,
            0x70: 0,
            SG4_THRS: 0,
        },
        frozenset(
            {GCONF, GSTAT, 0x03, DRV_CONF, GLOBAL_SCALER, IHOLD_IRUN, 0x11, 0x13, 0x14, 0x15, 0x52}
            | {*range(0x60, 0x6A), CHOPCONF, 0x6D, 0x70, SG4_THRS}
        ),
        4,
        _SPI_FAULT_BITS,
    ),
}


class DriverChip:
    """`registers` holds what was written. `bad_writes` lists addresses that the chip has no use for."""

    def __init__(self, stepper: Stepper, driver: Driver, motor: Motor, switch_phase: int) -> None:
        self._stepper = stepper
        self._driver = driver
        self._motor = motor
        self._switch_phase = switch_phase
        self._model = _MODELS[driver.chip]
        self._has_straps = driver.chip in ("tmc2208", "tmc2209")
        self.bad_writes: list[int] = []
        self.is_connected = True
        self.lose_power()

    def lose_power(self) -> None:
        self.registers = self._model.readable | {GSTAT: _GSTAT_RESET, IFCNT: 0, GLOBAL_SCALER: 0}
        self.registers[IHOLD_IRUN] = 0x11F10 if self._has_straps else 0
        if self._driver.chip == "tmc2240":
            self.registers[GSTAT] = _TMC2240_GSTAT_AT_POWER_UP
        self._fault: DriverFault | None = None
        self._has_shorted = False
        self._act()

    def set_fault(self, fault: DriverFault | None) -> None:
        self._fault = fault
        self._act()

    def disable(self) -> None:
        """Its enable pin has gone inactive."""
        self._has_shorted = False
        self._act()

    @property
    def run_current_a(self) -> float:
        """Root mean square, by the data sheets' formulas."""
        share = ((self.registers[IHOLD_IRUN] >> 8 & 31) + 1) / 32 / math.sqrt(2)
        if self._driver.chip == "tmc2240":
            full_scale_a = (
                _TMC2240_FULL_SCALE_A_OHM[self.registers[DRV_CONF] & 3] / self._driver.reference_ohm
            )
            return share * (self.registers[GLOBAL_SCALER] or 256) / 256 * full_scale_a
        if self._driver.chip == "tmc5160":
            return (
                share * (self.registers[GLOBAL_SCALER] or 256) / 256 * 0.325 / self._driver.sense_resistor_ohm
            )
        full_scale_v = 0.18 if self.registers[CHOPCONF] >> 17 & 1 else 0.325
        return share * full_scale_v / (self._driver.sense_resistor_ohm + 0.02)

    @property
    def microsteps(self) -> int:
        if self._has_straps and not self.registers[GCONF] & _MSTEP_REG_SELECT:
            return _STRAPPED_MICROSTEPS
        return 256 >> min(8, self.registers[CHOPCONF] >> 24 & 15)

    @property
    def reports_stalls(self) -> bool:
        """StallGuard2 needs SpreadCycle, StallGuard4 needs StealthChop, and both need TCOOLTHRS."""
        registers, gconf = self.registers, self.registers[GCONF]
        if not registers.get(TCOOLTHRS) or registers.get(THIGH):
            return False
        mode_bit = bool(gconf >> 2 & 1)
        is_stealthy = mode_bit != self._has_straps and not registers.get(TPWMTHRS)
        if self._has_straps:
            return is_stealthy and bool(registers.get(SGTHRS))
        is_routed = gconf >> (7 if self._driver.stall_output == "diag0" else 8) & 1
        return bool(is_routed) and (is_stealthy if registers.get(SG4_THRS, 0) & 0xFF else not mode_bit)

    def read(self, address: int) -> int:
        if address == GSTAT and self._driver.chip == "tmc2130":  # Reading it clears it.
            flags, self.registers[GSTAT] = self.registers[GSTAT], 0
            self._act()
            return flags
        if address == MSCNT:  # counts up while DIR is low
            count = round((self._motor.driven_steps + self._switch_phase) * 256 / self._stepper.microsteps)
            return (count if self._stepper.dir_pin.inverted else 1023 - count) % 1024
        if address == DRV_STATUS:
            fault = 1 << self._model.fault_bits[self._fault] if self._fault else 0
            fault |= self._has_shorted << self._model.fault_bits["short_to_ground"]
            return fault | (self.registers[IHOLD_IRUN] >> 8 & 31) << 16
        return self.registers[address] if address in self._model.readable or address in (GSTAT, IFCNT) else 0

    def write(self, address: int, value: int) -> None:
        self.registers[IFCNT] = (self.registers[IFCNT] + 1) & 0xFF
        if address not in self._model.writable:
            self.bad_writes.append(address)
            return
        self.registers[address] = self.registers[GSTAT] & ~value if address == GSTAT else value
        self._act()

    def _act(self) -> None:
        chopper = self.registers[CHOPCONF]
        # A short stays flagged until the driver is switched off.
        self._has_shorted = self._fault == "short_to_ground" or (self._has_shorted and bool(chopper & 15))
        has_tripped = self._has_shorted or self._fault == "overtemperature"
        if has_tripped:
            self.registers[GSTAT] |= _GSTAT_ERROR
        sign = -1 if self.registers[GCONF] >> self._model.shaft_bit & 1 else 1
        self._motor.set_driver_mode(
            sign * self._stepper.microsteps / self.microsteps, bool(chopper >> 29 & 1)
        )
        self._motor.switch("driver", bool(chopper & 15) and not has_tripped)


def _crc8(data: bytes) -> int:
    crc = 0
    for byte in data:
        for bit in range(8):
            crc = (crc << 1 ^ (7 if crc >> 7 != byte >> bit & 1 else 0)) & 0xFF
    return crc


class UartInterface:
    """A TMC220x's UART, behind a multiplexer if it has select pins."""

    def __init__(self, chip: DriverChip, uart: Uart, select_pins: list[Pin]) -> None:
        self._chip = chip
        self._address = uart.address
        self._selection = [
            (pin, not wire.inverted) for pin, wire in zip(select_pins, uart.select_pins, strict=True)
        ]
        self.tx_pin = uart.tx_pin.name

    def answer(self, datagram: bytes, baud: float) -> bytes:
        is_heard = self._chip.is_connected and all(pin.duty == level for pin, level in self._selection)
        if not is_heard or len(datagram) < 4 or not _UART_BAUDS[0] <= baud <= _UART_BAUDS[1]:
            return b""
        sync, address, register = datagram[:3]
        is_whole = len(datagram) == (8 if register & _WRITE else 4) and _crc8(datagram[:-1]) == datagram[-1]
        if not is_whole or sync & 15 != 5 or address != self._address:
            return b""
        if register & _WRITE:
            self._chip.write(register - _WRITE, int.from_bytes(datagram[3:7]))
            return b""
        reply = bytes([0x05, 0xFF, register]) + self._chip.read(register).to_bytes(4)
        return reply + bytes([_crc8(reply)])


class SpiChain:
    """Drivers on one select pin: a 40-bit shift register each, which answers one transfer late."""

    def __init__(self, bus_pins: tuple[str, ...], length: int) -> None:
        self.bus_pins = bus_pins
        self.chips: list[DriverChip | None] = [None] * length  # the one nearest the board's output first
        self._latched = [0] * length

    def exchange(self, data: bytes, mode: int) -> bytes:
        if mode != 3 or not all(chip.is_connected for chip in self.chips if chip):
            return b"\xff" * len(data)
        waiting = [
            bytes([chip.registers[GSTAT] & 3 if chip else 0]) + value.to_bytes(4)
            for chip, value in zip(self.chips, self._latched, strict=True)
        ]
        stream = b"".join(reversed(waiting)) + data
        for place, chip in enumerate(self.chips):
            end = len(stream) - 5 * place
            register, value = stream[end - 5], int.from_bytes(stream[end - 4 : end])
            if chip and register & _WRITE:
                chip.write(register - _WRITE, value)
            self._latched[place] = chip.read(register) if chip and not register & _WRITE else value
        return stream[: len(data)]
