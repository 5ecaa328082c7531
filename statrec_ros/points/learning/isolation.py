"""Which states are the part's. While it is taught, the table and the shadow are rigid with it."""

import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.geometry.directions import blend
from statrec_ros.geometry.part import Part
from statrec_ros.points.states import BLEND_WIDTH, SPACING, States

# Lengths are in pixels of the taught views.
BOX_SLACK = 1.0
TABLE_SLACK = 4.0  # above the table, where a marking's state may still lie
LOW = 14.0  # above the table, where a soft shadow's badly placed states may lie
FOOTPRINT_SLACK = 1.5
LINK = 1.6 * SPACING  # states this close belong to one structure
BEST_SHARE = 0.2  # of the directions; a misplaced state fits only a few neighbouring ones
FIRM = 0.4  # the `firmness` of a state whose place can be trusted
CLEAR = 0.7  # that of a state which no soft shadow leaves
LEAST_GROUP = 5  # states; a stray one would stretch the footprint
UPRIGHT = 0.5  # sine of a tangent's slope, beyond which it cannot lie in the table
THIN_FLANGE = 12.0  # a flat outline that reaches this far from all that stands up is the part's
TABLE_QUANTILE = 0.03  # of the firm states' heights


def part_states(states: States, part: Part) -> Flags:
    """The states in the box that are neither on the table nor cast on it.

    A bottom edge lies on the table just as a marking does, but it borders on what stands up.
    The outline of a thin base also lies there: it reaches far out, but stays within the box.
    """
    points = states.means / states.resolution
    inside, firm = in_box(states, part), firmness(states) > FIRM
    height = _height(states, inside & firm)
    standing = inside & firm & ((height > TABLE_SLACK) | (np.abs(states.tangents[:, 2]) > UPRIGHT))
    groups = groups_of(points[standing])
    standing[standing] = np.bincount(groups)[groups] >= LEAST_GROUP
    if not standing.any():
        return inside
    to_standing = scipy.spatial.cKDTree(points[standing, :2]).query(points[:, :2])[0]
    feet = _feet(points[standing], states.tangents[standing], height[standing])
    beyond_hull = _beyond(points[standing], points)
    on_rim = (beyond_hull > -FOOTPRINT_SLACK) & (_beyond(feet, points) < FOOTPRINT_SLACK)
    on_footprint = on_rim | ((beyond_hull < 0) & (to_standing < SPACING))
    loose = np.flatnonzero((height < LOW) & ~on_footprint)
    keep = inside.copy()
    keep[loose] = False
    flat = loose[firm[loose]]
    groups, middle = groups_of(points[flat]), points[standing, :2].mean(axis=0)
    for members in (flat[groups == group] for group in np.unique(groups)):
        around = np.all(np.ptp(np.sign(points[members, :2] - middle), axis=0) == 2)
        joined = around or np.sum(to_standing[members] < 2 * LINK) >= 2
        keep[members] = (
            joined and inside[members].all() and beyond_hull[members].max() > THIN_FLANGE
        )
    return keep


def _beyond(spanning: Floats, points: Floats) -> Floats:
    """How far the points lie outside the convex hull of others, seen from above."""
    walls = scipy.spatial.ConvexHull(spanning[:, :2], qhull_options="QJ").equations
    return np.asarray((points[:, :2] @ walls[:, :2].T + walls[:, 2]).max(axis=1))


def _feet(points: Floats, tangents: Floats, height: Floats) -> Floats:
    """The points, and where the edges of the lowest ones meet the table: a sloping wall's foot."""
    ending = (height < 2 * SPACING) & (np.abs(tangents[:, 2]) > UPRIGHT)
    steps = tangents[ending] * (height[ending] / tangents[ending, 2])[:, None]
    return np.vstack([points, points[ending] - steps])


def in_box(states: States, part: Part) -> Flags:
    """The states within the part's box."""
    return np.asarray(_outside_by(states, part) < BOX_SLACK)


def states_along(states: States, outline: Floats) -> Flags:
    """The states that border on points (N, 3) which are known to be the part's."""
    gaps = scipy.spatial.cKDTree(outline).query(states.means)[0]
    return np.asarray(gaps < SPACING * states.resolution)


def overhang(states: States, part: Part) -> tuple[float, Floats]:
    """The share of the part's structure that lies outside the box, and the points that do."""
    outside, strength = _outside_by(states, part), firmness(states)
    height = _height(states, (strength > FIRM) & (outside < 0))
    clear = ((height > LOW) & (strength > FIRM)) | ((height > TABLE_SLACK) & (strength > CLEAR))
    raised = np.flatnonzero(clear)
    groups = groups_of(states.means[raised] / states.resolution)
    within = np.bincount(groups, outside[raised] < 0)
    attached = raised[within[groups] >= 0.2 * within.max(initial=1)]
    beyond = attached[outside[attached] > 2 * BOX_SLACK]
    return len(beyond) / max(len(attached), 1), states.means[beyond]


def firmness(states: States) -> Floats:
    """How fully each state shows, from 0 to about 1, in its best directions."""
    rates = states.weights @ blend(states.directions, states.directions, BLEND_WIDTH).T
    best = np.sort(rates, axis=1)[:, -int(BEST_SHARE * len(states.directions)) - 1 :]
    return best.mean(axis=1) / np.where(states.is_edge, SPACING, 1.0)


def _outside_by(states: States, part: Part) -> Floats:
    return (np.abs(states.means - part.center) - np.divide(part.size, 2)).max(
        axis=1
    ) / states.resolution


def _height(states: States, trusted: Flags) -> Floats:
    """Above the table, which is where the lowest trusted states lie."""
    z = states.means[:, 2] / states.resolution
    return z - np.quantile(z[trusted], TABLE_QUANTILE) if trusted.any() else np.zeros(len(z))


def groups_of(points: Floats) -> Integers:
    """A label for each point, the same for those joined by a chain of close ones."""
    first, second = scipy.spatial.cKDTree(points).query_pairs(LINK, output_type="ndarray").T
    graph = scipy.sparse.coo_array(
        (np.ones(len(first)), (first, second)), (len(points), len(points))
    )
    return np.asarray(scipy.sparse.csgraph.connected_components(graph, directed=False)[1])
