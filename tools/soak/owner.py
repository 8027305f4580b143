"""An owner who makes any request, by any route, at any moment, and keeps count of what was accepted."""

import random
import signal
from functools import partial

from gcode_host.api import Attendant, HostError
from gcode_host.printer.printer import Printer
from gcode_host.sim.beads import Tuning
from gcode_host.sim.world import World
from tools.soak.jobs import OBJECT_RADIUS_MM, Job, macro

# How often each is drawn.
ACTS = {
    "pause": 14,
    "resume": 10,
    "stop": 5,
    "cancel": 0.7,
    "restart": 2,
    "start": 1,
    "babystep": 4,
    "speed": 3,
    "flow": 3,
    "exclude": 3,
    "type": 8,
}

_COMMANDS = {
    "pause": "PAUSE",
    "resume": "RESUME",
    "cancel": "CANCEL_PRINT",
    "restart": "FIRMWARE_RESTART",
    "start": "SDCARD_PRINT_FILE FILENAME=job.gcode",
}
_CODES = {"pause": ("M25", "M600"), "resume": ("M24",), "restart": ("RESTART",)}
_SIGNALS = {"pause": signal.SIGUSR1, "resume": signal.SIGUSR2, "stop": signal.SIGTERM}
_SCRIPTS = (
    *("M105", "M400", "G4 P1500", "QUERY_ENDSTOPS", "M104 S210", "M109 S200", "M106 S30"),
    *("G28", "M84", "JOG", "CLEAR_PAUSE", "G1 X900", "G91\nG1 Z500\nG90", "G91", "M82", "M83", "G92 E7"),
)
_BABYSTEP_MM = 0.05
_SPEEDS, _FLOWS = (0.7, 1.0, 1.3), (0.9, 1.0, 1.1)
_LAG_S, _PAUSED_LAG_S = 4.5, 0.2  # of the path, before a change must show
_LOOK_S = 0.5
_LOOKS_TO_ARRIVE = 4  # for a request that has no answer

ROUTE_SECTIONS = "".join(
    macro(f"ASK_{request}", f"M117 asking\nDO_{request}")
    + macro(f"DO_{request}", command)
    + f"[gcode_button {request}]\npin: ^PA{pin}\npress_gcode: {command}\n"
    + f"[delayed_gcode {request}]\ngcode: {command}\n"
    for pin, (request, command) in zip((0, 1, 3, 5, 7), _COMMANDS.items(), strict=True)
) + macro("JOG", "{% if printer.pause_resume.is_paused %}\nG91\nG1 Z2 F1200\nG90\n{% endif %}")

# As most owners' are: the lift takes no heed of the dome, and filament moves only if the nozzle is hot.
OWNERS_MACROS = (
    macro(
        "PAUSE",
        "PAUSE_BASE\nG91\n{% if printer.extruder.can_extrude %}\nG1 E-2 F2100\n{% endif %}\n"
        "G1 Z8 F900\nG90\nG1 X0 Y-30 F6000",
        "rename_existing: PAUSE_BASE\n",
    )
    + macro(
        "RESUME",
        "G91\n{% if printer.extruder.can_extrude %}\nG1 E2 F2100\n{% endif %}\nRESUME_BASE",
        "rename_existing: RESUME_BASE\n",
    )
    + macro("CANCEL_PRINT", "TURN_OFF_HEATERS\nCANCEL_BASE\nG28", "rename_existing: CANCEL_BASE\n")
    + macro("M220", "M220.1 {rawparams}", "rename_existing: M220.1\n")
)


