"""SAVE_CONFIG: write calibration into the block at the end of `printer.cfg`, and change nothing else."""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from json import detect_encoding
from pathlib import Path

from machines.errors import ConfigError
from machines.loader import PROFILE_FOLDER, read_machine
from machines.reader import (
    SAVED_PREFIX,
    Option,
    Reader,
    parse,
    parse_saved_block,
    saved_block_start,
    section_name,
    split_lines,
)

# For each section, the text of each option. None removes an option, or a whole section, from the block.
Changes = Mapping[str, Mapping[str, str | None] | None]

# Klipper finds the block by these exact lines.
_HEADER = (
    "#*# <---------------------- SAVE_CONFIG ---------------------->",
    "#*# DO NOT EDIT THIS BLOCK OR BELOW. The contents are auto-generated.",
    "#*#",
)


def save_config(path: str | os.PathLike[str], changes: Changes) -> Path:
    """Apply the changes atomically, and return the backup. On any ConfigError the file is as it was."""
    path = Path(path)
    if path.parent == PROFILE_FOLDER:
        raise ConfigError(
            f"{path.stem} is a bundled profile. Make your own copy to save into, with "
            f"'gcode-host machines {path.stem} --text > printer.cfg'."
        )
    try:
        old = path.read_bytes()
        encoding = detect_encoding(old)
        text = _edited(old.decode(encoding, "surrogateescape"), str(path), changes)
        _verify(path, text, changes)
        backup = _back_up(path, old)
        replace_file(path, text.encode(encoding, "surrogateescape"))
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"Cannot save to {path}: {error}. The file is unchanged.") from None
    return backup


def replace_file(path: Path, data: bytes, like: Path | None = None) -> None:
    """After a power cut the file holds its old bytes or the new ones. A link stays a link.

    It takes the owner and mode of `like`, or else keeps its own.
    """
    target = path.resolve()
    like = like or target
    descriptor, temporary = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(descriptor)
        if like.exists():
            _copy_owner(like, temporary)
            shutil.copymode(like, temporary)
        Path(temporary).replace(target)
    finally:
        Path(temporary).unlink(missing_ok=True)


def _copy_owner(source: Path, destination: str) -> None:
    """Root's save must not lock the owner out. Only root may give a file away, and Windows has no chown."""
    status = source.stat()
    if hasattr(os, "chown"):
        with suppress(PermissionError):
            os.chown(destination, status.st_uid, status.st_gid)


def _back_up(path: Path, data: bytes) -> Path:
    stem = f"{path.stem}-{time.strftime('%Y%m%d_%H%M%S')}"
    candidates = (path.with_stem(f"{stem}_{n}" if n else stem) for n in count())
    backup = next(candidate for candidate in candidates if not candidate.exists())
    replace_file(backup, data, like=path)
    return backup


class _Lines:
    """A file's lines, each with its own ending, edited by their original numbers."""

    def __init__(self, text: str) -> None:
        endings = re.findall(r"\r\n|\r|\n", text)
        self._ending = endings[0] if endings else "\n"
        self.bare = split_lines(text)
        self._written = [line + end for line, end in zip(self.bare, [*endings, ""], strict=True)]

    def comment_out(self, option: Option) -> None:
        for number, content in zip(option.line_numbers, option.lines, strict=True):
            if content or number == option.line_numbers[0]:
                self._written[number - 1] = "#" + self._written[number - 1]

    def delete(self, numbers: range) -> None:
        for number in numbers:
            self._written[number - 1] = ""

    def add_after(self, number: int, lines: list[str]) -> None:
        written = self._written[number - 1]
        if written and not written.endswith(("\n", "\r")):
            written += self._ending
        self._written[number - 1] = written + "".join(line + self._ending for line in lines)

    def text(self) -> str:
        return "".join(self._written)


def _edited(text: str, file: str, changes: Changes) -> str:
    for name, options in changes.items():
        text = _without_section(text, file, section_name(name)) if options is None else text
        for option, value in (options or {}).items():
            text = _with_option(text, file, section_name(name), option.lower(), value)
    return text


def _span(option: Option) -> range:
    """The option's lines, without the blank ones that follow it."""
    return range(option.line_numbers[0], option.line_numbers[option.text.count("\n")] + 1)


def _without_section(text: str, file: str, name: str) -> str:
    lines = _Lines(text)
    sections = parse_saved_block(lines.bare, file)
    ends = [section.line for section in sections[1:]] + [len(lines.bare) + 1]
    for section, end in zip(sections, ends, strict=False):
        if section.name == name:
            lines.delete(range(section.line, end))
    return lines.text()


def _with_option(text: str, file: str, name: str, option: str, value: str | None) -> str:
    lines = _Lines(text)
    start = saved_block_start(lines.bare)
    saved = [section for section in parse_saved_block(lines.bare, file) if section.name == name]
    stale = [section.options[option] for section in saved if option in section.options]
    for each in stale:
        lines.delete(_span(each))
    if value is None:
        return lines.text()
    for section in parse(enumerate(lines.bare[:start], 1), file):
        if section.name == name and option in section.options:
            lines.comment_out(section.options[option])
    first, *rest = value.split("\n")
    new = [
        f"{SAVED_PREFIX} {option} = {first}".rstrip(),
        *(f"{SAVED_PREFIX} \t{row.strip()}" for row in rest if row.strip()),
    ]
    if stale:
        lines.add_after(stale[-1].line_numbers[0], new)
    elif saved:
        lines.add_after(max([saved[-1].line, *(_span(each)[-1] for each in saved[-1].options.values())]), new)
    elif start < len(lines.bare):
        last = max(number for number, line in enumerate(lines.bare, 1) if line.strip())
        gap = [] if lines.bare[last - 1].strip() == SAVED_PREFIX else [SAVED_PREFIX]
        lines.add_after(last, [*gap, f"{SAVED_PREFIX} [{name}]", *new])
    else:
        lines.add_after(start, ["", *_HEADER, f"{SAVED_PREFIX} [{name}]", *new])
    return lines.text()


def _verify(path: Path, text: str, changes: Changes) -> None:
    """Read the new text back: it must load, and give every value that was asked for."""
    reader = Reader()
    reader.read_main(path, text)
    for name, options in changes.items():
        section = reader.sections.get(section_name(name))
        for option, value in (options or {}).items():
            if value is None:
                continue
            found = section.options.get(option.lower()) if section else None
            if found is None or (found.saved and found.text.split() != value.split()):
                raise ConfigError(f"[{name}] {option}: this name or value cannot be written to a file.")
            if not found.saved:
                raise ConfigError(
                    f"{found.file}:{found.line_numbers[0]}: [{name}] {option} would override the saved "
                    "value. Delete that line, or move it to the main file, and save again."
                )
    read_machine(path, text)
