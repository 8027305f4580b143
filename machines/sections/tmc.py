"""`[tmc2209 STEPPER]` and the other Trinamic drivers."""

from typing import Literal

from msgspec import Struct

from machines.config import Config
from machines.pins import Pin, SpiBus
from machines.section import Section
from machines.sections.tmc_chips import CHIPS, ChipModel

Chip = Literal["tmc2208", "tmc2209", "tmc5160"]
MAX_CURRENT_A: dict[Chip, float] = {"tmc2208": 2.0, "tmc2209": 2.0, "tmc5160": 10.0}

# The width in bits of each register field that a `driver_*` option may set; negative if it is signed.
_COMMON_FIELDS = {
    "multistep_filt": 1, "toff": 4, "hstrt": 3, "hend": 4, "tbl": 2, "iholddelay": 4, "tpowerdown": 8,
    "pwm_ofs": 8, "pwm_grad": 8, "pwm_freq": 2, "pwm_autoscale": 1, "pwm_autograd": 1, "freewheel": 2,
    "pwm_reg": 4, "pwm_lim": 4,
}  # fmt: skip

_COOLSTEP_FIELDS = {"semin": 4, "seup": 2, "semax": 4, "sedn": 2, "seimin": 1}
FIELD_BITS: dict[Chip, dict[str, int]] = {
    "tmc2208": _COMMON_FIELDS,
    "tmc2209": _COMMON_FIELDS | _COOLSTEP_FIELDS | {"sgthrs": 8},
    "tmc5160": _COMMON_FIELDS | _COOLSTEP_FIELDS | {
        "fd3": 1, "disfdcc": 1, "chm": 1, "vhighfs": 1, "vhighchm": 1, "tpfd": 4, "diss2g": 1, "diss2vs": 1,
        "sgt": -7, "sfilt": 1, "drvstrength": 2, "bbmclks": 4, "bbmtime": 5, "filt_isense": 2,
    },
}  # fmt: skip


class Uart(Struct, frozen=True):
    rx_pin: Pin
    tx_pin: Pin  # the same as rx_pin on a single wire
    address: int = 0
    select_pins: tuple[Pin, ...] = ()


class Driver(Struct, frozen=True):
    """A Trinamic driver. `fields` has only the `driver_*` options that the file sets, as {"toff": 3}."""

    chip: Literal["tmc2208", "tmc2209", "tmc5160"]
    bus: Uart | SpiBus
    run_current_a: float
    hold_current_a: float | None  # None: the same as the run current
    sense_resistor_ohm: float
    interpolate: bool = True
    stealthchop_threshold_mm_s: float | None = None
    coolstep_threshold_mm_s: float | None = None
    high_velocity_threshold_mm_s: float | None = None
    chain_position: int | None = None
    chain_length: int | None = None
    fields: dict[str, int] = {}


def parse_driver(config: Config, chip: Chip, section: Section) -> Driver | None:
    if chip != "tmc5160" and not any("pin" in option or "uart" in option for option in section.raw.options):
        config.ignore_whole(
            section, "it has no uart_pin, so the driver keeps the current and microsteps set on the board."
        )
        return None
    most_a = MAX_CURRENT_A[chip]
    is_spi = chip == "tmc5160"
    chain_length = section.integer("chain_length", None, least=2, most=8) if is_spi else None
    bus: Uart | SpiBus
    if is_spi:
        bus = config.spi_bus(section, "cs_pin", 4_000_000, share="driver chain" if chain_length else None)
    else:
        bus = _uart(config, section, highest_address=3 if chip == "tmc2209" else 0)
    for option in ("diag_pin", "diag0_pin", "diag1_pin"):
        section.text(option, None)  # Only homing without switches reads it, and its endstop_pin is refused.
    hold_current_a = section.number("hold_current", most_a, above=0, most=most_a)
    return Driver(
        chip=chip,
        bus=bus,
        run_current_a=section.number("run_current", above=0, most=most_a),
        hold_current_a=hold_current_a if "hold_current" in section else None,
        sense_resistor_ohm=section.number("sense_resistor", 0.075 if is_spi else 0.110, above=0),
        interpolate=section.flag("interpolate", True),
        stealthchop_threshold_mm_s=section.number("stealthchop_threshold", None, least=0),
        coolstep_threshold_mm_s=(
            section.number("coolstep_threshold", None, least=0) if chip != "tmc2208" else None
        ),
        high_velocity_threshold_mm_s=(
            section.number("high_velocity_threshold", None, least=0) if is_spi else None
        ),
        chain_position=section.integer("chain_position", least=1, most=chain_length)
        if chain_length
        else None,
        chain_length=chain_length,
        fields=_fields(section, CHIPS[chip]),
    )


def _uart(config: Config, section: Section, highest_address: int) -> Uart:
    rx_pin = config.pin(section, "uart_pin", "input", share="driver receive")
    tx_pin = config.optional_pin(section, "tx_pin", "plain", share="driver transmit") or rx_pin
    if tx_pin.board != rx_pin.board:
        raise section.error("tx_pin", "must be on the same board as uart_pin.")
    # One select line is high for one driver and low for the next, so its sharers may differ in "!".
    select_pins = tuple(
        config.pins.claim(section, "select_pins", description, "output", "driver select", any_polarity=True)
        for description in section.names("select_pins", ())
    )
    return Uart(
        rx_pin, tx_pin, section.integer("uart_address", 0, least=0, most=highest_address), select_pins
    )


def _fields(section: Section, model: ChipModel) -> dict[str, int]:
    layouts, fields = model.settable(), {}
    for name, default in model.options.items():
        option, field = f"driver_{name}", layouts[name]
        if field.bits == 1:
            value = int(section.flag(option, bool(default)))
        else:
            value = section.integer(option, default, least=field.least, most=field.most)
        if option in section:
            fields[name] = value
    return fields


def field_range(bits: int) -> tuple[int, int]:
    least = -(1 << (-bits - 1)) if bits < 0 else 0
    return least, least + (1 << abs(bits)) - 1
