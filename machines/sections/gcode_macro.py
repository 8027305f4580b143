"""`[gcode_macro]`"""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from machines.config import Config
from machines.literals import parse_literal
from machines.section import Script, Section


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
    return macros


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
            option.removeprefix("variable_"): _variable(section, option)
            for option in section.raw.options
            if option.startswith("variable_")
        },
    )


def _variable(section: Section, option: str) -> Any:
    try:
        return parse_literal(section.text(option))
    except ValueError as error:
        raise section.error(option, str(error)) from None
