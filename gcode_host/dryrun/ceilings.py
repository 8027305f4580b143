"""The height above which the owner's own way to pause would fail, if the job gets there."""

from collections.abc import Iterator

from gcode_host.dryrun.job import Job
from gcode_host.dryrun.report import Finding
from gcode_host.dryrun.run import Run
from gcode_host.dryrun.tally import HEIGHT_STEP_MM
from gcode_host.gcode.macros.running import run_uncalled
from gcode_host.motion.limits import Limits
from gcode_host.motion.moves import Fault, X, Y, Z
from gcode_host.motion.rules import KINDS
from machines.section import Script

_PRECISION_MM = 0.1
_SPACE_KINDS = ("unreachable", "out-of-travel", "outside-print-area")
_HINT = "Have the macro lift and park less near the top. The dome under the switches is lowest at the rim."


def pause_ceilings(run: Run) -> Iterator[Finding]:
    """Macros that fail from one height on, as when one calls another, share a warning."""
    scripts = _pausing_scripts(run.job)
    if not scripts or not run.tally["printing_moves"]:
        return
    trial = _Trial(run.job, run.planner.limits)
    spots_mm = {tuple(run.tally[name].tolist()) for name in ("tightest_bead_mm", "highest_bead_mm")}
    by_ceiling: dict[tuple[float, str], list[str]] = {}
    for name, script in scripts.items():
        if ceilings := [found for spot_mm in spots_mm if (found := trial.ceiling(script, spot_mm))]:
            by_ceiling.setdefault(min(ceilings), []).append(name)
    for (ceiling_mm, why), names in by_ceiling.items():
        lines = run.tally["line_at_height"][int(ceiling_mm / HEIGHT_STEP_MM) + 1 :]
        line = int(lines[lines > 0][0] if lines.any() else run.tally["line_at_height"].max())
        where = f"above Z{ceiling_mm:.1f}, which the job passes here" if ceiling_mm else "at any height"
        message = f"{' and '.join(names)} would fail {where}: {why}"
        yield Finding(line, "pause-ceiling", message, 1, hint=_HINT if ceiling_mm else None)


def _pausing_scripts(job: Job) -> dict[str, Script]:
    machine = job.machine
    names: list[str] = [name for name in ("PAUSE", "M600") if name in machine.macros]
    scripts = {name: Script(name, "a pause") for name in names}
    for sensor in machine.filament_sensors.values():
        if sensor.on_runout:
            scripts[f"the runout script of {sensor.name}"] = sensor.on_runout
    return scripts


class _Trial:
    def __init__(self, job: Job, limits: Limits) -> None:
        self._job, self._limits = job, limits

    def ceiling(self, script: Script, spot_mm: tuple[float, ...]) -> tuple[float, str] | None:
        """The greatest height over this spot at which the script works, and what fails at the spot."""
        x_mm, y_mm, low_mm, high_mm = spot_mm[X], spot_mm[Y], 0.0, spot_mm[Z]
        fault = self._first_fault(script, x_mm, y_mm, high_mm)
        if fault is None:
            return None
        while high_mm - low_mm > _PRECISION_MM:
            middle_mm = (low_mm + high_mm) / 2
            if self._first_fault(script, x_mm, y_mm, middle_mm):
                high_mm = middle_mm
            else:
                low_mm = middle_mm
        return low_mm, f"from the top of the part, {fault.message}"

    def _first_fault(self, script: Script, *nozzle_mm: float) -> Fault | None:
        interpreter = self._job.interpreter()
        for _ in interpreter.run([b"M109 S200\n" if self._job.machine.extruder else b"\n"]):
            pass
        interpreter.toolhead.set_homed()
        interpreter.toolhead.set_physical_position((nozzle_mm[X], nozzle_mm[Y], nozzle_mm[Z]))
        for chunk in (*run_uncalled(interpreter, script), interpreter.take_chunk()):
            self._limits.inspect(chunk.moves)
            for move in chunk.moves:
                if KINDS[move["verdict"]] in _SPACE_KINDS:
                    return self._limits.fault(move)
        return None
