"""Every sample and the text of its line, in the compressed blocks that assets/data.js unpacks."""

import base64
import zlib
from collections.abc import Iterator
from concurrent.futures import Executor, Future

import numpy as np
from numpy.typing import NDArray

from gcode_host.errors import InputError
from gcode_host.gcode.source import JobSource
from gcode_host.preview.samples import SPEEDS, Samples, join_samples

MOST_SAMPLES = 20_000_000  # A browser needs some 100 bytes for each.
# Columns, and the step that each is rounded to. The page works out the carriages' heights.
UNITS = {
    **dict.fromkeys(("line", "layer", "stroke", "refused", "speed", *SPEEDS), 1.0),
    **dict.fromkeys(("time_s", "x", "y", "z"), 0.001),
    "feed_ratio": 0.0001,
}
_BLOCK_SAMPLES = 1 << 16
_MOST_UNITS = 2**31 - 1


class Packer:
    """Compresses on other threads while the job is being run."""

    def __init__(self, pool: Executor) -> None:
        self.count = 0
        self._pool = pool
        self._waiting: list[Samples] = []
        self._blocks: list[Future[bytes]] = []
        self._lines: list[NDArray[np.int64]] = [np.zeros(0, np.int64)]

    def add(self, samples: Samples) -> None:
        self.count += len(samples)
        if self.count > MOST_SAMPLES:
            raise InputError(
                f"the job's path has over {MOST_SAMPLES:,} points, the limit for a page: write a .png"
            )
        self._waiting.append(samples)
        if sum(map(len, self._waiting)) >= _BLOCK_SAMPLES:
            self._close_block()

    def sample_blocks(self) -> Iterator[bytes]:
        if self._waiting:
            self._close_block()
        return (block.result() for block in self._blocks)

    def text_blocks(self, source: JobSource) -> Iterator[tuple[int, bytes]]:
        """Each with its first line's number. Call `sample_blocks` first."""
        lines = np.concatenate(self._lines)
        blocks = []
        first = 1
        for text in source.blocks():
            after = first + text.count(b"\n")
            low, high = np.searchsorted(lines, [first, after])
            if high > low:
                blocks.append((first, self._pool.submit(_pack_text, text, lines[low:high] - first)))
            if len(blocks) > 4:
                blocks[-5][1].result()  # Reading must not run far ahead, with the whole job in memory.
            first = after
        return ((first, block.result()) for first, block in blocks)

    def _close_block(self) -> None:
        samples = join_samples(self._waiting)
        self._waiting = []
        self._lines.append(samples["line"].copy())
        self._blocks.append(self._pool.submit(_pack_samples, samples))


def _pack_samples(samples: Samples) -> bytes:
    return _deflate(b"".join(_planes(samples[name] / unit) for name, unit in UNITS.items()))


def _planes(values: NDArray[np.floating]) -> bytes:
    """Zigzag-coded differences, a byte at a time, which is the form that deflates best."""
    whole = np.rint(values, dtype=np.float64).clip(-_MOST_UNITS, _MOST_UNITS).astype("<i4")
    steps = np.diff(whole, prepend=np.int32(0))
    return ((steps << 1) ^ (steps >> 31)).view(np.uint8).reshape(-1, 4).T.tobytes()


def _pack_text(text: bytes, kept_rows: NDArray[np.int64]) -> bytes:
    """Lines that make no move are left blank, so a page that is passed on holds no slicer's settings."""
    letters = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(letters == ord("\n"))
    is_row_kept = np.zeros(len(ends), np.bool_)
    is_row_kept[kept_rows] = True
    is_kept = np.repeat(is_row_kept, np.diff(ends, prepend=-1))
    is_kept[ends] = True
    return _deflate(letters[is_kept].tobytes())


def _deflate(data: bytes) -> bytes:
    return base64.b64encode(zlib.compress(data, 2))
