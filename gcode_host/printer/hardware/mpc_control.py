"""Model predictive control: a heater's power from a running model of its block. No I/O.

The block gains the heater's power and loses heat to the air and the filament. The sensor trails the block.
Each reading pulls the model towards the truth, and a steady error is put down to the air's temperature.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from machines.sections.mpc import Mpc

_ROOM_C = 25.0
_LONGEST_STEP_S = 2.0


class Surroundings(NamedTuple):
    fan_speed: float = 0.0  # 0 to 1
    feed_mm_s: float = 0.0
    ambient_c: float | None = None  # if it is measured


class MpcControl:
    """`settings` may be replaced at any time."""

    def __init__(
        self, settings: Mpc, max_power: float, sense: Callable[[], Surroundings] = Surroundings
    ) -> None:
        self.settings = settings
        self.sense = sense
        self._max_power = max_power
        self._time_s = -math.inf
        self._block_c = self._sensor_c = self._ambient_c = _ROOM_C
        self._power_w = self._air_loss_w = self._filament_loss_w = 0.0

    def power(self, time_s: float, temperature_c: float, target_c: float) -> float:
        settings = self.settings
        model = self.settings.model
        around = self.sense()
        elapsed_s = time_s - self._time_s
        self._time_s = time_s
        if model is None:
            return 0.0
        if 0 <= elapsed_s <= _LONGEST_STEP_S:
            self._advance(elapsed_s, temperature_c)
        else:  # What the heater did meanwhile is not known.
            self._block_c = self._sensor_c = temperature_c
        if around.ambient_c is not None and not target_c:
            self._ambient_c = around.ambient_c
        self._estimate_losses(around, elapsed_s)
        catching_up_w = (target_c - self._block_c) * model.block_heat_capacity_j_k / settings.target_reach_s
        wanted = (catching_up_w + self._air_loss_w + self._filament_loss_w) / settings.heater_power_w
        share = min(max(wanted, 0.0), self._max_power) if target_c else 0.0
        self._power_w = share * settings.heater_power_w
        return share

    def status(self) -> dict[str, Any]:
        """Under Kalico's names."""
        return {
            "temp_block": self._block_c,
            "temp_sensor": self._sensor_c,
            "temp_ambient": self._ambient_c,
            "power": self._power_w,
            "loss_ambient": self._air_loss_w,
            "loss_filament": self._filament_loss_w,
            "filament_density": self.settings.filament_density_g_cm3,
            "filament_heat_capacity": self.settings.filament_heat_capacity_j_g_k,
        }

    def _advance(self, elapsed_s: float, temperature_c: float) -> None:
        settings = self.settings
        model = self.settings.model
        assert model is not None
        net_w = self._power_w - self._air_loss_w - self._filament_loss_w
        rise_k = net_w * elapsed_s / model.block_heat_capacity_j_k
        self._block_c += rise_k
        self._sensor_c -= (self._block_c - self._sensor_c) * math.expm1(
            -model.sensor_responsiveness_per_s * elapsed_s
        )
        correction_k = (temperature_c - self._sensor_c) * (1 - (1 - settings.smoothing) ** elapsed_s)
        self._block_c += correction_k
        self._sensor_c += correction_k
        is_regulating = 0 < self._power_w < self._max_power * settings.heater_power_w
        if is_regulating or abs(rise_k + correction_k) < settings.steady_state_rate_k_s * elapsed_s:
            least_k = settings.min_ambient_change_k_s * elapsed_s
            self._ambient_c += math.copysign(max(abs(correction_k), least_k), correction_k)

    def _estimate_losses(self, around: Surroundings, elapsed_s: float) -> None:
        settings = self.settings
        model = self.settings.model
        assert model is not None
        transfer_w_k = model.ambient_transfer_w_k
        with_fan = model.fan_ambient_transfer_w_k
        if settings.cooling_fan and len(with_fan) > 1:
            transfer_w_k = float(np.interp(around.fan_speed, np.linspace(0, 1, len(with_fan)), with_fan))
        self._air_loss_w = transfer_w_k * (self._block_c - self._ambient_c)
        cm3_per_mm = math.pi * settings.filament_diameter_mm**2 / 4 / 1000
        filament_j_mm_k = cm3_per_mm * settings.filament_density_g_cm3 * settings.filament_heat_capacity_j_g_k
        filament_c = (
            self._ambient_c if settings.filament_temperature_c is None else settings.filament_temperature_c
        )
        feed_mm_s = max(around.feed_mm_s, -settings.maximum_retract_mm / max(elapsed_s, 1e-3))
        self._filament_loss_w = feed_mm_s * filament_j_mm_k * (self._block_c - filament_c)
