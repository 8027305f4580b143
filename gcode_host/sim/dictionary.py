"""The simulated board's dictionary. It loads no kernel, so that `check` and `compile` can use it."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from gcode_host.protocol.dictionary import Dictionary
from gcode_host.sim.chips import CHIPS, Chip
from machines import Machine
from machines.pins import Pin
from machines.sections.led import DotstarChain, NeopixelChain
from machines.sections.mcu import Board
from machines.sections.sensor_types import SpiSensor

Firmware = Literal["current", "0.11"]

RECEIVE_WINDOW_BYTES = 192
THERMOMETER_PIN = "ADC_TEMPERATURE"

# The receiver's table has a row for each command id, with a bit mask or one of these for each field.
UNKNOWN, BUFFER, SIGNED_16 = -1, -2, -3
ID_BIAS = 32
QUEUE_STEP_ID, SET_DIRECTION_ID, RESET_STEP_CLOCK_ID = 2, 3, 4

_COMMANDS = (
    "identify offset=%u count=%c",
    "queue_step oid=%c interval=%u count=%hu add=%hi",
    "set_next_step_dir oid=%c dir=%c",
    "reset_step_clock oid=%c clock=%u",
    "config_stepper oid=%c step_pin=%c dir_pin=%c invert_step=%c step_pulse_ticks=%u",
    "stepper_get_position oid=%c",
    "stepper_stop_on_trigger oid=%c trsync_oid=%c",
    "get_clock",
    "get_uptime",
    "get_config",
    "allocate_oids count=%c",
    "finalize_config crc=%u",
    "emergency_stop",
    "clear_shutdown",
    "config_digital_out oid=%c pin=%u value=%c default_value=%c max_duration=%u",
    "set_digital_out_pwm_cycle oid=%c cycle_ticks=%u",
    "queue_digital_out oid=%c clock=%u on_ticks=%u",
    "update_digital_out oid=%c value=%c",
    "set_digital_out pin=%u value=%c",
    "config_pwm_out oid=%c pin=%u cycle_ticks=%u value=%hu default_value=%hu max_duration=%u",
    "queue_pwm_out oid=%c clock=%u value=%hu",
    "set_pwm_out pin=%u cycle_ticks=%u value=%hu",
    "config_analog_in oid=%c pin=%u",
    "config_endstop oid=%c pin=%c pull_up=%c",
    "endstop_home oid=%c clock=%u sample_ticks=%u sample_count=%c rest_ticks=%u pin_value=%c"
    " trsync_oid=%c trigger_reason=%c",
    "endstop_query_state oid=%c",
    "config_trsync oid=%c",
    "trsync_start oid=%c report_clock=%u report_ticks=%u expire_reason=%c",
    "trsync_set_timeout oid=%c clock=%u",
    "trsync_trigger oid=%c reason=%c",
    "config_spi oid=%c pin=%u cs_active_high=%c",
    "spi_set_bus oid=%c spi_bus=%u mode=%u rate=%u",
    "spi_send oid=%c data=%*s",
    "spi_transfer oid=%c data=%*s",
    "debug_read order=%c addr=%u",
)
# Current firmware gives these, and their responses, ids of two bytes.
_LATE_COMMANDS = (
    "config_buttons oid=%c button_count=%c",
    "buttons_add oid=%c pos=%c pin=%u pull_up=%c",
    "buttons_query oid=%c clock=%u rest_ticks=%u retransmit_count=%c invert=%c",
    "buttons_ack oid=%c count=%c",
    "config_tmcuart oid=%c rx_pin=%u pull_up=%c tx_pin=%u bit_time=%u",
    "tmcuart_send oid=%c write=%*s read=%c",
    "config_counter oid=%c pin=%u pull_up=%c",
    "query_counter oid=%c clock=%u poll_ticks=%u sample_ticks=%u",
)
_LATE_RESPONSES = (
    "buttons_state oid=%c ack_count=%c state=%*s",
    "tmcuart_response oid=%c read=%*s",
    "counter_state oid=%c next_clock=%u count=%u count_clock=%u",
)
_RESPONSES = (
    "starting",
    "shutdown clock=%u static_string_id=%hu",
    "is_shutdown static_string_id=%hu",
    "stats count=%u sum=%u sumsq=%u",
    "clock clock=%u",
    "uptime high=%u clock=%u",
    "config is_config=%c crc=%u is_shutdown=%c move_count=%hu",
    "stepper_position oid=%c pos=%i",
    "endstop_state oid=%c homing=%c next_clock=%u pin_value=%c",
    "trsync_state oid=%c can_trigger=%c trigger_reason=%c clock=%u",
    "spi_transfer_response oid=%c response=%*s",
    "debug_result val=%u",
)
_ADC_QUERY = (
    "query_analog_in oid=%c clock=%u sample_ticks=%u sample_count=%c rest_ticks=%u{}"
    " min_value=%hu max_value=%hu range_check_count=%c"
)
_SOFTWARE_SPI = "oid=%c miso_pin=%u mosi_pin=%u sclk_pin=%u mode=%u"
_VERSION_COMMANDS = {
    "current": (_ADC_QUERY.format(" bytes_per_report=%c"), f"spi_set_sw_bus {_SOFTWARE_SPI} pulse_ticks=%u"),
    "0.11": (_ADC_QUERY.format(""), f"spi_set_software_bus {_SOFTWARE_SPI} rate=%u"),
}
_ADC_REPORT = {
    "current": "analog_in_state oid=%c next_clock=%u values=%*s",
    "0.11": "analog_in_state oid=%c next_clock=%u value=%hu",
}

_NO_SELECT_COMMAND = "config_spi_without_cs oid=%c"

# Only a board with an accelerometer has these.
_OLD_STATUS = "oid=%c clock=%u query_ticks=%u next_sequence=%hu buffered=%c fifo=%u limit_count=%hu"
_ACCELEROMETER_COMMANDS = (
    _NO_SELECT_COMMAND,
    "config_adxl345 oid=%c spi_oid=%c",
    "query_adxl345_status oid=%c",
    "config_mpu9250 oid=%c i2c_oid=%c",
    "query_mpu9250_status oid=%c",
)
_VERSION_ACCELEROMETER_COMMANDS = {
    "current": (
        "config_i2c oid=%c",
        "i2c_set_bus oid=%c i2c_bus=%u rate=%u address=%u",
        "i2c_set_sw_bus oid=%c scl_pin=%u sda_pin=%u pulse_ticks=%u address=%u",
        "i2c_transfer oid=%c write=%*s read_len=%u",
        "config_lis2dw oid=%c bus_oid=%c bus_oid_type=%c lis_chip_type=%c",
        "query_lis2dw_status oid=%c",
        *(f"query_{chip} oid=%c rest_ticks=%u" for chip in ("adxl345", "lis2dw", "mpu9250")),
    ),
    "0.11": (
        "config_i2c oid=%c i2c_bus=%u rate=%u address=%u",
        "i2c_write oid=%c data=%*s",
        "i2c_read oid=%c reg=%*s read_len=%u",
        *(f"query_{chip} oid=%c clock=%u rest_ticks=%u" for chip in ("adxl345", "mpu9250")),
    ),
}
_ACCELEROMETER_RESPONSES = {
    "current": (
        "i2c_response oid=%c i2c_bus_status=%c response=%*s",
        "sensor_bulk_data oid=%c sequence=%hu data=%*s",
        "sensor_bulk_status oid=%c clock=%u query_ticks=%u next_sequence=%hu buffered=%u"
        " possible_overflows=%hu",
    ),
    "0.11": (
        "i2c_read_response oid=%c response=%*s",
        *(f"{chip}_data oid=%c sequence=%hu data=%*s" for chip in ("adxl345", "mpu9250")),
        *(f"{chip}_status {_OLD_STATUS}" for chip in ("adxl345", "mpu9250")),
    ),
}

# Likewise for LEDs and temperature converters.
_NEOPIXEL_COMMANDS = (
    "config_neopixel oid=%c pin=%u data_size=%hu bit_max_ticks=%u reset_min_ticks=%u",
    "neopixel_update oid=%c pos=%hu data=%*s",
    "neopixel_send oid=%c",
)
_THERMOCOUPLE_COMMANDS = (
    "config_thermocouple oid=%c spi_oid=%c thermocouple_type=%c",
    "query_thermocouple oid=%c clock=%u rest_ticks=%u min_value=%u max_value=%u max_invalid_count=%c",
)
THERMOCOUPLE_TYPES = ("MAX31855", "MAX31856", "MAX31865", "MAX6675")

SHUTDOWN_REASONS = (
    "Command request",
    "Timer too close",
    "Stepper too far in past",
    "Rescheduled timer in the past",
    "Move queue overflow",
    "Missed scheduling of next digital out event",
    "Scheduled digital out event will exceed max_duration",
    "Missed scheduling of next hard pwm event",
    "Scheduled pwm event will exceed max_duration",
    "Can't reset time when stepper active",
    "ADC out of range",
    "Invalid command",
    "Command parser error",
    "Invalid count parameter",
    "Invalid oid type",
    "Can't assign oid",
    "oids already allocated",
    "Already finalized",
    "alloc_chunk failed",
    "Shutdown cleared when not shutdown",
    "config_reset only available when shutdown",
    "Not a valid pin",
    "Can not set soft pwm cycle ticks while updates pending",
    "update_digital_out not valid with active queue",
    "Can't add signal that is already active",
    "Invalid analog_in bytes_per_report",
    "Max of 8 buttons",
    "Set button past maximum button count",
    "Invalid buttons retransmit count",
    "Invalid spi config",
    "tmcuart data too large",
    "Watchdog timer!",
    "Invalid neopixel update command",
    "Thermocouple reader fault",
    "I2C START NACK",
)


class Build(msgspec.Struct):
    """A dictionary, field for field as its JSON has it."""

    version: str
    commands: dict[str, int]
    responses: dict[str, int]
    config: dict[str, int | str]
    enumerations: dict[str, dict[str, int]]

    @property
    def chip(self) -> Chip:
        return CHIPS[str(self.config["MCU"])]


def simulated_dictionary(machine: Machine, board: str = "mcu", firmware: Firmware = "current") -> Dictionary:
    """What the simulated stand-in for one of a machine's boards would say of itself."""
    return Dictionary(msgspec.json.encode(build_for(machine, board, firmware)))


