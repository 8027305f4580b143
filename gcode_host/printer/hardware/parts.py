"""Every device of a machine, built once its boards are known, and started again after each shutdown."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Protocol, TypeVar, runtime_checkable

from gcode_host.link.board import Board
from gcode_host.link.faults import FaultKind, HardwareFault
from gcode_host.printer.hardware import inputs
from gcode_host.printer.hardware.bltouch import BlTouch
from gcode_host.printer.hardware.boards import Boards
from gcode_host.printer.hardware.combined_sensor import Combination
from gcode_host.printer.hardware.control import make_control
from gcode_host.printer.hardware.drivers import Driver
from gcode_host.printer.hardware.heaters import Heater
from gcode_host.printer.hardware.homing import Carriage, Homing
from gcode_host.printer.hardware.motors import EnableLine, Motor
from gcode_host.printer.hardware.outputs import Output
from gcode_host.printer.hardware.plain_moves import PlainMover
from gcode_host.printer.hardware.probe import Probe
from gcode_host.printer.hardware.sensors import AnalogSensor, BoardReadSensor, FileSensor, Sensor, SensorOwner
from gcode_host.printer.hardware.setup import Setup
from gcode_host.printer.hardware.spi_sensors import ConverterSensor
from gcode_host.printer.hardware.tachometer import Tachometer
from gcode_host.printer.hardware.tmc_buses import Exchanges
from gcode_host.printer.hardware.trsync import Endstop, Trigger
from gcode_host.printer.hardware.wiring import OutputSetup
from machines.model import Machine
from machines.pins import Pin
from machines.sections.fan import Fan
from machines.sections.heaters import Heater as HeaterConfig
from machines.sections.sensor_types import CombinedSensor, SpiSensor, is_read_by_a_board
from machines.sections.stepper import Stepper

_log = logging.getLogger(__name__)

_FIRST_READINGS_S = 3.0
_INPUTS_SETTLE_S = 0.35
_SUPPLY_RISES_S = 5.0


class Device(Protocol):
    """An extra's driver."""

    set_by_gcode: tuple[str, ...]
    """The fields of its status in which a macro must see what the lines before it will have set."""

    def start(self) -> None:
        """The boards have been configured, or have come out of a shutdown."""

    def update(self) -> None:
        """Called once a second, and when a heater or motor is switched."""

    def stop(self) -> None:
        """The host is closing."""

    def status(self) -> dict[str, Any]: ...


@runtime_checkable
class Driven(Protocol):
    """An extra that has a driver."""

    def build(self, parts: "Parts") -> None:
        """Make its drivers, from what its `wire` has set up."""


Kind = TypeVar("Kind", bound=Device)


