"""`gcode-host console`"""

import sys
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

import click

from gcode_host.cli import options
from gcode_host.cli.board_options import board_options, require_one_board, speed_option
from gcode_host.cli.terminal import Terminal, open_terminal, show
from gcode_host.errors import InputError
from gcode_host.extras.configfile import Restart
from gcode_host.gcode.source import JobSource
from gcode_host.printer.opening import open_printer
from gcode_host.printer.printer import Printer
from gcode_host.printer.signals import handling_signals
from gcode_host.server.jobs import JobStarter, open_job
from machines import Machine, load_machine

_GREETING = "HELP lists the commands, PRINT FILE starts a job, and Ctrl-D leaves."


@click.command("console")
@click.option(
    "--machine",
    "-m",
    metavar="M",
    envvar="GCODE_HOST_MACHINE",
    show_envvar=True,
    help="A printer.cfg, or a profile that `gcode-host machines` lists.",
)
@board_options
@speed_option
@click.option(
    "--socket",
    "socket_path",
    type=click.Path(path_type=Path),
    help="Attach to the `serve` that listens here, in place of opening a printer.",
)
@options.ignore_option
def command(
    machine: str | None,
    port: str | None,
    simulate: bool,
    speed: int | None,
    socket_path: Path | None,
    ignore: tuple[str, ...],
) -> None:
    """Type G-code to a printer, under the same guards as a job, and start jobs with PRINT FILE.

    Lines can also be piped in. The exit status is then 1 if any was refused.
    """
    require_one_board(port, simulate, speed)
    if socket_path:
        if port or simulate or ignore:
            raise InputError("With --socket, the printer and its options are those of `serve`.")
        sys.exit(int(_attach(socket_path)))
    if machine is None:
        raise click.UsageError("Give --machine, or --socket to attach to `serve`.")
    with ExitStack() as stack:
        terminal: Terminal | None = None
        restart: Restart | None = Restart(resets_board=False)
        while restart:
            loaded = load_machine(machine)
            opening = open_printer(
                loaded, port, simulate, speed=speed, reset=restart.resets_board, ignore=ignore
            )
            with opening as printer:
                terminal = terminal or stack.enter_context(open_terminal(None, simulate and not speed))
                _greet(terminal, f"{loaded.name} (simulated)" if simulate else loaded.name)
                restart, has_failed = _attend(printer, terminal, ignore)
    sys.exit(int(has_failed))


def _greet(terminal: Terminal, name: str) -> None:
    show(f"Connected to {name}. {_GREETING}" if terminal.is_keyboard else f"Connected to {name}.", err=True)


def _attend(printer: Printer, terminal: Terminal, ignore: tuple[str, ...]) -> tuple[Restart | None, bool]:
    """The restart that was asked for, if any, and whether anything failed."""
    printer.listeners.append(terminal.hear)
    jobs = JobStarter(printer, partial(_open_job, printer.machine), ignore)
    if reminder := jobs.reminder():
        show(reminder, err=True)
    with handling_signals(printer) as signals:
        terminal.run(printer, lambda: printer.restart_requested or signals.stops)
        if printer.restart_requested and not signals.stops:
            return printer.restart_requested, False
        terminal.close()  # Ctrl-C is a signal again.
        # If the terminal has gone without a signal, as under nohup, a job goes on.
        printer.run_until(lambda: (printer.is_idle and printer.state != "printing") or signals.stops)
        stops = signals.stops
        signals.cool_down()
        is_refused = terminal.refusals or printer.state == "error"
        return None, bool(stops or printer.fault or (is_refused and not terminal.is_keyboard))


def _open_job(machine: Machine, filename: str) -> JobSource:
    """Any file, or else one in the folder that front ends upload to."""
    if machine.virtual_sdcard and not Path(filename).exists():
        with suppress(InputError):
            return open_job(Path(machine.virtual_sdcard.path), filename)
    return JobSource(Path(filename).absolute())


def _attach(socket_path: Path) -> bool:
    """Whether a piped line was refused."""
    from gcode_host.cli.attached import AttachedHost

    with closing(AttachedHost(socket_path)) as host, open_terminal(None, is_hurried=False) as terminal:
        host.hear = terminal.hear
        _greet(terminal, str(socket_path))
        while not terminal.has_ended:
            host.wait()
            if host.is_ready or terminal.is_keyboard:
                terminal.poll(host)
        return bool(terminal.refusals) and not terminal.is_keyboard
