"""A short way through many places."""

import numpy as np

from statrec_ros.arrays import Floats, Integers

MAX_PASSES = 4  # of 2-opt, which bounds the time for thousands of points
_MIN_GAIN = 1e-9  # a smaller one is rounding


def short_tour(distances: Floats) -> Integers:
    """Return a short path through all points from the first, given their distances (N, N)."""
    order = _nearest_neighbor_tour(distances)
    for _ in range(MAX_PASSES):
        if not _two_opt_pass(order, distances):
            break
    return order


def _nearest_neighbor_tour(distances: Floats) -> Integers:
    order, visited = np.zeros(len(distances), int), np.zeros(len(distances))
    for step in range(1, len(distances)):
        visited[order[step - 1]] = np.inf
        order[step] = np.argmin(distances[order[step - 1]] + visited)
    return order


def _two_opt_pass(order: Integers, distances: Floats) -> bool:
    """Reverse each segment that is shorter backward (one pass of 2-opt). Return True if any was."""
    changed = False
    for start in range(1, len(order) - 1):
        before, first, lasts = order[start - 1], order[start], order[start:]
        gains = distances[before, first] - distances[before, lasts]
        gains[:-1] += distances[lasts[:-1], lasts[1:]] - distances[first, lasts[1:]]
        if gains.max() > _MIN_GAIN:
            segment = slice(start, start + int(gains.argmax()) + 1)
            order[segment], changed = order[segment][::-1], True
    return changed
