"""What `serve` checks a job against, and what it tells a front end."""

import re

import pytest

from tests.printer.owner import RINGS, console, printing, serve, state_folder, write_config
from tests.printer.support import START, rings
from tests.server.support import Client, Refused, eventually

SHORT_JOB = "G28\nG1 Z10 F6000\n"


def listen(client):
    client.call("gcode/subscribe_output", response_template={})


def interrupt_a_job(folder):
    with printing(fed_mm=6):
        pass
    (folder / "rings.gcode").write_text(RINGS)
    (folder / "short.gcode").write_text(SHORT_JOB)


def test_a_start_over_an_interrupted_job_is_refused_with_a_prompt_whose_button_starts_it(folder):
    def front_end(client):
        listen(client)
        with pytest.raises(Refused):
            client.run("SDCARD_PRINT_FILE FILENAME=short.gcode")
        lines = console(client)
        assert any("action:prompt_begin" in line for line in lines)
        assert any("action:prompt_show" in line for line in lines)
        assert client.status("toolhead")["homed_axes"] == ""
        client.run("FORGET_JOB\nSDCARD_PRINT_FILE FILENAME=short.gcode")
        client.until("complete")
        assert any(re.search(r"action:prompt_\w*button .*\|.*FORGET_JOB", line) for line in lines)

    interrupt_a_job(folder)
    serve(front_end)


def test_a_new_client_hears_of_an_interrupted_job_only_while_there_is_one(folder):
    def greeting(path):
        client = Client(path)
        with client.socket:
            listen(client)
            return "\n".join(console(client))

    def front_end(client):
        assert "RECOVER_JOB" in greeting(client.path)
        client.run("RECOVER_JOB FILENAME=rings.gcode")
        client.until("paused")
        client.run("CANCEL_PRINT")
        eventually(lambda: not list((state_folder() / "journals").iterdir()))
        assert "RECOVER_JOB" not in greeting(client.path)

    interrupt_a_job(folder)
    serve(front_end)


def test_a_job_is_checked_with_the_offset_that_was_typed(folder):
    def front_end(client):
        client.run("SET_GCODE_OFFSET Z=-0.5")
        with pytest.raises(Refused, match="below-bed"):
            client.run("SDCARD_PRINT_FILE FILENAME=rings.gcode")
        assert client.status("extruder")["target"] == 0

    (folder / "rings.gcode").write_text(RINGS)
    serve(front_end)


MESH = "[probe]\npin: ^PD3\nz_offset: 1\n[bed_mesh]\nmesh_radius: 20\nround_probe_count: 3\n"
GUARD = """
[gcode_macro GUARD]
variable_is_loaded: False
gcode: {% if not is_loaded %}{action_raise_error("Load filament first")}{% endif %}
"""


@pytest.mark.parametrize(
    ("typed", "line"),
    [
        ("G28\nBED_MESH_CALIBRATE PROFILE=fresh", "BED_MESH_PROFILE LOAD=fresh"),
        ("SET_GCODE_VARIABLE MACRO=GUARD VARIABLE=is_loaded VALUE=True", "GUARD"),
    ],
    ids=["a mesh", "a variable"],
)
def test_a_job_may_use_what_was_just_set(folder, typed, line):
    def front_end(client):
        client.run(typed)
        client.run("SDCARD_PRINT_FILE FILENAME=job.gcode")
        client.until("complete")

    write_config(MESH + GUARD)
    (folder / "job.gcode").write_text(f"{SHORT_JOB}{line}\nG1 X5\n")
    serve(front_end)


def refuse_after_a_print(folder):
    """The `print_stats` of a job with two faults."""
    seen = {}

    def front_end(client):
        client.run("SDCARD_PRINT_FILE FILENAME=good.gcode")
        client.until("complete")
        with pytest.raises(Refused):
            client.run("SDCARD_PRINT_FILE FILENAME=bad.gcode")
        seen.update(client.status("print_stats"))

    (folder / "good.gcode").write_text(rings(layers=2, start="G28\nM109 S180\nM83\n", radius_mm=3))
    (folder / "bad.gcode").write_text(START + "G1 Z-3\nG1 Z10\nG29\n")
    serve(front_end)
    return seen


def test_a_refused_job_shows_nothing_of_the_last_one_and_counts_its_faults(folder):
    stats = refuse_after_a_print(folder)
    assert (stats["state"], stats["filename"]) == ("error", "bad.gcode")
    assert not any(stats["info"].values())
    assert "1 in all" not in stats["message"]


def test_a_failed_recovery_adds_no_nameless_job_to_the_history(folder):
    def front_end(client):
        with pytest.raises(Refused):
            client.run("RECOVER_JOB")
        assert client.status("print_stats")["state"] == "standby"

    serve(front_end)


def test_a_mistake_in_the_configuration_is_in_the_log_that_front_ends_offer(folder):
    def front_end(client):
        info = client.call("info")
        assert info["state"] == "error" and "max_velocity" in info["state_message"]
        logs.append(folder / info["log_file"])

    logs = []
    write_config("[printer]\nmax_velocity: fast\n")
    serve(front_end)
    assert "max_velocity" in logs[0].read_text()
