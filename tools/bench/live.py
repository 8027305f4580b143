"""A host under the owner's hand: it drives the rig's board, and is driven through Klipper's API socket."""

import json
import math
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import click

from tools.bench.process import Command
from tools.rig import Rig

RIG_CFG = Path(__file__).parents[2] / "tests/rig/rig.cfg"

_PATIENCE_S = 60.0
_POLL_S = 0.01
_JOGS = 9
_BABYSTEP_MM = 0.2
_EXTRUDER = 3
_CLEAR_LEAD_STEPS = 6  # more than a steady extruder is ever ahead of its mean rate
# What Mainsail and Fluidd watch.
_WATCHED = (
    "webhooks toolhead gcode_move motion_report extruder heater_bed heaters fan print_stats virtual_sdcard "
    "display_status pause_resume idle_timeout mcu system_stats"
)


class Live(NamedTuple):
    jog_s: float
    babystep_s: float
    flow_s: float
    speed_s: float
    idle_share: float  # of a core
    printing_share: float
    peak_mb: float


class _FrontEnd:
    def __init__(self, path: Path) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(_PATIENCE_S)
        _wait_until(lambda: self._socket.connect_ex(str(path)) == 0, "open its socket")
        self._unread = b""
        self._ids = count(1)

    def ask(self, method: str, **params: Any) -> Any:
        """Updates that come before the answer are dropped."""
        number = next(self._ids)
        self._socket.sendall(
            json.dumps({"id": number, "method": method, "params": params}).encode() + b"\x03"
        )
        while (message := self._next_message()).get("id") != number:
            pass
        if "error" in message:
            raise click.ClickException(f"The host refused {params}: {message['error']}")
        return message["result"]

    def type(self, script: str) -> None:
        self.ask("gcode/script", script=script)

    def listen(self, duration_s: float) -> None:
        """A host drops a client that does not read."""
        until_s = time.monotonic() + duration_s
        while (left_s := until_s - time.monotonic()) > 0:
            self._socket.settimeout(left_s)
            with suppress(TimeoutError):
                self._next_message()
        self._socket.settimeout(_PATIENCE_S)

    def close(self) -> None:
        self._socket.close()

    def _next_message(self) -> Any:
        while b"\x03" not in self._unread:
            if not (data := self._socket.recv(1 << 16)):
                raise click.ClickException("The host closed its socket.")
            self._unread += data
        message, _, self._unread = self._unread.partition(b"\x03")
        return json.loads(message)


def _wait_until(condition: Callable[[], object], what: str) -> None:
    until_s = time.monotonic() + _PATIENCE_S
    while not condition():
        if time.monotonic() > until_s:
            raise click.ClickException(f"The host did not {what}.")
        time.sleep(_POLL_S)


def _write_rings(path: Path, layers: int = 40, sides: int = 400) -> None:
    """Chords of 0.6 mm at 40 mm/s, with a steady flow. A layer takes a minute."""
    ring = [
        f"G1 X{40 * math.cos(angle):.3f} Y{40 * math.sin(angle):.3f} E0.02"
        for angle in (math.tau * side / sides for side in range(1, sides + 1))
    ]
    lines = ["G28", "M83", "G1 X40 Y0 Z5 F12000"]
    for layer in range(1, layers + 1):
        lines += [f"G1 Z{0.2 * layer:.1f} F2400", *ring * 10]
    path.write_text("\n".join(lines) + "\n")


@contextmanager
def _running(command: Command, log: Path) -> Iterator[int]:
    with log.open("wb") as output:
        host = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        try:
            yield host.pid
        finally:
            host.kill()
            host.wait()


def _share_of_core(pid: int, front_end: _FrontEnd, duration_s: float) -> float:
    def used_s() -> float:
        threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    before_s = used_s()
    front_end.listen(duration_s)
    return (used_s() - before_s) / duration_s


def _peak_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def _jog_s(front_end: _FrontEnd, number: int) -> float:
    front_end.listen(0.2 + 0.013 * number)  # at rest, and out of step with any timer
    start_s = time.monotonic()
    front_end.type(f"G91\nG1 X{0.1 * (-1) ** number} F6000\nG90\nM400")
    return time.monotonic() - start_s


def _babystep_s(front_end: _FrontEnd, rig: Rig) -> float:
    raised_mm = rig.state()["nozzle_mm"][2] + _BABYSTEP_MM / 2
    start_s = time.monotonic()
    front_end.type(f"SET_GCODE_OFFSET Z_ADJUST={_BABYSTEP_MM} MOVE=1")
    _wait_until(lambda: rig.state()["nozzle_mm"][2] > raised_mm, "lift the nozzle")
    return time.monotonic() - start_s


def _quickening_s(front_end: _FrontEnd, rig: Rig, script: str) -> float:
    """Until the filament is seen to run faster."""

    def steps() -> int:
        return rig.state()["step_counts"][_EXTRUDER]

    front_end.listen(0.5)
    earlier_s, earlier = time.monotonic(), steps()
    front_end.listen(1.5)
    start_s, start = time.monotonic(), steps()
    rate = (start - earlier) / (start_s - earlier_s)
    front_end.type(script)
    _wait_until(lambda: steps() > start + rate * (time.monotonic() - start_s) + _CLEAR_LEAD_STEPS, script)
    return time.monotonic() - start_s


def time_live(host: Callable[[Path, Path], Command], firmware: Path, folder: Path, watch_s: float) -> Live:
    """`host` gives the command for a printer.cfg and a socket. Each share of a core takes `watch_s`."""
    folder.mkdir()
    config, socket_path = folder / "printer.cfg", folder / "socket"
    _write_rings(folder / "rings.gcode")
    with Rig(firmware, folder, "--start", "5,5,5") as rig:
        config.write_text(
            f"[include {RIG_CFG}]\n[mcu]\nserial: {rig.port}\n[extruder]\nmin_extrude_temp: 0\n"
            f"[virtual_sdcard]\npath: {folder}\n[pause_resume]\n[display_status]\n"
        )
        with _running(host(config, socket_path), folder / "log") as pid:
            front_end = _FrontEnd(socket_path)
            _wait_until(lambda: front_end.ask("info")["state"] == "ready", "get ready")
            front_end.type("G28\nG1 Z280 F6000\nM400")
            jog_s = median(_jog_s(front_end, number) for number in range(_JOGS))
            idle_share = _share_of_core(pid, front_end, watch_s)
            front_end.ask("objects/subscribe", objects=dict.fromkeys(_WATCHED.split()), response_template={})
            front_end.type("SDCARD_PRINT_FILE FILENAME=rings.gcode")
            _wait_until(lambda: rig.state()["step_counts"][_EXTRUDER] > 100, "start the job")
            printing_share = _share_of_core(pid, front_end, watch_s)
            babystep_s = _babystep_s(front_end, rig)
            flow_s = _quickening_s(front_end, rig, "M221 S200")
            speed_s = _quickening_s(front_end, rig, "M220 S200")
            front_end.close()
            return Live(jog_s, babystep_s, flow_s, speed_s, idle_share, printing_share, _peak_mb(pid))
