"""`[gcode_button]`"""

from functools import partial
from typing import TYPE_CHECKING

from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.gcode.status import Fields
from gcode_host.gcode.syntax import Command
from machines.sections.gcode_button import Button

if TYPE_CHECKING:
    from gcode_host.printer.hardware.inputs import Switch
    from gcode_host.printer.hardware.parts import Parts
    from gcode_host.printer.hardware.setup import Planner
    from gcode_host.printer.machinery import Machinery

_LADDER_DEBOUNCE_S = 0.05


def install(interpreter: Interpreter) -> None:
    interpreter.handlers["QUERY_BUTTON"] = _query_button
    for name in interpreter.machine.buttons:
        interpreter.status.objects[f"gcode_button {name}"] = {"state": "RELEASED"}.copy


def wire(planner: "Planner") -> None:
    for name, button in planner.machine.buttons.items():
        if button.analog_range_ohm is None:
            planner.switch(button.pin, f"[gcode_button {name}] pin")
        else:
            planner.ladder(button.pin, f"[gcode_button {name}] pin")


def build(parts: "Parts") -> None:
    for name, button in parts.machine.buttons.items():
        if button.analog_range_ohm is None:
            switch = parts.add_switch(f"gcode_button {name}", button.debounce_s)
            parts.watch(button.pin, switch.set_level)
        else:
            switch = parts.add_switch(f"gcode_button {name}", max(button.debounce_s, _LADDER_DEBOUNCE_S))
            parts.watch_ladder(
                button.pin, button.analog_range_ohm, button.analog_pullup_ohm, switch.set_level
            )


def attach(machinery: "Machinery") -> None:
    for name, button in machinery.machine.buttons.items():
        switch = machinery.hardware.parts.switches[f"gcode_button {name}"]
        switch.on_change = partial(_on_change, machinery, button)
        machinery.measures[f"gcode_button {name}"] = partial(_measured, switch)


def _query_button(interpreter: Interpreter, command: Command) -> None:
    """Say whether a [gcode_button] is pressed."""
    name = Arguments(command, "BUTTON").choice("BUTTON", interpreter.machine.buttons)
    interpreter.inform(f"{name}: {interpreter.status.get(f'gcode_button {name}')['state']}")


def _on_change(machinery: "Machinery", button: Button, is_pressed: bool) -> None:
    if script := button.on_press if is_pressed else button.on_release:
        machinery.request(script)


def _measured(switch: "Switch") -> Fields:
    return {"state": "PRESSED" if switch.is_active else "RELEASED"}
