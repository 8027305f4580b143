"""`[neopixel]`, `[dotstar]` and `[led]`, with their colours from SET_LED or a `[display_template]`."""

from collections.abc import Callable
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from gcode_host.gcode.arguments import Arguments
from gcode_host.gcode.interpreter import Handler, Interpreter
from gcode_host.gcode.macros.templates import Emergency, Templates
from gcode_host.gcode.status import Fields
from gcode_host.gcode.syntax import Command, Refusal
from gcode_host.motion.moves import Event
from machines.literals import parse_literal
from machines.sections.led import CHANNELS, Color, DotstarChain, Led, NeopixelChain, PwmLed

if TYPE_CHECKING:
    from gcode_host.printer.hardware.led_chains import Chain
    from gcode_host.printer.hardware.outputs import Output
    from gcode_host.printer.hardware.parts import Parts
    from gcode_host.printer.hardware.setup import Planner
    from gcode_host.printer.machinery import Machinery

_DARK: Color = (0.0, 0.0, 0.0, 0.0)
_RENDER_S = 0.5
_NEOPIXEL_LONGEST_BIT_S = 4e-6
_NEOPIXEL_RESET_S = 50e-6
_DOTSTAR_HZ = 500_000


class TemplateUse(Struct, frozen=True):
    name: str
    parameters: tuple[tuple[str, str], ...] = ()  # each with its literal, as typed


class SetLed(Event, frozen=True):
    """A whole chain. Where an LED has a template, that outranks its colour."""

    is_kept = True

    led: str  # a key of `Machine.leds`
    colors: tuple[Color, ...]
    templates: tuple[TemplateUse | None, ...]
    transmits: bool = True


def install(interpreter: Interpreter) -> None:
    leds = interpreter.machine.leds
    at_start = (
        SetLed(name, (led.initial_color,) * led.count, (None,) * led.count) for name, led in leds.items()
    )
    interpreter.session.declare(SetLed, at_start)
    interpreter.status.objects |= {
        led.section: partial(_status, interpreter, name) for name, led in leds.items()
    }
    if leds:
        interpreter.handlers |= {"SET_LED": _set_led, "SET_LED_TEMPLATE": _set_led_template}


def wire(planner: "Planner") -> None:
    for led in planner.machine.leds.values():
        match led.wiring:
            case NeopixelChain(pin, color_orders):
                wiring = planner.wirings[pin.board]
                oid = wiring.add_object(
                    "config_neopixel",
                    pin=wiring.claim(pin, f"[{led.section}] pin"),
                    data_size=sum(map(len, color_orders)),
                    bit_max_ticks=int(_NEOPIXEL_LONGEST_BIT_S * wiring.dictionary.clock_hz),
                    reset_min_ticks=wiring.ticks(_NEOPIXEL_RESET_S),
                )
                planner.note(led.section, pin.board, oid)
            case DotstarChain(data_pin, clock_pin):
                oid = planner.wirings[data_pin.board].clocked_line(
                    data_pin, clock_pin, _DOTSTAR_HZ, f"[{led.section}]"
                )
                planner.note(led.section, data_pin.board, oid)
            case PwmLed(pins, cycle_s, hardware_pwm):
                for channel, pin in pins.items():
                    planner.output(
                        f"{led.section} {channel}",
                        pin,
                        f"[{led.section}] {channel}_pin",
                        start_value=led.initial_color[CHANNELS.index(channel)],
                        cycle_s=cycle_s,
                        hardware_pwm=hardware_pwm,
                    )


def build(parts: "Parts") -> None:
    from gcode_host.printer.hardware.led_chains import Dotstars, Neopixels

    for led in parts.machine.leds.values():
        lamp: Chain | _PwmLamp
        if isinstance(led.wiring, PwmLed):
            lamp = _PwmLamp(
                {channel: parts.outputs[f"{led.section} {channel}"] for channel in led.wiring.pins}
            )
        elif isinstance(led.wiring, NeopixelChain):
            lamp = Neopixels(led.wiring.color_orders, *parts.noted(led.section), parts.loop)
        else:
            lamp = Dotstars(*parts.noted(led.section), parts.loop)
        parts.devices[led.section] = Lights(led, lamp)


def attach(machinery: "Machinery") -> None:
    if machinery.machine.leds:
        machinery.performers[SetLed] = _Painter(machinery).take


def _status(interpreter: Interpreter, name: str) -> Fields:
    return {"color_data": list(interpreter.session.last(SetLed, name).colors)}


def _never_a_fault(handler: Callable[[Interpreter, Command], None]) -> Handler:
    """A wrong colour harms neither the printer nor the part, so it stops no job."""

    @wraps(handler)
    def handle(interpreter: Interpreter, command: Command) -> None:
        try:
            handler(interpreter, command)
        except Refusal as refusal:
            interpreter.warn_once("ignored-command", f"{command.name} is skipped: {refusal.message}")

    return handle


def _named_leds(interpreter: Interpreter, arguments: Arguments) -> tuple[SetLed, range]:
    """The chain as it is, and the places in it that a command means."""
    machine = interpreter.machine
    if any(section.partition(" ")[2] == arguments.text("LED") for section in machine.stand_ins):
        raise Refusal("unsupported", f"{arguments.text('LED')} belongs to an ignored section")
    led = machine.leds[arguments.choice("LED", machine.leds)]
    index = arguments.number("INDEX", None, at_least=1, at_most=led.count)
    if index is not None and not index.is_integer():
        raise Refusal("syntax", f"INDEX of {led.name} must be a whole number, not {index:g}")
    places = range(led.count) if index is None else range(int(index) - 1, int(index))
    return interpreter.session.last(SetLed, led.name), places


