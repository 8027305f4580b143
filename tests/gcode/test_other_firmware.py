"""Objects as slicers label them, and the commands of a machine that runs other firmware."""

import pytest

from gcode_host import api
from gcode_host.extras import new_interpreter
from gcode_host.gcode.source import JobSource
from machines.importing import import_machine
from machines.loader import read_machine
from tests.dryrun.jobs import END, START, check, machine
from tests.support import REFERENCE_CFG

# What comes first, and before and after each object. Then the objects' names.
LABELS = {
    "PrusaSlicer": (
        "",
        "; printing object {}.stl id:{} copy 0",
        "; stop printing object",
        "{}_STL_ID_{}_COPY_0",
    ),
    "Cura": ("", ";MESH:{}.stl", ";MESH:NONMESH", "{}_STL"),
    "Cura's last": ("", ";MESH:{}.stl", ";TIME_ELAPSED:9.5", "{}_STL"),
    "ideaMaker": ("", ";PRINTING: {}.3mf\n;PRINTING_ID: {}", ";PRINTING: NON-OBJECT", "{}_3MF"),
    "M486": ("M486 T2", "M486 S{1}", "M486 S-1", "OBJECT_{1}"),
    "M486, named first": ("M486 S0\nM486 Anut\nM486 S1\nM486 Abolt\nM486 S-1", "M486 S{1}", "M486 S-1", "{}"),
    "M486, named each time": ("", 'M486 S{1} A"{0}" ; named', "M486 S-1", "{}"),
    "commands too": ("", "; printing object x\nEXCLUDE_OBJECT_START NAME={}", "EXCLUDE_OBJECT_END", "{}"),
}


def labelled(slicer, after_first_layer=""):
    """The nut takes 1 mm of filament a layer, the bolt 2 mm, and the end code 0.5 mm."""
    first, start, end, _ = LABELS[slicer]
    lines = [START, first]
    for z in (0.2, 0.4, 0.6):
        for number, name in enumerate(("nut", "bolt")):
            bead = f"G1 X{number * 30} Y0 Z{z}\nG1 Y20 E{number + 1}"
            lines += [start.format(name, number), bead, end]
        lines.append(after_first_layer if z == 0.2 else "")
    return "\n".join([*lines, "G1 E0.5", END])


@pytest.mark.parametrize("slicer", LABELS)
def test_objects_are_known_and_can_be_excluded(slicer):
    names = [LABELS[slicer][3].format(name, number) for number, name in enumerate(("NUT", "BOLT"))]
    interpreter = new_interpreter(machine())
    list(interpreter.run([labelled(slicer).encode()]))
    assert [each["name"] for each in interpreter.status.get("exclude_object")["objects"]] == names
    assert check(labelled(slicer, f"EXCLUDE_OBJECT NAME={names[1]}")).filament_mm == 9.5 - 4


@pytest.mark.parametrize(
    ("lines", "left_out_mm"), [("P0", 2), ("P0\nM486 U0", 0), ("S1\nM486 C\nM486 S-1", 4)]
)
def test_m486_excludes(lines, left_out_mm):
    assert check(labelled("M486, named first", f"M486 {lines}")).filament_mm == 9.5 - left_out_mm


def test_an_owner_excludes_a_labelled_object_in_a_print():
    class Owner(api.Attendant):
        def attach(self, printer):
            shown.extend(printer.interpreter.status.get("exclude_object")["objects"])
            printer.submit("EXCLUDE_OBJECT NAME=BOLT_STL")

    shown = []
    job = JobSource.from_text(labelled("Cura"))
    result = api.print_job(job, machine(), simulate=True, attendant=Owner())
    assert (result.ok, result.simulated.filament_mm) == (True, pytest.approx(3.5, abs=0.02))
    assert [(each["name"], each["center"]) for each in shown] == [
        ("NUT_STL", [0, 10]),
        ("BOLT_STL", [30, 10]),
    ]


def imported(firmware):
    text = import_machine("M665 L280 R130 H370\n", firmware).text
    return read_machine(REFERENCE_CFG, text.replace("\n", "\r\n"))


BEAD = "G1 X40 Y5\nG1 Z0.3\nG1 X60 E1\nG10\nG11\n"


@pytest.mark.parametrize(
    ("firmware", "start"),
    [
        ("marlin", "G28\nG29\nM109 S200"),
        ("marlin", "G33\nG29 L0\nG1 Z9\nM109 S200"),
        ("reprapfirmware", "G32\nG29\nG10 P0 S200 R150\nT0\nM116"),
        ("reprapfirmware", "G28\nG29 S1\nG1 Z9\nM568 P0 S200 R0 A2\nM116 P0"),
    ],
)
def test_an_imported_machine_reads_its_firmwares_dialect(firmware, start):
    job = JobSource.from_text(f"{start}\n{BEAD}")
    report = api.check(job, imported(firmware))
    assert (report.faults, report.filament_mm) == ((), 1)
    assert not api.check(job, machine()).ok


def test_a_dialects_heat_is_still_checked():
    for firmware, start, kind in (
        ("reprapfirmware", "G10 P0 S20 R200\nM116", "cold-extrusion"),
        ("reprapfirmware", "M109 S200\nM568 P0 S900", "temperature"),
        ("marlin", "M109 S200\nG10 S215", "unsupported"),
    ):
        report = api.check(JobSource.from_text(f"G28\nG1 Z9\n{start}\n{BEAD}"), imported(firmware))
        assert [fault.kind for fault in report.faults] == [kind]
