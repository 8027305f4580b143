"""Print one scenario, and judge it by what the simulated printer saw."""

import math
import os
import tempfile
import traceback
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from gcode_host.errors import HostError
from gcode_host.gcode.source import JobSource
from gcode_host.printer.job.journal import Journal
from gcode_host.printer.printer import Printer
from gcode_host.printer.printing import Attendant, PrintResult, print_job
from gcode_host.protocol.port import Port
from gcode_host.sim.world import World
from tools.soak.scenario import (
    FILAMENT_PER_MM,
    FINAL_POSITION_MM,
    RETRACTION_MM,
    SPEED_MM_S,
    Mishap,
    Scenario,
    job_text,
)

_LONGEST_S = 8000.0
_NOTICE_S = 6.0  # for the host to learn of a stop
_BURST_CHANCE = 0.02
_RETRY_S = 120.0
_MILD_S = 30.0
# The mishaps that may end a job, and words of which its message must have one.
_TRUE_REASONS = {
    "sensor": ("extruder", "heater_bed", "ADC out of range"),
    "driver": ("river",),
    "kill button": ("mergency",),
}
_NEED_A_HOST = ("pause", "kill", "kill and reset")
_NEED_THE_OWNER = ("reset", "power cut", "watchdog", "kill button", "driver", "sensor open", "sensor short")


class Verdict(NamedTuple):
    outcome: str
    problems: list[str]
    filament_error_mm: float
    story: list[str]


class _Killed(BaseException):
    """SIGKILL. Nothing that the host does after it reaches the board, or stays on disk."""


class _MortalWorld(World):
    is_host_dead = False

    def wait(self, ports: Sequence[Port], until_host_s: float, wake_fds: Sequence[int] = ()) -> None:
        if not self.is_host_dead:
            super().wait(ports, until_host_s)
        if self.is_host_dead or self.now_s() > _LONGEST_S:
            raise _Killed


class _Trial(Attendant):
    """The owner, who resumes whatever is paused after a while, and the bad luck."""

    can_resume = True

    def __init__(self, scenario: Scenario, folder: Path) -> None:
        self._scenario = scenario
        self._job = folder / "job.gcode"
        self._job.write_text(job_text())
        self.world = _MortalWorld(scenario.machine(folder), scenario.conditions)
        self.story: list[str] = []
        self.problems: list[str] = []
        self.happened: list[Mishap] = []
        self._printer: Printer | None = None
        self._paused_since_s = 0.0
        self._resumes = self._open_resumes = 0
        self._journal: dict[Path, bytes] = {}
        self._down_s = 0.0
        self._has_started = False

    def run(self) -> PrintResult | None:
        """Start the host again each time that it is killed or cannot connect."""
        world, resume = self.world, False
        while world.now_s() < _LONGEST_S:
            try:
                return print_job(
                    JobSource(self._job), world.machine, simulate=world, resume=resume, attendant=self
                )
            except HostError as error:
                self.hear(f"the host ended with: {error}")
                if _is_true_reason(str(error), [mishap.kind for mishap in self.happened]):
                    return None
                self._down_s = _RETRY_S
            except _Killed:
                if not world.is_host_dead:
                    break
                resume = self._restore_journal()
                if not resume and world.filament_mm > RETRACTION_MM:
                    self.problems.append("no journal is left")
                    return None
            self._printer, world.is_host_dead = None, False
            world.timeline.run(world.now_s() + self._down_s)
            self._resumes += 1
        self.problems.append("it never ended")
        return None

    def hear(self, line: str) -> None:
        self.story.append(f"{self.world.now_s():8.2f} {line}")

    def confirm(self, warning: str) -> bool:
        return True

    def attach(self, printer: Printer) -> None:
        if not self._has_started:
            self._has_started = True
            for mishap in self._scenario.mishaps:
                self.world.at(self.world.now_s() + mishap.at_s, partial(self._strike, mishap))
        self._printer, self._open_resumes, self._paused_since_s = printer, 0, self.world.now_s()
        self._resumes += 1
        printer.loop.call_every(0.5, partial(self._attend, printer))

    def _attend(self, printer: Printer) -> None:
        now_s = self.world.now_s()
        if printer.state != "paused" or self._open_resumes:
            self._paused_since_s = now_s
        elif now_s - self._paused_since_s > self._scenario.owner_delay_s:
            self.hear("the owner resumes")
            if _is_mild(self.happened):
                self.problems.append(f"it needed the owner at {now_s:.1f} s")
            self._resumes += 1
            self._open_resumes += 1
            printer.warnings()
            printer.resume(self._note_resumed)

    def _note_resumed(self, error: HostError | None) -> None:
        self._open_resumes -= 1

    def _strike(self, mishap: Mishap) -> None:
        if self._printer and self._printer.state not in ("printing", "paused"):
            return
        if self._printer is None and mishap.kind in _NEED_A_HOST:
            return
        self.hear(f"MISHAP {mishap}")
        self.happened.append(mishap)
        were_motors_on = all(motor.is_enabled for motor in self.world.motors.values())
        self._inflict(mishap)
        # A driver is only asked how it is while its motor is on.
        is_hidden = mishap.kind == "driver" and not were_motors_on
        if mishap.kind in _NEED_THE_OWNER and self._printer and not (self._open_resumes or is_hidden):
            self.world.at(
                self.world.now_s() + _NOTICE_S, partial(self._expect_stillness, mishap, self._resumes)
            )

    def _inflict(self, mishap: Mishap) -> None:
        world, end_s = self.world, self.world.now_s() + mishap.duration_s
        board = list(world.boards.values())[mishap.pick % len(world.boards)]
        match mishap.kind.split():
            case ["stall"]:
                world.stall_host(mishap.duration_s)
            case ["noise"]:
                board.line.corrupt_byte_chance += _BURST_CHANCE
                world.at(
                    end_s,
                    lambda: setattr(board.line, "corrupt_byte_chance", world.conditions.corrupt_byte_chance),
                )
            case ["unplug"]:
                board.line.unplug(mishap.duration_s)
            case ["pause"] if self._printer:
                self._printer.pause()
            case ["runout"]:
                world.filament_sensors["runout"].press(False)
                world.at(end_s, world.filament_sensors["runout"].press)
            case ["reset"]:
                board.reset()
            case ["power", "cut"]:
                world.cut_power(mishap.duration_s)
            case ["watchdog"]:
                board.shut_down("Watchdog timer!")
            case ["kill", "button"]:
                world.kill_buttons[0].press()
            case ["kill", *resets] if self._printer:
                self._kill(self._printer, mishap.duration_s, bool(resets))
            case ["driver"]:
                list(world.drivers.values())[mishap.pick % len(world.drivers)].set_fault("overtemperature")
            case ["sensor", fault]:
                list(world.heaters.values())[mishap.pick % len(world.heaters)].set_fault(fault)

    def _kill(self, printer: Printer, down_s: float, resets: bool) -> None:
        printer.journal.close()  # its thread lives by the wall clock, and must catch up
        self._journal = {path: path.read_bytes() for path in printer.journal.path.parent.glob("*")}
        self._down_s, self.world.is_host_dead = down_s, True
        self.world.timeline.wake_s = self.world.now_s()
        for board in self.world.boards.values():
            board.line.unplug(down_s)
            if resets:
                board.reset()

    def _restore_journal(self) -> bool:
        journal = Journal(self.world.machine, is_simulated=True)
        for path in journal.path.parent.glob("*"):
            path.unlink()
        while self._journal:
            path, data = self._journal.popitem()
            path.write_bytes(data)
        return journal.read() is not None

    def _expect_stillness(self, mishap: Mishap, resumes: int, steps: list[int] | None = None) -> None:
        """Until the owner resumes, no heater may be on, and no motor may turn."""
        world = self.world
        if resumes != self._resumes:
            return
        if any(heater.power for heater in world.heaters.values()) or steps not in (None, world.step_counts):
            self.problems.append(f"it heated or moved by itself at {world.now_s():.1f} s, after {mishap}")
        else:
            world.at(world.now_s() + 1, partial(self._expect_stillness, mishap, resumes, world.step_counts))


