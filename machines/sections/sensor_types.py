"""`sensor_type`: the types that Klipper names, and those that a file defines."""

from collections.abc import Callable
from itertools import count, pairwise, takewhile
from typing import Literal

from msgspec import Struct

from machines.config import Config
from machines.errors import closest
from machines.pins import Pin, SpiBus
from machines.section import Section

Points = tuple[tuple[float, float], ...]
ABSOLUTE_ZERO_C = -273.15
PLATINUM_A, PLATINUM_B = 3.9083e-3, -5.775e-7  # the Callendar-Van Dusen curve of IEC 60751

# (°C, ohm) points, and the beta of a type that has only one point.
_THERMISTORS: dict[str, tuple[Points, float | None]] = {
    "ATC Semitec 104GT-2": (((20, 126_800), (150, 1360), (300, 80.65)), None),
    "ATC Semitec 104NT-4-R025H42G": (((25, 100_000), (160, 1074), (300, 82.78)), None),
    "EPCOS 100K B57560G104F": (((25, 100_000), (150, 1641.9), (250, 226.15)), None),
    "Generic 3950": (((25, 100_000), (150, 1770), (250, 230)), None),
    "RT 100K 3950": (((25, 100_000), (250, 230.5), (350, 56.1)), None),  # FLSUN's
    "SliceEngineering 450": (((25, 500_000), (200, 3734), (400, 240)), None),
    "TDK NTCG104LH104JT1": (((25, 100_000), (50, 31_230), (125, 2066)), None),
    "Honeywell 100K 135-104LAG-J01": (((25, 100_000),), 3974),
    "NTC 100K MGB18-104F39050L32": (((25, 100_000),), 4100),
    "NTC 100K beta 3950": (((25, 100_000),), 3950),
}

# Thermocouple millivolts every 50 °C from zero, and each amplifier's couple, gain and offset in volts.
_TYPE_K_MV = (0, 2.023, 4.096, 6.138, 8.138, 10.153, 12.209, 14.293, 16.397, 18.516, 20.644)
_TYPE_J_MV = (0, 2.585, 5.269, 8.010, 10.779, 13.555, 16.327, 19.090, 21.848, 24.610, 27.393)
_AMPLIFIERS = {
    "AD595": (_TYPE_K_MV[:-1], 247.3, 0.0027),
    "AD597": (_TYPE_K_MV[:-1], 245.46, 0.0),
    "AD8494": (_TYPE_J_MV, 96.7, 0.002),
    "AD8495": (_TYPE_K_MV, 122.4, 0.003),
    "AD8496": (_TYPE_J_MV, 90.35, 0.027),
    "AD8497": (_TYPE_K_MV, 122.4, 0.003),
}


class Thermistor(Struct, frozen=True):
    """Three (°C, ohm) points, or one point and a beta."""

    pin: Pin
    points: tuple[tuple[float, float], ...]
    beta: float | None = None
    pullup_ohm: float = 4700.0
    inline_ohm: float = 0.0


class VoltageSensor(Struct, frozen=True):
    """An amplifier: (°C, volt) points joined by straight lines. Reading = (volt - offset) / reference."""

    pin: Pin
    points: tuple[tuple[float, float], ...]
    reference_v: float = 5.0
    offset_v: float = 0.0


class ResistanceSensor(Struct, frozen=True):
    """A resistor under a pull-up, such as a PT1000: (°C, ohm) points joined by straight lines."""

    pin: Pin
    points: tuple[tuple[float, float], ...]
    pullup_ohm: float = 4700.0


class BoardSensor(Struct, frozen=True):
    """A chip's own temperature, with up to two (°C, reading) points of manual calibration."""

    board: str
    points: tuple[tuple[float, float], ...] = ()


class HostSensor(Struct, frozen=True):
    """A file on the host that holds thousandths of a degree."""

    path: str


class SpiSensor(Struct, frozen=True):
    """A converter for a thermocouple, or with the MAX31865 for a platinum resistor."""

    chip: Literal["MAX6675", "MAX31855", "MAX31865"]
    bus: SpiBus
    nominal_ohm: float = 100.0
    reference_ohm: float = 430.0
    wires: int = 2
    filters_50_hz: bool = False


