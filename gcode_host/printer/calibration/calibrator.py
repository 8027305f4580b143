"""Carries out calibration's events on a live printer."""

import re
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from gcode_host.errors import HostError
from gcode_host.extras.configfile import Finding
from gcode_host.extras.probing import events
from gcode_host.extras.probing.events import Descent
from gcode_host.extras.probing.patterns import geometry_settings
from gcode_host.extras.probing.state import Position
from gcode_host.printer.calibration import report, size_object
from gcode_host.printer.calibration.geometry import Geometry, GeometryFit, fit_geometry
from gcode_host.printer.calibration.relay import BAND_C, RelayTest
from gcode_host.printer.calibration.resonance_bench import ResonanceBench
from gcode_host.printer.calibration.tuning_log import TuningLog
from gcode_host.printer.hardware.homing import HomingError
from gcode_host.printer.hardware.plain_moves import ShouldStop
from gcode_host.printer.hardware.probe import Probe
from gcode_host.printer.machinery import Machinery
from gcode_host.tuning.results import Value
from gcode_host.tuning.summaries import heater_result, mesh_result
from gcode_host.tuning.tilt import ProbeTilt, TiltDropped, load_tilt

_LONGEST_PID_CYCLE_S = 3600.0
_MEASUREMENT = re.compile(r"(height|manual_height|distance)\d")
_LITTLE_ROOM_MM = 2.0
_PAST_TRIP_MM = 1.0
_SAME_MM = 0.1


