"""The number of states and their start: one for each cluster of swept features."""

import numpy as np
import scipy

from statrec_ros.arrays import Floats
from statrec_ros.geometry.vectors import unit
from statrec_ros.points.learning.sweep import SweptFeatures
from statrec_ros.points.states import SPACING, States

SEED_RADIUS = 0.75 * SPACING + 0.5  # px from a cluster's first feature; sets the spacing
SEED_RADIUS_ACROSS = 2.2  # px across an edge within which swept features are the same thing
MIN_TANGENT_COSINE = np.cos(np.radians(35.0))  # loose, since a swept tangent's slant is rough
MIN_SEED_VIEWS = 2  # each of which has the votes of its own neighbors behind it
ACROSS_SIGMA = 0.7  # px
ALONG_SIGMA = 0.5 * SPACING  # px; neighboring states then add up to an even line


def seed_states(
    swept: SweptFeatures, resolution: float, basis: Floats, directions: Floats
) -> States:
    """Return one initial state for each cluster of features, found greedily by votes.

    `resolution` is in m/px. `basis` (views, K) holds the swept views' shares of the `directions`.
    """
    points = swept.points / resolution
    tree, free = scipy.spatial.cKDTree(points), np.ones(len(points), bool)
    means, tangents, seen = [], [], []
    for first in np.argsort(-swept.votes, kind="stable"):
        if not free[first]:
            continue
        near = np.array(tree.query_ball_point(points[first], SEED_RADIUS))
        offsets, tangent = points[near] - points[first], swept.tangents[first]
        agreement = swept.tangents[near] @ tangent
        along = offsets @ tangent
        same = np.sum(offsets * offsets, axis=1) - along**2 < SEED_RADIUS_ACROSS**2
        same &= free[near] & (np.abs(agreement) >= MIN_TANGENT_COSINE * (tangent @ tangent))
        members, free[first] = near[same], False
        views = np.bincount(swept.views[members], minlength=len(basis)) > 0
        if views.sum() >= MIN_SEED_VIEWS:
            free[members], votes = False, swept.votes[members] ** 2
            means.append(votes @ swept.points[members] / votes.sum())
            tangents.append((votes * agreement[same]) @ swept.tangents[members])
            seen.append(views)
    lines = unit(np.reshape(tangents, (-1, 3)))
    shares = np.reshape(seen, (-1, len(basis))) @ basis / basis.sum(axis=0)
    return States(
        np.reshape(means, (-1, 3)),
        (ACROSS_SIGMA**2 * np.eye(3) + ALONG_SIGMA**2 * lines[:, :, None] * lines[:, None])
        * resolution**2,
        lines,
        shares * np.where(lines.any(axis=1), SPACING, 1.0)[:, None],
        directions,
        resolution,
    )
