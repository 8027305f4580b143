"""The registers of Trinamic's drivers, as their data sheets lay them out, and what each is first set to."""

from typing import Literal, NamedTuple

Chip = Literal["tmc2130", "tmc2208", "tmc2209", "tmc2240", "tmc5160"]

LONGEST_TSTEP = (1 << 20) - 1
FIELDS_THAT_CHANGE_MOTION = ("mres", "dedge", "shaft", "mstep_reg_select")
TMC2240_RANGES_A_OHM = (11_750, 24_000, 36_000)  # each range's peak current, times the reference resistor


class Field(NamedTuple):
    shift: int
    bits: int = 1
    is_signed: bool = False

    @property
    def least(self) -> int:
        return -(1 << self.bits - 1) if self.is_signed else 0

    @property
    def most(self) -> int:
        return self.least + (1 << self.bits) - 1

    def read(self, register_value: int) -> int:
        value = register_value >> self.shift & (1 << self.bits) - 1
        return value - (1 << self.bits) if value > self.most else value

    def placed(self, value: int) -> int:
        return (value & (1 << self.bits) - 1) << self.shift


class Register(NamedTuple):
    address: int
    fields: dict[str, Field]

    def extended(self, **layouts: int | tuple[int, ...]) -> "Register":
        return Register(self.address, self.fields | _register(self.address, **layouts).fields)


class ChipModel(NamedTuple):
    registers: dict[str, Register]
    readable: tuple[str, ...]
    options: dict[str, int]
    """The fields that a `driver_*` option may set, with the defaults of Klipper's configuration reference."""
    presets: dict[str, int]
    """A field of each other register that the host writes, and its first value."""
    clock_hz: float
    most_current_a: float
    highest_uart_address: int | None = None  # None: it has no UART
    has_spi: bool = False

    def written(self) -> dict[str, Register]:
        names = self.options.keys() | self.presets.keys()
        return {name: register for name, register in self.registers.items() if names & register.fields.keys()}

    def settable(self) -> dict[str, Field]:
        return {
            name: field for register in self.written().values() for name, field in register.fields.items()
        }


_SIGNED = ("sgt", "cur_a", "cur_b", "pwm_scale_auto", "offset_sin90")


def _register(address: int, **layouts: int | tuple[int, ...]) -> Register:
    """A layout is the place of a flag, or the shift and width of a number."""
    fields = {}
    for name, layout in layouts.items():
        shift, bits = (layout, 1) if isinstance(layout, int) else layout
        fields[name] = Field(shift, bits, name in _SIGNED)
    return Register(address, fields)


# fmt: off
_CHOPCONF = _register(
    0x6C, toff=(0, 4), hstrt=(4, 3), hend=(7, 4), tbl=(15, 2), mres=(24, 4), intpol=28, dedge=29, diss2g=30
)
_PWMCONF = _register(
    0x70, pwm_ofs=(0, 8), pwm_grad=(8, 8), pwm_freq=(16, 2), pwm_autoscale=18, pwm_autograd=19,
    freewheel=(20, 2), pwm_reg=(24, 4), pwm_lim=(28, 4),
)
_COOLCONF = _register(0x42, semin=(0, 4), seup=(5, 2), semax=(8, 4), sedn=(13, 2), seimin=15)
_TCOOLTHRS = _register(0x14, tcoolthrs=(0, 20))
_EVERY_CHIP = {
    "GSTAT": _register(0x01, reset=0, drv_err=1, uv_cp=2),
    "IHOLD_IRUN": _register(0x10, ihold=(0, 5), irun=(8, 5), iholddelay=(16, 4)),
    "TPOWERDOWN": _register(0x11, tpowerdown=(0, 8)),
    "TSTEP": _register(0x12, tstep=(0, 20)),
    "TPWMTHRS": _register(0x13, tpwmthrs=(0, 20)),
    "MSCNT": _register(0x6A, mscnt=(0, 10)),
    "MSCURACT": _register(0x6B, cur_a=(0, 9), cur_b=(16, 9)),
}
_AUTOMATIC_PWM = {
    "PWMCONF": _PWMCONF,
    "PWM_SCALE": _register(0x71, pwm_scale_sum=(0, 8), pwm_scale_auto=(16, 9)),
    "PWM_AUTO": _register(0x72, pwm_ofs_auto=(0, 8), pwm_grad_auto=(16, 8)),
}
_ALWAYS_READABLE = (
    "GCONF", "GSTAT", "IOIN", "TSTEP", "MSCNT", "MSCURACT", "CHOPCONF", "DRV_STATUS", "PWM_SCALE",
)
_COOLSTEP_OFF = {"semin": 0, "seup": 0, "semax": 0, "sedn": 0, "seimin": 0}
_AUTOMATIC_PWM_ON = {
    "pwm_autoscale": 1, "pwm_autograd": 1, "freewheel": 0, "pwm_lim": 12, "multistep_filt": 1,
}

