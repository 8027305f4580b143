"""The shape of the source: what imports what."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter

from tests.support import ROOT


def imports_by_module():
    """Those inside functions, and those for type checking, count too."""
    paths = [
        path
        for package in ("gcode_host", "machines", "kinematics")
        for path in (ROOT / package).rglob("*.py")
    ]
    modules = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in paths
    }
    graph = {}
    for module, path in modules.items():
        graph[module] = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                names = {f"{node.module}.{alias.name}" for alias in node.names}
                graph[module] |= {name if name in modules else node.module for name in names}
            elif isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names}
    return graph


def test_no_files_import_each_other_in_a_circle():
    order = list(TopologicalSorter(imports_by_module()).static_order())
    assert order.index("gcode_host.gcode.interpreter") < order.index("gcode_host.printer.printer")


def test_a_check_loads_no_driver():
    program = (
        "import sys; from gcode_host.dryrun import check_job; from gcode_host.gcode.source import JobSource; "
        "from machines import load_machine; "
        "check_job(JobSource('gcode_host/examples/tiny.gcode'), load_machine('anycubic-kossel-plus')); "
        "print([name for name in sys.modules if name.startswith(('gcode_host.printer', 'serial'))])"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, check=True
    )
    assert done.stdout == "[]\n"
