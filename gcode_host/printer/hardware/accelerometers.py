"""Reads accelerometers. No print needs one, so whatever is wrong with it fails only a measurement."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from gcode_host.link.board import Board
from gcode_host.link.faults import HardwareFault
from gcode_host.link.loop import Loop, Timer
from gcode_host.printer.hardware.accelerometer_chips import chip_of
from gcode_host.printer.hardware.accelerometer_wiring import Oids, SensorError, wire_accelerometer
from gcode_host.printer.hardware.boards import Boards
from gcode_host.printer.hardware.hardware import Hardware
from gcode_host.printer.hardware.wiring import Wiring
from gcode_host.protocol.dictionary import Fields
from gcode_host.protocol.port import PortError
from gcode_host.tuning.sampling import Tally, timed
from gcode_host.tuning.shaking import LONGEST_S
from gcode_host.tuning.spectra import Recording
from machines.pins import SpiBus
from machines.sections.accelerometer import Accelerometer

_SPI_READ = 0x80
_BLOCK_BYTES = 51
_REST_SAMPLES = 4
_WAKE_S = 0.03
_START_LEAD_S = 0.2
_TALLY_S = 0.1
_SLOWEST_TALLY_S = 0.002  # A board that took longer to ask the chip was interrupted.
_LONGEST_SILENCE_S = 1.0
_SEQUENCES = 1 << 16


class Sensor:
    """An accelerometer on a board that is configured for it."""

    def __init__(self, config: Accelerometer, board: Board, oids: Oids, boards: Boards) -> None:
        self.config = config
        self._board = board
        self._oids = oids
        self._boards = boards
        self._chip = chip_of(config)
        self._block_samples = _BLOCK_BYTES // self._chip.sample_bytes
        self._query = board.dictionary.command(f"query_{config.chip}")
        self._timer: Timer | None = None
        self._forget()
        prefix = "sensor_bulk" if "sensor_bulk_data" in board.dictionary.responses else config.chip
        board.link.listen(f"{prefix}_data", oids.sensor, self._on_block)
        board.link.listen(f"{prefix}_status", oids.sensor, self._on_status)

    @property
    def is_measuring(self) -> bool:
        return self._timer is not None

    @property
    def is_silent(self) -> bool:
        return self._boards.now_print_s() - self._heard_print_s > _LONGEST_SILENCE_S

    def start(self) -> None:
        chip = self._chip
        board = self._board
        loop = self._boards.loop
        if (identity := self.read(chip.identity_register)) not in chip.identities:
            raise self._error(f"it gives its identity as {identity:#04x}, which is no {self.config.chip}'s")
        for register, value in chip.setup:
            self.write(register, value)
            loop.sleep(_WAKE_S if (register, value) == chip.setup[0] else 0.0)
        if chip.overflow_register:
            self.read(chip.overflow_register)
        rest_ticks = board.ticks(_REST_SAMPLES / self.config.rate_hz)
        if "clock" in self._query.parameters:  # Firmware up to 0.12 starts the chip itself.
            self._send_query(rest_ticks, board.now_ticks() + board.ticks(_START_LEAD_S))
        else:
            self._send_query(rest_ticks)
            self._send_write(*chip.start)
        self._forget()
        self._timer = loop.call_every(_TALLY_S, self._ask_status)
        self._boards.on_fault.append(self._break_off)
        if not self._boards.wait_until(lambda: self._tallies, 2 * _LONGEST_SILENCE_S):
            raise self._error("it sends no samples")

    def stop(self) -> None:
        """Safe to call at any time. It does not wait."""
        if self._timer is None:
            return
        self._timer.cancel()
        self._timer = None
        # A new list, since a fault may be walking the old one.
        self._boards.on_fault = [each for each in self._boards.on_fault if each != self._break_off]
        if self._board.is_running:
            self._send_query(0)
            for register, value in self._chip.stop:
                self._send_write(register, value)

    def finish(self, from_print_s: float) -> Recording:
        """Stop, and give the samples from a time until now."""
        if not self.is_measuring:
            raise self._error("the printer had a fault during the measurement", "Measure again.")
        until_print_s = self._boards.now_print_s()
        self._boards.wait_until(
            lambda: self._tallies[-1].print_s > until_print_s + _TALLY_S, _LONGEST_SILENCE_S
        )
        self.stop()
        if self._tallies[-1].print_s < min(until_print_s, self._started_print_s + LONGEST_S):
            raise self._error("it fell silent during the measurement")
        if self._chip.overflow_register and self._overflows:
            raise self._error("its FIFO overflowed, which garbles it", "Use a faster board or I2C bus.")
        recording = self._recording(from_print_s, until_print_s)
        self._forget()
        if not len(recording.times_s):
            raise self._error("it gave no sample that could be read")
        return recording

    def read(self, register: int) -> int:
        if isinstance(self.config.bus, SpiBus):
            return self._ask("spi_transfer", "spi_transfer_response", data=bytes((register | _SPI_READ, 0)))[
                1
            ]
        if "i2c_read" in self._board.dictionary.commands:
            return self._ask("i2c_read", "i2c_read_response", reg=bytes((register,)), read_len=1)[0]
        return self._ask("i2c_transfer", "i2c_response", write=bytes((register,)), read_len=1)[0]

    def write(self, register: int, value: int) -> None:
        if isinstance(self.config.bus, SpiBus) or "i2c_write" in self._board.dictionary.commands:
            self._send_write(register, value)
        else:
            self._ask("i2c_transfer", "i2c_response", write=bytes((register, value)), read_len=0)
        if (register, value) != self._chip.self_clearing and (held := self.read(register)) != value:
            raise self._error(f"its register {register:#04x} holds {held:#04x}, not the {value:#04x} written")

    def _send_write(self, register: int, value: int) -> None:
        board = self._board
        oid = self._oids.bus
        data = bytes((register, value))
        if isinstance(self.config.bus, SpiBus):
            board.send("spi_send", oid=oid, data=data)
        elif "i2c_write" in board.dictionary.commands:
            board.send("i2c_write", oid=oid, data=data)
        else:
            board.send("i2c_transfer", oid=oid, write=data, read_len=0)

    def _ask(self, command: str, response: str, **values: Any) -> bytes:
        try:
            reply = self._board.query(command, response, oid=self._oids.bus, **values)
        except HardwareFault as fault:
            if self.config.own_board is None:
                raise
            raise self._error(str(fault).rstrip(".")) from fault
        if reply.get("i2c_bus_status"):
            raise self._error("nothing answers at its I2C address")
        return reply["response"]

    def _send_query(self, rest_ticks: int, start_ticks: int = 0) -> None:
        values = {"oid": self._oids.sensor, "rest_ticks": rest_ticks, "clock": start_ticks % (1 << 32)}
        self._board.link.send(self._query.encode(**{name: values[name] for name in self._query.parameters}))

    def _error(self, problem: str, advice: str = "Check its cable and its pins.") -> SensorError:
        return SensorError(f"[{self.config.section}] cannot be read: {problem}. {advice}")

    def _break_off(self, fault: HardwareFault) -> None:
        """A shutdown ends the stream, and the count of samples would then mislead."""
        self.stop()

    def _forget(self) -> None:
        self._data = bytearray()
        self._sequences: list[int] = []
        self._tallies: list[Tally] = []
        self._overflows = 0
        self._started_print_s = self._heard_print_s = self._boards.now_print_s()

    def _ask_status(self) -> None:
        if self._sequences and self._board.is_running:
            self._board.send(f"query_{self.config.chip}_status", oid=self._oids.sensor)

    def _widened(self, sequence: int) -> int:
        last = self._sequences[-1] if self._sequences else 0
        return last + (sequence - last + _SEQUENCES // 2) % _SEQUENCES - _SEQUENCES // 2

    def _is_kept(self) -> bool:
        """A measurement that nobody ends must not fill the memory."""
        return (
            self.is_measuring and self._heard_print_s < self._started_print_s + LONGEST_S + _LONGEST_SILENCE_S
        )

    def _on_block(self, fields: Fields) -> None:
        if self._is_kept() and len(fields["data"]) == self._block_samples * self._chip.sample_bytes:
            self._sequences.append(self._widened(fields["sequence"]))
            self._data += fields["data"]

    def _on_status(self, fields: Fields) -> None:
        board = self._board
        if not (self._is_kept() and self._sequences):
            return
        self._heard_print_s = self._boards.now_print_s()
        if fields["query_ticks"] > board.ticks(_SLOWEST_TALLY_S):
            return
        host_s = board.fit.host_s_at(board.widen(fields["clock"]) + fields["query_ticks"] / 2)
        main_fit = self._boards.main.fit
        sent = self._widened(fields["next_sequence"]) * self._block_samples
        waiting = fields["buffered"] // self._chip.sample_bytes + fields.get("fifo", 0)
        overflows = fields["limit_count" if "limit_count" in fields else "possible_overflows"]
        self._tallies.append(
            Tally(main_fit.ticks_at(host_s) / main_fit.clock_hz, sent + waiting, overflows != self._overflows)
        )
        self._overflows = overflows

    def _recording(self, from_print_s: float, until_print_s: float) -> Recording:
        rows = np.frombuffer(self._data, np.uint8).reshape(-1, self._chip.sample_bytes)
        chip_axes, signs = zip(*self.config.axes, strict=True)
        accel_mm_s2 = self._chip.unpack(rows)[:, chip_axes] * signs
        firsts = np.array(self._sequences) * self._block_samples
        numbers = (firsts[:, None] + np.arange(self._block_samples)).ravel()
        times_s, true_numbers = timed(numbers, self._tallies, self.config.rate_hz)
        kept = (from_print_s <= times_s) & (times_s <= until_print_s) & ~np.isnan(accel_mm_s2[:, 0])
        taken = int(np.ptp(true_numbers[kept])) + 1 if kept.any() else 0
        return Recording(times_s[kept], accel_mm_s2[kept], taken - int(kept.sum()))


class Accelerometers:
    """A board that carries only accelerometers is open only while one of them is in use."""

    def __init__(self, hardware: Hardware) -> None:
        self._machine = hardware.machine
        self._boards = hardware.boards
        self._connectors = hardware.connectors
        self._sensors: dict[str, Sensor | SensorError] = {}
        self._own_boards: dict[str, Board] = {}
        self._users: list[str] = []
        self._add(hardware.boards.by_name, hardware.setup.accelerometers)

    @contextmanager
    def opened(self, section: str) -> Iterator[Sensor]:
        config = self._machine.accelerometers[section]
        self._users.append(config.board_name)
        try:
            if config.own_board and config.board_name not in self._own_boards:
                self._open(config)
            if isinstance(sensor := self._sensors[section], SensorError):
                raise sensor
            yield sensor
        finally:
            self._users.remove(config.board_name)
            if config.board_name in self._own_boards and config.board_name not in self._users:
                _close(self._own_boards.pop(config.board_name), self._boards.loop)

    @contextmanager
    def measuring(self, sections: Sequence[str]) -> Iterator[list[Sensor]]:
        with ExitStack() as stack:
            sensors = [stack.enter_context(self.opened(section)) for section in sections]
            for sensor in sensors:
                if sensor.is_measuring:
                    raise SensorError(f"[{sensor.config.section}] is busy: end ACCELEROMETER_MEASURE first.")
                stack.callback(sensor.stop)
                sensor.start()
            yield sensors

    def _add(self, boards: dict[str, Board], wired: dict[str, Oids | SensorError]) -> None:
        for section, oids in wired.items():
            config = self._machine.accelerometers[section]
            board = boards[config.board_name]
            self._sensors[section] = (
                Sensor(config, board, oids, self._boards) if isinstance(oids, Oids) else oids
            )

    def _open(self, config: Accelerometer) -> None:
        assert config.own_board is not None
        name = config.board_name
        machine = self._machine
        board = self._own_boards[name] = Board(
            name, self._connectors[name], self._boards.loop, lambda fault: None
        )
        try:
            board.open()
            wiring = Wiring(name, board.dictionary, machine.path)
            carried = [each for each in machine.accelerometers.values() if each.board_name == name]
            wired = {each.section: wire_accelerometer(wiring, each) for each in carried}
            setup = wiring.finish()
            board.configure(setup.commands, setup.crc, config.own_board.restart_method, reset=False)
        except (PortError, HardwareFault) as error:
            raise SensorError(
                f"[{config.section}] is on board '{name}', which must be plugged in: {error}"
            ) from None
        self._add({name: board}, wired)


def _close(board: Board, loop: Loop) -> None:
    """Once it has heard that the chip is to stop."""
    loop.run_until(lambda: not board.is_running or board.link.is_settled, _LONGEST_SILENCE_S)
    board.close()
