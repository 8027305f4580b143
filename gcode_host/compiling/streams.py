"""Plays a job into a stream of frames for each board, making steps on several threads."""

import math
import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from operator import mul
from typing import BinaryIO, NamedTuple

import numpy as np

from gcode_host.errors import InputError
from gcode_host.extras import EXTRAS
from gcode_host.extras.fan import Fan, SetFan
from gcode_host.extras.output_pin import SetPin
from gcode_host.extras.servo import SetServo
from gcode_host.extras.stepper_enable import EnableMotor, ReleaseMotors
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.motion.corrections import SetCorrections
from gcode_host.motion.encode import StepPayloads
from gcode_host.motion.framing import frame_payloads
from gcode_host.motion.moves import Barrier, Cue
from gcode_host.motion.steppers import BoardTiming
from gcode_host.motion.timeline import Timeline
from gcode_host.printer.hardware.setup import plan_boards
from gcode_host.printer.hardware.wiring import OutputSetup
from gcode_host.protocol.dictionary import Dictionary
from gcode_host.protocol.frames import encode_frame, pack_commands

MAX_JOB_DAYS = 60
_START_S = 0.25
_STRETCH_S = 60.0
_MOST_THREADS = 4


class Compiled(NamedTuple):
    motion_time_s: float
    bytes_written: int


class _Change(NamedTuple):
    print_s: float
    output: OutputSetup
    value: float


class _NotedOutput:
    """In place of a live output: it keeps the changes that are still to be written."""

    def __init__(self, setup: OutputSetup) -> None:
        self.value = setup.start_value
        self.changes: list[_Change] = []
        self._setup = setup

    def set(self, value: float, print_s: float | None = None) -> None:
        """It replaces whatever was planned for later."""
        self.changes = [change for change in self.changes if change.print_s < (print_s or 0.0)]
        self.changes.append(_Change(print_s or 0.0, self._setup, value))

    def soonest_print_s(self) -> float:
        return _START_S

    def take(self, until_print_s: float) -> list[_Change]:
        taken = [change for change in self.changes if change.print_s <= until_print_s]
        del self.changes[: len(taken)]
        return taken


class _Stream:
    """One board's frames."""

    def __init__(self, file: BinaryIO, clock_hz: float) -> None:
        self.size = 0
        self._file, self._clock_hz, self._sequence = file, clock_hz, 0

    def write_commands(self, commands: list[bytes]) -> None:
        for payload in pack_commands(commands):
            self.size += self._file.write(encode_frame(self._sequence, payload))
            self._sequence += 1

    def write(self, steps: StepPayloads | None, changes: list[_Change]) -> None:
        """Each change of an output goes before the steps that are due after it."""
        written = 0
        for print_s, output, value in changes:
            ticks = round(print_s * self._clock_hz)
            if steps:
                written = self._write_steps(steps, written, int(steps.due_ticks.searchsorted(ticks)))
            self.write_commands([pin.encode(ticks, value) for pin in output.pins])
        if steps:
            self._write_steps(steps, written, len(steps.ends))

    def _write_steps(self, steps: StepPayloads, first: int, after: int) -> int:
        if after > first:
            start, end = steps.ends[first - 1] if first else 0, steps.ends[after - 1]
            payloads = np.frombuffer(steps.data, np.uint8)[start:end]
            self.size += self._file.write(
                frame_payloads(payloads, steps.ends[first:after] - start, self._sequence).data
            )
            self._sequence += after - first
        return max(first, after)