class CombinedSensor(Struct, frozen=True):
    sources: tuple[str, ...]  # the sections that have the sensors
    method: Literal["min", "max", "mean"]
    max_deviation_c: float
    is_read_by_boards: bool = True


Sensor = Thermistor | VoltageSensor | ResistanceSensor | SpiSensor | CombinedSensor | BoardSensor | HostSensor
SensorBuilder = Callable[[Config, Section], Sensor]


_HOST_TYPES = ("temperature_host", "rpi_temperature")
_SECTIONS_WITH_SENSORS = ("extruder", "heater_bed", "heater_generic", "temperature_sensor", "temperature_fan")


def is_read_by_a_board(sensor: Sensor) -> bool:
    """Whether a heater may depend on it: a file can go stale, and a chip's thermometer is on no heater."""
    if isinstance(sensor, CombinedSensor):
        return sensor.is_read_by_boards
    return not isinstance(sensor, HostSensor | BoardSensor)


def _platinum_ohms(ohms_at_zero: float) -> Points:
    return tuple((c, ohms_at_zero * (1 + PLATINUM_A * c + PLATINUM_B * c * c)) for c in range(0, 500, 10))


def _pullup_ohm(section: Section) -> float:
    return section.number("pullup_resistor", 4700.0, above=0)


def _thermistor(points: Points, beta: float | None) -> SensorBuilder:
    return lambda config, section: Thermistor(
        config.pin(section, "sensor_pin", "plain"),
        points,
        beta,
        _pullup_ohm(section),
        section.number("inline_resistor", 0.0, least=0),
    )


def _voltage(points: Points) -> SensorBuilder:
    return lambda config, section: VoltageSensor(
        config.pin(section, "sensor_pin", "plain"),
        points,
        section.number("adc_voltage", 5.0, above=0),
        section.number("voltage_offset", 0.0),
    )


def _resistance(points: Points) -> SensorBuilder:
    return lambda config, section: ResistanceSensor(
        config.pin(section, "sensor_pin", "plain"), points, _pullup_ohm(section)
    )


def _board_sensor(config: Config, section: Section) -> Sensor:
    points = tuple(
        (section.number(f"sensor_temperature{n}"), section.number(f"sensor_adc{n}", least=0, most=1))
        for n in takewhile(lambda n: f"sensor_temperature{n}" in section, (1, 2))
    )
    return BoardSensor(config.pins.board(section, "sensor_mcu", section.text("sensor_mcu", "mcu")), points)


def _host_sensor(_: Config, section: Section) -> Sensor:
    return HostSensor(section.text("sensor_path", "/sys/class/thermal/thermal_zone0/temp"))


def _thermocouple(chip: Literal["MAX6675", "MAX31855"]) -> SensorBuilder:
    return lambda config, section: SpiSensor(chip, config.spi_bus(section, "sensor_pin", 4_000_000))


def _max31865(config: Config, section: Section) -> Sensor:
    return SpiSensor(
        chip="MAX31865",
        bus=config.spi_bus(section, "sensor_pin", 4_000_000),
        nominal_ohm=section.number("rtd_nominal_r", 100.0, least=1),
        reference_ohm=section.number("rtd_reference_r", 430.0, least=1),
        wires=section.integer("rtd_num_of_wires", 2, least=2, most=4),
        filters_50_hz=section.flag("rtd_use_50hz_filter", False),
    )


def _points(section: Section, quantity: str, how_many: int, **bounds: float) -> Points:
    return tuple(
        sorted(
            (
                section.number(f"temperature{n}", above=ABSOLUTE_ZERO_C),
                section.number(f"{quantity}{n}", **bounds),
            )
            for n in range(1, how_many + 1)
        )
    )


def _custom_thermistor(section: Section) -> SensorBuilder:
    beta = section.number("beta", None, above=0)
    points = _points(section, "resistance", 3 if beta is None else 1, above=0)
    if not all(cold[0] < hot[0] and cold[1] > hot[1] for cold, hot in pairwise(points)):
        raise section.error(None, "a thermistor's resistance must fall as its temperature rises.")
    return _thermistor(points, beta)


