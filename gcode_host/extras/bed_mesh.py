"""The active bed mesh, and the saved ones."""

from functools import lru_cache, partial
from typing import Any

import msgspec
from msgspec.structs import replace

from gcode_host.extras.configfile import Finding, PendingConfig, report
from gcode_host.extras.probing.state import ActiveMesh, MeshProfiles, Position, mesh_of
from gcode_host.gcode.arguments import Arguments, missing_section
from gcode_host.gcode.events import Respond
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.corrections import SetCorrections
from gcode_host.motion.mesh import NO_MESH
from machines.sections.bed_mesh import BedMesh, MeshProfile

_NO_MESH_YET = "No mesh is active: run BED_MESH_CALIBRATE, or BED_MESH_PROFILE LOAD"


def install(interpreter: Interpreter) -> None:
    session = interpreter.session
    session.add(ActiveMesh())
    session.add(MeshProfiles())
    interpreter.followers.append(
        lambda: interpreter.toolhead.correct(mesh=session.peek(ActiveMesh).mesh(interpreter.machine))
    )
    interpreter.handlers |= {
        "BED_MESH_PROFILE": _profile,
        "BED_MESH_CLEAR": _clear,
        "BED_MESH_OFFSET": _offset,
        "BED_MESH_MAP": _map,
    }
    if interpreter.machine.bed_mesh:
        interpreter.status.objects["bed_mesh"] = partial(_status, interpreter)


def settings_of(interpreter: Interpreter, command: Command) -> BedMesh:
    if interpreter.machine.bed_mesh is None:
        raise missing_section(command, "bed_mesh")
    return interpreter.machine.bed_mesh


def activate(
    interpreter: Interpreter, profile: MeshProfile | None, offsets_mm: Position = (0.0, 0.0, 0.0)
) -> Chunks:
    toolhead = interpreter.toolhead
    settings = interpreter.machine.bed_mesh
    mesh = NO_MESH
    if profile and settings:
        try:
            mesh = mesh_of(profile, settings, offsets_mm)
        except ValueError as error:
            raise Refusal("calibration", f"the mesh {profile.name} cannot be used: {error}") from None
    interpreter.session.add(ActiveMesh(profile, offsets_mm))
    if mesh is not toolhead.corrections.mesh:
        toolhead.set_mesh(mesh)
        yield from interpreter.barrier(SetCorrections(toolhead.corrections))


def profile_name(arguments: Arguments, parameter: str, default: str = "") -> str:
    """It becomes part of a section's header."""
    name = " ".join(arguments.text(parameter, default).split())
    if not name or not name.isprintable() or set(name) & set("[]#;"):
        raise Refusal("syntax", f"{parameter} must name a profile, without any of [ ] # ;")
    return name


def is_measured(profile: MeshProfile) -> bool:
    """Where probing is passed by, the bed is predicted to be exactly flat."""
    return any(map(any, profile.heights_mm))


def keep(interpreter: Interpreter, profile: MeshProfile) -> None:
    """Make it loadable now, and have SAVE_CONFIG write it unless it is a mere prediction."""
    interpreter.session[MeshProfiles].changed[profile.name] = profile
    if not is_measured(profile):
        return
    rows = "".join("\n" + ", ".join(f"{z_mm:.6f}" for z_mm in row) for row in profile.heights_mm)
    options = {"version": 1, "points": rows, **_parameters(profile)}
    changes: dict[str, str | None] = {name: str(value) for name, value in options.items()}
    report(
        interpreter,
        Finding(f"The mesh is kept as profile {profile.name}.", {f"bed_mesh {profile.name}": changes}),
    )


def _profiles(interpreter: Interpreter) -> dict[str, MeshProfile]:
    assert interpreter.machine.bed_mesh is not None
    profiles = interpreter.machine.bed_mesh.profiles | interpreter.session.peek(MeshProfiles).changed
    return {name: profile for name, profile in profiles.items() if profile}


