"""From a machine and its boards' dictionaries to each board's configuration. Pure, and light to import."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol, runtime_checkable

from gcode_host.printer.hardware.accelerometer_wiring import Oids, SensorError, wire_accelerometer
from gcode_host.printer.hardware.wiring import BoardSetup, OutputSetup, Wiring
from gcode_host.protocol.dictionary import Dictionary
from machines.model import Machine
from machines.pins import Pin, SpiBus
from machines.sections.sensor_types import BoardSensor, CombinedSensor, HostSensor, Sensor, SpiSensor
from machines.sections.stepper import Stepper
from machines.sections.tmc import Uart

HEATER_MAX_DURATION_S = 3.0
BLTOUCH_CYCLE_S = 0.02
_STEP_PULSE_S = 2e-6
_TRINAMIC_STEP_PULSE_S = 1e-7
_LONGEST_BOTH_EDGE_PULSE_S = 5e-7
_LONGEST_UNTIMED_PULSE_S = 1.5e-7
_UART_BAUD = 40_000
_AVR_UART_BAUD = 9_000
_TRINAMIC_SPI_MODE = 3
_DIGIPOT_SPI_MODE = 0
_CONVERTER_SPI_MODES = {"MAX6675": 0, "MAX31855": 0, "MAX31865": 1}
_BUTTONS_PER_GROUP = 8


class Located(NamedTuple):
    """An object on a board."""

    board: str
    oid: int


class StepperSetup(NamedTuple):
    board: str
    oid: int
    invert_direction: bool
    both_edges: bool
    enable: OutputSetup | None


class EndstopSetup(NamedTuple):
    board: str
    oid: int
    inverted: bool


class DriverSetup(NamedTuple):
    board: str
    oid: int
    select: tuple[tuple[OutputSetup, int], ...] = ()
    """The pins of a UART multiplexer, and the value of each that picks this driver."""


class ButtonGroup(NamedTuple):
    board: str
    oid: int
    pins: tuple[Pin, ...]


class Setup(NamedTuple):
    boards: dict[str, BoardSetup]
    steppers: dict[str, StepperSetup]
    drivers: dict[str, DriverSetup]
    """By stepper."""
    endstops: dict[str, EndstopSetup]
    """By stepper, and "probe"."""
    triggers: dict[str, tuple[int, ...]]
    """For each board that takes part in homing or probing, a trsync for each tower."""
    fences: dict[str, int]
    """For each board with steppers, the trsync that stops them together if their steps stop coming."""
    outputs: dict[str, OutputSetup]
    """By section; a fan's enable pin is "SECTION enable"."""
    analog_inputs: dict[str, Located]
    """Sensors by section, and resistor ladders of buttons by pin."""
    tachometers: dict[str, Located]
    button_groups: list[ButtonGroup]
    accelerometers: dict[str, Oids | SensorError]
    """By section, but for those on a board of their own."""
    objects: dict[str, Located]
    """The rest by section; a converter's SPI device is "SECTION bus"."""


@runtime_checkable
class Wired(Protocol):
    """An extra that has something on a board."""

    def wire(self, planner: "Planner") -> None:
        """Claim its pins, and add its objects to the boards' configuration."""


def plan_boards(machine: Machine, dictionaries: Mapping[str, Dictionary], extras: Iterable[object]) -> Setup:
    """Raises `ConfigError` for a pin that is unknown, reserved or used twice."""
    return Planner(machine, dictionaries).plan(extras)


def is_avr(dictionary: Dictionary) -> bool:
    return dictionary.chip.startswith(("atmega", "at90"))


def step_pulse(stepper: Stepper, dictionary: Dictionary) -> tuple[bool, int]:
    """Whether every edge is a step, and the pulse's width in ticks."""
    default_s = _TRINAMIC_STEP_PULSE_S if stepper.driver else _STEP_PULSE_S
    pulse_s = default_s if stepper.step_pulse_s is None else stepper.step_pulse_s
    pulse_ticks = int(pulse_s * dictionary.clock_hz + 1e-6)
    if stepper.driver is None or is_avr(dictionary):
        return False, pulse_ticks
    if dictionary.constants.get("STEPPER_STEP_BOTH_EDGE"):
        return pulse_s <= _LONGEST_BOTH_EDGE_PULSE_S, pulse_ticks
    if dictionary.constants.get("STEPPER_BOTH_EDGE") and pulse_s <= _LONGEST_UNTIMED_PULSE_S:
        return True, 0
    return False, pulse_ticks


