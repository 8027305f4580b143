"""Accelerometers and the resonance test, on the simulated printer, through the real protocol."""

import re
import tempfile

import numpy as np
import pytest

from gcode_host import api
from gcode_host.errors import HostError
from gcode_host.extras.configfile import PendingConfig
from gcode_host.sim.conditions import Ringing
from gcode_host.tuning.csv_files import read_responses
from gcode_host.tuning.sampling import Tally, timed
from gcode_host.tuning.spectra import peaks_hz
from tests.printer.calibration.support import running, write_config
from tests.printer.support import END, START, bench, rings

OWN_BOARD = "[mcu stick]\nserial: /dev/serial/by-id/usb-Klipper_rp2040_1\n"
ADXL = "[adxl345]\ncs_pin: PL0\n"
ON_STICK = OWN_BOARD + "[adxl345]\ncs_pin: stick:gpio1\n"
QUICK = "FREQ_START=36 FREQ_END=60 HZ_PER_SEC=5 NAME=t"


def config(tmp_path, sections=ADXL):
    chip = re.search(r"\[((?:adxl|lis|mpu).*)\]", sections)[1]
    return write_config(
        tmp_path, f"\n{sections}[resonance_tester]\naccel_chip: {chip}\nprobe_points: 0, 0, 20\n"
    )


@pytest.fixture(autouse=True)
def csv_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.mark.parametrize(
    ("sections", "firmware"),
    [
        (ADXL + "axes_map: -z, x, -y\n", "current"),
        (ADXL, "0.11"),
        ("[mcu pi]\nserial: /tmp/klipper_host_mcu\n[adxl345 head]\ncs_pin: pi:None\nrate: 1600\n", "current"),
        ("[lis2dw]\ncs_pin: PL0\n", "current"),
        (
            OWN_BOARD + "[lis2dw]\ni2c_mcu: stick\ni2c_software_scl_pin: stick:gpio1\n"
            "i2c_software_sda_pin: stick:gpio2\n",
            "current",
        ),
        (OWN_BOARD + "[mpu9250]\ni2c_mcu: stick\ni2c_bus: i2c0a\n", "current"),
        (OWN_BOARD + "[mpu9250]\ni2c_mcu: stick\n", "0.11"),
    ],
)
def test_each_chip_feels_gravity_and_the_planted_frequency(tmp_path, sections, firmware):
    conditions = {"firmware": firmware, "ringing": Ringing(47.3, 0.05), "accelerometer_clock_error": -0.04}
    with running(config(tmp_path, sections), **conditions) as (printer, world, said):
        printer.execute(
            f"ACCELEROMETER_QUERY\nG28\nTEST_RESONANCES AXIS=X OUTPUT=raw_data,resonances {QUICK}"
        )
        assert world.nozzle_mm == pytest.approx((0, 0, 20), abs=0.02)
        printer.execute("G1 X30 F6000\nM400")
        assert world.nozzle_mm == pytest.approx((30, 0, 20), abs=0.02)
    felt = next(line for line in said if "accelerometer values" in line).split(": ")[1].split(",")
    assert list(map(float, felt)) == pytest.approx([0, 0, 9807], abs=400)
    for name in ("raw_data_x_t.csv", "resonances_x_t.csv"):
        (response,) = read_responses(tmp_path / name).values()
        assert peaks_hz(response)[0] == pytest.approx(47.3, abs=0.4)
    _, x, y, _ = np.loadtxt(tmp_path / "raw_data_x_t.csv", delimiter=",").T
    assert x.std() > 5 * y.std()


