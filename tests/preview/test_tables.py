import csv
import math
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.colors import to_rgb
from matplotlib.image import imread

from gcode_host.cli import cli
from gcode_host.errors import InputError
from gcode_host.gcode.source import JobSource
from gcode_host.preview import preview_job
from gcode_host.preview.picture import _TOWER_COLOURS
from gcode_host.preview.tables import _text_cell
from tests.dryrun.jobs import END, START, machine, square, tower_of
from tests.support import REFERENCE_CFG

JOB = START + tower_of(square(20, -10, 30)) + "G4 S2\nG2 I5 ;=1+1\n" + END + "G28\nG1 X0 Y125 Z337\n"


@pytest.fixture
def write(tmp_path):
    def write(name, gcode=JOB, job_name="job"):
        return tmp_path / name, preview_job(JobSource.from_text(gcode, job_name), machine(), tmp_path / name)

    return write


def test_heights_are_the_closed_form_and_times_are_the_plan(write):
    path, report = write("job.npz")
    data = dict(np.load(path))
    for name, angle in zip("abc", np.radians([210, 330, 90]), strict=True):
        away = np.hypot(data["x"] - 130 * np.cos(angle), data["y"] - 130 * np.sin(angle))
        assert data[name] == pytest.approx(data["z"] + np.sqrt(280**2 - away**2))
    assert (np.diff(data["time_s"]) > -1e-12).all()
    assert data["time_s"][-1] == pytest.approx(report.motion_time_s)
    assert data["headroom_c"].min() == pytest.approx(-7.28117, abs=1e-5)  # a peak in the middle of a move
    assert data["homed_here"].sum() == 2
    assert set(data["line"][data["refused"]]) == {41}


def test_speeds_and_times_within_a_move(write):
    data = dict(np.load(write("job.npz", "G28\nG1 Z270 F12000\n")[0]))
    fallen, ramp = 370 - data["z"], 200**2 / (2 * 3000)
    early = fallen < ramp
    assert early.sum() > 1
    assert data["time_s"][early] == pytest.approx(np.sqrt(2 * fallen[early] / 3000))
    assert data["speed_a"][early] == pytest.approx(3000 * data["time_s"][early])
    assert data["speed_b"].max() == pytest.approx(200)


def test_csv_holds_the_same_rows_and_each_lines_code(write):
    data = np.load(write("job.npz")[0])
    text = write("job.csv")[0].read_text()
    assert text.startswith("line,time_s,x,y,z,a,b,c,")
    rows = list(csv.DictReader(text.splitlines()))
    for name in rows[0].keys() - {"gcode"}:
        assert [float(row[name]) for row in rows] == pytest.approx(data[name].astype(float), abs=0.006)
    lines = JOB.split("\n")
    assert all(row["gcode"] == lines[int(row["line"]) - 1].partition(" ;")[0] for row in rows)


def test_a_height_out_of_reach_is_an_empty_cell(write):
    *_, last = csv.DictReader(write("job.csv", START + "G1 Y-151\n")[0].read_text().splitlines())
    assert (last["c"], last["y"]) == ("", "-151.0000")


@pytest.mark.parametrize(
    ("line", "cell"), [(b" =1+1", "'=1+1"), (b'G1 X1 (",=2\t=3) ;=4', "G1 X1 (' =2 =3)"), (b"@A", "'@A")]
)
def test_text_stays_text_in_a_spreadsheet(line, cell):
    assert _text_cell(line) == cell


def test_pictures(write):
    name = r"<b>$\nope$ & 部品.gcode"
    texts = [element.text for element in ElementTree.parse(write("job.svg", JOB, name)[0]).iter()]
    assert any(text and text.startswith(name) for text in texts)
    pixels = imread(write("job.png")[0])[..., :3].reshape(-1, 3)
    assert (np.abs(pixels * 255 - (0xD1, 0x2B, 0x2B)).max(axis=1) < 2).any()  # the fault's red


@pytest.mark.parametrize("suffix", ["html", "svg", "csv", "npz"])
@pytest.mark.parametrize("gcode", ["", "G4 S1\nG29\n", "G28\nG1 X999999999 F9999999\nG1 Z-99999999\n"])
def test_empty_and_wild_jobs_get_a_preview(write, suffix, gcode):
    path, report = write(f"job.{suffix}", gcode)
    assert path.stat().st_size > 100
    assert report.ok == (not gcode)


def test_worst_blend_miss_is_that_at_the_rim(write):
    page = write("job.html", "G28\nG1 Z10 F6000\nG1 X1\nG1 X0 Y-124\nG1 Y-125\n")[0].read_text()
    value, line = page.partition('"Worst blend miss","')[2].partition('"')[0].split(" µm, line ")
    # Carriage c sags by an eighth of rod² / rise³, and the nozzle sees about half of that.
    sag_um = 1000 * 280**2 / math.sqrt(280**2 - 254.5**2) ** 3 / 8
    assert 0.3 * sag_um < float(value) < sag_um
    assert line == "5"


def test_a_failed_preview_leaves_the_old_file(tmp_path, write):
    (tmp_path / "job.csv").write_text("old")
    with pytest.raises(InputError):
        write("job.csv", b"\0")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("output", "status"), [("a.CSV", 1), ("a.pdf", 2), ("absent/a.csv", 2), ("job.csv", 2)]
)
def test_the_command(tmp_path, output, status):
    (tmp_path / "job.csv").write_text(JOB)
    arguments = ["preview", tmp_path / "job.csv", "--machine", REFERENCE_CFG, "-o", tmp_path / output]
    assert CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False).exit_code == status
    assert (tmp_path / "job.csv").read_text() == JOB
    assert (tmp_path / "a.CSV").exists() == (status == 1)


def test_with_no_output_the_page_is_written_beside_the_job_and_opened(tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", lambda address: opened.append(address) or True)
    (tmp_path / "my part.gcode").write_text(START)
    arguments = ["preview", tmp_path / "my part.gcode", "--machine", REFERENCE_CFG, "--open"]
    assert CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
    assert opened == [(tmp_path / "my part.gcode.html").as_uri()]
    assert str(tmp_path) not in (tmp_path / "my part.gcode.html").read_text()


def test_a_path_too_long_for_a_page_is_refused(write, monkeypatch):
    monkeypatch.setattr("gcode_host.preview.packing.MOST_SAMPLES", 100)
    with pytest.raises(InputError, match="over 100 points"):
        write("job.html")


def test_no_carriage_hides_another_in_the_picture(write):
    laps = tower_of(square(0, 0, 5), [0.2 * layer for layer in range(1, 500)])
    pixels = imread(write("job.png", START + laps)[0])[:, 600:, :3].reshape(-1, 3) * 255
    counts = [
        (np.abs(pixels - to_rgb(colour) * np.full(3, 255)).max(axis=1) < 2).sum() for colour in _TOWER_COLOURS
    ]
    assert min(counts) > max(counts) / 2 > 1000
