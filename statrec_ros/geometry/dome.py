"""The views that teaching asks for: directions on a cap over the table, and a camera in each."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.geometry.directions import angles, look_from, sphere
from statrec_ros.geometry.poses import Pose, from_rpy, rigid

# Views that all have one distance and one roll leave the hand-eye transform undetermined.
STRETCH = 0.15  # of the distance, either way
ROLL = math.radians(30.0)  # either way
_STRIDES = np.sqrt([2.0, 3.0])  # irrational, so that neither follows the spiral or the other
REACH = 0.6  # of the directions' spacing; they are 0.87 apart at least, so each needs its own view


@dataclass(frozen=True, eq=False)
class Dome:
    """Evenly spread directions (N, 3), with a factor on the distance and a roll for each (N,).

    A view covers the directions within the angle `reach`.
    """

    directions: Floats
    stretches: Floats
    rolls: Floats
    reach: float

    def nearest(self, directions: Floats) -> Integers:
        """The number of the dome's direction that is nearest to each of these (M, 3)."""
        return np.asarray(np.argmax(directions @ self.directions.T, axis=1))

    def covered_by(self, directions: Floats, least_reach: float = 0.0) -> Flags:
        """Whether each of the dome's directions has one of these (M, 3) within reach."""
        gaps = angles(self.directions, directions)
        return np.asarray((gaps <= max(self.reach, least_reach)).any(axis=1))

    def camera(self, number: int, distance: float, twist: float) -> Pose:
        """`centre_from_camera` of a view, on a dome of this mean distance and mean twist."""
        direction = self.directions[number]
        upon = rigid(_untwisted(direction), direction * distance * self.stretches[number])
        return upon @ from_rpy((0, 0, 0), 0, 0, twist + self.rolls[number])


@lru_cache(maxsize=4)
def dome_of(count: int, min_elevation: float) -> Dome:
    """`count` directions from straight above down to this elevation."""
    share = (1 - math.sin(min_elevation)) / 2  # of the sphere
    stretches, rolls = 2 * ((np.outer(_STRIDES, np.arange(count)) + 0.5) % 1) - 1
    directions = sphere(math.ceil(count / share))[:count].copy()
    spacing = math.sqrt(4 * math.pi * share / count)
    return Dome(directions, 1 + STRETCH * stretches, ROLL * rolls, REACH * spacing)


def twist_of(centre_from_camera: Pose) -> float:
    """The camera's turn about its line of sight to the centre, against an untwisted one."""
    position = centre_from_camera[:3, 3]
    turn = _untwisted(position / np.linalg.norm(position)).T @ centre_from_camera[:3, :3]
    return math.atan2(turn[1, 0] - turn[0, 1], turn[0, 0] + turn[1, 1])


def _untwisted(direction: Floats) -> Floats:
    """The orientation of a camera that looked down, x along y, and tilted straight to there.

    It depends on no path. An upright camera would turn the wrist once in each round of the part.
    """
    unwinding = from_rpy((0, 0, 0), 0, 0, math.atan2(direction[1], direction[0]))
    return np.asarray(look_from(direction[None])[0].T @ unwinding[:3, :3])
