"""`gcode-host calibrate`"""

from pathlib import Path

import click
import msgspec
from platformdirs import user_state_path

from gcode_host.cli import measuring, options
from gcode_host.cli.board_options import board_options, require_one_board
from gcode_host.cli.terminal import open_terminal, show
from gcode_host.errors import HostError, InputError
from gcode_host.extras.configfile import ConfigChanges, PendingConfig
from gcode_host.extras.probing.patterns import geometry_settings
from gcode_host.extras.probing.sampling import MAX_SAMPLES
from gcode_host.extras.probing.state import Calibration
from gcode_host.printer.calibration import report
from gcode_host.printer.calibration.geometry import Geometry, GeometryFit, fit_geometry
from gcode_host.printer.opening import open_printer
from gcode_host.printer.printer import Printer
from gcode_host.printer.signals import Signals, handling_signals
from machines import Machine
from machines.saving import save_config


@click.command("calibrate")
@options.machine_option
@board_options
@click.option("--paper", is_flag=True, help="Use the paper test, even if there is a probe.")
@click.option(
    "--radius", type=click.FloatRange(1, 1000), metavar="MM", help="In place of [delta_calibrate]'s."
)
@click.option("--samples", type=click.IntRange(1, MAX_SAMPLES), metavar="N", help="Probings at each point.")
@click.option("--last", is_flag=True, help="Fit the measurements saved in the file, with no printer.")
@click.option("--save", is_flag=True, help="Write the result to the machine's file, keeping a backup.")
@click.option(
    "--plot", type=click.Path(dir_okay=False, path_type=Path), help="The PNG or SVG of the residuals."
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as one object.")
def command(
    machine: Machine,
    port: str | None,
    simulate: bool,
    paper: bool,
    radius: float | None,
    samples: int | None,
    last: bool,
    save: bool,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Measure the bed's height, and fit the radius, tower angles and switch heights, each with its sigma.

    The bed must be clear, and the probe fitted. With no probe, you are asked to do the paper test.
    """
    require_one_board(port, simulate)
    if save:
        measuring.require_own_file(machine)
    plot = _plot_path(plot)
    if last:
        saved = geometry_settings(machine)
        fit = fit_geometry(Geometry.of(machine), saved.heights + saved.manual_heights, saved.distances)
        changes: ConfigChanges = {**report.saved_values(fit)}
    else:
        given = {"METHOD": "manual" if paper else None, "RADIUS": radius, "SAMPLES": samples}
        line = " ".join(["DELTA_CALIBRATE", *(f"{name}={value}" for name, value in given.items() if value)])
        with (
            open_printer(measuring.with_room_below(machine, paper), port, simulate, speed=None) as printer,
            handling_signals(printer) as signals,
        ):
            fit, changes = _measure(printer, signals, line, simulate)
    # The result is shown first, so that a file that cannot be written loses nothing.
    click.echo(msgspec.json.encode(report.as_json(fit)) if as_json else report.as_text(fit))
    if fit.is_worse:
        click.echo("Nothing was changed.", err=True)
    elif save:
        click.echo(f"Saved. The old file is {save_config(machine.path, changes)}", err=True)
    else:
        click.echo("Nothing was changed. --save writes the result to the machine's file.", err=True)
    plot.parent.mkdir(parents=True, exist_ok=True)
    report.plot_residuals(fit, plot)
    click.echo(f"The residuals are plotted in {plot}", err=True)


def _plot_path(given: Path | None) -> Path:
    if given and given.suffix.lower() not in (".png", ".svg"):
        raise InputError("--plot must name a .png or .svg file.")
    return given or user_state_path("gcode-host") / "calibration.png"


def _measure(
    printer: Printer, signals: Signals, line: str, is_simulated: bool
) -> tuple[GeometryFit, ConfigChanges]:
    interpreter = printer.interpreter
    # An owner's macro of this name might save the result unasked.
    interpreter.handlers["DELTA_CALIBRATE"] = interpreter.builtins["DELTA_CALIBRATE"]
    measuring.follow(printer)
    show("Homing, then measuring.", err=True)
    try:
        measuring.run_from_home(printer, signals, line)
        if interpreter.session[Calibration].paper_test:
            _paper_test(printer, signals, is_simulated)
    finally:
        measuring.go_home(printer, signals)
    if (fit := printer.calibrator.last_fit) is None:
        raise HostError("The calibration was not finished. Nothing was changed.")
    return fit, interpreter.session[PendingConfig].changes


def _paper_test(printer: Printer, signals: Signals, is_simulated: bool) -> None:
    def tell(text: str) -> None:
        if printer.calibrator.last_fit is None:
            show(text, err=True)

    printer.listeners.append(tell)
    show(
        f"The nozzle is at Z{printer.interpreter.toolhead.physical_mm[2]:.3f} over the first point. "
        f"Put a sheet of paper under it.\n{measuring.PAPER_HELP}",
        err=True,
    )

    def is_over() -> bool:
        is_under_way = printer.interpreter.session[Calibration].paper_test or not printer.is_idle
        return bool(signals.stops or printer.fault or not is_under_way)

    with open_terminal(lambda before: ("ACCEPT", "ABORT", "TESTZ"), is_simulated) as terminal:
        terminal.run(printer, is_over, measuring.expand_step)
