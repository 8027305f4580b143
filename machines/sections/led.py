"""`[neopixel]`, `[dotstar]` and `[led]`."""

from msgspec import Struct

from machines.config import Config
from machines.ignored import LED
from machines.pins import Pin
from machines.section import Section

Color = tuple[float, float, float, float]
"""Red, green, blue and white, each from 0 to 1."""

CHANNELS = ("red", "green", "blue", "white")

_MOST_NEOPIXEL_BYTES = 500
_MOST_DOTSTARS = 500
_LONGEST_CYCLE_S = 3.0


class NeopixelChain(Struct, frozen=True):
    pin: Pin
    color_orders: tuple[str, ...]  # for each LED, such as "GRB" or "GRBW"


class DotstarChain(Struct, frozen=True):
    data_pin: Pin
    clock_pin: Pin


class PwmLed(Struct, frozen=True):
    pins: dict[str, Pin]  # by channel
    cycle_s: float = 0.01
    hardware_pwm: bool = False


class Led(Struct, frozen=True):
    name: str
    section: str
    wiring: NeopixelChain | DotstarChain | PwmLed
    count: int = 1
    initial_color: Color = (0.0, 0.0, 0.0, 0.0)


def parse_leds(config: Config) -> dict[str, Led]:
    leds: dict[str, Led] = {}
    for section in config.labelled("neopixel", "dotstar", "led"):
        if section.label in leds:
            raise section.error(None, f"there is already an LED named {section.label}.")
        if _is_within_reach(config, section):
            leds[section.label] = _led(config, section)
        else:
            config.ignore_section(
                section, LED._replace(reason="it is on a board or a chip that is not driven.")
            )
    return leds


def _is_within_reach(config: Config, section: Section) -> bool:
    """No print is refused for the sake of its lights."""
    pins = (found.text for option, found in section.raw.options.items() if option.endswith("pin"))
    for chip in (text.partition(":")[0].strip("^~! ") for text in pins if ":" in text):
        board = config.peek(f"mcu {chip}")
        if board and ("canbus_uuid" in board or "is_non_critical" in board):
            return False
        if not board and chip != "multi_pin" and config.pins.is_virtual(chip):
            return False
    return True


def _led(config: Config, section: Section) -> Led:
    count = 1
    wiring: NeopixelChain | DotstarChain | PwmLed
    if section.kind == "neopixel":
        wiring = _neopixels(config, section)
        count = len(wiring.color_orders)
    elif section.kind == "dotstar":
        wiring = _dotstars(config, section)
        count = section.integer("chain_count", 1, least=1, most=_MOST_DOTSTARS)
    else:
        wiring = _pwm_led(config, section)
    red, green, blue, white = (section.number(f"initial_{name}", 0.0, least=0, most=1) for name in CHANNELS)
    return Led(section.label, section.name, wiring, count, (red, green, blue, white))


def _neopixels(config: Config, section: Section) -> NeopixelChain:
    count = section.integer("chain_count", 1, least=1, most=_MOST_NEOPIXEL_BYTES)
    orders = tuple(order.upper() for order in section.names("color_order", ("GRB",)))
    if len(orders) == 1:
        orders *= count
    if len(orders) != count:
        raise section.error("color_order", f"give one order for all, or one for each of the {count} LEDs.")
    for order in orders:
        if sorted(order) not in (sorted("RGB"), sorted("RGBW")):
            raise section.error("color_order", f"{order[:60]!r} is not an order such as GRB or GRBW.")
    if sum(map(len, orders)) > _MOST_NEOPIXEL_BYTES:
        raise section.error("chain_count", f"a chain can have {_MOST_NEOPIXEL_BYTES} colour channels in all.")
    return NeopixelChain(config.pin(section, "pin", "plain"), orders)


def _dotstars(config: Config, section: Section) -> DotstarChain:
    chain = DotstarChain(config.pin(section, "data_pin", "plain"), config.pin(section, "clock_pin", "plain"))
    if chain.data_pin.board != chain.clock_pin.board:
        raise section.error("clock_pin", "must be on the same board as data_pin.")
    return chain


def _pwm_led(config: Config, section: Section) -> PwmLed:
    pins = {name: pin for name in CHANNELS if (pin := config.optional_pin(section, f"{name}_pin", "load"))}
    if not pins:
        raise section.error(None, "it needs one of red_pin, green_pin, blue_pin and white_pin.")
    cycle_s = section.number("cycle_time", 0.01, above=0, most=_LONGEST_CYCLE_S)
    return PwmLed(pins, cycle_s, section.flag("hardware_pwm", False))
