"""Our analysis beside Klipper's, which also does the scoring.

GCODE_HOST_SHAPER_SCRIPT names its scripts/calibrate_shaper.py, GCODE_HOST_RECORDINGS a folder of CSV files.
"""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest

from gcode_host.motion.geometry import delta_of
from gcode_host.sim.conditions import Conditions, Ringing
from gcode_host.sim.world import World
from gcode_host.tuning.csv_files import read_responses
from gcode_host.tuning.resonances import Measurement, analyse
from gcode_host.tuning.shapers import Candidates
from gcode_host.tuning.spectra import Recording, Spectrum, peaks_hz, spectrum_of
from gcode_host.tuning.survey import survey_stations
from machines import load_machine
from tests.rig.support import RIG_CFG

SCRIPT, RECORDINGS = os.environ.get("GCODE_HOST_SHAPER_SCRIPT"), os.environ.get("GCODE_HOST_RECORDINGS")
pytestmark = pytest.mark.skipif(not SCRIPT, reason="GCODE_HOST_SHAPER_SCRIPT is not set")
RATE_HZ = 3200


@pytest.fixture(scope="module")
def klipper():
    return runpy.run_path(SCRIPT)


def score(klipper, kind, frequency_hz, responses):
    """The worst vibration, and the smoothing."""
    module = klipper["shaper_calibrate"]
    helper, shaper = module.ShaperCalibrate(None), module.shaper_defs.init_shaper(kind, frequency_hz, 0.1)
    left = (
        helper._estimate_remaining_vibrations(shaper, damping, each.frequencies_hz, each.density)[0]
        for each in responses
        for damping in (0.075, 0.1, 0.15)
    )
    return max(left), helper._get_shaper_smoothing(shaper)


def recommendation(klipper, data, **options):
    return klipper["shaper_calibrate"].ShaperCalibrate(None).find_best_shaper(data, scv=5.0, **options)[0]


@pytest.mark.parametrize(
    "path", sorted(Path(RECORDINGS).glob("*.csv")) if RECORDINGS else [], ids=lambda path: path.stem
)
def test_real_recordings(klipper, path):
    data = klipper["parse_log"](str(path))
    theirs, their_response = recommendation(klipper, data), Spectrum(data.freq_bins, data.psd_sum).up_to(200)
    (response,) = read_responses(path).values()
    assert peaks_hz(response)[0] == pytest.approx(data.freq_bins[their_response.density.argmax()], abs=1)
    ours = Candidates([response]).calmest(theirs.smoothing + 1e-9)
    vibration, smoothing_mm = score(klipper, ours.type, ours.frequency_hz, [their_response])
    assert vibration <= theirs.vibrs + 1e-4 and smoothing_mm <= theirs.smoothing + 1e-6


def stepped_path_mm(machine, shake):
    delta, step_mm = delta_of(machine), machine.towers[0].stepper.step_distance_mm
    heights_mm = delta.heights(shake.path_mm(np.arange(0, shake.duration_s, 1 / RATE_HZ), shake.duration_s))
    return delta.forward(np.rint(heights_mm / step_mm) * step_mm)


def measured(effector, shake, path_mm, rng):
    """The simulator's effector, without the protocol, which would take an hour."""
    effector.come_to_rest()
    effector.follow(path_mm[:1], 1 / RATE_HZ)
    accel = effector.follow(path_mm, 1 / RATE_HZ) + rng.normal(0, 90, path_mm.shape)
    return (
        spectrum_of(Recording(np.arange(len(accel)) / RATE_HZ, accel), shake.frequency_hz)
        .up_to(200)
        .response()
    )


def steady_response(effector, place_mm, direction, ringing, frequencies_hz):
    """In closed form, on the same scale as a test's."""
    squares, modes = np.linalg.eigh(effector.stiffness(place_mm))
    omegas = 2 * np.pi * frequencies_hz[:, None]
    drag = 4 * np.pi * ringing.centre_hz * ringing.damping_ratio
    gains = (squares * (direction @ modes)) ** 2 / ((squares - omegas**2) ** 2 + (drag * omegas) ** 2)
    return Spectrum(frequencies_hz, frequencies_hz * gains.sum(axis=1) * (frequencies_hz < 135))


