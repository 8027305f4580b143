"""Turns G-code into chunks of machine-space moves and events.

Runs of moves stay in a kernel. Every other line goes to a handler, which validates it whole, and
then changes the predicted state and emits events. Nothing here acts on a printer.
"""

import math
import re
from collections.abc import Callable, Container, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct

from gcode_host.gcode import moving
from gcode_host.gcode.arcs import MAX_ARC_MM, OFF_CIRCLE_MM
from gcode_host.gcode.coordinates import CURSOR
from gcode_host.gcode.events import Notice, Question, information
from gcode_host.gcode.frames import Frame
from gcode_host.gcode.macros.templates import Templates, title_of
from gcode_host.gcode.scanner import OBJECT_MARK
from gcode_host.gcode.session import SavedStates, Session
from gcode_host.gcode.shapes import Shapes, is_g_code, is_named_by_shape
from gcode_host.gcode.sink import DRY_RUN, Sink
from gcode_host.gcode.status import Status
from gcode_host.gcode.stray_parameters import is_judged_by_value
from gcode_host.gcode.syntax import (
    BAD_CHECKSUM,
    Absent,
    Command,
    Refusal,
    Stray,
    parse_line,
    parse_unverified,
)
from gcode_host.gcode.toolhead import Toolhead
from gcode_host.gcode.unknown_commands import UnknownCommands, is_gone
from gcode_host.motion.moves import MOVE, NO_MOVES, Barrier, Chunk, Event, Fault, Placed, Source, join_moves
from kinematics.frames import Pose
from machines.model import Machine

Result = TypeVar("Result")
Chunks = Iterator[Chunk]
ChunksThen = Generator[Chunk, None, Result]  # chunks, and then a result
# A handler that makes moves or barriers is a generator, and yields from the interpreter's methods.
Handler = Callable[["Interpreter", Command], Chunks | None]
# A script's name, or a function that names the origin of each of its lines.
ScriptName = str | Callable[[int], str]

CHUNK_MOVES = 4096
_CHUNK_EVENTS = 4096
_KEPT_SCRIPTS = 4096
_STRAY_MARKS = re.compile(rb"[ -/:-@\[-`{-~\s]*")

_REFUSALS = {
    moving.BAD_FEED: ("syntax", "the feed (F) must be above 0"),
    moving.NO_CENTRE: ("syntax", "an arc needs a centre in its plane (I, J, K) or a radius (R)"),
    moving.TWO_CENTRES: ("syntax", "an arc has both a centre and a radius"),
    moving.BAD_RADIUS: ("syntax", "no one circle of radius R joins the arc's start and end"),
    moving.ARC_TOO_LONG: ("unsupported", f"the arc is longer than {MAX_ARC_MM:g} mm, the limit"),
    moving.MANY_TURNS: (
        "unsupported",
        "firmwares count an arc's turns (P) differently: write one line a turn",
    ),
    moving.BAD_CHECKSUM: ("syntax", BAD_CHECKSUM),
}
_OFF_CIRCLE = Notice(
    "arc-off-circle",
    f"an arc's end is over {OFF_CIRCLE_MM} mm off its circle: the path goes round, then straight to it",
)


class KernelCommand(Struct, frozen=True):
    """The handler of a command that the kernel runs. Lines of a known shape skip the call."""

    action: int
    letters: str

    def __call__(self, interpreter: "Interpreter", command: Command) -> Chunks:
        return interpreter.run_words(self.action, command.words(self.letters))


