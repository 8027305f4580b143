"""What one seed stands for: a machine, its conditions, a job, and what befalls its print."""

import random
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from gcode_host.sim.conditions import Conditions
from machines import Machine
from machines.loader import read_machine
from tools.soak.jobs import JOBS, PAUSE_HERE
from tools.soak.owner import ACTS, OWNERS_MACROS, ROUTE_SECTIONS

_SPAN_S = 32  # about how long a job takes, with homing and heating

# A low frame and quick heaters keep a run short. The heaters are watched to match.
_HEATING_K_S = {"extruder": 8.0, "heater_bed": 4.0}
_PERFECT = Conditions(
    heating_k_s=_HEATING_K_S,
    start_temperatures_c={"extruder": 200.0, "heater_bed": 60.0},
    start_below_switch_mm=(2.0, 1.5, 1.0),
)
_COMMON = """
[stepper_a]
position_endstop: 60
[extruder]
pid_kp: 20
pid_ki: 4
pid_kd: 10
[heater_bed]
pid_kp: 20
pid_ki: 2
pid_kd: 4
[verify_heater heater_bed]
check_gain_time: 8
[verify_heater extruder]
check_gain_time: 8
[filament_switch_sensor runout]
switch_pin: ^PC7
[idle_timeout]
timeout: 40
"""
_DRIVERS = "".join(
    f"[tmc2209 {stepper}]\nuart_pin: PC0\nuart_address: {address}\nrun_current: 0.8\n"
    for address, stepper in enumerate(("stepper_a", "stepper_b", "stepper_c", "extruder"))
)
_TUNED = "[input_shaper]\nshaper_freq_x: 40\nshaper_freq_y: 45\n[extruder]\npressure_advance: 0.05\n"
_TOOLHEAD = """
[mcu head]
serial: /nonexistent/usb-Klipper_rp2040
[extruder]
step_pin: head:gpio1
dir_pin: head:gpio2
enable_pin: !head:gpio3
heater_pin: head:gpio4
sensor_pin: head:gpio26
"""
VARIANTS = {
    "plain": "",
    "drivers": _DRIVERS,
    "tuned": _TUNED,
    "usb": f"[mcu]\nserial: /nonexistent/usb-Klipper_stm32h723xx\n{_DRIVERS}{_TUNED}",
    "toolhead": _TOOLHEAD,
}

# Each kind of mishap, with how often it is drawn and how long it may last.
MISHAPS = {
    "stall": (6, (0.1, 0.4, 0.7, 1.0, 2.0, 4.0, 10.0, 70.0)),
    "noise": (3, (0.3, 2.0, 10.0)),
    "unplug": (3, (0.1, 2.0, 20.0, 70.0)),
    "runout": (2, (3.0,)),
    "reset": (3, (0.0,)),
    "power cut": (2, (0.5, 20.0, 100.0)),
    "kill": (2, (0.5, 20.0)),
    "kill and reset": (2, (0.5, 20.0, 100.0)),
    "watchdog": (0.5, (0.0,)),
    "kill button": (0.5, (1.0,)),
    "driver": (0.3, (0.0,)),
    **{f"sensor {fault}": (0.3, (0.0,)) for fault in ("loose", "open", "short", "dead")},
}


class Incident(NamedTuple):
    """A mishap, or an act of the owner's."""

    at_s: float  # from the job's start
    kind: str
    duration_s: float = 0.0
    pick: int = 0  # which board, heater, driver, route or value, of those that there are

    def __str__(self) -> str:
        lasting = f" for {self.duration_s:.2f} s" if self.duration_s else ""
        return f"{self.kind} at {self.at_s:.2f} s{lasting}"


class Scenario(NamedTuple):
    seed: int
    variant: str
    job: str
    has_owners_macros: bool = False
    has_own_pause: bool = False
    conditions: Conditions = _PERFECT
    incidents: tuple[Incident, ...] = ()
    owner_delay_s: float = 2.0  # before resuming a paused job

    def job_text(self) -> str:
        return self._with_pauses(JOBS[self.job].text)

    def machine(self, folder: Path) -> Machine:
        profile = files("machines").joinpath("profiles", "anycubic-kossel-plus.cfg").read_text()
        sections = [profile, _COMMON, VARIANTS[self.variant], ROUTE_SECTIONS, JOBS[self.job].sections]
        if self.has_owners_macros:
            sections.append(OWNERS_MACROS)
        return read_machine(folder / "printer.cfg", self._with_pauses("".join(sections)))

    def _with_pauses(self, text: str) -> str:
        return text.replace(PAUSE_HERE, "M600") if self.has_own_pause else text

    def __str__(self) -> str:
        traits = [self.variant, self.job]
        if self.has_owners_macros:
            traits.append("owner's macros")
        if self.has_own_pause:
            traits.append("M600")
        return f"seed {self.seed}, {', '.join(traits)}: {'; '.join(map(str, self.incidents))}"


def draw(seed: int) -> Scenario:
    rng = random.Random(seed)
    variant = rng.choice(list(VARIANTS))
    conditions = Conditions(
        seed=seed,
        firmware=rng.choice(("current", "0.11")),
        uptime_s=rng.uniform(0, 300),
        crystal_ppm=rng.uniform(-300, 300),
        corrupt_byte_chance=rng.choice((0, 0, 0.0005)),
        lost_byte_chance=rng.choice((0, 0, 0.0002)),
        start_below_switch_mm=(rng.uniform(1, 4), rng.uniform(1, 4), rng.uniform(1, 4)),
        start_temperatures_c={"extruder": rng.uniform(190, 205), "heater_bed": rng.uniform(57, 60)},
        heating_k_s=_HEATING_K_S,
        sensor_noise_k=0.1,
    )
    job, has_owners_macros = rng.choice(list(JOBS)), rng.random() < 0.5
    can_lift = not (has_owners_macros and job == "under the apex")  # else the check refuses a job's own pause
    return Scenario(
        seed,
        variant,
        job,
        has_owners_macros,
        has_own_pause=rng.random() < 0.25 and can_lift,
        conditions=conditions,
        incidents=tuple(_incidents(rng, has_drivers=_DRIVERS in VARIANTS[variant])),
        owner_delay_s=rng.choice((1.0, 1.0, 8.0, 90.0)),
    )


def _incidents(rng: random.Random, has_drivers: bool) -> Iterator[Incident]:
    weights = dict(ACTS)
    if rng.random() < 0.7:  # With no mishap, nothing excuses a repeated bead.
        weights |= {kind: weight for kind, (weight, _) in MISHAPS.items() if kind != "driver" or has_drivers}
    at_s = rng.uniform(0, _SPAN_S) * rng.random() ** 0.5
    for kind in rng.choices(list(weights), list(weights.values()), k=rng.randint(2, 10)):
        duration_s = rng.choice(MISHAPS[kind][1]) * rng.uniform(0.8, 1.2) if kind in MISHAPS else 0.0
        yield Incident(at_s, kind, duration_s, rng.randrange(2520))
        at_s += rng.choice((0.2, 1, 4, 10)) * rng.expovariate(1)  # often while the last is being dealt with
