"""`temperature_combined`: one temperature from several sensors, which must agree."""

from collections.abc import Mapping
from statistics import fmean

from gcode_host.link.faults import FaultKind, HardwareFault
from gcode_host.printer.hardware.sensors import BAD_READINGS_ALLOWED, Sensor
from machines.sections.sensor_types import CombinedSensor

_METHODS = {"min": min, "max": max, "mean": fmean}


class Combination(Sensor):
    """It is trusted only while every source is, and is read whenever the first is."""

    def follow(self, sensors: Mapping[str, Sensor]) -> None:
        assert isinstance(self.config.sensor, CombinedSensor)
        self._rule = self.config.sensor
        self._sources = [sensors[section] for section in self._rule.sources]
        self._disagreements = 0
        self._sources[0].listeners.append(self._combine)

    def check(self) -> None:
        """Each source checks itself."""

    def _combine(self, time_s: float) -> None:
        if not all(source.is_trusted for source in self._sources):
            self._distrust()
            return
        readings_c = [source.temperature_c for source in self._sources]
        low_c = min(readings_c)
        high_c = max(readings_c)
        if high_c - low_c <= self._rule.max_deviation_c:
            self._disagreements = 0
            self.is_at_rail = any(source.is_at_rail for source in self._sources)
            self._record(time_s, _METHODS[self._rule.method](readings_c))  # type: ignore[operator]
            return
        self._disagreements += 1
        self._distrust()
        if self._disagreements > BAD_READINGS_ALLOWED:
            self._on_fault(
                HardwareFault(
                    FaultKind.THERMAL,
                    f"The sensors of [{self.config.section}] read from {low_c:.1f} to {high_c:.1f} °C, "
                    f"further apart than maximum_deviation ({self._rule.max_deviation_c:g}).",
                )
            )
