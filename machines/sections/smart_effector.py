"""What `[smart_effector]` has beyond the options of every probe."""

from msgspec import Struct

from machines.config import Config
from machines.pins import Pin
from machines.section import Section


class SmartEffector(Struct, frozen=True):
    """Duet3D's strain gauge, which a jolt can trip."""

    control_pin: Pin | None = None
    probe_accel_mm_s2: float = 0.0  # 0: the printer's
    recovery_s: float = 0.4


def parse_smart_effector(config: Config, section: Section) -> SmartEffector:
    return SmartEffector(
        control_pin=config.optional_pin(section, "control_pin", "output"),
        probe_accel_mm_s2=section.number("probe_accel", 0.0, least=0),
        recovery_s=section.number("recovery_time", 0.4, least=0, most=60),
    )
