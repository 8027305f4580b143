"""`[gcode_macro]`"""

import re
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from machines.config import Config
from machines.section import Script, Section

_CALLS_F107 = re.compile(r"^\s*F107\b", re.IGNORECASE | re.MULTILINE)


class Macro(Struct, frozen=True):
    name: str  # the command, in capitals
    section: str  # as written, which is its name in the status
    script: Script
    description: str = "G-Code macro"
    rename_existing: str | None = None  # in capitals
    variables: dict[str, Any] = {}


def parse_macros(config: Config) -> dict[str, Macro]:
    macros: dict[str, Macro] = {}
    for section in config.labelled("gcode_macro"):
        macro = _macro(section)
        if earlier := macros.get(macro.name):
            # Two sections that differ only in case are how one macro is wrapped in another.
            if macro.rename_existing is None:
                raise section.error(None, f"[{earlier.section}] already defines {macro.name}.")
            macros[macro.rename_existing] = replace(earlier, name=macro.rename_existing, rename_existing=None)
            macro = replace(macro, rename_existing=earlier.rename_existing)
        macros[macro.name] = macro
    if stand_in := _flsun_resume(config, macros):
        macros[stand_in.name] = stand_in
    return macros


def _flsun_resume(config: Config, macros: dict[str, Macro]) -> Macro | None:
    """The S1 Pro's RESUME leaves all to F107, a command of FLSUN's host. Skipping it would never resume."""
    resume = macros.get("RESUME")
    if "F107" in macros or not (resume and resume.rename_existing and _CALLS_F107.search(resume.script.text)):
        return None
    calls = [*(["PRE_RESUME"] if "PRE_RESUME" in macros else []), resume.rename_existing]
    reason = f"only FLSUN's own host has the F107 that it calls. {' and '.join(calls)} stand for that."
    config.ignore(config.require(resume.section), "F107", reason)
    script = Script("\n".join(calls) + " {rawparams}", "gcode_macro F107")
    return Macro("F107", script.origin, script, "Resume the job")


def _macro(section: Section) -> Macro:
    if " " in section.label:
        raise section.error(None, "a macro's name is one word.")
    rename_existing = section.text("rename_existing", None)
    return Macro(
        name=section.label.upper(),
        section=section.name,
        script=section.script("gcode"),
        description=section.text("description", "G-Code macro"),
        rename_existing=rename_existing.upper() if rename_existing else None,
        variables={
            name.removeprefix("variable_"): value for name, value in section.literals("variable_").items()
        },
    )
