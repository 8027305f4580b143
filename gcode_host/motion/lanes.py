"""Eight float32 values that a kernel works on at once, as one of LLVM's vectors.

numba vectorises only long, plain loops. These are the operations that the short, branching ones need.
Arithmetic works lane by lane, and a number stands for itself in every lane.
"""

# mypy: disable-error-code="untyped-decorator"

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

LANES = 8
Lanes = Any
COUNTING = np.arange(LANES, dtype=np.float32)

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDICES = ir.VectorType(ir.IntType(32), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("lanes")


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _VECTOR)


def _shuffle(builder: Any, lanes: Any, sources: Sequence[int]) -> Any:
    return builder.shuffle_vector(lanes, lanes, _INDICES(list(sources)))


@lower_cast(types.Number, _LANES)
def _spread(context: Any, builder: Any, number_type: Any, _: Any, number: Any) -> Any:
    single = context.cast(builder, number, number_type, types.float32)
    return _shuffle(builder, builder.insert_element(_VECTOR(None), single, ir.IntType(32)(0)), [0] * LANES)


def _operation(emit: Callable[..., Any], result: Any = _LANES) -> Any:
    """An operation on one or two operands. `emit` takes an IR builder and their values."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(values, signature.args, strict=True)
        return emit(builder, *(context.cast(builder, value, kind, _LANES) for value, kind in operands))

    return lower, result


def _unary(emit: Callable[..., Any]) -> Any:
    lower, result = _operation(emit)
    return intrinsic(lambda _, lanes: (result(lanes), lower))


def _binary(emit: Callable[..., Any], result: Any = _LANES) -> Any:
    lower, result = _operation(emit, result)
    return intrinsic(lambda _, left, right: (result(left, right), lower))


def _define_operator(symbol: Callable[..., Any], emit: Callable[..., Any]) -> None:
    type_callable(symbol)(lambda _: lambda left, right: _LANES if _LANES in (left, right) else None)
    for operands in ((_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES)):
        lower_builtin(symbol, *operands)(_operation(emit)[0])


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)


def _llvm_function(name: str) -> Any:
    def emit(builder: Any, lanes: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
        return builder.call(function, [lanes])

    return _unary(emit)


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _smaller(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


def _running(choose: Callable[..., Any]) -> Any:
    """In each round, the upper half of each group of lanes takes in the last lane of its lower half."""

    def emit(builder: Any, lanes: Any) -> Any:
        for half in (1 << bit for bit in range(LANES.bit_length() - 1)):
            sources = [(lane & -half) - 1 if lane & half else lane for lane in range(LANES)]
            lanes = choose(builder, lanes, _shuffle(builder, lanes, sources))
        return lanes

    return _unary(emit)


def _count_ordered(builder: Any, low: Any, high: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<=", low, high), ir.IntType(LANES))
    return builder.cttz(builder.not_(builder.zext(bits, ir.IntType(64))), cgutils.true_bit)


def rearranging(sources: Sequence[int]) -> Any:
    """An operation that fills each lane from the lane that `sources` names for it."""
    return _unary(lambda builder, lanes: _shuffle(builder, lanes, sources))


spread = _unary(lambda builder, lanes: lanes)
ceil, floor, rint, sqrt = map(_llvm_function, ("ceil", "floor", "rint", "sqrt"))
larger, smaller = _binary(_larger), _binary(_smaller)  # the right operand, where either is NaN
running_max, running_min = _running(_larger), _running(_smaller)
count_ordered = _binary(_count_ordered, types.int64)  # the lanes, from the first on, in which left <= right


def _address(context: Any, builder: Any, array_type: Any, array: Any, first: Any, whole: Any) -> Any:
    """Of the eight items from `first` on, as one value of type `whole`."""
    view = context.make_array(array_type)(context, builder, array)
    for index in (builder.add(first, first.type(LANES - 1)), first):
        item = cgutils.get_item_pointer(
            context, builder, array_type, view, [index], boundscheck=context.enable_boundscheck
        )
    return builder.bitcast(item, whole.as_pointer())


def _holds(array: Any, item: Any) -> bool:
    return array.dtype == item and array.layout == "C"


def _lower_store(context: Any, builder: Any, signature: Any, values: Any) -> None:
    array, first, value = values
    builder.store(value, _address(context, builder, signature.args[0], array, first, value.type), align=1)


@intrinsic
def load(_: Any, array: Any, first: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values[0], values[1], _VECTOR), align=1)

    return (_LANES(array, types.intp), lower) if _holds(array, types.float32) else None


@intrinsic
def store(_: Any, array: Any, first: Any, lanes: Any) -> Any:
    return (types.void(array, types.intp, _LANES), _lower_store) if _holds(array, types.float32) else None


@intrinsic
def store_bytes(_: Any, array: Any, first: Any, word: Any) -> Any:
    """The eight bytes of an integer, lowest first."""
    return (types.void(array, types.intp, types.int64), _lower_store) if _holds(array, types.uint8) else None


@intrinsic
def lane(_: Any, lanes: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return types.float32(_LANES, types.intp), lower


@intrinsic
def with_lane(_: Any, lanes: Any, index: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.insert_element(values[0], values[2], values[1])

    return _LANES(_LANES, types.intp, types.float32), lower
