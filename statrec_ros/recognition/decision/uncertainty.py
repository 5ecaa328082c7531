"""A pose's covariance, and whether it is small enough to pick by."""

import math
from collections.abc import Sequence

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.estimates import Estimate, carrying, step_between
from statrec_ros.geometry.part import CONTINUOUS, Part
from statrec_ros.geometry.poses import UNMOVED, Pose
from statrec_ros.geometry.symmetry import nearest_equivalent
from statrec_ros.geometry.vectors import moved, turned
from statrec_ros.points.pose.information import information
from statrec_ros.quick import logistic
from statrec_ros.recognition.decision.hypothesis import Hypothesis
from statrec_ros.recognition.flat.model import FlatModel

INFLATION = 28.0  # 1/px^2; neighbouring features, and the states learned from them, err alike
MODEL_ERROR = 0.01  # px^2; of the states, which a perfect fit does not show
SWELL = (0.9, 0.15)  # px on the box's diagonal, for a part with soft edges and one with crisp ones
SHIFT = 0.2  # of the swell
ECHO_SCALE = 2.0  # nats; among near poses, shadows and the weights' own error sway the support
BOX_SIGMA = 0.3  # px; a flat part's outline that is rounded to whole ones
WALL_SIGMA = 0.15  # of its thickness
PINNED_TURN = 0.02**2  # rad^2; still far more than any error of the robot's
ANY_TURN = np.pi**2 / 3  # rad^2: the variance of an angle about which nothing is known


def pose_covariance(hypothesis: Hypothesis, pose: Pose) -> Floats:
    """In ROS order along the camera's axes, for the origin of `pose`: the fit's, or its equal."""
    part = hypothesis.known.part
    inflation = INFLATION * (hypothesis.fit.cues.roughness + MODEL_ERROR)
    held = information(hypothesis.level.scene, hypothesis.stock, hypothesis.fit.pose) / inflation
    held.flat[::7] += [part.diameter**-2] * 3 + [1 / ANY_TURN] * 3
    covariance = np.linalg.inv(held)
    covariance[:3, :3] += _outline_covariance(hypothesis)
    return _carried(covariance, -np.array(turned(pose, part.centre)), pose, part)


def at_reported_frame(estimate: Estimate, part: Part) -> Estimate:
    """From the estimate of the object frame."""
    if part.origin == UNMOVED:
        return estimate
    pose = estimate.pose @ part.object_from_reported
    arm = pose[:3, 3] - estimate.pose[:3, 3]
    return Estimate(pose, _carried(estimate.covariance, arm, estimate.pose, part))


def _carried(
    covariance: Floats, arm: Floats, pose: Pose, part: Part, turn: float = ANY_TURN
) -> Floats:
    """To a point at this offset. A free turn does not move it, since any turn is as good."""
    carried, free = carrying(arm), free_turn(pose, part)
    carried -= carried @ free
    covariance = carried @ covariance @ carried.T + turn * free
    return (covariance + covariance.T) / 2


def free_turn(pose: Pose, part: Part) -> Floats:
    """The projection (6, 6) of a step onto the turn about a continuous symmetry's axis, if any."""
    free = np.zeros((6, 6))
    if part.symmetry == CONTINUOUS:
        free[3:, 3:] = pose[:3, 2, None] * pose[:3, 2]
    return free


def with_free_turn(covariance: Floats, pose: Pose, part: Part) -> Floats:
    """With nothing known of the turn about a continuous symmetry's axis."""
    return covariance + ANY_TURN * free_turn(pose, part)


def pinned(estimate: Estimate, part: Part) -> Estimate:
    """With little of a free turn left, for comparing it with another that is aligned with it.

    Two axes never quite agree, so that large turns about both would explain any tilt away.
    """
    if part.symmetry != CONTINUOUS:
        return estimate
    return Estimate(
        estimate.pose, _carried(estimate.covariance, np.zeros(3), estimate.pose, part, PINNED_TURN)
    )


def freed(estimate: Estimate, reference: Pose, part: Part) -> Estimate:
    """The inverse of `pinned`, with the free turn that is nearest to that of `reference`."""
    if part.symmetry != CONTINUOUS:
        return estimate
    pose = nearest_equivalent(estimate.pose, reference, part)
    return Estimate(pose, _carried(estimate.covariance, np.zeros(3), pose, part))


def _outline_covariance(hypothesis: Hypothesis) -> Floats:
    """Blur, exposure and the background shift or swell the whole outline, and leave no residual."""
    fit, known = hypothesis.fit, hypothesis.known
    centre = moved(fit.pose, known.part.centre)
    swell = known.between(SWELL) * math.hypot(*centre) / hypothesis.level.camera.fx  # m
    zoom = np.multiply(centre, swell / known.part.diameter)
    covariance = zoom[:, None] * zoom
    covariance.flat[::4] += (SHIFT * swell) ** 2
    return covariance


def spread_covariance(echoes: Sequence[Hypothesis], pose: Pose) -> Floats:
    """What nearby local maxima add, each by how well it fits beside the first one, at `pose`."""
    covariance = np.zeros((6, 6))
    for echo in echoes[1:]:
        gap = step_between(pose, nearest_equivalent(echo.fit.pose, pose, echo.known.part))
        covariance += logistic((echo.support - echoes[0].support) / ECHO_SCALE) * gap[:, None] * gap
    return covariance


def flat_model_covariance(model: FlatModel) -> Floats:
    """What no fit shows: the box is known to a pixel, and a wall's top may pass for its foot."""
    wall = WALL_SIGMA * model.part.size[2]
    shift, turn = np.hypot(BOX_SIGMA * model.resolution, wall), wall / model.part.diameter
    return np.diag(np.repeat([shift**2, turn**2], 3))


def drift_of(twist: Floats | None, camera_from_object: Pose) -> Floats:
    """The part's step in a second, along the camera's axes, if it went along with this twist."""
    if twist is None:
        return np.zeros(6)
    return carrying(camera_from_object[:3, 3]) @ twist


def timing_covariance(
    twist: Floats | None, camera_from_object: Pose, stamp_uncertainty: float
) -> Floats:
    """What an error in the stamp adds, along the camera's axes, while it moves with this twist."""
    drift = stamp_uncertainty * drift_of(twist, camera_from_object)
    return drift[:, None] * drift


def hand_eye_sigmas(uncertainty: tuple[float, float]) -> Floats:
    """The setting `hand_eye_uncertainty`, for each of a step's six numbers."""
    return np.array(uncertainty).repeat(3)


def hand_eye_covariance(camera_from_object: Pose, sigmas: tuple[float, float]) -> Floats:
    """What an error along and about each of the camera's axes adds, along those."""
    lever = carrying(camera_from_object[:3, 3]) * hand_eye_sigmas(sigmas)
    return lever @ lever.T


def largest_sigmas(covariance: Floats, pose: Pose, part: Part) -> tuple[float, float]:
    """Of position and of orientation, but for a free turn about the object frame at `pose`."""
    turns = pose[:3, :3].T @ covariance[3:, 3:] @ pose[:3, :3]
    axes = 2 if part.symmetry == CONTINUOUS else 3
    position, angle = (
        np.linalg.eigvalsh(block)[-1] for block in (covariance[:3, :3], turns[:axes, :axes])
    )
    return float(np.sqrt(position)), float(np.sqrt(angle))
