"""`tune` with a printer: the stages in turn, then the page, then the saving."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from gcode_host.cli.measuring import require_own_file
from gcode_host.cli.terminal import show
from gcode_host.cli.tune.output import save_changes, show_page, show_results
from gcode_host.cli.tune.owner import Abandoned
from gcode_host.cli.tune.stages import STAGES
from gcode_host.cli.tune.workshop import Workshop
from gcode_host.errors import HostError, InputError
from gcode_host.printer.hardware.accelerometer_wiring import SensorError
from gcode_host.tuning.results import Notebook
from gcode_host.tuning.tilt import TiltDropped, load_tilt, save_tilt, tilt_path
from machines import ConfigError, Machine

if TYPE_CHECKING:
    from gcode_host.sim.world import World


def tune(
    machine: Machine,
    stage: str | None,
    port: str | None,
    simulate: bool,
    save: bool,
    output: Path | None,
    as_json: bool,
) -> None:
    """What was found before a failure is still shown, and saved if that was asked for."""
    if save:
        require_own_file(machine)
    if stage and (reason := STAGES[stage].why_not(machine)):
        raise InputError(f"Nothing to measure: {reason}.")
    workshop = Workshop(machine, port, simulated_world(machine) if simulate else None)
    try:
        if stage:
            STAGES[stage].run(workshop)
        else:
            run_every_stage(workshop)
    finally:
        if workshop.results:
            if stage in workshop.results and as_json:
                click.echo(msgspec.json.encode(workshop.results[stage]))
            else:
                show_results(workshop.results, as_json)
            _conclude(machine, workshop, simulate, save, output)


def simulated_world(machine: Machine) -> "World":
    """True to its file, with motors that can do about twice what that asks."""
    from gcode_host.sim.conditions import Conditions, TorqueCurve
    from gcode_host.sim.world import World

    motion = machine.motion
    curve = TorqueCurve(max(4 * motion.max_accel_mm_s2, 10_000), 4 * motion.max_velocity_mm_s)
    return World(machine, Conditions(torque_curve=curve))


def run_every_stage(workshop: Workshop) -> None:
    for number, (name, stage) in enumerate(STAGES.items(), 1):
        show(f"[{number}/{len(STAGES)}] {stage.title}", err=True)
        if reason := stage.why_not(workshop.machine) or _why_not_again(workshop.machine, name):
            show(f"  Skipped: {reason}.", err=True)
            continue
        try:
            stage.run(workshop)
            if name == "probe-tilt" and not workshop.was_stopped:
                show("  The geometry again, with the corrected probe.", err=True)
                STAGES["geometry"].run(workshop)
        except (Abandoned, SensorError) as error:
            show(f"  {error}", err=True)
        if workshop.was_stopped:
            raise HostError("Stopped on request.")


def _why_not_again(machine: Machine, stage: str) -> str | None:
    with suppress(TiltDropped):
        if stage == "probe-tilt" and load_tilt(machine):
            return f"{tilt_path(machine).name} holds it, and `tune probe-tilt` measures it again"
    return None


def _conclude(
    machine: Machine, workshop: Workshop, is_simulated: bool, save: bool, output: Path | None
) -> None:
    notebook = Notebook(machine.path, is_simulated)
    try:
        show_page(
            output or notebook.page_path, machine.name, notebook.read() | workshop.results, is_simulated
        )
    except (InputError, OSError) as error:
        show(f"The report cannot be made: {error}", err=True)
    can_ask = sys.stdin.isatty() and not (is_simulated or machine.bundled or workshop.was_stopped)
    if not (workshop.changes or workshop.tilt):
        show("Nothing was changed.", err=True)
    elif save or (can_ask and click.confirm(f"Save these results to {machine.path}?", err=True)):
        _save(machine, workshop)
    else:
        show("Nothing was changed. --save writes the results to the machine's file.", err=True)


def _save(machine: Machine, workshop: Workshop) -> None:
    if workshop.tilt:
        save_tilt(machine, workshop.tilt)
        show(f"The probe's tilt is saved in {tilt_path(machine)}", err=True)
    if not workshop.changes:
        return
    try:
        save_changes(machine, workshop.changes)
    except ConfigError:
        show("These are the values, to enter by hand:", err=True)
        for section, options in workshop.changes.items():
            lines = (
                f"{name}: {value}".replace("\n", "\n  ") for name, value in (options or {}).items() if value
            )
            show("\n".join([f"[{section}]", *lines]), err=True)
        raise
