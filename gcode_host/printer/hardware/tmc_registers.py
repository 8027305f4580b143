"""The values that a config means for a Trinamic driver's registers."""

import math

from gcode_host.errors import HostError
from machines.sections.stepper import Stepper
from machines.sections.tmc import Driver
from machines.sections.tmc_chips import CHIPS, FIELDS_THAT_CHANGE_MOTION, LONGEST_TSTEP, TMC2240_RANGES_A_OHM

GCONF = 0x00
GSTAT = 0x01
IFCNT = 0x02
ADC_TEMP = 0x51
MSCNT = 0x6A
CHOPCONF = 0x6C
DRV_STATUS = 0x6F

GSTAT_PROBLEMS = (
    "it was reset or lost its motor supply",
    "it shut itself off",
    "its motor supply is too low",
)
SHORTS = frozenset(("s2ga", "s2gb", "s2vsa", "s2vsb"))  # flagged until the driver is switched off
STATUS_PROBLEMS = {
    "ot": "it is overheated",
    "s2ga": "coil A is shorted to ground",
    "s2gb": "coil B is shorted to ground",
    "s2vsa": "coil A is shorted to the supply",
    "s2vsb": "coil B is shorted to the supply",
}

# The data sheets say 0.325 V for the first. Owners tuned their currents under Klipper, which takes 0.32 V.
_FULL_SCALE_V = 0.32
_SENSITIVE_FULL_SCALE_V = 0.180
_TMC5160_FULL_SCALE_V = 0.325
_INTERNAL_OHM = 0.020
_LEAST_GLOBAL_SCALER = 32


class Registers:
    """What one driver's writable registers should hold."""

    def __init__(self, stepper: Stepper, driver: Driver, both_edges: bool) -> None:
        self.model = CHIPS[driver.chip]
        self._stepper = stepper
        self._driver = driver
        self._layout = self.model.settable()
        self._written = self.model.written()
        self.fields = dict.fromkeys(self._layout, 0) | self.model.options | self.model.presets | driver.fields
        self._set_stealthy(driver.stealthchop_threshold_mm_s is not None)
        self.fields["mres"] = round(math.log2(256 / stepper.microsteps))
        self.fields["intpol"] = int(driver.interpolate)
        self.fields["dedge"] = int(both_edges)
        for name, speed_mm_s in (
            ("tpwmthrs", driver.stealthchop_threshold_mm_s),
            ("tcoolthrs", driver.coolstep_threshold_mm_s),
            ("thigh", driver.high_velocity_threshold_mm_s),
        ):
            if speed_mm_s is not None:
                self.set_field(name, self.tstep(speed_mm_s))
        self.set_current(driver.run_current_a, driver.hold_current_a)

    def set_field(self, name: str, value: int) -> None:
        field = self._layout.get(name)
        where = f"[{self._driver.chip} {self._stepper.name}]"
        if field is None:
            raise HostError(f"{where} has no field called {name}.")
        if name in FIELDS_THAT_CHANGE_MOTION and value != self.fields[name]:
            raise HostError(
                f"{where}: changing {name} would make every move wrong. Change the config instead."
            )
        if not field.least <= value <= field.most:
            raise HostError(f"{where}: {name} takes {field.least} to {field.most}, not {value}.")
        self.fields[name] = int(value)

    def report_stalls(self) -> None:
        """StallGuard4 works only in StealthChop, and StallGuard2 only outside it. Both need TCOOLTHRS."""
        fields = self.fields
        is_version_4 = "sgthrs" in fields or bool(fields.get("sg4_thrs"))
        self._set_stealthy(is_version_4)
        if is_version_4:
            fields["tpwmthrs"] = 0
        fields["tcoolthrs"] = fields["tcoolthrs"] or LONGEST_TSTEP
        if "thigh" in fields:
            fields["thigh"] = 0
            fields[f"{self._driver.stall_output}_stall"] = 1

    def values(self, is_chopping: bool = True) -> dict[int, int]:
        """By address. CHOPCONF, which switches the motor on, comes last."""
        fields = self.fields if is_chopping else self.fields | {"toff": 0}
        values = {
            register.address: sum(field.placed(fields[name]) for name, field in register.fields.items())
            for register in self._written.values()
        }
        values[CHOPCONF] = values.pop(CHOPCONF)
        return values

    def tstep(self, speed_mm_s: float) -> int:
        """The driver's clock cycles for 1/256 of a full step at this speed."""
        if speed_mm_s <= 0:
            return LONGEST_TSTEP
        finest_step_mm = self._stepper.step_distance_mm * self._stepper.microsteps / 256
        return min(round(self.model.clock_hz * finest_step_mm / speed_mm_s), LONGEST_TSTEP)

    def set_current(self, run_a: float, hold_a: float | None) -> None:
        """The nearest RMS currents that the chip can set. It never holds with more than it runs."""
        if "current_range" in self.fields:
            self._choose_range(max(run_a, self._driver.run_current_a))
        if "globalscaler" in self.fields:
            self.fields["globalscaler"] = 0  # Which stands for 256.
            scaler = max(round(256 * run_a / self._full_scale_a()), _LEAST_GLOBAL_SCALER)
            self.fields["globalscaler"] = scaler if scaler < 256 else 0
        else:
            misses = {}
            for vsense in (1, 0):  # The sensitive range has finer steps, so it wins unless it falls short.
                self.fields["vsense"] = vsense
                miss_a = abs(run_a - self._current_a(self._scale(run_a)))
                misses[vsense] = round(miss_a, 9)  # Both ranges can give the very same current.
                if run_a <= self._full_scale_a():
                    break
            self.fields["vsense"] = min(misses, key=misses.__getitem__)
        self.fields.update(irun=self._scale(run_a), ihold=self._scale(min(hold_a or run_a, run_a)))

    def currents_a(self) -> tuple[float, float]:
        """Running and holding."""
        return self._current_a(self.fields["irun"]), self._current_a(self.fields["ihold"])

    def decode(self, register: str, value: int) -> dict[str, int]:
        """The fields that are not zero."""
        layout = self.model.registers[register].fields
        return {name: found for name, field in layout.items() if (found := field.read(value))}

    def _set_stealthy(self, is_stealthy: bool) -> None:
        if "en_pwm_mode" in self.fields:
            self.fields["en_pwm_mode"] = int(is_stealthy)
        else:
            self.fields["en_spreadcycle"] = int(not is_stealthy)

    def _choose_range(self, current_a: float) -> None:
        """A TMC2240's least range that reaches the current."""
        needed_a_ohm = current_a * math.sqrt(2) * self._driver.reference_ohm
        self.fields["current_range"] = sum(needed_a_ohm > each for each in TMC2240_RANGES_A_OHM[:-1])

    def _full_scale_a(self) -> float:
        driver = self._driver
        fields = self.fields
        if "current_range" in fields:
            peak_a = TMC2240_RANGES_A_OHM[min(fields["current_range"], 2)] / driver.reference_ohm
        elif "globalscaler" in fields:
            peak_a = _TMC5160_FULL_SCALE_V / driver.sense_resistor_ohm
        else:
            volts = _SENSITIVE_FULL_SCALE_V if fields["vsense"] else _FULL_SCALE_V
            peak_a = volts / (driver.sense_resistor_ohm + _INTERNAL_OHM)
        return (fields.get("globalscaler") or 256) / 256 * peak_a / math.sqrt(2)

    def _scale(self, current_a: float) -> int:
        return min(max(round(32 * current_a / self._full_scale_a()) - 1, 0), 31)

    def _current_a(self, scale: int) -> float:
        return (scale + 1) / 32 * self._full_scale_a()
