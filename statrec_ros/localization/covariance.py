"""A pose's covariance: of the fit, of the model, and of the robot."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.part import CONTINUOUS, Part, nearest_equivalent
from statrec_ros.geometry.poses import ZERO_XYZ_RPY, Pose, PoseEstimate, adjoint, step_between
from statrec_ros.geometry.vectors import rotate_vector, transform_point
from statrec_ros.jit.fast_math import logistic
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.hypothesis import Hypothesis
from statrec_ros.model import Model

INFLATION = 28.0  # 1/px^2; neighboring features, and the states learned from them, err alike
MODEL_ERROR = 0.01  # px^2; of the states, which a perfect fit does not show
DILATION = (0.9, 0.15)  # px on the box's diagonal, for a part with soft edges and a crisp one
SHIFT = 0.2  # of the dilation
DUPLICATE_SCALE = 2.0  # nats; among near poses, shadows and the weights' error sway the support
BOX_SIGMA = 0.3  # px; a flat part's outline that is rounded to whole ones
WALL_SIGMA = 0.15  # of its thickness
PINNED_VARIANCE = 0.02**2  # rad^2; still far more than any error of the robot's
UNIFORM_VARIANCE = np.pi**2 / 3  # rad^2, of an angle about which nothing is known


def pose_covariance(
    known: KnownClass,
    fitted: Pose,
    information: Floats,
    residual: float,
    focal: float,
    pose: Pose,
    factor: float,
) -> Floats:
    """Return a fit's covariance at the origin of `pose`, a symmetric equivalent of `fitted`.

    It is in ROS order, along the camera's axes. `residual` is the edges' mean square, in px^2.
    `factor` scales the covariance.
    """
    part = known.part
    precision = information / (INFLATION * (residual + MODEL_ERROR))
    precision.flat[::7] += [part.diameter**-2] * 3 + [1 / UNIFORM_VARIANCE] * 3
    covariance = np.linalg.inv(precision)
    covariance[:3, :3] += _outline_covariance(known, fitted, focal)
    return _at_offset(factor * covariance, -np.array(rotate_vector(pose, part.center)), pose, part)


def _outline_covariance(known: KnownClass, pose: Pose, focal: float) -> Floats:
    """Blur, exposure and the background shift or dilate the outline, and leave no residual."""
    center = transform_point(pose, known.part.center)
    dilation = known.by_crispness(DILATION) * math.hypot(*center) / focal  # m
    zoom = np.multiply(center, dilation / known.part.diameter)
    covariance = zoom[:, None] * zoom
    covariance.flat[::4] += (SHIFT * dilation) ** 2
    return covariance


def spread_covariance(duplicates: Sequence[Hypothesis[Any]], pose: Pose) -> Floats:
    """Return what nearby local maxima add at `pose`, each by how well it fits beside the first."""
    covariance = np.zeros((6, 6))
    for other in duplicates[1:]:
        gap = step_between(pose, nearest_equivalent(other.pose, pose, other.known.part))
        share = logistic((other.support - duplicates[0].support) / DUPLICATE_SCALE)
        covariance += share * gap[:, None] * gap
    return covariance


def flat_model_covariance(model: Model) -> Floats:
    """Return what no fit shows: the box is known to a pixel, and a wall's top may be its foot."""
    wall = WALL_SIGMA * model.part.size[2]
    shift, angle = np.hypot(BOX_SIGMA * model.resolution, wall), wall / model.part.diameter
    return np.diag(np.repeat([shift**2, angle**2], 3))


def at_reported_frame(estimate: PoseEstimate, part: Part) -> PoseEstimate:
    """Return the estimate of the reported frame, given that of the object frame."""
    if part.origin == ZERO_XYZ_RPY:
        return estimate
    pose = estimate.pose @ part.object_from_reported
    offset = pose[:3, 3] - estimate.pose[:3, 3]
    return PoseEstimate(pose, _at_offset(estimate.covariance, offset, estimate.pose, part))


