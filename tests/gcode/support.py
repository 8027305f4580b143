"""Run lines on the reference machine with a few more sections, and collect what comes out."""

from gcode_host.extras import new_interpreter
from gcode_host.gcode.events import Notice, Respond
from gcode_host.gcode.sink import DRY_RUN, Sink
from gcode_host.motion.moves import Fault, join_moves
from tests.machines.support import MANY_SECTIONS, machine_with

READY = "G28\nM109 S200\nM83\nG1 Z10 F3000\n"
EVERYTHING = (
    MANY_SECTIONS
    + """
[firmware_retraction]
retract_length: 2
retract_speed: 40
unretract_extra_length: 0.5
[skew_correction]
[force_move]
enable_force_move: True
[fan_generic box]
pin: PC5
[temperature_fan case]
pin: PC6
sensor_type: temperature_host
control: watermark
min_temp: 0
max_temp: 80
[filament_switch_sensor runout]
switch_pin: PC7
[save_variables]
filename: /nonexistent/variables.cfg
[delayed_gcode later]
gcode:
[neopixel light]
pin: PG0
"""
)


def live_sink(measure):
    return Sink(lambda name, is_for_macro: measure(name), looks_ahead=False, marks_commands=False)


class Run:
    def __init__(self, lines, sections="", live=None, start=READY, **options):
        sink = live_sink(live) if live else DRY_RUN
        self.interpreter = new_interpreter(machine_with(sections), sink=sink, **options)
        chunks = list(self.interpreter.run([f"{start}{lines}\n".encode()]))
        self.moves = join_moves(*(chunk.moves for chunk in chunks))
        self.placed = [placed for chunk in chunks for placed in chunk.events]
        self.status = self.interpreter.status.get

    def events(self, *kinds):
        return [placed.event for placed in self.placed if isinstance(placed.event, kinds)]

    @property
    def faults(self):
        return [fault.message for fault in self.events(Fault)]

    @property
    def warnings(self):
        return [notice.kind for notice in self.events(Notice)]

    @property
    def said(self):
        return [respond.text for respond in self.events(Respond)]

    @property
    def end_mm(self):
        assert not self.faults
        return self.moves["end_mm"][-1].tolist()


def macro(name, *lines, options=""):
    return f"[gcode_macro {name}]\n{options}\ngcode:\n" + "".join(f"  {line}\n" for line in lines)
