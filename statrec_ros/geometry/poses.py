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
    """Return the pose with this 3x3 rotation and this position."""
    pose = _IDENTITY.copy()
    pose[:3, :3], pose[:3, 3] = rotation, position
    return pose


def from_quaternion(position: ArrayLike, orientation: ArrayLike) -> Pose:
    """Return the pose with this position and this quaternion, in ROS order: x, y, z, w."""
    return rigid(quaternions.quat2mat(np.roll(np.asarray(orientation, float), 1)), position)


def from_rpy(position: ArrayLike, roll: float, pitch: float, yaw: float) -> Pose:
    """Return the pose with this position, rotated about the fixed x, y and z axes in that order."""
    return rigid(euler.euler2mat(roll, pitch, yaw), position)


def from_place(xyz_rpy: Place) -> Pose:
    """Return the pose with this x, y, z, roll, pitch and yaw."""
    return from_rpy(xyz_rpy[:3], *xyz_rpy[3:])


def place_of(pose: Pose) -> Place:
    """Return a pose's x, y, z, roll, pitch and yaw."""
    x, y, z, roll, pitch, yaw = map(float, (*pose[:3, 3], *euler.mat2euler(pose[:3, :3])))
    return x, y, z, roll, pitch, yaw


def quaternion_of(pose: Pose) -> Floats:
    """Return a pose's orientation as a quaternion, in ROS order: x, y, z, w."""
    return np.roll(quaternions.mat2quat(pose[:3, :3]), -1)


def inverse(a_from_b: Pose) -> Pose:
    """Return the inverse transform, `b_from_a`."""
    rotation = a_from_b[:3, :3].T
    return rigid(rotation, -rotation @ a_from_b[:3, 3])


def transform(a_from_b: Pose, points: Floats) -> Floats:
    """Return points (..., 3) of frame b in frame a."""
    return points @ a_from_b[:3, :3].T + a_from_b[:3, 3]


def angle_between(first: Pose, second: Pose) -> float:
    """Return the angle of the rotation that takes one orientation to the other."""
    chord = np.linalg.norm(first[:3, :3] - second[:3, :3]) / np.sqrt(8)
    return float(2 * np.arcsin(min(chord, 1.0)))


def turn_of(rotation: Floats) -> Floats:
    """Return the rotation vector of a 3x3 rotation: its axis times its angle."""
    sines = (rotation - rotation.T).take((7, 2, 3)) / 2
    sine, cosine = math.hypot(*sines), (rotation.trace() - 1) / 2
    if cosine < 0:  # near half a turn, the sines no longer tell the axis
        return np.asarray(cv2.Rodrigues(rotation)[0].ravel())
    return np.asarray(sines * (math.atan2(sine, cosine) / sine if sine else 1))


def distance_between(first: Pose, second: Pose) -> float:
    """Return the distance between two poses' origins."""
    return float(np.linalg.norm(first[:3, 3] - second[:3, 3]))


def rotate_covariance(a_from_b: Pose, covariance: Floats) -> Floats:
    """Return a 6x6 covariance (position, then rotation about fixed axes) of frame b in frame a."""
    both = np.zeros((6, 6))
    both[:3, :3] = both[3:, 3:] = a_from_b[:3, :3]
    return both @ covariance @ both.T
