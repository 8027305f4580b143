"""What tuning has found, stage by stage, and the file that keeps it for `tune report`."""

import os
import time
import zlib
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from platformdirs import user_state_path

from gcode_host.errors import InputError
from gcode_host.replacing import replacing
from gcode_host.tuning.shapers import Shaper

Changes = dict[str, dict[str, str | None] | None]


class Value(Struct, frozen=True):
    name: str
    value: float
    sigma: float | None = None
    previous: float | None = None
    digits: int = 3

    def __str__(self) -> str:
        sigma = "" if self.sigma is None else f" ± {self.sigma:.{self.digits}f}"
        previous = "" if self.previous is None else f"  (was {self.previous:.{self.digits}f})"
        return f"{self.name:<27}{self.value:9.{self.digits}f}{sigma}{previous}"


class Result(Struct, frozen=True, kw_only=True, tag_field="kind"):
    title: str
    values: list[Value]
    advice: list[str]  # what it means, and what to do
    measured_at: str = ""

    def __str__(self) -> str:
        return "\n".join([*map(str, self.values), *self.advice])


class HeaterResult(Result, frozen=True, kw_only=True, tag="heater"):
    target_c: float
    curve: list[tuple[float, float]]  # seconds and °C


class Residual(Struct, frozen=True):
    x_mm: float
    y_mm: float
    before_mm: float
    after_mm: float
    is_used: bool


class GeometryResult(Result, frozen=True, kw_only=True, tag="geometry"):
    residuals: list[Residual]


class HeightsResult(Result, frozen=True, kw_only=True, tag="heights"):
    """A mesh, or the probe's error."""

    points_mm: list[tuple[float, float, float]]
    legend: str


class Sweep(Struct, frozen=True):
    place: str
    direction: str
    peaks_hz: list[float]
    frequencies_hz: list[float]
    response: list[float]
    lost_samples: int = 0


class ResonanceResult(Result, frozen=True, kw_only=True, tag="resonances"):
    peaks_hz: list[float]
    shaper_type: str
    shaper_freq: float
    max_accel: float
    shaper: Shaper
    alternatives: list[Shaper]
    sweeps: list[Sweep]
    centre_only: Shaper | None = None  # with the vibration that it leaves over the whole area
    odd_tower: str | None = None


class Trial(Struct, frozen=True):
    speed_mm_s: float
    accel_mm_s2: float
    lost_full_steps: dict[str, float]  # by tower


class SpeedResult(Result, frozen=True, kw_only=True, tag="speed"):
    trials: list[Trial]
    max_velocity: float | None
    max_accel: float | None


AnyResult = HeaterResult | GeometryResult | HeightsResult | ResonanceResult | SpeedResult


class _Stored(Struct):
    version: Literal[1]
    results: dict[str, AnyResult]


class Notebook:
    """A machine's latest result of each stage. A simulated printer has its own."""

    def __init__(self, machine_path: str, is_simulated: bool) -> None:
        name = f"{Path(machine_path).stem}-{zlib.crc32(os.fsencode(machine_path)):08x}"
        self.is_simulated = is_simulated
        self.folder = (
            user_state_path("gcode-host") / "tuning" / (f"{name}-simulated" if is_simulated else name)
        )
        self.path = self.folder / "results.json"
        self.page_path = self.folder / "report.html"

    def read(self) -> dict[str, AnyResult]:
        try:
            return msgspec.json.decode(self.path.read_bytes(), type=_Stored).results
        except FileNotFoundError:
            return {}
        except msgspec.DecodeError as error:
            raise InputError(
                f"{self.path} is damaged, or from a later version ({error}): delete it"
            ) from None

    def add(self, stage: str, result: AnyResult) -> None:
        dated = msgspec.structs.replace(result, measured_at=time.strftime("%Y-%m-%d %H:%M"))
        results = self.read() | {stage: dated}
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.path) as file:
            file.write(msgspec.json.encode(_Stored(1, results)))