def _profile(interpreter: Interpreter, command: Command) -> Chunks:
    """LOAD, SAVE or REMOVE a named mesh."""
    settings_of(interpreter, command)
    arguments = Arguments(command, "LOAD", "SAVE", "REMOVE")
    session = interpreter.session
    profiles = _profiles(interpreter)
    if "SAVE" in arguments:
        name = profile_name(arguments, "SAVE")
        if active := session.peek(ActiveMesh).profile:
            keep(interpreter, replace(active, name=name))
        else:
            interpreter.inform(_NO_MESH_YET)
    elif "REMOVE" not in arguments:
        yield from activate(interpreter, profiles[arguments.choice("LOAD", profiles)])
    elif (name := arguments.text("REMOVE")) in profiles:
        session[MeshProfiles].changed[name] = None
        session[PendingConfig].changes[f"bed_mesh {name}"] = None
        interpreter.inform(f"The mesh profile {name} is removed; SAVE_CONFIG makes that last.")
    else:
        interpreter.inform(f"There is no mesh profile {name} to remove")


def _clear(interpreter: Interpreter, command: Command) -> Chunks:
    """Stop correcting for the bed."""
    return activate(interpreter, None)


def _offset(interpreter: Interpreter, command: Command) -> Chunks:
    """Shift where the mesh is read, by X and Y, and where it fades, by ZFADE."""
    settings_of(interpreter, command)
    names = ("X", "Y", "ZFADE")
    active = interpreter.session.peek(ActiveMesh)
    x_mm, y_mm, fade_mm = map(Arguments(command, *names).number, names, active.offsets_mm)
    if active.profile:
        yield from activate(interpreter, active.profile, (x_mm, y_mm, fade_mm))
    else:
        interpreter.inform(_NO_MESH_YET)


def describe(interpreter: Interpreter) -> str:
    """The probed heights, as seen from above."""
    if (profile := interpreter.session.peek(ActiveMesh).profile) is None:
        return _NO_MESH_YET
    rows = (" ".join(f"{z_mm:+z.3f}" for z_mm in row) for row in reversed(profile.heights_mm))
    heights_mm = interpreter.toolhead.corrections.mesh.heights_mm
    return (
        f"Mesh {profile.name}, X{profile.min_x_mm:g} to {profile.max_x_mm:g} and Y{profile.min_y_mm:g} to "
        f"{profile.max_y_mm:g}, runs from {heights_mm.min():.3f} to {heights_mm.max():.3f} mm:\n"
        + "\n".join(rows)
    )


def _map(interpreter: Interpreter, command: Command) -> None:
    """Report the probed heights as JSON."""
    settings_of(interpreter, command)
    status = _status(interpreter)
    shown = {
        "mesh_min": status["mesh_min"],
        "mesh_max": status["mesh_max"],
        "z_positions": status["probed_matrix"],
    }
    if interpreter.session.peek(ActiveMesh).profile:
        interpreter.emit(Respond("mesh_map_output " + msgspec.json.encode(shown).decode()))
    else:
        interpreter.inform(_NO_MESH_YET)


def _parameters(profile: MeshProfile) -> dict[str, Any]:
    return {
        "x_count": len(profile.heights_mm[0]),
        "y_count": len(profile.heights_mm),
        "mesh_x_pps": profile.x_points_per_segment,
        "mesh_y_pps": profile.y_points_per_segment,
        "algo": profile.algorithm,
        "tension": profile.tension,
        "min_x": profile.min_x_mm,
        "max_x": profile.max_x_mm,
        "min_y": profile.min_y_mm,
        "max_y": profile.max_y_mm,
    }


def _status(interpreter: Interpreter) -> dict[str, Any]:
    profiles = {
        name: {"points": profile.heights_mm, "mesh_params": _parameters(profile)}
        for name, profile in _profiles(interpreter).items()
    }
    return {**_active_status(interpreter.session.peek(ActiveMesh).profile), "profiles": profiles}


@lru_cache(maxsize=2)  # Front ends ask four times a second.
def _active_status(profile: MeshProfile | None) -> dict[str, Any]:
    fine_mm = mesh_of(profile, BedMesh(None)).heights_mm.round(6).tolist() if profile else [[]]
    return {
        "profile_name": profile.name if profile else "",
        "mesh_min": (profile.min_x_mm, profile.min_y_mm) if profile else (0.0, 0.0),
        "mesh_max": (profile.max_x_mm, profile.max_y_mm) if profile else (0.0, 0.0),
        "probed_matrix": profile.heights_mm if profile else [[]],
        "mesh_matrix": fine_mm,
    }