_TMC2208 = ChipModel(
    registers={
        "GCONF": _register(
            0x00, i_scale_analog=0, internal_rsense=1, en_spreadcycle=2, shaft=3, index_otpw=4, index_step=5,
            pdn_disable=6, mstep_reg_select=7, multistep_filt=8,
        ),
        "IFCNT": _register(0x02, ifcnt=(0, 8)),
        "SLAVECONF": _register(0x03, senddelay=(8, 4)),
        "IOIN": _register(
            0x06, enn=0, ms1=2, ms2=3, diag=4, pdn_uart=6, step=7, sel_a=8, dir=9, version=(24, 8)
        ),
        "FACTORY_CONF": _register(0x07, fclktrim=(0, 5), ottrim=(8, 2)),
        **_EVERY_CHIP,
        "CHOPCONF": _CHOPCONF.extended(vsense=17, diss2vs=31),
        "DRV_STATUS": _register(
            0x6F, otpw=0, ot=1, s2ga=2, s2gb=3, s2vsa=4, s2vsb=5, ola=6, olb=7, t120=8, t143=9, t150=10,
            t157=11, cs_actual=(16, 5), stealth=30, stst=31,
        ),
        **_AUTOMATIC_PWM,
    },
    readable=(*_ALWAYS_READABLE, "IFCNT", "FACTORY_CONF", "PWMCONF", "PWM_AUTO"),
    options={
        "toff": 3, "hstrt": 5, "hend": 0, "tbl": 2, "iholddelay": 8, "tpowerdown": 20,
        "pwm_ofs": 36, "pwm_grad": 14, "pwm_freq": 1, "pwm_reg": 8, **_AUTOMATIC_PWM_ON,
    },
    presets={"pdn_disable": 1, "mstep_reg_select": 1, "tpwmthrs": LONGEST_TSTEP},
    clock_hz=12e6,
    most_current_a=2.0,
    highest_uart_address=0,
)
_TMC2209 = _TMC2208._replace(
    registers={
        **_TMC2208.registers,
        "IOIN": _register(
            0x06, enn=0, ms1=2, ms2=3, diag=4, pdn_uart=6, step=7, spread_en=8, dir=9, version=(24, 8)
        ),
        "TCOOLTHRS": _TCOOLTHRS,
        "SGTHRS": _register(0x40, sgthrs=(0, 8)),
        "SG_RESULT": _register(0x41, sg_result=(0, 10)),
        "COOLCONF": _COOLCONF,
    },
    readable=(*_TMC2208.readable, "SG_RESULT"),
    options=_TMC2208.options | _COOLSTEP_OFF | {"sgthrs": 0},
    presets=_TMC2208.presets | {"tcoolthrs": 0, "senddelay": 2},  # Drivers that share a wire need that delay.
    highest_uart_address=3,
)

