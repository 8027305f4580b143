"""The preview as a PNG or SVG picture."""

import textwrap
import warnings
from typing import IO, Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MultipleLocator
from numpy.typing import NDArray

from gcode_host.dryrun.report import Finding
from gcode_host.dryrun.wording import clock, printable, verdict
from gcode_host.preview.marks import Marks
from gcode_host.preview.samples import EXTRUDE, HEIGHTS, JUMP, SPEEDS, TRAVEL, Samples
from gcode_host.preview.scene import Scene

MOST_SAMPLES = 100_000

_TOWER_COLOURS = ("#0072b2", "#a85f00", "#007a5a")
_FAULT, _SOFT, _SPACE, _TRAVEL, _PATH = "#d12b2b", "#5f6b7c", "#eef3f9", "#b9c0cb", "#5b3cc4"
_TITLE_COLUMNS = 170
_CHART_TITLES = (
    "Carriage height, mm (dashed: its switch)",
    "Carriage speed, mm/s (dashed: the limit)",
    "Headroom below the switch, mm",
)
_TICK_STEPS_S = (5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200)
_STYLE = {
    "text.parse_math": False,  # a dollar sign in a file name is no formula
    "text.usetex": False,
    "svg.fonttype": "none",
    "agg.path.chunksize": 2000,
    "font.size": 9,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.edgecolor": _TRAVEL,
    "grid.color": "#e4e7ec",
}


def write_picture(scene: Scene, samples: Samples, marks: Marks, file: IO[bytes], image_format: str) -> None:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(14, 8.5), dpi=120, layout="constrained")
        figure.suptitle(_title(scene), x=0.01, horizontalalignment="left", fontsize=10)
        grid = figure.add_gridspec(1, 2, width_ratios=(1, 2.2))
        maps, charts = (figure.add_subfigure(grid[column]) for column in range(2))
        above, side = maps.subplots(2)
        _draw_bed(above, scene)
        _draw_path(above, scene, samples, "y")
        _draw_dome(side, scene)
        _draw_path(side, scene, samples, "z")
        rows = charts.subplots(3 * len(HEIGHTS), sharex=True)
        _draw_charts(rows.reshape(3, -1), scene, samples)
        _mark_times(list(rows), scene, samples, marks)
        figure.savefig(file, format=image_format)


def _title(scene: Scene) -> str:
    report = scene.report
    lines = [f"{printable(report.job)} on {report.machine}: {verdict(report)}"]
    lines.append("     ".join(f"{label}: {value}" for label, value in scene.summary()))
    lines += [printable(note) for note in report.notes]
    lines += [f"line {fault.line}: {fault.kind}: {printable(fault.message)}" for fault in report.faults[:3]]
    return "\n".join(textwrap.fill(line, _TITLE_COLUMNS) for line in lines)


def _draw_bed(axes: Axes, scene: Scene) -> None:
    axes.set(title="From above", xlabel="X, mm", ylabel="Y, mm")
    axes.fill(*scene.outlines.rim_mm.T, facecolor=_SPACE, edgecolor=_SOFT, linewidth=0.8)
    for name, position_mm, colour in zip(HEIGHTS, scene.space.towers_mm, _TOWER_COLOURS, strict=True):
        axes.plot(*position_mm, "o", color=colour, markersize=12)
        axes.annotate(name, position_mm, color="white", horizontalalignment="center", va="center")


def _draw_dome(axes: Axes, scene: Scene) -> None:
    axes.set(title="From the side (dashed: lowest ceiling)", xlabel="X, mm", ylabel="Z, mm")
    highest, lowest = scene.outlines.sides[0]
    axes.fill_between(
        highest[:, 0], highest[:, 1], scene.space.floor_mm, facecolor=_SPACE, edgecolor=_SOFT, linewidth=0.8
    )
    axes.plot(*lowest.T, "--", color=_SOFT, linewidth=0.8)


