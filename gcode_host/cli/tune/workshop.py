"""The printer being tuned, and all that has been found so far but is not yet in its file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from gcode_host.cli import measuring
from gcode_host.cli.tune.owner import Owner, Person, StandIn
from gcode_host.errors import HostError
from gcode_host.extras.configfile import PendingConfig
from gcode_host.printer.opening import open_printer
from gcode_host.printer.printer import Printer
from gcode_host.printer.signals import Signals, handling_signals
from gcode_host.tuning.results import AnyResult, Changes
from gcode_host.tuning.tilt import ProbeTilt
from machines import Machine

if TYPE_CHECKING:
    from gcode_host.sim.world import World

# An owner's macro of one of these names might save, heat or park unasked.
_BUILT_IN = (
    "DELTA_CALIBRATE",
    "BED_MESH_CALIBRATE",
    "PID_CALIBRATE",
    "PROBE",
    "MANUAL_PROBE",
    "SET_VELOCITY_LIMIT",
)


class Session(NamedTuple):
    printer: Printer
    signals: Signals
    owner: Owner

    def run(self, script: str) -> None:
        if self.signals.stops:
            raise HostError("Stopped on request.")
        self.printer.execute(script)

    def run_from_home(self, script: str) -> None:
        self.run("")
        measuring.run_from_home(self.printer, self.signals, script)

    def confirm(self, request: str) -> None:
        self.owner.confirm(self.printer, self.signals, request)

    def do_paper_test(self) -> None:
        self.owner.do_paper_test(self.printer, self.signals)


class Workshop:
    def __init__(self, machine: Machine, port: str | None, world: "World | None") -> None:
        self.machine = machine
        """With the geometry that has been found."""
        self.results: dict[str, AnyResult] = {}
        self.changes: Changes = {}
        self.tilt: ProbeTilt | None = None
        self.was_stopped = False
        self.configured = machine
        self._port = port
        self._world = world
        self._owner: Owner = StandIn(world) if world else Person()

    @contextmanager
    def connected(
        self, machine: Machine | None = None, relayed: tuple[str, ...] = measuring.RELAYED
    ) -> Iterator[Session]:
        """For one stage. It ends at home, and what it found is kept."""
        with (
            open_printer(machine or self.machine, self._port, self._world or False, speed=None) as printer,
            handling_signals(printer) as signals,
        ):
            measuring.follow(printer, relayed)
            self._prepare(printer)
            try:
                yield Session(printer, signals, self._owner)
            finally:
                self.results |= printer.calibrator.log.results
                self.add_changes(printer.interpreter.session[PendingConfig].changes)
                measuring.go_home(printer, signals)
                if printer.hardware.is_hotend_hot:
                    signals.cool_down()
                self.was_stopped = bool(signals.stops or printer.fault)

    def add_changes(self, changes: Changes) -> None:
        for section, options in changes.items():
            self.changes[section] = (self.changes.get(section) or {}) | (options or {})

    def adopt_geometry(self, changes: Changes) -> None:
        """In place of any earlier fit, even of values that this one has kept."""
        for section in ("printer", "delta_calibrate", *(tower.stepper.name for tower in self.machine.towers)):
            self.changes.pop(section, None)
        self.add_changes(changes)

        def found(section: str, option: str, old: float) -> float:
            return float((self.changes.get(section) or {}).get(option) or old)

        machine = self.configured
        towers = tuple(
            replace(
                tower,
                angle_deg=found(tower.stepper.name, "angle", tower.angle_deg),
                arm_length_mm=found(tower.stepper.name, "arm_length", tower.arm_length_mm),
                position_endstop_mm=found(tower.stepper.name, "position_endstop", tower.position_endstop_mm),
            )
            for tower in machine.towers
        )
        motion = replace(
            machine.motion, delta_radius_mm=found("printer", "delta_radius", machine.motion.delta_radius_mm)
        )
        self.machine = replace(machine, towers=towers, motion=motion)

    def _prepare(self, printer: Printer) -> None:
        """Start-up code may have loaded a mesh or set an offset."""
        interpreter = printer.interpreter
        interpreter.handlers |= {name: interpreter.builtins[name] for name in _BUILT_IN}
        printer.calibrator.tilt = self.tilt or printer.calibrator.tilt
        lines = ["G90", "G21", "M220 S100", "SET_GCODE_OFFSET X=0 Y=0 Z=0"]
        if printer.machine.bed_mesh:
            lines.append("BED_MESH_CLEAR")
        if printer.machine.skew_profiles is not None:
            lines.append("SET_SKEW CLEAR=1")
        printer.execute("\n".join(lines))
