import pytest
from click.testing import CliRunner

from gcode_host.cli import cli
from gcode_host.protocol.frames import FrameReader
from gcode_host.sim.dictionary import simulated_dictionary
from machines import load_machine
from tests.support import REFERENCE_CFG, ROOT

KOSSEL = "anycubic-kossel-plus"


def compile_(job, output, machine=REFERENCE_CFG):
    arguments = ["compile", str(job), "--machine", str(machine), "-o", str(output)]
    return CliRunner().invoke(cli, arguments, catch_exceptions=False)


def test_the_stream_is_whole_frames_that_end_where_the_job_does(tmp_path):
    job, output = tmp_path / "job.gcode", tmp_path / "out"
    job.write_text("G28\nG1 Z10 F6000\nM106 S255\nG1 X30\nG28\nM109 S200\nG1 Z285.6 E1\nM84\n")
    assert compile_(job, output, KOSSEL).exit_code == 0
    reader, dictionary = FrameReader(), simulated_dictionary(load_machine(KOSSEL))
    frames = reader.feed(output.read_bytes())
    assert reader.invalid_bytes == 0
    assert [sequence for sequence, _ in frames] == [number % 16 for number in range(len(frames))]
    commands = [command for _, payload in frames for command in dictionary.decode_commands(payload)]
    names = [name for name, _ in commands]
    assert names[0] == "allocate_oids"
    assert names.index("finalize_config") < names.index("queue_digital_out") < names.index("queue_step")
    assert names.count("queue_digital_out") == 4 + 2 + 4  # enables, the fan, releases
    since_homing = commands[len(names) - names[::-1].index("reset_step_clock") :]
    steps = {}
    for name, fields in since_homing:
        if name == "queue_step":
            steps[fields["oid"]] = steps.get(fields["oid"], 0) + fields["count"]
    assert sorted(steps.values()) == [96, 800, 800, 800]


def test_a_job_with_faults_leaves_the_old_output(tmp_path):
    job, output = tmp_path / "job.gcode", tmp_path / "out"
    job.write_text("G28\nG1 Z10 F6000\nG1 Z-1\nG1 X{a}\n")
    output.write_text("old")
    result = compile_(job, output)
    assert result.exit_code == 1
    assert "below-bed" in result.stderr
    assert "syntax" in result.stderr
    assert (output.read_text(), len(list(tmp_path.iterdir()))) == ("old", 2)


@pytest.mark.parametrize(("name", "cause"), [("job.gcode", "one of the inputs"), ("no/out", "cannot write")])
def test_an_unusable_output(tmp_path, name, cause):
    job = tmp_path / "job.gcode"
    job.write_text("G28\n")
    result = compile_(job, tmp_path / name)
    assert (result.exit_code, job.read_text()) == (2, "G28\n")
    assert cause in result.stderr


def test_an_endless_job_is_refused(tmp_path):
    job = tmp_path / "job.gcode"
    job.write_text("G28\n" + "G1 Z10 F0.01\nG1 Z300\n" * 50)
    result = compile_(job, tmp_path / "out")
    assert (result.exit_code, "60 days" in result.stderr) == (2, True)


def test_threads_do_not_change_the_stream(tmp_path, monkeypatch):
    job = tmp_path / "job.gcode"
    job.write_text((ROOT / "gcode_host/examples/tiny.gcode").read_text().replace("G28", "G28\nM220 S5", 1))
    for threads in (1, 4):
        monkeypatch.setattr("os.cpu_count", lambda threads=threads: threads)
        assert compile_(job, tmp_path / str(threads), KOSSEL).exit_code == 0
    assert (tmp_path / "1").read_bytes() == (tmp_path / "4").read_bytes()
