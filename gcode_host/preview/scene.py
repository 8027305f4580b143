"""What the page and the pictures show, besides the path."""

from typing import NamedTuple

from gcode_host.dryrun.report import Report
from gcode_host.dryrun.space import Space
from gcode_host.dryrun.wording import placement_options, summary_rows
from gcode_host.preview.outlines import Outlines


class Scene(NamedTuple):
    report: Report
    space: Space
    outlines: Outlines
    max_carriage_speed_mm_s: float
    blend_miss: str

    def summary(self) -> list[tuple[str, str]]:
        rows = [*summary_rows(self.report), ("Worst blend miss", self.blend_miss)]
        if options := placement_options(self.report.placement):
            rows.append(("Placed with", options))
        return rows
