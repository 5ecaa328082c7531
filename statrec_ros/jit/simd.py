"""SIMD vectors as a numba type, so that a kernel's formula runs on sixteen values at once.

A value of type `Lanes` takes part in arithmetic, comparisons, `min`, `max`, `abs` and
`math.sqrt` as a scalar does, so one formula serves both. A scalar operand is broadcast to every
lane. LLVM maps lanes to the processor's registers. They exist only inside kernels, and nothing
checks bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.core.typeconv import Conversion
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    type_callable,
)

Lanes: TypeAlias = Any
BYTES = 64  # one AVX-512 register, two of AVX2 or four of NEON
WIDTH = BYTES // 4  # single-precision lanes
_FAST = ("contract", "reassoc", "nsz")
_INDEX = ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self, dtype: Any, count: int = WIDTH) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"{dtype}x{count}")

    def can_convert_from(self, _: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Number) else None

    def unify(self, _: Any, other: Any) -> Any:
        return self if isinstance(other, types.Number) else None


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


_FLOATS, _INTS = _LanesType(types.float32), _LanesType(types.int32)


@lower_cast(types.Number, _LanesType)
def _repeat(context: Any, builder: Any, source: Any, kind: Any, number: Any) -> Any:
    empty = context.get_value_type(kind)(ir.Undefined)
    number = context.cast(builder, number, types.unliteral(source), kind.dtype)
    first = builder.insert_element(empty, number, _INDEX(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INDEX, kind.count)(None))


def _converted(context: Any, builder: Any, value: Any, kind: Any, dtype: Any) -> Any:
    """Convert lanes to `dtype`. Floats are truncated toward zero, integers to their low bits."""
    wanted = context.get_value_type(_LanesType(dtype, kind.count))
    if kind.dtype == dtype:
        return value
    if kind.dtype == types.float32:
        whole = builder.fptosi(value, context.get_value_type(_INTS))
        return _converted(context, builder, whole, _INTS, dtype)
    if dtype == types.float32:
        return (builder.sitofp if kind.dtype.signed else builder.uitofp)(value, wanted)
    if dtype.bitwidth < kind.dtype.bitwidth:
        return builder.trunc(value, wanted)
    return (builder.sext if kind.dtype.signed else builder.zext)(value, wanted)


def _common(*kinds: Any) -> Any:
    """Return the one type of lanes among these types, if all others are scalars."""
    found = {kind for kind in kinds if not isinstance(kind, types.Number)}
    kind = found.pop() if len(found) == 1 else None
    return kind if isinstance(kind, _LanesType) else None


def _binary(operation: Any, emit: Callable[..., Any], compares: bool = False) -> None:
    def typer(a: Any, b: Any) -> Any:
        kind = _common(a, b)
        return kind and (_LanesType(types.boolean, kind.count) if compares else kind)(kind, kind)

    type_callable(operation)(lambda _: typer)
    lower_builtin(operation, _LanesType, _LanesType)(
        lambda _, builder, signature, values: emit(builder, signature.args[0].dtype, *values)
    )


def _unary(operation: Any, emit: Callable[..., Any]) -> None:
    type_callable(operation)(lambda _: lambda a: _FLOATS if a == _FLOATS else None)
    lower_builtin(operation, _LanesType)(lambda _, builder, __, values: emit(builder, *values))


def _arithmetic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        if dtype == types.float32:
            return getattr(builder, f"f{name}")(a, b, flags=_FAST)
        return getattr(builder, name)(a, b)

    return emit


def _comparison(sign: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        if dtype == types.float32:
            return builder.fcmp_ordered(sign, a, b)
        return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(sign, a, b)

    return emit


def _choice(sign: str) -> Callable[..., Any]:
    """Return the emitter of `min` or `max`, which picks the second value if either is NaN."""
    compare = _comparison(sign)
    return lambda builder, dtype, a, b: builder.select(compare(builder, dtype, a, b), a, b)


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        shape, full = ir.FunctionType(value.type, [value.type]), f"llvm.{name}.v{WIDTH}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, full), [value])

    return emit


for _name, _instruction in {
    "add": "add", "sub": "sub", "mul": "mul", "truediv": "div",
    "and": "and_", "or": "or_", "lshift": "shl", "rshift": "lshr",
}.items():  # fmt: skip
    _binary(getattr(operator, f"__{_name}__"), _arithmetic(_instruction))
    _binary(getattr(operator, f"__i{_name}__"), _arithmetic(_instruction))
for _operation, _function, _sign in ((operator.lt, min, "<"), (operator.gt, max, ">")):
    _binary(_operation, _comparison(_sign), compares=True)
    _binary(_function, _choice(_sign))
_unary(operator.neg, lambda builder, value: builder.fneg(value))
_unary(abs, _llvm("fabs"))
_unary(math.sqrt, _llvm("sqrt"))


def _primitive(definition: Callable[..., Any]) -> Any:
    """Define an intrinsic by a function from argument types to a signature and a code emitter."""
    return intrinsic(prefer_literal=True)(definition)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


@_primitive
def load(_: Any, array: Any, start: Any) -> Any:
    """Load `WIDTH` values, or `BYTES` bytes, from this flat index of a contiguous array on."""
    kind = _LanesType(array.dtype, BYTES if array.dtype.bitwidth == 8 else WIDTH)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first = _address(context, builder, array, *values)
        pointer = builder.bitcast(first, context.get_value_type(kind).as_pointer())
        return builder.load(pointer, align=1)

    return kind(array, types.intp), emit


@_primitive
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Store lanes from this flat index of a contiguous array on, converted to the array's type."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        first = _address(context, builder, array, *values[:2])
        value = _converted(context, builder, values[2], lanes, array.dtype)
        builder.store(value, builder.bitcast(first, value.type.as_pointer()), align=1)

    return types.void(array, types.intp, lanes), emit


@_primitive
def gather(_: Any, array: Any, indices: Any) -> Any:
    """Load the values at these flat indices of a contiguous array."""
    kind = _LanesType(array.dtype)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        found = context.get_value_type(kind)(ir.Undefined)
        for lane in map(_INDEX, range(WIDTH)):
            index = builder.zext(builder.extract_element(values[1], lane), cgutils.intp_t)
            value = builder.load(_address(context, builder, array, values[0], index))
            found = builder.insert_element(found, value, lane)
        return found

    return kind(array, _INTS), emit


@_primitive
def where(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """Select by a condition, as `np.where` does. Lanes that choose between scalars give floats."""
    plain = _FLOATS if isinstance(condition, _LanesType) else types.unliteral(chosen)
    kind = _common(chosen, otherwise) or plain
    return kind(condition, kind, kind), lambda _, builder, __, values: builder.select(*values)


@_primitive
def to_floats(_: Any, lanes: Any) -> Any:
    """Convert integer lanes to floats."""
    return _FLOATS(lanes), lambda c, b, _, values: _converted(c, b, values[0], lanes, types.float32)


@_primitive
def to_ints(_: Any, lanes: Any) -> Any:
    """Convert lanes to 32-bit integers, truncated toward zero. Floats must be within range."""
    return _INTS(lanes), lambda c, b, _, values: _converted(c, b, values[0], lanes, types.int32)


@_primitive
def bitcast(_: Any, lanes: Any) -> Any:
    """Reinterpret the bits of float lanes as integers, or the reverse."""
    kind = _INTS if lanes == _FLOATS else _FLOATS
    return kind(lanes), lambda c, b, _, values: b.bitcast(*values, c.get_value_type(kind))


@_primitive
def bitmask(_: Any, conditions: Any) -> Any:
    """Return the integer whose bits are the lanes' conditions, the first lane's lowest."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(*values, ir.IntType(WIDTH)), cgutils.intp_t)

    return types.intp(conditions), emit


