"""Opening a printer, real or simulated, so that every way out is safe."""

import gc
import importlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from gcode_host.extras import EXTRAS, new_interpreter
from gcode_host.kernels import load_printer_kernels
from gcode_host.link.loop import Loop
from gcode_host.printer.hardware.connectors import real_hardware
from gcode_host.printer.hardware.hardware import Hardware
from gcode_host.printer.log import log_path, logging_to
from gcode_host.printer.player import LIVE, UNATTENDED
from gcode_host.printer.printer import Printer
from machines import Machine

if TYPE_CHECKING:
    from gcode_host.sim.world import World


@contextmanager
def open_printer(
    machine: Machine,
    port: str | None = None,
    simulate: "bool | World" = False,
    *,
    speed: float | None = 1.0,
    is_attended: bool = True,
    reset: bool = False,
    ignore: Iterable[str] = (),
) -> Iterator[Printer]:
    """A connected printer, with its log. On leaving it is stopped, and its heaters are off.

    A simulated one runs at `speed` times the wall clock. With None it runs as fast as it can, and faster
    still if it is not attended: it then plans too far ahead to be paused quickly.
    """
    machine.require_printable()
    with logging_to(log_path(bool(simulate)), machine):
        _load_ahead(machine, bool(simulate))
        _freeze_objects()
        hardware = _simulated_hardware(machine, simulate, speed) if simulate else real_hardware(machine, port)
        try:
            hardware.connect(reset)
            pace = LIVE if is_attended else UNATTENDED
            printer = Printer(hardware, is_simulated=bool(simulate), pace=pace, ignore=ignore)
            try:
                yield printer
            finally:
                printer.close()
        finally:
            hardware.close()


@cache
def _freeze_objects() -> None:
    """A full collection of numba's objects would stall the motors.

    Only once: frozen again, the remains of each earlier printer would never be collected.
    """
    gc.freeze()


def _load_ahead(machine: Machine, is_simulated: bool) -> None:
    """All that would otherwise be compiled or imported while heaters and motors wait."""
    importlib.import_module("gcode_host.gcode.macros.sandbox")
    if is_simulated:
        importlib.import_module("gcode_host.sim.world")
    load_printer_kernels()
    for _ in new_interpreter(machine).run_script("STATUS", ""):  # builds the parser
        pass


def _simulated_hardware(machine: Machine, simulate: "bool | World", speed: float | None) -> Hardware:
    from gcode_host.sim.realtime import PacedClock
    from gcode_host.sim.world import World

    world = simulate if isinstance(simulate, World) else World(machine)
    return Hardware(machine, world.connectors, Loop(PacedClock(world, speed) if speed else world), EXTRAS)
