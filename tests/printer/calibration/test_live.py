"""Calibration's commands on a simulated printer that differs from its configuration."""

import numpy as np
import pytest

from gcode_host.errors import HostError
from gcode_host.gcode.source import JobSource
from gcode_host.printer.printing import Attendant, print_job
from gcode_host.sim.conditions import Conditions
from gcode_host.sim.world import World
from machines import load_machine
from tests.printer.calibration.support import BY_HAND, PROBE, running, write_config

CROOKED = {"radius_error_mm": 0.8, "angle_error_deg": (0.4, -0.3, 0.0), "switch_error_mm": (0.3, -0.2, 0.1)}
OFFSET_PROBE = "[probe]\npin: ^PD3\nx_offset: 12\ny_offset: -8\nz_offset: 1.5\n"
RIM = [(0, 0), (100, 0), (-60, 80), (-70, -70), (20, -100)]


def wavy_bed_mm(x, y):
    return 0.002 * x - 0.001 * y + 2e-5 * x * y + 0.1


def true_heights_mm(printer, world, points, z_mm=1):
    heights_mm = []
    for x, y in points:
        printer.execute(f"G1 X{x} Y{y} Z{z_mm} F9000\nM400")
        heights_mm.append(world.nozzle_mm[2] - z_mm)
    return np.array(heights_mm)


def touch_paper(printer, world, bed_mm=lambda x, y: 0):
    """Lower the nozzle as an owner would, by what really happens to it."""
    while printer.interpreter.status.get("manual_probe")["is_active"]:
        x, y, z = world.nozzle_mm
        printer.execute(f"TESTZ Z={bed_mm(x, y) - z:.3f}\nACCEPT\nM400")


def pending(printer):
    return printer.interpreter.status.get("configfile")["save_config_pending_items"]


def test_a_saved_calibration_makes_a_crooked_printer_flat(tmp_path):
    path = write_config(tmp_path)
    truth, text = load_machine(str(path)), path.read_text()
    with running(path, **CROOKED) as (printer, world, _):
        printer.execute("G28\nG1 Z5 F9000")
        assert np.ptp(true_heights_mm(printer, world, RIM, 2)) > 0.4
        printer.execute("DELTA_CALIBRATE\nSAVE_CONFIG")
        assert printer.restart_requested
    assert [backup.read_text() for backup in tmp_path.glob("printer-*.cfg")] == [text]
    assert load_machine(str(path)).motion.delta_radius_mm == pytest.approx(135.2, abs=0.03)
    with running(path, truth, **CROOKED) as (printer, world, _):
        printer.execute("G28\nG1 Z5 F9000")
        assert np.abs(true_heights_mm(printer, world, RIM)).max() < 0.025
        # The saved measurements give the same answer under the new geometry.
        printer.execute("DELTA_ANALYZE CALIBRATE=extended")
        assert all(
            e.value == pytest.approx(e.previous, abs=1e-4) for e in printer.calibrator.last_fit.estimates
        )


def test_a_shorter_calibration_leaves_none_of_the_old_measurements(tmp_path):
    path = write_config(tmp_path, "\n[printer]\nminimum_z_position: -5\n" + PROBE)
    truth = load_machine(str(path))
    with running(path, **CROOKED) as (printer, world, _):
        printer.execute("G28\nDELTA_CALIBRATE\nSAVE_CONFIG")
    with running(path, truth, **CROOKED) as (printer, world, _):
        printer.execute("G28\nDELTA_CALIBRATE METHOD=manual\nM400")
        touch_paper(printer, world)
        printer.execute("SAVE_CONFIG")
    machine = load_machine(str(path))
    assert len(machine.delta_calibration.heights) == 10
    assert machine.motion.delta_radius_mm == pytest.approx(135.2, abs=0.05)


def test_caliper_readings_change_the_rods(tmp_path):
    with running(write_config(tmp_path), arm_error_mm=2.0) as (printer, _, _):
        printer.execute("G28\nDELTA_CALIBRATE")
        assert "arm_length" not in pending(printer)["stepper_a"]
        printer.execute(
            "DELTA_ANALYZE CENTER_DISTS=" + ",".join(["74.6"] * 6) + " CENTER_PILLAR_WIDTHS=9,9,9"
        )
        printer.execute(
            "DELTA_ANALYZE OUTER_DISTS=" + ",".join(["74.6"] * 6) + " OUTER_PILLAR_WIDTHS=9,9,9,9,9,9"
        )
        printer.execute("DELTA_ANALYZE CALIBRATE=extended")
        assert (
            float(pending(printer)["stepper_a"]["arm_length"]) > 270
        )  # parts too large: the rods are longer
        assert "distance11_pos2" in pending(printer)["delta_calibrate"]


