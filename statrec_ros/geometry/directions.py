"""Viewing directions: unit vectors from a part toward the camera, in the object frame."""

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.compiled import kernel
from statrec_ros.geometry.vectors import dot

BEYOND_TAUGHT = np.radians(16.0)  # from the nearest taught direction, up to which a model holds


def sphere(count: int) -> Floats:
    """Return directions (count, 3) spread evenly on a Fibonacci spiral, from the top down."""
    z = 1 - (2 * np.arange(count) + 1) / count
    azimuth = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.column_stack(
        [np.sqrt(1 - z * z) * np.cos(azimuth), np.sqrt(1 - z * z) * np.sin(azimuth), z]
    )


def spaced(spacing: float) -> Floats:
    """Return directions on the whole sphere that are about this angle apart."""
    return sphere(round(4 * np.pi / spacing**2))


def angles(first: Floats, second: Floats) -> Floats:
    """Return the angle (N, M) between each of `first` (N, 3) and each of `second` (M, 3)."""
    return np.arccos(np.clip(first @ second.T, -1, 1))


def neighbours_of(directions: Floats, count: int) -> Integers:
    """Return the indices (N, up to `count`) of each direction's neighbors, nearest first."""
    return np.argsort(angles(directions, directions), axis=1)[:, 1 : count + 1]


def thinned(separations: Floats, spacing: float) -> Integers:
    """Return the indices of items that are at least `spacing` apart, taken greedily in order.

    `separations` (N, N) holds their distances.
    """
    free, taken = np.ones(len(separations), bool), []
    while free.any():
        taken.append(int(free.argmax()))
        free &= separations[taken[-1]] >= spacing
    return np.array(taken, int)


@kernel
def blend(directions: Floats, nodes: Floats, width: float) -> Floats:
    """Return weights (N, K) that sum to 1 and interpolate between `nodes` over `width` rad."""
    weights = np.empty((len(directions), len(nodes)))
    for i in range(len(directions)):
        nearest, total = -1.0, 0.0
        for j in range(len(nodes)):
            weights[i, j] = dot(directions[i], nodes[j])
            nearest = max(nearest, weights[i, j])
        for j in range(len(nodes)):
            weights[i, j] = np.exp((weights[i, j] - nearest) / width**2)
            total += weights[i, j]
        for j in range(len(nodes)):
            weights[i, j] /= total
    return weights


def look_from(directions: Floats) -> Floats:
    """Return the rotations `camera_from_object` (N, 3, 3) of upright cameras in each direction."""
    azimuth = np.arctan2(directions[:, 1], directions[:, 0])
    right = np.column_stack([-np.sin(azimuth), np.cos(azimuth), np.zeros(len(azimuth))])
    return np.stack([right, np.cross(-directions, right), -directions], axis=1)
