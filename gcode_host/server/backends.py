"""What stands behind the socket: a printer, or what keeps it from starting."""

import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from gcode_host.errors import HostError
from gcode_host.extras.configfile import Restart
from gcode_host.printer.printer import Printer
from gcode_host.server.endpoints import OnDone
from gcode_host.server.jobs import JobStarter, open_job

_BUILT_IN = {"description": "Built into gcode-host", "gcode": ""}
# Front ends warn if the configuration lacks these, though here they need no section.
_EXPECTED_SECTIONS = {
    "pause_resume": {},
    "display_status": {},
    **{f"gcode_macro {name}": _BUILT_IN for name in ("PAUSE", "RESUME", "CANCEL_PRINT")},
}


class Connected:
    def __init__(self, printer: Printer, folder: Path | None, ignore: tuple[str, ...]) -> None:
        self.jobs = JobStarter(printer, partial(open_job, folder), ignore)
        self._printer, self._status = printer, printer.interpreter.status
        written = {section.lower() for section in printer.machine.config}
        self._config = printer.machine.config | {
            section: options
            for section, options in _EXPECTED_SECTIONS.items()
            if section.lower() not in written
        }
        if folder:
            self._config["virtual_sdcard"] = self._config.get("virtual_sdcard", {}) | {"path": str(folder)}

    def now_s(self) -> float:
        return self._printer.loop.now_s()

    def names(self) -> list[str]:
        return self._status.names()

    def status(self, name: str) -> Mapping[str, Any]:
        if name not in self._status.objects:
            return {}
        fields = self._status.get(name)
        if name == "print_stats":
            return fields | self.jobs.refusal
        if name == "configfile":
            return fields | {"config": self._config}
        if name == "system_stats":
            return fields | {"memavail": _available_kib()}
        if name == "webhooks" and fields["state"] == "shutdown":
            return fields | {"state_message": f"{fields['state_message']}\nFIRMWARE_RESTART starts it again."}
        return fields

    def submit(self, script: str, on_done: OnDone) -> None:
        self._printer.submit(script, on_done)

    def emergency_stop(self) -> None:
        self._printer.emergency_stop("Emergency stop from the front end.")


class Unavailable:
    """It accepts only a restart, so that the owner can mend the file or the cable from the front end."""

    def __init__(self, state: str, message: str) -> None:
        self.restart_requested: Restart | None = None
        self._state = state
        self._message = message

    def now_s(self) -> float:
        return time.monotonic()

    def names(self) -> list[str]:
        return ["webhooks"]

    def status(self, name: str) -> Mapping[str, Any]:
        return {"state": self._state, "state_message": self._message} if name == "webhooks" else {}

    def submit(self, script: str, on_done: OnDone) -> None:
        name = script.strip().upper()
        if name in ("RESTART", "FIRMWARE_RESTART"):
            self.restart_requested = Restart(resets_board=name == "FIRMWARE_RESTART")
            on_done(None)
        else:
            on_done(HostError(self._message))

    def emergency_stop(self) -> None:
        """No port is open, so nothing moves or heats."""


def _available_kib() -> int:
    with suppress(OSError, IndexError):
        return int(Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0])
    return 0
