"""Servos, the Smart Effector, pins that are several, shared or virtual, and the extruder's gearing."""

import pytest

from gcode_host.errors import HostError
from gcode_host.gcode.source import JobSource
from gcode_host.printer.printing import print_job
from machines import ConfigError
from tests.gcode.support import macro
from tests.printer.hardware.support import machine_with
from tests.printer.support import bench, rings
from tests.printer.test_resuming import Owner, interrupted

SERVO = "[servo arm]\npin: PC0\nmaximum_servo_angle: 90\ninitial_angle: 45\n"


def test_a_servo_gets_its_pulses():
    with bench(SERVO) as it:
        pulses_ms = []
        for words in ("", "ANGLE=90", "ANGLE=500", "WIDTH=0.0012", "WIDTH=0"):
            it.printer.execute(words and f"SET_SERVO SERVO=arm {words}")
            it.run_for(1)
            pulses_ms.append(it.world.servos["arm"].pulse_s * 1000)
        assert pulses_ms == pytest.approx([1.5, 2, 2, 1.2, 0], abs=0.001)


def test_a_multi_pin_drives_and_guards_every_pin():
    sections = (
        "[multi_pin beds]\npins: PC0, !PC1\n[heater_bed]\nheater_pin: multi_pin:beds\n"
        "[multi_pin fans]\npins: PC2, !PC3\n[fan]\npin: !multi_pin:fans\n"
        "[multi_pin power]\npins: PC4, PC5\n[extruder]\nenable_pin: !multi_pin:power\n"
    )
    with bench(sections) as it:
        job, pins = it.start(), it.world.boards["mcu"].pins
        it.until(lambda: job.layer == 2)
        assert [pins["PC2"].duty, pins["PC3"].duty] == pytest.approx([127 / 255, 128 / 255], abs=1e-4)
        it.assert_finishes()
        it.printer.execute("M140 S100")
        it.run_for(2)
        assert (pins["PC0"].duty, pins["PC1"].duty) == (1, 0)
        it.world.run_for(4)
        assert (pins["PC0"].duty, pins["PC1"].duty) == (0, 1)


def test_a_duplicated_pin_serves_both_its_uses():
    sections = (
        "[duplicate_pin_override]\npins: PK5, PC0\n"
        "[temperature_sensor twin]\nsensor_pin: PK5\nsensor_type: EPCOS 100K B57560G104F\n"
        "[filament_switch_sensor runout]\nswitch_pin: PC0\n"
        "[gcode_button also]\npin: PC0\npress_gcode:\nrelease_gcode: M118 released\n"
    )
    with bench(sections) as it:
        status = it.printer.interpreter.status.get
        it.printer.execute("M109 S100")
        assert status("temperature_sensor twin")["temperature"] > 90
        it.world.buttons["also"].press()
        it.run_for(1)
        it.world.buttons["also"].press(False)
        it.run_for(1)
        assert it.has_said("released") and not status("filament_switch_sensor runout")["filament_detected"]


def test_a_heaters_pin_is_never_shared():
    with pytest.raises(ConfigError, match="hold the heater on"):
        machine_with("[duplicate_pin_override]\npins: PB4\n[output_pin on]\npin: PB4").require_printable()


def test_virtual_pins_are_variables():
    sections = (
        "[virtual_pins]\n[output_pin knob]\npin: virtual_pin:knob\npwm: True\nscale: 10\n"
        "[filament_switch_sensor toggle]\nswitch_pin: virtual_pin:toggle\n"
    ) + macro("TELL", "M118 knob {printer['output_pin knob'].value}")
    with bench(sections) as it:
        it.start(rings(between={2: "SET_PIN PIN=knob VALUE=4\nTELL"}))
        it.assert_finishes()
        assert it.has_said("knob 0.4")


def test_the_smart_effector_is_programmed_and_rests_before_it_probes():
    machine = "[smart_effector]\npin: ^PC0\ncontrol_pin: !PC1\nz_offset: 0.5\nrecovery_time: 0\n"
    with bench(machine) as it:
        memory = it.world.effector_memory
        for sensitivity in (0, 77, 255):
            it.printer.execute(f"SET_SMART_EFFECTOR SENSITIVITY={sensitivity}")
            it.run_for(0.1)
            assert memory.sensitivity == sensitivity
        it.printer.execute("RESET_SMART_EFFECTOR\nG28")
        assert memory.sensitivity == 50
        durations_s = []
        for setting in ("RECOVERY_TIME=0", "RECOVERY_TIME=3", "RECOVERY_TIME=0 ACCEL=1"):
            it.printer.execute(f"SET_SMART_EFFECTOR {setting}\nG1 Z5 F6000\nM400")
            start_s = it.world.now_s()
            it.printer.execute("PROBE")
            durations_s.append(it.world.now_s() - start_s)
            assert it.world.nozzle_mm[2] == pytest.approx(0.5, abs=0.02)
        assert [each - durations_s[0] for each in durations_s[1:]] == pytest.approx(
            [3, 2 * 5**0.5 - 1 - 0.9], abs=0.3
        )


def test_a_new_rotation_distance_changes_the_steps_and_not_the_limits():
    with bench("[extruder]\nrotation_distance: 30\nmax_extrude_only_distance: 50") as it:
        it.printer.execute(
            "M109 S200\nM83\nG1 E10 F600\nSET_EXTRUDER_ROTATION_DISTANCE EXTRUDER=extruder DISTANCE=24"
        )
        it.printer.execute("G1 E50\nM400")
        assert it.world.filament_mm == pytest.approx(10 + 50 * 30 / 24, abs=0.02)
        with pytest.raises(HostError, match="change rotation_distance"):
            it.printer.execute("SET_EXTRUDER_ROTATION_DISTANCE DISTANCE=1")


def test_gearing_and_a_servo_outlast_a_power_cut():
    sections = SERVO + "[extruder]\nrotation_distance: 30"
    text = rings(between={1: "SET_EXTRUDER_ROTATION_DISTANCE DISTANCE=20\nSET_SERVO SERVO=arm ANGLE=0"})
    world, pulses_s = interrupted(text, sections), []
    world.servos["arm"]._pin.listeners.append(lambda: pulses_s.append(world.servos["arm"].pulse_s))
    result = print_job(
        JobSource.from_text(text), world.machine, simulate=world, resume=True, attendant=Owner()
    )
    assert result.ok, result.message
    assert world.filament_mm == pytest.approx(1.5 * 4 * 4.187, abs=1.5)
    assert pulses_s[-2:] == pytest.approx([0.001, 0])


def test_what_is_ignored_and_what_needs_serve_are_said_once():
    sections = "[autotune_tmc stepper_a]\n[autotune_tmc stepper_b]\n" + macro(
        "SHOT", "{action_call_remote_method('frame')}"
    )
    owner = Owner()
    result = print_job(
        JobSource.from_text("SHOT\nSHOT\n"), machine_with(sections), simulate=True, attendant=owner
    )
    assert result.ok, result.message
    assert sum("[autotune_tmc stepper_a] and 1 more" in line for line in owner.said) == 1
    assert sum("frame" in line and "serve" in line for line in owner.said) == 1
