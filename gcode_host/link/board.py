"""A board from first contact on: its dictionary, clock, configuration, health, shutdown and reset."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import Any

from gcode_host.link.faults import STOP_REQUESTED, FaultKind, HardwareFault, reboot_fault, shutdown_fault
from gcode_host.link.handshake import greet
from gcode_host.link.link import Link
from gcode_host.link.loop import Callback, Loop, Timer
from gcode_host.link.queries import Queries
from gcode_host.protocol.clock import ClockFit, PrintClock
from gcode_host.protocol.dictionary import MAX_DICTIONARY_BYTES, Dictionary, Fields, bootstrap_dictionary
from gcode_host.protocol.numbers import widen_ticks
from gcode_host.protocol.port import Connector, PortError

_log = logging.getLogger(__name__)

CONNECT_TIMEOUT_S = 8.0
BOOT_TIMEOUT_S = 60.0  # Some boot loaders look for an SD card or an upload before they start the firmware.
_IDENTIFY_BYTES = 40
_FIRST_CLOCK_SAMPLES = 8
_FIRST_CLOCK_SPACING_S = 0.03
_POLL_S = 0.5
_REBOOT_S = 0.1
_RESET_RETRIES = 3


class Board:
    """Faults are reported only between `configure` and `close`; outside them, calls raise."""

    fit: ClockFit
    clock: PrintClock

    def __init__(
        self, name: str, connector: Connector, loop: Loop, on_fault: Callable[[HardwareFault], None]
    ) -> None:
        self.name = name
        self.connector = connector
        self.link = Link(name, loop, self._link_failed)
        self.queries = Queries(self.link, loop)
        self.queue_slots = 0
        self.has_rebooted = False
        self.shutdown_reason: str | None = None
        self.shutdown_ticks: int | None = None
        """When it shut down, if that message was heard."""
        self.healthy_ticks = 0
        """The latest time at which it is known not to have been shut down."""
        self.on_new_clock: list[Callback] = []
        """Called when earlier times stop meaning anything, because the board may have restarted."""
        self._loop = loop
        self._on_fault = on_fault
        self._crc: int | None = None
        self._link_fault: HardwareFault | None = None
        self._stop_was_ours = False
        self._stops = 0
        self._poll_timer: Timer | None = None
        self._poll_ticket = 0
        self._polled_s: float | None = None
        self._stats: Fields = {}
        for response, handler in (
            ("uptime", self._on_uptime),
            ("config", self._on_config),
            ("shutdown", self._on_shutdown),
            ("is_shutdown", self._on_shutdown),
            ("starting", self._on_reboot),
            ("stats", self._stats.update),
        ):
            self.link.listen(response, None, handler)

    @property
    def dictionary(self) -> Dictionary:
        return self.link.dictionary

    @property
    def is_configured(self) -> bool:
        return self._crc is not None

    @property
    def is_running(self) -> bool:
        """Whether it is connected, configured and not shut down, as far as is known."""
        return self._crc is not None and self.link.delivery is not None and self.shutdown_reason is None

    def ticks(self, duration_s: float) -> int:
        return round(duration_s * self.dictionary.clock_hz)

    def now_ticks(self) -> int:
        return int(self.fit.ticks_at(self._loop.now_s()))

    def widen(self, low_ticks: int) -> int:
        return widen_ticks(low_ticks, self.now_ticks())

    def send(self, command: str, /, **values: int | str | bytes) -> int:
        """Send a command that names no time."""
        return self.link.send(self.dictionary.encode(command, **values))

    def query(self, command: str, response: str, /, **values: int) -> Fields:
        """Ask, and run the loop until the answer comes."""
        replies: list[Fields | None] = []
        self.queries.ask(
            [self.dictionary.encode(command, **values)], response, values.get("oid"), replies.append
        )
        self._loop.run_until(lambda: replies)
        if replies[0] is None:
            raise self.why_silent(command)
        return replies[0]

    def why_silent(self, command: str) -> HardwareFault:
        """The fault behind an unanswered question."""
        if self.has_rebooted:
            return reboot_fault(self.name)
        if self.link.port is None and self._link_fault is not None:
            return self._link_fault
        if self.shutdown_reason is not None and not self._is_stopped_by_us:
            return shutdown_fault(self.name, self.shutdown_reason)
        return HardwareFault(FaultKind.DISCONNECTED, f"Board '{self.name}' does not answer {command}.")

    def open(self, timeout_s: float = CONNECT_TIMEOUT_S) -> None:
        """Connect, read the dictionary and learn the clock. Nothing on the board changes."""
        deadline_s = self._loop.now_s() + timeout_s
        while True:
            self.close()
            self.link.use_dictionary(bootstrap_dictionary())
            if not self.link.bytes_written:  # Only a port that was there before is worth waiting for.
                self.link.attach(self.connector.open())
            greet(self.link, self.connector, self._loop, deadline_s)
            try:
                self.link.use_dictionary(self._identify())
                self._learn_clock()
            except HardwareFault:  # Opening a port can reset the board in the middle of all this.
                if self._loop.now_s() >= deadline_s:
                    raise
            else:
                self.has_rebooted = False
                _log.info("Board '%s': %s, %s", self.name, self.dictionary.chip, self.dictionary.version)
                return

    def configure(self, commands: Sequence[bytes], crc: int, restart_method: str | None, reset: bool) -> bool:
        """Leave the board running, idle and so configured. True if it already was, and has been reused.

        Reuse goes through a shutdown in place of a reset, which would let go of the towers.
        """
        self._stop_watching()
        state = self._read_state()
        is_reused = bool(state["is_config"]) and state["crc"] == crc and not reset
        if is_reused:
            self.stop()
            self.clear_shutdown()
        # An earlier host may have died half-way through, which shows only when this attempt fails.
        elif state["is_config"] or state["is_shutdown"] or not self._send_configuration(commands):
            self._reset(restart_method)
            if not self._send_configuration(commands):
                raise self.why_silent("its configuration")
        self.queue_slots = self._read_state()["move_count"]
        self._crc = crc
        self._poll_timer = self._loop.call_every(_POLL_S, self._poll)
        return is_reused

    def reconnect(self, timeout_s: float) -> None:
        """Find out what became of the board, opening its port again if need be, but never resetting it."""
        if self.link.port is None:
            greet(self.link, self.connector, self._loop, self._loop.now_s() + timeout_s)
            self.link.use_dictionary(self.dictionary)
            self._polled_s = None
        self._learn_shutdown()

    def stop(self) -> None:
        """Shut the board down: motion stops at once, and outputs take their safe values."""
        self.link.withhold_steps()
        if self.link.fit is not None and self.link.delivery is not None and self.shutdown_reason is None:
            self._stop_was_ours = True
            self._stops += 1
            self.send("emergency_stop")
            self.link.transmit(self._loop.now_s())

    def clear_shutdown(self) -> None:
        """Make a board that was told to stop, or has shut down, run again with its configuration."""
        if self._learn_shutdown():
            _log.info("Board '%s': clearing its shutdown (%s)", self.name, self.shutdown_reason)
            self.send("clear_shutdown")
            is_shut_down_again = self._read_state()["is_shutdown"]
            self._forget_shutdown()
            if is_shut_down_again:
                self._read_shutdown_reason()
                raise self.why_silent("clear_shutdown")

    def lift_shutdown(self) -> None:
        """Let a board that was stopped take commands. Its outputs keep their safe values.

        It still counts as shut down, so no device sends to it, and it must be cleared as usual to run again.
        """
        if self._read_state()["is_shutdown"]:
            self.send("clear_shutdown")

    def restore_shutdown(self) -> None:
        self.send("emergency_stop")

    @property
    def is_stopped(self) -> bool:
        """Whether it has lost its configuration, shut down, or been told to."""
        return self._crc is None or self._stop_was_ours or self.shutdown_reason is not None

    def close(self) -> None:
        self._stop_watching()
        self._forget_shutdown()
        self._polled_s = self.link.fit = None
        self.link.detach()
        self.queries.abandon()

    def status(self) -> dict[str, Any]:
        link, clock_hz = self.link, self.dictionary.clock_hz
        busy_s, tasks = self._stats.get("sum", 0) / clock_hz, max(self._stats.get("count", 0), 1)
        squares_s2 = self._stats.get("sumsq", 0) * float(self.dictionary.constants.get("STATS_SUMSQ_BASE", 0))
        return {
            "mcu_version": self.dictionary.version,
            "mcu_build_versions": self.dictionary.build_versions,
            "mcu_constants": self.dictionary.constants,
            "last_stats": {
                "mcu_awake": round(busy_s, 3),
                "mcu_task_avg": round(busy_s / tasks, 6),
                "mcu_task_stddev": round(
                    math.sqrt(max(squares_s2 / clock_hz**2 * tasks - busy_s**2, 0)) / tasks, 6
                ),
                "bytes_write": link.bytes_written,
                "ready_bytes": link.backlog.size_bytes(),
                "bytes_read": link.bytes_read,
                "bytes_retransmit": link.delivery.resent_bytes if link.delivery else 0,
                "bytes_invalid": link.reader.invalid_bytes,
                "srtt": round(link.fit.shortest_round_trip_s, 3) if link.fit else 0.0,
                "freq": round(link.fit.ticks_per_s if link.fit else clock_hz),
            },
        }

    def _learn_shutdown(self) -> bool:
        """Whether it is shut down. What was believed may be wrong, if a stop or its clearing was lost."""
        stops_before = self._stops
        if self._read_state()["is_shutdown"]:
            self._read_shutdown_reason()
            return True
        if self._stops == stops_before:
            self._forget_shutdown()
        return False

    def _forget_shutdown(self) -> None:
        self.shutdown_reason, self.shutdown_ticks, self._stop_was_ours = None, None, False

    @property
    def _is_stopped_by_us(self) -> bool:
        return self._stop_was_ours and self.shutdown_reason == STOP_REQUESTED

    def _read_state(self) -> Fields:
        """As it is after all that has been sent: the answer to an earlier poll must not be taken for this."""
        self._loop.run_until(lambda: self.link.is_settled)
        return self.query("get_config", "config")

    def _stop_watching(self) -> None:
        self._crc = None
        if self._poll_timer is not None:
            self._poll_timer.cancel()

    def _identify(self) -> Dictionary:
        data = b""
        while len(data) <= MAX_DICTIONARY_BYTES:
            reply = self.query("identify", "identify_response", offset=len(data), count=_IDENTIFY_BYTES)
            if reply["offset"] != len(data):
                raise self.why_silent("identify")
            if not reply["data"]:
                break
            data += reply["data"]
        return Dictionary.from_bytes(data, f"What the board on {self.connector.name} sent")

    def _learn_clock(self) -> None:
        for callback in self.on_new_clock:
            callback()
        for _ in range(_FIRST_CLOCK_SAMPLES):
            self._polled_s = self._loop.now_s()
            self.query("get_uptime", "uptime")
            self._loop.sleep(_FIRST_CLOCK_SPACING_S)

    def _send_configuration(self, commands: Sequence[bytes]) -> bool:
        for command in commands:
            self.link.send(command)
        state = self._read_state()
        if state["is_shutdown"]:
            self._read_shutdown_reason()
        return bool(state["is_config"] and not state["is_shutdown"])

    def _reset(self, method: str | None) -> None:
        method = method or ("arduino" if "SERIAL_BAUD" in self.dictionary.constants else "command")
        for attempt in (method, *["command"] * _RESET_RETRIES):
            _log.info("Board '%s': reset by %s", self.name, attempt)
            if attempt == "command":
                self._reset_by_command()
            else:
                self._reset_by_port(attempt)
            self._loop.sleep(_REBOOT_S)
            self.open(BOOT_TIMEOUT_S)
            state = self._read_state()
            if not state["is_config"] and not state["is_shutdown"]:
                return
        raise PortError(
            f"The board on {self.connector.name} did not restart. Switch it off and on, "
            "and check restart_method in [mcu]."
        )

    def _reset_by_port(self, method: str) -> None:
        self.close()
        try:
            self.connector.reset_board(method)
        except PortError as error:
            _log.info("%s", error)

    def _reset_by_command(self) -> None:
        if "reset" in self.dictionary.commands:
            # It is never acknowledged, so the port is closed before it would be resent.
            self.send("reset")
            self.link.transmit(self._loop.now_s())
            self._loop.sleep(_REBOOT_S / 5)
        else:
            self.stop()
            self._read_shutdown_reason()
            self.send("config_reset")
            self._loop.run_until(lambda: self.link.is_settled)
        self.close()

    def _read_shutdown_reason(self) -> None:
        if self.shutdown_reason is None:
            # Any ordinary command draws the reason from a board that is shut down, and is not run.
            self.query("allocate_oids", "is_shutdown", count=0)

    def _poll(self) -> None:
        if self.link.is_acknowledged(self._poll_ticket):
            self._polled_s = self._loop.now_s()
            self.send("get_uptime")
            self._poll_ticket = self.send("get_config")

    def _on_uptime(self, fields: Fields) -> None:
        ticks = fields["high"] << 32 | fields["clock"]
        sent_s, self._polled_s = self._polled_s, None
        if self.link.fit is not None and ticks < self.fit.last_sample_ticks:
            self._on_reboot(fields)
        elif sent_s is not None and self.link.fit is None:
            self.fit = self.link.fit = ClockFit(self.dictionary.clock_hz, sent_s, self.link.received_s, ticks)
        elif sent_s is not None:
            self.fit.add(sent_s, self.link.received_s, ticks)

    def _on_config(self, fields: Fields) -> None:
        if self._crc is None:
            return
        if not fields["is_config"] or fields["crc"] != self._crc:
            self._on_reboot(fields)
        elif not fields["is_shutdown"]:
            self.healthy_ticks = self.fit.last_sample_ticks
        elif self.shutdown_reason is None:
            self.send("allocate_oids", count=0)

    def _on_shutdown(self, fields: Fields) -> None:
        if "clock" in fields and self.link.fit is not None:
            # Widened from the last sample, since the host may have stalled for longer than half a wrap.
            since_ticks = self.fit.last_sample_ticks - self.ticks(_POLL_S)
            self.shutdown_ticks = since_ticks + (fields["clock"] - since_ticks) % (1 << 32)
        if self.shutdown_reason is not None:
            return
        self._stops += 1
        self.shutdown_reason = self.dictionary.shutdown_reason(fields["static_string_id"])
        self.link.withhold_steps()
        if self._crc is not None and not self._is_stopped_by_us:
            self._on_fault(shutdown_fault(self.name, self.shutdown_reason))

    def _on_reboot(self, _: Fields) -> None:
        was_configured = self._crc is not None
        self.close()
        self.has_rebooted = True
        if was_configured:
            self._on_fault(reboot_fault(self.name))

    def _link_failed(self, fault: HardwareFault) -> None:
        self._link_fault = fault
        if self._crc is not None:
            self._on_fault(fault)
        if self.link.port is None:
            self.queries.abandon()
