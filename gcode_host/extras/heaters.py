"""Heaters, and the prediction of when the hotend is hot enough to extrude."""

import math
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct, field

from gcode_host.extras.gcode_move import require_only_tool
from gcode_host.extras.pressure_advance import Smoothing
from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.events import Words
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.session import Settings
from gcode_host.gcode.status import Fields
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.moves import Barrier, Event, Origin
from gcode_host.waiting import until
from machines.model import Machine
from machines.sections.temperature_fan import TemperatureFanRule

if TYPE_CHECKING:
    from gcode_host.printer.hardware.heaters import Heater
    from gcode_host.printer.hardware.parts import Parts
    from gcode_host.printer.machinery import Machinery

_OVERSHOOT_C = 2.0
_TEST_OVERSHOOT_C = 10.0
_BED_C_S, _HOTEND_C_S = 0.4, 2.0  # for the length of a wait


# A typical hotend, for a job that does not wait. A live printer goes by the sensor.
ROOM_C = 25.0
_HEATING_C_S = 2.0
_COOLING_C_S = 1.5


class Ramp(Struct, frozen=True):
    """A heater that was at `from_c` at nominal time `from_s`, and has been heading for its target since."""

    target_c: float = 0.0
    from_c: float = ROOM_C
    from_s: float = 0.0

    @property
    def end_c(self) -> float:
        return max(self.target_c, ROOM_C)

    def temperature_c(self, now_s: float) -> float:
        elapsed_s = max(now_s - self.from_s, 0.0)
        if self.end_c >= self.from_c:
            return min(self.from_c + _HEATING_C_S * elapsed_s, self.end_c)
        return max(self.from_c - _COOLING_C_S * elapsed_s, self.end_c)

    def passes_s(self, temperature_c: float) -> float:
        """When it passes a temperature that lies on its way."""
        rise_c = temperature_c - self.from_c
        return self.from_s + (rise_c / _HEATING_C_S if rise_c > 0 else -rise_c / _COOLING_C_S)


class Heating(Settings):
    lasts_from = Origin.WHILE_PRINTING

    ramps: dict[str, Ramp] = field(default_factory=dict)
    printing_c: float = 0.0  # the hotend's last target that was hot enough to print with


class SetTemperature(Event, frozen=True):
    is_kept = True
    lasts_from = Origin.TYPED_IN_PAUSE

    heater: str  # a key of `Machine.heaters`
    target_c: float

    @property
    def is_allowed_after_fault(self) -> bool:  # type: ignore[override]
        return not self.target_c


class WaitForHeater(Barrier, frozen=True):
    """Wait until the heater has settled at its target."""

    is_wait = True

    heater: str


class WaitForTemperature(Barrier, frozen=True):
    """Wait until a reading is within bounds, either of which may be infinite."""

    is_wait = True

    section: str  # of a heater, a temperature sensor or a temperature fan
    min_c: float
    max_c: float


class ReportTemperatures(Words, frozen=True):
    pass


def install(interpreter: Interpreter) -> None:
    machine = interpreter.machine
    interpreter.session.add(Heating(dict.fromkeys(machine.heaters, Ramp())))
    interpreter.session.declare(SetTemperature, (SetTemperature(name, 0.0) for name in machine.heaters))
    heaters = [heater.section for heater in machine.heaters.values()]
    available = {"available_heaters": heaters, "available_sensors": [*heaters, *_other_sensors(machine)]}
    reading = dict.fromkeys(("temperature", "measured_min_temp", "measured_max_temp"), ROOM_C)
    interpreter.status.objects |= {
        "heaters": {**available, "available_monitors": []}.copy,
        **{heater.section: partial(_status, interpreter, name) for name, heater in machine.heaters.items()},
        **dict.fromkeys(machine.temperature_sensors, reading.copy),
    }
    interpreter.handlers |= {
        "M104": partial(_heat, "extruder", False),
        "M105": _report_temperatures,
        "M109": partial(_heat, "extruder", True),
        "M140": partial(_heat, "heater_bed", False),
        "M190": partial(_heat, "heater_bed", True),
        "M116": _wait_for_heaters,
        "SET_HEATER_TEMPERATURE": _set_heater_temperature,
        "TURN_OFF_HEATERS": turn_off_heaters,
        "TEMPERATURE_WAIT": _wait_for_temperature,
    }
    if "extruder" in machine.heaters:
        interpreter.followers.append(partial(_predict_extrusion, interpreter))
        _predict_extrusion(interpreter)


def attach(machinery: "Machinery") -> None:
    heaters = machinery.hardware.parts.heaters

    def set_temperature(event: SetTemperature) -> None:
        heaters[event.heater].set_target(event.target_c)
        if event.target_c:
            machinery.note_activity()

    machinery.performers |= {
        SetTemperature: set_temperature,
        WaitForHeater: lambda event: until(lambda: heaters[event.heater].has_reached_target),
        WaitForTemperature: lambda event: until(partial(_reads_within, machinery.hardware.parts, event)),
        ReportTemperatures: lambda _: machinery.console.say(_readings(machinery)),
    }


