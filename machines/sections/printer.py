"""`[printer]`: the delta's radius and the limits of motion."""

from msgspec import Struct

from machines.config import Config
from machines.section import Section
from machines.sections.towers import LARGEST_SIZE_MM, SLOWEST, Tower

_CARRIAGE_ACCEL_FACTOR = 3.0


class Motion(Struct, frozen=True):
    delta_radius_mm: float
    print_radius_mm: float
    minimum_z_mm: float
    max_velocity_mm_s: float
    max_accel_mm_s2: float
    max_z_velocity_mm_s: float
    max_z_accel_mm_s2: float
    square_corner_velocity_mm_s: float
    minimum_cruise_ratio: float
    max_carriage_velocity_mm_s: float
    max_carriage_accel_mm_s2: float


def require_delta(printer: Section) -> None:
    kinematics = printer.text("kinematics")
    if kinematics.lower() != "delta":
        raise printer.error("kinematics", f"only linear deltas are supported, not {kinematics[:60]!r}.")


def delta_radius_mm(printer: Section) -> float:
    return printer.number("delta_radius", least=1, most=LARGEST_SIZE_MM)


def parse_motion(config: Config, printer: Section, towers: tuple[Tower, ...]) -> Motion:
    radius_mm = delta_radius_mm(printer)
    velocity = printer.number("max_velocity", least=SLOWEST)
    accel = printer.number("max_accel", least=SLOWEST)
    lowest_switch_mm = min(tower.position_endstop_mm for tower in towers)
    return Motion(
        delta_radius_mm=radius_mm,
        print_radius_mm=printer.number("print_radius", radius_mm, above=0),
        minimum_z_mm=_minimum_z_mm(printer, lowest_switch_mm),
        max_velocity_mm_s=velocity,
        max_accel_mm_s2=accel,
        max_z_velocity_mm_s=printer.number("max_z_velocity", velocity, least=SLOWEST, most=velocity),
        max_z_accel_mm_s2=printer.number("max_z_accel", accel, least=SLOWEST, most=accel),
        square_corner_velocity_mm_s=printer.number("square_corner_velocity", 5.0, least=0),
        minimum_cruise_ratio=_minimum_cruise_ratio(config, printer, accel),
        max_carriage_velocity_mm_s=printer.number("max_carriage_velocity", velocity, least=SLOWEST),
        max_carriage_accel_mm_s2=printer.number(
            "max_carriage_accel", _CARRIAGE_ACCEL_FACTOR * accel, least=SLOWEST
        ),
    )


def _minimum_z_mm(printer: Section, lowest_switch_mm: float) -> float:
    """FLSUN's host has a second, higher floor for all but probing. Here it holds for probing too."""
    floor_mm = printer.number("minimum_z_position", 0.0, most=lowest_switch_mm)
    if "normal_minimum_z_position" not in printer:
        return floor_mm
    return printer.number("normal_minimum_z_position", least=floor_mm, most=lowest_switch_mm)


def _minimum_cruise_ratio(config: Config, printer: Section, accel: float) -> float:
    retired = printer.number("max_accel_to_decel", None, least=SLOWEST)
    if retired is not None and "minimum_cruise_ratio" in printer:
        config.ignore(printer, "max_accel_to_decel", "minimum_cruise_ratio replaces it.")
    default = 0.5 if retired is None else 1 - min(1.0, retired / accel)
    return printer.number("minimum_cruise_ratio", default, least=0, below=1)
