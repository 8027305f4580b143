"""`[verify_heater HEATER]`"""

from msgspec import Struct

from machines.section import Section


class HeatingCheck(Struct, frozen=True):
    """`[verify_heater]`, which every heater has."""

    max_error_c_s: float = 120.0
    check_gain_time_s: float = 20.0
    hysteresis_c: float = 5.0
    heating_gain_c: float = 2.0


def parse_heating_check(section: Section, heater: str) -> HeatingCheck:
    return HeatingCheck(
        max_error_c_s=section.number("max_error", 120.0, least=0),
        check_gain_time_s=section.number(
            "check_gain_time", 60.0 if heater == "heater_bed" else 20.0, least=1
        ),
        hysteresis_c=section.number("hysteresis", 5.0, least=0),
        heating_gain_c=section.number("heating_gain", 2.0, above=0),
    )
