"""Words for the owner, marked as front ends expect them."""

import logging
from collections.abc import Callable, Iterable

from gcode_host.dryrun.wording import printable

_log = logging.getLogger(__name__)

_PROMPT = "// action:prompt_"


class Console:
    def __init__(self) -> None:
        self.listeners: list[Callable[[str], object]] = []
        self.open_prompt: list[str] = []
        """The lines of the host's own dialog, for a front end that comes later."""

    def say(self, text: str) -> None:
        _log.info("%s", text)
        for listener in self.listeners:
            listener(text)

    def inform(self, text: str) -> None:
        self.say("// " + text.replace("\n", "\n// "))

    def complain(self, text: str) -> None:
        self.say("!! " + text.replace("\n", "\n!! "))

    def prompt(self, title: str, texts: Iterable[str], buttons: Iterable[tuple[str, str, bool]]) -> None:
        """Open a dialog. A button has a label and a command, and may be the one that is advised."""
        actions = [f"begin {title}", *(f"text {printable(text)}" for text in texts), "button_group_start"]
        for label, command, is_advised in buttons:
            actions.append(f"button {label}|{command}|{'primary' if is_advised else 'secondary'}")
        self.open_prompt = [_PROMPT + action for action in (*actions, "button_group_end", "show")]
        for line in self.open_prompt:
            self.say(line)

    def end_prompt(self) -> None:
        if self.open_prompt:
            self.open_prompt = []
            self.say(f"{_PROMPT}end")
