"""The point mixture's observations: edge points on contours, and corners, sorted into a grid."""

from typing import NamedTuple

import cv2
import numpy as np

from statrec_ros.arrays import Flags, Floats, Image, Integers
from statrec_ros.features.contours import Contours, find_corners, trace_contours
from statrec_ros.features.edge_classifier import classify_edges
from statrec_ros.features.edges import (
    CLASSIFIED_HYSTERESIS,
    HYSTERESIS_FACTOR,
    Edges,
    find_edges,
    lens_sharpness,
)
from statrec_ros.geometry.vectors import Triple
from statrec_ros.jit.decorators import inline_kernel, kernel
from statrec_ros.jit.fast_math import clamped_index, concatenate

CELL = 4  # px; about a state's footprint, so that a lookup visits few unrelated points
SEGMENT_LENGTH = (4.0, 11.0)  # px of smooth contour for a point to count at all, and in full
SHARPNESS = (0.33, 0.66)  # likewise, of the lens' sharpness; a shadow's soft edge stays below
MIN_SALIENCE = 0.2  # a candidate with less is dropped
SIDE_OFFSET = 2.5  # px from an edge, where the blur has faded
CLUTTER_SIGMA = 14.0  # px over which the features' density is averaged
CLUTTER_CELL = 8  # px
ALIGNMENT = 1.2  # how much likelier parallel edges nearby make an edge; 2 would be no smoothing
MIN_CLUTTER = 0.02  # features/px^2; even on a bare table, an edge nearby may be clutter


class PointFeatures(NamedTuple):
    """Points sorted by their cell in a grid over the image. A corner's normal is zero."""

    points: Floats  # (N, 2) pixels
    normals: Floats  # (N, 2)
    weights: Floats  # (N,) an edge point's length of contour in px, less if it is doubtful
    magnitudes: Floats  # (N,) gradient magnitudes, as in `Edges`
    segments: Integers  # (N,) the same label for the points of one smooth contour segment
    clutter: Floats  # (N,) weight per px^2 around each: the local background's density
    starts: Integers  # (rows, columns + 1) the first point of each cell

    @property
    def is_edge(self) -> Flags:
        """Whether each point (N,) is an edge point, which has a normal, or else a corner."""
        return (self.normals[:, 0] != 0) | (self.normals[:, 1] != 0)

    def subset(self, keep: Flags) -> "PointFeatures":
        """Return the chosen points, in the same grid."""
        kept_before = np.concatenate([[0], np.cumsum(keep)]).astype(np.int32)
        return PointFeatures._make(
            [*(values[keep] for values in self[:-1]), kept_before[self.starts]]
        )


class FeatureCandidates(NamedTuple):
    """All of an image's edge points and corners, before it is decided which of them count."""

    points: Floats  # (N, 2)
    normals: Floats  # (N, 2)
    spans: Floats  # (N,) px of contour that each stands for; 1 for a corner
    magnitudes: Floats  # (N,)
    segments: Integers  # (N,)
    salience: Floats  # (N,) 1 on a surface's own edge; 0 for noise and shadows
    shifts: Floats  # (N, 2) px by which the edge classifier has moved each

    def joined(self, other: "FeatureCandidates") -> "FeatureCandidates":
        """Return these candidates followed by the others."""
        return FeatureCandidates._make(
            np.concatenate(pair) for pair in zip(self, other, strict=True)
        )


def find_candidates(
    image: Image, max_noise: float = np.inf, classify: bool = False
) -> FeatureCandidates:
    """Return an image's edge points, followed by its corners.

    With `classify`, the edge classifier tells them from shading, and otherwise their sharpness.
    """
    edges = find_edges(image, max_noise, CLASSIFIED_HYSTERESIS if classify else HYSTERESIS_FACTOR)
    contours = trace_contours(edges, image.shape[1])
    if classify:
        return _with_corners(contours, edges, *classify_edges(image, edges, contours))
    return _with_corners(contours, edges, edges, _salience_by_sharpness(edges, contours))


def long_contours(edges: Edges, width: int) -> FeatureCandidates:
    """Return the candidates of any edges, which count by the length of their contour alone."""
    contours = trace_contours(edges, width)
    salience = np.interp(contours.lengths[contours.labels], SEGMENT_LENGTH, (0, 1))
    return _with_corners(contours, edges, edges, salience)


@kernel
def _salience_by_sharpness(edges: Edges, contours: Contours) -> Floats:
    sharpness, focus = np.zeros(len(contours.lengths)), lens_sharpness(edges)
    for k, label in enumerate(contours.labels):  # a segment's sharpness is steadier than a point's
        sharpness[label] += edges.sharpness[k] * contours.spans[k] / contours.lengths[label]
    salience = np.empty(len(contours.labels))
    for k, label in enumerate(contours.labels):
        salience[k] = _ramp(contours.lengths[label], SEGMENT_LENGTH)
        salience[k] *= _ramp(sharpness[label] / focus, SHARPNESS)
    return salience


