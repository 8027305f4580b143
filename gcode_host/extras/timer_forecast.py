"""When a dry run rings the `[delayed_gcode]` timers that a job sets.

As in Klipper, none rings inside a line. A dry run's clock leaves out acceleration and waits for heat, so a
timer that rings in it also rings in the print, if a little sooner there.
"""

import re

from msgspec import field

from gcode_host.extras.gcode_move import restore_modes, save_modes
from gcode_host.gcode.events import Notice
from gcode_host.gcode.interpreter import Chunks, ChunksThen, Interpreter
from gcode_host.gcode.macros.running import run_uncalled
from gcode_host.gcode.session import Settings
from gcode_host.gcode.snapshot import restore, snapshot
from gcode_host.motion.moves import Chunk, Fault, Origin
from machines.model import Machine

_MOST_RINGS = 3  # of one timer outside a pause, since one that sets itself again would ring all job long
_MOST_RINGS_IN_PAUSE = 4000  # a soak of an hour may count its seconds
_RESUMES = {"RESUME", "M24", "M602"}
_SAVED_MODES = "before a timer"


class Countdowns(Settings):
    lasts_from = Origin.NOWHERE
    outlives_host = False

    due_s: dict[str, float] = field(default_factory=dict)  # in nominal time
    rings: dict[str, int] = field(default_factory=dict)


def count_down(interpreter: Interpreter, name: str, duration_s: float) -> None:
    due_s = interpreter.session[Countdowns].due_s
    due_s.pop(name, None)
    if duration_s:
        due_s[name] = float(interpreter.state["nominal_s"]) + duration_s
        interpreter.stand_in_for_owner(_ring_those_due)


def wait_for_timers(interpreter: Interpreter) -> Chunks:
    """In a pause: let timers end it, if they will. If not, the owner is taken to resume before any rings."""
    if not any(may_resume(interpreter.machine, name) for name in interpreter.session.peek(Countdowns).due_s):
        return
    yield interpreter.take_chunk()
    before = snapshot(interpreter)
    chunks: list[Chunk] = []
    for _ in range(_MOST_RINGS_IN_PAUSE):
        due_s = interpreter.session[Countdowns].due_s
        if not due_s:
            break
        name = min(due_s, key=due_s.__getitem__)
        interpreter.state["nominal_s"] = max(interpreter.state["nominal_s"], due_s.pop(name))
        chunks += _ring(interpreter, name)
        if not interpreter.status.get("pause_resume")["is_paused"]:
            yield from chunks
            return
    restore(interpreter, before)


def may_resume(machine: Machine, timer: str) -> bool:
    """Whether its script names RESUME, or a macro or timer that does."""
    scripts = {name.upper(): each.script for name, each in machine.delayed_gcodes.items()}
    named: set[str] = set()
    unread = [scripts[timer.upper()]]
    while unread:
        for word in set(re.findall(r"\w+", unread.pop().text.upper())) - named:
            named.add(word)
            unread += [scripts[word]] if word in scripts else []
            unread += [machine.macros[word].script] if word in machine.macros else []
    return bool(named & _RESUMES)


def excusing_faults(chunk: Chunk) -> Chunk:
    """A timer's line that fails, as by loading a mesh that is yet to be probed, is no fault of the job."""
    events = [
        each._replace(event=Notice("left-out", each.event.message)) if isinstance(each.event, Fault) else each
        for each in chunk.events
    ]
    return Chunk(chunk.moves, events)


def forget_countdowns(interpreter: Interpreter) -> Chunks:
    """A live printer's state holds those of another clock."""
    interpreter.session.add(Countdowns())
    return iter(())


def _ring(interpreter: Interpreter, name: str) -> ChunksThen[None]:
    yield from map(
        excusing_faults, run_uncalled(interpreter, interpreter.machine.delayed_gcodes[name].script)
    )
    yield excusing_faults(interpreter.take_chunk())


def _ring_those_due(interpreter: Interpreter) -> Chunks:
    """A script leaves a job's modes alone, and the printer brings the nozzle back to its part."""
    if interpreter.status.get("pause_resume")["is_paused"]:
        interpreter.stand_in_for_owner(_ring_those_due)
        return
    countdowns = interpreter.session[Countdowns]
    state = interpreter.state
    for name in sorted(countdowns.due_s, key=countdowns.due_s.__getitem__):
        if name in countdowns.due_s and countdowns.due_s[name] <= state["nominal_s"]:
            del countdowns.due_s[name]
            countdowns.rings[name] = countdowns.rings.get(name, 0) + 1
            if countdowns.rings[name] <= _MOST_RINGS:
                yield interpreter.take_chunk()
                position_mm = state["position_mm"].copy()
                save_modes(interpreter, _SAVED_MODES)
                yield from _ring(interpreter, name)
                has_left = bool(state["homed"] and (state["position_mm"] != position_mm).any())
                offset_mm = state["offset_mm"].copy()
                yield from restore_modes(interpreter, _SAVED_MODES, has_left and bool(state["layer"]), None)
                state["offset_mm"] = offset_mm
    if countdowns.due_s:
        interpreter.stand_in_for_owner(_ring_those_due)
