"""One board's pins and object ids, handed out as its configuration is written."""

import zlib
from collections.abc import Container
from typing import Any, NamedTuple

from gcode_host.protocol.dictionary import Dictionary, MessageFormat
from machines.errors import ConfigError
from machines.pins import Pin, SpiBus, each_pin
from machines.sections.accelerometer import I2cBus

UPDATES_QUEUED_PER_OUTPUT = 2
_MOST_OBJECTS = 255
_LONGEST_TIMER_TICKS = (1 << 31) - 1


class BoardSetup(NamedTuple):
    commands: list[bytes]
    """From allocate_oids to finalize_config."""
    crc: int
    output_slots: int
    """The move queue slots that steps must leave to outputs."""


class OutputSetup(NamedTuple):
    """A pin with a value from 0 to 1, where 1 is active whichever level that is."""

    board: str
    oid: int
    inverted: bool
    full_scale: int
    start_value: float
    shutdown_value: float
    queue_command: MessageFormat
    others: tuple["OutputSetup", ...] = ()  # of a [multi_pin]

    @property
    def pins(self) -> tuple["OutputSetup", ...]:
        return self, *self.others

    def level(self, value: float) -> int:
        return round((1 - value if self.inverted else value) * self.full_scale)

    def encode(self, board_ticks: int, value: float) -> bytes:
        """The command that gives the pin this value at that time."""
        level = {self.queue_command.parameters[-1]: self.level(value)}
        return self.queue_command.encode(oid=self.oid, clock=board_ticks, **level)


