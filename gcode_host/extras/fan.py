"""Fans: those that G-code sets, and those that follow heaters, motors or a temperature."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from gcode_host.extras.heaters import ROOM_C
from gcode_host.gcode.arguments import Arguments, require
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.gcode.status import Fields
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.moves import Event, Origin
from machines.sections.control import Pid
from machines.sections.controller_fan import ControllerFanRule
from machines.sections.fan import Fan as FanConfig
from machines.sections.heater_fan import HeaterFanRule
from machines.sections.temperature_fan import TemperatureFanRule

if TYPE_CHECKING:
    from gcode_host.printer.hardware.outputs import Settable
    from gcode_host.printer.hardware.parts import Parts
    from gcode_host.printer.hardware.setup import Planner
    from gcode_host.printer.hardware.tachometer import Tachometer
    from gcode_host.printer.machinery import Machinery

_RISE_THAT_NEEDS_A_KICK = 0.5
_NOTABLE_CHANGE = 0.05


class SetFan(Event, frozen=True):
    is_timed = True
    is_kept = True
    lasts_from = Origin.WHILE_PRINTING

    fan: str  # a key of `Machine.fans`
    power: float  # 0 to 1


class SetFanTarget(Event, frozen=True):
    is_kept = True

    fan: str  # a key of `Machine.fans`, with a `TemperatureFanRule`
    target_c: float
    min_speed: float
    max_speed: float


def install(interpreter: Interpreter) -> None:
    session = interpreter.session
    session.declare(SetFan)
    session.declare(SetFanTarget)
    for section, fan in interpreter.machine.fans.items():
        if fan.rule is None:
            session.keep(SetFan(section, 0.0))
        elif isinstance(fan.rule, TemperatureFanRule):
            session.keep(SetFanTarget(section, fan.rule.target_c, fan.rule.min_speed, fan.rule.max_speed))
        interpreter.status.objects[section] = partial(_status, interpreter, fan)
    interpreter.handlers |= {
        "M106": _set_part_fan,
        "M107": _set_part_fan,
        "SET_FAN_SPEED": _set_fan_speed,
        "SET_TEMPERATURE_FAN_TARGET": _set_fan_target,
    }


def wire(planner: "Planner") -> None:
    for section, fan in planner.machine.fans.items():
        shutdown_value = min(fan.shutdown_speed, fan.max_power)
        if not fan.hardware_pwm and shutdown_value:
            shutdown_value = 1.0  # A board that is shut down cannot pulse a pin, and stopping would be worse.
        pulsing = {"cycle_s": fan.cycle_s, "hardware_pwm": fan.hardware_pwm}
        planner.output(section, fan.pin, f"[{section}] pin", shutdown_value=shutdown_value, **pulsing)
        if fan.enable_pin:
            use = f"[{section}] enable_pin"
            planner.output(f"{section} enable", fan.enable_pin, use, shutdown_value=float(shutdown_value > 0))
        if fan.tachometer_pin:
            planner.counter(section, fan.tachometer_pin, f"[{section}] tachometer_pin")
        if isinstance(fan.rule, TemperatureFanRule):
            planner.sensor(section, fan.rule.sensor.sensor)


def build(parts: "Parts") -> None:
    for section, config in parts.machine.fans.items():
        fan = parts.devices[section] = Fan(config, parts.outputs)
        if isinstance(config.rule, HeaterFanRule):
            fan.follow = partial(_heater_fan_speed, parts, config.rule)
        elif isinstance(config.rule, ControllerFanRule):
            fan.follow = _ControllerFanSpeed(parts, config.rule)
        elif isinstance(config.rule, TemperatureFanRule):
            fan = parts.devices[section] = TemperatureFan(config, parts, config.rule)
        if config.tachometer_pin:
            fan.tachometer = parts.tachometer(config)


def attach(machinery: "Machinery") -> None:
    device = machinery.hardware.parts.device
    machinery.timed_performers[SetFan] = lambda it, print_s: device(Fan, it.fan).set_speed(it.power, print_s)
    machinery.performers[SetFanTarget] = lambda it: device(TemperatureFan, it.fan).set_target(it)


def duty_at(config: FanConfig, speed: float) -> float:
    return speed * config.max_power if speed >= config.off_below else 0.0


def _set_part_fan(interpreter: Interpreter, command: Command) -> None:
    """Set the part fan, from 0 to 255."""
    words = command.words("SPT")
    require(command, words, "S", at_least=0)
    power = min(words.get("S", 255.0) / 255, 1.0) if command.name == "M106" else 0.0
    # Slicers call the part fan P0 or P1. Higher numbers are other fans.
    if "fan" in interpreter.machine.fans and words.get("P", 0) <= 1:
        interpreter.emit(SetFan("fan", power))
    elif power:
        interpreter.warn_once("ignored-command", "M106 names a fan that this machine lacks, and is skipped")


def _set_fan_speed(interpreter: Interpreter, command: Command) -> None:
    """Set a [fan_generic], from 0 to 1."""
    arguments = Arguments(command, "FAN", "SPEED")
    fans = {fan.name: section for section, fan in interpreter.machine.fans.items() if fan.rule is None}
    power = min(arguments.number("SPEED", at_least=0), 1.0)
    interpreter.emit(SetFan(fans[arguments.choice("FAN", fans)], power))


def _set_fan_target(interpreter: Interpreter, command: Command) -> None:
    """Set a [temperature_fan]'s target and its range of speeds."""
    arguments = Arguments(command, "TEMPERATURE_FAN", "TARGET", "MIN_SPEED", "MAX_SPEED")
    fans = {
        fan.name: (section, fan.rule)
        for section, fan in interpreter.machine.fans.items()
        if isinstance(fan.rule, TemperatureFanRule)
    }
    name = arguments.choice("TEMPERATURE_FAN", fans)
    section, rule = fans[name]
    target_c = arguments.number("TARGET", rule.target_c)
    low_c = rule.sensor.min_temp_c
    high_c = rule.sensor.max_temp_c
    if target_c and not low_c <= target_c <= high_c:
        raise Refusal("temperature", f"{target_c:g} °C is outside {name}'s range, {low_c:g} to {high_c:g} °C")
    before = interpreter.session.last(SetFanTarget, section)
    min_speed = arguments.number("MIN_SPEED", before.min_speed, at_least=0, at_most=1)
    max_speed = arguments.number("MAX_SPEED", before.max_speed, at_least=0, at_most=1)
    if min_speed > max_speed:
        raise Refusal("syntax", f"MIN_SPEED of {command.name} would be above MAX_SPEED")
    interpreter.emit(SetFanTarget(section, target_c, min_speed, max_speed))


