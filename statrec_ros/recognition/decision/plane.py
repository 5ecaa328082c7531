"""Whether a part rests on the frame's plane, and its estimate in the camera's frame if it does."""

import math
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.estimates import Estimate, Measurement, motions
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, inverse, rigid, transform
from statrec_ros.geometry.virtual_camera import facing
from statrec_ros.recognition.decision.uncertainty import timing_covariance
from statrec_ros.recognition.known import KnownClass
from statrec_ros.recognition.teaching.footing import MOST_TILT, Footing
from statrec_ros.settings import LocalizerSettings

BASE_SIGMA = (4.0, 0.2)  # px from the lowest edges to the table, for a soft part and a crisp one
TILT_SIGMA = 0.002  # rad; a table's unevenness, and the error of the taught object frame
LIFTED = 2.5  # standard deviations of the height; a resting part that is left free loses little
AGREEING = 3.0  # standard deviations of a flat part's free fit
# A vague pose would agree with any plane. Beyond these, a part is never taken to rest.
MOST_LIFT = 0.05  # of the box's least side, so that one part on another stays there
MOST_FLAT_LIFT = 0.5  # of the thickness: nearer to the table than to the top of an equal part


def on_plane(
    estimate: Estimate, known: KnownClass, frame: Frame, settings: LocalizerSettings
) -> Estimate | None:
    """Updated by the measurement that the part's foot lies in the plane, and stands upright."""
    if frame.camera_from_plane is None:
        return None
    model, part = known.model, known.part
    stance = _stance(estimate.pose, part, model.footing, frame.camera_from_plane)
    if not stance or abs(stance.gaps[0]) > MOST_LIFT * min(part.size):
        return None
    base = BASE_SIGMA[1] if model.footing.measured else known.between(BASE_SIGMA)
    sigma = math.hypot(base * model.points.octaves[0].resolution, settings.plane_uncertainty)
    drift = timing_covariance(frame.camera_twist, estimate.pose, settings.stamp_uncertainty)
    covariance = np.diag([sigma**2, TILT_SIGMA**2, TILT_SIGMA**2]) + stance.spread(drift)
    if stance.gaps[0] ** 2 > LIFTED**2 * (stance.spread(estimate.covariance) + covariance)[0, 0]:
        return None
    return estimate.updated(Measurement(stance.jacobian, -stance.gaps, covariance))


def flat_on_plane(estimate: Estimate, part: Part, frame: Frame) -> Estimate | None:
    """Moved along its line of sight onto the plane, and levelled.

    The covariance stays that of the free fit, so it covers a wrong decision too.
    """
    if (plane := frame.camera_from_plane) is None:
        return None
    if not (stance := _stance(estimate.pose, part, Footing(-part.size[2] / 2), plane)):
        return None
    (lift, *tilts), variances = stance.gaps, np.diag(stance.spread(estimate.covariance))
    misses = lift**2 / variances[0], np.square(tilts).sum() / variances[1:].sum()
    if max(misses) > AGREEING**2 or lift > MOST_FLAT_LIFT * part.size[2]:
        return None
    pose = inverse(plane) @ estimate.pose
    sight = pose[:3, 3] - inverse(plane)[:3, 3]
    position = pose[:3, 3] - sight * (pose[2, 3] - part.size[2] / 2) / sight[2]
    level = rigid(facing(pose[:3, 2].copy()) @ pose[:3, :3], position)
    return Estimate(plane @ level, estimate.covariance)


class _Stance(NamedTuple):
    """The foot's height above the plane and the part's two tilts, and how a step changes them."""

    gaps: Floats  # (3,)
    jacobian: Floats  # (3, 6)

    def spread(self, covariance: Floats) -> Floats:
        return self.jacobian @ covariance @ self.jacobian.T


def _stance(pose: Pose, part: Part, footing: Footing, camera_from_plane: Pose) -> _Stance | None:
    """None if the part plainly leans."""
    axes, normal = camera_from_plane[:3, :2].T, camera_from_plane[:3, 2]
    foot = transform(pose, np.array([*part.center[:2], footing.height]))
    up = pose[:3, :3] @ footing.up
    lift = normal @ (foot - camera_from_plane[:3, 3])
    if up @ normal < np.cos(MOST_TILT):
        return None
    leaning = axes @ motions(up) * np.repeat([0, 1], 3)
    jacobian = np.vstack([normal @ motions(foot - pose[:3, 3]), leaning])
    return _Stance(np.array([lift, *axes @ up]), jacobian)
