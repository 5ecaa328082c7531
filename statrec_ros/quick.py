"""Stand-ins for NumPy's functions where kernels need them cheaper, or on lanes."""

import math
from typing import Any

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.compiled import formula, kernel
from statrec_ros.lanes import WIDTH, Lanes, floats, reinterpreted

RANKS = 1024  # steps between the least and the largest value that `best_first` tells apart
_MANTISSA_BITS = 23
_ONE = 127 << _MANTISSA_BITS  # the bits of 1.0


@formula
def padded(count: int) -> int:
    """The next multiple of the lanes' width."""
    return (count + WIDTH - 1) // WIDTH * WIDTH


@formula
def clamped(place: float, count: int) -> np.uint64:
    """The index from 0 to `count` - 1 that holds a place, or else the nearest; any for NaN."""
    return np.uint64(min(place, count - 1) if place > 0 else 0.0)


@formula
def square(x: Lanes) -> Lanes:
    """The square of a number or of lanes."""
    return x * x


@formula
def exp(x: Lanes) -> Lanes:
    """The exponential, within 0.15% for x from -6 to 0."""
    y = x * (1 / 16)
    return square(square(square(square(1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24))))))))


@formula
def log(x: Lanes) -> Lanes:
    """The natural logarithm of positive lanes, within 2e-5."""
    bits = reinterpreted(x)
    mantissa = reinterpreted(bits & (1 << _MANTISSA_BITS) - 1 | _ONE)
    s = (mantissa - 1) / (mantissa + 1)
    series = s * (2 + s * s * (2 / 3 + s * s * (2 / 5 + s * s * (2 / 7))))
    return series + (floats(bits >> _MANTISSA_BITS) - 127) * np.log(2)


@formula
def sum_of(values: Floats) -> float:
    """The sum. With NumPy's own, numba would import SciPy's linear algebra to load the kernel."""
    found = 0.0
    for value in values:
        found += value
    return found


@formula
def half_turns(x: float, y: float) -> float:
    """The angle of a line along this vector, in half turns from 0 to 1, within 0.002."""
    ratio = min(abs(x), abs(y)) / max(abs(x), abs(y), 1e-30)
    turn = ratio * (0.25 + 0.0869 * (1 - ratio))
    turn = 0.5 - turn if abs(y) > abs(x) else turn
    return 1 - turn if x * y < 0 else turn


def logistic(log_odds: float) -> float:
    """The probability of these odds."""
    return 1 / (1 + math.exp(min(-log_odds, 700)))


@kernel
def appended(first: Any, second: Any) -> Any:
    """Two contiguous arrays as one. numba's `concatenate` copies several times as slowly."""
    both = np.empty((len(first) + len(second), *first.shape[1:]), first.dtype)
    head, tail, flat = first.ravel(), second.ravel(), both.ravel()
    for i in range(len(head)):
        flat[i] = head[i]
    flat = flat[len(head) :]
    for i in range(len(tail)):
        flat[i] = tail[i]
    return both


@kernel
def best_first(values: Floats) -> Integers:
    """The order of descending finite values, in linear time. Near equals keep their order."""
    low, high = np.inf, -np.inf
    for value in values:
        low, high = min(low, value), max(high, value)
    ranks, places = np.empty(len(values), np.int32), np.zeros(RANKS + 1, np.int32)
    scale = (RANKS - 1) / max(high - low, 1e-30)
    for i in range(len(values)):
        rank = (high - values[i]) * scale
        ranks[i] = int(rank) if 0 <= rank < RANKS else RANKS - 1
        places[ranks[i] + 1] += 1
    for rank in range(RANKS):
        places[rank + 1] += places[rank]
    order = np.empty(len(values), np.int32)
    for i in range(len(values)):
        order[places[ranks[i]]] = i
        places[ranks[i]] += 1
    return order


@kernel
def quantile(values: Floats, share: float) -> float:
    """The value that about this share of all lies below; 1 if there are none."""
    return float(values[best_first(values)[-1 - int(share * len(values))]]) if len(values) else 1.0
