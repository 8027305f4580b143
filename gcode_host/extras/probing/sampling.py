"""Taking samples with the probe."""

import statistics
from collections.abc import Iterable

import numpy as np

from gcode_host.extras.probing.events import Descend, Descent, StowProbe
from gcode_host.extras.probing.state import Position, Route
from gcode_host.extras.probing.steps import SLOWEST_MM_S, go_to_height, travel
from gcode_host.gcode.arguments import Arguments, missing_section
from gcode_host.gcode.events import WaitForMotion
from gcode_host.gcode.interpreter import Chunks, ChunksThen, Interpreter, Result
from gcode_host.gcode.macros.running import run_uncalled
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.moves import Chunk
from kinematics.frames import Pose
from machines.section import Script

PROBE_PARAMETERS = (
    "PROBE_SPEED",
    "LIFT_SPEED",
    "SAMPLES",
    "SAMPLE_RETRACT_DIST",
    "SAMPLES_TOLERANCE",
    "SAMPLES_TOLERANCE_RETRIES",
    "SAMPLES_RESULT",
)
MAX_SAMPLES = 1000


class Sampler:
    """The probe, with one command's settings. Positions are the nozzle's at the trigger."""

    def __init__(
        self, interpreter: Interpreter, command: Command, arguments: Arguments, samples: int | None = None
    ) -> None:
        if (probe := interpreter.machine.probe) is None:
            raise missing_section(command, "probe")
        self._interpreter = interpreter
        self.probe = probe
        self.is_corrected = True
        self._share_done: float | None = None
        self._has_remarked = False
        self.offset = Pose(probe.x_offset_mm, probe.y_offset_mm)
        number = arguments.number
        self._speed_mm_s = number("PROBE_SPEED", probe.speed_mm_s, at_least=SLOWEST_MM_S)
        self.lift_speed_mm_s = number("LIFT_SPEED", probe.lift_speed_mm_s, at_least=SLOWEST_MM_S)
        self._count = int(number("SAMPLES", samples or probe.samples, at_least=1, at_most=MAX_SAMPLES))
        self._retract_mm = number("SAMPLE_RETRACT_DIST", probe.sample_retract_mm, above=0)
        self._tolerance_mm = number("SAMPLES_TOLERANCE", probe.samples_tolerance_mm, at_least=0)
        self._retries = int(number("SAMPLES_TOLERANCE_RETRIES", probe.samples_tolerance_retries, at_least=0))
        self._result = arguments.choice("SAMPLES_RESULT", ("average", "median"), probe.samples_result)

    def contact_mm(self, trigger_mm: Position) -> Position:
        """The point of the bed under the probe."""
        x_mm, y_mm = self.offset.apply(trigger_mm[0], trigger_mm[1])
        return float(x_mm), float(y_mm), trigger_mm[2] - self.probe.z_offset_mm

    def measure(self) -> ChunksThen[Position]:
        """One result, here. The nozzle stays down."""
        return self._deployed(self._agreed())

    def repeat(self) -> ChunksThen[list[Position]]:
        """Every sample, here, however they scatter."""
        return self._deployed(self._series())

    def survey(self, route: Route) -> ChunksThen[list[Position]]:
        """One result at each point. Ends at the travel height."""
        return self._deployed(self._along(route))

    def require_clearance(self, route: Route) -> None:
        if route.travel_z_mm <= self.probe.z_offset_mm:
            raise Refusal(
                "calibration",
                f"horizontal_move_z ({route.travel_z_mm:g}) must be above the probe's z_offset "
                f"({self.probe.z_offset_mm:g}), or the probe would drag on the bed",
            )

    def _along(self, route: Route) -> ChunksThen[list[Position]]:
        results_mm = []
        for index in range(len(route.points_mm)):
            self._share_done = index / len(route.points_mm)
            yield from travel(self._interpreter, route, index, self.lift_speed_mm_s)
            results_mm.append((yield from self._agreed()))
        yield from travel(self._interpreter, route, len(results_mm), self.lift_speed_mm_s)
        return results_mm

    def _series(self) -> ChunksThen[list[Position]]:
        samples_mm = []
        for _ in range(self._count):
            samples_mm.append((yield from self._sample()))
            yield from self._retract()
        return samples_mm

    def _agreed(self) -> ChunksThen[Position]:
        samples_mm: list[Position] = []
        retries_left = self._retries
        while True:
            samples_mm.append((yield from self._sample()))
            heights_mm = [z_mm for _, _, z_mm in samples_mm]
            if (spread_mm := max(heights_mm) - min(heights_mm)) > self._tolerance_mm + 1e-9:
                if not retries_left:
                    yield from self._retract()
                    yield from self._finish_moves()
                    raise Refusal(
                        "calibration",
                        f"the probe's samples differ by {spread_mm:.3f} mm, "
                        f"more than samples_tolerance ({self._tolerance_mm:g} mm)",
                    )
                samples_mm = []
                retries_left = retries_left - 1
            elif len(samples_mm) == self._count:
                x_mm, y_mm, z_mm = np.mean(samples_mm, axis=0).tolist()
                return x_mm, y_mm, statistics.median(heights_mm) if self._result == "median" else z_mm
            yield from self._retract()

    def _retract(self) -> Chunks:
        z_mm = self._interpreter.toolhead.physical_mm[2] + self._retract_mm
        return go_to_height(self._interpreter, z_mm, self.lift_speed_mm_s)

    def _sample(self) -> ChunksThen[Position]:
        if self.probe.stow_on_each_sample:
            return self._activated(self._descend())
        return self._descend()

    def _descend(self) -> ChunksThen[Position]:
        interpreter = self._interpreter
        toolhead = self._interpreter.toolhead
        room_mm = toolhead.physical_mm[2] - interpreter.machine.motion.minimum_z_mm
        if room_mm <= 0:
            raise Refusal("below-bed", "the nozzle is at minimum_z_position already, so it cannot probe")
        question = Descend(room_mm, self._speed_mm_s, self.is_corrected, self._share_done)
        descent: Descent | None = yield from interpreter.ask(question)
        if descent is None:
            flat_bed_mm = min(self.probe.z_offset_mm, toolhead.physical_mm[2])
            yield from go_to_height(interpreter, flat_bed_mm, self._speed_mm_s)
            return toolhead.physical_mm
        toolhead.set_physical_position(descent.stop_mm)
        if descent.failure:
            raise Refusal("calibration", descent.failure)
        if descent.remark and not self._has_remarked:
            self._has_remarked = True
            interpreter.inform(descent.remark)
        return descent.trigger_mm

    def _deployed(self, work: ChunksThen[Result]) -> ChunksThen[Result]:
        if self.probe.stow_on_each_sample:
            return work
        return self._activated(work)

    def _activated(self, work: ChunksThen[Result]) -> ChunksThen[Result]:
        """The probe is put away again after a failure too, and by the printer if it is stopped meanwhile."""
        self._interpreter.cleanups.append(_put_away)
        yield from _run(self._interpreter, self.probe.on_activate)
        try:
            result = yield from work
        except Refusal:
            yield from self._deactivate()
            raise
        yield from self._deactivate()
        return result

    def _deactivate(self) -> Chunks:
        yield from _put_away(self._interpreter)
        yield from self._finish_moves()
        self._interpreter.cleanups.remove(_put_away)

    def _finish_moves(self) -> Chunks:
        """A refusal undoes whatever is not yet behind a barrier."""
        return self._interpreter.barrier(WaitForMotion())


def _put_away(interpreter: Interpreter) -> Chunks:
    probe = interpreter.machine.probe
    assert probe is not None
    if probe.bltouch:
        yield from interpreter.barrier(StowProbe())
    yield from _run(interpreter, probe.on_deactivate)


def _run(interpreter: Interpreter, script: Script | None) -> Iterable[Chunk]:
    return run_uncalled(interpreter, script) if script else ()
