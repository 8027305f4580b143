"""Switches that stop motors. The board does the stopping, and stops them too if the host falls silent."""

from collections.abc import Sequence
from functools import partial

from gcode_host.link.board import Board
from gcode_host.link.loop import Loop
from gcode_host.printer.hardware.motors import Motor
from gcode_host.printer.hardware.setup import EndstopSetup
from gcode_host.printer.hardware.timed import deliver_by, too_late
from gcode_host.protocol.dictionary import Fields

HIT = 1
ENDED = 2
HOST_SILENT = 3
_SAMPLES = 4
_SAMPLE_S = 15e-6
# How often the boards report, and how long motors run on without a new report getting through.
_ONE_BOARD_S = (0.1, 0.5)
_SEVERAL_BOARDS_S = (0.02, 0.12)


class Endstop:
    def __init__(self, setup: EndstopSetup, board: Board) -> None:
        self.setup = setup
        self.board = board

    def is_triggered(self) -> bool:
        return bool(self.state()["pin_value"]) != self.setup.inverted

    def state(self) -> Fields:
        return self.board.query("endstop_query_state", "endstop_state", oid=self.setup.oid)

    def watch_command(self, ticks: int, rest_ticks: int, until_triggered: bool, trsync_oid: int) -> bytes:
        return self.board.dictionary.encode(
            "endstop_home",
            oid=self.setup.oid,
            clock=ticks,
            sample_ticks=self.board.ticks(_SAMPLE_S),
            sample_count=_SAMPLES,
            rest_ticks=rest_ticks,
            pin_value=int(until_triggered != self.setup.inverted),
            trsync_oid=trsync_oid,
            trigger_reason=HIT,
        )

    def stop_watching(self) -> None:
        zeros = dict.fromkeys(self.board.dictionary.command("endstop_home").parameters, 0)
        self.board.send("endstop_home", **(zeros | {"oid": self.setup.oid}))


class Trigger:
    """One trsync on each board that homes. For a move, it ties one switch to some motors on any of them."""

    def __init__(self, oids: dict[Board, int], loop: Loop) -> None:
        self._oids = oids
        self._loop = loop
        self._endstop: Endstop | None = None
        self._reasons: dict[Board, int | None] = {}
        self._reported_print_s: dict[Board, float] = {}
        self._report_s, self._allowance_s = _ONE_BOARD_S
        self._rest_ticks = 0
        self._expiry_print_s = 0.0
        self._is_armed = False
        for board, oid in oids.items():
            board.link.listen("trsync_state", oid, partial(self._on_state, board))

    @property
    def has_fired(self) -> bool:
        return all(reason is not None for reason in self._reasons.values())

    @property
    def has_timed_out(self) -> bool:
        return HOST_SILENT in self._reasons.values()

    @property
    def was_hit(self) -> bool:
        return HIT in self._reasons.values()

    @property
    def spans_boards(self) -> bool:
        return len(self._reasons) > 1

    def arm(
        self,
        endstop: Endstop,
        motors: Sequence[Motor],
        until_triggered: bool,
        start_print_s: float,
        rest_s: float,
    ) -> None:
        """Returns only when every board has confirmed it, so that no step can go out unguarded."""
        self._endstop = endstop
        self._reasons = dict.fromkeys([endstop.board, *(motor.board for motor in motors)])
        self._reported_print_s = dict.fromkeys(self._reasons, start_print_s)
        self._report_s, self._allowance_s = _SEVERAL_BOARDS_S if self.spans_boards else _ONE_BOARD_S
        # Across boards, the place of the hit is worked out from its time, so that must be finer than a step.
        self._rest_ticks = endstop.board.ticks(rest_s / 4 if self.spans_boards else rest_s)
        self._expiry_print_s = start_print_s + self._allowance_s
        for board in self._reasons:
            ticks = int(board.clock.ticks_at(start_print_s))
            commands = self._arming_commands(board, motors, ticks)
            if board is endstop.board:
                commands += endstop.watch_command(ticks, self._rest_ticks, until_triggered, self._oids[board])
            if not deliver_by(board, self._loop, commands, ticks):
                raise too_late(board)
        self._is_armed = True

    def abort(self) -> None:
        """Stop the motors, without waiting."""
        self._is_armed = False
        self._stop_motors()
        if self._endstop is not None and self._endstop.board.is_running:
            self._endstop.stop_watching()

    def conclude(self) -> None:
        """After `abort`: learn from each board what stopped it first."""
        for board in self._reasons:
            state = {"can_trigger": 1}
            while state["can_trigger"]:  # A report from before may still be on its way.
                state = board.query("trsync_trigger", "trsync_state", oid=self._oids[board], reason=ENDED)
            self._reasons[board] = state["trigger_reason"]

    def hit_print_s(self) -> float:
        assert self._endstop is not None
        board = self._endstop.board
        return board.clock.print_s_at(board.widen(self._endstop.state()["next_clock"]) - self._rest_ticks)

    def _arming_commands(self, board: Board, motors: Sequence[Motor], ticks: int) -> bytes:
        encode = board.dictionary.encode
        oid = self._oids[board]
        report_ticks = board.ticks(self._report_s)
        commands = encode(
            "trsync_start", oid=oid, report_clock=ticks, report_ticks=report_ticks, expire_reason=HOST_SILENT
        )
        for motor in motors:
            if motor.board is board:
                commands += encode("stepper_stop_on_trigger", oid=motor.setup.oid, trsync_oid=oid)
        return commands + encode("trsync_set_timeout", oid=oid, clock=ticks + board.ticks(self._allowance_s))

    def _stop_motors(self) -> None:
        for board, reason in self._reasons.items():
            if reason is None and board.is_running:
                board.send("trsync_trigger", oid=self._oids[board], reason=ENDED)

    def _on_state(self, board: Board, fields: Fields) -> None:
        if not self._is_armed or self._reasons.get(board, ENDED) is not None:
            return
        if fields["can_trigger"]:
            self._reported_print_s[board] = board.clock.print_s_at(board.widen(fields["clock"]))
            self._put_off_expiry(min(self._reported_print_s.values()) + self._allowance_s)
        else:
            self._reasons[board] = fields["trigger_reason"]
            self._stop_motors()

    def _put_off_expiry(self, print_s: float) -> None:
        if print_s < self._expiry_print_s + self._report_s / 2:
            return
        self._expiry_print_s = print_s
        for board in self._reasons:
            ticks = int(board.clock.ticks_at(print_s))
            board.link.send(
                board.dictionary.encode("trsync_set_timeout", oid=self._oids[board], clock=ticks), ticks
            )
