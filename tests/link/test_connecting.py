"""Each way of failing to connect has its own message. Every port is a pseudo-terminal made here."""

import errno
import os
import pty
import subprocess
import sys

import pytest
import serial

from gcode_host.extras import EXTRAS
from gcode_host.link.board import Board
from gcode_host.link.faults import FaultKind, HardwareFault
from gcode_host.link.loop import Loop
from gcode_host.link.serial_port import SerialConnector, SystemClock, _explain
from gcode_host.printer.hardware.connectors import real_hardware
from gcode_host.printer.hardware.hardware import Hardware
from gcode_host.protocol.port import PortError
from gcode_host.protocol.remembered import remembered_dictionary
from gcode_host.sim.realtime import serve_terminals
from gcode_host.sim.world import World
from machines import ConfigError
from tests.printer.hardware.support import connected, machine_with, run


@pytest.fixture
def terminal():
    far, near = pty.openpty()
    yield far, os.ttyname(near)
    os.close(far)
    os.close(near)


def refusal(path, far=None, answer=b""):
    loop = Loop(SystemClock())
    if far is not None:
        loop.add_reader(far, lambda: (os.read(far, 999), os.write(far, answer)))
    with pytest.raises(PortError) as caught:
        Board("mcu", SerialConnector(str(path), 250_000), loop, print).open(timeout_s=0.3)
    return str(caught.value)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (b"start\necho:Marlin 1.1.9\n", "answers as Marlin"),
        (b"ok\r\n", "answers as Marlin"),
        (b"\xf8\x00\x80\xe0", "Set baud in [mcu]"),
        (b"", "No answer from the board"),
    ],
)
def test_a_board_that_is_not_klipper(terminal, answer, message):
    far, path = terminal
    assert message in refusal(path, far, answer)


def test_a_port_that_is_missing_or_is_a_plain_file(tmp_path):
    assert "There is no port" in refusal(tmp_path / "port")
    (tmp_path / "port").write_text("kept")
    assert "cannot be opened as a serial port" in refusal(tmp_path / "port")
    assert (tmp_path / "port").read_text() == "kept"


def test_no_permission(terminal, monkeypatch):
    def forbidden(*arguments, **options):  # File modes do not stop root, who may be running this.
        raise serial.SerialException(errno.EACCES, "Permission denied")

    monkeypatch.setattr(serial, "Serial", forbidden)
    assert "sudo usermod -aG" in refusal(terminal[1])


def test_klippers_service_holds_the_port(tmp_path):
    script = tmp_path / "klippy.py"
    script.write_text(
        "import os, pty, serial\npath = os.ttyname(pty.openpty()[1])\n"
        "port = serial.Serial(path, exclusive=True)\nprint(path, flush=True)\ninput()\n"
    )
    with subprocess.Popen([sys.executable, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        message = refusal(holder.stdout.readline().decode().strip())
        holder.communicate(b"\n")
    assert message.startswith("Klipper's service holds") and "systemctl stop klipper" in message


def test_the_program_that_is_named_is_the_one_with_the_lock(terminal):
    program = (
        "import serial, sys\nport = serial.Serial(sys.argv[1], exclusive=True)\nprint(flush=True)\ninput()"
    )
    command = [sys.executable, "-c", program, terminal[1]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        message = refusal(terminal[1])
        holder.communicate(b"\n")
    assert f"(process {holder.pid}) holds" in message


class SlowToReturn:
    """A connector whose port, once its board has reset, cannot be opened for a while."""

    def __init__(self, world, error, delay_s):
        self._world, self._error, self._delay_s = world, error, delay_s
        self._connector = world.connectors["mcu"]
        self._back_s = None
        self.name, self.reset_board = self._connector.name, self._connector.reset_board

    def open(self):
        if self._back_s is None:
            self._back_s = self._world.now_s() + self._delay_s
        elif self._world.now_s() < self._back_s:
            raise _explain("/nonexistent/port", 250_000, OSError(self._error, "not yet"))
        return self._connector.open()


def connect_with_a_reset(error, delay_s):
    hardware, world = connected()
    hardware.close()
    hardware = Hardware(hardware.machine, {"mcu": SlowToReturn(world, error, delay_s)}, Loop(world), EXTRAS)
    hardware.connect(reset=True)
    return hardware


@pytest.mark.parametrize(("error", "delay_s"), [(errno.EACCES, 3), (errno.EAGAIN, 3), (errno.ENOENT, 45)])
def test_a_port_that_is_slow_to_come_back_after_a_reset(error, delay_s):
    hardware = connect_with_a_reset(error, delay_s)
    assert hardware.boards.main.is_running and hardware.loop.now_s() > delay_s


def test_a_port_that_stays_forbidden_after_a_reset():
    with pytest.raises(PortError, match="sudo usermod"):
        connect_with_a_reset(errno.EACCES, 100)


@pytest.mark.parametrize(("method", "rts"), [(None, True), ("cheetah", False)])
def test_a_cheetah_is_opened_with_rts_released(terminal, monkeypatch, method, rts):
    levels, really_open = [], serial.Serial.open
    monkeypatch.setattr(serial.Serial, "open", lambda self: (levels.append(self.rts), really_open(self)))
    SerialConnector(terminal[1], 250_000, method).open().close()
    assert levels == [rts]


def test_a_can_board():
    machine = machine_with("[mcu]\ncanbus_uuid: 0123456789ab\n")
    with pytest.raises(ConfigError, match=r"CAN boards are not supported.*USB"):
        real_hardware(machine)


def test_through_pyserial_until_the_port_goes_away():
    machine = machine_with()
    with serve_terminals(World(machine)) as paths:
        hardware = real_hardware(machine, str(paths["mcu"]))
        hardware.connect()
        assert hardware.status()["extruder"]["temperature"] == pytest.approx(25, abs=1)
    with pytest.raises(HardwareFault, match="has gone away") as caught:
        run(hardware, 30)
    hardware.close()
    assert caught.value.kind is FaultKind.DISCONNECTED
    assert remembered_dictionary(machine.path).chip == "atmega2560"
