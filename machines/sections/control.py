"""`control`: how a heater or a fan holds a temperature."""

from msgspec import Struct

from machines.config import Config
from machines.section import Section

PID_AND_WATERMARK_OPTIONS = ("pid_kp", "pid_ki", "pid_kd", "max_delta")


class Pid(Struct, frozen=True):
    """Gains as the file writes them: divide by 255 for a power of 0 to 1."""

    kp: float
    ki: float
    kd: float
    derivative_time_s: float  # a heater's smooth_time, a fan's pid_deriv_time


class Watermark(Struct, frozen=True):
    max_delta_c: float = 2.0


def parse_control(config: Config, section: Section, derivative_time_s: float) -> Pid | Watermark:
    section.known.update(PID_AND_WATERMARK_OPTIONS)
    written = section.text("control", config.wired("watermark")).lower()
    if written in ("dual_loop_pid", "curve"):
        config.refuse(section, "control", f"{written} exists only in Kalico, a fork of Klipper. Use pid.")
        return Watermark()
    if written == "pid_v":
        config.ignore(section, "control", "only Kalico has pid_v. pid, which takes the same gains, is used.")
    if section.word("control", ("pid", "watermark", "pid_v"), written) == "watermark":
        return Watermark(section.number("max_delta", 2.0, above=0))
    kp, ki, kd = (section.number(option, least=0) for option in ("pid_kp", "pid_ki", "pid_kd"))
    return Pid(kp, ki, kd, derivative_time_s)
