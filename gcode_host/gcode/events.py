"""The events that are no one device's. Sinks act on events; handlers only emit them."""

from typing import Any

from msgspec import Struct, field

from gcode_host.motion.moves import Barrier, Event


class Words(Event, frozen=True):
    """Something for people or front ends. A typed line's are given at once, ahead of its moves."""

    is_allowed_after_fault = True


class Notice(Words, frozen=True):
    """A warning."""

    kind: str
    message: str


class Respond(Words, frozen=True):
    """A line for the console."""

    text: str


def information(text: str) -> Respond:
    """Front ends show a line that begins with // as information."""
    return Respond("// " + text.strip().replace("\n", "\n// "))


class CallRemote(Words, frozen=True):
    """Call a method that a client of the API has registered."""

    method: str
    parameters: dict[str, Any]


class Reply(Struct):
    value: Any = None


class Question(Barrier, frozen=True, kw_only=True):
    """A sink that has no printer passes it by. The reply then stays empty, and the handler predicts one."""

    reply: Reply = field(default_factory=Reply)


class WaitForMotion(Barrier, frozen=True):
    is_wait = True


class EmergencyStop(Barrier, frozen=True):
    is_allowed_after_fault = True

    reason: str = "M112"
