"""Poses and viewing directions that a part's symmetry makes equal."""

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.compiled import formula
from statrec_ros.geometry.part import CONTINUOUS, Part
from statrec_ros.geometry.poses import Pose, from_rpy
from statrec_ros.geometry.vectors import Vector, dot, minus, moved

SAME_ANGLE = np.radians(8.0)  # within which two poses are the same to a gripper
SAME_PLACE = 0.08  # box diagonals, likewise


def _wrapped(angle: Floats | float, order: int) -> Floats:
    """What is left of a turn about z after the nearest symmetric one is taken off."""
    if order == CONTINUOUS:
        return np.zeros_like(angle)
    period = 2 * np.pi / order
    return np.asarray(angle - period * np.round(angle / period))


def direction_angles(first: Floats, second: Floats, order: int) -> Floats:
    """The least angle (N, M) between each of `first` and anything equal to each of `second`."""
    azimuths = [np.arctan2(d[:, 1], d[:, 0]) for d in (first, second)]
    level = np.outer(*(np.hypot(d[:, 0], d[:, 1]) for d in (first, second)))
    turn = _wrapped(azimuths[0][:, None] - azimuths[1], order)
    return np.arccos(np.clip(np.outer(first[:, 2], second[:, 2]) + level * np.cos(turn), -1, 1))


def nearest_equivalent(pose: Pose, reference: Pose, part: Part) -> Pose:
    """The pose that looks like `pose` and whose orientation is nearest that of `reference`."""
    relative = pose[:3, :3].T @ reference[:3, :3]
    return _turned(
        pose, np.arctan2(relative[1, 0] - relative[0, 1], relative[0, 0] + relative[1, 1]), part
    )


def same_pose(first: Pose, second: Pose, part: Part) -> bool:
    """Whether a gripper sent to one would also pick the part at the other."""
    near = is_near(moved(first, part.centre), moved(second, part.centre), part.diameter)
    return near and is_turned_alike(first, second, part.symmetry)


@formula
def is_near(first: Vector, second: Vector, diameter: float) -> bool:
    """Whether two centres of a box with this diagonal are the same to a gripper."""
    gap = minus(first, second)
    return dot(gap, gap) < (SAME_PLACE * diameter) ** 2


@formula
def is_turned_alike(a: Pose, b: Pose, order: int) -> bool:
    """Whether two orientations are, after the best of the symmetric turns."""
    along = dot(a[:, 0], b[:, 0]) + dot(a[:, 1], b[:, 1])
    across = dot(a[:, 1], b[:, 0]) - dot(a[:, 0], b[:, 1])
    if order == CONTINUOUS:
        along = np.sqrt(along**2 + across**2)
    elif order > 1:
        turn, period = np.arctan2(across, along), 2 * np.pi / order
        along = np.sqrt(along**2 + across**2) * np.cos(turn - period * np.rint(turn / period))
    return bool(along + dot(a[:, 2], b[:, 2]) - 1 > 2 * np.cos(SAME_ANGLE))


def facing_x(pose: Pose, part: Part) -> Pose:
    """The pose that looks like `pose` and whose x axis is nearest that of the parent frame."""
    return _turned(pose, np.arctan2(pose[0, 1], pose[0, 0]), part)


def _turned(pose: Pose, wanted: float, part: Part) -> Pose:
    """`pose` after the symmetric turn that is nearest to `wanted`."""
    if part.symmetry == 1:
        return pose
    turn = from_rpy((0, 0, 0), 0, 0, float(wanted - _wrapped(wanted, part.symmetry)))
    turn[:3, 3] = part.center - turn[:3, :3] @ part.center
    return pose @ turn