class _Compiler:
    def __init__(
        self,
        interpreter: Interpreter,
        dictionaries: Mapping[str, Dictionary],
        files: Mapping[str, BinaryIO],
        pool: ThreadPoolExecutor,
    ) -> None:
        self._interpreter, self._machine, self._pool = interpreter, interpreter.machine, pool
        self._setup = plan_boards(self._machine, dictionaries, EXTRAS)
        boards = {name: BoardTiming(each, partial(mul, each.clock_hz)) for name, each in dictionaries.items()}
        self._timeline = Timeline(self._machine, self._setup.steppers, boards)
        self._streams = {name: _Stream(files[name], each.clock_hz) for name, each in dictionaries.items()}
        self._pending: deque[tuple[Future[dict[str, StepPayloads]] | None, list[_Change]]] = deque()
        self._enabled: set[str] = set()
        self._now_s = _START_S
        self._outputs = {key: _NotedOutput(output) for key, output in self._setup.outputs.items()}
        self._fans = {section: Fan(fan, self._outputs) for section, fan in self._machine.fans.items()}

    def run(self, blocks: Iterable[bytes]) -> Compiled:
        timeline, toolhead = self._timeline, self._interpreter.toolhead
        for name, stream in self._streams.items():
            stream.write_commands(self._setup.boards[name].commands)
        for chunk in self._interpreter.run(blocks):
            timeline.add(chunk)
            self._require_sane_duration()
            if chunk.barrier and self._ends_run(chunk.barrier):
                self._play_out()
                if toolhead.physical_mm != timeline.position_mm:
                    timeline.set_position(toolhead.physical_mm)
            while timeline.ready_s > 2 * _STRETCH_S:
                self._play()
        timeline.finish()
        self._require_sane_duration()
        self._play_out()
        self._pending.append((None, self._changes([], math.inf)))
        self._write(keep=0)
        return Compiled(timeline.planner.end_s, sum(stream.size for stream in self._streams.values()))

    def _require_sane_duration(self) -> None:
        """The work grows with a job's time, which a mistyped feed can make endless."""
        if self._timeline.planner.end_s > MAX_JOB_DAYS * 86_400:
            raise InputError(
                f"the job would take over {MAX_JOB_DAYS} days, the limit: look for a tiny feed (F)"
            )

    def _ends_run(self, barrier: Barrier) -> bool:
        """Waits take no time here, so most barriers are just a stop within the run."""
        has_moved = self._interpreter.toolhead.physical_mm != self._timeline.position_mm
        return has_moved or isinstance(barrier, SetCorrections | ReleaseMotors | EnableMotor)

    def _play_out(self) -> None:
        while self._timeline.has_motion:
            self._play()
        self._pending.append((None, self._changes(self._timeline.take_cues(), self._now_s)))

    def _play(self) -> None:
        timeline, changes = self._timeline, []
        if not timeline.is_running:
            changes += self._enable({stepper.name for stepper in self._machine.steppers}, self._now_s)
            timeline.start(self._now_s)
        stretch = timeline.next_stretch(self._now_s + _STRETCH_S)
        assert stretch is not None
        self._now_s = timeline.made_print_s
        changes += self._changes(timeline.take_cues(), self._now_s)
        self._pending.append((self._pool.submit(timeline.steppers.payloads, stretch), changes))
        self._write(keep=2 * _MOST_THREADS)

    def _write(self, keep: int) -> None:
        pending = self._pending
        while len(pending) > keep or (pending and (pending[0][0] is None or pending[0][0].done())):
            future, changes = pending.popleft()
            payloads = future.result() if future else {}
            for name, stream in self._streams.items():
                stream.write(
                    payloads.get(name), [change for change in changes if change.output.board == name]
                )

    def _changes(self, cues: list[Cue], until_print_s: float) -> list[_Change]:
        changes = [change for cue in cues for change in self._changes_for(cue, max(cue.print_s, _START_S))]
        changes += [change for output in self._outputs.values() for change in output.take(until_print_s)]
        return sorted(changes, key=lambda change: change.print_s)

    def _changes_for(self, cue: Cue, print_s: float) -> Iterator[_Change]:
        event, machine, outputs = cue.event, self._machine, self._setup.outputs
        if isinstance(event, SetFan):
            self._fans[event.fan].set_speed(event.power, print_s)
        elif isinstance(event, SetPin) and machine.output_pins[event.pin].pin:
            yield _Change(print_s, outputs[machine.output_pins[event.pin].section], event.value)
        elif isinstance(event, SetServo):
            yield _Change(print_s, outputs[machine.servos[event.servo].section], event.duty)
        elif isinstance(event, ReleaseMotors):
            kept = {
                name for name in self._enabled if not (event.extruder if name == "extruder" else event.towers)
            }
            yield from self._enable(kept, print_s)
        elif isinstance(event, EnableMotor):
            others = self._enabled - {event.stepper}
            yield from self._enable(others | {event.stepper} if event.enabled else others, print_s)

    def _enable(self, steppers: set[str], print_s: float) -> list[_Change]:
        """A shared pin is on while any of its motors is."""
        before, after = (
            {pin for name in names if (pin := self._setup.steppers[name].enable)}
            for names in (self._enabled, steppers)
        )
        self._enabled = steppers
        return [
            _Change(print_s, pin, float(pin in after))
            for pin in sorted(before ^ after, key=lambda pin: pin[:2])
        ]


def compile_blocks(
    interpreter: Interpreter,
    blocks: Iterable[bytes],
    dictionaries: Mapping[str, Dictionary],
    files: Mapping[str, BinaryIO],
) -> Compiled:
    """Write each board's frames to its file. Raises `JobFault` at the job's first fault."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        return _Compiler(interpreter, dictionaries, files, pool).run(blocks)
