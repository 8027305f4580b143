"""`gcode-host tune`. What drives a printer is imported only when there is one, so `--from` starts quickly."""

import math
from pathlib import Path

import click
import msgspec

from gcode_host.cli.board_options import board_options, require_one_board
from gcode_host.cli.tune.output import save_changes, show_page, show_results
from gcode_host.errors import InputError
from gcode_host.tuning.csv_files import MAX_SPECTRA, read_responses
from gcode_host.tuning.resonances import Measurement, analyse, shaper_changes
from gcode_host.tuning.results import Notebook
from gcode_host.tuning.shapers import DEFAULT_CORNER_MM_S
from machines import Machine, load_machine

_STAGES = ("heaters", "geometry", "probe-tilt", "mesh", "resonances", "speed", "report")


@click.command("tune")
@click.argument("stage", required=False, type=click.Choice(_STAGES))
@click.option(
    "--machine",
    "-m",
    "machine_name",
    metavar="M",
    envvar="GCODE_HOST_MACHINE",
    show_envvar=True,
    help="A printer.cfg, or a profile that `gcode-host machines` lists.",
)
@board_options
@click.option(
    "--from",
    "files",
    multiple=True,
    metavar="FILE.csv",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="With resonances: analyse a file that Klipper or this host wrote, with no printer. Repeatable.",
)
@click.option(
    "--max-smoothing",
    type=click.FloatRange(0.01, 10),
    metavar="MM",
    help="With --from: allow no more than this.",
)
@click.option("--save", is_flag=True, help="Write the results to the machine's file, keeping a backup.")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="PAGE.html",
    help="Where the report goes.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the results as one object.")
def command(
    stage: str | None,
    machine_name: str | None,
    port: str | None,
    simulate: bool,
    files: tuple[Path, ...],
    max_smoothing: float | None,
    save: bool,
    output: Path | None,
    as_json: bool,
) -> None:
    """Measure the heaters, geometry, probe, mesh, resonances and speed, or one of them, and make a report.

    What the machine lacks is skipped. `report` makes the page again from what was measured before.
    """
    require_one_board(port, simulate)
    if (files and (stage != "resonances" or port or simulate)) or (max_smoothing and not files):
        raise InputError(
            "--from and --max-smoothing go together with `tune resonances`, and with no printer."
        )
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise InputError("--output must name an .html file.")
    machine = load_machine(machine_name) if machine_name else None
    if files:
        _analyse_files(files, machine, max_smoothing or math.inf, save, output, as_json)
    elif machine is None:
        raise click.UsageError("Missing option '--machine' / '-m'.")
    elif stage == "report":
        if save:
            raise InputError("`tune report` measures nothing, so it has nothing to save.")
        from gcode_host.cli.tune.saved import saved_results

        results = saved_results(machine, simulate)
        show_results(results, as_json)
        show_page(output or Notebook(machine.path, simulate).page_path, machine.name, results, simulate)
    else:
        from gcode_host.cli.tune.live import tune

        tune(machine, stage, port, simulate, save, output, as_json)


def _analyse_files(
    files: tuple[Path, ...],
    machine: Machine | None,
    max_smoothing_mm: float,
    save: bool,
    output: Path | None,
    as_json: bool,
) -> None:
    if save and machine is None:
        raise InputError("--save needs --machine.")
    measurements = [
        Measurement(name, "", each) for path in files for name, each in read_responses(path).items()
    ]
    if len(measurements) > MAX_SPECTRA:
        raise InputError(f"These files hold over {MAX_SPECTRA} spectra, the limit.")
    corner_mm_s = machine.motion.square_corner_velocity_mm_s if machine else DEFAULT_CORNER_MM_S
    result = analyse(measurements, corner_mm_s, max_smoothing_mm)
    click.echo(msgspec.json.encode(result) if as_json else str(result))
    if machine and save:
        save_changes(machine, shaper_changes(machine, result.shaper))
    if output:
        show_page(output, files[0].name, {"resonances": result}, is_simulated=False)
