"""An owner at a simulated printer that outlives its hosts. The judge is what was laid down."""

import contextlib
import functools
import os
import signal
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest
from click.testing import CliRunner

from gcode_host.api import Attendant, JobSource
from gcode_host.cli import cli
from gcode_host.errors import HostError
from gcode_host.printer.printing import print_job
from gcode_host.printer.signals import handling_signals
from gcode_host.sim.beads import compare
from gcode_host.sim.conditions import Conditions
from gcode_host.sim.world import World
from tests.printer.hardware.support import machine_with
from tests.printer.support import END, START, bench, rings
from tests.rig.support import RIG_CFG
from tests.server.support import Client

LOW = "[stepper_a]\nposition_endstop: 60\n"  # homes quickly
RING_MM = 4.187  # of filament in a layer of `rings`
RINGS = rings()
SENSOR = "[filament_switch_sensor runout]\nswitch_pin: ^PC7\n"
_LONGEST_S = 1500.0
IS_LONG_RUN = bool(os.environ.get("GCODE_HOST_LONG_TESTS"))
long_test = pytest.mark.skipif(not IS_LONG_RUN, reason="GCODE_HOST_LONG_TESTS is not set")


def some(cases, every):
    """Parameters for a test: all of them in a long run, and else every so many."""
    return list(cases)[:: 1 if IS_LONG_RUN else every]


def square(centre_x_mm, half_mm=5, speed_mm_s=20):
    """A loop from its near left corner, with 0.05 mm of filament a millimetre."""
    corners = [(1, -1), (1, 1), (-1, 1), (-1, -1)]
    sides = [f"G1 X{centre_x_mm + x * half_mm} Y{y * half_mm} E{half_mm / 10}" for x, y in corners]
    return "\n".join([f"G1 X{centre_x_mm - half_mm} Y{-half_mm} F6000", f"G1 F{60 * speed_mm_s}", *sides, ""])


OBJECTS_MM = {"LEFT": -15, "RIGHT": 15}
TWO_OBJECTS = (
    START
    + "".join(f"EXCLUDE_OBJECT_DEFINE NAME={name} CENTER={x_mm},0\n" for name, x_mm in OBJECTS_MM.items())
    + "".join(
        f";LAYER_CHANGE\nG1 Z{0.3 * layer:.1f} F6000\n"
        + "".join(
            f"EXCLUDE_OBJECT_START NAME={name}\n{square(x_mm)}EXCLUDE_OBJECT_END NAME={name}\n"
            for name, x_mm in OBJECTS_MM.items()
        )
        for layer in range(1, 6)
    )
    + END
)


class WarmWorld(World):
    """It fails a test whose host never ends."""

    def __init__(self, extra="", longest_s=_LONGEST_S, **conditions):
        warm = {
            "heating_k_s": {"extruder": 12.0, "heater_bed": 4.0},
            "start_temperatures_c": {"extruder": 200.0, "heater_bed": 60.0},
            "start_below_switch_mm": (2.0, 1.5, 1.0),
        }
        super().__init__(machine_with(LOW + extra), Conditions(**warm | conditions))
        self.extra, self.longest_s = extra, longest_s
        self.dead_stops_s = []
        self.journals = None  # as a power cut left them

    def wait(self, ports, until_host_s, wake_fds=()):
        if self.now_s() > self.longest_s:
            pytest.fail("The host never ended.")
        super().wait(ports, until_host_s, wake_fds)

    def sample(self, reading, period_s=0.05):
        """A list that grows by a reading every so often, whatever the host is doing."""
        readings = []

        def take():
            readings.append(reading())
            self.at(self.now_s() + period_s, take)

        take()
        return readings

    def temperature_c(self, heater):
        return self.heaters[heater].temperature_c

    @property
    def towers_hold(self):
        return all(self.motors[f"stepper_{name}"].is_enabled for name in "abc")


class Owner(Attendant):
    """`on_attach` is given the live printer."""

    def __init__(self, says_yes=True, on_attach=None):
        self.says_yes, self.on_attach = says_yes, on_attach
        self.said, self.asked = [], []

    def hear(self, line):
        self.said.append(line)

    def confirm(self, warning):
        self.asked.append(warning)
        return self.says_yes

    def attach(self, printer):
        if self.on_attach:
            self.on_attach(printer)


def state_folder():
    return Path(os.environ["XDG_STATE_HOME"]) / "gcode-host"


