"""The point mixture's observations: edge points on contours, and corners, sorted into a grid."""

from typing import NamedTuple

import cv2
import numpy as np

from statrec_ros.arrays import Flags, Floats, Image, Integers
from statrec_ros.features.edges import Edges, find_edges
from statrec_ros.geometry.vectors import Triple
from statrec_ros.jit.decorators import inline_kernel, kernel
from statrec_ros.jit.fast_math import clamped_index, concatenate

LINK_COSINE = 0.5  # neighbors on a contour turn by under 60 degrees
SMOOTH_COSINE = 0.94  # 20 degrees a pixel, as on a circle of radius 3 px
ARM = (3, 7)  # points from a corner: past the blur's rounding, and short enough for small parts
STRAIGHT_COSINE = 0.97  # an arm turns by under 14 degrees
CORNER_SINE = 0.5  # arms meet at 30 to 150 degrees, so that their crossing is well defined

CELL = 4  # px; about a state's footprint, so that a lookup visits few unrelated points
SEGMENT_LENGTH = (4.0, 11.0)  # px of smooth contour for a point to count at all, and in full
SHARPNESS = (0.33, 0.66)  # likewise, of the lens' sharpness; a shadow's soft edge stays below
MIN_LENS_SHARPNESS = 0.2  # sharpness; in a more blurred image, shadows would count as edges
MIN_SALIENCE = 0.2  # a candidate with less is dropped
SIDE_OFFSET = 2.5  # px from an edge, where the blur has faded
CLUTTER_SIGMA = 14.0  # px over which the features' density is averaged
CLUTTER_CELL = 8  # px
ALIGNMENT = 1.2  # how much likelier parallel edges nearby make an edge; 2 would be no smoothing
MIN_CLUTTER = 0.02  # features/px^2; even on a bare table, an edge nearby may be clutter


@kernel
def link_edges(edges: Edges, width: int) -> tuple[Integers, Integers]:
    """Return each point's predecessor and successor (N,) on its contour, or -1.

    Points are joined if they are each other's nearest neighbor along the tangent.
    """
    points, normals = edges.points, edges.normals
    nearest = np.full((len(points), 2), -1, np.int32)
    gaps = np.full((len(points), 2), np.inf)
    latest = np.full((2, width), -1, np.int32)  # in the even rows and the odd ones
    for k in range(len(points) - 1, -1, -1):
        column, row = edges.pixels[k, 0], edges.pixels[k, 1]
        latest[row & 1, column] = k
        for dx, dy in ((1, 0), (-1, 1), (0, 1), (1, 1)):
            j = latest[row + dy & 1, column + dx]
            if j < 0 or edges.pixels[j, 1] != row + dy or _cosine(normals, k, j) < LINK_COSINE:
                continue
            x, y = points[j, 0] - points[k, 0], points[j, 1] - points[k, 1]
            along = y * (normals[k, 0] + normals[j, 0]) - x * (normals[k, 1] + normals[j, 1])
            gap, side = x * x + y * y, int(along > 0)
            if gap < gaps[k, side]:
                gaps[k, side], nearest[k, side] = gap, j
            if gap < gaps[j, 1 - side]:
                gaps[j, 1 - side], nearest[j, 1 - side] = gap, k
    before, after = np.full(len(points), -1, np.int32), np.full(len(points), -1, np.int32)
    for k in range(len(points)):
        j = nearest[k, 1]
        if j >= 0 and nearest[j, 0] == k:
            after[k], before[j] = j, k
    return before, after


@inline_kernel
def _cosine(normals: Floats, k: int, j: int) -> float:
    return float(normals[k, 0] * normals[j, 0] + normals[k, 1] * normals[j, 1])


@kernel
def smooth_segments(
    edges: Edges, before: Integers, after: Integers
) -> tuple[Floats, Floats, Integers]:
    """Return each point's contour length, and the length and label of its smooth segment.

    Noise and grain make short segments; a part's edges make long ones.
    """
    count = len(before)
    spans, lengths = np.ones(count), np.zeros(count)
    members, labels = np.empty(count, np.int32), np.empty(count, np.int32)
    label = 0
    for first in range(count):
        if lengths[first]:
            continue
        members[0], size, lengths[first] = first, 1, 1.0
        for side in range(2):
            k, j = first, after[first] if side else before[first]
            while j >= 0 and not lengths[j] and _cosine(edges.normals, k, j) > SMOOTH_COSINE:
                x = edges.points[j, 0] - edges.points[k, 0]
                y = edges.points[j, 1] - edges.points[k, 1]
                extra = 0.5 * (np.sqrt(x * x + y * y) - 1)
                spans[k] += extra
                spans[j] += extra
                members[size], lengths[j] = j, 1.0
                k, j, size = j, after[j] if side else before[j], size + 1
        length = 0.0
        for i in range(size):
            length += spans[members[i]]
        for i in range(size):
            lengths[members[i]], labels[members[i]] = length, label
        label += 1
    return spans, lengths, labels


@kernel
def find_corners(edges: Edges, before: Integers, after: Integers) -> Floats:
    """Return the corners (N, 2): peaks of curvature, located where their straight arms cross."""
    points, normals = edges.points, edges.normals
    corners, count = np.empty((len(points), 2)), 0
    curvatures = np.zeros(len(points))
    for k in range(len(points)):
        if before[k] >= 0 and after[k] >= 0:
            curvatures[k] = 1 - _cosine(normals, before[k], after[k])
    for k in range(len(points)):
        if (
            curvatures[k] < 1 - SMOOTH_COSINE
            or curvatures[k] <= curvatures[before[k]]
            or curvatures[k] < curvatures[after[k]]
        ):
            continue
        a, b = _arm(normals, before, k), _arm(normals, after, k)
        sine = normals[a, 0] * normals[b, 1] - normals[a, 1] * normals[b, 0]
        if a < 0 or b < 0 or abs(sine) < CORNER_SINE:
            continue
        offset_a = normals[a, 0] * points[a, 0] + normals[a, 1] * points[a, 1]
        offset_b = normals[b, 0] * points[b, 0] + normals[b, 1] * points[b, 1]
        corners[count, 0] = (offset_a * normals[b, 1] - offset_b * normals[a, 1]) / sine
        corners[count, 1] = (offset_b * normals[a, 0] - offset_a * normals[b, 0]) / sine
        count += 1
    return corners[:count]


