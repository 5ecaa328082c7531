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
from statrec_ros.points.learning.sightings import MARGIN, Sighting

NEIGHBOURS = 8  # the ring of views around one
BIN = 0.005  # box diagonals; about a pixel
SMOOTHING = 2.0  # bins; outlines slide by about this between neighbours
TAPER = 0.25  # box diagonals from the centre; farther out, most edges are the background's
BINS = round(2 * MARGIN / BIN)
MOUNT_REACH, VIEW_REACH = 0.25, 0.06  # box diagonals by which all views may miss, and one besides
STEPS = 25  # that are tried to either side, within a reach
PASSES = 3  # over the single views
CLEAR = 0.75  # correlation; in clutter it is less, and a single pair's lag is mostly chance
SLIDING = 0.0025  # box diagonals; outlines on curved faces cause up to 0.002 of lag
CHANCE = 2.0  # px of common aim; clutter gives less


@dataclass(frozen=True, eq=False)
class _Pairs:
    views: Integers  # (P, 2)
    slopes: Floats  # (P, 2, 2) of the lag between the profiles, by either view's aim
    correlations: Floats  # (P, 2 BINS - 1) for each lag


def find_aims(sightings: Sequence[Sighting], mounts: Integers, part: Part) -> Floats:
    """By how many metres (V, 2) the part lies beside its given place, along each camera's x and y.

    Views that have the same number in `mounts` share most of that.
    """
    pairs = _pairs(sightings, part)
    common = _common_aims(pairs, mounts)
    aims = common.copy()
    for _ in range(PASSES):
        for alone in np.eye(len(sightings), dtype=bool):
            aims[alone] = common[alone]
            aims[alone] += _best_step(pairs, aims, alone, VIEW_REACH)
    return aims * part.diameter


def aims_are_off(sightings: Sequence[Sighting], mounts: Integers, part: Part) -> bool:
    """Whether neighbours' profiles are plainly shifted, or else all views miss the part alike.

    It is only a suspicion: between views that lie far apart, true poses leave such a shift too.
    """
    pairs = _pairs(sightings, part)
    if np.median(pairs.correlations.max(axis=1)) > CLEAR and np.median(_lags(pairs)) > SLIDING:
        return True
    miss = np.hypot(*_common_aims(pairs, mounts).T).max() * part.diameter
    return bool(miss > CHANCE * np.median([sighting.resolution for sighting in sightings]))


def _lags(pairs: _Pairs) -> Floats:
    """How far each pair's profiles are shifted, by a parabola through their best correlation."""
    best = pairs.correlations[:, 1:-1].argmax(axis=1)
    before, peak, after = np.take_along_axis(pairs.correlations, best[:, None] + [0, 1, 2], 1).T
    between = (after - before) / (2 * (2 * peak - before - after) + 1e-12)
    return np.asarray(np.abs(best + 2 - BINS + between) * BIN)


def _common_aims(pairs: _Pairs, mounts: Integers) -> Floats:
    aims = np.zeros((len(mounts), 2))
    for mount in np.unique(mounts):
        aims[mounts == mount] = _best_step(pairs, aims, mounts == mount, MOUNT_REACH)
    return aims


def _best_step(pairs: _Pairs, aims: Floats, moving: Flags, reach: float) -> Floats:
    """The step (2,) of these views' aims that fits best. Of equals it is the shortest."""
    line = np.linspace(-reach, reach, 2 * STEPS + 1)
    steps = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
    moves = moving[pairs.views]
    touched = moves.any(axis=1)
    slopes = pairs.slopes[touched]
    lags = np.sum(slopes * aims[pairs.views[touched]], axis=(1, 2))[:, None]
    lags = lags + np.sum(slopes * moves[touched, :, None], axis=1) @ steps.T
    places = np.arange(1 - BINS, BINS) * BIN
    fits = sum(
        np.interp(lag, places, row)
        for lag, row in zip(lags, pairs.correlations[touched], strict=True)
    )
    doubts = np.sum(steps**2, axis=1) / reach**2
    return np.asarray(steps[np.argmax((fits + 1e-9) * np.exp(-doubts / 2))])


def _pairs(sightings: Sequence[Sighting], part: Part) -> _Pairs:
    directions = np.array([sighting.direction for sighting in sightings])
    nearest = neighbours_of(directions, NEIGHBOURS)
    views = np.unique(np.sort([(i, j) for i, row in enumerate(nearest) for j in row]), axis=0)
    slopes, correlations = [], []
    for first, second in ((sightings[i], sightings[j]) for i, j in views):
        axis = unit(np.cross(first.origin - part.center, second.origin - part.center))
        inward = unit(np.cross(axis, second.origin - first.origin))
        slopes.append(
            [-first.camera_from_object[:2, :3] @ axis, second.camera_from_object[:2, :3] @ axis]
        )
        one, other = (_profile(sighting, part, axis, inward) for sighting in (first, second))
        correlations.append(np.correlate(other, one, "full"))
    return _Pairs(views, np.array(slopes), np.array(correlations))


def _profile(sighting: Sighting, part: Part, axis: Floats, inward: Floats) -> Floats:
    """The edges that lie in each epipolar plane, signed by their brighter side; of length 1."""
    depth = (part.center - sighting.origin) @ inward / part.diameter
    heights = depth * (sighting.rays @ axis) / (sighting.rays @ inward + 1e-12)
    offsets = np.cross(sighting.rays, part.center - sighting.origin) / part.diameter
    central = np.exp(-np.sum(offsets**2, axis=1) / (2 * TAPER**2))
    weights = central * sighting.features.weights * (sighting.planes @ axis) ** 3
    counts = np.histogram(heights, BINS, (-MARGIN, MARGIN), weights=weights)[0]
    return unit(scipy.ndimage.gaussian_filter1d(counts.astype(float), SMOOTHING))
