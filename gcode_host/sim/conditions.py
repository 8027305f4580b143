"""How a simulated printer differs from its configuration."""

from collections.abc import Callable

from msgspec import Struct

from gcode_host.sim.dictionary import Firmware

Triple = tuple[float, float, float]

AMBIENT_C = 25.0


class Ringing(Struct, frozen=True):
    """The effector is a mass on springs. The belts' part of them makes it ring differently at each place."""

    centre_hz: float = 45.0  # 20 mm over the bed's centre
    damping_ratio: float = 0.08
    belt_share: float = 0.5  # of the give at the centre; the rest is in the frame and the rods
    belt_stiffness: Triple = (1.0, 1.0, 1.0)


class TorqueCurve(Struct, frozen=True):
    """What a tower's motor can do to its carriage: most at rest, falling evenly to nothing at `top_mm_s`."""

    accel_mm_s2: float
    top_mm_s: float


class Conditions(Struct, frozen=True, kw_only=True):
    """The default is a perfect printer, cold, with its carriages somewhere below their switches."""

    seed: int = 0  # of all noise

    firmware: Firmware = "current"
    chip: str | None = None  # a name in `chips.CHIPS`; by default what the configuration suggests
    move_slots: int | None = None
    uptime_s: float = 0.0  # 260 puts a 16 MHz clock's wrap 8 s away
    crystal_ppm: float = 0.0  # of the main board; each further board is 40 ppm faster than the last
    corrupt_byte_chance: float = 0.0  # each way
    lost_byte_chance: float = 0.0
    resets_on_open: bool = False  # as an Arduino does

    start_below_switch_mm: Triple = (60.0, 45.0, 30.0)
    switch_error_mm: Triple = (0.0, 0.0, 0.0)  # too high
    angle_error_deg: Triple = (0.0, 0.0, 0.0)
    radius_error_mm: float = 0.0
    arm_error_mm: float = 0.0
    bed_height_mm: Callable[[float, float], float] | None = None  # at x and y; by default flat
    probe_noise_mm: float = 0.0  # standard deviation
    switch_noise_mm: float = 0.0  # of the towers' switches, likewise
    paper_noise_mm: float = 0.0  # of the paper test, likewise
    rod_mismatch_mm: Triple = (0.0, 0.0, 0.0)  # between the two rods of each tower, which tilts the effector
    torque_curve: TorqueCurve | None = None  # by default the motors never stall
    ringing: Ringing = Ringing()
    accelerometer_clock_error: float = 0.012  # such chips have no crystal

    start_temperatures_c: dict[str, float] = {}  # by heater
    heating_k_s: dict[str, float] = {}  # at full power, from cold; by default what suits the PID gains
    sensor_noise_k: float = 0.0
