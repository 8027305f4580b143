"""An interpreter's whole state as a value, and what one script has changed of it."""

import math
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from gcode_host.gcode.frames import Frame
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.gcode.session import Packed, SavedStates, Session, key_of, pack
from gcode_host.gcode.state import STATE, TUNING
from gcode_host.motion.moves import Event, Origin
from kinematics.frames import Pose

TUNING_KEY = "Tuning"
_OWNERS_FACTORS = ("speed_factor", "extrude_factor")
_ABSENT = object()


class Snapshot(NamedTuple):
    """Taken between two lines, it is all that is needed to read on from there."""

    state: bytes
    settings: Packed
    frames: tuple[tuple[str, str, int], ...]  # the job's first

    @property
    def record(self) -> Any:
        """The fields of `STATE`, to be read."""
        return np.frombuffer(self.state, STATE)[0]

    @property
    def next_line(self) -> int:
        return self.frames[0][2]

    @property
    def line(self) -> int:
        """The job's line that is being run, or else the next."""
        return self.next_line - (len(self.frames) > 1)


class Change(Struct, frozen=True):
    """The settings that differ, as they were and as they became."""

    before: Packed
    after: Packed

    def __bool__(self) -> bool:
        return bool(self.after)


def snapshot(interpreter: Interpreter) -> Snapshot:
    frames = tuple(map(astuple, interpreter.frames))
    return Snapshot(interpreter.toolhead.states.tobytes(), interpreter.session.packed(), frames)


def restore(interpreter: Interpreter, saved: Snapshot) -> None:
    """Only the prediction changes: no event is emitted. The frames stay as they are."""
    toolhead = interpreter.toolhead
    state = interpreter.state
    toolhead.states.view("u1")[:] = memoryview(saved.state)
    heading_deg = math.degrees(math.atan2(state["place_sin"], state["place_cos"]))
    toolhead.placement = Pose(float(state["place_x_mm"]), float(state["place_y_mm"]), heading_deg)
    interpreter.session.unpack(saved.settings)
    interpreter.follow_settings()


def rewind(interpreter: Interpreter, saved: Snapshot) -> None:
    """Make `Interpreter.run` read on from where the snapshot was taken."""
    restore(interpreter, saved)
    interpreter.frames = [Frame(*frame) for frame in saved.frames]
    interpreter.take_chunk()


def setting(event: Event) -> Change:
    """The change that a kept event makes."""
    return Change({}, {key_of(event): pack(event)})


def change_between(before: Snapshot, after: Snapshot, origin: Origin, session: Session) -> Change:
    """What a job takes over from a script. Its modes and its position are never among that."""
    old = dict(before.settings)
    new = {key: data for key, data in after.settings.items() if origin <= session.kind_of(key).lasts_from}
    if origin <= Origin.TYPED_IN_PAUSE:
        old[TUNING_KEY] = _packed_tuning(before.record)
        new[TUNING_KEY] = _packed_tuning(after.record)
    differing = dict(new.items() - old.items())
    return Change({key: old[key] for key in differing if key in old}, differing)


def apply_change(interpreter: Interpreter, change: Change, yields_to_job: bool) -> None:
    """A job that has been read ahead may have set the same thing since. Its line is then the later."""
    present = interpreter.session.packed() | {TUNING_KEY: _packed_tuning(interpreter.state)}
    merged = {}
    for key, data in change.after.items():
        old, new, now = (_unpacked(each) for each in (change.before.get(key), data, present.get(key)))
        merged[key] = _merged(old, new, now, yields_to_job)
        if key == TUNING_KEY:
            _tune(interpreter, merged.pop(key), np.subtract(new["offset_mm"], old["offset_mm"]))
    interpreter.session.unpack(
        interpreter.session.packed() | {key: pack(each) for key, each in merged.items()}
    )
    interpreter.follow_settings()


def tuning_changed(change: Change) -> dict[str, tuple[Any, Any]]:
    """The old and new value of each field of `TUNING` that it changes, and of each other key, packed."""
    old, new = (_unpacked(each.get(TUNING_KEY, pack({}))) for each in (change.before, change.after))
    others = {key: (change.before.get(key), data) for key, data in change.after.items() if key != TUNING_KEY}
    return others | {name: (old[name], new[name]) for name in new if new[name] != old[name]}


def outrank_saved_states(session: Session, before: Any, after: Any, shift_mm: Any) -> None:
    """So that restoring one does not undo the owner's change of tuning."""
    factors = {name: float(after[name]) for name in _OWNERS_FACTORS if after[name] != before[name]}
    for saved in session[SavedStates].by_name.values():
        saved.position_mm = tuple((saved.position_mm + shift_mm).tolist())
        saved.modes |= factors | {"offset_mm": (saved.modes["offset_mm"] + shift_mm).tolist()}


def _tune(interpreter: Interpreter, tuning: dict[str, Any], shift_mm: Any) -> None:
    state = interpreter.state
    outrank_saved_states(interpreter.session, state, tuning, shift_mm)
    interpreter.toolhead.shift(shift_mm)
    for name in tuning.keys() - {"offset_mm"}:
        state[name] = tuning[name]


def _merged(old: Any, new: Any, now: Any, yields_to_job: bool) -> Any:
    if old == new:
        return now
    if isinstance(old, dict) and isinstance(new, dict) and isinstance(now, dict):
        fields = {
            name: _merged(
                old.get(name, _ABSENT), new.get(name, _ABSENT), now.get(name, _ABSENT), yields_to_job
            )
            for name in now | new
        }
        return {name: value for name, value in fields.items() if value is not _ABSENT}
    return now if yields_to_job and now != old else new


def _packed_tuning(record: Any) -> bytes:
    return pack({name: record[name] for name in TUNING})


def _unpacked(data: bytes | None) -> Any:
    return _ABSENT if data is None else msgspec.msgpack.decode(data)
