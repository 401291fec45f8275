"""Fixed-width vectors for kernels, and arrays that are quick to compile.

numba's own loops keep a running sum of rows in memory, since they cannot rule out
that arrays overlap. A vector keeps it in registers. LLVM maps any width onto the
registers that the processor has.
"""

import operator
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_model,
    type_callable,
)

try:
    HAS_WIDE_REGISTERS = bool(binding.get_host_cpu_features().get("avx512f"))
except RuntimeError:  # LLVM cannot tell on this platform.
    HAS_WIDE_REGISTERS = False

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def _allocator(is_zeroed: bool) -> Any:
    """numba compiles ``np.empty`` and ``np.zeros`` anew for each kind of array, which
    takes longer than a small kernel does. These take the same arguments.
    """

    @intrinsic
    def allocate(_: Any, shape: Any, dtype: Any) -> Any:
        ndim = len(shape) if isinstance(shape, types.BaseTuple) else 1

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            # It is slow to import, and only compiling needs it.
            from numba.np.arrayobj import _empty_nd_impl, _parse_empty_args

            layout = _parse_empty_args(context, builder, signature, args)
            array = _empty_nd_impl(context, builder, *layout)
            if is_zeroed:
                size = builder.mul(array.itemsize, array.nitems)
                cgutils.memset(builder, array.data, size, 0)
            return array._getvalue()

        return types.Array(dtype.dtype, ndim, "C")(shape, dtype), generate

    return allocate


empty_array, zero_array = _allocator(False), _allocator(True)


@intrinsic(prefer_literal=True)
def zeros(_: Any, like: Any, width: Any) -> Any:
    """``width`` zeros, of the type of the array ``like``."""
    vector = Vector(like.dtype, _count(width))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ir.Constant(context.get_value_type(vector), None)

    return vector(like, width), generate


@intrinsic(prefer_literal=True)
def load(_: Any, matrix: Any, row: Any, column: Any, width: Any) -> Any:
    """``matrix[row, column : column + width]``."""
    vector = Vector(matrix.dtype, _count(width))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(
            _address(context, builder, signature, args, vector), align=4
        )

    return vector(matrix, types.intp, types.intp, width), generate


@intrinsic(prefer_literal=True)
def gather_pairs(_: Any, pairs: Any, rows: Any, start: Any, width: Any) -> Any:
    """Both ``int32`` columns of ``pairs[rows[start : start + width]]``, as doubles.

    It loads row by row, since gather instructions are slower on many processors.
    """
    vector, lanes = Vector(types.float64, width.literal_value), width.literal_value

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Loaded as a double, a pair goes straight into a vector register.
        found = ir.Constant(context.get_value_type(vector), ir.Undefined)
        for lane in range(lanes):
            place = builder.add(args[2], _INT64(lane))
            row = builder.load(_element(context, builder, rows, args[1], [place]))
            index = [builder.zext(row, _INT64), _INT64(0)]
            pair = _element(context, builder, pairs, args[0], index)
            both = builder.load(
                builder.bitcast(pair, found.type.element.as_pointer()), align=4
            )
            found = builder.insert_element(found, both, _INT32(lane))
        numbers = builder.bitcast(found, ir.VectorType(_INT32, 2 * lanes))
        columns = [_lanes(builder, numbers, range(c, 2 * lanes, 2)) for c in (0, 1)]
        doubles = [builder.sitofp(c, context.get_value_type(vector)) for c in columns]
        return context.make_tuple(builder, signature.return_type, doubles)

    return types.UniTuple(vector, 2)(pairs, rows, types.int64, width), generate


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """``matrix[row, column : column + width] = vector``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, vector)
        builder.store(args[3], address, align=4)

    return types.void(matrix, types.intp, types.intp, vector), generate


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any, like: Any) -> Any:
    """Starts to bring into the cache what a :func:`load` of ``like``'s width reads."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, like)
        _prefetch(builder, address, like.width * like.dtype.bitwidth // 8)

    return types.void(matrix, types.intp, types.intp, like), generate


@intrinsic
def prefetch_at(_: Any, array: Any, index: Any) -> Any:
    """Starts to bring ``array.flat[index]`` into the cache. Any index is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        _prefetch(builder, builder.gep(data, [args[1]]), 1)

    return types.void(array, types.intp), generate


@intrinsic
def lanes_above(_: Any, vector: Any, limit: Any) -> Any:
    """A bit mask of the lanes, 64 at most, whose value exceeds ``limit``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        limits = _broadcast(context, builder, args[1], vector.dtype, vector)
        above = builder.fcmp_ordered(">", args[0], limits)
        mask = builder.bitcast(above, ir.IntType(vector.width))
        return builder.zext(mask, _INT64)

    return types.int64(vector, vector.dtype), generate


@intrinsic
def maximum(_: Any, vector: Any, other: Any) -> Any:
    """The larger value in each lane; ``other`` is a vector or a number."""
    return vector(vector, other), _choice(">")


@intrinsic
def minimum(_: Any, vector: Any, other: Any) -> Any:
    """The smaller value in each lane; ``other`` is a vector or a number."""
    return vector(vector, other), _choice("<")


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type])
        name = f"llvm.sqrt.v{vector.width}f{vector.dtype.bitwidth}"
        root = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(root, args)

    return vector(vector), generate


@intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    """Adds the halves of a vector whose width is a power of 2, down to one number."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = args[0]
        while half := total.type.count // 2:
            low, high = (_lanes(builder, total, range(k, k + half)) for k in (0, half))
            total = builder.fadd(low, high)
        return builder.extract_element(total, _INT32(0))

    return vector.dtype(vector), generate


def _count(width: Any) -> int:
    """A width is a constant, or that of a vector, or the length of a tuple."""
    if isinstance(width, Vector):
        return width.width
    return len(width) if isinstance(width, types.BaseTuple) else width.literal_value


def _lanes(builder: Any, vector: Any, lanes: range) -> Any:
    chosen = ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector, chosen)


def _choice(comparison: str) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, other = signature.args
        left, right = args[0], _broadcast(context, builder, args[1], other, vector)
        keeps_left = builder.fcmp_ordered(comparison, left, right)
        return builder.select(keeps_left, left, right)

    return generate


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> Any:
    def element(column: Any) -> Any:
        return _element(context, builder, signature.args[0], args[0], [args[1], column])

    if context.enable_boundscheck:
        element(builder.add(args[2], args[2].type(vector.width - 1)))
    pointer_type = context.get_value_type(vector).as_pointer()
    return builder.bitcast(element(args[2]), pointer_type)


def _element(context: Any, builder: Any, kind: Any, value: Any, index: list) -> Any:
    array = context.make_array(kind)(context, builder, value)
    return cgutils.get_item_pointer(
        context, builder, kind, array, index, boundscheck=context.enable_boundscheck
    )


def _prefetch(builder: Any, address: Any, num_bytes: int) -> None:
    start = builder.bitcast(address, cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [start.type, _INT32, _INT32, _INT32])
    hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    read, keep_close, data = _INT32(0), _INT32(3), _INT32(1)
    for offset in range(0, num_bytes, 64):
        line = builder.gep(start, [_INT32(offset)])
        builder.call(hint, [line, read, keep_close, data])


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, vector: Any) -> Any:
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    scalar = context.cast(builder, value, kind, vector.dtype)
    first = builder.insert_element(empty, scalar, _INT32(0))
    everywhere = ir.Constant(ir.VectorType(_INT32, vector.width), None)
    return builder.shuffle_vector(first, empty, everywhere)


def _define_operator(symbol: Any, instruction: str) -> None:
    """Defines ``vector <symbol> other``, where ``other`` is a vector or a number."""

    @type_callable(symbol)
    def result_type(_: Any) -> Any:
        return lambda left, right: left if isinstance(left, Vector) else None

    @lower_builtin(symbol, Vector, Vector)
    @lower_builtin(symbol, Vector, types.Number)
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, other = signature.args
        right = _broadcast(context, builder, args[1], other, vector)
        # "contract" lets a product and a sum become one instruction.
        return getattr(builder, instruction)(args[0], right, flags=["contract"])


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
