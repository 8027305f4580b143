"""`[mcu]`: the boards."""

from typing import Literal

from msgspec import Struct

from machines.config import Config
from machines.section import Section

_RESTART_METHODS = ("arduino", "cheetah", "command", "rpi_usb")


class Board(Struct, frozen=True):
    name: str
    serial: str | None
    baud: int = 250_000
    restart_method: Literal["arduino", "cheetah", "command", "rpi_usb"] | None = None
    canbus_uuid: str | None = None


def parse_boards(config: Config) -> tuple[Board, ...]:
    """Call this last: a further board is left out unless a supported section has claimed one of its pins."""
    main = config.find_or_empty("mcu")
    if config.geometry_only:
        config.refuse(main, None, "missing, so this file describes only the geometry and no board or wiring.")
        return (Board("mcu", None),)
    boards = [parse_board(config, main, "mcu")]
    for section in config.labelled("mcu"):
        if section.label in config.pins.boards_in_use:
            boards.append(parse_board(config, section, section.label))
        elif section.label not in config.pins.measuring_boards:
            config.ignore_whole(section, "nothing that is supported uses this board.")
    return tuple(boards)


def parse_board(config: Config, section: Section, name: str) -> Board:
    canbus_uuid = section.text("canbus_uuid", None)
    section.text("canbus_interface", None)
    if canbus_uuid is not None:
        config.refuse(
            section,
            "canbus_uuid",
            "CAN boards are not supported. Flash this board for USB or serial, and give its port as serial.",
        )
    return Board(
        name=name,
        serial=section.text("serial") if canbus_uuid is None else section.text("serial", None),
        baud=section.integer("baud", 250_000, least=2400),
        restart_method=section.word("restart_method", _RESTART_METHODS, None),
        canbus_uuid=canbus_uuid,
    )
