"""A report in words, for a terminal and for the previews."""

import re
from collections.abc import Sequence

from gcode_host.dryrun.report import Finding, Placement, Report

# Controls, line breaks, marks that reorder a line, and halves of characters.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Text from a job, without the control characters that a terminal would act on."""
    return _UNPRINTABLE.sub("\ufffd", text.replace("\t", " "))


def number(value: float) -> str:
    """As G-code writes it: three decimals at most, and no exponent."""
    return f"{value:z.3f}".rstrip("0").removesuffix(".")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def clock(time_s: float, decimals: int = 0) -> str:
    minutes, seconds = divmod(round(max(time_s, 0), decimals), 60)
    width = decimals + 3 if decimals else 2
    return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:0{width}.{decimals}f}"


def listed(lines: Sequence[int]) -> str:
    *others, last = lines
    return f"lines {', '.join(map(str, others))} and {last}" if others else f"line {last}"


def placement_options(placement: Placement) -> str:
    shift = ",".join(map(number, placement.shift_mm))
    options = [f"--shift {shift}"] if any(placement.shift_mm) else []
    return " ".join(
        [*options, f"--rotate {number(placement.rotate_deg)}"] if placement.rotate_deg else options
    )


def verdict(report: Report) -> str:
    faults = counted(len(report.faults), "fault") if report.faults else "no faults"
    return f"{faults}, {counted(len(report.warnings), 'warning')}" if report.warnings else faults


def repeats(finding: Finding) -> str:
    if finding.count == 1:
        return ""
    text = f"This happens {finding.count:,} times"
    if len(finding.lines) == finding.count:
        text += f", on {listed(sorted(set(finding.lines)))}"
    elif finding.last_line:
        text += f", up to line {finding.last_line}"
    if finding.worst_excess_mm is not None:
        text += f"; the worst is by {number(finding.worst_excess_mm)} mm, on line {finding.worst_line}"
    return text + "."


def summary_rows(report: Report) -> list[tuple[str, str]]:
    rows = [
        ("Motion time", clock(report.motion_time_s)),
        ("Filament", f"{report.filament_mm / 1000:z.3f} m"),
        ("Layers", f"{report.layers:,}"),
        ("Moves", f"{report.moves:,}"),
    ]
    if extents := report.part_extents:
        x_mm, y_mm, _ = (high - low for low, high in zip(extents.min_mm, extents.max_mm, strict=True))
        rows.append(("Part", f"{x_mm:.1f} × {y_mm:.1f} × {extents.max_mm[2]:.1f} mm"))
    return rows


def format_report(report: Report, colour: bool = False) -> str:
    """Findings in the manner of a compiler, faults first, then the summary."""
    parts = [_finding(report.job, "fault", finding, colour) for finding in report.faults]
    parts += [
        _finding(report.job, "warning", each, colour) for each in report.warnings if not _is_minor(each)
    ]
    if minor := [_brief(report.job, each, colour) for each in report.warnings if _is_minor(each)]:
        parts.append("\n".join(minor))
    heading = _paint(
        f"{report.job} on {report.machine}: {verdict(report)}", "ok" if report.ok else "fault", colour
    )
    rows = [*summary_rows(report), *_detail_rows(report), *(("Fixed", change) for change in report.changes)]
    rows += [("Note", note) for note in report.notes]
    parts.append("\n".join([heading, *(f"  {label:<12} {printable(value)}" for label, value in rows)]))
    return "\n\n".join(parts)


def _detail_rows(report: Report) -> list[tuple[str, str]]:
    rows = []
    for label, extents in (("Printed", report.extents), ("Travelled", report.travel_extents)):
        if extents:
            spans = zip("XYZ", extents.min_mm, extents.max_mm, strict=True)
            text = ", ".join(f"{axis} {low:z.1f} to {high:z.1f}" for axis, low, high in spans)
            rows.append((label, f"{text}, radius {extents.radius_mm:.1f}"))
    peaks = ("flow", report.peak_flow_mm3_s, "mm³/s"), ("speed", report.peak_speed_mm_s, "mm/s")
    for name, peak, unit in peaks:
        if peak:
            rows.append((f"Peak {name}", f"{peak.value:.1f} {unit} (line {peak.line})"))
    if report.headroom:
        towers = (
            f"{least.tower} {least.headroom_mm:z.2f} mm (line {least.line})" for least in report.headroom
        )
        rows.append(("Headroom", ", ".join(towers)))
    if options := placement_options(report.placement):
        rows.append(("Placed with", options))
    return rows


def _is_minor(warning: Finding) -> bool:
    """A job sliced for other firmware has a dozen of these, which would push its faults off the screen."""
    return warning.kind == "ignored-command" and warning.macro is None


def _brief(job: str, warning: Finding, colour: bool) -> str:
    return _heading(job, "warning", warning, colour) + (f". {warning.hint}" if warning.hint else "")


def _heading(job: str, severity: str, finding: Finding, colour: bool) -> str:
    label = _paint(f"{severity}[{finding.kind}]", severity, colour)
    return f"{printable(job)}:{finding.line}: {label}: {printable(finding.message)}"


def _finding(job: str, severity: str, finding: Finding, colour: bool) -> str:
    lines = [_heading(job, severity, finding, colour)]
    if finding.text:
        lines.append(f"{finding.line:>7} | {finding.text}")
    if macro := finding.macro:
        lines.append(printable(f"     in: {macro.name}: {macro.text}"))
    when = [f"layer {finding.layer}"] if finding.layer else []
    when += [f"{clock(finding.time_s)} into the print"] if finding.time_s is not None else []
    for name, text in (("when", ", ".join(when)), ("count", repeats(finding)), ("hint", finding.hint)):
        lines += [f"{name:>7}: {printable(text)}"] if text else []
    if finding.fix:
        lines.append(_paint(f"    fix: {finding.fix}", "ok", colour))
    return "\n".join(lines)


_ANSI_COLOURS = {"fault": 31, "ok": 32, "warning": 33}


def _paint(text: str, tone: str, colour: bool) -> str:
    return f"\x1b[1;{_ANSI_COLOURS[tone]}m{printable(text)}\x1b[0m" if colour else printable(text)
