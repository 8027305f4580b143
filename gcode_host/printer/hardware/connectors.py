"""The serial ports of a machine's boards."""

from gcode_host.errors import InputError
from gcode_host.extras import EXTRAS
from gcode_host.link.loop import Loop
from gcode_host.printer.hardware.hardware import Hardware
from machines.model import Machine
from machines.sections.mcu import Board


def real_hardware(machine: Machine, port: str | None = None) -> Hardware:
    """Not yet connected, with a loop of its own. `port` takes the place of the main board's `serial`."""
    from gcode_host.link.serial_port import SerialConnector, SystemClock  # POSIX only

    machine.require_printable()
    connectors = {
        board.name: SerialConnector(
            port if port and board.name == "mcu" else _configured_port(board),
            board.baud,
            board.restart_method,
        )
        for board in machine.all_boards
    }
    return Hardware(machine, connectors, Loop(SystemClock()), EXTRAS, remembers_dictionaries=True)


def _configured_port(board: Board) -> str:
    section = "[mcu]" if board.name == "mcu" else f"[mcu {board.name}]"
    if not board.serial:
        raise InputError(f"{section} has no serial option. Add the board's port there, or give --port.")
    return board.serial
