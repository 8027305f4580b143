"""The simulated board does what real firmware does: every test here runs on both."""

import pytest

from gcode_host.link.serial_port import SerialConnector, SystemClock
from gcode_host.sim.conditions import Conditions
from gcode_host.sim.world import World
from machines import load_machine
from tests.rig.support import RIG_CFG, firmwares_for
from tests.sim.bare_host import ENDSTOP, FREE_OID, HEATER, STEPPER, TRIGGER, BareHost
from tools.rig import Rig


@pytest.fixture(
    params=["current", "0.11", *firmwares_for("atmega2560")], ids=lambda one: getattr(one, "name", one)
)
def host(request, tmp_path):
    if isinstance(request.param, str):
        world = World(load_machine(RIG_CFG), Conditions(firmware=request.param, uptime_s=268))
        yield BareHost(world.connectors["mcu"].open(), world)
        return
    with Rig(request.param, tmp_path, "--skip", "264") as rig:
        port = SerialConnector(str(rig.port), 250_000).open()
        yield BareHost(port, SystemClock())
        port.close()


def heat(host, delay_s):
    return f"queue_digital_out oid={HEATER} clock={host.after(delay_s)} on_ticks=1"


def run(interval, count, add=0):
    return f"queue_step oid={STEPPER} interval={interval} count={count} add={add}"


def start(host, delay_s):
    return f"reset_step_clock oid={STEPPER} clock={host.after(delay_s)}"