def can_print_at(machine: Machine, target_c: float) -> bool:
    return machine.extruder is not None and target_c > 0 and target_c >= machine.extruder.min_extrude_temp_c


def adopt_heaters(interpreter: Interpreter, heaters: Mapping[str, "Heater"]) -> None:
    """Predict from how the heaters really are, since a fault or the printer itself may have set them."""
    for name, heater in heaters.items():
        _predict(interpreter, name, heater.target_c, heater.temperature_c)
        interpreter.session.keep(SetTemperature(name, heater.target_c))


def set_target(interpreter: Interpreter, name: str, target_c: float) -> None:
    heater = interpreter.machine.heaters[name]
    low_c = heater.min_temp_c
    high_c = heater.max_temp_c
    if target_c and not low_c <= target_c <= high_c:
        raise Refusal("temperature", f"{target_c:g} °C is outside {name}'s range, {low_c:g} to {high_c:g} °C")
    if target_c and heater.why_kept_off:
        raise Refusal("temperature", f"{name} is kept off, because {heater.why_kept_off}")
    _predict(interpreter, name, target_c, _predicted_c(interpreter, name))
    if name == "extruder" and can_print_at(interpreter.machine, target_c):
        interpreter.session[Heating].printing_c = target_c
    interpreter.emit(SetTemperature(name, target_c))


def require_room_to_overshoot(interpreter: Interpreter, name: str, target_c: float) -> None:
    """For a calibration, which drives the heater at full power right up to its target."""
    if target_c > (highest_c := interpreter.machine.heaters[name].max_temp_c - _TEST_OVERSHOOT_C):
        raise Refusal(
            "temperature", f"the test overshoots, so {name}'s TARGET can be at most {highest_c:g} °C"
        )


def note_reading(interpreter: Interpreter, name: str, temperature_c: float) -> None:
    """The temperature is known, as at the end of a wait."""
    _predict(interpreter, name, interpreter.session[Heating].ramps[name].target_c, temperature_c)


def _predicted_c(interpreter: Interpreter, name: str) -> float:
    return interpreter.session[Heating].ramps[name].temperature_c(float(interpreter.state["nominal_s"]))


def _predict(interpreter: Interpreter, name: str, target_c: float, now_c: float) -> None:
    interpreter.session[Heating].ramps[name] = Ramp(target_c, now_c, float(interpreter.state["nominal_s"]))
    if name == "extruder":
        _predict_extrusion(interpreter)


def _predict_extrusion(interpreter: Interpreter) -> None:
    """Tell the kernel the span of time in which the hotend will be hot enough."""
    assert interpreter.machine.extruder is not None
    ramp = interpreter.session[Heating].ramps["extruder"]
    hot_c = interpreter.machine.extruder.min_extrude_temp_c
    is_hot = ramp.from_c >= hot_c
    ends_hot = ramp.end_c >= hot_c
    state = interpreter.state
    state["hot_from_s"] = -math.inf if is_hot else ramp.passes_s(hot_c) if ends_hot else math.inf
    state["hot_until_s"] = ramp.passes_s(hot_c) if is_hot and not ends_hot else math.inf


def _heat(name: str, waits: bool, interpreter: Interpreter, command: Command) -> Chunks:
    """Set a temperature; M109 and M190 wait for it."""
    words = command.words("SRT")
    target_c = words.get("S", words.get("R", 0.0))
    if target_c == 0 and (name not in interpreter.machine.heaters or words.get("T", 0) != 0):
        return  # what the machine lacks is off already
    require_only_tool(command, words)
    if name not in interpreter.machine.heaters:
        interpreter.warn_once("ignored-command", f"{command.name} is skipped: this machine has no [{name}]")
        return
    set_target(interpreter, name, target_c)
    if waits and target_c:
        yield from _wait_for_heater(interpreter, name)


def _wait_for_heater(interpreter: Interpreter, name: str) -> Chunks:
    target_c = interpreter.session[Heating].ramps[name].target_c
    _doubt_cooling(interpreter, name, target_c)
    _predict_arrival(interpreter, name, target_c)
    return interpreter.barrier(WaitForHeater(name))


def _doubt_cooling(interpreter: Interpreter, name: str, temperature_c: float) -> None:
    if temperature_c < ROOM_C:
        message = f"this wait may never end: {name} cannot cool to {temperature_c:g} °C in a warmer room"
        interpreter.forecast("endless-wait", message)


