"""One pass of a job through the interpreter and the planner."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gcode_host.dryrun.causes import Cause, Causes
from gcode_host.dryrun.heat import HeatWatch
from gcode_host.dryrun.job import Job
from gcode_host.dryrun.printing import PrintWatch
from gcode_host.dryrun.remarks import Remarks
from gcode_host.dryrun.report import MacroLine
from gcode_host.dryrun.tally import LISTS, OFFENCE, add_moves, assume_homed, empty_tally
from gcode_host.extras.fan import SetFan
from gcode_host.gcode.events import EmergencyStop, Notice, Respond
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.motion.moves import Cue, Fault, Source, source_of
from gcode_host.motion.planner import Plan, Planner

_STOPS = Notice("emergency-stop", "the job shuts the printer down here")


class Run:
    def __init__(self, job: Job, interpreter: Interpreter | None = None) -> None:
        self.job = job
        self.interpreter = interpreter or job.interpreter()
        self.interpreter.muted = {Respond, SetFan}
        self.planner = Planner(job.machine, job.board)
        self.faults, self.warnings = Remarks(self._describe), Remarks(self._describe)
        self.causes: list[Cause] = []
        self._tallies = empty_tally()
        self.tally: Any = self._tallies[0]
        self._grouping = Causes(self._describe)
        self._offences, self._counts = np.empty((LISTS, 1), OFFENCE), np.zeros(LISTS, np.int64)
        self._heat = HeatWatch()
        self.printing = PrintWatch(job, self._describe)

    def complete(self, blocks: Iterable[bytes], watch: Callable[[Plan], None] | None = None) -> "Run":
        for chunk in self.interpreter.run(blocks):
            assume_homed(chunk.moves)
            self._take(self.planner.push(chunk), watch)
        self._take(self.planner.finish(), watch)
        self.printing.finish()
        self._group_offences(open_move=-1)
        self.causes = self._grouping.finish(int(self.tally["printing_moves"]))
        for cue, notice in self._heat.left_on():
            self._warn(cue, notice)
        return self

    def _take(self, plan: Plan, watch: Callable[[Plan], None] | None) -> None:
        if len(plan.moves):
            self._add_moves(plan)
            self.printing.add(plan.moves)
        for cue in plan.cues:
            event = cue.event
            if isinstance(event, Fault):
                self.faults.add(cue, event)
            elif isinstance(event, Notice):
                self._warn(cue, event)
            elif isinstance(event, EmergencyStop):
                self._warn(cue, _STOPS)
            elif notice := self._heat.observe(cue, self.tally):
                self._warn(cue, notice)
        if watch:
            watch(plan)

    def _add_moves(self, plan: Plan) -> None:
        if self._offences.shape[1] <= len(plan.moves):
            held, self._offences = self._offences[:, 0], np.empty((LISTS, 2 * len(plan.moves)), OFFENCE)
            self._offences[:, 0] = held
        add_moves(self._tallies, plan.moves, self._offences, self._counts)
        if self._counts.any():
            self._group_offences(open_move=self.tally["moves"])

    def _group_offences(self, open_move: int) -> None:
        """An offence of the open move is held back, since more chords of its arc may follow."""
        for listing, count in enumerate(self._counts.tolist()):
            offences = self._offences[listing]
            held = int(count > 0 and offences[count - 1]["move"] == open_move)
            if count > held:
                self._grouping.add(offences[: count - held])
                offences[0], self._counts[listing] = offences[count - 1], held

    def _warn(self, cue: Cue, notice: Notice) -> None:
        self.warnings.add(cue, Fault(notice.kind, notice.message))

    def _describe(self, origin: Any) -> MacroLine | None:
        source = origin if isinstance(origin, Source) else source_of(origin)
        script = self.interpreter.describe(source)
        return MacroLine(script[0], source.script_line, script[1]) if script else None
