"""`[resonance_tester]`: how and where the effector is shaken."""

from collections.abc import Iterable

from msgspec import Struct

from machines.config import Config
from machines.section import Section

HIGHEST_TEST_HZ = 300.0


class Shaking(Struct, frozen=True):
    """A vibration whose frequency rises steadily, on top of a slow sway."""

    start_hz: float = 5.0
    end_hz: float = 135.0
    accel_per_hz: float = 60.0
    hz_per_s: float = 1.0
    sway_accel_mm_s2: float = 400.0
    sway_period_s: float = 1.2  # 0 for none


class ResonanceTester(Struct, frozen=True):
    chips: dict[str, str]  # by axis: an accelerometer's section
    points_mm: tuple[tuple[float, float, float], ...]
    shaking: Shaking = Shaking()
    shaking_z: Shaking = Shaking(end_hz=100.0, accel_per_hz=15.0, sway_accel_mm_s2=50.0)
    move_speed_mm_s: float = 50.0
    max_smoothing_mm: float | None = None


def parse_resonance_tester(config: Config, accelerometers: Iterable[str]) -> ResonanceTester | None:
    if section := config.find("resonance_tester"):
        with config.optional(section):
            return _tester(section, {name.lower(): name for name in accelerometers})
    return None


def _tester(section: Section, accelerometers: dict[str, str]) -> ResonanceTester:
    is_split = "accel_chip_x" in section
    chips = {}
    for axis in "xyz" if "accel_chip_z" in section else "xy":
        option = f"accel_chip_{axis}" if is_split or axis == "z" else "accel_chip"
        name = " ".join(section.text(option).split())
        if name.lower() not in accelerometers:
            raise section.error(option, f"{name[:60]!r} is not an accelerometer that can be read.")
        chips[axis] = accelerometers[name.lower()]
    usual = ResonanceTester({}, ())
    return ResonanceTester(
        chips=chips,
        points_mm=section.rows("probe_points", 3),
        shaking=_shaking(section, usual.shaking, ""),
        shaking_z=_shaking(section, usual.shaking_z, "_z"),
        move_speed_mm_s=section.number("move_speed", usual.move_speed_mm_s, above=0),
        max_smoothing_mm=section.number("max_smoothing", None, least=0.05),
    )


def _shaking(section: Section, usual: Shaking, suffix: str) -> Shaking:
    start_hz = section.number("min_freq", usual.start_hz, least=1)
    return Shaking(
        start_hz=start_hz,
        end_hz=section.number(f"max_freq{suffix}", usual.end_hz, least=start_hz, most=HIGHEST_TEST_HZ),
        accel_per_hz=section.number(f"accel_per_hz{suffix}", usual.accel_per_hz, above=0),
        hz_per_s=section.number("hz_per_sec", usual.hz_per_s, least=0.1, most=2),
        sway_accel_mm_s2=section.number(f"sweeping_accel{suffix}", usual.sway_accel_mm_s2, above=0),
        sway_period_s=section.number("sweeping_period", usual.sway_period_s, least=0),
    )
