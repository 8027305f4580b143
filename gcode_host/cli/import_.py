"""`gcode-host import`"""

import sys
from pathlib import Path
from typing import BinaryIO

import click

from gcode_host.errors import InputError
from machines.importing import FIRMWARE_NAMES, Firmware, Importer, import_machine
from machines.onto_profile import import_onto
from machines.reader import decode

_LARGEST_REPORT_BYTES = 2_000_000


@click.command("import")
@click.argument("reports", metavar="[FILE]...", nargs=-1, type=click.File("rb"))
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="A new file to write; by default, print."
)
@click.option(
    "--firmware",
    type=click.Choice(list(FIRMWARE_NAMES), case_sensitive=False),
    help="By default, recognised.",
)
@click.option("--height", type=float, metavar="MM", help="The nozzle's height after homing.")
@click.option(
    "--print-radius", type=float, metavar="MM", help="The bed's radius, which Marlin does not report."
)
@click.option("--onto", metavar="PROFILE", help="Use this bundled profile's pins, for a file that prints.")
@click.option(
    "--microsteps",
    type=click.IntRange(1, 256),
    metavar="N",
    help="With --onto: the microsteps that the other firmware used, if not 16.",
)
def command(
    reports: tuple[BinaryIO, ...],
    output: Path | None,
    firmware: Firmware | None,
    height: float | None,
    print_radius: float | None,
    onto: str | None,
    microsteps: int | None,
) -> None:
    """Make a machine file from another firmware's settings.

    FILE holds Marlin's answer to M503, or is RepRapFirmware's config.g and then its config-override.g.
    With no FILE, standard input is read. Without --onto, the file has no pins and serves check and preview.
    """
    report = "\n".join(_read(stream) for stream in reports or (sys.stdin.buffer,))
    if onto is not None:
        imported = import_onto(Importer(report, firmware), onto, height, print_radius, microsteps)
    elif microsteps is not None:
        raise click.UsageError("--microsteps goes with --onto.")
    else:
        imported = import_machine(report, firmware, height, print_radius)
    if output is None:
        click.echo(imported.text, nl=False)
        return
    try:
        with output.open("x", encoding="utf-8") as stream:
            stream.write(imported.text)
    except FileExistsError:
        raise InputError(f"{output} exists already. Choose another name, or delete it first.") from None
    click.echo(f"Wrote {output} from {FIRMWARE_NAMES[imported.firmware]}'s settings.")
    for note in imported.notes:
        click.echo(f"  {note}")


def _read(stream: BinaryIO) -> str:
    data = stream.read(_LARGEST_REPORT_BYTES + 1)
    if len(data) > _LARGEST_REPORT_BYTES:
        raise InputError(f"A report may have {_LARGEST_REPORT_BYTES // 10**6} MB. Keep only the settings.")
    return decode(data)
