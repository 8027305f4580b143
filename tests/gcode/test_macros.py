import configparser
import subprocess
import sys

import msgspec
import pytest

from gcode_host.extras import new_interpreter
from gcode_host.extras.delayed_gcode import SetTimer
from gcode_host.extras.fan import SetFan
from gcode_host.extras.save_variables import SaveVariable, load_variables, store_variable
from gcode_host.gcode.events import CallRemote, EmergencyStop
from gcode_host.gcode.snapshot import restore, snapshot
from gcode_host.motion.moves import Fault, source_of
from machines import ConfigError
from tests.gcode.support import Run, live_sink, macro
from tests.machines.support import MANY_SECTIONS, REFERENCE, machine_with
from tests.support import ROOT


def test_parameters_variables_and_status():
    sections = macro(
        "step",
        "G1 X{printer.toolhead.position.x + params.BY|default(1)|float * scale}",
        "SET_GCODE_VARIABLE MACRO=STEP VARIABLE=scale VALUE={scale * 10}",
        "M118 {rawparams} {printer['gcode_macro step'].scale} "
        "{printer.configfile.settings.printer.max_accel}",
        options="variable_scale: 1",
    )
    run = Run("STEP by=2\nstep", sections)
    assert run.end_mm == [12, 0, 10, 0]
    assert run.said == ["echo: by=2 1 3000.0", "echo: 10 3000.0"]


def test_a_renamed_command_keeps_its_own_behaviour():
    sections = (
        "[fan]\npin: PH6\n"
        + macro("M106", "M106.1 S{params.S|int // 2}", options="rename_existing: M106.1")
        + macro("G1", "G1.1 {rawparams} Y7", options="rename_existing: G1.1")
    )
    run = Run("M106 S102\nG1 X3", sections)
    assert run.events(SetFan) == [SetFan("fan", 0.2)]
    assert run.end_mm == [3, 7, 10, 0]


def test_a_macro_can_wrap_a_macro_whose_name_differs_in_case():
    sections = macro("GO", "G1 X1") + macro("go", "INNER", "G1 Y2", options="rename_existing: inner")
    assert Run("GO", sections).end_mm == [1, 2, 10, 0]


def test_no_macro_replaces_the_emergency_stop():
    assert Run("M112", macro("M112", "M118 no")).events(EmergencyStop)


def test_a_broken_macro_cannot_keep_heaters_on_but_may_refuse_on_purpose():
    broken = Run("TURN_OFF_HEATERS", macro("TURN_OFF_HEATERS", "{printer.nothing.value}"))
    assert (broken.faults, broken.warnings, broken.status("extruder")["target"]) == ([], ["macro"], 0)
    assert "no" in Run("M107", macro("M107", "{action_raise_error('no')}")).faults[0]


def test_a_move_or_fault_in_a_macro_knows_both_lines():
    sections = macro("OUTER", "INNER") + macro(
        "INNER", "# comment", "{% for n in range(2) %}", "", "  G1 X{n + 1}", "{% endfor %}", "G1 Y{''}"
    )
    file_lines = f"{REFERENCE}\n{sections}".split("\n")
    run = Run("G90\nOUTER", sections)
    (fault,) = [placed for placed in run.placed if isinstance(placed.event, Fault)]
    for source, written, expanded in (
        (source_of(run.moves[-1]), "    G1 X{n + 1}", "G1 X2"),
        (fault.source, "  G1 Y{''}", "G1 Y"),
    ):
        assert source.line == 6
        assert run.interpreter.describe(source) == (
            f"INNER (printer.cfg:{file_lines.index(written) + 1})",
            expanded,
        )


def test_captured_text_holds_no_marks():
    sections = macro("A", "{% set text %}ab", "c{% endset %}", "M118 {text|length}")
    assert Run("A", sections).said == ["echo: 4"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["{action_raise_error('no filament')}"], "no filament"),
        (["G90", "G1 X{params.X|float}"], "it needs the parameter 'X'"),
        (["{printer.nothing.value}"], "the printer has no object 'nothing'"),
        (["{% if %}"], "Expected an expression"),
        (["{1 / 0}"], "division by zero"),
        (["{''.__class__.__mro__}"], "unsafe"),
        (["{printer._status.live}"], "unsafe"),
        (["{% include 'x' %}"], "no loader"),
        (["A"], "A calls itself (A > A)"),
        (["{% macro f() %}{f()}{% endmacro %}{f()}"], "calls itself without end"),
        (["{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}"], "runs away"),
        (["{% set l = [1] %}{% for a in l %}{% set _ = l.append(1) %}{% endfor %}"], "runs away"),
        (["{'x' * 10 ** 12}"], "the limit"),
        (["{9 ** 9999999999}"], "too large"),
        (
            ["{% set n = namespace(s='x') %}{% for a in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}"],
            "limit",
        ),
    ],
)
def test_a_failing_template_is_one_clear_fault(lines, cause):
    (fault,) = Run("A", macro("A", *lines)).faults
    assert cause in fault
    assert fault.startswith("A ")


