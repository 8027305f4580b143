"""The effector's ringing and tilt, against closed forms."""

import numpy as np
import pytest

from gcode_host.sim.conditions import Conditions, Ringing
from gcode_host.sim.world import World
from machines import load_machine
from tests.rig.support import RIG_CFG


def effector(**conditions):
    return World(load_machine(RIG_CFG), Conditions(**conditions)).effector


def modes_hz(one, place_mm):
    return np.sqrt(np.linalg.eigvalsh(one.stiffness(place_mm))) / (2 * np.pi)


def test_a_nudge_rings_at_the_set_frequency_and_dies_away_as_damped():
    path_mm = np.tile((0.1, 0.0, 20.0), (640, 1))
    path_mm[0, 0] = 0.0
    accel = effector(ringing=Ringing(50.0, 0.05)).follow(path_mm, 1 / 3200)[:, 0]
    tops = np.flatnonzero((accel[1:-1] > accel[:-2]) & (accel[1:-1] > accel[2:]))[1:] + 1
    assert 3200 / np.diff(tops).mean() == pytest.approx(50, abs=0.2)
    assert np.log(accel[tops[0]] / accel[tops[1]]) == pytest.approx(2 * np.pi * 0.05, rel=0.03)


def test_the_modes_move_with_the_effector_and_fall_towards_a_loose_belt():
    tight, loose = effector(), effector(ringing=Ringing(belt_stiffness=(1, 1, 0.5)))
    assert modes_hz(tight, (0, 0, 20))[:2] == pytest.approx([45, 45])
    assert modes_hz(tight, (0, -100, 20))[1] > 51 and modes_hz(tight, (0, 0, 180))[1] < 43
    stiffness = loose.stiffness((0, 0, 20))
    assert stiffness[1, 1] < 0.85 * stiffness[0, 0]  # tower c stands on the Y axis


def test_a_longer_rod_rolls_the_effector_about_the_line_to_its_tower():
    # At the centre only the pair on the Y axis differs. It resists turning about the normal of its own plane.
    rod = np.array([0, 134.4, np.sqrt(269**2 - 134.4**2)]) / 269
    rotation = effector(rod_mismatch_mm=(0, 0, 0.2)).rotation(0.0, 0.0)
    assert abs((rotation @ (46, 0, 0) - (46, 0, 0)) @ rod) == pytest.approx(0.2, rel=0.01)
    assert rotation[2, 1] == pytest.approx(0, abs=1e-4) and abs(rotation[2, 0]) > 1e-3