@inline_kernel
def _arm(normals: Floats, neighbours: Integers, k: int) -> int:
    """Return the index of the middle of the straight arm that leaves point `k`, or -1."""
    start = middle = k
    for step in range(1, ARM[1] + 1):
        k = neighbours[k]
        if k < 0:
            return -1
        start = k if step == ARM[0] else start
        middle = k if 2 * step == ARM[0] + ARM[1] else middle
    return middle if _cosine(normals, start, k) > STRAIGHT_COSINE else -1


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
    salience: Floats  # (N,) 1 on a sharp, smooth contour; 0 for noise and soft shadows

    def joined(self, other: "FeatureCandidates") -> "FeatureCandidates":
        """Return these candidates followed by the others."""
        return FeatureCandidates._make(
            np.concatenate(pair) for pair in zip(self, other, strict=True)
        )


def find_candidates(image: Image, max_noise: float = np.inf) -> FeatureCandidates:
    """Return an image's edge points, followed by its corners."""
    return _candidates(find_edges(image, max_noise), image.shape[1])


@kernel
def _candidates(edges: Edges, width: int) -> FeatureCandidates:
    before, after = link_edges(edges, width)
    spans, lengths, segments = smooth_segments(edges, before, after)
    sharpness, salience = np.zeros(len(lengths)), np.empty(len(lengths))
    for k in range(len(lengths)):  # a segment's sharpness is steadier than a point's
        sharpness[segments[k]] += edges.sharpness[k] * spans[k] / lengths[k]
    focus = _lens_sharpness(edges)
    for k in range(len(lengths)):
        salience[k] = _ramp(lengths[k], SEGMENT_LENGTH)
        salience[k] *= _ramp(sharpness[segments[k]] / focus, SHARPNESS)
    corners = find_corners(edges, before, after)
    count = len(corners)
    return FeatureCandidates(
        concatenate(edges.points, corners),
        concatenate(edges.normals, np.zeros((count, 2))),
        concatenate(spans, np.ones(count)),
        concatenate(edges.magnitudes, np.ones(count)),
        concatenate(segments, np.zeros(count, np.int32)),
        concatenate(salience, np.ones(count)),
    )


def sort_into_grid(
    candidates: FeatureCandidates, salience: Floats, shape: tuple[int, ...]
) -> PointFeatures:
    """Return the salient candidates, sorted into the grid over an image of this shape."""
    features = _counting_sort(candidates, salience, -(-shape[0] // CELL), -(-shape[1] // CELL))
    around = cv2.GaussianBlur(_harmonic_histogram(features), (0, 0), CLUTTER_SIGMA / CLUTTER_CELL)
    _fill_clutter(features, around)
    return features


@kernel
def _counting_sort(
    candidates: FeatureCandidates, salience: Floats, rows: int, columns: int
) -> PointFeatures:
    """Sort the salient candidates by cell (counting sort). The clutter is left to be filled in."""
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
            segments[i] = candidates.segments[k]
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
            mass[row, column, i] += features.weights[k] * harmonics[i]
    return mass


@kernel
def _fill_clutter(features: PointFeatures, mass: Image) -> None:
    """Fill in `clutter`: the local density of features with each one's direction."""
    for k in range(len(features.weights)):
        row, column, harmonics = _harmonics(features, k)
        aligned = mass[row, column, 1] * harmonics[1] + mass[row, column, 2] * harmonics[2]
        density = (mass[row, column, 0] + ALIGNMENT * aligned) / CLUTTER_CELL**2
        features.clutter[k] = max(density, MIN_CLUTTER)


def side_pixels(
    points: Floats, normals: Floats, shape: tuple[int, ...]
) -> tuple[Integers, Integers]:
    """Return the rows and columns (2, N) beside each point: against its normal, and along it."""
    offsets = SIDE_OFFSET * normals.T
    x, y = (np.stack([points.T - offsets, points.T + offsets], axis=1) + 0.5).astype(np.int32)
    return np.clip(y, 0, shape[0] - 1), np.clip(x, 0, shape[1] - 1)


@inline_kernel
def _lens_sharpness(edges: Edges) -> float:
    """Return the sharpness of the image's strongest edges, which is that of the lens."""
    mean, strong, sharpness = 0.0, 0, 0.0
    for k in range(len(edges.magnitudes)):
        mean += edges.magnitudes[k] / len(edges.magnitudes)
    for k in range(len(edges.magnitudes)):
        strong += edges.magnitudes[k] >= mean
        sharpness += (edges.magnitudes[k] >= mean) * edges.sharpness[k]
    return max(sharpness / strong, MIN_LENS_SHARPNESS) if strong else 1.0


@inline_kernel
def _ramp(value: float, ends: tuple[float, float]) -> float:
    return min(max((value - ends[0]) / (ends[1] - ends[0]), 0.0), 1.0)


@inline_kernel
def cell_index(coordinate: float, cells: int) -> int:
    """Return the row or column of the grid that holds a coordinate, or else the nearest one."""
    return int(np.intp(clamped_index(coordinate / CELL, cells)))
