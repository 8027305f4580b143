"""What a pause tells the owner, and the way through a change of filament: unload, load, purge and resume."""

import math
from enum import Enum
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from gcode_host.errors import HostError
from gcode_host.extras.heaters import Heating, WaitForTemperature, can_print_at, note_reading, set_target
from gcode_host.extras.pause_resume import JobRequest
from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.events import Question
from gcode_host.gcode.interpreter import Chunks, Handler, Interpreter
from gcode_host.gcode.syntax import Command
from gcode_host.motion.moves import Access, Barrier
from machines.sections.extruder import Extruder

if TYPE_CHECKING:
    from gcode_host.link.loop import Timer
    from gcode_host.printer.machinery import Machinery

_THIN_FILAMENT_MM2 = math.pi * 1.75**2 / 4
_LONGEST_MM = 2000.0  # longer than any Bowden tube
_OOZE_MM = 1.0  # drawn back while the owner wipes the nozzle; resuming makes it good
_DRAW_MM_S = 25.0
_NEARLY_HOT_C = 5.0
_LOOK_S = 0.25


class _Motion(NamedTuple):
    length_mm: float  # Feeding is scaled from 1.75 mm filament, so that it melts as much of any other.
    speed_mm_s: float
    advice: str


class Step(Enum):
    UNLOAD = _Motion(-100.0, _DRAW_MM_S, "Unload, and pull the old filament right out.")
    LOAD = _Motion(50.0, 4.0, "Push the new filament in until it stops, and load.")
    PURGE = _Motion(25.0, 2.5, "Purge until it runs clean. Wipe the nozzle, and resume.")

    @property
    def command(self) -> str:
        return f"{self.name}_FILAMENT"


class ChangeFilament(JobRequest, frozen=True):
    """The pause that follows is for that."""


class BeginStep(Question, frozen=True):
    """Reply: the temperature to do it at."""

    allowed_until = Access.PAUSED

    step: Step


class EndStep(Barrier, frozen=True):
    step: Step


def install(interpreter: Interpreter) -> None:
    interpreter.handlers["M600"] = partial(_change_filament, interpreter.handlers["M600"])


def attach(machinery: "Machinery") -> None:
    """The steps are for typing, so a dry run lacks them. The owner's macros of these names stay."""
    machinery.polls.append(_Guide(machinery).poll)
    if extruder := machinery.machine.extruder:
        for step in Step:
            machinery.interpreter.handlers.setdefault(step.command, partial(_run_step, extruder, step))


def _change_filament(pause: Handler, interpreter: Interpreter, command: Command) -> Chunks:
    """Pause the job, and lead through a change of filament."""
    yield from interpreter.barrier(ChangeFilament())
    yield from pause(interpreter, command) or ()


def _run_step(extruder: Extruder, step: Step, interpreter: Interpreter, command: Command) -> Chunks:
    """A step in changing the filament, which heats the hotend if need be. LENGTH is in mm."""
    if interpreter.is_in_macro:  # Under Klipper, and in the check, such a call does nothing.
        interpreter.warn_once(
            "ignored-command", f"{command.name} is no macro of this machine, and is skipped"
        )
        return
    is_feeding = step is not Step.UNLOAD
    scale = _THIN_FILAMENT_MM2 / extruder.filament_area_mm2 if is_feeding else 1.0
    usual_mm = abs(step.value.length_mm) * scale
    length_mm = Arguments(command, "LENGTH").number("LENGTH", usual_mm, above=0, at_most=_LONGEST_MM)
    target_c = yield from interpreter.ask(BeginStep(step))
    set_target(interpreter, "extruder", target_c)
    least_c = max(target_c - _NEARLY_HOT_C, extruder.min_extrude_temp_c)
    yield from interpreter.barrier(WaitForTemperature("extruder", least_c, math.inf))
    note_reading(interpreter, "extruder", target_c)
    pieces = math.ceil(length_mm / max(extruder.max_extrude_only_distance_mm, _OOZE_MM))
    piece_mm = math.copysign(length_mm / pieces, step.value.length_mm)
    for _ in range(pieces):
        yield from interpreter.move(step.value.speed_mm_s * scale, E=piece_mm)
    if is_feeding:
        yield from interpreter.move(_DRAW_MM_S, E=-_OOZE_MM)
    yield from interpreter.barrier(EndStep(step))