def _custom_table(section: Section) -> SensorBuilder:
    how_many = next(n for n in count(2) if f"temperature{n + 1}" not in section)
    is_resistance = "resistance1" in section
    points = (
        _points(section, "resistance", how_many, least=0)
        if is_resistance
        else _points(section, "voltage", how_many)
    )
    slopes = [(hot[0] - cold[0]) * (hot[1] - cold[1]) for cold, hot in pairwise(points)]
    if not (min(slopes) > 0 or max(slopes) < 0):
        raise section.error(None, "the readings must all rise, or all fall, with the temperature.")
    return _resistance(points) if is_resistance else _voltage(points)


class SensorTypes:
    def __init__(self, config: Config) -> None:
        self._config = config
        types = {name: _thermistor(*curve) for name, curve in _THERMISTORS.items()}
        for name, (couple_mv, gain, offset_v) in _AMPLIFIERS.items():
            types[name] = _voltage(
                tuple((50.0 * n, mv * gain / 1000 + offset_v) for n, mv in enumerate(couple_mv))
            )
        # The usual board: 4.4 kΩ from 5 V, and a gain of ten.
        types["PT100 INA826"] = _voltage(tuple((c, 50 * r / (4400 + r)) for c, r in _platinum_ohms(100)))
        types["PT1000"] = _resistance(_platinum_ohms(1000))
        types["temperature_mcu"] = _board_sensor
        types |= dict.fromkeys(_HOST_TYPES, _host_sensor)
        types |= {"MAX6675": _thermocouple("MAX6675"), "MAX31855": _thermocouple("MAX31855")}
        types["MAX31865"] = _max31865
        types["temperature_combined"] = self._combined
        types |= {section.label: _custom_thermistor(section) for section in config.labelled("thermistor")}
        types |= {section.label: _custom_table(section) for section in config.labelled("adc_temperature")}
        self._names = list(types)
        self._builders = {name.lower(): builder for name, builder in types.items()}

    def _type_name(self, section: Section) -> str:
        return " ".join(section.text("sensor_type", self._config.wired("Generic 3950")).split())

    def _combined(self, config: Config, section: Section) -> Sensor:
        sources, source_types = [], set()
        for name in section.names("sensor_list"):
            source = config.peek(name)
            if source is None:
                raise section.error("sensor_list", f"this file has no section [{name[:60]}].")
            has_sensor = source.kind in _SECTIONS_WITH_SENSORS and self.knows(source)
            source_type = self._type_name(source).lower() if has_sensor else None
            if source_type in (None, "temperature_combined"):
                config.refuse(section, "sensor_list", f"[{source.name}] has no sensor that can be combined.")
            if source_type == "temperature_mcu":
                board = config.pins.board(source, "sensor_mcu", source.text("sensor_mcu", "mcu"))
                config.pins.boards_in_use.add(board)
            sources.append(source.name)
            source_types.add(source_type)
        if not sources:
            raise section.error("sensor_list", "it names no sensor.")
        return CombinedSensor(
            sources=tuple(sources),
            method=section.word("combination_method", ("min", "max", "mean")),
            max_deviation_c=section.number("maximum_deviation", above=0),
            is_read_by_boards=not source_types & {*_HOST_TYPES, "temperature_mcu"},
        )

    def knows(self, section: Section) -> bool:
        return self._type_name(section).lower() in self._builders

    def build(self, section: Section) -> Sensor:
        """An unknown type is refused, and a stand-in lets the rest of the machine be checked."""
        name = self._type_name(section)
        if self.knows(section):
            return self._builders[name.lower()](self._config, section)
        near = closest(name, self._names, cutoff=0.85)
        remedy = (
            f"Did you mean {near}?" if near else "A [thermistor] section can define a thermistor's curve."
        )
        self._config.refuse(section, "sensor_type", f"{name[:60]!r} is not a supported sensor. {remedy}")
        section.known.update(
            option
            for option in section.raw.options
            if option.startswith(
                ("sensor_", "spi_", "i2c_", "rtd_", "tc_", "pullup_", "inline_", "serial_no")
            )
        )
        return HostSensor("")
