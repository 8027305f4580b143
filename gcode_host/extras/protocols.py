"""What a module of this package offers. Each has `install`; one with a device or events has more."""

from typing import TYPE_CHECKING, Protocol, runtime_checkable

from gcode_host.gcode.interpreter import Interpreter

if TYPE_CHECKING:
    from gcode_host.printer.machinery import Machinery


class Extra(Protocol):
    def install(self, interpreter: Interpreter) -> None:
        """Add commands, settings and predicted status. This is all that a dry run calls."""


@runtime_checkable
class Performing(Protocol):
    def attach(self, machinery: "Machinery") -> None:
        """On a live printer: add a performer for each event, and any measured status or poll."""
