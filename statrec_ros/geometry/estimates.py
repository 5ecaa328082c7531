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
    """It says that `jacobian @ step` is `residual`, for the step to the true pose.

    A step is a shift, then a turn about the pose's origin, both along the parent frame's axes.
    """

    jacobian: Floats  # (M, 6)
    residual: Floats  # (M,)
    covariance: Floats  # (M, M)

    def blind_to(self, step: Floats) -> "Measurement":
        """What it still says if any multiple of this step may be added."""
        rest = np.linalg.svd((self.jacobian @ step)[None])[2][1:]
        return Measurement(
            rest @ self.jacobian, rest @ self.residual, rest @ self.covariance @ rest.T
        )


@dataclass(frozen=True, eq=False)
class Estimate:
    """The covariance is that of a step."""

    pose: Pose
    covariance: Floats

    def seen_from(self, a_from_b: Pose) -> "Estimate":
        """An estimate in frame b, in frame a."""
        return Estimate(a_from_b @ self.pose, rotate_covariance(a_from_b, self.covariance))

    def widened(self, covariance: Floats) -> "Estimate":
        """With another, independent error."""
        return Estimate(self.pose, self.covariance + covariance)

    def updated(self, measurement: Measurement) -> "Estimate | None":
        """Kalman's update, or None if the two contradict each other."""
        jacobian, residual = measurement.jacobian, measurement.residual
        precision = np.linalg.inv(jacobian @ self.covariance @ jacobian.T + measurement.covariance)
        if not residual @ precision @ residual < GATES[len(residual) - 1]:
            return None
        gain = self.covariance @ jacobian.T @ precision
        kept = np.eye(6) - gain @ jacobian
        covariance = kept @ self.covariance @ kept.T + gain @ measurement.covariance @ gain.T
        return Estimate(stepped(self.pose, gain @ residual), (covariance + covariance.T) / 2)


def chi_squared(gap: Floats, covariance: Floats) -> float:
    """The squared Mahalanobis length."""
    return float(gap @ np.linalg.solve(covariance, gap))


def stepped(pose: Pose, step: Floats) -> Pose:
    """The pose after a step."""
    return rigid(cv2.Rodrigues(step[3:])[0] @ pose[:3, :3], pose[:3, 3] + step[:3])


def step_between(start: Pose, end: Pose) -> Floats:
    """The inverse of `stepped`."""
    return np.concatenate([end[:3, 3] - start[:3, 3], turn_of(end[:3, :3] @ start[:3, :3].T)])


def carrying(arm: Floats) -> Floats:
    """What makes a step (6, 6) into that of a frame which is fixed to the pose, at this offset."""
    (x, y, z), carried = arm.tolist(), _IDENTITY.copy()
    carried.put((4, 5, 9, 11, 15, 16), (z, -y, -z, x, y, -x))  # the turn's cross product with it
    return carried


def motions(arms: Floats) -> Floats:
    """How points move (..., 3, 6) with a step, given their offsets (..., 3) from the origin."""
    turns = np.cross(arms[..., None, :], np.eye(3))
    return np.concatenate([np.broadcast_to(np.eye(3), turns.shape), turns], axis=-1)
