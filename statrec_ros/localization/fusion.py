"""Several views of a resting part, fused into one estimate.

An image tells a part's distance ten times worse than its direction, so views from other sides
correct mostly that. Each view's own estimate tells whether the part has stayed put, and gives the
covariance. The pose is then fitted to all their images at once; a flat part's, or one that depth
has refined, takes the others as a Kalman update. It is the pose in the newest camera's frame, so it
goes through the newest TF alone, and keeps all of the hand-eye error.

Besides the images' errors, the robot's come between two views: that of the hand-eye transform,
which is the same in every frame, the arm's own, which is not, and the stamps'.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from statrec_ros.arrays import Floats
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import (
    CHI2_GATES,
    Pose,
    PoseEstimate,
    adjoint,
    apply_step,
    chi_squared,
    step_between,
)
from statrec_ros.geometry.vectors import Triple, transform_point
from statrec_ros.localization.covariance import pinned_spin
from statrec_ros.localization.hypothesis import non_maximum_suppression
from statrec_ros.point_mixture.joint_fit import ImageEvidence, SeenPose, fit_jointly

ARM_SHARE = 1 / 3  # of the hand-eye term's standard deviations, by which each pose of the arm errs
JITTER = 0.5  # of an image's covariance, by which two frames from one place may differ
STANDSTILL = (0.002, 0.005)  # m and rad within which a camera has not moved
MIN_SEPARATION = math.radians(10.0)  # views that are nearer to each other share their errors
MAX_VIEWS = 6  # beyond which the model's own error is most of what is left
MODEL_SHARE = 0.1  # of one view's covariance: the model errs by that much alike in all of them
NEGLIGIBLE_DRIFT = 1e-4  # m of error by the stamp that make no difference
AT_REST = 27.9  # chi squared at 99.99% for six numbers; fits err with heavy tails
# Shares of its stated uncertainty that the robot may really have. The views show which is likelier.
ROBOT_ERRORS = np.array([0.1, 1.0])
MAX_LAG = 3.0  # standard deviations between the fused pose and the newest view's
REUSED = (0.02, 0.05)  # m and rad of the camera, within which the robot errs much the same


@dataclass(eq=False)
class PoseMeasurement:
    """One frame's estimate of a part in the target frame, with the image's error alone."""

    part: Part
    estimate: PoseEstimate
    target_from_camera: Pose
    hand_eye: Floats  # (6,) its standard deviations, along and about the camera's axes
    drift: Floats  # (6,) the part's step for one standard deviation of the stamp
    stamp_ns: int
    evidence: ImageEvidence | None = None  # if the image alone gave it, and allows a joint fit
    position: list[float] = field(init=False)  # the camera's position,
    axes: list[float] = field(init=False)  # its rotation's nine numbers,
    center: Triple = field(init=False)  # and the center of the part's box

    def __post_init__(self) -> None:
        self.position = self.target_from_camera[:3, 3].tolist()
        self.axes = self.target_from_camera[:3, :3].ravel().tolist()
        self.center = transform_point(self.estimate.pose, self.part.center)

    @cached_property
    def lever(self) -> Floats:
        """The part's step (6, 6) for a step of the camera along its own axes."""
        camera, axes = self.target_from_camera, np.zeros((6, 6))
        axes[:3, :3] = axes[3:, 3:] = camera[:3, :3]
        return adjoint(self.estimate.pose[:3, 3] - camera[:3, 3]) @ axes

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
    def timing_error(self) -> float:
        """Meters by which the stamp's error moves the part's corners."""
        x, y, z, *angle = self.drift.tolist()
        return math.hypot(x, y, z, math.hypot(*angle) * self.part.diameter / 2)

    def angle_to(self, other: "PoseMeasurement") -> float:
        """Between the two viewpoints, as seen from the part as it is now.

        A camera that stands still in the target frame has one viewpoint, wherever the part goes.
        """
        here, there = math.dist(self.position, self.center), math.dist(other.position, self.center)
        cosine = (here**2 + there**2 - math.dist(self.position, other.position) ** 2) / (
            2 * here * there
        )
        return math.acos(min(max(cosine, -1.0), 1.0))

    def rotation_to(self, other: "PoseMeasurement") -> float:
        """The angle between the two cameras' orientations."""
        return 2 * math.asin(min(math.dist(self.axes, other.axes) / math.sqrt(8), 1.0))

    def is_near(self, other: "PoseMeasurement", meters: float, radians: float) -> bool:
        """Whether the camera has moved and rotated by less between the two."""
        return (
            math.dist(self.position, other.position) < meters and self.rotation_to(other) < radians
        )

    def is_from_same_place(self, other: "PoseMeasurement") -> bool:
        """Whether the camera stood in the same place for both."""
        return self.is_near(other, *STANDSTILL)


