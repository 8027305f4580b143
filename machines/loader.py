"""From a file or a profile's name to a Machine."""

import re
from os import PathLike
from pathlib import Path

import msgspec
from msgspec.structs import replace

from machines.config import Config
from machines.errors import ConfigError, did_you_mean
from machines.model import Machine
from machines.reader import Reader
from machines.sections.accelerometer import parse_accelerometers
from machines.sections.ad5206 import parse_digipots
from machines.sections.bed_mesh import parse_bed_mesh
from machines.sections.delayed_gcode import parse_delayed_gcodes
from machines.sections.delta_calibrate import parse_delta_calibration
from machines.sections.display import parse_kill_pins
from machines.sections.display_template import parse_display_templates
from machines.sections.extruder import parse_extruder
from machines.sections.fan import parse_fans
from machines.sections.filament_sensor import parse_filament_sensors
from machines.sections.firmware_retraction import parse_retraction
from machines.sections.gcode_button import parse_buttons
from machines.sections.gcode_macro import parse_macros
from machines.sections.heaters import parse_heaters
from machines.sections.homing_heaters import parse_homing_heaters
from machines.sections.homing_override import parse_homing_override
from machines.sections.idle_timeout import parse_idle_timeout
from machines.sections.input_shaper import parse_input_shaper
from machines.sections.led import parse_leds
from machines.sections.mcu import parse_boards
from machines.sections.output_pin import parse_output_pins
from machines.sections.printer import delta_radius_mm, parse_motion, require_delta
from machines.sections.probe import parse_probe
from machines.sections.resonance_tester import parse_resonance_tester
from machines.sections.respond import parse_respond_prefix
from machines.sections.save_variables import parse_variables_path
from machines.sections.sensor_types import SensorTypes
from machines.sections.servo import parse_servos
from machines.sections.skew_correction import parse_skew_profiles
from machines.sections.static_digital_output import parse_static_outputs
from machines.sections.temperature_sensor import parse_temperature_sensors
from machines.sections.towers import parse_towers
from machines.sections.virtual_sdcard import parse_virtual_sdcard
from machines.unused_sections import review_unused

PROFILE_FOLDER = Path(__file__).parent / "profiles"
_IMPORTED = re.compile(r"\s*# Imported from (Marlin|RepRapFirmware)")  # as `importing` begins a file


def profile_names() -> list[str]:
    return sorted(path.stem for path in PROFILE_FOLDER.glob("*.cfg"))


def load_machine(name_or_path: str | PathLike[str]) -> Machine:
    """Read a `printer.cfg`, or a bundled profile. Raises ConfigError if it cannot even be checked."""
    path = Path(name_or_path)
    profile = str(path).lower()
    try:
        if not path.is_file() and profile in profile_names():
            path = PROFILE_FOLDER / f"{profile}.cfg"
        elif path.is_dir():
            path /= "printer.cfg"
        elif not path.exists():
            hint = did_you_mean(profile, profile_names()) or f" Profiles: {', '.join(profile_names())}."
            raise ConfigError(f"{path} is neither a file nor a bundled profile.{hint}")
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    return read_machine(path)


def read_machine(path: Path, text: str | None = None) -> Machine:
    """The machine in a file, or the one that it would hold if its text were `text`."""
    reader = Reader()
    reader.read_main(path, text)
    machine = _build(Config(str(path), reader.sections.values()), path, tuple(reader.files))
    # Once it has an [mcu], the printer runs Klipper's firmware.
    imported = _IMPORTED.match(reader.first_line) if "mcu" not in machine.config else None
    return replace(machine, imported_from=imported[1]) if imported else machine


