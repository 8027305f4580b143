"""`[output_pin]` and `[static_digital_output]`."""

from functools import partial
from typing import TYPE_CHECKING

from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.gcode.status import Fields
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.moves import Event

if TYPE_CHECKING:
    from gcode_host.printer.hardware.outputs import Output
    from gcode_host.printer.hardware.parts import Parts
    from gcode_host.printer.hardware.setup import Planner
    from gcode_host.printer.machinery import Machinery


class SetPin(Event, frozen=True):
    is_timed = True
    is_kept = True

    pin: str  # a key of `Machine.output_pins`
    value: float  # 0 to 1


def install(interpreter: Interpreter) -> None:
    pins = interpreter.machine.output_pins
    interpreter.session.declare(SetPin, (SetPin(name, pin.value) for name, pin in pins.items()))
    interpreter.handlers["SET_PIN"] = _set_pin
    interpreter.status.objects |= {
        pin.section: partial(_status, interpreter, name) for name, pin in pins.items()
    }


def wire(planner: "Planner") -> None:
    for output in planner.machine.output_pins.values():
        if output.pin is None:
            continue
        planner.output(
            output.section,
            output.pin,
            f"[{output.section}] pin",
            start_value=output.value,
            shutdown_value=output.shutdown_value,
            cycle_s=output.cycle_s if output.pwm else None,
            hardware_pwm=output.pwm and output.hardware_pwm,
        )
    for pin in planner.machine.static_outputs:
        wiring = planner.wirings[pin.board]
        wiring.add(
            "set_digital_out",
            pin=wiring.claim(pin, "[static_digital_output] pins"),
            value=int(not pin.inverted),
        )


def build(parts: "Parts") -> None:
    for pin in parts.machine.output_pins.values():
        if pin.pin is not None:
            parts.devices[pin.section] = OutputPin(pin.value, parts.outputs[pin.section])


def attach(machinery: "Machinery") -> None:
    def set_pin(event: SetPin, print_s: float | None) -> None:
        if output := machinery.hardware.parts.outputs.get(machinery.machine.output_pins[event.pin].section):
            output.set(event.value, print_s)

    machinery.timed_performers[SetPin] = set_pin


def _set_pin(interpreter: Interpreter, command: Command) -> None:
    """Set an [output_pin]."""
    arguments = Arguments(command, "PIN", "VALUE", "CYCLE_TIME")
    pin = interpreter.machine.output_pins[arguments.choice("PIN", interpreter.machine.output_pins)]
    value = arguments.number("VALUE", at_least=0, at_most=pin.scale) / pin.scale
    if not pin.pwm and value not in (0, 1):
        raise Refusal("syntax", f"{pin.name} has no pwm, so VALUE of {command.name} must be 0 or 1")
    if "CYCLE_TIME" in arguments:
        interpreter.warn_once(
            "ignored-command", "SET_PIN's CYCLE_TIME is skipped: the pin keeps its cycle_time"
        )
    interpreter.emit(SetPin(pin.name, value))


def _status(interpreter: Interpreter, name: str) -> Fields:
    return {"value": interpreter.session.last(SetPin, name).value}


class OutputPin:
    set_by_gcode: tuple[str, ...] = ("value",)

    def __init__(self, start_value: float, output: "Output") -> None:
        self._start_value = start_value
        self._output = output

    def start(self) -> None:
        self._output.set(self._output.value)

    def update(self) -> None:
        """It follows nothing."""

    def stop(self) -> None:
        self._output.set(self._start_value)

    def status(self) -> Fields:
        return {"value": self._output.value}
