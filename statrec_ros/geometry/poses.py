"""Rigid transforms and their uncertainty.

A pose is a 4x4 matrix named `a_from_b`: it takes coordinates in frame b to those in frame a.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike
from transforms3d import euler, quaternions

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError

Pose = Floats
XyzRpy = tuple[float, float, float, float, float, float]
"""A pose as people type it: x, y, z, roll, pitch and yaw."""
ZERO_XYZ_RPY: XyzRpy = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
MAX_ANGLE = 2 * math.pi + 0.02  # rad, with room for rounding; more was given in degrees
_IDENTITY = np.eye(4)

CHI2_GATES = (
    7.9,
    10.6,
    12.8,
    14.9,
    16.7,
    18.5,
)  # chi squared at 99.5%, for 1 to 6 measured numbers
MEDIAN_TO_SIGMA = 1.48  # a normal error's standard deviation over its median size
_IDENTITY_6 = np.eye(6)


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


def from_xyz_rpy(xyz_rpy: XyzRpy) -> Pose:
    """Return the pose with this x, y, z, roll, pitch and yaw."""
    return from_rpy(xyz_rpy[:3], *xyz_rpy[3:])


def to_xyz_rpy(pose: Pose) -> XyzRpy:
    """Return a pose's x, y, z, roll, pitch and yaw."""
    x, y, z, roll, pitch, yaw = map(float, (*pose[:3, 3], *euler.mat2euler(pose[:3, :3])))
    return x, y, z, roll, pitch, yaw


def to_quaternion(pose: Pose) -> Floats:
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


def to_rotvec(rotation: Floats) -> Floats:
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


def require_radians(angles: Sequence[float]) -> None:
    """Refuse a roll, pitch and yaw that can only be degrees."""
    if not all(abs(angle) <= MAX_ANGLE for angle in angles):
        raise InputError(
            f"The angles {list(angles)} are not within a full turn",
            "Give them in radians: 90 degrees is 1.5708.",
        )


@dataclass(frozen=True, eq=False)
class LinearMeasurement:
    """A linearized measurement: `jacobian @ step` is `residual` for the step to the true pose.

    A step is a translation, then a rotation vector about the pose's origin, both along the parent
    frame's axes.
    """

    jacobian: Floats  # (M, 6)
    residual: Floats  # (M,)
    covariance: Floats  # (M, M)

    def marginalized(self, step: Floats) -> "LinearMeasurement":
        """Return what is still measured if any multiple of this step may be added."""
        rest = np.linalg.svd((self.jacobian @ step)[None])[2][1:]
        return LinearMeasurement(
            rest @ self.jacobian, rest @ self.residual, rest @ self.covariance @ rest.T
        )


@dataclass(frozen=True, eq=False)
class PoseEstimate:
    """A pose with the covariance (6, 6) of the step to the true one."""

    pose: Pose
    covariance: Floats

    def transformed(self, a_from_b: Pose) -> "PoseEstimate":
        """Return this estimate, which is in frame b, in frame a."""
        return PoseEstimate(a_from_b @ self.pose, rotate_covariance(a_from_b, self.covariance))

    def widened(self, covariance: Floats) -> "PoseEstimate":
        """Return the estimate with another, independent error added."""
        return PoseEstimate(self.pose, self.covariance + covariance)

    def updated(self, measurement: LinearMeasurement) -> "PoseEstimate | None":
        """Return the Kalman update, or None if the measurement fails the chi-square gate."""
        jacobian, residual = measurement.jacobian, measurement.residual
        precision = np.linalg.inv(jacobian @ self.covariance @ jacobian.T + measurement.covariance)
        if not residual @ precision @ residual < CHI2_GATES[len(residual) - 1]:
            return None
        gain = self.covariance @ jacobian.T @ precision
        kept = np.eye(6) - gain @ jacobian
        covariance = kept @ self.covariance @ kept.T + gain @ measurement.covariance @ gain.T
        return PoseEstimate(apply_step(self.pose, gain @ residual), (covariance + covariance.T) / 2)


def chi_squared(residual: Floats, covariance: Floats) -> float:
    """Return the squared Mahalanobis length of a residual."""
    return float(residual @ np.linalg.solve(covariance, residual))


def apply_step(pose: Pose, step: Floats) -> Pose:
    """Return the pose after a step (6,): a translation, then a rotation vector."""
    return rigid(cv2.Rodrigues(step[3:])[0] @ pose[:3, :3], pose[:3, 3] + step[:3])


def step_between(start: Pose, end: Pose) -> Floats:
    """Return the step (6,) from one pose to another: the inverse of `apply_step`."""
    return np.concatenate([end[:3, 3] - start[:3, 3], to_rotvec(end[:3, :3] @ start[:3, :3].T)])


def adjoint(offset: Floats) -> Floats:
    """Return the matrix (6, 6) from a pose's step to that of a frame fixed to it at this offset."""
    (x, y, z), matrix = offset.tolist(), _IDENTITY_6.copy()
    matrix.put((4, 5, 9, 11, 15, 16), (z, -y, -z, x, y, -x))  # rotvec x offset
    return matrix


def point_jacobians(offsets: Floats) -> Floats:
    """Return the Jacobians (..., 3, 6) by a step of points at these offsets (..., 3)."""
    by_rotation = np.cross(offsets[..., None, :], np.eye(3))
    return np.concatenate([np.broadcast_to(np.eye(3), by_rotation.shape), by_rotation], axis=-1)
