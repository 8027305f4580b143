"""Measuring a bed mesh."""

from typing import Any

from msgspec.structs import replace

from gcode_host.extras import bed_mesh, manual_probe
from gcode_host.extras.exclude_object import Outlines
from gcode_host.extras.probing.events import ShowMesh
from gcode_host.extras.probing.patterns import MeshGrid, adapted, mesh_grid
from gcode_host.extras.probing.sampling import PROBE_PARAMETERS, Sampler
from gcode_host.extras.probing.state import MeshRequest, PaperTest, Route, mesh_of
from gcode_host.extras.probing.steps import number_list, require_ready
from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Chunks, ChunksThen, Interpreter
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.mesh import corrected_z
from machines.sections.bed_mesh import BedMesh

# Parameter: the setting that it overrides, its type, and whether it is a pair.
_OVERRIDES: dict[str, tuple[str, type, bool]] = {
    "MESH_RADIUS": ("radius_mm", float, False),
    "MESH_ORIGIN": ("origin_mm", float, True),
    "ROUND_PROBE_COUNT": ("round_probe_count", int, False),
    "MESH_MIN": ("min_mm", float, True),
    "MESH_MAX": ("max_mm", float, True),
    "PROBE_COUNT": ("probe_count", int, True),
    "MESH_PPS": ("points_per_segment", int, True),
    "HORIZONTAL_MOVE_Z": ("horizontal_move_z_mm", float, False),
    "ADAPTIVE_MARGIN": ("adaptive_margin_mm", float, False),
}
_PARAMETERS = ("PROFILE", "METHOD", "ALGORITHM", "ADAPTIVE", *_OVERRIDES, *PROBE_PARAMETERS)


def install(interpreter: Interpreter) -> None:
    manual_probe.FINISHERS["mesh"] = _finish_by_paper
    interpreter.handlers |= {"BED_MESH_CALIBRATE": _calibrate, "BED_MESH_OUTPUT": _output}


def _calibrate(interpreter: Interpreter, command: Command) -> Chunks:
    """Measure the bed, and correct for it from now on."""
    arguments = Arguments(command, *_PARAMETERS)
    request = _request(interpreter, command, arguments)
    grid = _grid(request.settings)
    settings = request.settings
    require_ready(interpreter, command)
    route = Route(grid.points, settings.horizontal_move_z_mm, settings.speed_mm_s)
    if manual_probe.is_by_hand(interpreter, arguments):
        manual_probe.require_owner(interpreter, command)
        yield from bed_mesh.activate(interpreter, None)
        yield from manual_probe.begin(interpreter, PaperTest("mesh", route, mesh=request))
        return
    sampler = Sampler(interpreter, command, arguments)
    sampler.require_clearance(route)
    yield from bed_mesh.activate(interpreter, None)
    heights_mm = yield from _probe_grid(sampler, grid, route)
    interpreter.forecast(
        "live-reading",
        "BED_MESH_CALIBRATE measures the bed: this check took it to be flat, "
        "and each move is checked again as it is printed",
    )
    yield from _finish(interpreter, request, heights_mm)


def _finish_by_paper(interpreter: Interpreter, test: PaperTest) -> Chunks:
    assert test.mesh is not None
    return _finish(interpreter, test.mesh, [z_mm for _, _, z_mm in test.found_mm])


def _request(interpreter: Interpreter, command: Command, arguments: Arguments) -> MeshRequest:
    configured = bed_mesh.settings_of(interpreter, command)
    changes: dict[str, Any] = {
        "profiles": {},
        "algorithm": arguments.choice("ALGORITHM", ("lagrange", "bicubic"), configured.algorithm),
    }
    for name in filter(arguments.__contains__, _OVERRIDES):
        setting, kind, is_pair = _OVERRIDES[name]
        values = number_list(command, arguments, name, 1, 2) if is_pair else [arguments.number(name)]
        changes[setting] = (kind(values[0]), kind(values[-1])) if is_pair else kind(values[0])
    settings = replace(configured, **changes)
    name = bed_mesh.profile_name(arguments, "PROFILE", "default")
    if arguments.number("ADAPTIVE", 0.0):
        shapes = (each.get("polygon", ()) for each in interpreter.session.peek(Outlines).by_name.values())
        outline = [(point[0], point[1]) for shape in shapes for point in shape if len(point) >= 2]
        if (smaller := adapted(settings, outline, settings.adaptive_margin_mm)) is not settings:
            return MeshRequest(smaller, f"adaptive-{name}", is_kept=False)
    return MeshRequest(settings, name, is_kept=True)


def _grid(settings: BedMesh) -> MeshGrid:
    try:
        return mesh_grid(settings)
    except ValueError as error:
        raise Refusal("calibration", f"no mesh can be probed: {error}") from None


def _probe_grid(sampler: Sampler, grid: MeshGrid, route: Route) -> ChunksThen[list[float]]:
    """The bed's height at each point, counted from the zero reference if there is one."""
    zero_mm = grid.settings.zero_reference_mm
    if zero_mm is None and (index := grid.settings.zero_reference_index) is not None:
        if index >= len(grid.points):
            raise Refusal(
                "calibration",
                f"relative_reference_index is {index}, but the mesh has {len(grid.points)} points",
            )
        zero_mm = grid.points[index]
    is_zero_apart = zero_mm is not None and not grid.covers(zero_mm)
    points_mm = [*grid.points, zero_mm] if zero_mm and is_zero_apart else grid.points
    to_nozzle = sampler.offset.inverse()
    nozzle_mm = [(float(x), float(y)) for x, y in (to_nozzle.apply(*point) for point in points_mm)]
    triggers_mm = yield from sampler.survey(replace(route, points_mm=nozzle_mm))
    heights_mm = [sampler.contact_mm(trigger_mm)[2] for trigger_mm in triggers_mm]
    reference_mm = 0.0
    if is_zero_apart:
        reference_mm = heights_mm.pop()
    elif zero_mm:
        reference_mm = corrected_z(mesh_of(grid.profile("", heights_mm), BedMesh(None)), *zero_mm, 0.0)
    return [height_mm - reference_mm for height_mm in heights_mm]


def _finish(interpreter: Interpreter, request: MeshRequest, heights_mm: list[float]) -> Chunks:
    grid = _grid(request.settings)
    profile = grid.profile(request.name, heights_mm)
    yield from bed_mesh.activate(interpreter, profile)
    interpreter.inform(bed_mesh.describe(interpreter))
    if request.is_kept:
        bed_mesh.keep(interpreter, profile)
        yield from interpreter.barrier(
            ShowMesh([(x_mm, y_mm, z_mm) for (x_mm, y_mm), z_mm in zip(grid.points, heights_mm, strict=True)])
        )


def _output(interpreter: Interpreter, command: Command) -> None:
    """Show the active mesh, or with PGP=1 the points that would be probed."""
    settings = bed_mesh.settings_of(interpreter, command)
    if Arguments(command, "PGP").number("PGP", 0.0):
        points = enumerate(_grid(settings).points)
        interpreter.inform("\n".join(f"{index}: X{x_mm:g} Y{y_mm:g}" for index, (x_mm, y_mm) in points))
    else:
        interpreter.inform(bed_mesh.describe(interpreter))
