"""A prompt below a printer's live state. It has a thread of its own, so a stuck terminal stalls no motor."""

import io
import re
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from functools import partial
from typing import NamedTuple

from platformdirs import user_state_path
from prompt_toolkit import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.layout.menus import MultiColumnCompletionsMenu
from prompt_toolkit.output import create_output
from prompt_toolkit.widgets import SearchToolbar, TextArea

from gcode_host.cli.keys import BINDINGS, Key
from gcode_host.dryrun.wording import printable

Words = Callable[[str], Iterable[str]]

_BAR_COLUMNS = 20
_KEPT_LINES = 2000
_CLOSE_S = 2.0
_TICK_S = 0.05


class Panel(NamedTuple):
    share_done: float | None = None  # None with no job
    progress: str = ""
    readings: str = ""
    hint: str = ""
    dialog: tuple[str, ...] = ()


class _Completer(Completer):
    def __init__(self, words: Words) -> None:
        self._words = words

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        text = document.text_before_cursor
        if text.upper().startswith("PRINT "):
            path = Document(text.partition(" ")[2].lstrip())
            yield from PathCompleter(expanduser=True).get_completions(path, complete_event)
            return
        start = re.split(r"[\s=]", text)[-1]
        for word in sorted(self._words(text[: len(text) - len(start)])):
            if word.upper().startswith(start.upper()):
                yield Completion(word, -len(start))


class _Printed(io.TextIOBase):
    """Stands in for a standard stream, and keeps whole lines for the screen to show."""

    def __init__(self, lines: deque[str]) -> None:
        self._lines, self._open_line = lines, ""

    def write(self, text: str) -> int:
        *lines, self._open_line = (self._open_line + text).split("\n")
        self._lines.extend(lines)
        return len(text)


class Screen:
    """While it is open, whatever is printed to the terminal appears above it."""

    def __init__(self, words: Words, take: Callable[[str | Key | None], object]) -> None:
        """`take` gets each line and key, on the screen's thread, and None if the terminal goes."""
        self.panel = self._drawn = Panel()
        self._take = take
        self._printed: deque[str] = deque(maxlen=_KEPT_LINES)
        self._is_closing = False
        self._output = create_output(sys.stderr)
        self._output.enable_cpr = False  # type: ignore[attr-defined]  # The screen needs no room below it.
        search = SearchToolbar()
        self._line = TextArea(
            prompt="> ",
            multiline=False,
            history=_history(),
            completer=_Completer(words),
            complete_while_typing=False,
            search_field=search,
            accept_handler=self._accept,
        )
        panel = Window(FormattedTextControl(self._panel_text), wrap_lines=True, dont_extend_height=True)
        self._app: Application[None] = Application(
            Layout(HSplit([panel, self._line, search, MultiColumnCompletionsMenu()]), self._line),
            key_bindings=self._key_bindings(),
            output=self._output,
            erase_when_done=True,
        )
        self._redirections = ExitStack()
        self._redirections.enter_context(redirect_stderr(_Printed(self._printed)))
        if sys.stdout.isatty():
            self._redirections.enter_context(redirect_stdout(_Printed(self._printed)))
        self._thread = threading.Thread(target=self._run, name="screen", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Give the terminal back in its usual mode."""
        self._is_closing = True
        self._thread.join(_CLOSE_S)
        self._redirections.close()

    def _run(self) -> None:
        try:
            with suppress(EOFError, OSError):
                self._app.run(self._tick, handle_sigint=False, set_exception_handler=False)
        finally:
            self._take(None)

    def _tick(self) -> None:
        assert self._app.loop is not None
        with suppress(OSError):
            if self._printed:
                self._print_above()
        if self._is_closing:
            self._app.exit()
            return
        if self.panel != self._drawn:
            self._app.invalidate()
        self._app.loop.call_later(_TICK_S, self._tick)

    def _print_above(self) -> None:
        """The library's own way leaves raw mode meanwhile, and would garble what is being typed."""
        self._app.renderer.erase()
        while self._printed:
            line = self._printed.popleft()
            self._output.write_raw("\x1b[31m" if line.startswith("error: ") else "")
            self._output.write(line)
            self._output.reset_attributes()
            self._output.write("\r\n")
        self._output.flush()
        self._app.invalidate()

    def _panel_text(self) -> StyleAndTextTuples:
        panel = self._drawn = self.panel
        columns = self._output.get_size().columns
        text: StyleAndTextTuples = [("fg:ansibrightblack", "─" * (columns - 1) + "\n")]
        for number, row in enumerate(panel.dialog):
            text.append(("" if number else "bold fg:ansiyellow", f"{printable(row)}\n"))
        if panel.dialog:
            text.append(("", "\n"))
        if panel.share_done is not None:
            filled = round(panel.share_done * _BAR_COLUMNS)
            text += [
                ("fg:ansigreen", "█" * filled),
                ("fg:ansibrightblack", "░" * (_BAR_COLUMNS - filled) + " "),
            ]
        text += [("bold", f"{printable(panel.progress)}\n"), ("", printable(panel.readings))]
        if panel.hint:
            text.append(("italic", f"\n{panel.hint}"))
        return text

    def _accept(self, buffer: Buffer) -> bool:
        self._printed.extend(f"> {printable(line)}" for line in buffer.text.splitlines())
        self._take(buffer.text)
        return False

    def _key_bindings(self) -> KeyBindings:
        bindings = KeyBindings()
        for name, key in BINDINGS.items():
            bindings.add(name, eager=True)(partial(self._press, key))
        bindings.add("c-d", filter=Condition(lambda: not self._line.text))(partial(self._press, Key.LEAVE))
        return bindings

    def _press(self, key: Key, event: KeyPressEvent) -> None:
        if key is Key.INTERRUPT:
            self._line.buffer.reset()
        self._take(key)


def _history() -> History:
    path = user_state_path("gcode-host") / "console-history"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
    except OSError:
        return InMemoryHistory()
    return FileHistory(path)
