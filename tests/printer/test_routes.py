"""Every request does the same, whichever route it takes, in every state of a job.

The default run takes every eleventh case of the matrix, and GCODE_HOST_LONG_TESTS=1 all of them.
"""

import itertools
import signal

import pytest

from gcode_host import api
from gcode_host.errors import HostError
from tests.printer.owner import (
    assert_finishes_whole,
    assert_resumes_whole,
    assert_whole,
    idle,
    pause,
    reset_board,
    serve,
    some,
    square,
    write_config,
)
from tests.printer.support import END, START
from tests.server.support import Refused, eventually
from tools.soak.jobs import macro

COMMANDS = {"pause": "PAUSE", "resume": "RESUME", "cancel": "CANCEL_PRINT", "restart": "FIRMWARE_RESTART"}
CODES = {"pause": "M25", "resume": "M24"}
SIGNALS = {"pause": signal.SIGUSR1, "resume": signal.SIGUSR2}
RUNNING = ["heating", "printing", "inside a macro"]
PAUSED = ["paused", "paused after a reset", "paused with a cooled bed"]


def wiring(command):
    return (
        macro("ASK", f"M117 asking\n{command}")
        + f"[gcode_button ask]\npin: ^PC2\npress_gcode: {command}\n"
        + f"[delayed_gcode ask]\ngcode: {command}\n"
    )


def job_with(own_line="", macro_line=""):
    """A layer of the job's own, one from a nested macro, and another of its own."""
    macros = macro("LAYER", f"G1 Z0.6\n{macro_line}\nLOOP") + macro("LOOP", square(0, speed_mm_s=12))
    return f"{START}G1 Z0.3 F6000\n{square(0)}{own_line}\nLAYER\nG1 Z0.9\n{square(0)}{END}", macros


JOB, MACROS = job_with()


def press(it):
    button = it.world.buttons["ask"]
    button.press()
    it.world.at(it.world.now_s() + 0.2, lambda: button.press(False))


ROUTES = {
    "typed": lambda it, request: it.printer.submit(COMMANDS[request]),
    "later line": lambda it, request: it.printer.submit(f"M117 asking\n{COMMANDS[request]}"),
    "macro": lambda it, request: it.printer.submit("ASK"),
    "button": lambda it, request: press(it),
    "timer": lambda it, request: it.printer.submit("UPDATE_DELAYED_GCODE ID=ask DURATION=0.1"),
    "M code": lambda it, request: it.printer.submit(CODES[request]),
    "signal": lambda it, request: signal.raise_signal(SIGNALS[request]),
    "method": lambda it, request: getattr(it.printer, request)(),
}


def exists(request, route, state):
    if route in ("M code", "signal"):
        return request in CODES
    if route == "method":
        return request != "restart"
    # A board that is shut down reads no button, and no timer may start it.
    return not (route in ("button", "timer") and state == "paused after a reset")


MATRIX = [case for case in itertools.product(COMMANDS, ROUTES, ["none", *RUNNING, *PAUSED]) if exists(*case)]


def bring_to(it, state):
    it.run_for(0.5)
    if state == "none":
        return
    it.start(JOB)
    if state == "heating":
        it.until(lambda: it.world.heaters["extruder"].power)
        return
    it.until_fed(2.2 if state == "inside a macro" else 0.9)
    if state == "paused after a reset":
        reset_board(it)
    elif state in PAUSED:
        pause(it)
    if state == "paused with a cooled bed":
        it.until(lambda: it.world.temperature_c("heater_bed") < 38)


def ask(it, request, route):
    ROUTES[route](it, request)
    it.run_for(4)


def expect_nothing(it, state):
    it.run_for(2)
    assert it.printer.state in ("standby", "cancelled") and it.heaters_are_off
    assert not any(it.world.step_counts)


def expect_paused(it, state):
    assert it.printer.state == "paused", it.said
    it.until(lambda: it.printer.is_idle)
    fed_mm = it.world.filament_mm
    it.run_for(3)
    assert (it.printer.state, it.world.filament_mm) == ("paused", fed_mm)
    if state != "paused after a reset":
        assert it.world.nozzle_mm[2] > 2
    if state == "paused with a cooled bed":
        ask(it, "resume", "typed")
    it.printer.resume()
    assert_finishes_whole(it, JOB)


def expect_cancelled(it, state):
    assert it.printer.state == "cancelled" and not it.printer.is_resumable, it.said
    it.run_for(3)
    assert it.heaters_are_off and it.world.filament_mm < 4
    if state not in ("heating", "paused after a reset"):
        assert it.world.nozzle_mm[2] > 2
    assert_whole(it.world, JOB, is_finished=False)


