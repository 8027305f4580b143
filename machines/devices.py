"""Names on their way to `machines.sections`."""

from machines.pins import NO_PIN, Pin, SpiBus
from machines.section import Script
from machines.sections.ad5206 import Digipot
from machines.sections.bltouch import BlTouch
from machines.sections.control import Pid, Watermark
from machines.sections.controller_fan import ControllerFanRule
from machines.sections.fan import Fan
from machines.sections.filament_sensor import FilamentSensor
from machines.sections.gcode_button import Button
from machines.sections.heater_fan import HeaterFanRule
from machines.sections.heaters import Heater
from machines.sections.mcu import Board
from machines.sections.output_pin import OutputPin
from machines.sections.probe import Probe
from machines.sections.sensor_types import (
    BoardSensor,
    HostSensor,
    ResistanceSensor,
    Sensor,
    Thermistor,
    VoltageSensor,
)
from machines.sections.stepper import Stepper
from machines.sections.temperature_fan import TemperatureFanRule
from machines.sections.temperature_sensor import TemperatureSensor
from machines.sections.tmc import Driver, Uart
from machines.sections.verify_heater import HeatingCheck

__all__ = [
    "NO_PIN",
    "BlTouch",
    "Board",
    "BoardSensor",
    "Button",
    "ControllerFanRule",
    "Digipot",
    "Driver",
    "Fan",
    "FilamentSensor",
    "Heater",
    "HeaterFanRule",
    "HeatingCheck",
    "HostSensor",
    "OutputPin",
    "Pid",
    "Pin",
    "Probe",
    "ResistanceSensor",
    "Script",
    "Sensor",
    "SpiBus",
    "Stepper",
    "TemperatureFanRule",
    "TemperatureSensor",
    "Thermistor",
    "Uart",
    "VoltageSensor",
    "Watermark",
]
