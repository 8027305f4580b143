"""Until a probe has been seen to trip, the nozzle is not trusted to it."""

import pytest

from gcode_host.errors import HostError
from tests.printer.owner import idle, is_refused


def probe_with(z_offset_mm):
    return (
        "[printer]\nminimum_z_position: -5\n[delta_calibrate]\nradius: 30\nhorizontal_move_z: 5\n"
        f"[probe]\npin: ^PD3\nz_offset: {z_offset_mm}\n"
    )


@pytest.mark.parametrize("command", ["DELTA_CALIBRATE", "G1 Z5 F6000\nPROBE"])
@pytest.mark.parametrize(("z_offset_mm", "lowest_mm"), [(3.0, 0.0), (0.4, -0.6), (-0.2, -1.2)])
def test_a_dead_probe_does_not_push_the_nozzle_into_the_bed(command, z_offset_mm, lowest_mm):
    with idle(probe_with(z_offset_mm)) as it:
        it.world.probe.stick(False)
        with pytest.raises(HostError) as error:
            it.printer.execute(f"G28\n{command}")
        assert it.world.mechanics.read("lowest_z_mm") == pytest.approx(lowest_mm, abs=0.05)
        assert "QUERY_PROBE" in str(error.value)


def test_a_probe_that_was_tripped_by_hand_may_look_further_down():
    with idle(probe_with(0), bed_height_mm=lambda x_mm, y_mm: -3.0) as it:
        assert is_refused(it, "G28\nG1 Z5 F6000\nPROBE")
        it.world.probe.stick(True)
        it.printer.execute("QUERY_PROBE")
        it.world.probe.stick(None)
        it.printer.execute("G28\nG1 Z5 F6000\nPROBE")
        assert it.world.mechanics.read("lowest_z_mm") == pytest.approx(-3, abs=0.1)
