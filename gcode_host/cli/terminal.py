"""Lines and keys, fed to a printer. A thread reads them, so the loop never waits."""

import math
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from gcode_host.cli import dashboard
from gcode_host.cli.dialog import PREFIX, Dialog
from gcode_host.cli.keys import ADJUSTMENTS, HINTS, Key
from gcode_host.dryrun.wording import printable
from gcode_host.errors import HostError

if TYPE_CHECKING:
    from gcode_host.cli.screen import Screen, Words
    from gcode_host.printer.printer import Printer

OnDone = Callable[[HostError | None], object]

MAX_LINE_CHARACTERS = 100_000
POLL_S = 0.05
_REFRESH_S = 0.25
_KEY_REPEAT_S = 0.15  # A key that is held down must not run away with the nozzle.
_SECOND_PRESS_S = 3.0
_LEAVE = ("QUIT", "EXIT")


def show(line: str, err: bool = False) -> None:
    """A console line, without the marks that are meant for front ends."""
    with suppress(OSError):  # The terminal has gone; the printer must still be left safe.
        for part in line.split("\n"):
            stream = sys.stderr if err or part.startswith("!! ") else sys.stdout
            text = part.replace("!! ", "error: ", 1) if part.startswith("!! ") else part.removeprefix("// ")
            print(printable(text), file=stream, flush=True)


def has_keyboard() -> bool:
    """A background process that read its terminal would be stopped."""
    if sys.platform == "win32" or not sys.stdin.isatty():
        return sys.stdin.isatty()
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:  # It is not this process's controlling terminal, so anyone may read it.
        return True


class Host(Protocol):
    """What a terminal drives. No call waits."""

    def status(self, name: str) -> dashboard.Fields:
        """Empty for an object that is not known."""

    def submit(self, script: str, on_done: OnDone) -> None: ...
    def start_job(self, path: Path, on_done: OnDone) -> None: ...
    def interrupt(self) -> None:
        """Ctrl-C."""

    def why_stay(self) -> str | None:
        """Why the keyboard cannot leave now."""


class LocalHost:
    """A printer in this process."""

    def __init__(self, printer: "Printer") -> None:
        self.printer = printer
        self._pressed_s = -math.inf

    def status(self, name: str) -> dashboard.Fields:
        status = self.printer.interpreter.status
        return status.get(name) if name in status.objects else {}

    def submit(self, script: str, on_done: OnDone) -> None:
        self.printer.submit(script, on_done)

    def start_job(self, path: Path, on_done: OnDone) -> None:
        self.submit(start_command(path), on_done)

    def interrupt(self) -> None:
        pressed_s = self._pressed_s
        self._pressed_s = time.monotonic()
        if self._pressed_s - pressed_s < _SECOND_PRESS_S:
            self.printer.emergency_stop("Emergency stop: a second Ctrl-C. FIRMWARE_RESTART starts again.")
        else:
            self.printer.console.inform(
                "Stopping, with the heaters off. Ctrl-C again is an emergency stop; Ctrl-D leaves."
            )
            self.printer.stop()

    def why_stay(self) -> str | None:
        if self.printer.state in ("printing", "paused"):
            return "Leaving would end the job. Ctrl-C stops it, and CANCEL_PRINT cancels it."
        return None


def start_command(path: Path) -> str:
    quote = "'" if '"' in str(path) else '"'
    return f"SDCARD_PRINT_FILE FILENAME={quote}{path}{quote}"


