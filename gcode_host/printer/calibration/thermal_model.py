"""A heater's thermal model from a test: heat it from cold, then hold it at each speed of the fan."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from gcode_host.errors import HostError
from gcode_host.printer.hardware.mpc_control import MpcControl, Surroundings
from machines.sections.mpc import Mpc, ThermalModel

Floats = NDArray[np.float64]

_STILL_WINDOW_S = 20.0
_STILL_K_S = 0.01
_WARM_ENOUGH_TO_START_K = 25.0  # over a measured ambient
_SWINGING_S = 45.0
_SETTLING_S = 30.0
_MEASURING_S = 30.0


class Stage(NamedTuple):
    title: str
    target_c: float
    fan_speed: float
    is_over: Callable[[], bool]


class ModelTest:
    """A heater control that records each stage. Until it has a model, it is a plain thermostat."""

    def __init__(self, settings: Mpc, max_power: float, sense: Callable[[], Surroundings]) -> None:
        self._settings = settings
        self._max_power = max_power
        self._sense = sense
        self._control: MpcControl | None = None
        self._rows: list[tuple[float, float, float]] = []  # time, temperature and watts, in this stage
        self._reached_s: float | None = None
        self._ambient_c = 0.0
        self._model: ThermalModel | None = None

    def power(self, time_s: float, temperature_c: float, target_c: float) -> float:
        if self._control is not None:
            share = self._control.power(time_s, temperature_c, target_c)
        else:
            share = self._max_power if temperature_c < target_c else 0.0
        if self._reached_s is None and 0 < target_c <= temperature_c:
            self._reached_s = time_s
        self._rows.append((time_s, temperature_c, share * self._settings.heater_power_w))
        return share

    def stages(self, target_c: float, fan_speeds: int) -> Iterator[Stage]:
        yield Stage("Waiting for the heater to cool to the room's temperature.", 0.0, 1.0, self._is_cold)
        measured_c = self._sense().ambient_c
        self._ambient_c = self._recent(_STILL_WINDOW_S / 2)[1].mean() if measured_c is None else measured_c
        self._rows = []
        yield Stage(f"Heating to {target_c:g} °C.", target_c, 0.0, self._has_swung)
        times_s, temperatures_c, powers_w = self._recent(np.inf)
        model = fit_model(times_s, temperatures_c, powers_w, self._ambient_c)
        self._control = MpcControl(replace(self._settings, model=model), self._max_power)
        transfers_w_k = []
        for speed in np.linspace(0, 1, fan_speeds).tolist():
            self._rows = []
            title = f"Holding {target_c:g} °C" + (f" with the fan at {speed:.0%}." if fan_speeds > 1 else ".")
            yield Stage(title, target_c, speed, partial(self._has_lasted, _SETTLING_S + _MEASURING_S))
            transfers_w_k.append(self._transfer_w_k(model))
        with_fan = tuple(transfers_w_k) if fan_speeds > 1 else ()
        self._model = replace(model, ambient_transfer_w_k=transfers_w_k[0], fan_ambient_transfer_w_k=with_fan)

    def options(self) -> dict[str, str]:
        model = self._model
        assert model is not None
        options = {
            "block_heat_capacity": f"{model.block_heat_capacity_j_k:.6g}",
            "sensor_responsiveness": f"{model.sensor_responsiveness_per_s:.6g}",
            "ambient_transfer": f"{model.ambient_transfer_w_k:.6g}",
        }
        if model.fan_ambient_transfer_w_k:
            options["fan_ambient_transfer"] = ", ".join(
                f"{each:.6g}" for each in model.fan_ambient_transfer_w_k
            )
        return options

    def _has_lasted(self, duration_s: float) -> bool:
        return bool(self._rows) and self._rows[-1][0] - self._rows[0][0] >= duration_s

    def _has_swung(self) -> bool:
        return self._reached_s is not None and self._rows[-1][0] - self._reached_s >= _SWINGING_S

    def _is_cold(self) -> bool:
        if not self._has_lasted(_STILL_WINDOW_S):
            return False
        if (ambient_c := self._sense().ambient_c) is not None:
            return self._rows[-1][1] < ambient_c + _WARM_ENOUGH_TO_START_K
        times_s, temperatures_c, _ = self._recent(_STILL_WINDOW_S)
        return abs(np.polyfit(times_s - times_s[0], temperatures_c, 1)[0]) < _STILL_K_S

    def _recent(self, duration_s: float) -> Floats:
        """The times, temperatures and watts."""
        return np.array([row for row in self._rows if row[0] >= self._rows[-1][0] - duration_s]).T

    def _transfer_w_k(self, model: ThermalModel) -> float:
        """The heat that went in and did not stay, over how far the block stood above the air."""
        times_s, temperatures_c, powers_w = self._recent(_MEASURING_S)
        stored_w = model.block_heat_capacity_j_k * np.polyfit(times_s - times_s[0], temperatures_c, 1)[0]
        return max(float((powers_w.mean() - stored_w) / (temperatures_c.mean() - self._ambient_c)), 0.0)


def fit_model(times_s: Floats, temperatures_c: Floats, powers_w: Floats, ambient_c: float) -> ThermalModel:
    """With capacity C, transfer h and responsiveness r, the reading's rise x obeys

        (C/r) x'' + (C + h/r) x' + h x = P.

    Integrated twice, that is linear in its coefficients, and needs no derivative of a noisy reading.
    """
    steps_s = np.diff(times_s)

    def integral(values: Floats) -> Floats:
        return np.concatenate([[0.0], np.cumsum((values[1:] + values[:-1]) / 2 * steps_s)])

    rise_k = temperatures_c - ambient_c
    energy_j = np.concatenate([[0.0], np.cumsum(powers_w[:-1] * steps_s)])
    terms = [rise_k, integral(rise_k), integral(integral(rise_k)), times_s - times_s[0], np.ones_like(rise_k)]
    lagging, summed, transfer_w_k = np.linalg.lstsq(np.transpose(terms), integral(energy_j))[0][:3].tolist()
    discriminant = summed**2 - 4 * lagging * transfer_w_k
    if min(lagging, summed, transfer_w_k, discriminant) <= 0:
        raise HostError(
            "The readings fit no model. Check that the sensor sits in the block, and heater_power."
        )
    capacity_j_k = (summed + discriminant**0.5) / 2
    return ThermalModel(capacity_j_k, capacity_j_k / lagging, transfer_w_k)