def build_for(machine: Machine, name: str, firmware: Firmware, chip_name: str | None = None) -> Build:
    """Firmware for the chip that the board's port and pin names suggest, with just the pins it names."""
    board = next(board for board in machine.all_boards if board.name == name)
    devices = list(_devices(machine))
    pins = sorted({pin.name for pin in devices if isinstance(pin, Pin) and pin.board == name})
    buses = sorted({bus for device in devices if isinstance(bus := getattr(device, "bus", None), str)})
    has_thermometer = any(not isinstance(one, Pin) and getattr(one, "board", "") == name for one in devices)
    chip = CHIPS[chip_name or _likely_chip(board, pins, has_thermometer)]
    late_id = 128 if firmware == "current" else 64
    build = Build(
        version=f"simulated-{firmware}",
        commands={
            **_numbered((*_COMMANDS, *_VERSION_COMMANDS[firmware]), 1),
            **_numbered(_LATE_COMMANDS, late_id),
            "config_reset" if chip.name == "linux" else "reset": -32,
        },
        responses={
            "identify_response offset=%u data=%.*s": 0,
            **_numbered((*_RESPONSES, _ADC_REPORT[firmware]), -31),
            **_numbered(_LATE_RESPONSES, late_id + len(_LATE_COMMANDS)),
        },
        config=_constants(board, chip, firmware),
        enumerations={
            "pin": _numbered((*pins, THERMOMETER_PIN) if chip.thermometer else tuple(pins), 0),
            "spi_bus": _numbered(tuple(buses) or ("spi",), 0),
            "static_string_id": _numbered(SHUTDOWN_REASONS, 2),
        },
    )
    if any(each.board_name == name for each in machine.accelerometers.values()):
        _add_accelerometers(build, firmware)
    if any(isinstance(device, NeopixelChain | DotstarChain) for device in devices):
        _add_messages(
            build, (_NO_SELECT_COMMAND, *_NEOPIXEL_COMMANDS), ("neopixel_result oid=%c success=%c",)
        )
    if any(isinstance(device, SpiSensor) for device in devices):
        _add_messages(
            build, _THERMOCOUPLE_COMMANDS, ("thermocouple_result oid=%c next_clock=%u value=%u fault=%c",)
        )
        build.enumerations["thermocouple_type"] = _numbered(THERMOCOUPLE_TYPES, 0)
    return build


