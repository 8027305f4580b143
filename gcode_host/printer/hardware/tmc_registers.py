"""The registers of Trinamic drivers as their data sheets lay them out, and the values that a config means."""

import math
from typing import NamedTuple

from gcode_host.errors import HostError
from machines.devices import Driver, Stepper

GCONF, GSTAT, IFCNT, NODECONF, DRV_CONF, GLOBALSCALER = 0x00, 0x01, 0x02, 0x03, 0x0A, 0x0B
IHOLD_IRUN, TPOWERDOWN, TPWMTHRS, TCOOLTHRS, THIGH, SGTHRS = 0x10, 0x11, 0x13, 0x14, 0x15, 0x40
MSLUT0, MSLUTSEL, MSLUTSTART, MSCNT, CHOPCONF, DRV_STATUS, PWMCONF = 0x60, 0x68, 0x69, 0x6A, 0x6C, 0x6F, 0x70
_COOLCONF_2209, _COOLCONF_5160 = 0x42, 0x6D

GSTAT_PROBLEMS = (
    "it was reset or lost its motor supply",
    "it shut itself off",
    "its motor supply is too low",
)
_CLOCK_HZ = 12e6
_LONGEST_TSTEP = (1 << 20) - 1
_TMC5160_FULL_SCALE_V = 0.325
# The data sheets say 0.325 V here too. Owners have tuned their currents under Klipper, which takes 0.32 V.
_FULL_SCALE_V = 0.32
_SENSITIVE_FULL_SCALE_V = 0.180
_INTERNAL_OHM = 0.020
_LEAST_GLOBAL_SCALER = 32


class Field(NamedTuple):
    register: int
    shift: int
    bits: int = 1
    default: int = 0
    signed: bool = False

    def read(self, value: int) -> int:
        return value >> self.shift & (1 << self.bits) - 1


def _fields(register: int, **layouts: tuple[int, ...]) -> dict[str, Field]:
    """Each layout is a shift, then optionally a width and a default."""
    return {name: Field(register, *layout) for name, layout in layouts.items()}  # type: ignore[arg-type]


def _coolstep(register: int) -> dict[str, Field]:
    return {
        **_fields(TCOOLTHRS, tcoolthrs=(0, 20)),
        **_fields(register, semin=(0, 4), seup=(5, 2), semax=(8, 4), sedn=(13, 2), seimin=(15,)),
    }


