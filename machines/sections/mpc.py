"""Kalico's `control: mpc`: a heater's power follows a thermal model of its block."""

from msgspec import Struct

from machines.config import Config
from machines.section import Section

MPC_OPTIONS = (
    "heater_power", "cooling_fan", "ambient_temp_sensor", "filament_diameter", "filament_density",
    "filament_heat_capacity", "filament_temperature_source", "block_heat_capacity", "sensor_responsiveness",
    "ambient_transfer", "fan_ambient_transfer", "target_reach_time", "smoothing", "min_ambient_change",
    "steady_state_rate", "maximum_retract",
)  # fmt: skip

_FANS = ("fan", "fan_generic", "heater_fan", "controller_fan", "temperature_fan")
_SENSORS = ("temperature_sensor", "temperature_fan", "heater_generic", "heater_bed")


class ThermalModel(Struct, frozen=True):
    """What MPC_CALIBRATE measures."""

    block_heat_capacity_j_k: float
    sensor_responsiveness_per_s: float
    ambient_transfer_w_k: float
    fan_ambient_transfer_w_k: tuple[float, ...] = ()  # at even steps of the fan's speed, from off to full


class Mpc(Struct, frozen=True):
    heater_power_w: float
    model: ThermalModel | None  # None until calibrated
    cooling_fan: str | None = None  # its section
    ambient_sensor: str | None = None  # its section
    filament_diameter_mm: float = 1.75
    filament_density_g_cm3: float = 1.2
    filament_heat_capacity_j_g_k: float = 1.8
    filament_temperature_c: float | None = None  # None: the ambient's
    target_reach_s: float = 2.0
    smoothing: float = 0.83  # the share of the model's error that a second corrects
    min_ambient_change_k_s: float = 1.0
    steady_state_rate_k_s: float = 0.5
    maximum_retract_mm: float = 2.0


def parse_mpc(config: Config, section: Section) -> Mpc:
    source = section.text("filament_temperature_source", "ambient").lower()
    is_fixed = source not in ("ambient", "sensor")
    return Mpc(
        heater_power_w=section.number("heater_power", least=0.1),
        model=_model(section),
        cooling_fan=_named_section(config, section, "cooling_fan", _FANS),
        ambient_sensor=_named_section(config, section, "ambient_temp_sensor", _SENSORS),
        filament_diameter_mm=section.number("filament_diameter", 1.75, above=0),
        filament_density_g_cm3=section.number("filament_density", 1.2, above=0),
        filament_heat_capacity_j_g_k=section.number("filament_heat_capacity", 1.8, above=0),
        filament_temperature_c=section.to_number("filament_temperature_source", source) if is_fixed else None,
        target_reach_s=section.number("target_reach_time", 2.0, least=0.01),
        smoothing=section.number("smoothing", 0.83, above=0, most=1),
        min_ambient_change_k_s=section.number("min_ambient_change", 1.0, above=0),
        steady_state_rate_k_s=section.number("steady_state_rate", 0.5, above=0),
        maximum_retract_mm=section.number("maximum_retract", 2.0, above=0),
    )


def _model(section: Section) -> ThermalModel | None:
    capacity = section.number("block_heat_capacity", None, least=0.01)
    responsiveness = section.number("sensor_responsiveness", None, least=1e-4)
    transfer = section.number("ambient_transfer", None, least=0)
    with_fan = tuple(
        section.to_number("fan_ambient_transfer", each, least=0)
        for each in section.names("fan_ambient_transfer", ())
    )
    section.settings["fan_ambient_transfer"] = with_fan
    if capacity is None or responsiveness is None or transfer is None:
        return None
    return ThermalModel(capacity, responsiveness, transfer, with_fan)


def _named_section(config: Config, section: Section, option: str, kinds: tuple[str, ...]) -> str | None:
    name = section.text(option, None)
    if name is None:
        return None
    found = config.peek(name)
    if found is None or found.kind not in kinds:
        raise section.error(option, f"{name[:60]!r} is not a section of this file such as [{kinds[0]}].")
    return found.name