def _at_offset(
    covariance: Floats, offset: Floats, pose: Pose, part: Part, spin: float = UNIFORM_VARIANCE
) -> Floats:
    """A spin about a continuous symmetry's axis does not move the point, as any is as good."""
    jacobian, free = adjoint(offset), _spin_projection(pose, part)
    jacobian -= jacobian @ free
    covariance = jacobian @ covariance @ jacobian.T + spin * free
    return (covariance + covariance.T) / 2


def _spin_projection(pose: Pose, part: Part) -> Floats:
    """The projection (6, 6) of a step onto the spin about a continuous symmetry's axis, if any."""
    free = np.zeros((6, 6))
    if part.symmetry == CONTINUOUS:
        axis = pose[:3, :3] @ part.axis
        free[3:, 3:] = axis[:, None] * axis
    return free


def pinned_spin(pose: Pose, part: Part) -> Floats:
    """Return the covariance of the spin that `with_pinned_spin` leaves a round part."""
    return PINNED_VARIANCE * _spin_projection(pose, part)


def with_pinned_spin(estimate: PoseEstimate, part: Part) -> PoseEstimate:
    """Return the estimate with little free spin, to compare it with one that is aligned with it.

    Two axes never quite agree, so that large spins about both would explain any tilt away.
    """
    if part.symmetry != CONTINUOUS:
        return estimate
    pose, covariance = estimate.pose, estimate.covariance
    return PoseEstimate(pose, _at_offset(covariance, np.zeros(3), pose, part, PINNED_VARIANCE))


def with_released_spin(estimate: PoseEstimate, reference: Pose, part: Part) -> PoseEstimate:
    """Undo `with_pinned_spin`, and take the spin that is nearest to that of `reference`."""
    if part.symmetry != CONTINUOUS:
        return estimate
    pose = nearest_equivalent(estimate.pose, reference, part)
    return PoseEstimate(pose, _at_offset(estimate.covariance, np.zeros(3), pose, part))


def drift_of(twist: Floats | None, camera_from_object: Pose) -> Floats:
    """Return the part's step in a second, along the camera's axes, if it moved with this twist."""
    if twist is None:
        return np.zeros(6)
    return adjoint(camera_from_object[:3, 3]) @ twist


def timing_covariance(twist: Floats | None, camera_from_object: Pose, sigma: float) -> Floats:
    """Return what a stamp's error adds, along the axes of a camera that moves with this twist."""
    drift = sigma * drift_of(twist, camera_from_object)
    return drift[:, None] * drift


def rolling_shutter_covariance(frame: Frame, camera_from_object: Pose, readout: float) -> Floats:
    """Return what a readout of so many seconds adds, along the axes of the frame's moving camera.

    The part's image is sheared and stretched by its speed over that of the shutter. A fit takes
    that for another distance and rotation. The part's rows are also not exposed at the stamp.
    """
    position, camera = camera_from_object[:3, 3], frame.camera
    drift, sight = drift_of(frame.camera_twist, camera_from_object), position / position[2]
    speed = math.hypot(*(drift[:3] - drift[2] * sight)) * camera.fy / position[2]  # px/s
    strain = speed * readout / camera.height
    covariance = timing_covariance(frame.camera_twist, camera_from_object, readout / 2)
    covariance[:3, :3] += strain**2 * position[:, None] * position
    covariance[3:, 3:] += strain**2 * np.eye(3)
    return covariance


def hand_eye_covariance(camera_from_object: Pose, sigmas: tuple[float, float]) -> Floats:
    """Return what an error along and about each of the camera's axes adds, along those."""
    lever = adjoint(camera_from_object[:3, 3]) * np.array(sigmas).repeat(3)
    return lever @ lever.T


def largest_sigmas(covariance: Floats, pose: Pose, part: Part) -> tuple[float, float]:
    """Return the largest standard deviations of position and angle, a free spin excepted."""
    frame = pose[:3, :3] @ part.symmetry_frame
    angles = frame.T @ covariance[3:, 3:] @ frame
    axes = 2 if part.symmetry == CONTINUOUS else 3
    position, angle = (
        np.linalg.eigvalsh(block)[-1] for block in (covariance[:3, :3], angles[:axes, :axes])
    )
    return float(np.sqrt(position)), float(np.sqrt(angle))