_SHARED = {
    **_fields(IHOLD_IRUN, ihold=(0, 5), irun=(8, 5)),
    **_fields(TPWMTHRS, tpwmthrs=(0, 20, _LONGEST_TSTEP)),
    **_fields(
        PWMCONF, pwm_autoscale=(18, 1, 1), pwm_autograd=(19, 1, 1), freewheel=(20, 2), pwm_lim=(28, 4, 12)
    ),
    **_fields(
        CHOPCONF, toff=(0, 4, 3), hstrt=(4, 3, 5), tbl=(15, 2, 2), mres=(24, 4), intpol=(28,), dedge=(29,)
    ),
    **_fields(CHOPCONF, diss2g=(30,), diss2vs=(31,)),
}
_TMC2208 = {
    **_fields(GCONF, i_scale_analog=(0,), internal_rsense=(1,), en_spreadcycle=(2,), shaft=(3,)),
    **_fields(GCONF, pdn_disable=(6, 1, 1), mstep_reg_select=(7, 1, 1), multistep_filt=(8, 1, 1)),
    **_SHARED,
    **_fields(IHOLD_IRUN, iholddelay=(16, 4, 8)),
    **_fields(TPOWERDOWN, tpowerdown=(0, 8, 20)),
    **_fields(PWMCONF, pwm_ofs=(0, 8, 36), pwm_grad=(8, 8, 14), pwm_freq=(16, 2, 1), pwm_reg=(24, 4, 8)),
    **_fields(CHOPCONF, hend=(7, 4), vsense=(17,)),
}
_TMC2209 = {
    **_fields(NODECONF, senddelay=(8, 4, 2)),  # Drivers that share a wire need at least this.
    **_TMC2208,
    **_coolstep(_COOLCONF_2209),
    **_fields(SGTHRS, sgthrs=(0, 8)),
}
_SINE_TABLE = (0xAAAAB554, 0x4A9554AA, 0x24492929, 0x10104222, 0xFBFFFFFF, 0xB5BB777D, 0x49295556, 0x00404222)
_TMC5160 = {
    **_fields(GCONF, faststandstill=(1,), en_pwm_mode=(2,), multistep_filt=(3, 1, 1), shaft=(4,)),
    **_fields(GCONF, small_hysteresis=(14,)),
    **_fields(GLOBALSCALER, globalscaler=(0, 8)),
    **_fields(
        DRV_CONF,
        bbmtime=(0, 5),
        bbmclks=(8, 4, 4),
        otselect=(16, 2),
        drvstrength=(18, 2),
        filt_isense=(20, 2),
    ),
    **{f"mslut{index}": Field(MSLUT0 + index, 0, 32, row) for index, row in enumerate(_SINE_TABLE)},
    **_fields(MSLUTSEL, w0=(0, 2, 2), w1=(2, 2, 1), w2=(4, 2, 1), w3=(6, 2, 1)),
    **_fields(MSLUTSEL, x1=(8, 8, 128), x2=(16, 8, 255), x3=(24, 8, 255)),
    **_fields(MSLUTSTART, start_sin=(0, 8), start_sin90=(16, 8, 247)),
    **_SHARED,
    **_fields(IHOLD_IRUN, iholddelay=(16, 4, 6)),
    **_fields(TPOWERDOWN, tpowerdown=(0, 8, 10)),
    **_fields(THIGH, thigh=(0, 20)),
    **_fields(PWMCONF, pwm_ofs=(0, 8, 30), pwm_grad=(8, 8), pwm_freq=(16, 2), pwm_reg=(24, 4, 4)),
    **_fields(CHOPCONF, hend=(7, 4, 2), fd3=(11,), disfdcc=(12,), chm=(14,), vhighfs=(18,), vhighchm=(19,)),
    **_fields(CHOPCONF, tpfd=(20, 4, 4)),
    **_coolstep(_COOLCONF_5160),
    **_fields(_COOLCONF_5160, sfilt=(24,)),
    "sgt": Field(_COOLCONF_5160, 16, 7, signed=True),
}
_FIELDS = {"tmc2208": _TMC2208, "tmc2209": _TMC2209, "tmc5160": _TMC5160}

_UART_STATUS = {
    **_fields(
        DRV_STATUS, otpw=(0,), ot=(1,), s2ga=(2,), s2gb=(3,), s2vsa=(4,), s2vsb=(5,), ola=(6,), olb=(7,)
    ),
    **_fields(
        DRV_STATUS, t120=(8,), t143=(9,), t150=(10,), t157=(11,), cs_actual=(16, 5), stealth=(30,), stst=(31,)
    ),
}
_SPI_STATUS = {
    **_fields(DRV_STATUS, sg_result=(0, 10), s2vsa=(12,), s2vsb=(13,), stealth=(14,), cs_actual=(16, 5)),
    **_fields(DRV_STATUS, ot=(25,), otpw=(26,), s2ga=(27,), s2gb=(28,), ola=(29,), olb=(30,), stst=(31,)),
}
STATUS_PROBLEMS = {
    "ot": "it is overheated",
    "s2ga": "coil A is shorted to ground",
    "s2gb": "coil B is shorted to ground",
    "s2vsa": "coil A is shorted to the supply",
    "s2vsb": "coil B is shorted to the supply",
}
SHORTS = frozenset(("s2ga", "s2gb", "s2vsa", "s2vsb"))  # flagged until the driver is switched off
_FIELDS_THAT_CHANGE_MOTION = ("mres", "dedge", "shaft", "mstep_reg_select")