class Terminal:
    """A keyboard's lines are passed on as they come, so M112 overtakes a wait. A pipe's go one by one."""

    def __init__(self, words: "Words | None" = None, is_hurried: bool = False) -> None:
        """`words` replace the printer's own completions. A hurried printer is simulated, with no clock."""
        self.refusals = 0
        self.has_ended = False
        self.is_keyboard = has_keyboard()
        self.unfinished = 0
        self._is_hurried = is_hurried
        self._inputs: queue.Queue[str | Key | None] = queue.Queue(0 if self.is_keyboard else 1)
        self._has_input = threading.Event()
        self._dialog = Dialog()
        self._status = dashboard.read_status(lambda name: {})
        self._refreshed_s = self._adjusted_s = -math.inf
        self._screen: Screen | None = None
        if self.is_keyboard and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            from gcode_host.cli import screen

            self._screen = screen.Screen(words or self._completions, self._put)
        else:
            threading.Thread(target=self._read_lines, name="input", daemon=True).start()

    @property
    def has_screen(self) -> bool:
        return self._screen is not None

    def close(self) -> None:
        if self._screen:
            self._screen.close()

    def hear(self, text: str, show: Callable[[str], object] = show) -> None:
        """Lines of the printer's console."""
        for line in text.split("\n"):
            if not line.startswith(PREFIX):
                show(line)
            elif self._dialog.hear(line) and not self._screen:
                show("\n".join(self._dialog.rows))

    def poll(self, host: Host, rewrite: Callable[[str], str] = str) -> None:
        """Pass on what has been typed, and bring the screen up to date."""
        self._has_input.clear()
        for _ in range(self._inputs.qsize()):
            if not (self.has_ended or self._is_pipe_waiting(host)):
                self._take(self._inputs.get(), host, rewrite)
        if self._screen and time.monotonic() - self._refreshed_s >= _REFRESH_S:
            self._refresh(self._screen, host)

    def run(
        self, printer: "Printer", is_over: Callable[[], object], rewrite: Callable[[str], str] = str
    ) -> None:
        """Until the input ends, or the condition holds."""
        self.unfinished = 0
        self._dialog = Dialog()
        host = LocalHost(printer)

        def poll() -> None:
            if not is_over():
                self.poll(host, rewrite)
            if self.has_ended and self.unfinished:
                self.unfinished = 0
                printer.stop()

        timer = printer.loop.call_every(POLL_S, poll)
        try:
            while not (self.has_ended or is_over()):
                if self._is_hurried and not (self.unfinished or self._is_pipe_waiting(host)):
                    self._has_input.wait(POLL_S)  # It hurries only while it has work.
                poll()
                printer.run_until(is_over, POLL_S)
        finally:
            timer.cancel()

    def _is_pipe_waiting(self, host: Host) -> bool:
        """A pipe's next line waits for the last, and for a job to end or pause."""
        if self.is_keyboard:
            return False
        return bool(self.unfinished) or host.status("print_stats").get("state") == "printing"

    def _take(self, typed: str | Key | None, host: Host, rewrite: Callable[[str], str]) -> None:
        if typed is None:
            self.has_ended = True
        elif isinstance(typed, Key):
            self._press(typed, host)
        elif len(typed) > MAX_LINE_CHARACTERS:
            self.refusals += 1
            self.has_ended = not self.is_keyboard
            show(f"!! A line has over {MAX_LINE_CHARACTERS:,} characters, the limit.")
        elif typed.strip():
            self._enter(rewrite(typed).strip(), host)

    def _enter(self, line: str, host: Host) -> None:
        """The terminal has a few words of its own, which give way to macros of those names."""
        word, _, rest = line.partition(" ")
        word = "" if word.upper() in host.status("gcode").get("commands", ()) else word.upper()
        if word in _LEAVE:
            self._press(Key.LEAVE, host)
        elif word == "OBJECTS":
            show(dashboard.list_objects(dashboard.read_status(host.status)), err=self.is_keyboard)
        elif word == "PRINT" and not rest:
            self.refusals += 1
            show("!! Give the job's file, as in: PRINT part.gcode")
        elif word == "PRINT":
            self.unfinished += 1
            host.start_job(Path(os.path.expanduser(rest.strip().strip("\"'"))), self._note_done)  # noqa: PTH111 (never raises)
        else:
            self._submit(line, host)

    def _press(self, key: Key, host: Host) -> None:
        if key is Key.INTERRUPT:
            host.interrupt()
        elif key is Key.LEAVE:
            if self.is_keyboard and (reason := host.why_stay()):
                show(reason, err=True)
            else:
                self.has_ended = True
        elif host.status("print_stats").get("state") not in ("printing", "paused"):
            show("That key acts on a job, and there is none.", err=True)
        elif key is Key.PAUSE:
            self._submit("PAUSE", host)
        elif self.unfinished:  # Presses must not pile up unseen, and then act all at once.
            show("That key does nothing until the last line is done.", err=True)
        elif time.monotonic() - self._adjusted_s >= _KEY_REPEAT_S:
            self._adjusted_s = time.monotonic()
            line = ADJUSTMENTS[key](host.status("gcode_move"))
            show(f"> {line}", err=True)
            self._submit(line, host)

    def _submit(self, script: str, host: Host) -> None:
        self.unfinished += 1
        host.submit(script, self._note_done)

    def _note_done(self, error: HostError | None) -> None:
        self.unfinished = max(self.unfinished - 1, 0)
        self.refusals += error is not None

    def _refresh(self, screen: "Screen", host: Host) -> None:
        self._refreshed_s = time.monotonic()
        self._status = dashboard.read_status(host.status)
        share_done, progress = dashboard.progress(self._status)
        screen.panel = screen.panel._replace(
            share_done=share_done,
            progress=f"{progress}  (busy)" if self.unfinished else progress,
            readings=dashboard.readings(self._status),
            hint=HINTS.get(dashboard.job_state(self._status), ""),
            dialog=tuple(self._dialog.rows),
        )

    def _completions(self, before: str) -> Iterable[str]:
        own = () if before.strip() else ("OBJECTS", "PRINT", "QUIT")
        return {*own, *dashboard.completions(self._status, before)}

    def _put(self, typed: str | Key | None) -> None:
        self._inputs.put(typed)
        self._has_input.set()

    def _read_lines(self) -> None:
        # Not sys.stdin itself: Python cannot exit while a thread holds that one's lock.
        stream = open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False)  # noqa: SIM115
        with suppress(OSError):
            while line := stream.readline(MAX_LINE_CHARACTERS + 1):
                self._put(line)
        self._put(None)


@contextmanager
def open_terminal(words: "Words | None", is_hurried: bool) -> Iterator[Terminal]:
    with closing(Terminal(words, is_hurried)) as terminal:
        yield terminal
