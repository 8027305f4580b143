"""Decorators for numba kernels whose disk cache is never stale.

numba checks only the file that holds a kernel, so it misses a change to a callee or a constant in
another file. Its cache files are named after the function: we put a digest of every source file
that the kernel's module imports, at any depth, into that name.
"""

import logging
import os
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event
from numba.extending import typeof_impl

from kinematics.cache_misses import remedies

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parent.parent
_IMPORT = re.compile(rb"^from ((?:gcode_host|kinematics)[.\w]*) import", re.MULTILINE)
# No fastmath: it removes the NaN tests. Callers allocate, so kernels need no reference counting.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
KERNELS: dict[Callable[..., Any], Any] = {}  # numba's dispatcher for each kernel that has been imported

READ_ONLY = "read-only"  # annotates a kernel's array that is made from `bytes`
_COMPILING_ONCE = "Compiling kernels. This happens once, and takes up to half a minute."
_COMPILING_EACH_TIME = (
    "Compiling kernels, as on every run: there is no folder to keep them in. "
    "Set NUMBA_CACHE_DIR to one that you can write to."
)


@cache
def _source(module: str) -> bytes:
    path = _ROOT.joinpath(*module.split("."))
    return (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()


@cache
def source_digest(module: str) -> int:
    """A checksum of `module` and of all that it takes names from with `from ... import`."""
    modules = [module]
    digest = int(bool(numba.config.BOUNDSCHECK))
    for name in modules:
        digest = zlib.crc32(_source(name), digest)
        modules += sorted({found.decode() for found in _IMPORT.findall(_source(name))} - set(modules))
    return digest


class _SealedCache(caching.FunctionCache):  # type: ignore[misc]
    """A kernel's cache files, trusted only while they match the checksum that is kept beside them.

    A power cut can leave a file empty, or with a hole in its machine code.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._stem = f"{function.__module__.rpartition('.')[2]}.{function.__qualname__}"
        self._seal = Path(self.cache_path, f"{self._stem}.crc")

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        compiled = self._load(signature, target_context)
        if compiled is None and remedies:
            remedies.pop()()
            return self._load(signature, target_context)
        return compiled

    def _load(self, signature: Any, target_context: Any) -> Any:
        if not self._is_intact():
            return None
        # numba's ordinary method first loads the whole compiler, which takes a third of a short run.
        # A kernel that allocates nothing needs none of that.
        load: Any = getattr(self, "_load_overload", super().load_overload)
        return load(signature, target_context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # on a full disk, the kernel still runs
            if not self._is_intact():
                for path in self._files():
                    path.unlink()
            super().save_overload(signature, compiled)
            self._seal.write_bytes(self._checksum())

    def _files(self) -> list[Path]:
        names = sorted(os.listdir(self.cache_path))  # noqa: PTH208 (a tenth of the time of a glob)
        return [Path(self.cache_path, name) for name in names if name.startswith(f"{self._stem}-")]

    def _checksum(self) -> bytes:
        return b"%08x" % zlib.crc32(b"".join(path.read_bytes() for path in self._files()))

    def _is_intact(self) -> bool:
        try:
            return self._seal.read_bytes() == self._checksum()
        except OSError:
            return False


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk if there is a folder to write to."""
    function.__qualname__ += f"_{source_digest(function.__module__):08x}"
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # numba found no such folder
        dispatcher._cache = _SealedCache(function)
    KERNELS[function] = dispatcher
    return cast(Function, dispatcher)


class _Inlined:
    """Stands for a dispatcher until a kernel that calls it is compiled, which most runs never need."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def dispatcher(self) -> Any:
        return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(self._function)


typeof_impl.register(_Inlined, lambda inlined, _: numba.typeof(inlined.dispatcher))


def inlined(function: Function) -> Function:
    """Compile a function that only kernels call. It is cached as part of them."""
    return cast(Function, _Inlined(function))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Says why the first run is slow. With no logging set up, it goes to standard error."""

    def __init__(self) -> None:
        self._has_spoken = False

    def on_start(self, started: Any) -> None:
        dispatcher = started.data["dispatcher"]
        function = dispatcher.py_func
        if function not in KERNELS:
            return
        log = logging.getLogger(__name__)
        if not self._has_spoken:
            self._has_spoken = True
            log.warning(_COMPILING_ONCE if dispatcher.stats.cache_path else _COMPILING_EACH_TIME)
        log.warning("  %s", function.__name__.strip("_").replace("_", " "))

    def on_end(self, ended: Any) -> None:
        """A listener must have this."""


event.register("numba:compile", _CompileNotice())
