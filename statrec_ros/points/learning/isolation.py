"""Which states are the part's. While it is taught, the table and the shadow are rigid with it."""

import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.part import Part
from statrec_ros.points.learning.box import in_box
from statrec_ros.points.learning.firmness import FIRM, firmness
from statrec_ros.points.learning.grouping import LEAST_GROUP, LINK, groups_of
from statrec_ros.points.learning.table import LOW, TABLE_SLACK, heights_of
from statrec_ros.points.states import SPACING, States

# Lengths are in pixels of the taught views.
FOOTPRINT_SLACK = 1.5  # from the footprint's rim, within which a low state is a bottom edge's
UPRIGHT = 0.5  # sine of a tangent's slope, beyond which it cannot lie in the table
THIN_FLANGE = 12.0  # a flat outline that reaches this far from all that stands up is the part's


def part_states(states: States, part: Part) -> Flags:
    """The states in the box that are neither on the table nor cast on it.

    A bottom edge lies on the table just as a marking does, but it borders on what stands up.
    The outline of a thin base also lies there: it reaches far out, but stays within the box.
    """
    points = states.means / states.resolution
    inside, firm = in_box(states, part), firmness(states) > FIRM
    height = heights_of(states, inside & firm)
    standing = _standing(points, states.tangents, height, inside & firm)
    if not standing.any():
        return inside
    to_standing = scipy.spatial.cKDTree(points[standing, :2]).query(points[:, :2])[0]
    feet = _feet(points[standing], states.tangents[standing], height[standing])
    beyond_hull = _beyond(points[standing], points)
    on_rim = (beyond_hull > -FOOTPRINT_SLACK) & (_beyond(feet, points) < FOOTPRINT_SLACK)
    on_footprint = on_rim | ((beyond_hull < 0) & (to_standing < SPACING))
    loose = (height < LOW) & ~on_footprint
    keep, flat = inside & ~loose, np.flatnonzero(loose & firm)
    groups, middle = groups_of(points[flat]), points[standing, :2].mean(axis=0)
    for members in (flat[groups == group] for group in np.unique(groups)):
        joined = _is_joined(points[members, :2] - middle, to_standing[members])
        keep[members] = (
            joined and inside[members].all() and beyond_hull[members].max() > THIN_FLANGE
        )
    return keep


def states_along(states: States, outline: Floats) -> Flags:
    """The states that border on points (N, 3) which are known to be the part's."""
    gaps = scipy.spatial.cKDTree(outline).query(states.means)[0]
    return np.asarray(gaps < SPACING * states.resolution)


def _standing(points: Floats, tangents: Floats, height: Floats, trusted: Flags) -> Flags:
    """The trusted states that are too high or too steep to lie in the table, and are no strays."""
    standing = trusted & ((height > TABLE_SLACK) | (np.abs(tangents[:, 2]) > UPRIGHT))
    groups = groups_of(points[standing])
    standing[standing] = np.bincount(groups)[groups] >= LEAST_GROUP
    return standing


def _is_joined(offsets: Floats, gaps: Floats) -> bool:
    """Whether a flat outline surrounds what stands up, or touches it with two states.

    `offsets` (N, 2) are from the middle of that, and `gaps` (N,) to its nearest state.
    """
    surrounds = np.all(np.ptp(np.sign(offsets), axis=0) == 2)
    return bool(surrounds or np.sum(gaps < 2 * LINK) >= 2)


def _beyond(spanning: Floats, points: Floats) -> Floats:
    """How far the points lie outside the convex hull of others, seen from above."""
    walls = scipy.spatial.ConvexHull(spanning[:, :2], qhull_options="QJ").equations
    return np.asarray((points[:, :2] @ walls[:, :2].T + walls[:, 2]).max(axis=1))


def _feet(points: Floats, tangents: Floats, height: Floats) -> Floats:
    """The points, and where the edges of the lowest ones meet the table: a sloping wall's foot."""
    ending = (height < 2 * SPACING) & (np.abs(tangents[:, 2]) > UPRIGHT)
    steps = tangents[ending] * (height[ending] / tangents[ending, 2])[:, None]
    return np.vstack([points, points[ending] - steps])
