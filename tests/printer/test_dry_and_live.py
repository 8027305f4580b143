"""`check` and `compile` agree with the printer about its devices."""

import pytest

from gcode_host import api
from gcode_host.protocol.frames import FrameReader
from gcode_host.sim.dictionary import simulated_dictionary
from tests.printer.hardware.support import machine_with
from tests.printer.owner import idle, is_refused


@pytest.mark.parametrize(
    ("chip", "wiring"), [("tmc2208", "uart_pin"), ("tmc2209", "uart_pin"), ("tmc5160", "cs_pin")]
)
def test_check_passes_just_the_driver_fields_that_the_printer_takes(chip, wiring):
    fields = ["tpwmthrs", "tcoolthrs", "thigh", "en_spreadcycle", "en_pwm_mode", "intpol", "sgthrs", "sgt"]
    lines = [f"SET_TMC_FIELD STEPPER=stepper_a FIELD={field} VALUE=1" for field in fields]
    with idle(f"[{chip} stepper_a]\n{wiring}: PC0\nrun_current: 0.8\n") as it:
        passed = [line for line in lines if api.check(api.JobSource.from_text(line), it.world.machine).ok]
        assert passed == [line for line in lines if not is_refused(it, line)]
        assert 0 < len(passed) < len(lines) and it.world.violations() == []


def compiled_duties(tmp_path, options, text, pin):
    """Each duty that the stream gives a pin, with the time since the first."""
    machine = machine_with(f"[fan]\n{options}\n")
    api.compile(api.JobSource.from_text(f"G28\nG1 Z200 F6000\n{text}\nG1 Z100\n"), machine, tmp_path / "out")
    dictionary, frames = simulated_dictionary(machine), FrameReader().feed((tmp_path / "out").read_bytes())
    commands = [command for _, payload in frames for command in dictionary.decode_commands(payload)]
    number = dictionary.enumerations["pin"][pin]
    oid = next(it["oid"] for name, it in commands if name == "config_digital_out" and it["pin"] == number)
    own = [(name, fields) for name, fields in commands if fields.get("oid") == oid]
    full = next((it["cycle_ticks"] for name, it in own if name == "set_digital_out_pwm_cycle"), 1)
    changes = [fields for name, fields in own if name == "queue_digital_out"]
    return [
        (round(it["on_ticks"] / full, 2), round((it["clock"] - changes[0]["clock"]) / dictionary.clock_hz, 2))
        for it in changes
    ]


def test_compile_switches_a_fan_s_enable_pin(tmp_path):
    duties = compiled_duties(tmp_path, "enable_pin: PC1", "M106 S255\nG4 P1000\nM107", "PC1")
    assert [duty for duty, _ in duties] == [1, 0]


def test_compile_keeps_a_fan_off_below_its_least_speed(tmp_path):
    duties = compiled_duties(tmp_path, "off_below: 0.3", "M106 S255\nG4 P1000\nM106 S51", "PH6")
    assert duties[-1][0] == 0


def test_compile_kick_starts_a_fan(tmp_path):
    assert compiled_duties(tmp_path, "kick_start_time: 0.5", "M106 S102", "PH6") == [(1, 0), (0.4, 0.5)]
