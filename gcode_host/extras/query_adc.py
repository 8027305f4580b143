"""QUERY_ADC"""

from typing import TYPE_CHECKING

from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.events import Words
from gcode_host.gcode.interpreter import Interpreter
from gcode_host.gcode.syntax import Command

if TYPE_CHECKING:
    from gcode_host.printer.machinery import Machinery

_NEAREST_RAIL = 1e-5


class ReportAdc(Words, frozen=True):
    name: str
    pullup_ohm: float | None


def install(interpreter: Interpreter) -> None:
    interpreter.handlers["QUERY_ADC"] = _query_adc


def attach(machinery: "Machinery") -> None:
    machinery.performers[ReportAdc] = lambda event: machinery.console.inform(_report(machinery, event))


def _query_adc(interpreter: Interpreter, command: Command) -> None:
    """Report an analog input from 0 to 1, and with PULLUP its resistance. With no NAME, list them."""
    arguments = Arguments(command, "NAME", "PULLUP")
    interpreter.emit(ReportAdc(arguments.text("NAME", ""), arguments.number("PULLUP", None, above=0)))


def _report(machinery: "Machinery", event: ReportAdc) -> str:
    sensors = machinery.hardware.parts.sensors
    readings = {
        section: sensor.adc_share for section, sensor in sensors.items() if sensor.adc_share is not None
    }
    wanted = event.name.lower()
    section = next((each for each in readings if wanted in (each.lower(), each.lower().split()[-1])), None)
    if section is None:
        return "Analog inputs: " + ", ".join(f'"{each}"' for each in sorted(readings))
    text = f'"{section}" reads {readings[section]:.6f}'
    if event.pullup_ohm is None:
        return text
    share = min(max(readings[section], _NEAREST_RAIL), 1 - _NEAREST_RAIL)
    ohm = event.pullup_ohm * share / (1 - share)
    return f"{text}, which is {ohm:.1f} ohm under a pull-up of {event.pullup_ohm:g}"
