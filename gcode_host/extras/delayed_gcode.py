"""`[delayed_gcode]`"""

from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING

from gcode_host.extras.timer_forecast import Countdowns, count_down, excusing_faults, forget_countdowns
from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.macros.running import run_uncalled
from gcode_host.gcode.session import Settings
from gcode_host.gcode.syntax import Command
from gcode_host.motion.moves import Event
from machines.model import Machine

if TYPE_CHECKING:
    from gcode_host.printer.machinery import Machinery

# Scripts due this soon prepare the machine, as by loading an offset, so they run before anything else.
START_UP_S = 10.0


class StartUp(Settings):
    has_run: bool = False


class SetTimer(Event, frozen=True):
    is_kept = True
    is_allowed_after_fault = True

    name: str  # a key of `Machine.delayed_gcodes`
    duration_s: float  # 0 stops it


def install(interpreter: Interpreter) -> None:
    interpreter.session.add(StartUp())
    interpreter.session.declare(SetTimer, _first_timers(interpreter.machine))
    interpreter.handlers["UPDATE_DELAYED_GCODE"] = _set_timer
    interpreter.session.add(Countdowns())
    interpreter.before_job += [partial(start_up, interpreter), partial(forget_countdowns, interpreter)]


def attach(machinery: "Machinery") -> None:
    due_s: dict[str, float] = {}

    def set_timer(event: SetTimer) -> None:
        due_s.pop(event.name, None)
        if event.duration_s:
            due_s[event.name] = machinery.loop.now_s() + event.duration_s

    def poll() -> None:
        name = min(due_s, key=due_s.__getitem__, default=None)
        if name is not None and due_s[name] <= machinery.loop.now_s():
            del due_s[name]
            script = machinery.machine.delayed_gcodes[name].script
            machinery.request_on_time(partial(_run_out, machinery.interpreter, name))
            machinery.request_on_time(partial(run_uncalled, machinery.interpreter, script))

    machinery.performers[SetTimer] = set_timer
    machinery.polls.append(poll)
    for event in _first_timers(machinery.machine):
        set_timer(event)


def start_up(interpreter: Interpreter) -> Chunks:
    """Run, once, the scripts that are due as soon as the printer is ready."""
    if interpreter.session[StartUp].has_run:
        return
    interpreter.session[StartUp].has_run = True
    for delayed in sorted(interpreter.machine.delayed_gcodes.values(), key=attrgetter("initial_duration_s")):
        if 0 < delayed.initial_duration_s <= START_UP_S:
            yield from map(excusing_faults, run_uncalled(interpreter, delayed.script))
            yield excusing_faults(interpreter.take_chunk())


def _first_timers(machine: Machine) -> Iterator[SetTimer]:
    for name, delayed in machine.delayed_gcodes.items():
        yield SetTimer(name, delayed.initial_duration_s if delayed.initial_duration_s > START_UP_S else 0.0)


def _run_out(interpreter: Interpreter, name: str) -> Chunks:
    """So that a resumed job does not set it again. It is apart from the script, which may be refused."""
    interpreter.emit(SetTimer(name, 0.0))
    yield interpreter.take_chunk()


def _set_timer(interpreter: Interpreter, command: Command) -> None:
    """Run a [delayed_gcode] after DURATION seconds, or with 0 not at all."""
    arguments = Arguments(command, "ID", "DURATION")
    name = arguments.choice("ID", interpreter.machine.delayed_gcodes)
    duration_s = arguments.number("DURATION", at_least=0)
    count_down(interpreter, name, duration_s)
    interpreter.emit(SetTimer(name, duration_s))