def _predict_arrival(interpreter: Interpreter, name: str, temperature_c: float) -> None:
    """While the job waits for one heater, the others go on warming or cooling."""
    heaters = interpreter.session[Heating].ramps
    now_s = float(interpreter.state["nominal_s"])
    wait_s = abs(temperature_c - _predicted_c(interpreter, name)) / (
        _HOTEND_C_S if name == "extruder" else _BED_C_S
    )
    for each, ramp in list(heaters.items()):
        note_reading(interpreter, each, temperature_c if each == name else ramp.temperature_c(now_s + wait_s))


def _wait_for_heaters(interpreter: Interpreter, command: Command) -> Chunks:
    """Wait for every heater that is on."""
    for name in interpreter.machine.heaters:
        if interpreter.session[Heating].ramps[name].target_c:
            yield from _wait_for_heater(interpreter, name)


def _set_heater_temperature(interpreter: Interpreter, command: Command) -> None:
    """Set any heater's target."""
    arguments = Arguments(command, "HEATER", "TARGET")
    set_target(
        interpreter, arguments.choice("HEATER", interpreter.machine.heaters), arguments.number("TARGET", 0.0)
    )


def turn_off_heaters(interpreter: Interpreter, command: Command) -> None:
    """Turn off every heater."""
    for name in interpreter.machine.heaters:
        set_target(interpreter, name, 0.0)


def _wait_for_temperature(interpreter: Interpreter, command: Command) -> Chunks:
    """Wait until a sensor reads above MINIMUM, below MAXIMUM, or between them."""
    arguments = Arguments(command, "SENSOR", "MINIMUM", "MAXIMUM")
    machine = interpreter.machine
    heaters = {key: heater for heater in machine.heaters.values() for key in (heater.name, heater.section)}
    sensor = arguments.choice("SENSOR", [*heaters, *_other_sensors(machine)])
    if "MINIMUM" not in arguments and "MAXIMUM" not in arguments:
        raise Refusal("syntax", f"{command.name} needs MINIMUM= or MAXIMUM=")
    min_c = arguments.number("MINIMUM", -math.inf)
    max_c = arguments.number("MAXIMUM", math.inf, above=min_c)
    _doubt_cooling(interpreter, sensor, max_c)
    if sensor in heaters:
        _predict_wait(interpreter, heaters[sensor].name, min_c, max_c)
        sensor = heaters[sensor].section
    return interpreter.barrier(WaitForTemperature(sensor, min_c, max_c))


def _predict_wait(interpreter: Interpreter, name: str, min_c: float, max_c: float) -> None:
    now_c = _predicted_c(interpreter, name)
    ramp = interpreter.session[Heating].ramps[name]
    never_rises = max(now_c, ramp.end_c + _OVERSHOOT_C) < min_c
    never_falls = min(now_c, ramp.target_c - _OVERSHOOT_C) > max_c
    if never_rises or never_falls:
        interpreter.forecast(
            "endless-wait",
            f"TEMPERATURE_WAIT may never end: {name} is set to {ramp.target_c:g} °C, "
            f"and would have to reach {min_c if never_rises else max_c:g} °C",
        )
    _predict_arrival(interpreter, name, min(max(now_c, min_c), max_c))


def _report_temperatures(interpreter: Interpreter, command: Command) -> None:
    """Report the temperatures."""
    interpreter.emit(ReportTemperatures())


def _other_sensors(machine: Machine) -> list[str]:
    fans = [section for section, fan in machine.fans.items() if isinstance(fan.rule, TemperatureFanRule)]
    return [*machine.temperature_sensors, *fans]


def _status(interpreter: Interpreter, name: str) -> Fields:
    temperature_c = _predicted_c(interpreter, name)
    extruder = interpreter.machine.extruder
    target_c = interpreter.session.last(SetTemperature, name).target_c
    fields: Fields = {"temperature": round(temperature_c, 2), "target": target_c, "power": 0.0}
    if extruder and name == "extruder":
        fields["can_extrude"] = temperature_c >= extruder.min_extrude_temp_c
        fields["pressure_advance"] = float(interpreter.state["advance_s"])
        fields["smooth_time"] = interpreter.session[Smoothing].wanted_s
        fields["motion_queue"] = "extruder"
    return fields


def _reads_within(parts: "Parts", wait: WaitForTemperature) -> bool:
    sensor = parts.sensors[wait.section]
    smoothed = (heater for heater in parts.heaters.values() if heater.sensor is sensor)
    return sensor.is_trusted and wait.min_c <= next(smoothed, sensor).temperature_c <= wait.max_c


def _readings(machinery: "Machinery") -> str:
    parts = machinery.hardware.parts
    readings = [(it.config.gcode_id, it.temperature_c, it.target_c) for it in parts.heaters.values()]
    readings += [
        (sensor.gcode_id, parts.sensors[section].temperature_c, 0.0)
        for section, sensor in machinery.machine.temperature_sensors.items()
    ]
    named = sorted(reading for reading in readings if reading[0])
    return " ".join(f"{label}:{now_c:.1f} /{target_c:.1f}" for label, now_c, target_c in named) or "T:0"