@pytest.mark.parametrize("sections", [BY_HAND + OFFSET_PROBE, BY_HAND])
def test_with_a_probed_mesh_the_nozzle_follows_the_bed(tmp_path, sections):
    path, points = write_config(tmp_path, sections), [(0, 0), (35, 30), (-40, 20), (10, -38)]
    with running(path, bed_height_mm=wavy_bed_mm) as (printer, world, _):
        printer.execute("G28\nBED_MESH_CALIBRATE PROFILE=warm\nM400")
        touch_paper(printer, world, wavy_bed_mm)
        expected_mm = pytest.approx([wavy_bed_mm(*point) for point in points], abs=0.025)
        assert true_heights_mm(printer, world, points) == expected_mm
        printer.execute("SAVE_CONFIG")
    with running(path) as (printer, world, _):
        printer.execute("G28\nG1 Z5 F9000\nBED_MESH_PROFILE LOAD=warm")
        assert true_heights_mm(printer, world, points) == expected_mm


@pytest.mark.parametrize(
    ("option", "reference"),
    [
        ("zero_reference_position: 20, 10", (20, 10)),
        ("zero_reference_position: 90, 0", (90, 0)),
        ("relative_reference_index: 6", (0, 0)),
    ],
)
def test_the_zero_reference_is_taken_off_the_mesh(tmp_path, option, reference):
    sections = f"{BY_HAND}{option}\n{PROBE}"
    with running(write_config(tmp_path, sections), bed_height_mm=wavy_bed_mm) as (printer, _, _):
        printer.execute("G28\nBED_MESH_CALIBRATE")
        centre_mm = printer.interpreter.status.get("bed_mesh")["probed_matrix"][2][2]
        assert centre_mm == pytest.approx(wavy_bed_mm(0, 0) - wavy_bed_mm(*reference), abs=0.015)


def test_probe_calibrate_finds_the_true_offset_under_the_probe(tmp_path):
    truth = load_machine(str(write_config(tmp_path, BY_HAND + OFFSET_PROBE)))
    path = write_config(tmp_path, BY_HAND + OFFSET_PROBE.replace("1.5", "0.7"))
    with running(path, truth, bed_height_mm=wavy_bed_mm) as (printer, world, _):
        printer.execute("G28\nG1 Z8 F9000\nPROBE_CALIBRATE\nM400")
        assert world.nozzle_mm[:2] == pytest.approx((12, -8), abs=0.03)
        touch_paper(printer, world, wavy_bed_mm)
        assert float(pending(printer)["probe"]["z_offset"]) == pytest.approx(1.5, abs=0.02)


def test_testz_bisects_and_a_test_can_be_abandoned(tmp_path):
    with running(write_config(tmp_path)) as (printer, _, said):
        printer.execute("G28\nG1 Z1 F9000\nMANUAL_PROBE")
        with pytest.raises(HostError, match="lower the nozzle"):
            printer.execute("ACCEPT")
        printer.execute("TESTZ Z=-0.8\nTESTZ Z=-\nTESTZ Z=+\nTESTZ Z=--")
        assert said[-2:] == [
            "// Z position: 0.000 --> 0.100 <-- 0.200",
            "// Z position: ?????? --> 0.000 <-- 0.100",
        ]
        for line, reason in [("TESTZ Z=-9", "minimum_z_position"), ("PROBE", "under way")]:
            with pytest.raises(HostError, match=reason):
                printer.execute(line)
        printer.execute("ABORT")
        assert not printer.interpreter.status.get("manual_probe")["is_active"] and not pending(printer)


def test_accuracy_reports_the_probes_noise_and_tolerance_refuses_it(tmp_path):
    with running(write_config(tmp_path), probe_noise_mm=0.05) as (printer, _, said):
        printer.execute("G28\nG1 Z3 F9000\nPROBE_ACCURACY SAMPLES=40")
        assert float(said[-1].split()[-1]) == pytest.approx(0.05, rel=0.3)
        with pytest.raises(HostError, match="samples_tolerance"):
            printer.execute("PROBE SAMPLES=8 SAMPLES_TOLERANCE=0.01 SAMPLES_TOLERANCE_RETRIES=2")


def test_a_probe_that_never_triggers_stops_at_the_limit_and_is_put_away(tmp_path):
    sections = BY_HAND + PROBE + "activate_gcode: RESPOND MSG=out\ndeactivate_gcode: RESPOND MSG=away\n"
    with running(write_config(tmp_path, sections), bed_height_mm=lambda x, y: -9) as (printer, world, said):
        with pytest.raises(HostError, match="did not trigger"):
            printer.execute("G28\nBED_MESH_CALIBRATE")
        assert [line for line in said if "echo" in line] == ["echo: out", "echo: away"]
        assert world.nozzle_mm[2] == pytest.approx(-1, abs=0.02)  # it was never seen to trip
        assert printer.interpreter.toolhead.physical_mm == pytest.approx(world.nozzle_mm, abs=0.02)
        assert true_heights_mm(printer, world, [(0, 0)], 4) == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("stows", [True, False])
