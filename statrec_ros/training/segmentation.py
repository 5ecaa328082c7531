"""Which learned states are the part's, and which belong to its support plane or its shadow.

While a part is taught, the table and the shadow are rigid with it, so they get states too.
Lengths are in pixels of the training views.
"""

import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, rigid
from statrec_ros.geometry.vectors import unit_vectors
from statrec_ros.point_mixture.states import (
    CLUSTER_DISTANCE,
    MIN_CLUSTER_SIZE,
    RELIABLE,
    STATE_SPACING,
    VERY_RELIABLE,
    States,
    cluster_labels,
    state_reliability,
)

TABLE_TOLERANCE = 4.0  # px above the table, where a marking's state may still lie
MAX_SHADOW_HEIGHT = 14.0  # px above the table, where a soft shadow's badly placed states may lie
TABLE_QUANTILE = 0.03  # of the reliable states' heights; the few below it are misplaced
INLIER_DISTANCE = 1.5  # px from a plane, within which a state is an inlier
MAX_INLIER_SLOPE = 0.3  # sine of the slope of an inlier's tangent
MIN_CAMERA_ELEVATION = np.sin(np.radians(-10.0))  # a part on a pedestal is seen from below too
RANSAC_TRIALS = 600  # planes through three states; enough if a sixth of the states lie on the table
MAX_LOW_CAMERAS = 0.1  # the share of the cameras that may be lower still
TILT_EVIDENCE = (1.5, 0.1)  # times the support of a level table, plus this share of all states
MIN_REFIT_STATES = 20  # states; with fewer in it, a plane is not refitted
REFITS = 3  # each brings in more of the plane's states

BOX_TOLERANCE = 1.0  # px; the states of an edge on the box's face lie to either side of it
MIN_ATTACHED_SHARE = 0.2  # of the largest cluster's states in the box; a neighbor has fewer

FOOTPRINT_TOLERANCE = 1.5  # px from its rim, within which a low state is a bottom edge's
MIN_STEEP_SLOPE = 0.5  # sine of a tangent's slope, beyond which it cannot lie in the table
MIN_FLANGE_WIDTH = 12.0  # px from all that stands up; a flat outline so wide is the part's


def fit_support_plane(reliable: States) -> Pose:
    """Return `frame_from_table`, with z up from the surface, by RANSAC on at least one state.

    Many edges lie in the support plane, few below it, and the cameras above. Most cells' frames are
    level, so the frame's own z is kept unless the edges speak against it.
    """
    upright = np.array([0.0, 0.0, 1.0])
    drawn = np.random.default_rng(0).integers(len(reliable.means), size=(3, RANSAC_TRIALS))
    a, b, c = reliable.means[drawn]
    normals, sky = (
        unit_vectors(np.cross(b - a, c - a)),
        unit_vectors(reliable.directions.mean(axis=0)),
    )
    normals = np.vstack([sky, normals * np.sign(normals @ sky)[:, None]])
    normals = normals[_under_the_cameras(normals, reliable.directions) & normals.any(axis=1)]
    if not len(normals):
        return support_plane_along(upright, reliable)
    normal = max(normals, key=lambda each: _consensus(each, reliable)[0])
    for _ in range(REFITS):
        normal = _refitted(normal, reliable)
    times, share = TILT_EVIDENCE
    is_level = _under_the_cameras(upright[None], reliable.directions)[0] and (
        _consensus(normal, reliable)[0]
        < times * _consensus(upright, reliable)[0] + share * len(reliable.means)
    )
    return support_plane_along(upright if is_level else normal, reliable)


def support_plane_along(up: Floats, reliable: States) -> Pose:
    """Return `frame_from_table` of the best support plane with this normal."""
    x = unit_vectors(np.cross(np.eye(3)[1 if abs(up[1]) < 0.9 else 2], up))
    return rigid(np.column_stack([x, np.cross(up, x), up]), _consensus(up, reliable)[1] * up)


def heights_above_table(states: States, trusted: Flags) -> Floats:
    """Return the states' heights in px above a level table, where the lowest trusted ones lie."""
    z = states.means[:, 2] / states.resolution
    return z - np.quantile(z[trusted], TABLE_QUANTILE) if trusted.any() else np.zeros(len(z))


def _under_the_cameras(normals: Floats, directions: Floats) -> Flags:
    lowest = np.quantile(normals @ directions.T, MAX_LOW_CAMERAS, axis=1)
    return np.asarray(lowest > MIN_CAMERA_ELEVATION)


def _consensus(normal: Floats, reliable: States) -> tuple[int, float]:
    """Return the inliers of the best plane with this normal, less those below; and its height."""
    heights = reliable.means @ normal / reliable.resolution
    lying = np.sort(heights[np.abs(reliable.tangents @ normal) < MAX_INLIER_SLOPE])
    every = np.sort(heights)
    if not len(lying):
        return 0, float(every[0] * reliable.resolution)
    first, last = np.searchsorted(lying, [lying - INLIER_DISTANCE, lying + INLIER_DISTANCE])
    scores = last - first - np.searchsorted(every, lying - TABLE_TOLERANCE)
    best = scores.argmax()
    height = np.median(lying[first[best] : last[best]])
    return int(scores[best]), float(height * reliable.resolution)