class Owner(Attendant):
    """Whatever is left paused, this one resumes after a while."""

    can_resume = True

    def __init__(self, world: World, job: Job, seed: int, delay_s: float) -> None:
        self.printer: Printer | None = None
        self.story: list[str] = []
        self.tunings = [Tuning()]
        self.acts = 0
        self.resumed_s: list[float] = []
        """When a job was found paused, and resumed."""
        self.says_yes = True
        self._world, self._job, self._delay_s = world, job, delay_s
        self._random = random.Random(f"{seed} owner")
        self._unanswered = self._unanswered_changes = self._looks_to_wait = 0
        self._paused_since_s = 0.0

    @property
    def is_waiting(self) -> bool:
        """Whether something that was asked for may be yet to happen."""
        return bool(self._unanswered or self._looks_to_wait)

    @property
    def is_tuning(self) -> bool:
        """Whether a change is on its way, or too new for the journal to be sure to have it."""
        return bool(self._unanswered_changes) or self._world.now_s() - self.tunings[-1].at_s < _LOOK_S

    def hear(self, line: str) -> None:
        self.story.append(f"{self._world.now_s():8.2f} {line}")

    def confirm(self, warning: str) -> bool:
        self.hear(f"{warning} {'YES' if self.says_yes else 'NO'}")
        return self.says_yes

    def attach(self, printer: Printer) -> None:
        self.printer = printer
        self.acts += 1
        self._unanswered = self._unanswered_changes = 0
        self._looks_to_wait = _LOOKS_TO_ARRIVE
        self._paused_since_s = self._world.now_s()
        printer.loop.call_every(_LOOK_S, partial(self._look, printer))

    def act(self, kind: str, pick: int) -> None:
        self.acts += 1
        self._looks_to_wait = _LOOKS_TO_ARRIVE
        if kind in _COMMANDS or kind == "stop":
            self._request(kind, pick)
        elif kind == "type":
            self._type(_SCRIPTS[pick % len(_SCRIPTS)])
        elif kind == "speed":
            speed = _SPEEDS[pick % len(_SPEEDS)]
            self._type(f"M220 S{100 * speed:.0f}", speed=speed)
        elif kind == "flow":
            flow = _FLOWS[pick % len(_FLOWS)]
            self._type(f"M221 S{100 * flow:.0f}", flow=flow)
        elif kind == "babystep" and not self._unanswered_changes:
            # A step goes back towards 0, so that the nozzle never digs into its own layer.
            raised_mm = self.tunings[-1].raised_mm
            step_mm = -raised_mm or (_BABYSTEP_MM if pick % 2 else -_BABYSTEP_MM)
            self._type(f"SET_GCODE_OFFSET Z_ADJUST={step_mm} MOVE=1", raised_mm=raised_mm + step_mm)
        elif kind == "exclude" and self._job.objects and not self._unanswered_changes:
            name, x_mm, y_mm = self._job.objects[pick % len(self._job.objects)]
            left_out = (*self.tunings[-1].left_out, (x_mm, y_mm, OBJECT_RADIUS_MM))
            self._type(f"EXCLUDE_OBJECT NAME={name}", left_out=left_out)

    def _look(self, printer: Printer) -> None:
        now_s = self._world.now_s()
        self._looks_to_wait = max(self._looks_to_wait - 1, 0)
        if printer.state != "paused" or self.is_waiting:
            self._paused_since_s = now_s
        elif now_s - self._paused_since_s > self._delay_s:
            self.resumed_s.append(now_s)
            self.act("resume", self._random.randrange(2520))

    def _request(self, request: str, pick: int) -> None:
        routes = {}
        if command := _COMMANDS.get(request):
            scripts = (
                *(command, f"M117 asking\n{command}", f"ASK_{request}", *_CODES.get(request, ())),
                f"UPDATE_DELAYED_GCODE ID={request} DURATION=0.3",
            )
            routes = {script: partial(self._type, script) for script in scripts}
            routes["button"] = partial(self._press, request)
        if request in _SIGNALS:
            routes["signal"] = partial(self._signal, _SIGNALS[request])
        if request in ("pause", "resume", "cancel", "stop"):
            routes["method"] = partial(self._call, request)
        list(routes.values())[pick % len(routes)]()

    def _press(self, name: str) -> None:
        self.hear(f"OWNER presses {name}")
        button = self._world.buttons[name]
        button.press()
        self._world.at(self._world.now_s() + 0.2, partial(button.press, False))

    def _signal(self, number: signal.Signals) -> None:
        self.hear(f"OWNER sends {number.name}")
        signal.raise_signal(number)

    def _call(self, method: str) -> None:
        self.hear(f"OWNER calls {method}")
        self._unanswered += 1
        getattr(self.printer, method)(partial(self._note_answer, {}))

    def _type(self, script: str, **change: object) -> None:
        assert self.printer is not None
        self.hear(f"OWNER types {script!r}")
        self._unanswered += 1
        self._unanswered_changes += bool(change)
        self.printer.submit(script, partial(self._note_answer, change))

    def _note_answer(self, change: dict[str, object], error: HostError | None) -> None:
        self._unanswered -= 1
        self._unanswered_changes -= bool(change)
        self._looks_to_wait = _LOOKS_TO_ARRIVE
        if change and error is None and self.printer and self.printer.state in ("printing", "paused"):
            self.hear(f"OWNER has changed {change}")
            lag_s = _PAUSED_LAG_S if self.printer.state == "paused" else _LAG_S * max(_SPEEDS)
            self.tunings.append(self.tunings[-1]._replace(at_s=self._world.now_s(), lag_s=lag_s, **change))
