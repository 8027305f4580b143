"""Stepper motors: switching them on and off, and asking where they are."""

from collections.abc import Callable

from gcode_host.link.board import Board
from gcode_host.printer.hardware.drivers import Driver
from gcode_host.printer.hardware.setup import StepperSetup
from gcode_host.printer.hardware.wiring import OutputSetup
from gcode_host.protocol.dictionary import Fields
from machines.sections.stepper import Stepper


class EnableLine:
    """An enable pin, active while any motor on it is enabled."""

    def __init__(self, setup: OutputSetup, board: Board) -> None:
        self.setup = setup
        self.board = board
        self.motors: list[Motor] = []

    def update(self) -> None:
        """It names no time, so it cannot be late, and goes out ahead of any step."""
        is_active = any(motor.is_enabled for motor in self.motors)
        for pin in self.setup.pins:
            self.board.send("update_digital_out", oid=pin.oid, value=pin.level(is_active))


class Motor:
    def __init__(
        self,
        config: Stepper,
        setup: StepperSetup,
        board: Board,
        line: EnableLine | None,
        driver: Driver | None,
    ) -> None:
        self.config = config
        self.setup = setup
        self.board = board
        self.driver = driver
        self.is_enabled = False
        self._line = line
        if line is not None:
            line.motors.append(self)

    def enable(self) -> None:
        """With a Trinamic driver, this waits until the driver has been checked."""
        if not self.is_enabled:
            if self.driver is not None:
                self.driver.prepare(is_chopping=True)
            self._switch(True)

    def release(self) -> None:
        self._switch(False)
        if self.driver is not None and not self._has_own_pin:
            self.driver.set_chopping(False)

    def send_enable(self) -> None:
        if self._line is not None:
            self._line.update()

    def restart(self, is_holding: bool) -> None:
        """After a shutdown or a reset has put the enable pin in a known state."""
        self.is_enabled = is_holding

    def prepare_driver(self) -> None:
        if self.driver is not None:
            self.driver.prepare(is_chopping=self.is_enabled or self._has_own_pin)

    def release_line(self) -> None:
        """Release it by its enable pin, with every motor that shares that. Its driver may be out of reach."""
        for motor in self._line.motors if self._line else ():
            motor._switch(False)

    def position_steps(self) -> int:
        """The steps that the board has really made since it was configured, forward less backward."""
        return self._forward(self.board.query("stepper_get_position", "stepper_position", oid=self.setup.oid))

    def ask_position(self, on_position: Callable[[int], None]) -> None:
        """The same without waiting. If no answer comes, nothing is called."""

        def on_reply(fields: Fields | None) -> None:
            if fields is not None:
                on_position(self._forward(fields))

        if self.board.is_running:
            command = self.board.dictionary.encode("stepper_get_position", oid=self.setup.oid)
            self.board.queries.ask([command], "stepper_position", self.setup.oid, on_reply)

    def read_phase(self) -> int:
        """Where it is within four full steps. A plain driver is taken to have started with the board."""
        if self.driver is not None:
            return self.driver.read_phase()
        return self.position_steps() % (4 * self.config.microsteps)

    @property
    def _has_own_pin(self) -> bool:
        return self._line is not None and len(self._line.motors) == 1

    def _switch(self, is_enabled: bool) -> None:
        self.is_enabled = is_enabled
        self.send_enable()

    def _forward(self, fields: Fields) -> int:
        return -int(fields["pos"]) if self.setup.invert_direction else int(fields["pos"])
