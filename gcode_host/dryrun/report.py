"""What a dry run found. Fields that do not apply are left out of the JSON."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

Position = tuple[float, float, float]


def position(point_mm: Iterable[float]) -> Position:
    x_mm, y_mm, z_mm = (round(float(value), 6) + 0.0 for value in point_mm)
    return x_mm, y_mm, z_mm


class Edit(Struct, frozen=True, omit_defaults=True):
    """Replace the job's `line`, or the line of a `macro` that it calls, with `text`: one or more lines."""

    line: int
    text: str
    macro: str | None = None


class MacroLine(Struct, frozen=True):
    """A line of a macro, counted and shown after its template is filled in."""

    name: str  # with the file and line of the template
    line: int
    text: str


class Placement(Struct, frozen=True):
    """Centre the job if asked, then turn it anticlockwise about the bed's centre, then shift it.

    In a report it holds the values for `--shift` and `--rotate`, in place of any that were given.
    """

    shift_mm: tuple[float, float] = (0.0, 0.0)
    rotate_deg: float = 0.0
    center: bool = False


class Finding(Struct, frozen=True, omit_defaults=True):
    """One cause, told by its first occurrence.

    `fix` has been verified, and `edits` or `placement` hold it for a program to apply. `hint` is advice.
    """

    line: int
    kind: str
    message: str
    count: int
    text: str = ""
    tower: str | None = None
    excess_mm: float | None = None
    layer: int | None = None
    time_s: float | None = None
    position: Position | None = None
    macro: MacroLine | None = None
    lines: tuple[int, ...] = ()  # of the first few occurrences, if there are several
    last_line: int | None = None
    worst_line: int | None = None
    worst_excess_mm: float | None = None
    fix: str | None = None
    edits: tuple[Edit, ...] = ()
    placement: Placement | None = None
    hint: str | None = None


class Headroom(Struct, frozen=True):
    """The closest that a carriage comes to its switch. Negative is past it."""

    tower: str
    headroom_mm: float
    line: int
    time_s: float


class Extents(Struct, frozen=True):
    min_mm: Position
    max_mm: Position
    radius_mm: float


class Peak(Struct, frozen=True):
    value: float
    line: int


class Report(Struct, frozen=True, omit_defaults=True):
    job: str
    machine: str
    ok: bool
    faults: tuple[Finding, ...]
    warnings: tuple[Finding, ...]
    moves: int
    motion_time_s: float  # moves and dwells; not homing or heating
    filament_mm: float  # net
    final_position: Position
    layers: int
    extents: Extents | None  # of what is printed
    travel_extents: Extents | None  # of every move's end
    headroom: tuple[Headroom, ...]
    placement: Placement
    notes: tuple[str, ...]  # what the check assumed or left out
    part_extents: Extents | None = None  # without the purge
    peak_flow_mm3_s: Peak | None = None
    peak_speed_mm_s: Peak | None = None  # of the nozzle, sideways
    changes: tuple[str, ...] = ()  # that --fix has made to the job

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()
