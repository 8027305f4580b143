"""Calibration's commands in a dry run. tests/printer/calibration runs them on a printer."""

import numpy as np
import pytest

from gcode_host.extras.probing.events import Descend
from gcode_host.extras.probing.patterns import adapted, mesh_grid
from gcode_host.gcode.snapshot import restore, snapshot
from machines.sections.bed_mesh import BedMesh
from tests.gcode.support import Run

PROBE = "[probe]\npin: PD3\nx_offset: 10\ny_offset: -5\nz_offset: 2\n"
MESH = "[bed_mesh]\nmesh_radius: 80\n"
SAVED = """[bed_mesh tilted]
version: 1
points:
  -0.2, 0, 0.2
  -0.2, 0, 0.2
  -0.2, 0, 0.2
x_count: 3
y_count: 3
mesh_x_pps: 2
mesh_y_pps: 2
algo: lagrange
tension: 0.2
min_x: -80
max_x: 80
min_y: -80
max_y: 80
"""


def test_a_round_grid_snakes_through_the_points_inside_its_circle():
    grid = mesh_grid(BedMesh(80, origin_mm=(1, 2)))
    rows = [[0], [40, 0, -40], [-80, -40, 0, 40, 80], [40, 0, -40], [0]]
    assert grid.points == [
        (x + 1, y + 2) for y, row in zip(range(-80, 81, 40), rows, strict=True) for x in row
    ]
    profile = grid.profile("p", [x for row in rows for x in row])
    assert profile.heights_mm[:3] == ((0,) * 5, (-40, -40, 0, 40, 40), (-80, -40, 0, 40, 80))
    assert (profile.min_x_mm, profile.max_y_mm) == (-79, 82)


def test_no_round_grid_loses_its_outermost_points_to_rounding():
    for radius_mm in np.arange(30, 170, 0.7).tolist():
        for count in (3, 7, 13):
            grid = mesh_grid(BedMesh(radius_mm, (0.3, -7.1), count, algorithm="bicubic"))
            assert {row for row, _ in grid.cells} == {column for _, column in grid.cells} == set(range(count))


def test_an_adaptive_mesh_covers_the_objects_and_stays_on_the_bed():
    whole = BedMesh(100, round_probe_count=9, algorithm="bicubic")
    small = adapted(whole, [(10, 10), (40, 50)], margin_mm=0)
    assert (small.origin_mm, small.radius_mm, small.round_probe_count) == ((25, 30), 25, 3)
    assert adapted(whole, [(60, 60), (90, 20)], 5) is whole
    square = BedMesh(None, min_mm=(-60, -60), max_mm=(60, 60), probe_count=(5, 5))
    assert mesh_grid(adapted(square, [(0, 0), (70, 30)], 0)).points[-1] == (0, 30)


def test_the_probe_not_the_nozzle_visits_the_meshs_points():
    run = Run("BED_MESH_CALIBRATE", PROBE + MESH)
    lowest = run.moves["end_mm"][run.moves["end_mm"][:, 2] == 2]
    assert [(x + 10, y - 5) for x, y, _, _ in lowest.tolist()] == mesh_grid(BedMesh(80)).points
    assert len(run.events(Descend)) == 13 and run.end_mm[2] == 5
    assert run.warnings == ["live-reading"]


def test_a_predicted_mesh_can_be_loaded_but_is_never_saved():
    run = Run("BED_MESH_CALIBRATE PROFILE=a\nBED_MESH_PROFILE SAVE=b\nBED_MESH_PROFILE LOAD=b", PROBE + MESH)
    assert not run.faults and run.status("bed_mesh")["profile_name"] == "b"
    assert not run.status("configfile")["save_config_pending"]


def test_a_saved_mesh_is_loaded_shifted_and_cleared_without_moving_the_nozzle():
    run = Run("BED_MESH_PROFILE LOAD=tilted\nG1 X40 Z1\nBED_MESH_OFFSET X=20\nG1 Z1", MESH + SAVED)
    assert run.status("toolhead")["position"].z == pytest.approx(1.15)
    assert np.shape(run.status("bed_mesh")["mesh_matrix"]) == (7, 7)
    cleared = Run("BED_MESH_PROFILE LOAD=tilted\nG1 X40 Z1\nBED_MESH_CLEAR", MESH + SAVED)
    assert cleared.status("gcode_move")["gcode_position"].z == pytest.approx(1.1)
    restore(
        cleared.interpreter,
        snapshot(run.interpreter),
    )
    assert cleared.status("toolhead")["position"].z == pytest.approx(1.15)


def test_a_removed_profile_is_gone_and_waits_for_save_config():
    run = Run("BED_MESH_PROFILE REMOVE=tilted\nBED_MESH_PROFILE LOAD=tilted", MESH + SAVED)
    assert "unknown LOAD=tilted" in run.faults[0]
    assert run.status("configfile")["save_config_pending_items"] == {"bed_mesh tilted": None}


def test_a_baby_step_is_taken_into_the_probe_or_the_switches():
    run = Run("SET_GCODE_OFFSET Z=0.05\nZ_OFFSET_APPLY_PROBE\nZ_OFFSET_APPLY_ENDSTOP", PROBE)
    pending = run.status("configfile")["save_config_pending_items"]
    assert pending["probe"] == {"z_offset": "1.950"}
    height_mm = run.interpreter.machine.towers[1].position_endstop_mm
    assert float(pending["stepper_b"]["position_endstop"]) == pytest.approx(height_mm - 0.05)


@pytest.mark.parametrize(
    ("line", "sections", "reason"),
    [
        ("PROBE", "", "needs [probe]"),
        ("M84\nPROBE", PROBE, "send G28"),
        ("BED_MESH_CALIBRATE", PROBE, "needs [bed_mesh]"),
        ("BED_MESH_CALIBRATE", MESH, "someone at the printer"),
        ("BED_MESH_CALIBRATE ROUND_PROBE_COUNT=4", PROBE + MESH, "must be odd"),
        ("BED_MESH_CALIBRATE ROUND_PROBE_COUNT=9", PROBE + MESH, "use bicubic"),
        ("BED_MESH_CALIBRATE ROUND_PROBE_COUNT=99999", PROBE + MESH, "from 3 to 101"),
        ("BED_MESH_CALIBRATE MESH_RADIUS=0.5", PROBE + MESH, "1 mm apart"),
        ("BED_MESH_CALIBRATE PROFILE=a]b", PROBE + MESH, "must name a profile"),
        ("DELTA_CALIBRATE HORIZONTAL_MOVE_Z=1", PROBE, "drag on the bed"),
        ("DELTA_ANALYZE CENTER_DISTS=1,2", "", "takes 6 numbers"),
        ("DELTA_ANALYZE CENTER_PILLAR_WIDTHS=9,9,9 CALIBRATE=extended", "", "still needs CENTER_DISTS"),
        ("TESTZ Z=-1", "", "none is under way"),
        ("PID_CALIBRATE HEATER=extruder TARGET=9000", "", "overshoots"),
    ],
)
def test_what_cannot_be_done_is_refused_before_it_moves(line, sections, reason):
    run = Run(line, sections)
    assert reason in run.faults[0]
    assert len(run.moves) == len(Run("").moves)
