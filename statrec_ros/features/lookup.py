"""Point features in the layouts that SIMD kernels read: packed rows, and a nearest-edge table.

A table entry is the edge's line, so that one look-up tells all. Its bytes are, from the highest:
the distance from the cell, the two components of the unit vector towards the line, and the
edge's prominence. The nearest edge is therefore the smallest entry.
"""

from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.features.points import PointFeatures
from statrec_ros.geometry.camera import Camera, Intrinsics
from statrec_ros.geometry.vectors import point_bounds
from statrec_ros.jit.decorators import inline_kernel, kernel
from statrec_ros.jit.fast_math import padded_size
from statrec_ros.jit.simd import (
    WIDTH,
    Lanes,
    as_lanes,
    gather,
    lane_indices,
    store,
    to_floats,
    to_ints,
    where,
)

X, Y, NORMAL_X, NORMAL_Y, WEIGHT, INVERSE_CLUTTER = range(6)
"""The rows of a packed `table`. The last is one over the feature's clutter."""

DIRECTIONS = 8  # over half a turn; a point is entered under the two nearest
PITCH = 2  # px between the table's cells
STRIDE = 1.5  # px along a normal; a little less than the pitch leaves no holes on diagonals
REACH = STRIDE * (WIDTH - 1) / 2  # 11 px: three times a coarse pose's error
DISTANCE_UNIT = 0.105  # px
PROMINENCE_UNIT = 0.2  # px^2
NO_EDGE = 127 << 24 | 128 << 16 | 128 << 8  # the largest distance, no normal and no prominence
_COS, _SIN = np.cos(np.pi / 2 / DIRECTIONS), np.sin(np.pi / 2 / DIRECTIONS)


class PackedFeatures(NamedTuple):
    """Point features and their camera, packed for the kernels that fit poses to them."""

    features: PointFeatures
    table: Floats  # (6, > N + WIDTH) padded with 0, so that a SIMD load may start at any feature
    segment_weights: Floats  # the summed weight of each contour segment
    intrinsics: Intrinsics


def pack_features(features: PointFeatures, camera: Camera) -> PackedFeatures:
    """Return the features of a pinhole camera's image, packed for SIMD kernels."""
    weights = np.bincount(features.segments, features.weights, 1).astype(float, copy=False)
    return PackedFeatures(features, _packed_rows(features), weights, camera.intrinsics)


@kernel
def _packed_rows(features: PointFeatures) -> Floats:
    table = np.zeros((6, padded_size(len(features.weights)) + WIDTH), np.float32)
    for k in range(len(features.weights)):
        table[X, k], table[Y, k] = features.points[k, 0], features.points[k, 1]
        table[NORMAL_X, k], table[NORMAL_Y, k] = features.normals[k, 0], features.normals[k, 1]
        table[WEIGHT, k], table[INVERSE_CLUTTER, k] = features.weights[k], 1 / features.clutter[k]
    return table


class NearestEdgeTable(NamedTuple):
    """A table from a pixel and a direction to the nearest edge that lies across that direction.

    It covers the features, with an empty rim. An entry is the edge's line, so that one lookup
    tells all. Its bytes are, from the highest: the distance from the cell, the two components of
    the unit vector toward the line, and its prominence. The nearest edge is the smallest entry.
    """

    entries: Integers  # (rows, columns, DIRECTIONS)
    left: float  # px
    top: float


@kernel
def nearest_table(features: PointFeatures) -> NearestEdgeTable:
    """Return the nearest-edge table, in which each edge point claims the cells along its normal."""
    left, top, right, bottom = point_bounds(features.points)
    rim = REACH + 2 * PITCH
    shape = int((bottom - top + 2 * rim) / PITCH), int((right - left + 2 * rim) / PITCH), DIRECTIONS
    table = NearestEdgeTable(np.empty(shape, np.int32), left - rim, top - rim)
    entries = table.entries.ravel()
    for i in range(len(entries)):
        entries[i] = NO_EDGE
    _claim(features, table, entries, np.empty((2, WIDTH), np.int32))
    return table


