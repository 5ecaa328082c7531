"""Fast substitutes for NumPy's functions inside kernels, for scalars and for SIMD lanes."""

import math
from typing import Any

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.jit.decorators import inline_kernel, kernel
from statrec_ros.jit.simd import WIDTH, Lanes, bitcast, to_floats

RANKS = 1024  # steps between the least and the largest value that `argsort_descending` tells apart
_MANTISSA_BITS = 23
_ONE = 127 << _MANTISSA_BITS  # the bits of 1.0


@inline_kernel
def padded_size(count: int) -> int:
    """Return `count` rounded up to a multiple of the SIMD width."""
    return (count + WIDTH - 1) // WIDTH * WIDTH


@inline_kernel
def clamped_index(position: float, count: int) -> np.uint64:
    """Return `int(position)`, clamped to the range from 0 to `count` - 1. NaN gives 0."""
    return np.uint64(min(position, count - 1) if position > 0 else 0.0)


@inline_kernel
def square(x: Lanes) -> Lanes:
    """Return the square of a scalar or of lanes."""
    return x * x


@inline_kernel
def exp(x: Lanes) -> Lanes:
    """Return the exponential, within 0.15% for x from -6 to 0."""
    y = x * (1 / 16)
    return square(square(square(square(1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24))))))))


@inline_kernel
def log(x: Lanes) -> Lanes:
    """Return the natural logarithm of positive lanes, within 2e-5."""
    bits = bitcast(x)
    mantissa = bitcast(bits & (1 << _MANTISSA_BITS) - 1 | _ONE)
    s = (mantissa - 1) / (mantissa + 1)
    series = s * (2 + s * s * (2 / 3 + s * s * (2 / 5 + s * s * (2 / 7))))
    return series + (to_floats(bits >> _MANTISSA_BITS) - 127) * np.log(2)


@inline_kernel
def array_sum(values: Floats) -> float:
    """Return the sum of the values.

    With NumPy's own sum, numba would import SciPy's linear algebra to load the kernel.
    """
    found = 0.0
    for value in values:
        found += value
    return found


@inline_kernel
def line_orientation(x: float, y: float) -> float:
    """Return the orientation of a line along (x, y) in units of pi, from 0 to 1, within 0.002."""
    ratio = min(abs(x), abs(y)) / max(abs(x), abs(y), 1e-30)
    angle = ratio * (0.25 + 0.0869 * (1 - ratio))
    angle = 0.5 - angle if abs(y) > abs(x) else angle
    return 1 - angle if x * y < 0 else angle


def logistic(log_odds: float) -> float:
    """Return the probability that has these log odds."""
    return 1 / (1 + math.exp(min(-log_odds, 700)))


@kernel
def concatenate(first: Any, second: Any) -> Any:
    """Concatenate two contiguous arrays. numba's own function copies several times as slowly."""
    both = np.empty((len(first) + len(second), *first.shape[1:]), first.dtype)
    head, tail, flat = first.ravel(), second.ravel(), both.ravel()
    for i in range(len(head)):
        flat[i] = head[i]
    flat = flat[len(head) :]
    for i in range(len(tail)):
        flat[i] = tail[i]
    return both


@kernel
def argsort_descending(values: Floats) -> Integers:
    """Return the descending order of finite values, by bucket sort. Near ties keep theirs."""
    low, high = np.inf, -np.inf
    for value in values:
        low, high = min(low, value), max(high, value)
    ranks, starts = np.empty(len(values), np.int32), np.zeros(RANKS + 1, np.int32)
    scale = (RANKS - 1) / max(high - low, 1e-30)
    for i in range(len(values)):
        rank = (high - values[i]) * scale
        ranks[i] = int(rank) if 0 <= rank < RANKS else RANKS - 1
        starts[ranks[i] + 1] += 1
    for rank in range(RANKS):
        starts[rank + 1] += starts[rank]
    order = np.empty(len(values), np.int32)
    for i in range(len(values)):
        order[starts[ranks[i]]] = i
        starts[ranks[i]] += 1
    return order


@kernel
def quantile(values: Floats, share: float) -> float:
    """Return the value that about this share of all values lies below; 1 if there are none."""
    return (
        float(values[argsort_descending(values)[-1 - int(share * len(values))]])
        if len(values)
        else 1.0
    )