@lru_cache(maxsize=1)  # fusion and the monitor for shifts ask about the same pair
def has_moved(earlier: PoseMeasurement, later: PoseMeasurement) -> bool:
    """Whether two measurements from one place differ. The robot's errors cancel between them."""
    step = step_between(earlier.estimate.pose, later.estimate.pose)
    spread = JITTER * later.estimate.covariance + earlier.timing + later.timing
    return not chi_squared(step, spread) < CHI2_GATES[-1]


class Differences(NamedTuple):
    """The steps from one measurement to M others, and their covariance if the part rests."""

    steps: Floats  # (6 M,)
    of_images: Floats  # (6 M, 6 M) with the stamps' share
    of_robot: Floats  # (6 M, 6 M)

    @classmethod
    def between(
        cls, measurement: PoseMeasurement, others: Sequence[PoseMeasurement]
    ) -> "Differences":
        """All of them hold the error of `measurement`."""
        count, pose = len(others), measurement.estimate.pose
        steps = np.concatenate([step_between(pose, other.estimate.pose) for other in others])
        blocks = np.empty((2, count, 6, count, 6))
        blocks[:] = measurement.errors[:, None, :, None]
        for index, other in enumerate(others):
            blocks[:, index, :, index] += other.errors
        images, arm = blocks.reshape(2, 6 * count, 6 * count)
        levers = (
            np.vstack([other.lever - measurement.lever for other in others]) * measurement.hand_eye
        )
        return cls(steps, images, arm + levers @ levers.T)


@dataclass(frozen=True, eq=False)
class Consensus:
    """Where the other views expect a camera near that of `measurement` to see the part.

    The arrays have a row for each of `ROBOT_ERRORS`.
    """

    measurement: PoseMeasurement
    others: Sequence[PoseMeasurement]
    steps: Floats  # (2, 6) from the measurement's pose
    covariances: Floats  # (2, 6, 6)
    costs: Floats  # (2,) -2 log likelihood of their agreement among themselves

    @classmethod
    def of(cls, measurement: PoseMeasurement, others: Sequence[PoseMeasurement]) -> "Consensus":
        """Generalized least squares."""
        gaps = Differences.between(measurement, others)
        spreads = gaps.of_images + ROBOT_ERRORS[:, None, None] ** 2 * gaps.of_robot
        columns = np.column_stack([np.tile(np.eye(6), (len(others), 1)), gaps.steps])
        products = columns.T @ np.linalg.solve(spreads, columns[None])
        covariances, pulls = np.linalg.inv(products[:, :6, :6]), products[:, :6, 6]
        steps = np.einsum("kij,kj->ki", covariances, pulls)
        misfits = products[:, 6, 6] - np.sum(steps * pulls, axis=1)
        costs = misfits + np.linalg.slogdet(spreads)[1] - np.linalg.slogdet(covariances)[1]
        return cls(measurement, others, steps, covariances - measurement.covariance, costs)

    def fused(self, newest: PoseMeasurement) -> PoseEstimate | None:
        """The newest estimate together with the others. None if it shows the part elsewhere.

        The gate and the covariance allow for all of the robot's stated errors. A move that is too
        small to be told from those is covered as well, by `MAX_LAG`.
        """
        pose, own = newest.estimate.pose, newest.estimate.covariance
        gaps = self.steps + step_between(pose, self.measurement.estimate.pose)
        spreads = self.covariances + newest.covariance
        precisions = np.linalg.inv(spreads)
        pulls = (precisions @ gaps[..., None])[..., 0]
        misfits = (gaps * pulls).sum(axis=1)
        if not misfits[-1] < AT_REST:
            return None
        likeliest = (self.costs + misfits + np.linalg.slogdet(spreads)[1]).argmin()
        joint = _fitted_jointly(newest, self.others, ROBOT_ERRORS[likeliest])
        step = own @ pulls[likeliest] if joint is None else step_between(pose, joint)
        gained = (1 - MODEL_SHARE) * own @ precisions[-1] @ own
        covariance = own - (gained + gained.T) / 2 + step[:, None] * (step / MAX_LAG**2)
        return PoseEstimate(apply_step(pose, step), covariance)


