"""The options of a stepper motor, which the towers and the extruder share."""

from msgspec import Struct

from machines.config import Config
from machines.pins import Pin
from machines.section import Section
from machines.sections.tmc import Driver, parse_driver
from machines.sections.tmc_chips import CHIPS

_STEP_DISTANCE_RANGE_MM = (1e-6, 10.0)


class Stepper(Struct, frozen=True):
    name: str  # the section: "stepper_a", "extruder"
    step_distance_mm: float
    rotation_distance_mm: float
    microsteps: int
    steps_per_rotation: float  # microsteps and gears included
    step_pin: Pin
    dir_pin: Pin
    enable_pin: Pin | None = None  # several steppers may share one
    step_pulse_s: float | None = None
    driver: Driver | None = None


def parse_stepper(config: Config, section: Section) -> Stepper:
    drivers = [(chip, found) for chip in CHIPS if (found := config.find(f"{chip} {section.name}"))]
    if len(drivers) > 1:
        raise drivers[1][1].error(None, f"{section.name} already has [{drivers[0][1].name}].")
    microsteps = _microsteps(config, section, drivers[0][1] if drivers else None)
    full_steps = section.integer("full_steps_per_rotation", 200, least=4)
    if full_steps % 4:
        raise section.error("full_steps_per_rotation", "must be a multiple of 4.")
    steps_per_rotation = full_steps * microsteps * _gear_ratio(section)
    rotation_distance_mm = _rotation_distance_mm(config, section, steps_per_rotation)
    step_pin = config.pin(section, "step_pin", "output")
    dir_pin = config.pin(section, "dir_pin", "output")
    if step_pin.board != dir_pin.board:
        raise section.error("dir_pin", "must be on the same board as step_pin.")
    return Stepper(
        name=section.name,
        step_distance_mm=rotation_distance_mm / steps_per_rotation,
        rotation_distance_mm=rotation_distance_mm,
        microsteps=microsteps,
        steps_per_rotation=steps_per_rotation,
        step_pin=step_pin,
        dir_pin=dir_pin,
        enable_pin=config.optional_pin(section, "enable_pin", "load", share="stepper enable"),
        step_pulse_s=section.number("step_pulse_duration", None, least=0, most=0.001),
        driver=parse_driver(config, *drivers[0]) if drivers else None,
    )


def _microsteps(config: Config, stepper: Section, driver: Section | None) -> int:
    # Before rotation_distance existed, microsteps stood in the driver's section or nowhere.
    section = driver if driver and "microsteps" in driver and "microsteps" not in stepper else stepper
    default = 16 if "step_distance" in stepper and not driver else config.wired(16)
    microsteps = section.integer("microsteps", default, least=1, most=65_536)
    if driver and (microsteps > 256 or microsteps & (microsteps - 1)):
        raise section.error("microsteps", f"a {driver.kind} takes a power of two up to 256.")
    return microsteps


def _gear_ratio(section: Section) -> float:
    pairs = []
    for pair in section.names("gear_ratio", ()):
        driven, colon, driving = pair.partition(":")
        if not colon:
            raise section.error("gear_ratio", f"{pair[:60]!r} is not a ratio such as 50:17.")
        pairs.append([section.to_number("gear_ratio", teeth, above=0) for teeth in (driven, driving)])
    section.settings["gear_ratio"] = pairs
    ratio = 1.0
    for driven_teeth, driving_teeth in pairs:
        ratio = ratio * driven_teeth / driving_teeth
    if not 1e-4 <= ratio <= 1e4:
        raise section.error("gear_ratio", f"a ratio of {ratio:g} to 1 cannot be right.")
    return ratio


def _rotation_distance_mm(config: Config, section: Section, steps_per_rotation: float) -> float:
    if "step_distance" in section and "rotation_distance" not in section:
        option, distance_mm = "step_distance", section.number("step_distance", above=0) * steps_per_rotation
    else:
        option = "rotation_distance"
        distance_mm = section.number(option, config.wired(40.0), above=0)
    least_mm, most_mm = _STEP_DISTANCE_RANGE_MM
    if not least_mm <= (step_mm := distance_mm / steps_per_rotation) <= most_mm:
        raise section.error(option, f"gives steps of {step_mm:g} mm; {least_mm:g} to {most_mm:g} can work.")
    return distance_mm
