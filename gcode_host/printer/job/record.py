"""What the journal holds, and its form as plain named values. docs/formats.md describes them."""

from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from gcode_host.gcode.interpreter import Interpreter
from gcode_host.gcode.session import Packed, pack
from gcode_host.gcode.snapshot import TUNING_KEY, Change, Snapshot
from gcode_host.gcode.state import STATE, initial_state
from gcode_host.part import Envelope
from gcode_host.printer.job.checkpoint import Checkpoint
from gcode_host.printer.job.job import Job, Times
from kinematics.frames import Pose
from machines.loader import fingerprint
from machines.model import Machine

VERSION = 2
Flat = dict[str, bytes]  # each value packed, so that it is quick to tell which have changed


class Header(Struct, frozen=True):
    port: str
    job: str
    job_sha256: str
    machine_fingerprint: str
    placement: Pose
    ignore: tuple[str, ...]
    start: Snapshot | None = None  # the state from which the job was checked and begun

    @classmethod
    def of(cls, job: Job, machine: Machine, start: Snapshot | None, port: str = "") -> "Header":
        return cls(port, job.name, job.sha256, fingerprint(machine), job.placement, job.ignore, start)


class Progress(Struct, frozen=True):
    checkpoint: Checkpoint
    line: int
    layer: int
    part: Envelope
    times: Times


class Record(NamedTuple):
    header: Header
    progress: Progress


def flatten(record: Record) -> Flat:
    header, progress = record
    checkpoint = progress.checkpoint
    changes = [[_unpacked(change.before), _unpacked(change.after)] for change in checkpoint.changes]
    return {
        "version": pack(VERSION),
        "header": pack(replace(header, start=None)),
        **(_flat_snapshot("start ", header.start) if header.start else {}),
        **_flat_snapshot("", checkpoint.snapshot),
        "since": pack(checkpoint._replace(snapshot=None, changes=changes)._asdict()),  # type: ignore[arg-type]
        "progress": pack({name: value for name, value in asdict(progress).items() if name != "checkpoint"}),
    }


def rebuild(values: dict[str, Any], machine: Machine) -> Record:
    """Raises KeyError, TypeError or ValueError if they are not a record's."""
    since = values["since"]
    progress = values["progress"]
    checkpoint = Checkpoint(
        _snapshot("", values, machine),
        int(since["moves_done"]),
        float(since["share_done"]),
        tuple(since["done_mm"]),
        tuple(Change(_packed(before), _packed(after)) for before, after in since["changes"]),
        float(since["retracted_mm"]),
        float(since["doubtful_mm"]),
    )
    part = msgspec.convert(progress["part"], Envelope)
    times = msgspec.convert(progress["times"], Times)
    start = _snapshot("start ", values, machine) if "start state" in values else None
    header = replace(msgspec.convert(values["header"], Header), start=start)
    return Record(header, Progress(checkpoint, int(progress["line"]), int(progress["layer"]), part, times))


def for_this_host(checkpoint: Checkpoint, interpreter: Interpreter, present: Snapshot) -> Checkpoint:
    """For this host and its configuration, which may have gained or lost a device since."""
    kinds = interpreter.session.kinds
    devices = tuple(f"{key.partition(' ')[2]} " for key in present.settings if " " in key)

    def is_usable(key: str) -> bool:
        name, _, device = key.partition(" ")
        if name not in kinds:
            return key == TUNING_KEY
        return f"{device} ".startswith(devices) if device else getattr(kinds[name], "outlives_host", True)

    def usable(settings: Packed) -> Packed:
        return {key: data for key, data in settings.items() if is_usable(key)}

    changes = tuple(Change(change.before, usable(change.after)) for change in checkpoint.changes)
    settings = present.settings | usable(checkpoint.snapshot.settings)
    return checkpoint._replace(snapshot=checkpoint.snapshot._replace(settings=settings), changes=changes)


def _flat_snapshot(prefix: str, saved: Snapshot) -> Flat:
    fields = {
        "state": pack(dict(zip(STATE.names or (), saved.record.item(), strict=True))),
        "lines": pack([line for _, _, line in saved.frames]),
        "macros": pack([[origin, text] for origin, text, _ in saved.frames[1:]]),
        **{f"setting {key}": data for key, data in saved.settings.items()},
    }
    return {prefix + name: data for name, data in fields.items()}


def _snapshot(prefix: str, values: dict[str, Any], machine: Machine) -> Snapshot:
    """A field of the state that the journal lacks keeps its first value."""
    states = initial_state(machine)
    stored = values[f"{prefix}state"]
    for name in stored.keys() & set(STATE.names or ()):
        states[name] = stored[name]
    texts = [("", ""), *values[f"{prefix}macros"]]
    lines = values[f"{prefix}lines"]
    frames = tuple(
        (str(origin), str(text), int(line)) for (origin, text), line in zip(texts, lines, strict=True)
    )
    lead = f"{prefix}setting "
    settings = {key.removeprefix(lead): pack(value) for key, value in values.items() if key.startswith(lead)}
    return Snapshot(states.tobytes(), settings, frames)


def _unpacked(settings: Packed) -> dict[str, Any]:
    return {key: msgspec.msgpack.decode(data) for key, data in settings.items()}


def _packed(values: dict[str, Any]) -> Packed:
    return {key: pack(value) for key, value in values.items()}
