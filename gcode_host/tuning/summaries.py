"""The results of the stages that need no analysis of their own, each with a sentence on what to do."""

import math
from collections.abc import Sequence

import numpy as np

from gcode_host.tuning.results import HeaterResult, HeightsResult, Value
from gcode_host.tuning.tilt import ProbeTilt
from machines.sections.bed_mesh import BedMesh, MeshProfile

_MOST_CURVE_POINTS = 1000
_UNSTEADY_SHARE = 0.1
_FLAT_MM, _WARPED_MM = 0.05, 0.5


def heater_result(
    heater: str, target_c: float, gains: list[Value], curve: Sequence[tuple[float, float]]
) -> HeaterResult:
    if any((gain.sigma or 0) > _UNSTEADY_SHARE * gain.value for gain in gains):
        advice = "The swings differed from one another: keep draughts away, and measure again."
    else:
        advice = f"Use these gains. They hold best near {target_c:g} °C."
    thinned = curve[:: len(curve) // _MOST_CURVE_POINTS + 1]
    return HeaterResult(
        title=f"Heater: {heater}",
        values=gains,
        advice=[advice],
        target_c=target_c,
        curve=[
            (round(time_s - curve[0][0], 2), round(temperature_c, 2)) for time_s, temperature_c in thinned
        ],
    )


def mesh_result(points_mm: list[tuple[float, float, float]]) -> HeightsResult:
    heights_mm = [z_mm for _, _, z_mm in points_mm]
    range_mm = max(heights_mm) - min(heights_mm)
    if range_mm < _FLAT_MM:
        advice = "The bed is flat enough to print on without a mesh."
    elif range_mm < _WARPED_MM:
        advice = "Load the mesh after homing in your start code, with BED_MESH_PROFILE LOAD=default."
    else:
        advice = "That is a lot for a mesh: calibrate the geometry, and look for a warped or loose bed."
    return HeightsResult(
        title="Bed mesh",
        values=[Value("lowest (mm)", min(heights_mm)), Value("highest (mm)", max(heights_mm))],
        advice=[f"The bed's height varies by {range_mm:.3f} mm over {len(points_mm)} points. {advice}"],
        points_mm=points_mm,
        legend="bed height (mm)",
    )


def tilt_result(tilt: ProbeTilt) -> HeightsResult:
    spread_mm = float(np.ptp([tilt.error_mm(x_mm, y_mm) for x_mm, y_mm, _ in tilt.measured_mm]))
    if spread_mm < _FLAT_MM:
        advice = "The effector stays level."
    else:
        advice = "The effector tilts: the two rods of a pair differ in length, or their joints in spacing."
    return HeightsResult(
        title="Probe tilt",
        values=[
            Value("error at the centre (mm)", float(tilt.error_mm(0, 0)), float(tilt.sigma_mm(0, 0))),
            Value("largest error (mm)", *tilt.largest_mm()),
        ],
        advice=[
            f"The probe's error varies by {spread_mm:.3f} mm over the bed. {advice}",
            "Once saved, this corrects all probing. Measure again a geometry or mesh from before it.",
        ],
        points_mm=tilt.measured_mm,
        legend="probe's height less the paper test's (mm)",
    )


def profile_result(profile: MeshProfile, settings: BedMesh) -> HeightsResult:
    """A round mesh is saved as a square, whose corners were never probed."""
    rows_mm = profile.heights_mm
    across_mm = np.linspace(profile.min_x_mm, profile.max_x_mm, len(rows_mm[0])).tolist()
    along_mm = np.linspace(profile.min_y_mm, profile.max_y_mm, len(rows_mm)).tolist()
    middle_mm = (profile.min_x_mm + profile.max_x_mm) / 2, (profile.min_y_mm + profile.max_y_mm) / 2
    radius_mm = (
        max(profile.max_x_mm - middle_mm[0], profile.max_y_mm - middle_mm[1])
        if settings.radius_mm
        else math.inf
    )
    points_mm = [
        (x_mm, y_mm, z_mm)
        for y_mm, row_mm in zip(along_mm, rows_mm, strict=True)
        for x_mm, z_mm in zip(across_mm, row_mm, strict=True)
    ]
    probed_mm = [point for point in points_mm if math.dist(point[:2], middle_mm) <= radius_mm + 0.1]
    return mesh_result(probed_mm if len(probed_mm) >= 5 else points_mm)
