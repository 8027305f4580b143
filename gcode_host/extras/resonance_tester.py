"""`[resonance_tester]`"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gcode_host.extras.accelerometer import Measure, file_suffix, section_named, unusable
from gcode_host.extras.configfile import Finding, report
from gcode_host.extras.probing.steps import go_to_height, number_list, require_ready
from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Chunks, ChunksThen, Interpreter
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.moves import Access
from gcode_host.tuning.shaking import Point, Shake, ShakingRefused, require_possible
from gcode_host.tuning.spectra import Spectrum
from machines.sections.resonance_tester import HIGHEST_TEST_HZ, ResonanceTester, Shaking

_AXES: dict[str, Point] = {"x": (1.0, 0.0, 0.0), "y": (0.0, 1.0, 0.0), "z": (0.0, 0.0, 1.0)}
_SHAKING = ("FREQ_START", "FREQ_END", "ACCEL_PER_HZ", "HZ_PER_SEC", "SWEEPING_ACCEL", "SWEEPING_PERIOD")
_PARAMETERS = ("AXIS", "NAME", "CHIPS", "POINT", "INPUT_SHAPING", *_SHAKING)
_OUTPUTS = {"resonances", "raw_data"}
_LONGEST_NOISE_S = 60.0


class Swept(NamedTuple):
    spectrum: Spectrum
    lost_samples: int


class Sweep(Measure, frozen=True):
    """Shake, and record. Reply: a Swept for each accelerometer."""

    allowed_until = Access.NO_JOB

    shake: Shake
    sections: Sequence[str]
    raw_files: Sequence[str] = ()
    follows_drive: bool = False  # see `spectrum_of`; Klipper's files do not


class MeasureNoise(Measure, frozen=True):
    axes: dict[str, str]  # by section
    duration_s: float


class WriteSpectra(Measure, frozen=True):
    file_name: str
    spectra: dict[str, Spectrum]


class ChooseShaper(WriteSpectra, frozen=True):
    """Write the responses with the best shapers. Reply: the Shaper."""

    axis: str
    corner_mm_s: float
    max_smoothing_mm: float


class _Axis(NamedTuple):
    name: str
    direction: Point


def install(interpreter: Interpreter) -> None:
    interpreter.handlers |= {
        "MEASURE_AXES_NOISE": _measure_noise,
        "TEST_RESONANCES": _test,
        "SHAPER_CALIBRATE": _calibrate,
    }


def sweep(interpreter: Interpreter, event: Sweep, speed_mm_s: float) -> ChunksThen[list[Swept]]:
    """Go to the shake's point, at a height that is safe on the way, and shake there."""
    x_mm, y_mm, z_mm = event.shake.point_mm
    if interpreter.toolhead.physical_mm[2] != z_mm:
        yield from go_to_height(interpreter, z_mm, speed_mm_s)
    yield from interpreter.move(speed_mm_s, X=x_mm, Y=y_mm)
    return (yield from interpreter.ask(event)) or []


def chips_for(tester: ResonanceTester, direction: Point) -> list[str]:
    """With no accel_chip_z, there is none for Z alone."""
    axes = [axis for axis, share in zip("xyz", direction, strict=True) if share and axis in tester.chips]
    return list(dict.fromkeys(tester.chips[axis] for axis in axes))


def _tester(interpreter: Interpreter, command: Command) -> ResonanceTester:
    if interpreter.machine.resonance_tester is None:
        raise unusable(interpreter.machine, command, "resonance_tester")
    return interpreter.machine.resonance_tester


def _measure_noise(interpreter: Interpreter, command: Command) -> Chunks:
    """Report the accelerometers' noise at rest."""
    duration_s = Arguments(command, "MEAS_TIME").number("MEAS_TIME", 2.0, above=0, at_most=_LONGEST_NOISE_S)
    axes: dict[str, str] = {}
    for axis, section in _tester(interpreter, command).chips.items():
        axes[section] = axes.get(section, "") + axis
    return interpreter.barrier(MeasureNoise(axes, duration_s))


def _test(interpreter: Interpreter, command: Command) -> Chunks:
    """Shake along an AXIS, and write the spectrum or the raw samples to a CSV file."""
    arguments = Arguments(command, "OUTPUT", *_PARAMETERS)
    axis = _axis(command, arguments)
    suffix = file_suffix(command, arguments)
    outputs = {word.strip() for word in arguments.text("OUTPUT", "resonances").lower().split(",")}
    if not outputs <= _OUTPUTS:
        raise Refusal("syntax", f"OUTPUT of {command.name} takes resonances, raw_data, or both")
    shakes = _shakes(interpreter, command, arguments, axis)
    spectra = yield from _run(interpreter, command, arguments, axis, shakes, suffix, "raw_data" in outputs)
    if spectra and "resonances" in outputs:
        point_mm = shakes[0].point_mm if "POINT" in arguments else None
        yield from interpreter.barrier(
            WriteSpectra(_file_name("resonances", axis, suffix, point_mm), spectra)
        )


