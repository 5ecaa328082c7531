"""The point mixture's observations: an image's edge points and corners, filed by place."""

from typing import NamedTuple

import cv2
import numpy as np

from statrec_ros.arrays import Flags, Floats, Image, Integers
from statrec_ros.compiled import formula, kernel
from statrec_ros.features.contours import find_corners, link, smooth_runs
from statrec_ros.features.edges import Edges, find_edges

CELL = 4  # px; about a state's footprint, so that a look-up visits few strangers
RUN = (4.0, 11.0)  # px of smooth contour from which a point starts to count, and counts in full
SHARPNESS = (0.33, 0.66)  # likewise, of the lens' sharpness; a shadow's soft edge stays below
LEAST_FOCUS = 0.2
LEAST_SALIENCE = 0.2
SIDE_OFFSET = 2.5  # px from an edge, where the blur has faded
CLUTTER_SIGMA = 14.0  # px over which the features' density is averaged
ALIGNMENT = 1.2  # how much likelier parallel edges nearby make an edge; 2 would be no smoothing
LEAST_CLUTTER = 0.02  # features/px^2; even on a bare table, an edge nearby may be a stranger's


class PointFeatures(NamedTuple):
    """Points sorted by their cell in a grid over the image. A corner's normal is zero."""

    points: Floats  # (N, 2) pixels
    normals: Floats  # (N, 2)
    weights: Floats  # (N,) an edge point's length of contour in px, less if it is doubtful
    slopes: Floats  # (N,) as in `Edges`
    stretches: Integers  # (N,) the same label for the points of one smooth stretch of contour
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


class Candidates(NamedTuple):
    """All of an image's edge points and corners, before it is decided which of them count."""

    points: Floats  # (N, 2)
    normals: Floats  # (N, 2)
    spans: Floats  # (N,) px of contour that each stands for; 1 for a corner
    slopes: Floats  # (N,)
    stretches: Integers  # (N,)
    salience: Floats  # (N,) 1 on a sharp, smooth contour; 0 for noise and soft shadows

    def joined(self, other: "Candidates") -> "Candidates":
        """These, then the others."""
        return Candidates._make(np.concatenate(pair) for pair in zip(self, other, strict=True))


def find_candidates(image: Image) -> Candidates:
    """The edge points, then the corners."""
    edges = find_edges(image)
    before, after = link(edges, image.shape)
    spans, runs, stretches = smooth_runs(edges, before, after)
    sharpness = (
        np.bincount(stretches, edges.sharpness * spans)[stretches] / runs
    )  # steadier than a point's
    salience = _ramp(runs, *RUN) * _ramp(sharpness / _focus(edges), *SHARPNESS)
    corners = find_corners(edges, before, after)
    ones = np.ones(len(corners))
    of_corners = Candidates(corners, 0 * corners, ones, ones, np.zeros(len(ones), np.int32), ones)
    return Candidates(edges.points, edges.normals, spans, edges.slopes, stretches, salience).joined(
        of_corners
    )


def filed(candidates: Candidates, salience: Floats, shape: tuple[int, ...]) -> PointFeatures:
    """The salient candidates, sorted into the grid over an image of this shape."""
    rows, columns = -(-shape[0] // CELL), -(-shape[1] // CELL)
    kept = np.flatnonzero(salience > LEAST_SALIENCE)
    order, cells, starts = _sort_by_cell(candidates.points.take(kept, 0), rows, columns)
    chosen = Candidates._make(column.take(kept[order], 0) for column in candidates)
    weights = chosen.spans * salience[kept[order]]
    clutter = _clutter(chosen.normals, weights, cells[order], (rows, columns))
    return PointFeatures(
        chosen.points, chosen.normals, weights, chosen.slopes, chosen.stretches, clutter, starts
    )


def _clutter(normals: Floats, weights: Floats, cells: Integers, grid: tuple[int, int]) -> Floats:
    """The local density of features with each one's direction, from the first harmonic."""
    x, y = normals.T
    harmonics = np.array([np.ones(len(x)), x * x - y * y, 2 * x * y])
    mass = np.dstack(
        [np.bincount(cells, weights * h, grid[0] * grid[1]).reshape(grid) for h in harmonics]
    )
    around = cv2.GaussianBlur(mass.astype(np.float32), (0, 0), CLUTTER_SIGMA / CELL).reshape(-1, 3)
    density = (around.take(cells, 0) * harmonics.T) @ [1, ALIGNMENT, ALIGNMENT] / CELL**2
    return np.asarray(np.maximum(density, LEAST_CLUTTER))


def side_pixels(
    points: Floats, normals: Floats, shape: tuple[int, ...]
) -> tuple[Integers, Integers]:
    """Rows and columns (2, N) just beside each point: against its normal, and along it."""
    offsets = SIDE_OFFSET * normals.T
    x, y = (np.stack([points.T - offsets, points.T + offsets], axis=1) + 0.5).astype(np.int32)
    return np.clip(y, 0, shape[0] - 1), np.clip(x, 0, shape[1] - 1)


def _focus(edges: Edges) -> float:
    """The sharpness of the image's steepest edges, which is that of the lens."""
    steep = edges.sharpness[edges.slopes >= edges.slopes.mean()] if len(edges.slopes) else []
    return max(float(np.mean(steep)), LEAST_FOCUS) if len(steep) else 1.0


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
