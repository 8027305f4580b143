"""The jobs that the soak test prints. Each takes about 20 s."""

from typing import NamedTuple

FILAMENT_PER_MM, SPEED_MM_S = 0.05, 40
OBJECT_RADIUS_MM = 9.0
PAUSE_HERE = "M117 a place to pause"  # some seeds put M600 in its place
TIMER_WORDS = "the job's timer has fired"

_START = "G28\nM140 S60\nM104 S205\nM190 S60\nM109 S205\nG90\nM83\nG1 Z2 F6000\n"
_END = "M104 S0\nM140 S0\nM107\nG1 Z8 F600\nG1 X12 Y-7\n"
_FEED = f"F{60 * SPEED_MM_S}"


class Job(NamedTuple):
    text: str
    sections: str = ""  # of printer.cfg
    objects: tuple[tuple[str, float, float], ...] = ()  # name, X and Y


def macro(name: str, lines: str, options: str = "") -> str:
    body = "".join(f"    {line}\n" for line in lines.strip().splitlines())
    return f"[gcode_macro {name}]\n{options}gcode:\n{body}"


def _patch(x_mm: float, y_mm: float, rows: int, half_mm: float = 5.0) -> str:
    """Rows a millimetre apart, from the near left corner. An odd number ends at the far right."""
    lines = []
    for row in range(rows):
        end_mm = x_mm + half_mm * (-1) ** row
        lines += [
            f"G1 Y{y_mm - rows // 2 + row} {_FEED}",
            f"G1 X{end_mm} E{2 * half_mm * FILAMENT_PER_MM:.2f}",
        ]
    return "\n".join([*lines, ""])


def _layer(name: str, x_mm: float, y_mm: float, layer: int, rows: int) -> str:
    """It ends drawn back, so each but the job's first must begin by feeding."""
    return (
        f"EXCLUDE_OBJECT_START NAME={name}\nG1 Z{0.3 * layer + 0.4:.1f} F3000\n"
        f"G1 X{x_mm - 5} Y{y_mm - rows // 2} F9000\nG1 Z{0.3 * layer:.1f}\nG1 E1 F1800\n"
        f"{_patch(x_mm, y_mm, rows)}G1 E-1 F1800\nEXCLUDE_OBJECT_END NAME={name}\n"
    )


def _of_objects(objects: tuple[tuple[str, float, float], ...], body: str) -> Job:
    defined = "".join(f"EXCLUDE_OBJECT_DEFINE NAME={name} CENTER={x},{y}\n" for name, x, y in objects)
    return Job(defined + _START + body.replace("G1 E1 F1800\n", "", 1) + _END, "[exclude_object]\n", objects)


def _side_by_side() -> Job:
    objects, body = (("A", -20.0, 0.0), ("B", 0.0, 0.0), ("C", 10.0, 20.0)), ""
    for layer in range(1, 5):
        body += f";LAYER_CHANGE\nM106 S{60 * layer}\n"
        body += "".join(_layer(*each, layer, rows=5) for each in objects)
        if layer == 2:
            body += f"{PAUSE_HERE}\n"
    return _of_objects(objects, body)


def _one_at_a_time() -> Job:
    """The first is under the home position, so that a careless way back to the second hits it."""
    objects, body = (("A", 0.0, 0.0), ("B", 40.0, 0.0)), ""
    for (name, x_mm, y_mm), layers in zip(objects, (7, 4), strict=True):
        body += f"G1 X{x_mm} Y{y_mm} F9000\n"
        body += "".join(f";LAYER_CHANGE\n{_layer(name, x_mm, y_mm, n + 1, rows=5)}" for n in range(layers))
        body += f"G1 Z5 F3000\n{PAUSE_HERE}\n"
    return _of_objects(objects, body)


def _arcs() -> Job:
    """Half rings, with absolute extrusion and firmware retraction."""
    text = _START + "M82\n"
    for layer in range(1, 6):
        text += f";LAYER_CHANGE\nG92 E0\nG1 Z{0.3 * layer:.1f} F3000\nG1 X20 Y0 F9000\nG11\n"
        text += f"G3 X-20 Y0 I-20 J0 E3.14 {_FEED}\nG10\nG2 X-14 Y0 I3 J0\nG11\n"
        text += "G3 X0 Y-14 I14 J0 E4.24\nG3 X14 Y0 I0 J14 E5.34\nG10\n"
        if layer == 3:
            text += f"{PAUSE_HERE}\n"
    return Job(text + _END, "[gcode_arcs]\nresolution: 0.5\n[firmware_retraction]\nretract_length: 1.5\n")


def _macros() -> Job:
    """Its height is a macro's variable, and its macros change in pairs all that they can."""
    sections = [
        macro("PRINT_START", _START + "UPDATE_DELAYED_GCODE ID=job_timer DURATION=4"),
        macro("PRINT_END", "TURN_OFF_HEATERS\nG91\nG1 E-1 F600\nG1 Z3\nG90\n" + _END),
        macro("TOWER", "{% for _ in range(params.LAYERS|int) %}\nLAYER\nWIPE\n{% endfor %}"),
        macro(
            "LAYER",
            "SET_GCODE_VARIABLE MACRO=LAYER VARIABLE=number VALUE={number + 1}\n"
            f"G1 Z{{0.3 * number}} F3000\nG1 X-5 Y-2 F9000\n{_patch(0, 0, rows=5)}"
            f"{{% if number == 3 %}}\n{PAUSE_HERE}\n{{% endif %}}",
            "variable_number: 1\n",
        ),
        macro(
            "WIPE",
            "SAVE_GCODE_STATE NAME=wipe\nG91\nG1 E-1.5 F1800\nHOP\n"
            "G1 E1.5 F1800\nRESTORE_GCODE_STATE NAME=wipe",
        ),
        macro(
            "HOP",
            "SET_GCODE_OFFSET Z_ADJUST=0.5 MOVE=1\nG1 X10 F3000\nM400\nG1 X-10\nG4 P100\n"
            "SET_GCODE_OFFSET Z_ADJUST=-0.5 MOVE=1",
        ),
        f"[delayed_gcode job_timer]\ngcode: M118 {TIMER_WORDS}\n",
    ]
    skirt = f"G1 X-10 Y-10 Z0.3 F6000\nG1 X10 E1 {_FEED}\n"
    return Job(f"PRINT_START\n{skirt}TOWER LAYERS=4\nTOWER LAYERS=3\nPRINT_END\n", "".join(sections))


def _under_the_apex() -> Job:
    """The dome's apex is at Z6, homing backs off 5 mm from it, and the part is 3.3 mm high."""
    text = _START
    for layer in range(1, 12):
        text += f";LAYER_CHANGE\nG1 Z{0.3 * layer:.1f} F3000\nG1 X-2 Y-1\n"
        text += _patch(0, 0, rows=3, half_mm=2).replace(_FEED, "F600")
        if layer == 8:
            text += f"{PAUSE_HERE}\n"
    return Job(text + "G1 X0 Y0 Z5\nM104 S0\nM140 S0\n", "[stepper_a]\nposition_endstop: 6\n")


JOBS = {
    "side by side": _side_by_side(),
    "one at a time": _one_at_a_time(),
    "arcs": _arcs(),
    "macros": _macros(),
    "under the apex": _under_the_apex(),
}
