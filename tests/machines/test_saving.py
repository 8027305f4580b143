import os

import pytest

from machines import ConfigError, load_machine
from machines.saving import save_config
from tests.machines.support import REFERENCE, SAVED_HEADER


def written(tmp_path, data):
    path = tmp_path / "printer.cfg"
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_a_first_save_comments_out_the_old_value_and_keeps_every_other_byte(tmp_path, ending):
    old = (b"# D\xfcse  \n" + REFERENCE.encode()).replace(b"\n", ending)
    path = written(tmp_path, old)
    path.chmod(0o640)
    backup = save_config(path, {"printer": {"delta_radius": "131.25"}})
    block = (SAVED_HEADER + "#*# [printer]\n#*# delta_radius = 131.25\n").encode().replace(b"\n", ending)
    assert path.read_bytes() == old.replace(b"delta_radius", b"#delta_radius") + block
    assert backup.read_bytes() == old
    assert path.stat().st_mode & 0o777 == 0o640
    assert load_machine(path).motion.delta_radius_mm == 131.25


def test_later_saves_replace_add_and_remove_inside_the_block(tmp_path):
    head = REFERENCE + "[delta_calibrate]\nradius: 90\n" + SAVED_HEADER
    path = written(
        tmp_path,
        (head + "#*# [bed_mesh old]\n#*# points =\n#*# \t1, 2\n#*#\n#*# [stepper_b]\n#*# angle = 330.1\n"
        "#*# position_endstop = 371\n#*#\n#*# [stepper_c]\n#*# angle   =   90.5").encode(),
    )  # fmt: skip
    changes = {
        "bed_mesh old": None,
        "stepper_b": {"angle": "329.9", "position_endstop": None, "arm_length": "281"},
        "delta_calibrate": {"points": "\n0, 0\n10, 20"},
    }
    backups = {save_config(path, changes), save_config(path, changes)}
    assert path.read_text() == head + (
        "#*# [stepper_b]\n#*# angle = 329.9\n#*# arm_length = 281\n#*#\n"
        "#*# [stepper_c]\n#*# angle   =   90.5\n"
        "#*#\n#*# [delta_calibrate]\n#*# points =\n#*# \t0, 0\n#*# \t10, 20\n"
    )
    assert len(backups) == 2
    assert load_machine(path).delta_calibration.points_mm == ((0, 0), (10, 20))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"printer": {"max_z_velocity": "5"}}, "more.cfg:2: .* would override"),
        ({"printer": {"delta_radius": "900"}}, "longer than delta_radius"),
        ({"bed_mesh a#b": {"version": "1"}}, "printer.cfg|cannot be written"),
    ],
)
def test_a_save_that_would_not_hold_changes_nothing(tmp_path, changes, message):
    (tmp_path / "more.cfg").write_text("[printer]\nmax_z_velocity: 9\n")
    old = (REFERENCE + "[include more.cfg]\n").encode()
    path = written(tmp_path, old)
    with pytest.raises(ConfigError, match=message):
        save_config(path, changes)
    assert path.read_bytes() == old
    assert len(list(tmp_path.glob("*.cfg"))) == 2


def test_a_link_stays_a_link(tmp_path):
    link = tmp_path / "link.cfg"
    link.symlink_to(written(tmp_path, REFERENCE.encode()))
    save_config(link, {"stepper_b": {"angle": "331"}})
    assert link.is_symlink()
    assert load_machine(tmp_path / "printer.cfg").towers[1].angle_deg == 331


def test_a_bundled_profile_is_never_written():
    with pytest.raises(ConfigError, match="bundled profile"):
        save_config(load_machine("flsun-q5").path, {"printer": {"delta_radius": "100"}})


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid(), reason="only root can save another's file")
def test_a_save_by_root_leaves_the_file_and_its_backup_with_their_owner(tmp_path):
    path = tmp_path / "printer.cfg"
    path.write_text(REFERENCE)
    os.chown(path, 1234, 4321)
    backup = save_config(path, {"printer": {"delta_radius": "131"}})
    assert {(each.stat().st_uid, each.stat().st_gid) for each in (path, backup)} == {(1234, 4321)}
