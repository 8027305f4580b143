"""What calibration remembers between lines."""

from functools import lru_cache
from typing import Literal

from msgspec import Struct, field

from gcode_host.gcode.session import Settings
from gcode_host.motion.mesh import NO_MESH, Mesh, build_mesh, with_offsets
from gcode_host.motion.moves import Origin
from machines.model import Machine
from machines.sections.bed_mesh import BedMesh, MeshProfile

Position = tuple[float, float, float]
KnownHeight = tuple[float, Position]  # the nozzle's true height, and where the printer believed it was
Purpose = Literal["report", "geometry", "mesh", "probe"]


class Route(Struct, frozen=True):
    points_mm: list[tuple[float, float]]
    travel_z_mm: float
    speed_mm_s: float


class MeshRequest(Struct, frozen=True):
    settings: BedMesh
    name: str
    is_kept: bool  # as a profile; an adaptive mesh suits one job only


class PaperTest(Struct):
    """The owner is lowering the nozzle onto a sheet of paper at each point of a route."""

    purpose: Purpose
    route: Route
    speed_mm_s: float = 5.0
    mesh: MeshRequest | None = None
    trigger_z_mm: float = 0.0  # where the probe that is being calibrated triggered
    found_mm: list[Position] = []
    tried_z_mm: list[float] = []  # at this point


class Calibration(Settings):
    outlives_host = False

    paper_test: PaperTest | None = None
    last_contact_mm: Position = (0.0, 0.0, 0.0)  # the point of the bed that was last probed
    last_trigger_z_mm: float = 0.0
    was_triggered: bool = False
    heights: list[KnownHeight] = field(default_factory=list)
    manual_heights: list[KnownHeight] = field(default_factory=list)
    caliper_readings_mm: dict[str, list[float]] = field(default_factory=dict)
    object_scale: float = 1.0


class MeshProfiles(Settings):
    """Those that differ from the configuration's. None stands for one that is removed."""

    changed: dict[str, MeshProfile | None] = field(default_factory=dict)


class ActiveMesh(Settings):
    lasts_from = Origin.TYPED_IN_PAUSE

    profile: MeshProfile | None = None
    offsets_mm: Position = (0.0, 0.0, 0.0)  # X, Y and fade

    def mesh(self, machine: Machine) -> Mesh:
        """The active mesh: the same object for as long as it is the same mesh."""
        if self.profile is None or machine.bed_mesh is None:
            return NO_MESH
        return mesh_of(self.profile, machine.bed_mesh, self.offsets_mm)


def mesh_of(profile: MeshProfile, settings: BedMesh, offsets_mm: Position = (0.0, 0.0, 0.0)) -> Mesh:
    """Raises ValueError for a profile that cannot be used with these settings."""
    return _mesh(profile, settings.fade_start_mm, settings.fade_end_mm, settings.fade_target_mm, offsets_mm)


@lru_cache(maxsize=16)
def _mesh(
    profile: MeshProfile, start_mm: float, end_mm: float, target_mm: float | None, offsets_mm: Position
) -> Mesh:
    mesh = build_mesh(
        profile.heights_mm,
        (profile.min_x_mm, profile.min_y_mm),
        (profile.max_x_mm, profile.max_y_mm),
        pps=(profile.x_points_per_segment, profile.y_points_per_segment),
        algorithm=profile.algorithm,
        tension=profile.tension,
        fade_start_mm=start_mm,
        fade_end_mm=end_mm,
        fade_target_mm=target_mm,
    )
    return with_offsets(mesh, *offsets_mm)
