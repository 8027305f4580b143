"""`gcode-host` in a pseudo-terminal, with someone typing."""

import contextlib
import os
import pty
import subprocess
import sys
import termios
import threading
import time

from tests.server.support import eventually

F2, F3, F4, F5, F6, F7, F8 = "\x1bOQ", "\x1bOR", "\x1bOS", "\x1b[15~", "\x1b[17~", "\x1b[18~", "\x1b[19~"
CTRL_C, CTRL_D, CTRL_U, CTRL_Z, UP = "\x03", "\x04", "\x15", "\x1a", "\x1b[A"


class Keyboard:
    def __init__(self, descriptor, process):
        self.descriptor, self.process, self.screen = descriptor, process, b""
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with contextlib.suppress(OSError):
            while data := os.read(self.descriptor, 4096):
                self.screen += data

    def wait_for(self, text, since=0):
        try:
            eventually(lambda: text.encode() in self.screen[since:], 240)
        except AssertionError:
            raise AssertionError(f"no {text!r} in {self.screen[-3000:]!r}") from None

    def type(self, keys, until="", key_s=0.0):
        """All at once, or with `key_s` between the letters. Then waits for some new text."""
        since = len(self.screen)
        for piece in keys if key_s else [keys]:
            os.write(self.descriptor, piece.encode())
            time.sleep(key_s)
        self.wait_for(until, since)


@contextlib.contextmanager
def keyboard(*arguments, **streams):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 120))
    command = [sys.executable, "-m", "gcode_host", *map(str, arguments)]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs) | streams
    with subprocess.Popen(command, env=os.environ | {"TERM": "xterm"}, **streams) as process:
        try:
            yield Keyboard(ours, process)
            assert process.poll() is None or termios.tcgetattr(theirs)[3] & termios.ECHO
        finally:
            process.kill()
            os.close(theirs)
            os.close(ours)
