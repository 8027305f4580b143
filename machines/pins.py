"""Pin descriptions, `[board_pins]` aliases, and the rule that a pin has one use."""

import re
from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from machines.errors import ConfigError, did_you_mean
from machines.section import Section

PinKind = Literal["input", "output", "load", "plain"]  # A load is an output that may be a [multi_pin].

_DESCRIPTION = re.compile(r"([\^~]?)(!?)(?:([^\s^~!:]+):)?([^\s^~!:]+)")
_MULTI_PIN = re.compile(r"(!?)\s*multi_pin\s*:\s*(.+)", re.IGNORECASE)
_SPACE_ROUND_MARKS = re.compile(r"(?<=[\^~!:]) | (?=:)")
_FORMS = {
    "input": "[^ or ~][!][board:]pin",
    "output": "[!][board:]pin",
    "load": "[!][board:]pin",
    "plain": "[board:]pin",
}
_PULLS: dict[str, Literal[-1, 0, 1]] = {"^": 1, "~": -1, "": 0}
_VIRTUAL_CHIPS = ("probe", "multi_pin", "tmc", "sx1509", "replicape", "ads1x1x", "vref", "virtual_pin")


class Pin(Struct, frozen=True):
    """`^!EBB:PA1` is Pin("EBB", "PA1", inverted=True, pull=1). The main board is "mcu"."""

    board: str
    name: str
    inverted: bool = False
    pull: Literal[-1, 0, 1] = 0

    def __str__(self) -> str:
        return self.name if self.board == "mcu" else f"{self.board}:{self.name}"


# Stands for a pin that the file does not give. Such a machine can be checked, but never printed on.
NO_PIN = Pin("mcu", "")


class MultiPin(Pin, frozen=True):
    """The first pin of a `[multi_pin]`, and the others on its board that always have the same value."""

    others: tuple[Pin, ...] = ()


def each_pin(pin: Pin) -> tuple[Pin, ...]:
    if isinstance(pin, MultiPin):
        return (Pin(pin.board, pin.name, pin.inverted), *pin.others)
    return (pin,)


class SpiBus(Struct, frozen=True):
    cs_pin: Pin
    speed_hz: int
    bus: str | None = None
    software_pins: tuple[Pin, Pin, Pin] | None = None  # MISO, MOSI, SCLK


def _spelled_as_firmware(name: str) -> str:
    if re.fullmatch(r"p([a-z]|\d\.)\d+", name, re.IGNORECASE):
        return name.upper()
    return name.lower() if name.lower().startswith("gpio") else name


