"""Which code runs each command. A part's methods are named after the commands that address it."""

from collections.abc import Callable
from typing import Any

from gcode_host.sim.firmware.accelerometers import Adxl345Reader, I2cDevice, Lis2dwReader, Mpu9250Reader
from gcode_host.sim.firmware.buses import SpiDevice, SpiDeviceWithoutSelect, TmcUart
from gcode_host.sim.firmware.core import Core, Part, Shutdown
from gcode_host.sim.firmware.inputs import AnalogInput, Buttons, Counter
from gcode_host.sim.firmware.neopixel import NeopixelBuffer
from gcode_host.sim.firmware.outputs import DigitalOutput, PwmOutput, pwm_duty
from gcode_host.sim.firmware.steppers import Endstop, Stepper, Trigger
from gcode_host.sim.firmware.thermocouple import Thermocouple

Handler = Callable[..., None]

_PARTS: dict[str, Any] = {
    "config_stepper": Stepper,
    "config_trsync": Trigger,
    "config_endstop": Endstop,
    "config_digital_out": DigitalOutput,
    "config_pwm_out": PwmOutput,
    "config_analog_in": AnalogInput,
    "config_buttons": Buttons,
    "config_counter": Counter,
    "config_spi": SpiDevice,
    "config_spi_without_cs": SpiDeviceWithoutSelect,
    "config_neopixel": NeopixelBuffer,
    "config_thermocouple": Thermocouple,
    "config_tmcuart": TmcUart,
    "config_i2c": I2cDevice,
    "config_adxl345": Adxl345Reader,
    "config_lis2dw": Lis2dwReader,
    "config_mpu9250": Mpu9250Reader,
}


def _allocate_oids(core: Core, count: int) -> None:
    if core.oid_count is not None:
        raise Shutdown("oids already allocated")
    core.oid_count = count


def _finalize_config(core: Core, crc: int) -> None:
    if core.crc is not None:
        raise Shutdown("Already finalized")
    core.crc = crc
    core.state["slot_count"] = core.chip.move_slots


def _get_config(core: Core) -> None:
    state = core.state
    core.reply(
        "config", core.crc is not None, core.crc or 0, int(state["is_shutdown"]), int(state["slot_count"])
    )


def _emergency_stop(core: Core) -> None:
    raise Shutdown("Command request")


def _clear_shutdown(core: Core) -> None:
    if not core.state["is_shutdown"]:
        raise Shutdown("Shutdown cleared when not shutdown")
    core.state["is_shutdown"] = 0


def _config_reset(core: Core) -> None:
    """A Linux process cannot reboot. It forgets its setup, and keeps its clock and sequence."""
    if not core.state["is_shutdown"]:
        raise Shutdown("config_reset only available when shutdown")
    core.cancel_timers()
    core.mechanics.detach(core.index)
    core.parts.clear()
    core.oid_count = core.crc = None
    core.state["slot_count"] = core.state["is_shutdown"] = 0


def _debug_read(core: Core, order: int, address: int) -> None:
    """The only memory there is holds the thermometer's factory readings."""
    thermometer, value = core.chip.thermometer, 0
    if thermometer and (temperature_c := dict(thermometer.calibrations).get(address)):
        value = round(thermometer.volts(temperature_c) / thermometer.calibration_volts * core.chip.adc_max)
    core.reply("debug_result", value)


_PLAIN: dict[str, Handler] = {
    "allocate_oids": _allocate_oids,
    "finalize_config": _finalize_config,
    "get_config": _get_config,
    "get_clock": lambda core: core.reply("clock", core.ticks()),
    "get_uptime": lambda core: core.reply("uptime", core.ticks() >> 32, core.ticks()),
    "emergency_stop": _emergency_stop,
    "clear_shutdown": _clear_shutdown,
    "config_reset": _config_reset,
    "debug_read": _debug_read,
    "set_digital_out": lambda core, pin, value: core.pin(pin).drive(float(bool(value))),
    "set_pwm_out": lambda core, pin, cycle_ticks, value: core.pin(pin).drive(pwm_duty(core, value)),
}

WORK_WHEN_SHUT_DOWN = frozenset(
    {
        "identify",
        "reset",
        "config_reset",
        "get_config",
        "get_clock",
        "get_uptime",
        "emergency_stop",
        "clear_shutdown",
        "debug_read",
    }
)


def handler(name: str) -> Handler | None:
    """The function that takes a core and the command's fields. None if the board or a kernel has it."""
    if name in _PARTS:
        return _configurer(_PARTS[name])
    for kind in _PARTS.values():
        if hasattr(kind, name):
            return _addresser(kind, getattr(kind, name))
    return _PLAIN.get(name)


def _configurer(kind: Callable[..., Part]) -> Handler:
    def configure(core: Core, oid: int, *fields: int) -> None:
        core.check_free(oid)
        core.parts[oid] = kind(core, oid, *fields)

    return configure


def _addresser(kind: type[Part], method: Handler) -> Handler:
    return lambda core, oid, *fields: method(core.part(oid, kind), *fields)
