"""Warnings about heat that outlasts the job's control of the nozzle."""

from collections.abc import Iterator
from typing import Any

from gcode_host.dryrun.tally import printed_box
from gcode_host.extras.heaters import SetTemperature
from gcode_host.extras.homing import Home
from gcode_host.extras.stepper_enable import EnableMotor, ReleaseMotors
from gcode_host.gcode.events import Notice
from gcode_host.motion.moves import Cue, Event

_MELTS_PART_C = 100.0
_COOLING_C_S = 1.0
_CLEAR_OF_PART_MM = 10.0


def _releases_tower(event: Event) -> bool:
    if isinstance(event, EnableMotor):
        return not event.enabled and event.stepper != "extruder"
    return isinstance(event, ReleaseMotors) and event.towers


class HeatWatch:
    def __init__(self) -> None:
        self._on: dict[str, Cue] = {}
        self._hotend_c = self._hotend_since_s = 0.0  # its latest hot target, and when that was taken back
        self._moves_at_home = 0

    def observe(self, cue: Cue, tally: Any) -> Notice | None:
        """At a barrier, `tally` holds just the moves before it."""
        event = cue.event
        if isinstance(event, SetTemperature):
            self._set_target(cue, event)
        elif isinstance(event, Home):
            self._moves_at_home = tally["episode"]
        elif _releases_tower(event) and self._would_melt_part(cue.print_s, tally):
            return Notice(
                "released-hot",
                "the motors are released while the nozzle is hot, so it can sink into the part",
            )
        return None

    def left_on(self) -> Iterator[tuple[Cue, Notice]]:
        for name, cue in self._on.items():
            target_c = self._target_c(name)
            yield cue, Notice("heater-left-on", f"{name} is still set to {target_c:g} °C when the job ends")

    def _target_c(self, name: str) -> float:
        event = self._on[name].event if name in self._on else None
        return event.target_c if isinstance(event, SetTemperature) else 0.0

    def _set_target(self, cue: Cue, event: SetTemperature) -> None:
        if event.heater == "extruder" and self._target_c("extruder") >= _MELTS_PART_C:
            self._hotend_c, self._hotend_since_s = self._target_c("extruder"), cue.print_s
        self._on.pop(event.heater, None)
        if event.target_c:
            self._on[event.heater] = cue

    def _would_melt_part(self, print_s: float, tally: Any) -> bool:
        is_heated = self._target_c("extruder") >= _MELTS_PART_C
        if tally["episode"] == self._moves_at_home:  # it has the whole height in which to cool
            return is_heated and tally["printing_moves"] > 0
        is_hot = (
            is_heated or self._hotend_c - _COOLING_C_S * (print_s - self._hotend_since_s) >= _MELTS_PART_C
        )
        part, nozzle_mm = printed_box(tally), tally["position_mm"][:2]
        beside_mm = max(*(part["min_mm"][:2] - nozzle_mm), *(nozzle_mm - part["max_mm"][:2]))
        return is_hot and (beside_mm < _CLEAR_OF_PART_MM or tally["printing_moves"] == 0)