_SINE_ROWS = (0xAAAAB554, 0x4A9554AA, 0x24492929, 0x10104222, 0xFBFFFFFF, 0xB5BB777D, 0x49295556, 0x00404222)
_SPI_GCONF = _register(
    0x00, en_pwm_mode=2, shaft=4, diag0_error=5, diag0_otpw=6, diag0_stall=7, diag1_stall=8, diag1_index=9,
    diag1_onstate=10, diag1_pushpull=13, small_hysteresis=14,
)
_SPI_CHOPCONF = _CHOPCONF.extended(fd3=11, disfdcc=12, chm=14, vhighfs=18, vhighchm=19)
_SPI_STATUS = _register(
    0x6F, sg_result=(0, 10), fsactive=15, cs_actual=(16, 5), stallguard=24, ot=25, otpw=26, s2ga=27, s2gb=28,
    ola=29, olb=30, stst=31,
)
_EVERY_SPI_CHIP = {
    **_EVERY_CHIP,
    "IOIN": _register(0x04, step=0, dir=1, drv_enn=4, version=(24, 8)),
    "TCOOLTHRS": _TCOOLTHRS,
    "THIGH": _register(0x15, thigh=(0, 20)),
    **{f"MSLUT{row}": _register(0x60 + row, **{f"mslut{row}": (0, 32)}) for row in range(len(_SINE_ROWS))},
    "MSLUTSEL": _register(
        0x68, w0=(0, 2), w1=(2, 2), w2=(4, 2), w3=(6, 2), x1=(8, 8), x2=(16, 8), x3=(24, 8)
    ),
    "MSLUTSTART": _register(0x69, start_sin=(0, 8), start_sin90=(16, 8)),
    "COOLCONF": _COOLCONF._replace(address=0x6D).extended(sgt=(16, 7), sfilt=24),
}
_SPI_OPTIONS = {
    **{f"mslut{row}": value for row, value in enumerate(_SINE_ROWS)},
    "w0": 2, "w1": 1, "w2": 1, "w3": 1, "x1": 128, "x2": 255, "x3": 255, "start_sin": 0, "start_sin90": 247,
    "vhighfs": 0, "vhighchm": 0, "sgt": 0, "sfilt": 0, **_COOLSTEP_OFF,
}
_SPI_PRESETS = {"en_pwm_mode": 0, "tpwmthrs": LONGEST_TSTEP, "tcoolthrs": 0, "thigh": 0}

_TMC2130 = ChipModel(
    registers={
        "GCONF": _SPI_GCONF.extended(i_scale_analog=0, internal_rsense=1, diag0_int_pushpull=12),
        **_EVERY_SPI_CHIP,
        "CHOPCONF": _SPI_CHOPCONF.extended(rndtf=13, vsense=17, sync=(20, 4)),
        "DRV_STATUS": _SPI_STATUS,
        "PWMCONF": _register(
            0x70, pwm_ampl=(0, 8), pwm_grad=(8, 8), pwm_freq=(16, 2), pwm_autoscale=18, pwm_symmetric=19,
            freewheel=(20, 2),
        ),
        "PWM_SCALE": _register(0x71, pwm_scale=(0, 8)),
        "LOST_STEPS": _register(0x73, lost_steps=(0, 20)),
    },
    readable=(*_ALWAYS_READABLE, "LOST_STEPS"),
    options={
        **_SPI_OPTIONS, "toff": 4, "hstrt": 0, "hend": 7, "tbl": 1, "iholddelay": 8, "tpowerdown": 0,
        "pwm_ampl": 128, "pwm_grad": 4, "pwm_freq": 1, "pwm_autoscale": 1, "freewheel": 0,
    },
    presets=_SPI_PRESETS,
    clock_hz=13.2e6,
    most_current_a=2.0,
    has_spi=True,
)