def test_shaper_calibrate_applies_a_shaper_that_stills_the_effector(tmp_path):
    with running(config(tmp_path), ringing=Ringing(47.3, 0.08)) as (printer, _, said):
        printer.execute(f"G28\nMEASURE_AXES_NOISE MEAS_TIME=1\nSHAPER_CALIBRATE AXIS=y {QUICK}")
        assert printer.interpreter.session[PendingConfig].changes["input_shaper"].keys() == {
            "shaper_type_y",
            "shaper_freq_y",
        }
        printer.execute(f"TEST_RESONANCES AXIS=Y INPUT_SHAPING=1 {QUICK}")
    (before,), (after,) = (
        read_responses(tmp_path / f"{kind}_y_t.csv").values() for kind in ("calibration_data", "resonances")
    )
    assert after.density.max() < 0.03 * before.density.max()
    noise = next(line for line in said if "Axes noise for xy-axis" in line)
    assert float(re.search(r"([\d.]+) \(x\)", noise)[1]) == pytest.approx(90**2 / 1600, rel=0.2)
    assert any(line.endswith("resonances-y.png") for line in said)


def test_a_recording_spans_the_moves_and_counts_what_the_line_lost(tmp_path):
    with running(config(tmp_path), corrupt_byte_chance=2e-4) as (printer, _, said):
        printer.execute("G28\nACCELEROMETER_MEASURE\nG1 Z200 F3000\nACCELEROMETER_MEASURE NAME=m")
    times_s = np.loadtxt(tmp_path / "adxl345-m.csv", delimiter=",")[:, 0]
    lost = int(re.search(r"(\d+) samples \(", "\n".join(said))[1])
    assert np.ptp(times_s) > 1.9 and lost > 20
    assert len(times_s) + lost - 1 == pytest.approx(np.ptp(times_s) * 3200 * 1.012, abs=2)


def test_samples_keep_their_times_across_an_overflow():
    rate_hz, kept = 3150.0, np.r_[0:3100, 3400:9000]
    counts = [int((kept <= at_s * rate_hz).sum()) for at_s in np.arange(1, 28) / 10]
    tallies = [Tally(tenth / 10, count, tenth in (10, 11)) for tenth, count in enumerate(counts, 1)]
    times_s, numbers = timed(np.arange(len(kept)), tallies, 3200)
    assert numbers[-1] == pytest.approx(8999, abs=2)
    assert times_s[[0, 2000, 4000, -1]] == pytest.approx(kept[[0, 2000, 4000, -1]] / rate_hz, abs=1e-3)


@pytest.mark.parametrize("trouble", ["stop", "cable", "board"])
def test_the_shaking_ends_at_once_where_it_began(tmp_path, trouble):
    with running(config(tmp_path, ON_STICK)) as (printer, world, _):
        printer.execute("G28\nG1 Z20 F6000\nM400")
        acts = {
            "stop": printer.stop,
            "cable": lambda: setattr(world.accelerometers["adxl345"], "is_connected", False),
            "board": lambda: world.boards["stick"].cut_power(1e6),
        }
        world.at(began_s := world.now_s() + 5, acts[trouble])
        with pytest.raises(HostError, match="Stopped" if trouble == "stop" else "fell silent"):
            printer.execute("TEST_RESONANCES AXIS=1,1")
        assert world.now_s() - began_s < (1.8 if trouble == "stop" else 4)
        printer.execute("G1 X-20 Y5 Z30\nM400")
        assert world.nozzle_mm == pytest.approx((-20, 5, 30), abs=0.02) and printer.fault is None


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ("AXIS=X POINT=125,0,20", "out of reach|print area"),
        ("AXIS=X POINT=0,0,295", "out of reach"),
        ("AXIS=X POINT=0,0,0.2", "near the bed"),
        ("AXIS=X ACCEL_PER_HZ=9000", "carriage"),
        ("AXIS=X ACCEL_PER_HZ=3000", "steps a second"),
        ("AXIS=Z", "accel_chip_z"),
        ("AXIS=0,0", "no direction"),
        ("AXIS=X HZ_PER_SEC=0.001", "the limit"),
        ("AXIS=X NAME=../up", "NAME"),
        ("AXIS=X CHIPS=other", "knows no accelerometer"),
    ],
)
def test_what_cannot_be_shaken_is_refused(tmp_path, parameters, cause):
    with running(config(tmp_path)) as (printer, world, _):
        printer.execute("G28")
        with pytest.raises(HostError, match=cause):
            printer.execute(f"TEST_RESONANCES {parameters}")
        assert len(set(world.step_counts[:3] - np.array(world.position_steps[:3]))) == 1


