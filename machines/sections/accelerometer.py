"""`[adxl345]`, `[lis2dw]` and `[mpu9250]`: accelerometers.

A print never needs one. So a mistake in such a section only sets it aside, and a board that carries
nothing else is not among the machine's boards: it is opened for each measurement.
"""

from typing import Literal

from msgspec import Struct

from machines.config import Config
from machines.pins import Pin, SpiBus
from machines.section import Section
from machines.sections.mcu import Board, parse_board

# By chip: its sample rates, the default last.
_RATES_HZ = {"adxl345": (25, 50, 100, 200, 400, 800, 1600, 3200), "lis2dw": (1600,), "mpu9250": (4000,)}
_I2C_ADDRESSES = {"lis2dw": 0x19, "mpu9250": 0x68}
_SPI_HZ, _I2C_HZ = 5_000_000, 400_000
_AXES = {f"{sign}{axis}": (row, -1 if sign else 1) for row, axis in enumerate("xyz") for sign in ("", "-")}


class I2cBus(Struct, frozen=True):
    address: int
    speed_hz: int
    bus: str | None = None
    software_pins: tuple[Pin, Pin] | None = None  # SCL, SDA


class Accelerometer(Struct, frozen=True):
    section: str
    name: str
    chip: Literal["adxl345", "lis2dw", "mpu9250"]
    board_name: str
    bus: SpiBus | I2cBus
    rate_hz: int
    axes: tuple[tuple[int, int], ...]  # for the printer's X, Y and Z: the chip's axis, and a sign
    own_board: Board | None  # if nothing but accelerometers use it


def parse_accelerometers(config: Config) -> dict[str, Accelerometer]:
    """By section. Call this after every other device has claimed its pins, and before `parse_boards`."""
    printing_boards = {"mcu", *config.pins.boards_in_use}
    found = {}
    for section in config.sections:
        if section.kind in _RATES_HZ and not config.geometry_only:
            with config.optional(section):
                found[section.name] = _accelerometer(config, section, printing_boards)
    config.pins.boards_in_use &= printing_boards
    return found


def _accelerometer(config: Config, section: Section, printing_boards: set[str]) -> Accelerometer:
    bus: SpiBus | I2cBus
    if section.kind == "adxl345" or (section.kind == "lis2dw" and "cs_pin" in section):
        bus = config.spi_bus(section, "cs_pin", _SPI_HZ)
        board_name = bus.cs_pin.board
    else:
        board_name = config.pins.board(section, "i2c_mcu", section.text("i2c_mcu", "mcu"))
        bus = _i2c_bus(config, section)
    rates_hz = _RATES_HZ[section.kind]
    if (rate_hz := section.integer("rate", rates_hz[-1])) not in rates_hz:
        raise section.error("rate", f"must be one of {', '.join(map(str, rates_hz))}.")
    axes = [name.lower() for name in section.names("axes_map", ("x", "y", "z"))]
    if len(axes) != 3 or not _AXES.keys() >= set(axes):
        raise section.error("axes_map", "must be three axes, such as -y, x, z.")
    return Accelerometer(
        section=section.name,
        name=section.label or section.kind,
        chip=section.kind,  # type: ignore[arg-type]
        board_name=board_name,
        bus=bus,
        rate_hz=rate_hz,
        axes=tuple(_AXES[name] for name in axes),
        own_board=None if board_name in printing_boards else _own_board(config, board_name),
    )


def _i2c_bus(config: Config, section: Section) -> I2cBus:
    options = ("i2c_software_scl_pin", "i2c_software_sda_pin")
    software_pins = None
    if any(option in section for option in options):
        scl, sda = (config.pin(section, option, "plain", share=option) for option in options)
        software_pins = (scl, sda)
    return I2cBus(
        address=section.integer("i2c_address", _I2C_ADDRESSES[section.kind], least=0, most=127),
        speed_hz=section.integer("i2c_speed", _I2C_HZ, least=100_000),
        bus=section.text("i2c_bus", None),
        software_pins=software_pins,
    )


def _own_board(config: Config, name: str) -> Board:
    section = config.require(f"mcu {name}")
    if "canbus_uuid" in section:
        raise section.error("canbus_uuid", "CAN boards are not supported.")
    board = parse_board(config, section, name)
    section.known.update(section.raw.options)
    config.pins.measuring_boards.add(name)
    return board
