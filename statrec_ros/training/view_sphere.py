"""The viewpoints that teaching asks for, on a spherical cap, and a short tour of them."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.geometry.directions import fibonacci_sphere, look_at_rotations, pairwise_angles
from statrec_ros.geometry.poses import Pose, from_rpy, rigid

# Views that all have one distance and one roll leave the hand-eye transform undetermined.
DISTANCE_VARIATION = 0.15  # of the distance, either way
ROLL = math.radians(30.0)  # either way
_STRIDES = np.sqrt([2.0, 3.0])  # irrational, so that neither follows the spiral or the other
COVERAGE_RADIUS = 0.6  # of the spacing; directions are 0.87 apart at least, so each needs a view

MAX_PASSES = 4  # of 2-opt, which bounds the time for thousands of points
_MIN_GAIN = 1e-9  # a smaller one is rounding


@dataclass(frozen=True, eq=False)
class ViewSphere:
    """Evenly spread directions (N, 3), with a factor on the distance and a roll for each (N,).

    A view covers the directions within the angle `reach`.
    """

    directions: Floats
    distance_factors: Floats
    rolls: Floats
    reach: float

    def nearest(self, directions: Floats) -> Integers:
        """Return the index of the planned direction that is nearest to each of these (M, 3)."""
        return np.asarray(np.argmax(directions @ self.directions.T, axis=1))

    def covered_by(self, directions: Floats, min_reach: float = 0.0) -> Flags:
        """Return whether each planned direction has one of these (M, 3) within reach."""
        gaps = pairwise_angles(self.directions, directions)
        return np.asarray((gaps <= max(self.reach, min_reach)).any(axis=1))

    def camera(self, index: int, distance: float, roll: float) -> Pose:
        """Return `center_from_camera` of a view, given the mean distance and the mean roll."""
        direction = self.directions[index]
        unrolled = rigid(_zero_roll(direction), direction * distance * self.distance_factors[index])
        return unrolled @ from_rpy((0, 0, 0), 0, 0, roll + self.rolls[index])


@lru_cache(maxsize=4)
def make_view_sphere(count: int, min_elevation: float) -> ViewSphere:
    """Return a view sphere of `count` directions, from straight above down to this elevation."""
    fraction = (1 - math.sin(min_elevation)) / 2  # of the sphere
    distance_factors, rolls = 2 * ((np.outer(_STRIDES, np.arange(count)) + 0.5) % 1) - 1
    directions = fibonacci_sphere(math.ceil(count / fraction))[:count].copy()
    spacing = math.sqrt(4 * math.pi * fraction / count)
    return ViewSphere(
        directions,
        1 + DISTANCE_VARIATION * distance_factors,
        ROLL * rolls,
        COVERAGE_RADIUS * spacing,
    )


def camera_roll(center_from_camera: Pose) -> float:
    """Return the camera's roll about its line of sight to the center."""
    position = center_from_camera[:3, 3]
    relative = _zero_roll(position / np.linalg.norm(position)).T @ center_from_camera[:3, :3]
    return math.atan2(relative[1, 0] - relative[0, 1], relative[0, 0] + relative[1, 1])


def _zero_roll(direction: Floats) -> Floats:
    """Return the zero-roll orientation: looking down, x along y, then tilted straight to there.

    It depends on no path. An upright camera would turn the wrist once in each round of the part.
    """
    unwinding = from_rpy((0, 0, 0), 0, 0, math.atan2(direction[1], direction[0]))
    return np.asarray(look_at_rotations(direction[None])[0].T @ unwinding[:3, :3])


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
