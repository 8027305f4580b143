"""An accelerometer's part of a board's configuration."""

from typing import NamedTuple

from gcode_host.errors import HostError
from gcode_host.printer.hardware.wiring import Wiring
from machines import ConfigError
from machines.pins import SpiBus
from machines.sections.accelerometer import Accelerometer

_SPI_MODE = 3


class SensorError(HostError):
    """The printer itself is unharmed."""


class Oids(NamedTuple):
    sensor: int
    bus: int


def wire_accelerometer(wiring: Wiring, config: Accelerometer) -> Oids | SensorError:
    try:
        return _wire(wiring, config, f"[{config.section}]")
    except (ConfigError, HostError) as error:
        return SensorError(f"[{config.section}] cannot be used: {error}")


def _wire(wiring: Wiring, config: Accelerometer, use: str) -> Oids:
    command = f"config_{config.chip}"
    if command not in wiring.dictionary.commands:
        raise SensorError(f"the firmware of board '{wiring.name}' was built without the {config.chip}.")
    if isinstance(config.bus, SpiBus):
        bus_oid = wiring.spi_device(config.bus, use)
        wiring.spi_bus(bus_oid, config.bus, _SPI_MODE, use)
    else:
        bus_oid = wiring.i2c_device(config.bus, use)
    kind = "spi" if isinstance(config.bus, SpiBus) else "i2c"
    values: dict[str, int | str] = {f"{kind}_oid": bus_oid}
    if "bus_oid" in wiring.dictionary.command(command).parameters:
        values = {"bus_oid": bus_oid, "bus_oid_type": kind, "lis_chip_type": "LIS2DW"}
    return Oids(wiring.add_object(command, **values), bus_oid)
