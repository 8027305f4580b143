"""Kalico's `control: mpc`: MPC_SET, MPC_CALIBRATE, and what the model is told of the fan and the filament."""

from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from gcode_host.errors import HostError
from gcode_host.extras.configfile import Finding, report
from gcode_host.extras.fan import Fan
from gcode_host.extras.heaters import note_reading, require_room_to_overshoot, set_target
from gcode_host.gcode.arguments import Arguments, number
from gcode_host.gcode.events import Question
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.moves import Access, Event
from gcode_host.waiting import Steps, until
from machines.model import Machine
from machines.sections.mpc import Mpc, ThermalModel

if TYPE_CHECKING:
    from gcode_host.printer.hardware.mpc_control import Surroundings
    from gcode_host.printer.machinery import Machinery

_NUMBERS = {
    "FILAMENT_DIAMETER": "filament_diameter_mm",
    "FILAMENT_DENSITY": "filament_density_g_cm3",
    "FILAMENT_HEAT_CAPACITY": "filament_heat_capacity_j_g_k",
    "BLOCK_HEAT_CAPACITY": "block_heat_capacity_j_k",
    "SENSOR_RESPONSIVENESS": "sensor_responsiveness_per_s",
    "AMBIENT_TRANSFER": "ambient_transfer_w_k",
}
_LEAST_TARGET_C = 60.0
_MOST_FAN_SPEEDS = 21
_FEED_WINDOW_S = 0.3


class SetMpc(Event, frozen=True):
    is_kept = True

    heater: str
    changes: dict[str, Any]  # from the configuration, by field of `Mpc` or of `ThermalModel`


class CalibrateMpc(Question, frozen=True):
    """Measure a heater's model, and turn it off. Reply: a Finding."""

    allowed_until = Access.NO_JOB

    heater: str
    target_c: float
    fan_speeds: int


def install(interpreter: Interpreter) -> None:
    heaters = _controls(interpreter.machine)
    interpreter.session.declare(SetMpc, (SetMpc(name, {}) for name in heaters))
    if heaters:
        interpreter.handlers |= {"MPC_SET": _set_mpc, "MPC_CALIBRATE": _calibrate}


def attach(machinery: "Machinery") -> None:
    from gcode_host.printer.hardware.mpc_control import MpcControl

    controls = {}
    configured = _controls(machinery.machine)
    for name, settings in configured.items():
        heater = machinery.hardware.parts.heaters[name]
        assert isinstance(heater.control, MpcControl)
        control = controls[name] = heater.control
        control.sense = partial(_surroundings, machinery, name, settings)
        machinery.measures[heater.config.section] = lambda control=control: {
            "control_stats": control.status()
        }  # type: ignore[misc]

    def set_mpc(event: SetMpc) -> None:
        controls[event.heater].settings = _changed(configured[event.heater], event.changes)

    machinery.performers |= {SetMpc: set_mpc, CalibrateMpc: partial(_measure_model, machinery)}


def _controls(machine: Machine) -> dict[str, Mpc]:
    return {
        name: heater.control for name, heater in machine.heaters.items() if isinstance(heater.control, Mpc)
    }


def _changed(settings: Mpc, changes: dict[str, Any]) -> Mpc:
    of_model = {name: value for name, value in changes.items() if name in ThermalModel.__struct_fields__}
    others = {name: value for name, value in changes.items() if name not in of_model}
    return replace(settings, model=settings.model and replace(settings.model, **of_model), **others)


def _set_mpc(interpreter: Interpreter, command: Command) -> None:
    """Tell a heater's model about the filament, or change the model."""
    arguments = Arguments(command, "HEATER", "FAN_AMBIENT_TRANSFER", "FILAMENT_TEMP", *_NUMBERS)
    name = arguments.choice("HEATER", _controls(interpreter.machine))
    changes: dict[str, Any] = {
        field: arguments.number(parameter, at_least=1e-4)
        for parameter, field in _NUMBERS.items()
        if parameter in arguments
    }
    if transfers := arguments.text("FAN_AMBIENT_TRANSFER", ""):
        changes["fan_ambient_transfer_w_k"] = [
            number(command, "FAN_AMBIENT_TRANSFER", each) for each in transfers.split(",")
        ]
        if min(changes["fan_ambient_transfer_w_k"]) < 0:
            raise Refusal("syntax", f"FAN_AMBIENT_TRANSFER of {command.name} cannot be negative")
    if source := arguments.text("FILAMENT_TEMP", "").lower():
        changes["filament_temperature_c"] = (
            None if source in ("ambient", "sensor") else arguments.number("FILAMENT_TEMP")
        )
    interpreter.emit(SetMpc(name, interpreter.session.last(SetMpc, name).changes | changes))