def _with(values: tuple[Any, ...], places: range, value: Any) -> tuple[Any, ...]:
    return values[: places.start] + (value,) * len(places) + values[places.stop :]


@_never_a_fault
def _set_led(interpreter: Interpreter, command: Command) -> None:
    """Set an LED's RED, GREEN, BLUE and WHITE, each from 0 to 1."""
    arguments = Arguments(command, "LED", "RED", "GREEN", "BLUE", "WHITE", "INDEX", "TRANSMIT", "SYNC")
    before, places = _named_leds(interpreter, arguments)
    color = tuple(arguments.number(name.upper(), 0.0, at_least=0, at_most=1) for name in CHANNELS)
    transmits = bool(arguments.number("TRANSMIT", 1.0))
    interpreter.emit(replace(before, colors=_with(before.colors, places, color), transmits=transmits))


@_never_a_fault
def _set_led_template(interpreter: Interpreter, command: Command) -> None:
    """Let a [display_template] colour an LED from now on. An empty TEMPLATE ends that."""
    given = [name for name in command.parameters() if name.startswith("PARAM_")]
    arguments = Arguments(command, "LED", "TEMPLATE", "INDEX", *given)
    before, places = _named_leds(interpreter, arguments)
    use = _template_use(interpreter, arguments, given) if arguments.text("TEMPLATE") else None
    interpreter.emit(replace(before, templates=_with(before.templates, places, use), transmits=True))


def _template_use(interpreter: Interpreter, arguments: Arguments, given: list[str]) -> TemplateUse:
    templates = interpreter.machine.display_templates
    name = arguments.choice("TEMPLATE", templates)
    for parameter in given:
        if parameter.lower() not in templates[name].parameters:
            raise Refusal("syntax", f"[display_template {name}] has no {parameter.lower()}")
        try:
            parse_literal(arguments.text(parameter))
        except ValueError as error:
            raise Refusal("syntax", f"{parameter}: {error}") from None
    return TemplateUse(name, tuple((parameter.lower(), arguments.text(parameter)) for parameter in given))


class _PwmLamp:
    def __init__(self, outputs: dict[str, "Output"]) -> None:
        self._outputs = outputs
        self._color: Color | None = None

    def show(self, colors: list[Color]) -> None:
        if colors[0] != self._color:
            self._color = colors[0]
            for channel, output in self._outputs.items():
                output.set(colors[0][CHANNELS.index(channel)])

    def forget(self) -> None:
        self._color = None

    def flush(self) -> None:
        """Its outputs need no pacing."""


class Lights:
    set_by_gcode: tuple[str, ...] = ("color_data",)

    def __init__(self, config: Led, lamp: "Chain | _PwmLamp") -> None:
        self.lamp = lamp
        self._colors = [config.initial_color] * config.count

    def show(self, colors: list[Color]) -> None:
        self._colors = colors
        self.update()

    def start(self) -> None:
        self.lamp.forget()
        self.update()

    def update(self) -> None:
        """Whatever failed to arrive is sent again."""
        self.lamp.show(self._colors)

    def stop(self) -> None:
        """The lights stay as the job left them."""
        self.lamp.flush()

    def status(self) -> Fields:
        return {"color_data": self._colors}


class _Painter:
    """Gives each chain its colours, and renders its templates again twice a second."""

    def __init__(self, machinery: "Machinery") -> None:
        self._machinery = machinery
        self._settings: dict[str, SetLed] = {}
        self._lights = {
            name: machinery.hardware.parts.device(Lights, led.section)
            for name, led in machinery.machine.leds.items()
        }
        # Not the interpreter's own: a macro may be half run, and a template has no business to act.
        self._templates = Templates(
            machinery.interpreter.status, lambda _: None, lambda *_: None, remembers_runaways=True
        )
        self._rendered: dict[TemplateUse, Color] = {}
        self._reported: set[str] = set()
        machinery.loop.call_every(_RENDER_S, self._render_again)
        for lights in self._lights.values():
            machinery.hardware.boards.on_fault.append(partial(_forget, lights))

    def take(self, setting: SetLed) -> None:
        self._settings[setting.led] = setting
        if setting.transmits:
            self._paint(setting)

    def _render_again(self) -> None:
        self._rendered.clear()
        for setting in self._settings.values():
            if any(setting.templates):
                self._paint(setting)

    def _paint(self, setting: SetLed) -> None:
        pairs = zip(setting.colors, setting.templates, strict=True)
        self._lights[setting.led].show([self._color_of(use) if use else color for color, use in pairs])

    def _color_of(self, use: TemplateUse) -> Color:
        if use not in self._rendered:
            try:
                self._rendered[use] = _as_color(self._render([], use.name, **_values(use)))
            except (Refusal, Emergency, ValueError, KeyError) as error:
                self._rendered[use] = _DARK
                if use.name not in self._reported:
                    self._reported.add(use.name)
                    self._machinery.console.inform(
                        f"Warning: [display_template {use.name}] gives no colour: {error}"
                    )
        return self._rendered[use]

    def _render(self, callers: list[str], name: str, /, **parameters: Any) -> str:
        template = self._machinery.machine.display_templates[name]
        render = partial(self._render, [*callers, template.script.origin])
        variables = {**template.parameters, **parameters, "render": render}
        return self._templates.expand(template.script, variables, callers)[0]


def _forget(lights: Lights, _: object) -> None:
    lights.lamp.forget()


def _values(use: TemplateUse) -> dict[str, Any]:
    return {name: parse_literal(text) for name, text in use.parameters}


def _as_color(text: str) -> Color:
    """Up to four numbers with commas between. A template that says nothing means dark."""
    levels = [min(1.0, max(0.0, float(part))) for part in text.split(",")] if text.strip() else []
    red, green, blue, white = (*levels, *_DARK)[:4]
    return red, green, blue, white
