"""Reads a journal of format 1, which has a line's number and the owner's tuning in place of a checkpoint."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from gcode_host.errors import InputError
from gcode_host.extras.exclude_object import Exclusion
from gcode_host.extras.fan import SetFan
from gcode_host.extras.firmware_retraction import Retracting
from gcode_host.extras.heaters import SetTemperature
from gcode_host.extras.input_shaper import Shaping
from gcode_host.extras.pressure_advance import Smoothing
from gcode_host.extras.probing.state import ActiveMesh
from gcode_host.gcode.coordinates import Point
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.motion.moves import Event
from kinematics.frames import Pose
from machines.sections.bed_mesh import MeshProfile
from machines.sections.firmware_retraction import Retraction
from machines.sections.input_shaper import InputShaper
from machines.sections.skew_correction import Skew

SUFFIXES = (".json", ".progress")
_SLOT_BYTES = 4096


class Tuning(Struct, frozen=True):
    mesh: tuple[MeshProfile | None, Point]  # with its X, Y and fade offsets
    offset_mm: Point
    skew: Skew
    shaper: InputShaper
    smoothing_s: tuple[float, float]  # pressure advance's: as set, and as in force
    retraction: Retraction | None
    excluded_objects: tuple[str, ...]
    speed_factor: float
    extrude_factor: float
    advance_s: float
    max_velocity_mm_s: float
    accel_mm_s2: float
    corner_speed_mm_s: float
    cruise_ratio: float


class Header(Struct, frozen=True):
    version: Literal[1]
    run: str
    job: str
    job_sha256: str
    machine_fingerprint: str
    placement: Pose
    ignore: tuple[str, ...]
    tuning: Tuning
    tuned_after_line: dict[str, int]  # the fields of `tuning` that count, and from where


class Progress(Struct, frozen=True):
    run: str
    line: int
    layer: int
    path_mm: tuple[Point, Point] | None  # the nozzle, and a later point of its move; None to redo the line
    left_share: float  # of a move of the filament alone
    done_s: float
    targets_c: dict[str, float]
    fan_speeds: dict[str, float]
    retracted_mm: float = 0.0  # by parking


class Record(NamedTuple):
    header: Header
    progress: Progress


def read(journal: Path) -> Record | None:
    header_path, progress_path = (journal.with_suffix(suffix) for suffix in SUFFIXES)
    try:
        header = msgspec.json.decode(header_path.read_bytes(), type=Header)
        slots = progress_path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"The journal {header_path} cannot be read: {error}") from None
    found = [slot for at in (0, _SLOT_BYTES) if (slot := _decode_slot(slots[at : at + _SLOT_BYTES]))]
    if slots and not found:
        raise InputError(f"The journal {progress_path} is damaged.")
    current = [slot for slot in found if slot[1].run == header.run]
    return Record(header, max(current, key=lambda slot: slot[0])[1]) if current else None


def tune(interpreter: Interpreter, tuning: Tuning, name: str) -> None:
    session = interpreter.session
    value = getattr(tuning, name)
    match name:
        case "mesh":
            session.add(ActiveMesh(*value))
        case "offset_mm":
            interpreter.toolhead.shift(value - interpreter.state["offset_mm"])
        case "skew":
            interpreter.toolhead.states[["skew_xy", "skew_xz", "skew_yz"]] = astuple(value)
        case "shaper":
            session.add(Shaping(value))
        case "smoothing_s":
            session.add(Smoothing(*value))
        case "retraction":
            session.add(Retracting(value))
        case "excluded_objects":
            session[Exclusion].excluded = list(value)
        case _:
            interpreter.state[name] = value
    interpreter.follow_settings()


def settings_of(progress: Progress) -> Iterator[Event]:
    """A restart in a print left targets of 0 in this format, and then the job's own count."""
    if any(progress.targets_c.values()):
        yield from (SetTemperature(*target) for target in progress.targets_c.items())
    yield from (SetFan(*speed) for speed in progress.fan_speeds.items())


def _decode_slot(slot: bytes) -> tuple[int, Progress] | None:
    checksum, _, body = slot.rstrip().partition(b" ")
    if checksum != b"%08x" % zlib.crc32(body):
        return None
    try:
        return msgspec.json.decode(body, type=tuple[int, Progress])
    except msgspec.DecodeError:
        return None
