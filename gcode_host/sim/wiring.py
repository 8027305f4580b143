"""Fit the devices that a configuration names to the boards' pins."""

from collections.abc import Callable
from functools import partial

from gcode_host.sim.board import Board
from gcode_host.sim.conditions import AMBIENT_C, Conditions
from gcode_host.sim.devices.accelerometers import ACCELEROMETER_CHIPS, AccelerometerChip
from gcode_host.sim.devices.drivers import DriverChip, SpiChain, UartInterface
from gcode_host.sim.devices.loads import Ad5206, Load, share_on
from gcode_host.sim.devices.switches import BlTouchSwitch, Contact, FilamentEncoder, ProbeSwitch, TowerSwitch
from gcode_host.sim.devices.thermal import HeaterBlock, Thermometer, sensor_curve
from gcode_host.sim.dictionary import THERMOMETER_PIN, build_for
from gcode_host.sim.effector import Effector
from gcode_host.sim.firmware.accelerometers import i2c_place
from gcode_host.sim.mechanics import Mechanics, Motor
from gcode_host.sim.pins import Pin
from gcode_host.sim.timers import Timeline
from machines import Machine, devices
from machines.sections.accelerometer import Accelerometer, I2cBus

_BOARD_C = 35.0
_ADC_REFERENCE_V = 3.3
_ENCODER_PITCH_MM = 0.5


