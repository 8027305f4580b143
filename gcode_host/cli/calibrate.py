"""`gcode-host calibrate`"""

import re
from contextlib import suppress
from pathlib import Path

import click
import msgspec
from msgspec.structs import replace
from platformdirs import user_state_path

from gcode_host.cli import options
from gcode_host.cli.board_options import board_options, require_one_board
from gcode_host.cli.terminal import open_terminal, show
from gcode_host.errors import HostError, InputError
from gcode_host.extras.configfile import ConfigChanges, PendingConfig
from gcode_host.extras.probing.patterns import geometry_settings
from gcode_host.extras.probing.sampling import MAX_SAMPLES
from gcode_host.extras.probing.state import Calibration
from gcode_host.link.faults import HardwareFault
from gcode_host.printer.calibration import report
from gcode_host.printer.calibration.geometry import Geometry, GeometryFit, fit_geometry
from gcode_host.printer.opening import open_printer
from gcode_host.printer.printer import Printer
from gcode_host.printer.signals import Signals, handling_signals
from machines import Machine
from machines.saving import save_config

_STEP = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)|\+\+?|--?")
_SEARCH_MM = 2.0  # below where the bed is expected
_ATTEMPTS = 3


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
    if save and machine.bundled:
        raise InputError(
            f"--save needs your own file: gcode-host machines {machine.name} --text > printer.cfg"
        )
    plot = _plot_path(plot)
    if last:
        saved = geometry_settings(machine)
        fit = fit_geometry(Geometry.of(machine), saved.heights + saved.manual_heights, saved.distances)
        changes: ConfigChanges = {**report.saved_values(fit)}
    else:
        given = {"METHOD": "manual" if paper else None, "RADIUS": radius, "SAMPLES": samples}
        line = " ".join(["DELTA_CALIBRATE", *(f"{name}={value}" for name, value in given.items() if value)])
        with (
            open_printer(_with_room_below(machine, paper), port, simulate, speed=None) as printer,
            handling_signals(printer) as signals,
        ):
            fit, changes = _measure(printer, signals, line, simulate)
    # The result is shown first, so that a file that cannot be written loses nothing.
    click.echo(msgspec.json.encode(report.as_json(fit)) if as_json else report.as_text(fit))
    if save:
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


def _with_room_below(machine: Machine, is_by_hand: bool) -> Machine:
    """An uncalibrated bed may lie below Z0. A limit that the owner has written is kept."""
    expected_mm = 0.0 if is_by_hand or machine.probe is None else machine.probe.z_offset_mm
    lowest_mm = expected_mm - _SEARCH_MM
    if "minimum_z_position" in machine.config["printer"] or lowest_mm >= machine.motion.minimum_z_mm:
        return machine
    show(f"[printer] has no minimum_z_position, so the bed is looked for down to Z{lowest_mm:g}.", err=True)
    return replace(machine, motion=replace(machine.motion, minimum_z_mm=lowest_mm))


def _measure(
    printer: Printer, signals: Signals, line: str, is_simulated: bool
) -> tuple[GeometryFit, ConfigChanges]:
    interpreter = printer.interpreter
    # An owner's macro of this name might save the result unasked.
    interpreter.handlers["DELTA_CALIBRATE"] = interpreter.builtins["DELTA_CALIBRATE"]
    show("Homing, then measuring.", err=True)
    try:
        _run_from_home(printer, line)
        if interpreter.session[Calibration].paper_test:
            _paper_test(printer, signals, is_simulated)
    finally:
        if printer.machinery.toolhead.is_homed and not (signals.stops or printer.hardware.fault):
            with suppress(HostError):  # The result, or the first error, matters more.
                printer.execute("G28")
    if (fit := printer.calibrator.last_fit) is None:
        raise HostError("The calibration was not finished. Nothing was changed.")
    return fit, interpreter.session[PendingConfig].changes


def _run_from_home(printer: Printer, line: str) -> None:
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            printer.execute(f"G28\n{line}")
            return
        except HardwareFault as fault:
            printer.step(0)  # It recovers if it may.
            if attempt == _ATTEMPTS or printer.hardware.fault:
                raise
            show(f"{fault} Starting again.", err=True)


def _paper_test(printer: Printer, signals: Signals, is_simulated: bool) -> None:
    def tell(text: str) -> None:
        if printer.calibrator.last_fit is None:
            show(text, err=True)

    printer.listeners.append(tell)
    show(
        f"The nozzle is at Z{printer.interpreter.toolhead.physical_mm[2]:.3f} over the first point. "
        "Put a sheet of paper under it.\n"
        "Type a step such as -1 or -0.1 until the paper drags; + and - halve the gap.\n"
        "Then type ACCEPT. ABORT gives up.",
        err=True,
    )

    def is_over() -> bool:
        is_under_way = printer.interpreter.session[Calibration].paper_test or not printer.is_idle
        return bool(signals.stops or printer.fault or not is_under_way)

    with open_terminal(lambda before: ("ACCEPT", "ABORT", "TESTZ"), is_simulated) as terminal:
        terminal.run(printer, is_over, _expand_step)


def _expand_step(line: str) -> str:
    return f"TESTZ Z={line.strip()}" if _STEP.fullmatch(line.strip()) else line
