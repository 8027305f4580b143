"""What `[bltouch]` has beyond the options of every probe."""

from typing import Literal

from msgspec import Struct

from machines.config import Config
from machines.pins import Pin
from machines.section import Section


class BlTouch(Struct, frozen=True):
    control_pin: Pin
    pin_move_s: float = 0.68
    probe_with_touch_mode: bool = False
    pin_up_reports_not_triggered: bool = True
    pin_up_touch_mode_reports_triggered: bool = True
    output_mode: Literal["5V", "OD"] | None = None


def parse_bltouch(config: Config, section: Section) -> BlTouch:
    return BlTouch(
        control_pin=config.pin(section, "control_pin", "output"),
        pin_move_s=section.number("pin_move_time", 0.68, above=0),
        probe_with_touch_mode=section.flag("probe_with_touch_mode", False),
        pin_up_reports_not_triggered=section.flag("pin_up_reports_not_triggered", True),
        pin_up_touch_mode_reports_triggered=section.flag("pin_up_touch_mode_reports_triggered", True),
        output_mode=section.word("set_output_mode", ("5V", "OD"), None),
    )