def _refitted(normal: Floats, reliable: States) -> Floats:
    """Return the normal of a least-squares fit to the plane's inliers."""
    misses = np.abs(reliable.means @ normal - _consensus(normal, reliable)[1])
    points = reliable.means[misses < INLIER_DISTANCE * reliable.resolution]
    if len(points) < MIN_REFIT_STATES:
        return normal
    fitted = np.linalg.eigh(np.cov(points.T))[1][:, 0]
    return np.asarray(fitted * np.copysign(1, fitted @ normal))


def states_in_box(states: States, part: Part) -> Flags:
    """Return which states lie within the part's box."""
    return np.asarray(part.outside_by(states.means) / states.resolution < BOX_TOLERANCE)


def overhang(states: States, part: Part) -> tuple[float, Floats]:
    """Return the share of the part's structure outside the box, and the points that lie there."""
    outside, reliability = (
        part.outside_by(states.means) / states.resolution,
        state_reliability(states),
    )
    height = heights_above_table(states, (reliability > RELIABLE) & (outside < 0))
    clear = (height > MAX_SHADOW_HEIGHT) & (reliability > RELIABLE)
    clear |= (height > TABLE_TOLERANCE) & (reliability > VERY_RELIABLE)
    raised = np.flatnonzero(clear)
    groups = cluster_labels(states.means[raised] / states.resolution)
    within = np.bincount(groups, outside[raised] < 0)
    attached = raised[within[groups] >= MIN_ATTACHED_SHARE * within.max(initial=1)]
    beyond = attached[outside[attached] > 2 * BOX_TOLERANCE]
    return len(beyond) / max(len(attached), 1), states.means[beyond]


def segment_part(states: States, part: Part) -> Flags:
    """Return which states lie in the box, and are neither on the table nor a shadow on it.

    A bottom edge lies on the table just as a marking does, but it borders on what stands up.
    The outline of a thin base also lies there: it reaches far out, but stays within the box.
    """
    points = states.means / states.resolution
    inside, reliable = states_in_box(states, part), state_reliability(states) > RELIABLE
    height = heights_above_table(states, inside & reliable)
    standing = _standing(points, states.tangents, height, inside & reliable)
    if not standing.any():
        return inside
    to_standing = scipy.spatial.cKDTree(points[standing, :2]).query(points[:, :2])[0]
    footprint = _footprint_points(points[standing], states.tangents[standing], height[standing])
    beyond_hull = _distance_outside_hull(points[standing], points)
    on_rim = beyond_hull > -FOOTPRINT_TOLERANCE
    on_rim &= _distance_outside_hull(footprint, points) < FOOTPRINT_TOLERANCE
    on_footprint = on_rim | ((beyond_hull < 0) & (to_standing < STATE_SPACING))
    loose = (height < MAX_SHADOW_HEIGHT) & ~on_footprint
    keep, flat = inside & ~loose, np.flatnonzero(loose & reliable)
    groups, middle = cluster_labels(points[flat]), points[standing, :2].mean(axis=0)
    for members in (flat[groups == group] for group in np.unique(groups)):
        joined = _is_joined(points[members, :2] - middle, to_standing[members])
        wide = beyond_hull[members].max() > MIN_FLANGE_WIDTH
        keep[members] = joined and wide and inside[members].all()
    return keep


def states_near(states: States, outline: Floats) -> Flags:
    """Return which states border on points (N, 3) that are known to be the part's."""
    gaps = scipy.spatial.cKDTree(outline).query(states.means)[0]
    return np.asarray(gaps < STATE_SPACING * states.resolution)


def in_structures(states: States) -> Flags:
    """Return which states border on a cluster of reliable ones. Few views leave many outliers."""
    reliable = states.means[state_reliability(states) > RELIABLE]
    groups = cluster_labels(reliable / states.resolution)
    return states_near(states, reliable[np.bincount(groups)[groups] >= MIN_CLUSTER_SIZE])


def _standing(points: Floats, tangents: Floats, height: Floats, trusted: Flags) -> Flags:
    """Return which trusted states are too high or steep to lie in the table, less outliers."""
    standing = trusted & ((height > TABLE_TOLERANCE) | (np.abs(tangents[:, 2]) > MIN_STEEP_SLOPE))
    groups = cluster_labels(points[standing])
    standing[standing] = np.bincount(groups)[groups] >= MIN_CLUSTER_SIZE
    return standing


def _is_joined(offsets: Floats, gaps: Floats) -> bool:
    """Return whether a flat outline surrounds what stands up, or touches it with two states.

    `offsets` (N, 2) are from the middle of that, and `gaps` (N,) to its nearest state.
    """
    surrounds = np.all(np.ptp(np.sign(offsets), axis=0) == 2)
    return bool(surrounds or np.sum(gaps < 2 * CLUSTER_DISTANCE) >= 2)


def _distance_outside_hull(spanning: Floats, points: Floats) -> Floats:
    """Return how far the points lie outside the convex hull of others, seen from above."""
    walls = scipy.spatial.ConvexHull(spanning[:, :2], qhull_options="QJ").equations
    return np.asarray((points[:, :2] @ walls[:, :2].T + walls[:, 2]).max(axis=1))


def _footprint_points(points: Floats, tangents: Floats, height: Floats) -> Floats:
    """Return the points, and where the edges of the lowest ones meet the table."""
    ending = (height < 2 * STATE_SPACING) & (np.abs(tangents[:, 2]) > MIN_STEEP_SLOPE)
    steps = tangents[ending] * (height[ending] / tangents[ending, 2])[:, None]
    return np.vstack([points, points[ending] - steps])
