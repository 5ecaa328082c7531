"""Connected groups of edge points that may each hold one part, as a virtual camera sees them."""

from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from statrec_ros.arrays import Flags, Floats, Image, Integers
from statrec_ros.features.points import PointFeatures, cell_index
from statrec_ros.geometry.camera import Intrinsics
from statrec_ros.geometry.vectors import Triple, cayley_rotate, cayley_to_ray
from statrec_ros.jit.decorators import inline_kernel, kernel
from statrec_ros.jit.fast_math import argsort_descending

MIN_EDGE_LENGTH = 60.0  # px of contour in a region
SLICES = 20  # along a region's long axis
MAX_WAIST_RATIO = 0.7  # of the width on either side
FULL_WEIGHT_GRADIENT = 3.0  # times the faintest; fainter edges are often a shadow's


class EdgeShape(NamedTuple):
    """Edge points, relative to their centroid and in units of their RMS radius."""

    points: Floats  # (N, 2)
    normals: Floats  # (N, 2)
    weights: Floats  # (N,) they sum to 1
    centroid: tuple[float, float]
    radius: float
    length: float  # of all edges, in radii


class Region(NamedTuple):
    """A shape in the normalized image plane of a virtual camera that is rotated to face it."""

    shape: EdgeShape
    cayley: Triple  # that rotation, in Cayley parameters


@kernel
def normalize_edges(points: Floats, normals: Floats, lengths: Floats) -> EdgeShape:
    """Return the centered and scaled shape of points that each stand for some length of edge."""
    length, x, y, square = 0.0, 0.0, 0.0, 0.0
    for k in range(len(lengths)):
        length += lengths[k]
        x, y = x + lengths[k] * points[k, 0], y + lengths[k] * points[k, 1]
        square += lengths[k] * (points[k, 0] ** 2 + points[k, 1] ** 2)
    x, y = x / length, y / length
    radius = np.sqrt(max(square / length - x * x - y * y, 1e-30))
    centered, weights = np.empty(points.shape), np.empty(len(lengths))
    for k in range(len(lengths)):
        centered[k, 0], centered[k, 1] = (points[k, 0] - x) / radius, (points[k, 1] - y) / radius
        weights[k] = lengths[k] / length
    return EdgeShape(centered, normals, weights, (x, y), radius, length / radius)


def connected_edges(features: PointFeatures, free: Flags, max_groups: int) -> list[Integers]:
    """Return the `max_groups` longest connected groups of free edge points, longest first."""
    count, labels = cv2.connectedComponents(_occupancy_grid(features, free))
    members, ends = _largest_groups(features, free, labels, count, max_groups)
    return [members[start:end] for start, end in pairwise(ends.tolist())]


@inline_kernel
def _cell(features: PointFeatures, k: int) -> tuple[int, int]:
    rows, columns = features.starts.shape
    return cell_index(features.points[k, 1], rows), cell_index(features.points[k, 0], columns - 1)


@inline_kernel
def _is_free_edge(features: PointFeatures, free: Flags, k: int) -> bool:
    return bool(free[k] and (features.normals[k, 0] != 0 or features.normals[k, 1] != 0))


@kernel
def _occupancy_grid(features: PointFeatures, free: Flags) -> Image:
    """Return the grid's cells that hold a point, dilated so that one empty cell is no gap."""
    cells = np.zeros((features.starts.shape[0] + 1, features.starts.shape[1]), np.uint8)
    for k in range(len(free)):
        if _is_free_edge(features, free, k):
            row, column = _cell(features, k)
            cells[row, column] = cells[row, column + 1] = 1
            cells[row + 1, column] = cells[row + 1, column + 1] = 1
    return cells


