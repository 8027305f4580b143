"""`import --onto`: another firmware's settings on the pins of a bundled profile."""

import re
from collections.abc import Mapping
from pathlib import Path

from machines.errors import ConfigError, did_you_mean
from machines.importing import FIRMWARE_NAMES, Imported, Importer
from machines.loader import load_machine, profile_names, read_machine
from machines.model import Machine
from machines.reader import parse, split_lines
from machines.sections.stepper import Stepper

_Options = dict[str, float]

_USUAL_MICROSTEPS = 16
_SURPRISING_STEP_RATIO = 1.5
_SURPRISING_ROD_RATIO = 1.15
_LARGEST_ADVANCE_S = 2.0  # Linear Advance 1.0 had another unit, and values of 10 and up.
_SPARE_PROBE = re.compile(r"^# .*\n#\[probe\]\n(?:#\w.*\n)+", re.MULTILINE)
_COMMAND = re.compile(r"\s*+(?:RECV:)?\s*+(?:ECHO:)?\s*+([GM][0-9]+)(?![0-9.])")
_MEANINGS = {
    "G29": "bed mesh", "G31": "probe offset", "M143": "temperature limits", "M145": "preheat presets",
    "M200": "volumetric extrusion", "M201": "acceleration limits", "M203": "speed limits",
    "M204": "accelerations", "M205": "jerk", "M206": "home offsets", "M208": "unretraction",
    "M209": "automatic retraction", "M301": "hotend PID", "M304": "bed PID", "M306": "hotend MPC",
    "M412": "runout sensor", "M413": "power loss recovery", "M420": "bed levelling", "M421": "bed mesh",
    "M425": "backlash", "M569": "driver modes", "M572": "pressure advance", "M593": "input shaping",
    "M603": "filament change lengths", "M851": "probe offset", "M852": "skew", "M900": "linear advance",
    "M906": "motor currents", "M913": "driver thresholds", "M914": "stall sensitivity",
}  # fmt: skip


def import_onto(
    importer: Importer,
    profile_name: str,
    height_mm: float | None = None,
    print_radius_mm: float | None = None,
    microsteps: int | None = None,
) -> Imported:
    """`microsteps` is what the other firmware set its drivers to, where that was not 16."""
    if profile_name.lower() not in profile_names():
        hint = did_you_mean(profile_name, profile_names()) or f" Profiles: {', '.join(profile_names())}."
        raise ConfigError(f"{profile_name[:60]!r} is not a bundled profile.{hint}")
    profile = load_machine(profile_name)
    transfer = _Transfer(importer, profile)
    transfer.take_geometry(height_mm, print_radius_mm)
    transfer.take_steps(microsteps)
    transfer.take_extrusion()
    if importer.firmware == "marlin":
        transfer.take_gains()
        transfer.take_advance()
        transfer.take_probe()
    notes = (*importer.notes, *transfer.closing_notes())
    title, _, body = Path(profile.path).read_text(encoding="utf-8").split("\n", 2)
    if "probe" in transfer.sections:
        body = _SPARE_PROBE.sub(lambda found: found[0].partition("\n")[2].replace("#", ""), body)
    header = [title, f"# With the settings that it had under {FIRMWARE_NAMES[importer.firmware]}."]
    text = "\n".join([*header, *(f"# {note}" for note in notes), _with_options(body, transfer.sections)])
    read_machine(Path("the imported machine"), text).require_printable()
    return Imported(importer.firmware, text, notes)


