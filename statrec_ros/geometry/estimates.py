"""A pose with its covariance, and what another measurement makes of it."""

from dataclasses import dataclass

import cv2
import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.poses import Pose, rigid, rotate_covariance, turn_of

GATES = (7.9, 10.6, 12.8, 14.9, 16.7, 18.5)  # chi squared at 99.5%, for 1 to 6 measured numbers
MEDIAN_TO_SIGMA = 1.48  # a normal error's standard deviation over its median size
_IDENTITY = np.eye(6)


@dataclass(frozen=True, eq=False)
class Measurement:
    """A linearized measurement: `jacobian @ step` is `residual` for the step to the true pose.

    A step is a translation, then a rotation vector about the pose's origin, both along the parent
    frame's axes.
    """

    jacobian: Floats  # (M, 6)
    residual: Floats  # (M,)
    covariance: Floats  # (M, M)

    def blind_to(self, step: Floats) -> "Measurement":
        """Return what is still measured if any multiple of this step may be added."""
        rest = np.linalg.svd((self.jacobian @ step)[None])[2][1:]
        return Measurement(
            rest @ self.jacobian, rest @ self.residual, rest @ self.covariance @ rest.T
        )


@dataclass(frozen=True, eq=False)
class Estimate:
    """A pose with the covariance (6, 6) of the step to the true one."""

    pose: Pose
    covariance: Floats

    def seen_from(self, a_from_b: Pose) -> "Estimate":
        """Return this estimate, which is in frame b, in frame a."""
        return Estimate(a_from_b @ self.pose, rotate_covariance(a_from_b, self.covariance))

    def widened(self, covariance: Floats) -> "Estimate":
        """Return the estimate with another, independent error added."""
        return Estimate(self.pose, self.covariance + covariance)

    def updated(self, measurement: Measurement) -> "Estimate | None":
        """Return the Kalman update, or None if the measurement fails the chi-square gate."""
        jacobian, residual = measurement.jacobian, measurement.residual
        precision = np.linalg.inv(jacobian @ self.covariance @ jacobian.T + measurement.covariance)
        if not residual @ precision @ residual < GATES[len(residual) - 1]:
            return None
        gain = self.covariance @ jacobian.T @ precision
        kept = np.eye(6) - gain @ jacobian
        covariance = kept @ self.covariance @ kept.T + gain @ measurement.covariance @ gain.T
        return Estimate(stepped(self.pose, gain @ residual), (covariance + covariance.T) / 2)


def chi_squared(residual: Floats, covariance: Floats) -> float:
    """Return the squared Mahalanobis length of a residual."""
    return float(residual @ np.linalg.solve(covariance, residual))


def stepped(pose: Pose, step: Floats) -> Pose:
    """Return the pose after a step (6,): a translation, then a rotation vector."""
    return rigid(cv2.Rodrigues(step[3:])[0] @ pose[:3, :3], pose[:3, 3] + step[:3])


def step_between(start: Pose, end: Pose) -> Floats:
    """Return the step (6,) from one pose to another: the inverse of `apply_step`."""
    return np.concatenate([end[:3, 3] - start[:3, 3], turn_of(end[:3, :3] @ start[:3, :3].T)])


def carrying(offset: Floats) -> Floats:
    """Return the matrix (6, 6) from a pose's step to that of a frame fixed to it at this offset."""
    (x, y, z), matrix = offset.tolist(), _IDENTITY.copy()
    matrix.put((4, 5, 9, 11, 15, 16), (z, -y, -z, x, y, -x))  # rotvec x offset
    return matrix


def motions(offsets: Floats) -> Floats:
    """Return the Jacobians (..., 3, 6) by a step of points at these offsets (..., 3)."""
    by_rotation = np.cross(offsets[..., None, :], np.eye(3))
    return np.concatenate([np.broadcast_to(np.eye(3), by_rotation.shape), by_rotation], axis=-1)
