import json

import pytest

from gcode_host.extras import EXTRAS
from gcode_host.printer.hardware.setup import plan_boards
from gcode_host.protocol.dictionary import Dictionary
from gcode_host.sim.dictionary import simulated_dictionary
from machines import ConfigError
from tests.printer.hardware.support import machine_with


def dictionary_for(machine, **constants):
    document = json.loads(simulated_dictionary(machine).text)
    document["config"] = {
        name: value for name, value in document["config"].items() if not name.startswith("STEPPER")
    } | constants
    return Dictionary.from_bytes(json.dumps(document).encode())


def configuration(extra="", **constants):
    machine = machine_with(extra)
    dictionary = dictionary_for(machine, **constants)
    commands = plan_boards(machine, {"mcu": dictionary}, EXTRAS).boards["mcu"].commands
    return list(dictionary.decode_commands(b"".join(commands))), dictionary.enumerations["pin"]


@pytest.mark.parametrize(
    ("section", "held"),
    [
        ("[lis3dh]\ncs_pin: PC0", ["PC0"]),
        ("[display]\nlcd_type: uc1701\ncs_pin: EXP\n[board_pins]\naliases: EXP=PC1", ["PC1"]),
        ("[lis3dh]\ncs_pin: PB4", []),  # the hotend's heater
        ("[lis3dh]\ncs_pin: rpi:None", []),
        ("[lis3dh]\ncs_pin: sx1509_x:PIN_1", []),
    ],
)
def test_the_chip_select_of_an_ignored_device_is_held_high(section, held):
    assert not machine_with(section).unsupported
    messages, pins = configuration(section)
    static = [message.fields for message in messages if message.name == "set_digital_out"]
    assert static == [{"pin": pins[name], "value": 1} for name in held]


def test_a_chip_select_that_the_board_lacks_is_no_error():
    dictionaries = {"mcu": dictionary_for(machine_with())}
    plain, with_sensor = (machine_with(extra) for extra in ("", "[lis3dh]\ncs_pin: PC0"))
    assert (
        plan_boards(with_sensor, dictionaries, EXTRAS).boards
        == plan_boards(plain, dictionaries, EXTRAS).boards
    )


def test_what_each_pin_does_at_first_and_at_a_shutdown():
    messages, pins = configuration()
    outputs = {
        fields["pin"]: (fields["value"], fields["default_value"], fields["max_duration"])
        for name, fields in messages
        if name == "config_digital_out"
    }
    assert outputs[pins["PB4"]] == outputs[pins["PH5"]] == (0, 0, 48_000_000)  # heaters: off, and guarded
    assert outputs[pins["PD7"]] == (1, 0, 0)  # a tower: released, then holding
    assert outputs[pins["PA2"]] == (1, 1, 0)  # the extruder: released
    assert outputs[pins["PL5"]] == (0, 1, 0)  # the hotend's fan
    assert outputs[pins["PH6"]] == (0, 0, 0)
    assert (messages[0].name, messages[-1].name) == ("allocate_oids", "finalize_config")


@pytest.mark.parametrize(
    ("constants", "expected"),
    [
        ({"MCU": "stm32f103xe", "STEPPER_STEP_BOTH_EDGE": 1}, (2**32 - 1, 7)),
        ({"MCU": "stm32f103xe", "STEPPER_BOTH_EDGE": 1}, (2**32 - 1, 0)),
        ({"MCU": "stm32f103xe"}, (0, 7)),
        ({"MCU": "atmega2560", "STEPPER_STEP_BOTH_EDGE": 1}, (0, 7)),
    ],
)
def test_both_edges_only_where_driver_and_firmware_can(constants, expected):
    messages, _ = configuration(
        "[tmc2209 stepper_a]\nuart_pin: PG1\nrun_current: 1", CLOCK_FREQ=72e6, **constants
    )
    steppers = [(f["invert_step"], f["step_pulse_ticks"]) for name, f in messages if name == "config_stepper"]
    assert steppers[:2] == [expected, (0, 144)]


def test_a_pin_that_the_chip_lacks_or_keeps():
    dictionary = dictionary_for(machine_with(), RESERVE_PINS_serial="PH6")
    with pytest.raises(ConfigError, match=r"printer.cfg: \[fan\] pin: the firmware keeps PH6 for serial"):
        plan_boards(machine_with(), {"mcu": dictionary}, EXTRAS)
    with pytest.raises(ConfigError, match=r"\[heater_bed\] heater_pin: .* has no pin PZ99"):
        plan_boards(machine_with("[heater_bed]\nheater_pin: PZ99"), {"mcu": dictionary}, EXTRAS)


def test_a_pin_used_twice():
    with pytest.raises(ConfigError, match=r"PB4.*\[extruder\] heater_pin"):
        configuration("[fan]\npin: PB4")