def test_a_bltouch_measures_a_mesh(tmp_path, stows):
    sections = (
        f"{BY_HAND}[bltouch]\nsensor_pin: ^PD3\ncontrol_pin: PB5\nz_offset: 2\nstow_on_each_sample: {stows}\n"
    )
    with running(write_config(tmp_path, sections), bed_height_mm=wavy_bed_mm) as (printer, _, _):
        printer.execute("G28\nBED_MESH_CALIBRATE ROUND_PROBE_COUNT=3 HORIZONTAL_MOVE_Z=8")
        middle_row_mm = printer.interpreter.status.get("bed_mesh")["probed_matrix"][1]
        assert middle_row_mm == pytest.approx([wavy_bed_mm(x, 0) for x in (-80, 0, 80)], abs=0.02)


def test_tuned_gains_hold_the_temperature(tmp_path):
    path = write_config(tmp_path)
    truth = load_machine(str(path))
    with running(path) as (printer, world, _):
        printer.execute("PID_CALIBRATE HEATER=extruder TARGET=200\nG4 P500\nM400")
        assert world.heaters["extruder"].power == 0
        printer.execute("SAVE_CONFIG")
    assert load_machine(str(path)).heaters["extruder"].control != truth.heaters["extruder"].control
    with running(path, truth) as (printer, world, _):
        printer.execute("M109 S200\nG4 S60\nM400")
        assert world.heaters["extruder"].temperature_c == pytest.approx(200, abs=1)


@pytest.mark.parametrize("trouble", ["loose sensor", "stop"])
def test_an_interrupted_pid_test_leaves_the_heater_off_and_its_control_restored(tmp_path, trouble):
    with running(write_config(tmp_path)) as (printer, world, _):
        heater = printer.hardware.parts.heaters["extruder"]
        control = heater.control
        printer.loop.call_later(
            15, printer.stop if trouble == "stop" else lambda: world.heaters["extruder"].set_fault("loose")
        )
        with pytest.raises(HostError):
            printer.execute("PID_CALIBRATE HEATER=extruder TARGET=200")
        printer.run_until(bool, 1)
        assert world.heaters["extruder"].power == 0 and heater.control is control and not pending(printer)
        assert printer.interpreter.status.get("extruder")["target"] == 0


def test_a_switchs_phase_is_saved_and_then_used(tmp_path):
    path = write_config(tmp_path, "\n[tmc2209 stepper_a]\nuart_pin: PC1\nrun_current: 0.8\n[endstop_phase]\n")
    with running(path) as (printer, _, _):
        with pytest.raises(HostError, match="home with G28"):
            printer.execute("ENDSTOP_PHASE_CALIBRATE")
        with pytest.raises(HostError, match="no Trinamic driver"):
            printer.execute("G28\nG28\nENDSTOP_PHASE_CALIBRATE STEPPER=stepper_b")
        printer.execute("ENDSTOP_PHASE_CALIBRATE STEPPER=stepper_a\nSAVE_CONFIG")
    with running(path, switch_error_mm=(0.1, 0, 0)) as (printer, world, _):
        printer.execute("G28")
        assert world.nozzle_mm == pytest.approx(printer.interpreter.toolhead.home_mm, abs=0.02)


def test_a_simulated_macro_never_overwrites_the_real_calibration(tmp_path):
    path = write_config(
        tmp_path, f"{BY_HAND}{PROBE}[gcode_macro LEVEL]\ngcode:\n  G28\n  DELTA_CALIBRATE\n  SAVE_CONFIG\n"
    )
    text = path.read_text()
    with running(path, **CROOKED) as (printer, _, said):
        printer.execute("LEVEL")
    assert path.read_text() == text and any("Nothing is saved" in line for line in said)


def test_a_job_probes_an_adaptive_mesh_and_prints_on_it(tmp_path):
    machine = load_machine(str(write_config(tmp_path, BY_HAND + OFFSET_PROBE)))
    world = World(machine, Conditions(bed_height_mm=wavy_bed_mm))
    job = JobSource.from_text(
        "EXCLUDE_OBJECT_DEFINE NAME=a POLYGON=[[10,10],[40,10],[40,30]]\nG28\nBED_MESH_CALIBRATE ADAPTIVE=1\n"
        "G1 X25 Y20 F6000\nG1 Z0.3\nG1 X35\n"
    )
    said, attendant = [], Attendant()
    attendant.hear = said.append
    result = print_job(job, machine, simulate=world, attendant=attendant)
    assert result.ok and any("Mesh adaptive-default, X7 to 43" in line for line in said)
    assert result.simulated.final_position[2] == pytest.approx(0.3 + wavy_bed_mm(35, 20), abs=0.02)
