"""A short way through many places."""

import numpy as np

from statrec_ros.arrays import Floats, Integers

MOST_PASSES = 4  # of untangling, which bounds the time for thousands of places
_GAIN = 1e-9  # a smaller one is rounding


def short_tour(gaps: Floats) -> Integers:
    """An order of all places that begins with the first, by the (N, N) table of their distances."""
    order = _nearest_first(gaps)
    for _ in range(MOST_PASSES):
        if not _untangle(order, gaps):
            break
    return order


def _nearest_first(gaps: Floats) -> Integers:
    order, barred = np.zeros(len(gaps), int), np.zeros(len(gaps))
    for step in range(1, len(gaps)):
        barred[order[step - 1]] = np.inf
        order[step] = np.argmin(gaps[order[step - 1]] + barred)
    return order


def _untangle(order: Integers, gaps: Floats) -> bool:
    """One pass of 2-opt: reverse each stretch that is better walked backwards. True if any was."""
    changed = False
    for start in range(1, len(order) - 1):
        before, first, lasts = order[start - 1], order[start], order[start:]
        gains = gaps[before, first] - gaps[before, lasts]
        gains[:-1] += gaps[lasts[:-1], lasts[1:]] - gaps[first, lasts[1:]]
        if gains.max() > _GAIN:
            stretch = slice(start, start + int(gains.argmax()) + 1)
            order[stretch], changed = order[stretch][::-1], True
    return changed