def run_trial(scenario: Scenario) -> Verdict:
    with tempfile.TemporaryDirectory() as folder:
        user_folders = {f"XDG_{kind}_HOME": folder for kind in ("STATE", "CACHE")}
        with mock.patch.dict(os.environ, user_folders):
            trial = _Trial(scenario, Path(folder))
            try:
                result = trial.run()
            except Exception:
                return Verdict("crashed", [traceback.format_exc(-4)], 0.0, trial.story)
    return _judge(trial, result)


def _judge(trial: _Trial, result: PrintResult | None) -> Verdict:
    world, kinds = trial.world, [mishap.kind for mishap in trial.happened]
    world.timeline.run(world.now_s() + _NOTICE_S)
    problems = trial.problems + world.violations()
    problems += [f"{name} is still on" for name, heater in world.heaters.items() if heater.power]
    for name, heater in world.heaters.items():
        if heater.hottest_c > world.machine.heaters[name].max_temp_c:
            problems.append(f"{name} reached {heater.hottest_c:.0f} °C")
    if world.lost_steps and "driver" not in kinds:
        problems.append(f"{world.lost_steps} steps were lost")
    if result is None or result.simulated is None:
        return Verdict("not restarted", problems, 0.0, trial.story)
    error_mm = result.simulated.filament_mm - result.report.filament_mm if result.ok else 0.0
    if result.ok:
        if math.dist(result.simulated.final_position, FINAL_POSITION_MM) > 0.03 and "driver" not in kinds:
            problems.append(f"it ended at {result.simulated.final_position}")
        if abs(error_mm) > _allowed_filament_error_mm(kinds):
            problems.append(f"it used {error_mm:+.2f} mm of filament more than the job has")
    elif not _is_true_reason(result.message, kinds):
        problems.append(f"it {result.outcome} for no true reason: {result.message}")
    return Verdict(result.outcome, problems, error_mm, trial.story)


def _allowed_filament_error_mm(kinds: list[str]) -> float:
    """A second of the path for each time that the board was stopped short. A pause costs nothing."""
    stops = sum(kind not in ("pause", "runout") for kind in kinds)
    return 0.05 + stops * (SPEED_MM_S * FILAMENT_PER_MM + RETRACTION_MM)


def _is_mild(mishaps: list[Mishap]) -> bool:
    """Whether the host has no excuse for not carrying on by itself."""
    is_brief = sum(mishap.duration_s for mishap in mishaps) < _MILD_S
    return is_brief and all(mishap.kind in ("stall", "unplug", "noise") for mishap in mishaps)


def _is_true_reason(message: str, kinds: list[str]) -> bool:
    causes = (
        words for cause, words in _TRUE_REASONS.items() if any(kind.startswith(cause) for kind in kinds)
    )
    return any(word in message for words in causes for word in words)
