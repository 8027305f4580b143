import json

from tests.printer.calibration.support import PROBE
from tests.rig.support import assert_no_step_lost, host


def test_calibrate_recovers_the_rigs_true_geometry(start_rig, config):
    rig = start_rig("--probe", "0", "--radius-error", "0.8", "--angle-error", "0.4,-0.3,0")
    machine = config(f"[delta_calibrate]\nradius: 115\n{PROBE}")
    with host("calibrate", "--machine", machine, "--port", rig.port, "--json") as process:
        output, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    values = json.loads(output)["values"]
    print(values)
    for name, truth in {"delta_radius": 135.2, "stepper_a.angle": 210.4, "stepper_b.angle": 329.7}.items():
        assert abs(values[name]["value"] - truth) < min(0.03, 4 * values[name]["sigma"])
    assert_no_step_lost(rig.state())
