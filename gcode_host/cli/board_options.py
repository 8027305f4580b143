"""The choice of a real or a simulated board."""

import click

from gcode_host.cli.options import Command
from gcode_host.errors import InputError


def board_options(command: Command) -> Command:
    """Adds `port` and `simulate`, for `require_one_board`."""
    port = click.option(
        "--port", metavar="P", help="The main board's serial port, in place of the machine's own."
    )
    return port(click.option("--simulate", is_flag=True, help="Use a simulated printer.")(command))


speed_option = click.option(
    "--speed",
    type=click.IntRange(1, 100),
    metavar="N",
    help="Run a simulated printer by the clock, N times as fast as a real one.",
)


def require_one_board(port: str | None, simulate: bool, speed: int | None = None) -> None:
    if speed and speed != 1 and not simulate:
        raise InputError("--speed is for --simulate.")
    if port and simulate:
        raise InputError("Give either a port or --simulate, not both.")
