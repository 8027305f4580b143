"""Both hosts set up a board and its drivers alike, for owners' configurations on their own kind of chip.

GCODE_HOST_PEER_DICTIONARIES names the klipper.dict files of more chips, as PATH does.
"""

import configparser
import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from gcode_host.extras import EXTRAS
from gcode_host.printer.hardware.setup import plan_boards
from gcode_host.printer.hardware.tmc_registers import Registers
from gcode_host.protocol.dictionary import Dictionary
from gcode_host.protocol.frames import FrameReader
from machines import ConfigError, load_machine
from tests.peer.support import DICTIONARY, PEER, needs_peer
from tests.support import CORPUS, needs_corpus

pytestmark = [needs_peer, needs_corpus]

DICTIONARIES = [DICTIONARY, *os.environ.get("GCODE_HOST_PEER_DICTIONARIES", "").split(os.pathsep)]
OWNERS = sorted([*CORPUS.glob("c*/*/printer.cfg"), *CORPUS.glob("configs/stock/*.cfg")])
PIN_NAME = re.compile(r"\b(?:P[A-L]\d+|P\d\.\d+|gpio\d+)\b")
SETTING_UP = ("config_", "set_digital_out", "spi_set_", "i2c_set_", "buttons_add")
# In batch mode Klipper sends nothing over a driver's UART, so a macro asks what it would have written.
REPORTING_MACRO = """
{% for name, driver in printer.printer.lookup_objects() if name.startswith("tmc") and " " in name %}
{% for register, value in driver.fields.registers.items() %}
{action_respond_info("REGISTER %s" % [name, driver.mcu_tmc.name_to_reg[register], value]|tojson)}
{% endfor %}
{% endfor %}
{action_respond_info("SETTINGS %s" % printer.configfile.settings|tojson)}
"""


def printable(config):
    """Our reading of the owner's files, without the sections that either host would stop at for a feature."""
    try:
        machine = load_machine(config)
    except ConfigError as error:
        pytest.skip(f"it does not load here: {error}")
    parser = configparser.RawConfigParser()
    parser.read_dict(machine.config)
    for remark in machine.unsupported:
        if " " not in remark.section and remark.section.startswith(("stepper", "extruder", "mcu")):
            pytest.skip(f"it cannot print here: {remark}")
        parser.remove_section(remark.section)
    for name in parser.sections():
        if name.split()[0] in ("gcode_macro", "delayed_gcode", "save_variables", "virtual_sdcard"):
            parser.remove_section(name)
    if "bltouch" in parser:
        parser.remove_section("probe")  # left over in the SAVE_CONFIG block
    for name in parser.sections():
        if name.startswith("tmc") and not {"uart_pin", "cs_pin"} & parser[name].keys():
            parser.remove_section(name)
    parser.remove_section("input_shaper")  # Forks have more kinds.
    parser["gcode_macro REPORT"] = {"gcode": REPORTING_MACRO}
    return parser


def choose_dictionaries(parser):
    """For each board, the first file that has all the pins that the configuration names on it."""
    text = "\n".join(
        value for name in parser if "aliases" not in parser[name] for value in parser[name].values()
    )
    boards = [name.split()[-1] for name in parser.sections() if name.split()[0] == "mcu"]
    chosen = {}
    for board in boards:
        prefix = r"(?<!:)(?<!: )" if board == "mcu" else f"{board}: ?"
        pins = set(re.findall(f"{prefix}({PIN_NAME.pattern})", text))
        aliasing = [
            name for name in parser if "aliases" in parser[name] and parser[name].get("mcu", "mcu") == board
        ]
        pins |= pins_named_by(aliasing, parser)
        fitting = [path for path in DICTIONARIES if path and pins <= set(read(path).enumerations["pin"])]
        if not fitting:
            pytest.skip(f"no dictionary has the pins of [mcu {board}]")
        chosen[board] = fitting
    return chosen


def read(path):
    return Dictionary.from_bytes(Path(path).read_bytes(), path)


def run_klipper(parser, dictionaries, folder):
    """Its log, or its error. Sections and options of add-ons and forks are dropped as it refuses them."""
    (folder / "job.gcode").write_text("REPORT\n")
    command = [*shlex.split(PEER), "printer.cfg", "-i", "job.gcode", "-o", "out"]
    command += [
        f"-d{path}" if board == "mcu" else f"-d{board}={path}" for board, path in dictionaries.items()
    ]
    while True:
        with (folder / "printer.cfg").open("w") as file:
            parser.write(file)
        at_home = os.environ | {"HOME": str(folder)}
        done = subprocess.run(command, cwd=folder, env=at_home, timeout=120, capture_output=True, text=True)
        by_lower_case = {name.lower(): name for name in parser.sections()}
        if found := re.search(r"Error: Section '(.*)' is not a valid config section", done.stderr):
            assert parser.remove_section(by_lower_case[found[1].lower()])
        elif found := re.search(r"Error: Option '(.*)' is not valid in section '(.*)'", done.stderr):
            assert parser.remove_option(by_lower_case[found[2].lower()], found[1])
        elif found := re.search(r"Error: Unknown temperature sensor '(.*)'", done.stderr):
            for section in parser.values():
                if section.get("sensor_type") == found[1]:
                    section["sensor_type"] = "Generic 3950"
        else:
            return done


