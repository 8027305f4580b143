"""Spectra, peaks and shapers against closed forms; and Klipper's files."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gcode_host.errors import InputError
from gcode_host.motion.shaping import impulses
from gcode_host.tuning.csv_files import read_responses, write_recording, write_spectra
from gcode_host.tuning.resonances import CENTRE, Measurement, analyse
from gcode_host.tuning.shapers import Candidates, Shaper, passed_share
from gcode_host.tuning.spectra import Recording, Spectrum, peaks_hz, spectrum_of

BINS_HZ = np.arange(129) * 1.5625


def ringing(*modes_hz, damping=0.08):
    ratios = BINS_HZ / np.array(modes_hz)[:, None]
    return Spectrum(BINS_HZ, (ratios / ((1 - ratios**2) ** 2 + (2 * damping * ratios) ** 2)).sum(axis=0))


def tone(frequency_hz, seconds=4.0, rate_hz=3170.0):
    times_s = 100 + np.arange(seconds * rate_hz) / rate_hz
    return Recording(
        times_s, np.outer(np.sin(2 * np.pi * frequency_hz * times_s), (300, 400, 0)) + np.array([0, 0, 9807])
    )


def test_a_tone_has_its_power_and_its_frequency():
    spectrum = spectrum_of(tone(47.3))
    assert spectrum.density.sum() * spectrum.frequencies_hz[1] == pytest.approx(500**2 / 2, rel=1e-3)
    assert peaks_hz(spectrum.response()) == pytest.approx([47.3], abs=0.2)


def test_lost_samples_shift_no_frequency():
    times_s, accel, _ = tone(47.3)
    kept = np.repeat(np.random.default_rng(1).random(len(times_s) // 10) > 0.1, 10)
    assert peaks_hz(spectrum_of(Recording(times_s[kept], accel[kept]))) == pytest.approx([47.3], abs=0.2)
    with pytest.raises(InputError, match="missing"):
        spectrum_of(Recording(times_s[times_s % 1 < 0.4], accel[times_s % 1 < 0.4]))


@pytest.mark.parametrize("kind", ["zv", "mzv", "ei", "3hump_ei"])
def test_what_a_shaper_passes_is_what_an_oscillator_keeps(kind):
    weights, delays_s = impulses(kind, 50.0, 0.1)
    left = []
    for damping in (0.075, 0.1, 0.15):
        omega = 2 * np.pi * 38.0
        times_s = delays_s[-1] + np.linspace(0, 1 / 38, 2000)
        ages_s = times_s[:, None] - delays_s
        swing = np.exp(-damping * omega * ages_s) * np.sin(omega * np.sqrt(1 - damping**2) * ages_s) @ weights
        left.append(np.abs(swing * np.exp(damping * omega * ages_s[:, -1])).max())
    assert passed_share(Shaper(kind, 50.0, 0, 0, 0), np.array([38.0])) == pytest.approx(max(left), abs=2e-3)


@settings(max_examples=15)
@given(st.floats(28, 110), st.floats(1, 2.5))
def test_the_recommendation_works_and_nothing_as_sharp_is_calmer(frequency_hz, second_mode):
    candidates = Candidates([ringing(frequency_hz, frequency_hz * second_mode)])
    shaper = candidates.recommended()
    assert shaper.vibration < 0.15
    assert candidates.calmest(shaper.smoothing_mm).vibration == shaper.vibration
    assert candidates.recommended(0.05).smoothing_mm <= 0.05


def around_a_delta(towers_hz, elsewhere_hz):
    central = [
        Measurement(CENTRE, "", ringing(hz), tower=name) for name, hz in zip("abc", towers_hz, strict=True)
    ]
    return analyse(central + [Measurement("edge", "", ringing(hz)) for hz in elsewhere_hz])


def test_the_whole_area_counts_and_the_centre_alone_would_leave_more():
    result = around_a_delta((50, 50, 50), (38, 62))
    assert result.shaper.vibration < 0.02 and result.centre_only.vibration > 0.1
    assert result.odd_tower is None


@pytest.mark.parametrize(
    ("towers_hz", "odd"), [((50, 45, 49.5), "b"), ((50, 49, 50.5), None), ((44, 47, 50), None)]
)
def test_a_tower_that_stands_out_is_named(towers_hz, odd):
    assert around_a_delta(towers_hz, ()).odd_tower == odd


def test_each_kind_of_file_gives_the_same_response(tmp_path):
    recording = tone(61.0)
    spectrum, shapers = spectrum_of(recording).up_to(200), [Shaper("mzv", 61.0, 0, 0, 0)]
    write_recording(tmp_path / "raw.csv", recording)
    write_spectra(tmp_path / "one.csv", {"": spectrum})
    write_spectra(tmp_path / "shaped.csv", {"": spectrum.response()}, shapers)
    write_spectra(tmp_path / "two.csv", {"a,b": spectrum, "c": spectrum})
    write_spectra(tmp_path / "two-shaped.csv", {"a": spectrum.response(), "b": spectrum.response()}, shapers)
    older = (tmp_path / "shaped.csv").read_text().replace(",shapers:", "").replace(",,", ",")
    (tmp_path / "older.csv").write_text("\ufeffA title\n\n" + older.upper() + ",,,\n", newline="\r\n")
    (tmp_path / "sheet.csv").write_text(older.replace(",", ";").replace("psd_", "Psd "))
    for path in tmp_path.iterdir():
        responses = read_responses(path).values()
        assert len(responses) == (2 if path.name.startswith("two") else 1)
        for response in responses:
            assert response.density.max() == pytest.approx(spectrum.response().density.max(), rel=2e-3), path


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        ("freq;psd_xyz\n1,5;2\n", "'1,5'"),
        ("freq,psd_xyz\n", "rows of finite"),
        ("freq,psd_xyz\n1,2\n2,nan\n", "rows of finite"),
        ("freq,psd_xyz\n1,2\n2,x\n", "'x'"),
        ("freq,psd_xyz\n2,2\n1,2\n3,2\n", "must rise"),
        ("freq,psd_xyz\n1,0\n2,0\n3,0\n", "no vibration"),
        ("#time,accel_x,accel_y,accel_z\n1,0,0,0\n1.001,0,0,0\n", "too short"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_responses(tmp_path / "bad.csv")


@given(
    st.sampled_from(["freq,psd_xyz", "freq,a,b,shapers:,zv(1.0)", "#time,accel_x,accel_y,accel_z"]),
    st.lists(st.lists(st.floats().map(str) | st.sampled_from(["", "1", "7", '"']), max_size=5), max_size=12),
)
def test_any_file_is_read_or_refused(tmp_path, header, rows):
    (tmp_path / "any.csv").write_text("\n".join([header, *map(",".join, rows)]))
    try:
        responses = read_responses(tmp_path / "any.csv")
    except InputError as error:
        assert "any.csv" in str(error)
    else:
        assert all(np.isfinite(each.density).all() for each in responses.values())