def _status(interpreter: Interpreter, fan: FanConfig) -> Fields:
    speed = 0.0 if fan.rule else interpreter.session.last(SetFan, fan.section).power
    fields = {
        "speed": duty_at(fan, speed),
        "rpm": 0.0 if fan.tachometer_pin else None,
        "max_power": fan.max_power,  # This and the next are FLSUN's, whose PAUSE reads them.
        "max_power_factor": 1.0,
    }
    if isinstance(fan.rule, TemperatureFanRule):
        fields |= {
            "temperature": ROOM_C,
            "target": interpreter.session.last(SetFanTarget, fan.section).target_c,
        }
    return fields


class Fan:
    """`compile` drives one too, with outputs that only take note."""

    def __init__(self, config: FanConfig, outputs: Mapping[str, "Settable"]) -> None:
        self.config = config
        self.output = outputs[config.section]
        self.speed = 0.0
        self.follow: Callable[[], float] | None = None
        self.tachometer: Tachometer | None = None
        self.set_by_gcode: tuple[str, ...] = ("target",) if config.rule else ("speed",)
        self._enable = outputs.get(f"{config.section} enable")
        self._duty = 0.0
        self._kick_ends_print_s = -math.inf

    def set_speed(self, speed: float, print_s: float | None = None) -> None:
        """From 0 to 1, at a time in the motion or at once."""
        config = self.config
        duty = duty_at(self.config, speed)
        self.speed = speed
        if duty == self._duty and print_s is not None:
            return
        needs_kick = not self._duty or duty - self._duty > _RISE_THAT_NEEDS_A_KICK
        self._duty = duty
        start_s = max(self.output.soonest_print_s(), print_s or 0.0)
        if self._enable is not None:
            self._enable.set(float(duty > 0), start_s)
        if duty and config.kick_start_s and needs_kick:
            self.output.set(config.max_power, start_s)
            self._kick_ends_print_s = start_s + config.kick_start_s
        self.output.set(duty, max(start_s, self._kick_ends_print_s) if duty else start_s)

    def start(self) -> None:
        self._duty = self.output.value
        self._kick_ends_print_s = -math.inf
        for output in filter(None, (self.output, self._enable)):
            output.set(output.value)
        self.set_speed(self.speed)
        if self.tachometer is not None:
            self.tachometer.start()

    def update(self) -> None:
        if self.follow is not None and (speed := self.follow()) != self.speed:
            self.set_speed(speed)

    def stop(self) -> None:
        if self.config.rule is None:
            self.set_speed(0.0)

    def status(self) -> Fields:
        return {
            "speed": duty_at(self.config, self.speed),
            "rpm": self.tachometer.rpm if self.tachometer else None,
        }


