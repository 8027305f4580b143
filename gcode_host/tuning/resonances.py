"""What the spectra from around a delta say: one shaper for the whole print area, and any odd tower."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from gcode_host.tuning.results import Changes, ResonanceResult, Sweep, Value
from gcode_host.tuning.shapers import DAMPING_RATIO, DEFAULT_CORNER_MM_S, Candidates, Shaper, vibration_left
from gcode_host.tuning.spectra import Spectrum, peaks_hz
from machines import Machine

CENTRE = "centre"
_ODD_SHARE = 0.04  # of the other two towers' frequency
_MUCH_VIBRATION = 0.05
_SAME_PEAK_HZ = 2.0


class Measurement(NamedTuple):
    place: str
    direction: str
    response: Spectrum
    lost_samples: int = 0
    tower: str | None = None  # that it was shaken towards, from the centre


def analyse(
    measurements: Sequence[Measurement],
    corner_mm_s: float = DEFAULT_CORNER_MM_S,
    max_smoothing_mm: float = math.inf,
) -> ResonanceResult:
    responses = [each.response for each in measurements]
    candidates = Candidates(responses, corner_mm_s)
    shaper = candidates.recommended(max_smoothing_mm)
    sweeps = [_sweep(each) for each in measurements]
    advice = [
        f"Use {shaper}, with max_accel up to {shaper.max_accel_mm_s2:,.0f}. It leaves at most "
        f"{shaper.vibration:.1%} of the vibration, and smooths by {shaper.smoothing_mm:.3f} mm."
    ]
    centre_only = None
    central = [each.response for each in measurements if each.place == CENTRE]
    if 0 < len(central) < len(responses):
        centre_only = _judged_by(Candidates(central, corner_mm_s).recommended(max_smoothing_mm), responses)
        advice.append(
            f"Measuring only the centre would give {centre_only}, which leaves {centre_only.vibration:.1%} "
            f"elsewhere and smooths by {centre_only.smoothing_mm:.3f} mm."
        )
    if shaper.vibration > _MUCH_VIBRATION:
        advice.append(
            "That is much: look for loose joints, and check that the accelerometer is mounted firmly."
        )
    towers_hz = {
        each.tower: sweep.peaks_hz[0]
        for each, sweep in zip(measurements, sweeps, strict=True)
        if each.tower and sweep.peaks_hz
    }
    if odd_tower := _odd_tower(towers_hz):
        advice.append(_belt_advice(odd_tower, towers_hz))
    elif len(towers_hz) == 3:
        advice.append("No tower stands out from the other two.")
    if lost := sum(each.lost_samples for each in measurements):
        advice.append(f"{lost:,} samples were lost on the way. The gaps were bridged.")
    peaks = _distinct_peaks_hz(sweeps)
    return ResonanceResult(
        title="Resonances",
        values=_values(shaper, sweeps),
        advice=advice,
        peaks_hz=peaks,
        shaper_type=shaper.type,
        shaper_freq=shaper.frequency_hz,
        max_accel=shaper.max_accel_mm_s2,
        shaper=shaper,
        alternatives=candidates.best_of_each_type(max_smoothing_mm),
        sweeps=sweeps,
        centre_only=centre_only,
        odd_tower=odd_tower,
    )


def shaper_changes(machine: Machine, shaper: Shaper) -> Changes:
    """X and Y alike, since a delta has no axes of its own. It was chosen for the usual damping ratio."""
    options: dict[str, str | None] = {}
    for axis in "xy":
        options[f"shaper_type_{axis}"] = shaper.type
        options[f"shaper_freq_{axis}"] = f"{shaper.frequency_hz:.1f}"
        if f"damping_ratio_{axis}" in machine.config.get("input_shaper", {}):
            options[f"damping_ratio_{axis}"] = str(DAMPING_RATIO)
    return {"input_shaper": options}


def _sweep(measurement: Measurement) -> Sweep:
    place, direction, response, lost_samples, _ = measurement
    return Sweep(
        place,
        direction,
        peaks_hz(response),
        response.frequencies_hz.round(2).tolist(),
        response.density.tolist(),
        lost_samples,
    )


def _values(shaper: Shaper, sweeps: Sequence[Sweep]) -> list[Value]:
    """A peak is known to within its bin."""
    peaks = [
        Value(name, peak_hz, float(np.diff(sweep.frequencies_hz).mean()) / math.sqrt(12), digits=1)
        for name, peak_hz, sweep in _main_peaks(sweeps)
    ]
    return [
        *peaks,
        Value(f"shaper_freq ({shaper.type})", shaper.frequency_hz, digits=1),
        Value("max_accel", shaper.max_accel_mm_s2, digits=0),
    ]


def _main_peaks(sweeps: Sequence[Sweep]) -> list[tuple[str, float, Sweep]]:
    """Of one sweep, all. Of many, the lowest and the highest of their strongest."""
    if len(sweeps) == 1:
        return [("peak (Hz)", peak_hz, sweeps[0]) for peak_hz in sweeps[0].peaks_hz[:5]]
    ranked = sorted((sweep for sweep in sweeps if sweep.peaks_hz), key=lambda sweep: sweep.peaks_hz[0])
    ends = zip(("lowest peak (Hz)", "highest peak (Hz)"), ranked[:1] + ranked[-1:], strict=False)
    return [(name, sweep.peaks_hz[0], sweep) for name, sweep in ends]


def _distinct_peaks_hz(sweeps: Sequence[Sweep]) -> list[float]:
    distinct: list[float] = []
    for sweep in sorted(sweeps, key=lambda sweep: -max(sweep.response)):
        distinct += [
            hz for hz in sweep.peaks_hz if all(abs(hz - other) > _SAME_PEAK_HZ for other in distinct)
        ]
    return distinct


def _judged_by(shaper: Shaper, responses: Sequence[Spectrum]) -> Shaper:
    (vibration,) = vibration_left(shaper.type, np.array([shaper.frequency_hz]), responses)
    return replace(shaper, vibration=float(vibration))


def _odd_tower(towers_hz: dict[str, float]) -> str | None:
    """The one that is further from the other two than they are from each other."""
    if len(towers_hz) != 3:
        return None
    (low, low_hz), (_, middle_hz), (high, high_hz) = sorted(towers_hz.items(), key=lambda item: item[1])
    below_hz, above_hz = middle_hz - low_hz, high_hz - middle_hz
    if max(below_hz, above_hz) < max(_ODD_SHARE * middle_hz, 2 * min(below_hz, above_hz)):
        return None
    return low if below_hz > above_hz else high


def _belt_advice(tower: str, towers_hz: dict[str, float]) -> str:
    others_hz = (sum(towers_hz.values()) - towers_hz[tower]) / 2
    belt = (
        "its belt may be loose" if towers_hz[tower] < others_hz else "their belts may be looser than its own"
    )
    return (
        f"Towards tower {tower} the effector rings at {towers_hz[tower]:.1f} Hz, and towards the others at "
        f"{others_hz:.1f} Hz: {belt}. Check the belts and joints, and measure again."
    )
