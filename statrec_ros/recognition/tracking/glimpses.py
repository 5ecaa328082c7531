"""One frame's estimate of a part in the target frame, and how two such may differ while it rests.

Besides the images' errors, the robot's come between them: that of the hand-eye transform, which
is the same in every frame, the arm's own, which is not, and the stamps'.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.estimates import GATES, Estimate, carrying, chi_squared, step_between
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.vectors import Triple, moved

ARM_SHARE = 1 / 3  # of the hand-eye term's standard deviations, by which each pose of the arm errs
JITTER = 0.5  # of an image's covariance, by which two frames from one place may differ
STATION = (0.002, 0.005)  # m and rad within which a camera has not moved


@dataclass(eq=False)
class Glimpse:
    """`estimate` holds the image's error alone. All steps are along the target frame's axes."""

    part: Part
    estimate: Estimate
    target_from_camera: Pose
    hand_eye: Floats  # (6,) its standard deviations, along and about the camera's axes
    drift: Floats  # (6,) the part's step for one standard deviation of the stamp
    stamp_ns: int
    eye: list[float] = field(init=False)  # the camera's position,
    axes: list[float] = field(init=False)  # its rotation's nine numbers,
    centre: Triple = field(init=False)  # and the centre of the part's box

    def __post_init__(self) -> None:
        self.eye = self.target_from_camera[:3, 3].tolist()
        self.axes = self.target_from_camera[:3, :3].ravel().tolist()
        self.centre = moved(self.estimate.pose, self.part.centre)

    @cached_property
    def lever(self) -> Floats:
        """The part's step (6, 6) for a step of the camera along its own axes."""
        camera, axes = self.target_from_camera, np.zeros((6, 6))
        axes[:3, :3] = axes[3:, 3:] = camera[:3, :3]
        return carrying(self.estimate.pose[:3, 3] - camera[:3, 3]) @ axes

    @property
    def timing(self) -> Floats:
        """The covariance that the stamp adds."""
        return self.drift[:, None] * self.drift

    @property
    def covariance(self) -> Floats:
        """That of the image and the stamp."""
        return self.estimate.covariance + self.timing

    @cached_property
    def errors(self) -> Floats:
        """`covariance`, and that of the arm (2, 6, 6)."""
        arm = ARM_SHARE * self.lever * self.hand_eye
        return np.array([self.covariance, arm @ arm.T])

    @property
    def haste(self) -> float:
        """Metres by which the stamp's error moves the part's corners."""
        x, y, z, *turn = self.drift.tolist()
        return math.hypot(x, y, z, math.hypot(*turn) * self.part.diameter / 2)

    def angle_to(self, other: "Glimpse") -> float:
        """Between the two viewpoints, as seen from the part as it is now.

        A camera that stands still in the target frame has one viewpoint, wherever the part goes.
        """
        here, there = math.dist(self.eye, self.centre), math.dist(other.eye, self.centre)
        cosine = (here**2 + there**2 - math.dist(self.eye, other.eye) ** 2) / (2 * here * there)
        return math.acos(min(max(cosine, -1.0), 1.0))

    def turn_to(self, other: "Glimpse") -> float:
        """The angle between the two cameras' orientations."""
        return 2 * math.asin(min(math.dist(self.axes, other.axes) / math.sqrt(8), 1.0))

    def is_near(self, other: "Glimpse", metres: float, radians: float) -> bool:
        """Whether the camera has moved and turned by less between the two."""
        return math.dist(self.eye, other.eye) < metres and self.turn_to(other) < radians

    def shares_station(self, other: "Glimpse") -> bool:
        """Whether the camera stood in the same place for both."""
        return self.is_near(other, *STATION)


@lru_cache(maxsize=1)  # fusion and the watch for shifts ask about the same pair
def has_moved(earlier: Glimpse, later: Glimpse) -> bool:
    """Whether two glimpses from one station differ. The robot's errors cancel between them."""
    step = step_between(earlier.estimate.pose, later.estimate.pose)
    spread = JITTER * later.estimate.covariance + earlier.timing + later.timing
    return not chi_squared(step, spread) < GATES[-1]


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
        blocks = np.empty((2, count, 6, count, 6))
        blocks[:] = glimpse.errors[:, None, :, None]
        for index, other in enumerate(others):
            blocks[:, index, :, index] += other.errors
        images, arm = blocks.reshape(2, 6 * count, 6 * count)
        levers = np.vstack([other.lever - glimpse.lever for other in others]) * glimpse.hand_eye
        return cls(steps, images, arm + levers @ levers.T)
