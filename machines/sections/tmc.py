"""`[tmc2209 STEPPER]` and the other Trinamic drivers."""

from msgspec import Struct

from machines.config import Config
from machines.pins import Pin, SpiBus
from machines.section import Section
from machines.sections.tmc_chips import CHIPS, TMC2240_RANGES_A_OHM, Chip, ChipModel

_STALL_OUTPUTS = {"tmc2208": (), "tmc2209": ("diag",)}
_TMC2240_MOST_A_OHM = TMC2240_RANGES_A_OHM[-1] / 2**0.5


class Uart(Struct, frozen=True):
    rx_pin: Pin
    tx_pin: Pin  # the same as rx_pin on a single wire
    address: int = 0
    select_pins: tuple[Pin, ...] = ()


class Driver(Struct, frozen=True):
    """A Trinamic driver. `fields` has only the `driver_*` options that the file sets, as {"toff": 3}."""

    chip: Chip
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
    reference_ohm: float = 12_000.0  # sets a TMC2240's currents, in place of a sense resistor
    stall_output: str | None = None  # "diag", "diag0" or "diag1", if it is wired
    home_current_a: float | None = None  # Kalico's
    current_change_dwell_s: float = 0.5

    @property
    def most_current_a(self) -> float:
        if self.chip == "tmc2240":
            return _TMC2240_MOST_A_OHM / self.reference_ohm
        return CHIPS[self.chip].most_current_a


def parse_driver(config: Config, chip: Chip, section: Section) -> Driver | None:
    model = CHIPS[chip]
    if not model.has_spi and not any("pin" in option or "uart" in option for option in section.raw.options):
        config.ignore_whole(
            section, "it has no uart_pin, so the driver keeps the current and microsteps set on the board."
        )
        return None
    chain_length = None
    bus: Uart | SpiBus
    if model.highest_uart_address is not None and ("uart_pin" in section or not model.has_spi):
        bus = _uart(config, section, model.highest_uart_address)
    else:
        chain_length = section.integer("chain_length", None, least=2, most=8)
        bus = config.spi_bus(section, "cs_pin", 4_000_000, share="driver chain" if chain_length else None)
    sense_ohm, reference_ohm, most_a = 0.0, 12_000.0, model.most_current_a
    if chip == "tmc2240":
        reference_ohm = section.number("rref", reference_ohm, least=12_000, most=60_000)
        most_a = _TMC2240_MOST_A_OHM / reference_ohm
    else:
        sense_ohm = section.number("sense_resistor", 0.075 if chip == "tmc5160" else 0.110, above=0)
    hold_current_a = section.number("hold_current", most_a, above=0, most=most_a)
    section.known.update(("diag_pin", "diag0_pin", "diag1_pin"))
    outputs = [
        name for name in _STALL_OUTPUTS.get(chip, ("diag0", "diag1")) if section.text(f"{name}_pin", None)
    ]
    return Driver(
        chip=chip,
        bus=bus,
        run_current_a=section.number("run_current", above=0, most=most_a),
        hold_current_a=hold_current_a if "hold_current" in section else None,
        sense_resistor_ohm=sense_ohm,
        interpolate=section.flag("interpolate", True),
        stealthchop_threshold_mm_s=section.number("stealthchop_threshold", None, least=0),
        coolstep_threshold_mm_s=_threshold_mm_s(section, "coolstep_threshold", "tcoolthrs" in model.presets),
        high_velocity_threshold_mm_s=_threshold_mm_s(
            section, "high_velocity_threshold", "thigh" in model.presets
        ),
        chain_position=section.integer("chain_position", least=1, most=chain_length)
        if chain_length
        else None,
        chain_length=chain_length,
        fields=_fields(section, model),
        reference_ohm=reference_ohm,
        stall_output=outputs[0] if outputs else None,
        home_current_a=section.number("home_current", None, above=0, most=most_a),
        current_change_dwell_s=section.number("current_change_dwell_time", 0.5, least=0, most=60),
    )


def _threshold_mm_s(section: Section, option: str, chip_has_it: bool) -> float | None:
    return section.number(option, None, least=0) if chip_has_it else None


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
