"""Lost steps, the probe's tilt, and `tune` as a whole, judged by the simulated printer."""

import contextlib
import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from gcode_host.cli import cli, measuring
from gcode_host.cli.tune import live
from gcode_host.cli.tune.owner import Abandoned, Person
from gcode_host.cli.tune.stages import STAGES
from gcode_host.cli.tune.workshop import Workshop
from gcode_host.errors import HostError
from gcode_host.printer.signals import Signals
from gcode_host.sim.conditions import Conditions, Ringing, TorqueCurve
from gcode_host.sim.world import World
from gcode_host.tuning.csv_files import write_spectra
from gcode_host.tuning.spectra import Spectrum
from gcode_host.tuning.tilt import fit_tilt, save_tilt, tilt_path
from machines import load_machine
from tests.printer.calibration.support import running, write_config
from tests.printer.support import END, bench, rings

IS_LONG = bool(os.environ.get("GCODE_HOST_LONG_TESTS"))
long = pytest.mark.skipif(not IS_LONG, reason="GCODE_HOST_LONG_TESTS is not set")
PROBED = """
[printer]
minimum_z_position: -4
[delta_calibrate]
radius: 110
[bed_mesh]
mesh_radius: 100
round_probe_count: 9
algorithm: bicubic
[probe]
pin: ^PD3
x_offset: 12
y_offset: -18
z_offset: 1
"""
RING = [
    (r * np.cos(a), r * np.sin(a))
    for r in (0, 45, 70, 90)
    for a in np.radians(range(0, 360, 30 if r else 360))
]


