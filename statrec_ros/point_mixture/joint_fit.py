"""EM for one part's pose on several images at once, whose cameras are known only so well.

Each image sees the part at a pose of its own, and a prior ties those together. So the E step stays
sharp in every image, however the robot errs between them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.features.lookup import PackedFeatures
from statrec_ros.geometry.poses import (
    Pose,
    adjoint,
    apply_step,
    inverse,
    step_between,
    transform,
)
from statrec_ros.point_mixture.pose_assignment import PackedMixture, assign, empty_assignment
from statrec_ros.point_mixture.pose_refinement import hessian_and_gradient, visible_states

BLURS = (1.0, 0.7, 0.5, 0.5, 0.4, 0.4, 0.4, 0.4)  # px at each step
CORRELATED = 10.0  # features that count as one against the prior
DAMPING = 0.5  # features, against a step that moves the rim by a pixel; a round part's spin is free


class ImageEvidence(NamedTuple):
    """An image's features, and the states that explain them at `camera_from_fitted`."""

    scene: PackedFeatures
    mixture: PackedMixture
    camera_from_fitted: Pose


class SeenPose(NamedTuple):
    """What one image shows, with a symmetric equivalent of its fitted pose in the common frame."""

    evidence: ImageEvidence
    pose: Pose
    common_from_camera: Pose


def fit_jointly(views: Sequence[SeenPose], prior: Floats) -> Pose:
    """Return the part's pose as the first view sees it, fitted to all M + 1 views.

    `prior` (6 M, 6 M) is the covariance of the steps from that pose to the other views'.
    """
    terms, poses = [_ImageTerm(view) for view in views], [view.pose for view in views]
    others = len(views) - 1
    for blur in BLURS:
        (step, own), *rest = (t.newton_step(p, blur) for t, p in zip(terms, poses, strict=True))
        spread, gaps = prior + np.tile(own, (others, others)), np.empty((others, 6))
        for i, (other_step, covariance) in enumerate(rest):
            spread[6 * i : 6 * i + 6, 6 * i : 6 * i + 6] += covariance
            gaps[i] = step_between(poses[0], poses[i + 1]) + other_step - step
        pulls = np.linalg.solve(spread, gaps.ravel()).reshape(others, 6)
        steps = [step + own @ pulls.sum(axis=0)]
        steps += [s - covariance @ pull for (s, covariance), pull in zip(rest, pulls, strict=True)]
        poses = list(map(apply_step, poses, steps))
    return poses[0]


class _ImageTerm:
    """One image's term of the log likelihood, by the pose in the common frame."""

    def __init__(self, view: SeenPose) -> None:
        (self._scene, mixture, fitted), camera = view.evidence, view.common_from_camera
        self._camera_from_common = inverse(camera)
        self._equivalent_from_fitted = inverse(view.pose) @ camera @ fitted
        self._visible = visible_states(mixture, fitted)
        self._assignment = empty_assignment(self._scene, self._visible)
        center = transform(fitted, np.array(mixture.box.center))
        levers = np.repeat([1, mixture.box.radius], 3) * self._scene.intrinsics[0] / center[2]
        self._damping = np.diag(DAMPING * levers**2)
        # From a step about the box's center along the camera's axes, to one of the pose.
        offset = view.pose[:3, 3] - transform(camera, center)
        self._to_common = adjoint(offset) @ np.kron(np.eye(2), camera[:3, :3])

    def newton_step(self, pose: Pose, blur: float) -> tuple[Floats, Floats]:
        """Return the M step that this image alone would take, and its covariance."""
        seen = self._camera_from_common @ pose @ self._equivalent_from_fitted
        assign(self._scene, self._visible, seen, blur, self._assignment)
        hessian, gradient = hessian_and_gradient(self._scene, self._visible, seen, self._assignment)
        gain = self._to_common @ np.linalg.inv(hessian + self._damping)
        return gain @ gradient, CORRELATED * gain @ self._to_common.T
