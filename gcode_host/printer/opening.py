"""Opening a printer, real or simulated, so that every way out is safe."""

import gc
import importlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from operator import mul
from typing import TYPE_CHECKING

from gcode_host.extras import EXTRAS, new_interpreter
from gcode_host.link.loop import Loop
from gcode_host.motion.direct import DirectMove
from gcode_host.motion.mesh import build_mesh, uncorrected_z
from gcode_host.motion.moves import Chunk
from gcode_host.motion.steppers import BoardTiming
from gcode_host.motion.timeline import Timeline
from gcode_host.printer.hardware.connectors import real_hardware
from gcode_host.printer.hardware.hardware import Hardware
from gcode_host.printer.hardware.setup import plan_boards
from gcode_host.printer.log import log_path, logging_to
from gcode_host.printer.player import LIVE, UNATTENDED
from gcode_host.printer.printer import Printer
from gcode_host.sim.dictionary import simulated_dictionary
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
        load_kernels(machine)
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


def load_kernels(machine: Machine) -> None:
    """Run everything once that would otherwise be compiled or imported while heaters and motors wait."""
    importlib.import_module("gcode_host.gcode.macros.sandbox")
    dictionaries = {board.name: simulated_dictionary(machine, board.name) for board in machine.boards}
    boards = {name: BoardTiming(each, partial(mul, each.clock_hz)) for name, each in dictionaries.items()}
    timeline = Timeline(machine, plan_boards(machine, dictionaries, EXTRAS).steppers, boards)
    interpreter = new_interpreter(machine)
    interpreter.toolhead.set_homed()
    for _ in interpreter.run_script("STATUS", ""):
        pass
    x_mm, y_mm, z_mm = interpreter.toolhead.home_mm
    for _ in interpreter.move(10.0, Z=z_mm - 1):
        pass
    timeline.add(Chunk(interpreter.take_chunk().moves))
    timeline.finish()
    timeline.start(0.0)
    while stretch := timeline.next_stretch():
        timeline.steppers.payloads(stretch)
    delta = timeline.limits.delta
    delta.forward(delta.inverse((x_mm, y_mm, z_mm - 1)))
    DirectMove(1.0, 10.0, 100.0).payloads(
        dictionaries["mcu"], [(0, 10, False)], 0, dictionaries["mcu"].clock_hz
    )
    if machine.bed_mesh:
        uncorrected_z(build_mesh([[0.1] * 3] * 3, (-1.0, -1.0), (1.0, 1.0)), 0.0, 0.0, 0.0)


def _simulated_hardware(machine: Machine, simulate: "bool | World", speed: float | None) -> Hardware:
    from gcode_host.sim.realtime import PacedClock
    from gcode_host.sim.world import World

    world = simulate if isinstance(simulate, World) else World(machine)
    return Hardware(machine, world.connectors, Loop(PacedClock(world, speed) if speed else world), EXTRAS)