def tune(*arguments):
    result = CliRunner().invoke(cli, ["tune", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


def warnings_in(said):
    return [line for line in said if "Steps were lost" in line]


@pytest.mark.parametrize(
    ("full_steps", "words"), [(-4, "b was 4.0 full steps (0.80 mm) too low"), (1.5, "too high")]
)
def test_lost_steps_are_reported_at_the_next_homing(tmp_path, full_steps, words):
    with (
        pytest.raises(AssertionError),
        running(write_config(tmp_path)) as (printer, world, said),
    ):  # as steps were lost
        printer.execute("G28\nG1 X20 Z50 F6000\nM400")
        world.motors["stepper_b"].slip(full_steps)
        printer.execute("G28\nG28")
    assert world.lost_steps == 16 * abs(full_steps)
    (warning,) = warnings_in(said)
    assert words in warning and "carriage a" not in warning


def test_clean_prints_with_noisy_switches_and_released_motors_report_nothing(tmp_path):
    rng = np.random.default_rng(0)
    conditions = {"switch_noise_mm": 0.02, "start_temperatures_c": {"extruder": 200}}
    with running(write_config(tmp_path), **conditions) as (printer, _, said):
        for job in range(200 if IS_LONG else 6):
            moves = (f"G1 X{x:.2f} Y{y:.2f} Z5 E0.5 F9000" for x, y in rng.uniform(-60, 60, (8, 2)))
            printer.execute("\n".join(["G28", "M109 S200", "M83", "G1 Z5 F9000", *moves, "G28"]))
            if job % 5 == 4:
                printer.execute("M104 S0\nTEMPERATURE_WAIT SENSOR=extruder MAXIMUM=40\nM84\nG4 P5000")
    assert not warnings_in(said)


def test_get_position_gives_the_boards_counts(tmp_path):
    with running(write_config(tmp_path)) as (printer, world, said):
        printer.execute("GET_POSITION\nG28\nG1 X20 Z50 F6000\nGET_POSITION\nM400")
        a, b, c, _ = world.position_steps
    assert [line for line in said if "mcu:" in line] == [
        "// mcu: stepper_a:0 stepper_b:0 stepper_c:0",
        f"// mcu: stepper_a:{a} stepper_b:{b} stepper_c:{c}",
    ]


def test_speed_stops_at_the_first_loss_and_its_limits_lose_nothing(tmp_path):
    path = write_config(tmp_path)
    machine, curve = load_machine(path), TorqueCurve(9000, 1500)
    world = World(machine, Conditions(torque_curve=curve))
    workshop = Workshop(machine, None, world)
    STAGES["speed"].run(workshop)
    result = workshop.results["speed"]
    assert [bool(trial.lost_full_steps) for trial in result.trials] == [False] * (len(result.trials) - 1) + [
        True
    ]
    assert world.lost_steps and world.mechanics.read("lowest_z_mm") > 100 and not world.violations()
    live.save_changes(machine, workshop.changes)
    assert load_machine(path).motion.max_accel_mm_s2 == result.max_accel
    with running(path, torque_curve=curve) as (printer, _, _):  # which sees that no step is lost
        corners = np.random.default_rng(1).permutation(RING) * 1.15
        printer.execute(
            "\n".join(["G28", "G1 Z5 F60000", *(f"G1 X{x:.1f} Y{y:.1f}" for x, y in corners), "M400"])
        )


def first_layer_error_mm(path, truth, conditions):
    with running(path, truth, **conditions) as (printer, world, _):
        printer.execute("G28\nBED_MESH_PROFILE LOAD=default\nG1 Z3 F9000")
        errors_mm = []
        for x_mm, y_mm in RING:
            printer.execute(f"G1 X{x_mm:.2f} Y{y_mm:.2f} Z0.2\nM400")
            x_mm, y_mm, z_mm = world.nozzle_mm
            errors_mm.append(z_mm - conditions["bed_height_mm"](x_mm, y_mm) - 0.2)
    return np.abs(errors_mm).max()


@pytest.mark.parametrize("seed", range(5 if IS_LONG else 1))
def test_the_first_layer_is_right_although_the_effector_tilts(tmp_path, monkeypatch, seed):
    path = write_config(tmp_path, PROBED)
    truth, rng = load_machine(path), np.random.default_rng(seed)
    rods_mm = rng.normal(0, 0.3, 3)
    effector = World(truth, Conditions(rod_mismatch_mm=tuple(rods_mm))).effector
    rods_mm *= 0.3 / max(abs(effector.rise_mm(x - 12, y + 18, (12, -18))) for x, y in RING)
    conditions = {
        "seed": seed,
        "rod_mismatch_mm": tuple(rods_mm),
        "radius_error_mm": 0.6,
        "angle_error_deg": (0.3, -0.2, 0),
        "switch_error_mm": (0.3, -0.2, 0.1),
        "probe_noise_mm": 0.005,
        "paper_noise_mm": 0.01,
        "bed_height_mm": lambda x, y: 0.05 * np.sin(x / 60) * np.cos(y / 80),
    }
    monkeypatch.setattr(live, "simulated_world", lambda _: World(truth, Conditions(**conditions)))
    for stage in ("heaters", "speed"):
        monkeypatch.delitem(STAGES, stage)
    assert "corrected for the effector's tilt" in tune("-m", path, "--simulate", "--save").stderr
    corrected_mm = first_layer_error_mm(path, truth, conditions)
    tilt_path(truth).unlink()
    monkeypatch.delitem(STAGES, "probe-tilt")
    tune("-m", path, "--simulate", "--save")
    uncorrected_mm = first_layer_error_mm(path, truth, conditions)
    print(f"first layer: {corrected_mm:.3f} mm with the correction, {uncorrected_mm:.3f} mm without")
    assert corrected_mm < 0.04 < 0.2 < uncorrected_mm


def test_the_correction_is_used_until_the_probe_is_moved(tmp_path):
    path = write_config(tmp_path, PROBED)
    machine = load_machine(path)
    save_tilt(machine, fit_tilt(machine.probe, [(x, y, 0.2 + x / 1000) for x, y in RING]))
    outcomes = []
    for y_offset in ("-18", "-19"):
        path.write_text(path.read_text().replace("-18", y_offset))
        with running(path) as (printer, _, said):
            printer.execute("G28\nG1 X38 Z5 F6000\nPROBE\nSET_GCODE_OFFSET Z=0.05\nZ_OFFSET_APPLY_PROBE")
        outcomes.append("\n".join(said))
    assert "is corrected" in outcomes[0] and "z_offset: 1.150" in outcomes[0]
    beds_mm = [float(re.search(r"z=(\S+)", outcome)[1]) for outcome in outcomes]
    assert beds_mm == pytest.approx([-0.25, 0], abs=0.015)
    assert "is dropped" in outcomes[1] and "z_offset: 0.950" in outcomes[1]


def test_a_tilt_is_as_sure_as_it_says_and_a_slip_of_the_hand_is_refused(tmp_path):
    probe, rng, points = (
        load_machine(write_config(tmp_path, PROBED)).probe,
        np.random.default_rng(2),
        RING[::4],
    )
    fits = [
        fit_tilt(probe, [(x, y, x * y / 1e5 + rng.normal(0, 0.02)) for x, y in points]) for _ in range(300)
    ]
    assert (
        0.92 < np.mean([abs(fit.error_mm(50, 60) - 0.03) < 2 * fit.sigma_mm(50, 60) for fit in fits]) < 0.99
    )
    with pytest.raises(HostError, match="measure again"):
        fit_tilt(probe, [(x, y, float(index == 3)) for index, (x, y) in enumerate(points)])


@pytest.mark.parametrize("is_tripped", [True, False])
def test_a_bed_below_zero_is_probed_once_the_owner_trips_the_probe(tmp_path, capsys, is_tripped):
    with running(write_config(tmp_path, PROBED), bed_height_mm=lambda x, y: -2.5) as (printer, world, _):
        if is_tripped:
            world.at(50, lambda: world.probe.stick(True))
            world.at(52, lambda: world.probe.stick(None))
            measuring.run_from_home(printer, Signals(printer), "G1 Z5 F6000\nPROBE")
        else:
            with pytest.raises(HostError, match="QUERY_PROBE"):
                measuring.run_from_home(printer, Signals(printer), "G1 Z5 F6000\nPROBE")
        assert world.mechanics.read("lowest_z_mm") == pytest.approx(-1.5 if is_tripped else 0, abs=0.05)
    assert "trip it by hand" in capsys.readouterr().err


def test_a_file_is_analysed_with_no_machine_and_no_kernel(tmp_path):
    bins_hz = np.arange(129) * 1.5625
    path = tmp_path / "<b>$x$.csv"
    write_spectra(path, {"<b>": Spectrum(bins_hz, bins_hz / (1 + (bins_hz - 50) ** 2 / 16))})
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "gcode_host",
        "tune",
        "resonances",
        "--from",
        path,
        "--json",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    found = json.loads(done.stdout)
    assert found["peaks_hz"] == pytest.approx([50], abs=0.1) and found["shaper_freq"] == pytest.approx(
        50, abs=3
    )
    assert found["shaper_type"] == "mzv" and 6000 < found["max_accel"] < 8500
    assert "numba" not in done.stderr and "matplotlib" not in done.stderr
    tune("resonances", "--from", path, "-o", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "&lt;b&gt;" in page and "<b>" not in page and "http" not in page.replace("http-equiv", "")


def test_what_is_typed_in_a_console_has_a_picture_and_reaches_the_report(tmp_path):
    path = write_config(tmp_path, PROBED.replace("count: 9", "count: 5"))
    with running(path) as (printer, _, said):
        printer.execute("G28\nBED_MESH_CALIBRATE\nPID_CALIBRATE HEATER=extruder TARGET=100")
    pictures = [line.split(" is in ")[1] for line in said if "The picture" in line]
    assert [os.path.getsize(each) > 5000 for each in pictures] == [True, True]  # noqa: PTH202
    assert json.loads(tune("report", "-m", path, "--simulate", "--json").stdout).keys() == {
        "mesh",
        "heater extruder",
    }


@long
def test_the_survey_finds_a_loose_belt_and_saves_one_shaper(tmp_path, monkeypatch):
    path = write_config(tmp_path, "\n[adxl345]\ncs_pin: PL0\n")
    conditions = Conditions(ringing=Ringing(52, 0.06, belt_stiffness=(1, 0.6, 1)))
    monkeypatch.setattr(live, "simulated_world", lambda machine: World(machine, conditions))
    found = json.loads(tune("resonances", "-m", path, "--simulate", "--save", "--json").stdout)
    assert found["odd_tower"] == "b" and found["shaper"]["vibration"] < found["centre_only"]["vibration"]
    shaper = load_machine(path).input_shaper
    assert shaper.x == shaper.y and shaper.x.frequency_hz == found["shaper_freq"]


def test_a_jobs_closing_g28_tells_that_it_shifted():
    with bench() as it:
        job = it.start(rings(1, end=END + "G28\n"))
        it.until_fed(1)
        it.world.motors["stepper_c"].slip(4)
        it.until(lambda: job.outcome)
        assert it.has_said("carriage c was 4.0 full steps (0.80 mm) too high")


def test_the_paper_test_is_typed_and_can_be_given_up(tmp_path, monkeypatch):
    machine = load_machine(write_config(tmp_path, PROBED))
    for typed, is_whole in (("-4\r\nnonsense\r\n" + "-1\r\naccept\r\n" * 10, True), ("-1\nabort", False)):
        (tmp_path / "typed").write_bytes(typed.encode())
        with (tmp_path / "typed").open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            monkeypatch.setattr("gcode_host.cli.tune.workshop.StandIn", lambda world: Person())
            workshop = Workshop(machine, None, World(machine))
            with contextlib.nullcontext() if is_whole else pytest.raises(Abandoned):
                STAGES["probe-tilt"].run(workshop)
        assert (workshop.tilt is not None and abs(workshop.tilt.largest_mm()[0]) < 0.02) == is_whole