class _Transfer:
    """Collects the options to set in the profile, and which of the report's commands they came from."""

    def __init__(self, importer: Importer, profile: Machine) -> None:
        self._importer = importer
        self._profile = profile
        self._taken = {"G21", "M665", "M666", "M92"}
        self._notes: list[str] = []
        self.sections: dict[str, _Options] = {}

    def _set(self, section: str, options: Mapping[str, float]) -> None:
        self.sections.setdefault(section, {}).update(options)

    def take_geometry(self, height_mm: float | None, print_radius_mm: float | None) -> None:
        importer, profile = self._importer, self._profile
        towers = importer.tower_geometry(height_mm)
        for name, geometry in towers.items():
            self._set(name, geometry)
        print_radius_mm = importer.bed_radius_mm(print_radius_mm) or profile.motion.print_radius_mm
        self._set("printer", {"delta_radius": importer.delta_radius_mm(), "print_radius": print_radius_mm})
        if profile.delta_calibration and profile.delta_calibration.radius_mm > print_radius_mm:
            self._set("delta_calibrate", {"radius": 0.9 * print_radius_mm})
        rod_mm, nominal_mm = towers["stepper_a"]["arm_length"], profile.towers[0].arm_length_mm
        if _differ(rod_mm, nominal_mm, _SURPRISING_ROD_RATIO):
            self._notes.append(
                f"These rods are {rod_mm:g} mm and the profile's {nominal_mm:g} mm. "
                "Make sure that it is the right profile: another board has other pins."
            )

    def take_steps(self, microsteps: int | None) -> None:
        for stepper, axis in zip(self._profile.steppers, "XYZE", strict=True):
            steps_per_mm = self._importer.value("M92", axis)
            if steps_per_mm <= 0:
                self._notes.append(f"M92 has no {axis}, so [{stepper.name}] keeps the profile's steps.")
                continue
            if microsteps is None and axis != "E":
                _require_known_microsteps(stepper, steps_per_mm)
            its_microsteps = microsteps or _USUAL_MICROSTEPS
            steps_per_rotation = stepper.steps_per_rotation / stepper.microsteps * its_microsteps
            rotation_mm = steps_per_rotation / steps_per_mm
            self._set(stepper.name, {"microsteps": its_microsteps, "rotation_distance": rotation_mm})

    def take_extrusion(self) -> None:
        for section, options in self._importer.extrusion_sections().items():
            self._set(section, options)
        self._taken.add("M207")

    def take_gains(self) -> None:
        """Marlin and Klipper both scale their gains to a power of 255, per second."""
        for section, command in (("extruder", "M301"), ("heater_bed", "M304")):
            if self._importer.value(command, "P") > 0:
                self._set(
                    section, {f"pid_k{term.lower()}": self._importer.value(command, term) for term in "PID"}
                )
                self._taken.add(command)

    def take_advance(self) -> None:
        advance_s = self._importer.value("M900", "K")
        if 0 <= advance_s <= _LARGEST_ADVANCE_S:
            self._set("extruder", {"pressure_advance": advance_s})
            self._taken.add("M900")

    def take_probe(self) -> None:
        """Marlin gives where the probe trips below the nozzle as a negative number."""
        x_mm, y_mm, z_mm = (self._importer.value("M851", axis) for axis in "XYZ")
        has_pin = self._profile.probe or _SPARE_PROBE.search(Path(self._profile.path).read_text("utf-8"))
        if z_mm and has_pin:
            self._set("probe", {"x_offset": x_mm, "y_offset": y_mm, "z_offset": -z_mm})
            self._taken.add("M851")

    def closing_notes(self) -> list[str]:
        commands = dict.fromkeys(
            found[1] for found in map(_COMMAND.match, split_lines(self._importer.report)) if found
        )
        dropped = [
            f"{command} ({_MEANINGS[command]})" if command in _MEANINGS else command
            for command in commands
            if command not in self._taken
        ]
        notes = list(self._notes)
        if dropped:
            notes.append(f"Dropped: {', '.join(dropped)}.")
        notes.append("Pins, directions, sensors, currents and limits are the profile's, for stock parts.")
        notes.append("Set [mcu] serial, and check the first homing with a hand on the power switch.")
        return notes


def _differ(first: float, second: float, ratio: float) -> bool:
    return first > second * ratio or second > first * ratio


def _require_known_microsteps(stepper: Stepper, steps_per_mm: float) -> None:
    """A driver that the host programs would move twice or half as far if the microsteps were guessed."""
    nominal = 1 / stepper.step_distance_mm
    if stepper.driver and _differ(steps_per_mm, nominal, _SURPRISING_STEP_RATIO):
        raise ConfigError(
            f"M92 gives {steps_per_mm:g} steps/mm where this profile has {nominal:g}. That could be other "
            "microsteps or other motors. Say how many microsteps the firmware used, with --microsteps."
        )


def _with_options(text: str, sections: dict[str, _Options]) -> str:
    """Each option replaces its line, or else goes under its section's header."""
    lines = split_lines(text.rstrip("\n"))
    written = {section.name: section for section in parse(enumerate(lines), "the profile")}
    for name, options in sections.items():
        if name not in written:
            lines.append(f"\n[{name}]")
        for option, value in options.items():
            line = f"{option}: {value:.10g}"
            if name not in written:
                lines.append(line)
            elif found := written[name].options.get(option):
                lines[found.line_numbers[0]] = line
            else:
                lines[written[name].line] += f"\n{line}"
    return "\n".join(lines) + "\n"
