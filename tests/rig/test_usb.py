"""A board whose port goes away at each reset, and comes back as a new device."""

import os

import pytest

from tests.rig.support import host, only_on
from tests.server.support import Client

pytestmark = only_on("rp2040")

# File modes do not stop root, who may be running this, unless the host gives that power up.
OBEYING_FILE_MODES = ("setpriv", "--bounding-set", "-dac_override") if os.geteuid() == 0 else ()


@pytest.mark.parametrize(
    "delay", [("--port-forbidden", "1"), ("--port-locked", "1"), ("--boot", "12")], ids=lambda delay: delay[0]
)
def test_a_firmware_restart_waits_for_the_new_port(start_rig, config, tmp_path, delay):
    rig = start_rig(*delay)
    arguments = "serve", "-m", config(), "--port", rig.port, "--socket", tmp_path / "s"
    with host(*arguments, launcher=OBEYING_FILE_MODES):
        client = Client(tmp_path / "s")
        client.run("G4 P1")
        client.restart()
        assert client.call("info")["state"] == "ready"
        client.socket.close()
    assert (rig.state()["resets"], rig.state()["ports"]) == (1, 2)
