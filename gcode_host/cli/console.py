"""`gcode-host console`"""

import sys
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial

import click

from gcode_host.cli import options
from gcode_host.cli.board_options import board_options, require_one_board
from gcode_host.cli.terminal import Terminal, open_terminal, show
from gcode_host.errors import HostError
from gcode_host.extras.configfile import Restart
from gcode_host.extras.virtual_sdcard import StartJob
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.printer.opening import open_printer
from gcode_host.printer.printer import Printer
from gcode_host.printer.signals import handling_signals
from machines import Machine, load_machine


@click.command("console")
@options.machine_option
@board_options
def command(machine: Machine, port: str | None, simulate: bool) -> None:
    """Type G-code to a printer, under the same guards as a job. HELP lists the commands; Ctrl-D leaves.

    Lines can also be piped in. The exit status is then 1 if any was refused.
    """
    require_one_board(port, simulate)
    with ExitStack() as stack:
        terminal: Terminal | None = None
        restart: Restart | None = Restart(resets_board=False)
        while restart:
            with open_printer(machine, port, simulate, speed=None, reset=restart.resets_board) as printer:
                show(f"Connected to {machine.name}{' (simulated)' * simulate}.", err=True)
                words = partial(completions, printer.interpreter)
                terminal = terminal or stack.enter_context(open_terminal(words, simulate))
                restart, has_failed = _attend(printer, terminal)
            if restart:
                machine = load_machine(machine.name if machine.bundled else machine.path)
    sys.exit(int(has_failed))


def _attend(printer: Printer, terminal: Terminal) -> tuple[Restart | None, bool]:
    """The restart that was asked for, if any, and whether anything failed."""
    printer.listeners.append(show)
    printer.machinery.performers[StartJob] = _refuse_job
    with handling_signals(printer) as signals:
        terminal.run(printer, lambda: printer.restart_requested or signals.stops)
        if printer.restart_requested and not signals.stops:
            return printer.restart_requested, False
        printer.run_until(lambda: printer.is_idle or signals.stops)
        stops = signals.stops
        signals.cool_down()
        return None, bool(stops or printer.fault or (terminal.refusals and not terminal.is_keyboard))


def _refuse_job(event: StartJob) -> None:
    raise HostError("The console prints no jobs: use `gcode-host print`.")


def completions(interpreter: Interpreter, before: str) -> Iterable[str]:
    """A command at the start of a line, and the machine's own names after NAME=."""
    if not before.strip():
        return sorted(name for name in interpreter.handlers if not name.startswith("_"))
    machine = interpreter.machine
    names: dict[str, Iterable[str]] = {
        "STEPPER=": [stepper.name for stepper in machine.steppers],
        "HEATER=": machine.heaters,
        "PIN=": machine.output_pins,
        "FAN=": [fan.name for fan in machine.fans.values()],
        "LOAD=": machine.bed_mesh.profiles if machine.bed_mesh else (),
    }
    if before.endswith("="):
        return names.get(before.split()[-1].upper(), ())
    return names
