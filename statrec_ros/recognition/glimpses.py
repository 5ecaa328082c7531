"""One frame's estimate of a part in the target frame, and how two such may differ while it rests.

Besides the images' errors, the robot's come between them: that of the hand-eye transform, which
is the same in every frame, the arm's own, which is not, and the stamps'.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.estimates import Estimate, carrying, step_between
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, angle_between
from statrec_ros.geometry.vectors import Triple, moved

ARM_SHARE = 1 / 3  # of the hand-eye term's standard deviations, by which each pose of the arm errs
STATION = (0.002, 0.005)  # m and rad within which a camera has not moved


@dataclass(frozen=True, eq=False)
class Glimpse:
    """`estimate` holds the image's error alone. All steps are along the target frame's axes."""

    part: Part
    estimate: Estimate
    target_from_camera: Pose
    hand_eye: Floats  # (6,) its standard deviations, along and about the camera's axes
    drift: Floats  # (6,) the part's step for one standard deviation of the stamp
    stamp_ns: int

    @cached_property
    def centre(self) -> Triple:
        """That of the part's box."""
        return moved(self.estimate.pose, self.part.centre)

    @cached_property
    def eye(self) -> Triple:
        """The camera's position."""
        x, y, z = self.target_from_camera[:3, 3].tolist()
        return x, y, z

    @cached_property
    def lever(self) -> Floats:
        """The part's step (6, 6) for a step of the camera along its own axes."""
        camera, axes = self.target_from_camera, np.zeros((6, 6))
        axes[:3, :3] = axes[3:, 3:] = camera[:3, :3]
        return carrying(self.estimate.pose[:3, 3] - camera[:3, 3]) @ axes

    @cached_property
    def errors(self) -> Floats:
        """The covariances (3, 6, 6) of the image, of the stamp and of the arm."""
        arm = ARM_SHARE * self.lever * self.hand_eye
        return np.array([self.estimate.covariance, self.drift[:, None] * self.drift, arm @ arm.T])

    @cached_property
    def haste(self) -> float:
        """Metres by which the stamp's error moves the part's corners."""
        return math.hypot(*self.drift[:3], *self.drift[3:] * self.part.diameter / 2)

    def angle_to(self, other: "Glimpse") -> float:
        """Between the two viewpoints, as seen from the part as it is now.

        A camera that stands still in the target frame has one viewpoint, wherever the part goes.
        """
        here, there = math.dist(self.eye, self.centre), math.dist(other.eye, self.centre)
        cosine = (here**2 + there**2 - math.dist(self.eye, other.eye) ** 2) / (2 * here * there)
        return math.acos(min(max(cosine, -1.0), 1.0))

    def shares_station(self, other: "Glimpse") -> bool:
        """Whether the camera stood in the same place for both."""
        cameras = self.target_from_camera, other.target_from_camera
        return math.dist(self.eye, other.eye) < STATION[0] and angle_between(*cameras) < STATION[1]


class Gaps(NamedTuple):
    """The steps from one glimpse to M others, in a row, and their covariance if the part rests."""

    steps: Floats  # (6 M,)
    of_images: Floats  # (6 M, 6 M) with the stamps' share
    of_robot: Floats  # (6 M, 6 M)

    @classmethod
    def between(cls, glimpse: Glimpse, others: Sequence[Glimpse]) -> "Gaps":
        """All of them hold the error of `glimpse`."""
        count, pose = len(others), glimpse.estimate.pose
        steps = np.concatenate([step_between(pose, other.estimate.pose) for other in others])
        blocks = np.empty((3, count, 6, count, 6))
        blocks[:] = glimpse.errors[:, None, :, None]
        for index, other in enumerate(others):
            blocks[:, index, :, index] += other.errors
        image, stamp, arm = blocks.reshape(3, 6 * count, 6 * count)
        levers = np.vstack([other.lever - glimpse.lever for other in others]) * glimpse.hand_eye
        return cls(steps, image + stamp, arm + levers @ levers.T)
