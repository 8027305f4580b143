"""Machines, random jobs, and a step decoder that shares nothing with the encoder."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gcode_host.extras import new_interpreter
from gcode_host.motion.board_limits import BoardLimits
from gcode_host.motion.moves import Fault, join_moves
from gcode_host.motion.planner import Planner
from gcode_host.motion.steppers import BoardTiming
from gcode_host.motion.timeline import Timeline
from gcode_host.sim.dictionary import simulated_dictionary
from machines.loader import read_machine
from tests.support import REFERENCE_CFG

FAST_BOARD = BoardLimits("fast", 1e9, np.inf)
SHAPED = """
[input_shaper]
shaper_type_x: mzv
shaper_freq_x: 45
shaper_type_y: 2hump_ei
shaper_freq_y: 38
[extruder]
pressure_advance: 0.08
"""
START = "G28\nM109 S200\nM83\n"


@functools.cache
def machine_with(extra=""):
    return read_machine(Path("test.cfg"), REFERENCE_CFG.read_text() + extra)


def chunks_of(text, extra="", **options):
    return new_interpreter(machine_with(extra), **options).run([text.encode() + b"\n"])


def interpret(text, extra="", **options):
    """All moves, and each fault as (line, kind, message)."""
    chunks = list(chunks_of(text, extra, **options))
    faults = [
        (source.line, event.kind, event.message)
        for chunk in chunks
        for _, source, event in chunk.events
        if isinstance(event, Fault)
    ]
    return join_moves(*(chunk.moves for chunk in chunks)), faults


def plan(text, extra="", board=FAST_BOARD, **options):
    planner = Planner(machine_with(extra), board)
    plans = [planner.push(chunk) for chunk in chunks_of(text, extra, **options)]
    return join_moves(*(each.moves for each in [*plans, planner.finish()]))


def random_job(seed, lines=60):
    """Travels, curves, retractions, lifts and waits, all within the reference machine."""
    random = np.random.default_rng(seed)
    job = [START + "G1 Z20 F9000"]
    for kind in random.integers(8, size=lines):
        x, y = random.uniform(-70, 70, 2).round(3)
        feed = random.choice([900, 3000, 9000, 24000])
        job.append(
            [
                f"G1 X{x} Y{y} F{max(feed, 3000)}",
                f"G1 X{x} Y{y} E0.3 F{max(feed, 3000)}",
                f"G3 I{x / 20:.3f} J{y / 20:.3f} E0.2 F{feed}",
                "G1 E-1 F2400\nG1 E1",
                f"G1 Z{abs(x) / 5:.3f} F{feed}",
                f"G91\nG1 X{x / 99:.3f} E.01 F{feed}\nG1 Y{y / 99:.3f} E.02\n"
                f"G1 X{-x / 99:.3f} Y{-y / 99:.3f}\nG90",
                f"G4 P{abs(x) * 3:.0f}\nM117 at {x}",
                f"M204 S{random.choice([500, 3000])}",
            ][kind]
        )
    return "\n".join(job)


class Wire(NamedTuple):
    board: str
    oid: int
    invert_direction: bool = False


class Player:
    """Plays a timeline, and keeps every step's tick and direction."""

    def __init__(self, extra="", clock_hz=16e6):
        machine = machine_with(extra)
        self.clock_hz, self.dictionary = clock_hz, simulated_dictionary(machine)
        wiring = {stepper.name: Wire("mcu", oid) for oid, stepper in enumerate(machine.steppers)}
        self.timeline = Timeline(
            machine, wiring, {"mcu": BoardTiming(self.dictionary, lambda s: s * clock_hz)}
        )
        self.step_mm = np.array([stepper.step_distance_mm for stepper in machine.steppers])
        self.ticks, self.signs = [[] for _ in range(4)], [[] for _ in range(4)]
        self.cues, self.payloads, self.now_s = [], [], 0.0
        self._base, self._sign = [None] * 4, [None] * 4

    def play(self, until_s=np.inf, stretch_s=np.inf):
        timeline = self.timeline
        if timeline.has_motion and not timeline.is_running:
            timeline.start(self.now_s)
        while stretch := timeline.next_stretch(min(until_s, self.now_s + stretch_s)):
            self._decode(timeline.steppers.payloads(stretch)["mcu"])
            self.now_s = timeline.made_print_s
            self.cues += timeline.take_cues()
        self.cues += timeline.take_cues()

    def run(self, chunks, stretch_s=np.inf):
        for chunk in chunks:
            self.timeline.add(chunk)
            self.play(stretch_s=stretch_s)
        self.timeline.finish()
        self.play(stretch_s=stretch_s)
        return self

    def steps_at(self, times_s):
        """Each motor's position, a column each."""
        return np.column_stack(
            [
                np.cumsum([0, *signs])[np.searchsorted(ticks, np.multiply(times_s, self.clock_hz), "right")]
                for ticks, signs in zip(self.ticks, self.signs, strict=True)
            ]
        )

    def _decode(self, payloads):
        self.payloads.append(payloads)
        for start, end, due in zip([0, *payloads.ends], payloads.ends, payloads.due_ticks, strict=False):
            assert 0 < end - start <= 59
            for name, fields in self.dictionary.decode_commands(payloads.data[start:end]):
                self._obey(name, int(due), **fields)

    def _obey(self, name, due, oid, clock=0, dir=0, interval=0, count=0, add=0):
        if name == "set_next_step_dir":
            self._sign[oid] = 1 if dir else -1
            return
        low = clock if name == "reset_step_clock" else self._base[oid] + interval
        self._base[oid] = first = due + (low - due) % 2**32
        step = np.arange(count)
        ticks = (first + step * (interval % 2**32) + add * step * (step + 1) // 2).tolist()
        self.ticks[oid] += ticks
        self.signs[oid] += [self._sign[oid]] * count
        self._base[oid] = ticks[-1] if count else first


def planned_mm(moves, times_s):
    """X, Y, Z and E at these times, and the filament's lead from pressure advance."""
    move = moves[np.maximum(moves["start_s"].searchsorted(times_s, "right") - 1, 0)]
    elapsed = times_s - move["start_s"]
    rising = elapsed.clip(0, move["accel_s"])
    steady = (elapsed - move["accel_s"]).clip(0, move["cruise_s"])
    falling = (elapsed - move["accel_s"] - move["cruise_s"]).clip(0, move["decel_s"])
    rate = move["accel_limit_mm_s2"]
    done = (
        move["start_mm_s"] * rising
        + move["cruise_mm_s"] * (steady + falling)
        + rate * (rising**2 - falling**2) / 2
    )
    heading = (move["end_mm"] - move["start_mm"]) / np.maximum(move["length_mm"], 1e-300)[:, None]
    lays = (heading[:, 3] > 0) & heading[:, :2].any(axis=1)
    lead = lays * move["advance_s"] * heading[:, 3] * (move["start_mm_s"] + rate * (rising - falling))
    return move["start_mm"] + heading * done[:, None], lead


def carriages_mm(points_mm):
    """Heights above the switches of the reference machine, straight from the definition."""
    angles = np.radians([210, 330, 90])
    x, y, z = (points_mm[:, axis, None] for axis in range(3))
    rise = np.sqrt(280**2 - (x - 130 * np.cos(angles)) ** 2 - (y - 130 * np.sin(angles)) ** 2)
    return z + rise - 370 - np.sqrt(280**2 - 130**2)
