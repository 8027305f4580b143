"""A configuration while it is being turned into a machine."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from machines.errors import ConfigError, closest, did_you_mean
from machines.ignored import IgnoredSection
from machines.pins import NO_PIN, Pin, PinKind, PinTable, SpiBus
from machines.reader import RawSection
from machines.section import REQUIRED, Remark, Required, Section

T = TypeVar("T")


class Config:
    """Hands out sections, and keeps what is ignored, what is unsupported and which pins are taken."""

    def __init__(self, file: str, raw_sections: Iterable[RawSection]) -> None:
        self.file = file
        self.sections = [Section(raw) for raw in raw_sections]
        self.used: set[Section] = set()
        self.ignored: list[Remark] = []
        self.ignored_commands: set[str] = set()
        self.stand_ins: dict[str, dict[str, Any]] = {}
        self.unsupported: list[Remark] = []
        self._by_name = {section.name.lower(): section for section in self.sections}
        self.geometry_only = "mcu" not in self._by_name
        labels = [section.label for section in self.sections if section.kind == "mcu" and section.label]
        self.pins = PinTable(["mcu", *labels], self.refuse)
        self.pins.virtual_chips = {s.label for s in self.sections if s.kind in ("adc_scaled", "ads1x1x")}
        self.pins.multi_pins = {section.label.lower(): section for section in self.labelled("multi_pin")}
        for section in self.pins.multi_pins.values():
            section.names("pins")

    def peek(self, name: str) -> Section | None:
        """A section that another names. Its own parser must still read it."""
        return self._by_name.get(" ".join(name.lower().split()))

    def find(self, name: str) -> Section | None:
        section = self._by_name.get(name.lower())
        if section:
            self.used.add(section)
        return section

    def find_written(self, name: str) -> Section | None:
        """As `find`, but not a section that only the SAVE_CONFIG block has."""
        section = self._by_name.get(name.lower())
        return self.find(name) if section and not section.raw.saved else None

    def find_or_empty(self, name: str) -> Section:
        """A section whose options all have defaults, which macros may read even if it is not written."""
        if name.lower() not in self._by_name:
            self._by_name[name.lower()] = Section(RawSection(name, self.file, 0, {}))
        self.used.add(self._by_name[name.lower()])
        return self._by_name[name.lower()]

    def require(self, name: str) -> Section:
        if section := self.find(name):
            return section
        unused = [section.name for section in self.sections if section not in self.used]
        if (slip := closest(name, unused, cutoff=0.85)) and not slip.startswith(name[:-1]):
            raise self._by_name[slip.lower()].error(None, f"no such section. Did you mean [{name}]?")
        raise ConfigError(f"{self.file}: there is no [{name}] section, which a delta printer needs.")

    def labelled(self, *kinds: str) -> list[Section]:
        """The sections such as `[kind label]`, in the file's order."""
        found = [section for section in self.sections if section.kind in kinds and section.label]
        self.used.update(found)
        return found

    def texts(self) -> dict[str, dict[str, str]]:
        return {s.name: {name: option.text for name, option in s.raw.options.items()} for s in self.sections}

    def settings(self) -> dict[str, dict[str, Any]]:
        """Typed values with their defaults. The type of an option that nothing read is guessed."""
        return {
            name: {key: _guessed(option.text) for key, option in section.raw.options.items()}
            | section.settings
            for name, section in self._by_name.items()
        }

    def refuse(self, section: Section, option: str | None, reason: str) -> None:
        self.unsupported.append(section.remark(option, reason))

    def ignore(self, section: Section, option: str | None, reason: str) -> None:
        self.ignored.append(section.remark(option, reason))

    def ignore_whole(self, section: Section, reason: str) -> None:
        section.known.update(section.raw.options)
        self.ignore(section, None, reason)

    def ignore_section(self, section: Section, kind: IgnoredSection) -> None:
        """Ignore it with its commands, and leave macros something to read."""
        still_works = " Its kill_pin works." if "kill_pin" in section else ""
        self.ignore_whole(section, kind.reason + still_works)
        self.ignored_commands.update(kind.commands)
        if kind.status is not None:
            self.stand_ins[section.name] = kind.status

    @contextmanager
    def optional(self, section: Section) -> Iterator[None]:
        """Read a section that no print needs. A mistake in it is remarked on, and stops nothing."""
        self.used.add(section)
        refusals = len(self.unsupported)
        try:
            yield
        except ConfigError as error:
            self.ignore(section, None, f"it cannot be used: {str(error).split(': ', 1)[-1]}")
        else:
            for option in section.unread():
                self.ignore(section, option, f"not a supported option.{did_you_mean(option, section.known)}")
        section.known.update(section.raw.options)
        self.ignored += self.unsupported[refusals:]
        del self.unsupported[refusals:]

    def wired(self, stand_in: T) -> T | Required:
        """The default of an option that only printing needs, which a file with no [mcu] may leave out."""
        return stand_in if self.geometry_only else REQUIRED

    def pin(self, section: Section, option: str, kind: PinKind, share: str | None = None) -> Pin:
        description = section.text(option, self.wired(""))
        if self.geometry_only and not description:
            return NO_PIN
        return self.pins.claim(section, option, description, kind, share)

    def optional_pin(
        self, section: Section, option: str, kind: PinKind, share: str | None = None
    ) -> Pin | None:
        return None if section.text(option, None) is None else self.pin(section, option, kind, share)

    def pin_or_variable(self, section: Section, option: str, kind: PinKind) -> Pin | None:
        """None for a pin of `[virtual_pins]`, which nothing is wired to."""
        is_variable = re.match(r"[\s^~!]*virtual_pin\s*:", section.text(option, self.wired("")))
        return None if is_variable and self.peek("virtual_pins") else self.pin(section, option, kind)

    def pin_list(self, section: Section, option: str, share: str | None = None) -> tuple[Pin, ...]:
        descriptions = section.names(option, ())
        return tuple(self.pins.claim(section, option, each, "output", share) for each in descriptions)

    def spi_bus(self, section: Section, cs_option: str, speed_hz: int, share: str | None = None) -> SpiBus:
        cs_pin = self.pin(section, cs_option, "plain", share)
        options = [f"spi_software_{line}_pin" for line in ("miso", "mosi", "sclk")]
        section.known.update(options)
        software_pins = None
        if any(option in section for option in options):
            miso, mosi, sclk = (self.pin(section, option, "plain", share=option) for option in options)
            software_pins = (miso, mosi, sclk)
            if any(pin.board != cs_pin.board for pin in software_pins):
                raise section.error(cs_option, "all the pins of an SPI bus must be on one board.")
        speed_hz = section.integer("spi_speed", speed_hz, least=100_000)
        return SpiBus(cs_pin, speed_hz, section.text("spi_bus", None), software_pins)


def _guessed(text: str) -> bool | int | float | str:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"-?[0-9]{1,9}", text):
        return int(text)
    return float(text) if re.fullmatch(r"-?[0-9]{0,9}\.[0-9]+", text) else text


def references(section: Section, option: str, names: Iterable[str], known: Iterable[str]) -> tuple[str, ...]:
    """The heaters or steppers that an option names, spelled as their own sections spell them."""
    by_lower_case = {name.lower(): name for name in known}
    found = []
    for name in names:
        if name.lower() not in by_lower_case:
            hint = did_you_mean(name, by_lower_case.values())
            raise section.error(option, f"this machine has no {name[:60]!r}.{hint}")
        found.append(by_lower_case[name.lower()])
    return tuple(found)
