"""The points at which the bed is probed."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from machines.model import Machine
from machines.sections.bed_mesh import BedMesh, MeshProfile
from machines.sections.delta_calibrate import DeltaCalibration

Point = tuple[float, float]

MAX_PROBE_COUNT = 101
_MAX_PPS = 20
_MAX_LAGRANGE_COUNT = 6  # a polynomial through more points swings wildly between them


def geometry_settings(machine: Machine) -> DeltaCalibration:
    """With no `[delta_calibrate]` the bed's size is unknown, so keep well inside the print area."""
    if machine.delta_calibration:
        return machine.delta_calibration
    probe = machine.probe
    reach_mm = math.hypot(probe.x_offset_mm, probe.y_offset_mm) if probe else 0.0
    radius_mm = 0.7 * min(machine.motion.print_radius_mm, machine.motion.delta_radius_mm) - reach_mm
    return DeltaCalibration(
        round(radius_mm), horizontal_move_z_mm=5 + max(probe.z_offset_mm if probe else 0, 0)
    )


def geometry_points(radius_mm: float, by_hand: bool) -> list[Point]:
    """The centre and two rings. Most are on the outer ring, where errors of geometry show most."""
    points = [(0.0, 0.0)]
    for count, share in ((3, 0.5), (6, 0.9)) if by_hand else ((6, 0.5), (18, 0.9)):
        angles = np.radians(90 + 360 * np.arange(count) / count)
        ring = share * radius_mm * np.column_stack([np.cos(angles), np.sin(angles)])
        points += [(x, y) for x, y in (ring.round(3) + 0.0).tolist()]
    return points


class MeshGrid(NamedTuple):
    settings: BedMesh
    x_mm: list[float]
    y_mm: list[float]
    cells: list[tuple[int, int]]  # (row, column) of each probed point, in the order of probing

    @property
    def points(self) -> list[Point]:
        return [(self.x_mm[column], self.y_mm[row]) for row, column in self.cells]

    def covers(self, point: Point) -> bool:
        return self.x_mm[0] <= point[0] <= self.x_mm[-1] and self.y_mm[0] <= point[1] <= self.y_mm[-1]

    def profile(self, name: str, heights_mm: Sequence[float]) -> MeshProfile:
        """From a height for each point. A round mesh's short rows are filled out with their end values."""
        rows = []
        for _, probed in groupby(sorted(zip(self.cells, heights_mm, strict=True)), lambda cell: cell[0][0]):
            columns, row_mm = zip(*((column, height) for (_, column), height in probed), strict=True)
            rows.append(tuple(np.interp(range(len(self.x_mm)), columns, row_mm).round(6).tolist()))
        extent = (self.x_mm[0], self.x_mm[-1], self.y_mm[0], self.y_mm[-1])
        settings = self.settings
        algorithm = _algorithm(settings, len(self.x_mm), len(self.y_mm))
        return MeshProfile(
            name, tuple(rows), *extent, *settings.points_per_segment, algorithm, settings.tension
        )


def mesh_grid(settings: BedMesh) -> MeshGrid:
    """Raises ValueError, with the reason, for settings that give no usable grid."""
    if settings.radius_mm is None:
        assert settings.min_mm and settings.max_mm
        x_mm, y_mm = map(_spaced, settings.min_mm, settings.max_mm, settings.probe_count)
        radius_mm = math.inf
    else:
        if settings.round_probe_count % 2 == 0:
            raise ValueError("round_probe_count must be odd")
        radius_mm = math.floor(settings.radius_mm * 10) / 10
        across_mm = np.array(_spaced(-radius_mm, radius_mm, settings.round_probe_count))
        across_mm -= across_mm[len(across_mm) // 2]
        x_mm, y_mm = ((across_mm + origin).round(6).tolist() for origin in settings.origin_mm)
    _algorithm(settings, len(x_mm), len(y_mm))
    cells = [
        (row, column)
        for row in range(len(y_mm))
        for column in range(len(x_mm))[:: -1 if row % 2 else 1]
        if math.dist((x_mm[column], y_mm[row]), settings.origin_mm) <= radius_mm + 1e-5
    ]
    return MeshGrid(settings, x_mm, y_mm, cells)


def adapted(settings: BedMesh, outline: Sequence[Point], margin_mm: float) -> BedMesh:
    """A smaller mesh, as dense as the whole one, round the objects; the whole one if that is no smaller."""
    if not outline:
        return settings
    low_mm = np.min(outline, axis=0) - margin_mm
    high_mm = np.max(outline, axis=0) + margin_mm
    if settings.radius_mm is None:
        assert settings.min_mm and settings.max_mm
        low_mm = np.maximum(low_mm, settings.min_mm)
        high_mm = np.minimum(high_mm, settings.max_mm)
        shares = (high_mm - low_mm) / np.subtract(settings.max_mm, settings.min_mm)
        counts = np.maximum(np.ceil(shares * settings.probe_count), np.minimum(settings.probe_count, 4))
        if (high_mm - low_mm < counts).any():
            return settings
        low, high, count = (tuple(pair.tolist()) for pair in (low_mm, high_mm, counts.astype(int)))
        return replace(settings, min_mm=low, max_mm=high, probe_count=count)
    origin_mm = tuple(((low_mm + high_mm) / 2).tolist())
    radius_mm = max(math.dist(low_mm, high_mm) / 2, 3.0)
    if math.dist(origin_mm, settings.origin_mm) + radius_mm >= settings.radius_mm:
        return settings
    across = max(math.ceil(settings.round_probe_count * radius_mm / settings.radius_mm), 3) | 1
    return replace(settings, radius_mm=radius_mm, origin_mm=origin_mm, round_probe_count=across)


def _spaced(low_mm: float, high_mm: float, count: int) -> list[float]:
    if not 3 <= count <= MAX_PROBE_COUNT:
        raise ValueError(f"a mesh has from 3 to {MAX_PROBE_COUNT} points across, not {count}")
    spacing_mm = math.floor((high_mm - low_mm) / (count - 1) * 100) / 100
    if spacing_mm < 1:
        raise ValueError("the mesh's points would be less than 1 mm apart")
    return [round(low_mm + index * spacing_mm, 6) for index in range(count)]


def _algorithm(settings: BedMesh, *counts: int) -> Literal["lagrange", "bicubic", "direct"]:
    if not all(0 <= pps <= _MAX_PPS for pps in settings.points_per_segment):
        raise ValueError(f"mesh_pps must be from 0 to {_MAX_PPS}")
    if not any(settings.points_per_segment):
        return "direct"
    if settings.algorithm == "bicubic" and min(counts) >= 4:
        return "bicubic"
    if max(counts) > _MAX_LAGRANGE_COUNT:
        raise ValueError(
            f"lagrange takes at most {_MAX_LAGRANGE_COUNT} points across; use bicubic, with 4 or more"
        )
    return "lagrange"
