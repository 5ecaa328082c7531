"""Rigid transforms as 4x4 matrices, named `a_from_b`: they take coordinates in b to those in a."""

import math

import cv2
import numpy as np
from numpy.typing import ArrayLike
from transforms3d import euler, quaternions

from statrec_ros.arrays import Floats

Pose = Floats
Place = tuple[float, float, float, float, float, float]
"""A pose as people type it: x, y, z, roll, pitch and yaw."""
UNMOVED: Place = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
_IDENTITY = np.eye(4)


def rigid(rotation: ArrayLike, position: ArrayLike = (0.0, 0.0, 0.0)) -> Pose:
    """The pose with this 3x3 rotation and this position."""
    pose = _IDENTITY.copy()
    pose[:3, :3], pose[:3, 3] = rotation, position
    return pose


def from_quaternion(position: ArrayLike, orientation: ArrayLike) -> Pose:
    """The pose with this position and this quaternion, in ROS order: x, y, z, w."""
    return rigid(quaternions.quat2mat(np.roll(np.asarray(orientation, float), 1)), position)


def from_rpy(position: ArrayLike, roll: float, pitch: float, yaw: float) -> Pose:
    """The pose with this position, turned about the fixed x, y and z axes in that order."""
    return rigid(euler.euler2mat(roll, pitch, yaw), position)


def from_place(place: Place) -> Pose:
    """The pose at this place."""
    return from_rpy(place[:3], *place[3:])


def place_of(pose: Pose) -> Place:
    """The inverse of `from_place`."""
    x, y, z, roll, pitch, yaw = map(float, (*pose[:3, 3], *euler.mat2euler(pose[:3, :3])))
    return x, y, z, roll, pitch, yaw


def quaternion_of(pose: Pose) -> Floats:
    """The orientation in ROS order: x, y, z, w."""
    return np.roll(quaternions.mat2quat(pose[:3, :3]), -1)


def inverse(a_from_b: Pose) -> Pose:
    """`b_from_a`."""
    rotation = a_from_b[:3, :3].T
    return rigid(rotation, -rotation @ a_from_b[:3, 3])


def transform(a_from_b: Pose, points: Floats) -> Floats:
    """Points (..., 3) of frame b, in frame a."""
    return points @ a_from_b[:3, :3].T + a_from_b[:3, 3]


def angle_between(first: Pose, second: Pose) -> float:
    """The angle of the rotation that takes one orientation to the other."""
    chord = np.linalg.norm(first[:3, :3] - second[:3, :3]) / np.sqrt(8)
    return float(2 * np.arcsin(min(chord, 1.0)))


def turn_of(rotation: Floats) -> Floats:
    """The axis of a 3x3 rotation, times its angle."""
    sines = (rotation - rotation.T).take((7, 2, 3)) / 2
    sine, cosine = math.hypot(*sines), (rotation.trace() - 1) / 2
    if cosine < 0:  # near half a turn, the sines no longer tell the axis
        return np.asarray(cv2.Rodrigues(rotation)[0].ravel())
    return np.asarray(sines * (math.atan2(sine, cosine) / sine if sine else 1))


def distance_between(first: Pose, second: Pose) -> float:
    """The distance between two poses' origins."""
    return float(np.linalg.norm(first[:3, 3] - second[:3, 3]))


def rotate_covariance(a_from_b: Pose, covariance: Floats) -> Floats:
    """A 6x6 pose covariance (position, then rotation about fixed axes) of frame b, in frame a."""
    both = np.zeros((6, 6))
    both[:3, :3] = both[3:, 3:] = a_from_b[:3, :3]
    return both @ covariance @ both.T