def _add_messages(build: Build, commands: tuple[str, ...], responses: tuple[str, ...]) -> None:
    new_commands = tuple(command for command in commands if command not in build.commands)
    build.commands |= _numbered(new_commands, max(build.responses.values()) + 1)
    build.responses |= _numbered(responses, max(build.commands.values()) + 1)


def _add_accelerometers(build: Build, firmware: Firmware) -> None:
    commands = (*_ACCELEROMETER_COMMANDS, *_VERSION_ACCELEROMETER_COMMANDS[firmware])
    _add_messages(build, commands, _ACCELEROMETER_RESPONSES[firmware])
    build.enumerations |= {
        "i2c_bus": build.enumerations["spi_bus"],
        "i2c_bus_status": {"SUCCESS": 0, "START_NACK": 3},
        "bus_oid_type": {"spi": 0, "i2c": 1},
        "lis_chip_type": {"LIS2DW": 0},
    }


def _numbered(names: tuple[str, ...], first: int) -> dict[str, int]:
    return {name: number for number, name in enumerate(names, first)}


def _devices(value: object) -> Iterator[object]:
    """Every structure within a part of the machine."""
    if isinstance(value, Machine):
        value = msgspec.structs.replace(value, macros={}, config={}, settings={}, bed_mesh=None)
    if isinstance(value, msgspec.Struct):
        yield value
        value = msgspec.structs.astuple(value)
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else ():
        if isinstance(item, msgspec.Struct | dict | tuple):
            yield from _devices(item)


