"""The plane that a part stands on: many edges lie in it, few below it, and the cameras above."""

import numpy as np

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.poses import Pose, rigid
from statrec_ros.geometry.vectors import unit
from statrec_ros.points.states import States

TABLE_SLACK = 4.0  # px above the table, where a marking's state may still lie
LOW = 14.0  # px above the table, where a soft shadow's badly placed states may lie
TABLE_QUANTILE = 0.03  # of the firm states' heights; the few below it are misplaced
BAND = 1.5  # px from a plane, within which a state lies in it
LEVEL = 0.3  # sine of the slope of a tangent that lies in it
LOWEST_CAMERA = np.sin(np.radians(-10.0))  # a part on a pedestal is also seen from a little below
TRIALS = 600  # planes through three states; enough if a sixth of the states lie on the table
LOW_CAMERAS = 0.1  # the share of the cameras that may be lower still
CONVINCING = (1.5, 0.1)  # times the support of a level table, plus this share of all states
LEAST_FITTED = 20  # states; with fewer in it, a plane is not refitted
REFITS = 3  # each brings in more of the plane's states


def table_of(firm: States) -> Pose:
    """`frame_from_table`, with z up from its surface. There has to be at least one state.

    Most cells' frames are level, so the frame's own z is kept unless the edges speak against it.
    """
    upright = np.array([0.0, 0.0, 1.0])
    a, b, c = firm.means[np.random.default_rng(0).integers(len(firm.means), size=(3, TRIALS))]
    normals, sky = unit(np.cross(b - a, c - a)), unit(firm.directions.mean(axis=0))
    normals = np.vstack([sky, normals * np.sign(normals @ sky)[:, None]])
    normals = normals[_under_the_cameras(normals, firm.directions) & normals.any(axis=1)]
    if not len(normals):
        return table_along(upright, firm)
    normal = max(normals, key=lambda each: _support(each, firm)[0])
    for _ in range(REFITS):
        normal = _refitted(normal, firm)
    times, share = CONVINCING
    is_level = _under_the_cameras(upright[None], firm.directions)[0] and (
        _support(normal, firm)[0] < times * _support(upright, firm)[0] + share * len(firm.means)
    )
    return table_along(upright if is_level else normal, firm)


def table_along(up: Floats, firm: States) -> Pose:
    """`frame_from_table` of the best plane with this normal."""
    x = unit(np.cross(np.eye(3)[1 if abs(up[1]) < 0.9 else 2], up))
    return rigid(np.column_stack([x, np.cross(up, x), up]), _support(up, firm)[1] * up)


def heights_of(states: States, trusted: Flags) -> Floats:
    """In px above a level table, which is where the lowest trusted states lie."""
    z = states.means[:, 2] / states.resolution
    return z - np.quantile(z[trusted], TABLE_QUANTILE) if trusted.any() else np.zeros(len(z))


def _under_the_cameras(normals: Floats, directions: Floats) -> Flags:
    return np.asarray(np.quantile(normals @ directions.T, LOW_CAMERAS, axis=1) > LOWEST_CAMERA)


def _support(normal: Floats, firm: States) -> tuple[int, float]:
    """The states in the best plane with this normal, less those below it; and its height."""
    heights = firm.means @ normal / firm.resolution
    lying, every = np.sort(heights[np.abs(firm.tangents @ normal) < LEVEL]), np.sort(heights)
    if not len(lying):
        return 0, float(every[0] * firm.resolution)
    first, last = np.searchsorted(lying, [lying - BAND, lying + BAND])
    scores = last - first - np.searchsorted(every, lying - TABLE_SLACK)
    best = scores.argmax()
    return int(scores[best]), float(np.median(lying[first[best] : last[best]]) * firm.resolution)


def _refitted(normal: Floats, firm: States) -> Floats:
    """By least squares, to the states in the plane."""
    misses = np.abs(firm.means @ normal - _support(normal, firm)[1])
    points = firm.means[misses < BAND * firm.resolution]
    if len(points) < LEAST_FITTED:
        return normal
    fitted = np.linalg.eigh(np.cov(points.T))[1][:, 0]
    return np.asarray(fitted * np.copysign(1, fitted @ normal))