class Wiring:
    """Every simulated device, under the key that it has in `Machine`."""

    def __init__(self, machine: Machine, conditions: Conditions) -> None:
        self.machine = machine
        self.conditions = conditions
        self.timeline = Timeline()
        self.mechanics = Mechanics(machine, conditions, self.timeline)
        self.boards = {
            board.name: self._board(index, board.name) for index, board in enumerate(machine.all_boards)
        }
        self.effector = Effector(self.mechanics, conditions)
        self.motors: dict[str, Motor] = {}
        self.drivers: dict[str, DriverChip] = {}
        for stepper, motor in zip(machine.steppers, self.mechanics.motors, strict=False):
            self._fit_motor(stepper, motor)
        self.switches = {tower.name: self._tower_switch(row) for row, tower in enumerate(machine.towers)}
        self.probe = self._probe(machine.probe) if machine.probe else None
        self.heaters = {name: self._heater(heater) for name, heater in machine.heaters.items()}
        self.thermometers: dict[str, Thermometer] = {}
        self._fit_thermometers()
        self.fans = {section: self._fan(fan) for section, fan in machine.fans.items()}
        self.outputs = {name: self._load(output.pin) for name, output in machine.output_pins.items()}
        self.digipots = {digipot.name: self._digipot(digipot.bus) for digipot in machine.digipots}
        self.accelerometers = {name: self._accelerometer(one) for name, one in machine.accelerometers.items()}
        self.kill_buttons = [self._contact(pin) for pin in machine.kill_pins]
        self.buttons = {name: self._button(button) for name, button in machine.buttons.items()}
        self.filament_sensors = {
            name: self._filament_sensor(one) for name, one in machine.filament_sensors.items()
        }

    def pin(self, wire: devices.Pin) -> Pin:
        return self.boards[wire.board].pins[wire.name]

    def _board(self, index: int, name: str) -> Board:
        build = build_for(self.machine, name, self.conditions.firmware, self.conditions.chip)
        return Board(name, index, build, self.conditions, self.timeline, self.mechanics)

    def _fit_motor(self, stepper: devices.Stepper, motor: Motor) -> None:
        self.motors[stepper.name] = motor
        board = self.boards[stepper.step_pin.board]
        motor.wire(stepper, board.index, self.pin(stepper.step_pin), self.pin(stepper.dir_pin))
        if wire := stepper.enable_pin:
            pin = self.pin(wire)
            pin.listeners.append(lambda: motor.switch("pin", share_on(pin, wire.inverted) == 1))
            motor.switch("pin", False)
        if stepper.driver:
            self._fit_driver(stepper, stepper.driver, motor)

    def _fit_driver(self, stepper: devices.Stepper, driver: devices.Driver, motor: Motor) -> None:
        phases = {tower.stepper.name: tower.endstop_phase for tower in self.machine.towers}
        phase = phases.get(stepper.name)
        chip = self.drivers[stepper.name] = DriverChip(
            stepper, driver, motor, (phase and phase.trigger_phase) or 0
        )
        self.boards[stepper.step_pin.board].on_power_loss.append(chip.lose_power)
        if enable := stepper.enable_pin:
            pin = self.pin(enable)
            pin.listeners.append(lambda: None if share_on(pin, enable.inverted) else chip.disable())
        bus = driver.bus
        if isinstance(bus, devices.Uart):
            selects = [self.pin(wire) for wire in bus.select_pins]
            self.pin(bus.rx_pin).uart_devices.append(UartInterface(chip, bus, selects))
            return
        select = self.pin(bus.cs_pin)
        if not isinstance(select.spi_device, SpiChain):
            select.spi_device = SpiChain(_bus_pins(bus), driver.chain_length or 1)
        select.spi_device.chips[(driver.chain_position or 1) - 1] = chip

    def _tower_switch(self, row: int) -> TowerSwitch:
        wire = self.machine.towers[row].endstop_pin
        switch = TowerSwitch(wire, self.mechanics, row, self.conditions)
        self.pin(wire).switch = switch
        return switch

    def _probe(self, probe: devices.Probe) -> ProbeSwitch:
        if model := probe.bltouch:
            control = self.pin(model.control_pin)
            switch: ProbeSwitch = BlTouchSwitch(
                probe, model, control, self.mechanics, self.effector, self.conditions
            )
        else:
            switch = ProbeSwitch(probe, self.mechanics, self.effector, self.conditions)
        self.pin(probe.pin).switch = switch
        return switch

    def _heater(self, heater: devices.Heater) -> HeaterBlock:
        block = HeaterBlock(heater, self.pin(heater.pin), self.conditions, self.timeline)
        if sensor := self._sensor(heater.sensor):
            sensor[0].voltage = partial(block.voltage, sensor[1])
        return block

    def _fit_thermometers(self) -> None:
        rules = [
            fan.rule for fan in self.machine.fans.values() if isinstance(fan.rule, devices.TemperatureFanRule)
        ]
        for one in (*self.machine.temperature_sensors.values(), *(rule.sensor for rule in rules)):
            sensor = self._sensor(one.sensor)
            if sensor and sensor[0].voltage is None:
                start_c = _BOARD_C if isinstance(one.sensor, devices.BoardSensor) else AMBIENT_C
                self.thermometers[one.section] = Thermometer(*sensor, start_c)

    def _sensor(self, sensor: devices.Sensor) -> tuple[Pin, Callable[[float], float]] | None:
        if isinstance(sensor, devices.HostSensor):
            return None
        if not isinstance(sensor, devices.BoardSensor):
            return self.pin(sensor.pin), sensor_curve(sensor)
        board = self.boards[sensor.board]
        thermometer = board.chip.thermometer
        if thermometer is None:
            return None
        return board.pins[THERMOMETER_PIN], lambda at_c: thermometer.volts(at_c) / _ADC_REFERENCE_V

    def _load(self, wire: devices.Pin) -> Load:
        return Load(wire, self.pin(wire), self.timeline)

    def _fan(self, fan: devices.Fan) -> Load:
        load = self._load(fan.pin)
        if fan.tachometer_pin:
            self.pin(fan.tachometer_pin).edge_count = lambda: (
                2 * fan.tachometer_pulses_per_turn * load.turns()
            )
        return load

    def _digipot(self, bus: devices.SpiBus) -> Ad5206:
        self.pin(bus.cs_pin).spi_device = digipot = Ad5206(_bus_pins(bus))
        return digipot

    def _accelerometer(self, config: Accelerometer) -> AccelerometerChip:
        chip = ACCELEROMETER_CHIPS[config.chip](config, self.effector, self.conditions, self.timeline)
        if isinstance(config.bus, I2cBus):
            self.boards[config.board_name].pins[i2c_place(config.bus.address)].i2c_device = chip
        else:
            self.pin(config.bus.cs_pin).spi_device = chip
        return chip

    def _contact(self, wire: devices.Pin, is_pressed: bool = False) -> Contact:
        """A pin that the configuration uses twice has one contact."""
        pin = self.pin(wire)
        if not isinstance(pin.switch, Contact):
            pin.switch = Contact(wire, self.mechanics, is_pressed)
        return pin.switch

    def _button(self, button: devices.Button) -> Contact:
        if button.analog_range_ohm is None:
            return self._contact(button.pin)
        contact = Contact(button.pin, self.mechanics)
        pin, ohm = self.pin(button.pin), sum(button.analog_range_ohm) / 2
        others = pin.voltage or (lambda: 1.0)
        pin.voltage = lambda: ohm / (ohm + button.analog_pullup_ohm) if contact.is_triggered() else others()
        return contact

    def _filament_sensor(self, sensor: devices.FilamentSensor) -> Contact:
        if sensor.detection_length_mm is None:
            return self._contact(sensor.pin, is_pressed=True)
        self.pin(sensor.pin).switch = encoder = FilamentEncoder(sensor.pin, self.mechanics, _ENCODER_PITCH_MM)
        return encoder


def _bus_pins(bus: devices.SpiBus) -> tuple[str, ...]:
    return tuple(wire.name for wire in bus.software_pins or ())