def fingerprint(machine: Machine) -> str:
    """A digest of all that decides where a job's moves put the nozzle and how much they extrude.

    Comments, macros, ports and heater gains may change without changing it.
    """
    from hashlib import sha256

    towers = [
        (
            tower.angle_deg,
            tower.arm_length_mm,
            tower.position_endstop_mm,
            tower.endstop_pin,
            tower.endstop_phase,
        )
        for tower in machine.towers
    ]
    motors = [(each.step_distance_mm, each.step_pin, each.dir_pin) for each in machine.steppers]
    extruder = machine.extruder and (
        machine.extruder.nozzle_diameter_mm,
        machine.extruder.filament_diameter_mm,
    )
    facts = (machine.motion.delta_radius_mm, towers, motors, extruder)
    return sha256(msgspec.json.encode(facts)).hexdigest()


def _build(config: Config, path: Path, files: tuple[str, ...]) -> Machine:
    printer = config.require("printer")
    require_delta(printer)
    _prepare_pins(config)
    towers = parse_towers(config, delta_radius_mm(printer))
    motion = parse_motion(config, printer, towers)
    sensors = SensorTypes(config)
    heaters = parse_heaters(config, sensors)
    extruder = parse_extruder(config, heaters, motion)
    steppers = [tower.stepper.name for tower in towers] + (["extruder"] if extruder else [])
    arcs = config.find("gcode_arcs")
    bundled = path.parent == PROFILE_FOLDER
    # The order matters at the end: sensors and boards depend on the pins claimed.
    machine = Machine(
        name=path.stem if bundled else str(path),
        path=str(path.absolute()),
        bundled=bundled,
        towers=towers,
        motion=motion,
        extruder=extruder,
        heaters=heaters,
        fans=parse_fans(config, sensors, list(heaters), steppers),
        output_pins=parse_output_pins(config),
        leds=parse_leds(config),
        display_templates=parse_display_templates(config),
        servos=parse_servos(config),
        duplicate_pins=frozenset(config.pins.free_to_share),
        static_outputs=parse_static_outputs(config),
        digipots=parse_digipots(config),
        buttons=parse_buttons(config),
        kill_pins=parse_kill_pins(config),
        filament_sensors=parse_filament_sensors(config),
        probe=parse_probe(config),
        homing_heaters=parse_homing_heaters(config, list(heaters)),
        arc_resolution_mm=arcs.number("resolution", 1.0, least=0.001) if arcs else None,
        input_shaper=parse_input_shaper(config),
        bed_mesh=parse_bed_mesh(config),
        skew_profiles=parse_skew_profiles(config),
        retraction=parse_retraction(config),
        delta_calibration=parse_delta_calibration(config),
        force_move_enabled=config.find_or_empty("force_move").flag("enable_force_move", False),
        macros=parse_macros(config),
        delayed_gcodes=parse_delayed_gcodes(config),
        homing_override=parse_homing_override(config),
        idle_timeout=parse_idle_timeout(config),
        variables_path=parse_variables_path(config),
        respond_prefix=parse_respond_prefix(config),
        recover_velocity_mm_s=config.find_or_empty("pause_resume").number("recover_velocity", 50.0, above=0),
        virtual_sdcard=parse_virtual_sdcard(config),
        temperature_sensors=parse_temperature_sensors(config, sensors),
        accelerometers=(accelerometers := parse_accelerometers(config)),
        resonance_tester=parse_resonance_tester(config, accelerometers),
        boards=parse_boards(config),
    )
    review_unused(config)
    selects = (config.pins.find(section, "cs_pin") for section in config.sections if "cs_pin" in section)
    return replace(
        machine,
        ignored_commands=frozenset(config.ignored_commands),
        stand_ins=config.stand_ins,
        chip_selects=tuple(filter(None, selects)),
        ignored=tuple(dict.fromkeys(config.ignored)),
        unsupported=tuple(dict.fromkeys(config.unsupported)),
        files=files,
        config=config.texts(),
        settings=config.settings(),
    )


def _prepare_pins(config: Config) -> None:
    for section in filter(None, [config.find("board_pins"), *config.labelled("board_pins")]):
        config.pins.add_aliases(section)
    if config.find("virtual_pins"):
        config.ignored_commands.add("SET_VIRTUAL_PIN")
    if override := config.find("duplicate_pin_override"):
        config.pins.allow_sharing(override)
