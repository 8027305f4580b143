"""The report: one page that needs no network."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment, PackageLoader

from gcode_host.replacing import replacing
from gcode_host.tuning.figures import figure_of
from gcode_host.tuning.results import AnyResult

_ORDER = ("heater", "geometry", "probe-tilt", "mesh", "resonances", "speed")


def write_page(path: Path, machine_name: str, results: Mapping[str, AnyResult], is_simulated: bool) -> None:
    stages = [results[name] for kind in _ORDER for name in results if name.split()[0] == kind]
    template = Environment(loader=PackageLoader(__package__, "."), autoescape=True).get_template("page.html")
    text = template.render(
        machine=machine_name, is_simulated=is_simulated, stages=[(each, _picture(each)) for each in stages]
    )
    with replacing(path) as file:
        file.write(text.encode(errors="replace"))


def _picture(result: AnyResult) -> str:
    drawing = io.BytesIO()
    figure_of(result).savefig(drawing, format="svg")
    return base64.b64encode(drawing.getvalue()).decode()
