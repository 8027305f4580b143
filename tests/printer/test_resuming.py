import errno
import json
import threading
import time
import zlib

import msgspec
import pytest

from gcode_host.errors import InputError
from gcode_host.gcode.source import JobSource
from gcode_host.printer.job import journal as journal_module
from gcode_host.printer.job.journal import Journal
from gcode_host.printer.job.record import Record
from gcode_host.printer.printing import Attendant, print_job
from gcode_host.sim.realtime import serve_terminals
from kinematics.frames import Pose
from tests.printer.hardware.support import machine_with
from tests.printer.support import END, END_MM, START, bench, quick_world, rings

PROBING = """
[probe]
pin: ^PD3
z_offset: 1
[bed_mesh]
mesh_radius: 50
round_probe_count: 3
[homing_override]
gcode:
    G28
    G1 Z0.1 F9000
    G1 Z20
"""


class Owner(Attendant):
    def __init__(self, says_yes=True):
        self.says_yes, self.said, self.asked = says_yes, [], []

    def hear(self, line):
        self.said.append(line)

    def confirm(self, warning):
        self.asked.append(warning)
        return self.says_yes


def interrupted(text, extra="", fed_mm=6, typed="", **conditions):
    """A world whose host was killed and whose power was cut, with the journal as it was at that moment."""
    with bench(extra, **conditions) as it:
        it.start(text)
        it.until_fed(fed_mm / 2)
        it.printer.execute(typed)
        it.until_fed(fed_mm)
        it.printer.journal.close()
        it.printer.journal.write = lambda record: None
        it.world.run_for(1)
        it.world.cut_power(2)
        it.world.run_for(3)
        it.until(lambda: it.printer.fault)
    return it.world


def resume(text, world, extra="", owner=None, **options):
    options = options or {"resume": True}
    return print_job(
        JobSource.from_text(text), machine_with(extra), simulate=world, attendant=owner or Owner(), **options
    )


def assert_whole(result, filament_mm=None, end_mm=END_MM):
    assert result.ok, result.message
    assert result.simulated.final_position == pytest.approx(end_mm, abs=0.03)
    assert result.simulated.filament_mm == pytest.approx(filament_mm or result.report.filament_mm, abs=1.0)
    assert result.simulated.violations == [] and result.simulated.lost_steps == 0


@pytest.mark.parametrize(
    "text",
    [
        rings(),
        START + "G1 X-50 Y0 Z0.3 F9000\nG1 X50 E10 F600\n" + END,
        START + "G1 X40 Y0 Z0.3 F9000\nG3 I-40 J0 E16.75 F900\n" + END,
        START + "G1 X0 Y0 Z0.3 F9000\nG1 X5 E0.5 F300\nG1 Z5\nG1 E12 F60\n" + END,
    ],
    ids=["short moves", "one long move", "an arc", "filament alone"],
)
def test_a_killed_print_is_resumed(text):
    owner = Owner()
    assert_whole(resume(text, interrupted(text), owner=owner))
    assert "Resuming at line" in owner.said[0] and not owner.asked
    assert Journal(machine_with(), is_simulated=True).read() is None


def test_tuning_survives():
    world = interrupted(rings(), typed="SET_GCODE_OFFSET Z=0.1 MOVE=1\nM220 S50\nM104 S212\nM106 S255")
    owner = Owner()
    result = resume(rings(), world, owner=owner)
    assert_whole(result, end_mm=(*END_MM[:2], END_MM[2] + 0.1))
    assert "extruder to 212 °C" in owner.said[0]


def test_the_probed_mesh_survives_and_nothing_skipped_is_run():
    text = rings(start=START + "BED_MESH_CALIBRATE\n", first_z_mm=0.3)
    world = interrupted(text, PROBING, bed_height_mm=lambda x_mm, y_mm: 0.3)
    heights_mm = []

    class Watcher(Owner):
        def attach(self, printer):
            printer.loop.call_every(0.02, lambda: heights_mm.append(world.nozzle_mm[2]))

    result = resume(text, world, PROBING, Watcher())
    assert_whole(result, end_mm=(*END_MM[:2], END_MM[2] + 0.3))
    assert min(heights_mm) > 0.85


