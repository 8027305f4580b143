"""Faults in what a job lays down, as against where the machine can go."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from gcode_host.dryrun.causes import Describe
from gcode_host.dryrun.extrusion import EXTRUSION, watch_extrusion
from gcode_host.dryrun.job import Job
from gcode_host.dryrun.report import Finding, position
from gcode_host.dryrun.settings import allowed_by_comments
from gcode_host.dryrun.touches import Touch, Touches
from gcode_host.dryrun.wording import number
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.motion.moves import NO_MOVES, Chunk, Fault, JobFault, Moves, Source
from gcode_host.part import PrintedPart

_ON_AN_OBJECT = "If it is meant, as to print on top of an object, pass --allow mid-air."
_LESS_FLOW = "Lower the speed, or set the slicer's maximum volumetric speed."


class PrintWatch:
    def __init__(self, job: Job, describe: Describe) -> None:
        self._job, self._describe = job, describe
        settings, extruder = job.settings, job.machine.extruder
        self.part = PrintedPart(job.machine, settings.head)
        self.touches = Touches(describe)
        self._watches = np.zeros(1, EXTRUSION)
        self.extrusion: Any = self._watches[0]
        self.extrusion["filament_mm2"] = extruder.filament_area_mm2 if extruder else 0.0
        self.extrusion["melting"]["limit_mm3_s"] = settings.melts_mm3_s
        self.extrusion["sliced_for"]["limit_mm3_s"] = settings.sliced_for_mm3_s

    def add(self, moves: Moves, is_planned: bool = True) -> None:
        if len(moves):
            watch_extrusion(self._watches, moves, is_planned)
            if len(contacts := self.part.grow(moves)):
                self.touches.add(moves, contacts)

    def finish(self) -> None:
        watch_extrusion(self._watches, NO_MOVES, False)

    def allows(self, kind: str) -> bool:
        return kind in self._allowed or (kind == "collision-risk" and "collision" in self._allowed)

    @cached_property
    def _allowed(self) -> frozenset[str]:
        """The job is searched only once there is something to allow."""
        return self._job.allow | allowed_by_comments(self._job.source)

    def collisions(self) -> list[Touch]:
        return [touch for touch in self.touches.collisions if not self.allows(touch.kind)]

    def faults(self) -> list[Finding]:
        """Other than collisions, which may have a fix."""
        return [fault for fault in self.all_faults() if not self.allows(fault.kind)]

    def all_faults(self) -> list[Finding]:
        """Allowed or not."""
        faults = []
        if (unfed := self.extrusion["unfed"])["count"]:
            message = "these moves name E but lay nothing down: under M82, E is a total, and it does not grow"
            hint = "The job seems to be sliced for relative E. Put M83 after the start code, in place of M82."
            faults.append(self._finding(unfed, "no-extrusion", message, hint))
        elif (stretch := self.part.printed_in_air()[1]) is not None:
            hint = f"Look for a G28, G91, G92 or lift before it that nothing undoes. {_ON_AN_OBJECT}"
            faults.append(self._in_air(stretch, "the nozzle would print", hint))
        if (under := self.extrusion["written_under_bed"])["count"]:
            message = "the job's own Z is below the bed"
            if under["amount"] > 0:
                message += f": the nozzle would go {number(under['amount'])} mm into it"
            hint = "Check the start code and the slicer's Z offset. SET_GCODE_OFFSET adjusts a first layer."
            faults.append(self._finding(under, "below-bed", message, hint))
        return faults

    def warnings(self, purge_last_line: int) -> list[Finding]:
        """Allowed or not."""
        warnings = [risk.finding(purge_last_line) for risk in self.touches.risks]
        stretch = self.part.printed_in_air()[0]
        if stretch is not None and not self.part.stands_on_bed:
            hint = "That suits a test, or printing on top of an object. If not, check for G91 or a Z offset."
            warnings.append(self._in_air(stretch, "nothing is printed on the bed: the job starts", hint))
        if (under := self.extrusion["offset_under_bed"])["count"]:
            cause = "a macro or an offset" if under["script"] else "an offset"
            message = f"{cause} drags the nozzle {number(under['amount'])} mm below Z0, where the bed is"
            hint = "Check SET_GCODE_OFFSET and G92. If the bed really is that low, calibrate the printer."
            warnings.append(self._finding(under, "below-bed", message, hint))
        for name, whose in (
            ("melting", "that the hotend is taken to melt"),
            ("sliced_for", "set in the slicer"),
        ):
            limit_mm3_s, over = self.extrusion[name]["limit_mm3_s"], self.extrusion[name]["over"]
            if over["count"]:
                message = f"the flow is {over['amount']:.0f} mm³/s, past the {limit_mm3_s:g} mm³/s {whose}"
                if over["worst"] > over["amount"] + 1:
                    message += f", and reaches {over['worst']:.0f} mm³/s on line {over['worst_line']}"
                warnings.append(self._finding(over, "flow", message, _LESS_FLOW))
                break
        return warnings

    def notes(self) -> list[str]:
        """Say which faults were let through."""
        found = [(touch.kind, touch.line) for touch in self.touches.collisions[:1]]
        found += [(fault.kind, fault.line) for fault in self.all_faults()]
        return [f"Allowed: {kind}, first on line {line}." for kind, line in found if self.allows(kind)]

    def _in_air(self, stretch: Any, subject: str, hint: str) -> Finding:
        message = f"{subject} at Z{number(stretch['point_mm'][2])}, {stretch['gap_mm']:.1f} mm above anything"
        return self._finding(stretch, "mid-air", message, hint)

    def _finding(self, first: Any, kind: str, message: str, hint: str) -> Finding:
        count = int(first["count"])
        return Finding(
            int(first["line"]),
            kind,
            message,
            count,
            layer=int(first["layer"]) or None,
            time_s=round(float(first["time_s"]), 3),
            position=position(first["point_mm"]),
            macro=self._describe(first),
            last_line=int(first["last_line"]) if count > 1 else None,
            hint=hint,
        )


def guarded_interpreter(job: Job) -> Interpreter:
    """For a sink that makes no report: its `run` ends by raising `JobFault` if the part has a fault."""
    interpreter, watch = job.interpreter(), PrintWatch(job, describe=lambda origin: None)
    run = interpreter.run

    def guarded_run(blocks: Iterable[bytes], lines_before: int = 0) -> Iterator[Chunk]:
        for chunk in run(blocks, lines_before):
            watch.add(chunk.moves, is_planned=False)
            yield chunk
        watch.finish()
        for fault in [touch.finding(0) for touch in watch.collisions()] + watch.faults():
            raise JobFault(Source(fault.line), Fault(fault.kind, fault.message))

    interpreter.run = guarded_run  # type: ignore[method-assign]
    return interpreter
