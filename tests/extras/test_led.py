"""LEDs, judged by the bytes that the simulated chips receive."""

import pytest

from gcode_host.errors import HostError
from gcode_host.extras.led import SetLed
from gcode_host.gcode.events import Notice
from gcode_host.gcode.source import JobSource
from gcode_host.printer.printing import print_job
from tests.gcode.support import Run
from tests.printer.support import bench, rings
from tests.printer.test_resuming import Owner, interrupted
from tests.server.support import Client, eventually, serving

LEDS = """
[neopixel strip]
pin: PC0
chain_count: 3
color_order: GRB, RGBW, BRG
initial_BLUE: 0.2
[dotstar dots]
data_pin: PC1
clock_pin: PC2
chain_count: 3
initial_BLUE: 0.2
[led lamp]
red_pin: PC3
blue_pin: !PC4
initial_BLUE: 0.2
[display_template heat]
param_top: 200
text: {printer.extruder.target / param_top}, {render("half")}
[display_template half]
text: 0.5
[display_template broken]
text: {1 / printer.extruder.target}
"""
LONG_STRIP = "[neopixel strip]\npin: PC0\nchain_count: 160\n"


@pytest.mark.parametrize("firmware", ["current", "0.11"])
def test_each_kind_shows_its_first_colour_and_what_is_set(firmware):
    with bench(LEDS, firmware=firmware) as it:
        it.run_for(1)
        assert {level for led in it.world.leds.values() for level in led.levels} == {(0, 0, 51, 0)}
        for name in ("strip", "dots"):
            it.printer.execute(f"SET_LED LED={name} RED=1 GREEN=.4 WHITE=1 INDEX=2")
        it.printer.execute("set_led led=LAMP red=1")
        it.run_for(1)
        assert it.world.leds["strip"].levels == [(0, 0, 51, 0), (255, 102, 0, 255), (0, 0, 51, 0)]
        assert it.world.leds["dots"].levels == [(0, 0, 51, 0), (255, 102, 0, 0), (0, 0, 51, 0)]
        assert it.world.leds["lamp"].levels == [(255, 0, 0, 0)]
        assert it.printer.interpreter.status.get("neopixel strip")["color_data"][1] == (1, 0.4, 0, 1)


def test_transmit_0_waits_and_a_transfer_that_is_cut_short_is_repeated():
    with bench(LEDS) as it:
        strip = it.world.leds["strip"]
        it.printer.execute("SET_LED LED=strip RED=1 INDEX=1 TRANSMIT=0")
        it.run_for(3)
        assert strip.levels[0] == (0, 0, 51, 0)
        strip.failures_to_come = 12
        it.printer.execute("SET_LED LED=strip GREEN=1 INDEX=3")
        it.run_for(8)
        assert (strip.levels[0], strip.levels[2]) == ((255, 0, 0, 0), (0, 255, 0, 0))
        frames = strip.frames
        it.run_for(8)
        assert strip.frames == frames


def test_a_template_follows_the_printer_until_it_is_taken_off():
    with bench(LEDS) as it:
        strip = it.world.leds["strip"]
        it.printer.execute("SET_LED_TEMPLATE LED=strip TEMPLATE=heat INDEX=1 param_top=100")
        it.printer.execute("SET_LED_TEMPLATE LED=strip TEMPLATE=broken INDEX=2")
        it.run_for(3)
        assert strip.levels[:2] == [(0, 128, 0, 0), (0, 0, 0, 0)]
        assert sum("[display_template broken]" in line for line in it.said) == 1
        it.printer.execute("M104 S40")
        it.run_for(1)
        assert strip.levels == [(102, 128, 0, 0), (6, 0, 0, 0), (0, 0, 51, 0)]
        it.printer.execute('SET_LED_TEMPLATE LED=strip TEMPLATE=""\nSET_LED LED=strip RED=1')
        it.run_for(1)
        assert set(strip.levels) == {(255, 0, 0, 0)}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("SET_LED LED=strp", "did you mean strip"),
        ("SET_LED LED=strip INDEX=4", "at most 3"),
        ("SET_LED LED=strip RED=255", "at most 1"),
        ("SET_LED_TEMPLATE LED=strip TEMPLATE=hot", "TEMPLATE=hot"),
        ("SET_LED_TEMPLATE LED=strip TEMPLATE=heat PARAM_LOW=1", "has no param_low"),
    ],
)
def test_a_wrong_line_is_skipped_with_its_cause_and_stops_no_job(line, cause):
    run = Run(line, LEDS)
    assert cause in run.events(Notice)[0].message
    assert run.faults == run.events(SetLed) == []


