"""The plane that a part stands on: many edges lie in it, few below it, and the cameras above."""

import numpy as np

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.poses import Pose, rigid
from statrec_ros.geometry.vectors import unit
from statrec_ros.points.states import States

TABLE_SLACK = 4.0  # px above the table, where a marking's state may still lie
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


def table_of(reliable: States) -> Pose:
    """Return `frame_from_table`, with z up from the surface, by RANSAC on at least one state.

    Many edges lie in the support plane, few below it, and the cameras above. Most cells' frames are
    level, so the frame's own z is kept unless the edges speak against it.
    """
    upright = np.array([0.0, 0.0, 1.0])
    drawn = np.random.default_rng(0).integers(len(reliable.means), size=(3, RANSAC_TRIALS))
    a, b, c = reliable.means[drawn]
    normals, sky = unit(np.cross(b - a, c - a)), unit(reliable.directions.mean(axis=0))
    normals = np.vstack([sky, normals * np.sign(normals @ sky)[:, None]])
    normals = normals[_under_the_cameras(normals, reliable.directions) & normals.any(axis=1)]
    if not len(normals):
        return table_along(upright, reliable)
    normal = max(normals, key=lambda each: _consensus(each, reliable)[0])
    for _ in range(REFITS):
        normal = _refitted(normal, reliable)
    times, share = TILT_EVIDENCE
    is_level = _under_the_cameras(upright[None], reliable.directions)[0] and (
        _consensus(normal, reliable)[0]
        < times * _consensus(upright, reliable)[0] + share * len(reliable.means)
    )
    return table_along(upright if is_level else normal, reliable)


def table_along(up: Floats, reliable: States) -> Pose:
    """Return `frame_from_table` of the best support plane with this normal."""
    x = unit(np.cross(np.eye(3)[1 if abs(up[1]) < 0.9 else 2], up))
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
    scores = last - first - np.searchsorted(every, lying - TABLE_SLACK)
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
