"""A live printer in a simulated world, and jobs whose filament measures time."""

import contextlib
import math

import pytest

from gcode_host.dryrun import check_job
from gcode_host.gcode.source import JobSource
from gcode_host.printer.job.job import Job
from gcode_host.printer.opening import open_printer
from gcode_host.sim.conditions import Conditions
from gcode_host.sim.world import World
from tests.printer.hardware.support import machine_with

FLOW_MM_S = 1.0
END_MM = (5.0, -5.0, 40.0)
START = "G28\nM140 S60\nM104 S200\nM190 S60\nM109 S200\nM83\nM106 S128\n"
END = "G1 Z40 F6000\nG1 X5 Y-5\nM104 S0\nM140 S0\nM107\n"


def rings(layers=4, first_z_mm=0.3, radius_mm=20.0, start=START, end=END, between=None):
    """Each layer is a ring that takes about 4 s at 30 mm/s, with a steady flow of FLOW_MM_S."""
    lines = [start, f"G1 Z{first_z_mm} F9000", f"G1 X{radius_mm} Y0"]
    chord_mm = 2 * radius_mm * math.sin(math.pi / 60)
    for layer in range(layers):
        lines += [
            ";LAYER_CHANGE",
            (between or {}).get(layer + 1, ""),
            f"G1 Z{first_z_mm + 0.3 * layer:.2f} F1800",
        ]
        for angle in (math.tau * (step + 1) / 60 for step in range(60)):
            x_mm, y_mm = radius_mm * math.cos(angle), radius_mm * math.sin(angle)
            lines.append(f"G1 X{x_mm:.3f} Y{y_mm:.3f} E{chord_mm / 30 * FLOW_MM_S:.5f}")
    return "\n".join([*lines, end])


class Bench:
    def __init__(self, printer, world):
        self.printer, self.world, self.said = printer, world, []
        printer.listeners.append(self.said.append)

    def start(self, text=None, record=None):
        source = JobSource.from_text(text or rings())
        self.report = check_job(source, self.printer.machine)
        assert self.report.ok, self.report.faults
        job = Job(source, self.report.motion_time_s, self.report.layers)
        self.printer.wait_for(lambda on_done: self.printer.start_job(job, record, on_done))
        return self.printer.job

    def until(self, condition, timeout_s=900):
        assert self.printer.run_until(condition, timeout_s), self.said

    def until_fed(self, filament_mm):
        self.until(lambda: self.world.filament_mm >= filament_mm)

    def run_for(self, duration_s):
        self.printer.run_until(lambda: False, duration_s)

    def has_said(self, text):
        return any(text in line for line in self.said)

    @property
    def heaters_are_off(self):
        return not any(block.power for block in self.world.heaters.values())

    def assert_finishes(self, within_s=0.02, extra_mm=0.0, end_mm=None):
        """No more than `within_s` of the path is printed twice or left out."""
        job, world = self.printer.job, self.world
        self.until(lambda: job.outcome)
        assert job.outcome == "complete", self.said
        assert world.nozzle_mm == pytest.approx(end_mm or self.report.final_position, abs=0.03)
        assert world.filament_mm == pytest.approx(
            self.report.filament_mm + extra_mm, abs=within_s * FLOW_MM_S
        )
        assert world.lost_steps == 0 and world.violations() == []


def quick_world(machine, **conditions):
    heating_k_s = {"extruder": 12.0, "heater_bed": 4.0}
    return World(machine, Conditions(**{"heating_k_s": heating_k_s, **conditions}))


@contextlib.contextmanager
def bench(extra="", world=None, **conditions):
    machine = machine_with(extra)
    world = world or quick_world(machine, **conditions)
    with open_printer(machine, simulate=world, speed=None) as printer:
        yield Bench(printer, world)
