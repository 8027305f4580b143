"""The programming input of Duet3D's Smart Effector."""

from gcode_host.sim.devices.loads import share_on
from gcode_host.sim.pins import Pin
from gcode_host.sim.timers import Timeline, Timer
from machines.pins import Pin as PinConfig

DEFAULT_SENSITIVITY = 50

_BIT_S = 0.001
_QUIET_S = 0.03
_FRAME_BITS = 14
_SET, _ERASE = 105, 131


class EffectorMemory:
    """A byte is 0010, then each half followed by the opposite of its last bit, at 1,000 bits a second."""

    def __init__(self, wire: PinConfig, pin: Pin, timeline: Timeline) -> None:
        self.sensitivity = DEFAULT_SENSITIVITY
        self._is_inverted = wire.inverted
        self._pin = pin
        self._timeline = timeline
        self._edges_s: list[float] = []
        self._timer = Timer(timeline, self._decode)
        pin.listeners.append(self._note_edge)

    def _note_edge(self) -> None:
        if share_on(self._pin, self._is_inverted) != len(self._edges_s) % 2:
            self._edges_s.append(self._timeline.now_s)
            self._timer.set(self._timeline.now_s + _QUIET_S)

    def _decode(self) -> None:
        edges_s, self._edges_s = self._edges_s, []
        start_s = edges_s[0] - 2 * _BIT_S
        middles_s = [start_s + (place + 0.5) * _BIT_S for place in range(3 * _FRAME_BITS)]
        bits = "".join(str(sum(edge_s < at_s for edge_s in edges_s) % 2) for at_s in middles_s)
        frames = [bits[start : start + _FRAME_BITS] for start in range(0, len(bits), _FRAME_BITS)]
        match [
            int(frame[4:8] + frame[9:13], 2)
            for frame in frames
            if frame[:4] == "0010" and frame[7] != frame[8] and frame[12] != frame[13]
        ]:
            case [order, value, check] if order == _SET and value + check == 255:
                self.sensitivity = value
            case [order, again] if order == again == _ERASE:
                self.sensitivity = DEFAULT_SENSITIVITY