_SCALED_REGISTERS = {
    "GCONF": _SPI_GCONF.extended(faststandstill=1, multistep_filt=3, diag0_pushpull=12),
    "GLOBALSCALER": _register(0x0B, globalscaler=(0, 8)),
    **_EVERY_SPI_CHIP,
    "CHOPCONF": _SPI_CHOPCONF.extended(tpfd=(20, 4), diss2vs=31),
    "DRV_STATUS": _SPI_STATUS.extended(s2vsa=12, s2vsb=13, stealth=14),
    **_AUTOMATIC_PWM,
}
_SCALED_OPTIONS = {
    **_SPI_OPTIONS, "toff": 3, "hstrt": 5, "hend": 2, "tbl": 2, "fd3": 0, "disfdcc": 0, "chm": 0, "tpfd": 4,
    "diss2g": 0, "diss2vs": 0, "iholddelay": 6, "tpowerdown": 10,
    "pwm_grad": 0, "pwm_freq": 0, "pwm_reg": 4, **_AUTOMATIC_PWM_ON,
}
_TMC5160 = ChipModel(
    registers={
        **_SCALED_REGISTERS,
        "FACTORY_CONF": _register(0x08, factory_conf=(0, 5)),
        "DRV_CONF": _register(
            0x0A, bbmtime=(0, 5), bbmclks=(8, 4), otselect=(16, 2), drvstrength=(18, 2), filt_isense=(20, 2)
        ),
        "LOST_STEPS": _TMC2130.registers["LOST_STEPS"],
    },
    readable=(*_ALWAYS_READABLE, "FACTORY_CONF", "LOST_STEPS", "PWM_AUTO"),
    options=_SCALED_OPTIONS | {"pwm_ofs": 30, "drvstrength": 0, "bbmclks": 4, "bbmtime": 0, "filt_isense": 0},
    presets=_SPI_PRESETS | {"globalscaler": 0},
    clock_hz=12e6,
    most_current_a=10.0,
    has_spi=True,
)
_TMC2240 = ChipModel(
    registers={
        **_SCALED_REGISTERS,
        "GSTAT": _EVERY_CHIP["GSTAT"].extended(register_reset=3, vm_uvlo=4),
        "DRV_CONF": _register(0x0A, current_range=(0, 2), slope_control=(4, 2)),
        "IHOLD_IRUN": _EVERY_CHIP["IHOLD_IRUN"].extended(irundelay=(24, 4)),
        "ADC_VSUPPLY_AIN": _register(0x50, adc_vsupply=(0, 13), adc_ain=(16, 13)),
        "ADC_TEMP": _register(0x51, adc_temp=(0, 13)),
        "MSLUTSTART": _EVERY_SPI_CHIP["MSLUTSTART"].extended(offset_sin90=(24, 8)),
        "PWMCONF": _PWMCONF.extended(pwm_meas_sd_enable=22, pwm_dis_reg_stst=23),
        "PWM_SCALE": _register(0x71, pwm_scale_sum=(0, 10), pwm_scale_auto=(16, 9)),
        "SG4_THRS": _register(0x74, sg4_thrs=(0, 8), sg4_filt_en=8, sg4_angle_offset=9),
        "SG4_RESULT": _register(0x75, sg4_result=(0, 10)),
    },
    readable=(
        *_ALWAYS_READABLE, "DRV_CONF", "GLOBALSCALER", "IHOLD_IRUN", "TPOWERDOWN", "TPWMTHRS", "TCOOLTHRS",
        "THIGH", "ADC_VSUPPLY_AIN", "ADC_TEMP", "COOLCONF", "PWMCONF", "PWM_AUTO", "SG4_THRS", "SG4_RESULT",
    ),
    options=_SCALED_OPTIONS | {
        "pwm_ofs": 29, "irundelay": 4, "offset_sin90": 0, "sg4_thrs": 0, "sg4_angle_offset": 1,
        "slope_control": 0,
    },
    presets=_SPI_PRESETS | {"globalscaler": 0},
    clock_hz=12.5e6,
    most_current_a=2.13,  # with the least reference resistor
    highest_uart_address=7,
    has_spi=True,
)
# fmt: on

CHIPS: dict[Chip, ChipModel] = {
    "tmc2130": _TMC2130,
    "tmc2208": _TMC2208,
    "tmc2209": _TMC2209,
    "tmc2240": _TMC2240,
    "tmc5160": _TMC5160,
}