@kernel
def _with_corners(
    contours: Contours, found: Edges, edges: Edges, salience: Floats
) -> FeatureCandidates:
    corners, arms = find_corners(edges, contours)
    count, of_arms = len(corners), np.empty(len(corners))
    for k in range(count):
        of_arms[k] = min(salience[arms[k, 0]] + salience[arms[k, 1]], 1.0)
    return FeatureCandidates(
        concatenate(edges.points, corners),
        concatenate(edges.normals, np.zeros((count, 2))),
        concatenate(contours.spans, np.ones(count)),
        concatenate(edges.magnitudes, np.ones(count)),
        concatenate(contours.labels, np.zeros(count, np.int32)),
        concatenate(salience, of_arms),
        concatenate(edges.points - found.points, np.zeros((count, 2))),
    )


def sort_into_grid(
    candidates: FeatureCandidates, shape: tuple[int, ...], affinities: Floats | None = None
) -> PointFeatures:
    """Return the salient candidates, sorted into the grid over an image of this shape.

    `affinities` (N,), from 0 to 1, say how likely the part is to have each, beside the clutter.
    """
    affinities = np.ones(len(candidates.salience)) if affinities is None else affinities
    features = _counting_sort(candidates, affinities, -(-shape[0] // CELL), -(-shape[1] // CELL))
    around = cv2.GaussianBlur(_harmonic_histogram(features), (0, 0), CLUTTER_SIGMA / CLUTTER_CELL)
    _fill_clutter(features, around)
    return features


@kernel
def _counting_sort(
    candidates: FeatureCandidates, affinities: Floats, rows: int, columns: int
) -> PointFeatures:
    """Sort the salient candidates by cell (counting sort). `clutter` takes their affinities."""
    salience = candidates.salience
    cells, starts = np.empty(len(salience), np.int32), np.zeros(rows * (columns + 1) + 1, np.int32)
    for k in range(len(salience)):
        row = cell_index(candidates.points[k, 1], rows)
        column = cell_index(candidates.points[k, 0], columns)
        cells[k] = row * (columns + 1) + column
        starts[cells[k]] += salience[k] > MIN_SALIENCE
    count = 0
    for cell in range(len(starts)):
        starts[cell] = count = count + starts[cell]
    points, normals, numbers = np.empty((count, 2)), np.empty((count, 2)), np.empty((3, count))
    segments = np.empty(count, np.int32)
    for k in range(len(salience) - 1, -1, -1):
        if salience[k] > MIN_SALIENCE:
            starts[cells[k]] = i = starts[cells[k]] - 1
            for axis in range(2):
                points[i, axis] = candidates.points[k, axis]
                normals[i, axis] = candidates.normals[k, axis]
            numbers[0, i], numbers[1, i] = (
                candidates.spans[k] * salience[k],
                candidates.magnitudes[k],
            )
            numbers[2, i], segments[i] = affinities[k], candidates.segments[k]
    grid = starts[:-1].reshape(rows, columns + 1)
    return PointFeatures(points, normals, numbers[0], numbers[1], segments, numbers[2], grid)


@inline_kernel
def _harmonics(features: PointFeatures, k: int) -> tuple[int, int, Triple]:
    """Return a point's row and column in the clutter grid, and its direction's first harmonic."""
    x, y, (rows, columns) = features.normals[k, 0], features.normals[k, 1], features.starts.shape
    row, column = (
        cell_index(features.points[k, 1], rows),
        cell_index(features.points[k, 0], columns),
    )
    return (
        row * CELL // CLUTTER_CELL,
        column * CELL // CLUTTER_CELL,
        (1.0, x * x - y * y, 2 * x * y),
    )


@kernel
def _harmonic_histogram(features: PointFeatures) -> Floats:
    rows, columns = features.starts.shape
    mass = np.zeros(
        (rows * CELL // CLUTTER_CELL + 1, columns * CELL // CLUTTER_CELL + 1, 3), np.float32
    )
    for k in range(len(features.weights)):
        row, column, harmonics = _harmonics(features, k)
        for i in range(3):
            mass[row, column, i] += features.weights[k] * features.clutter[k] * harmonics[i]
    return mass


@kernel
def _fill_clutter(features: PointFeatures, mass: Image) -> None:
    """Fill in `clutter`: the local density of features with each one's direction and affinity."""
    for k in range(len(features.weights)):
        row, column, harmonics = _harmonics(features, k)
        aligned = mass[row, column, 1] * harmonics[1] + mass[row, column, 2] * harmonics[2]
        density = (mass[row, column, 0] + ALIGNMENT * aligned) / CLUTTER_CELL**2
        features.clutter[k] = max(density, MIN_CLUTTER) / features.clutter[k]


def side_pixels(
    points: Floats, normals: Floats, shape: tuple[int, ...]
) -> tuple[Integers, Integers]:
    """Return the rows and columns (2, N) beside each point: against its normal, and along it."""
    offsets = SIDE_OFFSET * normals.T
    x, y = (np.stack([points.T - offsets, points.T + offsets], axis=1) + 0.5).astype(np.int32)
    return np.clip(y, 0, shape[0] - 1), np.clip(x, 0, shape[1] - 1)


@inline_kernel
def _ramp(value: float, ends: tuple[float, float]) -> float:
    return min(max((value - ends[0]) / (ends[1] - ends[0]), 0.0), 1.0)


@inline_kernel
def cell_index(coordinate: float, cells: int) -> int:
    """Return the row or column of the grid that holds a coordinate, or else the nearest one."""
    return int(np.intp(clamped_index(coordinate / CELL, cells)))
