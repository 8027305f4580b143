"""The `gcode-host` command. Each subcommand is a module with a `command`, imported only when run."""

import atexit
import gc
import importlib
import io
import os
import sys
from pathlib import Path

import click

from gcode_host import __version__
from gcode_host.errors import HostError
from kinematics.cache_misses import remedies

_OBJECTS_PER_COLLECTION = 200_000

# Name: (module, summary). The summaries stand here so that --help imports no command.
COMMANDS = {
    "check": ("check", "Find every fault in a job, without a printer."),
    "preview": ("preview", "Draw a job's path and carriage heights."),
    "compile": ("compile", "Write the frames that a board would be sent."),
    "print": ("print", "Check a job, then print it."),
    "console": ("console", "Type G-code to a printer."),
    "serve": ("serve", "Offer Klipper's API socket to Moonraker."),
    "calibrate": ("calibrate", "Probe the bed and fit the geometry."),
    "tune": ("tune", "Tune heaters, geometry, probe, mesh, resonances and speed."),
    "ik": ("ik", "Carriage heights for a nozzle position."),
    "fk": ("fk", "The nozzle position for three carriage heights."),
    "machines": ("machines", "List the bundled profiles, or explain a printer.cfg."),
    "import": ("import_", "Make a machine file from Marlin's or RepRapFirmware's settings."),
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return importlib.import_module(f"{__name__}.{COMMANDS[cmd_name][0]}").command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> object:
        from machines import ConfigError

        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (HostError, ConfigError, OSError) as error:
            click.echo(f"error: {error}", file=sys.stderr)
            ctx.exit(error.exit_status if isinstance(error, HostError) else 2)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="gcode-host")
def cli() -> None:
    """A host for linear delta 3D printers whose boards run Klipper's firmware."""


def _compile_all_kernels() -> None:
    from gcode_host.kernels import compile_in_workers, find_kernels

    names = find_kernels()
    label = "Compiling kernels. This happens once."
    done = compile_in_workers(names)
    with click.progressbar(done, len(names), label, show_eta=False, file=sys.stderr) as bar:
        for _ in bar:
            pass


def main() -> None:
    # A closed standard stream would leave its descriptor to the next file opened, such as the serial port.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115 (open until exit)
    # Importing numba makes many objects and little garbage, so collecting it, also at exit, wastes time.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    # Our matrices are tiny, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # reports hold ° and µ, and the job's own text
    if not os.environ.get("GCODE_HOST_LAZY_KERNELS"):
        remedies.append(_compile_all_kernels)
    cli(prog_name="gcode-host")
