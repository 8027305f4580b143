"""Fit the devices that a configuration names to the boards' pins."""

from collections.abc import Callable
from functools import partial

from gcode_host.sim.board import Board
from gcode_host.sim.conditions import AMBIENT_C, Conditions
from gcode_host.sim.devices.accelerometers import ACCELEROMETER_CHIPS, AccelerometerChip
from gcode_host.sim.devices.converters import Converter
from gcode_host.sim.devices.drivers import DriverChip, SpiChain, UartInterface
from gcode_host.sim.devices.leds import Dotstars, Neopixels, PwmLamp
from gcode_host.sim.devices.loads import Ad5206, Load, ServoMotor, joined, share_on
from gcode_host.sim.devices.smart_effector import EffectorMemory
from gcode_host.sim.devices.switches import (
    BlTouchSwitch,
    Contact,
    FilamentEncoder,
    ProbeSwitch,
    StallOutput,
    TowerSwitch,
)
from gcode_host.sim.devices.thermal import HeaterBlock, Thermometer, sensor_curve
from gcode_host.sim.dictionary import THERMOMETER_PIN, build_for
from gcode_host.sim.effector import Effector
from gcode_host.sim.firmware.accelerometers import i2c_place
from gcode_host.sim.mechanics import Mechanics, Motor
from gcode_host.sim.pins import Pin
from gcode_host.sim.timers import Timeline
from machines import Machine
from machines.pins import Pin as PinConfig
from machines.pins import SpiBus, each_pin
from machines.sections.accelerometer import Accelerometer, I2cBus
from machines.sections.fan import Fan
from machines.sections.filament_sensor import FilamentSensor
from machines.sections.gcode_button import Button
from machines.sections.heaters import Heater
from machines.sections.led import DotstarChain, Led, NeopixelChain
from machines.sections.mpc import Mpc
from machines.sections.probe import Probe
from machines.sections.sensor_types import (
    BoardSensor,
    CombinedSensor,
    HostSensor,
    ResistanceSensor,
    Sensor,
    SpiSensor,
    Thermistor,
    VoltageSensor,
)
from machines.sections.stepper import Stepper
from machines.sections.temperature_fan import TemperatureFanRule
from machines.sections.tmc import Driver, Uart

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
        control = machine.probe and machine.probe.smart_effector and machine.probe.smart_effector.control_pin
        self.effector_memory = EffectorMemory(control, self.pin(control), self.timeline) if control else None
        self.converters: dict[str, Converter] = {}
        self.heaters = {name: self._heater(heater) for name, heater in machine.heaters.items()}
        self.thermometers: dict[str, Thermometer] = {}
        self._fit_thermometers()
        self.fans = {section: self._fan(fan) for section, fan in machine.fans.items()}
        self.outputs = {
            name: self._load(output.pin) for name, output in machine.output_pins.items() if output.pin
        }
        self.leds = {name: self._led(led) for name, led in machine.leds.items()}
        self.servos = {
            name: ServoMotor(servo.pin, self._output(servo.pin), self.timeline)
            for name, servo in machine.servos.items()
        }
        self.digipots = {digipot.name: self._digipot(digipot.bus) for digipot in machine.digipots}
        self.accelerometers = {name: self._accelerometer(one) for name, one in machine.accelerometers.items()}
        self.kill_buttons = [self._contact(pin) for pin in machine.kill_pins]
        self.buttons = {name: self._button(button) for name, button in machine.buttons.items()}
        self.filament_sensors = {
            name: self._filament_sensor(one, one.pin)
            for name, one in machine.filament_sensors.items()
            if one.pin
        }

    def pin(self, wire: PinConfig) -> Pin:
        return self.boards[wire.board].pins[wire.name]

    def _board(self, index: int, name: str) -> Board:
        build = build_for(self.machine, name, self.conditions.firmware, self.conditions.chip)
        return Board(name, index, build, self.conditions, self.timeline, self.mechanics)

    def _fit_motor(self, stepper: Stepper, motor: Motor) -> None:
        self.motors[stepper.name] = motor
        board = self.boards[stepper.step_pin.board]
        motor.wire(stepper, board.index, self.pin(stepper.step_pin), self.pin(stepper.dir_pin))
        if wire := stepper.enable_pin:
            pin = self._output(wire)
            pin.listeners.append(lambda: motor.switch("pin", share_on(pin, wire.inverted) == 1))
            motor.switch("pin", False)
        if stepper.driver:
            self._fit_driver(stepper, stepper.driver, motor)

    def _fit_driver(self, stepper: Stepper, driver: Driver, motor: Motor) -> None:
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
        if isinstance(bus, Uart):
            selects = [self.pin(wire) for wire in bus.select_pins]
            self.pin(bus.rx_pin).uart_devices.append(UartInterface(chip, bus, selects))
            return
        select = self.pin(bus.cs_pin)
        if not isinstance(select.spi_device, SpiChain):
            select.spi_device = SpiChain(_bus_pins(bus), driver.chain_length or 1)
        select.spi_device.chips[(driver.chain_position or 1) - 1] = chip

    def _tower_switch(self, row: int) -> TowerSwitch:
        tower = self.machine.towers[row]
        wire = tower.endstop_pin
        switch = TowerSwitch(wire, self.mechanics, row, self.conditions)
        if tower.is_sensorless:
            switch = StallOutput(wire, self.mechanics, row, self.conditions, self.drivers[tower.stepper.name])
        self.pin(wire).switch = switch
        return switch

    def _probe(self, probe: Probe) -> ProbeSwitch:
        if model := probe.bltouch:
            control = self.pin(model.control_pin)
            switch: ProbeSwitch = BlTouchSwitch(
                probe, model, control, self.mechanics, self.effector, self.conditions
            )
        else:
            switch = ProbeSwitch(probe, self.mechanics, self.effector, self.conditions)
        self.pin(probe.pin).switch = switch
        return switch

    def _heater(self, heater: Heater) -> HeaterBlock:
        block = HeaterBlock(heater, self._output(heater.pin), self.conditions, self.timeline)
        self._fit_sensor(heater.section, heater.sensor, block)
        if isinstance(heater.control, Mpc) and heater.control.cooling_fan:
            fan = self.machine.fans[heater.control.cooling_fan]
            pin = self._output(fan.pin)
            pin.listeners.append(lambda: block.blow(share_on(pin, fan.pin.inverted) / fan.max_power))
        return block

    def _fit_thermometers(self) -> None:
        rules = [fan.rule for fan in self.machine.fans.values() if isinstance(fan.rule, TemperatureFanRule)]
        for one in (*self.machine.temperature_sensors.values(), *(rule.sensor for rule in rules)):
            thermometer = Thermometer(_BOARD_C if isinstance(one.sensor, BoardSensor) else AMBIENT_C)
            if self._fit_sensor(one.section, one.sensor, thermometer):
                self.thermometers[one.section] = thermometer

    def _fit_sensor(self, section: str, sensor: Sensor, source: HeaterBlock | Thermometer) -> bool:
        """False if nothing is wired for it, or if its pin has a sensor already."""
        if isinstance(sensor, SpiSensor):
            select = self.pin(sensor.bus.cs_pin)
            if select.spi_device is not None:
                return False
            select.spi_device = self.converters[section] = Converter(sensor, source.digital_reading_c)
            self.boards[sensor.bus.cs_pin.board].on_power_loss.append(self.converters[section].lose_power)
            return True
        if isinstance(sensor, CombinedSensor):
            for name in sensor.sources if isinstance(source, HeaterBlock) else ():  # They are on its block.
                if name in self.machine.temperature_sensors:
                    self._fit_sensor(name, self.machine.temperature_sensors[name].sensor, source)
            return False
        analog = self._analog_sensor(sensor)
        if analog is None or analog[0].voltage is not None:
            return False
        analog[0].voltage = partial(source.voltage, analog[1])
        return True

    def _analog_sensor(
        self, sensor: Thermistor | VoltageSensor | ResistanceSensor | BoardSensor | HostSensor
    ) -> tuple[Pin, Callable[[float], float]] | None:
        if isinstance(sensor, HostSensor):
            return None
        if not isinstance(sensor, BoardSensor):
            return self.pin(sensor.pin), sensor_curve(sensor)
        board = self.boards[sensor.board]
        thermometer = board.chip.thermometer
        if thermometer is None:
            return None
        return board.pins[THERMOMETER_PIN], lambda at_c: thermometer.volts(at_c) / _ADC_REFERENCE_V

    def _output(self, wire: PinConfig) -> Pin:
        wires = each_pin(wire)
        return joined(wires, [self.pin(each) for each in wires]) if len(wires) > 1 else self.pin(wire)

    def _load(self, wire: PinConfig) -> Load:
        return Load(wire, self._output(wire), self.timeline)

    def _led(self, led: Led) -> Neopixels | Dotstars | PwmLamp:
        wiring = led.wiring
        if isinstance(wiring, NeopixelChain):
            neopixels = Neopixels(wiring)
            self.pin(wiring.pin).receive_pulses = neopixels.receive
            return neopixels
        if isinstance(wiring, DotstarChain):
            self.pin(wiring.clock_pin).spi_device = dotstars = Dotstars(wiring, led.count)
            return dotstars
        return PwmLamp({channel: self._load(wire) for channel, wire in wiring.pins.items()})

    def _fan(self, fan: Fan) -> Load:
        load = self._load(fan.pin)
        if fan.tachometer_pin:
            self.pin(fan.tachometer_pin).edge_count = lambda: (
                2 * fan.tachometer_pulses_per_turn * load.turns()
            )
        return load

    def _digipot(self, bus: SpiBus) -> Ad5206:
        self.pin(bus.cs_pin).spi_device = digipot = Ad5206(_bus_pins(bus))
        return digipot

    def _accelerometer(self, config: Accelerometer) -> AccelerometerChip:
        chip = ACCELEROMETER_CHIPS[config.chip](config, self.effector, self.conditions, self.timeline)
        if isinstance(config.bus, I2cBus):
            self.boards[config.board_name].pins[i2c_place(config.bus.address)].i2c_device = chip
        else:
            self.pin(config.bus.cs_pin).spi_device = chip
        return chip

    def _contact(self, wire: PinConfig, is_pressed: bool = False) -> Contact:
        """A pin that the configuration uses twice has one contact."""
        pin = self.pin(wire)
        if not isinstance(pin.switch, Contact):
            pin.switch = Contact(wire, self.mechanics, is_pressed)
        return pin.switch

    def _button(self, button: Button) -> Contact:
        if button.analog_range_ohm is None:
            return self._contact(button.pin)
        contact = Contact(button.pin, self.mechanics)
        pin, ohm = self.pin(button.pin), sum(button.analog_range_ohm) / 2
        others = pin.voltage or (lambda: 1.0)
        pin.voltage = lambda: ohm / (ohm + button.analog_pullup_ohm) if contact.is_triggered() else others()
        return contact

    def _filament_sensor(self, sensor: FilamentSensor, wire: PinConfig) -> Contact:
        if sensor.detection_length_mm is None:
            return self._contact(wire, is_pressed=True)
        self.pin(wire).switch = encoder = FilamentEncoder(wire, self.mechanics, _ENCODER_PITCH_MM)
        return encoder


def _bus_pins(bus: SpiBus) -> tuple[str, ...]:
    return tuple(wire.name for wire in bus.software_pins or ())