@pytest.mark.parametrize(("request_", "route", "state"), some(MATRIX, 11))
def test_a_request(request_, route, state):
    cools = "[idle_timeout]\ntimeout: 5\ngcode: TURN_OFF_HEATERS\n" if "cooled" in state else ""
    with idle(MACROS + wiring(COMMANDS[request_]) + cools) as it:
        bring_to(it, state)
        it.said.clear()
        ask(it, request_, route)
        match request_, state:
            case _, "none":
                expect_nothing(it, state)
            case "cancel", _:
                expect_cancelled(it, state)
            case "pause", _:
                expect_paused(it, state)
            case "resume", "paused with a cooled bed":
                assert it.printer.state == "paused" and it.heaters_are_off and it.has_said("bed")
                ask(it, request_, route)
                assert_finishes_whole(it, JOB)
            case "restart", "paused after a reset":
                assert not it.has_said("!!")
            case "restart", _ if state in PAUSED:
                assert it.has_said("!!")
                expect_paused(it, state)
            case _:
                assert it.has_said("!!") == (request_ == "restart")
                assert_finishes_whole(it, JOB)
    if (request_, state) == ("restart", "paused after a reset"):
        assert_resumes_whole(it.world, JOB)


@pytest.mark.parametrize("place", ["own_line", "macro_line"])
@pytest.mark.parametrize("command", some(["PAUSE", "M25", "M600", "RESUME", "M24", "CANCEL_PRINT"], 5))
def test_a_request_in_the_job_itself(command, place):
    text, macros = job_with(**{place: command})
    with idle(macros) as it:
        it.start(text)
        it.until(lambda: it.printer.state != "printing" and it.printer.is_idle)
        if command in ("RESUME", "M24"):
            assert it.printer.state == "complete"
            return
        assert it.world.trail["filament_mm"].max() == pytest.approx(2, abs=0.03)  # the first layer
        assert it.world.nozzle_mm[2] > 2
        if command == "CANCEL_PRINT":
            assert it.printer.state == "cancelled" and not it.printer.is_resumable
            return
        assert it.printer.state == "paused"
        it.printer.resume()
        it.until(lambda: it.printer.job.outcome)
    it.world.extra = MACROS
    assert_whole(it.world, JOB)


@pytest.mark.parametrize("place", ["own_line", "macro_line"])
@pytest.mark.parametrize("command", ["RESTART", "FIRMWARE_RESTART", "SDCARD_PRINT_FILE FILENAME=other.gcode"])
def test_a_job_that_would_restart_the_host_or_start_another_fails_its_check(command, place):
    text, macros = job_with(**{place: command})
    with idle(macros) as it:
        assert not api.check(api.JobSource.from_text(text), it.world.machine).ok


@pytest.mark.parametrize("state", some([*RUNNING, *PAUSED[:2]], 3))
def test_a_second_job_is_refused(state):
    with idle(MACROS) as it:
        bring_to(it, state)
        with pytest.raises(HostError):
            it.start(JOB)
        it.printer.resume()
        assert_finishes_whole(it, JOB)


START_LINE = "SDCARD_PRINT_FILE FILENAME=job.gcode"


@pytest.mark.parametrize(
    "script",
    some([START_LINE, f"M117 asking\n{START_LINE}", "ASK", "UPDATE_DELAYED_GCODE ID=ask DURATION=0.1"], 4),
)
def test_a_front_end_starts_a_job_only_when_there_is_none(folder, script):
    def start(client):
        try:
            client.run(script)
        except Refused:
            return
        asked_s = client.call("objects/query", objects={})["eventtime"]
        eventually(lambda: client.call("objects/query", objects={})["eventtime"] > asked_s + 3)

    def front_end(client):
        client.run("SDCARD_PRINT_FILE FILENAME=slow.gcode")
        for state, then in (("printing", "PAUSE"), ("paused", "CANCEL_PRINT")):
            client.until(state)
            start(client)
            assert (client.until(state)["filename"]) == "slow.gcode"
            client.run(then)
        client.until("cancelled")
        start(client)
        assert client.until("complete")["filename"] == "job.gcode"

    write_config(wiring(START_LINE))
    (folder / "slow.gcode").write_text("G28\nG1 Z10 F6000\n" + "G1 X20 F60\nG1 X0\n" * 1000)
    (folder / "job.gcode").write_text("G28\nG1 Z10 F6000\n")
    serve(front_end)
