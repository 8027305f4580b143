"""Real firmware on the rig. GCODE_HOST_FIRMWARE names ATmega2560 and RP2040 ELF files, as PATH does."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gcode_host.printer.hardware.connectors import real_hardware
from machines import load_machine
from tools.rig import Rig, chip_of

FIRMWARES = [Path(name) for name in os.environ.get("GCODE_HOST_FIRMWARE", "").split(os.pathsep) if name]
NO_FIRMWARE = pytest.param(None, marks=pytest.mark.skip(reason="GCODE_HOST_FIRMWARE names no firmware"))
RIG_CFG = Path(__file__).with_name("rig.cfg")
RP2040_CFG = Path(__file__).with_name("rp2040.cfg")
WRAP_S = {"atmega2560": 2**32 / 16e6, "rp2040": 2**32 / 12e6}  # of the firmware's clock
QUICK_HEAT = ("--tau", "30,20")  # with RIG_CFG's gains


def firmwares_for(chip):
    missing = pytest.param(None, marks=pytest.mark.skip(reason=f"GCODE_HOST_FIRMWARE names none for {chip}"))
    return [path for path in FIRMWARES if chip_of(path) == chip] or [missing]


def only_on(chip):
    return pytest.mark.parametrize("firmware", firmwares_for(chip), ids=lambda path: path and path.stem)


@pytest.fixture(params=FIRMWARES or [NO_FIRMWARE], ids=lambda path: path and path.stem)
def firmware(request):
    return request.param


@pytest.fixture
def config(firmware, tmp_path):
    """Call it with more sections. It gives the file of the rig's printer, with this firmware's board."""

    def write(extra=""):
        board = RP2040_CFG.read_text() if chip_of(firmware) == "rp2040" else ""
        path = tmp_path / "printer.cfg"
        path.write_text(f"{RIG_CFG.read_text()}\n{board}\n{extra}\n")
        return path

    return write


@pytest.fixture
def connect(config):
    """Call it with a rig and more sections. It closes the hardware that it gave before."""
    opened = []

    def close():
        while opened:
            opened.pop().close()

    def connect(rig, extra="", **options):
        close()
        opened.append(real_hardware(load_machine(config(extra)), str(rig.port)))
        opened[-1].connect(**options)
        return opened[-1]

    connect.close = close
    yield connect
    close()


def wrap_after(firmware, seconds):
    """The rig's options for a clock that wraps this long after the start."""
    return "--skip", str(WRAP_S[chip_of(firmware)] - seconds)


@pytest.fixture
def start_rig(firmware, tmp_path):
    """Call it with the rig's options. The rig stops when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda *options: stack.enter_context(Rig(firmware, tmp_path, "--seconds", "1200", *options))


@contextlib.contextmanager
def host(*arguments, launcher=()):
    """`gcode-host` as a process of its own, which does not outlive the block."""
    command = [*launcher, sys.executable, "-m", "gcode_host", *map(str, arguments)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(rig, condition, timeout_s=120):
    """The rig's first report that meets the condition."""
    deadline_s = time.monotonic() + timeout_s
    while not condition(state := rig.state()):
        assert time.monotonic() < deadline_s, state
        time.sleep(0.1)
    return state


def assert_no_step_lost(state):
    assert not state["crashed_past_endstop"]
    assert not any(state["steps_while_disabled"]) and not any(state["steps_stalled"])
