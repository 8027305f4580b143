"""Leaving a job's path, and getting back to it: reheat, home if need be, and come down from above.

The job's interpreter is at the checkpoint meanwhile, and says where that is and how everything was set.
"""

import math
from typing import Any

from gcode_host.extras.heaters import Heating, SetTemperature, adopt_heaters, can_print_at
from gcode_host.gcode.session import key_of
from gcode_host.motion.moves import Chunk, E, Moves, Origin
from gcode_host.printer import travel
from gcode_host.printer.job.reader import Reader
from gcode_host.printer.machinery import Machinery
from gcode_host.waiting import Steps, until

BED_COOLED_C = 20.0  # this far below its target, a bed may have let go of the part
_SOFT_BELOW_TARGET_C = 40.0
_RETRACT_MM = 1.0
_MOST_RETRACTED_MM = 10.0  # more is an unloading, and what is loaded next is for the owner to prime
_SAME_MM = 1e-4


class Resumer:
    """Each of its steps may be given up half-way, and begun again."""

    def __init__(self, machinery: Machinery, reader: Reader) -> None:
        self._machinery = machinery
        self._reader = reader
        self._hardware = machinery.hardware
        self._heaters = machinery.hardware.parts.heaters
        self._player = machinery.player
        self._toolhead = machinery.toolhead
        self._job = machinery.job_interpreter

    @property
    def is_at_checkpoint(self) -> bool:
        is_near = math.dist(self._toolhead.position_mm, self._job.toolhead.physical_mm) < _SAME_MM
        return not self._job.state["homed"] or (is_near and self._toolhead.is_homed)

    def targets_c(self) -> dict[str, float]:
        """The job's, except that the nozzle never comes back to a part cold."""
        targets_c = {name: self._job.session.last(SetTemperature, name).target_c for name in self._heaters}
        if self._toolhead.part.exists and not can_print_at(self._hardware.machine, targets_c["extruder"]):
            targets_c["extruder"] = self._job.session.peek(Heating).printing_c or targets_c["extruder"]
        return {name: target_c for name, target_c in targets_c.items() if target_c}

    def cooled_bed(self) -> str | None:
        """A warning, if the part may be loose."""
        bed = self._heaters.get("heater_bed")
        target_c = self.targets_c().get("heater_bed", 0.0)
        if bed is None or not self._toolhead.part.exists or bed.temperature_c >= target_c - BED_COOLED_C:
            return None
        cooling = f"to {bed.temperature_c:.0f} °C from {target_c:g} °C"
        return f"The bed has cooled {cooling}, so the part may be loose."

    def note_pausing(self, moves: Moves) -> None:
        """Moves that parking or a macro makes in a pause."""
        moves["span"] = travel.BY_PAUSE
        before_mm = self._reader.retracted_mm
        self._note_fed(moves["end_mm"][:, E] - moves["start_mm"][:, E])
        self._reader.feeding_mm += max(before_mm - self._reader.retracted_mm, 0.0)

    def note_unplayed(self, moves: Moves) -> None:
        moves = moves[moves["span"][:, 0] == travel.BY_PAUSE]
        self._note_fed((moves["start_mm"][:, E] - moves["end_mm"][:, E])[::-1])

    def park(self) -> Steps:
        """A nozzle that a fault has left on the part is freed first."""
        toolhead = self._toolhead
        if not toolhead.can_move and toolhead.is_on_part and self._job.state["homed"]:
            yield from self._free_and_home()
            self._heat()
        elif toolhead.can_move:
            if (
                self._hardware.can_extrude
                and "extruder" in self.targets_c()
                and self._reader.retracted_mm <= 0
            ):
                self._feed(-_RETRACT_MM)
            travel.park(self._player, toolhead.part)
        yield from self._player.until_idle()

    def make_ready(self) -> Steps:
        """Homed and hot."""
        yield from self._player.until_idle()
        self._send_settings(Origin.MACRO_IN_PAUSE)  # A pin may be what powers the heaters.
        if self._toolhead.part.exists:
            self._toolhead.hold()
        if self._job.state["homed"] and not self._toolhead.is_homed:
            yield from self._free_and_home()
        targets_c = self.targets_c()
        if self.cooled_bed():
            yield from self._warm_up("heater_bed", targets_c["heater_bed"])
        self._heat()
        if "heater_bed" in targets_c:
            yield from self._warm_up("heater_bed", targets_c["heater_bed"])
        if "extruder" in targets_c:
            yield from until(lambda: self._heaters["extruder"].has_reached_target)
        if self._reader.doubtful_mm and self._hardware.can_extrude:
            # Up here it does no harm if the filament was not drawn back after all. On the part a gap would.
            self._player.add(Chunk(travel.feeding(self._player, self._reader.doubtful_mm)))
            yield from self._player.until_idle()
            self._reader.doubtful_mm = 0.0

    def go_back(self) -> Steps:
        if self._job.state["homed"]:
            travel.go_back(self._player, self._toolhead.part, self._job.toolhead.physical_mm)
        yield from self._player.until_idle()

    def take_up(self, has_beads_left: bool) -> Steps:
        """All that is left to do before the reader plays on."""
        if self._needs_readying():
            yield from self.make_ready()
        yield from self.go_back()
        if self._reader.retracted_mm and self._hardware.can_extrude:
            self._feed(self._reader.retracted_mm)
            yield from self._player.until_idle()
        self._send_settings(Origin.NOWHERE)
        if not has_beads_left and "extruder" in self._heaters:  # The end code may wait for it to cool.
            self._machinery.perform(self._job.session.last(SetTemperature, "extruder"))
        adopt_heaters(self._job, self._heaters)
        if not self._job.state["homed"]:
            self._toolhead.inform(self._job)

    def _note_fed(self, lengths_mm: Any) -> None:
        """Priming can undo the job's own retraction too. That is made again, or it would end in a blob."""
        state = self._job.state
        full_mm = 0.0 if state["excluding"] else -float(state["retracted_mm"])
        for length_mm in lengths_mm.tolist():
            retracted_mm = max(self._reader.retracted_mm - length_mm, full_mm)
            self._reader.retracted_mm = retracted_mm if retracted_mm <= _MOST_RETRACTED_MM else 0.0

    def _needs_readying(self) -> bool:
        """After a mere hold it does not, and a heater that the owner has turned off stays off."""
        kept_c = {name: self._job.session.last(SetTemperature, name).target_c for name in self._heaters}
        is_off = any(target_c and not self._heaters[name].target_c for name, target_c in kept_c.items())
        is_heating = (
            can_print_at(self._hardware.machine, kept_c.get("extruder", 0.0))
            and not self._hardware.can_extrude
        )
        is_lost = self._job.state["homed"] and not self._toolhead.is_homed
        return is_off or is_lost or (is_heating and self._toolhead.part.exists)

    def _send_settings(self, lasting_from: Origin) -> None:
        """Those that differ from the job's, but for the heaters. What a pause undoes, as fans, comes last."""
        for event in self._job.session.kept():
            is_set = self._machinery.performed.get(key_of(event)) == event
            if event.lasts_from >= lasting_from and not is_set and not isinstance(event, SetTemperature):
                self._machinery.perform(event)

    def _feed(self, length_mm: float) -> None:
        moves = travel.feeding(self._player, length_mm)
        self.note_pausing(moves)
        self._player.add(Chunk(moves))

    def _heat(self, but_for: str = "") -> None:
        for name, target_c in self.targets_c().items():
            if name != but_for:
                self._machinery.perform(SetTemperature(name, target_c))

    def _free_and_home(self) -> Steps:
        """A nozzle that has set in the part is first heated just enough to come free, and after the bed."""
        targets_c = self.targets_c()
        extruder = self._hardware.machine.extruder
        self._heat(but_for="extruder")
        if extruder and self._toolhead.part.exists and (target_c := targets_c.get("extruder")):
            self._toolhead.hold()
            hotend = self._heaters["extruder"]
            soft_c = min(target_c, max(target_c - _SOFT_BELOW_TARGET_C, extruder.min_extrude_temp_c))
            if not hotend.is_at_least(soft_c):
                if "heater_bed" in targets_c:
                    yield from self._warm_up("heater_bed", targets_c["heater_bed"])
                self._machinery.console.inform(
                    f"Heating the nozzle to {soft_c:.0f} °C, to free it from the part."
                )
                yield from self._warm_up("extruder", soft_c)
            hotend.set_target(max(soft_c, min(hotend.temperature_c, target_c)))
        self._toolhead.home()

    def _warm_up(self, name: str, target_c: float) -> Steps:
        heater = self._heaters[name]
        heater.set_target(target_c)
        return until(lambda: heater.is_at_least(heater.target_c - heater.config.verify.hysteresis_c))
