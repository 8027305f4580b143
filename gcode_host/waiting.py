"""Work that takes time is a generator, which gives the printer's loop a turn whenever it yields."""

from collections.abc import Callable, Generator
from enum import Enum, auto


class Wait(Enum):
    NONE = auto()
    """It has more to do at once."""
    BETWEEN_LINES = auto()
    """The same, and it has nothing half done."""
    IDLE = auto()
    OPEN = auto()
    """It is idle, and a timer's script may run meanwhile."""


Steps = Generator[Wait, None, None]


def until(condition: Callable[[], object]) -> Steps:
    while not condition():
        yield Wait.IDLE
