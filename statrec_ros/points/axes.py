"""The per-axis search (section 5.2), extended by scale.

Along one image axis, a feature's coordinate is o = s r . c + t. The axis sees the edges that cross
it squarely, and their histogram is scored against the part's 1-D density for every aspect, every
axis r in that aspect's plane, every scale s and every offset t: one matrix product. Axes are
independent tasks. A roll of the camera only shifts which r belongs to which image axis, so
recombining them is a sum.

Coordinates are taken from the edge points' centroid, in units of their RMS radius.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.compiled import formula, kernel
from statrec_ros.points.aspects import Aspects

AXES = 12  # of the image, over half a turn
ROLLS = 48  # axes r of an aspect, over a full turn
BINS = 32
EXTENT = 2.4  # radii on either side; a rod's ends lie at 1.7
SCALES = np.exp(
    np.linspace(-0.21, 0.21, 7)
)  # missing and foreign edges change the radius this much
OFFSETS = np.linspace(-0.3, 0.3, 7)  # radii, and move the centroid this much
BIN_SIGMA = 0.75  # bins by which a state's density is widened, for what the grid leaves out
ANGLE_SIGMA = np.radians(9.0)  # within which an edge counts as square to an axis
BACKGROUND = 0.2  # p_H
FILLING = (0.2, 2.0)  # of a part's edge length; a region with less is empty, with more crowded
BLOCK = 4  # aspects scored at a time, which keeps the scores in the processor's cache


@dataclass(frozen=True, eq=False)
class ProfileTable:
    """A part's 1-D densities, as log ratios to a uniform one."""

    log_ratios: Floats  # (blocks, BINS, BLOCK * ROLLS)
    centroids: Floats  # (A, 2) m
    radii: Floats  # (A,) m
    lengths: Floats  # (A,) of all edges, in radii

    def suits(self, radius: float, length: float, distances: tuple[float, float]) -> bool:
        """Whether a region of this angular radius and edge length could be the part alone."""
        near, far = distances[0] * SCALES[0], distances[1] * SCALES[-1]
        sized = (near * radius < self.radii) & (self.radii < far * radius)
        filled = (FILLING[0] * self.lengths < length) & (length < FILLING[1] * self.lengths)
        return bool(np.any(sized & filled))


class Normalised(NamedTuple):
    """A region in the search's coordinates."""

    points: Floats
    normals: Floats
    weights: Floats  # they sum to 1
    centroid: Floats
    radius: float


class AxisScores(NamedTuple):
    """What each image axis finds in one region, for one part."""

    histograms: Floats  # (AXES, scales * offsets, BINS)
    best: Floats  # (AXES, blocks, scales, BLOCK * ROLLS) the log ratio at the best offset


def empty_scores(table: ProfileTable) -> AxisScores:
    """Room for the tasks' results."""
    return AxisScores(
        np.zeros((AXES, len(SCALES) * len(OFFSETS), BINS), np.float32),
        np.empty((AXES, len(table.log_ratios), len(SCALES), BLOCK * ROLLS), np.float32),
    )


def normalised(points: Floats, normals: Floats, weights: Floats) -> Normalised:
    """Take off the centroid and the RMS radius."""
    weights = weights / weights.sum()
    centroid = weights @ points
    radius = float(np.sqrt(weights @ np.sum((points - centroid) ** 2, axis=1)))
    return Normalised((points - centroid) / radius, normals, weights, centroid, radius)


def profile_table(aspects: Aspects) -> ProfileTable:
    """Project every aspect's states on every axis."""
    columns = zip(aspects.points, aspects.normals, aspects.states.weights, strict=True)
    shapes = [normalised(*column) for column in columns]
    profiles = np.zeros((-(-len(shapes) // BLOCK) * BLOCK, ROLLS, BINS), np.float32)
    for shape, profile in zip(shapes, profiles, strict=False):
        _profiles(shape, profile)
    steps = np.subtract.outer(np.arange(BINS), np.arange(BINS)) / BIN_SIGMA
    widened = profiles @ (np.exp(-0.5 * steps**2) / (np.sqrt(2 * np.pi) * BIN_SIGMA))
    log_ratios = np.log(BACKGROUND + (1 - BACKGROUND) * widened * BINS * AXES).astype(np.float32)
    radii = np.array([shape.radius for shape in shapes])
    return ProfileTable(
        np.ascontiguousarray(log_ratios.reshape(-1, BLOCK * ROLLS, BINS).transpose(0, 2, 1)),
        np.array([shape.centroid for shape in shapes]),
        radii,
        aspects.states.weights.sum(axis=1) * aspects.resolution / radii,
    )


@kernel
def _profiles(shape: Normalised, profiles: Floats) -> None:
    for roll in range(ROLLS):
        angle = 2 * np.pi * roll / ROLLS
        for k in range(len(shape.weights)):
            _deposit(profiles[roll], *_on_axis(shape, k, np.cos(angle), np.sin(angle)))


@formula
def _on_axis(shape: Normalised, k: int, cosine: float, sine: float) -> tuple[float, float]:
    """A point's coordinate on an axis, and the part of its weight that belongs to that axis."""
    skew = (shape.normals[k, 0] * sine - shape.normals[k, 1] * cosine) / ANGLE_SIGMA
    if abs(skew) > 2.5:
        return 0.0, 0.0
    share = np.exp(-0.5 * skew**2) * np.pi / AXES / (np.sqrt(2 * np.pi) * ANGLE_SIGMA)
    return shape.points[k, 0] * cosine + shape.points[k, 1] * sine, shape.weights[k] * share


@formula
def _deposit(histogram: Floats, coordinate: float, weight: float) -> None:
    """Share a weight between the two nearest bins. The outermost take all that lies beyond."""
    place = min(max((coordinate / EXTENT + 1) * BINS / 2 - 0.5, 0.0), BINS - 1.001)
    histogram[int(place)] += weight * (1 - place + int(place))
    histogram[int(place) + 1] += weight * (place - int(place))


@kernel
def search_axes(region: Normalised, axes: Integers, log_ratios: Floats, result: AxisScores) -> None:
    """Score these image axes against a part's table, into their rows of `result`."""
    scores = np.empty((len(SCALES) * len(OFFSETS), BLOCK * ROLLS), np.float32)
    for axis in axes:
        _histograms(region, axis, result.histograms[axis])
        for block in range(len(log_ratios)):
            np.dot(result.histograms[axis], log_ratios[block], scores)
            _best_offsets(scores, result.best[axis, block])


@formula
def _histograms(region: Normalised, axis: int, counts: Floats) -> None:
    """The region's histogram along an image axis, in the part's units at each scale and offset."""
    cosine, sine = np.cos(np.pi * axis / AXES), np.sin(np.pi * axis / AXES)
    for k in range(len(region.weights)):
        coordinate, weight = _on_axis(region, k, cosine, sine)
        for row in range(len(counts) if weight else 0):
            shifted = coordinate - OFFSETS[row % len(OFFSETS)]
            _deposit(counts[row], shifted / SCALES[row // len(OFFSETS)], weight)


@formula
def _best_offsets(scores: Floats, best: Floats) -> None:
    for scale in range(len(SCALES)):
        first = scale * len(OFFSETS)
        for column in range(BLOCK * ROLLS):
            top = scores[first, column]
            for offset in range(1, len(OFFSETS)):
                top = max(top, scores[first + offset, column])
            best[scale, column] = top
