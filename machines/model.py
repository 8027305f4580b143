"""A machine as frozen values, with every default resolved."""

from typing import Any

from msgspec import Struct

from machines.errors import ConfigError
from machines.pins import Pin
from machines.section import Remark
from machines.sections.accelerometer import Accelerometer
from machines.sections.ad5206 import Digipot
from machines.sections.bed_mesh import BedMesh
from machines.sections.delayed_gcode import DelayedGcode
from machines.sections.delta_calibrate import DeltaCalibration
from machines.sections.display_template import DisplayTemplate
from machines.sections.extruder import Extruder
from machines.sections.fan import Fan
from machines.sections.filament_sensor import FilamentSensor
from machines.sections.firmware_retraction import Retraction
from machines.sections.gcode_button import Button
from machines.sections.gcode_macro import Macro
from machines.sections.heaters import Heater
from machines.sections.homing_override import HomingOverride
from machines.sections.idle_timeout import IdleTimeout
from machines.sections.input_shaper import (
    InputShaper,
)
from machines.sections.led import Led
from machines.sections.mcu import Board
from machines.sections.output_pin import OutputPin
from machines.sections.printer import Motion
from machines.sections.probe import Probe
from machines.sections.resonance_tester import ResonanceTester
from machines.sections.servo import Servo
from machines.sections.skew_correction import Skew
from machines.sections.stepper import Stepper
from machines.sections.temperature_sensor import TemperatureSensor
from machines.sections.towers import Tower
from machines.sections.virtual_sdcard import VirtualSdcard


class Machine(Struct, frozen=True):
    name: str
    path: str  # the main file, absolute
    towers: tuple[Tower, Tower, Tower]
    motion: Motion
    boards: tuple[Board, ...]  # "mcu" first; only those that a print needs
    extruder: Extruder | None = None
    imported_from: str | None = None  # "Marlin" or "RepRapFirmware", which it still runs
    bundled: bool = False  # a profile, which SAVE_CONFIG must not write to

    heaters: dict[str, Heater] = {}  # by name, the extruder's too
    fans: dict[str, Fan] = {}  # by section: "fan", "heater_fan hotend"
    temperature_sensors: dict[str, TemperatureSensor] = {}  # by section; [temperature_sensor] only
    output_pins: dict[str, OutputPin] = {}  # by name
    leds: dict[str, Led] = {}  # by name
    display_templates: dict[str, DisplayTemplate] = {}  # by name
    servos: dict[str, Servo] = {}  # by name
    duplicate_pins: frozenset[tuple[str, str]] = frozenset()  # board and name of those with several uses
    static_outputs: tuple[Pin, ...] = ()  # high unless inverted
    digipots: tuple[Digipot, ...] = ()
    buttons: dict[str, Button] = {}  # by name
    kill_pins: tuple[Pin, ...] = ()  # emergency stops
    filament_sensors: dict[str, FilamentSensor] = {}  # by name
    probe: Probe | None = None
    accelerometers: dict[str, Accelerometer] = {}  # by section
    resonance_tester: ResonanceTester | None = None
    homing_heaters: tuple[str, ...] = ()  # off while homing and probing

    arc_resolution_mm: float | None = None
    input_shaper: InputShaper | None = None
    bed_mesh: BedMesh | None = None
    skew_profiles: dict[str, Skew] | None = None  # None with no [skew_correction]; none is active at first
    retraction: Retraction | None = None
    delta_calibration: DeltaCalibration | None = None
    force_move_enabled: bool = False

    macros: dict[str, Macro] = {}  # by name, in the file's order
    delayed_gcodes: dict[str, DelayedGcode] = {}
    homing_override: HomingOverride | None = None
    idle_timeout: IdleTimeout = IdleTimeout()
    variables_path: str | None = None
    respond_prefix: str = "echo:"
    recover_velocity_mm_s: float = 50.0
    virtual_sdcard: VirtualSdcard | None = None

    ignored: tuple[Remark, ...] = ()
    ignored_commands: frozenset[str] = frozenset()  # those of ignored sections, such as SET_LED
    chip_selects: tuple[Pin, ...] = ()  # of every SPI device in the file, ignored or not
    stand_ins: dict[str, dict[str, Any]] = {}  # the status that macros read in place of ignored sections
    unsupported: tuple[Remark, ...] = ()
    files: tuple[str, ...] = ()  # every file that was read
    config: dict[str, dict[str, str]] = {}  # the text of every option, by section as written
    settings: dict[str, dict[str, Any]] = {}  # typed and with defaults, by section in lower case

    @property
    def steppers(self) -> tuple[Stepper, ...]:
        """Towers a, b and c, then the extruder if there is one."""
        towers = tuple(tower.stepper for tower in self.towers)
        return (*towers, self.extruder.stepper) if self.extruder else towers

    @property
    def all_boards(self) -> tuple[Board, ...]:
        """With those that carry only accelerometers, which may well be unplugged."""
        own = (each.own_board for each in self.accelerometers.values() if each.own_board)
        return (*self.boards, *dict.fromkeys(own))

    def require_printable(self) -> None:
        """Refuse, by name, whatever affects motion, heat or safety and cannot be honoured."""
        if self.unsupported:
            reasons = "".join(f"\n  {remark}" for remark in self.unsupported)
            raise ConfigError(f"{self.name} can be checked and previewed, but not printed on:{reasons}")
