"""Klipper's own host reads the same files."""

import configparser
import json
import os
import re
import shlex
import subprocess

import pytest
from click.testing import CliRunner

from gcode_host.cli import cli
from machines import load_machine
from machines.saving import save_config
from tests.machines.support import MANY_SECTIONS, REFERENCE
from tests.peer.support import DICTIONARY, PEER, needs_peer
from tests.support import CORPUS, needs_corpus

pytestmark = needs_peer

OWNERS = sorted([*CORPUS.glob("configs/*/printer.cfg"), *CORPUS.glob("configs/stock/*.cfg")])
# Default scripts, options that do nothing, and homing speeds that Klipper reports but takes from tower a.
UNLIKE = re.compile(r".*gcode|.*scan_overshoot|heater_.* min_extrude_temp|stepper_[bc] .*homing.*speed")
GEOMETRY = ("delta_radius", "angle", "arm_length", "position_endstop")


def klippers_log(config, lines, folder):
    job, log = folder / "job.gcode", folder / "klippy.log"
    job.write_text(lines)
    log.unlink(missing_ok=True)
    options = ["-i", job, "-o", folder / "out.serial", "-d", DICTIONARY, "-l", log]
    at_home = os.environ | {"HOME": str(folder)}  # Klipper creates the file of [save_variables].
    command = [*shlex.split(PEER), config, *options]
    subprocess.run(command, env=at_home, timeout=120, check=False, capture_output=True)
    return log.read_text()


def as_klipper_merges(config, folder):
    """It logs the merged file before it looks at any section."""
    merged = re.search(
        r"===== Config file =====\n(.*?)\n=======================",
        klippers_log(config, "", folder),
        re.DOTALL,
    )
    parser = configparser.RawConfigParser()
    parser.read_string(merged[1])
    return parser


@needs_corpus
@pytest.mark.parametrize("path", OWNERS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_every_option_and_the_home_position_agree(path, tmp_path):
    theirs = as_klipper_merges(path, tmp_path)
    assert {
        name: {k: v.split() for k, v in options.items()}
        for name, options in load_machine(path).config.items()
    } == {
        " ".join(name.split()): {k: v.split() for k, v in theirs[name].items()} for name in theirs.sections()
    }

    reduced = re.sub(r"print_radius.*", "", REFERENCE)
    for name in ("printer", "stepper_a", "stepper_b", "stepper_c"):
        reduced += f"[{name}]\n" + "".join(f"{k}: {v}\n" for k, v in theirs[name].items() if k in GEOMETRY)
    (tmp_path / "reduced.cfg").write_text(reduced)
    log = klippers_log(tmp_path / "reduced.cfg", "G28\nGET_POSITION\n", tmp_path)
    home_mm = [float(n) for n in re.search(r"toolhead: X:(\S+) Y:(\S+) Z:(\S+)", log).groups()]

    result = CliRunner().invoke(cli, ["check", "-", "--machine", str(path), "--json"], input="G28\n")
    assert result.exit_code == 0
    assert json.loads(result.stdout)["final_position"] == pytest.approx(home_mm, abs=1e-3)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_klipper_reads_what_was_saved(tmp_path, ending):
    path = tmp_path / "printer.cfg"
    path.write_text(REFERENCE + "[delta_calibrate]\nradius: 90", newline=ending)
    save_config(
        path, {"stepper_a": {"position_endstop": "360"}, "delta_calibrate": {"points": "\n0,0\n1,9\n9,1"}}
    )
    save_config(path, {"stepper_a": {"position_endstop": "365.25"}, "printer": {"delta_radius": "131"}})
    assert "toolhead: X:0.000000 Y:0.000000 Z:365.250000" in klippers_log(
        path, "G28\nGET_POSITION\n", tmp_path
    ).replace("-0.0", "0.0")


@pytest.mark.parametrize("name", ["anycubic-kossel-plus", "seemecnc-rostock-max-v2"])
def test_klipper_loads_the_profiles_of_avr_boards(name, tmp_path):
    assert "toolhead: X:" in klippers_log(load_machine(name).path, "G28\nGET_POSITION\n", tmp_path)


def test_macros_read_the_settings_that_klipper_gives_them(tmp_path):
    path = tmp_path / "printer.cfg"
    path.write_text(
        "[thermistor mine]\n"  # Klipper needs it before its first use.
        + REFERENCE
        + MANY_SECTIONS.replace("[mcu head]\nserial: /dev/ttyACM1", "").replace("head:gpio3", "PC5")
        + "[extruder]\ngear_ratio: 50:10, 3:2\n[controller_fan c]\npin: PC6\nheater: extruder, chamber\n"
        + "[delta_calibrate]\nradius: 90\npoints:\n  0,0\n  1,9\n  9,1\n"
        + '[gcode_macro TELL]\ngcode: {action_respond_info("@" ~ printer.configfile.settings|tojson)}\n'
    )
    theirs = json.loads(re.search(r"^@(.*)", klippers_log(path, "TELL\n", tmp_path), re.MULTILINE)[1])
    ours = json.loads(json.dumps(load_machine(path).settings))
    assert theirs["tmc2209 stepper_a"]["driver_hstrt"] == 5
    differing = {
        (section, option): (value, ours.get(section, {}).get(option))
        for section, options in theirs.items()
        for option, value in options.items()
        if ours.get(section, {}).get(option) != value and not UNLIKE.fullmatch(f"{section} {option}")
    }
    assert differing == {}
