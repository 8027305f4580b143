"""Real serial ports and real time. Nothing else imports pyserial."""

import errno
import os
import select
import subprocess
import termios
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

import serial

from gcode_host.protocol.port import Port, PortError, PortMissing, PortRefused

# Linux's plain monotonic clock stands still while the computer sleeps; the board's does not.
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_READ_BYTES = 4096
_RESET_BAUD = 2400
_LINE_SETTLE_S = 0.1
_BOOT_LOADER_BAUD = 115200
_LEAVE_BOOT_LOADER = bytes.fromhex("1b 01 0001 0e 11 04")  # STK500v2 CMD_LEAVE_PROGMODE_ISP, in AVR068.
_LINE_CHANGES = {
    "arduino": (("dtr", True), ("dtr", False)),
    # The second pulse, with RTS released, clears the latch that selects the Cheetah's boot loader.
    "cheetah": (("dtr", True), ("dtr", False), ("rts", False), ("dtr", True), ("dtr", False)),
}
_CYCLE_USB_POWER = ("uhubctl", "--location", "1-1", "--ports", "2", "--action", "cycle", "--delay", "2")
_DEVICE_ERRORS = (OSError, termios.error)


class SerialPort:
    def __init__(self, device: serial.Serial) -> None:
        self.fd = device.fileno()
        self.is_readable = False
        self._device = device

    def write(self, data: bytes) -> None:
        try:
            os.write(self.fd, data)
        except BlockingIOError:
            pass  # The frames are resent.
        except OSError as error:
            raise self._dropped(error.strerror) from None

    def read(self) -> bytes:
        was_readable, self.is_readable = self.is_readable, False
        try:
            data = os.read(self.fd, _READ_BYTES)
        except BlockingIOError:
            return b""
        except OSError as error:
            raise self._dropped(error.strerror) from None
        if was_readable and not data:
            raise self._dropped("unplugged")
        return data

    def close(self) -> None:
        with suppress(*_DEVICE_ERRORS):
            self._device.close()

    def _dropped(self, cause: str | None) -> PortError:
        return PortError(f"The port {self._device.port} has gone away ({cause}). Check the USB cable.")


class SystemClock:
    def now_s(self) -> float:
        return time.clock_gettime(_CLOCK)

    def wait(self, ports: Sequence[Port], until_host_s: float, wake_fds: Sequence[int] = ()) -> None:
        by_fd = {port.fd: port for port in cast("Sequence[SerialPort]", ports)}
        timeout_s = max(0.0, until_host_s - self.now_s())
        for fd in select.select([*by_fd, *wake_fds], [], [], timeout_s)[0]:
            if fd in by_fd:
                by_fd[fd].is_readable = True


class SerialConnector:
    def __init__(self, path: str, baud: int, restart_method: str | None = None) -> None:
        self.name = path
        self._baud = baud
        # With RTS raised, the pulse on DTR that comes with opening a port starts a Cheetah's boot loader.
        self._raises_rts = restart_method != "cheetah"

    def open(self) -> SerialPort:
        device = self._open(self._baud, self._raises_rts)
        try:
            _keep_dtr_on_close(device)
            if _has_control_lines(device):
                _leave_boot_loader(device)
            device.reset_input_buffer()
        except (*_DEVICE_ERRORS, ValueError) as error:
            device.close()
            raise PortError(f"The port {self.name} cannot be set up: {error}.") from None
        return SerialPort(device)

    def reset_board(self, method: str) -> None:
        try:
            if method == "rpi_usb":
                subprocess.run(_CYCLE_USB_POWER, check=True, capture_output=True, timeout=15)
                return
            with self._open(_RESET_BAUD, raises_rts=True) as device:
                for line, level in _LINE_CHANGES[method]:
                    setattr(device, line, level)
                    time.sleep(_LINE_SETTLE_S)
        except (*_DEVICE_ERRORS, subprocess.SubprocessError) as error:
            raise PortError(f"restart_method {method} does not work on {self.name}: {error}.") from None

    def _open(self, baud: int, raises_rts: bool) -> serial.Serial:
        try:
            device = serial.Serial(baudrate=baud, timeout=0, exclusive=True)
            device.port = self.name
            device.rts = raises_rts
            device.open()
        except (*_DEVICE_ERRORS, ValueError, OverflowError) as error:
            raise _explain(self.name, baud, error) from None
        return device


def _keep_dtr_on_close(device: serial.Serial) -> None:
    """Raising DTR resets an Arduino. Left raised, the port can be opened again without a reset."""
    attributes = termios.tcgetattr(device.fileno())
    attributes[2] &= ~termios.HUPCL
    termios.tcsetattr(device.fileno(), termios.TCSANOW, attributes)


def _has_control_lines(device: serial.Serial) -> bool:
    try:
        device.dtr = True
    except OSError:
        return False
    return True


def _leave_boot_loader(device: serial.Serial) -> None:
    """An Arduino Mega's boot loader waits for as long as bytes keep coming, unless told to leave."""
    baud, device.baudrate = device.baudrate, _BOOT_LOADER_BAUD
    time.sleep(_LINE_SETTLE_S)
    device.write(_LEAVE_BOOT_LOADER)
    time.sleep(_LINE_SETTLE_S / 2)
    device.baudrate = baud


def _explain(path: str, baud: int, error: Exception) -> PortError:
    code = getattr(error, "errno", None)
    # A new port is root's until udev has seen it, and ModemManager may then hold it for a while.
    if code in (errno.EACCES, errno.EPERM):
        return PortError(
            f"No permission to open {path}. Join the group that owns it, with "
            f"`sudo usermod -aG {_owning_group(path)} $USER`, then log in again."
        )
    if code in (errno.EAGAIN, errno.EBUSY):
        return PortError(_who_holds(path))
    if code == errno.ENOENT:
        present = ", ".join(sorted(map(str, Path("/dev/serial/by-id").glob("*"))))
        return PortMissing(
            f"There is no port {path}. Check that the board is plugged in and powered, then set serial in "
            f"[mcu] or give --port. "
            + (f"Ports present: {present}." if present else "No USB port is present."),
            path,
        )
    if isinstance(error, ValueError | OverflowError):
        return PortRefused(f"The port {path} cannot run at {baud} baud. Check baud in [mcu].")
    return PortError(f"{path} cannot be opened as a serial port: {error}. Check serial in [mcu], or --port.")


def _owning_group(path: str) -> str:
    try:
        group = Path(path).group()
    except (OSError, KeyError):
        return "dialout"
    return "dialout" if group == "root" else group


def _who_holds(path: str) -> str:
    device, stop = Path(path).resolve(), "`sudo systemctl stop klipper`"
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # Other users' processes are hidden, and any may end meanwhile.
            if _has_locked(process, device):
                if b"klippy" in (process / "cmdline").read_bytes():
                    return f"Klipper's service holds {path}. Stop it with {stop}."
                name = (process / "comm").read_text(errors="replace").strip()
                return (
                    f"{name} (process {process.name}) holds {path}. Close that program first. "
                    f"If it is a service, stop that, as with {stop} for Klipper's."
                )
    return f"Another program holds {path}, most likely Klipper's service. Stop it with {stop}."


def _has_locked(process: Path, device: Path) -> bool:
    """Others may have it open too, such as the program that made a pseudo-terminal."""
    return any(
        fd.readlink() == device and "lock:" in (process / "fdinfo" / fd.name).read_text()
        for fd in (process / "fd").iterdir()
    )