class PinTable:
    def __init__(self, boards: list[str], refuse: Callable[[Section, str, str], None]) -> None:
        self._boards = {board.lower(): board for board in boards}
        self._refuse = refuse
        self._aliases: dict[tuple[str, str], str] = {}
        self._reserved: dict[tuple[str, str], str] = {}
        self._uses: dict[tuple[str, str], tuple[Pin, str | None, str]] = {}
        self.multi_pins: dict[str, Section] = {}
        self.free_to_share: set[tuple[str, str]] = set()
        self.virtual_chips: set[str] = set()
        self.boards_in_use: set[str] = set()
        self.measuring_boards: set[str] = set()  # that carry only accelerometers

    def board(self, section: Section, option: str, name: str) -> str:
        if name.lower() not in self._boards:
            hint = did_you_mean(name, self._boards.values())
            raise section.error(option, f"there is no [mcu {name[:60]}].{hint}")
        return self._boards[name.lower()]

    def add_aliases(self, section: Section) -> None:
        boards = [self.board(section, "mcu", name) for name in section.names("mcu", ("mcu",))]
        for option in [name for name in section.raw.options if name.partition("_")[0] == "aliases"]:
            entries = section.names(option)
            section.settings[option] = [[part.strip() for part in entry.split("=")] for entry in entries]
            for entry in entries:
                alias, _, target = (part.strip() for part in entry.partition("="))
                if not alias or not target or "=" in target:
                    raise section.error(option, f"{entry[:60]!r} is not ALIAS=PIN. Is a comma missing?")
                for board in boards:
                    self._add_alias(section, option, (board, alias.upper()), target)

    def _add_alias(self, section: Section, option: str, key: tuple[str, str], target: str) -> None:
        if target.startswith("<") and target.endswith(">"):
            self._reserved[key] = target
        elif re.search(r"[\s^~!:]", target):
            raise section.error(option, f"an alias stands for a bare pin name, not {target[:60]!r}.")
        elif self._aliases.setdefault(key, target).upper() != target.upper():
            raise section.error(option, f"{key[1]} is already an alias of {self._aliases[key]}.")

    def allow_sharing(self, section: Section) -> None:
        for description in section.names("pins"):
            pin = self._parse(section, "pins", description, "input")
            self.free_to_share.add((pin.board, pin.name))

    def claim(
        self,
        section: Section,
        option: str,
        description: str,
        kind: PinKind,
        share: str | None,
        any_polarity: bool = False,
    ) -> Pin:
        """Resolve a pin. Uses may have one pin in common only if they name the same `share`."""
        if kind == "load" and (multi := _MULTI_PIN.fullmatch(description.strip())):
            return self._claim_several(section, option, multi[2], bool(multi[1]), share)
        pin = self._parse(section, option, description, kind)
        key = (pin.board, pin.name)
        if pin == NO_PIN:
            return pin
        if key in self._uses and key not in self.free_to_share:
            earlier, earlier_share, user = self._uses[key]
            if share is None or share != earlier_share:
                raise section.error(option, f"pin {pin} is already used by {user}.")
            if earlier != pin and not any_polarity:
                raise section.error(option, f"pin {pin} is shared with {user}, so needs the same ! and ^.")
        self.boards_in_use.add(pin.board)
        self._uses.setdefault(key, (pin, share, f"[{section.name}] {option}"))
        return pin

    def find(self, section: Section, option: str) -> Pin | None:
        """The pin that an ignored section names, without claiming it. None if it is no pin of a board."""
        description = section.raw.options[option].text
        if self.is_virtual(description.strip().partition(":")[0].strip()):
            return None
        try:
            return self._parse(section, option, description, "plain")
        except ConfigError:
            return None

    def _claim_several(
        self, section: Section, option: str, name: str, is_inverted: bool, share: str | None
    ) -> Pin:
        if name.lower() not in self.multi_pins:
            hint = did_you_mean(name, self.multi_pins)
            raise section.error(option, f"there is no [multi_pin {name[:60]}].{hint}")
        group = self.multi_pins[name.lower()]
        claimed = [self.claim(group, "pins", each, "output", share) for each in group.names("pins")]
        if not claimed:
            raise group.error("pins", "it names no pin.")
        first, *others = (Pin(pin.board, pin.name, pin.inverted != is_inverted) for pin in claimed)
        if any(pin.board != first.board for pin in others):
            self._refuse(group, "pins", "they must all be on one board.")
        return MultiPin(first.board, first.name, first.inverted, others=tuple(others))

    def _parse(self, section: Section, option: str, description: str, kind: PinKind) -> Pin:
        match = _DESCRIPTION.fullmatch(_SPACE_ROUND_MARKS.sub("", " ".join(description.split())))
        if not match or (match[1] and kind != "input") or (match[2] and kind == "plain"):
            raise section.error(option, f"{description[:60]!r} is not a pin. The form is {_FORMS[kind]}.")
        pull, inverted, chip, name = match.groups("mcu")
        if chip.lower() not in self._boards and self.is_virtual(chip):
            self._refuse(section, option, f"pins of {chip} ({name}) are not supported; use a board's pin.")
            return NO_PIN
        board = self.board(section, option, chip)
        return Pin(board, self._resolve(section, option, board, name), bool(inverted), _PULLS[pull])

    def is_virtual(self, chip: str) -> bool:
        return chip in self.virtual_chips or chip.lower().startswith(_VIRTUAL_CHIPS)

    def _resolve(self, section: Section, option: str, board: str, name: str) -> str:
        seen = set()
        while (key := (board, name.upper())) in self._aliases and key not in seen:
            seen.add(key)
            name = self._aliases[key]
        if key in self._reserved:
            raise section.error(option, f"pin {name} is reserved for {self._reserved[key]}.")
        if key in seen and len(seen) > 1:
            raise section.error(option, f"the aliases of {name} lead in a circle.")
        return _spelled_as_firmware(name)
