"""Builds LLVM vector code, which Numba would not make from unrolled scalar loops.

Vectors are written at the width that the algorithm wants; LLVM splits them into whatever
registers the target has.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce, wraps
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from fastoutlier._kernels.jit import cgutils, target_has

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)


class Array:
    """A C-contiguous array argument of an intrinsic."""

    def __init__(self, context: Any, builder: Any, array_type: Any, value: Any) -> None:
        assert array_type.layout == "C"
        self._context, self._builder = context, builder
        array = context.make_array(array_type)(context, builder, value)
        self.data, self.shape = array.data, cgutils.unpack_tuple(builder, array.shape)
        self.element = context.get_data_type(array_type.dtype)

    def load(self, index: Sequence[Any], width: int | None = None) -> Any:
        """The element at `index`, or a vector of `width` elements from there on."""
        return self._builder.load(self._pointer(index, width), align=1)

    def store(self, index: Sequence[Any], value: Any) -> None:
        """Write an element, or a vector of them."""
        width = getattr(value.type, "count", None)
        self._builder.store(value, self._pointer(index, width), align=1)

    def _pointer(self, index: Sequence[Any], width: int | None) -> Any:
        builder = self._builder
        index = [INT64(i) if isinstance(i, int) else i for i in index]
        if self._context.enable_boundscheck:
            last = builder.add(index[-1], INT64((width or 1) - 1))
            for i, size in zip([*index, last], [*self.shape, self.shape[-1]], strict=True):
                cgutils.do_boundscheck(self._context, builder, i, size)
        offset = index[0]
        for i, size in zip(index[1:], self.shape[1:], strict=True):
            offset = builder.add(builder.mul(offset, size), i)
        pointer = builder.gep(self.data, [offset], inbounds=True)
        if width is None:
            return pointer
        return builder.bitcast(pointer, ir.VectorType(self.element, width).as_pointer())


def _lowering(body: Callable[..., Any]) -> Callable[..., Any]:
    """An intrinsic's code generator that calls `body(builder, *arguments)`.

    Arrays arrive as `Array`, integers as 64 bits wide, and tuples with their fields likewise.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def unpack(kind: Any, value: Any) -> Any:
            if isinstance(kind, numba.types.Array):
                return Array(context, builder, kind, value)
            if isinstance(kind, numba.types.Integer):
                return context.cast(builder, value, kind, numba.types.int64)
            if isinstance(kind, numba.types.BaseTuple):
                fields = list(map(unpack, kind, cgutils.unpack_tuple(builder, value, len(kind))))
                return kind.instance_class(*fields) if hasattr(kind, "fields") else fields
            return value

        result = body(builder, *map(unpack, signature.args, values))
        return context.get_dummy_value() if result is None else result

    return generate


def lowered(signature: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Turn `body(builder, *arguments)` into an intrinsic that kernels call with the arguments.

    `signature` is the result's type, or a function from the arguments' types to a whole signature.
    """

    def decorate(body: Callable[..., Any]) -> Any:
        return intrinsic(wraps(body)(lambda _, *kinds: (signature(*kinds), _lowering(body))))

    return decorate


def shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    order = ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, second, order)


def broadcast(builder: Any, scalar: Any, width: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, 1), None)
    single = builder.insert_element(empty, scalar, INT32(0))
    return shuffle(builder, single, single, [0] * width)


def less(builder: Any, a: Any, b: Any) -> Any:
    if isinstance(a.type.element, ir.IntType):
        return builder.icmp_signed("<", a, b)
    return builder.fcmp_ordered("<", a, b)


def minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(less(builder, a, b), a, b)


def maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(less(builder, b, a), a, b)


def call(builder: Any, name: str, *vectors: Any, flags: Sequence[str] = ()) -> Any:
    """Apply one of LLVM's portable elementwise intrinsics."""
    kind = vectors[0].type
    function = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(kind, [kind] * len(vectors)),
        f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}",
    )
    return builder.call(function, vectors, fastmath=flags)


def pieces(builder: Any, vector: Any, width: int) -> list[Any]:
    starts = range(0, vector.type.count, width)
    return [shuffle(builder, vector, vector, range(start, start + width)) for start in starts]


def joined(builder: Any, parts: Sequence[Any]) -> Any:
    """The vector whose `pieces` these are. Their number must be a power of two."""
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return parts[0]


def fold_lanes(builder: Any, merge: Callable[..., Any], vector: Any) -> Any:
    """Merge a vector's halves until it has one lane."""
    while (half := vector.type.count // 2) > 0:
        vector = merge(builder, *pieces(builder, vector, half))
    return vector


def bit_mask(builder: Any, flags: Any) -> Any:
    """An int64 with one bit for each lane of a comparison."""
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), INT64)


def any_less(builder: Any, values: Any, limit: Any) -> Any:
    """1 if any lane is under the scalar `limit`, else 0. It is cheaper than the whole mask."""
    width = 16 if target_has("avx512bw") else 8
    least = reduce(partial(minimum, builder), pieces(builder, values, width))
    mask = bit_mask(builder, less(builder, least, broadcast(builder, limit, width)))
    return builder.zext(builder.icmp_signed("!=", mask, INT64(0)), INT64)


def accumulate(
    builder: Any, steps: Any, initial: Sequence[Any], step: Callable[[Any, list[Any]], list[Any]]
) -> list[Any]:
    """Run `totals = step(i, totals)` for i in `range(steps)`, with the totals in registers."""
    slots = [cgutils.alloca_once_value(builder, value) for value in initial]
    with cgutils.for_range(builder, steps) as loop:
        totals = step(loop.index, [builder.load(slot) for slot in slots])
        for slot, total in zip(slots, totals, strict=True):
            builder.store(total, slot)
    return [builder.load(slot) for slot in slots]
