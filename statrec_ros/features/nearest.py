"""A table from a pixel and a direction to the nearest edge that lies across it."""

from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.compiled import formula, kernel
from statrec_ros.features.points import PointFeatures
from statrec_ros.lanes import WIDTH, Lanes, as_lanes, counting, floats, gather, ints, store, where
from statrec_ros.quick import padded

DIRECTIONS = 8  # over half a turn; a point is entered under the two nearest
PITCH = 2  # px between the table's cells
STRIDE = 1.5  # px along a normal; a little less than the pitch leaves no holes on diagonals
REACH = STRIDE * (WIDTH - 1) / 2  # 11 px: three times a coarse pose's error
DISTANCE_UNIT = 0.105  # px
PROMINENCE_UNIT = 0.2  # px^2
NO_EDGE = 127 << 24 | 128 << 16 | 128 << 8  # the largest distance, no normal and no prominence
_COS, _SIN = np.cos(np.pi / 2 / DIRECTIONS), np.sin(np.pi / 2 / DIRECTIONS)


class NearestTable(NamedTuple):
    """A table from a pixel and a direction to the nearest edge that lies across that direction.

    It covers the features, with an empty rim. An entry is the edge's line, so that one lookup
    tells all. Its bytes are, from the highest: the distance from the cell, the two components of
    the unit vector toward the line, and its prominence. The nearest edge is the smallest entry.
    """

    entries: Integers  # (rows, columns, DIRECTIONS)
    left: float  # px
    top: float


@kernel
def nearest_table(features: PointFeatures) -> NearestTable:
    """Return the nearest-edge table, in which each edge point claims the cells along its normal."""
    left, top, right, bottom = bounds(features.points)
    rim = REACH + 2 * PITCH
    shape = int((bottom - top + 2 * rim) / PITCH), int((right - left + 2 * rim) / PITCH), DIRECTIONS
    table = NearestTable(np.empty(shape, np.int32), left - rim, top - rim)
    entries = table.entries.ravel()
    for i in range(len(entries)):
        entries[i] = NO_EDGE
    _claim(features, table, entries, np.empty((2, WIDTH), np.int32))
    return table


@formula
def bounds(points: Floats) -> tuple[float, float, float, float]:
    """Return the minimum x and y of points (N, 2), then the maximum; zeros if there are none."""
    left, top = right, bottom = (points[0, 0], points[0, 1]) if len(points) else (0.0, 0.0)
    for k in range(len(points)):
        left, right = min(left, points[k, 0]), max(right, points[k, 0])
        top, bottom = min(top, points[k, 1]), max(bottom, points[k, 1])
    return left, top, right, bottom


@formula
def _claim(
    features: PointFeatures, table: NearestTable, entries: Integers, claims: Integers
) -> None:
    steps = STRIDE * floats(counting()) - REACH
    for k in range(len(features.weights)):
        x, y = features.points[k, 0], features.points[k, 1]
        nx, ny = features.normals[k, 0], features.normals[k, 1]
        if not (nx or ny):
            continue
        cell, cell_x, cell_y = _table_cell(table, x + steps * nx, y + steps * ny)
        offset = nx * (x - cell_x) + ny * (y - cell_y)
        sign = where(offset < 0, -127, 127)
        prominence = min(features.weights[k], 1.0) / features.clutter[k] / PROMINENCE_UNIT
        entry = ints(abs(offset) * (1 / DISTANCE_UNIT) + 0.5) << 24 | min(
            int(prominence + 0.5), 255
        )
        store(claims[0], 0, entry | ints(sign * nx + 128.5) << 16 | ints(sign * ny + 128.5) << 8)
        store(claims[1], 0, cell)
        first = _direction_bin(nx * _COS - ny * _SIN, ny * _COS + nx * _SIN)
        second = _direction_bin(nx * _COS + ny * _SIN, ny * _COS - nx * _SIN)
        for lane in range(WIDTH):
            for at in (np.uint32(claims[1, lane] + first), np.uint32(claims[1, lane] + second)):
                entries[at] = min(entries[at], claims[0, lane])


@formula
def nearest(
    table: NearestTable, x: Lanes, y: Lanes, nx: Lanes, ny: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the edge that is nearest to each pixel and has about this normal (of any length).

    The values are its own normal (2), its offset from the pixel along that, and its weight over
    its clutter. Where there is no edge, the normal and the last value are zero.
    """
    cell, cell_x, cell_y = _table_cell(table, x, y)
    entry = gather(table.entries, cell + ints(_direction_bin(nx, ny)))
    mx = (floats(entry >> 16 & 255) - 128) * (1 / 127)
    my = (floats(entry >> 8 & 255) - 128) * (1 / 127)
    offset = floats(entry >> 24) * DISTANCE_UNIT + mx * (cell_x - x) + my * (cell_y - y)
    return mx, my, offset, floats(entry & 255) * PROMINENCE_UNIT


@kernel
def edge_distances(table: NearestTable, points: Floats, normals: Floats) -> Floats:
    """Return each point's distance to the nearest edge with its normal; over `REACH` if none."""
    rows = np.zeros((5, padded(len(points))), np.float32)
    for k in range(len(points)):
        rows[0, k] = points[k, 0]
        rows[1, k] = points[k, 1]
        rows[2, k] = normals[k, 0]
        rows[3, k] = normals[k, 1]
    x = as_lanes(rows)
    for b in range(x.shape[1]):
        x[4, b] = abs(nearest(table, x[0, b], x[1, b], x[2, b], x[3, b])[2])
    return rows[4, : len(points)]


@formula
def _table_cell(table: NearestTable, x: Lanes, y: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return the flat index of the table's nearest cell, and the pixel of its center."""
    rows, columns, _ = table.entries.shape
    column = ints(min(max((x - table.left) * (1 / PITCH), 0), columns - 1))
    row = ints(min(max((y - table.top) * (1 / PITCH), 0), rows - 1))
    return (
        (row * columns + column) * DIRECTIONS,
        PITCH * floats(column) + (table.left + PITCH / 2),
        PITCH * floats(row) + (table.top + PITCH / 2),
    )


@formula
def _direction_bin(nx: Lanes, ny: Lanes) -> Lanes:
    """Return the octant of a normal's doubled angle, for numbers or SIMD vectors."""
    cosine, sine = nx * nx - ny * ny, 2 * nx * ny
    return where(cosine > 0, 4, 0) + where(sine > 0, 2, 0) + where(abs(cosine) > abs(sine), 1, 0)
