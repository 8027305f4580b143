"""Options that several commands share, so that they mean the same in each."""

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from gcode_host.errors import InputError
from machines import Machine, load_machine

if TYPE_CHECKING:
    from gcode_host.gcode.source import JobSource
    from gcode_host.protocol.dictionary import Dictionary
    from kinematics.frames import Pose

Command = TypeVar("Command", bound=Callable[..., Any])


def _parse_shift(context: click.Context, parameter: click.Parameter, text: str) -> tuple[float, float]:
    try:
        x_mm, y_mm = map(float, text.split(","))
    except ValueError:
        raise click.BadParameter("give X and Y in millimetres, such as -110,-107.5") from None
    return x_mm, y_mm


def _require_finite(context: click.Context, parameter: click.Parameter, value: float) -> float:
    if not math.isfinite(value):
        raise click.BadParameter("give an angle in degrees")
    return value


machine_option = click.option(
    "--machine",
    "-m",
    required=True,
    metavar="M",
    envvar="GCODE_HOST_MACHINE",
    show_envvar=True,
    callback=lambda context, parameter, name: load_machine(name),
    help="A printer.cfg, or a profile that `gcode-host machines` lists.",
)
dictionary_option = click.option(
    "--dictionary",
    "dictionary_paths",
    multiple=True,
    metavar="[BOARD=]FILE",
    help="A firmware's klipper.dict. BOARD names an [mcu] other than the main one.",
)
ignore_option = click.option(
    "--ignore", multiple=True, metavar="COMMAND", help="Skip a command that you know is harmless. Repeatable."
)
allow_option = click.option(
    "--allow",
    multiple=True,
    metavar="KIND",
    help="Let through a finding that you mean, such as collision or mid-air. Repeatable.",
)
_PLACEMENT_OPTIONS = (
    click.option("--center", "--centre", is_flag=True, help="Centre the job on the bed."),
    click.option(
        "--rotate",
        "rotate_deg",
        default=0.0,
        metavar="DEG",
        callback=_require_finite,
        help="Then turn it anticlockwise about the bed's centre.",
    ),
    click.option(
        "--shift",
        "shift_mm",
        default="0,0",
        metavar="X,Y",
        callback=_parse_shift,
        help="Then move it, in mm.",
    ),
)


def placement_options(command: Command) -> Command:
    """Adds `center`, `rotate_deg` and `shift_mm`. Take them as `**placing`, for `placement_of`."""
    for option in reversed(_PLACEMENT_OPTIONS):
        command = option(command)
    return command


def placement_of(source: "JobSource", machine: Machine, ignore: Iterable[str], **placing: Any) -> "Pose":
    from gcode_host.dryrun.placement import place_job

    return place_job(source, machine, ignore=ignore, **placing)


def load_dictionaries(paths: Iterable[str], machine: Machine) -> dict[str, "Dictionary"]:
    """By board name: those that `--dictionary` gave, and no others."""
    from gcode_host.protocol.dictionary import Dictionary

    boards = {board.name for board in machine.boards}
    dictionaries = {}
    for text in paths:
        board, _, path = text.partition("=")
        board, path = (board, path) if path and board in boards else ("mcu", text)
        if board in dictionaries:
            raise InputError(
                f"--dictionary is given twice for {board}: write BOARD=FILE for the other boards"
            )
        dictionaries[board] = Dictionary.load(path)
    return dictionaries
