"""Trinamic drivers."""

from functools import partial
from typing import TYPE_CHECKING

from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.status import Fields
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.moves import Barrier
from machines.sections.tmc import Driver
from machines.sections.tmc_chips import CHIPS, FIELDS_THAT_CHANGE_MOTION

if TYPE_CHECKING:
    from gcode_host.printer.machinery import Machinery


class SetDriverCurrent(Barrier, frozen=True):
    is_kept = True

    stepper: str
    run_a: float
    hold_a: float  # the driver never holds with more than it runs


class SetDriverField(Barrier, frozen=True):
    is_kept = True

    stepper: str
    field: str  # in lower case, as in `Driver.fields`
    value: int


class InitDriver(Barrier, frozen=True):
    """Write all of a driver's registers again."""

    stepper: str


class DumpDriver(Barrier, frozen=True):
    """Read a driver's registers and report them."""

    stepper: str
    registers: tuple[str, ...]


def attach(machinery: "Machinery") -> None:
    drivers = machinery.hardware.parts.drivers

    def dump(event: DumpDriver) -> None:
        machinery.console.inform("\n".join(drivers[event.stepper].dump(event.registers)))

    machinery.performers |= {
        SetDriverCurrent: lambda event: drivers[event.stepper].set_current(event.run_a, event.hold_a),
        SetDriverField: lambda event: drivers[event.stepper].set_field(event.field, event.value),
        InitDriver: lambda event: drivers[event.stepper].rewrite(),
        DumpDriver: dump,
    }


def install(interpreter: Interpreter) -> None:
    interpreter.session.declare(SetDriverCurrent)
    interpreter.session.declare(SetDriverField)
    for stepper in interpreter.machine.steppers:
        if driver := stepper.driver:
            hold_a = driver.hold_current_a or driver.most_current_a
            interpreter.session.keep(SetDriverCurrent(stepper.name, driver.run_current_a, hold_a))
            interpreter.status.objects[f"{driver.chip} {stepper.name}"] = partial(
                _status, interpreter, stepper.name
            )
    interpreter.handlers |= {
        "SET_TMC_CURRENT": _set_current,
        "SET_TMC_FIELD": _set_field,
        "INIT_TMC": _initialise,
        "DUMP_TMC": _dump,
    }


def _status(interpreter: Interpreter, stepper: str) -> Fields:
    currents = interpreter.session.last(SetDriverCurrent, stepper)
    unknown = dict.fromkeys(("mcu_phase_offset", "phase_offset_position", "drv_status", "temperature"))
    return {"run_current": currents.run_a, "hold_current": min(currents.hold_a, currents.run_a), **unknown}


def _driver(interpreter: Interpreter, arguments: Arguments) -> tuple[str, Driver]:
    drivers = {stepper.name: stepper.driver for stepper in interpreter.machine.steppers if stepper.driver}
    name = arguments.choice("STEPPER", drivers)
    return name, drivers[name]


def _set_current(interpreter: Interpreter, command: Command) -> Chunks:
    """Set or report a driver's currents, in amperes."""
    arguments = Arguments(command, "STEPPER", "CURRENT", "HOLDCURRENT")
    name, driver = _driver(interpreter, arguments)
    most_a = driver.most_current_a
    before = interpreter.session.last(SetDriverCurrent, name)
    run_a = arguments.number("CURRENT", before.run_a, at_least=0, at_most=most_a)
    hold_a = arguments.number("HOLDCURRENT", before.hold_a, above=0, at_most=most_a)
    interpreter.inform(f"Run Current: {run_a:.2f}A Hold Current: {min(hold_a, run_a):.2f}A")
    if (currents := SetDriverCurrent(name, run_a, hold_a)) != before:
        yield from interpreter.barrier(currents)


def _set_field(interpreter: Interpreter, command: Command) -> Chunks:
    """Set one field of a driver's registers."""
    arguments = Arguments(command, "STEPPER", "FIELD", "VALUE")
    name, driver = _driver(interpreter, arguments)
    layouts = CHIPS[driver.chip].settable()
    field = arguments.choice("FIELD", layouts)
    if field in FIELDS_THAT_CHANGE_MOTION:
        raise Refusal(
            "unsupported", f"changing {field} would make every move wrong: change the configuration"
        )
    value = arguments.number("VALUE", at_least=layouts[field].least, at_most=layouts[field].most)
    if not value.is_integer():
        raise Refusal("syntax", f"VALUE of {command.name} must be a whole number")
    return interpreter.barrier(SetDriverField(name, field, int(value)))


def _initialise(interpreter: Interpreter, command: Command) -> Chunks:
    """Write a driver's registers again."""
    return interpreter.barrier(InitDriver(_driver(interpreter, Arguments(command, "STEPPER"))[0]))


def _dump(interpreter: Interpreter, command: Command) -> Chunks:
    """Report a driver's registers, or one REGISTER, with the fields that are not zero."""
    arguments = Arguments(command, "STEPPER", "REGISTER")
    name, driver = _driver(interpreter, arguments)
    model = CHIPS[driver.chip]
    registers = [each for each in model.registers if each in model.readable or each in model.written()]
    if "REGISTER" in arguments:
        registers = [arguments.choice("REGISTER", registers)]
    return interpreter.barrier(DumpDriver(name, tuple(registers)))