@kernel
def _largest_groups(
    features: PointFeatures, free: Flags, labels: Image, count: int, max_groups: int
) -> tuple[Integers, Integers]:
    """Return the groups' members end to end, and where each group starts and the last ends."""
    lengths, sizes, own = np.zeros(count), np.zeros(count, np.int32), np.zeros(len(free), np.int32)
    for k in range(len(free)):
        if _is_free_edge(features, free, k):
            own[k] = label = labels[_cell(features, k)]
            lengths[label] += features.weights[k]
            sizes[label] += 1
    cursors, ends, groups = np.full(count, -1, np.int32), np.zeros(max_groups + 1, np.int32), 0
    for label in argsort_descending(lengths):
        if groups < max_groups and lengths[label] > MIN_EDGE_LENGTH:
            cursors[label], ends[groups + 1] = ends[groups], ends[groups] + sizes[label]
            groups += 1
    members = np.empty(ends[groups], np.int32)
    for k in range(len(free)):
        if cursors[own[k]] >= 0:
            members[cursors[own[k]]] = k
            cursors[own[k]] += 1
    return members, ends[: groups + 1]


def split_at_waist(shape: EdgeShape, members: Integers) -> list[Integers]:
    """Split a shape's members at its waist, as between two touching parts; [] without a waist."""
    slices, waist = _waist(shape.points)
    return [members[slices < waist], members[slices > waist]] if waist else []


@kernel
def _waist(points: Floats) -> tuple[Integers, int]:
    """Return each centered point's slice along the long axis, and the waist's slice or 0."""
    even, odd = 0.0, 0.0
    for k in range(len(points)):
        even = even + points[k, 0] ** 2 - points[k, 1] ** 2
        odd = odd + 2 * points[k, 0] * points[k, 1]
    cosine, sine = np.cos(np.arctan2(odd, even) / 2), np.sin(np.arctan2(odd, even) / 2)
    along, first, last = np.empty(len(points)), np.inf, -np.inf
    for k in range(len(points)):
        along[k] = points[k, 0] * cosine + points[k, 1] * sine
        first, last = min(first, along[k]), max(last, along[k])
    slices, sides = np.empty(len(points), np.int32), np.full((2, SLICES), -np.inf)
    for k in range(len(points)):
        slices[k] = i = min(int((along[k] - first) * SLICES / (last - first + 1e-9)), SLICES - 1)
        across = points[k, 1] * cosine - points[k, 0] * sine
        sides[0, i], sides[1, i] = max(sides[0, i], across), max(sides[1, i], -across)
    widths, waist, deepest = np.maximum(sides[0] + sides[1], 0), 0, 0.0
    for i in range(1, SLICES - 1):
        widest = min(max(widths[:i]), max(widths[i + 1 :]))
        if widest - widths[i] > deepest:
            waist, deepest = i if widths[i] < MAX_WAIST_RATIO * widest else 0, widest - widths[i]
    return slices, waist


@kernel
def rectify_region(features: PointFeatures, members: Integers, camera: Intrinsics) -> Region:
    """Return these features as a camera that faces them sees them. Normals hardly change."""
    fx, fy, cx, cy = camera
    points, normals = np.empty((len(members), 2)), np.empty((len(members), 2))
    lengths, x, y = np.empty(len(members)), 0.0, 0.0
    for i, k in enumerate(members):
        points[i, 0] = (features.points[k, 0] - cx) / fx
        points[i, 1] = (features.points[k, 1] - cy) / fy
        normals[i, 0], normals[i, 1] = features.normals[k, 0], features.normals[k, 1]
        lengths[i] = (
            features.weights[k] * min(features.magnitudes[k] / FULL_WEIGHT_GRADIENT, 1.0) / fx
        )
        x, y = x + points[i, 0], y + points[i, 1]
    cayley = cayley_to_ray((x, y, float(len(members))))
    for i in range(len(members)):
        x, y, z = cayley_rotate((-cayley[0], -cayley[1], 0.0), (points[i, 0], points[i, 1], 1.0))
        points[i, 0], points[i, 1] = x / z, y / z
    return Region(normalize_edges(points, normals, lengths), cayley)
