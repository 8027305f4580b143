"""`[servo]`"""

from msgspec import Struct
from msgspec.structs import replace

from machines.config import Config
from machines.pins import Pin
from machines.section import Section

SERVO_CYCLE_S = 0.02


class Servo(Struct, frozen=True):
    """A pulse width of 0 lets the servo go limp."""

    name: str
    section: str
    pin: Pin
    least_pulse_s: float = 0.001
    most_pulse_s: float = 0.002
    most_angle_deg: float = 180.0
    initial_pulse_s: float = 0.0

    def pulse_for_angle_s(self, angle_deg: float) -> float:
        """As in Klipper, an angle past either end means that end."""
        share = min(max(angle_deg / self.most_angle_deg, 0.0), 1.0)
        return self.least_pulse_s + share * (self.most_pulse_s - self.least_pulse_s)

    def pulse_for_width_s(self, width_s: float) -> float:
        return min(max(width_s, self.least_pulse_s), self.most_pulse_s) if width_s else 0.0


def parse_servos(config: Config) -> dict[str, Servo]:
    return {section.label: _servo(config, section) for section in config.labelled("servo")}


def _servo(config: Config, section: Section) -> Servo:
    least_s = section.number("minimum_pulse_width", 0.001, above=0, below=SERVO_CYCLE_S)
    most_s = section.number("maximum_pulse_width", 0.002, above=0, below=SERVO_CYCLE_S)
    if most_s <= least_s:
        raise section.error("maximum_pulse_width", "must be above minimum_pulse_width.")
    most_angle_deg = section.number("maximum_servo_angle", 180.0, least=1)
    servo = Servo(
        section.label, section.name, config.pin(section, "pin", "load"), least_s, most_s, most_angle_deg
    )
    angle_deg = section.number("initial_angle", None, least=0, most=360)
    width_s = section.number("initial_pulse_width", 0.0, least=0, most=most_s)
    pulse_s = servo.pulse_for_width_s(width_s) if angle_deg is None else servo.pulse_for_angle_s(angle_deg)
    return replace(servo, initial_pulse_s=pulse_s)
