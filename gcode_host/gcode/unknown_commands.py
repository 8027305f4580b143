"""Commands that have no handler."""

from collections.abc import Callable, Collection

from gcode_host.gcode.syntax import Absent, Command, Refusal
from machines.errors import closest
from machines.model import Machine

_SHIFTS_COORDINATES = ("M206", "M665", "M666", "M851")
_MOST_SUGGESTIONS = 100  # each takes a search, and a file that is not G-code has a new name on every line
# How the commands begin that Klipper or an add-on has, this host lacks, and that could move the machine.
_ALWAYS_IN_KLIPPER = ("SET_EXTRUDER_", "SYNC_EXTRUDER_", "SYNC_STEPPER_")
_PROBING = ("PROBE", "BED_MESH_", "Z_OFFSET_")
_BY_SECTION = {
    **dict.fromkeys(("beacon", "cartographer", "scanner", "probe_eddy_current", "probe_eddy_ng"), _PROBING),
    "load_cell_probe": _PROBING,
    "dual_carriage": ("SET_DUAL_CARRIAGE", "RESTORE_DUAL_CARRIAGE"),
    "palette2": ("PALETTE_",),
    "pwm_tool": ("SET_PIN",),
    "screws_tilt_adjust": ("SCREWS_TILT_",),
    "shaketune": ("AXES_", "COMPARE_BELTS_", "CREATE_VIBRATIONS_", "EXCITATE_"),
    "z_calibration": ("CALIBRATE_Z",),
}
_NEVER_MOVE = ("led", "led_effect", "display", "menu", "probe", "bltouch")


def is_gone(name: str, machine: Machine) -> bool:
    """Whether a command that is absent here would do nothing that matters under Klipper either."""
    kinds = {section.partition(" ")[0].lower() for section in machine.config}
    beginnings = [*_ALWAYS_IN_KLIPPER, *(each for kind in kinds for each in _BY_SECTION.get(kind, ()))]
    # Most commands are named after their section, as SET_SERVO and BED_TILT_CALIBRATE are.
    remarks = [remark for remark in (*machine.unsupported, *machine.ignored) if remark.option is None]
    for kind in {remark.section.partition(" ")[0].upper() for remark in remarks}:
        beginnings += [kind, f"SET_{kind}"] if kind.lower() not in _NEVER_MOVE else []
    return not name.startswith(tuple(beginnings))


class UnknownCommands:
    """One is a fault if it could move the machine or shift its coordinates."""

    def __init__(self, known: Collection[str], warn_once: Callable[[str, str], None]) -> None:
        self._known = known
        self._warn_once = warn_once
        self._nearest: dict[str, str | None] = {}

    def __call__(self, interpreter: object, command: Command) -> None:
        name = command.name
        if command.is_code and name[0] == "M" and name not in _SHIFTS_COORDINATES:
            self._warn_once("ignored-command", f"{name} is not supported, and is skipped")
            return
        if command.is_code:
            raise Refusal(
                "unsupported", f"{name} is not supported, and could move the machine or shift its coordinates"
            )
        if name not in self._nearest and len(self._nearest) < _MOST_SUGGESTIONS:
            # Slicers and owners disagree on START_PRINT and PRINT_START.
            swapped = "_".join(reversed(name.split("_")))
            self._nearest[name] = swapped if swapped in self._known else closest(name, self._known, 0.8)
        hint = f"; did you mean {near}?" if (near := self._nearest.get(name)) else ""
        raise Absent(
            "unsupported", f"{name} is neither a supported command nor a macro of this machine{hint}"
        )
