import numpy as np
import pytest

from gcode_host.errors import HostError
from gcode_host.extras.probing.patterns import geometry_points
from gcode_host.printer.calibration import report, size_object
from gcode_host.printer.calibration.geometry import OPTIONS, Geometry, fit_geometry
from gcode_host.tuning.least_squares import student_limit

STEP_MM = 0.0125
NOMINAL = Geometry(np.array([134.4, 210, 330, 90, *[295.6] * 3, *[269.0] * 3]), np.full(3, STEP_MM))
ERRORS = np.array([0.8, 0.4, -0.3, 0, 0.5, -0.2, 0.1, 0, 0, 0])
PROBED = geometry_points(115, by_hand=False)


def true_steps(values, x, y, z):
    """Steps below the switches, from the textbook formula alone."""
    radius, angles, endstops, rods = values[0], np.radians(values[1:4]), values[4:7], values[7:]
    carriages = z + np.sqrt(rods**2 - (radius * np.cos(angles) - x) ** 2 - (radius * np.sin(angles) - y) ** 2)
    return (endstops + np.sqrt(rods**2 - radius**2) - carriages) / STEP_MM


def probe(values, points, noise_mm, rng):
    """Whole steps, counted from a homing that stops up to a step past the switch."""
    homing = rng.uniform(0, 1, 3)
    return [
        (0.0, tuple(np.round(true_steps(values, x, y, rng.normal(0, noise_mm)) + homing))) for x, y in points
    ]


def misses_in_sigmas(fit, values):
    return [abs(e.value - values[OPTIONS.index((e.section, e.option))]) / e.sigma for e in fit.estimates]


def caliper_readings(values, noise_mm, rng):
    """What calipers show on the size object, printed with NOMINAL on a machine that is really `values`."""
    true = Geometry(values, NOMINAL.step_mm)
    angles = np.radians(210 + 60 * np.arange(6))
    pillars = 65 * np.column_stack([np.cos(angles), np.sin(angles), np.zeros(6)])

    def across(start, end, along):
        faces = [
            true.positions_mm(NOMINAL.stable(p)) for p in (start - 4.5 * along / 65, end + 4.5 * along / 65)
        ]
        return np.linalg.norm(faces[1] - faces[0])

    centre, sides = np.zeros(3), np.roll(pillars, -1, axis=0) - pillars
    return {
        "CENTER_DISTS": [across(centre, p, p) + rng.normal(0, noise_mm) for p in pillars],
        "CENTER_PILLAR_WIDTHS": [across(centre, centre, p) for p in pillars[::2]],
        "OUTER_DISTS": [
            across(p, p + s, s) + rng.normal(0, noise_mm) for p, s in zip(pillars, sides, strict=True)
        ],
        "OUTER_PILLAR_WIDTHS": [across(p, p, s) for p, s in zip(pillars, sides, strict=True)],
    }


@pytest.mark.parametrize(
    ("probability", "freedom", "limit"), [(0.95, 1, 12.706), (0.95, 4, 2.776), (0.999, 20, 3.850)]
)
def test_student_limits_match_the_tables(probability, freedom, limit):
    assert student_limit(probability, freedom) == pytest.approx(limit, rel=1e-3)


def test_exact_heights_give_the_exact_geometry():
    truth = NOMINAL.values + ERRORS
    fit = fit_geometry(NOMINAL, [(1.5, tuple(true_steps(truth, x, y, 1.5))) for x, y in PROBED])
    assert fit.geometry.values == pytest.approx(truth, abs=1e-6)
    assert fit.used.all() and fit.rms_mm()[0] > 0.1
    assert not any(estimate.option == "arm_length" for estimate in fit.estimates)
    assert min(estimate.sigma for estimate in fit.estimates) > 1e-4  # steps are never exact


@pytest.mark.parametrize(("by_hand", "noise_mm"), [(False, 0.02), (False, 0.005), (True, 0.03)])
def test_two_sigmas_cover_the_truth_95_times_in_100(by_hand, noise_mm):
    rng = np.random.default_rng(1)
    misses, false_alarms = [], 0
    for _ in range(150):
        truth = NOMINAL.values + ERRORS * rng.normal(size=10)
        fit = fit_geometry(NOMINAL, probe(truth, geometry_points(115, by_hand), noise_mm, rng))
        misses += misses_in_sigmas(fit, truth)
        false_alarms += not fit.used.all()
    assert 0.92 < np.mean(np.array(misses) < 2) < 0.985
    assert false_alarms <= 5


