"""Poses and viewing directions that a part's symmetry makes equal."""

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.compiled import formula
from statrec_ros.geometry.part import CONTINUOUS, Part
from statrec_ros.geometry.poses import Pose, from_rpy
from statrec_ros.geometry.vectors import Vector, dot, minus, moved

SAME_ANGLE = np.radians(8.0)  # within which two poses are the same to a gripper
SAME_POSITION = 0.08  # box diagonals, likewise


def _wrapped(angle: Floats | float, order: int) -> Floats:
    """Return what is left of a rotation about z after the nearest symmetric one is taken off."""
    if order == CONTINUOUS:
        return np.zeros_like(angle)
    period = 2 * np.pi / order
    return np.asarray(angle - period * np.round(angle / period))


def direction_angles(first: Floats, second: Floats, order: int) -> Floats:
    """Return the angle (N, M) between each of `first` and each of `second`, up to symmetry."""
    azimuths = [np.arctan2(d[:, 1], d[:, 0]) for d in (first, second)]
    horizontal = np.outer(*(np.hypot(d[:, 0], d[:, 1]) for d in (first, second)))
    yaw = _wrapped(azimuths[0][:, None] - azimuths[1], order)
    return np.arccos(np.clip(np.outer(first[:, 2], second[:, 2]) + horizontal * np.cos(yaw), -1, 1))


def nearest_equivalent(pose: Pose, reference: Pose, part: Part) -> Pose:
    """Return the symmetric equivalent of `pose` whose orientation is nearest to `reference`."""
    relative = pose[:3, :3].T @ reference[:3, :3]
    return _rotate_symmetrically(
        pose, np.arctan2(relative[1, 0] - relative[0, 1], relative[0, 0] + relative[1, 1]), part
    )


def same_pose(first: Pose, second: Pose, part: Part) -> bool:
    """Return whether a gripper sent to one would also pick the part at the other."""
    near = is_near(moved(first, part.center), moved(second, part.center), part.diameter)
    return near and is_turned_alike(first, second, part.symmetry)


@formula
def is_near(first: Vector, second: Vector, diameter: float) -> bool:
    """Return whether two centers of a box with this diagonal are the same to a gripper."""
    gap = minus(first, second)
    return dot(gap, gap) < (SAME_POSITION * diameter) ** 2


@formula
def is_turned_alike(a: Pose, b: Pose, order: int) -> bool:
    """Return whether two orientations are the same to a gripper, up to symmetry."""
    along = dot(a[:, 0], b[:, 0]) + dot(a[:, 1], b[:, 1])
    across = dot(a[:, 1], b[:, 0]) - dot(a[:, 0], b[:, 1])
    if order == CONTINUOUS:
        along = np.sqrt(along**2 + across**2)
    elif order > 1:
        yaw, period = np.arctan2(across, along), 2 * np.pi / order
        along = np.sqrt(along**2 + across**2) * np.cos(yaw - period * np.rint(yaw / period))
    return bool(along + dot(a[:, 2], b[:, 2]) - 1 > 2 * np.cos(SAME_ANGLE))


def facing_x(pose: Pose, part: Part) -> Pose:
    """Return the symmetric equivalent of `pose` whose x axis is nearest to the parent frame's."""
    return _rotate_symmetrically(pose, np.arctan2(pose[0, 1], pose[0, 0]), part)


def _rotate_symmetrically(pose: Pose, wanted: float, part: Part) -> Pose:
    """Return `pose` after the symmetric rotation about z that is nearest to the angle `wanted`."""
    if part.symmetry == 1:
        return pose
    yaw = from_rpy((0, 0, 0), 0, 0, float(wanted - _wrapped(wanted, part.symmetry)))
    yaw[:3, 3] = part.center - yaw[:3, :3] @ part.center
    return pose @ yaw
