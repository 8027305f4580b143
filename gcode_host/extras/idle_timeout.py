"""`[idle_timeout]`"""

import math
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gcode_host.errors import HostError
from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.gcode.session import Settings
from gcode_host.gcode.status import Fields
from gcode_host.gcode.syntax import Command
from machines.section import Script

if TYPE_CHECKING:
    from gcode_host.printer.machinery import Machinery

BED_KEPT_WARM_S = 2 * 3600.0  # in a pause, after the timeout: a bed that cools lets go of the part

_DEFAULT_SCRIPT = Script("TURN_OFF_HEATERS\nM84", "idle_timeout")
_PAUSED_SCRIPT = Script("SET_HEATER_TEMPERATURE HEATER=extruder", "idle_timeout")


class IdleTime(Settings):
    timeout_s: float | None = None  # in place of the configuration's


def install(interpreter: Interpreter) -> None:
    interpreter.session.add(IdleTime())
    interpreter.handlers["SET_IDLE_TIMEOUT"] = _set_idle_timeout
    interpreter.status.objects["idle_timeout"] = lambda: {
        "state": "Printing",
        "printing_time": float(interpreter.state["nominal_s"]),
        "idle_timeout": _timeout_s(interpreter),
    }


def attach(machinery: "Machinery") -> None:
    watch = _IdleWatch(machinery)
    machinery.polls.append(watch.poll)
    machinery.measures["idle_timeout"] = watch.measured


def _timeout_s(interpreter: Interpreter) -> float:
    return interpreter.session.peek(IdleTime).timeout_s or interpreter.machine.idle_timeout.timeout_s


def _set_idle_timeout(interpreter: Interpreter, command: Command) -> None:
    """Set how many idle seconds pass before [idle_timeout] acts."""
    timeout_s = Arguments(command, "TIMEOUT").number("TIMEOUT", _timeout_s(interpreter), above=0)
    interpreter.session[IdleTime].timeout_s = timeout_s


class _IdleWatch:
    def __init__(self, machinery: "Machinery") -> None:
        self._machinery = machinery
        self._timed_out_s = machinery.active_s  # infinite while a script of ours waits or runs
        self._busy_since_s = 0.0
        self._bed_off_s = math.inf

    def measured(self) -> Fields:
        machinery = self._machinery
        if machinery.is_busy:
            return {"state": "Printing", "printing_time": machinery.loop.now_s() - self._busy_since_s}
        return {"state": "Idle" if self._timed_out_s >= machinery.active_s else "Ready", "printing_time": 0.0}

    def poll(self) -> None:
        machinery = self._machinery
        now_s = self._machinery.loop.now_s()
        if machinery.is_busy:
            machinery.note_activity()
            return
        self._busy_since_s = now_s
        if self._timed_out_s < machinery.active_s <= now_s - _timeout_s(machinery.interpreter):
            self._time_out(now_s)
        elif self._timed_out_s >= machinery.active_s and now_s >= self._bed_off_s:
            self._run(_DEFAULT_SCRIPT, "The pause has gone on too long to keep the bed warm.")

    def _time_out(self, now_s: float) -> None:
        machine = self._machinery.machine
        bed = self._machinery.hardware.parts.heaters.get("heater_bed")
        keeps_bed_warm = self._machinery.job_state.has_job and machine.extruder and bed and bed.target_c
        if machine.idle_timeout.script or not keeps_bed_warm:
            self._run(machine.idle_timeout.script or _DEFAULT_SCRIPT, "The idle timeout has passed.")
            return
        hours = BED_KEPT_WARM_S / 3600
        self._run(
            _PAUSED_SCRIPT,
            f"The idle timeout has passed. The nozzle cools; the bed stays warm for {hours:g} h.",
        )
        self._bed_off_s = now_s + BED_KEPT_WARM_S

    def _run(self, script: Script, news: str) -> None:
        self._timed_out_s = self._bed_off_s = math.inf
        self._machinery.console.inform(news)
        self._machinery.request(replace(script, text=f"{script.text}\nM400"), self._note_done)

    def _note_done(self, error: HostError | None) -> None:
        """What the script itself did was no activity."""
        self._timed_out_s = self._machinery.loop.now_s()
        if error:
            self._machinery.hardware.turn_off_heaters()
