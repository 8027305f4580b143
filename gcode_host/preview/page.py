"""The preview as one HTML file that needs no network."""

import base64
import hashlib
import html
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import IO, Any

import msgspec

from gcode_host.dryrun.job import Job
from gcode_host.dryrun.report import Finding
from gcode_host.dryrun.wording import printable, repeats, verdict
from gcode_host.preview.marks import Marks
from gcode_host.preview.packing import UNITS, Packer
from gcode_host.preview.scene import Scene

_SCRIPTS = ("data", "colours", "plot", "raster", "map", "machine", "chart", "details", "pointer", "page")


def write_page(job: Job, scene: Scene, packer: Packer, marks: Marks, file: IO[bytes]) -> None:
    assets = files("gcode_host.preview") / "assets"
    script = "\n".join((assets / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    # A page is passed on, and the job's folders may hold its owner's name.
    name = printable(Path(scene.report.job).name if job.source.path else scene.report.job)
    data = _page_data(job, scene, marks) | {"name": name, "count": packer.count, "units": UNITS}
    values = {
        "title": html.escape(name),
        "style": (assets / "page.css").read_text("utf-8"),
        "script": script,
        "script_hash": "sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With no "<" in it, nothing from the job can end its script element.
        "data": msgspec.json.encode(data).decode().replace("<", "\\u003c"),
    }
    head, tail = (assets / "page.html").read_text("utf-8").split("$blocks\n")
    file.write(Template(head).substitute(values).encode())
    for block in packer.sample_blocks():
        file.write(b'<script type="text/plain" class="samples">%b</script>\n' % block)
    for first_line, block in packer.text_blocks(job.source):
        file.write(b'<script type="text/plain" data-first-line="%d">%b</script>\n' % (first_line, block))
    file.write(Template(tail).substitute(values).encode())


def _page_data(job: Job, scene: Scene, marks: Marks) -> dict[str, Any]:
    report, extruder = scene.report, job.machine.extruder
    return {
        "machine": printable(report.machine),
        "ok": report.ok,
        "verdict": verdict(report),
        "summary": scene.summary(),
        "notes": [printable(note) for note in report.notes],
        "findings": [
            *(_finding("fault", finding) for finding in report.faults),
            *(_finding("warning", finding) for finding in report.warnings),
        ],
        "headroom": report.headroom,
        "pauses": marks.describe_pauses(job.source),
        "objects": marks.objects,
        "layers": report.layers,
        "max_carriage_speed_mm_s": scene.max_carriage_speed_mm_s,
        "filament_area_mm2": extruder.filament_area_mm2 if extruder else 0.0,
        "bead_mm": extruder.nozzle_diameter_mm if extruder else 0.4,
        **_space(scene),
    }


def _finding(severity: str, finding: Finding) -> dict[str, Any]:
    advice = " ".join(filter(None, (repeats(finding), finding.hint)))
    return {
        "severity": severity,
        "kind": finding.kind,
        "line": finding.line,
        "layer": finding.layer,
        "time_s": finding.time_s or 0.0,
        "position": finding.position,
        "tower": finding.tower,
        "text": finding.text,
        "macro": finding.macro and printable(finding.macro.text),
        "message": printable(finding.message),
        "advice": printable(advice),
        "fix": finding.fix and printable(finding.fix),
    }


def _space(scene: Scene) -> dict[str, Any]:
    space, outlines = scene.space, scene.outlines
    towers = space.delta.towers
    rays = zip(outlines.rim_mm.round(2).tolist(), outlines.ceilings_mm.round(2).tolist(), strict=True)
    return {
        "floor_mm": space.floor_mm,
        "home_mm": space.delta.home_mm.tolist(),
        "towers": [dict(zip(towers.dtype.names or (), tower, strict=True)) for tower in towers.tolist()],
        "rays": [{"rim_mm": rim, "ceilings_mm": ceilings} for rim, ceilings in rays],
        "sides": {
            name: {key: line.round(2).tolist() for key, line in outlines.sides[axis]._asdict().items()}
            for axis, name in enumerate("xy")
        },
    }
