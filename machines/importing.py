"""A geometry-only machine file from Marlin's M503 report or RepRapFirmware's settings.

Both firmwares put their X, Y and Z towers at 210°, 330° and 90°, which are a, b and c, and add angle
corrections anticlockwise. Their M666 offsets have opposite signs: Marlin backs each carriage down from its
switch by a negative amount to reach the height H, while RepRapFirmware adds its offset to H.
"""

import re
from pathlib import Path
from typing import Literal

from msgspec import Struct

from machines.errors import ConfigError
from machines.loader import read_machine
from machines.reader import split_lines

Firmware = Literal["marlin", "reprapfirmware"]
FIRMWARE_NAMES = {"marlin": "Marlin", "reprapfirmware": "RepRapFirmware"}

_TOWERS = (("a", "X", 210.0), ("b", "Y", 330.0), ("c", "Z", 90.0))
_MICROSTEPS_PER_TURN = 200 * 16
_ASSUMED_VELOCITY_MM_S, _ASSUMED_ACCEL_MM_S2 = 200.0, 3000.0
_LONGEST_LINE = 1000
# These firmwares let a job purge and unload far past Klipper's limits.
_EXTRUSION_LIMITS = {"max_extrude_only_distance": 200.0, "max_extrude_cross_section": 5.0}

_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
_SETTING = re.compile(r"(?<![A-Z])(M(?:92|143|201|203|204|207|301|304|665|666|851|900))(?![0-9.])(.*)")
_WORD = re.compile(rf"([A-Z])\s*({_NUMBER}(?::{_NUMBER})*)")
_REPRAP_ONLY = re.compile(r"^\s*M(?:550|566|574|584|558)\b|^\s*DIAGONALS?\s", re.MULTILINE)
# RepRapFirmware answers a bare M665 or M666 in words.
_REPLY_WORDS = {
    r"DIAGONALS?\s": "M665 L",
    r",\s*DELTA RADIUS": " R",
    r",\s*HOMED HEIGHT": " H",
    r",\s*BED RADIUS": " B",
    r"ENDSTOP ADJUSTMENTS\s+X": "M666 X",
    r",\s*TILT X(\S+)%\s*Y(\S+)%": r" A\1 B\2",
    r"[°\ufffd]|,(?=\s*[XYZ]\s)": " ",
}

# For each command, the numbers of each letter. A later line overrides an earlier one.
_Settings = dict[str, dict[str, list[float]]]


class Imported(Struct, frozen=True):
    firmware: Firmware
    text: str
    notes: tuple[str, ...]


def import_machine(
    report: str,
    firmware: Firmware | None = None,
    height_mm: float | None = None,
    print_radius_mm: float | None = None,
) -> Imported:
    """`height_mm` is the nozzle's height after homing, for reports that lack it."""
    importer = Importer(report, firmware)
    text = importer.machine_file(height_mm, print_radius_mm)
    read_machine(Path("the imported machine"), text)
    return Imported(importer.firmware, text, tuple(importer.notes))


def _read_settings(report: str) -> _Settings:
    settings: _Settings = {}
    for number, line in enumerate(split_lines(report), 1):
        line = line[:_LONGEST_LINE].partition(";")[0]
        for pattern, words in _REPLY_WORDS.items():
            line = re.sub(pattern, words, line)
        if not (match := _SETTING.search(line)):
            continue
        command, arguments = match.groups()
        words_found = {
            letter: [float(n) for n in numbers.split(":")] for letter, numbers in _WORD.findall(arguments)
        }
        if command in ("M665", "M666") and (rest := _WORD.sub("", arguments).strip()):
            hint = " Write a decimal point, not a comma." if "," in rest else ""
            raise ConfigError(f"Line {number}: cannot read {rest[:40]!r} in {command}.{hint}")
        if command == "M143":  # one line for each heater
            command += f" H{words_found.get('H', [1])[0]:g}"
        if words_found:
            settings.setdefault(command, {}).update(words_found)
    return settings


