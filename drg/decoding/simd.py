"""Short vectors that numba keeps in registers.

Left to itself, the compiler unrolls a loop over one attention head into scalar code, which is
five times slower. An array holds float32, or bfloat16 as uint16, and its last axis is contiguous.
"""

# mypy: allow-untyped-calls

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

_CACHE_LINE = 64  # bytes
_ANY_ORDER = ("reassoc", "contract", "nsz")
_intrinsic: Callable[[Callable[..., Any]], Any] = intrinsic(prefer_literal=True)


class _Vector(types.Type):
    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(f"Vector({size})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.size))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, size: int) -> Any:
    """Of the vector that the first two arguments name: an array, and all its indices but one."""
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    index = [*cgutils.unpack_tuple(builder, arguments[1]), context.get_constant(types.intp, 0)]
    first = cgutils.get_item_pointer(context, builder, kind, array, index)
    vector = ir.VectorType(context.get_data_type(kind.dtype), size)
    return builder.bitcast(first, vector.as_pointer())


@_intrinsic
def zeros(_: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return _Vector(size.literal_value)(size), emit


@_intrinsic
def load(_: Any, array: Any, index: Any, size: Any) -> Any:
    """`array[index]` in float32. `size` is a constant."""
    count = size.literal_value

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = builder.load(_address(context, builder, signature, arguments, count), align=1)
        if array.dtype == types.uint16:  # the upper half of a float32
            words = ir.VectorType(ir.IntType(32), count)
            vector = builder.shl(builder.zext(vector, words), ir.Constant(words, 16))
        return builder.bitcast(vector, context.get_value_type(signature.return_type))

    return _Vector(count)(array, index, size), emit


@_intrinsic
def prefetch(_: Any, array: Any, index: Any, size: Any) -> Any:
    """Start bringing `array[index]` from memory."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first = _address(context, builder, signature, arguments, size.literal_value)
        first, word = builder.bitcast(first, cgutils.voidptr_t), cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [first.type, word, word, word])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, size.literal_value * array.dtype.bitwidth // 8, _CACHE_LINE):
            # For reading, into the second-level cache, and as data.
            builder.call(fetch, [builder.gep(first, [word(offset)]), word(0), word(2), word(1)])

    return types.none(array, index, size), emit


@_intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """`array[index] = vector`, for float32."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, vector.size)
        builder.store(arguments[2], address, align=1)

    return types.none(array, index, vector), emit


@_intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        products, number = builder.fmul(*arguments, flags=_ANY_ORDER), ir.FloatType()
        add_up = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(number, [number, products.type]),
            f"llvm.vector.reduce.fadd.v{left.size}f32",
        )
        return builder.call(add_up, [number(0), products], fastmath=_ANY_ORDER)

    return types.float32(left, right), emit


@_intrinsic
def add_scaled(_: Any, total: Any, factor: Any, vector: Any) -> Any:
    """`total + factor * vector`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        blank = ir.Constant(arguments[0].type, None)
        first = builder.insert_element(blank, arguments[1], ir.IntType(32)(0))
        everywhere = ir.Constant(ir.VectorType(ir.IntType(32), total.size), None)
        factors = builder.shuffle_vector(first, blank, everywhere)
        scaled = builder.fmul(factors, arguments[2], flags=_ANY_ORDER)
        return builder.fadd(arguments[0], scaled, flags=_ANY_ORDER)

    return total(total, types.float32, vector), emit


@_intrinsic
def multiply(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fmul(*arguments, flags=_ANY_ORDER)

    return left(left, right), emit


@_intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return left(left, right), emit
