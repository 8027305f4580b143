"""A probe's error over the bed, from an effector that tilts. It is kept in a file beside the config."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from gcode_host.errors import HostError
from gcode_host.tuning.least_squares import TWO_SIGMA, Floats, student_limit
from machines import Machine
from machines.saving import replace_file
from machines.sections.probe import Probe

_TERMS = 6
_SCALE_MM = 100.0
_LEAST_NOISE_MM = 0.005
_LARGEST_SCATTER_MM = 0.1
_LARGEST_ERROR_MM = 3.0
_MAX_FILE_BYTES = 1 << 16

Six = tuple[float, float, float, float, float, float]


class ProbeTilt(Struct, frozen=True):
    """How much too high the probe finds the bed: a quadratic in the place that it touches."""

    version: Literal[1]
    probe_offsets_mm: tuple[float, float, float]  # when it was measured
    coefficients_mm: Six
    covariance_mm2: tuple[Six, Six, Six, Six, Six, Six]
    measured_mm: list[tuple[float, float, float]]  # X, Y and the error

    def error_mm(self, x_mm: ArrayLike, y_mm: ArrayLike) -> Floats:
        return _terms(x_mm, y_mm) @ self.coefficients_mm

    def sigma_mm(self, x_mm: ArrayLike, y_mm: ArrayLike) -> Floats:
        terms = _terms(x_mm, y_mm)
        return np.sqrt(np.abs((terms @ self.covariance_mm2 * terms).sum(axis=-1)))

    def largest_mm(self) -> tuple[float, float]:
        """The largest error at the measured points, and its sigma."""
        x_mm, y_mm, _ = max(self.measured_mm, key=lambda point: abs(float(self.error_mm(*point[:2]))))
        return float(self.error_mm(x_mm, y_mm)), float(self.sigma_mm(x_mm, y_mm))


def _terms(x_mm: ArrayLike, y_mm: ArrayLike) -> Floats:
    x, y = np.divide(x_mm, _SCALE_MM), np.divide(y_mm, _SCALE_MM)
    return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)


def _offsets_mm(probe: Probe) -> tuple[float, float, float]:
    return probe.x_offset_mm, probe.y_offset_mm, probe.z_offset_mm


def fit_tilt(probe: Probe, measured_mm: Sequence[tuple[float, float, float]]) -> ProbeTilt:
    """From the probe's height less the paper test's, at each of some points."""
    x_mm, y_mm, errors_mm = np.reshape(measured_mm, (-1, 3)).T
    terms, freedom = _terms(x_mm, y_mm), len(measured_mm) - _TERMS
    if freedom < 2 or np.linalg.matrix_rank(terms, tol=1e-3) < _TERMS:
        raise HostError(f"the probe's tilt needs at least {_TERMS + 2} points, spread over the bed")
    coefficients_mm = np.linalg.lstsq(terms, errors_mm)[0]
    left_mm = errors_mm - terms @ coefficients_mm
    scatter_mm = max(math.sqrt(left_mm @ left_mm / freedom), _LEAST_NOISE_MM)
    if scatter_mm > _LARGEST_SCATTER_MM or np.abs(errors_mm).max() > _LARGEST_ERROR_MM:
        worst = np.abs(left_mm).argmax()
        raise HostError(
            f"no tilt explains these heights: the probe and the paper test differ by up to "
            f"{np.abs(errors_mm).max():.2f} mm and scatter by {scatter_mm:.2f} mm, most at "
            f"X{x_mm[worst]:z.0f} Y{y_mm[worst]:z.0f}. Check z_offset, clean the nozzle, and measure again"
        )
    sigma_mm = scatter_mm * student_limit(TWO_SIGMA, freedom) / 2
    covariance_mm2 = sigma_mm**2 * np.linalg.inv(terms.T @ terms)
    rows: Any = tuple(map(tuple, covariance_mm2.tolist()))
    points_mm = list(zip(x_mm.tolist(), y_mm.tolist(), errors_mm.tolist(), strict=True))
    return ProbeTilt(1, _offsets_mm(probe), tuple(coefficients_mm.tolist()), rows, points_mm)


def tilt_path(machine: Machine) -> Path:
    return Path(machine.path).with_suffix(".probe-tilt.json")


def save_tilt(machine: Machine, tilt: ProbeTilt) -> None:
    replace_file(tilt_path(machine), msgspec.json.format(msgspec.json.encode(tilt)) + b"\n")


class TiltDropped(Exception):
    """There is a saved correction, but it cannot be used. Its text is for the owner."""


def load_tilt(machine: Machine) -> ProbeTilt | None:
    path = tilt_path(machine)
    if machine.probe is None or not path.exists():
        return None
    try:
        with path.open(encoding="utf-8-sig") as file:
            tilt = msgspec.json.decode(file.read(_MAX_FILE_BYTES), type=ProbeTilt)
        if not (tilt.measured_mm and abs(tilt.largest_mm()[0]) <= 2 * _LARGEST_ERROR_MM):
            raise ValueError("its values are not those of a tilt")
    except (OSError, ValueError, msgspec.DecodeError) as error:
        cause = f"{path.name} cannot be read ({error})"
    else:
        if np.allclose(tilt.probe_offsets_mm, _offsets_mm(machine.probe), rtol=0, atol=1e-6):
            return tilt
        x_mm, y_mm, z_mm = tilt.probe_offsets_mm
        cause = f"the probe's offsets have changed from X{x_mm:g} Y{y_mm:g} Z{z_mm:g}"
    raise TiltDropped(
        f"The correction for the probe's tilt is dropped: {cause}. "
        "`gcode-host tune probe-tilt --save` measures it again."
    )