def _recognise(report: str, settings: _Settings) -> Firmware:
    geometry, offsets = settings["M665"], settings.get("M666", {})
    if "ECHO:" in report or geometry.keys() & {"S", "A", "C"}:
        return "marlin"
    switch_offsets = [offsets[letter][0] for letter in "XYZ" if letter in offsets]
    could_be_marlin = not (_REPRAP_ONLY.search(report) or "B" in geometry or offsets.keys() & {"A", "B"})
    if could_be_marlin and any(switch_offsets) and max(switch_offsets) <= 0:
        raise ConfigError(
            "These lines could be Marlin's or RepRapFirmware's, and the two give M666 opposite signs. "
            "Say which with --firmware."
        )
    return "reprapfirmware"


class Importer:
    """A report's settings in Klipper's terms. `notes` says what had to be assumed."""

    def __init__(self, report: str, firmware: Firmware | None = None) -> None:
        self.report = report.upper()
        if re.search(r"ECHO:\s*G20\b", self.report):
            raise ConfigError("This report is in inches. Send G21, then M503 again.")
        self._settings = _read_settings(self.report)
        if "M665" not in self._settings:
            raise ConfigError(
                "There is no M665 line, so no delta geometry. Give the answer to M503 (Marlin), or config.g "
                "and config-override.g (RepRapFirmware)."
            )
        self.firmware = firmware or _recognise(self.report, self._settings)
        self._is_marlin = self.firmware == "marlin"
        self.notes: list[str] = []

    def value(self, command: str, letter: str) -> float:
        return self._settings.get(command, {}).get(letter, [0.0])[0]

    def _required(self, letter: str, meaning: str, remedy: str = "") -> float:
        if letter not in self._settings["M665"]:
            raise ConfigError(f"M665 has no {letter}, the {meaning}.{remedy}")
        return self.value("M665", letter)

    def machine_file(self, height_mm: float | None, print_radius_mm: float | None) -> str:
        sections = {"printer": self._printer(print_radius_mm), **self.tower_geometry(height_mm)}
        for name, axis, _ in _TOWERS:
            sections[f"stepper_{name}"] |= self._steps(axis)
        sections |= self.extrusion_sections()
        sections["extruder"] |= self._steps("E") | self._heater(1)
        sections |= {"heater_bed": self._heater(0), "fan": {}}
        self.notes.append("A 0.4 mm nozzle and 1.75 mm filament are assumed; [extruder] can say otherwise.")
        lines = [
            f"# Imported from {FIRMWARE_NAMES[self.firmware]}. With no [mcu], it serves check and preview."
        ]
        lines += [f"# {note}" for note in self.notes]
        for name, options in sections.items():
            lines += ["", f"[{name}]", *(["kinematics: delta"] if name == "printer" else [])]
            lines += [f"{option}: {value:.10g}" for option, value in options.items()]
        return "\n".join(lines) + "\n"

    def extrusion_sections(self) -> dict[str, dict[str, float]]:
        """What jobs that were sliced for this firmware rely on."""
        sections = {"extruder": dict(_EXTRUSION_LIMITS), "gcode_arcs": {}}
        if retract_mm := self.value("M207", "S"):
            speed_mm_s = self.value("M207", "F") / 60 or 20.0
            sections["firmware_retraction"] = {"retract_length": retract_mm, "retract_speed": speed_mm_s}
        return sections

    def delta_radius_mm(self) -> float:
        if not self._is_marlin and (self.value("M666", "A") or self.value("M666", "B")):
            self.notes.append("The bed tilt in M666 A and B is left out.")
        return self._required("R", "delta radius")

    def bed_radius_mm(self, given_mm: float | None) -> float | None:
        """Marlin does not report it."""
        if given_mm is not None or self._is_marlin:
            return given_mm
        return self.value("M665", "B") or None

    def _printer(self, print_radius_mm: float | None) -> dict[str, float]:
        radius_mm = self.delta_radius_mm()
        print_radius_mm = self.bed_radius_mm(print_radius_mm)
        if print_radius_mm is None:
            print_radius_mm = radius_mm
            self.notes.append(
                "The bed's radius is not stated, so delta_radius stands for it (--print-radius)."
            )
        per_second = 1 if self._is_marlin else 60
        speeds = [self.value("M203", axis) / per_second for axis in "XY"]
        accels = [self.value("M201", "X"), self.value("M201", "Y"), self.value("M204", "P")]
        velocity = self._least(speeds, "max_velocity", _ASSUMED_VELOCITY_MM_S)
        return {
            "delta_radius": radius_mm,
            "print_radius": print_radius_mm,
            "max_velocity": velocity,
            "max_z_velocity": min(velocity, self.value("M203", "Z") / per_second or velocity),
            "max_accel": self._least(accels, "max_accel", _ASSUMED_ACCEL_MM_S2),
        }

    def _least(self, limits: list[float], option: str, assumed: float) -> float:
        if not any(limits):
            self.notes.append(f"{option} is not stated, so print times assume {assumed:g}.")
        return min(filter(None, limits), default=assumed)

    def _height_mm(self) -> float:
        height_mm = self._required("H", "height after homing", " Send G28 and M114, and give Z as --height.")
        probe_mm = self.value("M851", "Z") if self._is_marlin else 0.0
        if not probe_mm:
            return height_mm
        # Only Marlin 2 reports the probe's X and Y, and there the nozzle homes to H less the probe's Z.
        if "X" in self._settings["M851"]:
            self.notes.append(f"The homed height is M665 H less M851 Z ({probe_mm:g}), as Marlin 2 has it.")
            return height_mm - probe_mm
        self.notes.append(
            f"Marlin 1 homes to Z{height_mm:g} or Z{height_mm - probe_mm:g}, by version; the lower is used. "
            "Send G28 and M114, and give Z as --height."
        )
        return min(height_mm, height_mm - probe_mm)

    def tower_geometry(self, height_mm: float | None) -> dict[str, dict[str, float]]:
        if height_mm is None:
            height_mm = self._height_mm()
        return {
            f"stepper_{name}": {
                "angle": angle_deg + self.value("M665", axis),
                "arm_length": rod_mm,
                "position_endstop": height_mm + self._switch_offset_mm(axis),
            }
            for (name, axis, angle_deg), rod_mm in zip(_TOWERS, self._rods_mm(), strict=True)
        }

    def _rods_mm(self) -> list[float]:
        rod_mm = self._required("L", "rod length")
        geometry = self._settings["M665"]
        if self._is_marlin:
            # Without A and C, B is the radius that G33 probes.
            has_trims = "A" in geometry or "C" in geometry
            return [rod_mm + has_trims * self.value("M665", letter) for letter in "ABC"]
        if len(geometry["L"]) > len(_TOWERS):
            raise ConfigError("M665 L lists more than three rods; only three towers are supported.")
        return [*geometry["L"], rod_mm, rod_mm][:3]

    def _switch_offset_mm(self, axis: str) -> float:
        offset_mm = self.value("M666", axis)
        if self._is_marlin and offset_mm > 0:
            self.notes.append(f"M666 {axis} is positive, which Marlin ignores; so does this file.")
        return max(0.0, -offset_mm) if self._is_marlin else offset_mm

    def _steps(self, axis: str) -> dict[str, float]:
        steps_per_mm = self.value("M92", axis)
        if not steps_per_mm:
            return {}
        return {"microsteps": 16, "rotation_distance": _MICROSTEPS_PER_TURN / steps_per_mm}

    def _heater(self, number: int) -> dict[str, float]:
        limit_c = self.value(f"M143 H{number}", "S")
        return {"max_temp": limit_c} if limit_c else {}
