"""A found pose, improved by the frame's depth where that agrees with it."""

import math
from functools import partial

import numpy as np

from statrec_ros.features.range_image import RangeImage
from statrec_ros.geometry.part import CONTINUOUS, Part
from statrec_ros.geometry.poses import LinearMeasurement, Pose, PoseEstimate
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.depth_scale import DepthScale, Scale
from statrec_ros.localization.detection import DepthUse
from statrec_ros.localization.hypothesis import Refined
from statrec_ros.point_mixture.point_to_plane import PlaneMatches, depth_measurement, match_planes

SOFTNESS = (3.0, 0.0)  # px between the states and the faces, for a soft part and for a crisp one
CELL = 0.05  # m within which a part's distance errs alike in every image


def refine_with_depth(
    ranges: RangeImage, sensor: DepthScale, estimate: PoseEstimate, known: KnownClass, fitted: Pose
) -> Refined:
    """Return the estimate after a Kalman update by the depth, unless the two disagree.

    `fitted` is the estimate's pose, or its symmetric equivalent at which the states showed.
    """
    if (contacts := match_planes(ranges, known.octaves[0], fitted)) is None:
        return Refined(estimate)
    rough, cell = contacts.scale, (known, *np.floor(estimate.pose[:3, 3] / CELL).tolist())
    measured = partial(_measured, contacts, estimate, known, ranges.camera.fx)
    if (
        (first := measured(Scale(rough, 0.0)))
        and (scale := sensor.judge(cell, _reading(estimate, first, rough)))
        and (updated := _updated(estimate, measured(scale), known.part))
    ):
        return Refined(updated, DepthUse.USED, scale.value)
    return Refined(estimate, DepthUse.DISAGREES)


def update_by_depth(
    ranges: RangeImage, scale: Scale, estimate: PoseEstimate, known: KnownClass, fitted: Pose
) -> PoseEstimate | None:
    """Return that update for a sensor whose scale is given, or None if there is none."""
    if (contacts := match_planes(ranges, known.octaves[0], fitted)) is None:
        return None
    return _updated(
        estimate, _measured(contacts, estimate, known, ranges.camera.fx, scale), known.part
    )


def _measured(
    contacts: PlaneMatches, estimate: PoseEstimate, known: KnownClass, focal: float, scale: Scale
) -> LinearMeasurement | None:
    origin, softness = estimate.pose[:3, 3], known.by_crispness(SOFTNESS)
    return depth_measurement(contacts.rescaled(scale.value), origin, focal, softness, scale.sigma)


def _updated(
    estimate: PoseEstimate, measurement: LinearMeasurement | None, part: Part
) -> PoseEstimate | None:
    return estimate.updated(_symmetric(measurement, part, estimate.pose)) if measurement else None


def _symmetric(measurement: LinearMeasurement, part: Part, pose: Pose) -> LinearMeasurement:
    """A round part's spin shows in no depth, though noisy planes seem to tell it."""
    if part.symmetry != CONTINUOUS:
        return measurement
    return measurement.marginalized(np.concatenate([np.zeros(3), pose[:3, :3] @ part.axis]))


def _reading(estimate: PoseEstimate, measurement: LinearMeasurement, scale: float) -> Scale:
    """The depth's scale if the estimate is right, from a measurement made at this scale."""
    origin = estimate.pose[:3, 3]
    slope = origin / (origin @ origin)
    variance = slope @ (estimate.covariance + measurement.covariance)[:3, :3] @ slope
    return Scale(scale * float(1 + slope @ measurement.residual[:3]), math.sqrt(variance))
