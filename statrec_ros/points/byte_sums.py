"""The joint search's inner loop, as vector instructions that numba does not find by itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

RUN = 64  # bytes: one AVX-512 register, or two of AVX2


@intrinsic(prefer_literal=True)
def sum_runs(_: Any, source: Any, offsets: Any, sums: Any, count: Any) -> Any:
    """`sums[:RUN] = sum(source[o : o + RUN] for o in offsets[:count])`, held in registers.

    For kernels only. `source` and `sums` are bytes, all arrays contiguous, and `count` a constant.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        first, steps, out = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:3], values, strict=False)
        )
        run = ir.VectorType(ir.IntType(8), RUN)
        total = ir.Constant(run, None)
        for index in range(count.literal_value):
            offset = builder.load(builder.gep(steps, [ir.IntType(64)(index)]))
            start = builder.bitcast(builder.gep(first, [offset]), run.as_pointer())
            total = builder.add(total, builder.load(start, align=1))
        builder.store(total, builder.bitcast(out, run.as_pointer()), align=1)

    return types.void(source, offsets, sums, count), generate