class Calibrator:
    def __init__(self, machinery: Machinery) -> None:
        self._hardware = machinery.hardware
        self._toolhead = machinery.toolhead
        self._machine = machinery.machine
        self._geometry = Geometry.of(machinery.machine)
        self.last_fit: GeometryFit | None = None
        self.log = TuningLog(machinery)
        self.tilt: ProbeTilt | None = None
        self.doubts_probe = False
        """The last descent was cut short because the probe has never been seen to trip."""
        self._has_probe_tripped = False
        self._why_no_tilt: str | None = None
        try:
            self.tilt = load_tilt(machinery.machine)
        except TiltDropped as dropped:
            self._why_no_tilt = str(dropped)
        if machinery.machine.accelerometers:
            ResonanceBench(machinery, self.log)
        machinery.performers[events.Calibrate] = self._perform

    def _perform(self, event: events.Calibrate) -> None:
        """Fill in the event's reply, or raise HostError."""
        reply = event.reply
        should_stop = self._toolhead.should_stop
        match event:
            case events.Descend():
                try:
                    reply.value = self._descend(event, should_stop)
                finally:
                    if self._hardware.fault is None:
                        self._toolhead.set_position(self._locate())
            case events.StowProbe():
                self._probe.stow()
            case events.CommandBlTouch():
                assert self._probe.bltouch is not None
                self._probe.bltouch.command(event.command)
            case events.QueryProbe():
                reply.value = self._probe.is_triggered()
                self._has_probe_tripped |= reply.value
            case events.QueryTilt():
                reply.value = self.tilt and float(self.tilt.error_mm(0.0, 0.0))
            case events.ShowMesh():
                self.log.keep("mesh", mesh_result(event.points_mm))
            case events.Locate():
                reply.value = self._locate()
            case events.FitGeometry():
                reply.value = self._fit(event)
            case events.TunePid():
                reply.value = self._tune(event, should_stop)
            case events.ReportPhases():
                reply.value = self._phases(event.stepper)

    @property
    def _probe(self) -> Probe:
        assert isinstance(self._hardware.parts.probe, Probe)
        return self._hardware.parts.probe

    def _position_mm(self, steps_below_home: Sequence[float]) -> Position:
        x_mm, y_mm, z_mm = self._geometry.positions_mm(steps_below_home).tolist()
        return x_mm, y_mm, z_mm

    def _locate(self) -> Position:
        return self._position_mm(self._hardware.parts.homing.steps_below_home())

    def _descend(self, event: events.Descend, should_stop: ShouldStop) -> Descent:
        if event.share_done is not None:
            self.log.note_progress("Probing", event.share_done)
        start_mm = self._toolhead.position_mm
        distance_mm = event.distance_mm
        floor_mm = min(0.0, self._probe.config.z_offset_mm - _PAST_TRIP_MM)
        is_wary = not self._has_probe_tripped and floor_mm > self._machine.motion.minimum_z_mm
        self.doubts_probe = is_wary and start_mm[2] <= floor_mm + _SAME_MM
        if self.doubts_probe:
            return Descent(start_mm, start_mm, _trip_by_hand(floor_mm))
        if is_wary:
            distance_mm = start_mm[2] - floor_mm
        try:
            hit = self._probe.descend(distance_mm, event.speed_mm_s, should_stop)
        except HomingError as error:
            stop_mm = self._locate()
            lowest_mm = self._machine.motion.minimum_z_mm
            failure = str(error)
            self.doubts_probe = is_wary and stop_mm[2] < floor_mm + _SAME_MM
            if self.doubts_probe:
                failure += f" {_trip_by_hand(floor_mm)}"
            elif (
                stop_mm[2] < lowest_mm + _SAME_MM
                and self._probe.config.z_offset_mm - lowest_mm <= _LITTLE_ROOM_MM
            ):
                failure += (
                    f" If it works, the bed lies below Z{lowest_mm:g}: lower minimum_z_position in [printer]."
                )
            return Descent(stop_mm, stop_mm, failure)
        self._has_probe_tripped = True
        # The probe tripped at some point during the last step: on average, halfway.
        trigger_steps = [steps - 0.5 for steps in hit.trigger_steps]
        descent = Descent(self._position_mm(trigger_steps), self._position_mm(hit.stop_steps))
        return self._corrected(descent) if event.is_corrected else descent

    def _corrected(self, descent: Descent) -> Descent:
        if self.tilt is None:
            return replace(descent, remark=self._why_no_tilt)
        (x_mm, y_mm, z_mm), probe = descent.trigger_mm, self._probe.config
        z_mm -= float(self.tilt.error_mm(x_mm + probe.x_offset_mm, y_mm + probe.y_offset_mm))
        largest_mm = abs(self.tilt.largest_mm()[0])
        remark = f"The probe is corrected for the effector's tilt, by up to {largest_mm:.3f} mm."
        return replace(descent, trigger_mm=(x_mm, y_mm, z_mm), remark=remark)

    def _fit(self, event: events.FitGeometry) -> Finding:
        geometry = self._geometry
        saved = geometry_settings(self._machine)
        heights = [(z_mm, geometry.stable(at_mm)) for z_mm, at_mm in event.heights] or list(saved.heights)
        manual = [
            *saved.manual_heights,
            *((z_mm, geometry.stable(at_mm)) for z_mm, at_mm in event.manual_heights),
        ]
        distances = list(saved.distances)
        if event.caliper_readings_mm:
            distances = size_object.distances(geometry, event.caliper_readings_mm, event.object_scale)
        fit = self.last_fit = fit_geometry(geometry, heights + manual, distances)
        old_options = self._machine.config.get("delta_calibrate", {})
        measurements: dict[str, str | None] = dict.fromkeys(filter(_MEASUREMENT.match, old_options))
        measurements |= report.saved_measurements(heights, manual, distances)
        if self._machine.delta_calibration is None:  # A section that holds only measurements would not load.
            measurements |= {
                "radius": str(saved.radius_mm),
                "horizontal_move_z": str(saved.horizontal_move_z_mm),
            }
        changes = {**report.saved_values(fit), "delta_calibrate": measurements}
        has_meshes = self._machine.bed_mesh and self._machine.bed_mesh.profiles
        advice = "\nSaved meshes suit the old geometry: probe them again afterwards." if has_meshes else ""
        self.log.keep("geometry", report.as_result(fit))
        return Finding(report.as_text(fit) + advice, changes)

    def _tune(self, event: events.TunePid, should_stop: ShouldStop) -> Finding:
        hardware = self._hardware
        heater = self._hardware.parts.heaters[event.heater]
        test = RelayTest(heater.config.max_power)
        usual = heater.control
        heater.control = test
        try:
            heater.set_target(event.target_c)
            while not (test.done or should_stop() or heater.target_c != event.target_c):
                self.log.note_progress(
                    f"Swinging {event.heater} about {event.target_c:g} °C", test.share_done
                )
                self._wait_for_swing(test, should_stop)
                hardware.boards.require_ready()
        finally:
            heater.set_target(0.0)
            heater.control = usual
        gains = test.gains()
        before = self._machine.settings[heater.config.section.lower()]
        values = [Value(name, *gain, before.get(name.lower())) for name, gain in gains.items()]
        self.log.keep(
            f"heater {event.heater}", heater_result(event.heater, event.target_c, values, test.curve)
        )
        text = " ".join(f"{name}={gain.value:.3f} (± {gain.sigma:.3f})" for name, gain in gains.items())
        options: dict[str, str | None] = {name: f"{gain.value:.3f}" for name, gain in gains.items()}
        return Finding(f"PID parameters: {text}", {heater.config.section: {"control": "pid", **options}})

    def _wait_for_swing(self, test: RelayTest, should_stop: ShouldStop) -> None:
        hardware = self._hardware
        begun = test.cycles_begun
        if not hardware.loop.run_until(
            lambda: test.cycles_begun > begun or hardware.fault or should_stop(), _LONGEST_PID_CYCLE_S
        ):
            raise HostError(
                f"the heater did not swing by {BAND_C:g} °C in an hour: is TARGET too near the room's?"
            )

    def _phases(self, chosen: str | None) -> Finding:
        history = self._hardware.parts.homing.phases
        steppers = [t.stepper for t in self._machine.towers if chosen in (None, t.stepper.name)]
        lines = []
        changes: dict[str, dict[str, str | None]] = {}
        for stepper in steppers:
            if not history.get(stepper.name):
                raise HostError("there are no phases to report: home with G28 a few times first")
            if chosen and stepper.driver is None:
                raise HostError(f"{chosen} has no Trinamic driver, so its phase is lost at each start")
            seen = np.array(history[stepper.name])
            count = 4 * stepper.microsteps
            usual, low, high = _circular_spread(seen, count)
            lines.append(
                f"{stepper.name}: trigger_phase={usual}/{count} (range {low} to {high}, homings: {len(seen)})"
            )
            if chosen:
                changes[f"endstop_phase {chosen}"] = {"trigger_phase": f"{usual}/{count}"}
        return Finding("\n".join(lines), changes)


def _trip_by_hand(floor_mm: float) -> str:
    return (
        f"The probe has not yet been seen to work, so the nozzle goes no lower than Z{floor_mm:g}. "
        "If the bed is lower than that, hold the probe tripped by hand and send QUERY_PROBE, then try again."
    )


def _circular_spread(phases: NDArray[np.int64], count: int) -> tuple[int, int, int]:
    """The median of phases that wrap at `count`, and the first and last of their range."""
    offsets = (phases - phases[:, None] + count // 2) % count - count // 2
    middle = int(np.abs(offsets).sum(axis=1).argmin())
    usual = int(phases[middle])
    return usual, int(usual + offsets[middle].min()) % count, int(usual + offsets[middle].max()) % count
