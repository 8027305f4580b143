"""A Trinamic driver: set up and read back before its motor is switched on, and watched while it is."""

import logging
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from gcode_host.errors import HostError
from gcode_host.link.board import Board
from gcode_host.link.faults import FaultKind, HardwareFault
from gcode_host.link.loop import Loop
from gcode_host.printer.hardware import tmc_registers as tmc
from gcode_host.printer.hardware.sensors import OnFault
from gcode_host.printer.hardware.setup import DriverSetup, StepperSetup
from gcode_host.printer.hardware.tmc_buses import Bus, Exchange, Exchanges, NoAnswer, Result, SpiBus, UartBus
from machines.sections.stepper import Stepper
from machines.sections.tmc import Uart

_log = logging.getLogger(__name__)

_READABLE = (tmc.GCONF, tmc.CHOPCONF)
_GSTAT_FLAGS = 0b111
_GSTAT_RESET = 0b001
_CONFIRMATIONS = 3
_MICROSTEP_COUNTS = 1024
_TMC2240_COUNT_AT_0_C = 2038
_TMC2240_COUNTS_PER_K = 7.7


class Driver:
    def __init__(
        self,
        stepper: Stepper,
        stepper_setup: StepperSetup,
        setup: DriverSetup,
        board: Board,
        exchanges: Exchanges,
        loop: Loop,
        on_fault: OnFault,
    ) -> None:
        assert stepper.driver is not None
        config = self.config = stepper.driver
        self.section = f"{config.chip} {stepper.name}"
        self._new_registers = partial(tmc.Registers, stepper, config, stepper_setup.both_edges)
        self.registers = self._new_registers()
        self._homing_registers: tmc.Registers | None = None
        self._temperature_c: float | None = None
        self._stepper = stepper
        self._board = board
        self._exchanges = exchanges
        self._loop = loop
        self._on_fault = on_fault
        self._bus: Bus = (
            UartBus(board, setup, config.bus.address)
            if isinstance(config.bus, Uart)
            else SpiBus(board, setup, config.chain_position or 1, config.chain_length or 1)
        )
        self._run_a = config.run_current_a
        self._hold_a = config.hold_current_a
        self._written: dict[int, int] = {}
        self._is_chopping = False
        self._is_polling = False
        self._drv_status: dict[str, int] | None = None

    @property
    def is_verified(self) -> bool:
        """Whether it has confirmed its settings."""
        return tmc.CHOPCONF in self._written

    def prepare(self, is_chopping: bool) -> None:
        """Bring the driver to the wanted settings, whatever has happened to it, and check it. This waits."""
        self._is_chopping = is_chopping
        self._wait_for(self._prepare())

    def set_chopping(self, is_chopping: bool) -> None:
        """Switch a motor that has no enable pin of its own."""
        self._is_chopping = is_chopping
        self._update()

    def set_current(self, run_a: float | None = None, hold_a: float | None = None) -> None:
        most_a = self.config.most_current_a
        if not all(0 <= current_a <= most_a for current_a in (run_a, hold_a) if current_a is not None):
            raise HostError(f"[{self.section}] takes currents from 0 to {most_a:g} A.")
        self._run_a = self._run_a if run_a is None else run_a
        self._hold_a = self._hold_a if hold_a is None else hold_a
        self.registers.set_current(self._run_a, self._hold_a)
        self._update()

    def set_field(self, name: str, value: int) -> None:
        self.registers.set_field(name.lower(), value)
        self._update()

    def plan_homing(self, run_a: float, hold_a: float | None, fields: dict[str, int]) -> None:
        registers = self._homing_registers = self._new_registers()
        registers.set_current(run_a, hold_a)
        for name, value in fields.items():
            registers.set_field(name, value)

    @contextmanager
    def set_for_homing(self, reports_stalls: bool) -> Iterator[None]:
        """This waits."""
        if self._homing_registers is None:
            raise HostError(f"The current that [{self.section}] homes with is not known. Send G28 first.")
        if reports_stalls:
            self._homing_registers.report_stalls()
        usual = self.registers
        self.registers = self._homing_registers
        try:
            self._wait_for(self._write_changes())
            yield
        finally:
            self.registers = usual
            self._update()
        self._wait_for(self._write_changes())

    def dump(self, names: Iterable[str]) -> Iterator[str]:
        """A line for each register: read from the chip if it can be, or else as last written."""
        model = self.registers.model
        for name in names:
            address = model.registers[name].address
            is_read = name in model.readable
            value = self.read_register(address) if is_read else self.registers.values()[address]
            fields = [f"{field}={found}" for field, found in self.registers.decode(name, value).items()]
            yield " ".join([f"{name + ':':<12}{value:08x}", *fields, *([] if is_read else ["(as written)"])])

    def rewrite(self) -> None:
        """Send every register again, as INIT_TMC asks."""
        self._written.clear()
        self._update()

    def read_register(self, address: int) -> int:
        return self._wait_for(self._bus.read(address))

    def read_phase(self) -> int:
        """Where the motor is within four full steps, in microsteps that count up as it moves forward."""
        count = self.read_register(tmc.MSCNT) % _MICROSTEP_COUNTS
        if not self._stepper.dir_pin.inverted:
            count = _MICROSTEP_COUNTS - 1 - count
        phases = 4 * self._stepper.microsteps
        return math.floor(count * phases / _MICROSTEP_COUNTS + 0.5) % phases

    def check(self, may_have_reset: bool = False) -> None:
        """Raise the driver's fault, if it has one. This waits."""
        if not (may_have_reset and self._wait_for(self._read_flags()) & _GSTAT_RESET):
            self._wait_for(self._check())

    def answers(self) -> bool:
        """This waits."""
        try:
            self.read_register(tmc.GSTAT)
        except HardwareFault as fault:
            if fault.kind is not FaultKind.DRIVER:
                raise
            return False
        return True

    def poll(self) -> None:
        if self._board.is_running and not self._is_polling:
            self._is_polling = True
            self._exchanges.submit(self._explained(self._check()), self._polled)

    def status(self) -> dict[str, Any]:
        run_a, hold_a = self.registers.currents_a()
        return {
            "run_current": run_a,
            "hold_current": hold_a,
            "drv_status": self._drv_status,
            "temperature": self._temperature_c,
            "mcu_phase_offset": None,
            "phase_offset_position": None,
        }

    def _polled(self, outcome: object) -> None:
        self._is_polling = False
        self._report(outcome)

    def _report(self, outcome: object) -> None:
        # The board reports its own faults.
        if isinstance(outcome, HardwareFault) and outcome.kind is FaultKind.DRIVER:
            self._on_fault(outcome)

    def _update(self) -> None:
        """A driver that has not been reached yet gets its settings when it is."""
        if self._board.is_running and self._drv_status is not None:
            self._exchanges.submit(self._explained(self._write_changes()), self._report)

    def _wait_for(self, exchange: Exchange[Result]) -> Result:
        outcomes: list[Result | HardwareFault] = []
        self._exchanges.submit(self._explained(exchange), outcomes.append)
        self._loop.run_until(lambda: outcomes)
        if isinstance(outcomes[0], HardwareFault):
            raise outcomes[0]
        return outcomes[0]

    def _explained(self, exchange: Exchange[Result]) -> Exchange[Result]:
        try:
            return (yield from exchange)
        except NoAnswer:
            raise self._fault(
                "it does not answer. Check its motor supply, its jumpers and its pins"
            ) from None

    def _prepare(self) -> Exchange[None]:
        if not self._written or (yield from self._read_flags()) & _GSTAT_FLAGS:
            self._written.clear()
            yield from self._clear_shorts()
            yield from self._clear_flags()
        yield from self._write_changes()
        yield from self._check()

    def _clear_shorts(self) -> Exchange[None]:
        """The flag outlasts the short until the driver is switched off. A lasting one trips again."""
        if (
            tmc.SHORTS
            & self.registers.decode("DRV_STATUS", (yield from self._bus.read(tmc.DRV_STATUS))).keys()
        ):
            yield from self._bus.write(tmc.CHOPCONF, self.registers.values(is_chopping=False)[tmc.CHOPCONF])

    def _clear_flags(self) -> Exchange[None]:
        if self.config.chip == "tmc2130":
            yield from self._bus.read(tmc.GSTAT)
        else:
            flags = self.registers.model.registers["GSTAT"].fields.values()
            yield from self._bus.write(tmc.GSTAT, sum(flag.placed(1) for flag in flags))

    def _read_flags(self) -> Exchange[int]:
        """Reading clears a TMC2130's, so its reset could not be confirmed. The settings that it lost tell."""
        flags = yield from self._bus.read(tmc.GSTAT)
        if self.config.chip == "tmc2130" and tmc.CHOPCONF in self._written:
            flags |= (yield from self._bus.read(tmc.CHOPCONF)) != self._written[tmc.CHOPCONF]
        return flags

    def _write_changes(self) -> Exchange[None]:
        for address, value in self._in_safe_order(self.registers.values(self._is_chopping)):
            if self._written.get(address) == value:
                continue
            self._written.pop(address, None)
            yield from self._bus.write(address, value)
            if address in _READABLE and (found := (yield from self._bus.read(address))) != value:
                raise self._fault(f"register {address:#04x} reads back as {found:#010x}, not {value:#010x}")
            self._written[address] = value

    def _in_safe_order(self, values: dict[int, int]) -> list[tuple[int, int]]:
        """Going to the sensitive range, do so before the scale goes up, or the current would jump."""
        is_lowering = tmc.CHOPCONF in self._written and self.registers.fields.get("vsense")
        return sorted(values.items(), key=lambda item: not (is_lowering and item[0] == tmc.CHOPCONF))

    def _check(self) -> Exchange[None]:
        if "ADC_TEMP" in self.registers.model.readable:
            count = yield from self._bus.read(tmc.ADC_TEMP)
            self._temperature_c = round((count - _TMC2240_COUNT_AT_0_C) / _TMC2240_COUNTS_PER_K, 2)
        for _ in range(_CONFIRMATIONS):
            status = self.registers.decode("DRV_STATUS", (yield from self._bus.read(tmc.DRV_STATUS)))
            flags = yield from self._read_flags()
            if "otpw" in status and "otpw" not in (self._drv_status or {}):
                _log.warning("[%s] is getting too hot. Lower run_current or cool it better.", self.section)
            self._drv_status = status
            problems = [text for name, text in tmc.STATUS_PROBLEMS.items() if name in status]
            problems = problems or [text for bit, text in enumerate(tmc.GSTAT_PROBLEMS) if flags >> bit & 1]
            if not problems:
                return
        raise self._fault(", and ".join(problems))

    def _fault(self, problem: str) -> HardwareFault:
        return HardwareFault(FaultKind.DRIVER, f"The stepper driver [{self.section}] has failed: {problem}.")