def test_macros_that_multiply_are_stopped_and_not_expanded_again():
    sections = "".join(macro(f"N_{n}", *[f"N_{n + 1}"] * 10) for n in range(12)) + macro("N_12")
    faults = Run("N_0\nN_0", sections).faults
    assert "runs away" in faults[0]
    assert "not expanded again" in faults[-1]
    assert len(faults) < 130


def test_a_template_cannot_change_the_printer():
    sections = macro(
        "A",
        "{% set _ = printer.configfile.settings.printer.update(max_accel=1) %}",
        "{% set _ = printer['gcode_macro A'].list.append(1) %}{% set _ = list.append(1) %}",
        options="variable_list: []",
    )
    run = Run("A", sections)
    assert not run.faults
    assert run.status("gcode_macro A") == {"list": []}
    assert run.status("configfile")["settings"]["printer"]["max_accel"] == 3000


def test_actions():
    sections = macro(
        "A",
        "{action_respond_info('a\\nb')}{action_call_remote_method('power', on=True)}",
        "{action_emergency_stop('hot')}",
        "G1 X5",
    )
    run = Run("A", sections)
    assert run.said == ["// a\n// b"]
    assert run.events(CallRemote, EmergencyStop) == [
        CallRemote("power", {"on": True}),
        EmergencyStop("hot"),
    ]
    assert run.end_mm == [0, 0, 10, 0]


def test_a_live_reading_is_predicted_and_noted_or_else_measured():
    sections = macro("A", "M118 {printer.extruder.temperature} {printer.extruder.target}")
    dry = Run("A\nA", sections)
    live = Run("A", sections, live=lambda name: {"temperature": 187.5})
    assert (dry.said[0], dry.warnings) == ("echo: 200.0 200.0", ["live-reading"])
    assert (live.said[0], live.warnings) == ("echo: 187.5 200.0", [])


def test_a_live_fault_ends_its_chunk_before_the_next_line_changes_anything():
    interpreter = new_interpreter(
        machine_with(macro("A", "G29", "M104 S200")), sink=live_sink(lambda name: {})
    )
    chunks = interpreter.run_script("A", "console")
    assert isinstance(next(chunks).events[-1].event, Fault)
    chunks.close()
    assert interpreter.status.get("extruder")["target"] == 0
    assert not interpreter.is_in_macro


def test_homing_override_applies_to_its_axes_and_may_home():
    sections = "[homing_override]\naxes: z\ngcode:\n  G28\n  G1 Z100"
    assert Run("G28", sections).end_mm[2] == 100
    assert Run("G28 X", sections).status("toolhead")["position"].z == pytest.approx(370)


def test_start_up_scripts_run_before_the_job_and_later_ones_by_the_clock():
    sections = (
        "[delayed_gcode offset]\ninitial_duration: 2\ngcode:\n  SET_GCODE_OFFSET Z=0.25\n  |\n"
        "[delayed_gcode later]\ninitial_duration: 60\ngcode: M112\n"
    )
    run = Run("UPDATE_DELAYED_GCODE ID=offset DURATION=5", sections)
    assert run.end_mm[2] == 10.25
    assert not run.events(EmergencyStop)
    timers = [event for event in run.interpreter.session.kept() if isinstance(event, SetTimer)]
    assert timers == [SetTimer("offset", 5), SetTimer("later", 60)]


def test_saved_variables_reach_macros_but_a_dry_run_never_writes(tmp_path):
    path = tmp_path / "variables.cfg"
    path.write_text("[Variables]\ncount = 4\n")
    sections = f"[save_variables]\nfilename: {path}\n" + macro(
        "A", "SAVE_VARIABLE VARIABLE=count VALUE={printer.save_variables.variables.count + 1}"
    )
    run = Run("A\nA\nSAVE_VARIABLE VARIABLE=note VALUE='\"50% grün\"'", sections)
    assert load_variables(path) == {"count": 4}
    for event in run.events(SaveVariable):
        store_variable(path, event)
    assert load_variables(path) == {"count": 6, "note": "50% grün"}
    as_klipper_reads = configparser.ConfigParser()
    as_klipper_reads.read(path)
    assert dict(as_klipper_reads["Variables"]) == {"count": "6", "note": "'50% gr\\xfcn'"}


