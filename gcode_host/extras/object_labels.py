"""Objects as slicers name them for other firmware: in comments, and with M486."""

import re
from typing import TYPE_CHECKING

from msgspec import field

from gcode_host.extras.exclude_object import EnterObject, Exclusion, Outlines, begin_object, set_excluded
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.session import Settings
from gcode_host.gcode.status import Fields
from gcode_host.gcode.syntax import Command, Refusal

if TYPE_CHECKING:
    from gcode_host.printer.machinery import Machinery

# The scanner passes on these comments, and those that end an object.
_STARTS = re.compile(r"(?:(?:start )?printing object,?|MESH:|PRINTING:)\s*(.*)", re.IGNORECASE)
_NO_OBJECT = ("NONMESH", "NON_OBJECT")
_M486 = re.compile(r'\s*(?:A"([^"]*)"|A([^;]*)|([A-Z])\s*(-?\d{1,9})?)', re.IGNORECASE)
_LONGEST_NAME = 200


class Numbering(Settings):
    names: dict[str, str] = field(default_factory=dict)  # by M486's number
    number: int = -1


def install(interpreter: Interpreter) -> None:
    interpreter.session.add(Numbering())
    interpreter.handlers["M486"] = _number_objects
    interpreter.on_label = _follow_label


def attach(machinery: "Machinery") -> None:
    """Front ends get every object from the start. The job's macros see only what they saw in its check."""
    objects = machinery.interpreter.status.objects
    predicted = objects["exclude_object"]

    def with_outlines() -> Fields:
        fields = predicted()
        if not (machinery.attempt and machinery.job_state.has_job):
            return fields
        found = machinery.attempt.job.outlines
        given = {each["name"]: found.get(each["name"], {}) | each for each in fields["objects"]}
        return fields | {"objects": list((found | given).values())}

    objects["exclude_object"] = with_outlines


def _name_of(text: str) -> str:
    """One word, as the preprocessors for Klipper make it, so that it can follow NAME=."""
    return re.sub(r"\W+", "_", text[:_LONGEST_NAME]).strip("_").upper()


def _follow_label(interpreter: Interpreter, command: Command) -> Chunks | None:
    """A job that names its objects with commands may label them too, under other names."""
    if interpreter.session.peek(Exclusion).is_by_commands:
        return None
    start = _STARTS.match(command.arguments)
    name = _name_of(start[1]) if start else ""
    return begin_object(interpreter, name if name and name not in _NO_OBJECT else None, is_by_command=False)


def _number_objects(interpreter: Interpreter, command: Command) -> Chunks:
    """S begins an object and A names it. P excludes one, C the current one, and U takes that back."""
    numbering = interpreter.session[Numbering]
    for quoted, bare, letter, digits in _M486.findall(re.sub(r';[^"]*$', "", command.arguments)):
        letter = letter.upper()
        if letter in ("S", "P", "U") and not digits:
            raise Refusal("syntax", f"{letter} needs a number in M486")
        name = numbering.names.get(digits, f"OBJECT_{digits}")
        if not interpreter.session.peek(Outlines).by_name.get(name):
            name = f"OBJECT_{digits}"  # The numbering is an earlier job's.
        if letter == "S":
            numbering.number = int(digits)
            yield from begin_object(interpreter, name if numbering.number >= 0 else None) or ()
        elif letter in ("P", "U"):
            set_excluded(interpreter, name, is_excluded=letter == "P")
        elif letter == "C" and (current := interpreter.session.peek(Exclusion).current):
            set_excluded(interpreter, current, is_excluded=True)
        elif not letter and numbering.number >= 0:
            _rename_current(interpreter, numbering, _name_of(quoted or bare))


def _rename_current(interpreter: Interpreter, numbering: Numbering, name: str) -> None:
    exclusion = interpreter.session[Exclusion]
    unnamed = f"OBJECT_{numbering.number}"
    if not name or exclusion.current != unnamed:
        return
    outlines = interpreter.session[Outlines].by_name
    name = f"{name}_{numbering.number}" if name in outlines else name
    del outlines[unnamed]
    outlines[name] = {"name": name}
    numbering.names[str(numbering.number)] = exclusion.current = name
    exclusion.excluded = [name if each == unnamed else each for each in exclusion.excluded]
    interpreter.follow_settings()
    interpreter.emit(EnterObject(name))