@pytest.mark.parametrize(
    ("sections", "firmware", "cause"),
    [
        (ON_STICK, "current", "must be plugged in"),
        (ADXL, "current", "identity as 0xff"),
        ("[lis2dw]\ncs_pin: PL0\n", "0.11", "built without"),
    ],
)
def test_a_missing_accelerometer_fails_only_a_measurement(tmp_path, sections, firmware, cause):
    with running(config(tmp_path, sections), firmware=firmware) as (printer, world, _):
        if "stick" in world.boards:
            world.boards["stick"].cut_power(1e6)
        for chip in world.accelerometers.values():
            chip.is_connected = False
        with pytest.raises(HostError, match=cause):
            printer.execute("ACCELEROMETER_QUERY")
        printer.execute("G28\nG1 Z50 F6000\nM400")
        assert world.nozzle_mm[2] == pytest.approx(50, abs=0.02)


def test_check_follows_a_test_without_a_printer(tmp_path):
    job = tmp_path / "job.gcode"
    job.write_text("G28\nACCELEROMETER_QUERY\nSHAPER_CALIBRATE\nTEST_RESONANCES AXIS=X POINT=130,0,20\n")
    assert [fault.line for fault in api.check(job, config(tmp_path)).faults] == [4]


def test_a_chip_that_is_not_read_does_not_hide_one_that_is(tmp_path):
    with running(config(tmp_path, ADXL + "[lis3dh other]\ncs_pin: PL2\n")) as (printer, _, said):
        printer.execute("ACCELEROMETER_QUERY")
    assert any("accelerometer values" in line for line in said)


def test_a_print_goes_on_through_a_pause_and_the_loss_of_the_board_that_records_it():
    tester = "[resonance_tester]\naccel_chip: adxl345\nprobe_points: 0, 0, 20\n"
    with bench(ON_STICK + tester) as it:
        it.start(rings(2, start=START + "ACCELEROMETER_MEASURE\n", end=END + "G28\n"))
        it.until_fed(1)
        it.printer.execute("GET_POSITION\nPAUSE")
        with pytest.raises(HostError, match="during a job"):
            it.printer.execute("TEST_RESONANCES AXIS=X")
        it.printer.execute("RESUME")
        it.until_fed(3)
        it.world.boards["stick"].cut_power(1e6)
        it.assert_finishes()
        assert it.has_said("mcu: stepper_a") and not it.has_said("Steps were lost")
        with pytest.raises(HostError, match="fell silent"):
            it.printer.execute("ACCELEROMETER_MEASURE")


def test_a_recording_does_not_outlive_a_fault():
    with bench(ADXL) as it:
        it.start(rings(2, start=START + "ACCELEROMETER_MEASURE\n"))
        it.until_fed(1)
        it.world.stall_host(5)
        it.assert_finishes(within_s=1)
        with pytest.raises(HostError, match="had a fault"):
            it.printer.execute("ACCELEROMETER_MEASURE")
        it.printer.execute("ACCELEROMETER_QUERY")


def test_a_stall_while_shaking_asks_for_homing_and_harms_nothing(tmp_path):
    with running(config(tmp_path)) as (printer, world, _):
        printer.execute("G28\nG1 Z20 F6000\nM400")
        world.at(world.now_s() + 5, lambda: world.stall_host(3))
        with pytest.raises(HostError, match="stalled"):
            printer.execute("TEST_RESONANCES AXIS=X")
        printer.run_until(lambda: False, 5)
        with pytest.raises(HostError, match="homed"):
            printer.execute("G1 X5")
        printer.execute("G28\nG1 X5 Z30 F6000\nM400")
        assert world.nozzle_mm == pytest.approx((5, 0, 30), abs=0.02)
