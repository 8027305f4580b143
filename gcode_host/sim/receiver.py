"""The kernel that cuts a board's input into frames and commands. It runs the step commands itself."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from gcode_host.sim.dictionary import (
    BUFFER,
    ID_BIAS,
    QUEUE_STEP_ID,
    RESET_STEP_CLOCK_ID,
    SET_DIRECTION_ID,
    SIGNED_16,
    UNKNOWN,
)
from gcode_host.sim.records import (
    BAD_COMMAND,
    BAD_MESSAGE,
    BAD_OID,
    COMMAND,
    FINE,
    RUN_CAPACITY,
    STEPPER_ACTIVE,
    Chips,
    Motors,
    Record,
    Records,
    Runs,
)
from gcode_host.sim.runs import queue_run, ticks_at
from kinematics.jit import inlined, kernel

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

SYNC = 0x7E
EMPTY_FRAME_BYTES = 5
LONGEST_FRAME_BYTES = 64
_TRAILER_BYTES = 3


@inlined
def _crc(data: Bytes, start: int, end: int) -> int:
    crc = 0xFFFF
    for index in range(start, end):
        crc ^= data[index]
        for _ in range(8):
            crc = (crc >> 1) ^ (0x8408 * (crc & 1))
    return crc


@inlined
def _seal(frames: Bytes, start: int, length: int, sequence: int) -> int:
    end = start + length
    frames[start], frames[start + 1] = length, 0x10 | sequence
    crc = _crc(frames, start, end - _TRAILER_BYTES)
    frames[end - 3], frames[end - 2], frames[end - 1] = crc >> 8, crc & 0xFF, SYNC
    return end


@kernel
def seal(frame: Bytes, length: int, sequence: int) -> None:
    """Put the header and trailer round a payload."""
    _seal(frame, 0, length, sequence)


@inlined
def _frame_length(data: Bytes, start: int, filled: int) -> int:
    """The length of the frame at `start`: 0 if it is not all here yet, -1 if it is bad."""
    if filled - start < EMPTY_FRAME_BYTES:
        return 0
    length = int(data[start])
    if not EMPTY_FRAME_BYTES <= length <= LONGEST_FRAME_BYTES or data[start + 1] >> 4 != 1:
        return -1
    end = start + length
    if end > filled:
        return 0
    sent_crc = int(data[end - 3]) * 256 + int(data[end - 2])
    return length if data[end - 1] == SYNC and sent_crc == _crc(data, start, end - _TRAILER_BYTES) else -1


@inlined
def _open_frame(chip: Record, data: Bytes, length: int, window_end: int) -> bool:
    """Start on a well-formed frame, or skip it. True if it draws a nak."""
    start = chip.cursor
    chip.cursor += length
    chip.has_complained = 0
    if data[start + 1] & 0xF != chip.sequence:
        return True
    if chip.window_bytes and chip.accepted_bytes + length > window_end:
        chip.overrun_frames += 1
        return False
    chip.accepted_bytes += length
    chip.sequence = (chip.sequence + 1) & 0xF
    chip.cursor, chip.frame_end = start + 2, start + length
    return False


@inlined
def _skip_byte(chip: Record, data: Bytes) -> bool:
    """Drop a byte that starts no frame. True if it draws a nak."""
    is_sync = data[chip.cursor] == SYNC
    chip.cursor += 1
    chip.needs_sync = not is_sync
    if is_sync or chip.has_complained:
        return False
    chip.has_complained = 1
    return True


@inlined
def _read_number(chip: Record, data: Bytes) -> int:
    byte = int(data[chip.cursor])
    value = (byte & 0x7F) - (0x80 if byte & 0x60 == 0x60 else 0)
    chip.cursor += 1
    while byte & 0x80 and chip.cursor < chip.frame_end:
        byte = int(data[chip.cursor])
        value = (value << 7) | (byte & 0x7F)
        chip.cursor += 1
    return value


@inlined
def _read_command(chip: Record, data: Bytes, fields: Integers, words: Integers) -> int:
    """Decode into `words`: the id, then each field cut to its width. A buffer gives its offset."""
    words[0] = _read_number(chip, data)
    row = words[0] + ID_BIAS
    if not 0 <= row < len(fields) or fields[row, 0] == UNKNOWN:
        return BAD_COMMAND
    for index in range(fields.shape[1]):
        field = fields[row, index]
        if field == 0:
            break
        if field == BUFFER:
            words[index + 1] = chip.cursor
            chip.cursor += 1 + int(data[chip.cursor])
        elif field == SIGNED_16:
            words[index + 1] = ((_read_number(chip, data) + 0x8000) & 0xFFFF) - 0x8000
        else:
            words[index + 1] = _read_number(chip, data) & field
        if chip.cursor > chip.frame_end - _TRAILER_BYTES:
            return BAD_MESSAGE
    return COMMAND


@inlined
def _run_step_command(
    chip: Record, index: int, motors: Records, runs: Records, words: Integers, now_ticks: int
) -> int:
    for row in range(len(motors)):
        motor = motors[row]
        if motor.chip != index or motor.oid != words[1]:
            continue
        if words[0] == QUEUE_STEP_ID:
            run = runs[row, motor.tail % RUN_CAPACITY]
            run.interval, run.count, run.add = words[2], words[3], words[4]
            return queue_run(chip, motor, run, now_ticks)
        if words[0] == SET_DIRECTION_ID:
            motor.next_direction = words[2] != 0
        elif motor.head != motor.tail:
            return STEPPER_ACTIVE
        else:
            motor.base_ticks, motor.needs_reset, motor.behind_ticks = words[2], 0, 0
        return FINE
    return BAD_OID


@inlined
def _keep_unread(chip: Record, data: Bytes) -> None:
    chip.filled -= chip.cursor
    for index in range(chip.filled):
        data[index] = data[chip.cursor + index]
    chip.cursor = 0


@kernel
def receive(
    chips: Chips,
    index: int,
    motors: Motors,
    runs: Runs,
    fields: Annotated[Integers, 2],
    data: Bytes,
    words: Integers,
    acks: Bytes,
    now_s: float,
    window_end: int,
) -> tuple[int, int, int]:
    """Work through `data` until it runs out (FINE), a COMMAND in `words` is Python's, or a fault.

    Also gives how many bytes of acks and naks it wrote, and the sequence now expected. A new frame
    that would take `accepted_bytes` past `window_end` was sent with no room for it, and is lost.
    """
    chip = chips[index]
    now_ticks = ticks_at(chip, now_s)
    ack_bytes = 0
    while chip.cursor < chip.filled:
        if chip.cursor < chip.frame_end - _TRAILER_BYTES:
            verdict = _read_command(chip, data, fields, words)
            if (
                verdict == COMMAND
                and QUEUE_STEP_ID <= words[0] <= RESET_STEP_CLOCK_ID
                and not chip.is_shutdown
            ):
                verdict = _run_step_command(chip, index, motors, runs, words, now_ticks)
            if verdict != FINE:
                chip.cursor = min(chip.cursor, chip.frame_end - _TRAILER_BYTES)
                return verdict, ack_bytes, chip.sequence
        elif chip.frame_end:
            chip.cursor, chip.frame_end = chip.frame_end, 0
            ack_bytes = _seal(acks, ack_bytes, EMPTY_FRAME_BYTES, chip.sequence)
        else:
            length = -1 if chip.needs_sync else _frame_length(data, chip.cursor, chip.filled)
            if length == 0:
                break
            if _skip_byte(chip, data) if length < 0 else _open_frame(chip, data, length, window_end):
                chip.naks += 1
                ack_bytes = _seal(acks, ack_bytes, EMPTY_FRAME_BYTES, chip.sequence)
    _keep_unread(chip, data)
    return FINE, ack_bytes, chip.sequence
