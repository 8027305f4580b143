"""What a preview marks along the job, besides findings: pauses, and where each object begins."""

from typing import Any

from gcode_host.dryrun.wording import printable
from gcode_host.extras.exclude_object import EnterObject
from gcode_host.extras.pause_resume import Pause
from gcode_host.gcode.source import JobSource
from gcode_host.motion.moves import Cue

MOST_PAUSES = 1000


class Marks:
    def __init__(self) -> None:
        self.pauses: list[Cue] = []
        self.objects: list[tuple[float, str | None]] = []  # a time, and the object that is printed from then

    def add(self, cues: list[Cue]) -> None:
        for cue in cues:
            if isinstance(cue.event, Pause) and len(self.pauses) < MOST_PAUSES:
                self.pauses.append(cue)
            elif isinstance(cue.event, EnterObject):
                self.objects.append((round(cue.print_s, 3), cue.event.name and printable(cue.event.name)))

    def describe_pauses(self, source: JobSource) -> list[dict[str, Any]]:
        texts = source.lines(cue.source.line for cue in self.pauses)
        pauses = []
        for cue in self.pauses:
            text = printable(texts.get(cue.source.line, "").strip())
            pauses.append(
                {
                    "kind": "colour change" if text.upper().startswith("M600") else "pause",
                    "line": cue.source.line,
                    "layer": cue.source.layer,
                    "time_s": cue.print_s,
                    "text": text,
                }
            )
        return pauses
