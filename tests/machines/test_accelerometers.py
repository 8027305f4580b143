import pytest

from tests.machines.support import machine_with

TESTER = "[resonance_tester]\naccel_chip: adxl345\nprobe_points: 0, 0, 20\n"


def test_a_board_that_only_measures_is_not_needed_to_print():
    machine = machine_with(
        "[mcu pi]\nserial: /tmp/x\n[adxl345]\ncs_pin: pi:None\naxes_map: -y, X, z\n" + TESTER
    )
    assert [board.name for board in machine.boards] == ["mcu"]
    assert [board.name for board in machine.all_boards] == ["mcu", "pi"]
    assert machine.accelerometers["adxl345"].axes == ((1, -1), (0, 1), (2, 1))
    assert machine.resonance_tester.chips == {"x": "adxl345", "y": "adxl345"}
    assert not machine.ignored


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ("[adxl345]\ncs_pin: PC1\nrate: 1234", "must be one of"),
        ("[adxl345]\ncs_pin: gone:PC1", "there is no [mcu gone]"),
        ("[adxl345]\ncs_pin: PC1\naxes_map: x, y", "three axes"),
        ("[adxl345]", "cs_pin"),
        ("[mcu head]\ncanbus_uuid: 12\n[adxl345]\ncs_pin: head:PC1", "CAN"),
    ],
)
def test_a_mistake_sets_the_accelerometer_aside_and_stops_no_print(sections, cause):
    machine = machine_with(f"{sections}\n{TESTER}")
    machine.require_printable()
    assert not machine.accelerometers and machine.resonance_tester is None
    assert len(machine.all_boards) == 1
    assert any(cause in str(remark) for remark in machine.ignored)