def test_lights_out_of_reach_are_skipped_and_refuse_no_print():
    far = "[mcu head]\ncanbus_uuid: 11aa22bb33cc\n[neopixel far]\npin: head:PD3\n"
    run = Run("SET_LED LED=far RED=1", LEDS + far)
    assert (run.faults, run.warnings, run.interpreter.machine.unsupported) == ([], ["ignored-command"], ())


def test_a_long_strip_that_changes_on_every_move_does_not_delay_a_step():
    lines = rings(layers=2).splitlines()
    flashing = "".join(
        f"{line}\nSET_LED LED=strip RED={n % 7 / 7} BLUE={n % 5 / 5}\n" for n, line in enumerate(lines)
    )
    durations_s = []
    for text in (rings(layers=2), flashing):
        with bench(LONG_STRIP + "[mcu]\nbaud: 57600") as it:
            job = it.start(text + "SET_LED LED=strip GREEN=1\n")
            it.assert_finishes()
            durations_s.append(job.times.printing_s)
            assert job.recoveries == 0 and not it.has_said("behind")
        assert set(it.world.leds["strip"].levels) == {(0, 255, 0, 0)}
    assert it.world.leds["strip"].frames > 5
    assert durations_s[1] == pytest.approx(durations_s[0], abs=0.5)


def test_colours_come_back_after_a_reset_and_after_a_power_cut():
    text = rings(between={1: "SET_LED LED=strip RED=1\nSET_LED_TEMPLATE LED=dots TEMPLATE=heat"})
    world = interrupted(text, LEDS)
    world.leds["strip"].receive(bytes(10))
    result = print_job(
        JobSource.from_text(text), world.machine, simulate=world, resume=True, attendant=Owner()
    )
    assert result.ok, result.message
    assert set(world.leds["strip"].levels) == {(255, 0, 0, 0)}
    assert {green for _, green, _, _ in world.leds["dots"].levels} == {128}


def test_a_board_in_shutdown_takes_no_colours():
    with bench(LEDS) as it:
        it.printer.execute("SET_LED_TEMPLATE LED=strip TEMPLATE=heat")
        it.printer.emergency_stop()
        it.run_for(3)
        with pytest.raises(HostError):
            it.printer.execute("SET_LED LED=strip RED=1")


def test_a_front_end_is_offered_the_lights_and_sees_their_colours(tmp_path):
    with serving(tmp_path, tmp_path / "s", LEDS):
        client = Client(tmp_path / "s")
        assert {"neopixel strip", "dotstar dots", "led lamp"} <= set(client.call("objects/list")["objects"])
        assert client.status("configfile")["settings"]["neopixel strip"]["color_order"] == [
            "GRB",
            "RGBW",
            "BRG",
        ]
        client.run("SET_LED LED=strip RED=0.5 GREEN=0 BLUE=0 WHITE=0 SYNC=0 TRANSMIT=1")
        eventually(lambda: client.status("neopixel strip")["color_data"] == [[0.5, 0, 0, 0]] * 3)
        client.socket.close()


def test_a_colour_that_changes_while_the_plug_is_pulled_arrives_afterwards():
    with bench(
        LEDS + "[display_template hot]\ntext: {printer.toolhead.estimated_print_time > 12 and 1 or 0}"
    ) as it:
        it.printer.execute("SET_LED_TEMPLATE LED=strip TEMPLATE=hot")
        it.until(lambda: it.printer.hardware.now_print_s() > 11.5)
        assert set(it.world.leds["strip"].levels) == {(0, 0, 0, 0)}
        it.world.boards["mcu"].line.unplug(2)
        it.run_for(12)
        assert it.printer.fault is None and set(it.world.leds["strip"].levels) == {(255, 0, 0, 0)}