@pytest.mark.parametrize("bad", [[0], [12], [3, 11, 20]])
def test_outliers_are_named_and_left_out(bad, tmp_path):
    truth = NOMINAL.values + ERRORS
    heights = probe(truth, PROBED, 0.01, np.random.default_rng(2))
    for index in bad:
        heights[index] = (-0.25, heights[index][1])
    fit = fit_geometry(NOMINAL, heights)
    assert np.flatnonzero(~fit.used).tolist() == bad
    assert max(misses_in_sigmas(fit, truth)) < 3
    assert report.as_text(fit).count("Left out the point") == len(bad)
    first = report.as_json(fit)["outliers"][0]
    assert (first["x"], first["y"], first["error_mm"]) == pytest.approx((*PROBED[bad[0]], 0.25), abs=0.04)
    report.plot_residuals(fit, tmp_path / "fit.svg")
    assert "left out" in (tmp_path / "fit.svg").read_text()


@pytest.mark.parametrize(
    ("points", "noise_mm", "reason"),
    [
        ([], 0, "no measured heights"),
        (PROBED[:6], 0, "at least 7 measurements"),
        ([(x, 0) for x in range(-90, 91, 15)], 0.01, "determine"),
        ([(10, 10)] * 12, 0.01, "determine"),
        (geometry_points(8, by_hand=False), 0.02, "determine"),
        (PROBED, 1.5, "no geometry explains"),
    ],
)
def test_what_the_data_cannot_determine_is_refused(points, noise_mm, reason):
    with pytest.raises(HostError, match=reason):
        fit_geometry(NOMINAL, probe(NOMINAL.values, points, noise_mm, np.random.default_rng(3)))


def test_seven_scattered_points_fit_what_they_can_tell():
    truth = NOMINAL.values + np.array([0.8, 0, 0, 0, 0.5, -0.2, 0.1, 0, 0, 0])
    points = geometry_points(115, by_hand=True)
    heights = probe(truth, [points[0], *points[4:]], 0, np.random.default_rng(6))
    heights = [(0.06 * (-1) ** index * (index > 0), stable) for index, (_, stable) in enumerate(heights)]
    fit = fit_geometry(NOMINAL, heights)
    assert fit.kept == ("stepper_a.angle", "stepper_b.angle") and not fit.is_worse
    assert max(misses_in_sigmas(fit, truth)) < 2
    assert "cannot tell stepper_a.angle" in report.as_text(fit)


def test_a_fit_that_only_makes_the_bed_less_flat_saves_nothing():
    fit = fit_geometry(NOMINAL, probe(NOMINAL.values, PROBED, 0.01, np.random.default_rng(7)))
    assert report.saved_values(fit)
    with_sizes = fit._replace(
        before_mm=np.r_[fit.after_mm, 0.036],
        after_mm=np.r_[2 * fit.after_mm, 0.031],
        used=np.r_[fit.used, True],
    )
    assert not report.saved_values(with_sizes) and "old values are better" in report.as_text(with_sizes)
    assert not with_sizes._replace(before_mm=np.r_[fit.after_mm, 0.3]).is_worse


def test_measured_distances_give_the_rod_lengths():
    rng = np.random.default_rng(4)
    truth = NOMINAL.values + ERRORS + [0, 0, 0, 0, 0, 0, 0, 2.0, 1.5, 2.5]
    misses = []
    for _ in range(40):
        distances = size_object.distances(NOMINAL, caliper_readings(truth, 0.03, rng), 1.0)
        fit = fit_geometry(NOMINAL, probe(truth, PROBED, 0.01, rng), distances)
        misses += misses_in_sigmas(fit, truth)
        assert fit.geometry.values[7:] == pytest.approx(truth[7:], abs=1)
    assert 0.9 < np.mean(np.array(misses) < 2) < 0.995


def test_mistyped_readings_are_refused():
    readings = caliper_readings(NOMINAL.values, 0, np.random.default_rng(5))
    with pytest.raises(HostError, match="check the readings and SCALE"):
        size_object.distances(NOMINAL, readings, 2.0)
