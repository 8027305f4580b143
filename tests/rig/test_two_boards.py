"""Both rigs as one printer: the towers and the bed on one board, the extruder and hotend on the other."""

import contextlib
import json

import pytest

from tests.printer.support import END_MM, FLOW_MM_S, rings
from tests.rig.support import (
    QUICK_HEAT,
    RIG_CFG,
    RP2040_CFG,
    assert_no_step_lost,
    firmwares_for,
    host,
    wait_for,
)
from tests.rig.test_recovery import FILAMENT_MM, STEPS_PER_MM
from tools.rig import Rig

HEAD = """
[mcu head]
serial: {port}
[extruder]
step_pin: head:PA4
dir_pin: !head:PA6
enable_pin: !head:PA2
heater_pin: head:PB4
sensor_pin: head:PK5
[heater_fan hotend]
pin: head:PL5
"""
ALIASES, *TOWER_DRIVERS, EXTRUDER_DRIVER = RP2040_CFG.read_text().split("\n\n")
RP2040_SECTIONS = {
    "mcu": [ALIASES, *TOWER_DRIVERS],
    "head": [ALIASES, "mcu: head", EXTRUDER_DRIVER.replace("gpio", "head:gpio")],
}


@pytest.mark.parametrize("avr", firmwares_for("atmega2560")[:1], ids=lambda path: path and path.stem)
@pytest.mark.parametrize("rp2040", firmwares_for("rp2040")[:1], ids=lambda path: path and path.stem)
@pytest.mark.parametrize("rp2040_is", ["mcu", "head"])
def test_a_print_with_unequal_crystals_outlasts_the_heads_plug(avr, rp2040, rp2040_is, tmp_path):
    firmwares = {"mcu": avr, "head": avr, rp2040_is: rp2040}
    with contextlib.ExitStack() as stack:
        rigs = {}
        for name, ppm in (("mcu", "-150"), ("head", "200")):
            (tmp_path / name).mkdir()
            rigs[name] = stack.enter_context(Rig(firmwares[name], tmp_path / name, *QUICK_HEAT, "--ppm", ppm))
        main, head = rigs.values()
        sections = [RIG_CFG.read_text(), HEAD.format(port=head.port), *RP2040_SECTIONS[rp2040_is]]
        (tmp_path / "printer.cfg").write_text("\n".join(sections))
        (tmp_path / "rings.gcode").write_text(rings())
        arguments = tmp_path / "rings.gcode", "-m", tmp_path / "printer.cfg", "--port", main.port, "--json"
        with host("print", *arguments) as process:
            wait_for(head, lambda state: state["position_steps"][3] >= 6 * STEPS_PER_MM)
            head.fail("plug", 2)
            output, errors = process.communicate(timeout=240)
        towers, extruder = main.state(), head.state()
    assert process.returncode == 0, (errors, towers, extruder)
    result = json.loads(output)
    assert result["recoveries"] >= 1
    assert result["position_steps"] == [*towers["position_steps"][:3], extruder["position_steps"][3]]
    assert towers["nozzle_mm"] == pytest.approx(END_MM, abs=0.03)
    assert extruder["position_steps"][3] / STEPS_PER_MM == pytest.approx(FILAMENT_MM, abs=FLOW_MM_S)
    assert towers["peak_temperature"][0] == extruder["peak_temperature"][1] == 25
    assert_no_step_lost(towers)
    assert_no_step_lost(extruder)