def test_a_cooled_bed_is_asked_about():
    world, owner = interrupted(rings()), Owner(says_yes=False)
    world.run_for(600)
    steps = world.step_counts
    result = resume(rings(), world, owner=owner)
    assert "part may be loose" in owner.asked[0] and result.is_resumable and world.step_counts == steps
    assert_whole(resume(rings(), world))


def test_a_changed_job_machine_or_placement_is_refused():
    world = interrupted(rings())
    with pytest.raises(InputError, match="not the job"):
        resume(rings(layers=5), world)
    with pytest.raises(InputError, match="geometry"):
        resume(rings(), world, "[printer]\ndelta_radius: 134.5")
    with pytest.raises(InputError, match="placement"):
        resume(rings(), world, resume=True, placement=Pose(1.0, 0.0))


def test_from_layer():
    result = resume(rings(), quick_world(machine_with()), from_layer=3)
    assert result.simulated.filament_mm == pytest.approx(result.report.filament_mm / 2, abs=0.02)
    assert result.ok and result.simulated.final_position == pytest.approx(END_MM, abs=0.03)
    with pytest.raises(InputError, match="has 4 layers"):
        resume(rings(), True, from_layer=5)


def test_a_torn_write_leaves_the_record_before_it():
    interrupted(rings())
    journal = Journal(machine_with(), is_simulated=True)
    path = journal.path
    whole, line = path.read_bytes(), journal.read().progress.line
    first_end = whole.index(b"\n") + 1
    for end in range(first_end, len(whole), len(whole) // 20):
        path.write_bytes(whole[:end] + bytes(50))
        assert 0 < journal.read().progress.line <= line
    path.write_bytes(bytes(8192))
    with pytest.raises(InputError, match="damaged"):
        journal.read()


@pytest.mark.parametrize(
    ("text", "cause"),
    [(b'{"version": 3}', "format 3"), (b'{"version": 2}', "cannot be read"), (b"\xff{", "cannot be read")],
)
def test_an_unusable_journal_is_named(text, cause):
    interrupted(rings(), fed_mm=1)
    Journal(machine_with(), is_simulated=True).path.write_bytes(b"%08x %s\n" % (zlib.crc32(text), text))
    with pytest.raises(InputError, match=cause):
        resume(rings(), True)


def test_a_stuck_disk_does_not_stall_the_print(monkeypatch):
    is_free = threading.Event()
    monkeypatch.setattr(journal_module, "replace_file", lambda *_: is_free.wait(60))
    with bench() as it:
        it.start()
        it.assert_finishes()
        assert not it.printer.job.recoveries
        is_free.set()


def test_a_full_disk_is_reported_once(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(journal_module, "replace_file", refuse)
    with bench() as it:
        it.start()
        it.until_fed(2)
        it.printer.journal.close()
        it.assert_finishes()
        assert sum("No space left" in line for line in it.said) == 1


def test_each_line_is_a_checksum_and_json():
    interrupted(rings(), fed_mm=1)
    first = Journal(machine_with(), is_simulated=True).path.read_bytes().splitlines()[0]
    values = json.loads(first[9:])
    assert values["version"] == 2 and values["state"]["speed_factor"] == 1


def test_printers_that_share_a_configuration_keep_their_own_journals(tmp_path):
    interrupted(rings(), fed_mm=1)
    machine, port = machine_with(), tmp_path / "first"
    header, progress = Journal(machine, is_simulated=True).read()
    port.touch()
    first, second = (Journal(machine, port=str(tmp_path / name)) for name in ("first", "second"))
    first.write(Record(msgspec.structs.replace(header, port=str(port)), progress))
    first.close()
    second.adopt_orphan()
    assert second.read() is None
    port.unlink()  # It has come back under another name.
    second.adopt_orphan()
    assert second.read().progress == progress and not first.path.exists()


def test_a_new_job_is_not_journalled_at_the_last_one_s_place():
    with bench() as it:
        it.start(rings(layers=1))
        it.assert_finishes()
        it.start(rings(start="M190 S90\n" + START))
        it.run_for(3)
        assert not it.printer.is_resumable and it.printer.job.line == 1


def test_the_towers_hold_while_the_nozzle_is_heated_free_of_the_part():
    world, holding = interrupted(rings()), []
    world.run_for(600)

    class Watcher(Owner):
        def attach(self, printer):
            printer.loop.call_every(0.1, self.look)

        def look(self):
            if world.heaters["extruder"].power:
                holding.append(all(world.motors[f"stepper_{name}"].is_enabled for name in "abc"))

    assert_whole(resume(rings(), world, owner=Watcher()))
    assert holding and all(holding)


def test_the_kill_button_works_while_the_owner_is_being_asked():
    machine = machine_with("[display]\nlcd_type: hd44780\nkill_pin: ^!PG0\n")
    world, reasons = quick_world(machine), []

    class Startled(Owner):
        def confirm(self, warning):
            world.kill_buttons[0].press()
            deadline_s = time.monotonic() + 10
            while world.boards["mcu"].shutdown_reason is None and time.monotonic() < deadline_s:
                time.sleep(0.05)
            reasons.append(world.boards["mcu"].shutdown_reason)
            return True

    with serve_terminals(world) as paths:
        source = JobSource.from_text(rings())
        result = print_job(source, machine, port=str(paths["mcu"]), from_layer=2, attendant=Startled())
    assert reasons == ["Command request"] and result.outcome == "failed" and not any(world.step_counts)


LONG_MOVES = {
    "line": START + "G1 X-50 Y0 Z0.3 F9000\nG1 X50 E20 F300\n" + END,
    "circle": START + "G1 X40 Y0 Z0.3 F9000\nG3 I-40 J0 E16.75 F900\n" + END,
}


@pytest.mark.parametrize("shape", LONG_MOVES)
@pytest.mark.parametrize("earlier", ["", "PAUSE\nRESUME"])
def test_a_job_that_was_stopped_within_a_move_resumes_at_that_very_point(shape, earlier):
    with bench() as it:
        it.start(LONG_MOVES[shape])
        it.until_fed(5)
        it.printer.execute(earlier)
        it.until_fed(10)
    result = resume(LONG_MOVES[shape], it.world)
    assert_whole(result)
    assert result.simulated.filament_mm == pytest.approx(result.report.filament_mm, abs=0.03)


@pytest.mark.parametrize("shape", LONG_MOVES)
def test_a_kill_within_a_move_that_was_paused_earlier_repeats_under_a_second(shape):
    assert_whole(resume(LONG_MOVES[shape], interrupted(LONG_MOVES[shape], fed_mm=12, typed="PAUSE\nRESUME")))


def test_a_job_that_was_stopped_within_a_purge_finishes_it():
    text = START + "G1 X0 Y0 Z0.3 F9000\nG1 X5 E0.5 F300\nG1 Z5\nG1 E12 F60\n" + END
    with bench() as it:
        it.start(text)
        it.until_fed(5)
    assert resume(text, it.world).simulated.filament_mm == pytest.approx(12.5, abs=0.03)


def test_filament_that_parking_drew_back_is_fed_again_by_a_later_host():
    with bench() as it:
        it.start()
        it.until_fed(5)
        it.printer.execute("PAUSE")
    result = resume(rings(), it.world)
    assert result.simulated.filament_mm == pytest.approx(result.report.filament_mm, abs=0.03)
