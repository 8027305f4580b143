"""`gcode-host serve`"""

import signal
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from gcode_host.cli import options
from gcode_host.cli.board_options import board_options, require_one_board, speed_option
from machines import load_machine


@click.command("serve")
@click.option(
    "--machine",
    "-m",
    required=True,
    metavar="M",
    envvar="GCODE_HOST_MACHINE",
    help="A printer.cfg, or a bundled profile. It is read again at each restart.",
)
@click.option(
    "--socket",
    "socket_path",
    required=True,
    type=click.Path(path_type=Path),
    help="Where to listen: Moonraker's klippy_uds_address.",
)
@click.option(
    "--jobs",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The only folder that jobs are read from. By default, [virtual_sdcard]'s path.",
)
@board_options
@speed_option
@options.ignore_option
@options.allow_option
@click.option("--fix", is_flag=True, help="Print each job with its verified fixes, without asking.")
def command(
    machine: str,
    socket_path: Path,
    jobs: Path | None,
    port: str | None,
    simulate: bool,
    speed: int | None,
    ignore: tuple[str, ...],
    allow: tuple[str, ...],
    fix: bool,
) -> None:
    """Offer Klipper's API socket, so that Moonraker, Mainsail and Fluidd drive this host.

    It waits for a board that is switched off. An error is shown in the front end until a restart.
    """
    from gcode_host.dryrun.settings import allowed_kinds
    from gcode_host.server.service import Settings, serve

    require_one_board(port, simulate, speed)
    if not Path(machine).is_file():
        load_machine(machine)  # A file can be mended from the front end; a mistyped name cannot.
    # While a printer is open it handles the signals itself.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        serve(
            Settings(
                machine,
                socket_path,
                jobs,
                port,
                simulate,
                speed or 1,
                ignore,
                tuple(allowed_kinds(allow)),
                fix,
            ),
            partial(click.echo, err=True),
        )
