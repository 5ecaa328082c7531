"""How a part rests on the table, and what a known table says about its pose."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.estimates import Estimate, Measurement, motions
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, inverse, transform
from statrec_ros.points.isolation import FIRM, TABLE_QUANTILE, TABLE_SLACK, firmness
from statrec_ros.points.states import States

BASE_BAND = 1.5  # px about the lowest states, within which the bottom edges' lie
BASE_SIGMA = (4.0, 0.2)  # px by which they miss the table, for a soft part and for a crisp one
TILT_SIGMA = 0.002  # rad; a table's unevenness, and the error of the taught object frame
LIFTED = 2.5  # standard deviations of the height; a resting part that is left free loses little
# A vague pose would agree with any plane. Beyond these, a part is never taken to rest.
MOST_LIFT = 0.05  # of the box's least side, so that one part on another stays there
MOST_TILT = np.radians(3.0)


@dataclass(frozen=True)
class Footing:
    """The table in the object frame, as it was while the part was taught."""

    height: float  # m; its z below the box's centre
    up: tuple[float, float, float] = (0.0, 0.0, 1.0)
    measured: bool = False  # whether TF gave it, and not the part's lowest edges


def learn_footing(views: Sequence[View], states: States, part: Part) -> Footing:
    """From the views' plane if the part stood on that, or else from its lowest firm edges."""
    firm = states.is_edge & (firmness(states) > FIRM)
    heights = states.means[firm if firm.any() else states.is_edge, 2]
    misses = np.abs(heights - np.quantile(heights, TABLE_QUANTILE, method="lower"))
    lowest = float(np.median(heights[misses < BASE_BAND * states.resolution]))
    planes = [
        (inverse(view.camera_from_plane) @ view.camera_from_object)[2]
        for view in views
        if view.camera_from_plane is not None
    ]
    x, y, z, offset = np.median(planes, axis=0).tolist() if planes else [0.0] * 4
    if z > np.cos(MOST_TILT):
        height = -(x * part.center[0] + y * part.center[1] + offset) / z
        if abs(height - lowest) < TABLE_SLACK * states.resolution:  # and not on a pedestal
            return Footing(height, (x, y, z), measured=True)
    return Footing(lowest)


def plane_measurement(
    footing: Footing,
    part: Part,
    estimate: Estimate,
    camera_from_plane: Pose,
    sigma: float,
    drift: Floats,
) -> Measurement | None:
    """That the part's foot lies in the plane, and stands upright. None if it is plainly not so.

    `sigma` is the error of that height. `drift` (6, 6) is the covariance of the camera's pose
    against the plane, as a step of the part.
    """
    pose, axes, normal = estimate.pose, camera_from_plane[:3, :2].T, camera_from_plane[:3, 2]
    foot = transform(pose, np.array([*part.center[:2], footing.height]))
    up = pose[:3, :3] @ footing.up
    lift = normal @ (foot - camera_from_plane[:3, 3])
    if abs(lift) > MOST_LIFT * min(part.size) or up @ normal < np.cos(MOST_TILT):
        return None
    leaning = axes @ motions(up) * np.repeat([0, 1], 3)
    jacobian = np.vstack([normal @ motions(foot - pose[:3, 3]), leaning])
    covariance = np.diag([sigma**2, TILT_SIGMA**2, TILT_SIGMA**2]) + jacobian @ drift @ jacobian.T
    if lift**2 > LIFTED**2 * (jacobian[0] @ estimate.covariance @ jacobian[0] + covariance[0, 0]):
        return None
    return Measurement(jacobian, -np.array([lift, *axes @ up]), covariance)