def _calibrate(interpreter: Interpreter, command: Command) -> Chunks:
    """Measure a HEATER's thermal model: heat it from cold to TARGET, and hold that at several fan speeds."""
    arguments = Arguments(command, "HEATER", "TARGET", "FAN_BREAKPOINTS")
    name = arguments.choice("HEATER", _controls(interpreter.machine))
    target_c = arguments.number("TARGET", 200.0 if name == "extruder" else 90.0, at_least=_LEAST_TARGET_C)
    fan_speeds = int(arguments.number("FAN_BREAKPOINTS", 3.0, at_least=2, at_most=_MOST_FAN_SPEEDS))
    require_room_to_overshoot(interpreter, name, target_c)
    set_target(interpreter, name, 0.0)
    finding = yield from interpreter.ask(CalibrateMpc(name, target_c, fan_speeds))
    note_reading(interpreter, name, target_c)
    report(interpreter, finding)


def _surroundings(machinery: "Machinery", heater: str, settings: Mpc) -> "Surroundings":
    from gcode_host.printer.hardware.mpc_control import Surroundings

    parts = machinery.hardware.parts
    ambient = parts.sensors.get(settings.ambient_sensor or "")
    return Surroundings(
        fan_speed=parts.device(Fan, settings.cooling_fan).speed if settings.cooling_fan else 0.0,
        feed_mm_s=_feed_mm_s(machinery) if heater == "extruder" else 0.0,
        ambient_c=ambient.temperature_c if ambient and ambient.is_trusted else None,
    )


def _feed_mm_s(machinery: "Machinery") -> float:
    """Until the next reading, by the steps that are planned."""
    if machinery.hardware.fault is not None:
        return 0.0
    now_s = machinery.hardware.now_print_s()
    timeline = machinery.player.timeline
    now = timeline.locate(now_s)
    soon = timeline.locate(now_s + _FEED_WINDOW_S)
    return (soon.filament_mm - now.filament_mm) / _FEED_WINDOW_S if now and soon else 0.0


def _measure_model(machinery: "Machinery", event: CalibrateMpc) -> Steps:
    from gcode_host.printer.calibration.thermal_model import ModelTest

    parts = machinery.hardware.parts
    settings = _controls(machinery.machine)[event.heater]
    heater = parts.heaters[event.heater]
    fan = parts.device(Fan, settings.cooling_fan) if settings.cooling_fan else None
    if fan and fan.config.rule:
        raise HostError(
            f"[{settings.cooling_fan}] sets its own speed, so it cannot be calibrated as cooling_fan."
        )
    usual_control = heater.control
    usual_speed = fan.speed if fan else 0.0
    sense = partial(_surroundings, machinery, event.heater, settings)
    test = heater.control = ModelTest(settings, heater.config.max_power, sense)
    try:
        for stage in test.stages(event.target_c, event.fan_speeds if fan else 1):
            machinery.console.inform(stage.title)
            heater.set_target(stage.target_c)
            if fan:
                fan.set_speed(stage.fan_speed)
            yield from until(lambda stage=stage: stage.is_over() or heater.target_c != stage.target_c)  # type: ignore[misc]
            if heater.target_c != stage.target_c:
                raise HostError("The calibration was interrupted: the heater's target changed.")
    finally:
        heater.set_target(0.0)
        heater.control = usual_control
        if fan:
            fan.set_speed(usual_speed)
    options = test.options()
    text = "\n".join(f"{option}: {value}" for option, value in options.items())
    event.reply.value = Finding(text, {heater.config.section: {"control": "mpc", **options}})
