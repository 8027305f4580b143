"""Generated jobs of the kinds that defeat a fast path. Each is seeded, and fits a Kossel Plus."""

import cmath
import math
import random
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path

START = "G28\nM140 S60\nM104 S205\nM190 S60\nM109 S205\nG90\nM83\nG1 Z5 F6000\n"
END = "M104 S0\nM140 S0\nM107\nG28\nM84\n"

# What the jobs need beyond a plain printer.cfg.
SECTIONS = """
[gcode_arcs]
resolution: 0.2

[exclude_object]

[gcode_macro NEW_LAYER]
variable_layers: 0
gcode:
  SET_GCODE_VARIABLE MACRO=NEW_LAYER VARIABLE=layers VALUE={layers + 1}
  {% if printer.gcode_move.gcode_position.z > 0.5 %}
  M106 S{[255, 20 * params.N|int]|min}
  {% endif %}
  M117 Layer {params.N} at {params.Z}
"""

_FILAMENT_PER_MM = 0.033
_TALLEST_MM = 200.0

Layer = Callable[[random.Random, int, float], Iterator[str]]  # from its number and height


def _outline(rng: random.Random, centre: complex, radius_mm: float, sides: int) -> Iterator[str]:
    """A wavy loop, with a retracted travel to its start."""
    waves, phase = rng.randint(3, 9), rng.uniform(0, math.tau)
    angles = (math.tau * side / sides for side in range(sides + 1))
    here, *points = (
        centre + cmath.rect(radius_mm * (1 + 0.08 * math.sin(waves * at + phase)), at) for at in angles
    )
    yield from ("G1 E-2 F2400", f"G1 X{here.real:.3f} Y{here.imag:.3f} F9000", "G1 E2 F2400", "G1 F3000")
    for point in points:
        yield f"G1 X{point.real:.3f} Y{point.imag:.3f} E{abs(point - here) * _FILAMENT_PER_MM:.5f}"
        here = point


def _plain(rng: random.Random, number: int, z_mm: float, centre: complex = 0) -> Iterator[str]:
    yield f"G1 Z{z_mm:.3f} F6000"
    for wall in range(3):
        yield from _outline(rng, centre, 30 + 8 * wall, 250)


def _arcs(rng: random.Random, number: int, z_mm: float) -> Iterator[str]:
    yield f"G1 Z{z_mm:.3f} F6000"
    for row_mm in range(-40, 41, 8):
        x_mm = -50.0
        yield f"G1 X{x_mm} Y{row_mm} F4800"
        while x_mm < 45:
            radius_mm = rng.randint(300, 2500) / 1000
            x_mm += 2 * radius_mm
            filament_mm = math.pi * radius_mm * _FILAMENT_PER_MM
            yield f"G{rng.choice((2, 3))} X{x_mm:.3f} Y{row_mm} I{radius_mm} J0 E{filament_mm:.5f}"


def _vase(rng: random.Random, number: int, z_mm: float, sides: int = 600) -> Iterator[str]:
    if number == 1:
        yield f"G1 X40 Y0 Z{z_mm:.3f} F3000"
    for side in range(1, sides + 1):
        angle, height_mm = math.tau * side / sides, z_mm * (1 + side / sides / number)
        point = cmath.rect(40 + 3 * math.sin(9 * angle + height_mm / 8), angle)
        yield f"G1 X{point.real:.3f} Y{point.imag:.3f} Z{height_mm:.3f} E{0.44 * _FILAMENT_PER_MM:.5f}"


def _comments(rng: random.Random, number: int, z_mm: float) -> Iterator[str]:
    for line in _plain(rng, number, z_mm):
        feature = rng.choice(("wall", "infill", "gap fill"))
        yield f"{line} ; {feature} {rng.getrandbits(32):x} w={rng.random():.4f}"


def _macros(rng: random.Random, number: int, z_mm: float) -> Iterator[str]:
    yield f"NEW_LAYER N={number} Z={z_mm:.3f}"
    yield from _plain(rng, number, z_mm)


def _interleaved(command: str, rng: random.Random, number: int, z_mm: float) -> Iterator[str]:
    """A command that no kernel handles, on every sixth line."""
    for index, line in enumerate(_plain(rng, number, z_mm)):
        yield line
        if index % 5 == 4:
            yield command.format(rng.randint(200, 215))


def _objects(rng: random.Random, number: int, z_mm: float) -> Iterator[str]:
    centres = {f"part_{x}_{y}": complex(12 * x - 54, 12 * y - 54) for x in range(10) for y in range(10)}
    if number == 1:
        yield from (
            f"EXCLUDE_OBJECT_DEFINE NAME={name} CENTER={at.real},{at.imag}" for name, at in centres.items()
        )
    yield f"G1 Z{z_mm:.3f} F6000"
    for name, centre in centres.items():
        yield f"EXCLUDE_OBJECT_START NAME={name}"
        yield from _outline(rng, centre, 4, 40)
        yield f"EXCLUDE_OBJECT_END NAME={name}"


def _faults(rng: random.Random, number: int, z_mm: float) -> Iterator[str]:
    """Sliced for a large square bed, with placeholders left in and commands of another firmware."""
    for line in _plain(rng, number, z_mm, centre=250 + 250j):
        yield (
            line
            if rng.random() > 0.02
            else rng.choice((f"G1 X{{next_{number}}}", f"G29 P{number}", "G1 X1 X2"))
        )


KINDS: dict[str, Layer] = {
    "plain": _plain,
    "arcs": _arcs,
    "vase": _vase,
    "comments": _comments,
    "macros": _macros,
    "objects": _objects,
    "M104": partial(_interleaved, "M104 S{}"),
    "M400": partial(_interleaved, "M400"),
    "faults": _faults,
}


def write_job(kind: str, path: Path, size_bytes: int, seed: int = 0) -> None:
    """Layers get thinner in a job that would otherwise be too tall."""
    rng = random.Random(seed)
    layer_bytes = sum(len(line) + 1 for line in KINDS[kind](rng, 2, 0.4))
    layer_mm = min(0.2, _TALLEST_MM * layer_bytes / size_bytes)
    with path.open("w") as job:
        job.write(START)
        for number in count(1):
            job.write(";LAYER_CHANGE\n" + "\n".join(KINDS[kind](rng, number, number * layer_mm)) + "\n")
            if job.tell() >= size_bytes:
                break
        job.write(END)