def journals():
    return {path: path.read_bytes() for path in (state_folder() / "journals").glob("*")}


@contextlib.contextmanager
def idle(extra="", world=None, **conditions):
    """A `Bench` that takes signals. Leaving it stops the job, as Ctrl-C would."""
    world = world or WarmWorld(extra, **conditions)
    with bench(LOW + world.extra, world) as it, handling_signals(it.printer):
        yield it
    if world.journals is not None:
        for path in journals():
            path.unlink()
        for path, content in world.journals.items():
            path.write_bytes(content)
        world.journals = None


@contextlib.contextmanager
def printing(text=RINGS, extra="", fed_mm=2.0, **conditions):
    with idle(extra, **conditions) as it:
        it.start(text)
        it.until_fed(fed_mm)
        yield it


def lose_power(it):
    """Of the board and the host, so nothing that this host does from now on is kept."""
    it.printer.journal.close()
    it.world.journals = journals()
    it.world.dead_stops_s.append(it.world.now_s())
    it.world.cut_power(2)


def cut_power(it):
    lose_power(it)
    it.until(lambda: it.printer.fault)


def reset_board(it):
    it.world.dead_stops_s.append(it.world.now_s())
    it.world.boards["mcu"].reset()
    it.until(lambda: it.printer.state == "paused")
    it.run_for(2)


def pause(it):
    it.printer.wait_for(it.printer.pause)
    it.until(lambda: it.printer.is_idle)
    assert it.printer.state == "paused", it.said


def is_refused(it, script):
    try:
        it.printer.execute(script)
    except HostError:
        return True
    return False


def status(it, name):
    return it.printer.interpreter.status.get(name)


def print_on(world, text=RINGS, owner=None, **options):
    source = JobSource.from_text(text)
    return print_job(source, world.machine, simulate=world, attendant=owner or Owner(), **options)


@functools.cache
def undisturbed(text, extra="", placement=None):
    """The trail of a print that nobody touches."""
    world = WarmWorld(extra)
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, XDG_STATE_HOME=folder):
        result = print_on(world, text, placement=placement)
    assert result.ok, (result.message, result.report.faults)
    return world.trail


def assert_whole(world, text=RINGS, **allowed):
    """Each bead once, none elsewhere, and no contact."""
    wanted = undisturbed(text, world.extra)
    flaws = compare(world.trail, wanted, dead_stops_s=world.dead_stops_s, **allowed)
    assert [*map(str, flaws), *world.violations()] == []
    assert world.lost_steps == 0


def assert_finishes_whole(it, text=RINGS, **allowed):
    it.until(lambda: it.printer.job.outcome, 300)
    assert it.printer.job.outcome == "complete", it.said
    assert_whole(it.world, text, **allowed)


def assert_resumes_whole(world, text=RINGS, owner=None, **allowed):
    owner = owner or Owner()
    result = print_on(world, text, owner, resume=True)
    assert result.ok, (result.message, owner.said)
    assert_whole(world, text, **allowed)


def write_config(extra=""):
    Path("printer.cfg").write_text(f"{RIG_CFG.read_text()}\n{LOW}{extra}\n")


def run_command(*arguments):
    return CliRunner().invoke(cli, [*map(str, arguments), "--machine", "printer.cfg"], catch_exceptions=False)


def serve(front_end, speed=100):
    """Run `serve` on the working folder while `front_end`, in a thread, is given a client."""
    is_over = threading.Event()

    def use(path):
        try:
            client = Client(path)
            with client.socket:
                front_end(client)
        finally:
            if not is_over.is_set():
                os.kill(os.getpid(), signal.SIGTERM)

    # With no printer, `serve` leaves SIGTERM to end the process.
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory() as sockets, ThreadPoolExecutor(1) as thread:
            used = thread.submit(use, Path(sockets) / "host.sock")
            options = ["--socket", Path(sockets) / "host.sock", "--jobs", ".", "--simulate", "--speed", speed]
            try:
                run_command("serve", *options)
            finally:
                is_over.set()
    finally:
        signal.signal(signal.SIGTERM, earlier)
    used.result()


def console(client):
    """The lines that a subscribed client has been sent."""
    client.call("info")
    responses = (notice.get("params", {}).get("response", "") for notice in client.notices)
    return [line for response in responses for line in response.splitlines()]
