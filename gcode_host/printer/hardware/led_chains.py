"""Chains of LEDs. Their bytes go out a piece at a time, in the share of the line that steps leave free."""

from collections import deque
from collections.abc import Sequence

from gcode_host.link.board import Board
from gcode_host.link.loop import Loop, Timer
from gcode_host.protocol.dictionary import Fields
from machines.sections.led import Color

_PIECE_BYTES = 24
_FRAME_BYTES = 5
_SHARE_OF_LINE = 0.08
_USB_BYTES_PER_S = 200_000
_LEAST_STEP_SLACK_S = 0.15
_GIVE_WAY_S = 0.05
_QUICK_RETRIES = 8


class Chain:
    """Only the latest colours are sent: those that came while a frame was on its way are passed over."""

    def __init__(self, board: Board, oid: int, loop: Loop) -> None:
        self._board = board
        self._oid = oid
        self._loop = loop
        self._wanted = b""
        self._sent = b""  # what the board has, or is being given
        self._pieces: deque[bytes] = deque()
        self._timer: Timer | None = None

    def show(self, colors: Sequence[Color]) -> None:
        self._wanted = self._encode(colors)
        if self._timer is None:
            self._send_next()

    def forget(self) -> None:
        """The board may have lost what it was sent."""
        self._sent = b""
        self._pieces.clear()

    def flush(self) -> None:
        """All that is left, at once, since the host is closing."""
        while self._has_more():
            self._send_piece()

    def _has_more(self) -> bool:
        if not self._board.is_running:
            self.forget()
        elif not self._pieces and self._wanted != self._sent:
            self._pieces.extend(self._commands(self._wanted))
            self._sent = self._wanted
        return bool(self._pieces)

    def _send_next(self) -> None:
        self._timer = None
        if not self._has_more():
            return
        wait_s = _GIVE_WAY_S
        if self._board.link.step_slack_s() >= _LEAST_STEP_SLACK_S:
            baud = int(self._board.dictionary.constants.get("SERIAL_BAUD", 0))
            wait_s = (len(self._pieces[0]) + _FRAME_BYTES) / (
                _SHARE_OF_LINE * (baud / 10 or _USB_BYTES_PER_S)
            )
            self._send_piece()
        self._timer = self._loop.call_later(wait_s, self._send_next)

    def _send_piece(self) -> None:
        self._board.link.send(self._pieces.popleft())

    def _encode(self, colors: Sequence[Color]) -> bytes:
        raise NotImplementedError

    def _commands(self, data: bytes) -> list[bytes]:
        raise NotImplementedError


class Neopixels(Chain):
    """The board keeps a buffer, so only the pieces that differ are sent before it is told to show them."""

    def __init__(self, color_orders: Sequence[str], board: Board, oid: int, loop: Loop) -> None:
        super().__init__(board, oid, loop)
        self._channels = [["RGBW".index(letter) for letter in order] for order in color_orders]
        self._show_command = board.dictionary.encode("neopixel_send", oid=oid)
        self._failures = 0
        board.link.listen("neopixel_result", oid, self._on_result)

    def show(self, colors: Sequence[Color]) -> None:
        if self._failures and not self._pieces:
            self._pieces.append(self._show_command)
        super().show(colors)

    def _encode(self, colors: Sequence[Color]) -> bytes:
        pairs = zip(colors, self._channels, strict=True)
        return bytes(_level(color[channel]) for color, channels in pairs for channel in channels)

    def _commands(self, data: bytes) -> list[bytes]:
        pieces = (slice(start, start + _PIECE_BYTES) for start in range(0, len(data), _PIECE_BYTES))
        updates = [
            self._board.dictionary.encode("neopixel_update", oid=self._oid, pos=piece.start, data=data[piece])
            for piece in pieces
            if data[piece] != self._sent[piece]
        ]
        return [*updates, self._show_command]

    def _on_result(self, fields: Fields) -> None:
        """A step's interrupt can cut the pulses short. After a few tries, the next `show` tries again."""
        self._failures = 0 if fields["success"] else self._failures + 1
        if 0 < self._failures <= _QUICK_RETRIES and not self._pieces:
            self._pieces.append(self._show_command)
            if self._timer is None:
                self._send_next()


class Dotstars(Chain):
    def _encode(self, colors: Sequence[Color]) -> bytes:
        """A start word, then each LED at full brightness, then half a clock pulse for each to pass it on."""
        leds = (bytes([0xFF, _level(blue), _level(green), _level(red)]) for red, green, blue, _ in colors)
        return bytes(4) + b"".join(leds) + bytes(4 * (len(colors) // 64 + 2))

    def _commands(self, data: bytes) -> list[bytes]:
        return [
            self._board.dictionary.encode("spi_send", oid=self._oid, data=data[start : start + _PIECE_BYTES])
            for start in range(0, len(data), _PIECE_BYTES)
        ]


def _level(share: float) -> int:
    return int(share * 255 + 0.5)