class Planner:
    """`key` is where `Setup` keeps a thing. `use` names a pin's section and option, for errors."""

    def __init__(self, machine: Machine, dictionaries: Mapping[str, Dictionary]) -> None:
        self.machine = machine
        self.wirings = {
            board.name: Wiring(board.name, dictionaries[board.name], machine.path, machine.duplicate_pins)
            for board in machine.boards
        }
        self._setup = Setup({}, {}, {}, {}, {}, {}, {}, {}, {}, [], {}, {})
        self._shared_outputs: dict[Pin, OutputSetup] = {}
        self._driver_buses: dict[Pin, int] = {}
        self._spi_devices: list[tuple[int, SpiBus, int, str]] = []
        self._switches = [(pin, "[display] kill_pin") for pin in machine.kill_pins]

    def output(self, key: str, pin: Pin, use: str, **options: Any) -> None:
        """The options are those of `Wiring.output`."""
        self._setup.outputs[key] = self.wirings[pin.board].output(pin, use, **options)

    def counter(self, key: str, pin: Pin, use: str) -> None:
        wiring = self.wirings[pin.board]
        oid = wiring.add_object("config_counter", pin=wiring.claim(pin, use), pull_up=pin.pull)
        self._setup.tachometers[key] = Located(pin.board, oid)

    def note(self, key: str, board: str, oid: int) -> None:
        self._setup.objects[key] = Located(board, oid)

    def switch(self, pin: Pin, use: str) -> None:
        self._switches.append((pin, use))

    def ladder(self, pin: Pin, use: str) -> None:
        if str(pin) not in self._setup.analog_inputs:
            self._analog(str(pin), pin, use)

    def plan(self, extras: Iterable[object]) -> Setup:
        machine = self.machine
        for index, stepper in enumerate(machine.steppers):
            self._stepper(stepper, is_tower=index < len(machine.towers))
        for tower in machine.towers:
            self._endstop(tower.stepper.name, tower.endstop_pin, f"[{tower.stepper.name}] endstop_pin")
        self._probe()
        self._triggers()
        self._heaters_and_sensors()
        for extra in extras:
            if isinstance(extra, Wired):
                extra.wire(self)
        self._buttons()
        self._buses()
        for section, config in machine.accelerometers.items():  # Last, so that a clash is held against them.
            if config.own_board is None:
                self._setup.accelerometers[section] = wire_accelerometer(
                    self.wirings[config.board_name], config
                )
        self._setup.boards.update({name: wiring.finish() for name, wiring in self.wirings.items()})
        return self._setup

    def _stepper(self, stepper: Stepper, is_tower: bool) -> None:
        wiring = self.wirings[stepper.step_pin.board]
        both_edges, pulse_ticks = step_pulse(stepper, wiring.dictionary)
        oid = wiring.add_object(
            "config_stepper",
            step_pin=wiring.claim(stepper.step_pin, f"[{stepper.name}] step_pin"),
            dir_pin=wiring.claim(stepper.dir_pin, f"[{stepper.name}] dir_pin"),
            invert_step=-1 if both_edges else int(stepper.step_pin.inverted),
            step_pulse_ticks=pulse_ticks,
        )
        enable = None
        if stepper.enable_pin is not None:
            # At a shutdown the towers hold, so that a hot nozzle does not sink into the part.
            enable = self._shared_output(stepper.enable_pin, f"[{stepper.name}] enable_pin", float(is_tower))
        self._setup.steppers[stepper.name] = StepperSetup(
            wiring.name, oid, stepper.dir_pin.inverted, both_edges, enable
        )

    def _shared_output(self, pin: Pin, use: str, shutdown_value: float) -> OutputSetup:
        if pin not in self._shared_outputs:
            self._shared_outputs[pin] = self.wirings[pin.board].output(
                pin, use, shutdown_value=shutdown_value
            )
        return self._shared_outputs[pin]

    def _endstop(self, name: str, pin: Pin, use: str) -> None:
        wiring = self.wirings[pin.board]
        oid = wiring.add_object("config_endstop", pin=wiring.claim(pin, use), pull_up=pin.pull)
        self._setup.endstops[name] = EndstopSetup(pin.board, oid, pin.inverted)

    def _probe(self) -> None:
        probe = self.machine.probe
        if probe is None:
            return
        self._endstop("probe", probe.pin, f"[{probe.section}] {'sensor_pin' if probe.bltouch else 'pin'}")
        if probe.bltouch is not None:
            pin = probe.bltouch.control_pin
            wiring = self.wirings[pin.board]
            self._setup.outputs["bltouch"] = wiring.output(
                pin, "[bltouch] control_pin", cycle_s=BLTOUCH_CYCLE_S
            )

    def _triggers(self) -> None:
        towers = self.machine.towers
        involved = {tower.stepper.step_pin.board for tower in towers}
        involved.update(endstop.board for endstop in self._setup.endstops.values())
        for name in sorted(involved):
            self._setup.triggers[name] = tuple(self.wirings[name].add_object("config_trsync") for _ in towers)
        for name in sorted({stepper.board for stepper in self._setup.steppers.values()}):
            self._setup.fences[name] = self.wirings[name].add_object("config_trsync")

    def _heaters_and_sensors(self) -> None:
        for heater in self.machine.heaters.values():
            self._setup.outputs[heater.section] = self.wirings[heater.pin.board].output(
                heater.pin,
                f"[{heater.section}] heater_pin",
                cycle_s=heater.pwm_cycle_s,
                max_duration_s=HEATER_MAX_DURATION_S,
            )
            self.sensor(heater.section, heater.sensor)
        for section, sensor in self.machine.temperature_sensors.items():
            self.sensor(section, sensor.sensor)

    def sensor(self, section: str, sensor: Sensor) -> None:
        if isinstance(sensor, BoardSensor):
            wiring = self.wirings[sensor.board]
            if "ADC_TEMPERATURE" in wiring.dictionary.enumerations.get("pin", {}):
                self._analog(section, Pin(sensor.board, "ADC_TEMPERATURE"), f"[{section}] sensor_type")
            else:
                raise wiring.error(
                    f"[{section}] sensor_type", f"the {wiring.dictionary.chip} has no thermometer."
                )
        elif isinstance(sensor, SpiSensor):
            board = sensor.bus.cs_pin.board
            spi_oid = self._spi_device(
                sensor.bus, _CONVERTER_SPI_MODES[sensor.chip], f"[{section}] sensor_pin"
            )
            oid = self.wirings[board].add_object(
                "config_thermocouple", spi_oid=spi_oid, thermocouple_type=sensor.chip
            )
            self.note(f"{section} bus", board, spi_oid)
            self.note(section, board, oid)
        elif not isinstance(sensor, HostSensor | CombinedSensor):
            self._analog(section, sensor.pin, f"[{section}] sensor_pin")

    def _analog(self, key: str, pin: Pin, use: str) -> None:
        wiring = self.wirings[pin.board]
        number = wiring.claim(pin, use, "thermometer" if pin.name == "ADC_TEMPERATURE" else None)
        self._setup.analog_inputs[key] = Located(pin.board, wiring.add_object("config_analog_in", pin=number))

    def _buttons(self) -> None:
        for wiring in self.wirings.values():
            here = [(pin, use) for pin, use in self._switches if pin.board == wiring.name]
            for start in range(0, len(here), _BUTTONS_PER_GROUP):
                self._button_group(wiring, here[start : start + _BUTTONS_PER_GROUP])

    def _button_group(self, wiring: Wiring, uses: list[tuple[Pin, str]]) -> None:
        oid = wiring.add_object("config_buttons", button_count=len(uses))
        for position, (pin, use) in enumerate(uses):
            wiring.add("buttons_add", oid=oid, pos=position, pin=wiring.claim(pin, use), pull_up=pin.pull)
        self._setup.button_groups.append(ButtonGroup(wiring.name, oid, tuple(pin for pin, _ in uses)))

    def _buses(self) -> None:
        for stepper in self.machine.steppers:
            if stepper.driver is not None:
                bus = stepper.driver.bus
                use = f"[{stepper.driver.chip} {stepper.name}]"
                driver = self._uart(bus, use) if isinstance(bus, Uart) else self._driver_spi(bus, use)
                self._setup.drivers[stepper.name] = driver
        digipots = [
            (digipot, self._spi_device(digipot.bus, _DIGIPOT_SPI_MODE, f"[ad5206 {digipot.name}]"))
            for digipot in self.machine.digipots
        ]
        for oid, bus, mode, use in self._spi_devices:
            self.wirings[bus.cs_pin.board].spi_bus(oid, bus, mode, use)
        for digipot, oid in digipots:
            for channel, wiper in digipot.channels:
                data = bytes((channel, min(round(wiper * 256), 255)))
                self.wirings[digipot.bus.cs_pin.board].add("spi_send", oid=oid, data=data)

    def _spi_device(self, bus: SpiBus, mode: int, use: str) -> int:
        oid = self.wirings[bus.cs_pin.board].spi_device(bus, use)
        self._spi_devices.append((oid, bus, mode, use))
        return oid

    def _driver_spi(self, bus: SpiBus, use: str) -> DriverSetup:
        if bus.cs_pin not in self._driver_buses:  # A chain of drivers has one chip select.
            self._driver_buses[bus.cs_pin] = self._spi_device(bus, _TRINAMIC_SPI_MODE, use)
        return DriverSetup(bus.cs_pin.board, self._driver_buses[bus.cs_pin])

    def _uart(self, uart: Uart, use: str) -> DriverSetup:
        wiring = self.wirings[uart.rx_pin.board]
        if uart.rx_pin not in self._driver_buses:
            self._driver_buses[uart.rx_pin] = wiring.add_object(
                "config_tmcuart",
                rx_pin=wiring.claim(uart.rx_pin, f"{use} uart_pin", "uart"),
                pull_up=uart.rx_pin.pull,
                tx_pin=wiring.claim(uart.tx_pin, f"{use} tx_pin", "uart"),
                bit_time=wiring.ticks(1 / (_AVR_UART_BAUD if is_avr(wiring.dictionary) else _UART_BAUD)),
            )
        select = tuple(
            (self._shared_output(Pin(pin.board, pin.name), f"{use} select_pins", 0.0), int(not pin.inverted))
            for pin in uart.select_pins
        )
        return DriverSetup(wiring.name, self._driver_buses[uart.rx_pin], select)
