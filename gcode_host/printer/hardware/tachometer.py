"""A fan's speed, from the edges that the board counts on a pin."""

from gcode_host.gcode.status import Fields
from gcode_host.link.board import Board
from gcode_host.link.loop import Loop
from gcode_host.printer.hardware.timed import confirm_timed
from gcode_host.protocol.numbers import MASK_32
from machines.sections.fan import Fan

_TACHOMETER_REPORT_S = 1.0


class Tachometer:
    def __init__(self, config: Fan, board: Board, oid: int, loop: Loop) -> None:
        self.rpm = 0.0
        self._config = config
        self._board = board
        self._oid = oid
        self._loop = loop
        self._last: Fields | None = None
        board.link.listen("counter_state", oid, self._on_state)

    def start(self) -> None:
        board = self._board
        self._last = None
        values = {
            "oid": self._oid,
            "poll_ticks": board.ticks(self._config.tachometer_poll_s),
            "sample_ticks": board.ticks(_TACHOMETER_REPORT_S),
        }
        confirm_timed(
            board, self._loop, lambda ticks: board.dictionary.encode("query_counter", clock=ticks, **values)
        )

    def _on_state(self, fields: Fields) -> None:
        last = self._last
        self._last = fields
        if last is not None:
            edges = (fields["count"] - last["count"]) & MASK_32
            elapsed_s = (
                (fields["count_clock"] - last["count_clock"]) & MASK_32
            ) / self._board.dictionary.clock_hz
            turns = edges / 2 / self._config.tachometer_pulses_per_turn
            self.rpm = turns / elapsed_s * 60 if elapsed_s else 0.0
