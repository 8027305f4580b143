"""The syntax of `printer.cfg`: sections, options, includes and the SAVE_CONFIG block."""

import glob
import re
from collections.abc import Iterable, Iterator
from json import detect_encoding
from pathlib import Path

from msgspec import Struct

from machines.errors import ConfigError

MAX_INCLUDE_DEPTH = 16
MAX_FILES = 1000
MAX_TOTAL_BYTES = 8_000_000

SAVED_PREFIX = "#*#"
_SAVED_HEADER = re.compile(r"\s*#\*#\s*<-+\s*SAVE_CONFIG\s*-+>", re.IGNORECASE)
_SAVED_NOTICE = re.compile(r"\s*DO\s+NOT\s+EDIT", re.IGNORECASE)
_COMMENT = re.compile(r"#|(?<!\S);")
_LINE_END = re.compile(r"\r\n|\r|\n")
_SEPARATOR = re.compile(r"[:=]")

NumberedLines = Iterable[tuple[int, str]]


class Option(Struct):
    """An option's lines without comments, the first being what follows its name."""

    name: str
    file: str
    lines: list[str]
    line_numbers: list[int]
    saved: bool = False

    @property
    def text(self) -> str:
        return "\n".join(self.lines).rstrip()


class RawSection(Struct):
    name: str
    file: str
    line: int
    options: dict[str, Option]
    saved: bool = False  # only the SAVE_CONFIG block has it


def decode(data: bytes, errors: str = "replace") -> str:
    return data.decode(detect_encoding(data), errors)


def split_lines(text: str) -> list[str]:
    return _LINE_END.split(text)


def section_name(header: str) -> str:
    """Spacing and the case of the first word do not tell sections apart."""
    kind, *label = header.split() or [""]
    return " ".join([kind.lower(), *label])


def parse(lines: NumberedLines, file: str) -> Iterator[RawSection]:
    """Each section as it is written, repeats and includes among them."""
    section: RawSection | None = None
    option: Option | None = None
    option_indent = 0
    for number, line in lines:
        if comment := _COMMENT.search(line):
            line = line[: comment.start()]
        content = line.strip()
        indent = len(line) - len(line.lstrip())
        if option and (not content or indent > option_indent):
            option.lines.append(content)
            option.line_numbers.append(number)
        elif content.startswith("[") and "]" in content:
            if section:
                yield section
            section, option = RawSection(_header(content), file, number, {}), None
        elif content:
            option, option_indent = _option(content, section, file, number), indent
    if section:
        yield section


def _header(content: str) -> str:
    header = content[1 : content.rindex("]")].strip()
    is_include = header.lower().split()[:1] == ["include"]
    return f"include {header[len('include') :].strip()}" if is_include else section_name(header)


def _option(content: str, section: RawSection | None, file: str, number: int) -> Option:
    name, *value = _SEPARATOR.split(content, maxsplit=1)
    if section is None or section.name.startswith("include "):
        raise ConfigError(f"{file}:{number}: {content[:60]!r} belongs to no [section].")
    if not value or not name:
        raise ConfigError(
            f"{file}:{number}: in [{section.name}], {content[:60]!r} is neither 'option: value' nor a "
            "[section]. A line that continues a value must be indented."
        )
    option = Option(name.strip().lower(), file, [value[0].strip()], [number])
    section.options[option.name] = option
    return option


def saved_block_start(lines: list[str]) -> int:
    """The index of the SAVE_CONFIG header, or the number of lines if there is none."""
    return next((index for index, line in enumerate(lines) if _SAVED_HEADER.match(line)), len(lines))


def parse_saved_block(lines: list[str], file: str) -> list[RawSection]:
    """The sections of a main file's SAVE_CONFIG block.

    Klipper drops a damaged block silently, and the calibration with it. That is an error here.
    """
    start = saved_block_start(lines)
    for number, line in enumerate(lines[:start], 1):
        if line.startswith(SAVED_PREFIX + " ") and line[len(SAVED_PREFIX) :].strip():
            raise ConfigError(
                f"{file}:{number}: this line begins with {SAVED_PREFIX} but has no SAVE_CONFIG header "
                "above it. Restore the header, or delete the line."
            )
    return list(parse(_saved_lines(lines, start, file), file))