def _fitted_jointly(
    newest: PoseMeasurement, others: Sequence[PoseMeasurement], robot_error: float
) -> Pose | None:
    """The pose by EM on all their images, if each has one."""
    views = [
        SeenPose(each.evidence, each.estimate.pose, each.target_from_camera)
        for each in (newest, *others)
        if each.evidence
    ]
    if len(views) <= len(others):
        return None
    spin = pinned_spin(newest.estimate.pose, newest.part)
    prior = scipy.linalg.block_diag(*(each.timing + spin for each in others))
    prior += np.tile(newest.timing, (len(others), len(others)))
    return fit_jointly(views, prior + robot_error**2 * Differences.between(newest, others).of_robot)


@dataclass(frozen=True, eq=False)
class _Viewpoint:
    """`first` says where it is, so that a slow camera leaves it instead of dragging it along."""

    first: PoseMeasurement
    kept: PoseMeasurement


class Viewpoints:
    """A measurement from each side from which a part has been seen since it came to rest."""

    def __init__(self) -> None:
        self._known: list[_Viewpoint] = []  # the last visited first
        self._doubted: list[_Viewpoint] = []  # those that the previous frame contradicted
        self._consensus: Consensus | None = None

    def fused(
        self, measurement: PoseMeasurement, refined: PoseMeasurement
    ) -> tuple[PoseEstimate, int]:
        """`refined`, fused with other viewpoints, and how many that makes. `measurement` is kept.

        Only `refined` has used the frame's depth, whose error is common to all views.
        If the part has moved, all starts afresh, unless the next frame shows it back in its place.
        """
        for known in filter(None, (self._known, self._doubted)):
            if agreed := self._agreed([each.kept for each in known], measurement, refined):
                self._known, self._doubted = _visited(known, measurement), []
                return agreed
            self._consensus = None
        self._known, self._doubted = _visited([], measurement), self._known
        return refined.estimate, 1

    def _agreed(
        self,
        kept: Sequence[PoseMeasurement],
        measurement: PoseMeasurement,
        refined: PoseMeasurement,
    ) -> tuple[PoseEstimate, int] | None:
        if any(
            measurement.is_from_same_place(each) and has_moved(each, measurement) for each in kept
        ):
            return None
        if not (self._consensus and measurement.is_near(self._consensus.measurement, *REUSED)):
            _, *others = non_maximum_suppression(
                [measurement, *kept], lambda a, b: a.angle_to(b) < MIN_SEPARATION
            )
            self._consensus = Consensus.of(measurement, others[: MAX_VIEWS - 1]) if others else None
        if not self._consensus:
            return refined.estimate, 1
        estimate = self._consensus.fused(refined)
        return (estimate, 1 + len(self._consensus.others)) if estimate else None


def _visited(known: Sequence[_Viewpoint], measurement: PoseMeasurement) -> list[_Viewpoint]:
    """While the camera stands, its first calm measurement stays, so that a creeping part shows."""
    here = next((each for each in known if measurement.angle_to(each.first) < MIN_SEPARATION), None)
    if here is None:
        return [_Viewpoint(measurement, measurement), *known][:MAX_VIEWS]
    calmer = here.kept.timing_error - measurement.timing_error
    stays = calmer < (
        NEGLIGIBLE_DRIFT if measurement.is_from_same_place(here.kept) else -NEGLIGIBLE_DRIFT
    )
    others = (each for each in known if each is not here)
    return [here if stays else _Viewpoint(here.first, measurement), *others]