class Interpreter:
    """One machine's G-code state. Its generators are lazy: a line is read only when its chunk is asked for.

    A chunk ends at a barrier, after `chunk_moves` moves, or after `chunk_s` of motion. It knows no commands
    of its own: `extras.new_interpreter` makes one that does.
    """

    def __init__(
        self,
        machine: Machine,
        *,
        placement: Pose = Pose(),  # noqa: B008 (immutable)
        ignore: Iterable[str] = (),
        sink: Sink = DRY_RUN,
        chunk_moves: int = CHUNK_MOVES,
        chunk_s: float = math.inf,
    ) -> None:
        self.machine = machine
        self.toolhead = Toolhead(machine)
        self.toolhead.place(placement)
        self.state = self.toolhead.state
        self.session = Session()
        self.session.add(SavedStates())
        self.frames = [Frame()]
        self.status = Status(sink.measure)
        self.templates = Templates(self.status, self.emit, self.forecast, remembers_runaways=sink.looks_ahead)
        self.handlers: dict[str, Handler] = {}
        self.builtins: dict[str, Handler] = {}  # as they are before macros replace any
        self.followers: list[Callable[[], object]] = []  # each derives some state from the session
        self.muted: Container[type[Event]] = ()  # events that the sink has no use for
        self.before_job: list[Callable[[], Chunks]] = []
        # What a handler that is half done would leave undone, were it given up now.
        self.cleanups: list[Callable[[Interpreter], Chunks]] = []
        # Called with Z before the job extrudes at or above `watch_z_mm`, which it must raise.
        self.on_height: Callable[[float], Chunks] | None = None
        self.on_label: Handler = _skip  # for a slicer's comment about an object, as a command's arguments
        self.prints_after: Callable[[int], bool] = lambda line: False  # by those who have the whole job
        self.command_text = ""  # the line that is about to be run, when a chunk ends before a command
        names = ",".join(ignore).split(",")
        self.ignored = {command.name for name in names if (command := command_named(name))}
        self._sink = sink
        self._chunk_s = chunk_s
        self._shapes = Shapes()
        self._cursors = np.zeros(1, CURSOR)
        self._cursor = self._cursors[0]
        self._cursor["capacity"] = chunk_moves
        self._cursor["until_s"] = chunk_s
        # Views, which are quicker to read than a record's fields.
        self._origin = self._cursors[["line", "script", "script_line"]]
        self._count = self._cursors["count"]
        self._layer = self.toolhead.states["layer"]
        self._moves = np.zeros(chunk_moves, MOVE)
        self._events: list[Placed] = []
        self._scripts: dict[int, tuple[ScriptName, str]] = {}
        self._script_count = 0
        self._open_commands = 0
        self._after_line: dict[Callable[[Interpreter], Chunks], None] = {}
        self._noticed: set[tuple[str, str]] = set()
        self._unknown = UnknownCommands(self.handlers, self.warn_once)

    # Reading.

    def run(self, blocks: Iterable[bytes], lines_before: int = 0) -> Chunks:
        """A job, in blocks of whole lines, from where `frames` says. The last chunk has whatever remains."""
        job, *macros = self.frames
        self._after_line = {}
        self.frames = [job]
        self._cursor["line"] = job.next_line - 1
        for start_up in self.before_job:
            yield from start_up()
        yield from self.run_frames(macros)
        for block in blocks:
            lines_before += yield from self._run_block(block, lines_before, job)
        job.next_line = lines_before + 1
        yield self.take_chunk()
        job.next_line = 1

    def run_frames(self, frames: Sequence[Frame]) -> Chunks:
        """What is left of macros, each of which was called by the one before."""
        if frames:
            yield from self._run_frame(frames[0], title_of(frames[0].origin), frames[1:])

    def run_script(self, text: str, name: ScriptName, origin: str = "") -> Chunks:
        """Text that is not the job's: a template's, or typed.

        What it leaves in the open chunk comes with later lines, or from `take_chunk`.
        """
        return self._run_frame(Frame(origin, text), name, is_new=True)

    def end_with(self, chunks: Chunks) -> Chunks:
        """A handler's last step, which runs a script. A job can be stopped and resumed inside that."""
        self._open_commands -= 1
        try:
            yield from chunks
        finally:
            self._open_commands += 1

    @property
    def is_between_lines(self) -> bool:
        """At a chunk's end: no handler is half done, so a snapshot holds everything."""
        return not self._open_commands

    @contextmanager
    def holding_at_most(self, moves: int) -> Iterator[None]:
        """Meanwhile a chunk ends just before its next move, and not by its time."""
        self._cursor["capacity"] = moves
        self._cursor["until_s"] = math.inf
        try:
            yield
        finally:
            self._cursor["capacity"] = len(self._moves)

    def follow_settings(self) -> None:
        for follower in self.followers:
            follower()

    def describe(self, source: Source) -> tuple[str, str] | None:
        """The name of something's script, and its line's text. Only recent scripts are kept."""
        if source.script not in self._scripts:
            return None
        name, text = self._scripts[source.script]
        origin = name if isinstance(name, str) else name(source.script_line)
        return origin, text.split("\n")[source.script_line - 1].strip()

    # For handlers.

    @property
    def source(self) -> Source:
        line, script, script_line = self._origin.item()
        return Source(line, script, script_line, self._layer.item())

    @property
    def is_in_macro(self) -> bool:
        return any(frame.origin for frame in self.frames)

    def inform(self, text: str) -> None:
        self.emit(information(text))

    def forecast(self, kind: str, message: str) -> None:
        """A warning of what will happen. A live printer shows the thing itself."""
        if self._sink.looks_ahead:
            self.warn_once(kind, message)

    def stand_in_for_owner(self, act: Callable[["Interpreter"], Chunks]) -> None:
        """Where no owner is waited for, do this in their place once the job's line is over."""
        if self._sink.looks_ahead:
            self._after_line[act] = None

    def emit(self, event: Event) -> None:
        if event.is_kept:
            self.session.keep(event)
        if type(event) not in self.muted:
            self._events.append(Placed(self._count.item(), self.source, event))

    def warn_once(self, kind: str, message: str) -> None:
        """Once for a job, but each time for an owner who types the line."""
        if (kind, message) not in self._noticed or self._is_typed:
            self._noticed.add((kind, message))
            self.emit(Notice(kind, message))

    def refuse(self, refusal: Refusal) -> Chunks:
        """A live printer gets the fault at once, so that it can stop before a later line changes anything."""
        self.emit(Fault(refusal.kind, refusal.message))
        if not self._sink.looks_ahead:
            yield self.take_chunk()

    def barrier(self, event: Barrier) -> Chunks:
        """End the chunk with this event. By the time that this returns, the sink has performed it."""
        self.emit(event)
        yield self.take_chunk()

    def ask(self, question: Question) -> ChunksThen[Any]:
        """The printer's reply, or None where there is no printer."""
        yield from self.barrier(question)
        return question.reply.value

    def move(self, speed_mm_s: float, **words: float) -> Chunks:
        """Go to machine coordinates `X`, `Y` and `Z`, feeding `E` mm. No mode or factor applies."""
        return self.run_words(moving.MACHINE_MOVE, {**words, "F": speed_mm_s})

    def dwell(self, seconds: float) -> Chunks:
        """Come to rest, and wait."""
        return self.run_words(moving.DWELL, {"P": seconds})

    def run_words(self, action: int, words: dict[str, float]) -> Chunks:
        while True:
            outcome, _ = self._run_kernel(*self._shapes.make_line(action, words), 0, -1)
            if outcome in _REFUSALS:
                raise Refusal(*_REFUSALS[outcome])
            if not (yield from self._serve(outcome)):
                return

    def take_chunk(self) -> Chunk:
        """Close the open chunk."""
        cursor = self._cursor
        repeats = [Placed(0, Source(line), fault) for line, fault in self._shapes.repeated_faults()]
        events = [*repeats, *self._events] if repeats else self._events
        chunk = Chunk(join_moves(self._moves[: cursor["count"]]) if cursor["count"] else NO_MOVES, events)
        self._events = []
        cursor["count"] = 0
        cursor["until_s"] = self.state["nominal_s"] + self._chunk_s
        return chunk

    # The loop round the kernel.

    @property
    def _is_typed(self) -> bool:
        return not (self._sink.looks_ahead or self.source.line or self.is_in_macro)

    def _run_kernel(self, lines: Any, values: Any, row: int, lines_before: int) -> tuple[int, int]:
        return moving.run_lines(
            self.toolhead.states,
            self._cursors,
            self._moves,
            self._shapes.table,
            lines,
            values,
            row,
            lines_before,
        )

    def _run_frame(
        self, frame: Frame, name: ScriptName, inner: Sequence[Frame] = (), is_new: bool = False
    ) -> Chunks:
        self._script_count += 1
        self._scripts[self._script_count] = name, frame.text
        self._scripts.pop(self._script_count - _KEPT_SCRIPTS, None)
        cursor = self._cursor
        frames = self.frames
        outer = cursor["script"], cursor["script_line"]
        cursor["script"] = self._script_count
        frames.append(frame)
        try:
            yield from self._mark() if is_new else self.run_frames(inner)
            yield from self._run_block(frame.text.encode(errors="replace") + b"\n", 0, frame)
        finally:
            frames.pop()
            cursor["script"], cursor["script_line"] = outer

    def _run_block(self, block: bytes, lines_before: int, frame: Frame) -> ChunksThen[int]:
        lines, values, line_count = self._shapes.scan(block)
        lines_done = frame.next_line - 1 - lines_before
        row = int(lines["number"].searchsorted(lines_done, "right")) if lines_done > 0 else 0
        while row < len(lines):
            outcome, row = self._run_kernel(lines, values, row, lines_before)
            if outcome == moving.DONE:
                break
            number, start, end, shape, _ = lines.item(row)
            frame.next_line = lines_before + number
            if outcome == moving.FOR_PYTHON:
                row += yield from self._run_text(block[start:end], shape, frame)
            elif outcome in _REFUSALS:
                refusal = Refusal(*_REFUSALS[outcome])
                self._learn_fault(moving.OUTCOME_ROWS + outcome, refusal)
                yield from self.refuse(refusal)
                row += 1
            elif not (yield from self._serve(outcome)):
                row += 1
        return line_count

    def _serve(self, outcome: int) -> ChunksThen[bool]:
        """Do what the kernel stopped for. True if its line has yet to be run."""
        if outcome == moving.FULL:
            yield self.take_chunk()
        elif outcome == moving.AT_WATCHED_HEIGHT and self.on_height:
            yield from self._mark()
            yield from self._as_one_step(self.on_height(float(self._cursor["watched_z_mm"])))
            yield from self._mark()
        elif outcome == moving.OFF_CIRCLE:
            self.emit(_OFF_CIRCLE)
        return outcome in (moving.FULL, moving.AT_WATCHED_HEIGHT)

    def _run_text(self, text: bytes, shape: int, frame: Frame) -> ChunksThen[bool]:
        """Run a line through the grammar. False if that taught the kernel to run it."""
        try:
            if self._shapes.actions.item(shape) == moving.UNLEARNED and self._learn(shape, text):
                return False
            if shape == OBJECT_MARK:
                command = Command(";", text.partition(b";")[2].strip().decode(errors="replace"), False)
                handler = _skip if frame is not self.frames[0] else self.on_label
            elif parsed := parse_line(text):
                command = parsed
                handler = self._handler(parsed)
            else:
                return True
            if isinstance(handler, KernelCommand):
                yield from self._perform(handler, command)
                return True
            if self._sink.marks_commands:
                self.command_text = text.decode(errors="replace")
                yield self.take_chunk()
            frame.next_line += 1
            yield from self._as_one_step(self._perform(handler, command))
            if self._after_line and frame is self.frames[0]:
                acts = self._after_line
                self._after_line = {}
                for act in acts:
                    yield from self._as_one_step(act(self))
            if self._sink.marks_commands or len(self._events) >= _CHUNK_EVENTS:
                yield self.take_chunk()
        except Refusal as refusal:
            # Owners' macros have stray marks, such as a | after {% endif %}, which Klipper passes over.
            if not (frame.origin and _STRAY_MARKS.fullmatch(text)):
                yield from self.refuse(refusal)
        return True

    def _perform(self, handler: Handler, command: Command) -> Chunks:
        """A line that is refused has changed nothing, so it can be tried again."""
        try:
            yield from handler(self, command) or ()
        except Stray as stray:
            yield from self._perform(handler, self._without(stray, command))
        except Absent as absent:
            if command.is_code or not (self.frames[-1].origin and is_gone(command.name, self.machine)):
                raise
            self.warn_once("ignored-command", f"skipped, as under Klipper: {absent.message}")

    def _without(self, stray: Stray, command: Command) -> Command:
        if set(stray.names) <= set(command.skipped):  # The handler has made a command of its own.
            raise stray
        self.warn_once("ignored-parameter", f"{stray.message}, which is skipped")
        return command._replace(skipped=(*command.skipped, *stray.names))

    def _as_one_step(self, chunks: Chunks) -> Chunks:
        self._open_commands += 1
        try:
            yield from chunks
        finally:
            self._open_commands -= 1

    def _mark(self) -> Iterable[Chunk]:
        return [self.take_chunk()] if self._sink.marks_commands else ()

    def _handler(self, command: Command) -> Handler:
        return _skip if command.name in self.ignored else self.handlers.get(command.name, self._unknown)

    def _learn(self, shape: int, text: bytes) -> bool:
        """True if the kernel can now run this shape of line. It verifies checksums itself."""
        command = parse_unverified(text)
        if command is None:
            return False
        handler = self._handler(command)
        self._shapes.actions[shape] = moving.IN_PYTHON
        try:
            if isinstance(handler, KernelCommand) and is_g_code(command):
                try:
                    words = command.words(handler.letters)
                except Stray as stray:
                    command = self._without(stray, command)
                    words = command.words(handler.letters)
                if not is_judged_by_value(command.skipped):
                    self._shapes.learn(shape, handler.action, command, words)
            elif self._is_skipped_for_good(handler) and is_named_by_shape(command):
                handler(self, command)
                self._shapes.actions[shape] = moving.SKIPPED
        except Absent as absent:
            self._learn_fault(shape, absent)  # For the job's own lines. This one may be a macro's.
            return False
        except Refusal as refusal:
            self._learn_fault(shape, refusal)
            raise
        return self._shapes.actions[shape] != moving.IN_PYTHON

    def _is_skipped_for_good(self, handler: Handler) -> bool:
        """A live printer says so each time that an unknown command is typed."""
        return handler is _skip or (handler is self._unknown and self._sink.looks_ahead)

    def _learn_fault(self, shape: int, refusal: Refusal) -> None:
        """The kernel counts the lines that repeat a fault, so that a job full of them is still quick."""
        if self._sink.looks_ahead:
            self._shapes.learn_fault(shape, Fault(refusal.kind, refusal.message))


def _skip(interpreter: Interpreter, command: Command) -> None:
    """The owner knows that this command is harmless."""


def command_named(name: str) -> Command | None:
    try:
        return parse_line(name.encode())
    except Refusal:
        return None
