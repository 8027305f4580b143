"""`serve` started before its printer is switched on."""

import fcntl
from pathlib import Path

import pytest

from gcode_host.sim.realtime import serve_terminals
from gcode_host.sim.world import World
from machines import load_machine
from tests.rig.support import RIG_CFG, host
from tests.server.support import Client, Refused, eventually, info_of


def test_it_waits_for_a_port_that_comes_late_and_is_locked_at_first(tmp_path):
    port, socket_path = tmp_path / "port", tmp_path / "s"
    with host("serve", "-m", RIG_CFG, "--port", port, "--socket", socket_path):
        info = eventually(lambda: info_of(socket_path))
        assert info["state"] == "startup" and str(port) in info["state_message"]
        client = Client(socket_path)
        with client.socket, pytest.raises(Refused, match="Waiting for the board"):
            client.run("G28")
        with serve_terminals(World(load_machine(RIG_CFG))) as paths:
            with Path(paths["mcu"]).open("rb") as terminal:
                fcntl.flock(terminal, fcntl.LOCK_EX)
                port.symlink_to(paths["mcu"])
                eventually(lambda: "holds" in info_of(socket_path).get("state_message", ""))
            eventually(lambda: info_of(socket_path).get("state", "startup") != "startup")
            assert info_of(socket_path)["state"] == "ready"
