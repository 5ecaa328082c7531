"""EM for a pose among 3-D features, with the E step of the training."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Flags, Floats
from statrec_ros.features.ranges import RangeFeatures
from statrec_ros.geometry.estimates import motions, stepped
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose
from statrec_ros.points import em
from statrec_ros.points.depth.range_learning import in_object_frame, range_observations
from statrec_ros.points.states import LEAST_WEIGHT, SPACING, States

CLUTTER_RATIO = 0.3  # of the part's features, the number of outliers expected in its box
ALONG_EDGE_WEIGHT = 0.05  # of a state's precision; more would only slow the steps down
FULLY_FOUND_SHARE = 0.5  # of its weight, from which a state counts as found in full


class RangeFit(NamedTuple):
    """A pose that is refined on 3-D features, and its scores."""

    pose: Pose  # camera_from_object
    log_ratio: float  # against the background alone
    completeness: float  # the share of the expected edges that was found
    explained: Flags  # (N,) the features that are the part's
    curvature: Floats  # (6, 6) Q's, for a step along the object's axes


def fit_range_pose(
    features: RangeFeatures, states: States, part: Part, pose: Pose, blurs: Sequence[float]
) -> RangeFit:
    """Refine a pose by one EM step at each blur, in px. It is scored before the last step."""
    rates = states.rates(direction := part.direction_to_camera(pose))
    shown = rates >= min(LEAST_WEIGHT, rates.max())
    states, rates, volume = states.subset(shown), rates[shown], float(np.prod(part.size))
    background = CLUTTER_RATIO * rates.sum() + em.TINY
    mixture = em.Mixture(states.means, states.covariances, rates[None], np.array([background]))
    views, moves = np.zeros(len(features.points), int), motions(states.means)
    along = states.tangents[:, :, None] * states.tangents[:, None]
    across, damping = np.eye(3) - along, np.diag([part.diameter**-2] * 3 + [1.0] * 3)
    for blur in blurs:
        own = in_object_frame(features, pose)
        data = range_observations(
            own, views, states, np.ones((1, 1)), blur * states.resolution, volume
        )
        sums = em.expect(data, mixture)
        precisions = (
            across @ sums.precisions @ across + ALONG_EDGE_WEIGHT * along @ sums.precisions @ along
        )
        curvature = np.sum(moves.transpose(0, 2, 1) @ precisions @ moves, axis=0) + damping
        pulls = (across + ALONG_EDGE_WEIGHT * along) @ sums.pulls[..., None]
        step = np.linalg.solve(curvature, np.sum(moves * pulls, axis=(0, 1)))
        pose = pose @ stepped(np.eye(4), step)
    alone = data.weights.sum() * np.log(background / volume) - background
    shares = sums.responsibilities.reshape(len(views), -1).sum(axis=1) / data.weights
    completeness = _completeness(sums.counts[0], rates, states.tangents @ direction)
    return RangeFit(pose, sums.log_likelihood - alone, completeness, shares > 0.5, curvature)


def _completeness(found: Floats, rates: Floats, cosines: Floats) -> float:
    """Return the share found of the expected edges.

    Faint states count less, and so do edges along the line of sight: they show by chance.
    """
    trust = np.minimum(rates / SPACING, 1) * (1 - cosines**2)
    return float(trust @ np.minimum(found / FULLY_FOUND_SHARE, rates) / (trust @ rates + em.TINY))