def _calibrate(interpreter: Interpreter, command: Command) -> Chunks:
    """Shake along X and Y, or one AXIS, and choose each one's input shaper."""
    arguments = Arguments(command, "MAX_SMOOTHING", *_PARAMETERS)
    names = [arguments.choice("AXIS", _AXES)] if "AXIS" in arguments else ["x", "y"]
    configured_mm = _tester(interpreter, command).max_smoothing_mm or math.inf
    max_smoothing_mm = arguments.number("MAX_SMOOTHING", configured_mm, at_least=0.05)
    suffix = file_suffix(command, arguments)
    corner_mm_s = float(interpreter.state["corner_speed_mm_s"])
    axes = [_Axis(name, _AXES[name]) for name in names]
    for axis, shakes in [(axis, _shakes(interpreter, command, arguments, axis)) for axis in axes]:
        if not (spectra := (yield from _run(interpreter, command, arguments, axis, shakes, suffix, False))):
            continue
        file_name = _file_name("calibration_data", axis, suffix)
        shaper = yield from interpreter.ask(
            ChooseShaper(file_name, spectra, axis.name, corner_mm_s, max_smoothing_mm)
        )
        options: dict[str, str | None] = {
            f"shaper_type_{axis.name}": shaper.type,
            f"shaper_freq_{axis.name}": f"{shaper.frequency_hz:.1f}",
        }
        text = ", ".join(f"{name} = {value}" for name, value in options.items())
        report(interpreter, Finding(f"Recommended {text} Hz", {"input_shaper": options}))
        settings = " ".join(f"{name.upper()}={value}" for name, value in options.items())
        yield from interpreter.run_script(f"SET_INPUT_SHAPER {settings}", command.name)


def _axis(command: Command, arguments: Arguments) -> _Axis:
    if (name := arguments.text("AXIS").lower()) in _AXES:
        return _Axis(name, _AXES[name])
    x, y, z, *_ = *number_list(command, arguments, "AXIS", 2, 3), 0.0
    if (length := math.hypot(x, y, z)) < 1e-6:
        raise Refusal("syntax", f"AXIS of {command.name} is no direction")
    return _Axis(f"axis={x:.3f},{y:.3f},{z:.3f}", (x / length, y / length, z / length))


def _shakes(interpreter: Interpreter, command: Command, arguments: Arguments, axis: _Axis) -> list[Shake]:
    """All are checked before anything moves."""
    tester = _tester(interpreter, command)
    require_ready(interpreter, command)
    usual = tester.shaking_z if axis.direction[2] else tester.shaking
    number = arguments.number
    start_hz = number("FREQ_START", usual.start_hz, at_least=1, at_most=HIGHEST_TEST_HZ)
    shaking = Shaking(
        start_hz=start_hz,
        end_hz=number("FREQ_END", max(usual.end_hz, start_hz), at_least=start_hz, at_most=HIGHEST_TEST_HZ),
        accel_per_hz=number("ACCEL_PER_HZ", usual.accel_per_hz, above=0),
        hz_per_s=number("HZ_PER_SEC", usual.hz_per_s, above=0, at_most=5),
        sway_accel_mm_s2=number("SWEEPING_ACCEL", usual.sway_accel_mm_s2, above=0),
        sway_period_s=number("SWEEPING_PERIOD", usual.sway_period_s, at_least=0),
    )
    points_mm = [number_list(command, arguments, "POINT", 3)] if "POINT" in arguments else tester.points_mm
    shaper = interpreter.toolhead.corrections.shaper if number("INPUT_SHAPING", 0.0) else None
    shakes = [Shake(shaking, (x_mm, y_mm, z_mm), axis.direction, shaper) for x_mm, y_mm, z_mm in points_mm]
    try:
        for shake in shakes:
            require_possible(interpreter.machine, shake)
    except ShakingRefused as error:
        raise Refusal("calibration", str(error)) from None
    return shakes


def _run(
    interpreter: Interpreter,
    command: Command,
    arguments: Arguments,
    axis: _Axis,
    shakes: list[Shake],
    suffix: str,
    is_raw: bool,
) -> ChunksThen[dict[str, Spectrum]]:
    """A spectrum for each point and accelerometer, by name. With no printer, there are none."""
    tester = _tester(interpreter, command)
    machine = interpreter.machine
    sections = chips_for(tester, axis.direction)
    if "CHIPS" in arguments:
        names = arguments.text("CHIPS").split(",")
        sections = list(dict.fromkeys(section_named(machine, command, name) for name in names))
    if not sections:
        raise Refusal(
            "unsupported", f"{command.name} along Z needs CHIPS, or accel_chip_z in [resonance_tester]"
        )
    names_chips = "CHIPS" in arguments or len(sections) > 1
    chips = [machine.accelerometers[section].name if names_chips else None for section in sections]
    spectra = {}
    for shake in shakes:
        point_mm = shake.point_mm if len(shakes) > 1 else None
        raw_files = [_file_name("raw_data", axis, suffix, point_mm, chip) for chip in chips] if is_raw else []
        swept = yield from sweep(interpreter, Sweep(shake, sections, raw_files), tester.move_speed_mm_s)
        for chip, each in zip(chips, swept, strict=False):
            spectra[_file_name("resonances", axis, suffix, point_mm, chip)] = each.spectrum
    return spectra


def _file_name(
    kind: str, axis: _Axis, suffix: str, point_mm: Point | None = None, chip: str | None = None
) -> str:
    place = (f"{mm:.3f}" for mm in point_mm or ())
    return "_".join(filter(None, (kind, axis.name, chip, *place, suffix))).replace(" ", "_") + ".csv"
