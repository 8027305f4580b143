"""What a program wants done when a kernel is not in the disk cache. Importing this loads no numba."""

from collections.abc import Callable

# Each is called at most once, before the cache is read again.
remedies: list[Callable[[], None]] = []
