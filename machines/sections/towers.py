"""`[stepper_a]`, `[stepper_b]` and `[stepper_c]`."""

import re
from itertools import combinations

from msgspec import Struct

from machines.config import Config
from machines.pins import Pin
from machines.section import REQUIRED, Section
from machines.sections.endstop_phase import EndstopPhase, parse_endstop_phase
from machines.sections.stepper import Stepper, parse_stepper
from machines.sections.tmc_chips import CHIPS

_TOWER_ANGLES_DEG = {"a": 210.0, "b": 330.0, "c": 90.0}
_LEAST_TOWER_SEPARATION_DEG = 10.0
_VIRTUAL_ENDSTOP = re.compile(r"(tmc\d+)_(\w+)\s*:\s*virtual_endstop", re.IGNORECASE)
LARGEST_SIZE_MM = 10_000.0
SLOWEST = 0.001


class Tower(Struct, frozen=True):
    name: str  # "a", "b" or "c"
    stepper: Stepper
    angle_deg: float
    arm_length_mm: float
    position_endstop_mm: float  # the nozzle's height, at the centre, with this carriage at its switch
    endstop_pin: Pin
    homing_speed_mm_s: float = 5.0
    second_homing_speed_mm_s: float = 2.5
    homing_retract_speed_mm_s: float = 5.0
    homing_retract_mm: float = 5.0
    endstop_phase: EndstopPhase | None = None
    is_sensorless: bool = False  # `endstop_pin` is then its driver's stall output

    @property
    def has_homing_settings(self) -> bool:
        """Whether its driver is set otherwise while it homes."""
        return self.is_sensorless or bool(self.stepper.driver and self.stepper.driver.home_current_a)


def parse_towers(config: Config, radius_mm: float) -> tuple[Tower, Tower, Tower]:
    a = _tower(config, "a", radius_mm, None)
    towers = (a, _tower(config, "b", radius_mm, a), _tower(config, "c", radius_mm, a))
    for first, second in combinations(towers, 2):
        apart_deg = abs((first.angle_deg - second.angle_deg + 180) % 360 - 180)
        if apart_deg < _LEAST_TOWER_SEPARATION_DEG:
            raise config.require(second.stepper.name).error(
                "angle", f"tower {second.name} stands only {apart_deg:g}° from tower {first.name}."
            )
    return towers


def _tower(config: Config, name: str, radius_mm: float, first: Tower | None) -> Tower:
    """Towers b and c take the rod length, switch height and homing of tower a unless they give their own."""
    section = config.require(f"stepper_{name}")
    stepper = parse_stepper(config, section)
    arm_length_mm = section.number(
        "arm_length", first.arm_length_mm if first else REQUIRED, most=LARGEST_SIZE_MM
    )
    if arm_length_mm <= radius_mm:
        raise section.error("arm_length", f"must be longer than delta_radius ({radius_mm:g} mm).")
    speed_mm_s = section.number("homing_speed", first.homing_speed_mm_s if first else 5.0, least=SLOWEST)
    if not section.flag("homing_positive_dir", True):
        config.refuse(section, "homing_positive_dir", "a delta's towers home upward.")
    stall_pin = _stall_pin(config, section, stepper)
    return Tower(
        name=name,
        stepper=stepper,
        angle_deg=section.number("angle", _TOWER_ANGLES_DEG[name]),
        arm_length_mm=arm_length_mm,
        position_endstop_mm=section.number(
            "position_endstop",
            first.position_endstop_mm if first else REQUIRED,
            above=0,
            most=LARGEST_SIZE_MM,
        ),
        is_sensorless=stall_pin is not None,
        endstop_pin=stall_pin or config.pin(section, "endstop_pin", "input"),
        homing_speed_mm_s=speed_mm_s,
        second_homing_speed_mm_s=section.number(
            "second_homing_speed", first.second_homing_speed_mm_s if first else speed_mm_s / 2, least=SLOWEST
        ),
        homing_retract_speed_mm_s=section.number(
            "homing_retract_speed", first.homing_retract_speed_mm_s if first else speed_mm_s, least=SLOWEST
        ),
        homing_retract_mm=section.number(
            "homing_retract_dist", first.homing_retract_mm if first else 5.0, least=0
        ),
        endstop_phase=parse_endstop_phase(config, stepper),
    )


def _stall_pin(config: Config, section: Section, stepper: Stepper) -> Pin | None:
    """The pin behind an `endstop_pin` such as tmc2209_stepper_a:virtual_endstop."""
    named = _VIRTUAL_ENDSTOP.fullmatch(section.text("endstop_pin", config.wired("")))
    if named is None or named[1].lower() not in CHIPS:
        return None
    driver, driver_name = stepper.driver, f"{named[1]} {named[2]}".lower()
    if driver is None or driver_name != f"{driver.chip} {stepper.name}":
        raise section.error("endstop_pin", f"this tower's driver is not [{driver_name}].")
    if driver.stall_output is None:
        raise section.error("endstop_pin", f"homing without a switch needs a diag pin in [{driver_name}].")
    return config.pin(config.require(driver_name), f"{driver.stall_output}_pin", "input")
