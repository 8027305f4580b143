"""The drivers' settings for homing: without switches, or with Kalico's `home_current`.

Owners lower the current in a macro round G28. A recovery cannot run that macro, whose moves might hit the
part, so each G28 notes the settings that it had, and the printer homes with those until the next.
"""

from typing import TYPE_CHECKING

from gcode_host.extras.tmc import SetDriverCurrent, SetDriverField
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.motion.moves import Event

if TYPE_CHECKING:
    from gcode_host.printer.machinery import Machinery


class HomeWith(Event, frozen=True):
    is_kept = True

    stepper: str
    run_a: float
    hold_a: float | None
    fields: dict[str, int]


def install(interpreter: Interpreter) -> None:
    interpreter.session.declare(HomeWith)


def attach(machinery: "Machinery") -> None:
    drivers = machinery.hardware.parts.drivers
    machinery.performers[HomeWith] = lambda it: drivers[it.stepper].plan_homing(
        it.run_a, it.hold_a, it.fields
    )


def note_driver_settings(interpreter: Interpreter) -> None:
    for tower in interpreter.machine.towers:
        name = tower.stepper.name
        driver = tower.stepper.driver
        if driver and tower.has_homing_settings:
            currents = interpreter.session.last(SetDriverCurrent, name)
            fields = {
                event.field: event.value
                for event in interpreter.session.kept()
                if isinstance(event, SetDriverField) and event.stepper == name
            }
            interpreter.emit(HomeWith(name, driver.home_current_a or currents.run_a, currents.hold_a, fields))
