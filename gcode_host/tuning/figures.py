"""A picture of each result."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.tri import Triangulation

from gcode_host.tuning import results
from gcode_host.tuning.shapers import passed_share
from gcode_host.tuning.spectra import Floats

_LEAST_RANGE_MM = 0.02
_MOST_LABELS = 60
_COLOURS = "RdBu_r"


def figure_of(result: results.AnyResult) -> Figure:
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    match result:
        case results.HeaterResult():
            _heater(figure.subplots(), result)
        case results.GeometryResult():
            _residuals(figure, result)
        case results.HeightsResult():
            _height_map(figure, result)
        case results.ResonanceResult():
            _spectra(figure.subplots(), result)
        case results.SpeedResult():
            _trials(figure.subplots(), result)
    return figure


def _heater(axes: Axes, result: results.HeaterResult) -> None:
    axes.plot(*np.reshape(result.curve, (-1, 2)).T, color="tab:red")
    axes.axhline(result.target_c, color="grey", linestyle="dashed", label="target")
    axes.set(xlabel="time (s)", ylabel="temperature (°C)")
    axes.legend(loc="lower right")


def _bed(axes: Axes, x_mm: Floats, y_mm: Floats, heights_mm: Floats) -> None:
    radius_mm = 1.15 * max(np.hypot(x_mm, y_mm).max(), 1.0)
    axes.add_patch(Circle((0, 0), radius_mm, facecolor="whitesmoke", edgecolor="grey", zorder=0))
    if len(x_mm) <= _MOST_LABELS:
        for x, y, height_mm in zip(x_mm, y_mm, heights_mm, strict=True):
            axes.annotate(
                f"{height_mm:+z.3f}", (x, y), (0, 8), textcoords="offset points", ha="center", size=7
            )
    extent_mm = (-1.03 * radius_mm, 1.03 * radius_mm)
    axes.set(xlabel="X (mm)", ylabel="Y (mm)", aspect="equal", xlim=extent_mm, ylim=extent_mm)
    axes.spines[:].set_visible(False)


def _residuals(figure: Figure, result: results.GeometryResult) -> None:
    rows = [(each.x_mm, each.y_mm, each.before_mm, each.after_mm) for each in result.residuals]
    x_mm, y_mm, before_mm, after_mm = np.transpose(rows)
    used = np.array([each.is_used for each in result.residuals])
    for axes, title, errors_mm in zip(
        figure.subplots(1, 2), ("Before", "After"), (before_mm, after_mm), strict=True
    ):
        limit_mm = max(np.abs(errors_mm[used]).max(), _LEAST_RANGE_MM)
        dots = axes.scatter(
            x_mm, y_mm, 130, errors_mm, cmap=_COLOURS, vmin=-limit_mm, vmax=limit_mm, edgecolors="grey"
        )
        if not used.all():
            axes.scatter(x_mm[~used], y_mm[~used], 200, "black", marker="x", label="left out")
            axes.legend(loc="upper right", markerscale=0.4)
        _bed(axes, x_mm, y_mm, errors_mm)
        axes.set_title(f"{title}: {np.sqrt(np.mean(errors_mm[used] ** 2)):.3f} mm RMS")
        figure.colorbar(dots, label="bed height as the printer sees it (mm)", shrink=0.8)


def _height_map(figure: Figure, result: results.HeightsResult) -> None:
    figure.set_size_inches(6.6, 5.4)
    axes = figure.subplots()
    x_mm, y_mm, heights_mm = np.transpose(result.points_mm)
    limit_mm = 1.001 * max(np.abs(heights_mm).max(), _LEAST_RANGE_MM)
    levels_mm = np.linspace(-limit_mm, limit_mm, 22)
    surface = axes.tricontourf(Triangulation(x_mm, y_mm), heights_mm, levels=levels_mm, cmap=_COLOURS)
    axes.scatter(x_mm, y_mm, 6, "black")
    _bed(axes, x_mm, y_mm, heights_mm)
    figure.colorbar(
        surface, label=result.legend, shrink=0.8, format="%+.2f", ticks=np.linspace(-limit_mm, limit_mm, 5)
    )


def _spectra(axes: Axes, result: results.ResonanceResult) -> None:
    colours: dict[str, str] = {}
    for sweep in result.sweeps:
        label = None if sweep.place in colours else sweep.place.replace("$", r"\$").lstrip("_")
        colour = colours.setdefault(sweep.place, f"C{len(colours)}")
        axes.plot(
            sweep.frequencies_hz,
            np.divide(sweep.response, max(sweep.response)),
            colour,
            linewidth=1,
            label=label,
        )
    highest_hz = max(sweep.frequencies_hz[-1] for sweep in result.sweeps)
    frequencies_hz = np.linspace(0, highest_hz, 400)
    for shaper, style, role in (
        (result.shaper, "-", "recommended"),
        (result.centre_only, ":", "centre only"),
    ):
        if shaper:
            axes.plot(
                frequencies_hz, passed_share(shaper, frequencies_hz), f"k{style}", label=f"{role}: {shaper}"
            )
    axes.set(
        xlabel="frequency (Hz)",
        ylabel="response, and the share that a shaper lets through",
        xlim=(0, highest_hz),
        ylim=(0, 1.05),
    )
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)


def _trials(axes: Axes, result: results.SpeedResult) -> None:
    for has_lost, marker, label in ((False, "go", "no step lost"), (True, "rX", "steps lost")):
        trials = [each for each in result.trials if bool(each.lost_full_steps) == has_lost]
        if trials:
            axes.plot(
                [each.speed_mm_s for each in trials],
                [each.accel_mm_s2 for each in trials],
                marker,
                label=label,
            )
    if result.max_velocity and result.max_accel:
        axes.fill_between(
            (0, result.max_velocity), result.max_accel, color="green", alpha=0.15, label="recommended"
        )
    axes.set(xlabel="speed (mm/s)", ylabel="acceleration (mm/s²)", xlim=(0, None), ylim=(0, None))
    axes.legend(loc="upper left")
