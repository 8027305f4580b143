import math
import random
from functools import reduce
from operator import xor

import numpy as np
import pytest

from gcode_host.extras import new_interpreter
from gcode_host.gcode import scanner
from gcode_host.gcode.syntax import Refusal, grammar, parse_line
from gcode_host.motion.moves import Fault
from kinematics.frames import Pose
from tests.motion.support import START, chunks_of, interpret, machine_with

LOW = START + "G1 Z10 F3000\n"


def checksummed(line):
    return f"{line}*{reduce(xor, line.encode())}"


@pytest.mark.parametrize(
    ("lines", "end_mm"),
    [
        ("G1 X-.381 Y+0.5", (-0.381, 0.5, 10, 0)),
        ("G1X10E1", (10, 0, 10, 1)),
        ("(a (b) c) g01 x 1. (d; e) Y2 ; Z9", (1, 2, 10, 0)),
        (checksummed("N7 G1 X3 ") + " ; *9", (3, 0, 10, 0)),
        ("G1 X1.23456789012345678901234", (1.2345678901234568, 0, 10, 0)),
        ("G1 X5\nG92 X1 E7\nM82\nG1 X2 E7.5", (6, 0, 10, 0.5)),
        ("G1 X5\nG92\nG1 X1 Y1 Z1", (6, 1, 11, 0)),
        ("G92 Z0\nG28\nG1 Z5", (0, 0, 5, 0)),
        ("M82\nG91\nG1 X1 E1\nG1 X1 E1", (2, 0, 10, 2)),
        ("M82\nG1 E2\nM221 S50\nG1 E4", (0, 0, 10, 3)),
        ("G20\nG1 X1 E.1", (25.4, 0, 10, 2.54)),
        ("SET_GCODE_OFFSET Z=0.2\nG1 X1", (1, 0, 10, 0)),
        ("SET_GCODE_OFFSET Z=0.2\nSET_GCODE_OFFSET Z_ADJUST=0.1\nG1 Z1", (0, 0, 1.3, 0)),
        ("SET_GCODE_OFFSET Z=0.2\nG91\nG1 Z1", (0, 0, 11, 0)),
        ("SET_GCODE_OFFSET X=2 MOVE=1", (2, 0, 10, 0)),
    ],
)
def test_where_a_job_ends(lines, end_mm):
    moves, faults = interpret(LOW + lines)
    assert not faults
    assert moves["end_mm"][-1] == pytest.approx(end_mm, abs=1e-12)


@pytest.mark.parametrize(
    ("line", "kind", "cause"),
    [
        ("G1 X", "syntax", "needs a number"),
        ("G1 X1 X2", "syntax", "twice"),
        ("G1 X1 F0", "syntax", "feed"),
        ("G1 X1E3", "syntax", "exponent"),
        ("G1 X1,5", "syntax", "comma"),
        ("G1 X1.2.3", "syntax", "cannot read"),
        ("G1 X1 2", "syntax", "cannot read"),
        ("G1 X[width]", "syntax", "placeholder"),
        ("G1 X12345678901", "syntax", "9 digits"),
        ("G1\u00a0X1", "syntax", "U+00A0"),
        ("G1 X1 (open", "syntax", "not closed"),
        ("G90 G1 X1", "syntax", "own line"),
        ("N3 G1 X1*1", "syntax", "checksum"),
        ("G1 X1*63", "syntax", "line number"),
        ("G1 X1 A5", "unsupported", "no A"),
        ("G2 X5", "syntax", "centre"),
        ("G2 X5 I1 R3", "syntax", "both"),
        ("G2 X50 R3", "syntax", "radius"),
        ("G2 I1 P3", "unsupported", "turns"),
        ("G2 I9999", "unsupported", "limit"),
    ],
)
def test_a_refused_line_says_why_and_changes_nothing(line, kind, cause):
    moves, faults = interpret(f"{LOW}{line}\nG1 Y1")
    assert [fault[:2] for fault in faults] == [(5, kind)]
    assert cause in faults[0][2]
    assert (len(moves), moves["end_mm"][-1].tolist(), moves["speed_mm_s"][-1]) == (2, [0, 1, 10, 0], 50)


@pytest.mark.parametrize("line", ["G1 X{},5", "G5 X{}", "TAKE_FRAME N={}", "G1 X{} F0", "N{} G1 X1*999"])
def test_faults_of_one_shape_are_counted(line):
    chunks = chunks_of(LOW + checksummed("N1 G1 X1") + "\n" + "\n".join(map(line.format, range(1000))))
    faults = [event for chunk in chunks for _, _, event in chunk.events if isinstance(event, Fault)]
    assert sum(fault.count for fault in faults) == 1000
    assert len(faults) < 5


@pytest.mark.parametrize(
    ("lines", "centre_mm", "via_mm"),
    [
        ("G2 X20 I10", (10, 0, 10), (10, 10, 10)),
        ("G3 X20 I10", (10, 0, 10), (10, -10, 10)),
        ("G2 X10 Y10 R10", (10, 0, 10), (10 - 50**0.5, 50**0.5, 10)),
        ("G2 X10 Y10 R-10", (0, 10, 10), (-10, 10, 10)),
        ("G3 J10", (0, 10, 10), (0, 20, 10)),
        ("G18\nG2 X20 I10", (10, 0, 10), (10, 0, 0)),
        ("G19\nG2 Y20 J10", (0, 10, 10), (0, 10, 20)),
    ],
)
def test_arcs_stay_on_their_circle(lines, centre_mm, via_mm):
    chords = interpret(LOW + lines + " E3")[0][1:]
    middles_mm = (chords["start_mm"] + chords["end_mm"])[:, :3] / 2
    assert np.linalg.norm(chords["end_mm"][:, :3] - centre_mm, axis=1) == pytest.approx(10)
    assert np.linalg.norm(middles_mm - centre_mm, axis=1).min() > 10 - 0.0051
    assert np.linalg.norm(middles_mm - via_mm, axis=1).min() < 0.4
    assert chords["end_mm"][-1, 3] == pytest.approx(3)


