"""The report that is shown before a print."""

from gcode_host.dryrun.report import Finding, Report
from gcode_host.dryrun.wording import clock, counted, format_report, placement_options, printable

_MOST_WARNINGS = 5
_SKIPPED = ("ignored-command", "ignored-parameter")


def format_brief(report: Report, colour: bool = False) -> str:
    """A line, and one for each of the job's own warnings. A job with faults gets its whole report."""
    if not report.ok:
        return format_report(report, colour)
    warnings = [warning for warning in report.warnings if not _is_from_config(warning)]
    warnings.sort(key=lambda warning: warning.kind in _SKIPPED)
    figures = f"{clock(report.motion_time_s)}, {counted(report.layers, 'layer')}"
    lines = [f"{report.job}: no faults. {figures}, {report.filament_mm / 1000:z.2f} m of filament."]
    if options := placement_options(report.placement):
        lines.append(f"  Placed with {options}")
    lines += [f"  Fixed: {change}" for change in report.changes]
    lines += [
        f"  line {each.line}: warning[{each.kind}]: {each.message}" for each in warnings[:_MOST_WARNINGS]
    ]
    if len(warnings) > _MOST_WARNINGS:
        lines.append(f"  `check` shows {counted(len(warnings) - _MOST_WARNINGS, 'more warning')}.")
    return "\n".join(map(printable, lines))


def _is_from_config(warning: Finding) -> bool:
    """Every job would get it, and `machines` tells of it."""
    return warning.line == 0 or (warning.kind in _SKIPPED and warning.macro is not None)
