"""`[extruder]`"""

import math

from msgspec import Struct

from machines.config import Config
from machines.sections.heaters import Heater
from machines.sections.printer import Motion
from machines.sections.stepper import Stepper, parse_stepper

MAX_ADVANCE_S = 10.0
MAX_SMOOTH_TIME_S = 0.2


class Extruder(Struct, frozen=True):
    stepper: Stepper
    heater: Heater
    nozzle_diameter_mm: float
    filament_diameter_mm: float
    filament_area_mm2: float
    max_extrude_cross_section_mm2: float
    max_extrude_only_distance_mm: float
    max_extrude_only_velocity_mm_s: float
    max_extrude_only_accel_mm_s2: float
    instantaneous_corner_velocity_mm_s: float
    min_extrude_temp_c: float
    pressure_advance_s: float
    pressure_advance_smooth_time_s: float


def parse_extruder(config: Config, heaters: dict[str, Heater], motion: Motion) -> Extruder | None:
    section = config.find("extruder")
    if section is None:
        return None
    heater = heaters["extruder"]
    nozzle_mm = section.number("nozzle_diameter", config.wired(0.4), least=0.01)
    filament_mm = section.number("filament_diameter", config.wired(1.75), least=nozzle_mm)
    area_mm2 = math.pi * filament_mm**2 / 4
    usual_cross_section_mm2 = 4 * nozzle_mm**2
    filament_per_mm = usual_cross_section_mm2 / area_mm2
    return Extruder(
        stepper=parse_stepper(config, section),
        heater=heater,
        nozzle_diameter_mm=nozzle_mm,
        filament_diameter_mm=filament_mm,
        filament_area_mm2=area_mm2,
        max_extrude_cross_section_mm2=section.number(
            "max_extrude_cross_section", usual_cross_section_mm2, above=0
        ),
        max_extrude_only_distance_mm=section.number("max_extrude_only_distance", 50.0, least=0),
        max_extrude_only_velocity_mm_s=section.number(
            "max_extrude_only_velocity", motion.max_velocity_mm_s * filament_per_mm, above=0
        ),
        max_extrude_only_accel_mm_s2=section.number(
            "max_extrude_only_accel", motion.max_accel_mm_s2 * filament_per_mm, above=0
        ),
        instantaneous_corner_velocity_mm_s=section.number("instantaneous_corner_velocity", 1.0, least=0),
        min_extrude_temp_c=section.number(
            "min_extrude_temp", 170.0, least=heater.min_temp_c, most=heater.max_temp_c
        ),
        pressure_advance_s=section.number("pressure_advance", 0.0, least=0, most=MAX_ADVANCE_S),
        pressure_advance_smooth_time_s=section.number(
            "pressure_advance_smooth_time", 0.04, above=0, most=MAX_SMOOTH_TIME_S
        ),
    )
