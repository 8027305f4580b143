"""What handlers remember between lines, beside the kernel's record of position and modes."""

from collections.abc import Iterable
from typing import Any, ClassVar, TypeVar

import msgspec
from msgspec import Struct, field
from msgspec.structs import astuple

from gcode_host.gcode.coordinates import Point
from gcode_host.motion.moves import Event, Origin

Value = TypeVar("Value", bound="Settings")
Kept = TypeVar("Kept", bound=Event)
Packed = dict[str, bytes]

pack = msgspec.msgpack.Encoder(enc_hook=lambda number: number.tolist()).encode  # NumPy's numbers


class Settings(Struct):
    """One extra's. The class's name is its key in the journal, and every field needs a default."""

    lasts_from: ClassVar[Origin] = Origin.MACRO_IN_PAUSE  # the last origin whose change the job takes over
    outlives_host: ClassVar[bool] = True  # a job that another host resumes gets it back from the journal


class Session:
    """Each extra's settings, and the last of each kept event. Only what was touched is packed again."""

    def __init__(self) -> None:
        self.kinds: dict[str, type[Settings] | type[Event]] = {}
        self._values: dict[str, Any] = {}
        self._packed: Packed = {}
        self._touched: set[str] = set()

    def add(self, settings: Settings) -> None:
        self.kinds[type(settings).__name__] = type(settings)
        self._store(type(settings).__name__, settings)

    def __getitem__(self, kind: type[Value]) -> Value:
        self._touched.add(kind.__name__)
        return self._values[kind.__name__]

    def peek(self, kind: type[Value]) -> Value:
        """Only to read it, which spares packing it again."""
        return self._values[kind.__name__]

    def declare(self, kind: type[Event], at_start: Iterable[Event] = ()) -> None:
        """A kind of kept event, and those that stand for the devices' settings at the start."""
        self.kinds[kind.__name__] = kind
        for event in at_start:
            self.keep(event)

    def keep(self, event: Event) -> None:
        self._store(key_of(event), event)

    def last(self, kind: type[Kept], device: str) -> Kept:
        return self._values[f"{kind.__name__} {device}"]

    def kept(self) -> list[Event]:
        return [value for value in self._values.values() if isinstance(value, Event)]

    def kind_of(self, key: str) -> type[Settings] | type[Event]:
        return self.kinds[key.partition(" ")[0]]

    def packed(self) -> Packed:
        """Do not change it: snapshots share it until something else changes."""
        fresh = {key: pack(self._values[key]) for key in self._touched}
        if not fresh.items() <= self._packed.items():
            self._packed = self._packed | fresh
        return self._packed

    def unpack(self, packed: Packed) -> None:
        present = self.packed()
        for key in present.keys() - packed.keys():
            del self._values[key]
            self._touched.discard(key)
        for key, data in packed.items() - present.items():
            self._values[key] = msgspec.msgpack.decode(data, type=self.kind_of(key))
        self._packed = packed

    def settle(self) -> None:
        """Between two lines no handler holds any settings, so none can change without being asked for."""
        self.packed()
        self._touched.clear()

    def _store(self, key: str, value: object) -> None:
        self._values[key] = value
        self._touched.add(key)


class SavedModes(Struct):
    """What SAVE_GCODE_STATE keeps."""

    position_mm: Point
    is_placed: bool
    modes: dict[str, Any]  # by field of `STATE`


class SavedStates(Settings):
    lasts_from = Origin.NOWHERE

    by_name: dict[str, SavedModes] = field(default_factory=dict)


def key_of(event: Event) -> str:
    """An event's texts name what it sets."""
    return " ".join([type(event).__name__, *(value for value in astuple(event) if isinstance(value, str))])
