"""Switches that the board watches: buttons, the kill pin and filament sensors."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gcode_host.link.board import Board
from gcode_host.link.loop import Loop, Timer
from gcode_host.printer.hardware.conversions import pulled_up_ohm
from gcode_host.printer.hardware.sensors import AnalogInput
from gcode_host.printer.hardware.setup import ButtonGroup
from gcode_host.printer.hardware.timed import confirm_timed
from gcode_host.protocol.dictionary import Fields

_SCAN_S = 0.002
_SCANS_BEFORE_RESEND = 50
_LADDER_REPORT_S = 0.03


OnLevel = Callable[[bool], None]


class ButtonBank:
    """Up to eight pins. The board repeats each change until it is acknowledged."""

    def __init__(self, group: ButtonGroup, board: Board, loop: Loop, handlers: Sequence[OnLevel]) -> None:
        self._oid = group.oid
        self._board = board
        self._loop = loop
        self._handlers = handlers
        self._inverted = sum(pin.inverted << bit for bit, pin in enumerate(group.pins))
        self._active = 0
        self._seen = 0
        self._is_listening = False
        board.link.listen("buttons_state", group.oid, self._on_state)

    def start(self) -> None:
        """The board starts from every pin inactive, and soon reports those that are not."""
        self._is_listening = False
        confirm_timed(self._board, self._loop, self._encode_query)
        self._is_listening = True
        self._seen = 0
        self._change(0)

    def _encode_query(self, ticks: int) -> bytes:
        return self._board.dictionary.encode(
            "buttons_query",
            oid=self._oid,
            clock=ticks,
            rest_ticks=self._board.ticks(_SCAN_S),
            retransmit_count=_SCANS_BEFORE_RESEND,
            invert=self._inverted,
        )

    def _on_state(self, fields: Fields) -> None:
        fresh = fields["state"][(self._seen - fields["ack_count"]) & 0xFF :]
        if fresh and self._is_listening:
            self._seen += len(fresh)
            self._board.send("buttons_ack", oid=self._oid, count=len(fresh))
            for levels in fresh:
                self._change(levels ^ self._inverted)

    def _change(self, active: int) -> None:
        changed = active ^ self._active
        self._active = active
        for bit, handler in enumerate(self._handlers):
            if changed >> bit & 1:
                handler(bool(active >> bit & 1))


class Switch:
    """A debounced input. `on_change` is called from the loop, so it must only take note."""

    def __init__(self, loop: Loop, debounce_s: float) -> None:
        self.is_active = False
        self.on_change: OnLevel | None = None
        self._loop = loop
        self._debounce_s = debounce_s
        self._level = False
        self._timer: Timer | None = None
        self._is_quiet = True

    def set_level(self, level: bool) -> None:
        if level == self._level:
            return
        self._level = level
        if self._timer is not None:
            self._timer.cancel()
        if self._is_quiet or not self._debounce_s:
            self._settle()
        else:
            self._timer = self._loop.call_later(self._debounce_s, self._settle)

    def keep_quiet(self, is_quiet: bool) -> None:
        """While the board is starting, a report tells how things are, not that they changed."""
        self._is_quiet = is_quiet

    def _settle(self) -> None:
        if self._level != self.is_active:
            self.is_active = self._level
            if self.on_change is not None and not self._is_quiet:
                self.on_change(self.is_active)


class Rung(NamedTuple):
    range_ohm: tuple[float, float]
    pullup_ohm: float
    on_level: OnLevel


class ButtonLadder:
    """Buttons on one analog pin, told apart by their resistors."""

    def __init__(self, board: Board, oid: int, loop: Loop, rungs: Sequence[Rung]) -> None:
        self._input = AnalogInput(board, oid, self._on_reading)
        self._loop = loop
        self._rungs = rungs

    def start(self) -> None:
        self._input.prepare()
        self._input.start(self._loop, _LADDER_REPORT_S, (0, self._input.full_sum))

    def _on_reading(self, _: float, reading: float) -> None:
        for (low_ohm, high_ohm), pullup_ohm, on_level in self._rungs:
            on_level(low_ohm < pulled_up_ohm(reading, pullup_ohm) < high_ohm)
