"""Trinamic drivers."""

from functools import partial
from typing import TYPE_CHECKING

from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Chunks, Interpreter
from gcode_host.gcode.status import Fields
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.moves import Barrier
from machines.build.steppers import FIELD_BITS, MAX_CURRENT_A, field_range
from machines.devices import Driver

if TYPE_CHECKING:
    from gcode_host.printer.machinery import Machinery

# Beside the `driver_*` options: when the chip changes between its quiet and its strong mode.
_MODE_FIELD_BITS = {
    "tmc2208": {"tpwmthrs": 20, "intpol": 1, "en_spreadcycle": 1},
    "tmc2209": {"tpwmthrs": 20, "intpol": 1, "en_spreadcycle": 1, "tcoolthrs": 20},
    "tmc5160": {"tpwmthrs": 20, "intpol": 1, "en_pwm_mode": 1, "tcoolthrs": 20, "thigh": 20},
}


_DUMPED_REGISTERS = {
    "GCONF": 0x00,
    "GSTAT": 0x01,
    "TSTEP": 0x12,
    "MSCNT": 0x6A,
    "CHOPCONF": 0x6C,
    "DRV_STATUS": 0x6F,
}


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


def attach(machinery: "Machinery") -> None:
    drivers = machinery.hardware.parts.drivers

    def dump(event: DumpDriver) -> None:
        read = drivers[event.stepper].read_register
        machinery.console.inform(
            "\n".join(f"{name}: {read(at):08x}" for name, at in _DUMPED_REGISTERS.items())
        )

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
            hold_a = driver.hold_current_a or MAX_CURRENT_A[driver.chip]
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
    most_a, before = MAX_CURRENT_A[driver.chip], interpreter.session.last(SetDriverCurrent, name)
    run_a = arguments.number("CURRENT", before.run_a, at_least=0, at_most=most_a)
    hold_a = arguments.number("HOLDCURRENT", before.hold_a, above=0, at_most=most_a)
    interpreter.inform(f"Run Current: {run_a:.2f}A Hold Current: {min(hold_a, run_a):.2f}A")
    if (currents := SetDriverCurrent(name, run_a, hold_a)) != before:
        yield from interpreter.barrier(currents)


def _set_field(interpreter: Interpreter, command: Command) -> Chunks:
    """Set one field of a driver's registers."""
    arguments = Arguments(command, "STEPPER", "FIELD", "VALUE")
    name, driver = _driver(interpreter, arguments)
    widths = FIELD_BITS[driver.chip] | _MODE_FIELD_BITS[driver.chip]
    field = arguments.choice("FIELD", widths)
    least, most = field_range(widths[field])
    value = arguments.number("VALUE", at_least=least, at_most=most)
    if not value.is_integer():
        raise Refusal("syntax", f"VALUE of {command.name} must be a whole number")
    return interpreter.barrier(SetDriverField(name, field, int(value)))


def _initialise(interpreter: Interpreter, command: Command) -> Chunks:
    """Write a driver's registers again."""
    return interpreter.barrier(InitDriver(_driver(interpreter, Arguments(command, "STEPPER"))[0]))


def _dump(interpreter: Interpreter, command: Command) -> Chunks:
    """Report a driver's registers."""
    return interpreter.barrier(DumpDriver(_driver(interpreter, Arguments(command, "STEPPER", "REGISTER"))[0]))
