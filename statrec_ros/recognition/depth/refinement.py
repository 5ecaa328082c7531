"""A found pose, improved by the frame's depth where that agrees with it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statrec_ros.features.ranges import RangeImage
from statrec_ros.geometry.estimates import Estimate, Measurement
from statrec_ros.geometry.part import CONTINUOUS, Part
from statrec_ros.geometry.poses import Pose
from statrec_ros.points.depth.contact import contacts_of, depth_measurement
from statrec_ros.recognition.depth.scale import DepthScale, Scale
from statrec_ros.recognition.detection import DepthUse
from statrec_ros.recognition.known import KnownClass

SOFTNESS = (3.0, 0.0)  # px between the states and the faces, for a soft part and for a crisp one
PLACE = 0.05  # m within which a part's distance errs alike in every image


class Refined(NamedTuple):
    """An estimate in the camera's frame, and what went into it."""

    estimate: Estimate
    depth: DepthUse = DepthUse.NONE
    scale: float = 1.0


@dataclass(frozen=True, eq=False)
class Sensor:
    """A frame's depth, and what is known of its scale."""

    image: RangeImage
    scale: DepthScale

    def refine(self, estimate: Estimate, known: KnownClass, fitted: Pose) -> Refined:
        """`fitted` is the estimate's pose, or its symmetric equal at which the states showed."""
        if (contacts := contacts_of(self.image, known.octaves[0], fitted)) is None:
            return Refined(estimate)
        origin, focal = estimate.pose[:3, 3], self.image.camera.fx

        def measured(scale: Scale) -> Measurement | None:
            rescaled = contacts.rescaled(scale.value)
            return depth_measurement(rescaled, origin, focal, known.between(SOFTNESS), scale.sigma)

        rough, place = contacts.scale, (known, *np.floor(origin / PLACE).tolist())
        if (
            (first := measured(Scale(rough, 0.0)))
            and (scale := self.scale.judge(place, _reading(estimate, first, rough)))
            and (measurement := measured(scale))
            and (updated := estimate.updated(_symmetric(measurement, known.part, estimate.pose)))
        ):
            return Refined(updated, DepthUse.USED, scale.value)
        return Refined(estimate, DepthUse.DISAGREES)


def _symmetric(measurement: Measurement, part: Part, pose: Pose) -> Measurement:
    """A round part's turn shows in no depth, though noisy planes seem to tell it."""
    if part.symmetry != CONTINUOUS:
        return measurement
    return measurement.blind_to(np.concatenate([np.zeros(3), pose[:3, 2]]))


def _reading(estimate: Estimate, measurement: Measurement, scale: float) -> Scale:
    """The depth's scale if the estimate is right, from a measurement made at this scale."""
    origin = estimate.pose[:3, 3]
    slope = origin / (origin @ origin)
    variance = slope @ (estimate.covariance + measurement.covariance)[:3, :3] @ slope
    return Scale(scale * float(1 + slope @ measurement.residual[:3]), math.sqrt(variance))
