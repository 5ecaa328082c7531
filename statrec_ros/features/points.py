"""The point mixture's observations: an image's edge points and corners, filed by place."""

from typing import NamedTuple

import cv2
import numpy as np

from statrec_ros.arrays import Flags, Floats, Image, Integers
from statrec_ros.compiled import formula, kernel
from statrec_ros.features.contours import find_corners, link, smooth_runs
from statrec_ros.features.edges import find_edges

CELL = 4  # px; about a state's footprint, so that a look-up visits few strangers
RUN = (4.0, 11.0)  # px of smooth contour from which a point starts to count, and counts in full
SHARPNESS = (0.25, 0.5)  # likewise; a shadow's soft edge stays below
LEAST_SALIENCE = 0.2
CLUTTER_SIGMA = 10.0  # px over which the features' density is averaged
LEAST_CLUTTER = 0.02  # features/px^2; even on a bare table, an edge nearby may be a stranger's


class PointFeatures(NamedTuple):
    """Points sorted by their cell in a grid over the image. A corner's normal is zero."""

    points: Floats  # (N, 2) pixels
    normals: Floats  # (N, 2)
    weights: Floats  # (N,) an edge point's length of contour in px, less if it is doubtful
    slopes: Floats  # (N,) as in `Edges`
    clutter: Floats  # (N,) weight per px^2 around each: the local background's density
    starts: Integers  # (rows, columns + 1) the first point of each cell

    @property
    def is_edge(self) -> Flags:
        """Which points have a direction."""
        return (self.normals[:, 0] != 0) | (self.normals[:, 1] != 0)

    def subset(self, keep: Flags) -> "PointFeatures":
        """The chosen points, in the same grid."""
        kept_before = np.concatenate([[0], np.cumsum(keep)]).astype(np.int32)
        return PointFeatures._make(
            [*(values[keep] for values in self[:-1]), kept_before[self.starts]]
        )


def point_features(image: Image) -> PointFeatures:
    """The image's corners, and its edge points that lie on sharp, smooth contours."""
    edges = find_edges(image)
    before, after = link(edges, image.shape)
    spans, runs = smooth_runs(edges, before, after)
    salience = _ramp(runs, *RUN) * _ramp(edges.sharpness, *SHARPNESS)
    kept = np.flatnonzero(salience > LEAST_SALIENCE)
    corners = find_corners(edges, before, after)
    ones = np.ones(len(corners))
    return filed(
        np.concatenate([edges.points.take(kept, 0), corners]),
        np.concatenate([edges.normals.take(kept, 0), np.zeros_like(corners)]),
        np.concatenate([(spans * salience)[kept], ones]),
        np.concatenate([edges.slopes[kept], ones]),
        image.shape,
    )


def filed(
    points: Floats, normals: Floats, weights: Floats, slopes: Floats, shape: tuple[int, ...]
) -> PointFeatures:
    """Sort points into the grid over an image of this shape, and measure their local density."""
    rows, columns = -(-shape[0] // CELL), -(-shape[1] // CELL)
    order, cells, starts = _sort_by_cell(points, rows, columns)
    mass = np.bincount(cells, weights, rows * columns).reshape(rows, columns).astype(np.float32)
    density = cv2.GaussianBlur(mass, (0, 0), CLUTTER_SIGMA / CELL).ravel()[cells] / CELL**2
    clutter = np.maximum(density, LEAST_CLUTTER, dtype=float)
    columns_ = (points, normals, weights, slopes, clutter)
    return PointFeatures._make([*(values.take(order, 0) for values in columns_), starts])


def _ramp(values: Floats, low: float, high: float) -> Floats:
    return np.clip((values - low) / (high - low), 0, 1)


@kernel
def _sort_by_cell(points: Floats, rows: int, columns: int) -> tuple[Integers, Integers, Integers]:
    """A counting sort: the order, each point's cell, and each cell's start."""
    cells, order = np.empty(len(points), np.int32), np.empty(len(points), np.int32)
    starts = np.zeros((rows, columns + 1), np.int32)
    free = np.zeros(rows * columns, np.int32)
    for k in range(len(points)):
        cells[k] = cell_of(points[k, 1], rows) * columns + cell_of(points[k, 0], columns)
        free[cells[k]] += 1
    total = 0
    for row in range(rows):
        for column in range(columns):
            size = free[row * columns + column]
            starts[row, column] = free[row * columns + column] = total
            total += size
        starts[row, columns] = total
    for k in range(len(points)):
        order[free[cells[k]]] = k
        free[cells[k]] += 1
    return order, cells, starts


@formula
def cell_of(coordinate: float, cells: int) -> int:
    """The row or column of the grid that holds a coordinate, or else the nearest one."""
    return min(max(int(coordinate / CELL), 0), cells - 1)