@_primitive
def trailing_zeros(_: Any, number: Any) -> Any:
    """Return the index of an integer's lowest set bit."""
    return number(number), lambda _, builder, __, values: builder.cttz(*values, cgutils.false_bit)


@_primitive
def lane_indices(_: Any) -> Any:
    """Return each lane's index, as an integer."""
    return _INTS(), lambda context, *_: context.get_value_type(_INTS)(list(range(WIDTH)))


@_primitive
def lane_sum(_: Any, lanes: Any) -> Any:
    """Return the sum of all lanes."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        (value,) = values
        while half := value.type.count // 2:
            picks = (ir.VectorType(_INDEX, half)(list(range(at, at + half))) for at in (0, half))
            value = builder.fadd(*(builder.shuffle_vector(value, value, pick) for pick in picks))
        return builder.extract_element(value, _INDEX(0))

    return types.float32(_FLOATS), emit


def _array_at(context: Any, builder: Any, kind: Any, data: Any, **layout: Any) -> Any:
    array = context.make_array(kind)(context, builder)
    size = cgutils.intp_t(context.get_abi_sizeof(array.data.type.pointee))
    context.populate_array(
        array, data=builder.bitcast(data, array.data.type), itemsize=size, **layout
    )
    return impl_ret_borrowed(context, builder, kind, array._getvalue())


@_primitive
def as_lanes(_: Any, array: Any) -> Any:
    """Return a view of contiguous floats (..., WIDTH * B) as lanes (..., B)."""
    kind = types.Array(_FLOATS, array.ndim, "C", aligned=False)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        source = context.make_array(array)(context, builder, *values)
        shape, strides = (cgutils.unpack_tuple(builder, v) for v in (source.shape, source.strides))
        shape[-1], strides[-1] = (
            builder.udiv(shape[-1], shape[-1].type(WIDTH)),
            shape[-1].type(BYTES),
        )
        layout = {"shape": shape, "strides": strides, "meminfo": source.meminfo}
        return _array_at(context, builder, kind, source.data, **layout)

    return (kind(array), emit) if (array.dtype, array.layout) == (types.float32, "C") else None


def _on_the_stack(dtype: Any, size: int, rows: Any, columns: Any) -> Any:
    kind = types.Array(dtype, 2, "C", aligned=False)
    shape = (rows.literal_value, columns.literal_value)

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        buffer = ir.ArrayType(context.get_value_type(dtype), math.prod(shape))
        data = cgutils.alloca_once_value(builder, buffer(None))
        sides, strides = (list(map(cgutils.intp_t, v)) for v in (shape, (size * shape[1], size)))
        return _array_at(context, builder, kind, data, shape=sides, strides=strides, meminfo=None)

    return kind(rows, columns), emit


@_primitive
def stack_lanes(_: Any, rows: Any, columns: Any) -> Any:
    """Return a matrix of zero lanes of constant shape. It is on the stack: never return it."""
    return _on_the_stack(_FLOATS, BYTES, rows, columns)


@_primitive
def stack_scalars(_: Any, rows: Any, columns: Any) -> Any:
    """Return a matrix of double zeros of constant shape. It is on the stack: never return it."""
    return _on_the_stack(types.float64, 8, rows, columns)


def aligned_copy(array: Any) -> Any:
    """Return a copy that starts at a multiple of `BYTES`, which halves the cost of a load."""
    buffer = np.empty(array.nbytes + BYTES, np.uint8)
    start = -buffer.ctypes.data % BYTES
    copy = buffer[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