def _is_native_usb(board: Board) -> bool:
    return "klipper" in (board.serial or "").lower()


def _likely_chip(board: Board, pins: list[str], has_thermometer: bool) -> str:
    serial = (board.serial or "").lower()
    for name in CHIPS:
        if name in serial:
            return name
    if "host_mcu" in serial:
        return "linux"
    if any(pin.startswith("gpio") for pin in pins):
        return "rp2040"
    if any("." in pin for pin in pins):
        return "lpc1768"
    has_wide_ports = any(pin[2:].isdecimal() and int(pin[2:]) > 7 for pin in pins if pin.startswith("P"))
    return "stm32f103xe" if has_wide_ports or has_thermometer else "atmega2560"


def _constants(board: Board, chip: Chip, firmware: Firmware) -> dict[str, int | str]:
    constants: dict[str, int | str] = {
        "MCU": chip.name,
        "CLOCK_FREQ": chip.clock_hz,
        "ADC_MAX": chip.adc_max,
        "PWM_MAX": chip.pwm_max,
        "STATS_SUMSQ_BASE": 256,
    }
    if not _is_native_usb(board):
        constants |= {"SERIAL_BAUD": board.baud, "RECEIVE_WINDOW": RECEIVE_WINDOW_BYTES}
    if firmware == "current":
        constants["STEPPER_STEP_BOTH_EDGE"] = 1
    elif not chip.is_avr:
        constants["STEPPER_BOTH_EDGE"] = 1
    if firmware == "current" and chip.is_avr:
        constants["STEPPER_OPTIMIZED_UNSTEP"] = 40
    return constants
