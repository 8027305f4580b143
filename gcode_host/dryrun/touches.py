"""Contacts with the part, grouped by cause in bounded memory."""

from typing import Any

import numpy as np

from gcode_host.dryrun.causes import LISTED_LINES, Describe
from gcode_host.dryrun.report import Finding, position
from gcode_host.dryrun.wording import number
from gcode_host.motion.moves import Moves, Z
from gcode_host.part.head import EFFECTOR, FIRST_ROD, HOTEND, NOZZLE
from gcode_host.part.model import Contacts

MOST_COLLISIONS = 12
_BODIES = {NOZZLE: "the nozzle", HOTEND: "the hotend", EFFECTOR: "the effector"}
_BODIES |= {FIRST_ROD + number: f"a rod of tower {name}" for number, name in enumerate("abc")}


class Touch:
    """Lines that touch the part for one reason, such as the travels between two objects."""

    def __init__(self, move: Any, contact: Any, describe: Describe) -> None:
        self.move, self.first, self.last = move.copy(), contact.copy(), contact.copy()
        self.kind = "collision" if contact["is_deep"] else "collision-risk"
        self.line = self.worst_line = int(move["line"])
        self.macro = describe(move)
        self.last_line, self.size = -1, 0
        self.lines: tuple[int, ...] = ()
        self.depth_mm = self.clear_mm = self.end_z_mm = 0.0
        self.prints = self.is_in_macro = False
        self.is_one_episode = True  # nothing is printed between its lines

    def add(self, moves: Moves, contacts: Contacts) -> None:
        lines = moves["line"][contacts["move"]]
        new_lines = lines[np.diff(lines, prepend=self.last_line) != 0]
        self.lines = (*self.lines, *new_lines[:LISTED_LINES].tolist())[:LISTED_LINES]
        self.size += len(new_lines)
        self.last, self.last_line = contacts[-1].copy(), int(lines[-1])
        self.end_z_mm = float(moves["end_mm"][contacts["move"][-1], Z])
        worst = contacts["depth_mm"].argmax()
        if contacts["depth_mm"][worst] > self.depth_mm:
            self.depth_mm, self.worst_line = float(contacts["depth_mm"][worst]), int(lines[worst])
            if self.worst_line == self.line:  # a later chord of the first line's arc
                self.first = contacts[worst].copy()
        self.clear_mm = max(self.clear_mm, float(contacts["clear_mm"].max()))
        self.prints |= bool(contacts["prints"].any())
        self.is_in_macro |= bool(moves["script"][contacts["move"]].any())
        self.is_one_episode &= bool(self.last["printed_lines"] == self.first["printed_lines"])

    def finding(self, purge_last_line: int) -> Finding:
        depth_mm, hit_line = round(float(self.first["depth_mm"]), 3), int(self.first["hit_line"])
        x_mm, y_mm, top_mm = self.first["hit_mm"].tolist()
        body, is_several = int(self.first["body"]), self.size > 1
        what = "the purge" if hit_line <= purge_last_line else "the part"
        how = f"go {number(depth_mm)} mm into" if body == NOZZLE else f"be {depth_mm:.1f} mm too low to clear"
        nozzle_mm = (x_mm, y_mm, top_mm - depth_mm) if body == NOZZLE else self.move["end_mm"][:3]
        return Finding(
            self.line,
            self.kind,
            f"{_BODIES[body]} would {how} {what} near X{x_mm:z.0f} Y{y_mm:z.0f}, "
            f"which line {hit_line} printed at Z{number(top_mm)}",
            self.size,
            excess_mm=depth_mm,
            layer=int(self.move["layer"]) or None,
            time_s=round(float(self.move["start_s"]), 3),
            position=position(nozzle_mm),
            macro=self.macro,
            lines=self.lines if is_several else (),
            last_line=self.last_line if is_several else None,
            worst_line=self.worst_line if is_several else None,
            worst_excess_mm=round(self.depth_mm, 3) if is_several else None,
            hint=self._hint(body, what),
        )

    def _hint(self, body: int, what: str) -> str:
        if body != NOZZLE:
            return (
                "Space the objects out, print the tallest last, or lift before this move. "
                "If this printer has more room, state its sizes in [gcode_macro _GCODE_HOST]."
            )
        if what == "the purge":
            return "Move the purge to the rim, or the part away from it."
        if self.kind == "collision-risk":
            return "Look for a Z offset that changes here, or a lift that is missing."
        cause = "Look for objects that overlap, or a change of Z offset or origin. " if self.prints else ""
        return f"{cause}If it is meant, as to sweep a part off the bed, pass --allow collision."


class Touches:
    def __init__(self, describe: Describe) -> None:
        self._describe = describe
        self.collisions: list[Touch] = []
        self._risks: dict[bool, Touch] = {}  # by whether it is the nozzle

    @property
    def risks(self) -> list[Touch]:
        """But for those on the way into a collision, or out of one."""
        colliding = {int(touch.first["printed_lines"]) for touch in self.collisions}
        return [
            risk
            for risk in self._risks.values()
            if not (risk.is_one_episode and int(risk.first["printed_lines"]) in colliding)
        ]

    def add(self, moves: Moves, contacts: Contacts) -> None:
        self._add_collisions(moves, contacts[contacts["is_deep"]])
        for is_nozzle in (True, False):
            risks = contacts[~contacts["is_deep"] & ((contacts["body"] == NOZZLE) == is_nozzle)]
            if len(risks):
                if is_nozzle not in self._risks:
                    self._risks[is_nozzle] = Touch(moves[risks["move"][0]], risks[0], self._describe)
                self._risks[is_nozzle].add(moves, risks)

    def _add_collisions(self, moves: Moves, contacts: Contacts) -> None:
        """Each episode is a cause of its own, until one prints or there are many."""
        while len(contacts):
            latest = self.collisions[-1] if self.collisions else None
            if latest and (latest.prints or len(self.collisions) == MOST_COLLISIONS):
                latest.add(moves, contacts)
                return
            printed_lines = contacts["printed_lines"][0]
            if not latest or latest.last["printed_lines"] != printed_lines:
                latest = Touch(moves[contacts["move"][0]], contacts[0], self._describe)
                self.collisions.append(latest)
            count = np.searchsorted(contacts["printed_lines"], printed_lines, side="right")
            latest.add(moves, contacts[:count])
            contacts = contacts[count:]
