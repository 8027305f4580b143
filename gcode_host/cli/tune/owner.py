"""Whoever stands at the printer during `tune`: a person, or for a simulated one a stand-in."""

import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

from gcode_host.cli.measuring import PAPER_HELP, expand_step
from gcode_host.cli.terminal import MAX_LINE_CHARACTERS, show
from gcode_host.errors import HostError
from gcode_host.extras.probing.state import Calibration
from gcode_host.printer.printer import Printer
from gcode_host.printer.signals import Signals

if TYPE_CHECKING:
    from gcode_host.sim.world import World

_POLL_S = 0.05


class Abandoned(HostError):
    """This stage is given up, and the rest can go on."""


class Owner(Protocol):
    def confirm(self, printer: Printer, signals: Signals, request: str) -> None:
        """Wait until it is done. Raises `Abandoned` if the owner would rather not."""

    def do_paper_test(self, printer: Printer, signals: Signals) -> None:
        """Until the one under way is over. Raises `Abandoned` if it is given up."""


def _is_testing(printer: Printer) -> bool:
    return printer.interpreter.session[Calibration].paper_test is not None


class Person:
    """The terminal stays in its ordinary mode, so Ctrl-C works at every moment."""

    def __init__(self) -> None:
        self._typed = b""
        self._has_ended = False
        self._knows_paper_test = False

    def confirm(self, printer: Printer, signals: Signals, request: str) -> None:
        show(request, err=True)
        while sys.stdin.isatty():
            show("Press Enter to go on, or type s to skip this.", err=True)
            if (answer := self._line(printer, signals)) == "":
                return
            if answer is None or answer.lower() in ("s", "skip", "n", "no"):
                raise Abandoned("Skipped.")

    def do_paper_test(self, printer: Printer, signals: Signals) -> None:
        def tell(text: str) -> None:
            if text.startswith(("!!", "// Z position", "// Point")):
                show(text, err=True)

        show(f"The nozzle is at Z{printer.interpreter.toolhead.physical_mm[2]:.3f}.", err=True)
        if not self._knows_paper_test:
            self._knows_paper_test = True
            show(f"Put a sheet of paper under it.\n{PAPER_HELP}", err=True)
        printer.listeners.append(tell)
        try:
            while _is_testing(printer):
                line = self._line(printer, signals)
                if line is None or line.upper() == "ABORT":
                    printer.execute("ABORT")
                    raise Abandoned("The paper test was given up.")
                with suppress(HostError):  # The console has said why.
                    printer.execute(expand_step(line))
        finally:
            printer.listeners.remove(tell)

    def _line(self, printer: Printer, signals: Signals) -> str | None:
        """None at the end of the input."""
        descriptor = sys.stdin.fileno()

        def read() -> None:
            data = os.read(descriptor, 4096)
            self._typed += b"\n" if self._typed and not data else data
            self._has_ended = not data or len(self._typed) > MAX_LINE_CHARACTERS
            if self._has_ended or b"\n" in self._typed:
                printer.loop.remove_reader(descriptor)

        def is_over() -> bool:
            return bool(b"\n" in self._typed or self._has_ended or signals.stops or printer.fault)

        if not is_over():
            printer.loop.add_reader(descriptor, read)
        while not printer.run_until(is_over, _POLL_S):
            printer.machinery.note_activity()  # The idle timeout would release the towers mid-test.
        printer.loop.remove_reader(descriptor)
        if signals.stops or printer.fault:
            raise printer.fault or HostError("Stopped on request.")
        line, newline, self._typed = self._typed.partition(b"\n")
        return line.decode("utf-8-sig", "replace").strip() if newline else None


class StandIn:
    """It feels the paper where the simulated nozzle really meets the bed."""

    def __init__(self, world: "World") -> None:
        self._world = world

    def confirm(self, printer: Printer, signals: Signals, request: str) -> None:
        """Its bed is always clear."""

    def do_paper_test(self, printer: Printer, signals: Signals) -> None:
        while _is_testing(printer):
            printer.execute("M400")
            printer.execute(f"TESTZ Z={-self._world.felt_gap_mm():.3f}\nACCEPT")
