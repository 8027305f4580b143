"""Finds every kernel, and compiles it for the argument types that its annotations give.

`int`, `float`, `bool`                  A scalar
`NDArray[np.float64]`                   A contiguous array of one dimension
`Annotated[Any, MOVE, 2, READ_ONLY]`    One with this dtype, of two dimensions, that cannot be written
A `NamedTuple` or `tuple[...]` of these
"""

import gc
import importlib
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

_ROOT = Path(__file__).parent.parent
_KERNEL = re.compile(rb"^@kernel\s+def (\w+)", re.MULTILINE)
_IMPORT = re.compile(rb"^from (\S+) import", re.MULTILINE)
# A printer has no use for a kernel in these unless it has imported its module.
_OPTIONAL_PACKAGES = ("gcode_host.preview", "gcode_host.sim")
_MOST_WORKERS = 2  # each takes about 250 MB
_OBJECTS_PER_COLLECTION = 100_000  # the compiler makes many, and keeps most


class KernelName(NamedTuple):
    module: str
    function: str


def find_kernels() -> list[KernelName]:
    """From the source, with nothing imported. Those that take longest to compile come first, roughly."""
    paths = [path for package in ("gcode_host", "kinematics") for path in (_ROOT / package).rglob("*.py")]
    sources = {".".join(path.relative_to(_ROOT).with_suffix("").parts): path.read_bytes() for path in paths}

    def helpers(name: KernelName) -> int:
        used = map(bytes.decode, _IMPORT.findall(sources[name.module]))
        return sum(sources.get(module, b"").count(b"@inlined") for module in (name.module, *used))

    names = [
        KernelName(module, found.decode()) for module in sources for found in _KERNEL.findall(sources[module])
    ]
    return sorted(names, key=helpers, reverse=True)


def _example(annotation: Any) -> Any:
    """A value of the type that is annotated, or None if it says too little."""
    import numpy as np

    from kinematics.jit import READ_ONLY

    if annotation in (int, float, bool):
        return annotation()
    if hasattr(annotation, "_fields") or get_origin(annotation) is tuple:
        hints = get_args(annotation) or get_type_hints(annotation, include_extras=True).values()
        values = [_example(hint) for hint in hints]
        return None if any(value is None for value in values) else getattr(annotation, "_make", tuple)(values)
    item, *notes = get_args(annotation) if get_origin(annotation) is Annotated else (annotation,)
    while get_args(item):
        item = get_args(item)[-1]
    dtype = next((note for note in notes if isinstance(note, np.dtype)), item)
    if dtype is Any:
        return None
    array = np.empty((1,) * next((note for note in notes if isinstance(note, int)), 1), dtype)
    array.flags.writeable = not any(note is READ_ONLY for note in notes)
    return array


def dispatcher_of(name: KernelName) -> Any:
    return getattr(importlib.import_module(name.module), name.function)


def declared_types(name: KernelName) -> tuple[Any, ...] | None:
    """None if an annotation says too little. Such a kernel is compiled when it is first called."""
    import numba

    hints = get_type_hints(dispatcher_of(name).py_func, include_extras=True)
    examples = [_example(hint) for parameter, hint in hints.items() if parameter != "return"]
    return None if any(example is None for example in examples) else tuple(map(numba.typeof, examples))


def _load(name: KernelName) -> None:
    if types := declared_types(name):
        dispatcher_of(name).compile(types)


def load_printer_kernels() -> None:
    """Load or compile all that a printer might call, so that heaters and motors never wait for it."""
    for name in find_kernels():
        if name.module in sys.modules or not name.module.startswith(_OPTIONAL_PACKAGES):
            _load(name)


def compile_in_workers(names: list[KernelName]) -> Iterator[KernelName]:
    """Fill the disk cache, and yield each kernel as it is done.

    A worker that dies leaves its kernels to be compiled when they are called.
    """
    count = min(os.cpu_count() or 1, _MOST_WORKERS)
    idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()

    def hand_over(name: KernelName) -> KernelName:
        worker = idle.get()
        assert worker.stdin and worker.stdout
        with suppress(OSError):
            worker.stdin.write(" ".join(name).encode() + b"\n")
            worker.stdout.readline()
        idle.put(worker)
        return name

    with ExitStack() as stack:
        pool = ThreadPoolExecutor(count)
        stack.callback(pool.shutdown, cancel_futures=True)
        for _ in range(count):
            worker = stack.enter_context(_start_worker())
            stack.callback(worker.kill)
            idle.put(worker)
        for done in as_completed([pool.submit(hand_over, name) for name in names]):
            yield done.result()


def _start_worker() -> "subprocess.Popen[bytes]":
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    program = f"import sys; sys.path.insert(0, {str(_ROOT)!r}); import {__name__} as kernels; kernels.work()"
    return subprocess.Popen([sys.executable, "-P", "-c", program], 0, stdin=pipe, stdout=pipe, stderr=nowhere)


def work() -> None:
    """A worker's life: compile each kernel that a line of input names, and answer with an empty line."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    for line in sys.stdin:
        _load(KernelName(*line.split()))
        print(flush=True)
