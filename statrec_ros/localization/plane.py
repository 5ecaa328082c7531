"""Whether a part rests on the frame's plane, and its estimate in the camera's frame if it does."""

import math
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import (
    LinearMeasurement,
    Pose,
    PoseEstimate,
    inverse,
    point_jacobians,
    rigid,
    transform,
)
from statrec_ros.geometry.vectors import rotation_to_z
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.covariance import timing_covariance
from statrec_ros.model import MAX_RESTING_TILT, SupportPlane
from statrec_ros.settings import LocalizerSettings

BASE_SIGMA = (4.0, 0.2)  # px from the lowest edges to the table, for a soft part and a crisp one
TILT_SIGMA = 0.002  # rad; a table's unevenness, and the error of the taught object frame
LIFTED_SIGMAS = (
    2.5  # standard deviations of the height; a resting part that is left free loses little
)
AGREEING_SIGMAS = 3.0  # standard deviations of a flat part's free fit
# A vague pose would agree with any plane. Beyond these, a part is never taken to rest.
MAX_LIFT = 0.05  # of the box's least side, so that one part on another stays there
MAX_FLAT_LIFT = 0.5  # of the thickness: nearer to the table than to the top of an equal part


def on_plane(
    estimate: PoseEstimate, known: KnownClass, frame: Frame, settings: LocalizerSettings
) -> PoseEstimate | None:
    """Return the estimate after the measurement that the part stands upright on the plane."""
    if frame.camera_from_plane is None:
        return None
    model, part = known.model, known.part
    contact = _contact(estimate.pose, part, model.support_plane, frame.camera_from_plane)
    if not contact or abs(contact.gaps[0]) > MAX_LIFT * min(part.size):
        return None
    base = BASE_SIGMA[1] if model.support_plane.measured else known.by_crispness(BASE_SIGMA)
    sigma = math.hypot(base * model.octaves[0].resolution, settings.plane_uncertainty)
    drift = timing_covariance(frame.camera_twist, estimate.pose, settings.stamp_uncertainty)
    covariance = np.diag([sigma**2, TILT_SIGMA**2, TILT_SIGMA**2]) + contact.spread(drift)
    if (
        contact.gaps[0] ** 2
        > LIFTED_SIGMAS**2 * (contact.spread(estimate.covariance) + covariance)[0, 0]
    ):
        return None
    return estimate.updated(LinearMeasurement(contact.jacobian, -contact.gaps, covariance))


def flat_on_plane(estimate: PoseEstimate, part: Part, frame: Frame) -> PoseEstimate | None:
    """Return the estimate, moved along its line of sight onto the plane, and leveled.

    The covariance stays that of the free fit, so it covers a wrong decision too.
    """
    if (plane := frame.camera_from_plane) is None:
        return None
    if not (contact := _contact(estimate.pose, part, SupportPlane(-part.size[2] / 2), plane)):
        return None
    (lift, *tilts), variances = contact.gaps, np.diag(contact.spread(estimate.covariance))
    misses = lift**2 / variances[0], np.square(tilts).sum() / variances[1:].sum()
    if max(misses) > AGREEING_SIGMAS**2 or lift > MAX_FLAT_LIFT * part.size[2]:
        return None
    pose = inverse(plane) @ estimate.pose
    sight = pose[:3, 3] - inverse(plane)[:3, 3]
    position = pose[:3, 3] - sight * (pose[2, 3] - part.size[2] / 2) / sight[2]
    level = rigid(rotation_to_z(pose[:3, 2].copy()) @ pose[:3, :3], position)
    return PoseEstimate(plane @ level, estimate.covariance)


class _Contact(NamedTuple):
    """The foot's height above the plane and the part's two tilts, and how a step changes them."""

    gaps: Floats  # (3,)
    jacobian: Floats  # (3, 6)

    def spread(self, covariance: Floats) -> Floats:
        return self.jacobian @ covariance @ self.jacobian.T


def _contact(
    pose: Pose, part: Part, support: SupportPlane, camera_from_plane: Pose
) -> _Contact | None:
    """None if the part plainly leans."""
    axes, normal = camera_from_plane[:3, :2].T, camera_from_plane[:3, 2]
    foot = transform(pose, np.array([*part.center[:2], support.height]))
    up = pose[:3, :3] @ support.up
    lift = normal @ (foot - camera_from_plane[:3, 3])
    if up @ normal < np.cos(MAX_RESTING_TILT):
        return None
    leaning = axes @ point_jacobians(up) * np.repeat([0, 1], 3)
    jacobian = np.vstack([normal @ point_jacobians(foot - pose[:3, 3]), leaning])
    return _Contact(np.array([lift, *axes @ up]), jacobian)
