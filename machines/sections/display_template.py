"""`[display_template]`, which here gives LEDs their colours."""

from typing import Any

from msgspec import Struct

from machines.config import Config
from machines.section import Script


class DisplayTemplate(Struct, frozen=True):
    script: Script
    parameters: dict[str, Any]  # with their defaults, as {"param_led_num": 0}


def parse_display_templates(config: Config) -> dict[str, DisplayTemplate]:
    return {
        section.label: DisplayTemplate(section.script("text"), section.literals("param_"))
        for section in config.labelled("display_template")
    }