def test_an_arc_off_its_circle_goes_round_and_then_straight():
    chords = interpret(LOW + "G2 X25 I10")[0][1:]
    assert np.hypot(chords["end_mm"][:-1, 0] - 10, chords["end_mm"][:-1, 1]) == pytest.approx(10)
    assert chords["end_mm"][-1, :2].tolist() == [25, 0]


def test_placement_moves_the_job_but_not_the_machines_macros():
    macro = "[gcode_macro PARK]\ngcode: G1 X1 Y2\n"
    moves, _ = interpret(LOW + "G1 X10 Y0\nG1 Y3\nPARK", macro, placement=Pose(5, 5, 90))
    assert moves["end_mm"][:, :2].tolist() == [[0, 0], [5, 15], [2, 15], [1, 2]]


def test_placement_is_rigid_from_the_first_move_after_homing():
    moves, _ = interpret(LOW + "G1 X10\nG1 Y3", placement=Pose(5, 5))
    assert moves["end_mm"][:, :2].tolist() == [[0, 0], [15, 5], [15, 8]]


@pytest.mark.parametrize("note", ["", ";LAYER:1\n", "; layer_change\n;LAYER:1\n"])
def test_layers(note):
    layers = "".join(f"{note}G1 Z{z}\nG1 X9 E.1\nG1 Z3\nG1 X0\n" for z in (0.2, 0.4, 0.6))
    moves, _ = interpret(LOW + "G1 Z.3\nG1 Y9 E.1\n" + layers)
    assert moves["layer"][moves["end_mm"][:, 3] > moves["start_mm"][:, 3]].tolist() == [1, 1, 2, 3]


def test_lines_of_one_shape_may_be_different_commands():
    renamed = "[gcode_macro G92]\nrename_existing: G92.1\ngcode: G92.1 {rawparams}\n"
    moves, faults = interpret(LOW + "N1 M300 S1\nN2 M220 S50\nN-1 G1 X1\nN-2 G1 X2\nG92 X0\nG1 X1", renamed)
    assert not faults
    assert (moves["end_mm"][1:, 0].tolist(), moves["speed_mm_s"][-1]) == ([1, 2, 3], 25)


def test_parameters():
    command = parse_line(b'start_print Bed=60 NAME="PLA; Plus" AREA=[[1,2]] EMPTY= ; comment')
    assert command.name == "START_PRINT"
    assert command.parameters() == {"BED": "60", "NAME": "PLA; Plus", "AREA": "[[1,2]]", "EMPTY": ""}
    with pytest.raises(Refusal, match="NAME=value"):
        parse_line(b"START_PRINT 60").parameters()


def random_line(dice):
    def number():
        digits = str(dice.randrange(10 ** dice.choice([1, 2, 2, 11]))).zfill(dice.choice([1, 3]))
        return dice.choice(["", "", "-", "+"]) + dice.choice(
            [digits, f"{digits}.", f".{digits}", f"{dice.random() * 99:f}"]
        )

    gap = dice.choice(["", " ", " ", "\t ", " (note) "])
    words = [
        letter + dice.choice(["", "", " "]) + number() for letter in dice.sample("XYZxE", dice.randrange(4))
    ]
    line = gap.join([dice.choice(["G1", "g0", "G01", "G1.", "G1.0"]), *words])
    if dice.random() < 0.2:
        line = checksummed(f"N{dice.randrange(99)} {line}")
    if dice.random() < 0.3:
        place = dice.randrange(len(line) + 1)
        line = line[:place] + dice.choice("()*;.-+ 7,Ee%é\0") + line[place + dice.randrange(2) :]
    return line + dice.choice(["", " ", ";X5"])


@pytest.mark.parametrize("seed", range(4))
def test_the_fast_parser_agrees_with_lark_on_every_line(seed):
    dice = random.Random(seed)
    lines = [random_line(dice) for _ in range(3000)]
    shaped, plain = new_interpreter(machine_with()), new_interpreter(machine_with())
    # With every slot taken, no line has a shape, and the grammar reads each one.
    plain._shapes._digests[: scanner.SHAPE_SLOTS] = -1
    accepted = 0
    for line in lines:
        block = f"G1 X0 Y0 Z0\nG92 E0\n{line}\n".encode()
        fast, slow = (list(each.run([block])) for each in (shaped, plain))
        refused = [
            any(isinstance(e.event, Fault) for c in chunks for e in c.events) for chunks in (fast, slow)
        ]
        assert refused[0] == refused[1], line
        assert shaped.state["position_mm"] == pytest.approx(plain.state["position_mm"], rel=1e-15), line
        command = None if refused[0] else parse_line(line.encode())
        if command and command.name in ("G0", "G1"):
            tree = grammar().parse(command.arguments, start="words")
            words = {
                letter.upper(): float(number) for letter, number in (word.children for word in tree.children)
            }
            read = [*shaped.state["position_mm"], shaped.state["gcode_e_mm"]]
            assert all(
                math.isclose(words.get(k, 0), v, rel_tol=1e-15) for k, v in zip("XYZE", read, strict=True)
            ), line
            accepted += 1
    assert accepted > 500
