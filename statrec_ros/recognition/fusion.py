"""A found pose, improved by the frame's depth and plane where they agree with it."""

import math
from typing import NamedTuple

import numpy as np

from statrec_ros.features.ranges import RangeImage
from statrec_ros.geometry.estimates import Estimate
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.poses import Pose
from statrec_ros.points.contact import Contacts, contacts_of, depth_measurement
from statrec_ros.points.states import SPACING
from statrec_ros.recognition.detection import DepthUse
from statrec_ros.recognition.known import KnownClass
from statrec_ros.recognition.resting import BASE_SIGMA, plane_measurement
from statrec_ros.recognition.uncertainty import timing_covariance
from statrec_ros.settings import LocalizerSettings

SOFTNESS = (3.0, 0.0)  # px between the states and the faces, for a soft part and for a crisp one
SHOWN = 0.4 * SPACING  # features a view; a fainter state may be behind a face


class Fused(NamedTuple):
    """An estimate in the camera's frame, and what went into it."""

    estimate: Estimate
    depth: DepthUse = DepthUse.NONE


def with_depth(
    estimate: Estimate, known: KnownClass, fitted: Pose, image: RangeImage, scale_sigma: float
) -> Fused:
    """`fitted` is the estimate's pose, or the symmetric equal at which its states were found."""
    if (contacts := _contacts(known, fitted, image)) is None:
        return Fused(estimate)
    origin, softness = estimate.pose[:3, 3], known.between(SOFTNESS)
    measurement = depth_measurement(contacts, origin, image.camera.fx, softness, scale_sigma)
    updated = measurement and estimate.updated(measurement)
    return Fused(updated, DepthUse.USED) if updated else Fused(estimate, DepthUse.DISAGREES)


def on_plane(
    estimate: Estimate, known: KnownClass, frame: Frame, settings: LocalizerSettings
) -> Estimate | None:
    """The estimate of a part that rests on the frame's plane, or None if it does not."""
    if frame.camera_from_plane is None:
        return None
    model, twist = known.model, np.zeros(6) if frame.camera_twist is None else frame.camera_twist
    base = BASE_SIGMA[1] if model.footing.measured else known.between(BASE_SIGMA)
    sigma = math.hypot(base * model.points.octaves[0].resolution, settings.plane_uncertainty)
    drift = timing_covariance(twist, estimate.pose, settings.stamp_uncertainty)
    measurement = plane_measurement(
        model.footing, model.part, estimate.pose, frame.camera_from_plane, sigma, drift
    )
    return estimate.updated(measurement) if measurement else None


def _contacts(known: KnownClass, pose: Pose, image: RangeImage) -> Contacts | None:
    states = known.model.points.octaves[0]
    shown = states.is_edge & (states.rates(known.part.direction_to_camera(pose)) > SHOWN)
    return contacts_of(image, states.means[shown], states.tangents[shown], pose)
