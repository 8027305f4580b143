"""A whole simulated printer on a virtual clock."""

import math
import random
from collections.abc import Sequence

from gcode_host.protocol.port import Connector, Port
from gcode_host.sim.conditions import Conditions, Triple
from gcode_host.sim.line import LinePort
from gcode_host.sim.records import EXTRUDER, Records
from gcode_host.sim.timers import Action, Timer
from gcode_host.sim.wiring import Wiring
from machines import Machine

_SETTLE_PERIOD_S = 0.25  # a shutdown that steps cause is noticed within this time
_SHORTEST_WAIT_S = 2e-5  # a host that polls still sees time pass
_ALLOWED_OVERRUN_MM = 0.1
_ALLOWED_DEPTH_IN_PART_MM = 0.15


class World(Wiring):
    """A `Clock`, whose time passes only in `wait` and `run_for`, with a `Connector` for each board."""

    def __init__(self, machine: Machine, conditions: Conditions | None = None) -> None:
        super().__init__(machine, conditions or Conditions())
        self._lines = [board.line for board in self.boards.values()]
        self._stalled_until_s = 0.0
        self._hand = random.Random(f"{self.conditions.seed} hand")
        self._settle_timer = Timer(self.timeline, self._keep_settled)
        self._keep_settled()
        self._load_kernels()

    @property
    def connectors(self) -> dict[str, Connector]:
        return {name: board.line for name, board in self.boards.items()}

    def now_s(self) -> float:
        return self.timeline.now_s

    def wait(self, ports: Sequence[Port], until_host_s: float, wake_fds: Sequence[int] = ()) -> None:
        timeline = self.timeline
        self._flush()
        awaited = [port for port in ports if isinstance(port, LinePort)]
        for port in awaited:
            port.is_awaited = True
            until_host_s = min(until_host_s, port.ready_s())
        try:
            timeline.run(max(until_host_s, timeline.now_s + _SHORTEST_WAIT_S))
        finally:
            for port in awaited:
                port.is_awaited = False
        while self._stalled_until_s > timeline.now_s:
            timeline.run(self._stalled_until_s)

    def run_for(self, duration_s: float) -> None:
        """Let time pass with no host."""
        self.wait((), self.now_s() + duration_s)

    def next_event_s(self) -> float:
        """The world does nothing by itself before this time."""
        self._flush()
        return self.timeline.due[0][0] if self.timeline.due else math.inf

    def at(self, time_s: float, action: Action) -> None:
        """Call `action` from within the wait that passes `time_s`."""
        self.timeline.at(time_s, action)

    def stall_host(self, duration_s: float) -> None:
        """Keep the host in its present or next wait until this long from now, as SIGSTOP would."""
        self._stalled_until_s = max(self._stalled_until_s, self.now_s() + duration_s)

    def cut_power(self, duration_s: float) -> None:
        for board in self.boards.values():
            board.cut_power(duration_s)

    @property
    def nozzle_mm(self) -> Triple:
        """Where the steps have truly taken the nozzle."""
        return self.mechanics.nozzle_mm

    def felt_gap_mm(self) -> float:
        """How far the nozzle is above the bed, as a hand with a sheet of paper would judge it."""
        (x_mm, y_mm, z_mm), bed = self.nozzle_mm, self.conditions.bed_height_mm
        return z_mm - (bed(x_mm, y_mm) if bed else 0.0) + self._hand.gauss(0, self.conditions.paper_noise_mm)

    @property
    def filament_mm(self) -> float:
        return self.mechanics.motors[EXTRUDER].read_mm("travel_steps")

    @property
    def trail(self) -> Records:
        """When and where the filament has moved. `beads.compare` judges one trail by another."""
        return self.mechanics.trail

    @property
    def position_steps(self) -> list[int]:
        """Each motor's net travel since the start."""
        return [round(motor.read("travel_steps")) for motor in self.motors.values()]

    @property
    def step_counts(self) -> list[int]:
        """All the steps that each motor has taken, either way."""
        return [round(motor.read("pulses")) for motor in self.motors.values()]

    @property
    def lost_steps(self) -> int:
        """Steps sent to a released motor or against the frame, and those that a motor slipped by."""
        lost = (
            motor.read("pulses_while_disabled") + motor.read("stalled_steps") + motor.read("slipped_steps")
            for motor in self.motors.values()
        )
        return round(sum(lost))

    def violations(self) -> list[str]:
        """Everything that has happened which no host may ever cause."""
        found = [
            f"{name} was on unguarded" for name, block in self.heaters.items() if block.was_ever_unguarded
        ]
        for name, switch in self.switches.items():
            if switch.overrun_mm > _ALLOWED_OVERRUN_MM:
                found.append(f"carriage {name} went {switch.overrun_mm:.2f} mm past its switch")
        depth_mm, at_s = self.mechanics.read("deepest_in_part_mm"), self.mechanics.read("deepest_at_s")
        if depth_mm > _ALLOWED_DEPTH_IN_PART_MM:
            found.append(f"the nozzle went {depth_mm:.2f} mm into the part at {at_s:.2f} s")
        for name, driver in self.drivers.items():
            found += [f"{name}'s driver has no register {address:#04x}" for address in set(driver.bad_writes)]
        for name, board in self.boards.items():
            if board.state["overrun_frames"]:
                found.append(f"the receive window of {name} was overrun")
        return found

    def _flush(self) -> None:
        for line in self._lines:
            if line.port:
                line.port.flush()

    def _keep_settled(self) -> None:
        self.mechanics.settle()
        self._settle_timer.set(self.now_s() + _SETTLE_PERIOD_S)

    def _load_kernels(self) -> None:
        """So that a host in real time is not kept waiting for the compiler."""
        self.boards["mcu"].hear(b"", 0)
        self.mechanics.motors[0].reaches_s(1.0)
