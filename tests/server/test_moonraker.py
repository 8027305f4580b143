"""Real Moonraker, driven over HTTP. GCODE_HOST_MOONRAKER is its command, in an environment of its own.

By default Moonraker looks at the network, so the test runs itself again where there is only loopback.
"""

import contextlib
import json
import os
import shlex
import socket
import subprocess
import sys
import urllib.error
import urllib.parse
import urllib.request

import pytest

from tests.server.support import (
    DASHBOARD_FIELDS,
    FAULTY_JOB,
    LONG_JOB,
    SHORT_JOB,
    eventually,
    missing,
    serving,
)
from tests.support import ROOT

MOONRAKER = shlex.split(os.environ.get("GCODE_HOST_MOONRAKER", ""))
ISOLATED = "GCODE_HOST_TEST_IS_ISOLATED"
URL = "http://127.0.0.1:7125"
CONFIG = """
[server]
host: 127.0.0.1
klippy_uds_address: {socket_path}
[machine]
provider: none
validate_service: False
validate_config: False
[announcements]
enable_moonlight: False
[authorization]
trusted_clients: 127.0.0.1
cors_domains: http://127.0.0.1:8080
[octoprint_compat]
"""
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def send(path, body=None, content_type="application/json"):
    request = urllib.request.Request(URL + path, body, {"Content-Type": content_type})
    with OPENER.open(request, timeout=120) as response:
        reply = json.load(response)
    return reply.get("result", reply)


def post(path, **arguments):
    return send(path, json.dumps(arguments).encode())


def upload(path, name, text):
    """As a slicer's "upload and print" button does."""
    part = '--cut\r\nContent-Disposition: form-data; name="{}"{}\r\n\r\n{}\r\n'.format
    body = part("print", "", "true") + part("file", f'; filename="{name}"', text) + "--cut--\r\n"
    return send(path, body.encode(), "multipart/form-data; boundary=cut")


def status(name):
    return post("/printer/objects/query", objects={name: None})["status"][name]


def wait_for_job(state):
    return eventually(lambda: (stats := status("print_stats"))["state"] == state and stats)


def host_state():
    with contextlib.suppress(urllib.error.URLError):
        return send("/server/info")["klippy_state"]
    return None


@contextlib.contextmanager
def moonraker(folder, socket_path):
    (folder / "config" / "moonraker.conf").write_text(CONFIG.format(socket_path=socket_path))
    for name in ("misc", "logs"):
        (folder / name).mkdir()
    (folder / "misc" / "usb.ids").touch()  # or it would download one
    environment = os.environ | {"HOME": str(folder), "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={folder}/no-bus"}
    with subprocess.Popen(
        [*MOONRAKER, "--datapath", folder], env=environment, stdout=subprocess.DEVNULL
    ) as process:
        try:
            yield
        finally:
            process.terminate()


def has_rerun_isolated(tmp_path, request):
    """Runs the test again where there is only loopback, unless this is that run."""
    if ISOLATED in os.environ:
        assert [name for _, name in socket.if_nameindex()] == ["lo"]
        return False
    inner = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        f"--basetemp={tmp_path}/t",
        request.node.nodeid,
    ]
    isolate = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    subprocess.run([*isolate, *inner], cwd=ROOT, env=os.environ | {ISOLATED: "1"}, check=True)
    return True


@pytest.mark.skipif(not MOONRAKER, reason="GCODE_HOST_MOONRAKER names no Moonraker")
def test_moonraker_drives_the_host(tmp_path, request):
    if has_rerun_isolated(tmp_path, request):
        return
    folder = tmp_path.parent
    with serving(folder, folder / "s"), moonraker(folder, folder / "s"):
        eventually(lambda: host_state() == "ready")
        check_dashboard()
        print_to_the_end()
        pause_resume_and_cancel()
        refuse_a_job()
        stop_and_restart()
        outcomes = [job["status"] for job in send("/server/history/list?order=asc")["jobs"]]
        assert outcomes[:3] == ["completed", "cancelled", "error"] and outcomes[3] in (
            "error",
            "klippy_shutdown",
        )


def check_dashboard():
    info = send("/server/info")
    assert not info["missing_klippy_requirements"] and not info["failed_components"] and not info["warnings"]
    names = send("/printer/objects/list")["objects"]
    assert not missing(
        post("/printer/objects/query", objects=dict.fromkeys(names))["status"], DASHBOARD_FIELDS
    )
    assert "G28" in send("/printer/gcode/help")
    assert send("/printer/query_endstops/status")["stepper_a"] == "open"


def print_to_the_end():
    upload("/api/files/local", "it's a cube; 20°.gcode", SHORT_JOB)
    assert wait_for_job("complete")["filename"] == "it's a cube; 20°.gcode"
    assert status("virtual_sdcard")["progress"] == 1
    assert max(send("/server/temperature_store")["extruder"]["temperatures"]) > 30


def pause_resume_and_cancel():
    assert upload("/server/files/upload", "long.gcode", LONG_JOB)["print_started"]
    eventually(lambda: status("virtual_sdcard")["progress"] > 0.03)
    post("/printer/print/pause")
    paused_at = wait_for_job("paused")["filament_used"]
    assert status("pause_resume")["is_paused"]
    post("/printer/gcode/script", script="G4 S5\nM400")
    assert status("print_stats")["filament_used"] == paused_at
    post("/printer/print/resume")
    eventually(lambda: status("print_stats")["filament_used"] > paused_at + 5)
    post("/printer/print/cancel")
    wait_for_job("cancelled")
    assert status("extruder")["target"] == 0


def refuse_a_job():
    assert not upload("/server/files/upload", "faulty.gcode", FAULTY_JOB)["print_started"]
    assert "Line 6: unreachable" in wait_for_job("error")["message"]
    assert "G1 X500 E1" in str(send("/server/gcode_store"))
    assert status("extruder")["target"] == 0


def stop_and_restart():
    post("/printer/print/start", filename="long.gcode")
    eventually(lambda: status("print_stats")["filament_used"])
    post("/printer/emergency_stop")
    eventually(lambda: host_state() == "shutdown")
    assert status("extruder")["target"] == 0 and "Emergency stop" in send("/printer/info")["state_message"]
    post("/printer/firmware_restart")
    eventually(lambda: host_state() == "ready")
    post("/printer/gcode/script", script="G28")
    assert status("toolhead")["homed_axes"] == "xyz"
