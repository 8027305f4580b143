"""What `tune report` shows: the notebook, and whatever the machine's own files add to it."""

from contextlib import suppress

from gcode_host.errors import HostError, InputError
from gcode_host.extras.probing.patterns import geometry_settings
from gcode_host.printer.calibration import report
from gcode_host.printer.calibration.geometry import Geometry, fit_geometry
from gcode_host.tuning.results import AnyResult, Notebook
from gcode_host.tuning.summaries import profile_result, tilt_result
from gcode_host.tuning.tilt import TiltDropped, load_tilt
from machines import Machine


def saved_results(machine: Machine, is_simulated: bool) -> dict[str, AnyResult]:
    results: dict[str, AnyResult] = {}
    saved = geometry_settings(machine)
    with suppress(HostError):  # `calibrate --last` says why these points cannot be fitted.
        fit = fit_geometry(Geometry.of(machine), saved.heights + saved.manual_heights, saved.distances)
        results["geometry"] = report.as_result(fit)
    with suppress(TiltDropped):
        if tilt := load_tilt(machine):
            results["probe-tilt"] = tilt_result(tilt)
    if machine.bed_mesh and (profiles := machine.bed_mesh.profiles):
        results["mesh"] = profile_result(
            profiles.get("default") or next(iter(profiles.values())), machine.bed_mesh
        )
    results |= Notebook(machine.path, is_simulated).read()
    if not results:
        hint = "" if is_simulated else " For a simulated printer's results, add --simulate."
        raise InputError(f"Nothing has been measured on {machine.name} yet: run `gcode-host tune`.{hint}")
    return results