def _draw_path(axes: Axes, scene: Scene, samples: Samples, up: str) -> None:
    strokes = (
        (samples["stroke"] == TRAVEL, _TRAVEL),
        (samples["stroke"] == EXTRUDE, _PATH),
        (samples["refused"] & (samples["stroke"] != JUMP), _FAULT),
    )
    for chosen, colour in strokes:
        # A segment runs from the sample before. NaN lifts the pen after each run of segments.
        rows = np.flatnonzero(chosen | np.append(chosen[1:], False)[: len(chosen)])
        gaps = np.flatnonzero(~chosen[rows])
        points = (np.insert(samples[name][rows], gaps, np.nan) for name in ("x", up))
        axes.plot(*points, color=colour, linewidth=0.5)
    faults = samples[[_sample_of(samples, fault) for fault in scene.report.faults if len(samples)]]
    axes.plot(faults["x"], faults[up], "o", color=_FAULT, markersize=5)
    for name, set_limits in (("x", axes.set_xlim), (up, axes.set_ylim)):
        low_mm, high_mm = _span_mm(scene, samples, name)
        set_limits(low_mm - 0.05 * (high_mm - low_mm), high_mm + 0.05 * (high_mm - low_mm))
    axes.set_aspect("equal")


def _sample_of(samples: Samples, fault: Finding) -> int:
    """Its line's last sample, or the highest of a carriage past its switch. Else the one before that line."""
    first, after = np.searchsorted(samples["line"], [fault.line, fault.line + 1]).tolist()
    if fault.kind == "out-of-travel" and after > first:
        return first + int(np.nan_to_num(samples[str(fault.tower)][first:after]).argmax())
    return max(after - 1, 0)


def _span_mm(scene: Scene, samples: Samples, axis: str) -> tuple[float, float]:
    """Of the machine, and of as much of a stray path as leaves the machine visible."""
    across_mm = max(scene.space.radius_mm, scene.space.delta.radius_mm)
    top_mm = float(scene.outlines.ceilings_mm.max())
    low_mm, high_mm = (0.0, top_mm) if axis == "z" else (-across_mm, across_mm)
    path_mm = samples[axis].clip(-3 * top_mm, 3 * top_mm)
    return float(path_mm.min(initial=low_mm)), float(path_mm.max(initial=high_mm))


def _draw_charts(charts: NDArray[Any], scene: Scene, samples: Samples) -> None:
    """Each carriage has a row of each chart, since on a long job one's line would cover the others'."""
    times_s, top_speed_mm_s = samples["time_s"], scene.max_carriage_speed_mm_s
    for tower, (name, colour) in enumerate(zip(HEIGHTS, _TOWER_COLOURS, strict=True)):
        top_mm = scene.space.tops_mm[tower]
        traces = (
            (samples[name], top_mm, "default"),
            (samples[SPEEDS[tower]], top_speed_mm_s, "steps-pre"),
            (top_mm - samples[name], 0.0, "default"),
        )
        for rows, (values, limit, style) in zip(charts, traces, strict=True):
            axes = rows[tower]
            axes.plot(times_s, values, color=colour, linewidth=0.7, drawstyle=style)
            axes.axhline(limit, color=_SOFT, linestyle="--", linewidth=0.8)
            axes.set_ylabel(name, color=colour, fontweight="bold", rotation=0, labelpad=10, va="center")
            if tower:
                axes.sharey(rows[0])
    for rows, title in zip(charts, _CHART_TITLES, strict=True):
        rows[0].set_title(title)
    # A refused move near a level rod has any speed at all.
    charts[1, 0].set_ylim(0, 1.15 * top_speed_mm_s)


def _mark_times(rows: list[Axes], scene: Scene, samples: Samples, marks: Marks) -> None:
    total_s = scene.report.motion_time_s or 60.0
    decimals = 0 if total_s > 20 else 2
    rows[-1].set(xlabel="Time into the print (red: fault; dotted: pause)")
    rows[-1].set_xlim(-0.005 * total_s, 1.005 * total_s)
    if step_s := next((step_s for step_s in _TICK_STEPS_S if 2 < total_s / step_s < 10), None):
        rows[-1].xaxis.set_major_locator(MultipleLocator(step_s))
    rows[-1].xaxis.set_major_formatter(FuncFormatter(lambda time_s, _: clock(time_s, decimals)))
    faults_s = [
        samples["time_s"][_sample_of(samples, fault)] for fault in scene.report.faults if len(samples)
    ]
    pauses_s = [cue.print_s for cue in marks.pauses]
    for axes in rows:
        across = axes.get_xaxis_transform()
        axes.vlines(faults_s, 0, 1, transform=across, color=_FAULT, linewidth=0.8)
        axes.vlines(pauses_s, 0, 1, transform=across, color=_PATH, linewidth=1, linestyle=":")
