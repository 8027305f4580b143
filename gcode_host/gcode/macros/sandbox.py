"""Jinja with Klipper's delimiters, no access to the host, and a bound on work and size."""

import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import wraps
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment
from jinja2.visitor import NodeTransformer

from gcode_host.gcode.macros import bounds
from gcode_host.gcode.macros.bounds import MAX_LENGTH

# Filters whose work does not grow with their input.
_QUICK_FILTERS = ("abs", "count", "d", "default", "first", "float", "int", "last", "length")
_TEMPLATE_FILE = "<macro>"
# Each line of a template's output ends in a mark that tells which line of the template wrote it.
_MARK = re.compile("\0([0-9]+)\0")


class TemplateFailure(Exception):
    def __init__(self, line: int, reason: str) -> None:
        super().__init__(reason)
        self.line = line
        self.reason = reason


class Expansion:
    def __init__(self, marked: str) -> None:
        self._marked = marked
        self.text = _MARK.sub("", marked)

    def template_line(self, line: int) -> int:
        mark = _MARK.search(self._marked.split("\n")[line - 1])
        return int(mark[1]) if mark else 1


class Sandbox(SandboxedEnvironment):
    """`spend` is told of every turn of a loop and every call, and raises when there have been too many."""

    intercepted_binops = frozenset(("*", "**", "+", "%"))

    def __init__(self, spend: Callable[[int], None]) -> None:
        super().__init__("{%", "%}", "{", "}", keep_trailing_newline=True, optimized=False)
        self._spend = spend
        self._templates: dict[str, jinja2.Template] = {}
        self.filters |= {
            name: _guarded(name, self.filters[name]) for name in bounds.GROWING if name in self.filters
        }
        self.filters |= {"_counted": self._counted, "_made": self._made, "_read": self._read}
        del self.globals["lipsum"]

    def template(self, text: str) -> jinja2.Template:
        if text not in self._templates:
            try:
                tree = _Instrument().visit(self.parse(text + "\n"))
                code = self.compile(tree.set_environment(self), filename=_TEMPLATE_FILE)
            except jinja2.TemplateSyntaxError as error:
                raise TemplateFailure(error.lineno, error.message or "bad syntax") from None
            except (RecursionError, SyntaxError, ValueError):
                raise TemplateFailure(1, "it is too deeply nested or too large to compile") from None
            self._templates[text] = self.template_class.from_code(self, code, self.make_globals(None))
        return self._templates[text]

    def expand(self, text: str, variables: Mapping[str, Any]) -> Expansion:
        template = self.template(text)
        context = template.new_context({**self.globals, **variables}, shared=True)
        pieces = []
        length = 0
        try:
            for piece in template.root_render_func(context):
                pieces.append(piece)
                length += len(piece)
                if length > MAX_LENGTH:
                    raise OverflowError(f"it writes over {MAX_LENGTH:,} characters, the limit")
        except Exception as error:  # A template can raise whatever Python can.
            raise TemplateFailure(_failing_line(template, error), _reason(error)) from None
        return Expansion("".join(pieces))

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._spend(1)
        method = getattr(function, "__wrapped__", function)  # Jinja wraps a text's `format`.
        subject = getattr(method, "__self__", None)
        name = getattr(method, "__name__", "")
        if isinstance(subject, str | int) and name in bounds.GROWING:
            bounds.require_small_result(name, subject, (*args, *kwargs.values()))
        result = super().call(context, function, *args, **kwargs)
        bounds.bounded(subject)
        return self._made(context, result)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        bounds.require_small_operation(
            operator, left, self._read(context, right) if operator == "%" else right
        )
        return self._made(context, super().call_binop(context, operator, left, right))

    # Jinja runs a filter that takes no context while it compiles, where nothing would bound it.

    @jinja2.pass_context
    def _made(self, context: Context, value: Any) -> Any:
        if not isinstance(value, float) and (steps := bounds.steps_to_make(bounds.bounded(value))):
            self._spend(steps)
        return value

    @jinja2.pass_context
    def _read(self, context: Context, value: Any) -> Any:
        if not isinstance(value, float | int) and (steps := bounds.steps_to_read(value)):
            self._spend(steps)
        return value

    def _counted(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self._spend(1)
            yield item


class _Instrument(NodeTransformer):
    """Counts loops and the size of values, and marks output lines."""

    def __init__(self) -> None:
        self._captured = 0

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        node.iter = _filtered(node.iter, "_counted")
        return node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        node.nodes = [_filtered(self.visit(part), "_read") for part in node.nodes]
        return _filtered(node, "_made")

    def visit_Output(self, node: nodes.Output) -> nodes.Node:
        self.generic_visit(node)
        node.nodes = [
            part if isinstance(part, nodes.TemplateData) else _filtered(part, "_read") for part in node.nodes
        ]
        return node

    def visit_Filter(self, node: nodes.Filter) -> nodes.Node:
        self.generic_visit(node)
        if node.node is None or node.name in _QUICK_FILTERS:
            return node
        node.node = _filtered(node.node, "_read")
        return _filtered(node, "_made")

    def visit_TemplateData(self, node: nodes.TemplateData) -> nodes.Node:
        if not self._captured:
            *whole_lines, rest = node.data.split("\n")
            node.data = "".join(
                # A blank line of its own needs no mark, but the first may end what an expression began.
                f"{line}\0{node.lineno + index}\0\n" if line or not index else ""
                for index, line in enumerate(whole_lines)
            )
            node.data += rest
        return node

    def _visit_captured(self, node: nodes.Node) -> nodes.Node:
        """Text that becomes a value must not hold marks."""
        self._captured += 1
        self.generic_visit(node)
        self._captured -= 1
        return node

    visit_AssignBlock = visit_Macro = visit_FilterBlock = visit_CallBlock = _visit_captured


def _filtered(node: nodes.Node, name: str) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


def _guarded(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    first = int(hasattr(function, "jinja_pass_arg"))  # Some filters take a context before their input.

    @wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        subject = list(args[first]) if isinstance(args[first], Iterator) else args[first]
        bounds.require_small_result(name, subject, (*args[first + 1 :], *kwargs.values()))
        return function(*args[:first], subject, *args[first + 1 :], **kwargs)

    return guarded


def _failing_line(template: jinja2.Template, error: Exception) -> int:
    lines = [
        n for frame, n in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == _TEMPLATE_FILE
    ]
    return template.get_corresponding_lineno(lines[-1]) if lines else 1


def _reason(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "a {% macro %} in it calls itself without end"
    if isinstance(error, MemoryError):
        return "it runs out of memory"
    return (str(error) or type(error).__name__)[:300]
