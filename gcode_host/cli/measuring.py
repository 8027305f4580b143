"""What `calibrate` and `tune` both do with a printer."""

import re
from contextlib import suppress

from msgspec.structs import replace

from gcode_host.cli.terminal import show
from gcode_host.errors import HostError, InputError
from gcode_host.extras.probing.state import Calibration
from gcode_host.link.faults import HardwareFault
from gcode_host.printer.printer import Printer
from gcode_host.printer.signals import Signals
from machines import Machine

PAPER_HELP = (
    "Type a step such as -1 or -0.1 until the paper drags; + and - halve the gap.\n"
    "Then type ACCEPT. ABORT gives up."
)

_STEP = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)|\+\+?|--?")
_SEARCH_MM = 2.0  # below where the bed is expected
_ATTEMPTS = 3
_PROGRESS_STEPS = 10
_HAND_WAIT_S, _HAND_POLL_S, _HANDS_OFF_S = 60.0, 0.1, 5.0
RELAYED = ("Warning:", "The probe is corrected", "The correction for")


def require_own_file(machine: Machine) -> None:
    if machine.bundled:
        raise InputError(
            f"--save needs your own file: gcode-host machines {machine.name} --text > printer.cfg"
        )


def with_room_below(machine: Machine, is_by_hand: bool) -> Machine:
    """An uncalibrated bed may lie below Z0. A limit that the owner has written is kept."""
    expected_mm = 0.0 if is_by_hand or machine.probe is None else machine.probe.z_offset_mm
    lowest_mm = expected_mm - _SEARCH_MM
    if "minimum_z_position" in machine.config["printer"] or lowest_mm >= machine.motion.minimum_z_mm:
        return machine
    show(f"[printer] has no minimum_z_position, so the bed is looked for down to Z{lowest_mm:g}.", err=True)
    return replace(machine, motion=replace(machine.motion, minimum_z_mm=lowest_mm))


def expand_step(line: str) -> str:
    return f"TESTZ Z={line.strip()}" if _STEP.fullmatch(line.strip()) else line


def follow(printer: Printer, relayed: tuple[str, ...] = RELAYED) -> None:
    """Show progress and warnings in place of the console's talk."""
    shown = ("", -1)

    def show_progress(activity: str, share_done: float) -> None:
        nonlocal shown
        if shown != (shown := (activity, int(share_done * _PROGRESS_STEPS))):
            show(f"  {activity}: {share_done:.0%}", err=True)

    def relay(line: str) -> None:
        if line.removeprefix("// ").startswith(relayed):
            show(line, err=True)

    printer.calibrator.log.draws_pictures = False
    printer.calibrator.log.on_progress.append(show_progress)
    printer.listeners.append(relay)


def run_from_home(printer: Printer, signals: Signals, script: str) -> None:
    """Start again if the host stalls, or once the owner has shown that the probe works."""
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            printer.execute(f"G28\n{script}")
            return
        except HardwareFault as fault:
            printer.step(0)  # It recovers if it may.
            if attempt == _ATTEMPTS or printer.hardware.fault:
                raise
            show(f"{fault} Starting again.", err=True)
        except HostError:
            if attempt == _ATTEMPTS or not (
                printer.calibrator.doubts_probe and _trip_by_hand(printer, signals)
            ):
                raise


def go_home(printer: Printer, signals: Signals) -> None:
    if printer.machinery.toolhead.is_homed and not (signals.stops or printer.hardware.fault):
        with suppress(HostError):  # The result, or the first error, matters more.
            printer.execute("G28")


def _trip_by_hand(printer: Printer, signals: Signals) -> bool:
    is_bltouch = printer.machine.probe is not None and printer.machine.probe.bltouch is not None
    printer.execute("G28")
    if is_bltouch:
        printer.execute("BLTOUCH_DEBUG COMMAND=pin_down\nBLTOUCH_DEBUG COMMAND=touch_mode")
    show(
        "The probe did not trip where the bed should be. To show that it works, "
        "trip it by hand within a minute.",
        err=True,
    )
    has_tripped = _wait_for_probe(printer, signals, True) and _wait_for_probe(printer, signals, is_bltouch)
    if is_bltouch:
        printer.execute("BLTOUCH_DEBUG COMMAND=reset\nBLTOUCH_DEBUG COMMAND=pin_up")
    if has_tripped:
        show(f"It works. Take your hand away: probing starts again in {_HANDS_OFF_S:g} s.", err=True)
    return has_tripped and not printer.run_until(lambda: signals.stops, _HANDS_OFF_S)


def _wait_for_probe(printer: Printer, signals: Signals, is_triggered: bool) -> bool:
    deadline_s = printer.loop.now_s() + _HAND_WAIT_S
    while printer.loop.now_s() < deadline_s and not printer.run_until(lambda: signals.stops, _HAND_POLL_S):
        printer.execute("QUERY_PROBE")
        if printer.interpreter.session[Calibration].was_triggered == is_triggered:
            return True
    return False
