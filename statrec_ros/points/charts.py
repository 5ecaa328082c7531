"""Edge points drawn into one coarse map for each direction, as the joint search reads them.

The maps are stereographic, so a part has the same shape in their corners as in their middle. Only
every second cell each way is a *site* for a part's centre.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.compiled import kernel
from statrec_ros.features.points import PointFeatures
from statrec_ros.geometry.camera import Camera

DIRECTIONS = 8
OVERLAP = 1.6  # an edge counts in full for a direction within 0.4 of their spacing
SPREAD = np.array([0.5, 0.775, 0.5], np.float32)  # how well an edge fits its cell, and the next
NEARBY = (14, 14)  # cells in which the chance of an edge is measured: half a part
LEAST_CHANCE = 0.08
SEEN_ODDS = 3.0  # that a state's edge shows
UNITS = 2.2  # for each nat
TOP = 7  # units; 32 values then add up within a byte


@dataclass(frozen=True, eq=False)
class Chart:
    """`lengths` (DIRECTIONS, 2 * rows, 2 * columns) holds cells of edge; `rays` (rows, columns, 3)
    point to the sites, and are as much longer than 1 as the chart magnifies there.
    """

    lengths: Floats
    rays: Floats

    @classmethod
    def of(cls, features: PointFeatures, camera: Camera, cell: float, margin: int) -> "Chart":
        """With cells of `cell` rad, and `margin` empty ones around the features."""
        slopes = (features.points - (camera.cx, camera.cy)) / (camera.fx, camera.fy)
        places = 2 * slopes / (1 + np.sqrt(1 + slopes**2 @ [[1], [1]])) / cell
        corner = np.floor([column.min() for column in places.T]) - margin
        extent = [column.max() for column in places.T] - corner + margin
        columns, rows = extent.astype(int) // 2 + 2
        lengths = np.zeros((DIRECTIONS, 2 * rows, 2 * columns), np.float32)
        _draw(places - corner, features.normals, features.weights / (cell * camera.fx), lengths)
        x = (corner[0] + 2 * np.arange(columns)) * cell
        y = (corner[1] + 2 * np.arange(rows)[:, None]) * cell
        return cls(lengths, np.dstack(np.broadcast_arrays(x, y, 1 - (x * x + y * y) / 4)))

    def density(self) -> Floats:
        """The cells of edge (rows, columns) for each cell at a site, in all directions."""
        size = self.rays.shape[1::-1]
        return np.asarray(cv2.resize(self.lengths.sum(axis=0), size, interpolation=cv2.INTER_AREA))

    def log_ratios(self) -> Integers:
        """For a state in each cell, against the chance of such an edge nearby.

        The axes are direction, the parity of row and of column, then the sites' row and column.
        """
        stacked = self.lengths.reshape(-1, self.lengths.shape[2])  # margins keep the maps apart
        near = np.minimum(cv2.sepFilter2D(stacked, -1, SPREAD, SPREAD), 1)
        chance = cv2.blur(near, NEARBY) + np.float32(LEAST_CHANCE)
        maps = np.minimum(UNITS * np.log1p(SEEN_ODDS * near / chance) + 0.5, TOP).astype(np.uint8)
        rows, columns = self.rays.shape[:2]
        return maps.reshape(DIRECTIONS, rows, 2, columns, 2).transpose(0, 2, 4, 1, 3)


@kernel
def _draw(places: Floats, normals: Floats, weights: Floats, lengths: Floats) -> None:
    """Add each edge point's length to its cell, in the two nearest directions."""
    for k in range(len(weights)):
        if normals[k, 0] or normals[k, 1]:
            direction = (np.arctan2(normals[k, 1], normals[k, 0]) / np.pi + 1) * DIRECTIONS
            x, y = int(places[k, 0] + 0.5), int(places[k, 1] + 0.5)
            for index in (int(direction), int(direction) + 1):
                share = min(1.0, OVERLAP * (1 - abs(direction - index)))
                lengths[index % DIRECTIONS, y, x] += weights[k] * share