def test_a_damaged_variables_file_is_named_and_kept(tmp_path):
    path = tmp_path / "variables.cfg"
    path.write_text("[Variables]\ncount = [4,\n")
    with pytest.raises(ConfigError, match=r"variables\.cfg:2"):
        store_variable(path, SaveVariable("other", 1))
    assert path.read_text() == "[Variables]\ncount = [4,\n"


def test_a_snapshot_brings_everything_back():
    run = Run(
        "SET_GCODE_OFFSET Z=1\nSET_PIN PIN=beeper VALUE=500\nSAVE_GCODE_STATE\n"
        "SET_INPUT_SHAPER SHAPER_FREQ_Y=30\n"
        "EXCLUDE_OBJECT NAME=a\nSET_GCODE_VARIABLE MACRO=Hello VARIABLE=list VALUE=[3]\nM220 S50",
        MANY_SECTIONS,
    )
    assert not run.faults
    other = new_interpreter(run.interpreter.machine)
    restore(other, snapshot(run.interpreter))
    for name in other.status.names():
        assert msgspec.json.encode(other.status.get(name)) == msgspec.json.encode(run.status(name))
    assert other.toolhead.corrections.shaper.y.frequency_hz == 30


def test_jinja_is_not_imported_until_a_template_needs_it():
    program = (
        "import sys; from tests.gcode.support import *; "
        "Run('A', macro('A', 'G1 X1') + macro('B', '{1}')); assert 'jinja2' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True, cwd=ROOT, timeout=300)


@pytest.mark.parametrize(
    "expression",
    [
        "'a'.ljust(10**9)", "'a'|center(10**9)", "'%999999999d' % 1", "'%*d' % (10**9, 1)",
        "'%999999999d'|format(1)", "'{:>999999999}'.format(1)", "('a' * 10**6)|replace('a', 'b' * 999)",
        "('a' * 10**6).replace('a', 'b' * 999)", "range(10**5)|map('string')|join('a' * 10**4)",
        "[1]|slice(10**8)|list", "'a\\nb'|indent(10**9)", "1.5|round(10**8, 'floor')",
        "[[0] * 10**6] * 10**6", "([[0] * 10**6] * 10**6) ~ ''",
    ],
)  # fmt: skip
def test_a_huge_value_is_refused_before_it_is_built(expression):
    (fault,) = Run("A", macro("A", f"M117 {{{expression}}}")).faults
    assert "the limit" in fault or "too many" in fault


@pytest.mark.parametrize("work", ["range(99999)|sum", "kept.append('a' * 1999999)"])
def test_a_loop_over_large_values_runs_away_early(work):
    loop = f"{{% set kept = [] %}}{{% for i in range(99999) %}}{{% set x = {work} %}}{{% endfor %}}"
    assert "runs away" in Run("A", macro("A", loop)).faults[0]


def test_the_bounded_filters_give_their_usual_results():
    text = "{'%5.2f' % 1} {'{:03d}'.format(7)} {[1, 2]|map('string')|join('-')} {2.567|round(2)} {7 % 4}"
    run = Run("A", macro("A", f"M118 {text} {{'ab'|replace('a', 'c')}}"))
    assert run.said[-1].split()[1:] == ["1.00", "007", "1-2", "2.57", "3", "cb"]


@pytest.mark.parametrize(
    "line",
    [
        "START BED={bed_temperature}",
        "START BED=[first_layer_temperature]",
        "START AREA=%MINX%,1",
        "M190 S{bed}",
    ],
)
def test_a_placeholder_among_a_macros_parameters_is_a_fault(line):
    macros = macro("START", "M104 S{params.BED|float}") + macro("M190", "M104 S{params.S|float}")
    assert "placeholder" in Run(line, macros).faults[0]


@pytest.mark.parametrize(
    "arguments", ["A=[1,2]", "A=\"{'a': 1}\"", "NAME=cube[top_half].stl", "A=5% ; {note}"]
)
def test_a_list_or_a_name_is_no_placeholder(arguments):
    assert Run(f"START {arguments}", macro("START", "M117")).faults == []


def test_start_up_code_that_fails_does_not_refuse_the_job():
    run = Run(
        "G1 X1",
        "[bed_mesh]\nmesh_radius: 90\n[delayed_gcode load]\ninitial_duration: .01\n"
        "gcode: BED_MESH_PROFILE LOAD=default\n",
    )
    assert (run.warnings, run.end_mm[0]) == (["left-out"], 1)


def test_a_macro_may_read_an_ignored_led_that_front_ends_do_not_see():
    run = Run(
        "A",
        "[pca9632 bar]\n" + macro("A", "M118 {printer['pca9632 bar'].color_data[0][0]}"),
    )
    assert run.said == ["echo: 0.0"]
    assert "pca9632 bar" not in run.interpreter.status.names()
