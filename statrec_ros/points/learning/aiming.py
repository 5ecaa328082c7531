"""Where each camera really aimed, found before anything is known about the part's shape.

Two views show the same things in each of their epipolar planes, whatever the depths. So their
edges have the same profile across those planes, and an error of aim shifts one against the other.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.geometry.directions import neighbours_of
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.vectors import unit
from statrec_ros.points.learning.sightings import FEATURE_RADIUS, Sighting

PAIRED_VIEWS = 8  # the ring of views around one
PROFILE_BIN = 0.005  # box diagonals; about a pixel
PROFILE_SIGMA = 2.0  # bins; outlines slide by about this between neighbors
TAPER_RADIUS = 0.25  # box diagonals from the center; farther out, most edges are the background's
PROFILE_BINS = round(2 * FEATURE_RADIUS / PROFILE_BIN)
MAX_MOUNT_OFFSET = 0.25  # box diagonals by which all views may miss
MAX_VIEW_OFFSET = 0.06  # and one view besides
OFFSET_STEPS = 25  # that are tried to either side, within a reach
OFFSET_PASSES = 3  # over the single views
MIN_CORRELATION = 0.75  # in clutter it is less, and a single pair's lag is mostly chance
MAX_USUAL_LAG = 0.0025  # box diagonals; outlines on curved faces cause up to 0.002 of lag
MAX_USUAL_OFFSET = 2.0  # px of common offset; clutter gives less


@dataclass(frozen=True, eq=False)
class _ViewPairs:
    views: Integers  # (P, 2)
    jacobians: Floats  # (P, 2, 2) of the lag between the profiles, by either view's offset
    correlations: Floats  # (P, 2 BINS - 1) for each lag


def find_aims(views: Sequence[Sighting], mounts: Integers, part: Part) -> Floats:
    """Return the part's offset (V, 2) from its given position, in m along each camera's x and y.

    Views that have the same number in `mounts` share most of that.
    """
    pairs = _view_pairs(views, part)
    common = _mount_offsets(pairs, mounts)
    offsets = common.copy()
    for _ in range(OFFSET_PASSES):
        for alone in np.eye(len(views), dtype=bool):
            offsets[alone] = common[alone]
            offsets[alone] += _best_step(pairs, offsets, alone, MAX_VIEW_OFFSET)
    return offsets * part.diameter


def aims_are_off(views: Sequence[Sighting], mounts: Integers, part: Part) -> bool:
    """Return whether neighbors' profiles are plainly shifted, or all views are offset alike.

    It is only a suspicion: between views that lie far apart, true poses leave such a shift too.
    """
    pairs = _view_pairs(views, part)
    is_clear = np.median(pairs.correlations.max(axis=1)) > MIN_CORRELATION
    if is_clear and np.median(_lags(pairs)) > MAX_USUAL_LAG:
        return True
    offset = np.hypot(*_mount_offsets(pairs, mounts).T).max() * part.diameter
    return bool(offset > MAX_USUAL_OFFSET * np.median([view.resolution for view in views]))


def _lags(pairs: _ViewPairs) -> Floats:
    """Return how far each pair's profiles are shifted, by a parabola through the peak."""
    best = pairs.correlations[:, 1:-1].argmax(axis=1)
    before, peak, after = np.take_along_axis(pairs.correlations, best[:, None] + [0, 1, 2], 1).T
    between = (after - before) / (2 * (2 * peak - before - after) + 1e-12)
    return np.asarray(np.abs(best + 2 - PROFILE_BINS + between) * PROFILE_BIN)


def _mount_offsets(pairs: _ViewPairs, mounts: Integers) -> Floats:
    offsets = np.zeros((len(mounts), 2))
    for mount in np.unique(mounts):
        offsets[mounts == mount] = _best_step(pairs, offsets, mounts == mount, MAX_MOUNT_OFFSET)
    return offsets


def _best_step(pairs: _ViewPairs, offsets: Floats, moving: Flags, limit: float) -> Floats:
    """Return the step (2,) of these views' offsets that fits best; of equals, the shortest."""
    line = np.linspace(-limit, limit, 2 * OFFSET_STEPS + 1)
    steps = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
    moves = moving[pairs.views]
    touched = moves.any(axis=1)
    jacobians = pairs.jacobians[touched]
    lags = np.sum(jacobians * offsets[pairs.views[touched]], axis=(1, 2))[:, None]
    lags = lags + np.sum(jacobians * moves[touched, :, None], axis=1) @ steps.T
    places = np.arange(1 - PROFILE_BINS, PROFILE_BINS) * PROFILE_BIN
    fits = sum(
        np.interp(lag, places, row)
        for lag, row in zip(lags, pairs.correlations[touched], strict=True)
    )
    distances2 = np.sum(steps**2, axis=1) / limit**2
    return np.asarray(steps[np.argmax((fits + 1e-9) * np.exp(-distances2 / 2))])


def _view_pairs(views: Sequence[Sighting], part: Part) -> _ViewPairs:
    directions = np.array([view.direction for view in views])
    nearest = neighbours_of(directions, PAIRED_VIEWS)
    indices = np.unique(np.sort([(i, j) for i, row in enumerate(nearest) for j in row]), axis=0)
    jacobians, correlations = [], []
    for first, second in ((views[i], views[j]) for i, j in indices):
        axis = unit(np.cross(first.origin - part.center, second.origin - part.center))
        inward = unit(np.cross(axis, second.origin - first.origin))
        jacobians.append(
            [-first.camera_from_object[:2, :3] @ axis, second.camera_from_object[:2, :3] @ axis]
        )
        one, other = (_epipolar_profile(view, part, axis, inward) for view in (first, second))
        correlations.append(np.correlate(other, one, "full"))
    return _ViewPairs(indices, np.array(jacobians), np.array(correlations))


def _epipolar_profile(view: Sighting, part: Part, axis: Floats, inward: Floats) -> Floats:
    """Return the edges in each epipolar plane, signed by their brighter side; of norm 1."""
    depth = (part.center - view.origin) @ inward / part.diameter
    heights = depth * (view.rays @ axis) / (view.rays @ inward + 1e-12)
    offsets = np.cross(view.rays, part.center - view.origin) / part.diameter
    central = np.exp(-np.sum(offsets**2, axis=1) / (2 * TAPER_RADIUS**2))
    weights = central * view.features.weights * (view.planes @ axis) ** 3
    span = -FEATURE_RADIUS, FEATURE_RADIUS
    counts = np.histogram(heights, PROFILE_BINS, span, weights=weights)[0]
    return unit(scipy.ndimage.gaussian_filter1d(counts.astype(float), PROFILE_SIGMA))