def _saved_lines(lines: list[str], start: int, file: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines[start + 1 :], start + 2):
        line = line.strip()
        if _SAVED_HEADER.match(line):
            raise ConfigError(f"{file}:{number}: a second SAVE_CONFIG block. Delete the one that is stale.")
        if line.startswith(SAVED_PREFIX):
            content = line[len(SAVED_PREFIX) :]
            if not _SAVED_NOTICE.match(content):
                yield number, content.removeprefix(" ")
        elif line and line[0] not in "#;":
            raise ConfigError(
                f"{file}:{number}: {line[:60]!r} is below the SAVE_CONFIG header. Move it above the block."
            )


class Reader:
    """Merges a main file, what it includes and its SAVE_CONFIG block, in Klipper's order."""

    def __init__(self) -> None:
        self.sections: dict[str, RawSection] = {}
        self.files: list[str] = []
        self.first_line = ""  # of the main file
        self._bytes_left = MAX_TOTAL_BYTES

    def read_main(self, path: Path, text: str | None = None) -> None:
        lines = split_lines(self._read(path, "") if text is None else text)
        self.first_line = next((line for line in lines if line.strip()), "")
        self._merge_file(lines[: saved_block_start(lines)], path, (path.resolve(),))
        written = {(section.name, name) for section in self.sections.values() for name in section.options}
        for section in parse_saved_block(lines, str(path)):
            # What the owner wrote above the block outranks what was saved in it.
            section.options = {k: v for k, v in section.options.items() if (section.name, k) not in written}
            for option in section.options.values():
                option.saved = True
            section.saved = True
            self._merge(section)

    def _read(self, path: Path, included_at: str) -> str:
        if len(self.files) >= MAX_FILES:
            raise ConfigError(f"{included_at}more than {MAX_FILES} files are included.")
        try:
            with path.open("rb") as stream:
                data = stream.read(self._bytes_left + 1)
        except OSError as error:
            raise ConfigError(f"{included_at}cannot read {path}: {error.strerror}.") from None
        self._bytes_left -= len(data)
        if self._bytes_left < 0:
            raise ConfigError(f"{path}: the configuration is larger than {MAX_TOTAL_BYTES // 10**6} MB.")
        text = decode(data)
        if "\0" in text:
            raise ConfigError(f"{path} is not a text file.")
        self.files.append(str(path.absolute()))
        return text

    def _merge_file(self, lines: list[str], path: Path, chain: tuple[Path, ...]) -> None:
        for section in parse(enumerate(lines, 1), str(path)):
            if section.name.startswith("include "):
                self._include(section, path.parent, chain)
            else:
                self._merge(section)

    def _include(self, include: RawSection, folder: Path, chain: tuple[Path, ...]) -> None:
        where = f"{include.file}:{include.line}: [{include.name}]: "
        if len(chain) > MAX_INCLUDE_DEPTH:
            raise ConfigError(f"{where}includes are nested more than {MAX_INCLUDE_DEPTH} deep.")
        pattern = include.name.removeprefix("include ")
        # Unlike Path.glob, this skips hidden files, such as editors' lock files.
        names = sorted(glob.glob(pattern, root_dir=folder)) if glob.has_magic(pattern) else [pattern]  # noqa: PTH207
        for path in (folder / name for name in names):
            lines = split_lines(self._read(path, where))
            if path.resolve() in chain:
                raise ConfigError(f"{where}{path} includes itself.")
            self._merge_file(lines, path, (*chain, path.resolve()))

    def _merge(self, section: RawSection) -> None:
        self.sections.setdefault(section.name, section).options.update(section.options)
