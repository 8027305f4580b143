"""The bytes that a strip of LEDs reads from the pulses of real firmware."""

from tests.rig.support import assert_no_step_lost, host, wait_for
from tests.server.support import Client

STRIP = "[neopixel strip]\npin: PG5\nchain_count: 30\ninitial_RED: 1\ninitial_BLUE: 0.2"


def wait_for_strip(rig, hexadecimal):
    wait_for(rig, lambda state: state["strip_bytes"] == hexadecimal, timeout_s=20)


def test_a_strip_gets_its_colours_at_rest_and_in_motion(start_rig, config, tmp_path):
    rig = start_rig()
    with host("serve", "-m", config(STRIP), "--port", rig.port, "--socket", tmp_path / "s"):
        client = Client(tmp_path / "s")
        client.run("G28")
        wait_for_strip(rig, "00ff33" * 30)  # green, red, blue
        client.run("SET_LED LED=strip INDEX=29 RED=0.5 GREEN=0.25 BLUE=1")
        wait_for_strip(rig, "00ff33" * 28 + "4080ff" + "00ff33")
        fading = (f"G1 Z{290 - 10 * step} F3000\nSET_LED LED=strip GREEN={step / 20}" for step in range(21))
        client.run("\n".join([*fading, "M400"]))
        wait_for_strip(rig, "ff0000" * 30)
        assert client.status("toolhead")["stalls"] == 0
        client.socket.close()
    state = rig.state()
    assert abs(state["nozzle_mm"][2] - 90) < 0.02
    assert_no_step_lost(state)
