"""Lines as commands and arguments, by the grammar in gcode.lark."""

import math
import re
from collections.abc import Iterable
from functools import cache, lru_cache, reduce
from operator import xor
from pathlib import Path
from typing import Any, NamedTuple

import lark

from gcode_host.gcode.stray_parameters import foreign_meaning

MAX_REMARK_NESTING = 200
BAD_CHECKSUM = "the checksum does not match the line's text"
_CACHED_LENGTH = 256  # longer lines would bloat the caches, and are rare
_MASK_DIGITS = str.maketrans("123456789", "000000000")

Span = tuple[str, int, int]  # a token's type, start and end
_NAME = re.compile(r";.*|\([^)]*\)?|(?<!\S)([A-Za-z_]{2,})(?:=[^\s;]*)?(?![^\s;])")
_MOVES = ("G0", "G1", "G2", "G3", "G92")  # in which a bare letter may be a line that was cut short


class Refusal(Exception):
    """A line cannot be carried out. It has changed nothing."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message


class Absent(Refusal):
    """Klipper would not know this command either, with this configuration."""


class Stray(Refusal):
    """The line has parameters that its command does not take, and can be run again without them."""

    def __init__(self, command: "Command", names: Iterable[str]) -> None:
        self.names = tuple(names)
        super().__init__("syntax", f"{command.name} has no parameter {', '.join(self.names)[:80]}")


class Command(NamedTuple):
    name: str  # in capitals, and G1 for G01
    arguments: str  # as written, with any comment
    is_code: bool  # G1 or M104, not a name such as SET_PIN
    is_numbered: bool = False
    has_checksum: bool = False
    is_spaced: bool = True  # between the name and the arguments
    skipped: tuple[str, ...] = ()  # parameters that count as not given

    def words(self, letters: str, bare: str = "") -> dict[str, float]:
        """Strict arguments such as `X1 Y-.5`, in order. A letter in `bare` needs no number, and is NaN."""
        is_short = len(self.arguments) <= _CACHED_LENGTH
        return (_cached_words if is_short else Command._read_words)(self, letters, bare).copy()

    def _read_words(self, letters: str, bare: str) -> dict[str, float]:
        words: dict[str, float] = {}
        arguments, names = self._without_names(letters + bare)
        for letter, value in _words(arguments, self.is_spaced):
            if letter in words:
                raise Refusal("syntax", f"{letter} appears twice in {self.name}")
            if letter in "GM" and letter not in letters:
                raise Refusal("syntax", f"another command follows {self.name}: give each its own line")
            is_taken = letter in letters or self.name in _MOVES
            if math.isnan(value) and is_taken and letter not in bare:
                raise Refusal("syntax", f"{letter} needs a number in {self.name}")
            words[letter] = value
        strays = [letter for letter in words if letter not in (*letters, *bare, *self.skipped)]
        for meaning in filter(None, (foreign_meaning(self.name, each, words[each]) for each in strays)):
            raise Refusal("unsupported", meaning)
        strays += [name for name in names if name not in self.skipped]
        if strays:
            raise Stray(self, strays)
        return {letter: value for letter, value in words.items() if letter not in self.skipped}

    def _without_names(self, taken: str) -> tuple[str, list[str]]:
        """Whole words among the letters, as vendors add. One that could be a letter's bad value stays."""
        names: list[str] = []

        def remove(match: re.Match[str]) -> str:
            name = (match[1] or "").upper()
            if not name or name[0] in taken:
                return match[0]
            names.append(name)
            return ""

        return self.arguments if self.name in _MOVES else _NAME.sub(remove, self.arguments), names

    def parameters(self) -> dict[str, str]:
        """Arguments as text by name: `KEY=value` after a name, letters with any value after a code."""
        is_short = len(self.arguments) <= _CACHED_LENGTH
        return (_cached_parameters if is_short else Command._read_parameters)(self).copy()

    def _read_parameters(self) -> dict[str, str]:
        rule = "loose_words" if self.is_code else "parameters"
        parameters: dict[str, str] = {}
        key = ""
        for kind, start, end in _spans(rule, self.arguments):
            text = self.arguments[start:end]
            if kind in ("KEY", "LETTER"):
                key = text.rstrip("=").upper()
                parameters[key] = ""
            elif kind != "LOOSE_REST":
                parameters[key] = _unquoted(text)
        return {name: text for name, text in parameters.items() if name not in self.skipped}

    def message(self) -> str:
        """Free text, up to any comment."""
        return "".join(
            self.arguments[start:end] for _, start, end in _spans("message", self.arguments)
        ).strip()


_cached_words = lru_cache(maxsize=4096)(Command._read_words)
_cached_parameters = lru_cache(maxsize=4096)(Command._read_parameters)


def parse_line(line: bytes) -> Command | None:
    """A line's command, or None if it holds only comments."""
    return (_parse_cached_line if len(line) <= _CACHED_LENGTH else _parse_line)(line)


def _parse_line(line: bytes) -> Command | None:
    command, checksum = _read_line(line)
    if checksum:
        _verify_checksum(line, checksum)
    return command


