"""Expands a machine's templates into G-code, within a bound on the work that one call may cause."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from gcode_host.gcode.events import CallRemote, information
from gcode_host.gcode.macros.view import PrinterView, explain
from gcode_host.gcode.status import Status
from gcode_host.gcode.syntax import Refusal
from gcode_host.motion.moves import Event
from machines.section import Script

if TYPE_CHECKING:
    from gcode_host.gcode.macros.sandbox import Sandbox

MAX_DEPTH = 40
MAX_STEPS = 300_000
_STEPS_PER_CALL = 10


class Broken(Refusal):
    """A template has failed without meaning to."""


class Emergency(Exception):
    """A template has called `action_emergency_stop`."""


class _Raised(Exception):
    """A template has called `action_raise_error`."""


class Templates:
    def __init__(
        self,
        status: Status,
        emit: Callable[[Event], None],
        forecast: Callable[[str, str], None],
        remembers_runaways: bool,
    ) -> None:
        self._status = status
        self._emit = emit
        self._forecast = forecast
        self._remembers_runaways = remembers_runaways  # A job may call one on every layer.
        self._runaways: set[str] = set()
        self._outermost = ""
        self._steps_left = MAX_STEPS
        self._actions: dict[str, Callable[..., str]] = {
            "action_respond_info": self._respond,
            "action_raise_error": _raise_error,
            "action_emergency_stop": _emergency_stop,
            "action_call_remote_method": self._call_remote,
        }

    def expand(
        self, script: Script, variables: Mapping[str, Any], callers: Sequence[str]
    ) -> tuple[str, Callable[[int], str]]:
        """The G-code, and a function that says where in the configuration each of its lines comes from."""
        self._admit(script, callers)
        try:
            self._spend(_STEPS_PER_CALL + script.text.count("\n"))
        except OverflowError as error:
            raise Refusal("macro", f"{title_of(self._outermost)}: {error}") from None
        if "{" not in script.text:
            return script.text, partial(_place, script)
        from gcode_host.gcode.macros.sandbox import TemplateFailure

        printer = PrinterView(self._status, partial(self._note_guess, script))
        try:
            expansion = self._sandbox.expand(script.text, {**variables, **self._actions, "printer": printer})
        except TemplateFailure as failure:
            if isinstance(cause := failure.__context__, Emergency):
                raise Emergency(str(cause)) from None
            refusal = Refusal if isinstance(cause, _Raised) else Broken
            raise refusal("macro", f"{_place(script, failure.line)}: {explain(failure.reason)}") from None
        self._steps_left -= expansion.text.count("\n")
        return expansion.text, lambda line: _place(script, expansion.template_line(line))

    def _admit(self, script: Script, callers: Sequence[str]) -> None:
        title = title_of(script.origin)
        if not callers:
            self._steps_left = MAX_STEPS
        self._outermost = callers[0] if callers else script.origin
        if script.origin in callers:
            circle = " > ".join([*map(title_of, callers[callers.index(script.origin) :]), title])
            raise Refusal(
                "macro",
                f"{title} calls itself ({circle}); rename_existing keeps a command that a macro replaces",
            )
        if len(callers) >= MAX_DEPTH:
            raise Refusal("macro", f"macros are nested over {MAX_DEPTH} deep, the limit")
        if script.origin in self._runaways:
            raise Refusal("macro", f"{title} is not expanded again, having run away before")

    @cached_property
    def _sandbox(self) -> "Sandbox":
        from gcode_host.gcode.macros.sandbox import Sandbox

        return Sandbox(self._spend)

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            if self._remembers_runaways:
                self._runaways.add(self._outermost)
            raise OverflowError(
                f"it runs away: over {MAX_STEPS:,} lines, calls and turns of loops, the limit"
            )

    def _note_guess(self, script: Script, reading: str) -> None:
        self._forecast(
            "live-reading",
            f"{title_of(script.origin)} depends on a live reading, the {reading}: this check used a "
            "prediction, and each move is checked again as it is printed",
        )

    def _respond(self, message: object) -> str:
        self._emit(information(str(message)))
        return ""

    def _call_remote(self, method: str, **parameters: Any) -> str:
        # The round trip fails here, in the macro, on a value that no client could be sent.
        self._emit(CallRemote(str(method), json.loads(json.dumps(parameters))))
        return ""


def title_of(origin: str) -> str:
    kind, _, label = origin.partition(" ")
    return label.upper() if kind == "gcode_macro" else origin and f"[{origin}]"


def _place(script: Script, line: int) -> str:
    if not script.lines:
        return title_of(script.origin)
    return f"{title_of(script.origin)} ({Path(script.file).name}:{script.file_line(line)})"


def _raise_error(message: object) -> NoReturn:
    raise _Raised(str(message))


def _emergency_stop(message: object = "action_emergency_stop") -> NoReturn:
    raise Emergency(str(message))
