"""Writing an output file so that a failure leaves the old one."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from gcode_host.errors import InputError


def refuse_inputs(output: Path, inputs: Iterable[Path | None]) -> None:
    if output.exists() and any(each and each.exists() and output.samefile(each) for each in inputs):
        raise InputError(f"{output} is one of the inputs: write to another file")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes this name once it is whole. A device or a pipe is written as it is."""
    is_device = path.exists() and not path.is_file()
    target = path if is_device else path.resolve()
    written = path if is_device else target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        with written.open("wb") as file:
            yield file
        if not is_device:
            written.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if not is_device:
            written.unlink(missing_ok=True)