class Parts:
    """Heaters are keyed as `Machine` keys them, motors and drivers by stepper, and the rest by section."""

    make_control = staticmethod(make_control)

    def __init__(
        self,
        machine: Machine,
        setup: Setup,
        boards: Boards,
        while_sensing: Callable[[], AbstractContextManager[None]],
        extras: Iterable[object],
    ) -> None:
        self.machine = machine
        self.loop = boards.loop
        self._setup = setup
        self._boards = boards
        self._exchanges = {name: Exchanges(board, self.loop) for name, board in boards.by_name.items()}
        self._lines: dict[OutputSetup, EnableLine] = {}
        self._seconds = 0
        self.outputs = {
            key: Output(output, self._board(output.board), self.loop) for key, output in setup.outputs.items()
        }
        self.sensors: dict[str, Sensor] = {}
        for config in machine.temperature_sensors.values():
            self.add_sensor(config)
        self.motors = {stepper.name: self._motor(stepper) for stepper in machine.steppers}
        self.drivers = {name: motor.driver for name, motor in self.motors.items() if motor.driver is not None}
        self.heaters = {name: self._heater(config) for name, config in machine.heaters.items()}
        self.devices: dict[str, Device] = {}
        self.switches: dict[str, inputs.Switch] = {}
        self._watched: dict[Pin, list[inputs.OnLevel]] = {
            pin: [self._on_kill_pin] for pin in machine.kill_pins
        }
        self._ladders: dict[str, list[inputs.Rung]] = {}
        for extra in extras:
            if isinstance(extra, Driven):
                extra.build(self)
        for sensor in self.sensors.values():
            if isinstance(sensor, Combination):
                sensor.follow(self.sensors)
        self._scanners = list(self._make_scanners())
        self.endstops = {name: Endstop(pin, self._board(pin.board)) for name, pin in setup.endstops.items()}
        self.mover = PlainMover(boards, [self._trigger(index) for index in range(len(machine.towers))])
        carriages = [
            Carriage(tower, self.motors[tower.stepper.name], self.endstops[tower.stepper.name])
            for tower in machine.towers
        ]
        self.homing = Homing(machine, carriages, self.mover, self.loop)
        self.probe: Probe | None = None
        if machine.probe is not None:
            self.probe = Probe(
                machine.probe, self.endstops["probe"], self._bltouch(), self.homing, while_sensing
            )

    def device(self, kind: type[Kind], section: str) -> Kind:
        device = self.devices[section]
        assert isinstance(device, kind)
        return device

    def noted(self, key: str) -> tuple[Board, int]:
        """The board and the id of what `Planner.note` was given."""
        place = self._setup.objects[key]
        return self._board(place.board), place.oid

    def add_switch(self, section: str, debounce_s: float) -> inputs.Switch:
        self.switches[section] = inputs.Switch(self.loop, debounce_s)
        return self.switches[section]

    def watch(self, pin: Pin, on_level: inputs.OnLevel) -> None:
        self._watched.setdefault(pin, []).append(on_level)

    def watch_ladder(
        self, pin: Pin, range_ohm: tuple[float, float], pullup_ohm: float, on_level: inputs.OnLevel
    ) -> None:
        self._ladders.setdefault(str(pin), []).append(inputs.Rung(range_ohm, pullup_ohm, on_level))

    def tachometer(self, fan: Fan) -> Tachometer:
        place = self._setup.tachometers[fan.section]
        return Tachometer(fan, self._board(place.board), place.oid, self.loop)

    def start(self, holding_boards: set[Board], to_check: Iterable[Motor]) -> None:
        """Holding boards come out of a shutdown, which left their towers enabled; others from a reset."""
        towers = [carriage.motor for carriage in self.homing.carriages]
        for motor in self.motors.values():
            motor.restart(is_holding=motor in towers and motor.board in holding_boards)
        for heater in self.heaters.values():
            heater.restart()
        for device in self.devices.values():
            device.start()
        for sensor in self.sensors.values():
            sensor.start()
        self._start_inputs()
        self._wait_for_first_readings()
        self.update_devices()
        self._prepare_drivers([motor.driver for motor in to_check if motor.driver is not None])
        if self.probe is not None and self.probe.bltouch is not None:
            self.probe.bltouch.restart()

    def pins_switched_by_shutdown(self) -> list[str]:
        """Their sections. Nothing in a configuration says whether one of them powers the motors."""
        pins = [pin for pin in self.machine.output_pins.values() if pin.pin]
        return [pin.section for pin in pins if self.outputs[pin.section].value != pin.shutdown_value]

    def every_second(self) -> None:
        for sensor in self.sensors.values():
            sensor.check()
        self.update_devices()
        self._seconds += 1
        for index, motor in enumerate(self.motors.values()):
            # Every other second each, since a slow UART takes 30 ms over it.
            if motor.driver is not None and motor.is_enabled and (index + self._seconds) % 2:
                motor.driver.poll()

    def update_devices(self) -> None:
        for device in self.devices.values():
            device.update()

    def statuses(self) -> dict[str, Callable[[], dict[str, Any]]]:
        """What gives each of Klipper's status objects."""
        return {
            **{section: self.sensors[section].status for section in self.machine.temperature_sensors},
            **{
                heater.config.section: partial(self._heater_status, name)
                for name, heater in self.heaters.items()
            },
            **{section: device.status for section, device in self.devices.items()},
            **{driver.section: driver.status for driver in self.drivers.values()},
            "stepper_enable": lambda: {
                "steppers": {name: each.is_enabled for name, each in self.motors.items()}
            },
        }

    def _heater_status(self, name: str) -> dict[str, Any]:
        heater = self.heaters[name]
        extruder = self.machine.extruder
        if name != "extruder" or extruder is None:
            return heater.status()
        return heater.status() | {"can_extrude": heater.is_at_least(extruder.min_extrude_temp_c)}

    def _start_inputs(self) -> None:
        switches = self.switches.values()
        for switch in switches:
            switch.keep_quiet(True)
        for scanner in self._scanners:
            scanner.start()
        if self._scanners:
            self._boards.wait_until(lambda: False, _INPUTS_SETTLE_S)
        for switch in switches:
            switch.keep_quiet(False)

    def _wait_for_first_readings(self) -> None:
        needed: list[Sensor] = [
            sensor for sensor in self.sensors.values() if isinstance(sensor, BoardReadSensor)
        ]
        needed += [
            heater.sensor for heater in self.heaters.values() if is_read_by_a_board(heater.config.sensor)
        ]
        if not self._boards.wait_until(
            lambda: all(sensor.is_trusted for sensor in needed), _FIRST_READINGS_S
        ):
            missing = next(sensor for sensor in needed if not sensor.is_trusted)
            raise HardwareFault(FaultKind.THERMAL, f"No temperature comes from [{missing.config.section}].")

    def _prepare_drivers(self, to_check: list[Driver]) -> None:
        pins = [self.outputs[pin.section] for pin in self.machine.output_pins.values() if pin.pin]
        may_have_reset = bool(self.pins_switched_by_shutdown())
        supplied_s = self.loop.now_s() + _SUPPLY_RISES_S
        for driver in to_check:
            while may_have_reset and not driver.answers() and self.loop.now_s() < supplied_s:
                self._boards.require_ready()
            driver.check(may_have_reset)
        for motor in self.motors.values():
            try:
                motor.prepare_driver()
            except HardwareFault as fault:
                # An output pin may be what switches the motor supply on. Enabling the motor checks again.
                if fault.kind is not FaultKind.DRIVER or not pins:
                    raise
                _log.warning("%s", fault)
                motor.release()

    def _board(self, name: str) -> Board:
        return self._boards.by_name[name]

    def _motor(self, stepper: Stepper) -> Motor:
        setup = self._setup.steppers[stepper.name]
        line = None
        driver = None
        if (enable := setup.enable) is not None:
            line = self._lines.setdefault(enable, EnableLine(enable, self._board(enable.board)))
        if (bus := self._setup.drivers.get(stepper.name)) is not None:
            board = self._board(bus.board)
            exchanges = self._exchanges[bus.board]
            driver = Driver(stepper, setup, bus, board, exchanges, self.loop, self._boards.fail)
        return Motor(stepper, setup, self._board(setup.board), line, driver)

    def add_sensor(self, config: SensorOwner) -> Sensor:
        section = config.section
        fail = self._boards.fail
        if place := self._setup.analog_inputs.get(section):
            self.sensors[section] = AnalogSensor(config, self._board(place.board), place.oid, self.loop, fail)
        elif isinstance(config.sensor, SpiSensor):
            (board, oid), (_, spi_oid) = self.noted(section), self.noted(f"{section} bus")
            self.sensors[section] = ConverterSensor(config, board, (oid, spi_oid), self.loop, fail)
        elif isinstance(config.sensor, CombinedSensor):
            self.sensors[section] = Combination(config, self.loop, fail)
        else:
            self.sensors[section] = FileSensor(config, self.loop, fail)
        return self.sensors[section]

    def _heater(self, config: HeaterConfig) -> Heater:
        output = self.outputs[config.section]
        heater = Heater(
            config, self.add_sensor(config), output, self._boards.fail, self._boards.require_ready
        )
        heater.on_target.append(self.update_devices)
        return heater

    def _make_scanners(self) -> Iterator[inputs.ButtonBank | inputs.ButtonLadder]:
        waiting = {pin: iter(handlers) for pin, handlers in self._watched.items()}  # A duplicate has several.
        for group in self._setup.button_groups:
            handlers = [next(waiting[pin]) for pin in group.pins]
            yield inputs.ButtonBank(group, self._board(group.board), self.loop, handlers)
        for pin, rungs in self._ladders.items():
            place = self._setup.analog_inputs[pin]
            yield inputs.ButtonLadder(self._board(place.board), place.oid, self.loop, rungs)

    def _on_kill_pin(self, is_pressed: bool) -> None:
        if is_pressed:
            self._boards.fail(
                HardwareFault(FaultKind.EMERGENCY_STOP, "Emergency stop: the kill button was pressed.")
            )

    def _trigger(self, index: int) -> Trigger:
        return Trigger(
            {self._board(name): oids[index] for name, oids in self._setup.triggers.items()}, self.loop
        )

    def _bltouch(self) -> BlTouch | None:
        config = self.machine.probe.bltouch if self.machine.probe else None
        if config is None:
            return None
        return BlTouch(config, self.outputs["bltouch"], self.endstops["probe"], self._boards)
