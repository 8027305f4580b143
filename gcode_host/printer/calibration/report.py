"""A geometry fit as text, as JSON, as a picture and as options to save."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gcode_host.printer.calibration.geometry import Distance, GeometryFit, Height
from gcode_host.tuning.results import GeometryResult, Residual, Value
from machines.sections.delta_calibrate import StablePosition

_UNEVEN_MM = 0.04


def outliers(fit: GeometryFit) -> list[dict[str, float]]:
    found = []
    for row in np.flatnonzero(~fit.used).tolist():
        distance = row - len(fit.points_mm)
        place = (
            {"distance": distance}
            if distance >= 0
            else dict(zip("xy", fit.points_mm[row].tolist(), strict=True))
        )
        found.append({**place, "error_mm": float(fit.after_mm[row])})
    return found


def as_result(fit: GeometryFit) -> GeometryResult:
    rows = zip(
        *(each.tolist() for each in (fit.points_mm, fit.before_mm, fit.after_mm, fit.used)), strict=False
    )
    return GeometryResult(
        title="Geometry",
        values=[Value(each.name, each.value, each.sigma, each.previous) for each in fit.estimates],
        advice=_advice(fit),
        residuals=[Residual(x_mm, y_mm, *rest) for (x_mm, y_mm), *rest in rows],
    )


def as_text(fit: GeometryFit) -> str:
    return str(as_result(fit))


def _advice(fit: GeometryFit) -> list[str]:
    before_mm, after_mm = fit.rms_mm()
    lines = [f"RMS error at {len(fit.points_mm)} points: {before_mm:.3f} mm before, {after_mm:.3f} mm after."]
    for outlier in outliers(fit):
        place = "the point at X{x:.1f} Y{y:.1f}" if "x" in outlier else "distance{distance}"
        lines.append(
            f"Left out {place.format(**outlier)}: it is {outlier['error_mm']:+.3f} mm from the rest."
        )
    if fit.kept:
        lines.append(f"These points cannot tell {', '.join(fit.kept)}, so those are kept. Probe more points.")
    if fit.is_worse:
        lines.append("The old values are better than these: keep them.")
    elif after_mm > _UNEVEN_MM:
        lines.append("The bed is uneven or the effector tilts: measure the probe's tilt, and use a mesh.")
    if len(fit.used) == len(fit.points_mm):
        lines.append(
            "Rod lengths are kept: heights cannot determine them. DELTA_ANALYZE fits them to a print."
        )
    return lines


def as_json(fit: GeometryFit) -> dict[str, Any]:
    before_mm, after_mm = fit.rms_mm()
    rows = zip(fit.points_mm.tolist(), fit.before_mm.tolist(), fit.after_mm.tolist(), strict=False)
    return {
        "values": {
            e.name: {"value": e.value, "sigma": e.sigma, "previous": e.previous} for e in fit.estimates
        },
        "rms_before_mm": before_mm,
        "rms_after_mm": after_mm,
        "points": [
            {"x": x, "y": y, "before_mm": before, "after_mm": after} for (x, y), before, after in rows
        ],
        "outliers": outliers(fit),
        "kept": fit.kept,
        "old_values_are_better": fit.is_worse,
    }


def saved_values(fit: GeometryFit) -> dict[str, dict[str, str | None]]:
    """Nothing, if the old values are better."""
    sections: dict[str, dict[str, str | None]] = {}
    for estimate in () if fit.is_worse else fit.estimates:
        sections.setdefault(estimate.section, {})[estimate.option] = f"{estimate.value:.6f}"
    return sections


def saved_measurements(
    heights: Sequence[Height], manual_heights: Sequence[Height], distances: Sequence[Distance]
) -> dict[str, str]:
    """The options of `[delta_calibrate]`, named as Klipper reads them."""
    options: dict[str, str] = {}
    for prefix, rows in (("height", heights), ("manual_height", manual_heights)):
        for index, (height_mm, stable) in enumerate(rows):
            options |= {f"{prefix}{index}": f"{height_mm:.6f}", f"{prefix}{index}_pos": _steps(stable)}
    for index, (length_mm, start, end) in enumerate(distances):
        name = f"distance{index}"
        options |= {name: f"{length_mm:.6f}", f"{name}_pos1": _steps(start), f"{name}_pos2": _steps(end)}
    return options


def _steps(stable: StablePosition) -> str:
    return ",".join(f"{steps:.3f}" for steps in stable)


def plot_residuals(fit: GeometryFit, path: Path) -> None:
    """Draw the bed from above, before and after, each point coloured by its height error."""
    from gcode_host.tuning.figures import figure_of

    figure_of(as_result(fit)).savefig(path)
