"""Temperature converters on SPI, and combined sensors."""

import pytest

from gcode_host.errors import HostError
from gcode_host.link.faults import FaultKind
from tests.gcode.support import Run
from tests.printer.support import bench

CONVERTERS = [
    "MAX6675",
    "MAX31855",
    "MAX31865",
    "MAX31865\nrtd_nominal_r: 1000\nrtd_reference_r: 4300\nrtd_num_of_wires: 3",
]


def hotend_on(converter):
    return f"[extruder]\nsensor_pin: PC0\nsensor_type: {converter}\n"


def chamber(sources, sensor_type="Generic 3950"):
    sensors = "".join(
        f"[temperature_sensor {name}]\nsensor_type: {sensor_type}\n" + (f"sensor_pin: {pin}\n" if pin else "")
        for name, pin in sources.items()
    )
    return sensors + (
        "[heater_generic chamber]\nheater_pin: PC1\nsensor_type: temperature_combined\ncontrol: watermark\n"
        f"sensor_list: {', '.join(f'temperature_sensor {name}' for name in sources)}\n"
        "combination_method: max\nmaximum_deviation: 10\nmin_temp: 0\nmax_temp: 90\n"
    )


@pytest.mark.parametrize("converter", CONVERTERS)
def test_a_hotend_is_held_by_a_converter_through_a_restart(converter):
    with bench(hotend_on(converter), heating_k_s={}) as it:
        it.printer.execute("M109 S220")
        it.world.stall_host(5)
        it.run_for(10)
        it.printer.execute("M109 S220")
        it.run_for(60)
        assert it.world.heaters["extruder"].temperature_c == pytest.approx(220, abs=1)
        assert it.world.violations() == []


@pytest.mark.parametrize("converter", CONVERTERS[:3])
@pytest.mark.parametrize("breakage", ["wire", 0x00, 0xFF])
def test_a_broken_sensor_or_an_unplugged_converter_turns_the_heater_off(converter, breakage):
    with bench(hotend_on(converter)) as it:
        it.printer.execute("M104 S200")
        it.run_for(3)
        if breakage == "wire":
            it.world.heaters["extruder"].set_fault("open")
        else:
            it.world.converters["extruder"].is_connected = False
            it.world.converters["extruder"].floating_byte = breakage
        it.run_for(0.6)
        assert it.heaters_are_off
        it.run_for(2)
        assert it.printer.fault.kind is FaultKind.THERMAL and "[extruder]" in str(it.printer.fault)


def test_the_board_guards_a_converters_range_with_no_host():
    with bench(
        hotend_on("MAX31865")
        + "[temperature_sensor box]\nsensor_type: MAX6675\nsensor_pin: PC1\nmax_temp: 60"
    ) as it:
        it.world.thermometers["temperature_sensor box"].temperature_c = 59.5
        it.world.run_for(3)
        assert not it.world.boards["mcu"].state["is_shutdown"]
        it.world.thermometers["temperature_sensor box"].temperature_c = 60.5
        it.world.run_for(3)
        assert it.world.boards["mcu"].state["is_shutdown"]


def test_a_heater_follows_its_combined_sensors_while_they_agree():
    with bench(chamber({"left": "PK1", "right": "PK2"})) as it:
        it.printer.execute("SET_HEATER_TEMPERATURE HEATER=chamber TARGET=50")
        it.run_for(150)
        assert it.world.heaters["chamber"].temperature_c == pytest.approx(50, abs=3)
        it.world.pin(
            it.printer.machine.temperature_sensors["temperature_sensor right"].sensor.pin
        ).voltage = lambda: 0.95
        it.run_for(3)
        assert "maximum_deviation" in str(it.printer.fault) and it.heaters_are_off


def test_a_heater_whose_sensor_is_a_file_is_kept_off_and_the_rest_prints():
    sections = chamber({"dryer": None}, "temperature_host")
    assert Run("SET_HEATER_TEMPERATURE HEATER=chamber TARGET=0\nTURN_OFF_HEATERS", sections).faults == []
    with bench(sections) as it:
        with pytest.raises(HostError, match="no board can guard"):
            it.printer.execute("SET_HEATER_TEMPERATURE HEATER=chamber TARGET=50")
        it.start()
        it.assert_finishes()
        assert it.world.heaters["chamber"].last_on_s is None


def test_query_adc_gives_the_thermistors_resistance():
    with bench() as it:
        it.printer.execute("QUERY_ADC")
        assert '"extruder", "heater_bed"' in it.said[-1]
        it.printer.execute("QUERY_ADC NAME=extruder PULLUP=4700")
        assert float(it.said[-1].split("which is ")[1].split()[0]) == pytest.approx(100_000, rel=0.01)
