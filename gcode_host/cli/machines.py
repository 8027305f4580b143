"""`gcode-host machines`"""

import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path

import click
import msgspec

from machines import Machine, load_machine, profile_names
from machines.section import Remark, Script

_LABEL_WIDTH = 12
_MOST_NAMES = 6
_TEMPLATE_CODE = re.compile(r"\{%.*?%\}|\{#.*?#\}|\{[^{}]*\}", re.DOTALL)
_CALL = re.compile(r"^[ \t]*([A-Z_]{2}\w*)(?=\s|;|$)", re.MULTILINE | re.IGNORECASE)


@click.command("machines")
@click.argument("name_or_path", metavar="[FILE]", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print every resolved value.")
@click.option("--text", is_flag=True, help="Print the file itself, to start your own from a profile.")
def command(name_or_path: str | None, as_json: bool, text: bool) -> None:
    """List the bundled profiles, or say what a printer.cfg holds, what is ignored and what is refused."""
    if text and name_or_path is None:
        raise click.UsageError("--text needs the name of a profile.")
    machines = [load_machine(name) for name in (profile_names() if name_or_path is None else [name_or_path])]
    for machine in machines:
        if text:
            click.echo(Path(machine.path).read_bytes(), nl=False)
        elif as_json:
            click.echo(_json(machine))
        elif name_or_path is None:
            click.echo(_listing(machine))
        else:
            click.echo("\n".join(_report(machine)))


def _json(machine: Machine) -> bytes:
    from gcode_host.dryrun.bed import slicer_figures

    fields = msgspec.structs.asdict(machine) | {"slicer": slicer_figures(machine)}
    return msgspec.json.encode(fields, order="deterministic")


def _listing(machine: Machine) -> str:
    title = Path(machine.path).read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
    size = f"Ø{2 * machine.motion.print_radius_mm:.0f} × {machine.towers[0].position_endstop_mm:.0f} mm"
    return f"{machine.name:<25}{size:<16}{title}"


def _report(machine: Machine) -> Iterator[str]:
    yield machine.name + (f" ({len(machine.files)} files)" if len(machine.files) > 1 else "")
    for label, text in _facts(machine):
        indent = f"  {label:<{_LABEL_WIDTH}}"
        yield from textwrap.wrap(text, 110, initial_indent=indent, subsequent_indent=" " * len(indent))
    yield from ("", *_for_the_slicer(machine))
    for title, remarks in (
        ("Ignored:", machine.ignored),
        ("Macros that do not compile, and will fail if called:", tuple(_broken_macros(machine))),
        ("Calls to commands that no longer exist, which are skipped:", tuple(_gone_calls(machine))),
        ("Not supported:", machine.unsupported),
    ):
        if remarks:
            yield from ("", title, *_grouped(remarks))
    yield ""
    if machine.unsupported:
        yield "check and preview work without what is not supported; print refuses this machine."
    else:
        yield "Everything that affects motion, heat or safety is supported."


def _for_the_slicer(machine: Machine) -> Iterator[str]:
    from gcode_host.dryrun.bed import slicer_figures

    figures = slicer_figures(machine)
    rows = [
        ("Bed", f"round, diameter {figures.diameter_mm} mm, with the origin at its centre"),
        (
            "Height",
            f"{figures.height_mm} mm at that diameter, rising to {figures.centre_height_mm} mm at the centre",
        ),
        *(("" if index else "Purge arc", line) for index, line in enumerate(figures.purge)),
        ("Park spot", "X{} Y{}, ".format(*figures.park_mm) + f"up to Z{figures.height_mm}"),
    ]
    yield "For the slicer:"
    yield from (f"  {label:<{_LABEL_WIDTH}}{text}" for label, text in rows)


def _scripts(machine: Machine) -> list[Script]:
    scripts = [each.script for each in machine.macros.values()]
    scripts += [each.script for each in machine.delayed_gcodes.values()]
    others = [machine.idle_timeout.script, machine.homing_override and machine.homing_override.script]
    for sensor in machine.filament_sensors.values():
        others += [sensor.on_runout, sensor.on_insert]
    return scripts + [script for script in others if script]


def _gone_calls(machine: Machine) -> Iterator[Remark]:
    """Those that are written out. A name that a template makes up shows only in `check`."""
    from gcode_host.extras import new_interpreter
    from gcode_host.gcode.unknown_commands import is_gone

    known = {*new_interpreter(machine).handlers, "RECOVER_JOB", "FORGET_JOB", "PRINT_FIXED"}
    for script in _scripts(machine):
        text = _TEMPLATE_CODE.sub(lambda code: "{}" + "\n{}" * code[0].count("\n"), script.text)
        calls = {call[1].upper(): text.count("\n", 0, call.start(1)) + 1 for call in _CALL.finditer(text)}
        for name, line in calls.items():
            if name not in known and is_gone(name, machine):
                yield Remark(script.origin, None, name, script.file, script.file_line(line))


def _broken_macros(machine: Machine) -> Iterator[Remark]:
    scripts = _scripts(machine)
    if not scripts:
        return
    from gcode_host.gcode.macros.sandbox import Sandbox, TemplateFailure

    sandbox = Sandbox(spend=lambda steps: None)
    for script in scripts:
        try:
            sandbox.template(script.text)
        except TemplateFailure as failure:
            yield Remark(script.origin, None, failure.reason, script.file, script.file_line(failure.line))


def _facts(machine: Machine) -> Iterator[tuple[str, str]]:
    motion = machine.motion
    yield "Size", f"delta radius {motion.delta_radius_mm:g} mm, print radius {motion.print_radius_mm:g} mm"
    for tower in machine.towers:
        steps = f"{1 / tower.stepper.step_distance_mm:g} steps/mm"
        driver = f", {tower.stepper.driver.chip}" if tower.stepper.driver else ""
        yield (
            f"Tower {tower.name}",
            f"{tower.angle_deg:g}°, rod {tower.arm_length_mm:g} mm, "
            f"switch at Z{tower.position_endstop_mm:g}, {steps}{driver}",
        )
    yield "Limits", f"{motion.max_velocity_mm_s:g} mm/s, {motion.max_accel_mm_s2:g} mm/s²"
    if extruder := machine.extruder:
        yield (
            "Extruder",
            f"{extruder.nozzle_diameter_mm:g} mm nozzle, {extruder.filament_diameter_mm:g} mm filament",
        )
    yield "Boards", ", ".join(f"{b.name} on {b.serial} at {b.baud} baud" for b in machine.boards if b.serial)
    yield "Heaters", ", ".join(f"{h.name} (to {h.max_temp_c:g} °C)" for h in machine.heaters.values())
    yield "Fans", ", ".join(machine.fans)
    yield (
        "Sensors",
        ", ".join([*machine.temperature_sensors, *(s.section for s in machine.filament_sensors.values())]),
    )
    yield "Outputs", ", ".join([*machine.output_pins, *machine.servos])
    yield "LEDs", ", ".join(machine.leds)
    yield (
        "Probe",
        f"{machine.probe.section}, Z offset {machine.probe.z_offset_mm:g} mm" if machine.probe else "",
    )
    yield "Accelerometers", ", ".join(machine.accelerometers)
    yield "Corrections", "; ".join(_corrections(machine))
    yield "Macros", ", ".join(sorted(machine.macros))


def _corrections(machine: Machine) -> Iterator[str]:
    if machine.extruder and machine.extruder.pressure_advance_s:
        yield f"pressure advance {machine.extruder.pressure_advance_s:g}"
    for axis, shaper in zip(
        "XYZ", msgspec.structs.astuple(machine.input_shaper) if machine.input_shaper else (), strict=False
    ):
        if shaper.frequency_hz:
            yield f"{axis} shaped by {shaper.type} at {shaper.frequency_hz:g} Hz"
    if machine.bed_mesh and machine.bed_mesh.profiles:
        yield f"saved meshes: {_some(machine.bed_mesh.profiles)}"
    if machine.skew_profiles:
        yield f"saved skews: {_some(machine.skew_profiles)}"


def _some(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def _grouped(remarks: tuple[Remark, ...]) -> Iterator[str]:
    by_reason: dict[str, list[Remark]] = {}
    for remark in remarks:
        by_reason.setdefault(remark.reason, []).append(remark)
    for reason, group in by_reason.items():
        place = f" ({Path(group[0].file).name}:{group[0].line})" if len(group) == 1 and group[0].line else ""
        yield f"  {_some(remark.subject for remark in group)}{place}: {reason}"