class Wiring:
    """`use` names the section and option that a pin comes from, for errors."""

    def __init__(
        self,
        name: str,
        dictionary: Dictionary,
        machine_file: str,
        duplicate_pins: Container[tuple[str, str]] = (),
    ) -> None:
        self.name = name
        self.dictionary = dictionary
        self._machine_file = machine_file
        self._duplicate_pins = duplicate_pins
        self._commands: list[bytes] = []
        self._oids = 0
        self._output_slots = 0
        self._users: dict[int, tuple[str, str | None]] = {}
        self._reserved = dictionary.reserved_pins()
        self._high_if_unused: list[str] = []

    def error(self, use: str, problem: str) -> ConfigError:
        return ConfigError(f"{self._machine_file}: {use}: {problem}")

    def ticks(self, duration_s: float) -> int:
        return round(duration_s * self.dictionary.clock_hz)

    def add(self, command: str, /, **values: int | str | bytes) -> None:
        self._commands.append(self.dictionary.encode(command, **values))

    def add_object(self, command: str, /, **values: int | str | bytes) -> int:
        if self._oids == _MOST_OBJECTS:
            raise self.error(f"board '{self.name}'", f"it can hold at most {_MOST_OBJECTS} devices.")
        self.add(command, oid=self._oids, **values)
        self._oids += 1
        return self._oids - 1

    def claim(self, pin: Pin, use: str, shared_as: str | None = None) -> int:
        """The firmware's number for a pin, which only uses with the same `shared_as` may have in common."""
        pins = self.dictionary.enumerations.get("pin", {})
        if not pin.name:
            raise self.error(use, "no pin is given.")
        if pin.board != self.name:
            raise self.error(use, f"{pin} must be on board '{self.name}', like the device's other pins.")
        if pin.name not in pins:
            raise self.error(
                use,
                f"board '{self.name}' ({self.dictionary.chip}) has no pin {pin.name}. "
                "Check the name, letter case included, and that this is the right board.",
            )
        if pin.name in self._reserved:
            raise self.error(use, f"the firmware keeps {pin} for {self._reserved[pin.name]}.")
        user = self._users.get(pins[pin.name])
        is_shared = user is not None and shared_as is not None and shared_as == user[1]
        if user and not is_shared and (pin.board, pin.name) not in self._duplicate_pins:
            raise self.error(use, f"{pin} is already used by {user[0]}.")
        self._users.setdefault(pins[pin.name], (use, shared_as))
        return pins[pin.name]

    def output(self, pin: Pin, use: str, **options: Any) -> OutputSetup:
        """The options are those of `_output`."""
        first, *others = (self._output(each, use, **options) for each in each_pin(pin))
        return first._replace(others=tuple(others))

    def _output(
        self,
        pin: Pin,
        use: str,
        *,
        start_value: float = 0.0,
        shutdown_value: float = 0.0,
        cycle_s: float | None = None,
        hardware_pwm: bool = False,
        max_duration_s: float = 0.0,
    ) -> OutputSetup:
        """A switched pin, or with a cycle time a pulsed one."""
        cycle_ticks = self.ticks(cycle_s) if cycle_s else 1
        if not 0 < cycle_ticks <= _LONGEST_TIMER_TICKS:
            raise self.error(use, f"this board cannot time a cycle of {cycle_s} s.")
        if not hardware_pwm and shutdown_value not in (0, 1):
            raise self.error(
                use, "without hardware_pwm, the value at a shutdown must be fully off or fully on."
            )
        full_scale = int(self.dictionary.constant("PWM_MAX")) if hardware_pwm else cycle_ticks
        queue_command = self.dictionary.command("queue_pwm_out" if hardware_pwm else "queue_digital_out")
        setup = OutputSetup(
            self.name, self._oids, pin.inverted, full_scale, start_value, shutdown_value, queue_command
        )
        common = {
            "pin": self.claim(pin, use),
            "max_duration": min(self.ticks(max_duration_s), _LONGEST_TIMER_TICKS),
        }
        if hardware_pwm:
            levels = {"value": setup.level(start_value), "default_value": setup.level(shutdown_value)}
            self.add_object("config_pwm_out", cycle_ticks=cycle_ticks, **levels, **common)
        else:
            levels = {
                "value": int((start_value >= 1) != pin.inverted),
                "default_value": int((shutdown_value >= 1) != pin.inverted),
            }
            self.add_object("config_digital_out", **levels, **common)
            if cycle_s:
                self.add("set_digital_out_pwm_cycle", oid=setup.oid, cycle_ticks=cycle_ticks)
        self._output_slots += UPDATES_QUEUED_PER_OUTPUT
        return setup

    def spi_device(self, bus: SpiBus, use: str) -> int:
        """A device's chip select. All must be set up, and so be idle, before any bus is."""
        if bus.cs_pin.name.lower() == "none":  # Linux works the chip select itself.
            return self.add_object("config_spi_without_cs")
        return self.add_object("config_spi", pin=self.claim(bus.cs_pin, use), cs_active_high=0)

    def spi_bus(self, oid: int, bus: SpiBus, mode: int, use: str) -> None:
        if bus.software_pins is None:
            number = self._hardware_bus("spi", bus.bus, use)
            self.add("spi_set_bus", oid=oid, spi_bus=number, mode=mode, rate=bus.speed_hz)
            return
        roles = ("miso_pin", "mosi_pin", "sclk_pin")
        pins = {role: self.claim(pin, use, role) for role, pin in zip(roles, bus.software_pins, strict=True)}
        self._software_bus(oid, mode, bus.speed_hz, pins)

    def clocked_line(self, data_pin: Pin, clock_pin: Pin, speed_hz: int, use: str) -> int:
        """An SPI bus that only sends, and has no chip select."""
        oid = self.add_object("config_spi_without_cs")
        data = self.claim(data_pin, f"{use} data_pin")
        clock = self.claim(clock_pin, f"{use} clock_pin")
        self._software_bus(oid, 0, speed_hz, {"miso_pin": data, "mosi_pin": data, "sclk_pin": clock})
        return oid

    def _software_bus(self, oid: int, mode: int, speed_hz: int, pins: dict[str, int]) -> None:
        if "spi_set_sw_bus" in self.dictionary.commands:
            self.add("spi_set_sw_bus", oid=oid, mode=mode, pulse_ticks=self.ticks(1 / speed_hz), **pins)
        else:
            self.add("spi_set_software_bus", oid=oid, mode=mode, rate=speed_hz, **pins)

    def i2c_device(self, bus: I2cBus, use: str) -> int:
        values = {"address": bus.address, "rate": bus.speed_hz}
        if bus.software_pins is None:
            command = "i2c_set_bus"
            values["i2c_bus"] = self._hardware_bus("i2c", bus.bus, use)
        else:
            command = "i2c_set_software_bus"
            for role, pin in zip(("scl_pin", "sda_pin"), bus.software_pins, strict=True):
                values[role] = self.claim(pin, use, role)
            if "i2c_set_sw_bus" in self.dictionary.commands:
                command = "i2c_set_sw_bus"
                values["pulse_ticks"] = self.ticks(0.5 / values.pop("rate"))
        if "address" in self.dictionary.command("config_i2c").parameters:  # Firmware 0.11 has one command.
            if bus.software_pins:
                raise self.error(use, "software I2C needs firmware later than 0.11.")
            return self.add_object("config_i2c", **values)
        oid = self.add_object("config_i2c")
        self.add(command, oid=oid, **values)
        return oid

    def hold_high_if_unused(self, pin: Pin) -> None:
        """It is no error if the board has no such pin."""
        self._high_if_unused.append(pin.name)

    def finish(self) -> BoardSetup:
        pins = self.dictionary.enumerations.get("pin", {})
        held = {pins[name] for name in self._high_if_unused if name in pins and name not in self._reserved}
        commands = [
            self.dictionary.encode("allocate_oids", count=self._oids),
            *(
                self.dictionary.encode("set_digital_out", pin=pin, value=1)
                for pin in sorted(held - self._users.keys())
            ),
            *self._commands,
        ]
        crc = zlib.crc32(b"".join(commands))
        return BoardSetup(
            [*commands, self.dictionary.encode("finalize_config", crc=crc)], crc, self._output_slots
        )

    def _hardware_bus(self, kind: str, name: str | None, use: str) -> int:
        buses = self.dictionary.enumerations.get(f"{kind}_bus", {})
        name = name or min(buses, key=buses.__getitem__, default="")
        if name not in buses:
            raise self.error(
                use, f"this board has no {kind.upper()} bus '{name}'. It has: {', '.join(buses) or 'none'}."
            )
        for pin in str(self.dictionary.constants.get(f"BUS_PINS_{name}", "")).split(","):
            if pin in self.dictionary.enumerations["pin"]:
                self.claim(Pin(self.name, pin), f"{use} (bus {name})", name)
        return buses[name]
