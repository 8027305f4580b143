"""Runs as the board's commands: merged across motors by time, and packed into frame payloads."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcode_host.motion.lanes import store_bytes
from gcode_host.motion.runs import MAX_MOTORS, Runs
from gcode_host.protocol.dictionary import Dictionary, FirmwareError
from gcode_host.protocol.frames import MAX_PAYLOAD, pack_commands
from gcode_host.protocol.numbers import encode_int
from kinematics.jit import inlined, kernel

Integers = NDArray[np.int64]

_LONGEST_RUN_BYTES = 2 * 8 + 11
_NEVER = 1 << 62

# What starts each of a motor's commands, up to the values that vary, as the bytes of an integer. A run's
# `turn` chooses among the first three, of which the middle one is empty.
_PREFIXES = np.dtype([("words", "i8", 4), ("lengths", "i8", 4)])
_BACKWARD, _ONWARD, _FORWARD, _STEP = range(4)


class StepPayloads(NamedTuple):
    """Frame payloads for one board. The arrays have a row for each payload, but for the last."""

    data: bytes
    ends: Integers  # offsets in `data`
    due_ticks: Integers  # the time of its earliest step; ascending
    slot_ends: Integers  # the count of queue slots that it and those before it take
    release_ticks: Integers  # for each slot, the time at which the board frees it


class Address(NamedTuple):
    """A stepper on a board."""

    oid: int
    invert_direction: bool


@inlined
def _put_prefix(data: Any, size: int, prefixes: Any, which: int) -> int:
    store_bytes(data, size, prefixes.words[np.uintp(which)])
    return size + prefixes.lengths[np.uintp(which)]


@inlined
def _put_int(data: Any, size: int, value: int, most_bytes: int) -> int:
    """Lengths vary at random, so there is no branch: the longest form is made, and its start shifted away."""
    word, length = value & 0x7F, 1
    for place in range(1, most_bytes):
        word = word << 8 | (value >> 7 * place) & 0x7F | 0x80
        least = 1 << 7 * place - 2
        length += np.uint64(value + least) >= np.uint64(4 * least)  # type: ignore[assignment]
    store_bytes(data, size, word >> 8 * (most_bytes - length))
    return size + length


@inlined
def _put_run(data: Any, size: int, prefixes: Any, run: Any) -> int:
    size = _put_prefix(data, size, prefixes, _ONWARD + run.turn)
    size = _put_prefix(data, size, prefixes, _STEP)
    # The board's clock has 32 bits, so a long pause wraps with it.
    size = _put_int(data, size, int(np.int32(run.interval)), 5)
    size = _put_int(data, size, run.count, 2)
    return _put_int(data, size, run.add, 3)


@inlined
def _order_key(run: Any, motor: int) -> int:
    """The time of the run's first step, with the motor in its low bits."""
    return (run.base_ticks + run.interval) * MAX_MOTORS + motor


@kernel
def _encode(
    runs: Runs,
    prefixes: Annotated[Any, _PREFIXES],
    cursors: Integers,
    keys: Integers,
    data: NDArray[np.uint8],
    table: Annotated[Integers, 2],
    release_ticks: Integers,
) -> int:
    """Returns the count of payloads. `table` has a row each for ends, due times and slot ends."""
    rows, counts = runs
    for motor in range(len(counts)):
        rows[motor, counts[motor]].base_ticks = _NEVER // MAX_MOTORS
        rows[motor, counts[motor]].interval = 0
        keys[motor] = _order_key(rows[motor, 0], motor)
    size, payload, payload_start = 0, -1, -MAX_PAYLOAD
    for slot in range(len(release_ticks)):
        key = min(min(keys[0], keys[1]), min(keys[2], keys[3]))
        motor = key & (MAX_MOTORS - 1)
        cursor = cursors[motor]
        run = rows[motor, np.uintp(cursor)]
        cursors[motor] = cursor + 1
        keys[motor] = _order_key(rows[motor, np.uintp(cursor + 1)], motor)
        release_ticks[slot] = run.base_ticks
        start, size = size, _put_run(data, size, prefixes[motor], run)
        # The next payload's due time is written each time, and kept only if this run begins it.
        table[1, np.uintp(payload + 1)] = key // MAX_MOTORS
        begins_payload = size - payload_start > MAX_PAYLOAD
        payload += begins_payload
        payload_start = start if begins_payload else payload_start
        table[0, np.uintp(payload)], table[2, np.uintp(payload)] = size, slot + 1
    return payload + 1


class Encoder:
    """For the steppers of one board."""

    def __init__(self, dictionary: Dictionary, addresses: Sequence[Address]) -> None:
        self._dictionary, self._addresses = dictionary, addresses
        queue_step = dictionary.command("queue_step")
        if queue_step.parameters != ("oid", "interval", "count", "add"):
            raise FirmwareError("The firmware's queue_step has parameters that this host does not know.")
        self._prefixes = np.zeros(MAX_MOTORS, _PREFIXES)
        for prefixes, (oid, is_inverted) in zip(self._prefixes, addresses, strict=False):
            for which, prefix in (
                (_BACKWARD, dictionary.encode("set_next_step_dir", oid=oid, dir=int(is_inverted))),
                (_FORWARD, dictionary.encode("set_next_step_dir", oid=oid, dir=int(not is_inverted))),
                (_STEP, queue_step.encoded_id + encode_int(oid)),
            ):
                prefixes["words"][which] = int.from_bytes(prefix, "little")
                prefixes["lengths"][which] = len(prefix)

    def encode(self, runs: Runs, reset_ticks: int | None = None) -> StepPayloads:
        """With `reset_ticks`, the payloads begin by setting each stepper's clock to that time."""
        count = int(runs.counts.sum())
        data = np.empty((count + 1) * _LONGEST_RUN_BYTES, np.uint8)
        table, release_ticks = np.empty((3, count // 2 + 2), np.int64), np.empty(count, np.int64)
        cursors, keys = np.zeros(MAX_MOTORS, np.int64), np.full(MAX_MOTORS, _NEVER)
        table = table[:, : _encode(runs, self._prefixes, cursors, keys, data, table, release_ticks)]
        steps = data[: table[0, -1] if count else 0].tobytes()
        if reset_ticks is not None:
            (resets,) = pack_commands(
                [
                    self._dictionary.encode("reset_step_clock", oid=oid, clock=reset_ticks)
                    for oid, _ in self._addresses
                ]
            )
            table = np.insert(table, 0, (0, reset_ticks, 0), axis=1)
            table[0] += len(resets)
            steps = resets + steps
        return StepPayloads(steps, table[0], table[1], table[2], release_ticks)
