"""`[filament_switch_sensor]` and `[filament_motion_sensor]`."""

import math
from functools import partial
from typing import TYPE_CHECKING

from msgspec import field

from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.gcode.session import Settings
from gcode_host.gcode.status import Fields
from gcode_host.gcode.syntax import Command
from gcode_host.motion.moves import Access
from machines.section import Script
from machines.sections.filament_sensor import FilamentSensor

if TYPE_CHECKING:
    from gcode_host.printer.hardware.inputs import Switch
    from gcode_host.printer.hardware.motors import Motor
    from gcode_host.printer.hardware.parts import Parts
    from gcode_host.printer.hardware.setup import Planner
    from gcode_host.printer.machinery import Machinery

_ENCODER_POLL_S = 0.25


class DisabledSensors(Settings):
    names: dict[str, bool] = field(default_factory=dict)


def install(interpreter: Interpreter) -> None:
    interpreter.session.add(DisabledSensors())
    interpreter.handlers |= {
        "SET_FILAMENT_SENSOR": _set_sensor,
        "QUERY_FILAMENT_SENSOR": _query_filament_sensor,
    }
    for name, sensor in interpreter.machine.filament_sensors.items():
        interpreter.status.objects[sensor.section] = partial(_status, interpreter, name)


def wire(planner: "Planner") -> None:
    for sensor in planner.machine.filament_sensors.values():
        if sensor.pin is not None:
            planner.switch(sensor.pin, f"[{sensor.section}] switch_pin")


def build(parts: "Parts") -> None:
    """A sensor's switch is active while there is filament."""
    for sensor in parts.machine.filament_sensors.values():
        switch = parts.add_switch(sensor.section, sensor.debounce_s)
        if sensor.pin is None:
            switch.set_level(True)
        elif sensor.detection_length_mm is None:
            parts.watch(sensor.pin, switch.set_level)
        else:
            encoder = _Encoder(switch, sensor.detection_length_mm, parts.motors["extruder"])
            parts.watch(sensor.pin, encoder.on_edge)
            parts.loop.call_every(_ENCODER_POLL_S, encoder.poll)


def attach(machinery: "Machinery") -> None:
    for sensor in machinery.machine.filament_sensors.values():
        runout = _Runout(machinery, sensor)
        machinery.polls.append(runout.poll)
        machinery.cautions.append(runout.caution)
        machinery.measures[sensor.section] = runout.measured


def _set_sensor(interpreter: Interpreter, command: Command) -> None:
    """Turn a filament sensor on or off."""
    arguments = Arguments(command, "SENSOR", "ENABLE")
    name = arguments.choice("SENSOR", interpreter.machine.filament_sensors)
    interpreter.session[DisabledSensors].names[name] = not arguments.number("ENABLE", 1.0)


def _query_filament_sensor(interpreter: Interpreter, command: Command) -> None:
    """Say whether a sensor detects filament."""
    sensors = interpreter.machine.filament_sensors
    sensor = sensors[Arguments(command, "SENSOR").choice("SENSOR", sensors)]
    is_present = interpreter.status.get(sensor.section)["filament_detected"]
    interpreter.inform(
        f"Filament Sensor {sensor.name}: filament {'detected' if is_present else 'not detected'}"
    )


def _status(interpreter: Interpreter, name: str) -> Fields:
    return {"enabled": not interpreter.session[DisabledSensors].names.get(name), "filament_detected": True}


class _Encoder:
    """Filament is missing or stuck when the extruder feeds the detection length with no edge on the pin."""

    def __init__(self, switch: "Switch", detection_length_mm: float, extruder: "Motor") -> None:
        self._switch = switch
        self._extruder = extruder
        self._steps_allowed = detection_length_mm / extruder.config.step_distance_mm
        self._edge_steps: int | None = None
        switch.set_level(True)

    def on_edge(self, level: bool) -> None:
        self._edge_steps = None
        self._switch.set_level(True)

    def poll(self) -> None:
        if self._extruder.is_enabled and self._switch.is_active:
            self._extruder.ask_position(self._on_position)
        else:
            self._edge_steps = None

    def _on_position(self, steps: int) -> None:
        if self._edge_steps is None:
            self._edge_steps = steps
        elif steps - self._edge_steps > self._steps_allowed:
            self._switch.set_level(False)


class _Runout:
    """It goes by the sensor's level, so that a change during a stall or before the job is not missed."""

    def __init__(self, machinery: "Machinery", sensor: FilamentSensor) -> None:
        self._machinery = machinery
        self._sensor = sensor
        self._switch = machinery.hardware.parts.switches[sensor.section]
        self._switch.on_change = self._on_change
        self._is_runout_known = False
        self._scripted_s = -math.inf

    def measured(self) -> Fields:
        return {"filament_detected": self._switch.is_active}

    def poll(self) -> None:
        machinery = self._machinery
        if self._switch.is_active or not machinery.job_state.has_job:
            self._is_runout_known = False
        elif not self._is_runout_known and self._is_watching and machinery.toolhead.part.exists:
            self._run_out()

    def caution(self) -> str | None:
        """Before a job starts or resumes. An encoder can tell nothing until the filament moves again."""
        if self._sensor.detection_length_mm is not None:
            self._switch.set_level(True)
            return None
        if self._switch.is_active or not self._is_enabled:
            return None
        self._is_runout_known = self._machinery.job_state.has_job  # Resuming anyway is the owner's choice.
        return f"[{self._sensor.section}] finds no filament."

    @property
    def _is_enabled(self) -> bool:
        """A job that is about to turn it off, having been read so far, does not want it either."""
        machinery = self._machinery
        readers = [machinery.interpreter, machinery.job_interpreter][: 1 + machinery.job_state.is_moving]
        return not any(each.session.peek(DisabledSensors).names.get(self._sensor.name) for each in readers)

    @property
    def _is_watching(self) -> bool:
        return self._machinery.job_state.access is Access.PRINTING and self._is_enabled

    def _on_change(self, is_present: bool) -> None:
        if not is_present:
            self.poll()  # Between two polls it may be back.
        elif self._is_enabled and self._machinery.job_state.access is not Access.PRINTING:
            self._run_script(self._sensor.on_insert)

    def _run_out(self) -> None:
        self._is_runout_known = True
        self._machinery.console.complain(f"[{self._sensor.section}] finds no filament.")
        if self._sensor.pause_on_runout:
            self._machinery.request(Script("PAUSE", self._sensor.section))
        self._scripted_s = -math.inf  # A runout is never passed over, however soon it follows an insertion.
        self._run_script(self._sensor.on_runout)

    def _run_script(self, script: Script | None) -> None:
        now_s = self._machinery.loop.now_s()
        if script and now_s - self._scripted_s >= self._sensor.event_delay_s:
            self._scripted_s = now_s
            self._machinery.request(script)
