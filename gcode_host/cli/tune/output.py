"""Where `tune`'s results go: the terminal, the page and the machine's file."""

from collections.abc import Mapping
from pathlib import Path

import click
import msgspec

from gcode_host.tuning.results import AnyResult, Changes
from machines import Machine
from machines.saving import save_config


def show_results(results: Mapping[str, AnyResult], as_json: bool) -> None:
    if as_json:
        click.echo(msgspec.json.encode(results))
    else:
        click.echo("\n\n".join(f"{result.title}\n{result}" for result in results.values()))


def show_page(path: Path, name: str, results: Mapping[str, AnyResult], is_simulated: bool) -> None:
    from gcode_host.tuning.page import write_page

    path.parent.mkdir(parents=True, exist_ok=True)
    write_page(path, name, results, is_simulated)
    click.echo(f"The report is in {path}", err=True)


def save_changes(machine: Machine, changes: Changes) -> None:
    click.echo(f"Saved. The old file is {save_config(machine.path, changes)}", err=True)