class _Guide:
    def __init__(self, machinery: "Machinery") -> None:
        self._machinery = machinery
        self._was_printing = False
        self._is_change_asked = False
        self._done: set[Step] = set()
        self._unloaded_mm = -math.inf  # where the extruder stood once the filament was out
        self._closer: Timer | None = None  # while the dialog is open
        machinery.performers |= {
            ChangeFilament: self._ask_change,
            BeginStep: self._begin,
            EndStep: self._end,
        }
        machinery.cautions.append(self._caution)
        machinery.on_close.append(self._close)

    def poll(self) -> None:
        machinery = self._machinery
        state = self._machinery.job_state
        if state.is_moving:
            self._was_printing = True
            self._is_change_asked = False
            self._unloaded_mm = -math.inf
        elif not state.has_job:
            self._was_printing = self._is_change_asked = False
        elif state.is_paused and not machinery.is_serving():
            if self._was_printing:
                self._was_printing = False
                self._explain()
            if self._is_change_asked:
                self._is_change_asked = False
                self._done.clear()
                self._closer = self._closer or machinery.loop.call_every(_LOOK_S, self._close_unless_paused)
                self._show()

    def _explain(self) -> None:
        machinery = self._machinery
        attempt = self._machinery.attempt
        assert attempt is not None
        if attempt.fault:  # It has been explained.
            return
        sensors = machinery.machine.filament_sensors.values()
        if empty := [sensor for sensor in sensors if self._has_run_out(sensor.section)]:
            attempt.message = "The filament has run out."
            self._is_change_asked |= not (empty[0].on_runout and "M600" in machinery.machine.macros)
        why = attempt.message or "The pause was asked for."
        machinery.console.inform(f"{why}\nRESUME goes on with the job, and CANCEL_PRINT gives it up.")

    def _has_run_out(self, section: str) -> bool:
        sensor = self._machinery.interpreter.status.get(section)
        return sensor["enabled"] and not sensor["filament_detected"]

    def _ask_change(self, _: ChangeFilament) -> None:
        self._is_change_asked = True

    def _show(self, news: str = "") -> None:
        if self._closer is None:
            return
        toolhead = self._machinery.toolhead
        texts = [
            f"{number}. {step.value.advice}{' (done)' if step in self._done else ''}"
            for number, step in enumerate(Step, 1)
        ]
        if toolhead.part.exists and math.hypot(*toolhead.position_mm[:2]) <= toolhead.part.radius_mm:
            texts.append("The nozzle is above the part, so catch what comes out.")
        following = next((step for step in Step if step not in self._done), None)
        buttons = [(step.name.capitalize(), step.command, step is following) for step in Step]
        buttons.append(("Resume", "RESUME", following is None))
        self._machinery.console.prompt("Change the filament", [*texts, news] if news else texts, buttons)

    def _close_unless_paused(self) -> None:
        """A timer calls this, since polls stop with a fault."""
        if not self._machinery.job_state.is_paused:
            self._close()

    def _close(self) -> None:
        if self._closer:
            self._closer.cancel()
            self._closer = None
            self._machinery.console.end_prompt()

    def _begin(self, event: BeginStep) -> None:
        machinery = self._machinery
        has_job = machinery.job_state.has_job
        hotend = machinery.hardware.parts.heaters["extruder"]
        if has_job and event.step is not Step.UNLOAD and machinery.toolhead.is_on_part:
            raise HostError("The nozzle is on the part, and would leave a blob. Move it away first.")
        target_c = hotend.target_c
        if has_job and not can_print_at(machinery.machine, target_c):
            target_c = machinery.job_interpreter.session.peek(Heating).printing_c
        if not can_print_at(machinery.machine, target_c):
            raise HostError("Set the hotend's temperature first, as with M104 S200.")
        event.reply.value = target_c
        doing = f"{event.step.name.capitalize().removesuffix('e')}ing."
        is_hot = hotend.temperature_c >= target_c - _NEARLY_HOT_C
        self._show(doing if is_hot else f"Heating to {target_c:g} °C. Then: {doing.lower()}")

    def _end(self, event: EndStep) -> None:
        if event.step is Step.UNLOAD:
            self._done.clear()
            self._unloaded_mm = self._machinery.player.timeline.filament_mm
        self._done.add(event.step)
        self._machinery.console.inform(f"{event.step.command} is done.")
        self._show()

    def _caution(self) -> str | None:
        if self._machinery.player.timeline.filament_mm <= self._unloaded_mm + _OOZE_MM:
            return "The filament was unloaded, and none has been fed since."
        return None
