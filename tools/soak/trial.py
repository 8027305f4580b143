"""Print one scenario to its end, with as many hosts as that takes."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from gcode_host.api import HostError, InputError, PrintResult, print_job
from gcode_host.protocol.port import Port
from gcode_host.sim.world import World
from tools.soak.jobs import FILAMENT_PER_MM, JOBS, SPEED_MM_S
from tools.soak.owner import ACTS, Owner
from tools.soak.scenario import Incident, Scenario

NOTICE_S = 6.0  # for the host to learn of a stop

_LONGEST_S = 3000.0
_MOST_HOSTS = 30
_BURST_CHANCE = 0.02
_RECONNECT_S = 3.0
_RETRY_S = 15.0
_LOOK_S = 0.5
_COLD_C = 150.0
_UNJOURNALLED_MM = SPEED_MM_S * FILAMENT_PER_MM  # the first second of a print
# What may end a job. A mishap's message must have one of these words.
_TRUE_REASONS = {
    "sensor": ("extruder", "heater_bed", "ADC out of range"),
    "driver": ("river",),
    "kill button": ("mergency",),
}
_KILLS = ("kill", "kill and reset")
_NEED_THE_OWNER = ("reset", "power cut", "watchdog", "kill button", "driver", "sensor open", "sensor short")


class _Killed(BaseException):
    """SIGKILL. Nothing that the host does after it reaches the board, or stays on disk."""


class _MortalWorld(World):
    is_host_dead = False

    def wait(self, ports: Sequence[Port], until_host_s: float, wake_fds: Sequence[int] = ()) -> None:
        if not self.is_host_dead:
            super().wait(ports, until_host_s)
        if self.is_host_dead or self.now_s() > _LONGEST_S:
            raise _Killed


class Trial:
    """The bad luck, and the owner's way of starting the host again."""

    def __init__(self, scenario: Scenario, folder: Path) -> None:
        self.scenario = scenario
        self.world = _MortalWorld(scenario.machine(folder), scenario.conditions)
        self.owner = Owner(self.world, JOBS[scenario.job], scenario.seed, scenario.owner_delay_s)
        self.problems: list[str] = []
        self.happened: list[Incident] = []
        self.lost_place_s: list[float] = []
        """When a board was reset, went out of reach or ran out of steps, or its host was killed."""
        self.hosts = 0
        self.started_s = 0.0
        """When the job was last started from its beginning."""
        self._job = folder / "job.gcode"
        self._job.write_text(scenario.job_text())
        self._journals = folder / "gcode-host" / "journals"
        self._kept_journals: dict[Path, bytes] = {}
        self._down_s = self._fed_mm = 0.0

    def has_had(self, *kinds: str) -> bool:
        return any(incident.kind.startswith(kinds) for incident in self.happened)

    def run(self) -> PrintResult | None:
        """The last host's result. None if it could not start."""
        world = self.world
        for incident in self.scenario.incidents:
            world.at(incident.at_s, partial(self._strike, incident))
        self._watch_heat()
        self._watch_recoveries(0)
        while self.hosts < _MOST_HOSTS:
            self.hosts += 1
            self._down_s = _RETRY_S
            try:
                result = self._print()
            except HostError as error:
                self.owner.hear(f"HOST could not start: {error}")
                result = None
            except _Killed:
                if not world.is_host_dead:
                    break
                self._restore_journals()
                result = None
            if self.has_had("driver") or (result and self._is_over(result)):
                return result
            self.owner.printer = None
            world.is_host_dead = False
            self._mend()
            world.timeline.run(world.now_s() + self._down_s)
        self.problems.append("it never ended")
        return None

    def _print(self) -> PrintResult:
        world, owner = self.world, self.owner
        start = partial(print_job, self._job, world.machine, simulate=world, attendant=owner)
        if self.hosts == 1:
            return start()
        if self.scenario.seed % 3 == 0 and world.filament_mm > _UNJOURNALLED_MM:
            owner.hear("OWNER forgets --resume")
            owner.says_yes = False
            if start().outcome != "refused":
                self.problems.append("it started again on top of the part")
            owner.says_yes = True
        try:
            owner.hear("OWNER runs --resume")
            return start(resume=True)
        except InputError as error:
            owner.hear(f"HOST has nothing to resume: {error}")
        if world.filament_mm > _UNJOURNALLED_MM:
            self.problems.append("no journal is left")
        self.started_s = world.now_s()
        del owner.tunings[1:]
        return start()

    def _is_over(self, result: PrintResult) -> bool:
        self.owner.hear(f"HOST ended: {result.outcome}. {result.message}")
        words = [word for cause, words in _TRUE_REASONS.items() if self.has_had(cause) for word in words]
        is_true = {
            "complete": True,
            "cancelled": self.has_had("cancel"),
            "stopped": self.has_had("stop", "restart"),
            "failed": any(word in result.message for word in words),
        }.get(result.outcome, False)
        if not is_true:
            self.problems.append(f"it was {result.outcome} for no true reason: {result.message}")
        return result.outcome in ("complete", "cancelled") or not is_true

    def _mend(self) -> None:
        self.world.kill_buttons[0].press(False)
        for heater in self.world.heaters.values():
            heater.set_fault(None)

    def _strike(self, incident: Incident) -> None:
        world, owner, printer = self.world, self.owner, self.owner.printer
        is_printing = printer is not None and printer.state in ("printing", "paused")
        if printer and not (is_printing or world.is_host_dead):
            return
        needs_host = incident.kind in ACTS or incident.kind in _KILLS
        # Whether a change outlives a host that dies while making it is not the judge's to say.
        is_too_soon = incident.kind in _KILLS and owner.is_tuning
        if is_too_soon or (needs_host and (printer is None or world.is_host_dead)):
            world.at(world.now_s() + 1 + incident.at_s % 1, partial(self._strike, incident))
            return
        self.happened.append(incident)
        if incident.kind in ACTS:
            owner.act(incident.kind, incident.pick)
            return
        owner.hear(f"MISHAP {incident}")
        # A driver is only asked how it is while its motor is on.
        is_hidden = incident.kind == "driver" and not all(each.is_enabled for each in world.motors.values())
        self._inflict(incident)
        if incident.kind in _NEED_THE_OWNER and is_printing and not (owner.is_waiting or is_hidden):
            world.at(world.now_s() + NOTICE_S, partial(self._expect_stillness, incident, owner.acts))

    def _inflict(self, mishap: Incident) -> None:
        world, end_s = self.world, self.world.now_s() + mishap.duration_s
        board = list(world.boards.values())[mishap.pick % len(world.boards)]
        is_given_up = mishap.kind == "unplug" and mishap.duration_s > _RECONNECT_S  # or may be, by a stop
        if is_given_up or mishap.kind in ("reset", "power cut", *_KILLS):
            self.lost_place_s.append(world.now_s())
        match mishap.kind.split():
            case ["stall"]:
                world.stall_host(mishap.duration_s)
            case ["noise"]:
                board.line.corrupt_byte_chance += _BURST_CHANCE
                usual_chance = world.conditions.corrupt_byte_chance
                world.at(end_s, partial(setattr, board.line, "corrupt_byte_chance", usual_chance))
            case ["unplug"]:
                board.line.unplug(mishap.duration_s)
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
            case ["kill", *resets]:
                self._kill(mishap.duration_s, bool(resets))
            case ["driver"]:
                list(world.drivers.values())[mishap.pick % len(world.drivers)].set_fault("overtemperature")
            case ["sensor", fault]:
                list(world.heaters.values())[mishap.pick % len(world.heaters)].set_fault(fault)

    def _kill(self, down_s: float, resets: bool) -> None:
        assert self.owner.printer is not None
        self.owner.printer.journal.close()  # its thread lives by the wall clock, and must catch up
        self._kept_journals = {path: path.read_bytes() for path in self._journals.glob("*")}
        self._down_s = down_s
        self.world.is_host_dead = True
        self.world.timeline.wake_s = self.world.now_s()
        for board in self.world.boards.values():
            board.line.unplug(down_s)
            if resets:
                board.reset()

    def _restore_journals(self) -> None:
        for path in self._journals.glob("*"):
            path.unlink()
        for path, content in self._kept_journals.items():
            path.write_bytes(content)

    def _expect_stillness(self, mishap: Incident, acts: int, steps: list[int] | None = None) -> None:
        """Until the owner acts, no heater may be on, and no motor may turn."""
        world = self.world
        if acts != self.owner.acts or self.owner.printer is None:
            return
        if any(heater.power for heater in world.heaters.values()) or steps not in (None, world.step_counts):
            self.problems.append(f"it heated or moved by itself at {world.now_s():.1f} s, after {mishap}")
        else:
            world.at(world.now_s() + 1, partial(self._expect_stillness, mishap, acts, world.step_counts))

    def _watch_recoveries(self, before: int) -> None:
        """A board that runs out of steps stops dead too, with no shutdown to show for it."""
        world, printer = self.world, self.owner.printer
        recoveries = printer.job.recoveries if printer and printer.job else 0
        if recoveries > before:
            self.lost_place_s.append(world.now_s())
        world.at(world.now_s() + _LOOK_S, partial(self._watch_recoveries, recoveries))

    def _watch_heat(self) -> None:
        world = self.world
        if world.filament_mm > self._fed_mm and world.heaters["extruder"].temperature_c < _COLD_C - 5:
            self.problems.append(f"it fed a cold nozzle at {world.now_s():.1f} s")
            return
        self._fed_mm = world.filament_mm
        world.at(world.now_s() + _LOOK_S, self._watch_heat)