@pytest.mark.skipif(not os.environ.get("GCODE_HOST_LONG_TESTS"), reason="GCODE_HOST_LONG_TESTS is not set")
def test_two_hundred_simulated_printers(klipper):
    machine = load_machine(RIG_CFG)
    stations = survey_stations(machine)
    paths_mm = [stepped_path_mm(machine, station.shake) for station in stations]
    angles = np.radians(np.arange(0, 360, 30))
    area_mm = [
        (r * np.cos(a), r * np.sin(a), z)
        for r, z in ((0, 20), (0, 177), (50, 20), (100, 0), (100, 100))
        for a in angles[: 12 if r else 1]
    ]
    rows = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        ringing = Ringing(rng.uniform(32, 75), rng.uniform(0.04, 0.1), 0.33)
        effector = World(machine, Conditions(ringing=ringing)).effector
        responses = [
            measured(effector, s.shake, path_mm, rng) for s, path_mm in zip(stations, paths_mm, strict=True)
        ]
        result = analyse(
            [Measurement(s.place, s.direction, r) for s, r in zip(stations, responses, strict=True)]
        )
        bins_hz, fine_hz = responses[0].frequencies_hz, np.arange(5, 135, 0.05)
        misses_hz = []
        for station, sweep in zip(stations, result.sweeps, strict=True):
            true = steady_response(
                effector, station.shake.point_mm, station.shake.direction, ringing, fine_hz
            )
            is_top = (true.density > np.roll(true.density, 1)) & (true.density > np.roll(true.density, -1))
            misses_hz += [np.abs(fine_hz[is_top] - peak_hz).min() for peak_hz in sweep.peaks_hz]
            misses_hz.append(np.abs(fine_hz[true.density.argmax()] - sweep.peaks_hz).min())
        area = [steady_response(effector, p, d, ringing, bins_hz) for p in area_mm for d in np.eye(3)[:2]]
        tops_hz = [peaks_hz(each)[0] for each in area]
        data = klipper["shaper_calibrate"].CalibrationData(
            "", bins_hz, responses[0].density, None, None, None
        )
        theirs = recommendation(klipper, data)
        equal = Candidates(responses).calmest(theirs.smoothing + 1e-9)
        their_left, _ = score(klipper, theirs.name, theirs.freq, area)
        equal_left, _ = score(klipper, equal.type, equal.frequency_hz, area)
        own_left, own_mm = score(klipper, result.shaper_type, result.shaper_freq, area)
        rows.append(
            (
                max(misses_hz),
                max(tops_hz) / min(tops_hz),
                their_left,
                equal_left,
                own_left,
                equal_left / their_left,
                own_left / their_left,
                own_mm / theirs.smoothing,
            )
        )
    names = (
        "peak miss (Hz)",
        "spread",
        "centre only",
        "ours, equal smoothing",
        "ours",
        "ratio, equal",
        "ratio",
        "smoothing ratio",
    )
    table = dict(zip(names, np.transpose(rows), strict=True))
    for name, values in table.items():
        print(f"{name}: least, median, most {np.percentile(values, (0, 50, 100)).round(4)}")
    print("halved:", {name: np.mean(table[name] <= 0.5) for name in ("ratio, equal", "ratio")})
    print("peaks off by 1 Hz or more:", np.sum(table["peak miss (Hz)"] >= 1))
    # Near 86 Hz, at the edge, the shaking is under a step wide, and a broad peak reads 1 Hz low.
    assert np.sum(table["peak miss (Hz)"] >= 1) <= 4 and table["peak miss (Hz)"].max() < 1.3
    assert table["ours"].max() < 0.03
