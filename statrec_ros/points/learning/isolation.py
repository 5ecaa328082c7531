"""Which states are the part's. While it is taught, the table and the shadow are rigid with it."""

import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.part import Part
from statrec_ros.points.learning.box import in_box
from statrec_ros.points.learning.firmness import FIRM, firmness
from statrec_ros.points.learning.grouping import LEAST_GROUP, LINK, groups_of
from statrec_ros.points.learning.table import MAX_SHADOW_HEIGHT, TABLE_SLACK, heights_above_table
from statrec_ros.points.states import SPACING, States

FOOTPRINT_TOLERANCE = 1.5  # px from its rim, within which a low state is a bottom edge's
MIN_STEEP_SLOPE = 0.5  # sine of a tangent's slope, beyond which it cannot lie in the table
MIN_FLANGE_WIDTH = 12.0  # px from all that stands up; a flat outline so wide is the part's


def part_states(states: States, part: Part) -> Flags:
    """Return which states lie in the box, and are neither on the table nor a shadow on it.

    A bottom edge lies on the table just as a marking does, but it borders on what stands up.
    The outline of a thin base also lies there: it reaches far out, but stays within the box.
    """
    points = states.means / states.resolution
    inside, reliable = in_box(states, part), firmness(states) > FIRM
    height = heights_above_table(states, inside & reliable)
    standing = _standing(points, states.tangents, height, inside & reliable)
    if not standing.any():
        return inside
    to_standing = scipy.spatial.cKDTree(points[standing, :2]).query(points[:, :2])[0]
    footprint = _footprint_points(points[standing], states.tangents[standing], height[standing])
    beyond_hull = _distance_outside_hull(points[standing], points)
    on_rim = beyond_hull > -FOOTPRINT_TOLERANCE
    on_rim &= _distance_outside_hull(footprint, points) < FOOTPRINT_TOLERANCE
    on_footprint = on_rim | ((beyond_hull < 0) & (to_standing < SPACING))
    loose = (height < MAX_SHADOW_HEIGHT) & ~on_footprint
    keep, flat = inside & ~loose, np.flatnonzero(loose & reliable)
    groups, middle = groups_of(points[flat]), points[standing, :2].mean(axis=0)
    for members in (flat[groups == group] for group in np.unique(groups)):
        joined = _is_joined(points[members, :2] - middle, to_standing[members])
        wide = beyond_hull[members].max() > MIN_FLANGE_WIDTH
        keep[members] = joined and wide and inside[members].all()
    return keep


def states_along(states: States, outline: Floats) -> Flags:
    """Return which states border on points (N, 3) that are known to be the part's."""
    gaps = scipy.spatial.cKDTree(outline).query(states.means)[0]
    return np.asarray(gaps < SPACING * states.resolution)


def _standing(points: Floats, tangents: Floats, height: Floats, trusted: Flags) -> Flags:
    """Return which trusted states are too high or steep to lie in the table, less outliers."""
    standing = trusted & ((height > TABLE_SLACK) | (np.abs(tangents[:, 2]) > MIN_STEEP_SLOPE))
    groups = groups_of(points[standing])
    standing[standing] = np.bincount(groups)[groups] >= LEAST_GROUP
    return standing


def _is_joined(offsets: Floats, gaps: Floats) -> bool:
    """Return whether a flat outline surrounds what stands up, or touches it with two states.

    `offsets` (N, 2) are from the middle of that, and `gaps` (N,) to its nearest state.
    """
    surrounds = np.all(np.ptp(np.sign(offsets), axis=0) == 2)
    return bool(surrounds or np.sum(gaps < 2 * LINK) >= 2)


def _distance_outside_hull(spanning: Floats, points: Floats) -> Floats:
    """Return how far the points lie outside the convex hull of others, seen from above."""
    walls = scipy.spatial.ConvexHull(spanning[:, :2], qhull_options="QJ").equations
    return np.asarray((points[:, :2] @ walls[:, :2].T + walls[:, 2]).max(axis=1))


def _footprint_points(points: Floats, tangents: Floats, height: Floats) -> Floats:
    """Return the points, and where the edges of the lowest ones meet the table."""
    ending = (height < 2 * SPACING) & (np.abs(tangents[:, 2]) > MIN_STEEP_SLOPE)
    steps = tangents[ending] * (height[ending] / tangents[ending, 2])[:, None]
    return np.vstack([points, points[ending] - steps])