class Registers:
    """What one driver's writable registers should hold."""

    def __init__(self, stepper: Stepper, driver: Driver, both_edges: bool) -> None:
        self._stepper, self._driver = stepper, driver
        self._layout = _FIELDS[driver.chip]
        self._is_5160 = driver.chip == "tmc5160"
        self.fields = {name: field.default for name, field in self._layout.items()}
        is_stealthy = driver.stealthchop_threshold_mm_s is not None
        self.fields.update(
            {"en_pwm_mode": int(is_stealthy)} if self._is_5160 else {"en_spreadcycle": int(not is_stealthy)}
        )
        self.fields.update(
            mres=round(math.log2(256 / stepper.microsteps)),
            intpol=int(driver.interpolate),
            dedge=int(both_edges),
        )
        for name, speed_mm_s in (
            ("tpwmthrs", driver.stealthchop_threshold_mm_s),
            ("tcoolthrs", driver.coolstep_threshold_mm_s),
            ("thigh", driver.high_velocity_threshold_mm_s),
        ):
            if speed_mm_s is not None:
                self.set_field(name, self.tstep(speed_mm_s))
        for name, value in driver.fields.items():
            self.set_field(name, value)
        self.set_current(driver.run_current_a, driver.hold_current_a)

    def set_field(self, name: str, value: int) -> None:
        field, where = self._layout.get(name), f"[{self._driver.chip} {self._stepper.name}]"
        if field is None:
            raise HostError(f"{where} has no field called {name}.")
        if name in _FIELDS_THAT_CHANGE_MOTION and value != self.fields[name]:
            raise HostError(
                f"{where}: changing {name} would make every move wrong. Change the config instead."
            )
        least = -(1 << field.bits - 1) if field.signed else 0
        if not least <= value < least + (1 << field.bits):
            raise HostError(f"{where}: {name} takes {least} to {least + (1 << field.bits) - 1}, not {value}.")
        self.fields[name] = int(value)

    def values(self, is_chopping: bool = True) -> dict[int, int]:
        """By address. CHOPCONF, which switches the motor on, comes last."""
        values: dict[int, int] = {}
        for name, field in self._layout.items():
            value = self.fields[name] & (1 << field.bits) - 1 if is_chopping or name != "toff" else 0
            values[field.register] = values.get(field.register, 0) | value << field.shift
        values[CHOPCONF] = values.pop(CHOPCONF)
        return values

    def tstep(self, speed_mm_s: float) -> int:
        """The driver's clock cycles for 1/256 of a full step at this speed."""
        finest_step_mm = self._stepper.step_distance_mm * self._stepper.microsteps / 256
        return (
            min(round(_CLOCK_HZ * finest_step_mm / speed_mm_s), _LONGEST_TSTEP)
            if speed_mm_s > 0
            else _LONGEST_TSTEP
        )

    def set_current(self, run_a: float, hold_a: float | None) -> None:
        """The nearest RMS currents that the chip can set. It never holds with more than it runs."""
        if self._is_5160:
            self.fields["globalscaler"] = 0  # Which stands for 256.
            scaler = max(round(256 * run_a / self._full_scale_a()), _LEAST_GLOBAL_SCALER)
            self.fields["globalscaler"] = scaler if scaler < 256 else 0
        else:
            misses = {}
            for vsense in (1, 0):  # The sensitive range has finer steps, so it wins unless it falls short.
                self.fields["vsense"] = vsense
                misses[vsense] = abs(run_a - self._current_a(self._scale(run_a)))
                if run_a <= self._full_scale_a():
                    break
            self.fields["vsense"] = min(misses, key=misses.__getitem__)
        self.fields.update(irun=self._scale(run_a), ihold=self._scale(min(hold_a or run_a, run_a)))

    def currents_a(self) -> tuple[float, float]:
        """Running and holding."""
        return self._current_a(self.fields["irun"]), self._current_a(self.fields["ihold"])

    def decode_status(self, drv_status: int) -> dict[str, int]:
        """The fields of DRV_STATUS that are not zero."""
        layout = _SPI_STATUS if self._is_5160 else _UART_STATUS
        return {name: value for name, field in layout.items() if (value := field.read(drv_status))}

    def _full_scale_a(self) -> float:
        ohm = self._driver.sense_resistor_ohm
        if self._is_5160:
            return (self.fields["globalscaler"] or 256) / 256 * _TMC5160_FULL_SCALE_V / ohm / math.sqrt(2)
        volts = _SENSITIVE_FULL_SCALE_V if self.fields["vsense"] else _FULL_SCALE_V
        return volts / (ohm + _INTERNAL_OHM) / math.sqrt(2)

    def _scale(self, current_a: float) -> int:
        return min(max(round(32 * current_a / self._full_scale_a()) - 1, 0), 31)

    def _current_a(self, scale: int) -> float:
        return (scale + 1) / 32 * self._full_scale_a()