@inline_kernel
def _claim(
    features: PointFeatures, table: NearestEdgeTable, entries: Integers, claims: Integers
) -> None:
    steps = STRIDE * to_floats(lane_indices()) - REACH
    for k in range(len(features.weights)):
        x, y = features.points[k, 0], features.points[k, 1]
        nx, ny = features.normals[k, 0], features.normals[k, 1]
        if not (nx or ny):
            continue
        cell, cell_x, cell_y = _table_cell(table, x + steps * nx, y + steps * ny)
        offset = nx * (x - cell_x) + ny * (y - cell_y)
        sign = where(offset < 0, -127, 127)
        prominence = min(features.weights[k], 1.0) / features.clutter[k] / PROMINENCE_UNIT
        entry = to_ints(abs(offset) * (1 / DISTANCE_UNIT) + 0.5) << 24 | min(
            int(prominence + 0.5), 255
        )
        store(
            claims[0], 0, entry | to_ints(sign * nx + 128.5) << 16 | to_ints(sign * ny + 128.5) << 8
        )
        store(claims[1], 0, cell)
        first = _direction_bin(nx * _COS - ny * _SIN, ny * _COS + nx * _SIN)
        second = _direction_bin(nx * _COS + ny * _SIN, ny * _COS - nx * _SIN)
        for lane in range(WIDTH):
            for at in (np.uint32(claims[1, lane] + first), np.uint32(claims[1, lane] + second)):
                entries[at] = min(entries[at], claims[0, lane])


@inline_kernel
def nearest_edge(
    table: NearestEdgeTable, x: Lanes, y: Lanes, nx: Lanes, ny: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the edge that is nearest to each pixel and has about this normal (of any length).

    The values are its own normal (2), its offset from the pixel along that, and its weight over
    its clutter. Where there is no edge, the normal and the last value are zero.
    """
    cell, cell_x, cell_y = _table_cell(table, x, y)
    entry = gather(table.entries, cell + to_ints(_direction_bin(nx, ny)))
    mx = (to_floats(entry >> 16 & 255) - 128) * (1 / 127)
    my = (to_floats(entry >> 8 & 255) - 128) * (1 / 127)
    offset = to_floats(entry >> 24) * DISTANCE_UNIT + mx * (cell_x - x) + my * (cell_y - y)
    return mx, my, offset, to_floats(entry & 255) * PROMINENCE_UNIT


@kernel
def edge_distances(table: NearestEdgeTable, points: Floats, normals: Floats) -> Floats:
    """Return each point's distance to the nearest edge with its normal; over `REACH` if none."""
    rows = np.zeros((5, padded_size(len(points))), np.float32)
    for k in range(len(points)):
        rows[0, k] = points[k, 0]
        rows[1, k] = points[k, 1]
        rows[2, k] = normals[k, 0]
        rows[3, k] = normals[k, 1]
    x = as_lanes(rows)
    for b in range(x.shape[1]):
        x[4, b] = abs(nearest_edge(table, x[0, b], x[1, b], x[2, b], x[3, b])[2])
    return rows[4, : len(points)]


@inline_kernel
def _table_cell(table: NearestEdgeTable, x: Lanes, y: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return the flat index of the table's nearest cell, and the pixel of its center."""
    rows, columns, _ = table.entries.shape
    column = to_ints(min(max((x - table.left) * (1 / PITCH), 0), columns - 1))
    row = to_ints(min(max((y - table.top) * (1 / PITCH), 0), rows - 1))
    return (
        (row * columns + column) * DIRECTIONS,
        PITCH * to_floats(column) + (table.left + PITCH / 2),
        PITCH * to_floats(row) + (table.top + PITCH / 2),
    )


@inline_kernel
def _direction_bin(nx: Lanes, ny: Lanes) -> Lanes:
    """Return the octant of a normal's doubled angle, for numbers or SIMD vectors."""
    cosine, sine = nx * nx - ny * ny, 2 * nx * ny
    return where(cosine > 0, 4, 0) + where(sine > 0, 2, 0) + where(abs(cosine) > abs(sine), 1, 0)