def settings_by_pin(dictionary, payloads):
    """{(pin, command, parameter): value}, by the first pin of the object that each command sets up."""
    pin_names = {number: name for name, number in dictionary.enumerations["pin"].items()}
    settings, pin_of = {}, {}
    for command, fields in (each for payload in payloads for each in dictionary.decode_commands(payload)):
        if not command.startswith(SETTING_UP):
            continue
        oid = fields.pop("oid", None)
        fields.pop("pos", None)  # of a button in its group
        pins = {key: pin_names[value] for key, value in fields.items() if key.split("_")[-1] == "pin"}
        pin = pin_of.get(oid) or next(iter(pins.values()), None)
        if command.startswith("config_"):
            pin_of[oid] = pin
        if pin is not None:
            settings |= {(pin, command, key): value for key, value in (fields | pins).items()}
    return settings


def pins_named_by(sections, parser):
    """With their aliases resolved, as far as a pattern can."""
    aliases = "\n".join(parser[name].get("aliases", "") for name in parser if name.startswith("board_pins"))
    text = "\n".join(value for name in sections if name in parser for value in parser[name].values())
    for alias, pin in re.findall(r"(\w+) *= *([\w.]+)", aliases):
        text = re.sub(rf"\b{alias}\b", pin, text)
    return set(PIN_NAME.findall(text))


def assert_same_commands(machine, parser, theirs, ours):
    for tower in machine.towers:  # Ours hold at a shutdown.
        if pin := tower.stepper.enable_pin:
            theirs[pin.name, "config_digital_out", "default_value"] = int(not pin.inverted)
    unused = {pin for pin, _, _ in theirs} - {pin for pin, command, _ in ours if command != "set_digital_out"}
    unused -= {pin.name for pin in machine.static_outputs}
    ignored = [remark.section for remark in machine.ignored if remark.option is None]
    assert unused <= pins_named_by([*ignored, *machine.accelerometers], parser)
    for pin in unused & {pin for pin, command, _ in theirs if command == "config_spi"}:
        assert ours[pin, "set_digital_out", "value"] == 1
    shared = pins_named_by(["duplicate_pin_override"], parser)  # Klipper's users of one overrule each other.
    for key in {key for key in (*theirs, *ours) if key[0] not in unused | shared}:
        is_rounded = key[2].endswith(("_ticks", "_time"))
        assert ours.get(key) == pytest.approx(theirs.get(key), abs=is_rounded), key


def assert_same_registers(machine, setup, log):
    theirs = {tuple(key): value for *key, value in map(json.loads, re.findall(r"REGISTER (\[.*\])", log))}
    ours = {}
    for stepper in machine.steppers:
        if driver := stepper.driver:
            values = Registers(stepper, driver, setup.steppers[stepper.name].both_edges).values()
            ours |= {(f"{driver.chip} {stepper.name}", address): value for address, value in values.items()}
    assert ours == theirs


def assert_same_settings(machine, log):
    """What macros read in `configfile.settings` of the drivers."""
    theirs = json.loads(re.search(r"SETTINGS (\{.*\})", log)[1])
    ours = json.loads(json.dumps(machine.settings))
    for section in theirs:
        if section.startswith("tmc"):
            assert theirs[section].items() <= ours[section].items(), section


@pytest.mark.parametrize("path", OWNERS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_boards_and_drivers_are_set_up_as_klipper_does(path, tmp_path):
    parser = printable(path)
    fitting = choose_dictionaries(parser)
    for main_board in fitting["mcu"]:  # One build may keep pins for USB that another leaves free.
        paths = {board: paths[0] for board, paths in fitting.items()} | {"mcu": main_board}
        if (done := run_klipper(parser, paths, tmp_path)).returncode == 0:
            break
    else:
        pytest.skip(f"Klipper does not load it: {re.findall(r'(?m)^.*[Ee]rror: .*', done.stderr)[:1]}")
    machine = load_machine(tmp_path / "printer.cfg")
    dictionaries = {board.name: read(paths[board.name]) for board in machine.boards}
    setup = plan_boards(machine, dictionaries, EXTRAS)
    for board, dictionary in dictionaries.items():
        stream = (tmp_path / ("out" if board == "mcu" else f"out-{board}")).read_bytes()
        theirs = settings_by_pin(dictionary, [payload for _, payload in FrameReader().feed(stream)])
        assert_same_commands(
            machine, parser, theirs, settings_by_pin(dictionary, setup.boards[board].commands)
        )
    assert_same_registers(machine, setup, done.stderr)
    assert_same_settings(machine, done.stderr)
