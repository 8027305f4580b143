"""Parameters that a command does not take. They are skipped, as in Klipper, unless that could harm."""

import math
from collections.abc import Collection, Mapping

from machines.errors import closest

_AXES = "XYZE"
# By command: letters that change motion or heat elsewhere, where, and how.
_MOVE_MEANINGS = (
    ("HS", "RepRapFirmware", "makes a move stop at a switch, or turn single motors"),
    ("R", "RepRapFirmware", "makes a move relative to a saved position"),
    ("AB", "Sailfish", "names an extruder"),
    ("CUVW", "Marlin and RepRapFirmware", "names a further axis"),
)
_PRESET = ("I", "Marlin", "takes the temperature from a preset")
_MEANINGS = {
    **dict.fromkeys(("G0", "G1", "G2", "G3"), _MOVE_MEANINGS),
    "G92": _MOVE_MEANINGS[2:],
    **dict.fromkeys(("G17", "G18", "G19", "G20", "G21", "G90", "G91"), ((_AXES, "Grbl", "is also a move"),)),
    **dict.fromkeys(("M104", "M109"), (_PRESET,)),
    **dict.fromkeys(("M140", "M190"), (_PRESET, ("HP", "RepRapFirmware", "chooses another heater"))),
}
_HARMLESS_AT_ZERO = "HSP"
_NEAR = 0.75
_LEAST_PREFIX = 3


def foreign_meaning(name: str, letter: str, value: float) -> str | None:
    if math.isnan(value) or (value == 0 and letter in _HARMLESS_AT_ZERO):
        return None
    for letters, firmware, meaning in _MEANINGS.get(name, ()):
        if letter in letters:
            return f"{name} has no {letter} argument here; in {firmware} it {meaning}"
    return None


def is_judged_by_value(letters: Collection[str]) -> bool:
    """If so, one line that may skip them does not speak for others of its shape."""
    return any(letter in _HARMLESS_AT_ZERO for letter in letters)


def near_miss(stray: str, taken: Collection[str], given: Mapping[str, str]) -> str | None:
    """The parameter that was probably meant."""
    unused = [name for name in taken if name not in given]
    for name in unused:
        shorter, longer = sorted((name, stray), key=len)
        if len(shorter) >= _LEAST_PREFIX and longer.startswith(shorter) and "_" not in longer[len(shorter) :]:
            return name
    return closest(stray, unused, _NEAR)