MISTAKES = {
    "step in the past": ("Timer too close", lambda host: [start(host, -0.1), run(1000, 1)]),
    "step too far ahead": ("Timer too close", lambda host: [start(host, 1), run(2**31, 1)]),
    "output in the past": ("Timer too close", lambda host: [heat(host, -0.1)]),
    "no steps": ("Invalid count parameter", lambda host: [start(host, 1), run(1000, 0)]),
    "clock reset early": (
        "Can't reset time when stepper active",
        lambda host: [start(host, 1), run(1000, 5), start(host, 2)],
    ),
    "steps too fast": ("Rescheduled timer in the past", lambda host: [start(host, 0.2), run(20, 4000)]),
    "heater forgotten": ("Missed scheduling of next digital out event", lambda host: [heat(host, 0.2)]),
    "heater update late": (
        "Scheduled digital out event will exceed max_duration",
        lambda host: [heat(host, 0.2), heat(host, 0.9)],
    ),
    "update over a queue": (
        "update_digital_out not valid with active queue",
        lambda host: [heat(host, 1), f"update_digital_out oid={HEATER} value=0"],
    ),
    "emergency stop": ("Command request", lambda host: ["emergency_stop"]),
    "second setup": ("oids already allocated", lambda host: ["allocate_oids count=3"]),
    "late object": ("Can't assign oid", lambda host: [f"config_trsync oid={FREE_OID}"]),
    "wrong object": ("Invalid oid type", lambda host: [f"set_next_step_dir oid={HEATER} dir=1"]),
    "needless clearing": ("Shutdown cleared when not shutdown", lambda host: ["clear_shutdown"]),
    "unknown command": ("Invalid command", lambda host: [b"\x83\x00"]),
    "command cut short": ("Command parser error", lambda host: [host.encode(run(1, 1))[:2]]),
    "attached twice": (
        "Can't add signal that is already active",
        lambda host: [f"stepper_stop_on_trigger oid={STEPPER} trsync_oid={TRIGGER}"] * 2,
    ),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistake_shuts_the_board_down(host, mistake):
    reason, commands = MISTAKES[mistake]
    host.configure()
    host.send(*commands(host))
    assert host.shutdown_reason() == reason
    assert host.ask("config", "get_config")["is_shutdown"] == 1
    refusal = host.ask("is_shutdown", f"stepper_get_position oid={STEPPER}")
    assert host.dictionary.shutdown_reason(refusal["static_string_id"]) == reason


def test_wrong_add_with_a_long_pulse_falls_too_far_behind(host):
    host.configure(pulse_ticks=800)
    host.send(start(host, 0.2), run(2000, 60, -30), run(200, 1))
    assert host.shutdown_reason() == "Stepper too far in past"


def test_queue_holds_move_count_and_the_running_command(host):
    host.configure()
    slots = host.ask("config", "get_config")["move_count"]
    host.send(start(host, 60))
    for _ in range((slots + 1) // 10):
        host.send(*[run(50, 1)] * 10)
    host.send(*[run(50, 1)] * ((slots + 1) % 10))
    assert host.shutdown_reason(0.05) is None
    host.send(run(50, 1))
    assert host.shutdown_reason() == "Move queue overflow"


@pytest.mark.parametrize(("rate_hz", "reason"), [(28_000, None), (34_000, "Rescheduled timer in the past")])
def test_three_towers_have_a_top_step_rate(host, rate_hz, reason):
    host.configure(
        "config_stepper oid=7 step_pin=PF6 dir_pin=PF7 invert_step=0 step_pulse_ticks=32",
        "config_stepper oid=8 step_pin=PL3 dir_pin=PL1 invert_step=0 step_pulse_ticks=32",
    )
    for oid in (STEPPER, 7, 8):
        host.step(12_000, host.hz // rate_hz, direction=1, oid=oid)
    assert host.shutdown_reason(1) == reason


def test_sensor_reads_room_temperature_and_guards_its_range(host):
    host.configure()
    host.query_sensor(most=7000)
    assert host.shutdown_reason() == "ADC out of range"
    assert host.sensor_sum() == pytest.approx(8 * 1023 * 100 / 104.7, abs=8)
    reports = len(host.all_heard("analog_in_state"))
    host.listen(0.5)
    assert len(host.all_heard("analog_in_state")) > reports


def test_homing_stops_at_the_switch_and_discards_steps_until_the_clock_is_reset(host):
    host.configure()
    host.send(
        f"trsync_start oid={TRIGGER} report_clock=0 report_ticks=0 expire_reason=9",
        f"stepper_stop_on_trigger oid={STEPPER} trsync_oid={TRIGGER}",
        f"endstop_home oid={ENDSTOP} clock={host.after(0.15)} sample_ticks=240 sample_count=4 rest_ticks=1500"
        f" pin_value=1 trsync_oid={TRIGGER} trigger_reason=1",
    )
    host.step(6000, 3000)
    assert host.listen(3, lambda: host.all_heard("trsync_state"))
    assert host.position() == -60 * 80
    assert host.ask("trsync_state", f"trsync_trigger oid={TRIGGER} reason=2")["trigger_reason"] == 1
    assert host.ask("endstop_state", f"endstop_query_state oid={ENDSTOP}")["pin_value"] == 1
    host.send(run(1000, 5))
    host.step(7, direction=1)
    assert host.shutdown_reason(0.4) is None
    assert host.position() == -60 * 80 + 7


def test_timeout_stops_a_move(host):
    host.configure()
    clock = host.after(0.2)
    host.send(
        f"trsync_start oid={TRIGGER} report_clock=0 report_ticks=0 expire_reason=9",
        f"stepper_stop_on_trigger oid={STEPPER} trsync_oid={TRIGGER}",
        f"trsync_set_timeout oid={TRIGGER} clock={clock + 100 * 20_000 + 10 * 100 * 99 // 2 + 9000}",
        f"reset_step_clock oid={STEPPER} clock={clock}",
        run(20_000, 500, 10),
    )
    assert host.listen(1, lambda: host.all_heard("trsync_state"))
    assert host.all_heard("trsync_state")[0]["trigger_reason"] == 9
    assert host.position() == -100


def test_damage_draws_one_nak_and_a_duplicate_is_not_run(host):
    frame = host.frame("get_clock")
    expected = (host.sequence - 1) % 16
    host.acks.clear()
    host.port.write(b"\x07\x55\x01\x02\x03\x7e" * 3)
    host.listen(0.2)
    assert host.acks == [expected]
    host.port.write(b"\x7e" + frame + frame)
    host.listen(0.2)
    assert host.acks == [expected, host.sequence % 16, host.sequence % 16]
    assert len(host.all_heard("clock")) == 1


def test_responses_are_dropped_when_the_output_buffer_is_full(host):
    host.port.write(host.frame(*["get_uptime"] * 20))
    host.listen(0.3)
    # Current firmware also mangles frames in a full buffer, so how many survive varies.
    assert 0 < len(host.all_heard("uptime")) < 20


def test_reset_starts_afresh(host):
    host.configure()
    host.port.write(host.frame("reset"))
    host.heard.clear()
    assert host.listen(2, lambda: host.all_heard("starting"))
    host.sequence = 0
    assert host.ask("config", "get_config")["is_config"] == 0
    assert host.after(0) < 2 * host.hz
