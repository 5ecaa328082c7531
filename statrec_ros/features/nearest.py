"""A table from a place and a direction to the nearest edge point that lies across it."""

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.compiled import formula, kernel
from statrec_ros.features.points import CELL, PointFeatures

DIRECTIONS = 8  # over half a turn; a point is filed under the two nearest
PITCH = 2  # px between the table's places
STRIDE = 1.6  # px along a normal; a little less than the pitch leaves no holes on diagonals
STEPS = 7  # on either side: 11 px, three times a coarse pose's error
INDEX_BITS = 24  # below the distance, so that the nearest point is the least entry
NOTHING = np.iinfo(np.int32).max
_COS, _SIN = np.cos(np.pi / 2 / DIRECTIONS), np.sin(np.pi / 2 / DIRECTIONS)


@kernel
def nearest_table(features: PointFeatures) -> Integers:
    """Let each edge point claim the places along its normal. `nearest` reads the table."""
    rows, columns = (
        features.starts.shape[0] * CELL // PITCH,
        features.starts.shape[1] * CELL // PITCH,
    )
    table = np.full((rows, columns, DIRECTIONS), NOTHING, np.int32)
    for k in range(len(features.weights)):
        nx, ny = features.normals[k, 0], features.normals[k, 1]
        first = _direction(nx * _COS - ny * _SIN, ny * _COS + nx * _SIN)
        second = _direction(nx * _COS + ny * _SIN, ny * _COS - nx * _SIN)
        for step in range(-STEPS, STEPS + 1 if nx or ny else -STEPS):
            x = (features.points[k, 0] + STRIDE * step * nx) / PITCH
            y = (features.points[k, 1] + STRIDE * step * ny) / PITCH
            if 0 <= x < columns and 0 <= y < rows:
                row, column, entry = np.uint32(y), np.uint32(x), abs(step) << INDEX_BITS | k
                table[row, column, first] = min(table[row, column, first], entry)
                table[row, column, second] = min(table[row, column, second], entry)
    return table


@formula
def nearest(table: Integers, x: float, y: float, nx: float, ny: float) -> int:
    """The edge point nearest to a pixel with about this normal (of any length), or -1."""
    if not (0 <= x < PITCH * table.shape[1] and 0 <= y < PITCH * table.shape[0]):
        return -1
    entry = table[np.uint32(y / PITCH), np.uint32(x / PITCH), _direction(nx, ny)]
    return -1 if entry == NOTHING else int(entry) & (1 << INDEX_BITS) - 1


@kernel
def gaps_to(table: Integers, features: PointFeatures, points: Floats, normals: Floats) -> Floats:
    """Each point's distance to the nearest edge point of about its direction; inf beyond reach."""
    gaps = np.full(len(points), np.inf)
    for i in range(len(points)):
        k = nearest(table, points[i, 0], points[i, 1], normals[i, 0], normals[i, 1])
        if k >= 0:
            gaps[i] = np.hypot(
                points[i, 0] - features.points[k, 0], points[i, 1] - features.points[k, 1]
            )
    return gaps


@formula
def _direction(nx: float, ny: float) -> np.uint32:
    """The octant of the doubled angle."""
    cosine, sine = nx * nx - ny * ny, 2 * nx * ny
    return np.uint32(4 * (cosine > 0) + 2 * (sine > 0) + (abs(cosine) > abs(sine)))
