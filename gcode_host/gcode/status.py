"""The printer's state as Klipper's status objects, for macros and front ends."""

from collections.abc import Callable
from typing import Any, NamedTuple

Fields = dict[str, Any]


class Coordinate(NamedTuple):
    x: float
    y: float
    z: float
    e: float = 0.0


class Status:
    """Each extra adds its objects, with predicted fields. A live printer lays its measurements over them."""

    def __init__(self, measure: Callable[[str, bool], Fields]) -> None:
        self.objects: dict[str, Callable[[], Fields]] = {}
        self.stand_ins: dict[str, Fields] = {}
        """Objects of ignored sections, which macros may read. Front ends must not offer to control them."""
        self._measure = measure

    def names(self) -> list[str]:
        return list(self.objects)

    def get(self, name: str, is_for_macro: bool = False) -> Fields:
        """Raises KeyError for an object that this machine lacks. Do not change the values."""
        return self.objects[name]() | self._measure(name, is_for_macro)
