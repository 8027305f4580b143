"""`[endstop_phase STEPPER]`"""

from msgspec import Struct

from machines.config import Config
from machines.sections.stepper import Stepper


class EndstopPhase(Struct, frozen=True):
    """A tower's `[endstop_phase]`. There are `phases` microsteps in four full steps."""

    phases: int
    trigger_phase: int | None = None  # scaled to `phases`; None until calibrated
    accuracy_mm: float | None = None
    align_zero: bool = False


def parse_endstop_phase(config: Config, stepper: Stepper) -> EndstopPhase | None:
    section = config.find(f"endstop_phase {stepper.name}")
    if section is None:
        return None
    phases = stepper.microsteps * 4
    trigger_phase = None
    if (written := section.text("trigger_phase", None)) is not None:
        numerator, slash, denominator = written.partition("/")
        if not slash:
            raise section.error("trigger_phase", "must be a fraction such as 12/64.")
        of = section.to_integer("trigger_phase", denominator, least=1)
        phase = section.to_integer("trigger_phase", numerator, least=0, below=of)
        section.settings["trigger_phase"] = (phase, of)
        trigger_phase = int(phase * phases / of + 0.5) % phases
    return EndstopPhase(
        phases=phases,
        trigger_phase=trigger_phase,
        accuracy_mm=section.number("endstop_accuracy", None, above=0),
        align_zero=section.flag("endstop_align_zero", False),
    )