def parse_unverified(line: bytes) -> Command | None:
    """The command, whatever its checksum says."""
    return _read_line(line)[0]


def _read_line(line: bytes) -> tuple[Command | None, str]:
    text = line.decode(errors="replace")
    spans = _spans("line", text)
    tokens = {kind: text[start:end] for kind, start, end in spans}
    checksum = tokens.get("CHECKSUM", "")
    arguments = tokens.get("ARGUMENTS") or tokens.get("CHECKED_ARGUMENTS", "")
    if code := tokens.get("CODE"):
        number, dot, subcode = code[1:].partition(".")
        name = code[0].upper() + (number.lstrip("0") or "0") + dot + subcode
    elif not (name := tokens.get("NAME", "").upper()):
        return None, checksum
    is_spaced = any(text[end : end + 1].isspace() for kind, _, end in spans if kind == "CODE")
    return Command(name, arguments, bool(code), "LINE_NUMBER" in tokens, bool(checksum), is_spaced), checksum


_parse_cached_line = lru_cache(maxsize=4096)(_parse_line)


def _verify_checksum(line: bytes, written: str) -> None:
    computed = reduce(xor, line.partition(b";")[0].rpartition(b"*")[0], 0)
    if float(written[1:]) != computed:
        raise Refusal("syntax", BAD_CHECKSUM)


def _words(arguments: str, is_spaced: bool) -> list[tuple[str, float]]:
    spans = _spans("words", arguments)
    words: list[tuple[str, float]] = []
    could_be_exponent = False
    number_end = previous_end = 0
    for kind, start, end in spans:
        if kind == "NUMBER":
            words[-1] = words[-1][0], float(arguments[start:end])
            number_end = end
        else:
            words.append((arguments[start].upper(), math.nan))
            is_spaced |= start > previous_end
            could_be_exponent |= words[-1][0] == "E" and start == number_end > 0
        previous_end = end
    if could_be_exponent and is_spaced:
        raise Refusal(
            "syntax",
            "E straight after a digit could be an exponent or an extrusion: "
            "write the number in full, or put a space before E",
        )
    return words


def _unquoted(value: str) -> str:
    if '"' not in value and "'" not in value:
        return value
    import shlex

    try:
        return "".join(shlex.split(value))
    except ValueError:
        raise Refusal("syntax", f"a quote is not closed in {value[:40]}") from None


def _spans(rule: str, text: str) -> tuple[Span, ...]:
    find = _find_cached_spans if len(text) <= _CACHED_LENGTH else _find_spans
    found = find(rule, text.translate(_MASK_DIGITS))
    if isinstance(found, int):
        raise Refusal("syntax", _explain(rule, text, found))
    return found


def _find_spans(rule: str, shape: str) -> tuple[Span, ...] | int:
    """The tokens of a text, or the place where it stops making sense."""
    if shape.count("(") > MAX_REMARK_NESTING and rule in ("line", "words"):
        return -1
    try:
        tree = grammar().parse(shape, start=rule)
    except lark.UnexpectedInput as error:
        is_cut_short = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        return len(shape) if is_cut_short else error.pos_in_stream or 0
    tokens: Any = tree.scan_values(lambda value: True)
    return tuple((token.type, token.start_pos, token.end_pos) for token in tokens)


_find_cached_spans = lru_cache(maxsize=4096)(_find_spans)


@cache
def grammar() -> lark.Lark:
    return lark.Lark(
        Path(__file__).with_name("gcode.lark").read_text(encoding="utf-8"),
        parser="lalr",
        start=["line", "words", "parameters", "loose_words", "message"],
        g_regex_flags=re.ASCII,
        maybe_placeholders=False,
        # Building the tables is a twentieth of a command's start. Lark ignores a cache that it cannot use.
        cache=str(Path(__file__).with_name("__pycache__") / "gcode.lark.tables"),
    )


def _explain(rule: str, text: str, place: int) -> str:
    if place < 0:
        return f"the line has over {MAX_REMARK_NESTING} parentheses, the limit"
    if place >= len(text):
        return "a comment's parenthesis is not closed"
    character = text[place]
    rest = text[place:].split(";")[0][:40].rstrip()
    if character in "{[<" and rule != "parameters":
        return f"{rest!r} looks like a slicer's placeholder that was not filled in"
    if rule == "parameters":
        return f"expected NAME=value, with any quotes closed, at {rest!r}"
    if character == "," and any(map(str.isdigit, text[max(place - 1, 0) : place + 2])):
        return "a number has a comma in it: decimals need a point"
    if character == "*":
        return "a checksum needs a line number (N) at the start of its line"
    if rest.lstrip("+-")[:10].isdigit() and len(rest.lstrip("+-")) >= 10:
        return "a number has over 9 digits before its point, the limit"
    if not (character.isascii() and character.isprintable()):
        return f"the character U+{ord(character):04X} is not G-code, and is outside a comment"
    return f"cannot read {rest!r}"
