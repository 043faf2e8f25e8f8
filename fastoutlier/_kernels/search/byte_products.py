"""The processor's best way to multiply bytes and add up neighbouring products."""

from functools import reduce
from typing import Any, NamedTuple

from llvmlite import ir

from fastoutlier._kernels.jit import cgutils, target_has
from fastoutlier._kernels.simd import joined, pieces, shuffle

_BYTE = ir.IntType(8)


class ByteProducts(NamedTuple):
    group: int  # products in a lane of sums, and so its size in bytes
    rows: int  # whose sums fit in the registers together
    instruction: str | None = None  # without one, portable code gives the same sums
    size: int = 0  # the bytes that it takes from either side

    def add(self, builder: Any, sums: Any, query: Any, points: Any) -> Any:
        """`sums` plus the products of each group of bytes. The query's must be from 0 to 127."""
        count = sums.type.count * self.group
        sides = [builder.bitcast(side, ir.VectorType(_BYTE, count)) for side in (query, points)]
        if self.instruction is None:
            kind = ir.VectorType(sums.type.element, count)
            products = builder.mul(*(builder.sext(side, kind) for side in sides))
            terms = (range(first, count, self.group) for first in range(self.group))
            return reduce(
                builder.add, (shuffle(builder, products, products, t) for t in terms), sums
            )
        lanes, adds_to_sums = self.size // self.group, self.group == 4
        arguments = [pieces(builder, sums, lanes)] * adds_to_sums
        arguments += [pieces(builder, side, self.size) for side in sides]
        kind = ir.FunctionType(
            ir.VectorType(sums.type.element, lanes), [parts[0].type for parts in arguments]
        )
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{self.instruction}")
        result = joined(builder, [builder.call(function, a) for a in zip(*arguments, strict=True)])
        return result if adds_to_sums else builder.add(sums, result)


# The best first, each under the feature that it needs.
BY_FEATURE = {
    "avx512vnni": ByteProducts(4, 8, "x86.avx512.vpdpbusd.512", 64),
    "avx512vl": ByteProducts(2, 8, "x86.avx512.pmaddubs.w.512", 64),
    "avxvnni": ByteProducts(4, 2, "x86.avx512.vpdpbusd.256", 32),
    "avx2": ByteProducts(2, 4, "x86.avx2.pmadd.ub.sw", 32),
    "dotprod": ByteProducts(4, 2, "aarch64.neon.sdot.v4i32.v16i8", 16),
}
PRODUCTS = next((way for name, way in BY_FEATURE.items() if target_has(name)), ByteProducts(2, 2))
