"""Run the firmware rig (see README.md) from Python."""

import json
import math
import signal
import subprocess
import time
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

TRACE_RECORD = np.dtype([("cycle", "<u8"), ("channel", "u1"), ("value", "i1")])
MOTOR_ENABLED, HOTEND, BED, PART_FAN, HOTEND_FAN = 4, 8, 9, 10, 11  # channels; steps are 0 to 3

_PROGRAM = Path(__file__).with_name("delta-rig")
_START_S = 60  # the first start compiles it
_ELF_MACHINE = slice(18, 20)
_ARM = 40


def chip_of(firmware: Path) -> str:
    """The chip that the rig emulates for this ELF file."""
    machine = int.from_bytes(firmware.read_bytes()[_ELF_MACHINE], "little")
    return "rp2040" if machine == _ARM else "atmega2560"


class Rig:
    """An emulated board in a Kossel Plus, on the pseudo-terminal `port`, for a `with` block."""

    def __init__(self, firmware: Path, folder: Path, *options: str) -> None:
        self.port = folder / "board"
        self._trace = folder / "trace.bin"
        command: list[str | Path] = [_PROGRAM, firmware, "--pty", self.port, "--trace", self._trace, *options]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __enter__(self) -> Self:
        deadline_s = time.monotonic() + _START_S
        while not self.port.exists():
            if self._process.poll() is not None or time.monotonic() > deadline_s:
                self.__exit__()
                raise RuntimeError("The rig did not start. See tools/rig/README.md for what it needs.")
            time.sleep(0.02)
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.terminate()
        self._process.communicate()

    def state(self) -> dict[str, Any]:
        """The rig's report as of now."""
        assert self._process.stdout
        self._process.send_signal(signal.SIGUSR1)
        return dict(json.loads(self._process.stdout.readline()))

    def trace(self) -> NDArray[np.void]:
        """Every pin event so far, as `TRACE_RECORD`s."""
        self.state()  # flushes it
        data = self._trace.read_bytes()
        return np.frombuffer(data, TRACE_RECORD, len(data) // TRACE_RECORD.itemsize)

    def fail(self, fault: str, duration_s: float = math.inf) -> None:
        """Start one of the faults that `--fault` names, now."""
        assert self._process.stdin
        self._process.stdin.write(f"{fault}+{duration_s}\n".encode())
        self._process.stdin.flush()
        self.state()  # comes once the rig has read it

    def mend(self, fault: str) -> None:
        self.fail(fault, 0)

    def press_reset(self) -> None:
        self._process.send_signal(signal.SIGUSR2)