class TemperatureFan(Fan):
    """Cooling is heating in reverse: the fan gets the power that a heater would not."""

    def __init__(self, config: FanConfig, parts: "Parts", rule: TemperatureFanRule) -> None:
        super().__init__(config, parts.outputs)
        self._rule = rule
        self._make_control = partial(parts.make_control, rule.control)
        self._setting = SetFanTarget(config.section, rule.target_c, rule.min_speed, rule.max_speed)
        self._control = self._make_control(rule.max_speed)
        self._sensor = parts.add_sensor(rule.sensor)
        self._sensor.listeners.append(self._on_reading)

    def set_target(self, setting: SetFanTarget) -> None:
        if setting.max_speed != self._setting.max_speed:
            self._control = self._make_control(setting.max_speed)
        self._setting = setting

    def status(self) -> Fields:
        reading = {"temperature": round(self._sensor.temperature_c, 2), "target": self._setting.target_c}
        return super().status() | reading

    def _on_reading(self, time_s: float) -> None:
        setting = self._setting
        speed = setting.max_speed
        if self._sensor.is_trusted:
            speed -= self._control.power(time_s, self._sensor.temperature_c, setting.target_c)
        if speed > 0 or isinstance(self._rule.control, Pid):
            speed = max(speed, setting.min_speed)
        if not setting.target_c:
            speed = 0.0
        if abs(speed - self.speed) >= _NOTABLE_CHANGE or bool(speed) != bool(self.speed):
            self.set_speed(speed)


def _heater_fan_speed(parts: "Parts", rule: HeaterFanRule) -> float:
    heaters = (parts.heaters[name] for name in rule.heaters)
    return rule.speed if any(each.target_c or each.may_be_above(rule.above_c) for each in heaters) else 0.0


class _ControllerFanSpeed:
    def __init__(self, parts: "Parts", rule: ControllerFanRule) -> None:
        self._parts = parts
        self._rule = rule
        self._active_s = -math.inf

    def __call__(self) -> float:
        parts = self._parts
        rule = self._rule
        now_s = self._parts.loop.now_s()
        is_moving = any(parts.motors[name].is_enabled for name in rule.steppers)
        if is_moving or any(parts.heaters[name].target_c for name in rule.heaters):
            self._active_s = now_s
            return rule.speed
        return rule.idle_speed if now_s - self._active_s < rule.idle_timeout_s else 0.0
